/* Folding batch norm, and any other constant scale or shift by channel, into the layer before. */
#include "base/arith.h"
#include "ops/window.h"
#include "pass/pass.h"

#include <math.h>

/* Each scale or shift after a join makes a node for every part. */
enum { MOST_JOINED_LAYERS = 32 };

static bool is_foldable_layer(const fxq_node *n, int axis) {
    if (!(is_call(n, &op_conv) || is_call(n, &op_conv_transpose) || is_call(n, &op_linear)))
        return false;
    int rank = n->results->rank;
    return only_user(n) && constant_of(arg(n, 1)) && is_absent_or_constant(arg(n, 2)) &&
           axis == (n->op == &op_linear ? rank - 1 : channel_axis(n->attrs, rank));
}

/* None may be empty, or a batch norm of one channel would look like a scalar for all to share. */
static bool joins_foldable_layers(const fxq_node *n, int axis) {
    bool all = is_call(n, &op_concat) && only_user(n) && n->arg_count <= MOST_JOINED_LAYERS &&
               ((const axis_attrs *)n->attrs)->axis == axis;
    for (int i = 0; all && i < n->arg_count; i++)
        all = is_foldable_layer(arg(n, i), axis) && arg(n, i)->results->shape[axis];
    return all;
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

/* Which argument of a scale or shift is not the constant. */
static int data_side(const fxq_node *n) {
    return has_trait(n, OP_COMMUTATIVE) && constant_of(arg(n, 0));
}

/* Whether `n` only scales and shifts its data, by constants for each place along the axis. */
static bool is_affine_along(const fxq_node *n, int axis) {
    if (is_constant_batch_norm(n))
        return axis == 1 && n->results->shape[1] == arg(n, 1)->results->shape[0];
    if (n->op != &op_add && n->op != &op_sub && n->op != &op_mul && n->op != &op_div)
        return false;
    const fxq_tensor *operand = constant_of(arg(n, 1 - data_side(n)));
    return operand && same_type(arg(n, data_side(n))->results, n->results) &&
           varies_only_along(operand, n->results, axis);
}

/* The channel axis along which `n` scales and shifts data that passes the test, or -1. */
static int folding_axis(const fxq_node *n, bool (*takes)(const fxq_node *data, int axis)) {
    if (!n->op || n->arg_count < 2 || !arg(n, 0) || is_tuple(n))
        return -1;
    const int axes[] = {1, n->results->rank - 1};
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        if (takes(arg(n, data_side(n)), axes[i]) && is_affine_along(n, axes[i]))
            return axes[i];
    return -1;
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

/* Gives NULL if a value is not finite, as with a mask: that must stay out of the weights.
 * `groups` is 0, unless it is the weight of a transposed convolution, which has filters second. */
static constant *scaled_rows(const fxq_node *n, const fxq_tensor *type, const float *old,
                             int64_t groups, bool shift) {
    constant *c = constant_new(n->graph->ctx, type);
    int64_t rows = shape_product(type, 0, groups ? 2 : 1);
    int64_t length = shape_product(type, groups ? 2 : 1, type->rank);
    bool finite = true;
    for (int64_t row = 0; c && row < rows; row++) {
        int64_t filters = type->shape[groups > 0];
        channel_affine f =
            affine_of(n, groups ? row / (rows / groups) * filters + row % filters : row);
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
    int64_t groups =
        layer->op == &op_conv_transpose ? ((const layer_attrs *)layer->attrs)->groups : 0;
    const fxq_dim *sizes = weight->results->shape;
    fxq_tensor vector = {FXQ_F32, 1, {groups ? size_mul(groups, sizes[1]) : sizes[0]}};
    if (!spend_on_folding(g, vector.shape[0] + (scales ? tensor_count(weight->results) : 0)))
        return;
    constant *shifted = scaled_rows(n, &vector, bias ? bias->results->data : NULL, 0, true);
    constant *scaled =
        scales ? scaled_rows(n, weight->results, weight->results->data, groups, false) : NULL;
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

/* It has one value, or only one axis that is longer than 1. */
static fxq_node *part_of_constant(fxq_node *c, int64_t first, int64_t count) {
    fxq_tensor part = *c->results;
    if (is_scalar(&part))
        return c;
    for (int axis = 0; axis < part.rank; axis++)
        part.shape[axis] = part.shape[axis] == 1 ? 1 : count;
    part.data = element_address(&part, first);
    return graph_constant(c->graph, c->target, constant_copy(c->graph->ctx, &part));
}

/* Gives each of the joined layers a scale or shift of its own, and returns the new join. */
static fxq_node *share_out(fxq_graph *g, fxq_node *n, int axis) {
    const fxq_node *join = arg(n, data_side(n));
    fxq_node *parts[MOST_JOINED_LAYERS];
    if (!spend_on_folding(g, n->arg_count * n->results->shape[axis]))
        return NULL;
    graph_insert_before(g, n);
    for (int64_t i = 0, first = 0; i < join->arg_count; i++) {
        fxq_node *layer = arg(join, (int)i);
        fxq_node *args[MAX_PARAMS];
        for (int k = 0; k < n->arg_count; k++)
            args[k] = k == data_side(n)
                          ? layer
                          : part_of_constant(arg(n, k), first, layer->results->shape[axis]);
        parts[i] = graph_call(g, n->op, n->attrs, args, n->arg_count);
        first += layer->results->shape[axis];
    }
    graph_inherit_origin(g, join);
    fxq_node *joined = graph_call(g, join->op, join->attrs, parts, join->arg_count);
    return node_replace(n, joined) ? joined : NULL;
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

static void fold_node(fxq_graph *g, fxq_node *n) {
    int axis = folding_axis(n, joins_foldable_layers);
    const fxq_node *join = axis < 0 ? NULL : share_out(g, n, axis);
    for (int i = 0; join && i < join->arg_count; i++)
        fold_node(g, arg(join, i));
    if (!n->erased && folding_axis(n, is_foldable_layer) >= 0)
        fold_into(g, n, arg(n, data_side(n)));
    if (!n->erased && is_constant_batch_norm(n) &&
        n->results->shape[1] == arg(n, 1)->results->shape[0] &&
        spend_on_folding(g, 2 * n->results->shape[1]))
        expand_batch_norm(g, n);
}

static void fold_affine(fxq_graph *g) {
    if (!graph_may_call(g, &op_conv) && !graph_may_call(g, &op_linear) &&
        !graph_may_call(g, &op_conv_transpose) && !graph_may_call(g, &op_batch_norm))
        return;
    EACH_NODE(n, g) {
        fold_node(g, n);
    }
}

const pass pass_fold_batch_norm = {
    "fold-batch-norm",
    "fold batch norm and constant scales and biases into the layers before them",
    fold_affine,
};
