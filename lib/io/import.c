/* Recognising a model file by its content. */
#include "base/checksum.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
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
    if (fxq_is_native(file->start, (size_t)min64((int64_t)file->size, sizeof file->start)))
        return true;
    size_t count = (size_t)min64((int64_t)file->size, MOST_LEADING_BYTES);
    char *start = mem_alloc(file->ctx, count, 1);
    bool found = start && input_read(file, 0, start, count) && fxq_is_native(start, count);
    mem_free(file->ctx, start);
    return found;
}

/* Statistics know a model by its file. Takes over the graph. */
static fxq_graph *with_source(fxq_graph *graph, const input_file *file) {
    /* Stored digests depend on the size of a piece. */
    enum { PIECE_BYTES = 1 << 16 };
    char *piece = mem_alloc(file->ctx, PIECE_BYTES, 1);
    uint64_t sum = 0;
    for (size_t at = 0; piece && at < file->size && progress_poll(file->ctx); at += PIECE_BYTES) {
        size_t size = (size_t)min64((int64_t)(file->size - at), PIECE_BYTES);
        sum = input_read(file, at, piece, size) ? checksum(piece, size, sum) : 0;
    }
    mem_free(file->ctx, piece);
    fxq_graph_add_source(graph, &sum, sizeof sum);
    if (!failed(file->ctx))
        return graph;
    fxq_graph_free(graph);
    return NULL;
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
    graph = graph ? with_source(graph, &file) : NULL;
    input_close(&file);
    error_prefix(ctx, "%s", path);
    return native ? pin_owned(fxq_load(ctx, path), shapes, count) : graph;
}
