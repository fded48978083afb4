/* Float sums whose operands are read where they lie, for products that would not repay packing.
 * They follow base/layer_order.h. Steps are in floats. */
#ifndef FXQ_KERNELS_CHAINS_H
#define FXQ_KERNELS_CHAINS_H

#include "base/layer_order.h"
#include "kernels/kernels.h"

/* out = left * right, with contiguous rows. Each sum is one chain, however deep. */
typedef struct plain_product {
    const float *left, *right;
    float *out;
    int64_t rows, depth, columns;
    int64_t left_step, right_step, out_step;
    bool continues; /* the chains start from what `out` holds, and not from zero */
} plain_product;

/* `multiply` is fastest on a right side whose rows are this long, and follow one another. */
enum { STRIP_COLUMNS = 64 };

/* Adds the windows of some neighbouring input pixels, in turn, to one line of a transposed
 * convolution's result. */
typedef struct overlap {
    const float *windows; /* [pixel][tap][channel] */
    const float *factors; /* [pixel][channel], to multiply the windows by; or NULL */
    float *line;
    int64_t pixels, taps, channels;
    int64_t window_step, factor_step, line_step; /* from one pixel to the next */
    int64_t start, stride, dilation;             /* `start` is where the first tap falls */
    int64_t first, end;                          /* the pixels of the line that may be written */
} overlap;

typedef struct chain_kernels {
    void (*multiply)(const plain_product *p);
    /* y = a * b, where `a` is dense and `b` has one column. */
    void (*dot_products)(const float *a, int64_t terms, const float *b, float *y, int64_t rows);
    void (*repeat_row)(const float *row, int64_t length, float *y, int64_t y_step, int64_t count);
    void (*add_windows)(const overlap *o);
    /* A recurrent layer's sigmoid or tanh, in place. */
    void (*squash)(bool is_tanh, float *x, int64_t count);
} chain_kernels;

#endif
