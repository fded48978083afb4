/* Constant folding, of values and of expressions over sizes. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ops/ops.h"
#include "pass/pass.h"

#include <math.h>

/* A result this much larger than its arguments is cheaper to compute than to store. */
enum { MOST_ADDED_ELEMENTS = 1 << 20 };
/* What a graph may spend, and what a call may cost without counting. The rest waits for a run. */
enum { BASE_WORK = 1 << 25, WORK_PER_GIVEN_ELEMENT = 64, FREE_WORK = 1 << 8 };

static bool has_concrete_literals(const fxq_node *n) {
    EACH_FIELD(f, n->op->fields) {
        fxq_literal value = field_get(f, n->attrs);
        for (int i = 0; i < value.count; i++)
            if (!dim_is_constant(value.ints[i]))
                return false;
    }
    return true;
}

static bool is_foldable(const fxq_node *n) {
    int64_t allowance = MOST_ADDED_ELEMENTS;
    for (int i = 0; i < n->arg_count; i++) {
        if (!is_absent_or_constant(arg(n, i)))
            return false;
        allowance += arg(n, i) ? tensor_count(arg(n, i)->results) : 0;
    }
    return !has_trait(n, OP_KEEP) && has_concrete_literals(n) && is_concrete(n->results) &&
           tensor_count(n->results) <= allowance;
}

bool spend_on_folding(fxq_graph *g, int64_t work) {
    if (work <= FREE_WORK)
        return true;
    if (g->folding_work + work > BASE_WORK + size_mul(g->given_elements, WORK_PER_GIVEN_ELEMENT))
        return false;
    g->folding_work += work;
    return true;
}

static bool pay_for(const fxq_node *n, arena *scratch) {
    const fxq_tensor **in = ARENA_NEW(scratch, const fxq_tensor *, n->arg_count);
    if (!in)
        return false;
    op_call call = node_call(n, in, n->results);
    return has_trait(n, OP_VIEW) || spend_on_folding(n->graph, op_work(&call));
}

/* The argument that a result is named after. */
static const fxq_node *largest_argument(const fxq_node *n) {
    const fxq_node *largest = NULL;
    for (int i = 0; i < n->arg_count; i++)
        if (constant_of(arg(n, i)) &&
            (!largest || tensor_count(arg(n, i)->results) > tensor_count(largest->results)))
            largest = arg(n, i);
    return largest;
}

/* Processors differ in the NaN that arithmetic gives, and a saved file must not. */
static void unify_nans(const fxq_node *n, const fxq_tensor *result) {
    if (!dtypes[result->dtype].is_float || has_trait(n, OP_MOVES_DATA) || n->op == &op_bitcast)
        return;
    const float *floats = result->dtype == FXQ_F32 ? result->data : NULL;
    for (int64_t i = 0, count = tensor_count(result); i < count; i++)
        if (floats ? isnan(floats[i]) : isnan(element_real(result, i)))
            element_set_real(result, i, NAN);
}

/* NULL without an error if it quantizes NaN, which is left for a run to report. */
static constant *evaluate(const fxq_node *n, int index, arena *scratch) {
    fxq_context *ctx = n->graph->ctx;
    if (has_trait(n, OP_VIEW)) {
        fxq_tensor view = *n->results;
        view.data = arg(n, 0)->results->data;
        return constant_view(ctx, &view, arg(n, 0)->constant);
    }
    const fxq_tensor **in = ARENA_NEW(scratch, const fxq_tensor *, n->arg_count);
    constant *result = constant_new(ctx, &n->results[index]);
    fxq_tensor out[MAX_RESULTS];
    for (int i = 0; result && i < op_result_count(n->op); i++) {
        out[i] = n->results[i];
        out[i].data =
            i == index ? result->tensor.data : arena_alloc(scratch, 1, tensor_bytes(&out[i]));
    }
    atomic_bool lost_nan = false;
    if (in && !failed(ctx)) {
        op_call call = node_call(n, in, out);
        call.lost_nan = &lost_nan;
        op_eval(&call);
    }
    if (result && !failed(ctx))
        unify_nans(n, &result->tensor);
    if (!lost_nan)
        return result;
    constant_release(result);
    return NULL;
}

