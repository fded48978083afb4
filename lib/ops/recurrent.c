/* Recurrent layers, in one direction. */
#include "ops/recurrent.h"

#include "base/maths/maths.h"
#include "ops/chains.h"
#include "ops/lowered.h"

#include <assert.h>
#include <math.h>

enum { X, WEIGHT, RECURRENCE, BIAS, STATE_BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };
static_assert((int)BIAS == RECURRENT_BIAS && (int)LENGTHS == RECURRENT_LENGTHS, "in step");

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
    static const fxq_op *const ops[] = {
        [RELU] = &op_relu, [LEAKY_RELU] = &op_leaky_relu, [HARDSIGMOID] = &op_hardsigmoid};
    switch (function) {
    case AFFINE:
        return alpha * x + beta;
    case THRESHOLDED_RELU:
        return x < alpha ? 0 : x;
    case SCALED_TANH:
        return alpha * maths_tanh(beta * x);
    case SOFTSIGN:
        return x / (1 + fabsf(x));
    case ELU:
        return x < 0 ? alpha * maths_expm1(x) : x;
    case SOFTPLUS:
        return maths_softplus(x);
    default:
        return (float)formula_real(ops[function], x, 0,
                                   &(activation_attrs){.alpha = alpha, .beta = beta});
    }
}

typedef struct plain_job {
    const op_call *call;
    const recurrent_layer *layer;
    float *rounded; /* room for one state */
} plain_job;

/* Leaves the state's codes, less their zero point, in `rounded`, and gives their scale. */
static float round_state(const plain_job *j, const float *state) {
    value_range range = EMPTY_RANGE;
    if (range_include(&range, state, j->layer->size))
        report_lost_nan(j->call);
    const qparams p = recurrent_qparams(range);
    for (int64_t k = 0; k < j->layer->size; k++)
        j->rounded[k] = (float)(quantize_value(state[k], p, RECURRENT_CODES) - p.zero_point);
    return p.scale;
}

static void plain_multiply(const void *detail, const recurrent_product *p) {
    const plain_job *j = detail;
    int64_t size = j->layer->size;
    assert(p->members == 1);
    const float *rows = (const float *)j->call->in[RECURRENCE]->data + p->first_gate * size * size;
    const float scale = j->layer->attrs.int8 ? round_state(j, p->states) : 0;
    for (int64_t k = 0; j->layer->attrs.int8 && k < size; k++)
        j->rounded[k] *= scale;
    add_products(p->sums, j->layer->attrs.int8 ? j->rounded : p->states,
                 (chain_weights){rows, size, p->gates * size, 1, size});
}

/* Adds what a qlinear without a bias gives. */
static void multiply_codes(const void *detail, const recurrent_product *p) {
    const plain_job *j = detail;
    const int64_t size = j->layer->size;
    const coded_tensor recurrence = coded_operand(j->call, OPERAND_WEIGHT);
    assert(p->members == 1);
    const float scale = round_state(j, p->states);
    for (int64_t i = 0, row = p->first_gate * size; i < p->gates * size; i++, row++) {
        const int8_t *codes = (const int8_t *)recurrence.codes->data + row * size;
        const qparams w = coded_qparams(&recurrence, row);
        int64_t sum = 0;
        for (int64_t k = 0; k < size; k++)
            sum += (int64_t)j->rounded[k] * ((int64_t)codes[k] - w.zero_point);
        p->sums[i] += fmaf((float)sum, scale * w.scale, 0);
    }
}

static void plain_squash(bool is_tanh, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        x[i] = is_tanh ? maths_tanh(x[i]) : maths_sigmoid(x[i]);
}

/* One member of the batch, at one step. */
typedef struct sequence {
    const recurrent_layer *layer;
    const void *const *in;
    const recurrent_math *math;
    int64_t size;
    float *hidden, *cell;
    float *sums;  /* a row for each gate */
    float *spare; /* one row */
} sequence;

