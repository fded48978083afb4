/* A session's networks: building them at its sizes, and running them. */
#include "base/arith.h"
#include "kernels/kernels.h"
#include "lower/backends/backends.h"

#include <assert.h>

typedef VEC(fxq_value *) value_list;

typedef struct network {
    fxq_network shown;
    arena arena;
    bool begun;
    value_list values, inputs, outputs;
    int64_t macs;
} network;

typedef struct networks {
    fxq_context *ctx;
    const partition *partition;
    const binding *binding;
    void *session;
    network *at;    /* by region */
    bool *has_work; /* by the id of a claim's root */
    /* By node id, and empty between builds. */
    fxq_value **made, **visible;
} networks;

static bool check(const networks *s, const char *fault) {
    if (fault)
        error_set(s->ctx, FXQ_ERROR_UNSUPPORTED, "%s", fault);
    return !failed(s->ctx);
}

static bool blame_region(const networks *s, int index) {
    error_prefix(s->ctx, "backend '%s', region %d", s->partition->backend->def.name, index);
    return !failed(s->ctx);
}

/* Whether, at these sizes, the node's value is read outside its region or by a layer that has work.
 * `has_work` must be set already for the region's later layers. */
static bool is_wanted(const networks *s, const fxq_node *n) {
    const partition *p = s->partition;
    if (s->binding->skipped[n->id] || (!is_tuple(n) && tensor_count(bound(s->binding, n)) == 0))
        return false;
    EACH_USE(u, n) {
        if (u->user->op == &op_getitem ? is_wanted(s, u->user)
                                       : p->region_of[u->user->id] != p->region_of[n->id] ||
                                             s->has_work[p->claims[u->user->id]->root->id])
            return true;
    }
    return false;
}

static void add_value(networks *s, network *net, const fxq_node *n, fxq_value_role role) {
    if (is_tuple(n) || s->made[n->id])
        return;
    assert(s->partition->values[n->id]);
    fxq_value *v = arena_copy(&net->arena, s->partition->values[n->id], sizeof *v);
    if (!v || !VEC_PUSH(&net->arena, &net->values, v))
        return;
    s->made[n->id] = v;
    v->role = constant_of(n) ? FXQ_VALUE_CONSTANT : role;
    v->tensor = bound(s->binding, n);
    if (role == FXQ_VALUE_INPUT)
        s->visible[n->id] = v;
    if (v->role == FXQ_VALUE_INPUT || v->role == FXQ_VALUE_OUTPUT)
        (void)VEC_PUSH(&net->arena, role == FXQ_VALUE_INPUT ? &net->inputs : &net->outputs, v);
}

/* Adds a layer's results and arguments to the network. An argument that no earlier layer has made
 * becomes an input, even the empty result of a layer that was left out. */
static void add_values(networks *s, network *net, const claim *c) {
    for (const fxq_node **n = c->nodes.at; n < c->nodes.at + c->nodes.count; n++)
        add_value(s, net, *n,
                  leaves_region(s->partition->region_of, *n) ? FXQ_VALUE_OUTPUT : FXQ_VALUE_INNER);
    for (const fxq_node **n = c->nodes.at; n < c->nodes.at + c->nodes.count; n++) {
        for (int i = 0; i < (*n)->arg_count; i++)
            if (arg(*n, i))
                add_value(s, net, arg(*n, i), FXQ_VALUE_INPUT);
        const op_call *call = &s->binding->calls[(*n)->id];
        if (call->op && __builtin_add_overflow(net->macs, op_macs(call), &net->macs))
            net->macs = INT64_MAX;
    }
}

static void convert(networks *s, network *net, const claim *c) {
    for (const fxq_node **n = c->nodes.at; n < c->nodes.at + c->nodes.count; n++)
        s->visible[(*n)->id] = s->made[(*n)->id];
    layer_scope scope = {s->ctx, (partition *)s->partition, c, .binding = s->binding,
                         .visible = s->visible};
    fxq_layer layer = layer_of(&scope, &net->shown);
    if (!check(s, c->converter->def.convert(&layer)))
        blame(s->ctx, c->root);
    for (const fxq_node **n = c->nodes.at; n < c->nodes.at + c->nodes.count; n++)
        if (!is_claim_result(c, *n))
            s->visible[(*n)->id] = NULL;
}

static void release(const networks *s, network *net) {
    if (net->begun && s->partition->backend->def.release)
        s->partition->backend->def.release(&net->shown);
    arena_free(&net->arena);
    *net = (network){.arena = {.ctx = s->ctx}};
}

