/* Ops that rearrange elements by a fixed pattern. */
#include "ops/moves.h"

#include "base/arith.h"
#include "ops/lowered.h"

#include <stdlib.h>

static void copy_strided(const fxq_tensor *out, const fxq_tensor *in, int64_t start, strides from) {
    size_t size = dtypes[out->dtype].size;
    walk w = walk_strided(out, &from, 1);
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        char *to = element_address(out, row * w.length);
        const char *source = element_address(in, start + at[0]);
        if (w.step[0] == 1)
            memcpy(to, source, (size_t)w.length * size);
        else
            for (int64_t k = 0; k < w.length; k++)
                copy_element(to + k * (int64_t)size, source + k * w.step[0] * (int64_t)size, size);
    }
}

static fxq_tensor with_shape(const fxq_tensor *t, const int_list *shape) {
    fxq_tensor result = {.dtype = t->dtype, .rank = shape->count};
    memcpy(result.shape, shape->at, sizeof result.shape);
    return result;
}

static fxq_dim symbolic_count(dim_table *dims, const fxq_tensor *t) {
    fxq_dim count = 1;
    for (int axis = 0; axis < t->rank; axis++)
        count = dim_mul(dims, count, t->shape[axis]);
    return count;
}

static bool infer_reshape(const op_call *c) {
    *c->out = with_shape(c->in[0], &((const shape_attrs *)c->attrs)->shape);
    fxq_dim count = symbolic_count(c->dims, c->out);
    fxq_dim given = symbolic_count(c->dims, c->in[0]);
    return dims_may_equal(c->dims, given, count) ||
           REFUSE(c, "the new shape has %s elements, but `x` has %s", size_as_text(c, count).chars,
                  size_as_text(c, given).chars);
}

void eval_view(const op_call *c) {
    memmove(c->out->data, c->in[0]->data, tensor_bytes(c->out));
}

const fxq_op op_reshape = {
    .name = "reshape",
    PARAMS({"x", T_ANY}),
    ATTRS(shape_attrs, FIELD(DIMS, shape_attrs, shape, 0)),
    .traits = OP_VIEW | OP_MOVES_DATA | OP_CHEAP,
    .infer = infer_reshape,
    .eval = eval_view,
};

static bool infer_transpose(const op_call *c) {
    const int_list *perm = &((const transpose_attrs *)c->attrs)->perm;
    unsigned seen = 0;
    *c->out = *c->in[0];
    for (int i = 0; i < perm->count; i++) {
        seen |= 1U << perm->at[i];
        c->out->shape[i] = c->in[0]->shape[perm->at[i]];
    }
    return (perm->count == c->out->rank && seen + 1 == 1U << perm->count) ||
           REFUSE(c, "`perm` must name each axis once");
}

strides transposed_strides(const op_call *c) {
    const int_list *perm = &((const transpose_attrs *)c->attrs)->perm;
    strides dense = broadcast_strides(c->in[0], perm->count);
    strides permuted = {{0}};
    for (int i = 0; i < perm->count; i++)
        permuted.at[i] = dense.at[perm->at[i]];
    return permuted;
}

static void eval_transpose(const op_call *c) {
    copy_strided(c->out, c->in[0], 0, transposed_strides(c));
}

const fxq_op op_transpose = {
    .name = "transpose",
    PARAMS({"x", T_ANY}),
    ATTRS(transpose_attrs, FIELD(AXES, transpose_attrs, perm, 0)),
    .traits = OP_MOVES_DATA | OP_CHEAP,
    .infer = infer_transpose,
    .eval = eval_transpose,
};

static bool infer_expand(const op_call *c) {
    *c->out = with_shape(c->in[0], &((const shape_attrs *)c->attrs)->shape);
    return broadcast_shape(c, c->out, c->in[0]);
}

static void eval_expand(const op_call *c) {
    copy_strided(c->out, c->in[0], 0, broadcast_strides(c->in[0], c->out->rank));
}

const fxq_op op_expand = {
    .name = "expand",
    PARAMS({"x", T_ANY}),
    ATTRS(shape_attrs, FIELD(DIMS, shape_attrs, shape, 0)),
    .traits = OP_MOVES_DATA,
    .infer = infer_expand,
    .eval = eval_expand,
};

/* For a slice with symbols among its sizes: whether it is certain to read outside the axis. */
static bool surely_reaches_outside(const dim_table *t, const slice_attrs *a, fxq_dim size) {
    bool starts_outside = dim_is_less(t, a->start, 0) || dim_is_less(t, size, a->start) ||
                          (dim_is_constant(a->start) && a->start > MAX_BYTES);
    /* Such a start is legal where the count turns out to be 0. */
    if (starts_outside || a->start == size)
        return dim_is_less(t, 0, a->count);
    /* The last place is start + (count - 1) * step. */
    const dim_multiple last[] = {{a->start, 1}, {a->count, a->step}, {a->step, -1}};
    const dim_multiple room_after_last[] = {
        {size, 1}, {a->start, -1}, {a->count, -a->step}, {a->step - 1, 1}};
    return a->step > 0 ? dim_sum_is_negative(t, room_after_last, COUNT_OF(room_after_last))
                       : dim_sum_is_negative(t, last, COUNT_OF(last));
}

