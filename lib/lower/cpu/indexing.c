/* Gathers and scatters. Each is a walk over a dense *list* of units, the result or the updates,
 * which follows the indices and the part of each unit's place in `x` that is not indexed. A bad
 * index leaves the run to the op's eval, which names it. */
#include "kernels/copies.h"
#include "kernels/indexed.h"
#include "lower/cpu/cpu.h"
#include "ops/moves.h"

enum { IN_X, IN_INDICES };

typedef struct bound_index {
    work_split work;
    int64_t item_units; /* in an item of `work` */
    walk units;         /* its steps in `x` are in bytes */
    int64_t unit;
    /* A unit has `depth` indices, for neighbouring axes. The last of those has the stride. */
    int64_t depth, sizes[FXQ_MAX_RANK], stride;
    int64_t x_bytes;
    fxq_dtype dtype, index_dtype;
    int reduce;
    bool counts_from_end;
} bound_index;

/* The list, with the steps in elements along each of its axes. */
typedef struct listing {
    fxq_tensor list;
    strides steps[2];
    int first_axis, depth; /* of those that are indexed */
} listing;

static listing list_gather(const op_call *c, int axis) {
    const fxq_tensor *x = c->in[0];
    const int64_t inner = shape_product(x, axis + 1, x->rank);
    return (listing){{.rank = 3, {shape_product(x, 0, axis), tensor_count(c->in[1]), inner}},
                     {{{x->shape[axis] * inner, 0, 1}}, {{0, 1, 0}}},
                     axis,
                     1};
}

static listing list_blocks(const op_call *c, int batch_axes) {
    const fxq_tensor *x = c->in[0];
    const int depth = (int)last_dim(c->in[1]);
    const int64_t count = shape_product(c->in[1], batch_axes, c->in[1]->rank - 1);
    const int64_t inner = shape_product(x, batch_axes + depth, x->rank);
    return (listing){{.rank = 3, {shape_product(x, 0, batch_axes), count, inner}},
                     {{{shape_product(x, batch_axes, x->rank), 0, 1}}, {{count * depth, depth, 0}}},
                     batch_axes,
                     depth};
}

static listing list_elements(const op_call *c, int axis) {
    const int rank = c->in[0]->rank;
    listing l = {is_scatter(c->op) ? *c->in[2] : *c->out,
                 {broadcast_strides(c->in[0], rank), broadcast_strides(c->in[1], rank)},
                 axis,
                 1};
    l.steps[IN_X].at[axis] = 0;
    return l;
}

static listing listing_of(const op_call *c, int axis) {
    if (c->op == &op_gather_nd)
        return list_blocks(c, (int)((const gather_nd_attrs *)c->attrs)->batch_axes);
    return c->op == &op_scatter_nd ? list_blocks(c, 0)
           : c->op == &op_gather   ? list_gather(c, axis)
                                   : list_elements(c, axis);
}

static line_scatter *scatter_of(const bound_index *b) {
    static const line_reduction reductions[] = {
        [SCATTER_NONE] = LINE_REPLACE, [SCATTER_ADD] = LINE_ADD, [SCATTER_MUL] = LINE_MUL,
        [SCATTER_MIN] = LINE_MIN,      [SCATTER_MAX] = LINE_MAX,
    };
    return line_scatter_for(reductions[b->reduce], b->dtype);
}

static int64_t bind_index(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const fxq_tensor *x = c->in[0];
    const broadcast_index_attrs a = index_literals_of(c->op, c->attrs);
    const int64_t size = (int64_t)dtypes[x->dtype].size;
    listing l = listing_of(c, (int)a.axis);
    if (tensor_count(&l.list) == 0 || tensor_count(x) == 0)
        return FXQ_KERNEL_DECLINES;
    int64_t unit = 1;
    for (int last = l.list.rank - 1; last >= 0; l.list.rank = last--) {
        if (l.list.shape[last] > 1 &&
            (l.steps[IN_X].at[last] != unit || l.steps[IN_INDICES].at[last] != 0))
            break;
        unit *= l.list.shape[last];
    }
    for (int axis = 0; axis < l.list.rank; axis++)
        l.steps[IN_X].at[axis] *= size;
    bound_index *b = bound;
    *b = (bound_index){
        .units = walk_strided(&l.list, l.steps, 2),
        .unit = unit * size,
        .depth = l.depth,
        .stride = shape_product(x, l.first_axis + l.depth, x->rank) * size,
        .x_bytes = (int64_t)tensor_bytes(x),
        .dtype = x->dtype,
        .index_dtype = c->in[1]->dtype,
        .reduce = a.reduce,
        .counts_from_end = !a.nonnegative,
    };
    memcpy(b->sizes, x->shape + l.first_axis, (size_t)l.depth * sizeof *b->sizes);
    /* Updates of one place must keep their order, so threads split a scatter only along an axis
     * that is not indexed. */
    const int64_t count = tensor_count(&l.list);
    const int64_t items = !is_scatter(c->op)            ? count
                          : b->units.stride[IN_X].at[0] ? b->units.size[0]
                                                        : 1;
    b->item_units = count / items;
    b->work = (work_split){items, b->item_units * (2 + b->unit / (int64_t)sizeof(float))};
    return scatter_of(b) ? 0 : FXQ_KERNEL_DECLINES;
}

