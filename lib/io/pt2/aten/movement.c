/* Operators that join, repeat, pad and reorder tensors. */
#include "io/pt2/aten/ops.h"

static fxq_node *cat(aten *a) {
    const aten_value *list = list_at(a, 0);
    int rank = a->frame->call->results->tensor.rank;
    int axis = axis_of(a, int_argument(a, "dim", 0), rank);
    fxq_node **parts = ARENA_NEW(&a->arena, fxq_node *, list->count + 1);
    int count = 0;
    for (int i = 0; parts && i < list->count; i++) {
        fxq_node *part = aten_node(a, &list->items[i], result_dtype(a));
        if (a->frame->row->detail)
            parts[count++] = COMPOSE(a, unsqueeze, part, axis);
        /* PyTorch lets an empty vector stand among tensors of any shape. */
        else if (rank == 1 || type_at(part)->rank != 1 || type_at(part)->shape[0] != 0)
            parts[count++] = part;
    }
    return joined(a, axis, parts, count);
}

/* A part that is short of axes gets them in front. */
static fxq_node *stack_flat(aten *a) {
    const aten_value *list = list_at(a, 0);
    int rank = a->frame->call->results->tensor.rank;
    fxq_node **parts = ARENA_NEW(&a->arena, fxq_node *, list->count + 1);
    int count = 0;
    for (int i = 0; parts && i < list->count; i++) {
        fxq_node *part = aten_node(a, &list->items[i], result_dtype(a));
        while (type_at(part)->rank < rank && !failed(a->ctx))
            part = COMPOSE(a, unsqueeze, part, 0);
        parts[count++] = part;
    }
    return joined(a, a->frame->row->detail && rank > 1, parts, count);
}

static fxq_node *repeat(aten *a) {
    fxq_node *x = operand(a, 0);
    sizes times = sizes_of(a, positional(a, 1));
    while (type_at(x)->rank < times.count && !failed(a->ctx))
        x = COMPOSE(a, unsqueeze, x, 0);
    for (int i = 0; i < times.count && !failed(a->ctx); i++)
        x = COMPOSE(a, repeat, x, type_at(x)->rank - times.count + i, times.at[i], false);
    return x;
}

static fxq_node *flat_unless_given(aten *a, fxq_node *x, bool has_axes) {
    return has_axes ? x : emit_merge_from(a, x, 0);
}

static fxq_node *repeat_interleave(aten *a) {
    fxq_node *x = flat_unless_given(a, operand(a, 0), is_given(named(a, "dim")));
    return COMPOSE(a, repeat, x, axis_argument(a, "dim", 0, x), size_of(a, positional(a, 1), 1),
                   true);
}

static fxq_node *roll(aten *a) {
    sizes shifts = sizes_of(a, positional(a, 1));
    sizes axes = sizes_of(a, named(a, "dims"));
    fxq_node *x = flat_unless_given(a, operand(a, 0), axes.count);
    for (int i = 0; i < shifts.count; i++) {
        int axis = axis_of(a, axes.at[i], type_at(x)->rank);
        fxq_dim length = type_at(x)->shape[axis];
        fxq_dim turns = length ? DIM(a, FLOOR_DIV, shifts.at[i], length) : 0;
        fxq_dim moved = length ? DIM(a, SUB, shifts.at[i], DIM(a, MUL, turns, length)) : 0;
        fxq_dim kept = DIM(a, SUB, length, moved);
        fxq_node *tail = part_of(a, x, axis, kept, moved, 1);
        x = joined(a, axis, ARGS(tail, part_of(a, x, axis, 0, kept, 1)));
    }
    return shaped_like(a, x, type_at(operand(a, 0)));
}

static fxq_node *flip(aten *a) {
    fxq_node *x = operand(a, 0);
    sizes axes = sizes_of(a, positional(a, 1));
    for (int i = 0; type_at(x)->rank && i < axes.count; i++) {
        int axis = axis_of(a, axes.at[i], type_at(x)->rank);
        fxq_dim length = type_at(x)->shape[axis];
        x = part_of(a, x, axis, DIM(a, SUB, length, 1), length, -1);
    }
    return x;
}

static fxq_node *pad(aten *a) {
    static const char *const modes[][2] = {{"replicate", "edge"}, {"circular", "wrap"}};
    fxq_node *x = operand(a, 0);
    sizes amounts = sizes_of(a, positional(a, 1));
    const char *mode = text_argument(a, "mode", a->frame->row->detail);
    double value = real_argument(a, "value", 0);
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        mode = strcmp(mode, modes[i][0]) == 0 ? modes[i][1] : mode;
    if (type_at(x)->dtype != FXQ_F32 && (float)value != value && !isnan(value))
        return UNSUPPORTED(a, "expected a padding value that float32 holds exactly");
    for (int i = 0; i + 1 < amounts.count; i += 2)
        x = COMPOSE(a, pad, x, -1 - i / 2, amounts.at[i], amounts.at[i + 1], mode, value);
    return x;
}

