/* An activation's range comes from its statistics: its extremes, a moving average, or a search of
 * its histogram. A constant's comes from its values, which can also be tried at each candidate
 * range. */
#include "quant/place/ranges.h"

#include "base/progress.h"
#include "ops/layer.h"
#include "ops/recurrent.h"
#include "quant/place/search.h"

enum { ENTROPY_LEVELS = 128, CLIP_STEPS = 16 };

static value_range scaled(value_range r, int exponent) {
    return (value_range){ldexpf(r.min, exponent), ldexpf(r.max, exponent)};
}

/* Runs the observer's search on the histogram. The searches work in units of one bin, where nothing
 * overflows. Entropy needs bins that lie evenly about zero, merged in twos if there are too many,
 * and a symmetric percentile needs bins of magnitudes. */
static value_range search(const observer_attrs *a, const tensor_stats *s) {
    bin_layout bins = bins_for(s->range);
    int end = bins.first + bins.count;
    int reach = (int)max64(-bins.first, end);
    bool magnitudes = a->method == RANGE_PERCENTILE && a->symmetric;
    int merged = a->method == RANGE_ENTROPY && 2 * reach > HISTOGRAM_BINS ? 2 : 1;
    int half = (int)ceil_div(reach, merged);
    int first = a->method == RANGE_ENTROPY ? -half : magnitudes ? 0 : bins.first;
    int count = a->method == RANGE_ENTROPY ? 2 * half : magnitudes ? reach : bins.count;
    int exponent = bins.exponent + merged - 1;
    bin_counts h = {{(float)first, (float)(first + count)}, scaled(s->range, -exponent), count};
    for (int bin = bins.first; bin < end; bin++) {
        int64_t place = magnitudes && bin < 0 ? -1 - bin : floor_div(bin, merged);
        h.at[place - first] += (double)s->histogram->counts[bin - bins.first];
    }
    if (a->method == RANGE_PERCENTILE)
        h.at[-first] += (double)s->histogram->zeros;
    value_range found = a->method == RANGE_MSE ? search_l2(&h)
                        : a->method == RANGE_ENTROPY
                            ? search_entropy(&h, ENTROPY_LEVELS)
                            : search_percentile(&h, a->percentile, magnitudes);
    found = scaled(found, exponent);
    found = (value_range){fmaxf(found.min, s->range.min), fminf(found.max, s->range.max)};
    return found.min < found.max ? found : s->range;
}

/* The one range that the observer chooses for a whole tensor. */
static value_range whole_range(const fxq_node *observer, const tensor_stats *s) {
    const observer_attrs *a = observer->attrs;
    const fxq_observer_def *custom = observer->op->detail;
    value_range range = s->range;
    if (s->factors || range.min > range.max)
        return range;
    if (!custom)
        return a->method == RANGE_MINMAX || range.min == range.max ? range
               : a->method == RANGE_MOVING_AVERAGE                 ? s->averages[0]
                                                                   : search(a, s);
    custom->choose(custom->user, s->state, &range.min, &range.max);
    if (!(range.min <= range.max && isfinite(range.min) && isfinite(range.max)))
        error_set(observer->graph->ctx, FXQ_ERROR_INVALID, "'%s' chose the range %g to %g",
                  observer->op->name, range.min, range.max);
    return range;
}

static bool has_channels_of(const tensor_stats *seen, const fxq_node *value, int64_t axis) {
    fxq_dim channels = value->results->shape[axis];
    return seen->wishes.axis == axis &&
           (!seen->calls || !dim_is_constant(channels) || seen->channels == channels);
}

bool check_serves(const tensor_stats *seen, const fxq_node *observer, const fxq_node *value) {
    const observer_attrs *a = observer->attrs;
    fxq_context *ctx = observer->graph->ctx;
    if (!seen)
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "the observer of %%%s saw no finite value: it has no statistics of this model",
                    through_observers(value)->name);
    stats_wishes need = {-1};
    wish_for(&need, observer->op, a);
    const stats_wishes *has = &seen->wishes;
    const char *lack =
        a->per_channel && !has_channels_of(seen, value, a->axis) ? "channels along that axis"
        : seen->factors                                          ? NULL
        : need.histogram && !has->histogram                      ? "a histogram"
        : need.average && (!has->average || has->averaging_constant != need.averaging_constant)
            ? "a moving average with that constant"
        : need.custom && (!has->custom || strcmp(has->custom, need.custom) != 0 ||
                          has->state_bytes != need.state_bytes)
            ? "that observer's state"
            : NULL;
    if (a->per_channel && (need.histogram || need.custom))
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                    "only minmax and moving-average can observe an activation by channel");
    return !lack || FAIL(ctx, FXQ_ERROR_INVALID,
                         "the statistics do not have %s for '%s'; calibrate this model with "
                         "these settings",
                         lack, node_label(through_observers(value)));
}

