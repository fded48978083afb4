/* Copying a graph, or a part of it. */
#include "ir/graph.h"

#include <fxq/edit.h>

typedef enum { LEFT_OUT, COPIED, MADE_INPUT } fate;

typedef struct copier {
    const fxq_graph *from;
    fxq_graph *to;
    arena arena;
    fate *fates;       /* by node id; NULL to copy everything */
    fxq_node **copies; /* by node id */
    VEC(fxq_node *) args;
    bool unindexed;
} copier;

static fxq_node *copy_node(copier *c, const fxq_node *n, fate f) {
    fxq_graph_set_origin(c->to, n->origin, n->scope);
    c->to->next_name = n->name;
    if (n->kind == FXQ_PLACEHOLDER || f == MADE_INPUT)
        return fxq_add_input(c->to, n->kind == FXQ_PLACEHOLDER ? n->target : n->name, n->results);
    if (n->kind == FXQ_GET_ATTR)
        return graph_constant(c->to, n->target, n->constant ? constant_retain(n->constant) : NULL);
    c->args.count = 0;
    for (int i = 0; i < n->arg_count; i++)
        (void)VEC_PUSH(&c->arena, &c->args, arg(n, i) ? c->copies[arg(n, i)->id] : NULL);
    return graph_copy_call(c->to, n, c->args.at);
}

static bool copy_nodes(copier *c) {
    const fxq_graph *g = c->from;
    c->to = fxq_graph_new(g->ctx);
    c->copies = ARENA_NEW(&c->arena, fxq_node *, g->id_count);
    if (!c->to || !c->copies || !dim_table_copy(&c->to->dims, &g->dims))
        return false;
    c->to->unindexed = c->unindexed;
    if (!c->unindexed) {
        map_reserve(&c->to->names.used, &c->to->arena, g->names.used.count);
        map_reserve(&c->to->paths.used, &c->to->arena, g->paths.used.count);
    }
    for (const fxq_node *n = g->first; n != g->output && !failed(g->ctx); n = n->next) {
        fate f = c->fates ? c->fates[n->id] : COPIED;
        c->copies[n->id] = f == LEFT_OUT ? NULL : copy_node(c, n, f);
        fxq_node_set_data(c->copies[n->id], n->user_data);
    }
    c->to->output->user_data = g->output->user_data;
    graph_insert_before(c->to, NULL);
    return !failed(g->ctx);
}

static fxq_graph *finish(copier *c) {
    arena_free(&c->arena);
    if (!failed(c->from->ctx))
        return c->to;
    fxq_graph_free(c->to);
    return NULL;
}

static fxq_graph *copy_whole(const fxq_graph *graph, bool unindexed) {
    if (!graph)
        return NULL;
    copier c = {graph, .arena = {.ctx = graph->ctx}, .unindexed = unindexed};
    for (int i = 0, count = copy_nodes(&c) ? graph->output->arg_count : 0; i < count; i++)
        fxq_add_output(c.to, graph->output_names.at[i], c.copies[arg(graph->output, i)->id]);
    return finish(&c);
}

fxq_graph *fxq_graph_clone(const fxq_graph *graph) {
    return copy_whole(graph, false);
}

fxq_graph *graph_clone_unindexed(const fxq_graph *g) {
    return copy_whole(g, true);
}

static bool mark(const copier *c, fxq_node *const *nodes, int count, fate f) {
    const fxq_graph *g = c->from;
    for (int i = 0; i < count; i++) {
        if (!check_given(g->ctx, nodes[i], "a node") || !check_value(g, nodes[i], g->output, false))
            return false;
        c->fates[nodes[i]->id] = f;
    }
    return true;
}

fxq_graph *fxq_graph_extract(const fxq_graph *graph, fxq_node *const *inputs, int input_count,
                             fxq_node *const *outputs, int output_count) {
    if (!graph || failed(graph->ctx))
        return NULL;
    copier c = {graph, .arena = {.ctx = graph->ctx}};
    c.fates = ARENA_NEW(&c.arena, fate, graph->id_count);
    if (!c.fates || !mark(&c, outputs, output_count, COPIED) ||
        !mark(&c, inputs, input_count, MADE_INPUT))
        return finish(&c);
    EACH_NODE_REVERSED(n, graph) {
        for (int i = 0; i < n->arg_count && c.fates[n->id] == COPIED; i++)
            if (arg(n, i) && c.fates[arg(n, i)->id] == LEFT_OUT)
                c.fates[arg(n, i)->id] = COPIED;
    }
    for (int i = 0, count = copy_nodes(&c) ? output_count : 0; i < count; i++)
        fxq_add_output(c.to, outputs[i]->name, c.copies[outputs[i]->id]);
    return finish(&c);
}
