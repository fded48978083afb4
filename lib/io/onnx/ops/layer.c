/* Matrix products, convolutions, pools and normalizations. */
#include "io/onnx/ops/tables.h"

static fxq_node *flip(importer *im, fxq_node *matrix) {
    return emit(im, "transpose", ARGS(matrix), WITH(list_literal("perm", (fxq_dim[]){1, 0}, 2)));
}

static fxq_node *times(importer *im, fxq_node *x, float factor) {
    return factor == 1 || !x ? x : EMIT(im, "mul", x, emit_scalar(im, type_at(x)->dtype, factor));
}

/* A vector is a row on the left and a column on the right, and that axis is dropped again. */
static fxq_node *matmul(importer *im) {
    fxq_node *a = input(im, 0);
    fxq_node *b = input(im, 1);
    bool row = type_at(a)->rank == 1;
    bool column = type_at(b)->rank == 1;
    a = row ? emit_reshape(im, a, (fxq_dim[]){1, type_at(a)->shape[0]}, 2) : a;
    b = column ? emit_reshape(im, b, (fxq_dim[]){type_at(b)->shape[0], 1}, 2) : b;
    fxq_node *y = EMIT(im, "matmul", a, b);
    return y ? emit_squeeze(im, y, (unsigned)(row + 2 * column) << (type_at(y)->rank - 2)) : NULL;
}

static fxq_node *gemm(importer *im) {
    fxq_node *a = input(im, 0);
    fxq_node *b = input(im, 1);
    fxq_node *c = times(im, optional_input(im, 2), float_attribute(im, "beta", 1));
    float alpha = float_attribute(im, "alpha", 1);
    bool flipped = int_attribute(im, "transB", 0);
    a = int_attribute(im, "transA", 0) ? flip(im, a) : a;
    if (!flipped || !type_at(b)->data) {
        fxq_node *y = times(im, EMIT(im, "matmul", a, flipped ? flip(im, b) : b), alpha);
        return c ? EMIT(im, "add", y, c) : y;
    }
    bool is_bias =
        alpha == 1 && type_at(c)->rank == 1 && type_at(c)->shape[0] == type_at(b)->shape[0];
    fxq_node *y = times(im, EMIT(im, "linear", a, b, is_bias ? c : NULL), alpha);
    return c && !is_bias ? EMIT(im, "add", y, c) : y;
}

/* The padding that makes each output size the input's divided by the stride, rounded up. */
static sizes same_padding(importer *im, const fxq_tensor *x, sizes kernel, sizes stride,
                          sizes dilation, bool extra_first) {
    int spatial = x->rank - 2;
    sizes pads = {2 * spatial};
    for (int i = 0; i < spatial; i++) {
        fxq_dim step = stride.count ? stride.at[i] : 1;
        fxq_dim last = DIM(im, SUB, x->shape[2 + i], 1);
        fxq_dim reach =
            DIM(im, MUL, DIM(im, SUB, kernel.at[i], 1), dilation.count ? dilation.at[i] : 1);
        fxq_dim needed = DIM(im, ADD, DIM(im, MUL, DIM(im, FLOOR_DIV, last, step), step), reach);
        /* Without a max() where none is needed, the padding cancels out of the result's size. */
        bool never_negative = fxq_dim_is_constant(reach) && reach >= step - 1;
        fxq_dim total = reach == 0 ? 0 : DIM(im, SUB, needed, last);
        total = never_negative ? total : DIM(im, MAX, total, 0);
        pads.at[i] = DIM(im, FLOOR_DIV, DIM(im, ADD, total, extra_first), 2);
        pads.at[spatial + i] = DIM(im, SUB, total, pads.at[i]);
    }
    return pads;
}

/* An empty list stands for the default in every place. */
static fxq_literal unless_all(const char *name, const fxq_dim *values, int count,
                              fxq_dim fallback) {
    for (int i = 0; i < count; i++)
        if (values[i] != fallback)
            return list_literal(name, values, count);
    return list_literal(name, values, 0);
}

enum { WINDOW_LITERALS = 4 };

