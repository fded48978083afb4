/* Weight columns of unlike size. A row has one scale, so its small columns round to zero, though
 * they may be small only because their inputs are large. Where the input stays in float, moving
 * each column's size into it costs no accuracy, and needs no samples. */
#include "base/maths/doubles.h"
#include "base/progress.h"
#include "quant/hazards/hazards.h"
#include "quant/improve/layers.h"

#define MOST_COLUMN_SPREAD 16.0F
#define LEAST_FACTOR 0x1p-40F

/* Each column's peak divided by the largest peak, or NULL if the peaks are alike. */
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
    rescaling alone = {.channels = v.inputs * v.groups, .layers = {(fxq_node **)&layer, 1}};
    bool unlike = v.inputs > 1 && column_factors(&scratch, &alone);
    arena_free(&scratch);
    return unlike;
}

static bool rounds_only_weights(const qconfig *c) {
    return c && c->activation.attrs.dtype == FXQ_F32 && observer_is_integer(&c->weight.attrs);
}

/* Whether the factors also make the rows of the layer before much more alike in size. If so, the
 * small columns belong to loud channels, and the factors help a quantized input as well. */
static bool evens_out_source(const rescaling *r, const float *factors) {
    layer_view v =
        r->source && !r->next && is_layer(r->source) ? layer_view_of(r->source) : (layer_view){0};
    double sums[2] = {0};
    double squares[2] = {0};
    double count = 0;
    for (int64_t c = 0; c < v.outputs; c++) {
        double peak = row_peak(&v, c);
        count += peak > 0;
        for (int after = 0; after < 2 && peak > 0; after++) {
            double size = double_log(after ? peak * factors[c] : peak);
            sums[after] += size;
            squares[after] += size * size;
        }
    }
    return count > 0 &&
           4 * (squares[1] - sums[1] * sums[1] / count) < squares[0] - sums[0] * sums[0] / count;
}

void balance_columns(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    size_t listed = g->id_count;
    const qconfig **configs = policy_resolve(p, g, &kept);
    for (fxq_node *n = g->first; configs && n && progress_poll(g->ctx); n = node_next(n)) {
        const qconfig *c = n->id < listed ? configs[n->id] : NULL;
        /* A dynamic layer without statistics. With them, smoothing does this job better. */
        bool is_blind = c && c->activation.attrs.dynamic && !seen->samples && is_layer(n) &&
                        has_dynamic_form(p->target, n) &&
                        (is_layer(input_of(n)) || may_pass_factors(input_of(n)));
        if (!(is_blind || rounds_only_weights(c)) || !has_unlike_columns(n))
            continue;
        arena scratch = {.ctx = g->ctx};
        rescaling r;
        const float *factors = rescaling_find(&scratch, input_of(n), configs, &r)
                                   ? column_factors(&scratch, &r)
                                   : NULL;
        if (factors && (!is_blind || evens_out_source(&r, factors)))
            rescaling_apply(&r, factors, seen);
        arena_free(&scratch);
    }
    arena_free(&kept);
}
