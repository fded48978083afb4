/* The public edits: the graph's own, behind checks. */
#include "base/os/float_mode.h"
#include "ir/formats/print.h"

#include <fxq/edit.h>

/* Whether an edit of the node may start. */
static bool is_editable(const fxq_graph *g, const fxq_node *n) {
    if (!g || failed(g->ctx))
        return false;
    return check_given(g->ctx, n, "a node") && check_member(g, n);
}

static fxq_graph *graph_of(const fxq_node *n) {
    return n ? n->graph : NULL;
}

static fxq_status outcome(const fxq_graph *g) {
    return status_of(fxq_graph_context(g));
}

fxq_status fxq_graph_insert_before(fxq_graph *graph, fxq_node *node) {
    if (graph && is_editable(graph, node ? node : graph->output))
        graph_insert_before(graph, node);
    return outcome(graph);
}

fxq_status fxq_graph_insert_after(fxq_graph *graph, fxq_node *node) {
    if (!is_editable(graph, node))
        return outcome(graph);
    if (node == graph->output)
        error_set(graph->ctx, FXQ_ERROR_INVALID, "nothing can follow %%%s", node->name);
    else
        graph_insert_after(graph, node);
    return outcome(graph);
}

void fxq_graph_suggest_name(fxq_graph *graph, const char *name) {
    if (graph)
        graph->suggested_name = name ? arena_string(&graph->arena, name) : NULL;
}

static bool keeps_its_type(const fxq_node *n) {
    fxq_tensor inferred[MAX_RESULTS];
    if (!n->op || !node_infer(n, inferred))
        return !n->op;
    for (int i = 0; i < op_result_count(n->op); i++)
        if (!same_type(&inferred[i], &n->results[i]))
            return FAIL(n->graph->ctx, FXQ_ERROR_INVALID, "that argument would change its type");
    return true;
}

static bool set_arg(fxq_node *n, int index, fxq_node *value) {
    if (index < 0 || index >= n->arg_count || (!value && !n->op))
        return FAIL(n->graph->ctx, FXQ_ERROR_INVALID, "argument %d cannot be set%s", index,
                    value ? "" : " to NULL");
    if (value && !check_value(n->graph, value, n, n->op == &op_getitem))
        return false;
    /* Inference reads the slot's value alone, so the use lists can wait for its verdict. */
    fxq_node *old = arg(n, index);
    n->args[index].value = value;
    bool fits = keeps_its_type(n);
    n->args[index].value = old;
    if (fits && value != old)
        use_set(&n->args[index], value);
    return fits;
}

fxq_status fxq_node_set_arg(fxq_node *node, int index, fxq_node *value) {
    IN_DEFAULT_FLOAT_MODE;
    if (is_editable(graph_of(node), node) && !set_arg(node, index, value))
        blame(node->graph->ctx, node);
    return outcome(graph_of(node));
}

static bool check_same_type(const fxq_node *a, const fxq_node *b) {
    bool same = a->results && b->results && is_tuple(a) == is_tuple(b) &&
                node_result_count(a) == node_result_count(b);
    for (int i = 0; same && i < node_result_count(a); i++)
        same = same_type(&a->results[i], &b->results[i]);
    if (same)
        return true;
    text types = {.ctx = a->graph->ctx};
    node_print_type(&types, b);
    text_add(&types, " and ");
    node_print_type(&types, a);
    error_set(types.ctx, FXQ_ERROR_INVALID, "%%%s cannot stand for %%%s: their types differ: %s",
              b->name, a->name, text_string(&types));
    text_free(&types);
    return false;
}

fxq_status fxq_node_replace_uses(fxq_node *node, fxq_node *value,
                                 bool (*filter)(void *user, const fxq_node *reader), void *user) {
    fxq_graph *g = graph_of(node);
    if (!is_editable(g, node) || !is_editable(g, value) || !check_same_type(node, value) ||
        node == value)
        return outcome(g);
    arena scratch = {.ctx = g->ctx};
    VEC(use *) chosen = {0};
    for (use *u = node->uses; u && !failed(g->ctx); u = u->next) {
        if (u->user == value || (filter && !filter(user, u->user)))
            continue;
        if (check_value(g, value, u->user, is_tuple(node)))
            (void)VEC_PUSH(&scratch, &chosen, u);
        else
            blame(g->ctx, u->user);
    }
    for (size_t i = 0; i < chosen.count && !failed(g->ctx); i++)
        use_set(chosen.at[i], value);
    arena_free(&scratch);
    return outcome(g);
}

fxq_status fxq_node_erase(fxq_node *node) {
    fxq_graph *g = graph_of(node);
    if (!is_editable(g, node))
        return outcome(g);
    if (node->uses)
        error_set(g->ctx, FXQ_ERROR_INVALID, "it cannot be erased while %%%s uses it",
                  node->uses->user->name);
    else if (node == g->output)
        error_set(g->ctx, FXQ_ERROR_INVALID, "the output node cannot be erased");
    else
        node_erase(node);
    if (failed(g->ctx))
        blame(g->ctx, node);
    return outcome(g);
}

void fxq_node_set_data(fxq_node *node, void *data) {
    if (node)
        node->user_data = data;
}

void *fxq_node_data(const fxq_node *node) {
    return node->user_data;
}
