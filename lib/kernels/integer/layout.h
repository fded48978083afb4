/* How an integer layer multiplies.
 *
 * The windows of a few pixels are copied to scratch space as rows of 16-bit codes, with the zero
 * point as padding. A microkernel takes their dot products with a few filters. Raw codes are
 * multiplied, since the zero points can be taken off outside the loop:
 *
 *     sum (x - xz)(w - wz)  =  sum x w  -  wz * sum x  -  xz * sum (w - wz)
 *
 * Packing moves the last term into the bias. The packed block has an integer_channel for each
 * filter, the weights as [filter][tap][input], ROW_UNIT spare bytes, and the weights' zero points.
 * A depthwise layer's weights are [tap][filter] instead. */
#ifndef FXQ_KERNELS_INTEGER_LAYOUT_H
#define FXQ_KERNELS_INTEGER_LAYOUT_H

#include "kernels/integers.h"

enum {
    DOT_ROWS = 4,
    DOT_FILTERS = 4,
    /* Rows end with zeros up to a multiple of this, so a filter may be read past its end. */
    ROW_UNIT = 32,
    /* So many products of 16 and 8 bits fit 32 bits. For 8-bit codes, 128 times as many do. */
    LONGEST_DOT = 480,
};

typedef struct dot_tile {
    const int16_t *rows[DOT_ROWS]; /* those from `row_count` on repeat the last */
    const int8_t *filters[DOT_FILTERS];
    int32_t row_count;
} dot_tile;

typedef struct integer_kernels {
    /* The dot products of `length` elements from `first` on, which is a multiple of ROW_UNIT. */
    void (*dots)(const dot_tile *t, int32_t first, int32_t length,
                 int32_t sums[DOT_ROWS][DOT_FILTERS]);
} integer_kernels;

static inline bool runs_as_depthwise(int32_t filters, int32_t inputs, int32_t taps, int32_t groups,
                                     bool has_weight_zeros) {
    return inputs == 1 && filters == groups && taps <= LONGEST_DOT && !has_weight_zeros;
}

#endif
