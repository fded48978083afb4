/* Moving a factor for each channel from a layer's weights back into the value that it reads. */
#include "quant/improve/layers.h"

#include <assert.h>

static bool spares_axis(const fxq_node *reduction, int axis) {
    const int_list *axes = &((const reduce_attrs *)reduction->attrs)->axes;
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == axis)
            return false;
    return true;
}

bool may_pass_factors(const fxq_node *n) {
    return n->op == &op_relu || n->op == &op_leaky_relu || n->op == &op_pad || n->op == &op_mean ||
           n->op == &op_max_pool || n->op == &op_avg_pool;
}

/* Whether scaling a channel of the first argument scales that of the result, and no other. */
static bool passes_factors(const fxq_node *n, int axis) {
    if (n->op == &op_max_pool || n->op == &op_avg_pool)
        return axis == 1 && !((const layer_attrs *)n->attrs)->channels_last;
    if (n->op == &op_pad) {
        const pad_attrs *a = n->attrs;
        return a->axis != axis && a->value == 0 && n->arg_count == 1;
    }
    if (n->op == &op_mean)
        return spares_axis(n, axis) && n->results->rank == arg(n, 0)->results->rank;
    return may_pass_factors(n);
}

static bool absorbs_factors(const fxq_node *n, int axis) {
    if (is_layer(n))
        return layer_view_of(n).axis == axis && !is_shared_weight(weight_of(n));
    return (n->op == &op_layer_norm || n->op == &op_rms_norm) && axis == n->results->rank - 1 &&
           is_absent_or_constant(arg(n, 1)) &&
           (n->arg_count < 3 || is_absent_or_constant(arg(n, 2)));
}

static fxq_node *find_source(fxq_node *n, int axis) {
    while (passes_factors(n, axis) && only_user(arg(n, 0)))
        n = arg(n, 0);
    return absorbs_factors(n, axis) ? n : NULL;
}

static bool reads_by_channel(const use *u) {
    return is_layer(u->user) && is_layer_input(u);
}

bool rescaling_find_readers(arena *a, fxq_node *value, rescaling *r) {
    *r = (rescaling){value};
    EACH_USE(u, value) {
        layer_view v = reads_by_channel(u) ? layer_view_of(u->user) : (layer_view){0};
        if (v.weights && (!r->layers.count || v.axis == r->axis) &&
            value->results->shape[v.axis] == v.inputs * v.groups &&
            VEC_PUSH(a, &r->layers, u->user)) {
            r->axis = v.axis;
            r->channels = v.inputs * v.groups;
        } else {
            r->has_other_users = true;
        }
    }
    r->source = r->layers.count && !r->has_other_users ? find_source(value, r->axis) : NULL;
    return r->layers.count > 0;
}

static bool is_new(arena *a, map *met, const fxq_node *n) {
    map_entry *entry = map_insert(met, a, n->name);
    return entry && !entry->number++;
}

/* Adds to the list after `r` the inputs of the other layers that use this layer's weight. False if
 * some user of the weight cannot take the same factors. */
static bool add_sharers(arena *a, map *met, rescaling *r, const fxq_node *layer, bool may_be_tied) {
    layer_view own = layer_view_of(layer);
    EACH_USE(u, weight_of(layer)) {
        if (may_be_tied && is_lookup(u))
            continue;
        if (!is_layer(u->user) || !is_layer_weight(u) || u->user->op != layer->op ||
            layer_view_of(u->user).groups != own.groups)
            return false;
        if (!is_new(a, met, input_of(u->user)))
            continue;
        rescaling *other = ARENA_NEW(a, rescaling, 1);
        if (!other || !rescaling_find_readers(a, input_of(u->user), other) ||
            other->channels != r->channels || other->axis != layer_view_of(u->user).axis)
            return false;
        other->next = r->next;
        r->next = other;
    }
    return true;
}

static bool find_parts(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r,
                       bool may_be_tied) {
    map met = {0};
    bool wanted = false;
    for (rescaling *part = rescaling_find_readers(a, value, r) ? r : NULL; part;
         part = part->next) {
        for (size_t l = 0; l < part->layers.count; l++) {
            const fxq_node *layer = part->layers.at[l];
            wanted = wanted || configs[layer->id];
            if (!is_shared_weight(weight_of(layer)) || !is_new(a, &met, weight_of(layer)))
                continue;
            is_new(a, &met, value);
            if (!add_sharers(a, &met, part, layer, may_be_tied))
                return false;
        }
    }
    return wanted && !failed(a->ctx);
}

bool rescaling_find(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r) {
    return find_parts(a, value, configs, r, false);
}

bool rescaling_find_tied(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r) {
    return find_parts(a, value, configs, r, true);
}

bool leads_rescaling(const fxq_node *value) {
    bool shares = false;
    EACH_USE(u, value) {
        if (!reads_by_channel(u) || !is_shared_weight(weight_of(u->user)))
            continue;
        if (weight_of(u->user)->uses->user == u->user)
            return true;
        shares = true;
    }
    return !shares;
}

float *column_peaks(arena *a, const rescaling *r) {
    float *peaks = ARENA_NEW(a, float, r->channels);
    for (size_t l = 0; peaks && l < r->layers.count; l++) {
        layer_view v = layer_view_of(r->layers.at[l]);
        for (int64_t o = 0; o < v.outputs; o++) {
            float *peak = peaks + first_input_of(&v, o);
            for (int64_t t = 0; t < v.taps; t++) {
                const float *w = v.weights + row_start(&v, o) + t;
                for (int64_t i = 0; i < v.inputs; i++)
                    peak[i] = fabsf(w[i * v.column_step]) > peak[i] ? fabsf(w[i * v.column_step])
                                                                    : peak[i];
            }
        }
    }
    return peaks;
}

