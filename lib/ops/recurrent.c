/* Recurrent layers, in one direction. */
#include "ops/recurrent.h"

#include "ops/floats.h"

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

static float apply(int function, float alpha, float beta, float x) {
    static const fxq_op *const ops[] = {[RELU] = &op_relu,
                                        [LEAKY_RELU] = &op_leaky_relu,
                                        [HARDSIGMOID] = &op_hardsigmoid,
                                        [ELU] = &op_elu,
                                        [SOFTPLUS] = &op_softplus};
    switch (function) {
    case AFFINE:
        return alpha * x + beta;
    case THRESHOLDED_RELU:
        return x < alpha ? 0 : x;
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

static void plain_multiply(const float *matrix, const float *x, float *y, int64_t rows,
                           int64_t length) {
    for (int64_t row = 0; row < rows; row++)
        y[row] += dot_floats(matrix + row * length, x, length);
}

/* This form of tanh is several times as fast as tanhf(). */
static void plain_squash(const void *detail, const fxq_op *op, float *x, int64_t count) {
    (void)detail;
    for (int64_t i = 0; i < count; i++)
        x[i] = op == &op_tanh ? (float)(1 - 2 / (exp(2.0 * x[i]) + 1)) : 1 / (1 + expf(-x[i]));
}

/* One sequence of the batch. */
typedef struct sequence {
    const recurrent_layer *layer;
    const void *const *in;
    const recurrent_math *math;
    int64_t size;
    float *hidden, *cell;
    float *sums;  /* a row for each gate: on entry to a step, what the input and its bias give */
    float *spare; /* one row */
} sequence;

static void apply_to_row(const sequence *s, int function, float alpha, float beta, float *x) {
    if (function == SIGMOID || function == TANH)
        s->math->squash(s->math->detail, function == TANH ? &op_tanh : &op_sigmoid, x, s->size);
    else
        for (int64_t i = 0; i < s->size; i++)
            x[i] = apply(function, alpha, beta, x[i]);
}

static float *clipped_sums(const sequence *s, int index) {
    float clip = s->layer->attrs.clip;
    float *x = s->sums + index * s->size;
    for (int64_t i = 0; clip < INFINITY && i < s->size; i++)
        x[i] = x[i] > clip ? clip : x[i] < -clip ? -clip : x[i];
    return x;
}

/* gate() and candidate() apply their function to one row of the sums, in place. */
static const float *gate(const sequence *s, int index) {
    const recurrent_attrs *a = &s->layer->attrs;
    apply_to_row(s, a->f, a->f_alpha, a->f_beta, clipped_sums(s, index));
    return s->sums + index * s->size;
}

static const float *candidate(const sequence *s, int index) {
    const recurrent_attrs *a = &s->layer->attrs;
    apply_to_row(s, a->g, a->g_alpha, a->g_beta, clipped_sums(s, index));
    return s->sums + index * s->size;
}

/* Adds to `y` some gates' rows of the weight at `index` times `x`, and the bias that goes with that
 * weight. Either may be absent. */
static void project(const sequence *s, int index, int first_gate, int gates, const float *x,
                    float *y) {
    const float *weight = s->in[index];
    const float *bias = s->in[index + BIAS - WEIGHT];
    int64_t first = first_gate * s->size;
    int64_t length = index == WEIGHT ? s->layer->inputs : s->size;
    if (weight)
        s->math->multiply(weight + first * length, x, y, gates * s->size, length);
    if (bias)
        add_scaled(y, bias + first, 1, gates * s->size);
}

static void step_rnn(const sequence *s) {
    project(s, RECURRENCE, 0, 1, s->hidden, s->sums);
    memcpy(s->hidden, gate(s, 0), (size_t)s->size * sizeof(float));
}

static void step_gru(const sequence *s) {
    enum { UPDATE, RESET, FRESH };
    const int64_t n = s->size;
    float *sums = s->sums + FRESH * n;
    project(s, RECURRENCE, 0, FRESH, s->hidden, s->sums);
    const float *reset = gate(s, RESET);
    if (s->layer->attrs.linear_before_reset) {
        project(s, RECURRENCE, FRESH, 1, s->hidden, memset(s->spare, 0, (size_t)n * sizeof(float)));
        for (int64_t i = 0; i < n; i++)
            sums[i] += reset[i] * s->spare[i];
    } else {
        for (int64_t i = 0; i < n; i++)
            s->spare[i] = reset[i] * s->hidden[i];
        project(s, RECURRENCE, FRESH, 1, s->spare, sums);
    }
    const float *kept = gate(s, UPDATE);
    const float *fresh = candidate(s, FRESH);
    for (int64_t i = 0; i < n; i++)
        s->hidden[i] = (1 - kept[i]) * fresh[i] + kept[i] * s->hidden[i];
}

static const float *peeking_gate(const sequence *s, int index) {
    const float *peepholes = s->in[PEEPHOLES];
    for (int64_t i = 0, row = index * s->size; peepholes && i < s->size; i++, row++)
        s->sums[row] += peepholes[row] * s->cell[i];
    return gate(s, index);
}

static void step_lstm(const sequence *s) {
    enum { INPUT, OUTPUT, FORGET, FRESH, GATES };
    const recurrent_attrs a = s->layer->attrs;
    project(s, RECURRENCE, 0, GATES, s->hidden, s->sums);
    const float *taken = peeking_gate(s, INPUT);
    const float *kept = peeking_gate(s, FORGET);
    const float *fresh = candidate(s, FRESH);
    for (int64_t i = 0; i < s->size; i++)
        s->cell[i] = (a.input_forget ? 1 - taken[i] : kept[i]) * s->cell[i] + taken[i] * fresh[i];
    const float *shown = peeking_gate(s, OUTPUT);
    memcpy(s->hidden, s->cell, (size_t)s->size * sizeof(float));
    apply_to_row(s, a.h, a.h_alpha, a.h_beta, s->hidden);
    for (int64_t i = 0; i < s->size; i++)
        s->hidden[i] *= shown[i];
}

static int gate_count(const op_call *c) {
    return *(const int *)c->op->detail;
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
        if (c->in[i] && !has_sizes(c, c->in[i], wanted[i].sizes, wanted[i].rank))
            return REFUSE(c, "`%s` must be [%s]", c->op->params[i].name, wanted[i].text);
    c->out[0] = (fxq_tensor){FXQ_F32, 3, {x->shape[0], x->shape[1], size}};
    for (int i = 1; i < c->op->tuple_size; i++)
        c->out[i] = (fxq_tensor){FXQ_F32, 2, {x->shape[1], size}};
    return ((const recurrent_attrs *)c->attrs)->clip > 0 || REFUSE(c, "`clip` must be above 0");
}

recurrent_layer recurrent_layer_of(const op_call *c) {
    const fxq_tensor *x = c->in[X];
    return (recurrent_layer){
        .attrs = *(const recurrent_attrs *)c->attrs,
        .gates = gate_count(c),
        .has_cell = c->op == &op_lstm,
        .steps = x->shape[0],
        .batch = x->shape[1],
        .inputs = x->shape[2],
        .size = last_dim(c->out),
        .length_type = c->in[LENGTHS] ? c->in[LENGTHS]->dtype : FXQ_S64,
    };
}

static int64_t length_of(const recurrent_layer *l, const void *lengths, int64_t member) {
    if (!lengths)
        return l->steps;
    return element_integer(&(fxq_tensor){l->length_type, .data = (void *)lengths}, member);
}

/* The first sequence whose length is out of bounds, or -1. */
static int64_t find_bad_length(const recurrent_layer *l, const void *lengths) {
    for (int64_t member = 0; lengths && member < l->batch; member++)
        if (length_of(l, lengths, member) < 0 || length_of(l, lengths, member) > l->steps)
            return member;
    return -1;
}

static void run_sequence(const sequence *s, int64_t member, float *y) {
    static void (*const steps_by_gates[])(const sequence *) = {
        [1] = step_rnn, [3] = step_gru, [4] = step_lstm};
    const recurrent_layer *l = s->layer;
    int64_t length = length_of(l, s->in[LENGTHS], member);
    for (int64_t k = 0; k < length; k++) {
        int64_t at = (l->attrs.reverse ? length - 1 - k : k) * l->batch + member;
        const float *input = (const float *)s->in[X] + at * l->inputs;
        size_t bytes = (size_t)(l->gates * s->size) * sizeof(float);
        project(s, WEIGHT, 0, l->gates, input,
                s->in[WEIGHT] ? memset(s->sums, 0, bytes) : memcpy(s->sums, input, bytes));
        steps_by_gates[l->gates](s);
        memcpy(y + at * s->size, s->hidden, (size_t)s->size * sizeof(float));
    }
}

static float *start_state(void *state, const void *initial, size_t bytes) {
    return initial ? memcpy(state, initial, bytes) : memset(state, 0, bytes);
}

/* The states are worked on in the results. */
bool recurrent_run(const recurrent_layer *l, const recurrent_math *math, const void *const *in,
                   void *const *out, float *work) {
    if (find_bad_length(l, in[LENGTHS]) >= 0)
        return false;
    size_t state_bytes = (size_t)(l->batch * l->size) * sizeof(float);
    memset(out[0], 0, (size_t)l->steps * state_bytes);
    float *hidden = start_state(out[1], in[HIDDEN], state_bytes);
    float *cell = l->has_cell ? start_state(out[2], in[CELL], state_bytes) : hidden;
    for (int64_t member = 0; member < l->batch; member++)
        run_sequence(&(sequence){l, in, math, l->size, hidden + member * l->size,
                                 cell + member * l->size, work, work + l->gates * l->size},
                     member, out[0]);
    return true;
}

static void eval_recurrent(const op_call *c) {
    const recurrent_layer l = recurrent_layer_of(c);
    const void *in[MAX_PARAMS] = {c->in[X]->data};
    for (int i = X + 1; i < c->count; i++)
        in[i] = c->in[i] ? c->in[i]->data : NULL;
    void *out[] = {c->out[0].data, c->out[1].data, c->out[c->op->tuple_size - 1].data};
    float *work = work_memory(c->ctx, 1, (size_t)recurrent_work_bytes(&l));
    if (work && !recurrent_run(&l, &(recurrent_math){plain_multiply, plain_squash}, in, out, work))
        error_set(c->ctx, FXQ_ERROR_INVALID, "the length %lld is outside 0 to %lld",
                  (long long)length_of(&l, in[LENGTHS], find_bad_length(&l, in[LENGTHS])),
                  (long long)l.steps);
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
    .macs_per_element = recurrent_macs, .detail = &(const int){(gates)},                       \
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
