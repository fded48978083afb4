/* Changing the ranges that were seen, where they are a poor guide to new data. */
#include "base/maths/doubles.h"
#include "quant/hazards/hazards.h"
#include "quant/improve/layers.h"

#include <float.h>

/* Times the range that was seen, and times the ordinary peak. */
#define WIDER 1.5F
#define NARROWER 1.5F
#define MOST_HEADROOM 0.25
/* New data has longer tails than the samples. */
#define CLIPPING_MARGIN 2.0
/* With so many bits, one of them buys more against clipping than it costs in rounding. */
#define WIDE_HEADROOM 2.0F
enum { WIDE_BITS = 12 };
/* A round that is far quieter than the others is so for a reason, as the first often is. */
#define MOST_POOLED_GROWTH 4.0F

/* A unit has up to two ops after its layer. */
enum { UNIT_DEPTH = 2, LEAST_ROUNDS = 4 };

/* A copy in the view, whose extremes may be changed. */
static tensor_stats *own_stats(stats_view *view, const fxq_node *n, const tensor_stats *seen) {
    tensor_stats *own = arena_copy(view->arena, seen, sizeof *seen);
    float *ends = ARENA_NEW(view->arena, float, 2 * seen->channels + 1);
    if (!own || !ends)
        return NULL;
    for (int64_t c = 0; c < seen->channels; c++) {
        ends[c] = seen->low[c];
        ends[seen->channels + c] = seen->high[c];
    }
    own->low = ends;
    own->high = ends + seen->channels;
    stats_assign(view, n, own);
    return own;
}

static void bound_ends(float *low, float *high, float gain, float limit) {
    if (*low > *high)
        return;
    *low = fmaxf(fminf(*low * gain, limit), -limit);
    *high = fmaxf(fminf(*high * gain, limit), -limit);
}

static void scale_and_clip(tensor_stats *s, float gain, float limit) {
    bound_ends(&s->range.min, &s->range.max, gain, limit);
    for (int64_t c = 0; c < s->channels; c++)
        bound_ends(&s->low[c], &s->high[c], gain, limit);
}

/* A new sample passes the loudest of n with a chance of 1 in n, by an amount that is taken to be
 * exponential. In a small tensor that one clipped value outweighs the rounding of all the others.
 * Half of the room that would balance the two keeps most of the gain, and costs the typical sample
 * less. Large tensors and many samples get none. */
static float headroom(const tensor_stats *s) {
    enum { STEPS = 255, LEAST_PEAKS = 4, TAIL_PEAKS = 15 };
    const loudness *l = &s->loudness;
    int last = (int)min64(min64(l->count - 1, l->samples / 2), TAIL_PEAKS);
    if (l->count < LEAST_PEAKS || l->count < min64(l->samples, TAIL_PEAKS + 1)) /* it has a bound */
        return 1;
    double tail = 0;
    for (int i = 0; i < last; i++)
        tail += ((double)l->peaks[i] - l->peaks[last]) / last / l->peaks[0];
    double room = tail * double_log(tail * 12 * STEPS * STEPS / (double)s->count) / 2;
    return 1 + (float)fmin(fmax(room, 0), MOST_HEADROOM);
}

/* Rounding a scale up to a power of two leaves room already. */
static float headroom_under(const observer_attrs *a, const tensor_stats *s) {
    int bits = observer_is_integer(a) ? observer_encoding(a).bits : 0;
    return bits >= WIDE_BITS && bits <= 16 ? WIDE_HEADROOM : a->power_of_two ? 1 : headroom(s);
}

static void temper_value(const quant_policy *p, stats_view *view, const fxq_node *n) {
    const tensor_stats *seen = stats_of(view, n);
    float ordinary = peak_without_outliers(&p->survey, seen);
    float gain =
        seen && p->repair && ordinary == 0 ? headroom_under(&p->activation.attrs, seen) : 1;
    tensor_stats *own = seen && (ordinary > 0 || gain > 1 || p->ranges != RANGES_SEEN)
                            ? own_stats(view, n, seen)
                            : NULL;
    if (own && ordinary > 0) {
        scale_and_clip(own, 1, ordinary);
        /* The outliers cannot be taken out of the sums. */
        own->moments = NULL;
        own->wishes.moments = MOMENTS_NONE;
    }
    if (own)
        scale_and_clip(own, p->ranges == RANGES_WIDER ? WIDER * gain : gain, FLT_MAX);
    if (own && p->ranges == RANGES_NARROWER && ordinary_peak(&own->loudness) > 0)
        scale_and_clip(own, 1, NARROWER * ordinary_peak(&own->loudness));
}

/* Rounding a scale up to a power of two can leave half of the codes to a few values. Gives the
 * magnitude at which half that scale clips, if that is clearly the smaller error; otherwise 0. */
