/* Changing codes between u8 and s8. The kernels multiply u8 activations by s8 weights, and a
 * backend may ask for other types.
 *
 * Adding 128 to s8 codes and to their zero point gives u8 codes for the same values; call that a
 * *flip*. Activations are changed in one sweep. Each op that made codes of the unwanted type now
 * makes the other, followed by a flip back. Each op that reads such a flip reads the codes behind
 * it instead. The flips then die, except where a graph's input or output or integer arithmetic
 * needs the old codes. */
#include "lower/backend.h"
#include "lower/qdq.h"
#include "ops/integer/integer.h"

#include <assert.h>

enum { SIGN_BIT = 128 };

/* What a flip adds to codes of this type. */
static int64_t shift_from(fxq_dtype dtype) {
    assert(dtype == FXQ_S8 || dtype == FXQ_U8);
    return dtype == FXQ_S8 ? SIGN_BIT : -SIGN_BIT;
}

/* The node's literals, for codes of the other signedness. */
static quantize_attrs other_sign(const fxq_node *n) {
    quantize_attrs a = *(const quantize_attrs *)n->attrs;
    a.qmin += shift_from((fxq_dtype)a.dtype);
    a.qmax += shift_from((fxq_dtype)a.dtype);
    a.dtype = (int)other_byte_type((fxq_dtype)a.dtype);
    return a;
}

static bool adds(const fxq_node *n, int64_t amount) {
    const fxq_tensor *term = is_call(n, &op_add) ? constant_of(arg(n, 1)) : NULL;
    return term && term->rank == 0 && element_integer(term, 0) == amount;
}

/* x + amount, folded if `x` is a constant, and cancelled if `x` has just subtracted that amount. */
static fxq_node *plus(fxq_graph *g, fxq_node *x, int64_t amount) {
    if (!x || adds(x, -amount))
        return x ? arg(x, 0) : NULL;
    fxq_node *term = graph_scalar(g, "number", x->results->dtype, (double)amount);
    fxq_node *sum = CALL(g, &op_add, NULL, x, term);
    return fxq_node_fold(sum);
}

/* The codes that these are a flip of, or NULL. */
static fxq_node *behind_flip(const fxq_node *codes) {
    const bool is_signed = codes->results->dtype == FXQ_S8;
    const fxq_node *inner =
        (is_signed ? is_call(codes, &op_cast) : adds(codes, SIGN_BIT)) ? arg(codes, 0) : NULL;
    if (!inner || !(is_signed ? adds(inner, SIGN_BIT) : is_call(inner, &op_cast)))
        return NULL;
    fxq_node *source = arg(inner, 0);
    return source->results->dtype == other_byte_type(codes->results->dtype) ? source : NULL;
}

static fxq_node *flipped_constant(const fxq_node *old) {
    fxq_tensor type = type_of(old->results);
    type.dtype = other_byte_type(type.dtype);
    constant *codes = constant_new(old->graph->ctx, &type);
    for (int64_t i = 0, count = codes ? tensor_count(&type) : 0; i < count; i++)
        ((uint8_t *)codes->tensor.data)[i] = ((const uint8_t *)old->results->data)[i] ^ SIGN_BIT;
    return graph_constant(old->graph, old->target, codes);
}

/* The addition is on u8 and wraps around, so adding 128 also subtracts it. */
static fxq_node *new_flip(fxq_node *codes) {
    if (!codes || constant_of(codes))
        return codes ? flipped_constant(codes) : NULL;
    fxq_graph *g = codes->graph;
    return codes->results->dtype == FXQ_U8
               ? CALL(g, &op_cast, &(cast_attrs){FXQ_S8}, plus(g, codes, SIGN_BIT))
               : plus(g, CALL(g, &op_cast, &(cast_attrs){FXQ_U8}, codes), SIGN_BIT);
}

/* It has the type that select_from() takes. */
static fxq_node *flipped(const fxq_node *reader, fxq_node *codes) {
    (void)reader;
    return behind_flip(codes) ? behind_flip(codes) : new_flip(codes);
}

typedef fxq_node *flipper(const fxq_node *reader, fxq_node *codes);

static coded flipped_operand(const fxq_node *reader, coded q, flipper *flip) {
    return (coded){flip(reader, q.codes), q.scale,
                   plus(reader->graph, q.zero_point, shift_from(q.encoding.dtype))};
}

fxq_node *with_other_sign(const fxq_node *dequantize) {
    quantize_attrs a = other_sign(dequantize);
    coded q = flipped_operand(dequantize, conversion_of(dequantize), flipped);
    return CALL(dequantize->graph, &op_dequantize, &a, q.codes, q.scale, q.zero_point);
}

static bool has_codes(const fxq_node *n, const fxq_op *op, fxq_dtype dtype) {
    return is_call(n, op) && ((const quantize_attrs *)n->attrs)->dtype == (int)dtype;
}

