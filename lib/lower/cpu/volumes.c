/* Convolutions over three axes, as ones over two. No int8 result changes. */
#include "lower/cpu/cpu.h"

enum { VOLUME_RANK = 5, MOST_DEPTH_TAPS = 32 };

static fxq_dim depth_setting(const int_list *list, fxq_dim fallback) {
    return list->count ? list->at[0] : fallback;
}

static layer_attrs last_two_axes(const fxq_node *n) {
    layer_attrs a = *(const layer_attrs *)n->attrs;
    int_list *lists[] = {&a.stride, &a.dilation, &a.pad_before, &a.pad_after};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i]->count)
            *lists[i] = (int_list){2, {lists[i]->at[1], lists[i]->at[2]}};
    return a;
}

static fxq_node *reshaped(fxq_graph *g, fxq_node *x, shape_attrs to) {
    return CALL(g, &op_reshape, &to, x);
}

static fxq_node *as_images(fxq_graph *g, fxq_node *x) {
    const fxq_dim *s = x->results->shape;
    return reshaped(g, x, (shape_attrs){{4, {dim_mul(&g->dims, s[0], s[1]), s[2], s[3], s[4]}}});
}

static void replace_by_volume(fxq_node *n, fxq_node *flat) {
    const fxq_dim *s = n->results->shape;
    node_replace(n, reshaped(n->graph, flat, (shape_attrs){{5, {s[0], s[1], s[2], s[3], s[4]}}}));
}

/* An image for each of the result's, whose channels are ordered by group, depth tap and input. */
static fxq_node *stack_taps(fxq_graph *g, const fxq_node *n, const fxq_tensor *weight,
                            float padding) {
    const layer_attrs *a = n->attrs;
    const fxq_dim *in = arg(n, 0)->results->shape;
    fxq_dim images = dim_mul(&g->dims, in[0], n->results->shape[1]);
    pad_attrs ends = {1, depth_setting(&a->pad_before, 0), depth_setting(&a->pad_after, 0),
                      PAD_CONSTANT, padding};
    fxq_node *x = ends.before || ends.after ? CALL(g, &op_pad, &ends, arg(n, 0)) : arg(n, 0);
    fxq_node *parts[MOST_DEPTH_TAPS];
    for (int64_t t = 0; t < weight->shape[2]; t++) {
        slice_attrs read = {1, t * depth_setting(&a->dilation, 1), n->results->shape[1],
                            depth_setting(&a->stride, 1)};
        parts[t] =
            reshaped(g, CALL(g, &op_slice, &read, x),
                     (shape_attrs){{5, {images, in[2], in[3], a->groups, weight->shape[1]}}});
    }
    fxq_node *joined = graph_call(g, &op_concat, &(axis_attrs){4}, parts, (int)weight->shape[2]);
    fxq_dim channels = dim_mul(&g->dims, a->groups, weight->shape[1] * weight->shape[2]);
    return reshaped(g, joined, (shape_attrs){{4, {images, in[2], in[3], channels}}});
}

static void flatten_conv(fxq_graph *g, fxq_node *n) {
    int filters = op_param_index(n->op, "weight");
    int residual = op_param_index(n->op, "residual");
    const fxq_tensor *weight = arg(n, filters)->results;
    const coded_tensor x = tensors_of(coded_arg(n, OPERAND_INPUT));
    if (!is_concrete(weight) || !tensor_count(weight) || weight->shape[2] > MOST_DEPTH_TAPS ||
        (x.scale && !has_plain_params(x)))
        return;
    fxq_node *args[MAX_PARAMS];
    for (int i = 0; i < n->arg_count; i++)
        args[i] = arg(n, i);
    const fxq_dim *s = weight->shape;
    args[0] = stack_taps(g, n, weight, x.scale ? (float)coded_qparams(&x, 0).zero_point : 0);
    transpose_attrs depth_first = {{5, {0, 2, 1, 3, 4}}};
    args[filters] = reshaped(g, CALL(g, &op_transpose, &depth_first, args[filters]),
                             (shape_attrs){{4, {s[0], s[2] * s[1], s[3], s[4]}}});
    if (arg(n, residual))
        args[residual] = as_images(g, arg(n, residual));
    layer_attrs across = last_two_axes(n);
    replace_by_volume(n, graph_call(g, n->op, &across, args, n->arg_count));
}

static void flatten_volumes(fxq_graph *g) {
    EACH_NODE(n, g) {
        if ((n->op != &op_fused_conv && n->op != &op_qconv) || n->results->rank != VOLUME_RANK ||
            !((const layer_attrs *)n->attrs)->channels_last)
            continue;
        graph_insert_before(g, n);
        flatten_conv(g, n);
    }
}

const pass pass_flatten_volumes = {
    "flatten-volumes",
    "turn convolutions over three axes, with the channels last, into ones over two",
    flatten_volumes,
};
