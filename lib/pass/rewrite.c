#include "pass/rewrite.h"

#include "pass/pattern.h"

#include <math.h>

/* Exporters print the same constant with different last digits. */
#define NUMBER_TOLERANCE 2e-6

enum { REWRITES_PER_NODE = 32 };

typedef struct goal {
    const term *term;
    fxq_node *node;
} goal;

/* Matching works through a list of goals, each adding its arguments' at the end. Backtracking is
 * a shorter list and fewer bound variables. */
struct match {
    const rule *rule;
    const pattern *pattern;
    goal goals[MAX_TERMS];
    fxq_node *values[MAX_VARIABLES];
};

fxq_node *match_root(const match *m) {
    return m->goals[0].node;
}

fxq_node *matched(const match *m, const char *variable) {
    int index = pattern_variable(m->pattern, variable);
    return index == NO_VARIABLE ? NULL : m->values[index];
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

static bool is_matched_call(const match *m, int goal_count, const fxq_node *n) {
    for (int i = 0; i < goal_count; i++)
        if (m->goals[i].node == n && m->goals[i].term->kind == TERM_CALL)
            return true;
    return false;
}

static bool inner_nodes_are_private(const match *m, int goal_count) {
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

static bool solve(match *m, int done, int count, unsigned bound) {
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
    for (int swapped = 0; swapped < orders; swapped++) {
        for (int i = 0; i < t->arg_count; i++)
            m->goals[count + i] = (goal){t->args[i], arg(n, i ^ swapped)};
        if (solve(m, done + 1, count + t->arg_count, bound))
            return true;
    }
    return false;
}

static void copy_literals(const fxq_node *from, const fxq_op *op, void *attrs) {
    EACH_FIELD(f, from && from->op ? from->op->fields : NULL) {
        const field *same = field_find(op->fields, f->name);
        fxq_literal value = field_get(f, from->attrs);
        if (same)
            field_set(&from->graph->dims, same, attrs, &value);
    }
}

static void set_literal(fxq_graph *g, const match *m, const term_literal *l, void *attrs) {
    fxq_literal value = l->value;
    if (l->variable != NO_VARIABLE) {
        const fxq_tensor *scalar = constant_of(m->values[l->variable]);
        if (scalar && is_scalar(scalar))
            value = (fxq_literal){.kind = FXQ_LITERAL_FLOAT, .real = element_real(scalar, 0)};
        else
            error_set(g->ctx, FXQ_ERROR_INVALID, "`%s` needs a constant scalar", l->field->name);
    }
    field_set(&g->dims, l->field, attrs, &value);
}

static fxq_node *instantiate(fxq_graph *g, const match *m, const term *t) {
    if (t->kind == TERM_NUMBER)
        return graph_scalar(g, "number", FXQ_F32, t->number);
    if (t->kind != TERM_CALL)
        return t->kind == TERM_VARIABLE ? m->values[t->variable] : NULL;
    fxq_node *args[MAX_PARAMS];
    for (int i = 0; i < t->arg_count; i++)
        args[i] = instantiate(g, m, t->args[i]);
    const fxq_node *model = NULL;
    attrs_buffer attrs = {{0}};
    fields_set_defaults(t->op->fields, &attrs);
    for (size_t i = 0; i < t->models.count; i++) {
        model = m->values[t->models.at[i]];
        copy_literals(model, t->op, &attrs);
    }
    for (size_t i = 0; i < t->literals.count; i++)
        set_literal(g, m, &t->literals.at[i], &attrs);
    graph_inherit_origin(g, model ? model : match_root(m));
    return graph_call(g, t->op, &attrs, args, t->arg_count);
}

static bool apply(fxq_graph *g, const match *m) {
    fxq_node *root = match_root(m);
    size_t first_new = g->id_count;
    graph_insert_before(g, root);
    fxq_node *result = m->rule->build ? m->rule->build(g, m) : instantiate(g, m, m->pattern->after);
    if (g->ctx->status == FXQ_ERROR_INVALID)
        fxq_error_clear(g->ctx);
    bool fits =
        result && result != root && !is_tuple(result) && same_type(result->results, root->results);
    if (fits)
        node_replace_uses(root, result);
    for (fxq_node *n = root->previous; n && n->id >= first_new; n = node_previous(n))
        node_erase_dead(n);
    node_erase_dead(root);
    return fits;
}

static const rule *try_rules(fxq_node *n, const rule *rules, const pattern *patterns) {
    for (int i = 0; rules[i].name && n->uses && !is_tuple(n) && !failed(n->graph->ctx); i++) {
        if (patterns[i].before->op != n->op)
            continue;
        match m = {&rules[i], &patterns[i], {{patterns[i].before, n}}};
        if (solve(&m, 0, 1, 0) && apply(n->graph, &m))
            return &rules[i];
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
static bool sweep(fxq_graph *g, const rule *rules, const pattern *patterns, size_t *budget) {
    bool changed = false;
    for (fxq_node *n = g->first; n && !failed(g->ctx);) {
        size_t first_new = g->id_count;
        const rule *fired = n->op ? try_rules(n, rules, patterns) : NULL;
        if (fired && (*budget)-- == 0) {
            error_set(g->ctx, FXQ_ERROR_INVALID, "rule '%s' keeps firing", fired->name);
            blame(g->ctx, n);
        }
        changed = changed || fired;
        n = fired ? resume_point(g, n, first_new) : node_next(n);
    }
    return changed;
}

void rewrite(fxq_graph *g, const rule *rules) {
    arena scratch = {.ctx = g->ctx};
    size_t count = 0;
    while (rules[count].name)
        count++;
    pattern *patterns = ARENA_NEW(&scratch, pattern, count);
    for (size_t i = 0; patterns && i < count && !failed(g->ctx); i++)
        if (!pattern_parse(&patterns[i], &scratch, rules[i].pattern, rules[i].replacement))
            error_prefix(g->ctx, "rule '%s'", rules[i].name);
    size_t budget = REWRITES_PER_NODE * g->id_count;
    while (patterns && sweep(g, rules, patterns, &budget))
        continue;
    arena_free(&scratch);
}
