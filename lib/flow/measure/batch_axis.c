/* Proving that axis 0 of the inputs is a batch: that no row's result depends on another row, on its
 * own place, or on the number of rows.
 *
 * The graph is bound to a batch of a few rows. A value that follows the rows has a stride: its
 * element i belongs to row (i / stride) % rows, which no reshape changes. Each op's rule says where
 * an axis of an argument goes in the result, or that the op works along it. An op that moves data
 * by computed indices is tried on the rows' numbers instead. */
#include "flow/measure/batch_axis.h"

#include "base/os/float_mode.h"
#include "ir/loops.h"
#include "ir/sizes/bind.h"
#include "ops/attention.h"
#include "ops/blocks.h"
#include "ops/quantize.h"
#include "ops/rotary.h"
#include "ops/runtime/runtime.h"

#include <fxq/measure.h>

/* A second binding, with another number of rows, shows what depends on that number. */
enum { ROWS = 3, OTHER_ROWS = 5, MOST_EVALUATED = 1 << 22, NO_AXIS = -1 };

typedef enum dependence {
    ON_NO_ROW,    /* the same for any batch */
    ON_OWN_ROW,   /* each element depends on one row alone */
    ON_POSITIONS, /* on the number or the places of rows; this may serve only as indices */
    ON_MANY_ROWS,
} dependence;

typedef struct row_place {
    dependence depends;
    int64_t stride;
} row_place;

typedef struct prover {
    arena arena;
    binding sizes, other_sizes;
    int64_t rows, other_rows;
    row_place *places;         /* by node id */
    const fxq_node *evaluated; /* the first node that evaluate_indices() has not seen */
} prover;

/* Each rule gives the axis of the result that this axis of argument `index` becomes. */
typedef int axis_rule(const op_call *c, int index, int axis);

static int broadcast_axis(const op_call *c, int index, int axis) {
    return axis + c->out->rank - c->in[index]->rank;
}

static int unless_named(const op_call *c, int index, int axis) {
    EACH_FIELD(f, c->op->fields) {
        int count = 0;
        const fxq_dim *axes = field_ints(f, (void *)c->attrs, &count);
        for (int i = 0; i < count && (f->kind == FIELD_AXIS || f->kind == FIELD_AXES); i++)
            if (axes[i] == axis)
                return NO_AXIS;
    }
    return c->in[index]->rank == c->out->rank ? axis : NO_AXIS;
}

static int first_axis(const op_call *c, int index, int axis) {
    return axis == 0 && c->in[index]->rank == c->out->rank ? 0 : NO_AXIS;
}

static int before_last(const op_call *c, int index, int axis) {
    return axis < c->in[index]->rank - 1 && c->in[index]->rank == c->out->rank ? axis : NO_AXIS;
}

static int matrix_axis(const op_call *c, int index, int axis) {
    bool is_summed = axis == c->in[index]->rank - (index ? 2 : 1);
    return is_summed ? NO_AXIS : broadcast_axis(c, index, axis);
}

static int attention_axis(const op_call *c, int index, int axis) {
    const attention_attrs *a = c->attrs;
    int heads = a->tokens_first ? 2 : 1;
    /* A head's place decides which keys it has in a group, and a query's which it sees. */
    if (index <= ATTENTION_VALUE && axis > 0 && (axis == heads ? a->group > 1 : a->causal))
        return NO_AXIS;
    if (index == ATTENTION_MASK)
        return broadcast_axis(c, index, axis) == 0   ? 0
               : broadcast_axis(c, index, axis) == 1 ? heads
                                                     : NO_AXIS;
    return axis == 0 || axis == heads || (index == ATTENTION_QUERY && axis < 3) ? axis : NO_AXIS;
}

static int rotary_axis(const op_call *c, int index, int axis) {
    return axis < c->in[index]->rank - 1 ? broadcast_axis(c, index, axis) : NO_AXIS;
}

static int transposed_axis(const op_call *c, int index, int axis) {
    (void)index;
    int to = 0;
    while (((const transpose_attrs *)c->attrs)->perm.at[to] != axis)
        to++;
    return to;
}