chosen_ranges ranges_from_stats(arena *a, const fxq_node *observer, const tensor_stats *seen) {
    const observer_attrs *attrs = observer->attrs;
    bool averaged = attrs->method == RANGE_MOVING_AVERAGE && !seen->factors;
    chosen_ranges chosen = {attrs->per_channel ? max64(seen->channels, 1) : 1};
    chosen.at = ARENA_NEW(a, value_range, chosen.count);
    for (int64_t c = 0; chosen.at && c < chosen.count; c++)
        chosen.at[c] = !attrs->per_channel || !seen->channels ? whole_range(observer, seen)
                       : averaged                             ? seen->averages[1 + c]
                                  : (value_range){seen->low[c], seen->high[c]};
    return chosen;
}

/* The squared error of quantizing `x` to that range, with each value weighed by its importance. */
static double rounding_error(const observer_attrs *a, value_range range, const float *x,
                             int64_t count, const float *importance) {
    qparams p = observer_qparams(a, range);
    rounding r = rounding_of(p, code_range_of(observer_encoding(a)));
    float sums[SUM_LANES] = {0};
    for (int64_t at = 0; at < count; at += SUM_LANES) {
        for (int64_t i = 0, lanes = min64(SUM_LANES, count - at); i < lanes; i++) {
            float error = x[at + i] * r.reciprocal - rounded_steps(x[at + i], r);
            sums[i] += error * error * importance[at + i];
        }
    }
    return sum_of_lanes(sums) * p.scale * p.scale;
}

/* A weight's values are all at hand, so the error itself can be tried at each of a few ranges. */
static value_range least_error_range(const observer_attrs *a, value_range full, const float *x,
                                     int64_t count, const float *importance) {
    value_range best = full;
    double least = INFINITY;
    if (!has_byte_codes(observer_encoding(a)))
        return full; /* wider codes gain nothing from clipping */
    float last_scale = 0;
    for (int step = 0; step < CLIP_STEPS; step++) {
        float share = 1 - (float)(step * step) / (4 * CLIP_STEPS * CLIP_STEPS);
        value_range range = {full.min * share, full.max * share};
        float scale = observer_qparams(a, range).scale;
        if (a->power_of_two && a->symmetric && scale == last_scale)
            continue;
        last_scale = scale;
        double error = rounding_error(a, range, x, count, importance);
        if (error < least) {
            least = error;
            best = range;
        }
    }
    return best;
}

/* For each element of a row of the weight: the mean square of the input that it multiplies, as a
 * share of the largest. All ones if the statistics do not tell. */
static float *importance_of(arena *a, const fxq_tensor *weight, int64_t count,
                            const tensor_stats *input) {
    float *importance = ARENA_NEW(a, float, count);
    bool known = input && input->moments && weight->rank > 1 && input->channels == weight->shape[1];
    int64_t taps = shape_product(weight, 2, weight->rank);
    double largest = 0;
    for (int64_t c = 0; known && c < input->channels; c++)
        largest = fmax(largest, channel_mean_square(input, c));
    for (int64_t i = 0; importance && i < count; i++)
        importance[i] =
            known && largest > 0
                ? (float)(channel_mean_square(input, i / taps % input->channels) / largest)
                : 1;
    return importance;
}

/* The range for one channel of a constant. With `importance`, it is the one of least error. */
static value_range range_of_values(const fxq_node *observer, const float *x, int64_t count,
                                   const float *importance, int64_t *skipped) {
    const observer_attrs *a = observer->attrs;
    value_range extremes = EMPTY_RANGE;
    if (!observer->op->detail && (importance || a->method == RANGE_MINMAX)) {
        *skipped += range_include(&extremes, x, count);
        return importance ? least_error_range(a, extremes, x, count, importance) : extremes;
    }
    arena scratch = {.ctx = observer->graph->ctx};
    tensor_stats seen = stats_empty((stats_wishes){-1});
    wish_for(&seen.wishes, observer->op, a);
    seen.wishes.axis = -1;
    stats_observe(&seen, &(stats_scratch){&scratch}, &(fxq_tensor){FXQ_F32, 1, {count}, (void *)x},
                  0);
    *skipped += seen.skipped;
    value_range range = failed(scratch.ctx) ? EMPTY_RANGE : whole_range(observer, &seen);
    arena_free(&scratch);
    return range;
}

