/* Linear layers, convolutions, pools and normalizations. */
#include "io/onnx/export/exporter.h"

#include <float.h>

static int rank_of(const exporter *ex) {
    return type_at(ex->node)->rank;
}

/* A value for each channel, on axis 1 of the result. */
static value as_column(exporter *ex, value vector) {
    static const int64_t column[] = {-1, 1, 1, 1, 1, 1, 1};
    return add_node(ex, "Reshape", VALUES(vector, integers_value(ex, column, rank_of(ex) - 1)));
}

static value plus(exporter *ex, value x, value bias) {
    return *bias ? add_node(ex, "Add", VALUES(x, bias)) : x;
}

static value linear(exporter *ex) {
    value x = layer_input(ex, arg_value(ex, 0));
    value bias = arg_value(ex, 2);
    if (rank_of(ex) == 2)
        return spell(ex, VALUES(x, layer_weight(ex, false), bias), "Gemm(a, b, c, transB=1)");
    return plus(ex, add_node(ex, "MatMul", VALUES(x, layer_weight(ex, true))), bias);
}

/* ONNX has only channels first. */
static value reordered(exporter *ex, value x, bool to_last) {
    fxq_literal perm = {"perm", FXQ_LITERAL_INTS, rank_of(ex)};
    if (!FLAG_OF(ex->node, "channels_last"))
        return x;
    for (int axis = 1; axis < perm.count; axis++)
        perm.ints[axis] = 1 + (axis - 1 + (to_last ? 1 : perm.count - 2)) % (perm.count - 1);
    value moved = add_node(ex, "Transpose", &x, 1);
    add_attribute(ex, perm);
    return moved;
}

static const fxq_dim *spatial_sizes(const exporter *ex, const fxq_node *n) {
    return type_at(n)->shape + (FLAG_OF(ex->node, "channels_last") ? 1 : 2);
}

static fxq_dim setting(const exporter *ex, const char *name, int axis, fxq_dim fallback) {
    fxq_literal list = literal_of(ex->node, name);
    return list.count ? list.ints[axis] : fallback;
}

/* In ONNX's order: all the starts, then all the ends. */
static fxq_literal padding(const exporter *ex) {
    int spatial = rank_of(ex) - 2;
    fxq_literal pads = {"pads", FXQ_LITERAL_INTS, 2 * spatial};
    for (int i = 0; i < pads.count; i++)
        pads.ints[i] = setting(ex, i < spatial ? "pad_before" : "pad_after", i % spatial, 0);
    return pads;
}

static value spatial_axes(exporter *ex, bool channels_last) {
    static const int64_t axes[] = {1, 2, 3, 4};
    return integers_value(ex, axes + !channels_last, rank_of(ex) - 2);
}

static value padded(exporter *ex, value x, const fxq_literal *pads, double filler) {
    return add_node(ex, "Pad",
                    VALUES(x, sizes_value(ex, pads->ints, pads->count),
                           scalar_value(ex, type_at(arg_of(ex->node, 0))->dtype, filler),
                           spatial_axes(ex, false)));
}

static void add_kernel_shape(exporter *ex) {
    const fxq_tensor *weight = type_at(arg_of(ex->node, 1));
    if (are_constant(weight->shape + 2, weight->rank - 2))
        add_attribute(ex, list_literal("kernel_shape", weight->shape + 2, weight->rank - 2));
}

#define CONV_ATTRIBUTES "strides=$stride, dilations=$dilation, group=$groups"

static value conv(exporter *ex) {
    fxq_literal pads = padding(ex);
    bool fixed = are_constant(pads.ints, pads.count);
    value x = fixed ? arg_value(ex, 0)
                    : zero_padded(ex, arg_of(ex->node, 0), sizes_value(ex, pads.ints, pads.count),
                                  spatial_axes(ex, FLAG_OF(ex->node, "channels_last")));
    x = reordered(ex, layer_input(ex, x), false);
    value y = spell(ex, VALUES(x, layer_weight(ex, false), arg_value(ex, 2)),
                    "Conv(a, b, c, " CONV_ATTRIBUTES ")");
    add_kernel_shape(ex);
    if (fixed)
        add_attribute(ex, pads);
    return reordered(ex, y, true);
}

