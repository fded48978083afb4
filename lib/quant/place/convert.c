/* Replacing each observer by a quantize and dequantize pair.
 *
 * A first sweep gathers what each static observer saw, and pools that within groups, before any
 * edit can hide which value an observer watches. A second chooses the scales and zero points and
 * makes the pairs. A dynamic observer becomes ops that choose them at run time. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ops/layer.h"
#include "ops/recurrent.h"
#include "quant/place/brought.h"
#include "quant/place/ranges.h"

#include <stdio.h>

/* Observers with one set of parameters, which the first of them chooses. */
typedef struct group {
    const fxq_node *first;
    tensor_stats pooled;
    chosen_ranges ranges;
} group;

typedef struct converter {
    fxq_graph *graph;
    const quant_policy *policy;
    const qconfig *const *configs;
    const stats_view *seen;
    arena arena;
    size_t listed;            /* the number of entries in `configs` */
    group **groups;           /* by observer id */
    const fxq_node **sources; /* by observer id: the value, as it was before any replacing */
} converter;

/* Whether the settings keep the node in float. */
static bool is_off(const converter *c, const fxq_node *n) {
    return n->id < c->listed && !is_observer_op(n->op) && !c->configs[n->id];
}

/* Whether the observer's source and all its readers stay in float, so that it can be dropped. */
static bool nobody_asked_for(const converter *c, const fxq_node *o) {
    EACH_USE(u, o) {
        if (!is_off(c, u->user))
            return false;
    }
    return is_off(c, arg(o, 0));
}

static bool has_static_range(const fxq_node *n) {
    const observer_attrs *a = n->attrs;
    return is_observer_op(n->op) && observer_is_integer(a) && !a->dynamic && a->scale == 0;
}

bool needs_samples(const fxq_node *n) {
    return has_static_range(n) && !constant_of(through_observers(n));
}

/* The group of the observer's number, or a new one if it has no number. */
static group *group_of(converter *c, map *numbered, const fxq_node *o) {
    char key[32];
    int64_t number = ((const observer_attrs *)o->attrs)->group;
    if (number)
        snprintf(key, sizeof key, "%lld", (long long)number);
    map_entry *entry = number ? map_insert(numbered, &c->arena, key) : NULL;
    if (entry && entry->pointer)
        return entry->pointer;
    group *fresh = ARENA_NEW(&c->arena, group, 1);
    if (!fresh)
        return NULL;
    *fresh = (group){o, stats_empty((stats_wishes){-1})};
    wish_for(&fresh->pooled.wishes, o->op, o->attrs);
    if (entry)
        entry->pointer = fresh;
    return fresh;
}

static void choose_for_constant(converter *c, group *g) {
    const fxq_node *layer = only_user(g->first);
    int weight = calls_layer(layer) ? layer->op->layer->weight : 1;
    bool is_weight = layer && layer->op && layer->op->macs_per_element &&
                     weight < layer->arg_count && arg(layer, weight) == g->first;
    const tensor_stats *input =
        is_weight ? stats_of(c->seen, calls_layer(layer) ? input_of(layer) : arg(layer, 0)) : NULL;
    g->ranges = ranges_of_constant(&c->arena, g->first, input);
    if (g->ranges.skipped && (is_weight || ((const observer_attrs *)g->first->attrs)->per_channel))
        error_set(c->graph->ctx, FXQ_ERROR_INVALID, "weight '%s' holds NaN or infinity",
                  through_observers(g->first)->target);
}

static void add_to_group(converter *c, group *g, const fxq_node *o) {
    const fxq_tensor *values = constant_of(through_observers(o));
    const tensor_stats *seen = values ? NULL : stats_of(c->seen, o);
    bool alone = !((const observer_attrs *)o->attrs)->group;
    if (!values && !c->seen->samples && c->policy->brought.count)
        error_set(c->graph->ctx, FXQ_ERROR_INVALID,
                  "the model brings no parameters for '%.200s', so its range needs samples",
                  node_label(through_observers(o)));
    if (!values && !check_serves(seen, g->first, o))
        return;
    if (values && alone) {
        choose_for_constant(c, g);
    } else if (values) {
        stats_observe(&g->pooled, &(stats_scratch){&c->arena}, values, g->pooled.wishes.axis);
    } else if (alone) {
        g->ranges = ranges_from_stats(&c->arena, o, seen);
    } else {
        if (seen->factors) /* rescaling keeps only the extremes, so the group must too */
            stats_keep_extremes(&g->pooled, seen->factors);
        stats_merge(&g->pooled, &c->arena, seen, false);
    }
}

