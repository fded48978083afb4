/* Matrix products and attention. */
#include "io/pt2/aten/ops.h"

/* Decomposition spells a linear layer as a product with its transposed weight. */
static fxq_node *weight_behind(const fxq_node *matrix) {
    bool is_flipped = fxq_node_is_call(matrix, "transpose") && type_at(matrix)->rank == 2;
    fxq_node *source = is_flipped ? fxq_node_arg(matrix, 0) : NULL;
    return source && (type_at(source)->data || fxq_node_is_call(source, "dequantize") ||
                      fxq_node_is_call(source, "dequantize_blocks"))
               ? source
               : NULL;
}

fxq_node *matrix_product(aten *a, fxq_node *x, fxq_node *y) {
    if (weight_behind(y))
        return EMIT(a, "linear", x, weight_behind(y));
    bool row = type_at(x)->rank == 1;
    bool column = type_at(y)->rank == 1;
    x = row ? COMPOSE(a, unsqueeze, x, 0) : x;
    fxq_node *z = EMIT(a, "matmul", x, column ? COMPOSE(a, unsqueeze, y, 1) : y);
    return z ? emit_squeeze(a, z, (unsigned)(row + 2 * column) << (type_at(z)->rank - 2)) : NULL;
}

static fxq_node *matmul(aten *a) {
    fxq_node *x = single_at(a, 0);
    return matrix_product(a, x, single_at(a, 1));
}

static fxq_node *affine(aten *a, fxq_node *x, fxq_node *weight, fxq_node *bias) {
    bool is_vector =
        type_at(bias)->rank == 1 && type_at(bias)->shape[0] == type_at(weight)->shape[0];
    fxq_node *y = EMIT(a, "linear", x, weight, is_vector ? bias : NULL);
    return bias && !is_vector ? EMIT(a, "add", y, bias) : y;
}

static fxq_node *linear(aten *a) {
    fxq_node *x = single_at(a, 0);
    fxq_node *weight = single_at(a, 1);
    if (type_at(weight)->rank == 1 && !is_given(named(a, "bias")))
        return matrix_product(a, x, weight);
    return affine(a, x, weight, single(a, named(a, "bias")));
}

static fxq_node *times(aten *a, fxq_node *x, double factor) {
    return factor == 1 ? x : EMIT(a, "mul", x, emit_scalar(a, FXQ_F32, factor));
}

/* With a `beta` of 0, not even a NaN of the addend shows. */
static fxq_node *addmm(aten *a) {
    double alpha = real_argument(a, "alpha", 1);
    double beta = real_argument(a, "beta", 1);
    fxq_node *x = single_at(a, 1);
    fxq_node *y = single_at(a, 2);
    fxq_node *addend = times(a, single_at(a, 0), beta);
    if (weight_behind(y) && alpha == 1 && beta != 0)
        return affine(a, x, weight_behind(y), addend);
    fxq_node *z = times(a, matrix_product(a, x, y), alpha);
    return beta == 0 ? z : EMIT(a, "add", z, addend);
}

static fxq_node *einsum(aten *a) {
    const aten_value *list = list_at(a, 1);
    fxq_dtype dtype = dtypes[result_dtype(a)].is_float ? FXQ_F32 : result_dtype(a);
    fxq_node **operands = ARENA_NEW(&a->arena, fxq_node *, list->count + 1);
    for (int i = 0; operands && i < list->count; i++)
        operands[i] = aten_node(a, &list->items[i], dtype);
    const char *equation = text_argument(a, "equation", "");
    return failed(a->ctx) ? NULL : COMPOSE(a, einsum, equation, operands, list->count);
}

/* An equation that only reorders the axes of one tensor gives a view. */
static sharing if_alone(aten *a) {
    return list_at(a, 1)->count == 1 ? MAY_SHARE : COPIES;
}

static const aten_view rearranged = {NULL, if_alone};

static fxq_node *bilinear(aten *a) {
    fxq_node *x = single_at(a, 0);
    fxq_node *y = single_at(a, 1);
    fxq_node *z = COMPOSE(a, einsum, "...i,oij,...j->...o", ARGS(x, single_at(a, 2), y));
    fxq_node *bias = single(a, named(a, "bias"));
    return bias ? EMIT(a, "add", z, bias) : z;
}

