/* Writing the model's bytes. Weights stream from the graph's own memory. */
#include "io/onnx/export/exporter.h"

enum {
    EXTERNAL = 1,             /* a tensor's location */
    SMALLEST_EXTERNAL = 1024, /* shape inference must be able to read sizes and axes */
    PAGE = 4096,              /* so that runtimes can map the weights */
};

typedef struct file_buffer {
    ProtobufCBuffer base;
    output_file *file;
} file_buffer;

static void append(ProtobufCBuffer *buffer, size_t count, const uint8_t *bytes) {
    output_write(((file_buffer *)buffer)->file, bytes, count);
}

static void point_outside(exporter *ex, Onnx__Tensor *t, const char *location, size_t offset) {
    const char *entries[][2] = {
        {"location", location},
        {"offset", arena_format(&ex->arena, "%zu", offset)},
        {"length", arena_format(&ex->arena, "%zu", t->raw.len)},
    };
    t->external = ARENA_NEW(&ex->arena, Onnx__Entry *, COUNT_OF(entries));
    Onnx__Entry *entry = ARENA_NEW(&ex->arena, Onnx__Entry, COUNT_OF(entries));
    for (size_t i = 0; t->external && entry && i < COUNT_OF(entries); i++, entry++) {
        onnx__entry__init(t->external[t->n_external++] = entry);
        entry->key = (char *)entries[i][0];
        entry->value = (char *)entries[i][1];
    }
    t->has_raw = false;
    t->has_location = true;
    t->location = EXTERNAL;
}

static void move_weights_out(exporter *ex, const Onnx__Graph *graph, const char *path,
                             output_file *file) {
    static const char padding[PAGE];
    const char *slash = strrchr(path, '/');
    size_t offset = 0;
    output_open(ex->ctx, path, file);
    for (size_t i = 0; i < graph->n_initializers && !failed(ex->ctx); i++) {
        Onnx__Tensor *t = graph->initializers[i];
        if (t->raw.len < SMALLEST_EXTERNAL)
            continue;
        size_t start = (size_t)round_up((int64_t)offset, PAGE);
        output_write(file, padding, start - offset);
        output_write(file, t->raw.data, t->raw.len);
        point_outside(ex, t, slash ? slash + 1 : path, start);
        offset = start + t->raw.len;
    }
}

void stage_model(exporter *ex, Onnx__Model *model, const char *path, size_t limit,
                 output_file files[MODEL_FILES]) {
    const char *weights_path = arena_format(&ex->arena, "%s.data", path);
    if (weights_path && onnx__model__get_packed_size(model) >= limit)
        move_weights_out(ex, model->graph, weights_path, &files[0]);
    file_buffer buffer = {{append}, &files[1]};
    if (output_open(ex->ctx, path, buffer.file))
        onnx__model__pack_to_buffer(model, &buffer.base);
}

void write_model(exporter *ex, Onnx__Model *model, const char *path, size_t limit) {
    output_file files[MODEL_FILES] = {0};
    stage_model(ex, model, path, limit, files);
    output_close_all(files, MODEL_FILES);
}
