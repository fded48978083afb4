/* Recognising a model file by its content. */
#include "base/float_mode.h"
#include "io/onnx/importer.h"
#include "io/pt2/pt2.h"

#include <fxq/file.h>
#include <fxq/io.h>

/* A text graph may start with comments. */
enum { MOST_LEADING_BYTES = 1 << 20 };

fxq_graph *pin_owned(fxq_graph *graph, const fxq_input_shape *shapes, int count) {
    if (count == 0)
        return graph;
    fxq_graph *pinned = fxq_graph_clone_pinned(graph, shapes, count);
    fxq_graph_free(graph);
    return pinned;
}

static bool is_native(const input_file *file) {
    size_t count = (size_t)min64((int64_t)file->size, MOST_LEADING_BYTES);
    char *start = mem_alloc(file->ctx, count, 1);
    bool found = start && input_read(file, 0, start, count) && fxq_is_native(start, count);
    mem_free(file->ctx, start);
    return found;
}

fxq_graph *fxq_import(fxq_context *ctx, const char *path, const fxq_import_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_import_options own;
    if (failed(ctx) || !check_given(ctx, path, "a path") ||
        !options_read(ctx, &own, sizeof own, options) ||
        (own.shape_count > 0 && !check_given(ctx, own.shapes, "shapes")))
        return NULL;
    const fxq_input_shape *shapes = own.shapes;
    int count = own.shape_count;
    input_file file;
    bool native = input_open(ctx, path, &file) && is_native(&file);
    fxq_graph *graph = native || failed(ctx)   ? NULL
                       : pt2_is_archive(&file) ? pin_owned(pt2_import(ctx, &file), shapes, count)
                                               : onnx_import(ctx, path, &file, shapes, count);
    input_close(&file);
    error_prefix(ctx, "%s", path);
    return native ? pin_owned(fxq_load(ctx, path), shapes, count) : graph;
}
