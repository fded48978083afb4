/* One kernel for every elementwise op, and for expressions of them. It translates their steps into
 * a program for the engine of kernels/elements.h. A type that has no microkernel of its own for an
 * op is widened without loss, and the result narrowed again. */
#include "lower/cpu/elementwise.h"

#include "kernels/elements.h"

_Static_assert((int)MOST_EXPRESSION_ARGS <= (int)MOST_ELEMENT_OPERANDS, "an expression must fit");

/* At most two casts for each of two operands, the op, and two casts back. */
enum { MOST_FOR_ONE_OP = 7, NONE = -1 };

#define ROW(op, from, to) {&op_##op, FXQ_##from, FXQ_##to},
static const struct {
    const fxq_op *op;
    uint8_t from, to;
} functions[] = {ELEMENT_FUNCTIONS(ROW)};

typedef struct translation {
    element_instruction *code;
    int operand_count, count, room;
} translation;

/* A value of the program. */
typedef struct term {
    int number; /* NONE if it cannot be computed */
    fxq_dtype dtype;
} term;

static int find_function(const fxq_op *op, fxq_dtype from, fxq_dtype to) {
    for (int i = 0; i < ELEMENT_FUNCTION_COUNT; i++)
        if (functions[i].op == op && functions[i].from == from && functions[i].to == to)
            return i;
    return NONE;
}

static term emit(translation *t, int function, const term *in, fxq_dtype dtype, element_action l) {
    if (function == NONE || t->count == t->room || in[0].number == NONE || in[1].number == NONE ||
        in[2].number == NONE)
        return (term){NONE, dtype};
    l.function = (uint8_t)function;
    t->code[t->count] =
        (element_instruction){l,
                              {(uint8_t)in[0].number, (uint8_t)in[1].number, (uint8_t)in[2].number},
                              (uint8_t)dtypes[dtype].size};
    return (term){t->operand_count + t->count++, dtype};
}

/* The next type that holds every value of this one, or else the same. */
static fxq_dtype wider(fxq_dtype dtype) {
    if (dtypes[dtype].size < 4)
        return dtypes[dtype].is_float ? FXQ_F32 : FXQ_S32;
    return dtype == FXQ_S32 || dtype == FXQ_U32 ? FXQ_S64 : dtype;
}

/* Stands for all types of that width, where only the bits matter. */
static fxq_dtype of_width(fxq_dtype dtype) {
    static const fxq_dtype by_size[] = {[1] = FXQ_U8, [2] = FXQ_U16, [4] = FXQ_S32, [8] = FXQ_S64};
    return by_size[dtypes[dtype].size];
}

static term cast(translation *t, term x, fxq_dtype to) {
    if (x.dtype == to)
        return x;
    const bool is_integer = !dtypes[x.dtype].is_float;
    const bool wraps = is_integer && !dtypes[to].is_float && to != FXQ_BOOL;
    if (wraps && x.dtype != FXQ_BOOL && of_width(x.dtype) == of_width(to))
        return (term){x.number, to};
    int function = find_function(&op_cast, x.dtype, wraps ? of_width(to) : to);
    /* The way by another type must not round twice, or saturate where the cast would wrap. */
    bool narrows = is_integer && dtypes[to].size < 4 && to != FXQ_BOOL && x.dtype != wider(to);
    fxq_dtype between = narrows ? wider(to) : wider(x.dtype);
    if (function != NONE || between == x.dtype)
        return emit(t, function, (term[]){x, x, x}, to, (element_action){0});
    return cast(t, cast(t, x, between), to);
}

static element_action literals_of(const expression_step *s) {
    const activation_attrs *a = &s->attrs.activation;
    const quantize_attrs *q = &s->attrs.quantize;
    if (s->op == &op_quantize)
        return (element_action){.divides = q->divide,
                                .codes = {(int32_t)q->qmin, (int32_t)q->qmax}};
    if (s->op == &op_clamp)
        return (element_action){.real = {a->min, a->max}};
    return (element_action){.real = {a->alpha, a->beta}};
}

