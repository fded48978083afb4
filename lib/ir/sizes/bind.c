#include "ir/sizes/bind.h"

#include "base/arith.h"
#include "ir/loops.h"
#include "ir/op/unregistered.h"

#include <math.h>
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
    const void *attrs = has_symbolic_literals(n) && !has_trait(n, OP_DEFINES_SIZES)
                            ? arena_alloc(b->arena, 1, n->op->attrs_size)
                            : n->attrs;
    *c = (op_call){n->op, b->arena->ctx, &b->no_symbols, n->arg_count,
                   in,    attrs,         c->out,         b->lost_nan};
    return in && attrs && c->out;
}

bool binding_init(binding *b, arena *a, const fxq_graph *g) {
    *b = (binding){.graph = g, .arena = a, .no_symbols = {.arena = a}};
    b->dim_values = ARENA_NEW(a, int64_t, g->dims.expressions.count);
    b->calls = ARENA_NEW(a, op_call, g->id_count);
    b->given = ARENA_NEW(a, int64_t, g->dims.expressions.count);
    b->skipped = ARENA_NEW(a, bool, g->id_count);
    b->lost_nan = ARENA_NEW(a, atomic_bool, 1);
    bool ok = b->dim_values && b->calls && b->given && b->skipped && b->lost_nan;
    for (const fxq_node *n = g->first; ok && n != g->output; n = n->next) {
        ok = init_node(b, n) && (!has_trait(n, OP_DEFINES_SIZES) || VEC_PUSH(a, &b->readers, n));
        b->has_loops = b->has_loops || n->op == &op_loop;
    }
    if (ok && (g->traits & OP_CHOOSES || b->has_loops))
        ok = needs_init(&b->needs, a, g);
    b->needs.dim_values = b->dim_values;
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

/* Gives the input's symbols their values, unless they have one. */
static bool take_sizes(binding *b, const fxq_node *n, const fxq_tensor *given, bool may_clash) {
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t wanted = n->results->shape[axis];
        if (!dim_is_constant(wanted)) {
            int64_t *value = &b->dim_values[dim_index(wanted)];
            wanted = *value = *value == DIM_UNSET ? given->shape[axis] : *value;
        }
        if (given->shape[axis] == wanted)
            continue;
        if (!may_clash || dim_is_constant(n->results->shape[axis]))
            return refuse_input(b, n, given, axis);
        b->has_clash = true;
    }
    return true;
}

static bool bind_input(binding *b, const fxq_node *n, const fxq_tensor *given) {
    if (!tensor_check(b->arena->ctx, given))
        return false;
    if (given->dtype != n->results->dtype || given->rank != n->results->rank)
        return refuse_input(b, n, given, -1);
    if (!take_sizes(b, n, given, b->needs.nodes != NULL))
        return false;
    *bound(b, n) = type_of(given);
    return true;
}

/* Fixes the symbols in the literals of the calls up to `last`, which have run with those values. */
static void keep_used_sizes(binding *b, const fxq_node *last) {
    const dim_table *dims = &b->graph->dims;
    bool *is_used = memset(b->needs.sizes, 0, dims->expressions.count * sizeof *is_used);
    for (const fxq_node *n = last; n; n = n->previous) {
        EACH_FIELD(f, n->op && !b->skipped[n->id] ? n->op->fields : NULL) {
            int count = 0;
            const fxq_dim *sizes = field_ints(f, (void *)n->attrs, &count);
            for (int i = 0; i < count; i++)
                dim_mark(dims, sizes[i], is_used);
        }
    }
    for (size_t i = 0; i < dims->expressions.count; i++)
        b->dim_values[i] = is_used[i] ? b->given[i] : DIM_UNSET;
}

/* An input that only a branch reads may be a dummy while that branch is not taken, with any size on
 * its free axes. So where inputs clash, the symbols follow those that are certain to be read, given
 * the sizes that the calls up to `last` have defined. Those must agree. */
