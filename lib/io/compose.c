#include "io/compose.h"

#include "base/arith.h"

#include <math.h>
#include <stdio.h>

fxq_node *compose_with(fxq_graph *g, const char *op, fxq_node *x, double number) {
    return build_call(g, op, ARGS(x, build_scalar(g, type_at(x)->dtype, number)), NULL, 0);
}

fxq_node *compose_fill(fxq_graph *g, fxq_node *condition, double number, fxq_node *x) {
    return build_call(g, "where", ARGS(condition, build_scalar(g, type_at(x)->dtype, number), x),
                      NULL, 0);
}

fxq_node *compose_size(fxq_graph *g, fxq_dim size, fxq_dtype dtype) {
    return build_cast(g, build_squeeze(g, compose_sizes(g, &size, 1), 1), dtype);
}

fxq_node *compose_sizes(fxq_graph *g, const fxq_dim *values, int count) {
    return build_call(g, "dims", NULL, 0, WITH(list_literal("values", values, count)));
}

fxq_node *compose_iota(fxq_graph *g, fxq_dim count, int trailing) {
    return compose_column(g, build_call(g, "iota", NULL, 0, WITH(int_literal("count", count))),
                          trailing);
}

static fxq_node *multiples(fxq_graph *g, fxq_dim count, fxq_dim step, int trailing) {
    fxq_node *numbers = compose_iota(g, count, trailing);
    return step == 1 ? numbers
                     : build_call(g, "mul", ARGS(numbers, compose_size(g, step, FXQ_S64)), NULL, 0);
}

fxq_node *compose_taps(fxq_graph *g, fxq_dim taps, fxq_dim dilation, int gap, fxq_dim windows,
                       fxq_dim stride, int trailing) {
    fxq_node *offsets = multiples(g, taps, dilation, gap + 1 + trailing);
    return build_call(g, "add", ARGS(offsets, multiples(g, windows, stride, trailing)), NULL, 0);
}

fxq_node *compose_item(fxq_graph *g, fxq_node *tuple, int index) {
    return build_call(g, "getitem", ARGS(tuple), WITH(int_literal("index", index)));
}

fxq_node *compose_slice(fxq_graph *g, fxq_node *x, int axis, fxq_dim start, fxq_dim count,
                        fxq_dim step) {
    return build_call(g, "slice", ARGS(x),
                      WITH(int_literal("axis", axis), int_literal("start", start),
                           int_literal("count", count), int_literal("step", step)));
}

fxq_node *compose_select(fxq_graph *g, fxq_node *x, int axis, fxq_dim index) {
    bool whole = index == 0 && axis < type_at(x)->rank && type_at(x)->shape[axis] == 1;
    return build_squeeze(g, whole ? x : compose_slice(g, x, axis, index, 1, 1), 1U << axis);
}

fxq_node *compose_pad(fxq_graph *g, fxq_node *x, int axis, fxq_dim before, fxq_dim after,
                      const char *mode, double value) {
    /* PyTorch and ONNX Runtime wrap what is left after cropping, and the op wraps the whole. */
    if (strcmp(mode, "wrap") == 0) {
        x = compose_pad(g, x, axis, fxq_dim_apply(g, FXQ_DIM_MIN, before, 0),
                        fxq_dim_apply(g, FXQ_DIM_MIN, after, 0), "constant", 0);
        before = fxq_dim_apply(g, FXQ_DIM_MAX, before, 0);
        after = fxq_dim_apply(g, FXQ_DIM_MAX, after, 0);
    }
    return before == 0 && after == 0
               ? x
               : build_call(g, "pad", ARGS(x),
                            WITH(int_literal("axis", axis), int_literal("before", before),
                                 int_literal("after", after), word_literal("mode", mode),
                                 float_literal("value", value)));
}

fxq_node *compose_join(fxq_graph *g, fxq_node *a, fxq_node *b, int axis) {
    return a && b ? build_call(g, "concat", ARGS(a, b), WITH(int_literal("axis", axis)))
           : a    ? a
                  : b;
}

fxq_node *compose_unsqueeze(fxq_graph *g, fxq_node *x, int axis) {
    const fxq_tensor *type = type_at(x);
    sizes to = {type->rank + 1};
    for (int i = 0; i < to.count; i++)
        to.at[i] = i < axis && i < type->rank ? type->shape[i] : i > axis ? type->shape[i - 1] : 1;
    return build_reshape(g, x, to.at, to.count);
}

fxq_node *compose_column(fxq_graph *g, fxq_node *vector, int trailing) {
    fxq_dim length = build_product(g, type_at(vector)->shape, type_at(vector)->rank);
    return build_reshape(g, vector, (fxq_dim[FXQ_MAX_RANK]){length, 1, 1, 1, 1, 1, 1, 1},
                         trailing + 1);
}

fxq_node *compose_expand(fxq_graph *g, fxq_node *x, const fxq_dim *shape, int rank) {
    return build_call(g, "expand", ARGS(x), WITH(list_literal("shape", shape, rank)));
}

fxq_node *compose_transpose(fxq_graph *g, fxq_node *x, const fxq_dim *perm, int rank) {
    bool moves = rank != type_at(x)->rank;
    for (int axis = 0; axis < rank; axis++)
        moves = moves || perm[axis] != axis;
    return moves ? build_call(g, "transpose", ARGS(x), WITH(list_literal("perm", perm, rank))) : x;
}

