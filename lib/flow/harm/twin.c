/* Bypassing each quantize and dequantize pair, and deciding which layer it counts against. */
#include "flow/harm/twin.h"

#include "lower/qdq.h"
#include "ops/attention.h"
#include "ops/blocks.h"
#include "ops/recurrent.h"

enum { MOST_MOVES = 16, RELU6_LIMIT = 6 };

typedef struct builder {
    twin *twin;
    const fxq_graph *given; /* the quantized graph, with its own types of input */
    const fxq_node *
        *reader; /* by id: the layer that reads the value, moves and conversions aside */
    const fxq_node **writer; /* by id: the layer whose unit computes the value */
} builder;

static bool is_cast(const fxq_node *n, fxq_dtype from, fxq_dtype to) {
    return is_call(n, &op_cast) && arg(n, 0)->results->dtype == from && n->results->dtype == to;
}

static bool makes_codes(const fxq_node *n) {
    return n->op == &op_quantize || n->op == &op_quantize_dynamic || n->op == &op_quantize_native;
}

static bool is_conversion(const fxq_node *n) {
    return makes_codes(n) || is_call(n, &op_dequantize) || is_call(n, &op_cast) ||
           is_call(n, &op_getitem) || is_call(n, &op_round_blocks);
}

static bool is_limit(const fxq_node *n) {
    return is_call(n, &op_relu) || is_call(n, &op_clamp);
}

/* Whether the op only rearranges codes, so that it can be repeated on their floats. A pad cannot:
 * its fill value is a code. */
static bool moves_codes(const fxq_node *n) {
    return only_selects(n) && !has_trait(n, OP_VARIADIC) && n->op != &op_pad &&
           (n->arg_count == 1 || n->op == &op_gather);
}

fxq_node *quantizer_input(const fxq_node *dequantized) {
    const fxq_node *n = arg(dequantized, 0);
    if (is_call(dequantized, &op_round_blocks))
        return arg(dequantized, 0);
    if (is_cast(dequantized, FXQ_F16, FXQ_F32))
        return is_cast(n, FXQ_F32, FXQ_F16) ? arg(n, 0) : NULL;
    if (!is_call(dequantized, &op_dequantize))
        return NULL;
    for (int moves = 0; moves < MOST_MOVES && moves_codes(n); moves++)
        n = arg(n, 0);
    n = is_call(n, &op_getitem) ? arg(n, 0) : n;
    return makes_codes(n) ? arg(n, 0) : NULL;
}

/* Makes the same moves on the floats as were made on their codes. */
static fxq_node *replay_moves(const fxq_node *codes, fxq_node *floats) {
    if (!moves_codes(codes))
        return floats;
    fxq_node *args[] = {replay_moves(arg(codes, 0), floats),
                        codes->arg_count > 1 ? arg(codes, 1) : NULL};
    return graph_call(codes->graph, codes->op, codes->attrs, args, codes->arg_count);
}

/* Other tools delete a relu or relu6 after a layer when the codes' range clamps the same way.
 * Bypassing the pair would lose that clamp, so this puts back the one that the range suggests. */
static fxq_node *with_implied_limit(const fxq_node *pair, fxq_node *floats) {
    coded_tensor q = tensors_of(conversion_of(pair));
    bool is_static = is_call(pair, &op_dequantize) && has_constant_qparams(q) && is_scalar(q.scale);
    const fxq_node *source = quantizer_input(pair);
    if (!is_static || !(multiplies(source) || is_call(source, &op_add)))
        return floats;
    qparams p = coded_qparams(&q, 0);
    bool stops_at_6 = fabsf(dequantize_value(q.encoding.qmax, p) - RELU6_LIMIT) < p.scale;
    return p.zero_point != q.encoding.qmin
               ? floats
               : CALL(pair->graph, &op_clamp,
                      (&(activation_attrs){0, stops_at_6 ? RELU6_LIMIT : INFINITY}), floats);
}

static void find_readers(const builder *b) {
    EACH_NODE_REVERSED(n, b->twin->graph) {
        const fxq_node *layer = multiplies(n)                         ? n
                                : only_selects(n) || is_conversion(n) ? b->reader[n->id]
                                                                      : NULL;
        b->reader[n->id] = layer;
        for (int i = 0; layer && i < n->arg_count; i++)
            if (arg(n, i) && !multiplies(arg(n, i)))
                b->reader[arg(n, i)->id] = layer;
    }
}

/* A layer's unit takes in the add and the activation after it. */
static void find_writers(const builder *b) {
    EACH_NODE(n, b->twin->graph) {
        bool passes_on = n->op && (only_selects(n) || is_conversion(n) || is_limit(n));
        const fxq_node *before = passes_on && n->arg_count ? arg(n, 0) : NULL;
        for (int i = 0; is_call(n, &op_add) && i < n->arg_count; i++)
            before = multiplies(arg(n, i)) && only_user(arg(n, i)) ? arg(n, i) : before;
        b->writer[n->id] = before ? b->writer[before->id] : n;
    }
}

/* The input, if the pair is one that with_inputs_like() made for it: the first on an input whose
 * type that function changed. */
static const fxq_node *rounded_input(const builder *b, const fxq_node *pair) {
    const fxq_node *n = arg(pair, 0);
    while ((n->op == &op_quantize || n->op == &op_sub || n->op == &op_cast) && !quantizer_input(n))
        n = arg(n, 0);
    for (size_t i = 0; n->kind == FXQ_PLACEHOLDER && i < b->given->inputs.count; i++)
        if (n == b->twin->graph->inputs.at[i])
            return n->results->dtype != b->given->inputs.at[i]->results->dtype ? n : NULL;
    return NULL;
}

