/* What pools need besides the folds of reduce.h. */
#ifndef FXQ_KERNELS_POOLS_H
#define FXQ_KERNELS_POOLS_H

#include "kernels/reduce.h"

enum { POOL_AXES = 3, PICK_OVERRUN = 128 };

/* The taps of one window that lie in the image, which has its channels last. All is in pixels. */
typedef struct pool_window {
    const void *image;
    fxq_dtype dtype; /* f32, u8 or s8 */
    int64_t channels, first;
    int64_t counts[POOL_AXES], steps[POOL_AXES];
} pool_window;

typedef struct pool_kernels {
    /* From s32 sums in `x` to the codes of (sum + offset) * multiplier. The lines have length 1. */
    void (*requantize)(const line_set *s, int32_t offset, float multiplier, code_limits limits);
    /* For such lines of 4-byte elements, y[j] = x[2 * j]. It may read PICK_OVERRUN bytes too far.
     */
    void (*pick_evens)(const line_set *s);
    /* The pixel of each channel's first maximum, or last NaN. The window has a tap, and the image
     * has under 2^31 pixels. */
    void (*find_peaks)(const pool_window *w, int64_t *y);
} pool_kernels;

#endif
