/* Reading and writing elements at positions that tensors give. */
#include "io/pt2/aten/ops.h"

/* In PyTorch only subscripts, `take`, `take_along_dim` and `index_fill` count from the end. */
static fxq_node *looked_up(aten *a, fxq_node *x, int axis, fxq_node *indices) {
    return emit(a, "gather", ARGS(x, indices),
                WITH(int_literal("axis", axis), int_literal("nonnegative", true)));
}

static fxq_node *embedding(aten *a) {
    fxq_node *table = operand(a, 0);
    return looked_up(a, table, 0, operand(a, 1));
}

static fxq_node *index_select(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *indices = along_axis(a, operand(a, 2), 0, 1);
    return looked_up(a, x, axis_argument(a, "dim", 0, x), indices);
}

static fxq_node *gather_elements(aten *a, fxq_node *x, fxq_node *indices, bool nonnegative) {
    return emit(a, "gather_elements", ARGS(x, indices),
                WITH(int_literal("axis", axis_argument(a, "dim", 0, x)),
                     int_literal("nonnegative", nonnegative)));
}

static fxq_node *gather(aten *a) {
    fxq_node *x = operand(a, 0);
    return gather_elements(a, x, operand(a, 2), true);
}

static fxq_node *take_along_dim(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *indices = operand(a, 1);
    if (!is_given(named(a, "dim")))
        return as_result(a, gathered(a, emit_merge_from(a, x, 0), 0, indices));
    fxq_tensor wide = *result_type(a);
    int axis = axis_argument(a, "dim", 0, x);
    wide.shape[axis] = type_at(x)->shape[axis];
    x = expanded_like(a, x, &wide);
    return gather_elements(a, x, expanded_like(a, indices, result_type(a)), false);
}

/* A gather from the identity matrix would cost the square of the classes. */
static fxq_node *one_hot(aten *a) {
    fxq_node *x = operand(a, 0);
    int rank = type_at(x)->rank;
    fxq_node *classes = COMPOSE(a, iota, result_size(a, rank), 0);
    return EMIT(a, "equal", COMPOSE(a, unsqueeze, looked_up(a, classes, 0, x), rank), classes);
}

static fxq_node *nonzero(aten *a) {
    fxq_node *positions = COMPOSE(a, nonzero, operand(a, 0));
    /* A scalar's position has no coordinates. */
    if (!a->frame->row->detail)
        return COMPOSE(a, swap, part_of(a, positions, 0, 0, type_at(operand(a, 0))->rank, 1), 0, 1);
    for (int axis = 1; axis < a->frame->call->result_count; axis++)
        give(a, axis, COMPOSE(a, select, positions, 0, axis));
    return COMPOSE(a, select, positions, 0, 0);
}

static fxq_node *masked_select(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *mask = expanded_like(a, operand(a, 1), type_at(x));
    fxq_node *positions = COMPOSE(a, nonzero, emit_merge_from(a, mask, 0));
    x = emit_merge_from(a, expanded_like(a, x, type_at(mask)), 0);
    return gathered(a, x, 0, COMPOSE(a, select, positions, 0, 0));
}

/* NumPy's advanced indexing, as a gather_nd or scatter_nd on a transposed tensor. */
typedef struct selection {
    int count;
    fxq_node *indices[FXQ_MAX_RANK];
    sizes order;    /* the indexed axes, and then the rest */
    int first_axis; /* where the indices' own axes stand in the result */
} selection;

static void add_index(aten *a, selection *s, int axis, int rank, fxq_node *index) {
    if (axis >= rank) {
        error_set(a->ctx, FXQ_ERROR_INVALID, "there are more indices than axes");
        return;
    }
    s->order.at[s->count] = axis;
    s->indices[s->count++] = emit_cast(a, index, FXQ_S64);
}

static bool is_mask(const fxq_node *index) {
    return index && (type_at(index)->dtype == FXQ_BOOL || type_at(index)->dtype == FXQ_U8);
}

static selection selection_of(aten *a, int rank) {
    const aten_value *list = list_at(a, 1);
    selection s = {0};
    for (int i = 0, axis = 0; i < list->count && !failed(a->ctx); i++) {
        fxq_node *index = node_of(a, &list->items[i]);
        fxq_node *positions = is_mask(index) ? COMPOSE(a, nonzero, index) : NULL;
        for (int row = 0; positions && row < type_at(index)->rank; row++)
            add_index(a, &s, axis++, rank, COMPOSE(a, select, positions, 0, row));
        if (index && !positions)
            add_index(a, &s, axis, rank, index);
        axis += !positions;
    }
    if (s.count == 0) {
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "expected at least one index");
        return s;
    }
    bool adjacent = s.order.at[s.count - 1] - s.order.at[0] == s.count - 1;
    s.first_axis = adjacent ? (int)s.order.at[0] : 0;
    s.order.count = s.count;
    for (int axis = 0, next = 0; axis < rank; axis++) {
        if (next < s.count && s.order.at[next] == axis)
            next++;
        else
            s.order.at[s.order.count++] = axis;
    }
    return s;
}