static fxq_node *rearranged(aten *a, fxq_node *x, sizes split, sizes perm) {
    return as_result(a, permuted(a, emit_reshape(a, x, split.at, split.count), perm));
}

/* Both directions move a square of pixels of the fine image to or from the coarse one's channels.
 */
static fxq_node *pixel_shuffle(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_dim side = size_of(a, positional(a, 1), 1);
    bool to_channels = a->frame->row->detail != NULL;
    const fxq_tensor *coarse = to_channels ? result_type(a) : type_at(x);
    if (coarse->rank < 3)
        return INVALID(a, "expected at least 3 axes");
    const fxq_dim *image = coarse->shape + coarse->rank - 2;
    fxq_dim planes =
        DIM(a, FLOOR_DIV, product_of(a, coarse->shape, coarse->rank - 2), DIM(a, MUL, side, side));
    return to_channels ? rearranged(a, x, (sizes){5, {planes, image[0], side, image[1], side}},
                                    (sizes){5, {0, 2, 4, 1, 3}})
                       : rearranged(a, x, (sizes){5, {planes, side, side, image[0], image[1]}},
                                    (sizes){5, {0, 3, 1, 4, 2}});
}

static fxq_node *channel_shuffle(aten *a) {
    fxq_node *x = operand(a, 0);
    const fxq_tensor *type = type_at(x);
    fxq_dim groups = size_of(a, positional(a, 1), 1);
    sizes split = {4,
                   {type->shape[0], groups, DIM(a, FLOOR_DIV, type->shape[1], groups),
                    product_of(a, type->shape + 2, type->rank - 2)}};
    return rearranged(a, x, split, (sizes){4, {0, 2, 1, 3}});
}

static fxq_node *triangle(aten *a) {
    fxq_node *x = operand(a, 0);
    const fxq_tensor *type = type_at(x);
    if (type->rank < 2)
        return INVALID(a, "expected at least 2 axes");
    fxq_node *rows = COMPOSE(a, iota, type->shape[type->rank - 2], 1);
    fxq_node *edge = EMIT(a, "add", rows, evaluate_formula(a, "diagonal=0", FXQ_S64));
    fxq_node *columns = COMPOSE(a, iota, last_dim(type), 0);
    fxq_node *kept = a->frame->row->detail ? EMIT(a, "less_equal", edge, columns)
                                           : EMIT(a, "less_equal", columns, edge);
    return EMIT(a, "where", kept, x, emit_scalar(a, type->dtype, 0));
}

static fxq_node *listed_tensor(aten *a, int index) {
    const aten_value *list = list_at(a, 0);
    return index < list->count ? node_of(a, &list->items[index])
                               : INVALID(a, "expected a tensor for each result");
}

static fxq_node *meshgrid(aten *a) {
    const fxq_tensor *grid = result_type(a);
    int index = a->frame->index;
    bool swapped = strcmp(text_argument(a, "indexing", "ij"), "xy") == 0 && grid->rank > 1;
    int axis = swapped && index < 2 ? 1 - index : index;
    return expanded_like(a, along_axis(a, listed_tensor(a, index), axis, grid->rank), grid);
}

static fxq_node *broadcast_tensors(aten *a) {
    return expanded_like(a, listed_tensor(a, a->frame->index), result_type(a));
}

static fxq_node *diff(aten *a) {
    fxq_dtype dtype = result_dtype(a) == FXQ_BOOL ? FXQ_S32 : result_dtype(a);
    const aten_value *values[] = {named(a, "prepend"), positional(a, 0), named(a, "append")};
    fxq_node *parts[COUNT_OF(values)];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        parts[i] = is_given(values[i]) ? aten_node(a, values[i], dtype) : NULL;
    int axis = axis_argument(a, "dim", -1, parts[1]);
    fxq_node *x = joined(a, axis, parts, (int)COUNT_OF(parts));
    if (int_argument(a, "n", 1) != 1)
        return UNSUPPORTED(a, "expected `n` to be 1");
    fxq_node *later = part_of(a, x, axis, 1, result_size(a, axis), 1);
    return EMIT(a, "sub", later, part_of(a, x, axis, 0, result_size(a, axis), 1));
}

/* clang-format off */
const aten_op aten_movement_ops[] = {
    {"cat concat concatenate", cat},
    {"stack", cat, "new axis"},
    {"vstack row_stack", stack_flat},
    {"hstack", stack_flat, "side by side"},
    {"repeat tile", repeat},
    {"repeat_interleave.self_int", repeat_interleave, NULL, " output_size "},
    {"roll", roll},
    {"flip", flip},
    {"pad constant_pad_nd", pad, "constant"},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", pad, "reflect"},
    {"replication_pad1d replication_pad2d replication_pad3d", pad, "edge"},
    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_shuffle, "to channels"},
    {"channel_shuffle native_channel_shuffle", channel_shuffle},
    {"tril", triangle},
    {"triu", triangle, "upper"},
    {"meshgrid", meshgrid, .view = &expanded_view},
    {"broadcast_tensors", broadcast_tensors, .view = &expanded_view},
    {"diff", diff},
    {0},
};
/* clang-format on */