static int sliced_axis(const op_call *c, int index, int axis) {
    const slice_attrs *a = c->attrs;
    return a->axis != axis || (a->step == 1 && a->count == c->in[index]->shape[axis]) ? axis
                                                                                      : NO_AXIS;
}

static int gathered_axis(const op_call *c, int index, int axis) {
    int along = (int)((const gather_attrs *)c->attrs)->axis;
    return index          ? along + axis
           : axis < along ? axis
           : axis > along ? broadcast_axis(c, index, axis)
                          : NO_AXIS;
}

static int shared_batch_axis(const op_call *c, int index, int axis) {
    bool reads_table = index == 1 && axis < c->in[1]->rank - 1;
    return reads_table || axis < ((const gather_nd_attrs *)c->attrs)->batch_axes ? axis : NO_AXIS;
}

/* The sequences have the batch second, and the lengths and states have it first. */
static int recurrent_axis(const op_call *c, int index, int axis) {
    return axis == (c->in[index]->rank == 3) ? 1 : NO_AXIS;
}

static int with_own_scale(const op_call *c, int index, int axis) {
    (void)index;
    return axis < ((const quantize_attrs *)c->attrs)->axis ? axis : NO_AXIS;
}

static const struct {
    const fxq_op *op;
    axis_rule *rule;
} rules[] = {
    {&op_expand, broadcast_axis},
    {&op_quantize, broadcast_axis},
    {&op_dequantize, broadcast_axis},
    {&op_quantize_native, broadcast_axis},
    {&op_round_blocks, before_last},
    {&op_choose, broadcast_axis},
    {&op_choose_qparams, with_own_scale},
    {&op_quantize_dynamic, with_own_scale},
    {&op_transpose, transposed_axis},
    {&op_slice, sliced_axis},
    {&op_gather, gathered_axis},
    {&op_gather_nd, shared_batch_axis},
    {&op_gather_elements, unless_named},
    {&op_scatter_elements, unless_named},
    {&op_topk, unless_named},
    {&op_dft, unless_named},
    {&op_matmul, matrix_axis},
    {&op_attention, attention_axis},
    {&op_round_blocks, before_last},
    {&op_rotary, rotary_axis},
    {&op_layer_norm, before_last},
    {&op_rms_norm, before_last},
    {&op_group_norm, first_axis},
    {&op_batch_norm, first_axis},
    {&op_grid_sample, first_axis},
    {&op_rnn, recurrent_axis},
    {&op_gru, recurrent_axis},
    {&op_lstm, recurrent_axis},
};

static axis_rule *rule_of(const fxq_op *op) {
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].op == op)
            return rules[i].rule;
    /* A custom layer does not say which positions it mixes. */
    return op->traits & OP_ELEMENTWISE              ? broadcast_axis
           : op->traits & OP_WINDOWED               ? first_axis
           : op->layer && !(op->traits & OP_CUSTOM) ? before_last
           : op->traits & OP_ANY_LAYOUT             ? unless_named
                                                    : NULL;
}

static int64_t stride_of(const fxq_tensor *t, int axis) {
    return shape_product(t, axis + 1, t->rank);
}

/* The axis that holds the rows, perhaps merged with others. */
static int axis_at(const prover *p, const fxq_tensor *t, int64_t stride) {
    for (int axis = 0; axis < t->rank; axis++)
        if (stride % stride_of(t, axis) == 0 &&
            t->shape[axis] % (stride / stride_of(t, axis) * p->rows) == 0)
            return axis;
    return NO_AXIS;
}

static bool is_unused(const op_call *c, int index) {
    return !c->in[index] ||
           (c->op == &op_choose && index != ((const choose_attrs *)c->attrs)->index);
}

