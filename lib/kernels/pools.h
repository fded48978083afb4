/* What pools need besides the folds of reduce.h. */
#ifndef FXQ_KERNELS_POOLS_H
#define FXQ_KERNELS_POOLS_H

#include "kernels/reduce.h"

enum { POOL_AXES = 3, PLANE_OVERRUN = 128 };

/* The taps of one window that lie in the image, which has its channels last. All is in pixels. */
typedef struct pool_window {
    const void *image;
    fxq_dtype dtype; /* f32, u8 or s8 */
    int64_t channels, first;
    int64_t counts[POOL_AXES], steps[POOL_AXES];
} pool_window;

/* Windows of `rows` lines of taps, `row_step` apart. The set has the first line of each. */
typedef struct window_set {
    line_set lines;
    int64_t rows, row_step;
} window_set;

typedef struct pool_kernels {
    /* From s32 sums in `x` to the codes of (sum + offset) * multiplier. The lines have length 1. */
    void (*requantize)(const line_set *s, int32_t offset, float multiplier, code_limits limits);
    /* These two add each column of taps from the top, and then those sums from the left. */
    void (*average_floats)(const window_set *w, float divisor);
    /* Of at most MOST_CODE_TERMS taps. */
    void (*average_codes)(const window_set *w, int32_t offset, float multiplier,
                          code_limits limits);
    /* Pools lines of floats with one channel, whose padding is in memory and has no effect. The
     * result j has its taps from x[j * stride] on, and the stride is 1 or 2. An average divides by
     * divisors[j] * divisor, and a maximum has no `divisors`. It may read PLANE_OVERRUN bytes more.
     */
    void (*slide)(const line_set *s, int64_t stride, const float *divisors, float divisor);
    /* The pixel of each channel's first maximum, or last NaN. The window has a tap, and the image
     * has under 2^31 pixels. */
    void (*find_peaks)(const pool_window *w, int64_t *y);
} pool_kernels;

#endif
