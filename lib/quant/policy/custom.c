/* An embedder's observers, and the quantized forms of its ops. */
#include "base/os/float_mode.h"
#include "base/registry.h"
#include "quant/policy/target.h"

#include <fxq/op.h>

static bool check_observer_def(registry *r, const fxq_observer_def *def) {
    fxq_context *ctx = r->arena.ctx;
    if (!is_custom_name(&r->arena, def->name))
        return FAIL(ctx, FXQ_ERROR_INVALID, "an observer's name must be like \"namespace.name\"");
    if (op_find(ctx, def->name))
        return FAIL(ctx, FXQ_ERROR_INVALID, "'%s' is already registered", def->name);
    return (def->choose && !def->observe == !def->merge) ||
           FAIL(ctx, FXQ_ERROR_INVALID,
                "observer '%s' needs `choose`, and both or neither of `observe` and `merge`",
                def->name);
}

fxq_status fxq_register_observer(fxq_context *ctx, const fxq_observer_def *def) {
    registry *r = registry_of(ctx);
    fxq_observer_def *own = r ? ARENA_NEW(&r->arena, fxq_observer_def, 1) : NULL;
    fxq_op *op = own ? arena_copy(&r->arena, &op_observer, sizeof *op) : NULL;
    map_entry *entry = op && options_read(ctx, own, sizeof *own, def) && check_observer_def(r, own)
                           ? map_insert(&r->ops, &r->arena, own->name)
                           : NULL;
    if (entry) {
        op->name = own->name = entry->key;
        op->detail = own;
        entry->pointer = op;
    }
    return status_of(ctx);
}

static const fxq_op *find_custom(fxq_context *ctx, const char *name) {
    const fxq_op *op = name ? map_pointer(&ctx->registry->ops, name) : NULL;
    if (op && !op->tuple_size && !is_observer_op(op))
        return op;
    error_set(ctx, FXQ_ERROR_INVALID, "'%s' is not a registered op with one result",
              name ? name : "");
    return NULL;
}

static bool same_fields(const field *a, const field *b) {
    while (a->name && b->name && strcmp(a->name, b->name) == 0 && a->kind == b->kind) {
        a++;
        b++;
    }
    return !a->name && !b->name;
}

static bool check_row(fxq_context *ctx, const target_op *row) {
    const char *fault =
        (unsigned)row->class > FXQ_CLASS_SHARING                           ? "a valid class"
        : op_param_count(row->op) < 1 + (row->class == FXQ_CLASS_WEIGHTED) ? "more arguments"
        : row->class == FXQ_CLASS_FIXED && !(row->fixed.scale > 0)         ? "a positive scale"
        : row->replacement && !same_fields(row->op->fields, row->replacement->fields)
            ? "a replacement with the same literals"
            : NULL;
    return !fault || FAIL(ctx, FXQ_ERROR_INVALID, "op '%s' needs %s", row->op->name, fault);
}

fxq_status fxq_register_quantized_op(fxq_context *ctx, const fxq_quantized_op_def *def) {
    IN_DEFAULT_FLOAT_MODE;
    registry *r = registry_of(ctx);
    target_op *row = r ? ARENA_NEW(&r->arena, target_op, 1) : NULL;
    fxq_quantized_op_def own;
    if (!row || !options_read(ctx, &own, sizeof own, def))
        return status_of(ctx);
    *row = (target_op){find_custom(ctx, own.op), own.op_class, ROLE_FIXED_U8,
                       .fixed = {own.scale, own.zero_point},
                       own.replacement ? find_custom(ctx, own.replacement) : NULL};
    for (size_t i = 0; i < r->quantized_ops.count; i++)
        if (r->quantized_ops.at[i]->op == row->op)
            error_set(ctx, FXQ_ERROR_INVALID, "op '%s' already has a class", own.op);
    if (row->op && !failed(ctx) && check_row(ctx, row))
        (void)VEC_PUSH(&r->arena, &r->quantized_ops, row);
    return ctx->status;
}

static void replace(fxq_node *n, const fxq_op *replacement) {
    fxq_node *result = only_user(n);
    fxq_node *args[3 * MAX_PARAMS + 2];
    int count = 0;
    if (!is_call(result, &op_quantize) || arg(result, 0) != n)
        return;
    for (int i = 0; i < n->arg_count; i++) {
        coded x =
            is_call(arg(n, i), &op_dequantize) ? conversion_of(arg(n, i)) : (coded){arg(n, i)};
        args[count++] = x.codes;
        if (x.scale) {
            args[count++] = x.scale;
            args[count++] = x.zero_point;
        }
    }
    args[count++] = conversion_of(result).scale;
    args[count++] = conversion_of(result).zero_point;
    graph_insert_before(n->graph, result);
    fxq_node *call = graph_call(n->graph, replacement, n->attrs, args, count);
    if (call && !same_type(call->results, result->results))
        error_set(n->graph->ctx, FXQ_ERROR_INVALID,
                  "'%s' must give codes of the shape that '%s' has", replacement->name,
                  n->op->name);
    if (failed(n->graph->ctx) || !node_replace(result, call))
        blame(n->graph->ctx, n);
}

void replace_custom_ops(fxq_graph *g) {
    const registry *r = g->ctx->registry;
    for (size_t i = 0; r && i < r->quantized_ops.count; i++) {
        const target_op *row = r->quantized_ops.at[i];
        for (fxq_node *n = g->first; n && row->replacement && !failed(g->ctx); n = node_next(n))
            if (n->op == row->op)
                replace(n, row->replacement);
    }
}
