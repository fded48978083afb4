/* Reading a call of any layer op through its descriptor (`layer_def`, in ir/op/op.h), so that a
 * pass need not know which op it has. */
#ifndef FXQ_OPS_LAYER_H
#define FXQ_OPS_LAYER_H

#include "ops/operand.h"

/* Whether the node calls a layer op that passes may still change: one that is not lowered. Its
 * weight and bias need not be constants. */
static inline bool calls_layer(const fxq_node *n) {
    return n && n->op && n->op->layer && !n->op->layer->is_lowered;
}

/* The argument at a position from the op's descriptor. */
static inline fxq_node *layer_arg(const fxq_node *layer, int position) {
    return layer->op->layer->is_lowered ? coded_arg(layer, position).codes : arg(layer, position);
}

static inline fxq_node *input_of(const fxq_node *layer) {
    return layer_arg(layer, layer->op->layer->input);
}

static inline fxq_node *weight_of(const fxq_node *layer) {
    return layer_arg(layer, layer->op->layer->weight);
}

/* NULL if the op or this call has no bias. */
static inline fxq_node *bias_of(const fxq_node *layer) {
    return layer->op->layer->bias == NO_BIAS ? NULL : layer_arg(layer, layer->op->layer->bias);
}

/* Whether lowering can turn the node into an int8 layer, given codes. */
static inline bool has_int8_form(const fxq_node *n) {
    return calls_layer(n) && n->op->layer->int8;
}

static inline bool is_int8_layer(const fxq_node *n) {
    return n->op && n->op->layer && weight_of(n)->results->dtype != FXQ_F32;
}

static inline bool is_layer_input(const use *u) {
    return calls_layer(u->user) && u == &u->user->args[u->user->op->layer->input];
}

static inline bool is_layer_weight(const use *u) {
    return calls_layer(u->user) && u == &u->user->args[u->user->op->layer->weight];
}

/* Whether the layer reads images or sequences, as a convolution does, rather than separate rows. */
bool reads_windows(const fxq_node *layer);
/* The axis of the channels, in the layer's input and in its result. */
int layer_channel_axis(const fxq_node *layer);

/* A layer's weight as a matrix. It has a *row* for each output channel, and a *column* for each
 * input channel of that output's group. Each entry has `taps` consecutive elements, one for each
 * position of the window. */
typedef struct layer_view {
    const float *weights; /* NULL unless the weight is an f32 constant, observed or not */
    int64_t outputs, inputs, taps, groups; /* `inputs` counts those of one group */
    int axis;                              /* as layer_channel_axis() gives it */
    int output_axis;                       /* of the weight */
    int64_t column_step;                   /* in elements, from one entry of a row to the next */
} layer_view;

/* The weight's sizes must be constants. */
layer_view layer_view_of(const fxq_node *layer);

/* The input channel that column 0 of this row multiplies. */
static inline int64_t first_input_of(const layer_view *v, int64_t output) {
    return output / (v->outputs / v->groups) * v->inputs;
}

/* The index in the weight of the row's first element. */
static inline int64_t row_start(const layer_view *v, int64_t output) {
    int64_t per_group = v->outputs / v->groups;
    return v->taps * (v->output_axis ? first_input_of(v, output) * per_group + output % per_group
                                     : output * v->inputs);
}

static inline int64_t row_length(const layer_view *v) {
    return v->inputs * v->taps;
}

/* A row's elements side by side: in place if they lie so, or else copied to `room`, which must hold
 * row_length() floats. */
const float *layer_row(const layer_view *v, int64_t output, float *room);

/* Whether each output channel reads one input channel, and no other output reads that. */
static inline bool is_depthwise(const layer_view *v) {
    return v->inputs == 1 && v->outputs == v->groups;
}

/* Whether each row lies under a single scale, when the weight has scales along that axis. */
static inline bool has_one_scale_per_row(const layer_view *v, int64_t scale_axis) {
    return scale_axis == v->output_axis || (scale_axis == 0 && v->inputs == 1);
}

/* Which of the `count` scales along `scale_axis` serves that row. */
int64_t scale_of_row(const layer_view *v, int64_t output, int64_t scale_axis, int64_t count);

/* A new call, at the graph's insertion point, that computes `n` plus a bias vector, which may be
 * NULL. `n` is a layer without a bias, or a matmul by one matrix, which becomes a linear layer. */
fxq_node *as_layer_with_bias(const fxq_node *n, fxq_node *bias);

#endif
