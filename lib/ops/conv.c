/* Convolutions. */
#include "ops/lowered.h"

#include "base/arith.h"
#include "base/maths/doubles.h"
#include "ops/chains.h"

#include <math.h>

int64_t weights_per_output(const fxq_tensor *weight) {
    return shape_product(weight, 1, weight->rank);
}

bool infer_conv_with(const op_call *c, int weight, int bias) {
    const layer_attrs *a = c->attrs;
    const fxq_tensor *w = c->in[weight];
    int axis = channel_axis(a, c->in[0]->rank);
    if (w->rank != c->in[0]->rank)
        return REFUSE(c, "`weight` must have as many axes as `x`");
    if (a->groups < 1 || (dim_is_constant(w->shape[0]) && w->shape[0] % a->groups))
        return REFUSE(c, "`groups` must divide the number of filters");
    if (!dims_may_equal(c->dims, c->in[0]->shape[axis], dim_mul(c->dims, w->shape[1], a->groups)))
        return REFUSE(c, "`x` does not have the channels that `weight` and `groups` call for");
    if (!infer_window(c, w->shape + 2, w->rank - 2))
        return false;
    c->out->shape[axis] = w->shape[0];
    return check_vector(c, bias, w->shape[0]);
}

static bool infer_conv(const op_call *c) {
    return infer_conv_with(c, 1, 2);
}

static int64_t conv_macs(const op_call *c) {
    return weights_per_output(c->in[1]);
}

layer_axes window_layer_axes(const fxq_op *op, const void *attrs, int rank) {
    (void)op;
    return (layer_axes){channel_axis(attrs, rank), ((const layer_attrs *)attrs)->groups};
}

/* One spatial axis of a convolution, with guesses in place of free sizes. */
typedef struct guessed_axis {
    int64_t size, kernel, stride, dilation, before, after;
} guessed_axis;

/* Free spatial sizes are taken to be equal and to multiply to `pixels`, and free padding to be half
 * a window. */
static guessed_axis guess_axis(const op_call *c, int axis, double pixels) {
    const layer_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    guessed_axis g = {x->shape[axis + (a->channels_last ? 1 : 2)],
                      c->in[1]->shape[2 + axis],
                      a->stride.count ? a->stride.at[axis] : 1,
                      a->dilation.count ? a->dilation.at[axis] : 1,
                      a->pad_before.count ? a->pad_before.at[axis] : 0,
                      a->pad_after.count ? a->pad_after.at[axis] : 0};
    if (!dim_is_constant(g.size))
        g.size = llround(fmin(double_pow(pixels, 1.0 / (x->rank - 2)), 1e9));
    g.before = dim_is_constant(g.before) ? g.before : (g.kernel - 1) * g.dilation / 2;
    g.after = dim_is_constant(g.after) ? g.after : (g.kernel - 1) * g.dilation / 2;
    return g;
}

/* How many of the first `windows` windows have tap `index` within `size` pixels. */
static int64_t windows_inside(guessed_axis g, int64_t index, int64_t windows, int64_t size) {
    int64_t offset = index * g.dilation - g.before;
    int64_t first = ceil_div(max64(-offset, 0), g.stride);
    int64_t last = min64(floor_div(size - 1 - offset, g.stride), windows - 1);
    return max64(last - first + 1, 0);
}

static double conv_tap_share(const op_call *c, double pixels, int64_t index) {
    double share = 1;
    for (int axis = c->out->rank - 3; axis >= 0; axis--) {
        guessed_axis g = guess_axis(c, axis, pixels);
        int64_t room = g.size + g.before + g.after - (g.kernel - 1) * g.dilation - 1;
        int64_t windows = max64(floor_div(room, g.stride), 0) + 1;
        share *= (double)windows_inside(g, index % g.kernel, windows, g.size) / (double)windows;
        index /= g.kernel;
    }
    return share;
}

const fxq_op op_conv = {
    .name = "conv",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}, {"weight", T_F32}, {"bias", T_F32, .optional = true}),
    ATTRS(layer_attrs, CONV_FIELDS),
    .infer = infer_conv,
    .eval = eval_conv,
    .macs_per_element = conv_macs,
    .layer = &(const layer_def){0, 1, 2, .axes = window_layer_axes, .tap_share = conv_tap_share,
                                .int8 = &op_qconv},
};

static bool infer_conv_transpose(const op_call *c) {
    const layer_attrs *a = c->attrs;
    const fxq_tensor *w = c->in[1];
    int axis = channel_axis(a, c->in[0]->rank);
    if (w->rank != c->in[0]->rank || !dims_may_equal(c->dims, c->in[0]->shape[axis], w->shape[0]))
        return REFUSE(
            c, "`weight` must be [inputs, filters, ...], with the channels of `x` as inputs");
    if (a->groups < 1 || (dim_is_constant(w->shape[0]) && w->shape[0] % a->groups))
        return REFUSE(c, "`groups` must divide the number of channels");
    if (!infer_window(c, w->shape + 2, w->rank - 2))
        return false;
    c->out->shape[axis] = dim_mul(c->dims, w->shape[1], a->groups);
    return check_vector(c, 2, c->out->shape[axis]);
}

int64_t conv_transpose_macs(const op_call *c) {
    const fxq_tensor *weight = coded_operand(c, OPERAND_WEIGHT).codes;
    window w = window_of(c, weight);
    double each_input = (double)tensor_count(weight) / (double)max64(w.out_channels, 1);
    return (int64_t)fmin(round(each_input * (double)w.in_pixels / (double)w.out_pixels), MAX_BYTES);
}

/* Each input pixel has a window in the result. */
static double transposed_tap_share(const op_call *c, double pixels, int64_t index) {
    double share = 1;
    for (int axis = c->out->rank - 3; axis >= 0; axis--) {
        guessed_axis g = guess_axis(c, axis, pixels);
        int64_t uncut = (g.size - 1) * g.stride + (g.kernel - 1) * g.dilation + 1;
        int64_t results = max64(uncut - g.before - g.after, 1);
        share *= (double)windows_inside(g, index % g.kernel, g.size, results) / (double)results;
        index /= g.kernel;
    }
    return share;
}

const fxq_op op_conv_transpose = {
    .name = "conv_transpose",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}, {"weight", T_F32}, {"bias", T_F32, .optional = true}),
    ATTRS(layer_attrs, CONV_FIELDS),
    .infer = infer_conv_transpose,
    .eval = eval_conv_transpose,
    .macs_per_element = conv_transpose_macs,
    .layer = &(const layer_def){0, 1, 2, .output_axis = 1, .axes = window_layer_axes,
                                .tap_share = transposed_tap_share, .int8 = &op_qconv_transpose},
};