/* ONNX can extend the result only at its end, and by less than a stride. */
static value conv_transpose(exporter *ex) {
    fxq_literal pads = padding(ex);
    fxq_literal cut = pads;
    fxq_literal extra = {"output_padding", FXQ_LITERAL_INTS, pads.count / 2};
    bool fits = are_constant(pads.ints, pads.count);
    for (int i = 0; fits && i < extra.count; i++) {
        extra.ints[i] = max64(-pads.ints[extra.count + i], 0);
        cut.ints[extra.count + i] += extra.ints[i];
        fits = pads.ints[i] >= 0 && extra.ints[i] < setting(ex, "stride", i, 1);
    }
    value x = reordered(ex, layer_input(ex, arg_value(ex, 0)), false);
    value bias = arg_value(ex, 2);
    value y = spell(ex, VALUES(x, arg_value(ex, 1), fits ? bias : ""),
                    "ConvTranspose(a, b, c, " CONV_ATTRIBUTES ")");
    add_kernel_shape(ex);
    if (fits) {
        add_attribute(ex, cut);
        add_attribute(ex, extra);
        return reordered(ex, y, true);
    }
    for (int i = 0; i < pads.count; i++)
        pads.ints[i] = DIM(ex, SUB, 0, pads.ints[i]);
    y = padded(ex, y, &pads, 0);
    return reordered(ex, *bias ? plus(ex, y, as_column(ex, bias)) : y, true);
}

/* The axes that the window covers whole, if it leaves the others as they are; otherwise none. */
static fxq_literal covered_axes(const exporter *ex) {
    fxq_literal axes = {"axes", FXQ_LITERAL_INTS};
    fxq_literal pads = padding(ex);
    for (int i = 0; i < pads.count / 2; i++) {
        fxq_dim kernel = setting(ex, "kernel", i, 1);
        bool whole = kernel == spatial_sizes(ex, arg_of(ex->node, 0))[i];
        if (pads.ints[i] || pads.ints[pads.count / 2 + i] || setting(ex, "dilation", i, 1) != 1 ||
            !(whole || (kernel == 1 && setting(ex, "stride", i, 1) == 1)))
            return (fxq_literal){0};
        if (whole)
            axes.ints[axes.count++] = 2 + i;
    }
    return axes;
}

/* Runtimes take only constant padding that is narrower than the window. */
static bool pool_takes(const exporter *ex, const fxq_literal *pads) {
    for (int i = 0; i < pads->count; i++)
        if (!fxq_dim_is_constant(pads->ints[i]) ||
            pads->ints[i] >= setting(ex, "kernel", i % (pads->count / 2), 1))
            return false;
    return true;
}

/* Before opset 22, ceil_mode kept a last window that starts in the trailing padding. */
static bool may_drop_a_window(const exporter *ex, const fxq_literal *pads) {
    for (int i = 0; FLAG_OF(ex->node, "ceil_mode") && i < pads->count / 2; i++) {
        int64_t reach = (setting(ex, "kernel", i, 1) - 1) * setting(ex, "dilation", i, 1) + 1;
        if (pads->ints[pads->count / 2 + i] + setting(ex, "stride", i, 1) > reach)
            return true;
    }
    return false;
}

static value pool_node(exporter *ex, const char *op, value x, const fxq_literal *pads) {
    value y = spell(ex, &x, 1,
                    "%s(a, kernel_shape=$kernel, strides=$stride, dilations=$dilation, "
                    "ceil_mode=$ceil_mode)",
                    op);
    if (pads && !failed(ex->ctx)) {
        add_attribute(ex, *pads);
        ex->opset = (int)max64(ex->opset, may_drop_a_window(ex, pads) ? 22 : 0);
    }
    if (FLAG_OF(ex->node, "count_padding"))
        add_attribute(ex, int_literal("count_include_pad", 1));
    return y;
}

static value pool_channels_first(exporter *ex, value x) {
    bool average = fxq_node_is_call(ex->node, "avg_pool");
    const char *op = average ? "AveragePool" : "MaxPool";
    fxq_literal pads = padding(ex);
    fxq_literal axes = covered_axes(ex);
    fxq_literal kernel = literal_of(ex->node, "kernel");
    if (axes.count == kernel.count && ex->numbers == FXQ_F32)
        return add_node(ex, average ? "GlobalAveragePool" : "GlobalMaxPool", &x, 1);
    if (axes.count && !are_constant(kernel.ints, kernel.count))
        return add_node(ex, average ? "ReduceMean" : "ReduceMax",
                        VALUES(x, integers_value(ex, axes.ints, axes.count)));
    if (!are_constant(kernel.ints, kernel.count) || pool_takes(ex, &pads))
        return pool_node(ex, op, x, &pads);
    if (FLAG_OF(ex->node, "ceil_mode"))
        return REFUSED(
            ex, "ONNX has no `ceil_mode` with padding that is free or as wide as the window");
    value y = pool_node(ex, op, padded(ex, x, &pads, average ? 0 : -FLT_MAX), NULL);
    if (!average || FLAG_OF(ex->node, "count_padding"))
        return y;
    value ones = spell(ex, &x, 1, "Expand(1, Shape(a))");
    value share = pool_node(ex, op, padded(ex, ones, &pads, 0), NULL);
    return spell(ex, VALUES(y, share), "Div(a, Max(b, 1e-20))");
}