/* Rounding counts against the layer that reads the codes, since leaving that layer in float is what
 * removes it. Where none does, it counts against the one that writes them. */
static void bypass(const builder *b, fxq_node *pair) {
    twin *t = b->twin;
    graph_insert_before(t->graph, pair);
    fxq_node *floats = is_call(pair, &op_round_blocks)
                           ? arg(pair, 0)
                           : replay_moves(arg(pair, 0), quantizer_input(pair));
    fxq_node *exact = floats ? with_implied_limit(pair, floats) : NULL;
    const fxq_node *input = rounded_input(b, pair);
    while (exact && pair->uses && !failed(t->arena.ctx)) {
        use *slot = pair->uses;
        const fxq_node *layer = slot->user->id < t->first_new_id ? b->reader[slot->user->id] : NULL;
        layer = layer ? layer : b->writer[pair->id];
        layer = layer->op || !slot->user->op ? layer : slot->user;
        twin_add_switch(t, slot, exact, input ? input : layer, true);
        if (exact != floats)
            (void)VEC_PUSH(&t->arena, &t->doubts, ((toggle){slot, floats, t->doubt_count}));
    }
    t->doubt_count += exact != floats;
}

static bool find_fixed(twin *t) {
    t->first_new_id = t->graph->id_count;
    t->is_fixed = ARENA_NEW(&t->arena, bool, t->first_new_id);
    for (const fxq_node *n = t->graph->first; n && t->is_fixed; n = n->next) {
        bool fixed = n->kind == FXQ_GET_ATTR ||
                     (n->op && n->arg_count > 0 && !is_tuple(n) && is_concrete(n->results));
        for (int i = 0; i < n->arg_count; i++)
            fixed = fixed && (!arg(n, i) || t->is_fixed[arg(n, i)->id]);
        t->is_fixed[n->id] = fixed;
    }
    return !failed(t->arena.ctx);
}

/* If the layer's only user adds a fixed value to each channel, that value. */
static fxq_node *added_bias(const twin *t, const fxq_node *layer) {
    const fxq_node *sum = only_user(layer);
    fxq_node *bias = is_call(sum, &op_add) ? arg(sum, arg(sum, 0) == layer) : NULL;
    if (!bias || !twin_is_fixed(t, bias) || !same_type(sum->results, layer->results))
        return NULL;
    int axes_after = calls_layer(layer) ? layer->results->rank - 1 - layer_channel_axis(layer) : 0;
    const fxq_tensor *type = bias->results;
    fxq_dim channels = layer->results->shape[layer->results->rank - 1 - axes_after];
    return type->rank > axes_after && type->shape[type->rank - 1 - axes_after] == channels &&
                   tensor_count(type) == channels
               ? bias
               : NULL;
}

/* An ONNX file may spell a layer as a product followed by an add. Simplifying joins the two only
 * when their constants are floats, so quantized ones are joined here, to match the float model's
 * layers. */
static void join_layer(const twin *t, fxq_node *n) {
    fxq_graph *g = t->graph;
    bool is_product = is_call(n, &op_matmul) && arg(n, 1)->results->rank == 2;
    bool lacks_bias = calls_layer(n) && n->op->layer->bias != NO_BIAS && !bias_of(n);
    if (!(is_product || lacks_bias) || !twin_is_fixed(t, is_product ? arg(n, 1) : weight_of(n)) ||
        twin_is_fixed(t, n))
        return;
    fxq_node *bias = added_bias(t, n);
    fxq_node *last = bias ? only_user(n) : n;
    graph_insert_before(g, last);
    graph_inherit_origin(g, n);
    if (bias)
        bias = CALL(g, &op_reshape, (&(shape_attrs){{1, {tensor_count(bias->results)}}}), bias);
    if (bias || is_product)
        node_replace(last, as_layer_with_bias(n, bias));
}

bool twin_make(twin *t, const fxq_graph *exact, const fxq_graph *quantized) {
    *t = (twin){{.ctx = quantized->ctx}, with_inputs_like(quantized, exact)};
    if (!failed(t->arena.ctx))
        respell_conversions(t->graph);
    if (failed(t->arena.ctx) || !find_fixed(t))
        return false;
    EACH_NODE(n, t->graph) {
        if (n->id < t->first_new_id && !failed(t->arena.ctx))
            join_layer(t, n);
    }
    find_fixed(t);
    builder b = {t, quantized, ARENA_NEW(&t->arena, const fxq_node *, t->first_new_id),
                 ARENA_NEW(&t->arena, const fxq_node *, t->first_new_id)};
    if (failed(t->arena.ctx))
        return false;
    find_readers(&b);
    find_writers(&b);
    /* An input's pair comes last, so that it also switches the layers behind a second pair. */
    for (int of_inputs = 0; of_inputs < 2; of_inputs++)
        for (fxq_node *n = t->graph->first; n && !failed(t->arena.ctx); n = n->next)
            if (n->op && n->arg_count && n->uses && !twin_is_fixed(t, n) && quantizer_input(n) &&
                (rounded_input(&b, n) != NULL) == of_inputs)
                bypass(&b, n);
    EACH_NODE(n, t->graph) {
        if (is_int8_attention(n) || is_int8_recurrent(n))
            twin_add_flag_switch(t, n);
    }
    restore_weights(t, exact);
    graph_insert_before(t->graph, NULL);
    return !failed(t->arena.ctx);
}

void twin_free(twin *t) {
    fxq_graph_free(t->graph);
    arena_free(&t->arena);
}