/* The stride on which all arguments that follow the rows agree, or 0. */
static int64_t stride_by_rule(const prover *p, const fxq_node *n) {
    const op_call *c = &p->sizes.calls[n->id];
    axis_rule *rule = rule_of(n->op);
    int64_t stride = 0;
    for (int i = 0; i < c->count; i++) {
        const row_place *from = is_unused(c, i) ? NULL : &p->places[arg(n, i)->id];
        if (!from || from->depends == ON_NO_ROW)
            continue;
        if (from->depends != ON_OWN_ROW)
            return 0;
        if (i == 0 && has_trait(n, OP_VIEW))
            return from->stride;
        int axis = rule ? axis_at(p, c->in[i], from->stride) : NO_AXIS;
        int to = axis == NO_AXIS ? NO_AXIS : rule(c, i, axis);
        if (to == NO_AXIS || to >= c->out->rank || c->out->shape[to] != c->in[i]->shape[axis])
            return 0;
        int64_t own = from->stride / stride_of(c->in[i], axis) * stride_of(c->out, to);
        if (stride && stride != own)
            return 0;
        stride = own;
    }
    return stride;
}

static bool give_zeros(prover *p, fxq_tensor *t) {
    if (!t->data && tensor_count(t) <= MOST_EVALUATED)
        t->data = arena_alloc(&p->arena, tensor_bytes(t) + 1, 1);
    return t->data != NULL;
}

static bool can_evaluate(const op_call *c) {
    for (int i = 0; i < c->count; i++)
        if (c->in[i] && !c->in[i]->data)
            return false;
    return c->op->eval && !c->op->tuple_size && op_work(c) / 8 <= MOST_EVALUATED;
}

/* Computes the integers that sizes alone decide. What a row adds to an index, as when it picks one
 * of its own tokens, counts as zero. */
static void evaluate_indices(prover *p, const fxq_node *end) {
    for (; p->evaluated->order < end->order && !failed(p->arena.ctx);
         p->evaluated = p->evaluated->next) {
        const op_call *c = &p->sizes.calls[p->evaluated->id];
        dependence depends = p->places[p->evaluated->id].depends;
        if (is_tuple(p->evaluated) || dtypes[c->out->dtype].is_float || depends == ON_MANY_ROWS)
            continue;
        if (depends == ON_OWN_ROW)
            give_zeros(p, c->out);
        else if (c->op && can_evaluate(c) && give_zeros(p, c->out))
            op_eval(c);
    }
}

static bool holds_indices(const fxq_node *n, int index) {
    bool scatters = n->op == &op_scatter_nd || n->op == &op_scatter_elements;
    return scatters ? index == 1 : !op_arg_is_data(n->op, index);
}

/* Each element is its row's number from 1, or 0 in a value that belongs to no row. */
static bool number_rows(prover *p, fxq_tensor *t, row_place own) {
    *t = type_of(t);
    t->dtype = FXQ_S32;
    if (own.depends > ON_OWN_ROW || !give_zeros(p, t))
        return false;
    for (int64_t i = 0, count = tensor_count(t); own.stride && i < count; i++)
        ((int32_t *)t->data)[i] = (int32_t)(i / own.stride % p->rows + 1);
    return true;
}

/* For gathers and scatters whose indices count the rows. The stride of the result, or 0. */
static int64_t stride_by_trial(prover *p, const fxq_node *n) {
    op_call c = p->sizes.calls[n->id];
    fxq_tensor numbered[3];
    fxq_tensor result = *c.out;
    const fxq_tensor *in[3];
    evaluate_indices(p, n);
    for (int i = 0; i < c.count; i++) {
        row_place own = p->places[arg(n, i)->id];
        in[i] = &numbered[i];
        numbered[i] = *c.in[i];
        if (holds_indices(n, i) ? !numbered[i].data || own.depends != ON_POSITIONS
                                : !number_rows(p, &numbered[i], own))
            return 0;
    }
    if (failed(c.ctx) || !number_rows(p, &result, (row_place){0}))
        return 0;
    scatter_attrs overwriting = {c.count == 3 ? ((const scatter_attrs *)c.attrs)->axis : 0};
    c = (op_call){c.op, c.ctx, c.dims, c.count, in, c.count == 3 ? &overwriting : c.attrs, &result};
    op_eval(&c);
    const int32_t *rows = result.data;
    int64_t count = tensor_count(&result);
    int64_t stride = 0;
    while (stride < count && rows[stride] != 2)
        stride++;
    for (int64_t i = 0; stride && i < count; i++)
        if (rows[i] && rows[i] != i / stride % p->rows + 1)
            return 0;
    return stride < count && !failed(c.ctx) ? stride : 0;
}

