/* Matrix products and normalizations. */
#include "io/onnx/ops/tables.h"

#include <math.h>

static fxq_node *flip(importer *im, fxq_node *matrix) {
    return COMPOSE(im, transpose, matrix, LIST(1, 0));
}

static fxq_node *times(importer *im, fxq_node *x, float factor) {
    return factor == 1 || !x ? x : COMPOSE(im, with, "mul", x, factor);
}

/* A vector is a row on the left and a column on the right, and that axis is dropped again. */
static fxq_node *product(importer *im, fxq_node *a, fxq_node *b) {
    bool row = type_at(a)->rank == 1;
    bool column = type_at(b)->rank == 1;
    a = row ? emit_reshape(im, a, (fxq_dim[]){1, type_at(a)->shape[0]}, 2) : a;
    b = column ? emit_reshape(im, b, (fxq_dim[]){type_at(b)->shape[0], 1}, 2) : b;
    fxq_node *y = COMPOSE(im, matmul, a, b);
    return y ? emit_squeeze(im, y, (unsigned)(row + 2 * column) << (type_at(y)->rank - 2)) : NULL;
}

static fxq_node *matmul(importer *im) {
    fxq_node *a = input(im, 0);
    return product(im, a, input(im, 1));
}

/* With a `beta` of 0, not even a NaN of C shows. From opset 29, A may have any rank. */
static fxq_node *gemm(importer *im) {
    fxq_node *a = input(im, 0);
    fxq_node *b = input(im, 1);
    float beta = float_attribute(im, "beta", 1);
    fxq_node *c = beta == 0 ? NULL : times(im, optional_input(im, 2), beta);
    float alpha = float_attribute(im, "alpha", 1);
    bool flipped = int_attribute(im, "transB", 0);
    int rank = type_at(a)->rank;
    a = int_attribute(im, "transA", 0) && rank > 1 ? COMPOSE(im, swap, a, rank - 2, rank - 1) : a;
    bool whole = !dtypes[type_at(a)->dtype].is_float;
    if (whole && (alpha != floorf(alpha) || beta != floorf(beta)))
        return UNSUPPORTED(im,
                           "expected `alpha` and `beta` to be whole numbers, as the elements are");
    const fxq_node *stored = fxq_node_is_call(b, "dequantize") ? fxq_node_arg(b, 0) : b;
    if (!flipped || !type_at(stored)->data || whole) {
        fxq_node *y = times(im, product(im, a, flipped ? flip(im, b) : b), alpha);
        return c ? EMIT(im, "add", y, c) : y;
    }
    bool is_bias =
        alpha == 1 && type_at(c)->rank == 1 && type_at(c)->shape[0] == type_at(b)->shape[0];
    fxq_node *y = times(im, EMIT(im, "linear", a, b, is_bias ? c : NULL), alpha);
    return c && !is_bias ? EMIT(im, "add", y, c) : y;
}

static fxq_node *einsum(importer *im) {
    int count = (int)im->node->n_inputs;
    fxq_node **operands = ARENA_NEW(&im->arena, fxq_node *, count);
    for (int i = 0; operands && i < count; i++)
        operands[i] = input(im, i);
    return COMPOSE(im, einsum, word_attribute(im, "equation", ""), operands, count);
}

static fxq_node *determinant(importer *im) {
    return EMIT(im, "det", input(im, 0));
}

static fxq_literal epsilon(importer *im) {
    return float_literal("eps", float_attribute(im, "epsilon", 1e-5F));
}

static fxq_node *centred(importer *im, fxq_node *x, unsigned axes) {
    return EMIT(im, "sub", x, COMPOSE(im, reduce, "mean", x, axes));
}

static fxq_node *variance(importer *im, fxq_node *x, unsigned axes) {
    fxq_node *deviation = centred(im, x, axes);
    return COMPOSE(im, reduce, "mean", EMIT(im, "mul", deviation, deviation), axes);
}

