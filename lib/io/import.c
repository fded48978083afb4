/* Recognising a model file by its content. */
#include "io/onnx/importer.h"

#include <fxq/file.h>
#include <fxq/io.h>

fxq_graph *fxq_import(fxq_context *ctx, const char *path) {
    if (failed(ctx))
        return NULL;
    mapped_file file;
    bool native = file_map(ctx, path, &file) && fxq_is_native(file.bytes, file.size);
    fxq_graph *graph = native || failed(ctx) ? NULL : onnx_import(ctx, path, &file);
    file_unmap(&file);
    error_prefix(ctx, "%s", path);
    return native ? fxq_load(ctx, path) : graph;
}
