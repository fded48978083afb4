/* Channels that are far louder than the rest, where smoothing cannot help: there are no statistics,
 * or the layer's weight is also an embedding table. The last norm of GPT-2 has a few that are 500
 * times the median. They would set the step of the head's whole input, and cost it a third of a
 * nat.
 *
 * Half of each such channel's excess, in decibels, moves into its column of weights. Without
 * statistics, the gains of the norm before the layer tell which channels are loud. */
#include "base/progress.h"
#include "quant/hazards/hazards.h"
#include "quant/improve/layers.h"

/* Times the median. */
#define TOO_LOUD 8.0
/* A table's lookups lose a bit each time that this halves. */
#define LEAST_FACTOR 0.125

/* NULL if no channel is too loud, or nothing tells. */
static float *quieting_factors(arena *a, const fxq_node *value, const stats_view *seen) {
    int64_t count = last_dim(value->results);
    const tensor_stats *s = stats_of(seen, value);
    bool was_seen =
        s && s->moments && s->wishes.axis == value->results->rank - 1 && s->channels == count;
    const float *gains = norm_gains(value);
    double *sizes = was_seen || gains ? ARENA_NEW(a, double, count) : NULL;
    if (!sizes)
        return NULL;
    double loudest = 0;
    for (int64_t c = 0; c < count; c++) {
        sizes[c] = was_seen ? sqrt(channel_mean_square(s, c)) : fabsf(gains[c]);
        loudest = fmax(loudest, sizes[c]);
    }
    double median = positive_median(a, sizes, count);
    float *factors = median > 0 && loudest > TOO_LOUD * median ? ARENA_NEW(a, float, count) : NULL;
    for (int64_t c = 0; factors && c < count; c++)
        factors[c] = (float)fmax(sqrt(median / fmax(sizes[c], median)), LEAST_FACTOR);
    return factors;
}

void quiet_loud_channels(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    size_t listed = g->id_count;
    const qconfig **configs = policy_resolve(p, g, &kept);
    for (fxq_node *n = g->first; configs && n && progress_poll(g->ctx); n = node_next(n)) {
        const qconfig *c = n->id < listed ? configs[n->id] : NULL;
        /* A weight that is new has been rescaled already. */
        if (!c || !c->activation.attrs.dynamic || !is_layer(n) || weight_of(n)->id >= listed ||
            !has_dynamic_form(p->target, n) ||
            ((seen->samples || c->bits) && !is_tied(weight_of(n))))
            continue;
        arena scratch = {.ctx = g->ctx};
        const float *factors = quieting_factors(&scratch, input_of(n), seen);
        rescaling r;
        if (factors && input_of(n)->id < listed &&
            rescaling_find_tied(&scratch, input_of(n), configs, &r))
            rescaling_apply(&r, factors, seen);
        arena_free(&scratch);
    }
    arena_free(&kept);
}
