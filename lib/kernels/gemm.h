/* The one matrix product behind conv, linear, matmul and attention, in float and in int8.
 *
 * Both types consume their left side four bytes at a time: one float, or four codes for a dot
 * product. The right side is packed in panels of columns, as [word of depth][column][4 bytes]. */
#ifndef FXQ_KERNELS_GEMM_H
#define FXQ_KERNELS_GEMM_H

#include "base/arith.h"
#include "base/context.h"

enum { GEMM_WORD = 4, GEMM_MOST_COLUMNS = 64 };

/* Any sum of this many u8 by s8 products fits int32. */
enum { GEMM_MOST_DEPTH = 65536 };

/* Codes are clamp(rne(scaled) + zero_point, low, high); NaN gives the zero point. */
typedef struct code_limits {
    int32_t zero_point, low, high;
} code_limits;

typedef struct gemm_shape {
    int lanes;   /* a narrow last panel is padded to a multiple of this */
    int columns; /* of a full panel */
    int rows;    /* of a tile */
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

typedef enum gemm_kind {
    GEMM_FLOAT,
    GEMM_CODES_TO_FLOAT,
    GEMM_CODES_TO_CODES,
} gemm_kind;

/* One value for each column of a panel, padded with zeros. */
typedef struct gemm_columns {
    union {
        float bias[GEMM_MOST_COLUMNS];    /* GEMM_FLOAT: each sum starts from this... */
        int32_t start[GEMM_MOST_COLUMNS]; /* ...or from this: -zero_point * weight_sum, or 0 */
    };
    int32_t weight_sum[GEMM_MOST_COLUMNS];
    float scale[GEMM_MOST_COLUMNS], shift[GEMM_MOST_COLUMNS];
} gemm_columns;

/* GEMM_FLOAT           clamp(sum + residual, min, max)
 * GEMM_CODES_TO_FLOAT  the same of fma(sum - row_zero * weight_sum, row_scale * scale, shift)
 * GEMM_CODES_TO_CODES  the code of fma(residual - residual_zero, residual_scale,
 *                                      fma(shift, shift_factor, sum) * scale) */
typedef struct gemm {
    gemm_kind kind;
    /* Each column reads its own element of each one-word run. Whole vectors of them are read. */
    bool depthwise;
    gemm_source source;
    const void *panel;
    const void *upcoming; /* to prefetch, as many bytes as the panel has; or NULL */
    const gemm_columns *columns;
    int column_count;
    void *out;
    const void *residual; /* of the result's type and stride, or NULL; it may be `out` */
    int64_t out_step;     /* in elements */
    float min, max;
    const float *row_scales;
    const int32_t *row_zeros;
    int64_t row_step; /* 0 if all rows have the same */
    float shift_factor, residual_scale;
    int32_t residual_zero;
    code_limits limits;
} gemm;

static inline int64_t panel_bytes(gemm_shape shape, int64_t columns, int64_t words) {
    return round_up(min64(columns, shape.columns), shape.lanes) * words * GEMM_WORD;
}

#endif
