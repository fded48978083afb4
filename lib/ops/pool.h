/* A pool's window, one axis at a time. */
#ifndef FXQ_OPS_POOL_H
#define FXQ_OPS_POOL_H

#include "base/arith.h"
#include "ops/window.h"

/* An average adds this many taps along an axis one after another, and more as base/sums.h does. */
enum { MOST_TAPS_IN_ORDER = 7 };

typedef struct pool_axis {
    int64_t in, out, taps, stride, dilation, before, after;
} pool_axis;

static inline pool_axis pool_axis_of(const window *w, int axis) {
    return (pool_axis){w->in[axis],       w->out[axis],    w->kernel[axis], w->stride[axis],
                       w->dilation[axis], w->before[axis], w->after[axis]};
}

/* The taps that fall inside the input, and the number that fall inside it or its padding. */
typedef struct pool_span {
    int64_t start, count, padded;
} pool_span;

pool_span span_at(pool_axis a, int64_t index);

/* Whether there is one window, whose taps are the image's pixels. */
bool is_whole_image(const window *w);

#endif
