/* The rule engine.
 *
 * A *sweep* visits the nodes in order, and tries each rule with the node as the *root*, the call
 * that the pattern's outermost term stands for. Matching backtracks over the two orders of each
 * commutative call. The replacement is built before the root, and only when its type has been
 * checked does it take over the root's uses, so a rule that fails leaves the graph as it was. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ir/formats/print.h"
#include "pass/rules.h"

#include <assert.h>
#include <fxq/pass.h>
#include <math.h>

/* Exporters print the same constant with different last digits. */
#define NUMBER_TOLERANCE 2e-6

/* What one call of fxq_rewrite() may spend. Each commutative call in a pattern can double the steps
 * of matching, and the nodes of a replacement keep their memory even if it is dropped. */
enum {
    REWRITES_PER_NODE = 32,
    NEW_NODES_PER_NODE = 64,
    SPARE_NODES = 1 << 16,
    STEPS_PER_NODE = 1 << 14,
    SPARE_STEPS = 1 << 22,
};

typedef struct allowance {
    int64_t rewrites, steps; /* that are left */
    size_t id_limit;
} allowance;

typedef struct goal {
    const term *term;
    fxq_node *node;
} goal;

/* Matching works through a list of goals, each adding its arguments' at the end. Backtracking is
 * a shorter list and fewer bound variables. */
struct fxq_match {
    const rule *rule;
    const pattern *pattern;
    goal goals[MAX_TERMS];
    fxq_node *values[MAX_VARIABLES];
    int goal_count; /* once all are met */
    int64_t steps_left;
};

fxq_node *fxq_match_root(const fxq_match *m) {
    return m->goals[0].node;
}

fxq_node *fxq_match_value(const fxq_match *m, const char *variable) {
    int index = pattern_variable(m->pattern, variable);
    return index == NO_VARIABLE ? NULL : m->values[index];
}

void *fxq_match_user(const fxq_match *m) {
    return m->rule->user;
}

static bool is_number(const fxq_node *n, double number) {
    const fxq_tensor *value = constant_of(n);
    if (!value || !is_scalar(value))
        return false;
    /* Whole numbers are exact in every spelling, and x * 1.000001 is not x. */
    double tolerance = number == floor(number) ? 0 : NUMBER_TOLERANCE * fabs(number);
    return fabs(element_real(value, 0) - number) <= tolerance;
}

static bool call_fits(const term *t, const fxq_node *n) {
    if (!is_call(n, t->op) || n->arg_count < t->arg_count)
        return false;
    for (int i = t->arg_count; i < n->arg_count; i++)
        if (arg(n, i))
            return false;
    for (size_t i = 0; i < t->literals.count; i++) {
        fxq_literal value = field_get(t->literals.at[i].field, n->attrs);
        if (!literals_equal(&value, &t->literals.at[i].value))
            return false;
    }
    return true;
}

static bool term_fits(const term *t, const fxq_node *n) {
    if (!n || t->kind == TERM_NONE)
        return !n && (t->optional || t->kind == TERM_NONE);
    if (t->kind != TERM_VARIABLE)
        return t->kind == TERM_CALL ? call_fits(t, n) : is_number(n, t->number);
    return (!t->must_be_constant || constant_of(n)) &&
           (!t->must_be_scalar || is_scalar(n->results));
}

static bool is_matched_call(const fxq_match *m, int goal_count, const fxq_node *n) {
    for (int i = 0; i < goal_count; i++)
        if (m->goals[i].node == n && m->goals[i].term->kind == TERM_CALL)
            return true;
    return false;
}

static bool inner_nodes_are_private(const fxq_match *m, int goal_count) {
    for (const goal *g = m->goals + 1; g < m->goals + goal_count; g++) {
        if (g->term->kind != TERM_CALL || has_trait(g->node, OP_CHEAP))
            continue;
        EACH_USE(u, g->node) {
            if (!is_matched_call(m, goal_count, u->user))
                return false;
        }
    }
    return true;
}

static bool solve(fxq_match *m, int done, int count, unsigned bound) {
    m->goal_count = count;
    m->steps_left -= done == count ? count : 1;
    if (m->steps_left < 0)
        return FAIL(fxq_match_root(m)->graph->ctx, FXQ_ERROR_UNSUPPORTED,
                    "matching takes too many steps; use fewer rules, or fewer commutative calls "
                    "in one");
    if (done == count)
        return inner_nodes_are_private(m, count) && (!m->rule->when || m->rule->when(m));
    const term *t = m->goals[done].term;
    fxq_node *n = m->goals[done].node;
    if (!t || !term_fits(t, n))
        return false;
    if (t->variable != NO_VARIABLE) {
        if (bound & 1U << t->variable && m->values[t->variable] != n)
            return false;
        m->values[t->variable] = n;
        bound |= 1U << t->variable;
    }
    int orders = t->kind == TERM_CALL && t->op->traits & OP_COMMUTATIVE ? 2 : 1;
    assert(count + t->arg_count <= MAX_TERMS);
    for (int swapped = 0; swapped < orders; swapped++) {
        for (int i = 0; i < t->arg_count; i++)
            m->goals[count + i] = (goal){t->args[i], arg(n, i ^ swapped)};
        if (solve(m, done + 1, count + t->arg_count, bound))
            return true;
    }
    return false;
}

