/* A recurrent layer's steps, on arithmetic that a backend may supply. */
#ifndef FXQ_OPS_RECURRENT_H
#define FXQ_OPS_RECURRENT_H

#include "ops/ops.h"

typedef struct recurrent_math {
    /* y += matrix * x */
    void (*multiply)(const float *matrix, const float *x, float *y, int64_t rows, int64_t length);
    /* In place. The op is sigmoid or tanh. */
    void (*squash)(const void *detail, const fxq_op *op, float *x, int64_t count);
    const void *detail;
} recurrent_math;

void recurrent_run(const op_call *c, const recurrent_math *math);

#endif
