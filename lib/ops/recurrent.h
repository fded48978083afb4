/* A recurrent layer's steps, on arithmetic that a backend may supply. */
#ifndef FXQ_OPS_RECURRENT_H
#define FXQ_OPS_RECURRENT_H

#include "ops/quantize.h"

/* Positions of arguments. In place of the weight, the recurrence and the bias, a lowered op has the
 * recurrence's codes, scale and zero point, as its OPERAND_WEIGHT. */
enum { RECURRENT_X, RECURRENT_WEIGHT, RECURRENT_RECURRENCE, RECURRENT_BIAS, RECURRENT_LENGTHS = 5 };

/* The gates use f, the candidate state g, and an LSTM's output h. */
typedef struct recurrent_attrs {
    int reverse, input_forget, linear_before_reset;
    float clip;
    int f, g, h;
    float f_alpha, f_beta, g_alpha, g_beta, h_alpha, h_beta;
    int int8; /* a state is rounded to codes before the recurrence multiplies it */
} recurrent_attrs;

/* Whether the node calls rnn, gru or lstm. */
static inline bool is_recurrent(const fxq_node *n) {
    return is_call(n, &op_rnn) || is_call(n, &op_gru) || is_call(n, &op_lstm);
}

static inline bool is_int8_recurrent(const fxq_node *n) {
    return is_recurrent(n) && ((const recurrent_attrs *)n->attrs)->int8;
}

bool is_lowered_recurrent(const fxq_op *op);

/* Of rnn, gru or lstm. */
const fxq_op *lowered_recurrent_op(const fxq_op *op);

/* The least scale of a rounded state. */
#define RECURRENT_EPS 0x1p-48F
#define RECURRENT_CODES ((code_range){0, UINT8_MAX})

/* Each member's state gets a scale of its own at each step. */
static inline qparams recurrent_qparams(value_range state) {
    return qparams_choose(METHOD_AFFINE, state, RECURRENT_CODES, RECURRENT_EPS);
}

/* A call's literals and sizes, as plain data with no padding. */
typedef struct recurrent_layer {
    recurrent_attrs attrs;
    int gates;    /* 1 for rnn, 3 for gru and 4 for lstm */
    int has_cell; /* a second state, beside the hidden one */
    int is_lowered;
    int64_t steps, batch, inputs, size;
    int64_t length_type; /* an fxq_dtype */
} recurrent_layer;

recurrent_layer recurrent_layer_of(const op_call *c);

/* For each member of the batch that is under way. */
static inline int64_t recurrent_work_bytes(const recurrent_layer *l) {
    return (l->gates + 1) * l->size * (int64_t)sizeof(float);
}

/* A step multiplies this many gates by the hidden state at once. A GRU's last follows apart. */
static inline int first_product_gates(const recurrent_layer *l) {
    return l->gates == 3 ? 2 : l->gates;
}

/* Continues some members' sums, as base/layer_order.h says, with their states times some gates'
 * rows of the recurrence. One member's sums lie recurrent_work_bytes() before the next's. */
typedef struct recurrent_product {
    int first_gate, gates;
    int64_t members, step;
    const float *states;
    int64_t state_step;
    float *sums;
} recurrent_product;

typedef struct recurrent_math {
    void (*multiply)(const void *detail, const recurrent_product *product);
    void (*squash)(bool is_tanh, float *x, int64_t count); /* or else sigmoid; in place */
    const void *detail;
} recurrent_math;

/* The first member whose length is negative or beyond the steps, or -1. `lengths` may be NULL. */
int64_t find_bad_length(const recurrent_layer *l, const void *lengths);

/* Runs some members of the batch, whose lengths are good. `in` and `out` have the memory of the
 * arguments and the results. */
void recurrent_run(const recurrent_layer *l, const recurrent_math *math, const void *const *in,
                   void *const *out, int64_t first, int64_t members, float *work);

#endif
