/* Bias correction (Nagel et al., 2019): rounding the weights shifts each output's mean, by the
 * rounding errors times the inputs' means, and the bias takes that shift back.
 *
 * A bias that is absent or exactly 0 stays so. A model may count on such a layer to turn padding
 * into exact zeros, which a normalization would otherwise blow up. */
#include "base/progress.h"
#include "quant/improve/layers.h"
#include "quant/place/ranges.h"

#include <assert.h>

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

/* The mean of the input that each element of a row multiplies, for one row of each group. */
static float *means_by_element(arena *a, const fxq_node *layer, const tensor_stats *input) {
    layer_view v = layer_view_of(layer);
    assert(input->channels == v.inputs * v.groups);
    float *means = ARENA_NEW(a, float, input->channels *v.taps);
    const fxq_tensor *in[MAX_PARAMS];
    op_call call = node_call(layer, in, layer->results);
    double pixels = (double)input->count / (double)input->channels / (double)max64(input->parts, 1);
    for (int64_t tap = 0; means && tap < v.taps; tap++) {
        const layer_def *def = layer->op->layer;
        double share = def->tap_share ? def->tap_share(&call, pixels, tap) : 1;
        for (int64_t c = 0; c < input->channels; c++)
            means[c * v.taps + tap] = (float)(certain_mean(input, c) * share);
    }
    return means;
}

static void correct(fxq_node *layer, const tensor_stats *input, arena *a) {
    layer_view v = layer_view_of(layer);
    const observer_attrs *attrs = weight_of(layer)->attrs;
    chosen_ranges ranges = ranges_of_constant(a, weight_of(layer), input);
    const float *means = means_by_element(a, layer, input);
    float *room = ARENA_NEW(a, float, row_length(&v));
    if (failed(a->ctx) || ranges.skipped)
        return;
    const float *old = bias_of(layer)->results->data;
    constant *bias = constant_new(a->ctx, &(fxq_tensor){FXQ_F32, 1, {v.outputs}});
    for (int64_t o = 0; bias && o < v.outputs; o++) {
        value_range range = ranges.at[scale_of_row(&v, o, attrs->axis, ranges.count)];
        double shift = mean_shift(layer_row(&v, o, room), means + first_input_of(&v, o) * v.taps,
                                  row_length(&v), observer_qparams(attrs, range),
                                  code_range_of(observer_encoding(attrs)));
        ((float *)bias->tensor.data)[o] =
            old[o] != 0 && isfinite(shift) ? (float)(old[o] - shift) : old[o];
    }
    replace_constant(layer, layer->op->layer->bias, NULL, bias);
}

/* Whether the weight's observer gives 8-bit codes, with scales that are known now. */
static bool rounds_rows_to_bytes(const fxq_node *layer) {
    const observer_attrs *a = weight_of(layer)->attrs;
    layer_view v = layer_view_of(layer);
    return is_observer_op(weight_of(layer)->op) && has_byte_codes(encoding_of_type(a->dtype)) &&
           !a->dynamic && !a->group && (!a->per_channel || has_one_scale_per_row(&v, a->axis));
}

/* Whether the input's mean is typical of it. Rows of tokens or features that need not fit one
 * static scale may differ so much in size that their mean is like none of them. */
static bool has_typical_mean(const fxq_node *layer) {
    const fxq_node *x = input_of(layer);
    return reads_windows(layer) ||
           (is_observer_op(x->op) && !((const observer_attrs *)x->attrs)->dynamic);
}

void correct_biases(fxq_graph *g, const stats_view *seen) {
    for (fxq_node *n = g->first; n && progress_poll(g->ctx); n = node_next(n)) {
        const tensor_stats *input =
            is_layer(n) && bias_of(n) && has_typical_mean(n) && rounds_rows_to_bytes(n)
                ? stats_of(seen, input_of(n))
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
