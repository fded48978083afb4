/* libfxq-io: other people's model and array formats. */
#ifndef FXQ_IO_H
#define FXQ_IO_H

#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

/* Reads an ONNX model, a .pt2 archive, a .fxq file or a text graph, recognised by its content. */
FXQ_API fxq_graph *fxq_import(fxq_context *ctx, const char *path);
/* The same, with the effect of fxq_graph_pinned(). For ONNX the sizes are fixed first, so they can
 * also settle ranks, branches and loops that would be refused otherwise. */
FXQ_API fxq_graph *fxq_import_pinned(fxq_context *ctx, const char *path,
                                     const fxq_input_shape *shapes, int count);

/* Writes a graph that has not been lowered as ONNX: see docs/export.md. Past 2 GB, the weights go
 * into a file beside it, with ".data" added to its name. */
FXQ_API fxq_status fxq_export_onnx(const fxq_graph *graph, const char *path);

/* For TensorRT's implicit quantization, of a graph quantized for the target "tensorrt". Writes
 * model.onnx, in float, and the ranges of its tensors as ranges.json and calibration.cache. The
 * folder is made if need be. */
FXQ_API fxq_status fxq_export_implicit(const fxq_graph *graph, const char *folder);

typedef enum fxq_data_use {
    /* Arrays that fit the inputs are one call. Longer ones are cut along an axis 0 of size 1. */
    FXQ_DATA_CALLS,
    /* In a single file, axis 0 counts samples if it is free or 1 in every input. A folder's files
     * are calls. f64 and s32 arrays are converted for f32 and s64 inputs. */
    FXQ_DATA_SAMPLES,
} fxq_data_use;

/* Opens an .npy file, an .npz file or a folder of them as inputs of the graph, which must outlive
 * the result. Names, types and shapes are checked now; elements are read as they are asked for. */
FXQ_API fxq_samples *fxq_data_open(const fxq_graph *graph, const char *path, fxq_data_use use);
FXQ_API void fxq_data_free(fxq_samples *samples);

/* Writes an .npy file if the path ends so, which holds one array, and otherwise an .npz file. */
FXQ_API fxq_status fxq_save_arrays(fxq_context *ctx, const char *path, const char *const *names,
                                   const fxq_tensor *arrays, int count);

FXQ_END_DECLS
#endif
