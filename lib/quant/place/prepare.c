/* Placing observers on the inputs and outputs of units, and tying together those that share. */
#include "base/os/float_mode.h"
#include "ops/blocks.h"
#include "ops/layer.h"
#include "ops/recurrent.h"
#include "quant/blocks/convert.h"
#include "quant/place/brought.h"
#include "quant/place/units.h"

#include <stdio.h>

/* By node id, for values and for observers. */
typedef struct placement {
    fxq_node *input_observers; /* of a value */
    fxq_node *sibling;         /* the next input observer of the same value */
    fxq_node *shares_with;     /* a step towards the representative of its group */
    bool is_output, is_shared;
} placement;

typedef struct preparer {
    fxq_graph *graph;
    const quant_policy *policy;
    arena arena;
    const node_plan *plans;
    size_t planned; /* the observers have the ids from here on */
    VEC(placement) places;
} preparer;

static placement *place(const preparer *p, const fxq_node *n) {
    return &p->places.at[n->id];
}

static observer observer_of(const fxq_node *n) {
    return (observer){n->op, *(const observer_attrs *)n->attrs};
}

static fxq_node *add_observer(preparer *p, fxq_node *value, const observer *o) {
    fxq_graph *g = p->graph;
    char name[64];
    snprintf(name, sizeof name, "activation_post_process_%zu", p->places.count - p->planned);
    if (!VEC_PUSH(&p->arena, &p->places, (placement){0}))
        return NULL;
    graph_insert_after(g, value);
    g->next_name = name;
    fxq_node *added = CALL(g, o->op, &o->attrs, value);
    g->next_name = NULL;
    return added;
}

static bool is_like(const fxq_node *n, const observer *o) {
    observer existing = observer_of(n);
    return same_observer(&existing, o);
}

static void observe_argument(preparer *p, use *slot, const observer *o) {
    fxq_node *value = slot->value;
    fxq_node *n = place(p, value)->input_observers;
    if (o->attrs.dtype == FXQ_F32)
        return;
    while (n && !is_like(n, o))
        n = place(p, n)->sibling;
    if (!n) {
        n = add_observer(p, value, o);
        if (!n)
            return;
        place(p, n)->sibling = place(p, value)->input_observers;
        place(p, value)->input_observers = n;
    }
    use_set(slot, n);
}

/* Whether `n` needs an input observer of its own, although its argument is the observer `output`.
 */
static bool needs_another(const fxq_node *n, const fxq_node *output, const observer *wanted) {
    const observer_attrs *has = output->attrs;
    /* Set parameters must not be forced on the other inputs of a concat. */
    return wanted->attrs.dynamic || has->dtype != wanted->attrs.dtype ||
           (n->op == &op_concat && (has->scale != 0 || wanted->attrs.scale != 0) &&
            !is_like(output, wanted));
}

static observer weight_observer(const fxq_node *n, const node_plan *plan) {
    observer weight = plan->config->weight;
    if (calls_layer(n) && n->op->layer->output_axis && weight.attrs.per_channel) {
        layer_view v = layer_view_of(n);
        bool by_group = plan->row->roles & ROLE_DEPTHWISE_SCALES && is_depthwise(&v);
        weight.attrs.axis = by_group ? 0 : v.output_axis;
    }
    return weight;
}

/* A narrow input costs little in float. It may be raw features in unlike units, as may one whose
 * columns of weights differ widely, and a row's one scale would lose the small ones. */
static bool suits_one_scale(const fxq_tensor *weight) {
    enum { LEAST_INPUTS = 16, MOST_COLUMN_SPREAD = 16 };
    const float *w = weight->data;
    const int64_t columns = weight->shape[1];
    value_range peaks = EMPTY_RANGE;
    for (int64_t column = 0; column < columns; column++) {
        float peak = 0;
        for (int64_t row = 0; row < weight->shape[0]; row++)
            peak =
                fabsf(w[row * columns + column]) > peak ? fabsf(w[row * columns + column]) : peak;
        peaks = peak > 0 ? range_union(peaks, (value_range){peak, peak}) : peaks;
    }
    return columns >= LEAST_INPUTS && !(peaks.max > peaks.min * MOST_COLUMN_SPREAD);
}

