#include "lower/blocks.h"

#include "lower/epilogue.h"
#include "lower/qdq.h"
#include "ops/blocks.h"

/* Fewer int8 weights than this stay in the cache as floats, and run faster so. */
enum { LEAST_KEPT_WEIGHTS = 1 << 16 };

static int64_t rounded_block_of(const fxq_node *x) {
    return is_call(x, &op_round_blocks) ? ((const round_blocks_attrs *)x->attrs)->block : 0;
}

bool multiplies_block_codes(const fxq_node *layer) {
    if (is_call(layer, &op_block_linear))
        return ((const block_linear_attrs *)layer->attrs)->x_block;
    return is_call(layer, &op_linear) && is_call(weight_of(layer), &op_dequantize_blocks) &&
           rounded_block_suits(weight_of(layer)->attrs, rounded_block_of(input_of(layer)));
}

/* Replaces the linear layer, and the add and the activation after it. */
static void make_block_linear(fxq_node *n, block_layout layout, coded weight) {
    const bool rounds = multiplies_block_codes(n);
    const epilogue e = find_epilogue(n, false);
    const block_linear_attrs a = {layout, rounds ? rounded_block_of(input_of(n)) : 0, e.attrs.min,
                                  e.attrs.max};
    const coded operands[] = {
        {rounds ? arg(input_of(n), 0) : input_of(n)}, weight, {bias_of(n)}, {e.residual}};
    graph_insert_before(n->graph, e.last);
    graph_inherit_origin(n->graph, n);
    node_replace(e.last, call_coded(n->graph, &op_block_linear, &a, operands,
                                    (int)COUNT_OF(operands), NULL));
}

/* Whether the layer's weight is many s8 codes, with a scale for each output or one for all. */
static bool has_large_int8_weight(const fxq_node *layer) {
    const coded_tensor w = tensors_of(conversion_of(weight_of(layer)));
    return is_stored_codes(weight_of(layer)) && w.encoding.dtype == FXQ_S8 &&
           (w.encoding.per == FXQ_PER_TENSOR ||
            (w.encoding.per == FXQ_PER_CHANNEL && w.encoding.axis == 0)) &&
           tensor_count(w.codes) >= LEAST_KEPT_WEIGHTS && tensor_count(w.codes) <= INT32_MAX &&
           has_sound_qparams(w);
}

/* Scales or zero points, plus `shift`, in the form that whole-row blocks have. */
static fxq_node *row_params(const fxq_node *params, fxq_tensor type, int64_t rows, int shift) {
    const fxq_tensor *old = params->results;
    constant *c = constant_new(params->graph->ctx, &type);
    for (int64_t i = 0; c && i < tensor_count(&type); i++)
        element_set_real(&c->tensor, i, element_real(old, old->rank && i < rows ? i : 0) + shift);
    return graph_constant(params->graph, params->target, c);
}

void keep_int8_weights(fxq_graph *g) {
    if (!graph_may_call(g, &op_dequantize))
        return;
    EACH_NODE(n, g) {
        if (!is_call(n, &op_linear) || !has_large_int8_weight(n))
            continue;
        coded w = conversion_of(weight_of(n));
        const block_layout l = {w.codes->results->shape[0], w.codes->results->shape[1], 8};
        graph_insert_before(g, n);
        w.scale = row_params(w.scale, block_params_type(&l, FXQ_F32), l.rows, 0);
        w.zero_point = row_params(w.zero_point, block_params_type(&l, FXQ_U8), l.rows, 128);
        if (failed(g->ctx))
            return;
        make_block_linear(n, l, w);
    }
}

static void lower_gather(fxq_node *n) {
    const gather_attrs *old = n->attrs;
    const block_gather_attrs a = {*(const block_layout *)arg(n, 0)->attrs, old->nonnegative};
    const coded operands[] = {coded_arg(arg(n, 0), OPERAND_INPUT), {arg(n, 1)}};
    graph_insert_before(n->graph, n);
    if (old->axis == 0)
        node_replace(n, call_coded(n->graph, &op_block_gather, &a, operands, 2, NULL));
}

static const rule rules[] = {
    {"blocks-matmul", "matmul(x, transpose(w@dequantize_blocks(codes, s, z?), perm=[1, 0]))",
     "linear(x, w)"},
    {0},
};

void lower_blocks(fxq_graph *g) {
    if (!graph_may_call(g, &op_dequantize_blocks))
        return;
    rewrite(g, rules);
    EACH_NODE(n, g) {
        if (is_call(n, &op_linear) && is_call(weight_of(n), &op_dequantize_blocks))
            make_block_linear(n, *(const block_layout *)weight_of(n)->attrs,
                              coded_arg(weight_of(n), OPERAND_INPUT));
        else if (is_call(n, &op_gather) && is_call(arg(n, 0), &op_dequantize_blocks))
            lower_gather(n);
    }
}
