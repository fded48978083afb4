#include "quant/apply.h"

#include "base/progress.h"
#include "pass/cache.h"
#include "quant/blocks/convert.h"
#include "quant/hazards/hazards.h"
#include "quant/improve/layers.h"
#include "quant/place/units.h"

#include <fxq/edit.h>

/* Replaces each rounding of a constant by its result, so that files hold codes or f16. The fold
 * pass cannot do this: it would go on to fold the cast back to f32 as well. */
static void store_weights(fxq_graph *g) {
    EACH_NODE(n, g) {
        const fxq_node *call = is_call(n, &op_getitem) ? arg(n, 0) : n;
        bool rounds = call->op == &op_quantize || call->op == &op_quantize_native ||
                      (call->op == &op_cast && n->results->dtype == FXQ_F16);
        const fxq_node *weight = rounds && constant_of(arg(call, 0)) ? arg(call, 0) : NULL;
        if (!weight || is_tuple(n))
            continue;
        if (!progress_poll(g->ctx))
            return;
        int64_t item = call != n ? ((const getitem_attrs *)n->attrs)->index : 0;
        fxq_node *value = item ? arg(call, (int)item) : fxq_node_fold(n);
        if (value != n && node_replace(n, value) && !item)
            node_inherit_path(value, weight);
    }
}

bool quantize_simplified(fxq_graph *g, const quant_policy *p, const fxq_stats *stats, bool quiet) {
    arena a = {.ctx = g->ctx};
    stats_view seen = stats_view_of(&a, stats, g);
    progress_begin(g->ctx, "quantizing", 4);
    temper_ranges(g, p, &seen);
    if (p->repair) {
        quiet_loud_channels(g, p, &seen);
        balance_columns(g, p, &seen);
    }
    if (p->equalize)
        equalize(g, p, &seen);
    if (p->smooth && stats)
        smooth(g, p, &seen);
    bool has_blocks = convert_to_blocks(g, p, &seen, p->smooth);
    size_t listed = g->id_count;
    const qconfig **configs = progress_reach(g->ctx, 1) ? policy_resolve(p, g, &a) : NULL;
    if (configs)
        scale_unlike_rows_apart(g, p, configs, &seen);
    prepare(g, p, configs, &seen, quiet);
    bool observed = g->id_count > listed;
    if (p->correct_bias)
        correct_biases(g, &seen);
    if (progress_reach(g->ctx, 2))
        convert(g, p, configs, listed, &seen);
    if (configs)
        convert_attention(g, p, configs, listed);
    if (progress_reach(g->ctx, 3))
        store_weights(g);
    if (p->narrows_cache && !failed(g->ctx))
        narrow_caches(g, false);
    if (p->asks_for_narrow_cache && !quiet && !failed(g->ctx) && !has_narrow_cache(g))
        warn(g->ctx,
             "cache-type: the model has no cache that only attention reads, so none is f16");
    arena_free(&a);
    return progress_end(g->ctx) && (observed || has_blocks);
}

bool sets_static_ranges(const quant_policy *p) {
    bool wanted = false;
    for (size_t i = 0; i <= p->rules.count; i++) {
        const qconfig *c = i < p->rules.count ? p->rules.at[i].config : p->global;
        wanted = wanted || (is_static_config(c) && observer_is_integer(&c->activation.attrs) &&
                            c->activation.attrs.scale == 0);
    }
    return wanted;
}