static void observe_recurrent(preparer *p, fxq_node *n, const qconfig *config) {
    observer by_row = default_observer();
    by_row.attrs.dynamic = by_row.attrs.per_channel = true;
    by_row.attrs.eps = RECURRENT_EPS;
    observe_argument(p, &n->args[RECURRENT_RECURRENCE], &config->weight);
    if (observer_is_integer(&config->weight.attrs) &&
        !suits_one_scale(arg(n, RECURRENT_WEIGHT)->results))
        return;
    observe_argument(p, &n->args[RECURRENT_WEIGHT], &config->weight);
    if (multiplies_integers(config))
        observe_argument(p, &n->args[RECURRENT_X], &by_row);
}

static void observe_inputs(preparer *p, fxq_node *n) {
    const node_plan *plan = &p->plans[n->id];
    if (plan->row->roles & ROLE_RECURRENT) {
        observe_recurrent(p, n, plan->config);
        return;
    }
    bool joins = n->op == &op_concat && plan->row->class == FXQ_CLASS_SHARING;
    for (int i = 0; i < n->arg_count; i++) {
        if (!is_activation(n, plan->row, i) || arg(n, i) == plan->fused)
            continue;
        observer wanted =
            observer_keeping(plan->config->activation,
                             brought_for(p->policy, joins ? n : through_observers(arg(n, i))));
        if (!place(p, arg(n, i))->is_output || needs_another(n, arg(n, i), &wanted))
            observe_argument(p, &n->args[i], &wanted);
    }
    if (plan->row->class != FXQ_CLASS_WEIGHTED)
        return;
    observer weight = weight_observer(n, plan);
    observe_argument(p, &n->args[weight_position(n, plan->row)], &weight);
}

static fxq_node *representative(const preparer *p, fxq_node *n) {
    fxq_node *root = n;
    while (place(p, root)->shares_with)
        root = place(p, root)->shares_with;
    while (n != root) {
        fxq_node *next = place(p, n)->shares_with;
        place(p, n)->shares_with = root;
        n = next;
    }
    return root;
}

static void share(const preparer *p, fxq_node *a, fxq_node *b) {
    place(p, a)->is_shared = place(p, b)->is_shared = true;
    if (representative(p, a) != representative(p, b))
        place(p, representative(p, b))->shares_with = representative(p, a);
}

/* A target's fixed parameters are for all of its codes, whatever the settings make of those. */
static observer fixed_observer(const quant_target *target, const target_op *row) {
    observer o = default_observer();
    if (!(row->roles & ROLE_FIXED_U8)) {
        o.attrs.dtype = target->activation.attrs.dtype;
        o.attrs.codes = target->activation.attrs.codes;
    }
    o.attrs.scale = row->fixed.scale;
    o.attrs.zero_point = row->fixed.zero_point;
    return o;
}

static void observe_output(preparer *p, fxq_node *n) {
    const fxq_node *leader = p->plans[n->id].leader;
    const target_op *row = p->plans[leader->id].row;
    observer o = observer_keeping(p->plans[n->id].config->activation, brought_for(p->policy, n));
    /* An op may move the axis of a per-channel observer. */
    bool sharing = row->class == FXQ_CLASS_SHARING && !o.attrs.per_channel;
    if (row->class == FXQ_CLASS_FIXED && observer_is_integer(&o.attrs))
        o = fixed_observer(p->policy->target, row);
    for (int i = leader->arg_count - 1; sharing && i >= 0; i--)
        if (arg(leader, i) && is_observer_op(arg(leader, i)->op))
            o = observer_of(arg(leader, i));
    fxq_node *added = add_observer(p, n, &o);
    if (!added)
        return;
    node_replace_uses(n, added);
    place(p, added)->is_output = true;
    for (int i = 0; sharing && i < leader->arg_count; i++)
        if (arg(leader, i) && is_observer_op(arg(leader, i)->op))
            share(p, arg(leader, i), added);
}

