/* Checking a graph's links, order and types. */
#include "base/os/float_mode.h"
#include "ir/loops.h"

static const char *link_fault(const fxq_node *n) {
    const fxq_graph *g = n->graph;
    if (n->erased || (n->previous ? n->previous->next : g->first) != n ||
        !n->next != (n == g->output))
        return "the node list is broken";
    if (n->previous && n->previous->order >= n->order)
        return "the order labels do not rise";
    EACH_USE(u, n) {
        if (u->value != n || u->user->erased || *u->link != u)
            return "its use list is broken";
    }
    return NULL;
}

static const char *argument_fault(const fxq_node *n) {
    for (const use *u = n->args; u < n->args + n->arg_count; u++) {
        if (!u->value)
            continue;
        if (u->value->graph != n->graph || u->value->erased)
            return "an argument is not in the graph";
        if (u->value->order >= n->order)
            return "an argument is used before its definition";
        if (u->user != n || !u->link || *u->link != u)
            return "an argument is missing from its value's use list";
        if (is_tuple(u->value) != (n->op == &op_getitem))
            return "a tuple must be read by getitem, and getitem must read a tuple";
    }
    return NULL;
}

static const char *type_fault(const fxq_node *n) {
    fxq_tensor inferred[MAX_RESULTS];
    if (!n->op || has_trait(n, OP_UNREGISTERED) || !node_infer(n, inferred))
        return NULL;
    for (int i = 0; i < op_result_count(n->op); i++)
        if (!same_type(&inferred[i], &n->results[i]))
            return "its type is not the one that its arguments give";
    return NULL;
}

fxq_status fxq_graph_verify(const fxq_graph *graph) {
    IN_DEFAULT_FLOAT_MODE;
    static const char *(*const checks[])(const fxq_node *) = {link_fault, argument_fault,
                                                              type_fault};
    if (!graph)
        return FXQ_ERROR_INVALID;
    for (const fxq_node *n = graph->first; n && !failed(graph->ctx); n = n->next) {
        for (size_t i = 0; i < COUNT_OF(checks) && !failed(graph->ctx); i++) {
            const char *fault = checks[i](n);
            if (fault)
                error_set(graph->ctx, FXQ_ERROR_INVALID, "%s", fault);
        }
        if (failed(graph->ctx))
            blame(graph->ctx, n);
    }
    check_loops(graph->ctx, graph);
    return graph->ctx->status;
}
