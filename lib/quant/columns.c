/* Weight columns of unlike size. A row has one scale, so its small columns round to zero, though
 * they may be small only because their inputs are large. Where the input stays in float, moving
 * each column's size into it costs no accuracy, and needs no samples. */
#include "base/progress.h"
#include "quant/hazards.h"
#include "quant/layers.h"

#define MOST_COLUMN_SPREAD 16.0F
#define LEAST_FACTOR 0x1p-40F

/* Each column's peak against the largest, or NULL if they are alike. */
static float *column_factors(arena *a, const rescaling *r) {
    float *factors = column_peaks(a, r);
    float largest = 0;
    float least = 1;
    for (int64_t c = 0; factors && c < r->channels; c++)
        largest = fmaxf(largest, factors[c]);
    for (int64_t c = 0; factors && c < r->channels; c++) {
        factors[c] =
            factors[c] > 0 && isfinite(largest) ? fmaxf(factors[c] / largest, LEAST_FACTOR) : 1;
        least = fminf(least, factors[c]);
    }
    return least * MOST_COLUMN_SPREAD < 1 ? factors : NULL;
}

bool has_unlike_columns(const fxq_node *layer) {
    layer_view v = is_layer(layer) ? layer_view_of(layer) : (layer_view){0};
    arena scratch = {.ctx = layer->graph->ctx};
    rescaling alone = {.channels = v.inputs, .layers = {(fxq_node **)&layer, 1}};
    bool unlike = v.groups == 1 && column_factors(&scratch, &alone);
    arena_free(&scratch);
    return unlike;
}

static bool rounds_only_weights(const qconfig *c) {
    return c && c->activation.attrs.dtype == FXQ_F32 && observer_is_integer(&c->weight.attrs);
}

void balance_columns(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    size_t listed = g->id_count;
    const qconfig **configs = policy_resolve(p, g, &kept);
    for (fxq_node *n = g->first; configs && n && progress_poll(g->ctx); n = node_next(n)) {
        if (n->id >= listed || !rounds_only_weights(configs[n->id]) || !has_unlike_columns(n))
            continue;
        arena scratch = {.ctx = g->ctx};
        rescaling r;
        const float *factors =
            rescaling_find(&scratch, arg(n, 0), configs, &r) ? column_factors(&scratch, &r) : NULL;
        if (factors)
            rescaling_apply(&r, factors, seen);
        arena_free(&scratch);
    }
    arena_free(&kept);
}
