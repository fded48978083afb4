#include "ops/layer.h"

#include "ops/quantize.h"

#include <assert.h>

static layer_axes axes_of(const fxq_node *layer) {
    assert(layer->op->layer);
    return layer->op->layer->axes(layer->op, layer->attrs, layer->results->rank);
}

int layer_channel_axis(const fxq_node *layer) {
    return axes_of(layer).channels;
}

bool reads_windows(const fxq_node *layer) {
    return weight_of(layer)->results->rank > 2 ||
           layer_channel_axis(layer) != layer->results->rank - 1;
}

layer_view layer_view_of(const fxq_node *layer) {
    layer_axes axes = axes_of(layer);
    const fxq_node *weight = weight_of(layer);
    while (is_observer_op(weight->op))
        weight = arg(weight, 0);
    const fxq_tensor *w = weight->results;
    assert(is_concrete(w) && w->rank >= 2 && axes.groups > 0);
    int output_axis = layer->op->layer->output_axis;
    int64_t taps = shape_product(w, 2, w->rank);
    return (layer_view){
        .weights = w->dtype == FXQ_F32 ? w->data : NULL,
        .outputs = output_axis ? w->shape[1] * axes.groups : w->shape[0],
        .inputs = output_axis ? w->shape[0] / axes.groups : w->shape[1],
        .taps = taps,
        .groups = axes.groups,
        .axis = axes.channels,
        .output_axis = output_axis,
        .column_step = output_axis ? w->shape[1] * taps : taps,
    };
}

const float *layer_row(const layer_view *v, int64_t output, float *room) {
    assert(v->weights && output >= 0 && output < v->outputs);
    const float *first = v->weights + row_start(v, output);
    if (v->column_step == v->taps)
        return first;
    for (int64_t i = 0; i < v->inputs; i++)
        memcpy(room + i * v->taps, first + i * v->column_step, (size_t)v->taps * sizeof *room);
    return room;
}

int64_t scale_of_row(const layer_view *v, int64_t output, int64_t scale_axis, int64_t count) {
    assert(count == 1 || has_one_scale_per_row(v, scale_axis));
    /* With the outputs on axis 1, the groups share that axis and its scales. */
    return scale_axis == v->output_axis || count == 1 ? output % count : first_input_of(v, output);
}

fxq_node *as_layer_with_bias(const fxq_node *n, fxq_node *bias) {
    fxq_graph *g = n->graph;
    if (n->op == &op_matmul)
        return CALL(g, &op_linear, NULL, arg(n, 0),
                    CALL(g, &op_transpose, (&(transpose_attrs){{2, {1, 0}}}), arg(n, 1)), bias);
    assert(calls_layer(n) && n->op->layer->bias != NO_BIAS && !bias_of(n));
    fxq_node *args[MAX_PARAMS] = {0};
    for (int i = 0; i < n->arg_count; i++)
        args[i] = arg(n, i);
    args[n->op->layer->bias] = bias;
    return graph_call(g, n->op, n->attrs, args, n->arg_count);
}
