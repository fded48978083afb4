/* All of libfxq-io. This header's own part is other people's model formats. */
#ifndef FXQ_IO_H
#define FXQ_IO_H

#include <fxq/config.h>
#include <fxq/data.h>

FXQ_BEGIN_DECLS

typedef struct fxq_import_options {
    size_t size;
    /* Sizes to fix, as fxq_graph_clone_pinned() does. For ONNX they are fixed first, so they can
     * also settle ranks, branches and loops that would be refused otherwise. */
    int shape_count;
    const fxq_input_shape *shapes;
} fxq_import_options;

/* Reads an ONNX model, a .pt2 archive, a .fxq file or a text graph, recognised by its content. The
 * graph is for fxq_graph_free(). */
FXQ_API fxq_graph *fxq_import(fxq_context *ctx, const char *path,
                              const fxq_import_options *options);

/* Writes a graph that has not been lowered as ONNX: see docs/export.md. Past 2 GB, the weights go
 * into a file beside it, with ".data" added to its name. */
FXQ_API fxq_status fxq_export_onnx(const fxq_graph *graph, const char *path);

/* For TensorRT's implicit quantization, of a graph quantized for the target "tensorrt". Writes
 * model.onnx, in float, and the ranges of its tensors as ranges.json and calibration.cache. The
 * folder is made if need be. */
FXQ_API fxq_status fxq_export_implicit(const fxq_graph *graph, const char *folder);

FXQ_END_DECLS
#endif