static void gather_stats(converter *c) {
    map numbered = {0};
    for (const fxq_node *n = c->graph->first; n && progress_poll(c->graph->ctx); n = n->next) {
        if (!has_static_range(n) || !n->uses || nobody_asked_for(c, n))
            continue;
        c->sources[n->id] = through_observers(n);
        c->groups[n->id] = group_of(c, &numbered, n);
        if (c->groups[n->id])
            add_to_group(c, c->groups[n->id], n);
        if (failed(c->graph->ctx))
            blame(c->graph->ctx, n);
    }
}

static bool is_row_layer(const fxq_node *n) {
    return calls_layer(n) && !reads_windows(n);
}

/* The user whose scope names an input observer's parameters: as in PyTorch, the first fully
 * connected layer, or else the first user. */
static const fxq_node *naming_user(const fxq_node *o) {
    const fxq_node *best = NULL;
    EACH_USE(u, o) {
        int preference = best ? is_row_layer(u->user) - is_row_layer(best) : 1;
        if (preference > 0 || (preference == 0 && u->user->order < best->order))
            best = u->user;
    }
    return best;
}

/* Adds a scale or a zero point, under the path that PyTorch's convert_fx would give it. */
static fxq_node *add_parameter(converter *c, const fxq_node *o, const char *what, constant *value) {
    bool input = is_off(c, arg(o, 0));
    const fxq_node *owner = input ? naming_user(o) : arg(o, 0);
    char *path = arena_format(&c->arena, "%s%s_%s_0", owner ? owner->scope : "",
                              input ? "_input" : "", what);
    for (char *dot = path; dot && (dot = strchr(dot, '.')) != NULL;)
        *dot = '_';
    return graph_constant(c->graph, path, value);
}

/* Adds the constants that a static or fixed observer chooses, as the parameters of `q`. */
static bool choose_static(converter *c, const fxq_node *o, coded *q) {
    fxq_context *ctx = c->graph->ctx;
    const observer_attrs *a = o->attrs;
    group *g = c->groups[o->id];
    if (g && !g->ranges.at)
        g->ranges = ranges_from_stats(&c->arena, g->first, &g->pooled);
    fxq_tensor type = {FXQ_F32, g && q->encoding.per == FXQ_PER_CHANNEL, {g ? g->ranges.count : 1}};
    constant *scales = failed(ctx) ? NULL : constant_new(ctx, &type);
    type.dtype = FXQ_S32;
    constant *zeros = scales ? constant_new(ctx, &type) : NULL;
    const brought_codes *brought = g ? brought_for(c->policy, c->sources[o->id]) : NULL;
    bool keeps =
        brought && !a->group && can_keep_weight(a, brought, constant_of(c->sources[o->id]));
    for (int64_t i = 0; zeros && i < tensor_count(&type); i++) {
        value_range range = g ? g->ranges.at[i] : (value_range){0};
        if (range.min > range.max) {
            error_set(ctx, FXQ_ERROR_INVALID, "the observer of %%%s saw no finite value",
                      c->sources[o->id]->name);
            break;
        }
        qparams p = keeps ? kept_qparams(a, brought, i) : observer_qparams(a, range);
        ((float *)scales->tensor.data)[i] = p.scale;
        ((int32_t *)zeros->tensor.data)[i] = p.zero_point;
    }
    q->scale = add_parameter(c, o, "scale", scales);
    q->zero_point = add_parameter(c, o, "zero_point", zeros);
    return !failed(ctx);
}

/* quantize and dequantize, after a choose_qparams if the observer is dynamic. */
static fxq_node *decomposed_pair(converter *c, const fxq_node *o) {
    fxq_graph *g = c->graph;
    const observer_attrs *a = o->attrs;
    coded q = {.encoding = observer_encoding(a)};
    quantize_attrs attrs = conversion_attrs(q.encoding);
    if (a->dynamic) {
        quantize_attrs choice = attrs;
        choice.axis = q.encoding.axis;
        choice.method = a->symmetric ? METHOD_SYMMETRIC : a->onnx ? METHOD_ONNX : METHOD_AFFINE;
        choice.eps = a->eps;
        q = take_items(g, CALL(g, &op_choose_qparams, &choice, arg(o, 0)));
        attrs.divide = a->onnx;
    } else if (!choose_static(c, o, &q)) {
        return NULL;
    }
    q.codes = call_coded(g, &op_quantize, &attrs, &(coded){arg(o, 0)}, 1, &q);
    return dequantize_coded(g, q);
}

