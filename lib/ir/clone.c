/* Copying a graph, or a part of it. */
#include "base/os/float_mode.h"
#include "ir/sizes/needs.h"

#include <fxq/edit.h>

typedef enum { LEFT_OUT, COPIED, MADE_INPUT } fate;

typedef struct copier {
    fxq_context *ctx; /* the copy's */
    const fxq_graph *from;
    fxq_graph *to;
    arena arena;
    fate *fates;       /* by node id; NULL to copy everything */
    fxq_node **copies; /* by node id */
    VEC(fxq_node *) args;
    bool unindexed;
    const fxq_input_shape *pins;
    int pin_count;
    fxq_dim *pinned; /* by expression: what it becomes */
} copier;

static bool pin_input(copier *c, const fxq_input_shape *pin) {
    const fxq_graph *g = c->from;
    const fxq_tensor *type = NULL;
    text known = {.ctx = g->ctx};
    for (size_t i = 0; i < g->inputs.count; i++) {
        text_add_item(&known, g->inputs.at[i]->target);
        type = strcmp(g->inputs.at[i]->target, pin->name) == 0 ? g->inputs.at[i]->results : type;
    }
    if (!type)
        error_set(g->ctx, FXQ_ERROR_INVALID, "the model's inputs are: %s", text_string(&known));
    bool fits = type && pin->rank == type->rank;
    for (int axis = 0; fits && axis < type->rank; axis++) {
        fxq_dim size = pin->shape[axis];
        fxq_dim before = dim_value(type->shape[axis], c->pinned);
        fits = size == -1 || (size >= 0 && (before == size || before == DIM_UNSET));
        if (fits && size >= 0 && before == DIM_UNSET)
            c->pinned[dim_index(type->shape[axis])] = size;
    }
    if (type && !fits) {
        text_clear(&known);
        type_print(&known, &g->dims, type);
        error_set(g->ctx, FXQ_ERROR_INVALID, "the shape does not fit %s, or another pinned input",
                  text_string(&known));
    }
    text_free(&known);
    error_prefix(g->ctx, "cannot pin '%s'", pin->name);
    return !failed(g->ctx);
}

static bool pin_sizes(copier *c) {
    fxq_context *ctx = c->from->ctx;
    size_t count = c->from->dims.expressions.count;
    c->pinned = ARENA_NEW(&c->arena, fxq_dim, count);
    for (size_t i = 0; c->pinned && i < count; i++)
        c->pinned[i] = DIM_UNSET;
    for (int i = 0; i < c->pin_count && !failed(ctx); i++)
        if (check_given(ctx, c->pins[i].name, "an input's name"))
            pin_input(c, &c->pins[i]);
    for (size_t i = 0; i < count && !failed(ctx); i++) {
        fxq_dim own = dim_at(&c->from->dims, i);
        fxq_dim value = dim_substitute(&c->to->dims, own, c->pinned);
        /* One that divides by zero is left to the node that uses it, if any does. */
        if (ctx->status == FXQ_ERROR_INVALID) {
            fxq_error_clear(ctx);
            value = own;
        }
        if (c->pinned[i] != DIM_UNSET && !dims_may_equal(&c->to->dims, c->pinned[i], value))
            return FAIL(ctx, FXQ_ERROR_INVALID,
                        "the pinned sizes do not have the relation that their types declare");
        c->pinned[i] = c->pinned[i] == DIM_UNSET ? value : c->pinned[i];
    }
    return !failed(ctx);
}

static void replace_sizes(const copier *c, fxq_dim *sizes, int count) {
    for (int i = 0; c->pinned && i < count; i++)
        sizes[i] = dim_value(sizes[i], c->pinned);
}

static fxq_node *copy_input(const copier *c, const fxq_node *n) {
    fxq_tensor type = *n->results;
    replace_sizes(c, type.shape, type.rank);
    return fxq_add_input(c->to, n->kind == FXQ_PLACEHOLDER ? n->target : n->name, &type);
}

static fxq_node *copy_pinned_call(const copier *c, const fxq_node *n) {
    attrs_buffer attrs;
    memcpy(&attrs, n->attrs, n->op->attrs_size);
    EACH_FIELD(f, n->op->fields) {
        int count = 0;
        fxq_dim *sizes = field_ints(f, &attrs, &count);
        replace_sizes(c, sizes, count);
    }
    fxq_tensor types[MAX_RESULTS];
    for (int i = 0; i < node_result_count(n); i++) {
        types[i] = n->results[i];
        replace_sizes(c, types[i].shape, types[i].rank);
    }
    return graph_call_declared(c->to, n->op, &attrs, c->args.at, n->arg_count, types);
}

static fxq_node *copy_node(copier *c, const fxq_node *n, fate f) {
    fxq_graph_set_origin(c->to, n->origin, n->scope);
    c->to->next_name = n->name;
    if (n->kind == FXQ_PLACEHOLDER || f == MADE_INPUT)
        return copy_input(c, n);
    if (n->kind == FXQ_GET_ATTR)
        return graph_constant(c->to, n->target, n->constant ? constant_retain(n->constant) : NULL);
    c->args.count = 0;
    for (int i = 0; i < n->arg_count; i++)
        (void)VEC_PUSH(&c->arena, &c->args, arg(n, i) ? c->copies[arg(n, i)->id] : NULL);
    return c->pinned ? copy_pinned_call(c, n) : graph_copy_call(c->to, n, c->args.at);
}

