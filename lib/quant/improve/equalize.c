/* Cross-layer equalization (Nagel et al., 2019): each channel between two layers is scaled so that
 * its weights are as large in the first as in the second. It needs no samples. */
#include "base/progress.h"
#include "quant/improve/layers.h"

static void equalize_pair(arena *a, const rescaling *r, stats_view *seen) {
    layer_view first = layer_view_of(r->source);
    float *factors = column_peaks(a, r);
    int64_t length = row_length(&first);
    const float *bias = bias_of(r->source) ? bias_of(r->source)->results->data : NULL;
    for (int64_t c = 0; factors && c < r->channels; c++) {
        /* Counting the bias keeps a channel that is nearly all bias from being blown up. */
        float peak = fmaxf(row_peak(&first, c), bias ? fabsf(bias[c]) / (float)length : 0);
        float factor = sqrtf(factors[c] / peak);
        factors[c] = factor > 0 && isfinite(factor) ? fminf(fmaxf(factor, 0x1p-12F), 0x1p12F) : 1;
    }
    if (factors)
        rescaling_apply(r, factors, seen);
}

void equalize(fxq_graph *g, const quant_policy *policy, stats_view *seen) {
    arena kept = {.ctx = g->ctx};
    const qconfig **configs = policy_resolve(policy, g, &kept);
    for (fxq_node *n = g->first; n && progress_poll(g->ctx); n = node_next(n)) {
        arena scratch = {.ctx = g->ctx};
        rescaling r;
        if (is_activation_value(n) && leads_rescaling(n) &&
            rescaling_find(&scratch, n, configs, &r) && !r.next && r.source && is_layer(r.source))
            equalize_pair(&scratch, &r, seen);
        arena_free(&scratch);
    }
    arena_free(&kept);
}