/* The indices, broadcast together and stacked along a new last axis. */
static fxq_node *coordinates(aten *a, const selection *s) {
    fxq_node *widest = s->indices[0];
    for (int i = 1; i < s->count; i++)
        widest = expanded_like(a, widest, type_at(s->indices[i]));
    fxq_node *columns[FXQ_MAX_RANK];
    int rank = type_at(widest)->rank;
    for (int i = 0; i < s->count; i++)
        columns[i] = COMPOSE(a, unsqueeze, expanded_like(a, s->indices[i], type_at(widest)), rank);
    return joined(a, rank, columns, s->count);
}

/* Takes the first `count` of `rank` axes to stand from `to` on. */
static sizes leading_axes_moved(int rank, int count, int to) {
    sizes perm = identity_perm(rank);
    for (int axis = 0; axis < to + count && to + count <= rank; axis++)
        perm.at[axis] = axis < to ? axis + count : axis - to;
    return perm;
}

static fxq_node *index_tensor(aten *a) {
    fxq_node *x = operand(a, 0);
    selection s = selection_of(a, type_at(x)->rank);
    if (s.count == 1)
        return gathered(a, x, s.first_axis, s.indices[0]);
    fxq_node *at = coordinates(a, &s);
    fxq_node *y = EMIT(a, "gather_nd", permuted(a, x, s.order), at);
    return permuted(a, y,
                    leading_axes_moved(type_at(y)->rank, type_at(at)->rank - 1, s.first_axis));
}

/* `x[mask] = number` needs no positions. NULL, and no error, for any other assignment. */
static fxq_node *fill_masked(aten *a, fxq_node *x, fxq_node *values) {
    const aten_value *list = list_at(a, 1);
    int axis = 0;
    while (axis < list->count && !is_given(&list->items[axis]))
        axis++;
    fxq_node *mask = axis == list->count - 1 ? node_of(a, &list->items[axis]) : NULL;
    if (!is_mask(mask) || product_of(a, type_at(values)->shape, type_at(values)->rank) != 1)
        return NULL;
    while (axis + type_at(mask)->rank < type_at(x)->rank && !failed(a->ctx))
        mask = COMPOSE(a, unsqueeze, mask, type_at(mask)->rank);
    values = emit_squeeze(a, values, ~0U);
    if (int_argument(a, "accumulate", false))
        values = EMIT(a, type_at(x)->dtype == FXQ_BOOL ? "or" : "add", x, values);
    return EMIT(a, "where", emit_cast(a, mask, FXQ_BOOL), values, x);
}

static fxq_node *index_put(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *values = promoted(a, 2);
    fxq_node *filled = fill_masked(a, x, values);
    if (filled)
        return filled;
    selection s = selection_of(a, type_at(x)->rank);
    fxq_node *at = coordinates(a, &s);
    x = permuted(a, x, s.order);
    /* A gather that nothing reads says what shape the values have. */
    fxq_node *read = EMIT(a, "gather_nd", x, at);
    sizes perm = leading_axes_moved(type_at(read)->rank, type_at(at)->rank - 1, s.first_axis);
    values = expanded_like(a, values, type_at(permuted(a, read, perm)));
    const char *reduction = int_argument(a, "accumulate", false) ? "add" : "none";
    fxq_node *y = emit(a, "scatter_nd", ARGS(x, at, permuted(a, values, inverse_perm(perm))),
                       WITH(word_literal("reduce", reduction)));
    return permuted(a, y, inverse_perm(s.order));
}

static fxq_node *scatter_elements(aten *a, fxq_node *x, int axis, fxq_node *indices,
                                  fxq_node *values, const char *reduction) {
    bool nonnegative = strcmp(a->frame->row->names, "index_fill") != 0;
    return emit(a, "scatter_elements", ARGS(x, indices, values),
                WITH(int_literal("axis", axis), word_literal("reduce", reduction),
                     int_literal("nonnegative", nonnegative)));
}

fxq_node *put_along(aten *a, fxq_node *x, int axis, fxq_node *positions, fxq_node *values,
                    const char *reduction) {
    positions = along_axis(a, positions, axis, type_at(x)->rank);
    fxq_tensor part = *type_at(x);
    part.shape[axis] = type_at(positions)->shape[0];
    positions = expanded_like(a, positions, &part);
    return scatter_elements(a, x, axis, positions, expanded_like(a, values, &part), reduction);
}

