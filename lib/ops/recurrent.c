/* Recurrent layers, in one direction. */
#include "ops/floats.h"
#include "ops/ops.h"

#include <math.h>

enum { X, WEIGHT, RECURRENCE, BIAS, RECURRENT_BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };

typedef enum {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARDSIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS,
} gate_function;

static const char *const gate_functions[] = {
    "sigmoid",     "tanh",        "relu", "affine",   "leaky_relu", "thresholded_relu",
    "scaled_tanh", "hardsigmoid", "elu",  "softsign", "softplus",   NULL,
};

/* The gates use f, the candidate state g, and an LSTM's output h. */
typedef struct recurrent_attrs {
    int reverse, input_forget, linear_before_reset;
    float clip;
    int f, g, h;
    float f_alpha, f_beta, g_alpha, g_beta, h_alpha, h_beta;
} recurrent_attrs;

static float apply(int function, float alpha, float beta, float x) {
    static const fxq_op *const ops[] = {[RELU] = &op_relu,
                                        [LEAKY_RELU] = &op_leaky_relu,
                                        [HARDSIGMOID] = &op_hardsigmoid,
                                        [ELU] = &op_elu,
                                        [SOFTPLUS] = &op_softplus};
    switch (function) {
    case SIGMOID:
        return 1 / (1 + expf(-x));
    case TANH:
        return (float)(1 - 2 / (exp(2.0 * x) + 1)); /* several times as fast as tanhf() */
    case AFFINE:
        return alpha * x + beta;
    case THRESHOLDED_RELU:
        return x >= alpha ? x : 0;
    case SCALED_TANH:
        return alpha * tanhf(beta * x);
    case SOFTSIGN:
        return x / (1 + fabsf(x));
    default:
        return (float)formula_real(
            ops[function], x, 0,
            &(activation_attrs){.alpha = alpha, .beta = function == ELU ? 1 : beta});
    }
}

static float clipped(const recurrent_attrs *a, float x) {
    return x > a->clip ? a->clip : x < -a->clip ? -a->clip : x;
}

static float gate(const recurrent_attrs *a, float x) {
    return apply(a->f, a->f_alpha, a->f_beta, clipped(a, x));
}

static float candidate(const recurrent_attrs *a, float x) {
    return apply(a->g, a->g_alpha, a->g_beta, clipped(a, x));
}

/* One sequence of the batch. */
typedef struct sequence {
    const op_call *call;
    int64_t size;
    float *hidden, *cell;
    float *sums;  /* a row for each gate: on entry to a step, what the input and its bias give */
    float *spare; /* one row */
} sequence;

typedef struct cell_kind {
    int gates;
    void (*step)(const sequence *s);
} cell_kind;

static float value_or_zero(const fxq_tensor *t, int64_t index) {
    return t ? ((const float *)t->data)[index] : 0;
}

/* A row of the weight at `index`, times `x`, plus the bias that goes with that weight. */
static float project(const op_call *c, int index, int64_t row, const float *x) {
    int64_t length = c->in[index]->shape[1];
    return dot_floats((const float *)c->in[index]->data + row * length, x, length) +
           value_or_zero(c->in[index + BIAS - WEIGHT], row);
}

static void add_recurrence(const sequence *s, int gates) {
    for (int64_t row = 0; row < gates * s->size; row++)
        s->sums[row] += project(s->call, RECURRENCE, row, s->hidden);
}

static void step_rnn(const sequence *s) {
    add_recurrence(s, 1);
    for (int64_t i = 0; i < s->size; i++)
        s->hidden[i] = gate(s->call->attrs, s->sums[i]);
}

