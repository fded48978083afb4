/* The one matrix product behind conv, linear, matmul and attention, in float and in int8.
 *
 * Both types consume their left side a word of four bytes at a time: one float, or the codes for
 * one dot product. The right side is packed in panels of columns, as [word][column][element]. */
#ifndef FXQ_KERNELS_GEMM_H
#define FXQ_KERNELS_GEMM_H

#include "base/arith.h"
#include "base/context.h"
#include "base/curve.h"

enum { GEMM_WORD = 4, GEMM_MOST_COLUMNS = 64 };

/* Any sum of this many u8 by s8 products fits int32. */
enum { GEMM_MOST_DEPTH = 65536 };

/* The sums of this many rows wait in the first-level cache for their epilogue. */
enum { GEMM_BLOCK_ROWS = 24 };

/* A depthwise convolution makes this many results of a line at a time. */
enum { DEPTHWISE_STRETCH = 28 };

/* Codes are clamp(rne(scaled) + zero_point, low, high); NaN gives the zero point. */
typedef struct code_limits {
    int32_t zero_point, low, high;
} code_limits;

typedef struct gemm_shape {
    int lanes;          /* a narrow last panel is padded to a multiple of this */
    int columns;        /* of a full panel */
    int rows;           /* of a tile */
    int codes_per_word; /* 4, or 2 if the left side's codes must be widened to 16 bits */
    int code_offset;    /* what the product takes off each code of the left side */
} gemm_shape;

/* The left side, read in place. Rows are numbered by image, y and x. Each is a grid of contiguous
 * runs, such as the lines of a convolution's window. Steps are in bytes. */
typedef struct gemm_source {
    const uint8_t *base;
    int64_t width, height;
    int64_t x_step, y_step, image_step;
    int64_t runs_x, runs_y, run_x_step, run_y_step;
    int64_t run_words;
} gemm_source;

typedef struct window_axis {
    int64_t in, out, taps, stride, dilation, before;
} window_axis;

/* The left side of a depthwise convolution, without its padding. Each column of the panel reads its
 * own channel, and a word holds taps that lie above one another: [x tap][word][column][y tap]. */
typedef struct depthwise_source {
    const uint8_t *base;
    int64_t pixel_bytes;
    window_axis y, x;
    uint8_t padding;
    void *scratch; /* depthwise_scratch_bytes(), aligned */
} depthwise_source;

typedef enum gemm_kind {
    GEMM_FLOAT,
    GEMM_CODES_TO_FLOAT,
    GEMM_CODES_TO_CODES,
} gemm_kind;

/* One value for each column of a panel, padded with zeros to whole vectors. */
typedef struct gemm_columns {
    const void *start; /* of each sum: a float bias, or int32 */
    const int32_t *weight_sum;
    const float *scale, *shift, *reciprocal;
} gemm_columns;

/* GEMM_FLOAT           clamp(sum + residual, min, max)
 * GEMM_CODES_TO_FLOAT  the same of fma(sum - row_zero * weight_sum, row_scale * scale, shift)
 * GEMM_CODES_TO_CODES  the code of fma(residual - residual_zero, residual_scale,
 *                                      fma(shift, shift_factor, sum) * scale)
 * With a curve there is no residual, and both int8 kinds start from the curve of the second line's
 * fma. Codes are then those of that times `reciprocal`. */
typedef struct gemm {
    gemm_kind kind;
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
    int64_t row_step; /* 0 if all rows have the same */
    float shift_factor, residual_scale;
    int32_t residual_zero;
    code_limits limits;
} gemm;

static inline int64_t elements_per_word(gemm_shape shape, gemm_kind kind) {
    return kind == GEMM_FLOAT ? 1 : shape.codes_per_word;
}

/* The input pixels along a line that so many neighbouring results depend on. */
static inline int64_t depthwise_span(const window_axis *x, int64_t results) {
    return (results - 1) * x->stride + (x->taps - 1) * x->dilation + 1;
}

static inline int64_t depthwise_scratch_bytes(gemm_shape shape, gemm_kind kind,
                                              const depthwise_source *s) {
    return size_mul(depthwise_span(&s->x, min64(s->x.out, DEPTHWISE_STRETCH)),
                    ceil_div(s->y.taps, elements_per_word(shape, kind)) * shape.columns *
                        GEMM_WORD);
}

#endif