static bool is_size_list(const fxq_tensor *t) {
    return t->rank <= 2 && is_concrete(t) && tensor_count(t) <= FXQ_MAX_RANK &&
           (t->rank < 2 || t->shape[1] > 0);
}

/* A short integer tensor whose elements are known as dimensions, in the form of an s64 tensor. */
static fxq_tensor *known_sizes(const fxq_node *n, arena *scratch) {
    const fxq_tensor *t = n->results;
    if (!(T_INDEX & 1U << t->dtype) || !is_size_list(t) || !(t->data || is_call(n, &op_dims)))
        return NULL;
    fxq_tensor *sizes = arena_copy(scratch, t, sizeof *t);
    fxq_dim *values = ARENA_NEW(scratch, fxq_dim, FXQ_MAX_RANK);
    if (!sizes || !values)
        return NULL;
    sizes->dtype = FXQ_S64;
    sizes->data = values;
    for (int64_t i = 0; i < tensor_count(t); i++) {
        values[i] = t->data ? element_integer(t, i) : ((const dims_attrs *)n->attrs)->values.at[i];
        if (t->data && !dim_is_constant(values[i]))
            return NULL;
    }
    return sizes;
}

/* div and fmod truncate, which is the floor only where nothing is negative. */
static fxq_dim truncated_quotient(dim_table *dims, fxq_dim a, fxq_dim b) {
    if (dim_is_size(dims, a))
        return dim_div(dims, a, b);
    fxq_dim below_zero = dim_apply(dims, FXQ_DIM_MAX, dim_sub(dims, 0, a), 0);
    return dim_sub(dims, dim_div(dims, dim_apply(dims, FXQ_DIM_MAX, a, 0), b),
                   dim_div(dims, below_zero, b));
}

/* False if the result is not certain. */
static bool combine_sizes(const fxq_node *n, fxq_dim a, fxq_dim b, fxq_dim *result) {
    static const fxq_op *const arithmetic[] = {
        [FXQ_DIM_ADD] = &op_add,     [FXQ_DIM_SUB] = &op_sub,     [FXQ_DIM_MUL] = &op_mul,
        [FXQ_DIM_MIN] = &op_minimum, [FXQ_DIM_MAX] = &op_maximum,
    };
    dim_table *dims = &n->graph->dims;
    for (size_t op = 0; op < COUNT_OF(arithmetic); op++) {
        if (n->op == arithmetic[op]) {
            *result = dim_apply(dims, (fxq_dim_op)op, a, b);
            return true;
        }
    }
    if ((n->op == &op_div || n->op == &op_mod || n->op == &op_fmod) && dim_is_size(dims, b)) {
        fxq_dim quotient = n->op == &op_mod ? dim_div(dims, a, b) : truncated_quotient(dims, a, b);
        *result = n->op == &op_div ? quotient : dim_sub(dims, a, dim_mul(dims, quotient, b));
        return true;
    }
    if (n->op == &op_equal) {
        *result = a == b;
        return a == b || (dim_is_constant(a) && dim_is_constant(b)) ||
               (dim_is_constant(b) && b < 0 && dim_is_size(dims, a));
    }
    *result = n->op == &op_neg ? dim_sub(dims, 0, a) : a;
    return (n->op == &op_neg || n->op == &op_cast) && T_INDEX & 1U << n->results->dtype;
}

