/* Ops that make indices, and ops that follow them. Indices come from data, so they are checked as
 * they are read. */
#include "ops/lowered.h"
#include "ops/moves.h"

static bool infer_dims(const op_call *c) {
    const dims_attrs *a = c->attrs;
    *c->out = (fxq_tensor){(fxq_dtype)a->dtype, !a->scalar, {a->values.count}};
    if (a->columns < 0 || (a->columns && (a->scalar || a->values.count % a->columns)))
        return REFUSE(c, "`columns` must divide the number of values");
    if (a->columns)
        *c->out = (fxq_tensor){c->out->dtype, 2, {a->values.count / a->columns, a->columns}};
    if (!(T_INDEX & 1U << a->dtype))
        return REFUSE(c, "`dtype` must be s32 or s64");
    return !a->scalar || a->values.count == 1 || REFUSE(c, "a scalar needs exactly one value");
}

static void eval_dims(const op_call *c) {
    const int_list *values = &((const dims_attrs *)c->attrs)->values;
    for (int i = 0; i < values->count; i++)
        element_set_integer(c->out, i, values->at[i]);
}

const fxq_op op_dims = {
    .name = "dims",
    ATTRS(dims_attrs, FIELD(DIMS, dims_attrs, values, 0), FLAG_FIELD(dims_attrs, scalar),
          FIELD(INT, dims_attrs, columns, 0), WORD_FIELD(dims_attrs, dtype, dtype_names, FXQ_S64)),
    .infer = infer_dims,
    .eval = eval_dims,
};

static bool infer_iota(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64, 1, {((const iota_attrs *)c->attrs)->count}};
    return true;
}

static void eval_iota(const op_call *c) {
    int64_t *y = c->out->data;
#pragma GCC unroll 4
    for (int64_t i = 0, count = c->out->shape[0]; i < count; i++)
        y[i] = i;
}

const fxq_op op_iota = {
    .name = "iota",
    ATTRS(iota_attrs, FIELD(DIM, iota_attrs, count, 0)),
    .infer = infer_iota,
    .eval = eval_iota,
};

bool is_scatter(const fxq_op *op) {
    return op == &op_scatter_elements || op == &op_scatter_nd || op == &op_scatter_broadcast;
}

broadcast_index_attrs index_literals_of(const fxq_op *op, const void *attrs) {
    const gather_attrs *gather = attrs;
    const scatter_attrs *scatter = attrs;
    if (op == &op_gather_broadcast || op == &op_scatter_broadcast)
        return *(const broadcast_index_attrs *)attrs;
    if (is_scatter(op))
        return (broadcast_index_attrs){scatter->axis, scatter->nonnegative, scatter->reduce};
    return op == &op_gather_nd ? (broadcast_index_attrs){0}
                               : (broadcast_index_attrs){gather->axis, gather->nonnegative};
}

/* A negative index may count from the end. Gives -1, with an error, for one outside the axis. */
static int64_t read_index(const op_call *c, int64_t at, int axis) {
    int64_t index = element_integer(c->in[1], at);
    int64_t size = c->in[0]->shape[axis];
    if (index < size &&
        (index >= 0 || (index >= -size && !index_literals_of(c->op, c->attrs).nonnegative)))
        return index < 0 ? index + size : index;
    error_set(c->ctx, FXQ_ERROR_INVALID, "index %lld is outside axis %d, whose size is %lld",
              (long long)index, axis, (long long)size);
    return -1;
}

static bool append_axes(const op_call *c, const fxq_tensor *from, int first, int end) {
    if (c->out->rank + end - first > FXQ_MAX_RANK)
        return REFUSE(c, "the result has more than %d axes", FXQ_MAX_RANK);
    for (int axis = first; axis < end; axis++)
        c->out->shape[c->out->rank++] = from->shape[axis];
    return true;
}

/* It is the first member of the literals of each op that has one. */
static int gather_axis(const op_call *c) {
    return (int)*(const int64_t *)c->attrs;
}

static bool infer_gather(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    c->out->dtype = x->dtype;
    return append_axes(c, x, 0, gather_axis(c)) && append_axes(c, c->in[1], 0, c->in[1]->rank) &&
           append_axes(c, x, gather_axis(c) + 1, x->rank);
}

static void copy_block(const op_call *c, int64_t to, int64_t from, int64_t length) {
    copy_element(element_address(c->out, to * length), element_address(c->in[0], from * length),
                 (size_t)length * dtypes[c->out->dtype].size);
}

