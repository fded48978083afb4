/* A 3x3 convolution of stride 1, in patches of 4x4 results. See winograd.c. */
#ifndef FXQ_KERNELS_TILES_WINOGRAD_H
#define FXQ_KERNELS_TILES_WINOGRAD_H

#include "base/layer_order.h"
#include "kernels/tiles/gemm.h"

enum { WINOGRAD_SIDE = PATCH_PIXELS, WINOGRAD_OUT = PATCH_RESULTS };

/* Int8 results are exact only if every sum of raw codes times weights is below this in size. */
enum { WINOGRAD_SUM_LIMIT = 1 << 25 };

/* Some consecutive patches of an input without its padding. They are numbered by image, y and x. */
typedef struct winograd_source {
    const uint8_t *base;
    int64_t channels; /* a multiple of the lanes, and for codes of twice the lanes */
    window_axis y, x;
    uint8_t padding;
    int64_t first_patch, patches;
    char *scratch;
} winograd_source;

/* The scratch space holds the input at all 36 positions, the weights at 6, and the sums at all.
 * All of this is in bytes but `words`, the depth of a product. */
typedef struct winograd_room {
    int64_t words;
    int64_t input_step, weight_step, sum_step; /* from one position to the next */
    int64_t weights, sums, padding, end;
} winograd_room;

/* An odd number of cache lines, so that the positions fall in different sets of the cache. */
static inline int64_t staggered(int64_t bytes) {
    return (ceil_div(bytes, MEMORY_ALIGNMENT) | 1) * MEMORY_ALIGNMENT;
}

static inline winograd_room winograd_room_for(int64_t columns, product_kind kind, int64_t channels,
                                              int64_t patches) {
    winograd_room r = {kind == PRODUCT_FLOAT ? channels : channels / 2};
    r.input_step = staggered(patches * r.words * GEMM_WORD);
    r.weight_step = staggered(r.words * columns * GEMM_WORD);
    r.sum_step = staggered(patches * columns * GEMM_WORD);
    r.weights = r.input_step * WINOGRAD_SIDE * WINOGRAD_SIDE;
    r.sums = r.weights + r.weight_step * WINOGRAD_SIDE;
    r.padding = r.sums + r.sum_step * WINOGRAD_SIDE * WINOGRAD_SIDE;
    r.end = r.padding + round_up(channels * GEMM_WORD, MEMORY_ALIGNMENT);
    return r;
}

#endif
