/* Softmax and the normalizations, along the lines of reduce.h. */
#ifndef FXQ_KERNELS_NORMS_H
#define FXQ_KERNELS_NORMS_H

#include "kernels/reduce.h"

/* An operand with a value for each column, or else for each row. Without `values` it has no effect.
 */
typedef struct row_factor {
    const float *values;
    bool by_column;
} row_factor;

/* Rows of `length` floats. `y` may be `x`. */
typedef struct row_map {
    const float *x;
    float *y;
    int64_t rows, length, x_step, y_step;
    row_factor centre, scale; /* by row, except that `raise` takes either centre */
    row_factor weight, bias;
    float *partials;      /* if not NULL, `raise` leaves here the PARTIAL_SUMS of each row */
    int64_t ahead;        /* `raise` fetches what lies this far on in `x`, for the next call */
    bool keeps_exponents; /* `raise` then stores x - centre, and only adds up the powers */
} row_map;

typedef struct norm_kernels {
    /* e^(x - centre) */
    void (*raise)(const row_map *m);
    /* (x - centre) * scale * weight + bias, rounded at each step. */
    void (*normalize)(const row_map *m);
    /* Each total becomes its reciprocal, or minus its logarithm. */
    void (*invert)(float *totals, int64_t count, bool logarithm);
    /* Each becomes 1 / sqrt(total / length + eps). */
    void (*invert_spreads)(float *totals, int64_t count, float length, float eps);
    /* Multiplies what `raise` left by each row's result of `invert`, or adds that to exponents. */
    void (*finish_softmax)(const row_map *m, const float *inverses);
} norm_kernels;

/* The results lie as the elements do. They may overwrite them, unless they are logarithms. */
void softmax_lines(const kernel_set *isa, bool logarithm, const line_set *s);

/* A norm of contiguous rows. */
typedef struct row_norm {
    const float *x;
    float *y;
    int64_t rows, length;
    float eps;
    bool centres; /* RMS norm does not */
    /* May be NULL. They go by column, unless there are `channels`. */
    const float *weight, *bias;
    /* Of a group norm, whose rows are planes of `pixels`. They start at `first_channel`. */
    int64_t channels, pixels, first_channel;
} row_norm;

void normalize_rows(const kernel_set *isa, const row_norm *n);

#endif
