/* Turning each layer that reads dequantized codes into the int8 op that its descriptor names. */
#include "lower/qdq.h"
#include "ops/layer.h"
#include "ops/recurrent.h"

#include <assert.h>

/* One scale can be taken out of a layer's sums. So can one for each row, if rows are not mixed. */
static bool suits_as_input(const fxq_node *layer, const coded *x) {
    const fxq_tensor *scale = x->scale->results;
    const fxq_tensor *codes = x->codes->results;
    bool by_row = !reads_windows(layer) && scale->rank == codes->rank && last_dim(scale) == 1;
    for (int axis = 0; by_row && axis < codes->rank - 1; axis++)
        by_row = dims_may_equal(&layer->graph->dims, scale->shape[axis], codes->shape[axis]);
    return x->encoding.dtype == FXQ_U8 && (x->encoding.per == FXQ_PER_TENSOR || by_row);
}

static bool suits_as_weight(const fxq_node *layer, const coded *w) {
    bool per_tensor = w->encoding.per == FXQ_PER_TENSOR;
    if (!constant_of(w->codes) || !has_byte_codes(w->encoding) ||
        !(per_tensor || w->encoding.per == FXQ_PER_CHANNEL))
        return false;
    layer_view v = layer_view_of(layer);
    if (v.output_axis && !(tensor_count(w->codes->results) && has_constant_qparams(tensors_of(*w))))
        return false;
    return per_tensor || has_one_scale_per_row(&v, w->encoding.axis);
}

static fxq_node *codes_by_row(const layer_view *v, const fxq_node *codes) {
    fxq_tensor type = type_of(codes->results);
    assert(dtypes[type.dtype].size == 1);
    type.shape[0] = v->outputs;
    type.shape[1] = v->inputs;
    constant *rows = constant_new(codes->graph->ctx, &type);
    for (int64_t o = 0; rows && o < v->outputs; o++)
        for (int64_t i = 0; i < v->inputs; i++)
            memcpy(element_address(&rows->tensor, (o * v->inputs + i) * v->taps),
                   element_address(codes->results, row_start(v, o) + i * v->column_step),
                   (size_t)v->taps);
    return graph_constant(codes->graph, codes->target, rows);
}

/* For scales or zero points along `axis`. A scalar stays one, since its bias rounds differently. */
static fxq_node *params_by_row(const layer_view *v, fxq_node *params, int axis) {
    const fxq_tensor *old = params->results;
    if (!old->rank)
        return params;
    constant *c = constant_new(params->graph->ctx, &(fxq_tensor){old->dtype, 1, {v->outputs}});
    for (int64_t o = 0; c && o < v->outputs; o++)
        element_set_real(&c->tensor, o, element_real(old, scale_of_row(v, o, axis, old->shape[0])));
    return graph_constant(params->graph, params->target, c);
}

/* Every int8 layer takes s8 codes with the outputs on axis 0. All zeros after an error. */
static coded int8_weight(const fxq_node *layer) {
    const fxq_node *d = weight_of(layer);
    d = coded_arg(d, OPERAND_INPUT).encoding.dtype == FXQ_U8 ? with_other_sign(d) : d;
    coded w = d ? coded_arg(d, OPERAND_INPUT) : (coded){0};
    layer_view v = layer_view_of(layer);
    if (!d || !v.output_axis)
        return w;
    int axis = w.encoding.axis;
    return (coded){codes_by_row(&v, w.codes), params_by_row(&v, w.scale, axis),
                   params_by_row(&v, w.zero_point, axis)};
}

static void lower_layer(fxq_node *n) {
    if (!is_call(input_of(n), &op_dequantize) || !is_call(weight_of(n), &op_dequantize))
        return;
    coded x = coded_arg(input_of(n), OPERAND_INPUT);
    coded w = coded_arg(weight_of(n), OPERAND_INPUT);
    if (!suits_as_input(n, &x) || !suits_as_weight(n, &w))
        return;
    /* The int8 op's own literals start as an epilogue that changes nothing. */
    layer_attrs a = {0};
    assert(n->op->attrs_size == 0 || n->op->attrs_size == sizeof a);
    if (n->op->attrs_size)
        a = *(const layer_attrs *)n->attrs;
    a.min = -INFINITY;
    a.max = INFINITY;
    a.qmax = UINT8_MAX;
    graph_insert_before(n->graph, n);
    coded operands[] = {x, int8_weight(n), {bias_of(n)}};
    if (!failed(n->graph->ctx))
        node_replace(n, call_coded(n->graph, n->op->layer->int8, &a, operands, 3, NULL));
}

void project_inputs(fxq_graph *g, bool only_int8) {
    if (!graph_may_call(g, &op_rnn) && !graph_may_call(g, &op_gru) && !graph_may_call(g, &op_lstm))
        return;
    EACH_NODE(n, g) {
        if (!(only_int8 ? is_int8_recurrent(n) : is_recurrent(n)) || !arg(n, RECURRENT_WEIGHT))
            continue;
        fxq_node *args[MAX_PARAMS] = {0};
        for (int i = 0; i < n->arg_count; i++)
            args[i] = i == RECURRENT_WEIGHT || i == RECURRENT_BIAS ? NULL : arg(n, i);
        graph_insert_before(g, n);
        args[RECURRENT_X] = CALL(g, &op_linear, NULL, arg(n, RECURRENT_X), arg(n, RECURRENT_WEIGHT),
                                 arg(n, RECURRENT_BIAS));
        node_replace(n, graph_call(g, n->op, n->attrs, args, n->arg_count));
    }
}

static void lower_recurrent(fxq_node *n) {
    const fxq_node *d = arg(n, RECURRENT_RECURRENCE);
    if (arg(n, RECURRENT_WEIGHT) || arg(n, RECURRENT_BIAS) || !is_stored_codes(d))
        return;
    const coded_tensor stored = tensors_of(conversion_of(d));
    const bool is_by_row = stored.encoding.per == FXQ_PER_CHANNEL && stored.encoding.axis == 0;
    if (!has_byte_codes(stored.encoding) || !(is_by_row || is_per_tensor(d)) ||
        !has_sound_qparams(stored))
        return;
    graph_insert_before(n->graph, n);
    const coded r = conversion_of(stored.encoding.dtype == FXQ_U8 ? with_other_sign(d) : d);
    fxq_node *args[MAX_PARAMS] = {arg(n, RECURRENT_X), r.codes, r.scale, r.zero_point};
    for (int i = RECURRENT_BIAS + 1; i < n->arg_count; i++)
        args[i] = arg(n, i);
    recurrent_attrs a = *(const recurrent_attrs *)n->attrs;
    a.int8 = false; /* the lowered ops have no such literal */
    if (!failed(n->graph->ctx))
        node_replace(n, graph_call(n->graph, lowered_recurrent_op(n->op), &a, args, n->arg_count));
}

void lower_layers(fxq_graph *g) {
    if (!graph_may_call(g, &op_dequantize))
        return;
    EACH_NODE(n, g) {
        if (has_int8_form(n) && !failed(g->ctx))
            lower_layer(n);
        else if (is_int8_recurrent(n) && !failed(g->ctx))
            lower_recurrent(n);
    }
}
