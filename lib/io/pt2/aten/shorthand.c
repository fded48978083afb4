/* Nodes that several families of operators make. */
#include "io/pt2/aten/ops.h"

fxq_node *size_node(aten *a, fxq_dim size, fxq_dtype dtype) {
    fxq_node *node =
        fxq_dim_is_constant(size)
            ? fxq_add_constant(a->graph, "number", &(fxq_tensor){FXQ_S64, .data = &size})
            : emit(a, "dims", NULL, 0,
                   WITH(list_literal("values", &size, 1), int_literal("scalar", true)));
    return emit_cast(a, node, dtype);
}

fxq_node *count_up(aten *a, fxq_dim count, int trailing_axes) {
    return along_axis(a, emit(a, "iota", NULL, 0, WITH(int_literal("count", count))), 0,
                      1 + trailing_axes);
}

fxq_node *shaped_like(aten *a, fxq_node *x, const fxq_tensor *type) {
    return emit_reshape(a, x, type->shape, type->rank);
}

fxq_node *expanded_like(aten *a, fxq_node *x, const fxq_tensor *type) {
    return same_shape(type_at(x), type)
               ? x
               : emit(a, "expand", ARGS(x), WITH(list_literal("shape", type->shape, type->rank)));
}

fxq_node *as_result(aten *a, fxq_node *x) {
    return shaped_like(a, x, result_type(a));
}

fxq_node *with_unit_axis(aten *a, fxq_node *x, int axis) {
    sizes to = {type_at(x)->rank + 1};
    for (int i = 0, from = 0; i < to.count; i++)
        to.at[i] = i == axis || from == type_at(x)->rank ? 1 : type_at(x)->shape[from++];
    return emit_reshape(a, x, to.at, to.count);
}

fxq_node *along_axis(aten *a, fxq_node *vector, int axis, int rank) {
    sizes to = {(int)min64(max64(rank - axis, 0), COUNT_OF(to.at))};
    for (int i = 0; i < to.count; i++)
        to.at[i] = i ? 1 : product_of(a, type_at(vector)->shape, type_at(vector)->rank);
    return vector ? emit_reshape(a, vector, to.at, to.count) : NULL;
}

fxq_node *permuted(aten *a, fxq_node *x, sizes perm) {
    for (int i = 0; i < perm.count; i++)
        if (perm.at[i] != i)
            return emit(a, "transpose", ARGS(x), WITH(list_literal("perm", perm.at, perm.count)));
    return x;
}

sizes identity_perm(int rank) {
    sizes perm = {0};
    for (; perm.count < rank; perm.count++)
        perm.at[perm.count] = perm.count;
    return perm;
}

sizes inverse_perm(sizes perm) {
    sizes inverse = {perm.count};
    for (int i = 0; i < perm.count; i++)
        inverse.at[perm.at[i]] = i;
    return inverse;
}

fxq_node *swap_axes(aten *a, fxq_node *x, int first, int second) {
    sizes perm = identity_perm(type_at(x)->rank);
    first = axis_of(a, first, perm.count);
    second = axis_of(a, second, perm.count);
    perm.at[first] = second;
    perm.at[second] = first;
    return permuted(a, x, perm);
}

fxq_node *part_of(aten *a, fxq_node *x, int axis, fxq_dim start, fxq_dim count, fxq_dim step) {
    if (start == 0 && step == 1 && count == type_at(x)->shape[axis])
        return x;
    return emit(a, "slice", ARGS(x),
                WITH(int_literal("axis", axis), int_literal("start", count ? start : 0),
                     int_literal("count", count), int_literal("step", step)));
}

fxq_node *joined(aten *a, int axis, fxq_node *const *parts, int count) {
    fxq_node **kept = ARENA_NEW(&a->arena, fxq_node *, count + 1);
    int kept_count = 0;
    for (int i = 0; kept && i < count; i++)
        if (parts[i] && (axis >= type_at(parts[i])->rank || type_at(parts[i])->shape[axis] != 0))
            kept[kept_count++] = parts[i];
    if (kept_count == 0)
        return count ? parts[0] : INVALID(a, "expected at least one tensor");
    return kept_count == 1 ? kept[0]
                           : emit(a, "concat", kept, kept_count, WITH(int_literal("axis", axis)));
}

fxq_node *gathered(aten *a, fxq_node *x, int axis, fxq_node *indices) {
    return emit(a, "gather", ARGS(x, indices), WITH(int_literal("axis", axis)));
}

fxq_node *reduced(aten *a, const char *op, fxq_node *x, unsigned axes) {
    sizes list = {0};
    for (int axis = 0; axis < type_at(x)->rank; axis++)
        if (axes >> axis & 1)
            list.at[list.count++] = axis;
    return list.count ? emit(a, op, ARGS(x), WITH(list_literal("axes", list.at, list.count))) : x;
}

fxq_dim from_end(aten *a, fxq_dim position, fxq_dim length) {
    if (fxq_dim_is_constant(position))
        position = max64(min64(position, MAX_BYTES), -MAX_BYTES);
    fxq_dim is_negative = DIM(a, MIN, DIM(a, MAX, DIM(a, SUB, 0, position), 0), 1);
    return DIM(a, ADD, position, DIM(a, MUL, is_negative, length));
}

fxq_node *item_of(aten *a, fxq_node *tuple, int index) {
    return emit(a, "getitem", ARGS(tuple), WITH(int_literal("index", index)));
}

fxq_node *repeat_axis(aten *a, fxq_node *x, int axis, fxq_dim times, bool each) {
    if (times == 1)
        return x;
    fxq_tensor to = *type_at(x);
    fxq_dim length = to.shape[axis];
    to.shape[axis] = DIM(a, MUL, length, times);
    if (length == 1)
        return expanded_like(a, x, &to);
    fxq_node *spread = with_unit_axis(a, x, axis + each);
    fxq_tensor wide = *type_at(spread);
    wide.shape[min64(axis + each, FXQ_MAX_RANK - 1)] = times;
    return shaped_like(a, expanded_like(a, spread, &wide), &to);
}
