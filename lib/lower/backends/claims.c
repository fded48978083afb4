/* Asking a backend's converters which nodes they would take into regions. */
#include "ir/loops.h"
#include "lower/backends/backends.h"
#include "ops/random.h"

typedef struct trial {
    partition *partition;
    const registered_converter *converter;
    const char *refusal; /* the last that a support test gave for this node */
} trial;

static bool keep_claim(partition *p, const claim *found) {
    const pattern *shape = found->converter->pattern;
    claim *c = arena_copy(&p->arena, &(claim){found->converter, found->root}, sizeof *c);
    if (c && shape && shape->variable_count)
        c->variables = arena_copy(&p->arena, found->variables,
                                  (size_t)shape->variable_count * sizeof(fxq_node *));
    for (size_t i = 0; c && i < found->nodes.count; i++)
        (void)VEC_PUSH(&p->arena, &c->nodes, found->nodes.at[i]);
    for (const use *u = is_tuple(found->root) ? found->root->uses : NULL; c && u; u = u->next)
        (void)VEC_PUSH(&p->arena, &c->nodes, u->user);
    for (size_t i = 0; c && i < c->nodes.count; i++) {
        p->claims[c->nodes.at[i]->id] = c;
        p->reasons[c->nodes.at[i]->id] = NULL;
    }
    return c;
}

static const char *why_not_offered(const partition *p, const claim *c, const fxq_node *n) {
    if (has_trait(n, OP_DEFINES_SIZES | OP_CHOOSES))
        return "it settles sizes or a branch during the run";
    if (is_loop_op(n->op))
        return "it steers a loop";
    if (n->op == &op_run_key)
        return "only the session knows its value";
    if (has_trait(n, OP_CHECKS))
        return "it is a check, which must be able to stop the run";
    if (p->claims[n->id] || (n->op == &op_getitem && !is_in_claim(c, arg(n, 0))))
        return "a part of the pattern belongs to another layer";
    for (const use *u = n == c->root ? NULL : n->uses; u; u = u->next)
        if (!is_in_claim(c, u->user))
            return "a value inside the pattern has other users";
    return why_not_in_form(&p->backend->def, n);
}

static bool try_claim(trial *t, const claim *c) {
    partition *p = t->partition;
    const char *refusal = NULL;
    for (size_t i = 0; i < c->nodes.count && !refusal; i++)
        refusal = why_not_offered(p, c, c->nodes.at[i]);
    if (!refusal)
        refusal = ask_converter(&(layer_scope){p->arena.ctx, p, c});
    if (refusal)
        t->refusal = arena_string(&p->arena, refusal);
    return !refusal && keep_claim(p, c);
}

/* The matcher calls this as a rule's guard. So after a refusal it goes on to try a commutative op's
 * arguments in the other order. */
static bool try_match(const fxq_match *m) {
    trial *t = fxq_match_user(m);
    const pattern *shape = t->converter->pattern;
    fxq_node *variables[MAX_VARIABLES];
    const fxq_node *calls[MAX_TERMS];
    for (int i = 0; i < shape->variable_count; i++)
        variables[i] = fxq_match_value(m, shape->variables[i]);
    return try_claim(
        t, &(claim){t->converter, fxq_match_root(m), variables, {calls, match_calls(m, calls)}});
}

static void offer(partition *p, fxq_node *n) {
    trial t = {p};
    const char *reason = "no converter takes this op";
    for (size_t i = 0; i < p->backend->converters.count && !failed(p->arena.ctx); i++) {
        const registered_converter *c = t.converter = p->backend->converters.at[i];
        if (c->op != n->op || !c->def.convert)
            continue;
        reason = "no converter's pattern matches";
        if (c->pattern ? match_at(c->pattern, &(rule){.when = try_match, .user = &t}, n)
                       : try_claim(&t, &(claim){c, n, NULL, {(const fxq_node *[]){n}, 1}}))
            return;
    }
    p->reasons[n->id] = t.refusal ? t.refusal : reason;
}

/* From the last node back, so that a pattern gets its inner nodes before they are offered alone. */
void find_claims(partition *p) {
    fxq_context *ctx = p->arena.ctx;
    for (fxq_node *n = p->graph->output; n && !failed(ctx); n = n->previous) {
        if (n->op && !p->claims[n->id])
            offer(p, n);
        if (failed(ctx))
            blame(ctx, n);
    }
}
