/* Operators whose results share the memory of their first argument, and their copying twins. Most
 * take their sizes from the recorded result, which spares the many ways of spelling them. */
#include "io/pt2/aten/ops.h"

static const aten_type *source_type(aten *a) {
    return positional(a, 0)->tensor->type;
}

static fxq_node *reshape(aten *a) {
    return as_result(a, operand(a, 0));
}

static fxq_node *reshape_back(aten *a, fxq_node *whole, fxq_node *part) {
    return shaped_like(a, part, type_at(whole));
}

/* A copy is contiguous, and a view is so only if its source is. */
static sharing unless_made_contiguous(aten *a) {
    if (!source_type(a)->layout.known || !current_result(a)->layout.known)
        return MAY_SHARE;
    return is_contiguous(source_type(a)) || !is_contiguous(current_result(a)) ? SHARES : COPIES;
}

static fxq_node *convert(aten *a) {
    named(a, "copy");
    fxq_node *x = operand(a, 0);
    bool rounds = x && current_result(a)->is_half && !source_type(a)->is_half;
    return rounds ? emit_cast(a, x, FXQ_F16) : x;
}

static sharing unless_converted(aten *a) {
    const aten_type *from = source_type(a);
    const aten_type *to = current_result(a);
    if (int_argument(a, "copy", false) || from->torch_dtype != to->torch_dtype ||
        strcmp(or_empty(from->layout.device), or_empty(to->layout.device)) != 0)
        return COPIES;
    if (!from->layout.known || !to->layout.known)
        return MAY_SHARE;
    return memcmp(from->layout.strides, to->layout.strides, sizeof to->layout.strides) ? COPIES
                                                                                       : SHARES;
}

static fxq_node *dropout(aten *a) {
    bool drops = real_argument(a, "p", 0) != 0;
    if (int_argument(a, "train", true) && drops)
        return UNSUPPORTED(a, "the model was exported in training mode; call eval() on it first");
    return operand(a, 0);
}

static sizes exchange(aten *a, int rank, fxq_dim first, fxq_dim second) {
    sizes perm = identity_perm(rank);
    if (rank > 1) {
        perm.at[axis_of(a, first, rank)] = axis_of(a, second, rank);
        perm.at[axis_of(a, second, rank)] = axis_of(a, first, rank);
    }
    return perm;
}

static sizes moved_axes(aten *a, int rank) {
    sizes from = sizes_of(a, positional(a, 1));
    sizes to = sizes_of(a, positional(a, 2));
    sizes perm = {rank};
    unsigned taken = 0;
    unsigned placed = 0;
    for (int i = 0; rank && i < from.count; i++) {
        perm.at[axis_of(a, to.at[i], rank)] = axis_of(a, from.at[i], rank);
        taken |= 1U << axis_of(a, from.at[i], rank);
        placed |= 1U << axis_of(a, to.at[i], rank);
    }
    for (int axis = 0; axis < rank; axis++) {
        if (placed >> axis & 1)
            continue;
        perm.at[axis] = __builtin_ctz(~taken);
        taken |= 1U << perm.at[axis];
    }
    return perm;
}

static sizes permutation(aten *a, int rank) {
    const char *kind = a->frame->row->detail;
    if (strcmp(kind, "move") == 0)
        return moved_axes(a, rank);
    if (strcmp(kind, "swap") == 0)
        return exchange(a, rank, size_of(a, positional(a, 1), 0), size_of(a, positional(a, 2), 0));
    if (strcmp(kind, "last two") == 0)
        return exchange(a, rank, -2, -1);
    bool listed = strcmp(kind, "list") == 0;
    sizes perm = listed ? sizes_of(a, positional(a, 1)) : (sizes){rank};
    for (int i = 0; i < perm.count; i++)
        perm.at[i] = listed ? axis_of(a, perm.at[i], rank) : rank - 1 - i;
    return perm;
}

static fxq_node *permute(aten *a) {
    fxq_node *x = operand(a, 0);
    return permuted(a, x, permutation(a, type_at(x)->rank));
}

static fxq_node *permute_back(aten *a, fxq_node *whole, fxq_node *part) {
    return permuted(a, part, inverse_perm(permutation(a, type_at(whole)->rank)));
}

static fxq_node *expand(aten *a) {
    return expanded_like(a, operand(a, 0), result_type(a));
}

static fxq_node *expand_back(aten *a, fxq_node *whole, fxq_node *part) {
    if (product_of(a, type_at(whole)->shape, type_at(whole)->rank) !=
        product_of(a, type_at(part)->shape, type_at(part)->rank))
        return UNSUPPORTED(a, "a write through an expanded view is not supported");
    return reshape_back(a, whole, part);
}

/* Where a slice, a selection or a piece of a split starts. */
typedef struct stretch {
    int axis;
    fxq_dim start, step;
    bool drops_axis;
} stretch;