static void read_window(importer *im, const fxq_tensor *x, sizes kernel, fxq_literal *literals) {
    sizes stride = list_argument(im, "strides", -1);
    sizes dilation = list_argument(im, "dilations", -1);
    sizes pads = list_argument(im, "pads", -1);
    const char *automatic = word_attribute(im, "auto_pad", "NOTSET");
    bool lower = strcmp(automatic, "SAME_LOWER") == 0;
    if (x->rank > 2 && (lower || strcmp(automatic, "SAME_UPPER") == 0))
        pads = same_padding(im, x, kernel, stride, dilation, lower);
    else if (strcmp(automatic, "VALID") == 0)
        pads.count = 0;
    else if (strcmp(automatic, "NOTSET") != 0)
        error_set(im->ctx, FXQ_ERROR_INVALID, "`auto_pad` cannot be '%s' here", automatic);
    int half = pads.count / 2;
    literals[0] = unless_all("stride", stride.at, stride.count, 1);
    literals[1] = unless_all("dilation", dilation.at, dilation.count, 1);
    literals[2] = unless_all("pad_before", pads.at, half, 0);
    literals[3] = unless_all("pad_after", pads.at + half, pads.count - half, 0);
}

static sizes spatial_sizes(const fxq_tensor *t) {
    sizes spatial = {0};
    for (int axis = 2; axis < t->rank; axis++)
        spatial.at[spatial.count++] = t->shape[axis];
    return spatial;
}

static fxq_node *conv(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *weight = input(im, 1);
    fxq_literal literals[] = {[WINDOW_LITERALS] =
                                  int_literal("groups", int_attribute(im, "group", 1))};
    read_window(im, type_at(x), spatial_sizes(type_at(weight)), literals);
    return emit(im, "conv", ARGS(x, weight, optional_input(im, 2)), literals,
                (int)COUNT_OF(literals));
}

static fxq_node *pool(importer *im) {
    fxq_node *x = input(im, 0);
    sizes kernel = list_argument(im, "kernel_shape", -1);
    bool counts_padding = int_attribute(im, "count_include_pad", 0);
    fxq_literal literals[] = {
        [WINDOW_LITERALS] = list_literal("kernel", kernel.at, kernel.count),
        int_literal("ceil_mode", int_attribute(im, "ceil_mode", 0)),
        int_literal("count_padding", true),
    };
    read_window(im, type_at(x), kernel, literals);
    return emit(im, im->row->target, ARGS(x), literals, (int)COUNT_OF(literals) - !counts_padding);
}

static fxq_node *global_pool(importer *im) {
    fxq_node *x = input(im, 0);
    sizes kernel = spatial_sizes(type_at(x));
    return emit(im, im->row->target, ARGS(x),
                WITH(list_literal("kernel", kernel.at, kernel.count)));
}

static fxq_literal epsilon(importer *im) {
    return float_literal("eps", float_attribute(im, "epsilon", 1e-5F));
}

static fxq_node *batch_norm(importer *im) {
    if (int_attribute(im, "training_mode", 0) || !int_attribute(im, "spatial", 1) ||
        (im->node->n_outputs > 1 && *im->node->outputs[1]))
        return UNSUPPORTED(im, "expected inference mode, with one value for each channel");
    fxq_node *args[5];
    for (int i = 0; i < (int)COUNT_OF(args); i++)
        args[i] = input(im, i);
    return emit(im, "batch_norm", args, (int)COUNT_OF(args), WITH(epsilon(im)));
}

/* ONNX lets it span several axes, and lets the weight and the bias broadcast. */
static fxq_node *layer_norm(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *weight = input(im, 1);
    fxq_node *bias = optional_input(im, 2);
    const fxq_tensor *type = type_at(x);
    int axis = axis_of(im, int_attribute(im, "axis", -1), type->rank);
    fxq_tensor vector = {type->dtype, 1, {type->shape[axis]}};
    if (axis == type->rank - 1 && same_type(type_at(weight), &vector) &&
        (!bias || same_type(type_at(bias), &vector)))
        return emit(im, "layer_norm", ARGS(x, weight, bias), WITH(epsilon(im)));
    fxq_node *normal =
        emit(im, "layer_norm", ARGS(emit_merge_from(im, x, axis)), WITH(epsilon(im)));
    fxq_node *scaled = EMIT(im, "mul", emit_reshape(im, normal, type->shape, type->rank), weight);
    return bias ? EMIT(im, "add", scaled, bias) : scaled;
}

const onnx_op onnx_layer_ops[] = {
    {"AveragePool", pool, "avg_pool"},
    {"BatchNormalization", batch_norm, .ignored = " momentum "},
    {"Conv", conv, .ignored = " kernel_shape "},
    {"Gemm", gemm},
    {"GlobalAveragePool", global_pool, "avg_pool"},
    {"GlobalMaxPool", global_pool, "max_pool"},
    {"LayerNormalization", layer_norm, .ignored = " stash_type "},
    {"MatMul", matmul},
    {"MaxPool", pool, "max_pool", " storage_order "},
    {0},
};