static bool copy_nodes(copier *c) {
    const fxq_graph *g = c->from;
    c->to = fxq_graph_new(c->ctx);
    c->copies = ARENA_NEW(&c->arena, fxq_node *, g->id_count);
    if (!c->to || !c->copies || !dim_table_copy(&c->to->dims, &g->dims) ||
        (c->pin_count && !pin_sizes(c)))
        return false;
    c->to->unindexed = c->unindexed;
    c->to->given_elements = g->given_elements;
    c->to->folding_work = g->folding_work;
    if (!c->unindexed) {
        map_reserve(&c->to->names.used, &c->to->arena, g->names.used.count);
        map_reserve(&c->to->paths.used, &c->to->arena, g->paths.used.count);
    }
    for (const fxq_node *n = g->first; n != g->output && !failed(c->ctx); n = n->next) {
        fate f = c->fates ? c->fates[n->id] : COPIED;
        c->copies[n->id] = f == LEFT_OUT ? NULL : copy_node(c, n, f);
        fxq_node_set_data(c->copies[n->id], n->user_data);
    }
    c->to->output->user_data = g->output->user_data;
    graph_insert_before(c->to, NULL);
    return !failed(c->ctx);
}

static fxq_graph *finish(copier *c) {
    arena_free(&c->arena);
    if (!failed(c->ctx))
        return c->to;
    fxq_graph_free(c->to);
    return NULL;
}

static fxq_graph *copy_whole(const fxq_graph *graph, copier c) {
    if (!graph)
        return NULL;
    c.from = graph;
    c.arena.ctx = c.ctx = c.ctx ? c.ctx : graph->ctx;
    for (int i = 0, count = copy_nodes(&c) ? graph->output->arg_count : 0; i < count; i++)
        fxq_add_output(c.to, graph->output_names.at[i], c.copies[arg(graph->output, i)->id]);
    for (size_t i = 0; i < graph->squeezed_axes.count; i++)
        fxq_graph_set_squeezed_axes(c.to, (int)i, graph->squeezed_axes.at[i]);
    for (size_t i = 0; !c.unindexed && i < graph->metadata.count; i++)
        fxq_graph_set_metadata(c.to, graph->metadata.at[i].key, graph->metadata.at[i].value);
    if (c.to) {
        c.to->source = graph_source(graph);
        c.to->edits_at_source = c.to->edits;
    }
    return finish(&c);
}

fxq_graph *fxq_graph_clone(const fxq_graph *graph) {
    IN_DEFAULT_FLOAT_MODE;
    return copy_whole(graph, (copier){0});
}

fxq_graph *fxq_graph_clone_into(fxq_context *ctx, const fxq_graph *graph) {
    IN_DEFAULT_FLOAT_MODE;
    if (failed(ctx) || !check_given(ctx, graph, "a graph"))
        return NULL;
    return copy_whole(graph, (copier){ctx});
}

fxq_graph *fxq_graph_clone_pinned(const fxq_graph *graph, const fxq_input_shape *shapes,
                                  int count) {
    IN_DEFAULT_FLOAT_MODE;
    if (graph && count > 0 && !check_given(graph->ctx, shapes, "shapes"))
        return NULL;
    return copy_whole(graph, (copier){.pins = shapes, .pin_count = count});
}

fxq_graph *graph_clone_unindexed(const fxq_graph *g) {
    return copy_whole(g, (copier){.unindexed = true});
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

static void mark_needed(copier *c) {
    const fxq_graph *g = c->from;
    needs wanted;
    if (!needs_init(&wanted, &c->arena, g))
        return;
    bool *given = ARENA_NEW(&c->arena, bool, g->dims.expressions.count);
    EACH_NODE(n, g) {
        wanted.nodes[n->id] = c->fates[n->id] == COPIED;
        for (int axis = 0; given && c->fates[n->id] == MADE_INPUT && axis < n->results->rank;
             axis++)
            if (dim_is_symbol(&g->dims, n->results->shape[axis]))
                given[dim_index(n->results->shape[axis])] = true;
    }
    wanted.given = given;
    EACH_NODE_REVERSED(n, g) {
        if (c->fates[n->id] != MADE_INPUT && needs_visit(&wanted, n))
            c->fates[n->id] = COPIED;
    }
}

fxq_graph *fxq_graph_extract(const fxq_graph *graph, fxq_node *const *inputs, int input_count,
                             fxq_node *const *outputs, int output_count) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || failed(graph->ctx))
        return NULL;
    copier c = {graph->ctx, graph, .arena = {.ctx = graph->ctx}};
    c.fates = ARENA_NEW(&c.arena, fate, graph->id_count);
    if (!c.fates || !mark(&c, outputs, output_count, COPIED) ||
        !mark(&c, inputs, input_count, MADE_INPUT))
        return finish(&c);
    mark_needed(&c);
    for (int i = 0, count = copy_nodes(&c) ? output_count : 0; i < count; i++)
        fxq_add_output(c.to, outputs[i]->name, c.copies[outputs[i]->id]);
    return finish(&c);
}
