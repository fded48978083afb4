/* The geometry of convolutions and pools, over one to three spatial axes in either layout. */
#ifndef FXQ_OPS_WINDOW_H
#define FXQ_OPS_WINDOW_H

#include "ops/ops.h"

enum { DEPTH, HEIGHT, WIDTH, SPATIAL_AXES };

#define WINDOW_FIELDS                                                                    \
    FIELD(INTS, layer_attrs, stride, 0), FIELD(INTS, layer_attrs, dilation, 0),          \
        FIELD(DIMS, layer_attrs, pad_before, 0), FIELD(DIMS, layer_attrs, pad_after, 0), \
        FLAG_FIELD(layer_attrs, channels_last)
#define CONV_FIELDS WINDOW_FIELDS, FIELD(INT, layer_attrs, groups, 1)
#define POOL_FIELDS \
    FIELD(DIMS, layer_attrs, kernel, 0), WINDOW_FIELDS, FLAG_FIELD(layer_attrs, ceil_mode)
#define AVG_POOL_FIELDS POOL_FIELDS, FLAG_FIELD(layer_attrs, count_padding)

static inline int channel_axis(const layer_attrs *a, int rank) {
    return a->channels_last ? rank - 1 : 1;
}

/* Gives the result the input's type with new spatial sizes. */
bool infer_window(const op_call *c, const fxq_dim *kernel, int kernel_rank);
bool infer_pool(const op_call *c);
int64_t pool_taps(const op_call *c);

/* Concrete sizes. Spatial axes that the op lacks come first, with size 1. */
typedef struct window {
    int64_t in[SPATIAL_AXES], out[SPATIAL_AXES], kernel[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES], dilation[SPATIAL_AXES];
    int64_t before[SPATIAL_AXES], after[SPATIAL_AXES];
    int64_t images, in_channels, out_channels, in_pixels, out_pixels, taps;
    bool channels_last;
} window;

/* `weight` is NULL for a pool. */
window window_of(const op_call *c, const fxq_tensor *weight);

/* For a transposed convolution: the window of the plain one that it is the transpose of. Its taps
 * lead from a pixel of the input to those of the result. */
window window_mirrored(window w);
/* A mean, since a stride leaves each pixel of the result with only some of the taps. */
int64_t conv_transpose_macs(const op_call *c);

static inline int64_t window_input(const window *w, int64_t image, int64_t channel, int64_t pixel) {
    return w->channels_last ? (image * w->in_pixels + pixel) * w->in_channels + channel
                            : (image * w->in_channels + channel) * w->in_pixels + pixel;
}

typedef struct place {
    int64_t image, channel, pixel;
} place;

/* Where element `index` of the result lies. */
place window_place(const window *w, int64_t index);

static inline int64_t window_output(const window *w, place p) {
    return w->channels_last ? (p.image * w->out_pixels + p.pixel) * w->out_channels + p.channel
                            : (p.image * w->out_channels + p.channel) * w->out_pixels + p.pixel;
}

/* One position of the kernel, for one output pixel. */
typedef struct tap {
    int64_t index;
    int64_t pixel; /* of the input, or -1 outside it */
    bool overhang; /* past the padding too, which only ceil_mode allows */
    int64_t origin[SPATIAL_AXES], k[SPATIAL_AXES];
} tap;

tap tap_first(const window *w, int64_t out_pixel);
void tap_next(const window *w, tap *t);

#define EACH_TAP(t, w, out_pixel) \
    for (tap t = tap_first((w), (out_pixel)); (t).index < (w)->taps; tap_next((w), &(t)))

/* What an average pool divides by at that pixel. */
int64_t window_divisor(const window *w, const layer_attrs *a, int64_t out_pixel);

#endif
