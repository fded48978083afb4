/* Smoothing (after Xiao et al., 2022): channels that are far larger than the rest are scaled down,
 * and the next weights up. A model of the rounding noise at the layers' outputs chooses how far,
 * and whether it is worth doing at all. */
#include "base/maths/doubles.h"
#include "base/progress.h"
#include "quant/improve/noise.h"
#include "quant/place/units.h"

/* The factors by which smoothing must cut the noise to be done. Usually it is cheap: its factors
 * fold into constants, or become a `mul` on floats. Where the `mul` would take a value out of int8,
 * it needs the larger gain, and a noise above RUINOUS_NOISE. */
#define GAIN_TO_SMOOTH 1.4
#define GAIN_TO_LEAVE_INT8 8.0
#define RUINOUS_NOISE 2e-3
#define FEW_SAMPLES 10.0
#define MOST_FACTOR 0x1p30

/* The fewest values that each channel must have seen for its size to mean anything. */
enum { LEAST_VALUES = 4 };

/* The share of a channel's size that moves into the weights. */
static const double strengths[] = {0.25, 0.5, 0.75};

/* The median over channels of the input's peak times its column's peak. Rescaling changes no such
 * product. */
static double median_contribution(noise_model *s) {
    double *products = ARENA_NEW(&s->arena, double, s->r.channels);
    for (int64_t c = 0; products && c < s->r.channels; c++)
        products[c] = channel_peak(s->seen, c) * s->weight_peaks[c];
    return products ? positive_median(&s->arena, products, s->r.channels) : 0;
}

/* A channel that was quiet on the samples may not stay so, and is taken to be as loud as the
 * median. The factors are normalized so that the value's largest peak is unchanged. */
static float *factors_for(noise_model *s, double strength, double median) {
    double *raw = ARENA_NEW(&s->arena, double, s->r.channels);
    float *factors = ARENA_NEW(&s->arena, float, s->r.channels);
    double before = 0;
    double after = 0;
    for (int64_t c = 0; raw && c < s->r.channels; c++) {
        double peak = channel_peak(s->seen, c);
        raw[c] =
            s->weight_peaks[c] * double_pow(fmax(peak * s->weight_peaks[c], median), -strength);
        before = fmax(before, peak);
        after = fmax(after, peak * raw[c]);
    }
    for (int64_t c = 0; raw && factors && c < s->r.channels; c++)
        factors[c] = (float)fmin(fmax(raw[c] * before / after, 1 / MOST_FACTOR), MOST_FACTOR);
    return failed(s->arena.ctx) ? NULL : factors;
}

static const qconfig *integer_config(const rescaling *r, const node_plan *plans) {
    for (size_t l = 0; l < r->layers.count; l++) {
        const qconfig *c = plans[r->layers.at[l]->id].config;
        const observer_attrs *a = c ? &c->activation.attrs : NULL;
        if (a && observer_is_integer(a) && a->scale == 0 && (a->dynamic || !a->per_channel) &&
            observer_is_integer(&c->weight.attrs) && !plan_has_blocks(&plans[r->layers.at[l]->id]))
            return c;
    }
    return NULL;
}

static bool is_int8(const fxq_node *n, const node_plan *plans) {
    return !n->op || plan_is_static(&plans[n->id]);
}

static void mark_unholdable(stats_view *view, const fxq_node *n) {
    tensor_stats *marked = arena_copy(view->arena, stats_of(view, n), sizeof *marked);
    if (marked)
        marked->unholdable = true;
    stats_assign(view, n, marked);
}

/* The rows of one sample are alike, so a few samples can justify only a large gain. */
static double gain_to_smooth(const stats_view *view) {
    double doubt = FEW_SAMPLES / fmax((double)view->samples, 1);
    return fmin(GAIN_TO_SMOOTH * (1 + doubt * doubt), GAIN_TO_LEAVE_INT8);
}

static void smooth_value(noise_model *s, stats_view *view, const node_plan *plans,
                         bool means_are_corrected) {
    double median = noise_measure(s, means_are_corrected) ? median_contribution(s) : 0;
    float *ones = median > 0 ? ARENA_NEW(&s->arena, float, s->r.channels) : NULL;
    if (!ones)
        return;
    for (int64_t c = 0; c < s->r.channels; c++)
        ones[c] = 1;
    double noise = rounding_noise(s, ones);
    bool leaves_int8 = !s->r.source && is_int8(s->r.value, plans);
    if (leaves_int8 && noise < RUINOUS_NOISE)
        return;
    double gain = leaves_int8 ? GAIN_TO_LEAVE_INT8 : gain_to_smooth(view);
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
    for (const rescaling *part = &s->r; best && part; part = part->next)
        if (!part->source && is_int8(part->value, plans))
            mark_unholdable(view, part->value);
    if (best)
        rescaling_apply(&s->r, best, view);
}

/* The merged statistics of the values that must share factors. NULL if one lacks channel moments.
 */
static const tensor_stats *pooled_stats(noise_model *s, const stats_view *view, size_t planned) {
    tensor_stats *pooled = NULL;
    for (const rescaling *part = &s->r; part; part = part->next) {
        const tensor_stats *own = part->value->id < planned ? stats_of(view, part->value) : NULL;
        if (!own || !own->moments || own->wishes.axis != part->axis ||
            own->channels != part->channels || (s->r.next && own->factors))
            return NULL;
        if (!s->r.next)
            return own;
        tensor_stats empty = stats_empty((stats_wishes){own->wishes.axis, own->wishes.moments});
        pooled = pooled ? pooled : arena_copy(&s->arena, &empty, sizeof empty);
        if (pooled)
            stats_merge(pooled, &s->arena, own, false);
    }
    return failed(s->arena.ctx) ? NULL : pooled;
}

static bool can_multiply(const quant_target *target, const rescaling *r) {
    bool may_add_mul = !target->forbids_float && !op_list_has(&target->forbidden, &op_mul);
    while (r && (r->source || may_add_mul))
        r = r->next;
    return !r;
}

void smooth(fxq_graph *g, const quant_policy *policy, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    size_t planned = g->id_count;
    const qconfig **configs = policy_resolve(policy, g, &kept);
    const node_plan *plans =
        configs ? plan_units(&kept, g, policy->target, configs, seen, NULL) : NULL;
    for (fxq_node *n = g->first; plans && n && progress_poll(g->ctx); n = node_next(n)) {
        noise_model s = {{.ctx = g->ctx}};
        if (n->id < planned && is_activation_value(n) && leads_rescaling(n) &&
            rescaling_find(&s.arena, n, configs, &s.r) && can_multiply(policy->target, &s.r))
            s.seen = pooled_stats(&s, seen, planned);
        if (s.seen && s.seen->count >= LEAST_VALUES * s.seen->channels)
            s.config = integer_config(&s.r, plans);
        if (s.config)
            smooth_value(&s, seen, plans, policy->correct_bias);
        arena_free(&s.arena);
    }
    arena_free(&kept);
}