static void step_gru(const sequence *s) {
    const recurrent_attrs *a = s->call->attrs;
    int64_t n = s->size;
    const float *update = s->sums;
    float *reset = s->sums + n;
    float *fresh = s->sums + 2 * n;
    add_recurrence(s, 2);
    for (int64_t i = 0; i < n; i++) {
        reset[i] = gate(a, reset[i]);
        s->spare[i] = a->linear_before_reset ? s->hidden[i] : reset[i] * s->hidden[i];
    }
    for (int64_t i = 0; i < n; i++) {
        float recalled = project(s->call, RECURRENCE, 2 * n + i, s->spare);
        float kept = gate(a, update[i]);
        fresh[i] += a->linear_before_reset ? reset[i] * recalled : recalled;
        s->hidden[i] = (1 - kept) * candidate(a, fresh[i]) + kept * s->hidden[i];
    }
}

static float peeking_gate(const sequence *s, int index, int64_t i) {
    const fxq_tensor *peepholes = s->call->in[PEEPHOLES];
    int64_t row = index * s->size + i;
    return gate(s->call->attrs,
                s->sums[row] + (peepholes ? value_or_zero(peepholes, row) * s->cell[i] : 0));
}

static void step_lstm(const sequence *s) {
    enum { INPUT, OUTPUT, FORGET, FRESH, GATES };
    const recurrent_attrs *a = s->call->attrs;
    add_recurrence(s, GATES);
    for (int64_t i = 0; i < s->size; i++) {
        float taken = peeking_gate(s, INPUT, i);
        float kept = a->input_forget ? 1 - taken : peeking_gate(s, FORGET, i);
        s->cell[i] = kept * s->cell[i] + taken * candidate(a, s->sums[FRESH * s->size + i]);
        s->hidden[i] = peeking_gate(s, OUTPUT, i) * apply(a->h, a->h_alpha, a->h_beta, s->cell[i]);
    }
}

static int gate_count(const op_call *c) {
    return ((const cell_kind *)c->op->detail)->gates;
}

static bool infer_recurrent(const op_call *c) {
    const fxq_tensor *x = c->in[X];
    fxq_dim size = last_dim(c->in[RECURRENCE]);
    fxq_dim rows = dim_mul(c->dims, size, gate_count(c));
    const struct {
        const char *text;
        int rank;
        fxq_dim sizes[3];
    } wanted[] = {
        [X] = {"steps, batch, inputs",
               3,
               {x->shape[0], x->shape[1], c->in[WEIGHT] ? x->shape[2] : rows}},
        [WEIGHT] = {"gates * size, inputs", 2, {rows, x->shape[2]}},
        [RECURRENCE] = {"gates * size, size", 2, {rows, size}},
        [BIAS] = {"gates * size", 1, {rows}},
        [RECURRENT_BIAS] = {"gates * size", 1, {rows}},
        [LENGTHS] = {"batch", 1, {x->shape[1]}},
        [HIDDEN] = {"batch, size", 2, {x->shape[1], size}},
        [CELL] = {"batch, size", 2, {x->shape[1], size}},
        [PEEPHOLES] = {"3 * size", 1, {dim_mul(c->dims, size, 3)}},
    };
    for (int i = 0; i < c->count; i++)
        if (c->in[i] && !has_sizes(c->in[i], wanted[i].sizes, wanted[i].rank))
            return REFUSE(c, "`%s` must be [%s]", c->op->params[i].name, wanted[i].text);
    c->out[0] = (fxq_tensor){FXQ_F32, 3, {x->shape[0], x->shape[1], size}};
    for (int i = 1; i < c->op->tuple_size; i++)
        c->out[i] = (fxq_tensor){FXQ_F32, 2, {x->shape[1], size}};
    return ((const recurrent_attrs *)c->attrs)->clip > 0 || REFUSE(c, "`clip` must be above 0");
}

