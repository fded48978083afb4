#include "ops/expression.h"

#include "base/arith.h"

bool can_be_step(const fxq_op *op) {
#define IS_THIS_OP(name) &op_##name,
    static const fxq_op *const ops[] = {ELEMENTWISE_OPS(IS_THIS_OP) & op_quantize, &op_dequantize};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (ops[i] == op)
            return op != &op_bitcast;
    return false;
}

void step_print(text *out, const expression_step *s, int result) {
    text_format(out, "%s%c=%s", out->length ? " " : "", 'a' + result, s->op->name);
    for (int i = 0; i < op_param_count(s->op); i++)
        text_append(out, (char[]){i ? ',' : '(', (char)('a' + s->in[i])}, 2);
    EACH_FIELD(f, s->op->fields) {
        if (field_is_default(f, &s->attrs))
            continue;
        fxq_literal value = field_get(f, &s->attrs);
        text_format(out, ",%s=", f->name);
        literal_print(out, NULL, &value);
    }
    text_add(out, ")");
}

/* The lexer allocates, and the text is read again whenever sizes change. */
typedef struct step_reader {
    const op_call *call;
    const char *at;
    char word[24];
} step_reader;

static bool accept(step_reader *r, char wanted) {
    bool found = *r->at == wanted;
    r->at += found;
    return found;
}

/* The word is empty if there is none, or if it is too long. */
static const char *read_word(step_reader *r) {
    size_t length = word_length(r->at) < sizeof r->word ? word_length(r->at) : 0;
    memcpy(r->word, r->at, length);
    r->word[length] = '\0';
    r->at += length;
    return r->word;
}

static bool read_literal(step_reader *r, expression_step *s) {
    const field *f = field_find(s->op->fields, read_word(r));
    if (!f || f->kind == FIELD_AXIS || !accept(r, '='))
        return false;
    fxq_literal value = {.kind = field_literal_kind(f)};
    const char *start = r->at;
    if (f->kind == FIELD_WORD)
        value.word = read_word(r);
    else
        value.real = parse_real(start, &r->at, f->kind == FIELD_FLOAT);
    if (f->kind == FIELD_INT &&
        !(fabs(value.real) <= UINT32_MAX && value.real == floor(value.real)))
        return false;
    value.ints[0] = f->kind == FIELD_INT ? (int64_t)value.real : 0;
    return r->at > start && field_set(r->call->dims, f, &s->attrs, &value);
}

static bool read_step(step_reader *r, expression_step *s, int result) {
    *s = (expression_step){0};
    if (!accept(r, (char)('a' + result)) || !accept(r, '='))
        return false;
    s->op = op_find(NULL, read_word(r));
    if (!can_be_step(s->op))
        return false;
    for (int i = 0; i < MOST_STEP_ARGS; i++) {
        s->in[i] = s->in[0];
        if (i >= op_param_count(s->op))
            continue;
        if (!accept(r, i ? ',' : '(') || *r->at < 'a' || *r->at >= 'a' + result)
            return false;
        s->in[i] = *r->at++ - 'a';
    }
    fields_set_defaults(s->op->fields, &s->attrs);
    while (accept(r, ','))
        if (!read_literal(r, s))
            return false;
    return accept(r, ')');
}

/* The step as a call on vectors. */
static op_call call_of_step(const op_call *c, const expression_step *s, fxq_tensor *values,
                            const fxq_tensor *in[MOST_STEP_ARGS], int result) {
    for (int i = 0; i < MOST_STEP_ARGS; i++)
        in[i] = &values[s->in[i]];
    return (op_call){s->op, c->ctx,    c->dims,         op_param_count(s->op),
                     in,    &s->attrs, &values[result], c->lost_nan};
}

