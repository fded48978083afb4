/* Inserting observers. First decide which nodes are quantized and which of them form units, with
 * no observer inside; then place observers on the units' inputs and outputs. */
#include "quant/policy.h"

#include <stdio.h>

typedef struct node_plan {
    const target_op *row;
    const qconfig *config;  /* NULL for a node that stays in float */
    const fxq_node *leader; /* the first node of its unit */
    const fxq_node *fused;  /* the node before it in the unit */
    bool float_output;
    fxq_node *input_observers;
    /* For observers. */
    bool is_output, is_shared;
    fxq_node *shares_with; /* a step towards the representative of its group */
    fxq_node *sibling;     /* the next input observer of the same value */
} node_plan;

typedef struct preparer {
    fxq_graph *graph;
    const quant_policy *policy;
    arena arena;
    VEC(node_plan) plans;
    int64_t observer_count;
} preparer;

static node_plan *plan(const preparer *p, const fxq_node *n) {
    return &p->plans.at[n->id];
}

static bool is_static(const preparer *p, const fxq_node *n) {
    return plan(p, n)->config && !plan(p, n)->config->activation.dynamic;
}

static op_class class_of(const preparer *p, const fxq_node *n) {
    return plan(p, plan(p, n)->leader)->row->class;
}

/* Whether the argument is an activation: not a weight, a bias, a norm's statistics or a scalar. */
static bool is_activation(const fxq_node *n, int index) {
    const fxq_node *value = arg(n, index);
    if (index > 0 && !has_trait(n, OP_ELEMENTWISE | OP_VARIADIC) && n->op != &op_matmul)
        return false;
    return !(constant_of(value) && value->results->rank == 0);
}

static bool reads_only_quantized(const preparer *p, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (is_activation(n, i) && !is_static(p, arg(n, i)))
            return false;
    return true;
}

/* The argument whose unit the node continues, if there is one. */
static const fxq_node *unit_before(const preparer *p, const fxq_node *n, const qconfig *config) {
    bool residual = n->op == &op_add && reads_only_quantized(p, n);
    if (!residual && !(plan(p, n)->row->roles & ROLE_ENDS_UNIT))
        return NULL;
    const fxq_node *best = NULL;
    for (int i = 0; i < n->arg_count; i++) {
        const node_plan *before = plan(p, arg(n, i));
        if (before->config == config && only_user(arg(n, i)) &&
            before->row->roles & (residual ? ROLE_TAKES_RESIDUAL : ROLE_LEADS_UNIT) &&
            (!best || arg(n, i)->order > best->order))
            best = arg(n, i);
    }
    return best;
}

static void choose_units(const preparer *p) {
    const quant_target *target = p->policy->target;
    EACH_NODE(n, p->graph) {
        node_plan *own = plan(p, n);
        own->row = n->op ? target_row(target, n) : NULL;
        const qconfig *config = own->row ? policy_config(p->policy, n) : NULL;
        if (!config)
            continue;
        own->fused = unit_before(p, n, config);
        own->leader = own->fused ? plan(p, own->fused)->leader : n;
        bool supported = config->activation.dynamic ? own->row->roles & ROLE_DYNAMIC
                                                    : own->row->class != CLASS_UNSUPPORTED;
        bool worthwhile = !target->only_between_layers || own->row->class == CLASS_WEIGHTED ||
                          reads_only_quantized(p, n);
        own->config = own->fused || (supported && worthwhile) ? config : NULL;
    }
}

static void drop_unread_outputs(const preparer *p) {
    EACH_NODE_REVERSED(n, p->graph) {
        node_plan *own = plan(p, n);
        own->float_output = true;
        EACH_USE(u, n) {
            own->float_output = own->float_output && !is_static(p, u->user);
        }
        if (own->config && own->float_output && own->row->class != CLASS_WEIGHTED)
            own->config = NULL;
    }
}

static fxq_node *add_observer(preparer *p, fxq_node *value, const observer_attrs *attrs) {
    fxq_graph *g = p->graph;
    char name[64];
    snprintf(name, sizeof name, "activation_post_process_%lld", (long long)p->observer_count++);
    if (!VEC_PUSH(&p->arena, &p->plans, (node_plan){0}))
        return NULL;
    graph_insert_after(g, value);
    g->next_name = name;
    fxq_node *observer = CALL(g, &op_observer, attrs, value);
    g->next_name = NULL;
    return observer;
}

static bool same_observer(const observer_attrs *a, const observer_attrs *b) {
    EACH_FIELD(f, op_observer.fields) {
        fxq_literal ours = field_get(f, a);
        fxq_literal theirs = field_get(f, b);
        if (!literals_equal(&ours, &theirs))
            return false;
    }
    return true;
}