fxq_node *compose_swap(fxq_graph *g, fxq_node *x, int a, int b) {
    fxq_dim perm[FXQ_MAX_RANK];
    for (int axis = 0; axis < FXQ_MAX_RANK; axis++)
        perm[axis] = axis == a ? b : axis == b ? a : axis;
    return compose_transpose(g, x, perm, type_at(x)->rank);
}

fxq_node *compose_repeat(fxq_graph *g, fxq_node *x, int axis, fxq_dim times, bool each) {
    fxq_tensor type = *type_at(x);
    if (times == 1 || axis >= type.rank)
        return x;
    fxq_dim outer = build_product(g, type.shape, axis + each);
    fxq_dim inner = build_product(g, type.shape + axis + each, type.rank - axis - each);
    fxq_node *copies =
        compose_expand(g, build_reshape(g, x, LIST(outer, 1, inner)), LIST(outer, times, inner));
    type.shape[axis] = fxq_dim_apply(g, FXQ_DIM_MUL, type.shape[axis], times);
    return build_reshape(g, copies, type.shape, type.rank);
}

fxq_node *compose_reduce(fxq_graph *g, const char *op, fxq_node *x, unsigned axes) {
    sizes list = {0};
    for (int axis = 0; axis < type_at(x)->rank; axis++)
        if (axes & 1U << axis)
            list.at[list.count++] = axis;
    return list.count ? build_call(g, op, ARGS(x), WITH(list_literal("axes", list.at, list.count)))
                      : x;
}

fxq_dim compose_read_size(fxq_graph *g, fxq_node *scalar, bool may_be_negative) {
    if (type_at(scalar)->data && tensor_count(type_at(scalar)) == 0)
        return FAIL(fxq_graph_context(g), FXQ_ERROR_INVALID,
                    "expected a number, not an empty tensor");
    if (!scalar || type_at(scalar)->data)
        return scalar ? max64(element_integer(type_at(scalar), 0), INT64_MIN / 2) : 0;
    char name[32];
    snprintf(name, sizeof name, "$read%zu", fxq_graph_id_limit(g));
    fxq_dim size = fxq_dim_symbol(g, may_be_negative ? name : NULL);
    build_call(g, "read_sizes", ARGS(scalar), WITH(list_literal("sizes", &size, 1)));
    return size;
}

fxq_node *compose_nonzero(fxq_graph *g, fxq_node *x) {
    fxq_node *mask = build_cast(g, type_at(x)->rank ? x : build_merge_from(g, x, 0), FXQ_BOOL);
    fxq_node *total = compose_reduce(g, "sum", build_cast(g, mask, FXQ_S64), ~0U);
    return build_call(g, "nonzero", ARGS(mask),
                      WITH(int_literal("count", compose_read_size(g, total, false))));
}

fxq_node *compose_dft(fxq_graph *g, fxq_node *x, int axis, fxq_dim length, bool inverse,
                      bool onesided) {
    return build_call(g, "dft", ARGS(x),
                      WITH(int_literal("axis", axis), int_literal("length", length),
                           int_literal("inverse", inverse), int_literal("onesided", onesided)));
}

fxq_node *compose_frames(fxq_graph *g, fxq_node *x, int axis, fxq_dim length, fxq_dim hop) {
    fxq_dim spare = fxq_dim_apply(g, FXQ_DIM_SUB, type_at(x)->shape[axis], length);
    fxq_dim count =
        fxq_dim_apply(g, FXQ_DIM_ADD, fxq_dim_apply(g, FXQ_DIM_FLOOR_DIV, spare, hop), 1);
    return build_call(g, "gather", ARGS(x, compose_taps(g, count, hop, 0, length, 1, 0)),
                      WITH(int_literal("axis", axis)));
}

fxq_node *compose_cosine_window(fxq_graph *g, fxq_dim size, fxq_dim period,
                                const double weights[3]) {
    fxq_node *turns = build_cast(g, compose_iota(g, size, 0), FXQ_F64);
    turns = build_call(g, "div", ARGS(turns, compose_size(g, period, FXQ_F64)), NULL, 0);
    fxq_node *sum = build_scalar(g, FXQ_F64, weights[0]);
    for (int k = 1; k < 3 && weights[k] != 0; k++) {
        fxq_node *wave =
            build_call(g, "cos", ARGS(compose_with(g, "mul", turns, 2 * M_PI * k)), NULL, 0);
        sum = build_call(g, "add", ARGS(sum, compose_with(g, "mul", wave, weights[k])), NULL, 0);
    }
    return compose_expand(g, sum, &size, 1);
}

fxq_node *compose_matmul(fxq_graph *g, fxq_node *a, fxq_node *b) {
    const fxq_tensor *left = type_at(a);
    const fxq_tensor *right = type_at(b);
    if (dtypes[left->dtype].is_float || left->rank < 2 || right->rank < 2)
        return build_call(g, "matmul", ARGS(a, b), NULL, 0);
    /* The reshape keeps an inner size of 1 from broadcasting. */
    fxq_tensor fitted = *right;
    fitted.shape[right->rank - 2] = last_dim(left);
    a = compose_unsqueeze(g, a, left->rank);
    b = compose_unsqueeze(g, build_reshape(g, b, fitted.shape, fitted.rank), right->rank - 2);
    fxq_node *products = build_call(g, "mul", ARGS(a, b), NULL, 0);
    unsigned inner = 1U << type_at(products)->rank >> 2;
    return build_squeeze(g, compose_reduce(g, "sum", products, inner), inner);
}
