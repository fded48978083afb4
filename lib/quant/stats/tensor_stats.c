#include "quant/stats/tensor_stats.h"

void wish_for(stats_wishes *wishes, const fxq_op *op, const observer_attrs *a) {
    const fxq_observer_def *custom = op->detail;
    if (!observer_is_integer(a) || a->dynamic || a->scale != 0)
        return;
    if (a->per_channel && wishes->axis != a->axis) {
        wishes->axis = (int)a->axis;
        wishes->moments = MOMENTS_NONE;
    }
    if (custom) {
        wishes->custom = op->name;
        wishes->state_bytes = custom->state_bytes;
    } else if (a->method == RANGE_MOVING_AVERAGE) {
        wishes->average = true;
        wishes->averaging_constant = a->averaging_constant;
    } else if (a->method != RANGE_MINMAX) {
        wishes->histogram = true;
    }
}

const fxq_observer_def *custom_observer(fxq_context *ctx, const stats_wishes *wishes) {
    const fxq_op *op = op_find(ctx, wishes->custom);
    const fxq_observer_def *def = is_observer_op(op) ? op->detail : NULL;
    if (def && def->state_bytes == wishes->state_bytes)
        return def;
    error_set(ctx, FXQ_ERROR_INVALID, "the statistics need the observer '%s' to be registered",
              wishes->custom);
    return NULL;
}

static void clear_ranges(float *low, float *high, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        low[i] = INFINITY;
        high[i] = -INFINITY;
    }
}

bool stats_reserve(tensor_stats *s, arena *a, int64_t channels) {
    const stats_wishes *w = &s->wishes;
    channels = w->axis < 0 ? 0 : channels;
    if (s->calls)
        return s->channels == channels ||
               FAIL(a->ctx, FXQ_ERROR_INVALID, "an observer saw %lld channels and then %lld",
                    (long long)s->channels, (long long)channels);
    s->channels = channels;
    s->low = channels ? ARENA_NEW(a, float, 2 * channels) : NULL;
    s->moments = w->moments && channels ? ARENA_NEW(a, moments, channels) : NULL;
    s->levelled = s->moments && w->levelled ? ARENA_NEW(a, moments, channels) : NULL;
    s->histogram = w->histogram ? ARENA_NEW(a, histogram, 1) : NULL;
    s->averages = w->average ? ARENA_NEW(a, value_range, 1 + channels) : NULL;
    s->state = w->custom ? arena_alloc(a, 1, (size_t)max64((int64_t)w->state_bytes, 64)) : NULL;
    if (failed(a->ctx))
        return false;
    s->high = channels ? s->low + channels : NULL;
    clear_ranges(s->low, s->high, channels);
    for (int64_t i = 0; s->averages && i <= channels; i++)
        s->averages[i] = EMPTY_RANGE;
    return true;
}

static bool reserve_scratch(stats_scratch *s, int64_t channels) {
    if (channels > s->channels) {
        s->channels = max64(channels, 2 * s->channels);
        s->low = ARENA_NEW(s->arena, float, s->channels);
        s->high = ARENA_NEW(s->arena, float, s->channels);
        s->sums = ARENA_NEW(s->arena, double, s->channels);
        s->squares = ARENA_NEW(s->arena, double, s->channels);
    }
    return !failed(s->arena->ctx);
}

/* A tensor seen as [outer, channels, inner]. */
typedef struct channel_view {
    const float *data;
    int64_t outer, channels, inner;
} channel_view;

static int64_t find_channel_ranges(channel_view v, float *low, float *high) {
    int64_t skipped = 0;
    clear_ranges(low, high, v.channels);
    for (int64_t row = 0; row < v.outer && v.inner == 1; row++)
        skipped += ranges_include(low, high, v.data + row * v.channels, v.channels);
    for (int64_t run = 0; run < v.outer * v.channels && v.inner > 1; run++) {
        value_range range = {low[run % v.channels], high[run % v.channels]};
        skipped += range_include(&range, v.data + run * v.inner, v.inner);
        low[run % v.channels] = range.min;
        high[run % v.channels] = range.max;
    }
    return skipped;
}

static double finite_or_zero(float value, bool all_finite) {
    return all_finite || isfinite(value) ? value : 0;
}