static bool read_steps(const op_call *c, expression *e) {
    step_reader r = {c, ((const expression_attrs *)c->attrs)->steps};
    fxq_tensor values[COUNT_OF(e->dtypes)];
    for (int i = 0; i < c->count; i++)
        values[i] = (fxq_tensor){c->in[i]->dtype, 1, {1}};
    e->step_count = 0;
    do {
        int result = c->count + e->step_count;
        const fxq_tensor *in[MOST_STEP_ARGS];
        if (e->step_count == MOST_EXPRESSION_STEPS)
            return REFUSE(c, "there may be at most %d steps", MOST_EXPRESSION_STEPS);
        expression_step *s = &e->steps[e->step_count++];
        if (!read_step(&r, s, result))
            return REFUSE(c,
                          "step %d must be an elementwise op on earlier values, as in '%c=neg(a)'",
                          e->step_count, 'a' + result);
        op_call step = call_of_step(c, s, values, in, result);
        if (!op_infer(&step))
            return false;
        e->dtypes[result] = values[result].dtype;
    } while (accept(&r, ' '));
    return !*r.at || REFUSE(c, "a space must follow step %d", e->step_count);
}

bool expression_of(const op_call *c, expression *e) {
    if (c->count < 1 || c->count > MOST_EXPRESSION_ARGS)
        return REFUSE(c, "there must be from 1 to %d arguments", MOST_EXPRESSION_ARGS);
    e->arg_count = c->count;
    for (int i = 0; i < c->count; i++)
        e->dtypes[i] = c->in[i]->dtype;
    if (c->op == &op_expression)
        return read_steps(c, e);
    e->step_count = 1;
    e->steps[0] = (expression_step){c->op, {0, c->count > 1, c->count > 2 ? 2 : 0}};
    if (c->op->attrs_size)
        memcpy(&e->steps[0].attrs, c->attrs, c->op->attrs_size);
    e->dtypes[c->count] = c->out->dtype;
    return true;
}

static bool infer_expression(const op_call *c) {
    expression e;
    if (!expression_of(c, &e))
        return false;
    c->out->dtype = e.dtypes[e.arg_count + e.step_count - 1];
    for (int i = 0; i < c->count; i++)
        if (!broadcast_shape(c, c->out, c->in[i]))
            return false;
    return true;
}

/* The element of `t` that element `index` of the result reads. */
static const void *broadcast_element(const fxq_tensor *t, const fxq_tensor *result, int64_t index) {
    strides s = broadcast_strides(t, result->rank);
    int64_t at = 0;
    for (int axis = result->rank - 1; axis >= 0; index /= result->shape[axis--])
        at += index % result->shape[axis] * s.at[axis];
    return element_address(t, at);
}

/* Runs each step's own eval on a short run of elements. */
static void eval_expression(const op_call *c) {
    enum { RUN = 64 };
    expression e = {0};
    int64_t memory[COUNT_OF(e.dtypes)][RUN];
    fxq_tensor values[COUNT_OF(e.dtypes)] = {{0}};
    if (!expression_of(c, &e))
        return;
    const int last = e.arg_count + e.step_count - 1;
    for (int64_t first = 0, total = tensor_count(c->out); first < total && !failed(c->ctx);
         first += RUN) {
        const int64_t count = min64(RUN, total - first);
        for (int i = 0; i <= last; i++)
            values[i] = (fxq_tensor){e.dtypes[i], 1, {count}, memory[i]};
        for (int i = 0; i < e.arg_count; i++)
            for (int64_t k = 0; k < count; k++)
                copy_element(element_address(&values[i], k),
                             broadcast_element(c->in[i], c->out, first + k),
                             dtypes[e.dtypes[i]].size);
        for (int i = 0; i < e.step_count && !failed(c->ctx); i++) {
            const fxq_tensor *in[MOST_STEP_ARGS];
            op_call step = call_of_step(c, &e.steps[i], values, in, e.arg_count + i);
            op_eval(&step);
        }
        if (!failed(c->ctx))
            memcpy(element_address(c->out, first), memory[last], tensor_bytes(&values[last]));
    }
}

const fxq_op op_expression = {
    .name = "expression",
    PARAMS({"x", T_ANY}),
    ATTRS(expression_attrs, FIELD(TEXT, expression_attrs, steps, 0)),
    .traits = OP_VARIADIC | OP_ELEMENTWISE | OP_ANY_LAYOUT,
    .infer = infer_expression,
    .eval = eval_expression,
};