/* In training mode the statistics are the batch's own, and the running ones move towards them. */
static void use_batch_statistics(importer *im, fxq_node *x, fxq_node *statistics[2]) {
    unsigned others = ~2U;
    float momentum = float_attribute(im, "momentum", 0.9F);
    for (int i = 0; i < 2; i++) {
        fxq_node *past = COMPOSE(im, with, "mul", statistics[i], momentum);
        statistics[i] = emit_squeeze(
            im, i ? variance(im, x, others) : COMPOSE(im, reduce, "mean", x, others), others);
        define_output(im, (size_t)i + 1,
                      EMIT(im, "add", past, COMPOSE(im, with, "mul", statistics[i], 1 - momentum)));
    }
}

/* Unless it is `spatial`, each element of a sample is a channel. */
static fxq_node *batch_norm(importer *im) {
    bool training = int_attribute(im, "training_mode", 0);
    bool spatial = int_attribute(im, "spatial", 1);
    const fxq_tensor *type = type_at(input(im, 0));
    if (!training && wants_output(im, 1))
        return UNSUPPORTED(im, "expected `training_mode`, since statistics are asked for");
    fxq_node *args[5];
    for (int i = 0; i < (int)COUNT_OF(args); i++)
        args[i] = spatial ? input(im, i) : emit_merge_from(im, input(im, i), i == 0);
    args[0] = type->rank == 1 ? COMPOSE(im, unsqueeze, args[0], 1) : args[0];
    if (training)
        use_batch_statistics(im, args[0], args + 3);
    fxq_node *y = emit(im, "batch_norm", args, (int)COUNT_OF(args), WITH(epsilon(im)));
    return emit_reshape(im, y, type->shape, type->rank);
}

static void define_row_statistics(importer *im, fxq_node *x, unsigned axes) {
    x = emit_cast(im, x, onnx_dtype(im, int_attribute(im, "stash_type", 1)));
    fxq_dtype half = im->half;
    im->half = FXQ_F32;
    define_output(im, 1, COMPOSE(im, reduce, "mean", x, axes));
    fxq_node *padded = COMPOSE(im, with, "add", variance(im, x, axes), epsilon(im).real);
    define_output(im, 2, EMIT(im, "reciprocal", EMIT(im, "sqrt", padded)));
    im->half = half;
}

/* ONNX lets it span several axes, and lets the weight and the bias broadcast. */
static fxq_node *row_norm(importer *im) {
    const char *op = im->row->target;
    fxq_node *x = input(im, 0);
    fxq_node *weight = input(im, 1);
    fxq_node *bias = optional_input(im, 2);
    const fxq_tensor *type = type_at(x);
    int axis = axis_of(im, int_attribute(im, "axis", -1), type->rank);
    fxq_tensor vector = {type->dtype, 1, {type->shape[axis]}};
    if (wants_output(im, 1) || wants_output(im, 2))
        define_row_statistics(im, x, ~0U << axis);
    im->half = type_at(weight)->dtype == FXQ_F32 ? declared_dtype(im, 1) : im->half;
    if (axis == type->rank - 1 && same_type(type_at(weight), &vector) &&
        (!bias || same_type(type_at(bias), &vector)))
        return emit(im, op, ARGS(x, weight, bias), WITH(epsilon(im)));
    fxq_node *normal = emit(im, op, ARGS(emit_merge_from(im, x, axis)), WITH(epsilon(im)));
    normal =
        emit_cast(im, emit_reshape(im, normal, type->shape, type->rank), type_at(weight)->dtype);
    fxq_node *scaled = EMIT(im, "mul", normal, weight);
    return bias ? EMIT(im, "add", scaled, bias) : scaled;
}

/* ONNX Runtime's name for RMSNormalization, which it puts in the standard domain. */
static fxq_node *simplified_norm(importer *im) {
    return wants_output(im, 1) ? UNSUPPORTED(im, "the output `inv_std_var` is not supported")
                               : row_norm(im);
}

