/* Rounding one matrix to block weights, with as little error in the layer's results as a quick
 * search can find. */
#ifndef FXQ_QUANT_BLOCKS_ROUNDING_H
#define FXQ_QUANT_BLOCKS_ROUNDING_H

#include "base/blocks.h"
#include "ir/constant.h"

/* The input channel that a column multiplies. Only the ratios between columns matter. */
typedef struct column_input {
    float mean, variance; /* the variance is positive */
} column_input;

/* The matrix to round is weights[r][c] * row_factors[r] / column_factors[c]. */
typedef struct rounding_job {
    block_layout layout;
    const float *weights;
    const float *row_factors, *column_factors; /* NULL for ones */
    const column_input *inputs;                /* before the factors; NULL if they are all alike */
} rounding_job;

/* The arguments of dequantize_blocks. */
typedef struct rounded_matrix {
    constant *codes, *scale, *zero_point;
} rounded_matrix;

/* False after an error, and also without one if a weight is not finite. Always follow with
 * rounded_matrix_release(). */
bool round_matrix(fxq_context *ctx, const rounding_job *job, rounded_matrix *m);

static inline void rounded_matrix_release(const rounded_matrix *m) {
    constant_release(m->codes);
    constant_release(m->scale);
    constant_release(m->zero_point);
}

#endif