static bool slice_axis(const op_call *c, const slice_attrs *a) {
    fxq_dim size = c->in[0]->shape[a->axis];
    c->out->shape[a->axis] = a->count;
    if (!dim_is_constant(a->step))
        return true;
    if (a->step == 0 || a->step > INT32_MAX || a->step < -INT32_MAX)
        return REFUSE(c, "`step` must be a 32-bit integer other than 0");
    if (dim_is_constant(a->count) && a->count <= 0)
        return true;
    if (!dim_is_constant(size) || !dim_is_constant(a->start) || !dim_is_constant(a->count))
        return !surely_reaches_outside(c->dims, a, size) ||
               REFUSE(c, "the slice reaches outside axis %d", (int)a->axis);
    fxq_dim last = dim_add(c->dims, a->start, dim_mul(c->dims, a->count - 1, a->step));
    return (min64(a->start, last) >= 0 && max64(a->start, last) < size) ||
           REFUSE(c, "the slice reaches outside axis %d", (int)a->axis);
}

slice_axes_attrs slices_of(const fxq_op *op, const void *attrs) {
    if (op == &op_slice_axes)
        return *(const slice_axes_attrs *)attrs;
    const slice_attrs *a = attrs;
    return (slice_axes_attrs){{1, {a->axis}}, {1, {a->start}}, {1, {a->count}}, {1, {a->step}}};
}

static bool check_list(const op_call *c, const int_list *axes, const int_list *values) {
    unsigned seen = 0;
    for (int i = 0; i < axes->count; i++)
        seen |= 1U << axes->at[i];
    return (__builtin_popcount(seen) == axes->count && values->count == axes->count) ||
           REFUSE(c, "`axes` must be distinct, and the other lists have a value for each");
}

static bool infer_slice(const op_call *c) {
    const slice_axes_attrs a = slices_of(c->op, c->attrs);
    *c->out = *c->in[0];
    bool ok = check_list(c, &a.axes, &a.starts) && check_list(c, &a.axes, &a.counts) &&
              check_list(c, &a.axes, &a.steps);
    for (int i = 0; ok && i < a.axes.count; i++)
        ok = slice_axis(
            c, &(slice_attrs){a.axes.at[i], a.starts.at[i], a.counts.at[i], a.steps.at[i]});
    return ok;
}

strides sliced_strides(const op_call *c, int64_t *start) {
    const slice_axes_attrs a = slices_of(c->op, c->attrs);
    strides from = broadcast_strides(c->in[0], c->out->rank);
    *start = 0;
    for (int i = 0; i < a.axes.count; i++) {
        *start += a.starts.at[i] * from.at[a.axes.at[i]];
        from.at[a.axes.at[i]] *= a.counts.at[i] > 1 ? a.steps.at[i] : 0;
    }
    return from;
}

static void eval_slice(const op_call *c) {
    int64_t start = 0;
    strides from = sliced_strides(c, &start);
    copy_strided(c->out, c->in[0], start, from);
}

const fxq_op op_slice = {
    .name = "slice",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(slice_attrs, FIELD(AXIS, slice_attrs, axis, 0), FIELD(DIM, slice_attrs, start, 0),
          FIELD(DIM, slice_attrs, count, 1), FIELD(DIM, slice_attrs, step, 1)),
    .traits = OP_MOVES_DATA | OP_ANY_LAYOUT,
    .infer = infer_slice,
    .eval = eval_slice,
};

const fxq_op op_slice_axes = {
    .name = "slice_axes",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(slice_axes_attrs, FIELD(AXES, slice_axes_attrs, axes, 0),
          FIELD(DIMS, slice_axes_attrs, starts, 0), FIELD(DIMS, slice_axes_attrs, counts, 0),
          FIELD(DIMS, slice_axes_attrs, steps, 0)),
    .infer = infer_slice,
    .eval = eval_slice,
};

static bool infer_concat(const op_call *c) {
    int64_t joined = ((const axis_attrs *)c->attrs)->axis;
    fxq_tensor *out = c->out;
    *out = *c->in[0];
    for (int i = 1; i < c->count; i++) {
        if (c->in[i]->dtype != out->dtype || c->in[i]->rank != out->rank)
            return REFUSE(c, "the dtypes or ranks differ");
        for (int axis = 0; axis < out->rank; axis++) {
            fxq_dim size = c->in[i]->shape[axis];
            if (axis == joined)
                out->shape[axis] = dim_add(c->dims, out->shape[axis], size);
            else if (!dims_may_equal(c->dims, out->shape[axis], size))
                return REFUSE(c, "the sizes on axis %d differ", axis);
            else if (dim_is_constant(size))
                out->shape[axis] = size;
        }
    }
    return true;
}

static void eval_concat(const op_call *c) {
    int64_t rows = shape_product(c->out, 0, (int)((const axis_attrs *)c->attrs)->axis);
    size_t out_row = tensor_bytes(c->out) / (size_t)rows;
    char *to = c->out->data;
    for (int i = 0; i < c->count; i++) {
        size_t in_row = tensor_bytes(c->in[i]) / (size_t)rows;
        for (size_t row = 0; in_row && row < (size_t)rows; row++)
            memmove(to + row * out_row, (const char *)c->in[i]->data + row * in_row, in_row);
        to += in_row;
    }
}

