/* All of libfxq-io. This header's own part is other people's model formats, and C. */
#ifndef FXQ_IO_H
#define FXQ_IO_H

#include <fxq/config.h>
#include <fxq/data.h>
#include <fxq/state.h>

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

typedef struct fxq_emit_options {
    size_t size;
    /* For the backend "cpu". Here the default `isa` is the first of fxq_isa_name(): "scalar",
     * which is portable C, unless the build leaves that out. */
    const fxq_compile_options *compile;
    const fxq_state_options *state; /* what stays in the arena from call to call; may be NULL */
    /* Sizes to fix, as fxq_graph_clone_pinned() does. Here a branch that they do not suit is no
     * error, until a call takes it. */
    int shape_count;
    const fxq_input_shape *shapes;
} fxq_emit_options;

typedef struct fxq_emit_summary {
    size_t size;
    const char *isa;
    int64_t steps;
    int64_t arena_bytes, state_bytes; /* the arena holds the state */
    int64_t constant_bytes;           /* the weights, and the steps' bound structs */
} fxq_emit_summary;

/* Writes a model whose sizes are fixed as C that needs no library: see docs/emit.md. The path is
 * DIR/NAME.c, and NAME.h goes beside it. DIR is made if need be. `summary` may be NULL; otherwise
 * set its `size` first. */
FXQ_API fxq_status fxq_emit_c(const fxq_graph *graph, const char *path,
                              const fxq_emit_options *options, fxq_emit_summary *summary);

FXQ_END_DECLS
#endif