static bool selects_from_a_flip(const fxq_node *n, fxq_dtype from) {
    for (int i = 0; only_selects(n) && n->results->dtype == from && i < n->arg_count; i++)
        if (is_data_arg(n, i) && behind_flip(arg(n, i)))
            return true;
    return false;
}

/* Whether choosing parameters for the flipped codes gives exactly the flipped zero point. */
static bool chooses_alike(const fxq_node *choice) {
    const quantize_attrs *own = choice->attrs;
    const quantize_attrs a = own->dtype == FXQ_S8 ? *own : other_sign(choice);
    return a.qmin < 0 && a.qmax >= 0 && a.method != METHOD_ATEN;
}

/* The codes, scale or zero point that a quantize_dynamic or choose_qparams gives, from one of the
 * other type. */
static fxq_node *item_by_other_sign(fxq_graph *g, const fxq_node *item, fxq_dtype from) {
    const fxq_node *choice = arg(item, 0);
    quantize_attrs a = other_sign(choice);
    int index = (int)((const getitem_attrs *)item->attrs)->index;
    fxq_node *value = graph_getitem(g, CALL(g, choice->op, &a, arg(choice, 0)), index);
    fxq_dtype dtype = item->results->dtype;
    return dtype == from      ? new_flip(value)
           : dtype == FXQ_S32 ? plus(g, value, -shift_from(from))
                              : value;
}

static bool is_activation(const fxq_node *n, int operand) {
    return !(n->op->layer && operand == OPERAND_WEIGHT);
}

bool is_int8_op_on(const fxq_node *n, fxq_dtype dtype) {
    static const fxq_op *const ops[] = {&op_qlinear, &op_qconv,     &op_qconv_transpose, &op_qadd,
                                        &op_qmul,    &op_qavg_pool, &op_lookup};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (n->op == ops[i])
            return n->results->dtype == dtype || arg(n, 0)->results->dtype == dtype;
    return false;
}

static fxq_node *int8_op_by_other_sign(const fxq_node *n, fxq_dtype from, flipper *flip) {
    fxq_graph *g = n->graph;
    /* A table is in the order of the codes' values, which a flip keeps. */
    if (n->op == &op_lookup)
        return new_flip(CALL(g, n->op, NULL, flip(n, arg(n, 0)), flip(n, arg(n, 1))));
    coded operands[OPERAND_RESIDUAL + 1];
    for (int i = 0; i <= OPERAND_RESIDUAL; i++) {
        operands[i] = coded_arg(n, i);
        if (operands[i].codes && operands[i].encoding.dtype == from && is_activation(n, i))
            operands[i] = flipped_operand(n, operands[i], flip);
    }
    layer_attrs a = *(const layer_attrs *)n->attrs;
    coded y = coded_arg(n, OPERAND_RESULT);
    if (y.scale) {
        y.zero_point = plus(g, y.zero_point, shift_from(from));
        a.qmin += shift_from(from);
        a.qmax += shift_from(from);
    }
    fxq_node *other = call_coded(g, n->op, &a, operands, (int)COUNT_OF(operands), &y);
    return y.scale ? new_flip(other) : other;
}

static fxq_node *flipped_anew(const fxq_node *reader, fxq_node *codes) {
    (void)reader;
    return new_flip(codes);
}

fxq_node *unsigned_int8_op(const fxq_node *n) {
    return int8_op_by_other_sign(n, FXQ_S8, flipped_anew);
}

/* How many of an integer op's first arguments are activations; 0 for any other node. */
static int integer_input_count(const fxq_node *n) {
#define LISTED(name) &op_##name,
    static const fxq_op *const ops[] = {INTEGER_OPS(LISTED)};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (n->op == ops[i] && n->op != &op_encoded)
            return op_param_index(n->op, "b") < 0 ? 1 : 2;
    return 0;
}

bool is_integer_op(const fxq_node *n) {
    return integer_input_count(n) > 0;
}

static bool is_integer_op_on(const fxq_node *n, fxq_dtype dtype) {
    for (int i = 0; i < integer_input_count(n); i++)
        if (arg(n, i)->results->dtype == dtype)
            return true;
    return is_integer_op(n) && n->results->dtype == dtype;
}

/* An op that lacks the literal does not depend on it. */
static void shift_literal(const fxq_op *op, void *attrs, const char *name, fxq_dtype from) {
    const field *f = field_find(op->fields, name);
    if (f)
        *(int64_t *)((char *)attrs + f->offset) += shift_from(from);
}

