#include "lower/epilogue.h"

#include "lower/backend.h"
#include "lower/qdq.h"
#include "ops/layer.h"

#include <assert.h>

bool absorb_bounds(layer_attrs *attrs, const fxq_node *n) {
    static const activation_attrs relu = {0, INFINITY};
    const activation_attrs *bounds = is_call(n, &op_clamp) ? n->attrs : &relu;
    if ((!is_call(n, &op_relu) && !is_call(n, &op_clamp)) || !(bounds->min <= bounds->max))
        return false;
    attrs->min = bounds->min;
    attrs->max = bounds->max;
    return true;
}

/* If `n` is one of function_names, makes it the function that the layer ends with. */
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

/* Whether `n` concatenates layers that nothing else reads, and has a single reader itself. */
static bool joins_layers(const fxq_node *n) {
    bool all = is_call(n, &op_concat) && only_user(n);
    for (int i = 0; all && i < n->arg_count; i++)
        all = has_int8_form(arg(n, i)) && only_user(arg(n, i));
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

epilogue find_epilogue(fxq_node *layer, bool quantized) {
    epilogue e = {.last = layer};
    memcpy(&e.attrs, layer->attrs, layer->op->attrs_size);
    e.attrs.min = -INFINITY;
    e.attrs.max = INFINITY;
    fxq_node *user = only_user(layer);
    bool takes_residual = !quantized || operand_position(layer->op, OPERAND_RESIDUAL) >= 0;
    if (takes_residual && user && user->op == &op_add &&
        same_type(arg(user, 0)->results, arg(user, 1)->results)) {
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
    coded q = is_call(n, op) ? conversion_of(n) : (coded){0};
    return q.encoding.dtype == FXQ_U8 && q.encoding.per == FXQ_PER_TENSOR && constant_of(q.scale);
}

/* If `n` multiplies the layer's result by a positive constant for each channel, as smoothing does,
 * gives those constants. Extreme ones are refused, since a scale will be divided by them. */
static const fxq_tensor *channel_factors(const fxq_node *n, const fxq_node *layer) {
    const fxq_tensor *k = is_call(n, &op_mul) ? constant_of(arg(n, 1)) : NULL;
    const fxq_tensor *y = layer->results;
    int from_end = y->rank - layer_channel_axis(layer);
    if (!k || !same_type(n->results, y) || k->rank < from_end ||
        k->shape[k->rank - from_end] != y->shape[y->rank - from_end] ||
        tensor_count(k) != y->shape[y->rank - from_end])
        return NULL;
    for (int64_t i = 0; i < tensor_count(k); i++)
        if (!(element_real(k, i) > 1e-12 && element_real(k, i) < 1e12))
            return NULL;
    return k;
}

/* quantize(x * factors, scale) is quantize(x, scale / factors), so the product need not be run. */
static fxq_node *divided_scale(const fxq_node *q, const fxq_tensor *factors) {
    const fxq_node *scale = conversion_of(q).scale;
    constant *c = constant_new(q->graph->ctx, &(fxq_tensor){FXQ_F32, 1, {tensor_count(factors)}});
    for (int64_t i = 0; c && i < tensor_count(factors); i++)
        element_set_real(&c->tensor, i, element_real(scale->results, 0) / element_real(factors, i));
    graph_insert_before(q->graph, (fxq_node *)q);
    return graph_constant(q->graph, scale->target, c);
}

/* If a quantize follows the epilogue and the int8 layer can give its codes, extends the epilogue to
 * it and gives the result's parameters; otherwise all zeros. The requantization needs one constant
 * scale for the input, and a residual that is codes too. */
static coded absorb_quantize(epilogue *e, const fxq_node *layer) {
    fxq_node *q = only_user(e->last);
    const fxq_tensor *factors = q && e->attrs.function ? channel_factors(q, layer) : NULL;
    q = factors ? only_user(q) : q;
    coded x = coded_arg(layer, OPERAND_INPUT);
    if (!is_plain_conversion(q, &op_quantize) || !constant_of(x.scale) ||
        x.encoding.per != FXQ_PER_TENSOR ||
        (e->residual && !is_plain_conversion(e->residual, &op_dequantize)))
        return (coded){0};
    coded y = conversion_of(q);
    if (factors)
        y.scale = divided_scale(q, factors);
    e->attrs.qmin = y.encoding.qmin;
    e->attrs.qmax = y.encoding.qmax;
    e->last = q;
    return y;
}

static bool has_epilogue(const fxq_node *layer) {
    const layer_attrs *a = layer->attrs;
    return coded_arg(layer, OPERAND_RESULT).scale || coded_arg(layer, OPERAND_RESIDUAL).codes ||
           a->min != -INFINITY || a->max != INFINITY || a->function;
}

void absorb_epilogue(fxq_node *layer) {
    fxq_graph *g = layer->graph;
    bool quantized = is_int8_layer(layer);
    assert(quantized || layer->op == &op_conv || layer->op == &op_linear);
    if (quantized && has_epilogue(layer))
        return;
    epilogue e = find_epilogue(layer, quantized);
    coded y = quantized ? absorb_quantize(&e, layer) : (coded){0};
    if (quantized && e.last == layer)
        return;
    coded operands[] = {coded_arg(layer, OPERAND_INPUT), coded_arg(layer, OPERAND_WEIGHT),
                        coded_arg(layer, OPERAND_BIAS),
                        y.codes ? conversion_of(e.residual) : (coded){e.residual}};
    const fxq_op *op = quantized               ? layer->op
                       : layer->op == &op_conv ? &op_fused_conv
                                               : &op_fused_linear;
    graph_insert_before(g, e.last);
    graph_inherit_origin(g, layer);
    node_replace(e.last, call_coded(g, op, &e.attrs, operands, (int)COUNT_OF(operands), &y));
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