/* An op that only moves data can move the numbers that stand for expressions. */
static bool compute_sizes(const fxq_node *n, fxq_tensor *out, arena *scratch) {
    const fxq_tensor **in = ARENA_NEW(scratch, const fxq_tensor *, n->arg_count);
    if (!in)
        return false;
    op_call call = node_call(n, in, out);
    bool moves = has_trait(n, OP_MOVES_DATA);
    for (int i = 0; i < n->arg_count; i++) {
        in[i] = moves && !op_arg_is_data(n->op, i) ? constant_of(arg(n, i))
                                                   : known_sizes(arg(n, i), scratch);
        if (!in[i])
            return false;
    }
    if (!moves && out->rank == 2 && n->arg_count > 1)
        return false; /* only vectors broadcast as simply as below */
    if (moves)
        op_eval(&call);
    const fxq_tensor *last = in[n->arg_count - 1];
    for (int64_t i = 0; !moves && i < tensor_count(out); i++)
        if (!combine_sizes(n, element_integer(in[0], i % tensor_count(in[0])),
                           element_integer(last, i % tensor_count(last)), (fxq_dim *)out->data + i))
            return false;
    return true;
}

static fxq_node *fold_sizes(fxq_node *n, arena *scratch) {
    dims_attrs sizes = {.scalar = n->results->rank == 0, .dtype = (int)n->results->dtype};
    fxq_tensor out = *n->results;
    out.dtype = FXQ_S64;
    out.data = sizes.values.at;
    sizes.columns = out.rank == 2 ? out.shape[1] : 0;
    if (dtypes[sizes.dtype].is_float || !has_trait(n, OP_MOVES_DATA | OP_ELEMENTWISE) ||
        !is_size_list(n->results) || !has_concrete_literals(n) || !compute_sizes(n, &out, scratch))
        return n;
    sizes.values.count = (int)tensor_count(&out);
    bool all_constant = true;
    for (int i = 0; i < sizes.values.count; i++)
        all_constant = all_constant && dim_is_constant(sizes.values.at[i]);
    constant *c = all_constant ? constant_new(n->graph->ctx, n->results) : NULL;
    if (c)
        tensor_convert(&c->tensor, &out);
    return all_constant ? graph_constant(n->graph, n->name, c)
                        : graph_call(n->graph, &op_dims, &sizes, NULL, 0);
}

fxq_node *fxq_node_fold(fxq_node *node) {
    IN_DEFAULT_FLOAT_MODE;
    if (!node || failed(node->graph->ctx))
        return NULL;
    if (!node->op || is_tuple(node) || node->erased)
        return node;
    fxq_graph *g = node->graph;
    insertion_point saved = g->insert;
    graph_insert_before(g, node);
    bool item = is_call(node, &op_getitem);
    const fxq_node *call = item ? arg(node, 0) : node;
    int index = item ? (int)((const getitem_attrs *)node->attrs)->index : 0;
    arena scratch = {.ctx = g->ctx};
    const fxq_node *source = largest_argument(call);
    constant *result =
        is_foldable(call) && pay_for(call, &scratch) ? evaluate(call, index, &scratch) : NULL;
    fxq_node *value = result ? graph_constant(g, source ? source->target : node->name, result)
                             : fold_sizes(node, &scratch);
    arena_free(&scratch);
    g->insert = saved;
    if (!failed(g->ctx))
        return value;
    blame(g->ctx, node);
    return NULL;
}

/* A quick test that most nodes fail. */
static bool reads_known_values(const fxq_node *n) {
    const fxq_node *first = n->arg_count ? arg(n, 0) : NULL;
    return !has_trait(n, OP_KEEP) &&
           (!first || first->kind == FXQ_GET_ATTR || first->op == &op_dims || is_tuple(first));
}

/* matmul broadcasts a weight by itself, and only a single matrix makes a linear layer. */
static bool repeats_a_weight(const fxq_node *n) {
    return is_call(n, &op_expand) && n->uses && is_call(n->uses->user, &op_matmul);
}

static void fold_all(fxq_graph *g) {
    EACH_NODE(n, g) {
        if (!n->op || !reads_known_values(n) || repeats_a_weight(n))
            continue;
        if (!progress_poll(g->ctx))
            return;
        const fxq_node *source = largest_argument(n);
        fxq_node *value = fxq_node_fold(n);
        if (value != n && node_replace(n, value) && source && constant_of(value))
            node_inherit_path(value, source);
    }
}

const pass pass_fold = {"fold", "compute what depends only on constants and sizes", fold_all};