static term translate_step(translation *t, const expression_step *s, const term *values,
                           fxq_dtype to) {
    term in[] = {values[s->in[0]], values[s->in[1]], values[s->in[2]]};
    if (s->op == &op_cast)
        return cast(t, in[0], to);
    if (s->op == &op_where)
        return emit(t, find_function(s->op, of_width(to), of_width(to)), in, to, literals_of(s));
    if (s->op == &op_quantize || s->op == &op_dequantize)
        return emit(t, find_function(s->op, in[0].dtype, to), in, to, literals_of(s));
    fxq_dtype own = in[0].dtype;
    while (find_function(s->op, own, to == FXQ_BOOL ? to : own) == NONE && wider(own) != own)
        own = wider(own);
    in[0] = in[2] = cast(t, in[0], own);
    in[1] = s->in[1] == s->in[0] ? in[0] : cast(t, in[1], own);
    fxq_dtype given = to == FXQ_BOOL ? to : own;
    return cast(t, emit(t, find_function(s->op, own, given), in, given, literals_of(s)), to);
}

/* Returns the number of instructions, or 0 if there is no such program. */
static int translate(const op_call *c, element_instruction *code) {
    expression e;
    term values[COUNT_OF(e.dtypes)] = {{0}};
    translation t = {code, c->count, 0,
                     c->op == &op_expression ? MOST_INSTRUCTIONS : MOST_FOR_ONE_OP};
    if (!expression_of(c, &e))
        return 0;
    int count = 0;
    for (; count < e.arg_count; count++)
        values[count] = (term){count, e.dtypes[count]};
    for (int i = 0; i < e.step_count; i++, count++) {
        values[count] = translate_step(&t, &e.steps[i], values, e.dtypes[count]);
        if (values[count].number == NONE)
            return 0;
    }
    /* The last instruction writes the result, so a value that is already there must be copied. */
    term result = values[count - 1];
    if (result.number != t.operand_count + t.count - 1 || !t.count) {
        result.dtype = of_width(result.dtype);
        result = emit(&t, find_function(&op_bitwise_or, result.dtype, result.dtype),
                      (term[]){result, result, result}, result.dtype, (element_action){0});
    }
    return result.number == NONE ? 0 : t.count;
}

int instructions_for(const op_call *c) {
    element_instruction code[MOST_INSTRUCTIONS];
    return translate(c, code);
}

/* The argument's type. A vector of scales or zero points gets the axes that let it broadcast. */
static fxq_tensor operand_type(const op_call *c, int index) {
    fxq_tensor type = *c->in[index];
    if (index == 0 || (c->op != &op_quantize && c->op != &op_dequantize))
        return type;
    encoding e = conversion_tensors(c).encoding;
    while (e.per == FXQ_PER_CHANNEL && type.rank < c->out->rank - e.axis)
        type.shape[type.rank++] = 1;
    return type;
}

static int64_t bind_elementwise(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    element_program *p = bound;
    fxq_tensor types[MOST_ELEMENT_OPERANDS];
    p->operand_count = c->count;
    p->instruction_count = translate(c, p->code);
    for (int i = 0; i < c->count; i++)
        types[i] = operand_type(c, i);
    elements_plan(p, types, c->out);
    return 0;
}

/* A division by zero is left to the eval, which finds the same divisor and reports it. */
static bool run_elementwise(const kernel_call *k) {
    unsigned flags = elements_run(k->bound, k->isa->elements, k->pool, k->in, k->out[0]);
    if (flags & ELEMENTS_LOST_NAN)
        kernel_lost_nan(k);
    return !(flags & ELEMENTS_DIVIDED_BY_ZERO);
}

#define ELEMENTWISE_KERNEL(instructions)                                                      \
    {                                                                                         \
        sizeof(kernel), "elementwise", ELEMENT_PROGRAM_BYTES(instructions), bind_elementwise, \
            run_elementwise, .bound_bytes_per_argument = sizeof(element_operand)              \
    }

static const kernel one_op = ELEMENTWISE_KERNEL(MOST_FOR_ONE_OP);
static const kernel several_ops = ELEMENTWISE_KERNEL(MOST_INSTRUCTIONS);

static const char *check_types(const fxq_layer *layer) {
    return instructions_for(offered_call(layer)) ? NULL : "there is no microkernel for its types";
}

#define CONVERTER(op) KERNEL_ROW(#op, &one_op, check_types),

/* clang-format off */
const fxq_converter_def cpu_elementwise[] = {
    ELEMENTWISE_OPS(CONVERTER)
    CONVERTER(quantize)
    CONVERTER(dequantize)
    KERNEL_ROW("expression", &several_ops, check_types),
    {0},
};
/* clang-format on */