const fxq_op op_concat = {
    .name = "concat",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(axis_attrs, FIELD(AXIS, axis_attrs, axis, 0)),
    .traits = OP_VARIADIC | OP_MOVES_DATA | OP_ANY_LAYOUT,
    .infer = infer_concat,
    .eval = eval_concat,
};

pad_axes_attrs pads_of(const fxq_op *op, const void *attrs) {
    if (op == &op_pad_axes)
        return *(const pad_axes_attrs *)attrs;
    const pad_attrs *a = attrs;
    return (pad_axes_attrs){{1, {a->axis}}, {1, {a->before}}, {1, {a->after}}, a->mode, a->value};
}

static bool infer_pad(const op_call *c) {
    const pad_axes_attrs a = pads_of(c->op, c->attrs);
    if (!check_list(c, &a.axes, &a.before) || !check_list(c, &a.axes, &a.after))
        return false;
    *c->out = *c->in[0];
    for (int i = 0; i < a.axes.count; i++) {
        fxq_dim *size = &c->out->shape[a.axes.at[i]];
        fxq_dim before = a.before.at[i];
        if (dim_is_constant(before) && (before < -MAX_BYTES || before > MAX_BYTES))
            return REFUSE(c, "`before` is out of range");
        if (a.mode != PAD_CONSTANT && *size == 0)
            return REFUSE(c, "an empty axis has no edge to repeat");
        *size = dim_add(c->dims, *size, dim_add(c->dims, before, a.after.at[i]));
    }
    return true;
}

int64_t pad_source(int mode, int64_t position, int64_t size) {
    if (position >= 0 && position < size)
        return position;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_WRAP)
        return position - floor_div(position, size) * size;
    if (mode == PAD_EDGE || size == 1)
        return position < 0 ? 0 : size - 1;
    int64_t phase = llabs(position) % (2 * size - 2);
    return phase < size ? phase : 2 * size - 2 - phase;
}

static void fill(const fxq_tensor *t, int64_t first, int64_t count, float value) {
    element_set_real(t, first, value);
    for (int64_t done = 1; done < count; done *= 2)
        memcpy(element_address(t, first + done), element_address(t, first),
               (size_t)min64(done, count - done) * dtypes[t->dtype].size);
}

/* Makes block `to` of the result from block `from` of the input. A block is all that lies at one
 * index of the axes before `axis`. Inlining the recursion would only add bulk. */
static __attribute__((noinline)) void pad_block(const op_call *c, const pad_axes_attrs *a, int axis,
                                                int64_t from, int64_t to) {
    int64_t before = 0;
    bool is_last = true; /* of the axes that are padded */
    for (int i = 0; i < a->axes.count; i++) {
        before = a->axes.at[i] == axis ? a->before.at[i] : before;
        is_last = is_last && a->axes.at[i] <= axis;
    }
    int64_t size = c->in[0]->shape[axis];
    int64_t length = c->out->shape[axis];
    int64_t inner = shape_product(c->out, axis + 1, c->out->rank);
    for (int64_t i = 0, count = 1; i < length; i += count) {
        int64_t source = pad_source(a->mode, i - before, size);
        count =
            is_last && source >= 0 && source == i - before ? min64(size - source, length - i) : 1;
        if (source < 0)
            fill(c->out, (to * length + i) * inner, inner, a->value);
        else if (is_last)
            memcpy(element_address(c->out, (to * length + i) * inner),
                   element_address(c->in[0], (from * size + source) * inner),
                   (size_t)(count * inner) * dtypes[c->out->dtype].size);
        else
            pad_block(c, a, axis + 1, from * size + source, to * length + i);
    }
}

static void eval_pad(const op_call *c) {
    const pad_axes_attrs a = pads_of(c->op, c->attrs);
    pad_block(c, &a, 0, 0, 0);
}

static const char *const pad_modes[] = {"constant", "reflect", "edge", "wrap", NULL};

const fxq_op op_pad = {
    .name = "pad",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(pad_attrs, FIELD(AXIS, pad_attrs, axis, 0), FIELD(DIM, pad_attrs, before, 0),
          FIELD(DIM, pad_attrs, after, 0), WORD_FIELD(pad_attrs, mode, pad_modes, PAD_CONSTANT),
          FIELD(FLOAT, pad_attrs, value, 0)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_pad,
    .eval = eval_pad,
};

const fxq_op op_pad_axes = {
    .name = "pad_axes",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(pad_axes_attrs, FIELD(AXES, pad_axes_attrs, axes, 0),
          FIELD(DIMS, pad_axes_attrs, before, 0), FIELD(DIMS, pad_axes_attrs, after, 0),
          WORD_FIELD(pad_axes_attrs, mode, pad_modes, PAD_CONSTANT),
          FIELD(FLOAT, pad_axes_attrs, value, 0)),
    .infer = infer_pad,
    .eval = eval_pad,
};