static void eval_gather(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    int axis = gather_axis(c);
    int64_t inner = shape_product(x, axis + 1, x->rank);
    int64_t count = tensor_count(c->in[1]);
    for (int64_t row = 0, rows = shape_product(x, 0, axis); row < rows; row++) {
        for (int64_t i = 0; i < count; i++) {
            int64_t index = read_index(c, i, axis);
            if (index < 0)
                return;
            copy_block(c, row * count + i, row * x->shape[axis] + index, inner);
        }
    }
}

const fxq_op op_gather = {
    .name = "gather",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}),
    ATTRS(gather_attrs, FIELD(AXIS, gather_attrs, axis, 0), FLAG_FIELD(gather_attrs, nonnegative)),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather,
    .eval = eval_gather,
};

/* Indices that name single elements must stay inside `x` on the other axes. The result holds their
 * shape. */
static bool check_element_indices(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    if (c->out->rank != x->rank)
        return REFUSE(c, "the ranks differ");
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != gather_axis(c) && dim_is_less(c->dims, x->shape[axis], c->out->shape[axis]))
            return REFUSE(c, "`indices` is longer than `x` on axis %d", axis);
    return true;
}

/* Moves `length` elements between block `listed`, in the order of the indices, and block `named`
 * of `x`. */
typedef void block_move(const op_call *c, int64_t listed, int64_t named, int64_t length);

static void follow_elements(const op_call *c, block_move *move) {
    int axis = gather_axis(c);
    int rank = c->in[0]->rank;
    strides from[] = {broadcast_strides(c->in[0], rank), broadcast_strides(c->in[1], rank)};
    int64_t index_stride = from[0].at[axis];
    from[0].at[axis] = 0;
    walk w = walk_strided(is_scatter(c->op) ? c->in[2] : c->out, from, 2);
    for (int64_t row = 0, listed = 0; w.length && row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k++, listed++) {
            int64_t index = read_index(c, at[1] + k * w.step[1], axis);
            if (index < 0)
                return;
            move(c, listed, at[0] + k * w.step[0] + index * index_stride, 1);
        }
    }
}

static bool infer_gather_elements(const op_call *c) {
    const int_list shape = index_literals_of(c->op, c->attrs).shape;
    *c->out = (fxq_tensor){c->in[0]->dtype, shape.count};
    memcpy(c->out->shape, shape.at, sizeof shape.at);
    return broadcast_shape(c, c->out, c->in[1]) && check_element_indices(c);
}

static void eval_gather_elements(const op_call *c) {
    follow_elements(c, copy_block);
}

const fxq_op op_gather_elements = {
    .name = "gather_elements",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}),
    ATTRS(gather_attrs, FIELD(AXIS, gather_attrs, axis, 0), FLAG_FIELD(gather_attrs, nonnegative)),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather_elements,
    .eval = eval_gather_elements,
};

const fxq_op op_gather_broadcast = {
    .name = "gather_broadcast",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}),
    ATTRS(broadcast_index_attrs, FIELD(AXIS, broadcast_index_attrs, axis, 0),
          FLAG_FIELD(broadcast_index_attrs, nonnegative),
          FIELD(DIMS, broadcast_index_attrs, shape, 0)),
    .infer = infer_gather_elements,
    .eval = eval_gather_elements,
};

/* Gives the result the type of the blocks that the indices name. */
static bool infer_blocks(const op_call *c, int64_t batch_axes) {
    const fxq_tensor *x = c->in[0];
    fxq_dim depth = last_dim(c->in[1]);
    c->out->dtype = x->dtype;
    if (batch_axes < 0 || batch_axes >= c->in[1]->rank)
        return REFUSE(c, "`batch_axes` must be below the rank of `indices`");
    if (depth < 1 || depth > x->rank - batch_axes)
        return REFUSE(c, "the last size of `indices` must be from 1 to the rank of `x`");
    for (int axis = 0; axis < batch_axes; axis++)
        if (!dims_may_equal(c->dims, x->shape[axis], c->in[1]->shape[axis]))
            return REFUSE(c, "the sizes on axis %d differ", axis);
    return append_axes(c, c->in[1], 0, c->in[1]->rank - 1) &&
           append_axes(c, x, (int)(batch_axes + depth), x->rank);
}

