#include "lower/epilogue.h"

#include "lower/backend.h"
#include "lower/qdq.h"

typedef struct epilogue {
    fxq_node *last; /* the node that the fused op replaces */
    fxq_node *residual;
    layer_attrs attrs;
} epilogue;

bool absorb_bounds(layer_attrs *attrs, const fxq_node *n) {
    static const activation_attrs relu = {0, INFINITY};
    const activation_attrs *bounds = is_call(n, &op_clamp) ? n->attrs : &relu;
    if ((!is_call(n, &op_relu) && !is_call(n, &op_clamp)) || !(bounds->min <= bounds->max))
        return false;
    attrs->min = bounds->min;
    attrs->max = bounds->max;
    return true;
}

static bool absorb_function(layer_attrs *attrs, const fxq_node *n) {
    for (int i = 1; n->op && function_names[i]; i++) {
        if (strcmp(function_names[i], n->op->name) != 0)
            continue;
        activation_attrs own =
            n->op->attrs_size ? *(const activation_attrs *)n->attrs : (activation_attrs){0};
        if (!isfinite(own.alpha) || !isfinite(own.beta))
            return false;
        attrs->function = i;
        attrs->alpha = own.alpha;
        attrs->beta = own.beta;
        return true;
    }
    return false;
}

bool is_layer_activation(const fxq_node *n) {
    layer_attrs unused;
    return absorb_bounds(&unused, n) || absorb_function(&unused, n);
}

static bool joins_layers(const fxq_node *n) {
    bool all = is_call(n, &op_concat) && only_user(n);
    for (int i = 0; all && i < n->arg_count; i++)
        all = (is_call(arg(n, i), &op_conv) || is_call(arg(n, i), &op_linear)) &&
              only_user(arg(n, i));
    return all;
}

static fxq_node *activate(const fxq_node *activation, fxq_node *x) {
    return CALL(x->graph, activation->op, activation->attrs, x);
}

void activate_before_joins(fxq_graph *g) {
    if (!graph_may_call(g, &op_concat))
        return;
    EACH_NODE(n, g) {
        if (!is_layer_activation(n) || !joins_layers(arg(n, 0)))
            continue;
        graph_insert_before(g, n);
        node_replace(n, select_from(arg(n, 0), activate, n));
    }
}

static epilogue find_epilogue(fxq_node *layer, bool quantized) {
    epilogue e = {.last = layer};
    memcpy(&e.attrs, layer->attrs, layer->op->attrs_size);
    e.attrs.min = -INFINITY;
    e.attrs.max = INFINITY;
    fxq_node *user = only_user(layer);
    if (user && user->op == &op_add && same_type(arg(user, 0)->results, arg(user, 1)->results)) {
        e.residual = arg(user, arg(user, 0) == layer);
        e.last = user;
        user = only_user(user);
    }
    if (user && (absorb_bounds(&e.attrs, user) ||
                 (quantized && !e.residual && absorb_function(&e.attrs, user))))
        e.last = user;
    return e;
}

bool is_plain_conversion(const fxq_node *n, const fxq_op *op) {
    return is_call(n, op) && ((const quantize_attrs *)n->attrs)->dtype == FXQ_U8 &&
           constant_of(arg(n, QUANTIZE_SCALE)) && arg(n, QUANTIZE_SCALE)->results->rank == 0;
}

/* The constant, if the node multiplies a layer's result by one ordinary, positive number for each
 * channel, as smoothing does. */
static const fxq_tensor *channel_factors(const fxq_node *n, const fxq_node *layer) {
    const fxq_tensor *k = is_call(n, &op_mul) ? constant_of(arg(n, 1)) : NULL;
    const fxq_tensor *y = layer->results;
    int from_end = layer->op == &op_qconv ? y->rank - channel_axis(layer->attrs, y->rank) : 1;
    if (!k || !same_type(n->results, y) || k->rank < from_end ||
        k->shape[k->rank - from_end] != y->shape[y->rank - from_end] ||
        tensor_count(k) != y->shape[y->rank - from_end])
        return NULL;
    for (int64_t i = 0; i < tensor_count(k); i++)
        if (!(element_real(k, i) > 1e-12 && element_real(k, i) < 1e12))
            return NULL;
    return k;
}

static fxq_node *divided_scale(const fxq_node *q, const fxq_tensor *factors) {
    const fxq_node *scale = arg(q, QUANTIZE_SCALE);
    constant *c = constant_new(q->graph->ctx, &(fxq_tensor){FXQ_F32, 1, {tensor_count(factors)}});
    for (int64_t i = 0; c && i < tensor_count(factors); i++)
        element_set_real(&c->tensor, i, element_real(scale->results, 0) / element_real(factors, i));
    graph_insert_before(q->graph, (fxq_node *)q);
    return graph_constant(q->graph, scale->target, c);
}

static void absorb_quantize(epilogue *e, const fxq_node *layer, fxq_node **args) {
    fxq_node *q = only_user(e->last);
    const fxq_tensor *factors = q && e->attrs.function ? channel_factors(q, layer) : NULL;
    q = factors ? only_user(q) : q;
    if (!is_plain_conversion(q, &op_quantize) || !constant_of(args[Q_X_SCALE]) ||
        args[Q_X_SCALE]->results->rank ||
        (e->residual && !is_plain_conversion(e->residual, &op_dequantize)))
        return;
    args[Q_Y_SCALE] = factors ? divided_scale(q, factors) : arg(q, QUANTIZE_SCALE);
    args[Q_Y_ZERO] = arg(q, QUANTIZE_ZERO_POINT);
    for (int i = 0; e->residual && i < e->residual->arg_count; i++)
        args[Q_RESIDUAL + i] = arg(e->residual, i);
    e->attrs.qmin = ((const quantize_attrs *)q->attrs)->qmin;
    e->attrs.qmax = ((const quantize_attrs *)q->attrs)->qmax;
    e->last = q;
}

static bool has_epilogue(const fxq_node *layer) {
    const layer_attrs *a = layer->attrs;
    return arg(layer, Q_Y_SCALE) || arg(layer, Q_RESIDUAL) || a->min != -INFINITY ||
           a->max != INFINITY || a->function;
}

void absorb_epilogue(fxq_node *layer) {
    fxq_graph *g = layer->graph;
    bool quantized = layer->arg_count == Q_ARGS;
    if (quantized && has_epilogue(layer))
        return;
    epilogue e = find_epilogue(layer, quantized);
    fxq_node *args[Q_ARGS] = {0};
    for (int i = 0; i < layer->arg_count; i++)
        args[i] = arg(layer, i);
    args[quantized ? Q_RESIDUAL : FUSED_RESIDUAL] = e.residual;
    if (quantized)
        absorb_quantize(&e, layer, args);
    if (quantized && e.last == layer)
        return;
    const fxq_op *op = quantized               ? layer->op
                       : layer->op == &op_conv ? &op_fused_conv
                                               : &op_fused_linear;
    graph_insert_before(g, e.last);
    graph_inherit_origin(g, layer);
    node_replace(e.last, graph_call(g, op, &e.attrs, args, op_param_count(op)));
}

static void fuse_float(fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_conv) || is_call(n, &op_linear))
            absorb_epilogue(n);
    }
}

const pass pass_fuse_float = {
    "fuse-float",
    "fuse a residual add and a relu or clamp into the float conv or linear before them",
    fuse_float,
};
