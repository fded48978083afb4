/* Operators that make constants, compute shapes or move elements. */
#include "io/onnx/ops/tables.h"
#include "io/onnx/structure.h"

#include <math.h>

static fxq_node *constant(importer *im) {
    static const struct {
        const char *name;
        fxq_dtype dtype;
        int rank;
    } plain[] = {{"value_float", FXQ_F32, 0},
                 {"value_floats", FXQ_F32, 1},
                 {"value_int", FXQ_S64, 0},
                 {"value_ints", FXQ_S64, 1}};
    const char *path = im->node->n_outputs ? im->node->outputs[0] : "";
    const Onnx__Attribute *a = attribute(im, "value");
    if (a && a->tensor)
        return onnx_constant(im, path, a->tensor);
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        a = attribute(im, plain[i].name);
        if (!a)
            continue;
        const void *places[] = {&a->real, a->reals, &a->integer, a->integers};
        size_t count = plain[i].dtype == FXQ_F32 ? a->n_reals : a->n_integers;
        return fxq_add_constant(
            im->graph, path,
            &(fxq_tensor){plain[i].dtype, plain[i].rank, {(int64_t)count}, (void *)places[i]});
    }
    return UNSUPPORTED(im, "expected a dense numeric value");
}

static fxq_node *expand_to(importer *im, fxq_node *x, sizes shape) {
    return COMPOSE(im, expand, x, shape.at, shape.count);
}

static fxq_node *constant_of_shape(importer *im) {
    const Onnx__Attribute *a = attribute(im, "value");
    fxq_node *value =
        a && a->tensor ? onnx_constant(im, "number", a->tensor) : emit_scalar(im, FXQ_F32, 0);
    value = emit_squeeze(im, value, ~0U);
    return expand_to(im, value, known_sizes(im, input(im, 0)));
}

static fxq_node *expand(importer *im) {
    fxq_node *x = input(im, 0);
    return expand_to(im, x, known_sizes(im, input(im, 1)));
}

static int clamp_axis(int64_t axis, int rank) {
    return (int)min64(max64(axis < 0 ? axis + rank : axis, 0), rank);
}

static fxq_node *shape(importer *im) {
    const fxq_tensor *x = type_at(input(im, 0));
    int start = clamp_axis(int_attribute(im, "start", 0), x->rank);
    int end = clamp_axis(int_attribute(im, "end", x->rank), x->rank);
    return COMPOSE(im, sizes, x->shape + start, (int)max64(end - start, 0));
}

static fxq_node *size(importer *im) {
    const fxq_tensor *x = type_at(input(im, 0));
    return COMPOSE(im, size, product_of(im, x->shape, x->rank), FXQ_S64);
}

static fxq_dim range_length(importer *im, fxq_node *start, fxq_node *delta) {
    if (!dtypes[type_at(start)->dtype].is_float) {
        /* Reading a size may add a node, and C leaves the order of arguments open. */
        fxq_dim first = size_input(im, 0);
        fxq_dim back = DIM(im, SUB, first, size_input(im, 1));
        return DIM(im, SUB, 0, DIM(im, FLOOR_DIV, back, size_input(im, 2)));
    }
    fxq_node *span = emit_cast(im, EMIT(im, "sub", scalar_input(im, 1), start), FXQ_F64);
    fxq_node *steps = EMIT(im, "ceil", EMIT(im, "div", span, emit_cast(im, delta, FXQ_F64)));
    return known_sizes(im, emit_conversion(im, steps, FXQ_S64)).at[0];
}

static fxq_node *range(importer *im) {
    fxq_node *start = scalar_input(im, 0);
    fxq_node *delta = scalar_input(im, 2);
    if (type_at(delta)->data && element_real(type_at(delta), 0) == 0)
        return INVALID(im, "expected a `delta` other than 0");
    fxq_node *steps = COMPOSE(im, iota, DIM(im, MAX, range_length(im, start, delta), 0), 0);
    return EMIT(im, "add", EMIT(im, "mul", emit_cast(im, steps, type_at(start)->dtype), delta),
                start);
}

static fxq_node *reshape(importer *im) {
    fxq_node *x = input(im, 0);
    sizes to = resolve_reshape(im, type_at(x), known_sizes(im, input(im, 1)),
                               !int_attribute(im, "allowzero", 0));
    return emit_reshape(im, x, to.at, to.count);
}

static fxq_node *flatten(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    int64_t given = int_attribute(im, "axis", 1);
    int axis = given == type->rank ? type->rank : axis_of(im, given, type->rank);
    fxq_dim to[] = {product_of(im, type->shape, axis),
                    product_of(im, type->shape + axis, type->rank - axis)};
    return emit_reshape(im, x, to, 2);
}

static fxq_node *squeeze(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    sizes axes = list_argument(im, "axes", 1);
    return emit_squeeze(
        im, x, axes.count ? distinct_axes(im, axes, type->rank) : axes_of_size_one(im, type));
}