static bool takes_indices(const fxq_node *n) {
    return n->op == &op_gather || n->op == &op_gather_nd || n->op == &op_gather_elements ||
           n->op == &op_scatter_nd || n->op == &op_scatter_elements;
}

/* For a call that reads no row. Only `expand` can make rows that are all alike. */
static row_place place_by_sizes(const prover *p, const fxq_node *n) {
    const op_call *c = &p->sizes.calls[n->id];
    const op_call *other = &p->other_sizes.calls[n->id];
    if (c->attrs == other->attrs || memcmp(c->attrs, other->attrs, n->op->attrs_size) == 0)
        return (row_place){ON_NO_ROW};
    for (int axis = 0; n->op == &op_expand && axis < c->out->rank; axis++)
        if (c->out->shape[axis] != other->out->shape[axis])
            return (row_place){ON_OWN_ROW, shape_product(c->out, axis, c->out->rank) / p->rows};
    return (row_place){ON_POSITIONS};
}

/* Where the rows are in one of a call's several results. Only the first result's place is recorded.
 * Another of the same rank has its rows on the same axis, and the rest keep its stride. */
static row_place place_of_item(const prover *p, const fxq_node *n) {
    row_place own = p->places[arg(n, 0)->id];
    const fxq_tensor *first = bound(&p->sizes, arg(n, 0));
    const fxq_tensor *item = bound(&p->sizes, n);
    if (own.depends == ON_OWN_ROW && item->rank == 0)
        return (row_place){ON_NO_ROW};
    if (own.depends == ON_OWN_ROW && item->rank == first->rank) {
        int axis = axis_at(p, first, own.stride);
        own.stride = own.stride / stride_of(first, axis) * stride_of(item, axis);
    }
    return own;
}

static row_place place_of_call(prover *p, const fxq_node *n) {
    const op_call *c = &p->sizes.calls[n->id];
    unsigned found = 0;
    for (int i = 0; i < c->count; i++)
        found |=
            is_unused(c, i) || !tensor_count(c->in[i]) ? 0 : 1U << p->places[arg(n, i)->id].depends;
    if (!tensor_count(c->out))
        return (row_place){ON_NO_ROW};
    if (found & 1U << ON_MANY_ROWS)
        return (row_place){ON_MANY_ROWS};
    if (!(found & 1U << ON_OWN_ROW))
        return found & 1U << ON_POSITIONS ? (row_place){ON_POSITIONS} : place_by_sizes(p, n);
    int64_t stride = stride_by_rule(p, n);
    if (!stride && takes_indices(n))
        stride = stride_by_trial(p, n);
    bool follows_rows =
        tensor_count(c->out) / p->rows == tensor_count(bound(&p->other_sizes, n)) / p->other_rows;
    if (stride && follows_rows)
        return (row_place){ON_OWN_ROW, stride};
    bool makes_indices = found & 1U << ON_POSITIONS && !dtypes[c->out->dtype].is_float &&
                         (has_trait(n, OP_ELEMENTWISE) || n->op == &op_concat);
    return (row_place){makes_indices ? ON_POSITIONS : ON_MANY_ROWS};
}

static row_place joint_place(row_place a, row_place b) {
    if (a.depends == ON_NO_ROW || b.depends == ON_NO_ROW)
        return a.depends == ON_NO_ROW ? b : a;
    return a.depends == b.depends && a.stride == b.stride ? a : (row_place){ON_MANY_ROWS};
}

/* A slot holds its first value, or what a trip gave, as far as that is known yet. Collecting values
 * keeps their stride. */
static row_place place_of_slot(const prover *p, const fxq_node *n) {
    const fxq_node *end = arg(n, 0)->op == &op_repeat ? arg(n, 0) : loop_end(arg(n, 0));
    if (!end || p->places[end->id].depends != ON_NO_ROW)
        return (row_place){ON_MANY_ROWS};
    const fxq_node *loop = arg(end, REPEAT_LOOP);
    int slot = (int)((const loop_value_attrs *)n->attrs)->slot;
    row_place own =
        joint_place(p->places[n->id], p->places[arg(end, REPEAT_FIRST_SLOT + slot)->id]);
    return slot < carried_count(loop) ? joint_place(own, p->places[arg(loop, slot)->id]) : own;
}

