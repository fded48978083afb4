/* Bias correction (Nagel et al., 2019): rounding the weights shifts each output's mean, by the
 * rounding errors times the inputs' means, and the bias takes that shift back.
 *
 * A bias that is absent or exactly 0 stays so. A model may count on such a layer to turn padding
 * into exact zeros, which a normalization would otherwise blow up. */
#include "base/progress.h"
#include "quant/layers.h"
#include "quant/ranges.h"

static double mean_shift(const float *row, const float *means, int64_t length, qparams p,
                         code_range codes) {
    float sums[SUM_LANES] = {0};
    rounding r = rounding_of(p, codes);
    for (int64_t at = 0; at < length; at += SUM_LANES)
        for (int64_t i = 0, lanes = min64(SUM_LANES, length - at); i < lanes; i++)
            sums[i] += (rounded_steps(row[at + i], r) * p.scale - row[at + i]) * means[at + i];
    return sum_of_lanes(sums);
}

/* A mean within two standard errors of zero may be chance, and correcting for it adds noise. */
static double certain_mean(const tensor_stats *s, int64_t channel) {
    double mean = channel_mean(s, channel);
    double variance = channel_mean_square(s, channel) - mean * mean;
    double doubt = 4 * variance * (double)s->channels / (double)s->count;
    return mean * mean > fmax(doubt, 0) ? mean - doubt / mean : 0;
}

/* The share of a convolution's windows in which that tap reads a pixel rather than padding. Free
 * sizes are taken to be equal, and to give the average number of pixels that was seen. */
static double share_inside(const fxq_node *conv, const tensor_stats *input, int64_t tap) {
    const layer_attrs *a = conv->attrs;
    const fxq_tensor *x = arg(conv, 0)->results;
    double pixels = (double)input->count / (double)input->channels / (double)max64(input->parts, 1);
    double share = 1;
    for (int axis = x->rank - 3; axis >= 0; axis--) {
        int64_t kernel = arg(conv, 1)->results->shape[2 + axis];
        fxq_dim size = x->shape[axis + (a->channels_last ? 1 : 2)];
        size = dim_is_constant(size) ? size : llround(fmin(pow(pixels, 1.0 / (x->rank - 2)), 1e9));
        int64_t stride = a->stride.count ? a->stride.at[axis] : 1;
        int64_t step = a->dilation.count ? a->dilation.at[axis] : 1;
        fxq_dim before = a->pad_before.count ? a->pad_before.at[axis] : 0;
        fxq_dim after = a->pad_after.count ? a->pad_after.at[axis] : 0;
        before = dim_is_constant(before) ? before : (kernel - 1) * step / 2;
        after = dim_is_constant(after) ? after : (kernel - 1) * step / 2;
        int64_t windows =
            max64(floor_div(size + before + after - (kernel - 1) * step - 1, stride), 0) + 1;
        int64_t offset = tap % kernel * step - before;
        int64_t first = max64(ceil_div(max64(-offset, 0), stride), 0);
        int64_t last = min64(floor_div(size - 1 - offset, stride), windows - 1);
        share *= (double)max64(last - first + 1, 0) / (double)windows;
        tap /= kernel;
    }
    return share;
}

static void correct(fxq_node *layer, const tensor_stats *input, arena *a) {
    layer_view v = layer_view_of(layer);
    const observer_attrs *attrs = arg(layer, 1)->attrs;
    int64_t length = v.inputs * v.taps;
    chosen_ranges ranges = ranges_of_constant(a, arg(layer, 1), input);
    float *means = ARENA_NEW(a, float, length *v.groups);
    if (failed(a->ctx) || ranges.skipped)
        return;
    for (int64_t tap = 0; tap < v.taps; tap++) {
        double share = layer->op == &op_conv ? share_inside(layer, input, tap) : 1;
        for (int64_t c = 0; c < input->channels; c++)
            means[c * v.taps + tap] = (float)(certain_mean(input, c) * share);
    }
    const float *old = arg(layer, 2)->results->data;
    constant *bias = constant_new(a->ctx, &(fxq_tensor){FXQ_F32, 1, {v.outputs}});
    for (int64_t o = 0; bias && o < v.outputs; o++) {
        double shift =
            mean_shift(v.weights + o * length, means + first_input_of(&v, o) * v.taps, length,
                       observer_qparams(attrs, ranges.at[o % ranges.count]), observer_codes(attrs));
        ((float *)bias->tensor.data)[o] =
            old[o] != 0 && isfinite(shift) ? (float)(old[o] - shift) : old[o];
    }
    replace_constant(layer, 2, NULL, bias);
}

static bool rounds_rows_to_bytes(const fxq_node *weight) {
    const observer_attrs *a = weight->attrs;
    return is_observer_op(weight->op) && (a->dtype == FXQ_S8 || a->dtype == FXQ_U8) &&
           !a->dynamic && !a->group && (!a->per_channel || a->axis == 0);
}

/* Without one scale for them all, a linear layer's rows may differ so much in size that their mean
 * is like none of them. */
static bool has_like_rows(const fxq_node *layer) {
    return layer->op == &op_conv || (is_observer_op(arg(layer, 0)->op) &&
                                     !((const observer_attrs *)arg(layer, 0)->attrs)->dynamic);
}

void correct_biases(fxq_graph *g, const stats_view *seen) {
    for (fxq_node *n = g->first; n && progress_poll(g->ctx); n = node_next(n)) {
        const tensor_stats *input =
            is_layer(n) && arg(n, 2) && has_like_rows(n) && rounds_rows_to_bytes(arg(n, 1))
                ? stats_of(seen, arg(n, 0))
                : NULL;
        layer_view v = input ? layer_view_of(n) : (layer_view){0};
        arena scratch = {.ctx = g->ctx};
        if (input && input->moments && input->wishes.axis == v.axis &&
            input->channels == v.inputs * v.groups)
            correct(n, input, &scratch);
        arena_free(&scratch);
    }
    graph_insert_before(g, NULL);
}