static void sum_part(channel_view v, bool all_finite, double *restrict sums,
                     double *restrict squares) {
    memset(sums, 0, (size_t)v.channels * sizeof *sums);
    memset(squares, 0, (size_t)v.channels * sizeof *squares);
    for (int64_t row = 0; row < v.outer; row++) {
        for (int64_t i = 0; i < v.inner; i++) {
            const float *x = v.data + row * v.channels * v.inner + i;
            for (int64_t c = 0; c < v.channels; c++) {
                double value = finite_or_zero(x[c * v.inner], all_finite);
                sums[c] += value;
                squares[c] += value * value;
            }
        }
    }
}

/* `scratch` holds one row's values and squares. */
static void add_levelled(tensor_stats *s, const stats_scratch *scratch) {
    double total = 0;
    for (int64_t c = 0; c < s->channels; c++)
        total += scratch->squares[c];
    double factor = total > 0 ? 1 / sqrt(total) : 0;
    for (int64_t c = 0; c < s->channels; c++) {
        steady_add(&s->levelled[c].sum, scratch->sums[c] * factor);
        steady_add(&s->levelled[c].squares, scratch->squares[c] * factor * factor);
    }
}

static void merge_moments(moments *into, const moments *from, int64_t channels) {
    for (int64_t c = 0; into && c < channels; c++) {
        steady_merge(&into[c].sum, from[c].sum);
        steady_merge(&into[c].squares, from[c].squares);
    }
}

static void add_moments(tensor_stats *s, stats_scratch *scratch, channel_view v, int64_t parts,
                        bool all_finite) {
    v.outer /= parts;
    s->parts += parts;
    for (int64_t part = 0; part < parts; part++, v.data += v.outer * v.channels * v.inner) {
        sum_part(v, all_finite, scratch->sums, scratch->squares);
        for (int64_t c = 0; c < v.channels; c++) {
            steady_add(&s->moments[c].sum, scratch->sums[c]);
            steady_add(&s->moments[c].squares, scratch->squares[c]);
        }
        if (s->levelled)
            add_levelled(s, scratch);
    }
}

static float moved_towards(float from, float to, float averaging) {
    float moved = from + averaging * (to - from);
    return isfinite(moved) ? moved : (float)(from + averaging * ((double)to - from));
}

static void move_average(value_range *average, value_range seen, float averaging) {
    if (seen.min <= seen.max)
        *average = average->min > average->max
                       ? seen
                       : (value_range){moved_towards(average->min, seen.min, averaging),
                                       moved_towards(average->max, seen.max, averaging)};
}

static void widen(tensor_stats *s, value_range range) {
    value_range old = s->range;
    s->range = range_union(old, range);
    if (s->histogram && old.min <= old.max)
        histogram_merge(s->histogram, bins_for(s->range), s->histogram, bins_for(old));
}

static void widen_channels(tensor_stats *s, const float *low, const float *high) {
    for (int64_t c = 0; c < s->channels; c++) {
        s->low[c] = low[c] < s->low[c] ? low[c] : s->low[c];
        s->high[c] = high[c] > s->high[c] ? high[c] : s->high[c];
    }
}

static void show_to_custom(tensor_stats *s, fxq_context *ctx, const float *x, int64_t count) {
    const fxq_observer_def *def = custom_observer(ctx, &s->wishes);
    for (int64_t start = 0, end = 0; def && def->observe && start < count; start = ++end) {
        while (end < count && isfinite(x[end]))
            end++;
        if (end > start)
            def->observe(def->user, s->state, x + start, end - start);
    }
}

