/* Ops that make indices, and ops that follow them. Indices come from data, so they are checked as
 * they are read. */
#include "ops/ops.h"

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
    for (int64_t i = 0; i < c->out->shape[0]; i++)
        ((int64_t *)c->out->data)[i] = i;
}

const fxq_op op_iota = {
    .name = "iota",
    ATTRS(iota_attrs, FIELD(DIM, iota_attrs, count, 0)),
    .infer = infer_iota,
    .eval = eval_iota,
};

/* A negative index counts from the end. Gives -1, with an error, for one outside the axis. */
static int64_t read_index(const op_call *c, int64_t at, int axis) {
    int64_t index = element_integer(c->in[1], at);
    int64_t size = c->in[0]->shape[axis];
    if (index >= -size && index < size)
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

static int gather_axis(const op_call *c) {
    return (int)((const axis_attrs *)c->attrs)->axis;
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
    ATTRS(axis_attrs, FIELD(AXIS, axis_attrs, axis, 0)),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather,
    .eval = eval_gather,
};

static bool infer_gather_elements(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    *c->out = *c->in[1];
    c->out->dtype = x->dtype;
    if (c->out->rank != x->rank)
        return REFUSE(c, "the ranks differ");
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != gather_axis(c) && dim_is_constant(x->shape[axis]) &&
            c->out->shape[axis] > x->shape[axis])
            return REFUSE(c, "`indices` is longer than `x` on axis %d", axis);
    return true;
}

static void eval_gather_elements(const op_call *c) {
    int axis = gather_axis(c);
    strides from = broadcast_strides(c->in[0], c->out->rank);
    int64_t index_stride = from.at[axis];
    from.at[axis] = 0;
    walk w = walk_strided(c->out, &from, 1);
    for (int64_t row = 0, to = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k++, to++) {
            int64_t index = read_index(c, to, axis);
            if (index < 0)
                return;
            copy_block(c, to, at[0] + k * w.step[0] + index * index_stride, 1);
        }
    }
}

const fxq_op op_gather_elements = {
    .name = "gather_elements",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX}),
    ATTRS(axis_attrs, FIELD(AXIS, axis_attrs, axis, 0)),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather_elements,
    .eval = eval_gather_elements,
};

static bool infer_gather_nd(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    fxq_dim depth = last_dim(c->in[1]);
    c->out->dtype = x->dtype;
    if (depth < 1 || depth > x->rank)
        return REFUSE(c, "the last size of `indices` must be from 1 to the rank of `x`");
    return append_axes(c, c->in[1], 0, c->in[1]->rank - 1) &&
           append_axes(c, x, (int)depth, x->rank);
}

static void eval_gather_nd(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    int depth = (int)last_dim(c->in[1]);
    for (int64_t i = 0, count = tensor_count(c->in[1]) / depth; i < count; i++) {
        int64_t block = 0;
        for (int axis = 0; axis < depth; axis++)
            block = block * x->shape[axis] + read_index(c, i * depth + axis, axis);
        if (failed(c->ctx))
            return;
        copy_block(c, i, block, shape_product(x, depth, x->rank));
    }
}

const fxq_op op_gather_nd = {
    .name = "gather_nd",
    PARAMS({"x", T_ANY, 1}, {"indices", T_INDEX, 1}),
    .traits = OP_MOVES_DATA,
    .infer = infer_gather_nd,
    .eval = eval_gather_nd,
};
