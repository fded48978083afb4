#include "ir/bind.h"

#include <string.h>

static bool has_symbolic_literals(const fxq_node *n) {
    EACH_FIELD(f, n->op->fields) {
        int count = 0;
        const fxq_dim *sizes = field_ints(f, (void *)n->attrs, &count);
        for (int i = 0; i < count; i++)
            if (!dim_is_constant(sizes[i]))
                return true;
    }
    return false;
}

/* What binding cannot change is shared with the graph: constants, and most literals. */
static bool init_node(binding *b, const fxq_node *n) {
    op_call *c = &b->calls[n->id];
    if (n->op == &op_getitem) {
        c->out = bound(b, arg(n, 0)) + ((const getitem_attrs *)n->attrs)->index;
        return true;
    }
    size_t results = (size_t)node_result_count(n);
    c->out = n->kind == FXQ_GET_ATTR
                 ? n->results
                 : arena_copy(b->arena, n->results, results * sizeof *n->results);
    if (!n->op)
        return c->out != NULL;
    const fxq_tensor **in = ARENA_NEW(b->arena, const fxq_tensor *, n->arg_count);
    for (int i = 0; in && i < n->arg_count; i++)
        in[i] = arg(n, i) ? bound(b, arg(n, i)) : NULL;
    const void *attrs =
        has_symbolic_literals(n) ? arena_alloc(b->arena, 1, n->op->attrs_size) : n->attrs;
    *c = (op_call){n->op, b->arena->ctx, &b->no_symbols, n->arg_count, in, attrs, c->out};
    return in && attrs && c->out;
}

bool binding_init(binding *b, arena *a, const fxq_graph *g) {
    *b = (binding){.graph = g, .arena = a, .no_symbols = {.arena = a}};
    b->dim_values = ARENA_NEW(a, int64_t, g->dims.expressions.count);
    b->calls = ARENA_NEW(a, op_call, g->id_count);
    bool ok = b->dim_values && b->calls;
    for (const fxq_node *n = g->first; ok && n != g->output; n = n->next)
        ok = init_node(b, n);
    return ok;
}

static bool refuse_input(const binding *b, const fxq_node *n, const fxq_tensor *given, int axis) {
    text message = {.ctx = b->arena->ctx};
    text_add(&message, "expected ");
    type_print(&message, &b->graph->dims, n->results);
    if (axis >= 0 && !dim_is_constant(n->results->shape[axis])) {
        text_add(&message, " with ");
        dim_print(&message, &b->graph->dims, n->results->shape[axis]);
        text_format(&message, " = %lld",
                    (long long)b->dim_values[dim_index(n->results->shape[axis])]);
    }
    text_add(&message, ", but got ");
    type_print(&message, &b->no_symbols, given);
    error_set(message.ctx, FXQ_ERROR_INVALID, "%s", text_string(&message));
    text_free(&message);
    return false;
}

static bool bind_input(binding *b, const fxq_node *n, const fxq_tensor *given) {
    const fxq_tensor *declared = n->results;
    if (!tensor_check(b->arena->ctx, given))
        return false;
    if (given->dtype != declared->dtype || given->rank != declared->rank)
        return refuse_input(b, n, given, -1);
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t wanted = declared->shape[axis];
        if (!dim_is_constant(wanted)) {
            int64_t *value = &b->dim_values[dim_index(wanted)];
            wanted = *value = *value == DIM_UNSET ? given->shape[axis] : *value;
        }
        if (given->shape[axis] != wanted)
            return refuse_input(b, n, given, axis);
    }
    *bound(b, n) = type_of(given);
    return true;
}

static bool bind_call(const binding *b, const fxq_node *n) {
    const op_call *c = &b->calls[n->id];
    if (c->attrs == n->attrs)
        return op_infer(c);
    void *attrs = memcpy((void *)c->attrs, n->attrs, n->op->attrs_size);
    EACH_FIELD(f, n->op->fields) {
        int count = 0;
        fxq_dim *sizes = field_ints(f, attrs, &count);
        for (int i = 0; i < count; i++) {
            if (!dim_is_constant(sizes[i]))
                sizes[i] = b->dim_values[dim_index(sizes[i])];
            if (sizes[i] == DIM_UNSET)
                return REFUSE(c, "`%s` has no value at these input sizes", f->name);
        }
    }
    return op_infer(c);
}

bool binding_update(binding *b, const fxq_tensor *inputs) {
    const fxq_graph *g = b->graph;
    for (size_t i = 0; i < g->dims.expressions.count; i++)
        b->dim_values[i] = DIM_UNSET;
    for (size_t i = 0; i < g->inputs.count; i++) {
        if (!bind_input(b, g->inputs.at[i], &inputs[i])) {
            error_prefix(b->arena->ctx, "input '%s'", g->inputs.at[i]->target);
            return false;
        }
    }
    if (!dim_evaluate_all(&g->dims, b->dim_values))
        return FAIL(b->arena->ctx, FXQ_ERROR_INVALID,
                    "the inputs' sizes do not have the relation that their types declare");
    EACH_NODE(n, g) {
        if (b->calls[n->id].op && !bind_call(b, n)) {
            blame(b->arena->ctx, n);
            return false;
        }
    }
    return true;
}

bool check_inputs(fxq_context *ctx, const fxq_graph *g, const fxq_tensor *inputs, int count) {
    if (count != (int)g->inputs.count || (count && !inputs))
        return FAIL(ctx, FXQ_ERROR_INVALID, "the model takes %zu inputs, not %d", g->inputs.count,
                    inputs ? count : 0);
    for (int i = 0; i < count && !failed(ctx); i++) {
        if (tensor_check(ctx, &inputs[i]) && !inputs[i].data && tensor_count(&inputs[i]))
            error_set(ctx, FXQ_ERROR_INVALID, "it has no data");
        error_prefix(ctx, "input '%s'", g->inputs.at[i]->target);
    }
    return !failed(ctx);
}