static void run_sequence(const sequence *s, int64_t member) {
    const op_call *c = s->call;
    const fxq_tensor *x = c->in[X];
    int64_t length = c->in[LENGTHS] ? element_integer(c->in[LENGTHS], member) : x->shape[0];
    if (length < 0 || length > x->shape[0])
        error_set(c->ctx, FXQ_ERROR_INVALID, "the length %lld is outside 0 to %lld",
                  (long long)length, (long long)x->shape[0]);
    for (int64_t k = 0; k < length && !failed(c->ctx); k++) {
        int64_t step = ((const recurrent_attrs *)c->attrs)->reverse ? length - 1 - k : k;
        int64_t at = step * x->shape[1] + member;
        const float *input = (const float *)x->data + at * x->shape[2];
        for (int64_t row = 0; row < gate_count(c) * s->size; row++)
            s->sums[row] = c->in[WEIGHT] ? project(c, WEIGHT, row, input)
                                         : input[row] + value_or_zero(c->in[BIAS], row);
        ((const cell_kind *)c->op->detail)->step(s);
        memcpy(element_address(c->out, at * s->size), s->hidden, (size_t)s->size * sizeof(float));
    }
}

/* The states are worked on in the results. */
static void eval_recurrent(const op_call *c) {
    int64_t size = last_dim(c->out);
    int last = c->op->tuple_size - 1;
    for (int i = 0; i <= last; i++) {
        const fxq_tensor *initial = i ? c->in[HIDDEN + i - 1] : NULL;
        if (initial)
            memcpy(c->out[i].data, initial->data, tensor_bytes(initial));
        else
            memset(c->out[i].data, 0, tensor_bytes(&c->out[i]));
    }
    float *sums = work_memory(c->ctx, (size_t)((gate_count(c) + 1) * size), sizeof *sums);
    for (int64_t member = 0; sums && member < c->out->shape[1]; member++)
        run_sequence(&(sequence){c, size, (float *)c->out[1].data + member * size,
                                 (float *)c->out[last].data + member * size, sums,
                                 sums + gate_count(c) * size},
                     member);
}

static int64_t recurrent_macs(const op_call *c) {
    return gate_count(c) * ((c->in[WEIGHT] ? last_dim(c->in[X]) : 0) + last_dim(c->out));
}

/* clang-format off */
#define OPTIONAL(name) {(name), T_F32, .optional = true}
#define COMMON_PARAMS                                                                              \
    {"x", T_F32, 3}, OPTIONAL("weight"), {"recurrence", T_F32, 2}, OPTIONAL("bias"),               \
    OPTIONAL("recurrent_bias"), {"lengths", T_INDEX, .optional = true}, OPTIONAL("hidden")
/* clang-format on */
#define FUNCTION_FIELDS(name, fallback)                          \
    WORD_FIELD(recurrent_attrs, name, gate_functions, fallback), \
        FIELD(FLOAT, recurrent_attrs, name##_alpha, 0),          \
        FIELD(FLOAT, recurrent_attrs, name##_beta, 0)
#define RECURRENT(id, gates, states, ...)                                                      \
    .name = #id, .tuple_size = 1 + (states), .infer = infer_recurrent, .eval = eval_recurrent, \
    .macs_per_element = recurrent_macs, .detail = &(const cell_kind){(gates), step_##id},      \
    ATTRS(recurrent_attrs, FLAG_FIELD(recurrent_attrs, reverse),                               \
          FIELD(FLOAT, recurrent_attrs, clip, INFINITY), __VA_ARGS__)

const fxq_op op_rnn = {
    RECURRENT(rnn, 1, 1, FUNCTION_FIELDS(f, TANH)),
    PARAMS(COMMON_PARAMS),
};

const fxq_op op_gru = {
    RECURRENT(gru, 3, 1, FLAG_FIELD(recurrent_attrs, linear_before_reset),
              FUNCTION_FIELDS(f, SIGMOID), FUNCTION_FIELDS(g, TANH)),
    PARAMS(COMMON_PARAMS),
};

const fxq_op op_lstm = {
    RECURRENT(lstm, 4, 2, FLAG_FIELD(recurrent_attrs, input_forget), FUNCTION_FIELDS(f, SIGMOID),
              FUNCTION_FIELDS(g, TANH), FUNCTION_FIELDS(h, TANH)),
    PARAMS(COMMON_PARAMS, OPTIONAL("cell"), OPTIONAL("peepholes")),
};