static fxq_node *outer(aten *a) {
    fxq_node *column = COMPOSE(a, unsqueeze, promoted(a, 0), 1);
    return EMIT(a, "mul", column, promoted(a, 1));
}

/* Gives [batch, heads, tokens, size], with the leading axes broadcast to the result's, or kept at 1
 * if `may_stay_unit`. A head of a key or value may serve several of the query's. */
static fxq_node *by_heads(aten *a, fxq_node *x, bool may_stay_unit) {
    fxq_tensor full = *result_type(a);
    int heads = full.rank - 3;
    while (type_at(x)->rank < max64(full.rank, 2) && !failed(a->ctx))
        x = COMPOSE(a, unsqueeze, x, 0);
    if (failed(a->ctx) || full.rank < 2 || type_at(x)->rank != full.rank)
        return INVALID(a, "expected the arguments to broadcast to the result");
    const fxq_tensor *type = type_at(x);
    memcpy(&full.shape[heads + 1], &type->shape[heads + 1], 2 * sizeof *full.shape);
    if (heads >= 0 && int_argument(a, "enable_gqa", false) && !may_stay_unit)
        x = COMPOSE(a, repeat, x, heads, DIM(a, FLOOR_DIV, full.shape[heads], type->shape[heads]),
                    true);
    if (!may_stay_unit || full.rank > 4)
        x = expanded_like(a, x, &full);
    while (type_at(x)->rank < 4 && !failed(a->ctx))
        x = COMPOSE(a, unsqueeze, x, 0);
    type = type_at(x);
    const fxq_dim *last = type->shape + max64(type->rank - 3, 0);
    fxq_dim shape[] = {product_of(a, type->shape, type->rank - 3), last[0], last[1], last[2]};
    return emit_reshape(a, x, shape, 4);
}

static fxq_node *hidden_unless(aten *a, fxq_node *visible, fxq_node *bias) {
    bias = bias ? bias : emit_scalar(a, FXQ_F32, 0);
    return EMIT(a, "where", visible, bias, emit_scalar(a, FXQ_F32, -INFINITY));
}

static fxq_node *attention(aten *a) {
    if (real_argument(a, "dropout_p", 0) != 0)
        return UNSUPPORTED(a, "expected no dropout; call eval() on the model before exporting it");
    named(a, "enable_gqa");
    fxq_node *q = by_heads(a, single_at(a, 0), false);
    fxq_node *k = by_heads(a, single_at(a, 1), false);
    fxq_node *v = by_heads(a, single_at(a, 2), false);
    fxq_node *given = node_of(a, named(a, "attn_mask"));
    fxq_node *mask = type_at(given)->dtype == FXQ_BOOL ? hidden_unless(a, given, NULL)
                                                       : emit_cast(a, given, FXQ_F32);
    mask = mask ? by_heads(a, mask, true) : NULL;
    if (int_argument(a, "is_causal", false)) {
        fxq_node *keys = COMPOSE(a, iota, type_at(k)->shape[2], 0);
        fxq_node *queries = COMPOSE(a, iota, type_at(q)->shape[2], 1);
        mask = hidden_unless(a, EMIT(a, "less_equal", keys, queries), mask);
    }
    fxq_node *scale = is_given(named(a, "scale"))
                          ? evaluate_formula(a, "scale", FXQ_F32)
                          : EMIT(a, "reciprocal",
                                 EMIT(a, "sqrt", COMPOSE(a, size, type_at(q)->shape[3], FXQ_F32)));
    return as_result(a, emit(a, "attention", ARGS(q, k, v, scale, mask),
                             WITH(int_literal("masked_to_zero", given != NULL))));
}

/* clang-format off */
const aten_op aten_product_ops[] = {
    {"matmul mm bmm mv dot", matmul},
    {"linear", linear},
    {"addmm baddbmm addmv", addmm},
    {"einsum", einsum, NULL, " path ", &rearranged},
    {"outer", outer},
    {"bilinear", bilinear},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention},
    {0},
};
/* clang-format on */
