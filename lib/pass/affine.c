/* Folding batch norm, and any other constant scale or shift by channel, into the layer before. */
#include "ops/window.h"
#include "pass/pass.h"

#include <math.h>

static bool is_foldable_layer(const fxq_node *n) {
    return (is_call(n, &op_conv) || is_call(n, &op_linear)) && only_user(n) &&
           constant_of(arg(n, 1)) && is_absent_or_constant(arg(n, 2));
}

static int layer_channel_axis(const fxq_node *layer) {
    int rank = layer->results->rank;
    return layer->op == &op_conv ? channel_axis(layer->attrs, rank) : rank - 1;
}

static bool is_constant_batch_norm(const fxq_node *n) {
    for (int i = 1; i < n->arg_count; i++)
        if (!constant_of(arg(n, i)))
            return false;
    return is_call(n, &op_batch_norm);
}

static bool varies_only_along(const fxq_tensor *t, const fxq_tensor *result, int axis) {
    for (int i = 0; i < t->rank; i++)
        if (t->shape[i] != 1 && i + result->rank - t->rank != axis)
            return false;
    return true;
}

/* The layer that `n` scales and shifts by channel, if there is one. */
static fxq_node *layer_before(const fxq_node *n) {
    if (is_constant_batch_norm(n))
        return is_foldable_layer(arg(n, 0)) && layer_channel_axis(arg(n, 0)) == 1 ? arg(n, 0)
                                                                                  : NULL;
    if (n->op != &op_add && n->op != &op_sub && n->op != &op_mul && n->op != &op_div)
        return NULL;
    int side = has_trait(n, OP_COMMUTATIVE) && constant_of(arg(n, 0));
    fxq_node *layer = arg(n, side);
    const fxq_tensor *operand = constant_of(arg(n, 1 - side));
    return operand && is_foldable_layer(layer) && same_type(layer->results, n->results) &&
                   varies_only_along(operand, n->results, layer_channel_axis(layer))
               ? layer
               : NULL;
}

static channel_affine affine_of(const fxq_node *n, int64_t channel) {
    if (n->op == &op_batch_norm) {
        const fxq_tensor *in[MAX_PARAMS];
        node_call(n, in, NULL);
        return batch_norm_affine(in, n->attrs, channel);
    }
    const fxq_tensor *operand = arg(n, constant_of(arg(n, 0)) ? 0 : 1)->results;
    double value = element_real(operand, is_scalar(operand) ? 0 : channel);
    return n->op == &op_add   ? (channel_affine){1, value}
           : n->op == &op_sub ? (channel_affine){1, -value}
                              : (channel_affine){n->op == &op_mul ? value : 1 / value, 0};
}

/* Gives NULL if a value is not finite, as with a mask: that must stay out of the weights. */
static constant *scaled_rows(const fxq_node *n, const fxq_tensor *type, const float *old,
                             bool shift) {
    constant *c = constant_new(n->graph->ctx, type);
    int64_t length = weights_per_output(type);
    bool finite = true;
    for (int64_t row = 0; c && row < type->shape[0]; row++) {
        channel_affine f = affine_of(n, row);
        float *values = c->tensor.data;
        for (int64_t i = row * length; i < (row + 1) * length; i++) {
            values[i] = (float)((old ? old[i] : 0) * f.scale + (shift ? f.shift : 0));
            finite = finite && fabsf(values[i]) < 1e30F;
        }
    }
    if (finite)
        return c;
    constant_release(c);
    return NULL;
}

static void fold_into(fxq_graph *g, fxq_node *n, fxq_node *layer) {
    fxq_node *weight = arg(layer, 1);
    fxq_node *bias = arg(layer, 2);
    bool scales = n->op != &op_add && n->op != &op_sub;
    fxq_tensor vector = {FXQ_F32, 1, {weight->results->shape[0]}};
    if (!spend_on_folding(g, vector.shape[0] + (scales ? tensor_count(weight->results) : 0)))
        return;
    constant *shifted = scaled_rows(n, &vector, bias ? bias->results->data : NULL, true);
    constant *scaled =
        scales ? scaled_rows(n, weight->results, weight->results->data, false) : NULL;
    if (!shifted || (scales && !scaled)) {
        constant_release(shifted);
        constant_release(scaled);
        return;
    }
    const fxq_node *bias_source =
        bias ? bias : arg(n, n->op == &op_batch_norm ? 2 : arg(n, 0) == layer);
    graph_insert_before(g, n);
    graph_inherit_origin(g, weight);
    fxq_node *new_weight = scales ? graph_constant(g, weight->target, scaled) : weight;
    fxq_node *new_bias = graph_constant(g, bias_source->target, shifted);
    graph_inherit_origin(g, layer);
    if (!node_replace(n, CALL(g, layer->op, layer->attrs, arg(layer, 0), new_weight, new_bias)))
        return;
    node_inherit_path(new_weight, weight);
    node_inherit_path(new_bias, bias_source);
}

/* With no layer to fold into, a multiply and an add still suit any layout and fast kernels. */
static void expand_batch_norm(fxq_graph *g, fxq_node *n) {
    fxq_tensor column = {
        FXQ_F32, n->results->rank - 1, {arg(n, 1)->results->shape[0], 1, 1, 1, 1, 1, 1}};
    constant *scale = constant_new(g->ctx, &column);
    constant *shift = constant_new(g->ctx, &column);
    for (int64_t i = 0; scale && shift && i < column.shape[0]; i++) {
        element_set_real(&scale->tensor, i, affine_of(n, i).scale);
        element_set_real(&shift->tensor, i, affine_of(n, i).shift);
    }
    graph_insert_before(g, n);
    fxq_node *scaled =
        CALL(g, &op_mul, NULL, arg(n, 0), graph_constant(g, arg(n, 1)->target, scale));
    node_replace(n, CALL(g, &op_add, NULL, scaled, graph_constant(g, arg(n, 2)->target, shift)));
}

static void fold_affine(fxq_graph *g) {
    if (!graph_may_call(g, &op_conv) && !graph_may_call(g, &op_linear) &&
        !graph_may_call(g, &op_batch_norm))
        return;
    EACH_NODE(n, g) {
        fxq_node *layer = layer_before(n);
        if (layer)
            fold_into(g, n, layer);
        if (!n->erased && is_constant_batch_norm(n) &&
            n->results->shape[1] == arg(n, 1)->results->shape[0] &&
            spend_on_folding(g, 2 * n->results->shape[1]))
            expand_batch_norm(g, n);
    }
}

const pass pass_fold_batch_norm = {
    "fold-batch-norm",
    "fold batch norm and constant scales and biases into the conv or linear before them",
    fold_affine,
};