bool match_at(const pattern *p, const rule *r, fxq_node *root) {
    return solve(&(fxq_match){r, p, {{p->before, root}}, .steps_left = SPARE_STEPS}, 0, 1, 0);
}

size_t match_calls(const fxq_match *m, const fxq_node **calls) {
    size_t count = 0;
    for (int i = 0; i < m->goal_count; i++)
        if (m->goals[i].term->kind == TERM_CALL && !is_matched_call(m, i, m->goals[i].node))
            calls[count++] = m->goals[i].node;
    return count;
}

static void copy_literals(const fxq_node *from, const fxq_op *op, void *attrs) {
    EACH_FIELD(f, from && from->op ? from->op->fields : NULL) {
        const field *same = field_find(op->fields, f->name);
        fxq_literal value = field_get(f, from->attrs);
        if (same)
            field_set(&from->graph->dims, same, attrs, &value);
    }
}

/* Fails as a call with the wrong types does. */
static fxq_node *misfit(fxq_graph *g, const char *fault, const char *name) {
    g->ill_typed = g->ill_typed || !failed(g->ctx);
    error_set(g->ctx, FXQ_ERROR_INVALID, "%s %s", fault, name);
    return NULL;
}

static bool holds(fxq_dtype dtype, double number) {
    const dtype_info *info = &dtypes[dtype];
    return info->is_float || (number == floor(number) && number >= (double)info->lowest &&
                              number <= (double)info->highest);
}

static void set_literal(fxq_graph *g, const fxq_match *m, const term_literal *l, void *attrs) {
    fxq_literal value = l->value;
    if (l->variable != NO_VARIABLE) {
        const fxq_tensor *scalar = constant_of(m->values[l->variable]);
        if (scalar && is_scalar(scalar))
            value = (fxq_literal){.kind = FXQ_LITERAL_FLOAT, .real = element_real(scalar, 0)};
        else
            misfit(g, "a scalar constant is needed for the literal", l->field->name);
    }
    field_set(&g->dims, l->field, attrs, &value);
}

/* A number has the dtype of the last value beside it, or else the root's. */
static fxq_node *instantiate(fxq_graph *g, const fxq_match *m, const term *t, fxq_dtype dtype) {
    if (t->kind == TERM_NUMBER)
        return holds(dtype, t->number)
                   ? graph_scalar(g, "number", dtype, t->number)
                   : misfit(g, "a number in the replacement does not fit", dtype_names[dtype]);
    if (t->kind != TERM_CALL)
        return t->kind == TERM_VARIABLE ? m->values[t->variable] : NULL;
    fxq_node *args[MAX_PARAMS];
    for (int i = 0; i < t->arg_count; i++) {
        args[i] = t->args[i]->kind == TERM_NUMBER ? NULL : instantiate(g, m, t->args[i], dtype);
        dtype = args[i] && args[i]->results->dtype != FXQ_BOOL ? args[i]->results->dtype : dtype;
    }
    for (int i = 0; i < t->arg_count; i++)
        args[i] = args[i] ? args[i] : instantiate(g, m, t->args[i], dtype);
    const fxq_node *model = NULL;
    attrs_buffer attrs = {{0}};
    fields_set_defaults(t->op->fields, &attrs);
    for (size_t i = 0; i < t->models.count; i++) {
        model = m->values[t->models.at[i]];
        copy_literals(model, t->op, &attrs);
    }
    for (size_t i = 0; i < t->literals.count; i++)
        set_literal(g, m, &t->literals.at[i], &attrs);
    graph_inherit_origin(g, model ? model : fxq_match_root(m));
    return graph_call(g, t->op, &attrs, args, t->arg_count);
}

static bool has_type_of_root(const compiled_rule *r, const fxq_node *result, const fxq_node *root) {
    if (same_type(result->results, root->results))
        return true;
    if (r->if_types_fit)
        return false;
    text types = {.ctx = root->graph->ctx};
    node_print_type(&types, root);
    text_add(&types, ", but the replacement has ");
    node_print_type(&types, result);
    error_set(types.ctx, FXQ_ERROR_INVALID,
              "the node has the type %s; to skip such matches, write '->?' or set "
              "FXQ_RULE_IF_TYPES_FIT",
              text_string(&types));
    text_free(&types);
    return false;
}

/* Calls the pipeline's hook for before a rewrite or, given its `value`, the one for after it. */
static bool announce(fxq_graph *g, const fxq_match *m, const fxq_node *value) {
    const fxq_pass_options *hooks = g->rule_hooks;
    void (*hook)(void *, const fxq_rule_event *) = !hooks  ? NULL
                                                   : value ? hooks->after_rule
                                                           : hooks->before_rule;
    uint64_t edits = g->edits;
    if (hook && !failed(g->ctx))
        hook(hooks->user,
             &(fxq_rule_event){sizeof(fxq_rule_event), m->rule->name, g, fxq_match_root(m), value});
    if (edits != g->edits)
        error_set(g->ctx, FXQ_ERROR_INVALID, "the hook changed the graph");
    return !failed(g->ctx);
}

