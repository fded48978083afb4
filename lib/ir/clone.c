#include "ir/graph.h"

static fxq_node *copy_node(fxq_graph *to, const fxq_node *n, fxq_node *const *copies,
                           arena *scratch) {
    fxq_graph_set_origin(to, n->origin, n->scope);
    to->next_name = n->name;
    if (n->kind == FXQ_PLACEHOLDER)
        return fxq_add_input(to, n->target, n->results);
    if (n->kind == FXQ_GET_ATTR)
        return graph_constant(to, n->target, constant_retain(n->constant));
    fxq_node **args = ARENA_NEW(scratch, fxq_node *, n->arg_count);
    for (int i = 0; args && i < n->arg_count; i++)
        args[i] = arg(n, i) ? copies[arg(n, i)->id] : NULL;
    return graph_call(to, n->op, n->attrs, args, n->arg_count);
}

fxq_graph *fxq_graph_clone(const fxq_graph *graph) {
    fxq_graph *copy = graph ? fxq_graph_new(graph->ctx) : NULL;
    if (!copy)
        return NULL;
    arena scratch = {.ctx = graph->ctx};
    fxq_node **copies = ARENA_NEW(&scratch, fxq_node *, graph->id_count);
    if (copies && dim_table_copy(&copy->dims, &graph->dims)) {
        for (const fxq_node *n = graph->first; n != graph->output; n = n->next)
            copies[n->id] = copy_node(copy, n, copies, &scratch);
        for (int i = 0; i < graph->output->arg_count; i++)
            fxq_add_output(copy, graph->output_names.at[i], copies[arg(graph->output, i)->id]);
        graph_insert_before(copy, NULL);
    }
    arena_free(&scratch);
    if (!failed(graph->ctx))
        return copy;
    fxq_graph_free(copy);
    return NULL;
}
