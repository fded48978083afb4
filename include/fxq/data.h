/* libfxq-io: arrays and images as samples. See docs/data.md. */
#ifndef FXQ_DATA_H
#define FXQ_DATA_H

#include <fxq/state.h>

FXQ_BEGIN_DECLS

typedef enum fxq_data_use {
    /* In a single file, axis 0 counts samples if it is 1 in some input, or if
     * fxq_graph_has_batch_axis(). A folder's files are calls. f64 and s32 arrays are converted for
     * f32 and s64 inputs. */
    FXQ_DATA_SAMPLES,
    /* Arrays that fit the inputs are one call. Longer ones are cut along an axis 0 of size 1. */
    FXQ_DATA_CALLS,
    /* The same, but a large batch is cut into several calls, if fxq_graph_has_batch_axis() proves
     * that joining their outputs along axis 0 gives the same. `limit` counts calls before that. */
    FXQ_DATA_BOUNDED_CALLS,
} fxq_data_use;

/* An image is turned upright, put on its background, resized, and cropped or padded about its
 * centre. A level from 0 to 255 then becomes (level / 255 * pixel_max - mean) / std. */
typedef struct fxq_data_options {
    size_t size;
    fxq_data_use use;
    int64_t limit; /* take no more samples than this; default: all */

    int width, height;         /* default: the input's, or where that is free the image's */
    float pixel_max;           /* default: 1 for a float input, and 255 for an integer one */
    float mean[3], std[3];     /* in the input's channel order */
    const char *fit;           /* "crop" (default), "pad" or "stretch" */
    int shorter_side;          /* resize to this instead, and then crop */
    const char *interpolation; /* "bilinear" (default) or "bicubic" */
    const char *background;    /* behind alpha: "white" (default), "black", or "none" to drop it */
    const char *channel_order; /* "rgb" (default) or "bgr" */
    const char *layout;        /* "nchw" or "nhwc"; default: by the input's shape */

    /* For a session or a stream with this state: an input that it supplies may be missing, and is
     * then blank. For FXQ_DATA_SAMPLES, each row of a single file is a call. */
    const fxq_state_options *state;
} fxq_data_options;

/* Opens an .npy or .npz file, an image, or a folder of either kind, as inputs of the graph. Names,
 * types and shapes are checked now; elements are read as they are asked for. The result is for
 * fxq_data_free(), and the graph must outlive it. */
FXQ_API fxq_samples *fxq_data_open(const fxq_graph *graph, const char *path,
                                   const fxq_data_options *options);

/* The same for arrays in memory. `arrays` holds, batch after batch, a tensor for each input, and
 * must outlive the result. Each batch is cut and converted as a single file would be. */
FXQ_API fxq_samples *fxq_data_from_arrays(const fxq_graph *graph, const fxq_tensor *arrays,
                                          int64_t batch_count, const fxq_data_options *options);

/* Only for what those two gave. */
FXQ_API void fxq_data_free(fxq_samples *samples);

/* Writes an .npy file if the path ends so, which holds one array, and otherwise an .npz file. */
FXQ_API fxq_status fxq_save_arrays(fxq_context *ctx, const char *path, const char *const *names,
                                   const fxq_tensor *arrays, int count);

/* Makes the float inputs FXQ_U8, FXQ_F16 or FXQ_F32, and converts them inside the graph. For u8
 * only the images change, if there are other inputs beside them, and a level means what `images`
 * says. If that gives no mean, std or pixel_max, the range of the float `samples` decides: see
 * docs/data.md. Both may be NULL. */
FXQ_API fxq_status fxq_set_input_type(fxq_graph *graph, fxq_dtype dtype, const fxq_samples *samples,
                                      const fxq_data_options *images);

FXQ_END_DECLS
#endif