static bool apply(fxq_graph *g, const compiled_rule *r, const fxq_match *m) {
    fxq_node *root = fxq_match_root(m);
    size_t first_new = g->id_count;
    uint64_t edits = g->edits;
    graph_insert_before(g, root);
    g->ill_typed = false;
    fxq_node *result = m->rule->build ? m->rule->build(g, m)
                                      : instantiate(g, m, m->pattern->after, root->results->dtype);
    if (g->ill_typed && g->ctx->status == FXQ_ERROR_INVALID) {
        if (r->if_types_fit)
            fxq_error_clear(g->ctx);
        error_prefix(g->ctx, "the replacement is ill-typed");
    }
    bool fits = result && result != root && !failed(g->ctx) && check_member(g, root) &&
                check_value(g, result, root, false) && has_type_of_root(r, result, root);
    if (fits)
        node_replace_uses(root, result);
    for (fxq_node *n = node_previous(root); n && n->id >= first_new; n = node_previous(n))
        node_erase_dead(n);
    node_erase_dead(root);
    g->edits = fits ? g->edits : edits;
    if (fits)
        announce(g, m, result);
    return fits;
}

static bool may_fire(const compiled_rule *r, const fxq_graph *g) {
    return !(r->op_bits & ~g->op_bits);
}

static bool any_may_fire(const fxq_rules *rules, const fxq_graph *g) {
    for (size_t i = 0; i < rules->list.count; i++)
        if (may_fire(&rules->list.at[i], g))
            return true;
    return false;
}

static const rule *try_rules(fxq_node *n, const fxq_rules *rules, allowance *left) {
    for (size_t i = 0; i < rules->list.count && n->uses && !is_tuple(n) && !failed(n->graph->ctx);
         i++) {
        const compiled_rule *r = &rules->list.at[i];
        if (r->pattern.before->op != n->op || !may_fire(r, n->graph))
            continue;
        fxq_match m = {&r->rule, &r->pattern, {{r->pattern.before, n}}, .steps_left = left->steps};
        fxq_context *ctx = n->graph->ctx;
        bool fired = solve(&m, 0, 1, 0) && announce(n->graph, &m, NULL) && apply(n->graph, r, &m);
        left->steps = m.steps_left;
        if (fired && !failed(ctx))
            return &r->rule;
        if (n->graph->id_count > left->id_limit)
            error_set(ctx, FXQ_ERROR_UNSUPPORTED, "too many replacements were built and dropped");
        if (failed(ctx)) {
            blame(ctx, n);
            error_prefix(ctx, "rule '%s'", r->rule.name);
            return fired ? &r->rule : NULL;
        }
    }
    return NULL;
}

/* Where a sweep goes on after `erased` was replaced: at the first of the new nodes. */
static fxq_node *resume_point(const fxq_graph *g, const fxq_node *erased, size_t first_new) {
    fxq_node *n = node_next(erased);
    while (n != g->first && n->previous->id >= first_new)
        n = n->previous;
    return n;
}

/* Users come later, so one sweep follows a chain of rewrites. Another is needed only when a rewrite
 * frees an earlier node of its other users. */
static int64_t sweep(fxq_graph *g, const fxq_rules *rules, allowance *left) {
    int64_t count = 0;
    for (fxq_node *n = g->first; n && !failed(g->ctx);) {
        size_t first_new = g->id_count;
        bool is_candidate = n->op && rules->root_bits & op_bit(n->op);
        const rule *fired = is_candidate ? try_rules(n, rules, left) : NULL;
        count += fired != NULL;
        if (fired && (--left->rewrites < 0 || g->id_count > left->id_limit)) {
            error_set(g->ctx, FXQ_ERROR_INVALID, "rule '%s' keeps firing", fired->name);
            blame(g->ctx, n);
        }
        if (is_candidate)
            progress_poll(g->ctx);
        n = fired ? resume_point(g, n, first_new) : node_next(n);
    }
    return count;
}

int64_t fxq_rewrite(fxq_graph *graph, const fxq_rules *rules) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || !rules)
        return 0;
    insertion_point saved = graph->insert;
    int64_t nodes = (int64_t)graph->id_count;
    allowance left = {nodes * REWRITES_PER_NODE, nodes * STEPS_PER_NODE + SPARE_STEPS,
                      graph->id_count * (1 + NEW_NODES_PER_NODE) + SPARE_NODES};
    int64_t count = 0;
    progress_begin(graph->ctx, "rewriting", 1);
    for (int64_t more = 1; more && any_may_fire(rules, graph); count += more)
        more = sweep(graph, rules, &left);
    progress_end(graph->ctx);
    graph->insert = saved;
    return count;
}