/* Without VNNI, fast kernels add the products of two neighbouring weights in 16 bits, which hold
 * them only if the two codes add up to at most 128. So the range is widened to hold each such sum.
 * Neighbours are in the kernels' order: by tap, and then by input channel. */
static void include_pair_sums(value_range *range, const layer_view *v, int64_t filter,
                              float *room) {
    const float *w = v->weights + row_start(v, filter);
    bool is_ordered = v->column_step == 1;
    for (int64_t tap = 0; tap < v->taps && !is_ordered; tap++)
        for (int64_t i = 0; i < v->inputs; i++)
            room[tap * v->inputs + i] = w[i * v->column_step + tap];
    const float *ordered = is_ordered ? w : room;
    float *sums = room + row_length(v);
    for (int64_t pair = 0; pair < row_length(v) / 2; pair++)
        sums[pair] = ordered[2 * pair] + ordered[2 * pair + 1];
    range_include(range, sums, row_length(v) / 2);
}

/* The weight as a layer sees it that adds its products in pairs, or zeros if there is none.
 * Depthwise kernels and layers that compute in float add no pairs. */
static layer_view view_for_pairs(const fxq_node *observer) {
    const observer_attrs *a = observer->attrs;
    const fxq_tensor *t = through_observers(observer)->results;
    EACH_USE(u, observer) {
        if (is_int8_recurrent(u->user) && t->rank == 2 && (!a->per_channel || a->axis == 0))
            return (layer_view){t->data, t->shape[0], t->shape[1], 1, 1, .column_step = 1};
        if (!is_layer_weight(u) || !has_int8_form(u->user) ||
            !is_observer_op(input_of(u->user)->op))
            continue;
        layer_view v = layer_view_of(u->user);
        if ((!reads_windows(u->user) || !is_depthwise(&v)) &&
            (!a->per_channel || has_one_scale_per_row(&v, a->axis)))
            return v;
    }
    return (layer_view){0};
}

/* Whether a layer reads the observed weight with its input channels on axis 0. */
static bool has_inputs_first(const fxq_node *observer) {
    return observer->uses && is_layer_weight(observer->uses) &&
           observer->uses->user->op->layer->output_axis;
}

chosen_ranges ranges_of_constant(arena *a, const fxq_node *observer, const tensor_stats *input) {
    const observer_attrs *attrs = observer->attrs;
    const fxq_tensor *t = through_observers(observer)->results;
    int axis = attrs->per_channel ? (int)attrs->axis : -1;
    chosen_ranges chosen = {axis < 0 ? 1 : max64(t->shape[axis], 1)};
    chosen.at = ARENA_NEW(a, value_range, chosen.count);
    arena scratch = {.ctx = a->ctx};
    int64_t count = tensor_count(t) / chosen.count;
    int64_t inner = shape_product(t, axis + 1, t->rank);
    float *gathered = axis > 0 ? ARENA_NEW(&scratch, float, count) : NULL;
    const float *importance =
        attrs->method == RANGE_MSE && !observer->op->detail
            ? importance_of(&scratch, t, count,
                            axis > 0 || has_inputs_first(observer) ? NULL : input)
            : NULL;
    for (int64_t c = 0; c < chosen.count && progress_poll(a->ctx); c++) {
        const float *first = (const float *)t->data + c * inner;
        for (int64_t i = 0; gathered && i < count; i++)
            gathered[i] = first[i / inner * inner * chosen.count + i % inner];
        chosen.at[c] = range_of_values(observer, gathered ? gathered : first, count, importance,
                                       &chosen.skipped);
    }
    layer_view v = attrs->paired ? view_for_pairs(observer) : (layer_view){0};
    float *room = v.weights ? ARENA_NEW(&scratch, float, 2 * row_length(&v)) : NULL;
    for (int64_t row = 0; room && row < v.outputs && !failed(a->ctx); row++)
        include_pair_sums(&chosen.at[scale_of_row(&v, row, axis, chosen.count)], &v, row, room);
    arena_free(&scratch);
    return chosen;
}
