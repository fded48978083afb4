/* Ops whose literals are sizes. */
#include "io/onnx/export/exporter.h"

/* A constant target, where 0 copies a size and -1 takes the rest, is what runtimes optimize best.
 * The rest is undefined beside an empty axis, which sizes that come from data may well be. */
static value reshape(exporter *ex) {
    const fxq_tensor *from = type_at(arg_of(ex->node, 0));
    const fxq_tensor *to = type_at(ex->node);
    fxq_dim target[FXQ_MAX_RANK];
    int unknown = 0;
    bool may_be_empty = false;
    bool has_zero = false;
    for (int axis = 0; axis < to->rank; axis++) {
        fxq_dim size = to->shape[axis];
        bool is_free = !fxq_dim_is_constant(size);
        bool copied = is_free && axis < from->rank && from->shape[axis] == size;
        target[axis] = copied ? 0 : is_free ? -1 : size;
        unknown += target[axis] == -1;
        has_zero = has_zero || size == 0;
        may_be_empty = may_be_empty || (copied && !is_input_extent(ex, size));
    }
    if (!has_zero && unknown <= !may_be_empty)
        return add_node(ex, "Reshape",
                        VALUES(arg_value(ex, 0), integers_value(ex, target, to->rank)));
    return spell(ex, VALUES(arg_value(ex, 0)), "Reshape(a, $shape, allowzero=1)");
}

static value iota(exporter *ex) {
    return add_node(ex, "Range",
                    VALUES(scalar_size(ex, 0), scalar_size(ex, integer_of(ex->node, "count")),
                           scalar_size(ex, 1)));
}

/* To ONNX a negative end counts from the back, so it cannot say "just before the first". Positions
 * come from a Range that counts up, since ONNX Runtime turns the other kind into such a Slice. */
static value slice(exporter *ex) {
    fxq_dim start = integer_of(ex->node, "start");
    fxq_dim step = integer_of(ex->node, "step");
    fxq_dim end = DIM(ex, ADD, start, DIM(ex, MUL, integer_of(ex->node, "count"), step));
    if (!fxq_dim_is_constant(step) || (step < 0 && !are_constant((fxq_dim[]){start, end}, 2)))
        return spell(ex, VALUES(arg_value(ex, 0), iota(ex)),
                     "Gather(a, Add($start, Mul(b, $step)), axis=$axis)");
    end = step < 0 && end < 0 && end != start ? INT64_MIN : end;
    value last = end == INT64_MIN ? integers_value(ex, &end, 1) : sizes_value(ex, &end, 1);
    return spell(ex, VALUES(arg_value(ex, 0), last), "Slice(a, $start, b, $axis, $step)");
}

static value concat(exporter *ex) {
    int count = fxq_node_arg_count(ex->node);
    value *parts = ARENA_NEW(&ex->arena, value, count);
    for (int i = 0; parts && i < count; i++)
        parts[i] = arg_value(ex, i);
    value joined = parts ? add_node(ex, "Concat", parts, count) : "";
    add_attribute(ex, literal_of(ex->node, "axis"));
    return joined;
}

/* Runtimes crop first, which changes what is copied. So a crop is a Pad of its own, afterwards. */
static value pad(exporter *ex) {
    int rank = type_at(ex->node)->rank;
    fxq_dim pads[2 * FXQ_MAX_RANK] = {0};
    fxq_dim crops[2 * FXQ_MAX_RANK] = {0};
    bool has_crop = false;
    for (int side = 0; side < 2; side++) {
        int64_t at = (side ? rank : 0) + integer_of(ex->node, "axis");
        fxq_dim amount = integer_of(ex->node, side ? "after" : "before");
        crops[at] = word_is(ex->node, "mode", "constant") ? 0 : DIM(ex, MIN, amount, 0);
        pads[at] = crops[at] ? DIM(ex, MAX, amount, 0) : amount;
        has_crop = has_crop || crops[at];
    }
    fxq_dtype own = ex->numbers;
    bool widens = own == FXQ_S16 || own == FXQ_U16; /* which ONNX Runtime cannot pad */
    ex->numbers = widens ? FXQ_S32 : own;
    value x = widens ? cast_value(ex, arg_value(ex, 0), FXQ_S32) : arg_value(ex, 0);
    value y =
        spell(ex, VALUES(x, sizes_value(ex, pads, 2 * rank)), "Pad(a, b, $value, mode=$mode)");
    if (has_crop)
        y = add_node(ex, "Pad", VALUES(y, sizes_value(ex, crops, 2 * rank)));
    return widens ? cast_value(ex, y, own) : y;
}

static value dims(exporter *ex) {
    const fxq_tensor *type = type_at(ex->node);
    value list = spell(ex, NULL, 0, "$values");
    if (type->rank != 1)
        list =
            spell(ex, VALUES(list, integers_value(ex, type->shape, type->rank)), "Reshape(a, b)");
    return type->dtype == FXQ_S64 ? list : cast_value(ex, list, type->dtype);
}

const export_row export_shape_ops[] = {
    {"concat", .write = concat},     {"dims", .write = dims},
    {"expand", "Expand(a, $shape)"}, {"iota", .write = iota},
    {"pad", .write = pad},           {"reshape", .write = reshape},
    {"slice", .write = slice},       {0},
};