/* Rows are tied together if any of them, or their number, decides how many trips there are. */
static row_place place_of_loop_op(const prover *p, const fxq_node *n) {
    if (n->op == &op_loop_value)
        return place_of_slot(p, n);
    bool is_tied = n->op == &op_loop && place_by_sizes(p, n).depends != ON_NO_ROW;
    for (int i = 0; n->op == &op_repeat && i < REPEAT_FIRST_SLOT; i++)
        is_tied = is_tied || (arg(n, i) && p->places[arg(n, i)->id].depends != ON_NO_ROW);
    return (row_place){is_tied ? ON_MANY_ROWS : ON_NO_ROW};
}

/* At a `repeat`: whether the body must be followed again, from slots that depend on more. */
static bool has_unsettled_slot(const prover *p, const fxq_node *end) {
    EACH_USE(u, arg(end, REPEAT_LOOP)) {
        if (u->user->op == &op_loop_value && !p->sizes.skipped[u->user->id] &&
            place_of_slot(p, u->user).depends != p->places[u->user->id].depends)
            return true;
    }
    return false;
}

static bool bind_rows(prover *p, binding *b, const fxq_graph *g, fxq_tensor *inputs, int64_t rows) {
    for (size_t i = 0; i < g->inputs.count; i++)
        inputs[i].shape[0] = inputs[i].rank ? rows : 0;
    if (!binding_init(b, &p->arena, g))
        return false;
    b->ignores_checks = true; /* a limit on the number of rows ties none to another */
    return binding_update(b, inputs);
}

/* The input that the graph appends to along a free axis, as it does to a cache; or -1. */
static int find_cache(const fxq_graph *g, int *axis) {
    for (size_t i = 0; i < g->inputs.count; i++) {
        EACH_USE(u, g->inputs.at[i]) {
            *axis =
                is_call(u->user, &op_concat) ? (int)((const axis_attrs *)u->user->attrs)->axis : 0;
            if (*axis && !dim_is_constant(u->value->results->shape[*axis]))
                return (int)i;
        }
    }
    return -1;
}

/* A fixed batch is bound as it is. Input `mask`, unless that is -1, also covers the cache. */
static bool bind_batches(prover *p, const fxq_graph *g, int mask) {
    fxq_tensor *inputs = ARENA_NEW(&p->arena, fxq_tensor, g->inputs.count + 1);
    if (!inputs || !g->inputs.count || !g->inputs.at[0]->results->rank ||
        fxq_graph_small_inputs(g, inputs) != FXQ_OK)
        return false;
    int axis = 0;
    int cache = mask < 0 ? -1 : find_cache(g, &axis);
    if (cache >= 0)
        inputs[mask].shape[1] += inputs[cache].shape[axis];
    fxq_dim declared = g->inputs.at[0]->results->shape[0];
    p->rows = dim_is_constant(declared) ? declared : ROWS;
    p->other_rows = dim_is_constant(declared) ? declared : OTHER_ROWS;
    return p->rows > 1 && bind_rows(p, &p->sizes, g, inputs, p->rows) &&
           bind_rows(p, &p->other_sizes, g, inputs, p->other_rows);
}

static bool leads_with_rows(const prover *p, const fxq_node *n) {
    const fxq_tensor *t = bound(&p->sizes, n);
    return p->places[n->id].depends == ON_OWN_ROW && t->rank > 0 && t->shape[0] % p->rows == 0 &&
           p->places[n->id].stride * p->rows == tensor_count(t);
}

/* Data decides the sizes from `reader` on, so nothing can be proved there. That does no harm if the
 * sizes are a detector's, which selects each image's boxes, or if no layer follows and no row has
 * met another. */
