#include "lower/blocks.h"

#include "lower/epilogue.h"
#include "lower/qdq.h"
#include "ops/blocks.h"

/* Fewer weights than this stay in the cache as floats, and run faster so. */
enum { LEAST_PACKED_WEIGHTS = 1 << 16 };

/* Whether the layer's weight is s8 codes, with a scale for each output or one for all. */
static bool has_packable_weight(const fxq_node *layer) {
    const coded_tensor w = tensors_of(conversion_of(weight_of(layer)));
    return is_stored_codes(weight_of(layer)) && w.encoding.dtype == FXQ_S8 &&
           (w.encoding.per == FXQ_PER_TENSOR ||
            (w.encoding.per == FXQ_PER_CHANNEL && w.encoding.axis == 0)) &&
           tensor_count(w.codes) >= LEAST_PACKED_WEIGHTS && tensor_count(w.codes) <= INT32_MAX &&
           has_sound_qparams(w);
}

static constant *zeroed(fxq_context *ctx, fxq_tensor type) {
    constant *c = constant_new(ctx, &type);
    if (c)
        memset(c->tensor.data, 0, tensor_bytes(&type));
    return c;
}

/* Codes and zero points become unsigned, 128 higher. */
static void pack_rows(const block_layout *l, const coded_tensor *w, uint8_t *packed) {
    for (int64_t row = 0; row < l->rows; row++) {
        const uint8_t *from = (const uint8_t *)w->codes->data + row * l->columns;
        uint8_t *to = packed + block_row_offset(l, row);
        int64_t k = 0;
        for (; k + BLOCK_WORD_BYTES <= l->columns; k += BLOCK_WORD_BYTES, to += BLOCK_LINE_BYTES) {
            uint32_t word = 0;
            memcpy(&word, from + k, sizeof word);
            word ^= 0x80808080;
            memcpy(to, &word, sizeof word);
        }
        for (; k < l->columns; k++)
            *to++ = from[k] ^ 0x80;
    }
}

/* Adds a dequantize_blocks that gives the same floats as this dequantize. */
static fxq_node *as_blocks(const fxq_node *dequantize) {
    fxq_graph *g = dequantize->graph;
    const coded stored = conversion_of(dequantize);
    const coded_tensor w = tensors_of(stored);
    const block_layout l = {w.codes->shape[0], w.codes->shape[1], 8};
    constant *codes = zeroed(g->ctx, block_codes_type(&l));
    constant *scale = zeroed(g->ctx, block_params_type(&l, FXQ_F32));
    constant *zero = zeroed(g->ctx, block_params_type(&l, FXQ_U8));
    if (!failed(g->ctx))
        pack_rows(&l, &w, codes->tensor.data);
    for (int64_t row = 0; row < l.rows && !failed(g->ctx); row++) {
        const qparams p = coded_qparams(&w, row);
        element_set_real(&scale->tensor, block_param_index(&l, row, 0), p.scale);
        element_set_integer(&zero->tensor, block_param_index(&l, row, 0), p.zero_point + 128);
    }
    coded blocks = {graph_constant(g, stored.codes->target, codes)};
    blocks.scale = graph_constant(g, stored.scale->target, scale);
    blocks.zero_point = graph_constant(g, stored.zero_point->target, zero);
    return failed(g->ctx) ? NULL : call_coded(g, &op_dequantize_blocks, &l, &blocks, 1, NULL);
}

void pack_float_layers(fxq_graph *g) {
    if (!graph_may_call(g, &op_dequantize))
        return;
    EACH_NODE(n, g) {
        if (is_call(n, &op_linear) && has_packable_weight(n) && !failed(g->ctx)) {
            graph_insert_before(g, weight_of(n));
            node_replace(weight_of(n), as_blocks(weight_of(n)));
        }
    }
}

static int64_t rounded_block_of(const fxq_node *x) {
    return is_call(x, &op_round_blocks) ? ((const round_blocks_attrs *)x->attrs)->block : 0;
}

bool multiplies_block_codes(const fxq_node *layer) {
    if (is_call(layer, &op_block_linear))
        return ((const block_linear_attrs *)layer->attrs)->x_block;
    return is_call(layer, &op_linear) && is_call(weight_of(layer), &op_dequantize_blocks) &&
           rounded_block_suits(weight_of(layer)->attrs, rounded_block_of(input_of(layer)));
}

static void lower_linear(fxq_node *n) {
    const bool rounds = multiplies_block_codes(n);
    const epilogue e = find_epilogue(n, false);
    const block_linear_attrs a = {*(const block_layout *)weight_of(n)->attrs,
                                  rounds ? rounded_block_of(input_of(n)) : 0, e.attrs.min,
                                  e.attrs.max};
    const coded operands[] = {{rounds ? arg(input_of(n), 0) : input_of(n)},
                              coded_arg(weight_of(n), OPERAND_INPUT),
                              {bias_of(n)},
                              {e.residual}};
    graph_insert_before(n->graph, e.last);
    graph_inherit_origin(n->graph, n);
    node_replace(e.last, call_coded(n->graph, &op_block_linear, &a, operands,
                                    (int)COUNT_OF(operands), NULL));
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
            lower_linear(n);
        else if (is_call(n, &op_gather) && is_call(arg(n, 0), &op_dequantize_blocks))
            lower_gather(n);
    }
}
