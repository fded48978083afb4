#include "quant/place/units.h"

#include "quant/improve/layers.h"

/* The largest ratios between ranges that may share a scale; the narrower loses a bit for each
 * doubling. MOST_SPREAD is between an op's inputs and result. A pool is allowed more as it averages
 * noise away, and so is one channel against its tensor, as the odd narrow one seldom matters. */
enum { MOST_SPREAD = 8, MOST_POOL_SPREAD = 32, MOST_CHANNEL_SPREAD = 32 };

typedef struct planner {
    const quant_target *target;
    const stats_view *seen;
    node_plan *plans;
    const fxq_node *unreached;
} planner;

static node_plan *plan(const planner *p, const fxq_node *n) {
    return &p->plans[n->id];
}

bool same_observer(const observer *a, const observer *b) {
    EACH_FIELD(f, op_observer.fields) {
        fxq_literal ours = field_get(f, &a->attrs);
        fxq_literal theirs = field_get(f, &b->attrs);
        if (!literals_equal(&ours, &theirs))
            return false;
    }
    return a->op == b->op;
}

static bool same_config(const qconfig *a, const qconfig *b) {
    return a == b || (a && b && same_observer(&a->activation, &b->activation) &&
                      same_observer(&a->weight, &b->weight));
}

bool is_activation(const fxq_node *n, const target_op *row, int index) {
    const fxq_node *value = arg(n, index);
    if (!value || value->results->dtype != FXQ_F32 || row->roles & (ROLE_TABLE | ROLE_RECURRENT))
        return false;
    if (calls_layer(n) && row->class == FXQ_CLASS_WEIGHTED)
        return index == n->op->layer->input;
    if (index > 0 && !has_trait(n, OP_ELEMENTWISE | OP_VARIADIC) && n->op != &op_matmul)
        return row->class != FXQ_CLASS_WEIGHTED && has_trait(n, OP_CUSTOM) && !constant_of(value);
    return !(constant_of(value) && value->results->rank == 0);
}

static bool is_unholdable(const planner *p, const fxq_node *n) {
    const tensor_stats *seen = stats_of(p->seen, n);
    return seen && seen->unholdable;
}

static bool reads_only_quantized(const planner *p, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (is_activation(n, plan(p, n)->row, i) &&
            (!plan_is_static(plan(p, arg(n, i))) || is_unholdable(p, arg(n, i))))
            return false;
    return true;
}

/* The width of the value's range, widened to hold zero; 0 without statistics. */
static float extent(const planner *p, const fxq_node *n) {
    const tensor_stats *seen = stats_of(p->seen, n);
    return seen ? fmaxf(seen->range.max, 0) - fminf(seen->range.min, 0) : 0;
}

static bool has_like_ranges(const planner *p, const fxq_node *n) {
    const target_op *row = plan(p, n)->row;
    bool shared = row->class == FXQ_CLASS_SHARING || has_trait(n, OP_MOVES_DATA);
    const fxq_node *user = only_user(n);
    bool clamped = user && (user->op == &op_relu || user->op == &op_clamp) &&
                   op_list_has(&row->fuses, user->op);
    float widest = extent(p, clamped ? user : n);
    float narrowest = widest > 0 ? widest : INFINITY;
    for (int i = 0; i < n->arg_count; i++) {
        float input = is_activation(n, row, i) ? extent(p, arg(n, i)) : 0;
        widest = fmaxf(widest, input);
        narrowest = shared && input > 0 ? fminf(narrowest, input) : narrowest;
    }
    return widest <= narrowest * (float)(n->op == &op_avg_pool ? MOST_POOL_SPREAD : MOST_SPREAD);
}

/* A branch that no sample took, or a tensor that was always empty, has no range. */
static bool was_reached(planner *p, const fxq_node *n) {
    for (int i = -1; i < n->arg_count; i++) {
        const fxq_node *value = i < 0 ? n : arg(n, i);
        const tensor_stats *seen = value && !constant_of(value) ? stats_of(p->seen, value) : NULL;
        if (seen && !seen->calls) {
            p->unreached = p->unreached ? p->unreached : n;
            return false;
        }
    }
    return true;
}

/* The argument whose unit the node continues, if there is one. */
static const fxq_node *unit_before(const planner *p, const fxq_node *n, const qconfig *config) {
    if (n->op == &op_add ? !reads_only_quantized(p, n) || !has_like_ranges(p, n)
                         : !has_trait(n, OP_ELEMENTWISE))
        return NULL;
    const fxq_node *best = NULL;
    for (int i = 0; i < n->arg_count; i++) {
        const node_plan *before = plan(p, arg(n, i));
        if (same_config(before->config, config) && only_user(arg(n, i)) &&
            op_list_has(&before->row->fuses, n->op) && (!best || arg(n, i)->order > best->order))
            best = arg(n, i);
    }
    return best;
}

/* Shorter rows would be no smaller as blocks. A small table may be of offsets or the like, and is
 * not worth any error. */
static bool gains_from_blocks(const fxq_node *n, const target_op *row) {
    enum { LEAST_COLUMNS = 8, LEAST_TABLE = 4096 };
    const fxq_node *weight = arg(n, weight_position(n, row));
    return last_dim(weight->results) >= LEAST_COLUMNS &&
           (!(row->roles & ROLE_TABLE) || tensor_count(weight->results) >= LEAST_TABLE ||
            is_tied(weight));
}