static bool build(void *state, int index) {
    networks *s = state;
    const fxq_backend_def *def = &s->partition->backend->def;
    const region *r = &s->partition->regions[index];
    network *net = &s->at[index];
    release(s, net);
    for (size_t i = r->claims.count; i-- > 0;)
        s->has_work[r->claims.at[i]->root->id] = is_wanted(s, r->claims.at[i]->root);
    for (size_t i = 0; i < r->claims.count; i++)
        if (s->has_work[r->claims.at[i]->root->id])
            add_values(s, net, r->claims.at[i]);
    net->shown = (fxq_network){sizeof net->shown,
                               def->user,
                               s->session,
                               .region = index,
                               .input_count = (int)net->inputs.count,
                               .output_count = (int)net->outputs.count,
                               .inputs = net->inputs.at,
                               .outputs = net->outputs.at};
    net->begun = net->outputs.count > 0 && !failed(s->ctx);
    if (net->begun && def->begin)
        check(s, def->begin(&net->shown));
    for (size_t i = 0; net->begun && i < r->claims.count && !failed(s->ctx); i++)
        if (s->has_work[r->claims.at[i]->root->id])
            convert(s, net, r->claims.at[i]);
    if (net->begun && def->finish && !failed(s->ctx))
        check(s, def->finish(&net->shown));
    for (size_t i = 0; i < net->values.count; i++)
        s->made[net->values.at[i]->node->id] = s->visible[net->values.at[i]->node->id] = NULL;
    return blame_region(s, index);
}

static bool has_finite_inputs(const networks *s, const network *net) {
    for (size_t i = 0; i < net->inputs.count; i++) {
        const fxq_tensor *x = net->inputs.at[i]->tensor;
        if (x->dtype == FXQ_F32 && !s->partition->isa->floats->all_finite(x->data, tensor_count(x)))
            return false;
    }
    return true;
}

/* Runs the op's eval. Values that stay inside the region have no place in the memory plan, so they
 * are allocated from `inner`. */
static void evaluate_node(const networks *s, arena *inner, const fxq_node *n) {
    const op_call *c = &s->binding->calls[n->id];
    if (!c->op)
        return;
    bool needs_memory = !leaves_region(s->partition->region_of, n);
    for (int i = 0; needs_memory && i < op_result_count(c->op); i++)
        c->out[i].data = arena_alloc(inner, 1, tensor_bytes(&c->out[i]));
    if (failed(s->ctx))
        return;
    op_eval(c);
    binding_check_nan(s->binding);
    if (failed(s->ctx))
        blame(s->ctx, n);
}

/* Computes a region without its backend. Its nodes are consecutive. */
static void evaluate_region(const networks *s, int index) {
    const partition *p = s->partition;
    const fxq_node *n = p->regions[index].claims.at[0]->root;
    while (n->previous && p->region_of[n->previous->id] == index)
        n = n->previous;
    arena inner = {.ctx = s->ctx};
    for (; p->region_of[n->id] == index && !failed(s->ctx); n = n->next)
        if (s->has_work[p->claims[n->id]->root->id])
            evaluate_node(s, &inner, n);
    arena_free(&inner);
}

static void describe(const void *state, int index, fxq_step *done) {
    const networks *s = state;
    const network *net = &s->at[index];
    done->kernel = s->partition->backend->def.name;
    if (!net->begun)
        return;
    const fxq_value *last = net->outputs.at[net->outputs.count - 1];
    done->node = last->node;
    done->result = last->tensor;
    done->macs = net->macs;
}

static bool run(void *state, int index, fxq_step *done) {
    networks *s = state;
    network *net = &s->at[index];
    if (!net->begun)
        return true;
    describe(s, index, done);
    const fxq_backend_def *def = &s->partition->backend->def;
    if (def->flags & FXQ_BACKEND_FINITE_ONLY && !has_finite_inputs(s, net))
        evaluate_region(s, index);
    else
        check(s, def->run(&net->shown));
    return blame_region(s, index);
}

static void *open_networks(const void *detail, arena *a, const binding *b, int threads) {
    const partition *p = detail;
    const fxq_backend_def *def = &p->backend->def;
    networks own = {a->ctx, p, b};
    own.at = ARENA_NEW(a, network, p->shown.region_count);
    own.has_work = ARENA_NEW(a, bool, p->graph->id_count);
    own.made = ARENA_NEW(a, fxq_value *, p->graph->id_count);
    own.visible = ARENA_NEW(a, fxq_value *, p->graph->id_count);
    networks *s = arena_copy(a, &own, sizeof own);
    if (s && !failed(a->ctx) && def->open_session)
        check(s, def->open_session(def->user, threads, &s->session));
    error_prefix(a->ctx, "backend '%s'", def->name);
    return failed(a->ctx) ? NULL : s;
}

static void close_networks(void *state) {
    networks *s = state;
    const fxq_backend_def *def = &s->partition->backend->def;
    for (int i = 0; i < s->partition->shown.region_count; i++)
        release(s, &s->at[i]);
    if (def->close_session)
        def->close_session(def->user, s->session);
}

delegate delegate_of(partition *p, const kernel_set *isa) {
    p->isa = isa;
    return (delegate){p,   p->region_of,   open_networks,  build,
                      run, close_networks, partition_free, describe};
}