static bool settle_clash(binding *b, const fxq_node *last) {
    const fxq_graph *g = b->graph;
    const size_t count = g->dims.expressions.count;
    memcpy(b->dim_values, b->given, count * sizeof *b->given);
    dim_evaluate_all(&g->dims, b->dim_values);
    needs certain = b->needs;
    certain.only_certain = true;
    needs_of_outputs(&certain, NULL);
    keep_used_sizes(b, last);
    for (size_t i = 0; i < g->inputs.count; i++) {
        const fxq_node *n = g->inputs.at[i];
        if ((certain.nodes[n->id] || !n->uses) && !take_sizes(b, n, bound(b, n), false)) {
            error_prefix(b->arena->ctx, "input '%s'", n->target);
            return false;
        }
    }
    for (size_t i = 0; i < count; i++)
        b->given[i] = b->dim_values[i] == DIM_UNSET ? b->given[i] : b->dim_values[i];
    return true;
}

/* An unregistered op cannot run, but binding also serves to count the work of the other nodes. */
static bool bind_declared_types(const binding *b, const fxq_node *n) {
    fxq_tensor *out = bound(b, n);
    for (int i = 0; i < node_result_count(n); i++) {
        for (int axis = 0; axis < out[i].rank; axis++) {
            out[i].shape[axis] = dim_value(n->results[i].shape[axis], b->dim_values);
            if (out[i].shape[axis] == DIM_UNSET)
                return refuse_unregistered(b->arena->ctx, n->op->name);
        }
        if (!tensor_check(b->arena->ctx, &out[i]))
            return false;
    }
    return true;
}

static bool bind_call(const binding *b, const fxq_node *n) {
    const op_call *c = &b->calls[n->id];
    if (has_trait(n, OP_UNREGISTERED))
        return bind_declared_types(b, n);
    if (c->attrs == n->attrs)
        return op_infer(c);
    void *attrs = memcpy((void *)c->attrs, n->attrs, n->op->attrs_size);
    EACH_FIELD(f, n->op->fields) {
        int count = 0;
        fxq_dim *sizes = field_ints(f, attrs, &count);
        for (int i = 0; i < count; i++) {
            sizes[i] = dim_value(sizes[i], b->dim_values);
            if (sizes[i] == DIM_UNSET)
                return REFUSE(c, "`%s` has no value at these input sizes", f->name);
        }
    }
    return op_infer(c);
}

/* From the node's own types, since an inference that failed has left the bound ones cleared. */
static void make_empty(const binding *b, const fxq_node *n) {
    for (int i = 0; i < node_result_count(n); i++)
        bound(b, n)[i] = (fxq_tensor){n->results[i].dtype, n->results[i].rank};
}

bool binding_evaluate(binding *b) {
    const dim_table *dims = &b->graph->dims;
    memcpy(b->dim_values, b->given, dims->expressions.count * sizeof *b->given);
    return dim_evaluate_all(dims, b->dim_values) ||
           FAIL(b->arena->ctx, FXQ_ERROR_INVALID,
                "the inputs' sizes do not have the relation that their types declare");
}

bool binding_infer(const binding *b, const fxq_node *n) {
    if (bind_call(b, n))
        return true;
    blame(b->arena->ctx, n);
    return false;
}

bool binding_advance(binding *b, const fxq_node *after) {
    const fxq_graph *g = b->graph;
    if (!binding_evaluate(b))
        return false;
    if (b->needs.nodes)
        needs_of_outputs(&b->needs, after);
    for (const fxq_node *n = after ? after->next : g->first; n; n = n->next) {
        if (!b->calls[n->id].op && !is_call(n, &op_getitem))
            continue;
        b->skipped[n->id] = (b->needs.nodes && !b->needs.nodes[n->id]) ||
                            (b->ignores_checks && has_trait(n, OP_CHECKS));
        if (b->calls[n->id].op && b->skipped[n->id]) {
            make_empty(b, n);
        } else if (b->calls[n->id].op && !binding_infer(b, n)) {
            return false;
        }
        if (has_trait(n, OP_DEFINES_SIZES))
            break;
    }
    return true;
}