static bool is_supported(const fxq_node *n, const target_op *row, const qconfig *config) {
    if (config->bits && row->roles & ROLE_BLOCKS)
        return gains_from_blocks(n, row);
    if (config->activation.attrs.dtype == FXQ_F32)
        return row->class == FXQ_CLASS_WEIGHTED;
    if (row->roles & (ROLE_WEIGHT_ONLY | ROLE_TABLE | ROLE_RECURRENT))
        return !(row->roles & ROLE_WEIGHT_ONLY);
    return config->activation.attrs.dynamic ? row->roles & ROLE_DYNAMIC
                                            : row->class != FXQ_CLASS_UNSUPPORTED;
}

static void plan_node(planner *p, const fxq_node *n, const qconfig *config) {
    node_plan *own = plan(p, n);
    own->row = config ? target_row(p->target, n) : NULL;
    if (!own->row || (is_static_config(config) && !was_reached(p, n)))
        return;
    own->fused = unit_before(p, n, config);
    own->leader = own->fused ? plan(p, own->fused)->leader : n;
    bool worthwhile = !is_sparing(p->target) || is_wanted_anywhere(own->row) ||
                      (reads_only_quantized(p, n) && has_like_ranges(p, n));
    own->config = own->fused || (is_supported(n, own->row, config) && worthwhile) ? config : NULL;
}

/* Channels that would get only a few codes. Dead ones do not count. */
static int64_t narrow_channels(const planner *p, const tensor_stats *seen, const fxq_node *n) {
    int64_t narrow = 0;
    float whole = extent(p, n);
    for (int64_t c = 0; c < seen->channels; c++)
        narrow += seen->high[c] > seen->low[c] &&
                  (seen->high[c] - seen->low[c]) * MOST_CHANNEL_SPREAD < whole;
    return narrow;
}

/* Whether a user that stays in float would be harmed by reading the value through codes. One narrow
 * channel is enough where it is cut out, normalized or handed to the caller. */
static bool needs_floats(const planner *p, const fxq_node *n, const fxq_node *user) {
    const tensor_stats *seen = stats_of(p->seen, n);
    bool cuts = user->op == &op_slice || user->op == &op_gather;
    if (!seen || (cuts && extent(p, user) > 0 && extent(p, user) * MOST_SPREAD < extent(p, n)))
        return seen != NULL;
    bool singles_out = cuts || user->op == &op_group_norm || !plan(p, user)->leads_to_layer;
    return narrow_channels(p, seen, n) > (singles_out ? 0 : seen->channels / 8);
}

/* Under a sparing target, leaves the node's result in float unless a quantized op reads it. An op
 * without weights then stays in float altogether. The node's users must have been visited. */
static void spare_result(const planner *p, const fxq_node *n) {
    node_plan *own = plan(p, n);
    bool read_as_codes = false;
    bool leaves_graph = false;
    bool harmed = false;
    own->leads_to_layer = n->op && n->op->macs_per_element;
    EACH_USE(u, n) {
        bool codes = plan_is_static(plan(p, u->user));
        read_as_codes = read_as_codes || codes;
        leaves_graph = leaves_graph || u->user->kind == FXQ_OUTPUT;
        harmed = harmed || (own->config && !codes && needs_floats(p, n, u->user));
        own->leads_to_layer = own->leads_to_layer || plan(p, u->user)->leads_to_layer;
    }
    if (!own->config || plan(p, own->leader)->row->replacement)
        return;
    bool may_give_floats = !(plan(p, own->leader)->row->roles & ROLE_GIVES_CODES);
    own->float_output =
        is_unholdable(p, n) || harmed || (may_give_floats && (leaves_graph || !read_as_codes));
    bool stays_in_unit = own->fused && (read_as_codes || !may_give_floats);
    if (own->float_output && !is_wanted_anywhere(own->row) && !stays_in_unit)
        own->config = NULL;
}

node_plan *plan_units(arena *a, const fxq_graph *g, const quant_target *target,
                      const qconfig *const *configs, const stats_view *seen,
                      const fxq_node **unreached) {
    planner p = {target, seen, ARENA_NEW(a, node_plan, g->id_count)};
    if (!p.plans)
        return NULL;
    EACH_NODE(n, g) {
        plan_node(&p, n, configs[n->id]);
    }
    for (const fxq_node *n = g->output; n && is_sparing(target); n = n->previous)
        spare_result(&p, n);
    if (unreached)
        *unreached = p.unreached;
    return p.plans;
}

/* Whether the value's rows come from a concat of tensors with very different ranges. Smoothing
 * cannot even those out, since it scales channels. */
static bool has_unlike_rows(const planner *p, const fxq_node *n) {
    bool moved = false;
    for (; n->op && n->op != &op_concat && n->arg_count == 1; n = arg(n, 0)) {
        if (!has_trait(n, OP_MOVES_DATA) && n->op != &op_relu)
            return false;
        moved =
            moved || (n->op != &op_relu && (!n->results->rank || !arg(n, 0)->results->rank ||
                                            last_dim(n->results) != last_dim(arg(n, 0)->results)));
    }
    if (n->op != &op_concat ||
        (!moved && ((const axis_attrs *)n->attrs)->axis == n->results->rank - 1))
        return false;
    for (int i = 0; i < n->arg_count; i++)
        if (extent(p, arg(n, i)) > 0 && extent(p, arg(n, i)) * MOST_SPREAD < extent(p, n))
            return true;
    return false;
}

void scale_unlike_rows_apart(const fxq_graph *g, const quant_policy *policy,
                             const qconfig **configs, const stats_view *seen) {
    planner p = {policy->target, seen};
    for (const fxq_node *n = g->first; n && policy->by_row && graph_may_call(g, &op_concat);
         n = n->next)
        if (configs[n->id] == policy->global && has_dynamic_form(policy->target, n) &&
            has_unlike_rows(&p, input_of(n)))
            configs[n->id] = policy->by_row;
}
