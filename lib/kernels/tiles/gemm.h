/* The GEMM: the matrix product behind conv, linear, matmul and attention, in float and in int8.
 *
 * The left side is the input, with a row for each pixel of the result. It is never packed. A row is
 * read where it lies, as a few contiguous *runs*, such as the lines of a convolution's window, and
 * a *word* of four bytes at a time. A word is one float, or the codes that one dot-product
 * instruction takes: four u8, or two that have been widened to 16 bits.
 *
 * The right side is the weights, with a column for each output channel. It is packed in *panels*
 * of a few vectors of columns, as [word][column][element of the word], so that the inner loop reads
 * it from front to back.
 *
 * A *tile* is a few rows by one panel. Its sums stay in registers over the whole depth: for each
 * word it loads the panel's vectors once, broadcasts each row's word, and multiplies and adds. The
 * depth is never split among tiles or threads, so a sum has the same bits whatever tile it falls
 * in. Codes are multiplied raw. The input's zero point contributes -zero point * sum of the
 * column's weights, which the packer puts in the value that the sum starts from.
 *
 * The *epilogue* then turns sums into results: bias, residual, activation and requantization, by
 * the formulas in kernels/product.h.
 *
 * sums.h is the inner loop, gemm.c cuts a panel's rows into tiles, and endings.h and finish.c are
 * the epilogues. ../products/ packs the panels and shares them out among threads. */
#ifndef FXQ_KERNELS_TILES_GEMM_H
#define FXQ_KERNELS_TILES_GEMM_H

#include "base/curve.h"
#include "kernels/kernels.h"

/* The bytes of a word, and the columns of the widest panel of any instruction set. */
enum { GEMM_WORD = 4, GEMM_MOST_COLUMNS = 64 };

/* The sums of this many rows wait in the first-level cache for their epilogue. */
enum { GEMM_BLOCK_ROWS = 24 };

/* A depthwise convolution makes this many results of a line at a time, or with a square window up
 * to twice as many. */
enum { DEPTHWISE_STRETCH = 28, WIDEST_STRIP = 2 * DEPTHWISE_STRETCH };

/* The left side, read in place. Rows are numbered by image, y and x. Each is a grid of contiguous
 * runs, such as the lines of a convolution's window. Steps are in bytes. */
typedef struct gemm_source {
    const uint8_t *base;
    int64_t width, height;
    int64_t x_step, y_step, image_step;
    int64_t runs_x, runs_y, run_x_step, run_y_step;
    int64_t run_words;
} gemm_source;

/* The left side of a depthwise convolution, without its padding. Each column of the panel reads its
 * own channel, and a word holds taps that lie above one another: [x tap][word][column][y tap]. */
typedef struct depthwise_source {
    const uint8_t *base;
    int64_t pixel_bytes;
    window_axis y, x;
    uint8_t padding;
    int64_t strip; /* with a square window, the results of a line that are made at a time */
    void *scratch; /* aligned, with room for the words that one stretch or strip depends on */
} depthwise_source;

/* One value for each column of a panel, padded with zeros to whole vectors. */
typedef struct gemm_columns {
    const void *start; /* what each sum starts from: a float bias, or int32 */
    const int32_t *weight_sum;
    const float *scale, *shift, *reciprocal;
} gemm_columns;

/* One panel and its epilogue, whose members are those of product_epilogue and product_call. */
typedef struct gemm {
    product_kind kind;
    const void *panel;
    const void *zero_panel; /* the weights' zero points, laid out like them; NULL if all are 0 */
    const void *upcoming;   /* to prefetch, as many bytes as the panel has; or NULL */
    gemm_columns columns;
    int column_count;
    void *out;
    const void *residual; /* of the result's type and stride, or NULL; it may be `out` */
    int64_t out_step;     /* in elements */
    float min, max;
    curve curve;
    const float *row_scales;
    const int32_t *row_zeros;
    int64_t row_step; /* 1, or 0 if all rows share one scale and zero point */
    float shift_factor, residual_scale;
    int32_t residual_zero;
    /* Codes saturate by themselves. Values are first clamped to these bounds only if some codes are
     * ruled out, or if a value could be too large to round. */
    int32_t zero_point;
    bool clamps;
    float lowest, highest;
} gemm;

/* The input pixels along a line that so many neighbouring results depend on. */
static inline int64_t depthwise_span(const window_axis *x, int64_t results) {
    return (results - 1) * x->stride + (x->taps - 1) * x->dilation + 1;
}

/* A depthwise window of codes can slide in registers if each of its columns is one word. */
enum { SLIDING_TAPS = 3 };

static inline bool window_can_slide(const window_axis *y, const window_axis *x,
                                    int codes_per_word) {
    return SLIDING_TAPS <= codes_per_word && x->taps == SLIDING_TAPS && y->taps <= SLIDING_TAPS &&
           x->dilation == 1 && x->stride <= 2;
}

/* The ring of tiles/squares.c has this many lines of words. */
static inline int64_t square_ring_lines(int64_t taps, int64_t codes_per_word) {
    return codes_per_word == 1 ? taps : taps / codes_per_word * codes_per_word / 2 + 1;
}

/* Each has room for a tile that reaches three results further, and for one more pixel. */
static inline int64_t square_line_bytes(const window_axis *x, int64_t strip, int64_t columns) {
    return round_up((depthwise_span(x, strip + 3) + 1) * columns * GEMM_WORD, MEMORY_ALIGNMENT);
}

#endif