/* Adds `value` times a factor for each channel along the axis, just after it. */
static fxq_node *add_product(fxq_node *value, const fxq_node *origin, int axis,
                             const float *factors) {
    fxq_graph *g = value->graph;
    fxq_tensor column = {FXQ_F32,
                         value->results->rank - axis,
                         {value->results->shape[axis], 1, 1, 1, 1, 1, 1, 1},
                         (void *)factors};
    graph_insert_after(g, value);
    graph_inherit_origin(g, origin);
    return CALL(g, &op_mul, NULL, value,
                graph_constant(g, "smoothing", constant_copy(g->ctx, &column)));
}

static void divide_columns(fxq_node *layer, const float *factors) {
    layer_view v = layer_view_of(layer);
    constant *divided = constant_new(layer->graph->ctx, weight_of(layer)->results);
    for (int64_t o = 0; divided && o < v.outputs; o++) {
        const float *factor = factors + first_input_of(&v, o);
        float *to = divided->tensor.data;
        for (int64_t t = 0; t < v.taps; t++)
            for (int64_t i = 0, at = row_start(&v, o) + t; i < v.inputs; i++, at += v.column_step)
                to[at] = v.weights[at] / factor[i];
    }
    fxq_node *old = weight_of(layer);
    if (!is_shared_weight(old)) {
        replace_constant(layer, layer->op->layer->weight, NULL, divided);
        return;
    }
    EACH_USE(u, old) {
        fxq_node *rows = u->user;
        fxq_node *restored =
            is_lookup(u) ? add_product(rows, rows, rows->results->rank - 1, factors) : NULL;
        if (restored)
            node_replace_uses(rows, restored);
    }
    graph_insert_before(layer->graph, old);
    graph_inherit_origin(layer->graph, old);
    fxq_node *fresh = graph_constant(layer->graph, old->target, divided);
    if (node_replace(old, fresh))
        node_inherit_path(fresh, old);
}

static void multiply_rows(fxq_node *layer, const float *factors) {
    layer_view v = layer_view_of(layer);
    constant *product = constant_new(layer->graph->ctx, weight_of(layer)->results);
    for (int64_t o = 0; product && o < v.outputs; o++) {
        float *to = product->tensor.data;
        for (int64_t t = 0; t < v.taps; t++)
            for (int64_t i = 0, at = row_start(&v, o) + t; i < v.inputs; i++, at += v.column_step)
                to[at] = v.weights[at] * factors[o];
    }
    replace_constant(layer, layer->op->layer->weight, NULL, product);
}

/* For a bias, or a norm's weight. An absent argument counts as ones. */
static void multiply_vector(fxq_node *n, int index, const float *factors, int64_t channels) {
    const fxq_tensor *old =
        arg(n, index) ? arg(n, index)->results : &(fxq_tensor){FXQ_F32, 1, {channels}};
    assert(tensor_count(old) == channels);
    constant *product = constant_new(n->graph->ctx, old);
    for (int64_t c = 0; product && c < channels; c++)
        ((float *)product->tensor.data)[c] =
            (old->data ? ((const float *)old->data)[c] : 1) * factors[c];
    replace_constant(n, index, "smoothing", product);
}

/* The source is a layer, or a norm with the arguments (x, weight?, bias?). */
static void multiply_source(fxq_node *source, const float *factors, int64_t channels,
                            bool spares_rows) {
    int bias = calls_layer(source) ? source->op->layer->bias : 2;
    if (!calls_layer(source))
        multiply_vector(source, 1, factors, channels);
    else if (!spares_rows)
        multiply_rows(source, factors);
    if (bias != NO_BIAS && bias < source->arg_count && arg(source, bias))
        multiply_vector(source, bias, factors, channels);
}

static void rescale_stats(stats_view *seen, const fxq_node *from, const fxq_node *to,
                          const rescaling *r, const float *factors) {
    const tensor_stats *old = stats_of(seen, from);
    if (old && old->wishes.axis == r->axis && old->channels == r->channels)
        stats_assign(seen, to, stats_rescaled(seen->arena, old, factors));
    else if (old && old->calls)
        error_set(seen->arena->ctx, FXQ_ERROR_INVALID,
                  "the statistics do not have the channels of '%s'", node_label(from));
}

void multiply_channels(const rescaling *r, const float *factors, bool spares_rows) {
    if (r->source)
        multiply_source(r->source, factors, r->channels, spares_rows);
    fxq_node *product = r->source ? NULL : add_product(r->value, r->layers.at[0], r->axis, factors);
    for (size_t l = 0; product && l < r->layers.count; l++)
        use_set(&r->layers.at[l]->args[r->layers.at[l]->op->layer->input], product);
}

static void multiply_value(const rescaling *r, const float *factors, stats_view *seen) {
    multiply_channels(r, factors, false);
    if (!r->source) {
        rescale_stats(seen, r->value, input_of(r->layers.at[0]), r, factors);
        return;
    }
    for (const fxq_node *n = r->value; n; n = n == r->source ? NULL : arg(n, 0))
        rescale_stats(seen, n, n, r, factors);
}

void rescaling_apply(const rescaling *r, const float *factors, stats_view *seen) {
    fxq_graph *g = r->value->graph;
    size_t first_divided = g->id_count; /* weights from this id on are divided already */
    for (const rescaling *part = r; part; part = part->next)
        for (size_t l = 0; l < part->layers.count; l++)
            if (weight_of(part->layers.at[l])->id < first_divided)
                divide_columns(part->layers.at[l], factors);
    for (const rescaling *part = r; part; part = part->next)
        multiply_value(part, factors, seen);
    graph_insert_before(g, NULL);
}
