/* Deciding what calibration records of each value. */
#include "flow/calibrate/calibrate.h"
#include "quant/improve/layers.h"

/* Whether the value has its channels at axis 1, as around convolutions. */
static bool is_image(const fxq_node *n, const bool *images) {
    if (has_trait(n, OP_WINDOWED))
        return !((const layer_attrs *)n->attrs)->channels_last;
    for (int i = 0; i < n->arg_count && has_trait(n, OP_ANY_LAYOUT | OP_ELEMENTWISE); i++)
        if (arg(n, i) && images[arg(n, i)->id] && arg(n, i)->results->rank == n->results->rank)
            return true;
    return false;
}

/* Only what a layer reads has moments. */
static void wish_for_channels(stats_wishes *w, const fxq_node *n, bool image) {
    w->axis = image ? 1 : n->results->rank - 1;
    EACH_USE(u, n) {
        if (is_layer(u->user) && is_layer_input(u) && w->moments != MOMENTS_BY_IMAGE) {
            w->axis = layer_channel_axis(u->user);
            w->moments = reads_windows(u->user) ? MOMENTS_BY_IMAGE : MOMENTS_BY_ROW;
        }
    }
    if (w->axis >= 0 && !dim_is_constant(n->results->shape[w->axis]))
        *w = (stats_wishes){-1};
}

static void wish_for_config(stats_wishes *w, const fxq_node *n, const qconfig *config) {
    observer_attrs attrs = config ? config->activation.attrs : (observer_attrs){FXQ_F32};
    attrs.axis += attrs.axis < 0 ? n->results->rank : 0;
    if (config && (!attrs.per_channel || (attrs.axis >= 0 && attrs.axis < n->results->rank)))
        wish_for(w, config->activation.op, &attrs);
}

/* An observer may be handed on through a group, so with rules any qconfig may come to apply. */
static void wish_for_policy(stats_wishes *w, const fxq_node *n, const quant_policy *p) {
    for (size_t i = 0; i < p->rules.count; i++)
        wish_for_config(w, n, p->rules.at[i].config);
    wish_for_config(w, n, p->global);
}

/* Whether the node is a layer that forms a unit with the relu after it. No observer will watch its
 * result, so calibration may fuse the two, which changes no bit. */
static bool is_inside_unit(const fxq_node *n, const quant_policy *p) {
    const target_op *row = is_layer(n) ? target_row(p->target, n) : NULL;
    return !p->rules.count && !has_floor(p) && row && op_list_has(&row->fuses, &op_relu) &&
           is_call(only_user(n), &op_relu);
}

static void watch_observed(arena *a, const fxq_graph *g, stats_wishes **wishes) {
    EACH_NODE(n, g) {
        stats_wishes **w = needs_samples(n) ? &wishes[through_observers(n)->id] : NULL;
        if (w && !*w)
            *w = arena_copy(a, &(stats_wishes){-1}, sizeof **w);
        if (w && *w)
            wish_for(*w, n->op, n->attrs);
    }
}

stats_wishes **plan_watches(arena *a, const fxq_graph *g, const quant_policy *p,
                            watch_scope scope) {
    stats_wishes **wishes = ARENA_NEW(a, stats_wishes *, g->id_count);
    bool *images = ARENA_NEW(a, bool, g->id_count);
    if (wishes && scope == WATCH_OBSERVED)
        watch_observed(a, g, wishes);
    for (const fxq_node *n = g->first; n && scope != WATCH_OBSERVED && !failed(a->ctx);
         n = n->next) {
        if (!is_activation_value(n))
            continue;
        images[n->id] = is_image(n, images);
        if (scope == WATCH_FOR_POLICY && is_inside_unit(n, p))
            continue;
        stats_wishes w = {-1};
        wish_for_channels(&w, n, images[n->id]);
        /* Block weights need only what the layers read. */
        if (scope == WATCH_FOR_POLICY && p->weight_bits && !p->rules.count && n->op && !w.moments)
            continue;
        w.levelled = w.moments == MOMENTS_BY_ROW && (scope == WATCH_ALL || uses_blocks(p));
        w.average = scope == WATCH_ALL;
        w.histogram = w.average || may_halve_scales(p);
        w.averaging_constant = w.average ? p->activation.attrs.averaging_constant : 0;
        wish_for_policy(&w, n, p);
        wishes[n->id] = arena_copy(a, &w, sizeof w);
    }
    return failed(a->ctx) ? NULL : wishes;
}
