/* Smoothing (after Xiao et al., 2022): channels that are far larger than the rest are scaled down,
 * and the next weights up. A model of the rounding noise at the layers' outputs chooses how far,
 * and whether it is worth doing at all. */
#include "quant/layers.h"
#include "quant/units.h"

#include <stdlib.h>

/* What smoothing must divide the noise by. Factors that fold into constants cost no time, and a
 * `mul` on floats little. One that takes a value out of int8 is for a layer that would be ruined.
 */
#define GAIN_TO_SMOOTH 1.4
#define GAIN_TO_LEAVE_INT8 8.0
#define RUINED_SIGNAL_TO_NOISE 500.0
/* tail_energy() errs far on the high side. This share of it did best on held-out samples. */
#define CLIPPING_WEIGHT 0.15
#define MOST_FACTOR 0x1p30

/* The share of a channel's size that moves into the weights. */
static const double strengths[] = {0.25, 0.5, 0.75};

typedef struct smoother {
    arena arena;
    rescaling r;
    const tensor_stats *seen;
    const qconfig *config;
    float *weight_peaks;
    double *column_energy, *power; /* of the weights and of the values, for each channel */
} smoother;

static double steps_of(const observer *o) {
    code_range codes = observer_codes(&o->attrs);
    return (double)(codes.qmax - codes.qmin);
}

static double peak_of(const tensor_stats *s, int64_t c) {
    return fmax(fmax(-s->low[c], s->high[c]), 0);
}

/* The mean square of what new data will lose past one end of the range, which lies `margin` beyond
 * the channel's extreme. One value in n passes the extreme of n, by an amount taken as exponential,
 * and as the larger the fewer values came near it. */
static double tail_energy(const smoother *s, int64_t c, double extreme, double margin) {
    double mean = channel_mean(s->seen, c);
    double reach = fabs(extreme - mean);
    if (extreme == 0 || !(reach > 0) || !isfinite(reach))
        return 0;
    double n = (double)s->seen->count / (double)s->r.channels;
    double variance = channel_mean_square(s->seen, c) - mean * mean;
    double tail = reach / (1 + log(fmax(n * variance / (reach * reach), 1)));
    return 2 * tail * tail * exp(-margin / tail) / n;
}

static value_range range_with(const smoother *s, const float *factors) {
    value_range r = {0, 0};
    for (int64_t c = 0; c < s->r.channels; c++)
        r = range_union(r,
                        (value_range){s->seen->low[c] * factors[c], s->seen->high[c] * factors[c]});
    float peak = fmaxf(-r.min, r.max);
    return s->config->activation.attrs.symmetric ? (value_range){-peak, peak} : r;
}

static double activation_noise(const smoother *s, const float *factors) {
    value_range r = range_with(s, factors);
    double gain = 0;
    for (int64_t c = 0; c < s->r.channels; c++)
        gain += s->column_energy[c] / factors[c] / factors[c];
    return gain * pow(((double)r.max - r.min) / steps_of(&s->config->activation), 2) / 12;
}

/* Smoothing takes away the headroom that the loud channels gave the others. */
static double clipping_noise(const smoother *s, const float *factors) {
    value_range r = range_with(s, factors);
    double noise = 0;
    for (int64_t c = 0; c < s->r.channels && !s->config->activation.attrs.dynamic; c++) {
        double low = s->seen->low[c];
        double high = s->seen->high[c];
        noise += s->column_energy[c] * (tail_energy(s, c, high, r.max / factors[c] - high) +
                                        tail_energy(s, c, low, low - r.min / factors[c]));
    }
    return noise * CLIPPING_WEIGHT;
}

static float row_peak(const float *row, const float *reciprocals, int64_t length, float *room) {
    for (int64_t i = 0; i < length; i++)
        room[i] = row[i] * reciprocals[i];
    value_range range = {0, 0};
    range_include(&range, room, length);
    return fmaxf(-range.min, range.max);
}

static double weight_noise(smoother *s, const fxq_node *layer, const float *factors) {
    layer_view v = layer_view_of(layer);
    int64_t length = v.inputs * v.taps;
    float *reciprocals = ARENA_NEW(&s->arena, float, 2 * length);
    double noise = 0;
    double all_power = 0;
    double power = 0;
    double largest = 0;
    for (int64_t o = 0; reciprocals && o < v.outputs; o++) {
        int64_t first = first_input_of(&v, o);
        if (o % (v.outputs / v.groups) == 0) {
            power = 0;
            for (int64_t i = 0; i < length; i++) {
                double factor = factors[first + i / v.taps];
                reciprocals[i] = (float)(1 / factor);
                power += s->power[first + i / v.taps] * factor * factor;
            }
        }
        double peak = row_peak(v.weights + o * length, reciprocals, length, reciprocals + length);
        noise += peak * peak * power;
        all_power += power;
        largest = fmax(largest, peak);
    }
    const observer *o = &s->config->weight;
    double steps = steps_of(o) / 2;
    return (o->attrs.per_channel ? noise : largest * largest * all_power) / steps / steps / 12;
}

static double rounding_noise(smoother *s, const float *factors) {
    double noise = activation_noise(s, factors);
    for (size_t l = 0; l < s->r.layers.count; l++)
        noise += weight_noise(s, s->r.layers.at[l], factors);
    return noise;
}

