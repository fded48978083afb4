/* Ops that have no integer form of their own, as simpler ops that do. */
#include "ops/attention.h"
#include "quant/policy/policy.h"

/* A mask that hides keys is so large that no scale would hold it together with the scores. */
#define MOST_SCORE_OFFSET 32.0F

static bool is_small_offset(const fxq_node *mask) {
    const fxq_tensor *t = constant_of(mask);
    value_range range = {0, 0};
    return t && t->dtype == FXQ_F32 && !range_include(&range, t->data, tensor_count(t)) &&
           range.max - range.min <= MOST_SCORE_OFFSET;
}

static bool is_plain_attention(const fxq_node *n) {
    const attention_attrs *a = n->attrs;
    const fxq_node *mask = arg(n, ATTENTION_MASK);
    return !a->causal && a->group == 1 && a->softcap == 0 && (!mask || is_small_offset(mask)) &&
           arg(n, ATTENTION_KEY)->results->dtype == FXQ_F32 &&
           arg(n, ATTENTION_VALUE)->results->dtype == FXQ_F32 &&
           arg(n, ATTENTION_SCALE)->results->rank <= n->results->rank;
}

static fxq_node *swap_heads_and_tokens(const fxq_node *attention, fxq_node *x) {
    if (!((const attention_attrs *)attention->attrs)->tokens_first)
        return x;
    const transpose_attrs swap = {{4, {0, 2, 1, 3}}};
    return CALL(attention->graph, &op_transpose, &swap, x);
}

static fxq_node *spelled_attention(const fxq_node *n) {
    fxq_graph *g = n->graph;
    int tokens = attention_token_axis(n->attrs);
    const transpose_attrs tokens_last = {{4, {0, 3 - tokens, 3, tokens}}};
    fxq_node *query = swap_heads_and_tokens(n, arg(n, ATTENTION_QUERY));
    fxq_node *keys = CALL(g, &op_transpose, &tokens_last, arg(n, ATTENTION_KEY));
    fxq_node *scores =
        CALL(g, &op_mul, NULL, CALL(g, &op_matmul, NULL, query, keys), arg(n, ATTENTION_SCALE));
    if (arg(n, ATTENTION_MASK))
        scores = CALL(g, &op_add, NULL, scores, arg(n, ATTENTION_MASK));
    fxq_node *weights = CALL(g, &op_softmax, &(axis_attrs){3}, scores);
    fxq_node *values = swap_heads_and_tokens(n, arg(n, ATTENTION_VALUE));
    return swap_heads_and_tokens(n, CALL(g, &op_matmul, NULL, weights, values));
}

enum { NORM_X, NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_ARGS };

static bool has_constant_statistics(const fxq_node *n) {
    for (int i = NORM_WEIGHT; i < NORM_ARGS; i++)
        if (!constant_of(arg(n, i)))
            return false;
    return n->results->dtype == FXQ_F32;
}

static fxq_node *spelled_batch_norm(const fxq_node *n) {
    fxq_graph *g = n->graph;
    int64_t channels = tensor_count(arg(n, NORM_WEIGHT)->results);
    fxq_tensor column = {FXQ_F32, n->results->rank - 1, {channels, 1, 1, 1, 1, 1, 1}};
    constant *gains = constant_new(g->ctx, &column);
    constant *offsets = constant_new(g->ctx, &column);
    for (int64_t c = 0; gains && offsets && c < channels; c++) {
        double of[NORM_ARGS] = {0};
        for (int i = NORM_WEIGHT; i < NORM_ARGS; i++)
            of[i] = element_real(arg(n, i)->results, c);
        double gain =
            of[NORM_WEIGHT] / sqrt(of[NORM_VARIANCE] + ((const norm_attrs *)n->attrs)->eps);
        element_set_real(&gains->tensor, c, gain);
        element_set_real(&offsets->tensor, c, of[NORM_BIAS] - of[NORM_MEAN] * gain);
    }
    fxq_node *scaled = CALL(g, &op_mul, NULL, arg(n, NORM_X), graph_constant(g, "gain", gains));
    return CALL(g, &op_add, NULL, scaled, graph_constant(g, "offset", offsets));
}

void spell_out_float_ops(fxq_graph *g) {
    for (fxq_node *n = g->first; n && !failed(g->ctx); n = node_next(n)) {
        graph_insert_before(g, n);
        if (is_call(n, &op_attention) && is_plain_attention(n))
            node_replace(n, spelled_attention(n));
        else if (is_call(n, &op_batch_norm) && has_constant_statistics(n))
            node_replace(n, spelled_batch_norm(n));
    }
    graph_insert_before(g, NULL);
}