static float limit_of_half_scale(const observer_attrs *a, const tensor_stats *s) {
    if (!s || !s->histogram || s->count < PLENTY_OF_VALUES || !(s->range.min < s->range.max))
        return 0;
    double step = observer_qparams(a, s->range).scale / 2;
    double limit = step * (double)observer_encoding(a).qmax;
    double saved = 0;
    double lost = 0;
    bin_layout bins = bins_for(s->range);
    for (int i = 0; i < bins.count; i++) {
        double count = (double)s->histogram->counts[i];
        saved += count * step * step / 4;
        lost += count * squared(fmax(fabs(ldexp(bins.first + i + 0.5, bins.exponent)) - limit, 0));
    }
    return lost * CLIPPING_MARGIN < saved ? (float)limit : 0;
}

/* After the last layer, the largest values may be the very ones that matter, as logits are. */
static void halve_scales(const fxq_graph *g, const quant_policy *p, stats_view *view) {
    bool *reaches_layer = ARENA_NEW(view->arena, bool, g->id_count);
    for (const fxq_node *n = g->output; n && reaches_layer; n = n->previous) {
        EACH_USE(u, n) {
            reaches_layer[n->id] |= calls_layer(u->user) || reaches_layer[u->user->id];
        }
        const tensor_stats *seen =
            reaches_layer[n->id] && is_activation_value(n) ? stats_of(view, n) : NULL;
        float limit = seen && peak_without_outliers(&p->survey, seen) == 0
                          ? limit_of_half_scale(&p->activation.attrs, seen)
                          : 0;
        tensor_stats *own = limit > 0 ? own_stats(view, n, seen) : NULL;
        if (own)
            scale_and_clip(own, 1, limit);
    }
}

bool serves_rounds(const fxq_node *weight) {
    int uses = 0;
    for (const use *u = weight->uses; u && uses < LEAST_ROUNDS; u = u->next)
        uses++;
    return constant_of(weight) && uses == LEAST_ROUNDS;
}

/* The layer's input at depth -1, its result at 0, and then the ops that alone read that. */
static const fxq_node *value_at(const use *weight, int depth) {
    const fxq_node *n = is_layer(weight->user) && is_layer_weight(weight) ? weight->user : NULL;
    if (n && depth < 0)
        return input_of(n);
    for (; n && depth > 0; depth--)
        n = only_user(n) && has_trait(only_user(n), OP_ELEMENTWISE) ? only_user(n) : NULL;
    return n;
}

static const tensor_stats *sparse_stats(const stats_view *view, const fxq_node *n) {
    const tensor_stats *s = n && is_activation_value(n) ? stats_of(view, n) : NULL;
    return s && s->range.min <= s->range.max && s->count < PLENTY_OF_VALUES ? s : NULL;
}

/* The rounds of an unrolled loop share their weights, and each saw few values. So each gets the
 * range of them all. */
static void pool_rounds(stats_view *view, const fxq_node *weight, int depth) {
    value_range pooled = EMPTY_RANGE;
    EACH_USE(u, weight) {
        const tensor_stats *s = sparse_stats(view, value_at(u, depth));
        pooled = s ? range_union(pooled, s->range) : pooled;
    }
    EACH_USE(u, weight) {
        const tensor_stats *s = sparse_stats(view, value_at(u, depth));
        tensor_stats *own = s ? own_stats(view, value_at(u, depth), s) : NULL;
        float peak = s ? fmaxf(-s->range.min, s->range.max) : 0;
        if (!own || peak == 0)
            continue;
        value_range wanted = pooled;
        bound_ends(&wanted.min, &wanted.max, 1, MOST_POOLED_GROWTH * peak);
        /* The channels grow too, since smoothing makes a range from them. */
        scale_and_clip(own, fmaxf(-wanted.min, wanted.max) / peak, FLT_MAX);
        own->range = wanted;
    }
}

/* A histogram's bins follow from the range that was seen, so other methods need that as it is. */
static bool all_use_extremes(const quant_policy *p) {
    for (size_t i = 0; i < p->rules.count; i++) {
        const qconfig *c = p->rules.at[i].config;
        if (c && (c->activation.op != &op_observer || c->activation.attrs.method != RANGE_MINMAX))
            return false;
    }
    return uses_extremes(p);
}

void temper_ranges(const fxq_graph *g, const quant_policy *p, stats_view *seen) {
    if (!all_use_extremes(p))
        return;
    seen->samples = p->repair ? min64(seen->samples, p->survey.different) : seen->samples;
    if (may_halve_scales(p) && p->ranges == RANGES_SEEN)
        halve_scales(g, p, seen);
    for (const fxq_node *n = g->first; n && (p->repair || p->ranges); n = n->next)
        if (is_activation_value(n))
            temper_value(p, seen, n);
    for (const fxq_node *n = g->first; n && p->repair; n = n->next)
        for (int depth = -1; serves_rounds(n) && depth <= UNIT_DEPTH; depth++)
            pool_rounds(seen, n, depth);
}
