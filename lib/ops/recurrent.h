/* A recurrent layer's steps, on arithmetic that a backend may supply. */
#ifndef FXQ_OPS_RECURRENT_H
#define FXQ_OPS_RECURRENT_H

#include "ops/ops.h"

/* The gates use f, the candidate state g, and an LSTM's output h. */
typedef struct recurrent_attrs {
    int reverse, input_forget, linear_before_reset;
    float clip;
    int f, g, h;
    float f_alpha, f_beta, g_alpha, g_beta, h_alpha, h_beta;
} recurrent_attrs;

/* A call's literals and sizes, as plain data. */
typedef struct recurrent_layer {
    recurrent_attrs attrs;
    int gates;     /* 1 for rnn, 3 for gru and 4 for lstm */
    bool has_cell; /* a second state, beside the hidden one */
    int64_t steps, batch, inputs, size;
    fxq_dtype length_type;
} recurrent_layer;

recurrent_layer recurrent_layer_of(const op_call *c);

static inline int64_t recurrent_work_bytes(const recurrent_layer *l) {
    return (l->gates + 1) * l->size * (int64_t)sizeof(float);
}

typedef struct recurrent_math {
    /* y += matrix * x */
    void (*multiply)(const float *matrix, const float *x, float *y, int64_t rows, int64_t length);
    /* In place. The op is sigmoid or tanh. */
    void (*squash)(const void *detail, const fxq_op *op, float *x, int64_t count);
    const void *detail;
} recurrent_math;

/* `in` and `out` have the memory of the arguments and the results. False if a sequence's length is
 * negative or beyond the steps. */
bool recurrent_run(const recurrent_layer *l, const recurrent_math *math, const void *const *in,
                   void *const *out, float *work);

#endif
