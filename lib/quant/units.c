#include "quant/units.h"

#include <fxq/op.h>

/* How much narrower than the widest of an op's values another may be. Values that share a scale
 * lose a bit for each doubling. Where the result has its own, only its inputs' noise matters. */
enum { MOST_SHARED_SPREAD = 8, MOST_OWN_SPREAD = 32 };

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
    if (!value || value->results->dtype != FXQ_F32 || row->roles & ROLE_TABLE)
        return false;
    if (index > 0 && !has_trait(n, OP_ELEMENTWISE | OP_VARIADIC) && n->op != &op_matmul)
        return row->class != FXQ_CLASS_WEIGHTED && strchr(n->op->name, '.') && !constant_of(value);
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

/* 0 if it is not known. */
static float extent(const planner *p, const fxq_node *n) {
    const tensor_stats *seen = stats_of(p->seen, n);
    return seen ? fmaxf(seen->range.max, 0) - fminf(seen->range.min, 0) : 0;
}

static bool has_like_ranges(const planner *p, const fxq_node *n) {
    const target_op *row = plan(p, n)->row;
    bool shared = row->class == FXQ_CLASS_SHARING || has_trait(n, OP_MOVES_DATA);
    float widest = extent(p, n);
    float narrowest = widest > 0 ? widest : INFINITY;
    for (int i = 0; i < n->arg_count; i++) {
        float input = is_activation(n, row, i) ? extent(p, arg(n, i)) : 0;
        widest = fmaxf(widest, input);
        narrowest = shared && input > 0 ? fminf(narrowest, input) : narrowest;
    }
    return widest <= narrowest * (shared ? MOST_SHARED_SPREAD : MOST_OWN_SPREAD);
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
    bool residual = n->op == &op_add && reads_only_quantized(p, n);
    if (!residual && !(plan(p, n)->row->roles & ROLE_ENDS_UNIT))
        return NULL;
    const fxq_node *best = NULL;
    for (int i = 0; i < n->arg_count; i++) {
        const node_plan *before = plan(p, arg(n, i));
        if (same_config(before->config, config) && only_user(arg(n, i)) &&
            before->row->roles & (residual ? ROLE_TAKES_RESIDUAL : ROLE_LEADS_UNIT) &&
            (!best || arg(n, i)->order > best->order))
            best = arg(n, i);
    }
    return best;
}

static bool is_supported(const target_op *row, const qconfig *config) {
    if (config->activation.attrs.dtype == FXQ_F32)
        return row->class == FXQ_CLASS_WEIGHTED;
    if (row->roles & (ROLE_WEIGHT_ONLY | ROLE_TABLE))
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
    bool worthwhile = !(p->target->flags & TARGET_SPARING) || is_wanted_anywhere(own->row) ||
                      (reads_only_quantized(p, n) && has_like_ranges(p, n));
    own->config = own->fused || (is_supported(own->row, config) && worthwhile) ? config : NULL;
}

/* Whether a good part of the channels would get only a few codes. Dead ones do not count. */
static bool has_unlike_channels(const planner *p, const fxq_node *n) {
    const tensor_stats *seen = stats_of(p->seen, n);
    int64_t narrow = 0;
    for (int64_t c = 0; seen && c < seen->channels; c++)
        narrow += seen->high[c] > seen->low[c] &&
                  (seen->high[c] - seen->low[c]) * MOST_OWN_SPREAD < extent(p, n);
    return seen && narrow * 8 > seen->channels;
}

/* A layer's result may stay in float, and then so may the ops that led only to it. */
static void spare_result(const planner *p, const fxq_node *n) {
    node_plan *own = plan(p, n);
    if (!own->config || plan(p, own->leader)->row->replacement)
        return;
    bool read_as_codes = false;
    bool read_as_floats = false;
    bool leaves_graph = false;
    EACH_USE(u, n) {
        *(plan_is_static(plan(p, u->user)) ? &read_as_codes : &read_as_floats) = true;
        leaves_graph = leaves_graph || u->user->kind == FXQ_OUTPUT;
    }
    bool may_give_floats = p->target->flags & TARGET_FLOAT_RESULTS || own->leader->op != &op_conv;
    own->float_output = is_unholdable(p, n) || (read_as_floats && has_unlike_channels(p, n)) ||
                        (may_give_floats && (leaves_graph || !read_as_codes));
    if (own->float_output && !is_wanted_anywhere(own->row) && !(read_as_codes && own->fused))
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
    for (const fxq_node *n = g->output; n && target->flags & TARGET_SPARING; n = n->previous)
        spare_result(&p, n);
    if (unreached)
        *unreached = p.unreached;
    return p.plans;
}