/* ONNX Runtime's int8 average pool has no dilation, and counts what a last window overhangs. */
static bool must_not_fuse(const exporter *ex) {
    if (!fxq_node_is_call(ex->node, "avg_pool") ||
        !fxq_node_is_call(arg_of(ex->node, 0), "dequantize"))
        return false;
    bool dilated = false;
    for (int i = 0; i < literal_of(ex->node, "kernel").count; i++)
        dilated = dilated || setting(ex, "dilation", i, 1) != 1;
    return dilated || (FLAG_OF(ex->node, "ceil_mode") && FLAG_OF(ex->node, "count_padding"));
}

static value pool(exporter *ex) {
    value x = reordered(ex, arg_value(ex, 0), false);
    if (!must_not_fuse(ex))
        return reordered(ex, pool_channels_first(ex, x), true);
    value negated = pool_channels_first(ex, add_node(ex, "Neg", &x, 1));
    return reordered(ex, add_node(ex, "Neg", &negated, 1), true);
}

/* ONNX counts positions through the whole tensor. */
static value argmax_pool(exporter *ex) {
    fxq_literal pads = padding(ex);
    pool_node(ex, "MaxPool", reordered(ex, arg_value(ex, 0), false), &pads);
    value positions = add_output(ex);
    fxq_dim pixels = product_of(ex, spatial_sizes(ex, arg_of(ex->node, 0)), rank_of(ex) - 2);
    return reordered(ex, add_node(ex, "Mod", VALUES(positions, sizes_value(ex, &pixels, 1))), true);
}

static value filled(exporter *ex, int number, fxq_dim length) {
    return spell(ex, VALUES(sizes_value(ex, &length, 1)), "Expand(%d, a)", number);
}

static value layer_norm(exporter *ex) {
    value weight =
        arg_of(ex->node, 1) ? arg_value(ex, 1) : filled(ex, 1, last_dim(type_at(ex->node)));
    return spell(ex, VALUES(arg_value(ex, 0), weight, arg_value(ex, 2)),
                 "LayerNormalization(a, b, c, epsilon=$eps)");
}

static value rms_norm(exporter *ex) {
    value y =
        spell(ex, VALUES(arg_value(ex, 0)), "Div(a, Sqrt(Add(ReduceMean(Mul(a, a), [-1]), $eps)))");
    y = arg_of(ex->node, 1) ? add_node(ex, "Mul", VALUES(y, arg_value(ex, 1))) : y;
    return plus(ex, y, arg_value(ex, 2));
}

/* Each group is normalized as if it were one channel. */
static value group_norm(exporter *ex) {
    int64_t groups = integer_of(ex->node, "groups");
    value x = arg_value(ex, 0);
    value grouped = spell(ex, &x, 1, "Reshape(a, [0, %lld, -1])", (long long)groups);
    value y = spell(ex, VALUES(grouped, filled(ex, 1, groups), filled(ex, 0, groups), x),
                    "Reshape(InstanceNormalization(a, b, c, epsilon=$eps), Shape(d))");
    if (arg_of(ex->node, 1))
        y = add_node(ex, "Mul", VALUES(y, as_column(ex, arg_value(ex, 1))));
    return arg_of(ex->node, 2) ? plus(ex, y, as_column(ex, arg_value(ex, 2))) : y;
}

const export_row export_layer_ops[] = {
    {"argmax_pool", .write = argmax_pool},
    {"avg_pool", .write = pool},
    {"conv", .write = conv},
    {"conv_transpose", .write = conv_transpose},
    {"group_norm", .write = group_norm},
    {"layer_norm", .write = layer_norm},
    {"linear", .write = linear},
    {"max_pool", .write = pool},
    {"rms_norm", .write = rms_norm},
    {0},
};