static bool may_end_apart(const prover *p, const fxq_node *reader) {
    for (const fxq_node *n = reader; n; n = n->previous)
        if (n->op == &op_nms)
            return true;
    for (const fxq_node *n = reader->previous; n; n = n->previous)
        if (p->places[n->id].depends == ON_MANY_ROWS && dtypes[n->results->dtype].is_float)
            return false;
    for (const fxq_node *n = reader; n; n = n->next)
        if (n->op && n->op->macs_per_element)
            return false;
    return true;
}

static batch_axis follow_rows(prover *p, const fxq_graph *g) {
    batch_axis found = {true, true, true};
    const fxq_node *n = g->first;
    for (; n != g->output && !has_trait(n, OP_DEFINES_SIZES) && !failed(g->ctx); n = n->next) {
        row_place *own = &p->places[n->id];
        if (n->kind == FXQ_PLACEHOLDER && n->results->rank)
            *own = (row_place){ON_OWN_ROW, stride_of(bound(&p->sizes, n), 0)};
        else if (n->op && !p->sizes.skipped[n->id])
            *own = n->op == &op_getitem ? place_of_item(p, n)
                   : is_loop_op(n->op)  ? place_of_loop_op(p, n)
                                        : place_of_call(p, n);
        own->depends = own->depends == ON_OWN_ROW && !own->stride ? ON_NO_ROW : own->depends;
        if (n->op && n->op->macs_per_element && own->depends > ON_OWN_ROW)
            return (batch_axis){0};
        if (own->depends != ON_NO_ROW && !is_tuple(n) && n->results->dtype == FXQ_F32)
            found.leads_values = found.leads_values && leads_with_rows(p, n);
        if (n->op == &op_repeat && has_unsettled_slot(p, n))
            n = arg(n, REPEAT_LOOP);
    }
    if (n != g->output)
        return (batch_axis){may_end_apart(p, n)};
    /* An output that sums up the whole batch does not stop the others from being each row's. */
    bool has_rows = false;
    for (int i = 0; i < n->arg_count; i++) {
        has_rows = has_rows || p->places[arg(n, i)->id].depends == ON_OWN_ROW;
        found.leads_outputs = found.leads_outputs && leads_with_rows(p, arg(n, i));
    }
    found.is_batch = has_rows;
    return found.is_batch ? found : (batch_axis){0};
}

bool has_free_first_axis(const fxq_graph *g) {
    for (size_t i = 0; i < g->inputs.count; i++) {
        const fxq_tensor *t = g->inputs.at[i]->results;
        if (t->rank ? dim_is_constant(t->shape[0]) : i == 0)
            return false;
    }
    return g->inputs.count > 0;
}

static batch_axis prove(const fxq_graph *g, int mask) {
    prover p = {{.ctx = g->ctx}, .evaluated = g->first};
    batch_axis found = {0};
    if (failed(g->ctx))
        return found;
    p.places = ARENA_NEW(&p.arena, row_place, g->id_count);
    if (p.places && check_loops(g->ctx, g) && bind_batches(&p, g, mask))
        found = follow_rows(&p, g);
    arena_free(&p.arena);
    if (!failed(g->ctx))
        return found;
    if (!must_stop(g->ctx))
        fxq_error_clear(g->ctx);
    return (batch_axis){0};
}

/* A decoder's mask must be as long as its cache and its tokens together, though its type need not
 * say so. Any of the first few matrices may be that mask. */
batch_axis find_batch_axis(const fxq_graph *g) {
    enum { MOST_TRIES = 4 };
    batch_axis found = prove(g, -1);
    int tries = found.is_batch || find_cache(g, &(int){0}) < 0 ? 0 : MOST_TRIES;
    for (size_t i = 0; i < g->inputs.count && tries && !found.is_batch; i++) {
        const fxq_tensor *t = g->inputs.at[i]->results;
        if (t->rank == 2 && !dim_is_constant(t->shape[1]) && tries--)
            found = prove(g, (int)i);
    }
    return found;
}

bool fxq_graph_has_batch_axis(const fxq_graph *graph, bool in_outputs) {
    IN_DEFAULT_FLOAT_MODE;
    batch_axis found = graph ? find_batch_axis(graph) : (batch_axis){0};
    return in_outputs ? found.leads_outputs : found.is_batch;
}