enum { POSITIONS_AT_ONCE = 1024 };

/* The positions of `count` units whose indices start at `first`: the indices themselves if they
 * serve, and otherwise `room`. NULL if one is outside its axis. */
static const int64_t *read_positions(const bound_index *b, const void *indices, int64_t first,
                                     int64_t count, int64_t *room) {
    const int64_t gap = b->units.step[IN_INDICES];
    const bool is_wide = b->index_dtype == FXQ_S64;
    if (is_wide && b->depth == 1 && gap == 1 &&
        positions_inside((const int64_t *)indices + first, count, b->sizes[0]))
        return (const int64_t *)indices + first;
    for (int64_t axis = 0; axis < b->depth; axis++) {
        const int64_t size = b->sizes[axis];
        const int64_t wrap = b->counts_from_end ? size : 0;
        for (int64_t i = 0, at = first + axis; i < count; i++, at += gap) {
            int64_t index =
                is_wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
            index += index < 0 ? wrap : 0;
            if ((uint64_t)index >= (uint64_t)size)
                return NULL;
            room[i] = axis ? room[i] * size + index : index;
        }
    }
    return room;
}

typedef struct index_job {
    const kernel_call *call;
    line_scatter *scatter; /* NULL for a gather */
    atomic_bool *has_bad_index;
} index_job;

/* Moves the position, and the offsets of its line, to the next line of the walk. */
static void next_line(const walk *w, int64_t *position, int64_t *offsets) {
    for (int axis = w->rank - 2; axis >= 0; axis--) {
        const int64_t move = position[axis] + 1 < w->size[axis] ? 1 : -position[axis];
        position[axis] += move;
        offsets[IN_X] += move * w->stride[IN_X].at[axis];
        offsets[IN_INDICES] += move * w->stride[IN_INDICES].at[axis];
        if (position[axis])
            return;
    }
}

static void follow_indices(const void *job, int64_t first, int64_t end) {
    const index_job *j = job;
    const kernel_call *k = j->call;
    const bound_index *b = k->bound;
    const walk *w = &b->units;
    first *= b->item_units;
    end *= b->item_units;
    int64_t column = first % w->length;
    int64_t position[FXQ_MAX_RANK];
    int64_t offsets[WALK_OPERANDS];
    walk_row(w, first / w->length, offsets);
    for (int64_t axis = w->rank - 2, rest = first / w->length; axis >= 0; rest /= w->size[axis--])
        position[axis] = rest % w->size[axis];
    int64_t room[POSITIONS_AT_ONCE];
    indexed_line line = {NULL, 0, b->stride, w->step[IN_X], b->unit};
    for (int64_t known = -1; first < end; first += line.count) {
        const int64_t count = min64(min64(w->length - column, end - first), POSITIONS_AT_ONCE);
        const int64_t at = offsets[IN_INDICES] + column * w->step[IN_INDICES];
        if (at != known || count != line.count) /* lines often share their indices */
            line.positions = read_positions(b, k->in[1], known = at, line.count = count, room);
        if (!line.positions) {
            atomic_store_explicit(j->has_bad_index, true, memory_order_relaxed);
            return;
        }
        const int64_t named = offsets[IN_X] + column * line.step;
        if (j->scatter)
            j->scatter((const uint8_t *)k->in[2] + first * b->unit, (uint8_t *)k->out[0] + named,
                       &line);
        else
            gather_line((const uint8_t *)k->in[0] + named, (uint8_t *)k->out[0] + first * b->unit,
                        &line);
        column += count;
        if (column == w->length) {
            column = 0;
            next_line(w, position, offsets);
        }
    }
}

static bool run_index(const kernel_call *k, line_scatter *scatter) {
    const bound_index *b = k->bound;
    atomic_bool has_bad_index = false;
    run_ranges(k->pool, b->work.items, b->work.cost, follow_indices,
               &(index_job){k, scatter, &has_bad_index});
    return !has_bad_index;
}

static bool run_gather(const kernel_call *k) {
    return run_index(k, NULL);
}

static bool run_scatter(const kernel_call *k) {
    const bound_index *b = k->bound;
    if (k->in[0] != k->out[0])
        copy_whole(k->in[0], k->out[0], b->x_bytes, k->pool);
    return run_index(k, scatter_of(b));
}

static const kernel gathering = {sizeof(kernel), "gather", sizeof(bound_index), bind_index,
                                 run_gather};
static const kernel scattering = {sizeof(kernel), "scatter",   sizeof(bound_index),
                                  bind_index,     run_scatter, .overwrites = 1};

const fxq_converter_def cpu_indexing[] = {
    KERNEL_ROW("gather", &gathering, NULL),
    KERNEL_ROW("gather_elements", &gathering, NULL),
    KERNEL_ROW("gather_broadcast", &gathering, NULL),
    KERNEL_ROW("gather_nd", &gathering, NULL),
    KERNEL_ROW("scatter_elements", &scattering, NULL),
    KERNEL_ROW("scatter_broadcast", &scattering, NULL),
    KERNEL_ROW("scatter_nd", &scattering, NULL),
    {0},
};
