/* Recognising a model file by its content. */
#include "io/onnx/importer.h"
#include "io/pt2/pt2.h"

#include <fxq/file.h>
#include <fxq/io.h>

fxq_graph *pin_owned(fxq_graph *graph, const fxq_input_shape *shapes, int count) {
    if (count == 0)
        return graph;
    fxq_graph *pinned = fxq_graph_pinned(graph, shapes, count);
    fxq_graph_free(graph);
    return pinned;
}

fxq_graph *fxq_import_pinned(fxq_context *ctx, const char *path, const fxq_input_shape *shapes,
                             int count) {
    if (failed(ctx) || !check_given(ctx, path, "a path") ||
        (count > 0 && !check_given(ctx, shapes, "shapes")))
        return NULL;
    mapped_file file;
    bool native = file_map(ctx, path, &file) && fxq_is_native(file.bytes, file.size);
    fxq_graph *graph = native || failed(ctx)   ? NULL
                       : pt2_is_archive(&file) ? pin_owned(pt2_import(ctx, &file), shapes, count)
                                               : onnx_import(ctx, path, &file, shapes, count);
    file_unmap(&file);
    error_prefix(ctx, "%s", path);
    return native ? pin_owned(fxq_load(ctx, path), shapes, count) : graph;
}

fxq_graph *fxq_import(fxq_context *ctx, const char *path) {
    return fxq_import_pinned(ctx, path, NULL, 0);
}
