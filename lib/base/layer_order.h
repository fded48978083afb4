/* The order in which a float layer rounds. The ops' evals and the kernels both follow it, and so
 * give the same bits.
 *
 * A sum is one chain of fused multiply-adds that starts from the bias, or from zero. The terms of a
 * convolution are ordered by line of the window, column, depth and input channel, and padding gives
 * terms whose input is zero. The functions below name the exceptions. */
#ifndef FXQ_BASE_LAYER_ORDER_H
#define FXQ_BASE_LAYER_ORDER_H

#include "base/arith.h"

#include <stdbool.h>

/* A chain of like terms drifts, by about 1e-4 at the longest. A longer sum is cut into pieces. The
 * first starts from the bias and the others from zero, and they are added to zero in turn. */
enum { LONGEST_CHAIN = 8192, CHAIN_PIECE = 1024 };

/* A matmul with one column deals its terms out to this many chains, which are then added by halves:
 * the second half to the first, until one is left. It takes pieces that fill each chain once. */
enum { DOT_CHAINS = 32, DOT_PIECE = DOT_CHAINS * CHAIN_PIECE };

static inline float add_by_halves(float chains[DOT_CHAINS]) {
    for (int half = DOT_CHAINS / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            chains[i] += chains[half + i];
    return chains[0];
}

/* From here on, a filter's `inputs` count each channel once for each tap along the depth. */

/* A depthwise filter's terms are ordered by column first, and then by line. */
static inline bool sums_by_columns(int64_t groups, int64_t filters, int64_t inputs, int64_t taps) {
    return groups > 1 && filters == groups && inputs == 1 && taps <= LONGEST_CHAIN;
}

/* Winograd's F(4x4, 3x3), which kernels/tiles/winograd.c explains, makes a patch of 4x4 results
 * from 6x6 pixels. A 3x3 convolution in one group, with a stride and dilation of 1, uses it for
 * each image that is all finite, if the next two functions agree. */
enum { PATCH_PIXELS = 6, PATCH_RESULTS = 4 };

/* With fewer inputs or filters, the transforms cost more than they save. */
enum { LEAST_PATCH_CHANNELS = 32 };

static inline bool filters_suit_float_patches(int64_t filters, int64_t inputs) {
    return min64(filters, inputs) >= LEAST_PATCH_CHANNELS && inputs % 16 == 0 &&
           inputs <= LONGEST_CHAIN;
}

static inline int64_t patches_in(int64_t height, int64_t width) {
    return ceil_div(height, PATCH_RESULTS) * ceil_div(width, PATCH_RESULTS);
}

static inline bool fills_its_patches(int64_t height, int64_t width) {
    return 2 * height * width > patches_in(height, width) * PATCH_RESULTS * PATCH_RESULTS;
}

static inline bool result_suits_float_patches(int64_t height, int64_t width) {
    return fills_its_patches(height, width) && patches_in(height, width) >= 9;
}

/* Takes off the factor that the transforms leave in a result. */
#define PATCH_UNIT (1.0F / 576)

/* One of each transform's two passes, on numbers or on any kind of vector. The first pass goes down
 * the columns, and the second along the lines. */
#define TRANSFORM_INPUT(type, to, d0, d1, d2, d3, d4, d5) \
    do {                                                  \
        type even = (d4) - (d2);                          \
        type odd = (d3) - (d1);                           \
        type far_even = (d4)-4 * (d2);                    \
        type far_odd = (d3)-4 * (d1);                     \
        (to)[0] = 4 * ((d0) - (d2)) + even;               \
        (to)[1] = far_even + far_odd;                     \
        (to)[2] = far_even - far_odd;                     \
        (to)[3] = even + 2 * odd;                         \
        (to)[4] = even - 2 * odd;                         \
        (to)[5] = (d5) - (d3)-4 * odd;                    \
    } while (0)

#define WEIGHT_AT(i, g0, g1, g2)             \
    ((i) == 0   ? (g0)                       \
     : (i) == 1 ? (g0) + (g2) + (g1)         \
     : (i) == 2 ? (g0) + (g2) - (g1)         \
     : (i) == 3 ? (g0) + 4 * (g2) + 2 * (g1) \
     : (i) == 4 ? (g0) + 4 * (g2)-2 * (g1)   \
                : (g2))

#define TRANSFORM_SUMS(type, to, m0, m1, m2, m3, m4, m5) \
    do {                                                 \
        type near_sum = 4 * ((m1) + (m2));               \
        type near_gap = 4 * ((m1) - (m2));               \
        type far_sum = (m3) + (m4);                      \
        type far_gap = (m3) - (m4);                      \
        (to)[0] = 6 * (m0) + far_sum - near_sum;         \
        (to)[1] = 2 * far_gap - near_gap;                \
        (to)[2] = 4 * far_sum - near_sum;                \
        (to)[3] = 24 * (m5) + 8 * far_gap - near_gap;    \
    } while (0)

#endif