/* The indices need not rise, so pieces may overlap. */
static fxq_dim start_of_cut(aten *a, fxq_dim length) {
    const aten_value *cuts = list_at(a, 1);
    int before = a->frame->index - 1;
    fxq_dim cut = before >= 0 && before < cuts->count ? size_of(a, &cuts->items[before], 0) : 0;
    return DIM(a, MIN, DIM(a, MAX, from_end(a, cut, length), 0), length);
}

static stretch stretch_of(aten *a, const fxq_node *whole) {
    const char *kind = a->frame->row->detail;
    stretch s = {axis_argument(a, "dim", 0, whole), 0, int_argument(a, "step", 1)};
    fxq_dim length = type_at(whole)->shape[s.axis];
    s.drops_axis = strcmp(kind, "select") == 0 || strcmp(kind, "unbind") == 0;
    if (strcmp(kind, "slice") == 0)
        s.start = DIM(a, MAX, from_end(a, size_of(a, named(a, "start"), 0), length), 0);
    else if (strcmp(kind, "select") == 0)
        s.start = from_end(a, size_of(a, named(a, "index"), 0), length);
    else if (s.drops_axis)
        s.start = a->frame->index;
    else if (strcmp(kind, "cut") == 0)
        s.start = start_of_cut(a, length);
    for (int i = 0; strcmp(kind, "split") == 0 && i < a->frame->index; i++)
        s.start = DIM(a, ADD, s.start, a->frame->call->results[i].tensor.shape[s.axis]);
    return s;
}

/* PyTorch makes up a symbol for the length of a slice whose ends come from data. */
static fxq_dim slice_length(aten *a, const fxq_node *whole, stretch s) {
    if (!(current_result(a)->unknown_sizes >> s.axis & 1) ||
        strcmp(a->frame->row->detail, "slice") != 0)
        return result_size(a, s.axis);
    if (is_given(named(a, "length")))
        return size_of(a, named(a, "length"), 0);
    fxq_dim length = type_at(whole)->shape[s.axis];
    fxq_dim end = DIM(a, MIN, from_end(a, size_of(a, named(a, "end"), length), length), length);
    fxq_dim distance = DIM(a, MAX, DIM(a, SUB, end, s.start), 0);
    return DIM(a, FLOOR_DIV, DIM(a, ADD, distance, DIM(a, SUB, s.step, 1)), s.step);
}

static fxq_node *slice(aten *a) {
    fxq_node *x = operand(a, 0);
    stretch s = stretch_of(a, x);
    x = part_of(a, x, s.axis, s.start, s.drops_axis ? 1 : slice_length(a, x, s), s.step);
    return s.drops_axis ? emit_squeeze(a, x, 1U << s.axis) : x;
}

static fxq_node *slice_back(aten *a, fxq_node *whole, fxq_node *part) {
    stretch s = stretch_of(a, whole);
    part = s.drops_axis ? COMPOSE(a, unsqueeze, part, s.axis) : part;
    fxq_dim count = type_at(part)->shape[s.axis];
    if (count == 0)
        return whole;
    if (s.step != 1) {
        fxq_node *steps =
            EMIT(a, "mul", COMPOSE(a, iota, count, 0), COMPOSE(a, size, s.step, FXQ_S64));
        return put_along(a, whole, s.axis,
                         EMIT(a, "add", steps, COMPOSE(a, size, s.start, FXQ_S64)), part, "none");
    }
    fxq_dim end = DIM(a, ADD, s.start, count);
    fxq_dim rest = DIM(a, SUB, type_at(whole)->shape[s.axis], end);
    fxq_node *before = part_of(a, whole, s.axis, 0, s.start, 1);
    return joined(a, s.axis, ARGS(before, part, part_of(a, whole, s.axis, end, rest, 1)));
}

static fxq_node *slice_scatter(aten *a) {
    fxq_node *whole = operand(a, 0);
    return slice_back(a, whole, promoted(a, 1));
}

/* Positions that step by `strides` over the axes of `shape`. */
static fxq_node *strided_positions(aten *a, sizes shape, sizes strides, fxq_dim offset) {
    fxq_node *positions = COMPOSE(a, size, offset, FXQ_S64);
    for (int axis = 0; axis < shape.count; axis++) {
        fxq_node *steps = COMPOSE(a, iota, shape.at[axis], shape.count - 1 - axis);
        positions = EMIT(a, "add", positions,
                         EMIT(a, "mul", steps, COMPOSE(a, size, strides.at[axis], FXQ_S64)));
    }
    return positions;
}

/* Decomposition uses it to restate a tensor's own strides. */
static fxq_node *as_strided(aten *a) {
    fxq_node *x = operand(a, 0);
    if (!x)
        return NULL;
    const aten_type *from = source_type(a);
    const aten_type *to = current_result(a);
    sizes shape = sizes_of(a, named(a, "size"));
    sizes strides = sizes_of(a, named(a, "stride"));
    fxq_dim offset = size_of(a, named(a, "storage_offset"), 0);
    bool known = from->layout.known && to->layout.known;
    if (known && same_shape(&from->tensor, result_type(a)) && same_strides(from, to) &&
        from->layout.offset == to->layout.offset)
        return x;
    if (!known || !is_contiguous(from) || from->layout.offset != 0)
        return UNSUPPORTED(a, "expected a contiguous tensor at the start of its memory");
    fxq_dim count = product_of(a, type_at(x)->shape, type_at(x)->rank);
    return gathered(a, emit_reshape(a, x, &count, 1), 0,
                    strided_positions(a, shape, strides, offset));
}

