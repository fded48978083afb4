/* The kernels multiply u8 activations by s8 weights. Codes of the other type are 128 away. */
#include "lower/qdq.h"
#include "pass/pass.h"

enum { SIGN_BIT = 128 };

static quantize_attrs other_sign(const fxq_node *n) {
    quantize_attrs a = *(const quantize_attrs *)n->attrs;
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

static fxq_node *plus(fxq_graph *g, fxq_node *x, int64_t amount) {
    if (!x || adds(x, -amount))
        return x ? arg(x, 0) : NULL;
    fxq_node *term = graph_scalar(g, "number", x->results->dtype, (double)amount);
    fxq_node *sum = CALL(g, &op_add, NULL, x, term);
    return fxq_node_fold(sum);
}

/* Both directions wrap around. */
static fxq_node *as_signed(fxq_graph *g, fxq_node *codes) {
    return CALL(g, &op_cast, &(cast_attrs){FXQ_S8}, plus(g, codes, SIGN_BIT));
}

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
    const fxq_node *old = arg(dequantize, QUANTIZE_X);
    fxq_tensor type = type_of(old->results);
    type.dtype = (fxq_dtype)a.dtype;
    constant *codes = constant_new(g->ctx, &type);
    for (int64_t i = 0, count = codes ? tensor_count(&type) : 0; i < count; i++)
        ((uint8_t *)codes->tensor.data)[i] = ((const uint8_t *)old->results->data)[i] ^ SIGN_BIT;
    fxq_node *stored = graph_constant(g, old->target, codes);
    fxq_node *zero =
        plus(g, arg(dequantize, QUANTIZE_ZERO_POINT), a.dtype == FXQ_U8 ? SIGN_BIT : -SIGN_BIT);
    return CALL(g, &op_dequantize, &a, stored, arg(dequantize, QUANTIZE_SCALE), zero);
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

/* Whether the zero point that is chosen moves with the code range. */
static bool chooses_alike_unsigned(const quantize_attrs *a) {
    return a->qmin < 0 && a->qmax >= 0 && a->method != METHOD_ATEN;
}

static fxq_node *unsigned_item(fxq_graph *g, const fxq_node *item) {
    const fxq_node *choice = arg(item, 0);
    quantize_attrs a = other_sign(choice);
    int index = (int)((const getitem_attrs *)item->attrs)->index;
    fxq_node *value = graph_getitem(g, CALL(g, choice->op, &a, arg(choice, 0)), index);
    return index == QUANTIZE_X            ? as_signed(g, value)
           : index == QUANTIZE_ZERO_POINT ? plus(g, value, -SIGN_BIT)
                                          : value;
}

/* What makes s8 codes makes u8 ones and converts them, and what reads them skips that conversion.
 * So it remains only where the graph's inputs and outputs, or integer arithmetic, need it. */
static fxq_node *unsigned_form(fxq_graph *g, const fxq_node *n) {
    if (has_signed_codes(n, &op_quantize)) {
        quantize_attrs a = other_sign(n);
        fxq_node *zero = plus(g, arg(n, QUANTIZE_ZERO_POINT), SIGN_BIT);
        return as_signed(g, CALL(g, n->op, &a, arg(n, QUANTIZE_X), arg(n, QUANTIZE_SCALE), zero));
    }
    if (has_signed_codes(n, &op_dequantize) && !is_stored_codes(n) &&
        (is_per_tensor(n) || was_unsigned(arg(n, QUANTIZE_X)))) {
        quantize_attrs a = other_sign(n);
        fxq_node *codes = as_unsigned(n, arg(n, QUANTIZE_X));
        fxq_node *zero = plus(g, arg(n, QUANTIZE_ZERO_POINT), SIGN_BIT);
        return CALL(g, n->op, &a, codes, arg(n, QUANTIZE_SCALE), zero);
    }
    if (is_call(n, &op_getitem) && has_signed_codes(arg(n, 0), &op_quantize_dynamic) &&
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