static void follow_blocks(const op_call *c, int batch_axes, block_move *move) {
    const fxq_tensor *x = c->in[0];
    int depth = (int)last_dim(c->in[1]);
    int64_t per_batch = shape_product(c->in[1], batch_axes, c->in[1]->rank - 1);
    for (int64_t i = 0, count = tensor_count(c->in[1]) / depth; i < count; i++) {
        int64_t block = i / per_batch;
        for (int k = 0; k < depth; k++)
            block = block * x->shape[batch_axes + k] + read_index(c, i * depth + k, batch_axes + k);
        if (failed(c->ctx))
            return;
        move(c, i, block, shape_product(x, batch_axes + depth, x->rank));
    }
}

static bool infer_gather_nd(const op_call *c) {
    return infer_blocks(c, ((const gather_nd_attrs *)c->attrs)->batch_axes);
}

static void eval_gather_nd(const op_call *c) {
    follow_blocks(c, (int)((const gather_nd_attrs *)c->attrs)->batch_axes, copy_block);
}

const fxq_op op_gather_nd = {
    .name = "gather_nd",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX, 1}),
    ATTRS(gather_nd_attrs, FIELD(INT, gather_nd_attrs, batch_axes, 0)),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather_nd,
    .eval = eval_gather_nd,
};

static const char *const scatter_reductions[] = {"none", "add", "mul", "min", "max", NULL};

static void update_block(const op_call *c, int64_t listed, int64_t named, int64_t length) {
    static const fxq_op *const combiners[] = {NULL, &op_add, &op_mul, &op_minimum, &op_maximum};
    const fxq_op *combiner = combiners[index_literals_of(c->op, c->attrs).reduce];
    const fxq_tensor *y = c->out;
    const fxq_tensor *updates = c->in[2];
    if (!combiner)
        copy_element(element_address(y, named * length), element_address(updates, listed * length),
                     (size_t)length * dtypes[y->dtype].size);
    for (int64_t k = 0; combiner && k < length; k++) {
        int64_t to = named * length + k;
        int64_t from = listed * length + k;
        if (dtypes[y->dtype].is_float)
            element_set_real(
                y, to,
                formula_real(combiner, element_real(y, to), element_real(updates, from), NULL));
        else
            element_set_integer(y, to,
                                formula_integer(combiner, y->dtype, element_integer(y, to),
                                                element_integer(updates, from)));
    }
}

/* The result holds, on entry, the type that `updates` must have. */
static bool check_updates(const op_call *c) {
    return (c->in[2]->dtype == c->out->dtype &&
            has_sizes(c, c->in[2], c->out->shape, c->out->rank)) ||
           REFUSE(c, "`updates` must have the dtype of `x`, and a value for each place indexed");
}

static bool infer_scatter_elements(const op_call *c) {
    return infer_gather_elements(c) && check_updates(c) && infer_like_input(c);
}

static void eval_scatter_elements(const op_call *c) {
    eval_view(c);
    follow_elements(c, update_block);
}

const fxq_op op_scatter_elements = {
    .name = "scatter_elements",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}, {"updates", T_ANY}),
    ATTRS(scatter_attrs, FIELD(AXIS, scatter_attrs, axis, 0),
          WORD_FIELD(scatter_attrs, reduce, scatter_reductions, 0),
          FLAG_FIELD(scatter_attrs, nonnegative)),
    .infer = infer_scatter_elements,
    .eval = eval_scatter_elements,
};

const fxq_op op_scatter_broadcast = {
    .name = "scatter_broadcast",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}, {"updates", T_ANY}),
    ATTRS(broadcast_index_attrs, FIELD(AXIS, broadcast_index_attrs, axis, 0),
          WORD_FIELD(broadcast_index_attrs, reduce, scatter_reductions, 0),
          FLAG_FIELD(broadcast_index_attrs, nonnegative),
          FIELD(DIMS, broadcast_index_attrs, shape, 0)),
    .infer = infer_scatter_elements,
    .eval = eval_scatter_elements,
};

static bool infer_scatter_nd(const op_call *c) {
    return infer_blocks(c, 0) && check_updates(c) && infer_like_input(c);
}

static void eval_scatter_nd(const op_call *c) {
    eval_view(c);
    follow_blocks(c, 0, update_block);
}

const fxq_op op_scatter_nd = {
    .name = "scatter_nd",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX, 1}, {"updates", T_ANY}),
    ATTRS(scatter_attrs, WORD_FIELD(scatter_attrs, reduce, scatter_reductions, 0)),
    .infer = infer_scatter_nd,
    .eval = eval_scatter_nd,
};
