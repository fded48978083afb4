/* libfxq-io: choosing samples, and turning images into inputs. See docs/data.md. */
#ifndef FXQ_DATA_H
#define FXQ_DATA_H

#include <fxq/io.h>

FXQ_BEGIN_DECLS

/* An image is turned upright, put on its background, resized, and cropped or padded about its
 * centre. A level from 0 to 255 then becomes (level / 255 * pixel_max - mean) / std. */
typedef struct fxq_data_options {
    size_t size;
    fxq_data_use use;
    int64_t limit; /* take no more samples than this; default: all */

    int width, height;         /* default: the input's, or where that is free the image's */
    const char *fit;           /* "crop" (default), "pad" or "stretch" */
    int shorter_side;          /* resize to this instead, and then crop */
    const char *interpolation; /* "bilinear" (default) or "bicubic" */
    const char *background;    /* behind alpha: "white" (default), "black", or "none" to drop it */
    const char *channel_order; /* "rgb" (default) or "bgr" */
    const char *layout;        /* "nchw" or "nhwc"; default: by the input's shape */
    float pixel_max;           /* default: 1 for a float input, and 255 for an integer one */
    float mean[3], std[3];     /* in the input's channel order */
} fxq_data_options;

/* As fxq_data_open(), which reads images with the defaults. */
FXQ_API fxq_samples *fxq_data_open_with(const fxq_graph *graph, const char *path,
                                        const fxq_data_options *options);

/* The same for arrays in memory. `arrays` holds, batch after batch, a tensor for each input, and
 * must outlive the result. Each batch is cut and converted as a single file would be. */
FXQ_API fxq_samples *fxq_data_from_arrays(const fxq_graph *graph, const fxq_tensor *arrays,
                                          int64_t batch_count, const fxq_data_options *options);

/* Makes the float inputs FXQ_U8, FXQ_F16 or FXQ_F32, and converts them inside the graph. For u8
 * only the images change, if there are other inputs beside them, and a level means what `images`
 * says. If that gives no mean, std or pixel_max, the range of the float `samples` decides: see
 * docs/export.md. Both may be NULL. */
FXQ_API fxq_status fxq_set_input_type(fxq_graph *graph, fxq_dtype dtype, const fxq_samples *samples,
                                      const fxq_data_options *images);

FXQ_END_DECLS
#endif