static fxq_node *unfold(aten *a) {
    fxq_node *x = operand(a, 0);
    int axis = axis_argument(a, "dimension", 0, x);
    sizes shape = {2, {result_size(a, axis), size_of(a, named(a, "size"), 1)}};
    sizes strides = {2, {size_of(a, named(a, "step"), 1), 1}};
    fxq_node *windows = gathered(a, x, axis, strided_positions(a, shape, strides, 0));
    sizes perm = identity_perm(type_at(windows)->rank);
    for (int i = axis + 1; i < perm.count; i++)
        perm.at[i] = i + 1 < perm.count ? i + 1 : axis + 1;
    return permuted(a, windows, perm);
}

static fxq_node *diagonal(aten *a) {
    fxq_node *x = operand(a, 0);
    int rank = type_at(x)->rank;
    int rows = axis_argument(a, "dim1", 0, x);
    int columns = axis_argument(a, "dim2", 1, x);
    fxq_dim offset = int_argument(a, "offset", 0);
    fxq_dim width = type_at(x)->shape[columns];
    if (rows == columns)
        return INVALID(a, "expected two different axes");
    sizes perm = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != rows && axis != columns)
            perm.at[perm.count++] = axis;
    perm.at[perm.count++] = rows;
    perm.at[perm.count++] = columns;
    fxq_node *flat = emit_merge_from(a, permuted(a, x, perm), rank - 2);
    fxq_dim start = offset >= 0 ? offset : DIM(a, SUB, 0, DIM(a, MUL, offset, width));
    sizes shape = {1, {result_size(a, rank - 2)}};
    return gathered(a, flat, rank - 2,
                    strided_positions(a, shape, (sizes){1, {DIM(a, ADD, width, 1)}}, start));
}

static const aten_view reshaped = {reshape_back};
static const aten_view reshaped_or_copied = {reshape_back, unless_made_contiguous};
static const aten_view converted = {reshape_back, unless_converted};
static const aten_view transposed = {permute_back};
const aten_view expanded_view = {expand_back};
static const aten_view sliced = {slice_back};
static const aten_view read_only = {NULL};

#define SHAPES " size sizes shape dim start_dim end_dim other "
#define LENGTHS " end length split_size split_sizes chunks sections "

/* clang-format off */
const aten_op aten_view_ops[] = {
    {"view _unsafe_view view_as squeeze unsqueeze unflatten", reshape, NULL, SHAPES, &reshaped},
    {"reshape reshape_as flatten ravel", reshape, NULL, SHAPES, &reshaped_or_copied},
    {"view_copy squeeze_copy unsqueeze_copy", reshape, NULL, SHAPES},
    {"view.dtype view_copy.dtype"},
    {"alias detach lift_fresh resolve_conj resolve_neg positive", convert, .view = &reshaped},
    {"to type_as contiguous", convert, NULL, " other ", &converted},
    {"clone _to_copy alias_copy detach_copy lift_fresh_copy", convert},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, .view = &reshaped},
    {"native_dropout", dropout},

    {"permute", permute, "list", .view = &transposed},
    {"permute_copy", permute, "list"},
    {"transpose swapaxes swapdims", permute, "swap", .view = &transposed},
    {"transpose_copy", permute, "swap"},
    {"t mT mH adjoint", permute, "last two", .view = &transposed},
    {"t_copy", permute, "last two"},
    {"numpy_T", permute, "reverse", .view = &transposed},
    {"movedim moveaxis", permute, "move", .view = &transposed},
    {"expand expand_as broadcast_to", expand, NULL, " size other implicit ", &expanded_view},
    {"expand_copy", expand, NULL, " size implicit "},

    {"slice narrow", slice, "slice", LENGTHS, &sliced},
    {"slice_copy narrow_copy", slice, "slice", LENGTHS},
    {"select", slice, "select", .view = &sliced},
    {"select_copy", slice, "select"},
    {"split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk "
     "tensor_split.sections", slice, "split", LENGTHS, &sliced},
    {"tensor_split.indices", slice, "cut", .view = &sliced},
    {"split_copy split_with_sizes_copy", slice, "split", LENGTHS, .each = true},
    {"unbind", slice, "unbind", .view = &sliced},
    {"unbind_copy", slice, "unbind", .each = true},
    {"slice_scatter", slice_scatter, "slice", LENGTHS},
    {"select_scatter", slice_scatter, "select"},

    {"as_strided", as_strided, .view = &read_only},
    {"unfold", unfold, .view = &read_only},
    {"diagonal", diagonal, .view = &read_only},
    {0},
};
/* clang-format on */