void binding_forget_after(binding *b, const fxq_node *n) {
    for (size_t i = b->readers.count; i-- && b->readers.at[i]->order > n->order;) {
        const int_list *symbols = &((const read_attrs *)b->readers.at[i]->attrs)->sizes;
        for (int k = 0; k < symbols->count; k++)
            b->given[dim_index(symbols->at[k])] = DIM_UNSET;
    }
}

bool binding_read(binding *b, const fxq_node *n) {
    /* Slices use the extremes to mean "to the end"; arithmetic on them must not overflow. */
    const int64_t limit = INT64_MAX / 4;
    const read_attrs *a = n->attrs;
    const fxq_tensor *source = bound(b, arg(n, 0));
    int64_t values[FXQ_MAX_RANK];
    bool changed = false;
    for (int i = 0; i < a->sizes.count; i++) {
        values[i] = max64(min64(element_integer(source, a->first + i), limit), -limit);
        if (values[i] < 0 && dim_is_nonnegative(&b->graph->dims, a->sizes.at[i]))
            return FAIL(b->arena->ctx, FXQ_ERROR_INVALID, "the size %lld is negative",
                        (long long)values[i]);
        changed = changed || values[i] != b->given[dim_index(a->sizes.at[i])];
    }
    if (changed)
        binding_forget_after(b, n);
    for (int i = 0; i < a->sizes.count; i++)
        b->given[dim_index(a->sizes.at[i])] = values[i];
    if (changed && b->has_clash && !settle_clash(b, n))
        for (int i = 0; i < a->sizes.count; i++) /* so that the next run looks again */
            b->given[dim_index(a->sizes.at[i])] = DIM_UNSET;
    return changed;
}

bool binding_take_inputs(binding *b, const fxq_tensor *inputs) {
    const fxq_graph *g = b->graph;
    for (size_t i = 0; i < g->dims.expressions.count; i++)
        b->dim_values[i] = DIM_UNSET;
    b->has_clash = false;
    for (size_t i = 0; i < g->inputs.count; i++) {
        if (!bind_input(b, g->inputs.at[i], &inputs[i])) {
            error_prefix(b->arena->ctx, "input '%s'", g->inputs.at[i]->target);
            return false;
        }
    }
    memcpy(b->given, b->dim_values, g->dims.expressions.count * sizeof *b->given);
    return !b->has_clash || settle_clash(b, NULL);
}

bool binding_update(binding *b, const fxq_tensor *inputs) {
    if (!binding_take_inputs(b, inputs))
        return false;
    for (const fxq_node *n = b->readers.count ? b->readers.at[0] : NULL; n; n = n->next)
        if (b->calls[n->id].op)
            make_empty(b, n);
    return binding_advance(b, NULL);
}

static const char *input_with_nan(const binding *b) {
    for (size_t i = 0; i < b->graph->inputs.count; i++) {
        const fxq_tensor *x = bound(b, b->graph->inputs.at[i]);
        for (int64_t k = 0, count = dtypes[x->dtype].is_float ? tensor_count(x) : 0; k < count; k++)
            if (isnan(element_real(x, k)))
                return b->graph->inputs.at[i]->target;
    }
    return NULL;
}

bool binding_check_nan(const binding *b) {
    if (!atomic_load_explicit(b->lost_nan, memory_order_relaxed))
        return true;
    atomic_store_explicit(b->lost_nan, false, memory_order_relaxed);
    if (b->allows_nan)
        return true;
    const char *input = input_with_nan(b);
    return input ? FAIL(b->arena->ctx, FXQ_ERROR_INVALID,
                        "NaN cannot be quantized, and input '%s' holds one", input)
                 : FAIL(b->arena->ctx, FXQ_ERROR_INVALID,
                        "it met a value that cannot be quantized: NaN, or an infinity in a dynamic "
                        "range");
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