/* Before opset 21, a group has one weight and one bias. */
static fxq_node *group_norm(importer *im) {
    fxq_node *args[3] = {input(im, 0)};
    fxq_dim channels = type_at(args[0])->shape[1];
    fxq_dim groups = int_attribute(im, "num_groups", channels);
    for (int i = 1; i < 3; i++) {
        args[i] = input(im, i);
        if (im->opset < 21 && groups != channels && type_at(args[i])->shape[0] == groups)
            args[i] = COMPOSE(im, repeat, args[i], 0, DIM(im, FLOOR_DIV, channels, groups), true);
    }
    return emit(im, "group_norm", args, 3, WITH(int_literal("groups", groups), epsilon(im)));
}

static fxq_node *mean_variance_norm(importer *im) {
    fxq_node *x = input(im, 0);
    int rank = type_at(x)->rank;
    unsigned axes = attribute(im, "axes") ? axis_set(im, axes_or_all(im, rank), rank) : 1 | 4 | 8;
    fxq_node *spread = COMPOSE(im, with, "add", EMIT(im, "sqrt", variance(im, x, axes)),
                               float_attribute(im, "epsilon", 1e-9F));
    return EMIT(im, "div", centred(im, x, axes), spread);
}

static fxq_node *lp_norm(importer *im) {
    fxq_node *x = input(im, 0);
    unsigned axis = 1U << axis_of(im, int_attribute(im, "axis", -1), type_at(x)->rank);
    int64_t p = int_attribute(im, "p", 2);
    if (p != 1 && p != 2)
        return INVALID(im, "expected `p` to be 1 or 2");
    fxq_node *norm =
        COMPOSE(im, reduce, "sum", p == 1 ? EMIT(im, "abs", x) : EMIT(im, "mul", x, x), axis);
    norm = p == 1 ? norm : EMIT(im, "sqrt", norm);
    return EMIT(im, "div", x, COMPOSE(im, fill, COMPOSE(im, with, "equal", norm, 0), 1, norm));
}

/* The mean square over neighbouring channels is a pool, with the channels as a spatial axis. */
static fxq_node *local_response_norm(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    fxq_dim size = max64(int_attribute(im, "size", 0), 0);
    fxq_node *squares = emit_reshape(
        im, EMIT(im, "mul", x, x),
        LIST(type->shape[0], 1, type->shape[1], product_of(im, type->shape + 2, type->rank - 2)));
    fxq_node *mean = emit(im, "avg_pool", ARGS(squares),
                          WITH(list_literal("kernel", LIST(size, 1)),
                               list_literal("pad_before", LIST((size - 1) / 2, 0)),
                               list_literal("pad_after", LIST(size / 2, 0)),
                               int_literal("count_padding", true)));
    mean = times(im, emit_reshape(im, mean, type->shape, type->rank),
                 float_attribute(im, "alpha", 1e-4F));
    fxq_node *base = COMPOSE(im, with, "add", mean, float_attribute(im, "bias", 1));
    return EMIT(im, "div", x, COMPOSE(im, with, "pow", base, float_attribute(im, "beta", 0.75F)));
}

const onnx_op onnx_layer_ops[] = {
    {"BatchNormalization", batch_norm, .ignored = " momentum "},
    {"Det", determinant},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GroupNormalization", group_norm, .ignored = " stash_type "},
    {"InstanceNormalization", group_norm},
    {"LayerNormalization", row_norm, "layer_norm", " stash_type "},
    {"LpNormalization", lp_norm},
    {"LRN", local_response_norm},
    {"MatMul", matmul},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"RMSNormalization", row_norm, "rms_norm", " stash_type "},
    {"SimplifiedLayerNormalization", simplified_norm, "rms_norm", " stash_type "},
    {0},
};
