/* The quantized_decomposed operators, which PyTorch's own quantization leaves in a graph. Their
 * first three arguments are a tensor, its scales and its zero points. */
#include "io/pt2/aten/ops.h"

#include <float.h>

static int64_t code_bound(aten *a, const char *name) {
    const aten_value *value = named(a, name);
    const fxq_tensor *known = value->tensor ? type_at(node_of(a, value)) : NULL;
    return known && known->data && tensor_count(known) == 1 ? element_integer(known, 0)
                                                            : int_argument(a, name, 0);
}

/* The shape in which our ops take the parameters of `x`. A group is a row of its own. */
static fxq_tensor parameter_shape(aten *a, const fxq_node *x, int axis) {
    const char *kind = a->frame->row->detail;
    fxq_tensor shape = *type_at(x);
    if (strcmp(kind, "tensor") == 0)
        return (fxq_tensor){0};
    if (strcmp(kind, "channel") == 0)
        return (fxq_tensor){.rank = 1, .shape = {shape.shape[axis]}};
    shape.shape[max64(shape.rank - 1, 0)] = 1;
    return shape;
}

static fxq_node *parameter(aten *a, int position, fxq_dtype dtype, const fxq_tensor *shape) {
    const aten_value *value = positional(a, position);
    fxq_node *given = is_given(value) ? aten_node(a, value, dtype)
                                      : expanded_like(a, emit_scalar(a, dtype, 0), shape);
    return fxq_node_fold(shaped_like(a, fxq_node_fold(given), shape));
}

static fxq_node *apply(aten *a, const char *op, fxq_node *x, fxq_dtype codes) {
    const fxq_tensor *whole = type_at(x);
    if (strcmp(a->frame->row->detail, "group") == 0) {
        fxq_dim size = DIM(a, MIN, int_argument(a, "group_size", 128), whole->shape[1]);
        fxq_dim rows = DIM(a, FLOOR_DIV, product_of(a, whole->shape, whole->rank), size);
        x = emit_reshape(a, x, (fxq_dim[]){rows, size}, 2);
    }
    int axis = axis_argument(a, "axis", 0, x);
    fxq_tensor shape = parameter_shape(a, x, axis);
    fxq_node *scale = parameter(a, 1, FXQ_F32, &shape);
    fxq_node *y =
        emit(a, op, ARGS(x, scale, parameter(a, 2, FXQ_S32, &shape)),
             WITH(int_literal("axis", axis), int_literal("qmin", code_bound(a, "quant_min")),
                  int_literal("qmax", code_bound(a, "quant_max")),
                  word_literal("dtype", dtype_names[codes])));
    return shaped_like(a, y, whole);
}

static fxq_node *quantize(aten *a) {
    return apply(a, "quantize", single_at(a, 0), result_dtype(a));
}

static fxq_node *dequantize(aten *a) {
    return apply(a, "dequantize", operand(a, 0), type_at(operand(a, 0))->dtype);
}

static fxq_node *fake_quantize(aten *a) {
    fxq_dtype dtype = code_bound(a, "quant_min") >= 0 && code_bound(a, "quant_max") <= 255 ? FXQ_U8
                      : code_bound(a, "quant_min") >= -128 && code_bound(a, "quant_max") <= 127
                          ? FXQ_S8
                          : FXQ_S32;
    return apply(a, "dequantize", apply(a, "quantize", single_at(a, 0), dtype), dtype);
}

static fxq_node *choose(aten *a, fxq_node *x, int axis, fxq_dim qmin, fxq_dim qmax, double eps) {
    const char *dtype = qmin >= 0 && qmax <= 255      ? "u8"
                        : qmin >= -128 && qmax <= 127 ? "s8"
                                                      : "s32";
    fxq_node *pair =
        emit(a, "choose_qparams", ARGS(x),
             WITH(int_literal("axis", axis), int_literal("qmin", qmin), int_literal("qmax", qmax),
                  word_literal("dtype", dtype), word_literal("method", a->frame->row->detail),
                  float_literal("eps", eps)));
    give(a, 1, as_result(a, COMPOSE(a, item, pair, 1)));
    return as_result(a, COMPOSE(a, item, pair, 0));
}

static fxq_node *choose_for_tensor(aten *a) {
    return choose(a, single_at(a, 0), 0, code_bound(a, "quant_min"), code_bound(a, "quant_max"),
                  real_argument(a, "eps", FLT_EPSILON));
}

static fxq_node *choose_for_tokens(aten *a) {
    fxq_node *x = single_at(a, 0);
    bool symmetric = strcmp(a->frame->row->detail, "symmetric") == 0;
    return choose(a, x, type_at(x)->rank - 1, symmetric ? -127 : -128, 127,
                  symmetric ? 1e-5 / 127 : FLT_EPSILON);
}

#define RESULT_DTYPE " out_dtype output_dtype "

/* clang-format off */
const aten_op aten_quantized_ops[] = {
    {"quantize_per_tensor", quantize, "tensor"},
    {"quantize_per_channel", quantize, "channel"},
    {"quantize_per_token", quantize, "token"},
    {"quantize_per_channel_group", quantize, "group"},
    {"dequantize_per_tensor", dequantize, "tensor", RESULT_DTYPE},
    {"dequantize_per_channel", dequantize, "channel", RESULT_DTYPE},
    {"dequantize_per_token", dequantize, "token", RESULT_DTYPE},
    {"dequantize_per_channel_group", dequantize, "group", RESULT_DTYPE},
    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask", fake_quantize,
     "tensor"},
    {"fake_quant_per_channel fake_quantize_per_channel_affine "
     "fake_quantize_per_channel_affine_cachemask", fake_quantize, "channel"},
    {"choose_qparams", choose_for_tensor, "affine"},
    {"choose_qparams_symmetric", choose_for_tensor, "symmetric"},
    {"choose_qparams_per_token", choose_for_tokens, "symmetric"},
    {"choose_qparams_per_token_asymmetric", choose_for_tokens, "affine"},
    {0},
};
/* clang-format on */