static int compare_reals(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of the channels' peaks times their weights' peaks, which no rescaling changes. */
static double median_contribution(smoother *s) {
    double *sorted = ARENA_NEW(&s->arena, double, s->r.channels);
    size_t count = 0;
    for (int64_t c = 0; sorted && c < s->r.channels; c++) {
        sorted[count] = peak_of(s->seen, c) * s->weight_peaks[c];
        count += sorted[count] > 0;
    }
    if (count)
        qsort(sorted, count, sizeof *sorted, compare_reals);
    return count ? sorted[count / 2] : 0;
}

/* A channel that was quiet on the samples may not stay so, and is taken to be as loud as the
 * median. The largest peak stays where it was. */
static float *factors_for(smoother *s, double strength, double median) {
    double *raw = ARENA_NEW(&s->arena, double, s->r.channels);
    float *factors = ARENA_NEW(&s->arena, float, s->r.channels);
    double before = 0;
    double after = 0;
    for (int64_t c = 0; raw && c < s->r.channels; c++) {
        double peak = peak_of(s->seen, c);
        raw[c] = s->weight_peaks[c] * pow(fmax(peak * s->weight_peaks[c], median), -strength);
        before = fmax(before, peak);
        after = fmax(after, peak * raw[c]);
    }
    for (int64_t c = 0; raw && factors && c < s->r.channels; c++)
        factors[c] = (float)fmin(fmax(raw[c] * before / after, 1 / MOST_FACTOR), MOST_FACTOR);
    return failed(s->arena.ctx) ? NULL : factors;
}

/* Returns the energy of the signal at the layers' outputs, as if the channels were unrelated. */
static double measure(smoother *s, bool means_are_corrected) {
    s->weight_peaks = rescaling_column_peaks(&s->arena, &s->r);
    s->column_energy = ARENA_NEW(&s->arena, double, s->r.channels);
    s->power = ARENA_NEW(&s->arena, double, s->r.channels);
    if (failed(s->arena.ctx))
        return 0;
    for (size_t l = 0; l < s->r.layers.count; l++) {
        layer_view v = layer_view_of(s->r.layers.at[l]);
        for (int64_t o = 0; o < v.outputs; o++) {
            double *energy = s->column_energy + first_input_of(&v, o);
            for (int64_t t = 0; t < v.taps; t++) {
                const float *w = v.weights + o * v.inputs * v.taps + t;
                for (int64_t i = 0; i < v.inputs; i++)
                    energy[i] += (double)w[i * v.taps] * w[i * v.taps];
            }
        }
    }
    double signal = 0;
    for (int64_t c = 0; c < s->r.channels; c++) {
        double square = channel_mean_square(s->seen, c);
        double variance = fmax(square - pow(channel_mean(s->seen, c), 2), 0);
        s->power[c] = means_are_corrected ? variance : square;
        signal += s->column_energy[c] * variance;
    }
    return signal;
}

static const qconfig *integer_config(const rescaling *r, const node_plan *plans) {
    for (size_t l = 0; l < r->layers.count; l++) {
        const qconfig *c = plans[r->layers.at[l]->id].config;
        const observer_attrs *a = c ? &c->activation.attrs : NULL;
        if (a && observer_is_integer(a) && a->scale == 0 && (a->dynamic || !a->per_channel) &&
            observer_is_integer(&c->weight.attrs))
            return c;
    }
    return NULL;
}

static void mark_unholdable(stats_view *view, const fxq_node *n, const tensor_stats *seen) {
    tensor_stats *marked = arena_copy(view->arena, seen, sizeof *seen);
    if (marked)
        marked->unholdable = true;
    stats_assign(view, n, marked);
}

static void smooth_value(smoother *s, stats_view *view, bool is_int8, bool means_are_corrected) {
    double signal = measure(s, means_are_corrected);
    double median = signal > 0 ? median_contribution(s) : 0;
    float *ones = median > 0 ? ARENA_NEW(&s->arena, float, s->r.channels) : NULL;
    if (!ones)
        return;
    for (int64_t c = 0; c < s->r.channels; c++)
        ones[c] = 1;
    double noise = rounding_noise(s, ones);
    if (!s->r.source && is_int8 && signal > noise * RUINED_SIGNAL_TO_NOISE)
        return;
    double gain = !s->r.source && is_int8 ? GAIN_TO_LEAVE_INT8 : GAIN_TO_SMOOTH;
    double least = NAN;
    const float *best = NULL;
    for (size_t i = 0; i < COUNT_OF(strengths); i++) {
        const float *factors = factors_for(s, strengths[i], median);
        double smoothed = factors ? rounding_noise(s, factors) : INFINITY;
        if (!(smoothed * gain < noise))
            continue;
        least = isnan(least) ? (noise + clipping_noise(s, ones)) / gain : least;
        smoothed += clipping_noise(s, factors);
        best = smoothed < least ? factors : best;
        least = fmin(least, smoothed);
    }
    if (best && !s->r.source && is_int8)
        mark_unholdable(view, s->r.value, s->seen);
    if (best)
        rescaling_apply(&s->r, best, view);
}

void smooth(fxq_graph *g, const quant_policy *policy, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    size_t planned = g->id_count;
    const qconfig **configs = policy_resolve(policy, g, &kept);
    const node_plan *plans =
        configs ? plan_units(&kept, g, policy->target, configs, seen, NULL) : NULL;
    for (fxq_node *n = g->first; plans && n && !failed(g->ctx); n = node_next(n)) {
        smoother s = {{.ctx = g->ctx}};
        s.seen = n->id < planned && is_activation_value(n) ? stats_of(seen, n) : NULL;
        if (s.seen && s.seen->moments && rescaling_find(&s.arena, n, configs, &s.r) &&
            s.seen->wishes.axis == s.r.axis && s.seen->channels == s.r.channels)
            s.config = integer_config(&s.r, plans);
        if (s.config)
            smooth_value(&s, seen, !n->op || plan_is_static(&plans[n->id]), policy->correct_bias);
        arena_free(&s.arena);
    }
    arena_free(&kept);
}