static fxq_node *unsqueeze(importer *im) {
    fxq_node *x = input(im, 0);
    sizes axes = list_argument(im, "axes", 1);
    sizes to = {type_at(x)->rank + axes.count};
    unsigned added = axis_set(im, axes, to.count);
    if (to.count > FXQ_MAX_RANK || __builtin_popcount(added) != axes.count)
        return INVALID(im, "expected distinct axes, and a rank of at most %d", FXQ_MAX_RANK);
    for (int axis = 0, from = 0; axis < to.count; axis++)
        to.at[axis] = added & 1U << axis ? 1 : type_at(x)->shape[from++];
    return emit_reshape(im, x, to.at, to.count);
}

static fxq_node *transpose(importer *im) {
    fxq_node *x = input(im, 0);
    sizes perm = list_argument(im, "perm", -1);
    for (int axis = perm.count ? -1 : type_at(x)->rank - 1; axis >= 0; axis--)
        perm.at[perm.count++] = axis;
    return emit(im, "transpose", ARGS(x), WITH(list_literal("perm", perm.at, perm.count)));
}

static fxq_node *concat(importer *im) {
    int count = (int)im->node->n_inputs;
    fxq_node **parts = ARENA_NEW(&im->arena, fxq_node *, count);
    for (int i = 0; parts && i < count; i++)
        parts[i] = input(im, i);
    return emit(im, "concat", parts, count,
                WITH(int_literal("axis", int_attribute(im, "axis", 0))));
}

/* Counts a negative position from the end. Its sign may be unknown until run time. */
static fxq_dim slice_position(importer *im, fxq_dim position, fxq_dim length) {
    if (fxq_dim_is_constant(position) && !fxq_dim_is_constant(length) &&
        (position >= INT32_MAX || position <= -INT32_MAX))
        return position > 0 ? length : -1;
    position =
        fxq_dim_is_constant(position) ? max64(min64(position, MAX_BYTES), -MAX_BYTES) : position;
    return DIM(im, ADD, position, DIM(im, MUL, is_negative(im, position), length));
}

static fxq_node *slice_axis(importer *im, fxq_node *x, int axis, fxq_dim start, fxq_dim end,
                            fxq_dim step) {
    if (step == 0)
        return INVALID(im, "expected steps other than 0");
    fxq_dim length = type_at(x)->shape[axis];
    bool back = decide(im, is_negative(im, step), 2);
    step = DIM(im, MAX, DIM(im, MIN, step, INT32_MAX), -INT32_MAX);
    /* Each end is clamped only on the side that can matter, which keeps free sizes simple. */
    start = DIM(im, MAX, slice_position(im, start, length), 0);
    end = slice_position(im, end, length);
    start = back ? DIM(im, MIN, start, DIM(im, SUB, length, 1)) : start;
    end = back ? DIM(im, MAX, end, -1) : DIM(im, MIN, end, length);
    fxq_dim distance = DIM(im, MAX, back ? DIM(im, SUB, start, end) : DIM(im, SUB, end, start), 0);
    fxq_dim stride = DIM(im, MAX, back ? DIM(im, SUB, 0, step) : step, 1);
    fxq_dim count = DIM(im, FLOOR_DIV, DIM(im, ADD, distance, DIM(im, SUB, stride, 1)), stride);
    return COMPOSE(im, slice, x, axis, start, count, step);
}

static fxq_node *slice(importer *im) {
    fxq_node *x = input(im, 0);
    sizes starts = list_argument(im, "starts", 1);
    sizes ends = list_argument(im, "ends", 2);
    sizes axes = list_argument(im, "axes", 3);
    sizes steps = list_argument(im, "steps", 4);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        return INVALID(im, "expected `starts`, `ends`, `axes` and `steps` to have one length");
    unsigned seen = 0;
    for (int i = 0; i < starts.count; i++) {
        int axis = axis_of(im, axes.count ? axes.at[i] : i, type_at(x)->rank);
        if (seen & 1U << axis)
            return INVALID(im, "expected distinct axes");
        seen |= 1U << axis;
        x = slice_axis(im, x, axis, starts.at[i], ends.at[i], steps.count ? steps.at[i] : 1);
    }
    return x;
}

static fxq_node *split(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = axis_of(im, int_attribute(im, "axis", 0), type_at(x)->rank);
    fxq_dim length = type_at(x)->shape[axis];
    sizes short_list = {0};
    fxq_tensor lengths = long_list_argument(im, "split", 1, &short_list);
    int64_t parts = (int64_t)im->node->n_outputs;
    if (parts == 0 || (tensor_count(&lengths) && tensor_count(&lengths) != parts))
        return INVALID(im, "expected one length for each output");
    fxq_dim share = DIM(im, FLOOR_DIV, DIM(im, ADD, length, parts - 1), parts);
    fxq_dim start = 0;
    fxq_node *first = NULL;
    for (int64_t i = 0; i < parts; i++) {
        fxq_dim count = tensor_count(&lengths) ? element_integer(&lengths, i)
                        : i + 1 < parts        ? share
                                               : DIM(im, SUB, length, start);
        fxq_node *part = COMPOSE(im, slice, x, axis, start, count, 1);
        define_output(im, (size_t)i, part);
        first = i ? first : part;
        start = DIM(im, ADD, start, count);
    }
    return first;
}