static fxq_node *integer_op_by_other_sign(const fxq_node *n, fxq_dtype from) {
    static const char *const zero_points[][2] = {{"x_zero"}, {"a_zero", "b_zero"}};
    const int inputs = integer_input_count(n);
    attrs_buffer attrs = {0};
    fxq_node *args[MAX_PARAMS] = {0};
    if (n->op->attrs_size)
        memcpy(&attrs, n->attrs, n->op->attrs_size);
    for (int i = 0; i < n->arg_count; i++) {
        args[i] = arg(n, i);
        /* A table holds the codes of the result. */
        if ((i >= inputs && n->op != &op_int_lookup) || args[i]->results->dtype != from)
            continue;
        args[i] = flipped(n, args[i]);
        if (i < inputs)
            shift_literal(n->op, &attrs, zero_points[inputs > 1][i > 0], from);
    }
    const bool flips_result = n->results->dtype == from;
    const field *dtype = field_find(n->op->fields, "dtype");
    if (flips_result && dtype) {
        *(int *)((char *)&attrs + dtype->offset) = (int)other_byte_type(from);
        shift_literal(n->op, &attrs, "y_zero", from);
        shift_literal(n->op, &attrs, "qmin", from);
        shift_literal(n->op, &attrs, "qmax", from);
    }
    fxq_node *other = graph_call(n->graph, n->op, &attrs, args, n->arg_count);
    return flips_result ? new_flip(other) : other;
}

/* A qadd or a qmul of floats gives s8 only if its range has a negative code. */
static bool needs_unsigned_result(const fxq_node *n) {
    return has_trait(n, OP_ELEMENTWISE) && !coded_arg(n, 0).scale && !coded_arg(n, 1).scale &&
           ((const layer_attrs *)n->attrs)->qmin >= SIGN_BIT;
}

/* A replacement for `n` that does without activations of the type `from`, or NULL to leave it.
 * Unless `is_strict`, a flip is not added just to dequantize channels, or for the integer ops,
 * whose kernels take both types. */
static fxq_node *form_without(fxq_graph *g, const fxq_node *n, fxq_dtype from, bool is_strict) {
    if (has_codes(n, &op_quantize, from)) {
        quantize_attrs a = other_sign(n);
        coded y = conversion_of(n);
        fxq_node *zero = plus(g, y.zero_point, shift_from(from));
        return new_flip(CALL(g, n->op, &a, arg(n, 0), y.scale, zero));
    }
    coded x = has_codes(n, &op_dequantize, from) ? conversion_of(n) : (coded){0};
    if (x.codes && !constant_of(x.codes) &&
        (is_strict || x.encoding.per == FXQ_PER_TENSOR || behind_flip(x.codes)))
        return with_other_sign(n);
    if (is_call(n, &op_getitem) &&
        (has_codes(arg(n, 0), &op_quantize_dynamic, from) ||
         has_codes(arg(n, 0), &op_choose_qparams, from)) &&
        chooses_alike(arg(n, 0)))
        return item_by_other_sign(g, n, from);
    if (is_int8_op_on(n, from) && !needs_unsigned_result(n))
        return int8_op_by_other_sign(n, from, flipped);
    if (is_strict && is_integer_op_on(n, from))
        return integer_op_by_other_sign(n, from);
    return selects_from_a_flip(n, from) ? new_flip(select_from(n, flipped, n)) : NULL;
}

static void flip_activations(fxq_graph *g, fxq_dtype from, bool is_strict) {
    uint64_t edits = g->edits;
    EACH_NODE(n, g) {
        graph_insert_before(g, n);
        node_replace(n, n->op && n->uses ? form_without(g, n, from, is_strict) : NULL);
    }
    if (g->edits != edits && pass_run(g, &pass_dce))
        pass_run(g, &pass_cse);
}

void unsign_activations(fxq_graph *g) {
    flip_activations(g, FXQ_S8, false);
}

/* Stored codes that are added to an activation, say, or joined to one, count as activations. */
static bool meets_only_activations(const fxq_node *dequantize) {
    EACH_USE(u, dequantize) {
        if (!has_trait(u->user, OP_ELEMENTWISE | OP_VARIADIC))
            return false;
    }
    return true;
}

/* The type that the option rules out, or -1 if it is not given. */
static int unwanted_type(fxq_context *ctx, const fxq_pass_args *args, const char *option) {
    static const struct byte_type {
        const char *name;
        fxq_dtype other;
    } types[] = {{"u8", FXQ_S8}, {"s8", FXQ_U8}};
    const char *name = fxq_pass_arg(args, option);
    const struct byte_type *found = name ? FIND_NAMED(ctx, "8-bit type", name, types) : NULL;
    return found ? (int)found->other : -1;
}

static void set_signs(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    const int activations = unwanted_type(g->ctx, args, "activations");
    const int weights = unwanted_type(g->ctx, args, "weights");
    if (activations >= 0 && !failed(g->ctx))
        flip_activations(g, (fxq_dtype)activations, true);
    EACH_NODE(n, g) {
        if (failed(g->ctx) || !is_stored_codes(n) ||
            (int)conversion_of(n).encoding.dtype !=
                (meets_only_activations(n) ? activations : weights))
            continue;
        graph_insert_before(g, n);
        node_replace(n, with_other_sign(n));
    }
    pass_run(g, &pass_dce);
}

const pass pass_set_signs = {
    "set-signs", "make 8-bit codes u8 or s8, with the same values: activations=TYPE, weights=TYPE",
    .def = {.run = set_signs, .options = "activations, weights"}};