static fxq_node *index_update(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *values = promoted(a, 3);
    if (is_given(named(a, "alpha")))
        values = EMIT(a, "mul", values, evaluate_formula(a, "alpha", result_dtype(a)));
    return put_along(a, x, axis_argument(a, "dim", 0, x), operand(a, 2), values,
                     a->frame->row->detail);
}

static fxq_node *scatter(aten *a) {
    static const char *const reductions[][2] = {
        {"sum", "add"}, {"multiply", "mul"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
    fxq_node *x = operand(a, 0);
    fxq_node *indices = operand(a, 2);
    fxq_node *values = promoted(a, 3);
    const char *reduction = text_argument(a, "reduce", a->frame->row->detail);
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        reduction = strcmp(reduction, reductions[i][0]) == 0 ? reductions[i][1] : reduction;
    if (!int_argument(a, "include_self", true) || strcmp(reduction, "mean") == 0)
        return UNSUPPORTED(a, "expected `include_self`, and a reduction other than the mean");
    for (int axis = 0; axis < type_at(values)->rank; axis++)
        values = part_of(a, values, axis, 0, type_at(indices)->shape[axis], 1);
    return scatter_elements(a, x, axis_argument(a, "dim", 0, x), indices,
                            expanded_like(a, values, type_at(indices)), reduction);
}

/* Each element of the mask takes the next of the source's. */
static fxq_node *masked_scatter(aten *a) {
    fxq_node *x = expanded_like(a, operand(a, 0), result_type(a));
    fxq_node *mask = expanded_like(a, operand(a, 1), result_type(a));
    fxq_node *taken = emit(a, "cumsum", ARGS(emit_merge_from(a, emit_cast(a, mask, FXQ_S64), 0)),
                           WITH(int_literal("axis", 0)));
    /* Position 0 is for the elements before the first that is set, even if the source is empty. */
    fxq_node *source =
        COMPOSE(a, pad, emit_merge_from(a, promoted(a, 2), 0), 0, 1, 0, "constant", 0);
    return EMIT(a, "where", mask, as_result(a, gathered(a, source, 0, taken)), x);
}

static bool holds_floats(const aten_value *value) {
    return value->tensor ? dtypes[value->tensor->type->tensor.dtype].is_float
                         : value->kind == ATEN_FLOAT;
}

static bool holds_doubles(const aten_value *value) {
    return value->tensor && value->tensor->type->tensor.dtype == FXQ_F64;
}

/* Counts the boundaries that each value has passed; NaN passes all. */
static fxq_node *bucketize(aten *a) {
    const aten_value *values = positional(a, 0);
    const aten_value *boundaries = positional(a, 1);
    fxq_dtype dtype = holds_doubles(values) || holds_doubles(boundaries) ? FXQ_F64
                      : holds_floats(values) || holds_floats(boundaries) ? FXQ_F32
                                                                         : FXQ_S64;
    fxq_node *x = aten_node(a, values, dtype);
    unsigned last = 1U << type_at(x)->rank;
    x = COMPOSE(a, unsqueeze, x, type_at(x)->rank);
    fxq_node *before = EMIT(a, int_argument(a, "right", false) ? "less" : "less_equal", x,
                            aten_node(a, boundaries, dtype));
    fxq_node *passed = emit_cast(a, EMIT(a, "not", before), FXQ_S32);
    return emit_squeeze(a, COMPOSE(a, reduce, "sum", passed, last), last);
}

/* clang-format off */
const aten_op aten_index_ops[] = {
    {"embedding", embedding, NULL, " padding_idx scale_grad_by_freq sparse "},
    {"index_select", index_select},
    {"gather", gather, NULL, " sparse_grad "},
    {"take_along_dim take", take_along_dim},
    {"one_hot", one_hot, NULL, " num_classes "},
    {"nonzero", nonzero},
    {"nonzero_numpy where.default", nonzero, "by axis"},
    {"masked_select", masked_select},
    {"masked_scatter", masked_scatter},
    {"bucketize", bucketize, NULL, " out_int32 "},
    {"index _unsafe_index", index_tensor},
    {"index_put _unsafe_index_put", index_put},
    {"index_copy", index_update, "none"},
    {"index_fill", index_update, "none"},
    {"index_add", index_update, "add"},
    {"scatter scatter_reduce", scatter, "none"},
    {"scatter_add", scatter, "add"},
    {0},
};
/* clang-format on */