static bool ends_unit(const preparer *p, const fxq_node *n) {
    const fxq_node *user = only_user(n);
    return !user || user->id >= p->planned || !p->plans[user->id].config ||
           p->plans[user->id].fused != n;
}

static bool has_set_parameters(const fxq_node *n) {
    return is_observer_op(n->op) && ((const observer_attrs *)n->attrs)->scale != 0;
}

/* State that is carried as codes must mean the same at both ends. Set parameters, such as those of
 * a tanh, must not be forced on what shares with the input, so such an output is rescaled. */
static void share_state(preparer *p) {
    const fxq_graph *g = p->graph;
    for (size_t i = 0; p->policy->state_sources && i < g->inputs.count; i++) {
        int source = p->policy->state_sources[i];
        fxq_node *next = source >= 0 ? arg(g->output, source) : NULL;
        fxq_node *o = place(p, g->inputs.at[i])->input_observers;
        if (o && next && has_set_parameters(next) && !has_set_parameters(o)) {
            const observer like = observer_of(o);
            next = add_observer(p, next, &like);
            if (next)
                use_set(&g->output->args[source], next);
        }
        for (; o && next && is_observer_op(next->op); o = place(p, o)->sibling)
            share(p, o, next);
    }
}

static void number_groups(const preparer *p) {
    int64_t groups = 0;
    EACH_NODE(n, p->graph) {
        if (!place(p, n)->is_shared)
            continue;
        observer_attrs *root = (observer_attrs *)representative(p, n)->attrs;
        root->group = root->group ? root->group : ++groups;
        ((observer_attrs *)n->attrs)->group = root->group;
    }
}

bool check_unprepared(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_observer_op(n->op) || is_call(n, &op_dequantize) ||
            is_call(n, &op_dequantize_blocks))
            return FAIL(
                g->ctx, FXQ_ERROR_INVALID, "the graph is already %s; start from the float model%s",
                is_observer_op(n->op) ? "prepared" : "quantized",
                is_call(n, &op_dequantize) ? ", or quantize it for a `target` that you name" : "");
    }
    return true;
}

void prepare(fxq_graph *g, const quant_policy *policy, const qconfig *const *configs,
             const stats_view *seen, bool quiet) {
    const fxq_node *unreached = NULL;
    preparer p = {g, policy, {.ctx = g->ctx}, .planned = g->id_count};
    p.plans = configs ? plan_units(&p.arena, g, policy->target, configs, seen, &unreached) : NULL;
    if (unreached && !quiet)
        warn(g->ctx, "no sample reached '%s'; it stays in float, as do any others like it",
             node_label(unreached));
    p.places.at = p.plans ? ARENA_NEW(&p.arena, placement, g->id_count) : NULL;
    p.places.count = p.places.capacity = g->id_count;
    for (fxq_node *n = g->first; p.places.at && n && !failed(g->ctx); n = n->next) {
        const node_plan *plan = n->id < p.planned ? &p.plans[n->id] : NULL;
        if (!plan || !plan->config)
            continue;
        observe_inputs(&p, n);
        if (plan_is_static(plan) && (!plan->float_output || brought_for(policy, n)) &&
            ends_unit(&p, n))
            observe_output(&p, n);
    }
    if (p.places.at && !failed(g->ctx)) {
        share_state(&p);
        number_groups(&p);
    }
    graph_insert_before(g, NULL);
    arena_free(&p.arena);
}

fxq_status fxq_prepare(fxq_graph *graph, const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    quant_policy p;
    if (policy_init(&p, ctx, options) && check_unprepared(graph) &&
        policy_check_names(&p, graph, graph)) {
        stats_view seen = stats_view_of(&p.arena, p.options.stats, graph);
        convert_to_blocks(graph, &p, &seen, false);
        prepare(graph, &p, policy_resolve(&p, graph, &p.arena), &seen, false);
    }
    policy_free(&p);
    return status_of(ctx);
}