static fxq_node *tile(importer *im) {
    fxq_node *x = input(im, 0);
    sizes repeats = known_sizes(im, input(im, 1));
    if (repeats.count != type_at(x)->rank)
        return INVALID(im, "expected one of `repeats` for each axis");
    for (int axis = repeats.count - 1; axis >= 0; axis--)
        x = COMPOSE(im, repeat, x, axis, repeats.at[axis], false);
    return x;
}

static fxq_node *depth_to_space(importer *im) {
    fxq_node *x = ranked_input(im, 0, 4);
    const fxq_dim *in = type_at(x)->shape;
    fxq_dim block = int_attribute(im, "blocksize", 0);
    fxq_dim depth = DIM(im, FLOOR_DIV, in[1], DIM(im, MUL, block, block));
    if (CHOICE(im, "mode", "DCR", "CRD"))
        x = COMPOSE(im, transpose,
                    emit_reshape(im, x, LIST(in[0], depth, block, block, in[2], in[3])),
                    LIST(0, 1, 4, 2, 5, 3));
    else
        x = COMPOSE(im, transpose,
                    emit_reshape(im, x, LIST(in[0], block, block, depth, in[2], in[3])),
                    LIST(0, 3, 4, 1, 5, 2));
    return emit_reshape(im, x,
                        LIST(in[0], depth, DIM(im, MUL, in[2], block), DIM(im, MUL, in[3], block)));
}

static fxq_node *space_to_depth(importer *im) {
    fxq_node *x = ranked_input(im, 0, 4);
    const fxq_dim *in = type_at(x)->shape;
    fxq_dim block = int_attribute(im, "blocksize", 0);
    fxq_dim height = DIM(im, FLOOR_DIV, in[2], block);
    fxq_dim width = DIM(im, FLOOR_DIV, in[3], block);
    x = emit_reshape(im, x, LIST(in[0], in[1], height, block, width, block));
    x = CHOICE(im, "mode", "DCR", "CRD") ? COMPOSE(im, transpose, x, LIST(0, 1, 3, 5, 2, 4))
                                         : COMPOSE(im, transpose, x, LIST(0, 3, 5, 1, 2, 4));
    return emit_reshape(
        im, x, LIST(in[0], DIM(im, MUL, in[1], DIM(im, MUL, block, block)), height, width));
}

/* A value that a literal cannot hold is put in afterwards, through a mask that is padded alike. */
static fxq_node *pad(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    const char *mode = word_attribute(im, "mode", "constant");
    sizes pads = list_argument(im, "pads", 1);
    sizes axes = list_argument(im, "axes", 3);
    int count = axes.count ? axes.count : type->rank;
    double value = 0;
    bool known = scalar_argument(im, "value", 2, &value) || !optional_input(im, 2);
    bool fits = known && (isnan(value) || (dtypes[type->dtype].is_float ? (float)value == value
                                                                        : fabs(value) <= 0x1p24));
    fxq_node *mask =
        fits || strcmp(mode, "constant") != 0
            ? NULL
            : COMPOSE(im, expand, emit_scalar(im, FXQ_BOOL, 1), type->shape, type->rank);
    if (pads.count != 2 * count)
        return INVALID(im, "expected %d values in `pads`", 2 * count);
    for (int i = 0; i < count; i++) {
        int axis = axis_of(im, axes.count ? axes.at[i] : i, type->rank);
        x = COMPOSE(im, pad, x, axis, pads.at[i], pads.at[count + i], mode, fits ? value : 0);
        mask = mask ? COMPOSE(im, pad, mask, axis, pads.at[i], pads.at[count + i], mode, 0) : NULL;
    }
    return mask ? EMIT(im, "where", mask, x, scalar_input(im, 2)) : x;
}

static fxq_node *center_crop_pad(importer *im) {
    fxq_node *x = input(im, 0);
    sizes to = known_sizes(im, input(im, 1));
    sizes axes = axes_or_all(im, type_at(x)->rank);
    if (to.count != axes.count)
        return INVALID(im, "expected a size for each of `axes`");
    for (int i = 0; i < axes.count; i++) {
        fxq_dim change = DIM(im, SUB, to.at[i], type_at(x)->shape[axes.at[i]]);
        /* Half of it, rounded towards zero. */
        fxq_dim before = DIM(im, FLOOR_DIV, DIM(im, ADD, change, is_negative(im, change)), 2);
        x = COMPOSE(im, pad, x, (int)axes.at[i], before, DIM(im, SUB, change, before), "constant",
                    0);
    }
    return x;
}

const onnx_op onnx_shape_ops[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", concat},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Pad", pad},
    {"Range", range, .ignored = " stash_type "},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size", size},
    {"Slice", slice},
    {"SpaceToDepth", space_to_depth},
    {"Split", split, .ignored = " num_outputs "},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
    {0},
};