static void apply_to_row(const sequence *s, int function, float alpha, float beta, float *x) {
    if (function == SIGMOID || function == TANH)
        s->math->squash(function == TANH, x, s->size);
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

static void end_rnn(const sequence *s) {
    memcpy(s->hidden, gate(s, 0), (size_t)s->size * sizeof(float));
}

enum { GRU_UPDATE, GRU_RESET, GRU_FRESH };

/* The spare row becomes the state that the last gate multiplies. */
static void reset_state(const sequence *s) {
    const float *reset = gate(s, GRU_RESET);
    for (int64_t i = 0, n = s->size; i < n; i++)
        s->spare[i] = reset[i] * s->hidden[i];
}

/* With linear_before_reset, the spare row has the state's part of the last gate. */
static void end_gru(const sequence *s) {
    const int64_t n = s->size;
    if (s->layer->attrs.linear_before_reset) {
        const float *reset = gate(s, GRU_RESET);
        for (int64_t i = 0; i < n; i++)
            s->sums[GRU_FRESH * n + i] += reset[i] * s->spare[i];
    }
    const float *kept = gate(s, GRU_UPDATE);
    const float *fresh = candidate(s, GRU_FRESH);
    for (int64_t i = 0; i < n; i++)
        s->hidden[i] = (1 - kept[i]) * fresh[i] + kept[i] * s->hidden[i];
}

static const float *peeking_gate(const sequence *s, int index) {
    const float *peepholes = s->in[PEEPHOLES];
    for (int64_t i = 0, row = index * s->size; peepholes && i < s->size; i++, row++)
        s->sums[row] += peepholes[row] * s->cell[i];
    return gate(s, index);
}

static void end_lstm(const sequence *s) {
    enum { INPUT, OUTPUT, FORGET, FRESH };
    const recurrent_attrs a = s->layer->attrs;
    const float *taken = peeking_gate(s, INPUT);
    const float *kept = peeking_gate(s, FORGET);
    const float *fresh = candidate(s, FRESH);
    float *forget_row = s->sums + FORGET * s->size;
    for (int64_t i = 0; a.input_forget && i < s->size; i++)
        forget_row[i] = 1 - taken[i];
    for (int64_t i = 0; i < s->size; i++)
        s->cell[i] = kept[i] * s->cell[i] + taken[i] * fresh[i];
    const float *shown = peeking_gate(s, OUTPUT);
    memcpy(s->hidden, s->cell, (size_t)s->size * sizeof(float));
    apply_to_row(s, a.h, a.h_alpha, a.h_beta, s->hidden);
    for (int64_t i = 0; i < s->size; i++)
        s->hidden[i] *= shown[i];
}

static int gate_count(const op_call *c) {
    return *(const int *)c->op->detail;
}

static bool has_weight(const op_call *c) {
    return c->in[WEIGHT] && !is_lowered_recurrent(c->op);
}

static bool check_coded_recurrence(const op_call *c, fxq_dim rows, fxq_dim size) {
    const coded_tensor r = coded_operand(c, OPERAND_WEIGHT);
    if (!has_sizes(c, r.codes, (const fxq_dim[]){rows, size}, 2))
        return REFUSE(c, "`recurrence` must be [gates * size, size]");
    return ((!r.scale->rank || has_sizes(c, r.scale, &rows, 1)) &&
            same_shape(r.scale, r.zero_point)) ||
           REFUSE(c, "`recurrence_scale` and its zero point must be scalars or [gates * size]");
}

static bool infer_recurrent(const op_call *c) {
    const fxq_tensor *x = c->in[X];
    const bool is_lowered = is_lowered_recurrent(c->op);
    fxq_dim size = last_dim(c->in[is_lowered ? OPERAND_WEIGHT : RECURRENCE]);
    fxq_dim rows = dim_mul(c->dims, size, gate_count(c));
    if (is_lowered && !check_coded_recurrence(c, rows, size))
        return false;
    const struct {
        const char *text;
        int rank;
        fxq_dim sizes[3];
    } wanted[] = {
        [X] = {"steps, batch, inputs",
               3,
               {x->shape[0], x->shape[1], has_weight(c) ? x->shape[2] : rows}},
        [WEIGHT] = {"gates * size, inputs", 2, {rows, x->shape[2]}},
        [RECURRENCE] = {"gates * size, size", 2, {rows, size}},
        [BIAS] = {"gates * size", 1, {rows}},
        [STATE_BIAS] = {"gates * size", 1, {rows}},
        [LENGTHS] = {"batch", 1, {x->shape[1]}},
        [HIDDEN] = {"batch, size", 2, {x->shape[1], size}},
        [CELL] = {"batch, size", 2, {x->shape[1], size}},
        [PEEPHOLES] = {"3 * size", 1, {dim_mul(c->dims, size, 3)}},
    };
    for (int i = X; i < c->count; i = is_lowered && i == X ? STATE_BIAS : i + 1)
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
        .has_cell = c->op->tuple_size == 3,
        .is_lowered = is_lowered_recurrent(c->op),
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

int64_t find_bad_length(const recurrent_layer *l, const void *lengths) {
    for (int64_t member = 0; lengths && member < l->batch; member++)
        if (length_of(l, lengths, member) < 0 || length_of(l, lengths, member) > l->steps)
            return member;
    return -1;
}

/* Some members of the batch, which take each step together. `lead` is the first of them. */
typedef struct group {
    sequence lead;
    int64_t first, members, step;
} group;

static int64_t work_floats(const recurrent_layer *l) {
    return recurrent_work_bytes(l) / (int64_t)sizeof(float);
}

static sequence member_of(const group *g, int64_t index) {
    sequence s = g->lead;
    s.hidden += index * s.size;
    s.cell += index * s.size;
    s.sums += index * work_floats(s.layer);
    s.spare += index * work_floats(s.layer);
    return s;
}

/* The row of the input and of the result for that member's step, or -1 if it has ended. */
static int64_t row_of(const group *g, int64_t index) {
    const recurrent_layer *l = g->lead.layer;
    int64_t length = length_of(l, g->lead.in[LENGTHS], g->first + index);
    int64_t time = l->attrs.reverse ? length - 1 - g->step : g->step;
    return g->step < length ? time * l->batch + g->first + index : -1;
}

/* The sums become what a linear layer gives for the input, plus the recurrent bias. The part of
 * that bias which a reset gate multiplies goes to the spare row. */
static void start_step(const sequence *s, int64_t row) {
    const recurrent_layer *l = s->layer;
    const float *x = (const float *)s->in[X] + row * l->inputs;
    const float *bias = l->is_lowered ? NULL : s->in[BIAS];
    const float *state_bias = s->in[STATE_BIAS];
    int64_t count = l->gates * s->size;
    if (s->in[WEIGHT] && !l->is_lowered) {
        start_chains(s->sums, bias ? &(fxq_tensor){.data = (void *)bias} : NULL, 0, count);
        add_products(s->sums, x, (chain_weights){s->in[WEIGHT], l->inputs, count, 1, l->inputs});
    } else {
        memcpy(s->sums, x, (size_t)count * sizeof *x);
        for (int64_t i = 0; bias && i < count; i++)
            s->sums[i] += bias[i];
    }
    int64_t joined = l->attrs.linear_before_reset ? count - s->size : count;
    for (int64_t i = 0; state_bias && i < joined; i++)
        s->sums[i] += state_bias[i];
    for (int64_t i = joined; i < count; i++)
        s->spare[i - joined] = state_bias ? state_bias[i] : 0;
}

static void multiply_last_gru_gate(const group *g, recurrent_product p) {
    const sequence *s = &g->lead;
    p.first_gate = GRU_FRESH;
    p.gates = 1;
    p.sums = s->spare;
    if (!s->layer->attrs.linear_before_reset) {
        for (int64_t i = 0; i < g->members; i++) {
            const sequence member = member_of(g, i);
            reset_state(&member);
        }
        p.states = s->spare;
        p.state_step = work_floats(s->layer);
        p.sums = s->sums + GRU_FRESH * s->size;
    }
    s->math->multiply(s->math->detail, &p);
}

/* False if every member has ended. One that has ended is multiplied too, and its sums dropped. */
static bool take_step(const group *g, float *y) {
    static void (*const ends_by_gates[])(const sequence *) = {
        [1] = end_rnn, [3] = end_gru, [4] = end_lstm};
    const sequence *lead = &g->lead;
    const recurrent_layer *l = lead->layer;
    bool any = false;
    for (int64_t i = 0; i < g->members; i++) {
        const sequence s = member_of(g, i);
        any = any || row_of(g, i) >= 0;
        if (row_of(g, i) >= 0)
            start_step(&s, row_of(g, i));
        else
            memset(s.sums, 0, (size_t)recurrent_work_bytes(l));
    }
    if (!any)
        return false;
    const recurrent_product p = {
        0, first_product_gates(l), g->members, g->step, lead->hidden, l->size, lead->sums};
    lead->math->multiply(lead->math->detail, &p);
    if (p.gates < l->gates)
        multiply_last_gru_gate(g, p);
    for (int64_t i = 0; i < g->members; i++) {
        const sequence s = member_of(g, i);
        if (row_of(g, i) < 0)
            continue;
        ends_by_gates[l->gates](&s);
        memcpy(y + row_of(g, i) * l->size, s.hidden, (size_t)l->size * sizeof *y);
    }
    return true;
}

static float *start_state(float *states, const float *initial, int64_t first, int64_t count) {
    size_t bytes = (size_t)count * sizeof *states;
    return initial ? memcpy(states + first, initial + first, bytes)
                   : memset(states + first, 0, bytes);
}

/* The states are worked on in the results. */
void recurrent_run(const recurrent_layer *l, const recurrent_math *math, const void *const *in,
                   void *const *out, int64_t first, int64_t members, float *work) {
    int64_t size = l->size;
    float *hidden = start_state(out[1], in[HIDDEN], first * size, members * size);
    float *cell =
        l->has_cell ? start_state(out[2], in[CELL], first * size, members * size) : hidden;
    for (int64_t step = 0; in[LENGTHS] && step < l->steps; step++)
        start_state(out[0], NULL, (step * l->batch + first) * size, members * size);
    group g = {{l, in, math, size, hidden, cell, work, work + l->gates * size}, first, members};
    while (take_step(&g, out[0]))
        g.step++;
}

static void eval_recurrent(const op_call *c) {
    const recurrent_layer l = recurrent_layer_of(c);
    const void *in[MAX_PARAMS] = {c->in[X]->data};
    for (int i = X + 1; i < c->count; i++)
        in[i] = c->in[i] ? c->in[i]->data : NULL;
    int64_t bad = find_bad_length(&l, in[LENGTHS]);
    if (bad >= 0) {
        error_set(c->ctx, FXQ_ERROR_INVALID, "the length %lld is outside 0 to %lld",
                  (long long)length_of(&l, in[LENGTHS], bad), (long long)l.steps);
        return;
    }
    void *out[] = {c->out[0].data, c->out[1].data, c->out[c->op->tuple_size - 1].data};
    float *work = work_memory(c->ctx, work_floats(&l) + l.size, sizeof *work);
    const plain_job job = {c, &l, work ? work + work_floats(&l) : NULL};
    const recurrent_math math = {l.is_lowered ? multiply_codes : plain_multiply, plain_squash,
                                 &job};
    for (int64_t member = 0; work && member < l.batch; member++)
        recurrent_run(&l, &math, in, out, member, 1, work);
}

static int64_t recurrent_macs(const op_call *c) {
    return gate_count(c) * ((has_weight(c) ? last_dim(c->in[X]) : 0) + last_dim(c->out));
}

/* clang-format off */
#define OPTIONAL(name) {(name), T_F32, .optional = true}
#define STATE_PARAMS                                                                               \
    OPTIONAL("recurrent_bias"), {"lengths", T_INDEX, .optional = true}, OPTIONAL("hidden")
#define FLOAT_PARAMS                                                                               \
    {"x", T_F32, 3}, OPTIONAL("weight"), {"recurrence", T_F32, 2}, OPTIONAL("bias"), STATE_PARAMS
#define CODED_PARAMS                                                                               \
    {"x", T_F32, 3}, {"recurrence", T_S8, 2},                                                      \
    SCALE_PARAMS(PARAM_SCALE, "recurrence_", .optional = false), STATE_PARAMS
#define CELL_PARAMS OPTIONAL("cell"), OPTIONAL("peepholes")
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

#define RNN_FIELDS FUNCTION_FIELDS(f, TANH)
#define GATED_FIELDS(flag) \
    FLAG_FIELD(recurrent_attrs, flag), FUNCTION_FIELDS(f, SIGMOID), FUNCTION_FIELDS(g, TANH)
#define GRU_FIELDS GATED_FIELDS(linear_before_reset)
#define LSTM_FIELDS GATED_FIELDS(input_forget), FUNCTION_FIELDS(h, TANH)
#define INT8_FIELD FLAG_FIELD(recurrent_attrs, int8)

const fxq_op op_rnn = {RECURRENT(rnn, 1, 1, RNN_FIELDS, INT8_FIELD), PARAMS(FLOAT_PARAMS)};
const fxq_op op_gru = {RECURRENT(gru, 3, 1, GRU_FIELDS, INT8_FIELD), PARAMS(FLOAT_PARAMS)};
const fxq_op op_lstm = {RECURRENT(lstm, 4, 2, LSTM_FIELDS, INT8_FIELD),
                        PARAMS(FLOAT_PARAMS, CELL_PARAMS)};

const fxq_op op_qrnn = {RECURRENT(qrnn, 1, 1, RNN_FIELDS), PARAMS(CODED_PARAMS)};
const fxq_op op_qgru = {RECURRENT(qgru, 3, 1, GRU_FIELDS), PARAMS(CODED_PARAMS)};
const fxq_op op_qlstm = {RECURRENT(qlstm, 4, 2, LSTM_FIELDS), PARAMS(CODED_PARAMS, CELL_PARAMS)};

bool is_lowered_recurrent(const fxq_op *op) {
    return op == &op_qrnn || op == &op_qgru || op == &op_qlstm;
}

const fxq_op *lowered_recurrent_op(const fxq_op *op) {
    return op == &op_rnn ? &op_qrnn : op == &op_gru ? &op_qgru : &op_qlstm;
}
