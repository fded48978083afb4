/* Nodes that several families of operators make. */
#include "io/pt2/aten/ops.h"

fxq_node *shaped_like(aten *a, fxq_node *x, const fxq_tensor *type) {
    return emit_reshape(a, x, type->shape, type->rank);
}

fxq_node *expanded_like(aten *a, fxq_node *x, const fxq_tensor *type) {
    return same_shape(type_at(x), type) ? x : COMPOSE(a, expand, x, type->shape, type->rank);
}

fxq_node *as_result(aten *a, fxq_node *x) {
    return shaped_like(a, x, result_type(a));
}

fxq_node *along_axis(aten *a, fxq_node *vector, int axis, int rank) {
    return vector ? emit_squeeze(a, COMPOSE(a, column, vector, (int)max64(rank - axis - 1, 0)),
                                 rank <= axis)
                  : NULL;
}

fxq_node *permuted(aten *a, fxq_node *x, sizes perm) {
    return COMPOSE(a, transpose, x, perm.at, perm.count);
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

fxq_node *part_of(aten *a, fxq_node *x, int axis, fxq_dim start, fxq_dim count, fxq_dim step) {
    bool whole = start == 0 && step == 1 && count == type_at(x)->shape[axis];
    return whole ? x : COMPOSE(a, slice, x, axis, count ? start : 0, count, step);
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

fxq_dim from_end(aten *a, fxq_dim position, fxq_dim length) {
    if (fxq_dim_is_constant(position))
        position = max64(min64(position, MAX_BYTES), -MAX_BYTES);
    fxq_dim is_negative = DIM(a, MIN, DIM(a, MAX, DIM(a, SUB, 0, position), 0), 1);
    return DIM(a, ADD, position, DIM(a, MUL, is_negative, length));
}
