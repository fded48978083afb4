/* Changing codes between u8 and s8, since the kernels multiply u8 activations by s8 weights.
 *
 * Adding 128 to s8 codes and to their zero point gives u8 codes for the same values. For
 * activations this is done in one sweep. Each op that made s8 codes now makes u8 ones, followed by
 * a conversion back to s8. Each op that reads such a conversion reads the u8 codes behind it
 * instead. The conversions then die, except where a graph output or integer arithmetic needs the s8
 * codes. */
#include "lower/qdq.h"
#include "pass/pass.h"

#include <assert.h>

enum { SIGN_BIT = 128 };

/* The node's literals, for codes of the other signedness. */
static quantize_attrs other_sign(const fxq_node *n) {
    quantize_attrs a = *(const quantize_attrs *)n->attrs;
    assert(a.dtype == FXQ_S8 || a.dtype == FXQ_U8);
    int64_t shift = a.dtype == FXQ_S8 ? SIGN_BIT : -SIGN_BIT;
    a.qmin += shift;
    a.qmax += shift;
    a.dtype = a.dtype == FXQ_S8 ? FXQ_U8 : FXQ_S8;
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

/* From u8 codes to s8. The addition wraps around, so adding 128 also subtracts it. */
static fxq_node *as_signed(fxq_graph *g, fxq_node *codes) {
    return CALL(g, &op_cast, &(cast_attrs){FXQ_S8}, plus(g, codes, SIGN_BIT));
}

/* Whether as_signed() made these codes. */
static bool was_unsigned(const fxq_node *codes) {
    return is_call(codes, &op_cast) && arg(codes, 0)->results->dtype == FXQ_U8 &&
           adds(arg(codes, 0), SIGN_BIT);
}

static fxq_node *as_unsigned(const fxq_node *reader, fxq_node *codes) {
    fxq_graph *g = reader->graph;
    return was_unsigned(codes) ? arg(arg(codes, 0), 0)
                               : plus(g, CALL(g, &op_cast, &(cast_attrs){FXQ_U8}, codes), SIGN_BIT);
}

fxq_node *with_other_sign(const fxq_node *dequantize) {
    fxq_graph *g = dequantize->graph;
    quantize_attrs a = other_sign(dequantize);
    coded q = conversion_of(dequantize);
    const fxq_node *old = q.codes;
    fxq_tensor type = type_of(old->results);
    type.dtype = (fxq_dtype)a.dtype;
    constant *codes = constant_new(g->ctx, &type);
    for (int64_t i = 0, count = codes ? tensor_count(&type) : 0; i < count; i++)
        ((uint8_t *)codes->tensor.data)[i] = ((const uint8_t *)old->results->data)[i] ^ SIGN_BIT;
    fxq_node *stored = graph_constant(g, old->target, codes);
    fxq_node *zero = plus(g, q.zero_point, a.dtype == FXQ_U8 ? SIGN_BIT : -SIGN_BIT);
    return CALL(g, &op_dequantize, &a, stored, q.scale, zero);
}

static bool has_signed_codes(const fxq_node *n, const fxq_op *op) {
    return is_call(n, op) && ((const quantize_attrs *)n->attrs)->dtype == FXQ_S8;
}

static bool selects_former_unsigned(const fxq_node *n) {
    for (int i = 0; only_selects(n) && n->results->dtype == FXQ_S8 && i < n->arg_count; i++)
        if (is_data_arg(n, i) && was_unsigned(arg(n, i)))
            return true;
    return false;
}

/* Whether choosing parameters for the codes 128 higher gives a zero point exactly 128 higher. */
static bool chooses_alike_unsigned(const quantize_attrs *a) {
    return a->qmin < 0 && a->qmax >= 0 && a->method != METHOD_ATEN;
}

/* The codes, scale or zero point that an s8 quantize_dynamic or choose_qparams gives, from a u8
 * one. */
static fxq_node *unsigned_item(fxq_graph *g, const fxq_node *item) {
    const fxq_node *choice = arg(item, 0);
    quantize_attrs a = other_sign(choice);
    int index = (int)((const getitem_attrs *)item->attrs)->index;
    fxq_node *value = graph_getitem(g, CALL(g, choice->op, &a, arg(choice, 0)), index);
    fxq_dtype dtype = item->results->dtype;
    return dtype == FXQ_S8    ? as_signed(g, value)
           : dtype == FXQ_S32 ? plus(g, value, -SIGN_BIT)
                              : value;
}

/* A replacement for `n` that computes on u8 codes, or NULL to leave it. */
static fxq_node *unsigned_form(fxq_graph *g, const fxq_node *n) {
    if (has_signed_codes(n, &op_quantize)) {
        quantize_attrs a = other_sign(n);
        coded y = conversion_of(n);
        fxq_node *zero = plus(g, y.zero_point, SIGN_BIT);
        return as_signed(g, CALL(g, n->op, &a, arg(n, 0), y.scale, zero));
    }
    coded x = has_signed_codes(n, &op_dequantize) ? conversion_of(n) : (coded){0};
    if (x.codes && !constant_of(x.codes) &&
        (x.encoding.per == FXQ_PER_TENSOR || was_unsigned(x.codes))) {
        quantize_attrs a = other_sign(n);
        fxq_node *codes = as_unsigned(n, x.codes);
        fxq_node *zero = plus(g, x.zero_point, SIGN_BIT);
        return CALL(g, n->op, &a, codes, x.scale, zero);
    }
    if (is_call(n, &op_getitem) &&
        (has_signed_codes(arg(n, 0), &op_quantize_dynamic) ||
         has_signed_codes(arg(n, 0), &op_choose_qparams)) &&
        chooses_alike_unsigned(arg(n, 0)->attrs))
        return unsigned_item(g, n);
    return selects_former_unsigned(n) ? as_signed(g, select_from(n, as_unsigned, n)) : NULL;
}

void unsign_activations(fxq_graph *g) {
    uint64_t edits = g->edits;
    EACH_NODE(n, g) {
        graph_insert_before(g, n);
        node_replace(n, n->op && n->uses ? unsigned_form(g, n) : NULL);
    }
    if (g->edits != edits && pass_run(g, &pass_dce))
        pass_run(g, &pass_cse);
}