static void observe_argument(preparer *p, use *slot, const observer_attrs *attrs) {
    fxq_node *value = slot->value;
    fxq_node *observer = plan(p, value)->input_observers;
    while (observer && !same_observer(observer->attrs, attrs))
        observer = plan(p, observer)->sibling;
    if (!observer) {
        observer = add_observer(p, value, attrs);
        if (!observer)
            return;
        plan(p, observer)->sibling = plan(p, value)->input_observers;
        plan(p, value)->input_observers = observer;
    }
    use_set(slot, observer);
}

static void observe_inputs(preparer *p, fxq_node *n) {
    const qconfig *config = plan(p, n)->config;
    for (int i = 0; i < n->arg_count; i++) {
        if (!is_activation(n, i) || arg(n, i) == plan(p, n)->fused)
            continue;
        bool quantized = plan(p, arg(n, i))->is_output;
        /* Set parameters must not be forced on the other inputs of a concat. */
        bool clashes = quantized && n->op == &op_concat &&
                       ((const observer_attrs *)arg(n, i)->attrs)->scale != 0;
        if (!quantized || clashes || config->activation.dynamic)
            observe_argument(p, &n->args[i], &config->activation);
    }
    if (plan(p, n)->row->class == CLASS_WEIGHTED)
        observe_argument(p, &n->args[1], &config->weight);
}

static fxq_node *representative(const preparer *p, fxq_node *observer) {
    fxq_node *root = observer;
    while (plan(p, root)->shares_with)
        root = plan(p, root)->shares_with;
    while (observer != root) {
        fxq_node *next = plan(p, observer)->shares_with;
        plan(p, observer)->shares_with = root;
        observer = next;
    }
    return root;
}

static void share(const preparer *p, fxq_node *a, fxq_node *b) {
    plan(p, a)->is_shared = plan(p, b)->is_shared = true;
    if (representative(p, a) != representative(p, b))
        plan(p, representative(p, b))->shares_with = representative(p, a);
}

static void observe_output(preparer *p, fxq_node *n) {
    const fxq_node *leader = plan(p, n)->leader;
    observer_attrs attrs = plan(p, n)->config->activation;
    bool sharing = class_of(p, n) == CLASS_SHARING;
    if (class_of(p, n) == CLASS_FIXED) {
        qparams fixed = plan(p, leader)->row->fixed;
        attrs = (observer_attrs){FXQ_U8, .eps = attrs.eps, .scale = fixed.scale,
                                 .zero_point = fixed.zero_point};
    }
    for (int i = leader->arg_count - 1; sharing && i >= 0; i--)
        if (is_call(arg(leader, i), &op_observer))
            attrs = *(const observer_attrs *)arg(leader, i)->attrs;
    fxq_node *observer = add_observer(p, n, &attrs);
    if (!observer)
        return;
    node_replace_uses(n, observer);
    plan(p, observer)->is_output = true;
    for (int i = 0; sharing && i < leader->arg_count; i++)
        if (is_call(arg(leader, i), &op_observer))
            share(p, arg(leader, i), observer);
}

static bool ends_unit(const preparer *p, const fxq_node *n) {
    const fxq_node *user = only_user(n);
    return !user || !plan(p, user)->config || plan(p, user)->fused != n;
}

static void number_groups(const preparer *p) {
    int64_t groups = 0;
    EACH_NODE(n, p->graph) {
        if (!plan(p, n)->is_shared)
            continue;
        observer_attrs *root = (observer_attrs *)representative(p, n)->attrs;
        root->group = root->group ? root->group : ++groups;
        ((observer_attrs *)n->attrs)->group = root->group;
    }
}

static bool check_unprepared(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_observer) || is_call(n, &op_dequantize))
            return FAIL(g->ctx, FXQ_ERROR_INVALID,
                        "the graph is already %s; start from the float model",
                        n->op == &op_observer ? "prepared" : "quantized");
    }
    return true;
}

void prepare(fxq_graph *g, const quant_policy *policy) {
    preparer p = {g, policy, {.ctx = g->ctx}};
    p.plans.at = check_unprepared(g) ? ARENA_NEW(&p.arena, node_plan, g->id_count) : NULL;
    if (!p.plans.at)
        return;
    p.plans.count = p.plans.capacity = g->id_count;
    choose_units(&p);
    if (policy->target->only_between_layers)
        drop_unread_outputs(&p);
    for (fxq_node *n = g->first; n && !failed(g->ctx); n = n->next) {
        if (!plan(&p, n)->config)
            continue;
        observe_inputs(&p, n);
        if (is_static(&p, n) && !plan(&p, n)->float_output && ends_unit(&p, n))
            observe_output(&p, n);
    }
    number_groups(&p);
    graph_insert_before(g, NULL);
    arena_free(&p.arena);
}

fxq_status fxq_prepare(fxq_graph *graph, const fxq_quantize_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_quantize_options own;
    quant_policy policy;
    if (policy_from_options(ctx, options, &own, &policy))
        prepare(graph, &policy);
    return status_of(ctx);
}
