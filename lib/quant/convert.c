/* Replacing each observer by a quantize and dequantize pair. */
#include "quant/stats.h"

#include <stdio.h>

typedef struct converter {
    fxq_graph *graph;
    const quant_policy *policy;
    arena arena;
    size_t first_new_id;
    tensor_stats **seen; /* by node id; the observers of a group have the same one */
} converter;

static bool is_off(const converter *c, const fxq_node *n) {
    return n->id < c->first_new_id && !is_call(n, &op_observer) && !policy_config(c->policy, n);
}

static bool nobody_asked_for(const converter *c, const fxq_node *observer) {
    EACH_USE(u, observer) {
        if (!is_off(c, u->user))
            return false;
    }
    return is_off(c, arg(observer, 0));
}

static tensor_stats *group_stats(converter *c, map *groups, int64_t group) {
    char key[32];
    if (group)
        snprintf(key, sizeof key, "%lld", (long long)group);
    map_entry *entry = group ? map_insert(groups, &c->arena, key) : NULL;
    if (entry && entry->pointer)
        return entry->pointer;
    tensor_stats *fresh = ARENA_NEW(&c->arena, tensor_stats, 1);
    if (entry)
        entry->pointer = fresh;
    return fresh;
}

static void gather_stats(converter *c, const fxq_stats *stats) {
    map groups = {0};
    for (const fxq_node *n = c->graph->first; n && !failed(c->graph->ctx); n = n->next) {
        if (!is_call(n, &op_observer))
            continue;
        const observer_attrs *a = n->attrs;
        tensor_stats *seen = c->seen[n->id] = group_stats(c, &groups, a->group);
        const fxq_tensor *values = constant_of(arg(n, 0));
        if (seen && values)
            stats_observe(seen, &c->arena, a, values);
        else if (seen)
            stats_merge(seen, &c->arena, stats_find(stats, n));
        if (seen && values && seen->skipped && a->per_channel)
            error_set(c->graph->ctx, FXQ_ERROR_INVALID, "weight '%s' holds NaN or infinity",
                      arg(n, 0)->target);
        if (failed(c->graph->ctx))
            blame(c->graph->ctx, n);
    }
}

static const fxq_node *naming_user(const fxq_node *observer) {
    const fxq_node *best = NULL;
    EACH_USE(u, observer) {
        int preference = best ? is_call(u->user, &op_linear) - is_call(best, &op_linear) : 1;
        if (preference > 0 || (preference == 0 && u->user->order < best->order))
            best = u->user;
    }
    return best;
}

static fxq_node *add_parameter(converter *c, const fxq_node *observer, const char *what,
                               constant *value) {
    bool input = is_off(c, arg(observer, 0));
    const fxq_node *owner = input ? naming_user(observer) : arg(observer, 0);
    char *path = arena_format(&c->arena, "%s%s_%s_0", owner ? owner->scope : "",
                              input ? "_input" : "", what);
    for (char *dot = path; dot && (dot = strchr(dot, '.')) != NULL;)
        *dot = '_';
    return graph_constant(c->graph, path, value);
}

static bool static_parameters(converter *c, const fxq_node *observer, fxq_node **params) {
    fxq_context *ctx = c->graph->ctx;
    const observer_attrs *a = observer->attrs;
    const tensor_stats *seen = c->seen[observer->id];
    bool fixed = a->scale != 0;
    fxq_tensor type = {FXQ_F32, a->per_channel && !fixed, {seen->channels}};
    constant *scales = constant_new(ctx, &type);
    type.dtype = FXQ_S32;
    constant *zeros = constant_new(ctx, &type);
    for (int64_t i = 0; scales && zeros && (i == 0 || i < tensor_count(&type)); i++) {
        value_range range = i < seen->channels ? seen->ranges[i] : EMPTY_RANGE;
        if (!fixed && range.min > range.max) {
            error_set(ctx, FXQ_ERROR_INVALID, "the observer of %%%s saw no finite value",
                      arg(observer, 0)->name);
            break;
        }
        qparams p = observer_qparams(a, range);
        ((float *)scales->tensor.data)[i] = p.scale;
        ((int32_t *)zeros->tensor.data)[i] = p.zero_point;
    }
    params[0] = add_parameter(c, observer, "scale", scales);
    params[1] = add_parameter(c, observer, "zero_point", zeros);
    return !failed(ctx);
}

static fxq_node *quantize_pair(converter *c, const fxq_node *observer) {
    fxq_graph *g = c->graph;
    const observer_attrs *a = observer->attrs;
    fxq_node *x = arg(observer, 0);
    code_range codes = observer_codes(a);
    quantize_attrs pair = {a->per_channel && !a->dynamic ? a->axis : 0, codes.qmin, codes.qmax,
                           a->dtype};
    fxq_node *params[2];
    if (a->dynamic) {
        quantize_attrs choice = pair;
        choice.axis = a->per_channel ? -1 : 0;
        choice.method = a->symmetric ? METHOD_SYMMETRIC : METHOD_AFFINE;
        choice.eps = a->eps;
        fxq_node *chosen = CALL(g, &op_choose_qparams, &choice, x);
        for (int i = 0; i < 2; i++)
            params[i] = graph_getitem(g, chosen, i);
    } else if (!static_parameters(c, observer, params)) {
        return NULL;
    }
    fxq_node *quantized = CALL(g, &op_quantize, &pair, x, params[0], params[1]);
    return CALL(g, &op_dequantize, &pair, quantized, params[0], params[1]);
}

static fxq_node *replacement(converter *c, fxq_node *observer) {
    fxq_graph *g = c->graph;
    const observer_attrs *a = observer->attrs;
    fxq_node *x = arg(observer, 0);
    graph_insert_before(g, observer);
    if (!observer->uses || nobody_asked_for(c, observer))
        return x;
    if (a->dtype == FXQ_F16)
        return CALL(g, &op_cast, &(cast_attrs){FXQ_F32},
                    CALL(g, &op_cast, &(cast_attrs){FXQ_F16}, x));
    return observer_is_integer(a) ? quantize_pair(c, observer) : x;
}

void convert(fxq_graph *g, const quant_policy *policy, const fxq_stats *stats) {
    converter c = {g, policy, {.ctx = g->ctx}, g->id_count};
    c.seen = ARENA_NEW(&c.arena, tensor_stats *, g->id_count);
    if (c.seen)
        gather_stats(&c, stats);
    for (fxq_node *n = g->first; c.seen && n && !failed(g->ctx); n = node_next(n))
        if (is_call(n, &op_observer) && !node_replace(n, replacement(&c, n)))
            blame(g->ctx, n);
    graph_insert_before(g, NULL);
    arena_free(&c.arena);
}

fxq_status fxq_convert(fxq_graph *graph, const fxq_stats *stats,
                       const fxq_quantize_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_quantize_options own;
    quant_policy policy;
    if (policy_from_options(ctx, options, &own, &policy))
        convert(graph, &policy, stats);
    return status_of(ctx);
}