value_range stats_observe(tensor_stats *s, stats_scratch *scratch, const fxq_tensor *values,
                          int axis) {
    int64_t count = tensor_count(values);
    int64_t channels = s->wishes.axis < 0 ? 0 : values->shape[axis];
    if (count == 0 || !stats_reserve(s, scratch->arena, channels) ||
        !reserve_scratch(scratch, channels))
        return EMPTY_RANGE;
    value_range range = EMPTY_RANGE;
    int64_t skipped = channels ? 0 : range_include(&range, values->data, count);
    if (channels) {
        channel_view v = {values->data, shape_product(values, 0, axis), channels,
                          shape_product(values, axis + 1, values->rank)};
        skipped = find_channel_ranges(v, scratch->low, scratch->high);
        widen_channels(s, scratch->low, scratch->high);
        if (s->moments)
            add_moments(s, scratch, v,
                        s->wishes.moments == MOMENTS_BY_ROW ? v.outer : values->shape[0], !skipped);
    }
    for (int64_t c = 0; c < channels; c++) {
        value_range channel = {scratch->low[c], scratch->high[c]};
        range = range_union(range, channel);
        if (s->averages)
            move_average(&s->averages[1 + c], channel, s->wishes.averaging_constant);
    }
    widen(s, range);
    if (s->averages)
        move_average(s->averages, range, s->wishes.averaging_constant);
    if (s->histogram)
        histogram_count(s->histogram, bins_for(s->range), values->data, count, scratch->threads);
    if (s->state)
        show_to_custom(s, scratch->arena->ctx, values->data, count);
    s->calls++;
    s->count += count;
    s->skipped += skipped;
    return range;
}

void stats_merge(tensor_stats *into, arena *a, const tensor_stats *from, bool shards) {
    if (into->count + from->count > MOST_COUNT)
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "the statistics count over 2^56 values");
    if (failed(a->ctx) || !from->calls || !stats_reserve(into, a, from->channels))
        return;
    widen(into, from->range);
    widen_channels(into, from->low, from->high);
    merge_moments(into->moments, from->moments, into->channels);
    merge_moments(into->levelled, from->levelled, into->channels);
    if (into->histogram)
        histogram_merge(into->histogram, bins_for(into->range), from->histogram,
                        bins_for(from->range));
    float weight = (float)from->calls / (float)(into->calls + from->calls);
    for (int64_t i = 0; into->averages && i <= into->channels; i++) {
        if (shards)
            move_average(&into->averages[i], from->averages[i], weight);
        else
            into->averages[i] = range_union(into->averages[i], from->averages[i]);
    }
    const fxq_observer_def *def = into->state ? custom_observer(a->ctx, &into->wishes) : NULL;
    if (def && !into->calls)
        memcpy(into->state, from->state, def->state_bytes);
    else if (def && def->merge)
        def->merge(def->user, into->state, from->state);
    if (shards)
        loudness_merge(&into->loudness, &from->loudness);
    into->calls += from->calls;
    into->parts += from->parts;
    into->count += from->count;
    into->skipped += from->skipped;
}

tensor_stats *stats_rescaled(arena *a, const tensor_stats *s, const float *factors) {
    tensor_stats *r = ARENA_NEW(a, tensor_stats, 1);
    float *arrays = ARENA_NEW(a, float, 3 * s->channels);
    if (!r || !arrays)
        return NULL;
    *r = (tensor_stats){{s->wishes.axis, s->wishes.moments},
                        EMPTY_RANGE,
                        s->calls,
                        s->count,
                        s->skipped,
                        s->parts,
                        s->channels,
                        arrays,
                        arrays + s->channels,
                        s->moments,
                        .levelled = s->levelled,
                        .factors = arrays + 2 * s->channels};
    for (int64_t c = 0; c < s->channels; c++) {
        r->low[c] = s->low[c] * factors[c];
        r->high[c] = s->high[c] * factors[c];
        arrays[2 * s->channels + c] = factors[c] * (s->factors ? s->factors[c] : 1);
        r->range = range_union(r->range, (value_range){r->low[c], r->high[c]});
    }
    return r;
}

static double factor_of(const tensor_stats *s, int64_t channel) {
    return s->factors ? s->factors[channel] : 1;
}

static double per_value(const tensor_stats *s, steady_sum sum) {
    return steady_value(sum) * (double)s->channels / (double)max64(s->count - s->skipped, 1);
}

double channel_mean(const tensor_stats *s, int64_t channel) {
    return per_value(s, s->moments[channel].sum) * factor_of(s, channel);
}

double channel_mean_square(const tensor_stats *s, int64_t channel) {
    return per_value(s, s->moments[channel].squares) * factor_of(s, channel) *
           factor_of(s, channel);
}

channel_moments typical_moments(const tensor_stats *s, int64_t channel) {
    const moments *m = s->levelled ? &s->levelled[channel] : &s->moments[channel];
    double factor = factor_of(s, channel);
    return (channel_moments){per_value(s, m->sum) * factor,
                             per_value(s, m->squares) * factor * factor};
}