/* The form of PyTorch's quantized tensors, in which one op gives the codes and their parameters. It
 * uses every code of the type whatever the observer's range, or half of them if it is dynamic. */
static fxq_node *native_pair(converter *c, const fxq_node *o) {
    fxq_graph *g = c->graph;
    const observer_attrs *a = o->attrs;
    observer_attrs whole_type = {a->dtype, .reduce_range = a->dynamic,
                                 .per_channel = a->per_channel && !a->dynamic, .axis = a->axis};
    coded q = {.encoding = observer_encoding(&whole_type)};
    quantize_attrs pair = conversion_attrs(q.encoding);
    pair.method = METHOD_ATEN;
    pair.eps = DEFAULT_EPS;
    fxq_node *tuple = a->dynamic ? CALL(g, &op_quantize_dynamic, &pair, arg(o, 0))
                      : choose_static(c, o, &q)
                          ? call_coded(g, &op_quantize_native, &pair, &(coded){arg(o, 0)}, 1, &q)
                          : NULL;
    coded items = take_items(g, tuple);
    return call_coded(g, &op_dequantize, &pair, &items, 1, NULL);
}

static fxq_node *replacement(converter *c, fxq_node *o) {
    fxq_graph *g = c->graph;
    const observer_attrs *a = o->attrs;
    fxq_node *x = arg(o, 0);
    graph_insert_before(g, o);
    if (!o->uses || nobody_asked_for(c, o))
        return x;
    if (a->dtype == FXQ_F16 && a->dynamic && !c->policy->native)
        error_set(g->ctx, FXQ_ERROR_INVALID, "a dynamic observer's `dtype` must be u8 or s8");
    if (a->dtype == FXQ_F16)
        return CALL(g, &op_cast, &(cast_attrs){FXQ_F32},
                    CALL(g, &op_cast, &(cast_attrs){FXQ_F16}, x));
    return !observer_is_integer(a) ? x
           : c->policy->native     ? native_pair(c, o)
                                   : decomposed_pair(c, o);
}

/* A recurrent layer's state is no value of the graph, so a flag stands for its observer. */
static void round_states(const converter *c) {
    EACH_NODE(n, c->graph) {
        if (is_recurrent(n) && n->id < c->listed && multiplies_integers(c->configs[n->id]) &&
            is_observer_op(arg(n, RECURRENT_RECURRENCE)->op))
            ((recurrent_attrs *)n->attrs)->int8 = true;
    }
}

void convert(fxq_graph *g, const quant_policy *policy, const qconfig *const *configs, size_t listed,
             const stats_view *seen) {
    converter c = {g, policy, configs, seen, {.ctx = g->ctx}, listed};
    c.groups = configs ? ARENA_NEW(&c.arena, group *, g->id_count) : NULL;
    c.sources = c.groups ? ARENA_NEW(&c.arena, const fxq_node *, g->id_count) : NULL;
    progress_begin(g->ctx, "converting", 2);
    if (c.sources) {
        round_states(&c);
        gather_stats(&c);
    }
    progress_reach(g->ctx, 1);
    for (fxq_node *n = g->first; c.sources && n && progress_poll(g->ctx); n = node_next(n))
        if (is_observer_op(n->op) && !node_replace(n, replacement(&c, n)))
            blame(g->ctx, n);
    fit_biases(g, policy);
    replace_custom_ops(g);
    progress_end(g->ctx);
    graph_insert_before(g, NULL);
    arena_free(&c.arena);
}

fxq_status fxq_convert(fxq_graph *graph, const fxq_stats *stats,
                       const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    quant_policy p;
    if (policy_init(&p, ctx, options)) {
        stats_view seen = stats_view_of(&p.arena, stats, graph);
        convert(graph, &p, policy_resolve(&p, graph, &p.arena), graph->id_count, &seen);
    }
    policy_free(&p);
    return status_of(ctx);
}
