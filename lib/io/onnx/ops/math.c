/* Elementwise operators. */
#include "io/onnx/ops/tables.h"

#include <float.h>
#include <math.h>

static fxq_node *unary(importer *im) {
    return EMIT(im, im->row->target, input(im, 0));
}

static fxq_node *variadic(importer *im) {
    fxq_node *result = input(im, 0);
    for (int i = 1; (size_t)i < im->node->n_inputs; i++)
        result = EMIT(im, im->row->target, result, input(im, i));
    return result;
}

static fxq_node *binary(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, im->row->target, x, input(im, 1));
}

static fxq_node *swapped(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, im->row->target, input(im, 1), x);
}

/* The exponent may have another type; a fractional one needs a float base. */
static fxq_node *power(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *y = input(im, 1);
    fxq_dtype dtype = type_at(x)->dtype;
    fxq_dtype common = dtypes[dtype].is_float || dtype == type_at(y)->dtype ? dtype
                       : dtypes[type_at(y)->dtype].is_float                 ? FXQ_F64
                                                                            : FXQ_S64;
    x = emit_cast(im, x, common);
    return emit_cast(im, EMIT(im, "pow", x, emit_cast(im, y, common)), dtype);
}

static fxq_node *modulo(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, int_attribute(im, "fmod", 0) ? "fmod" : "mod", x, input(im, 1));
}

static fxq_node *bitcast(importer *im) {
    fxq_dtype to = onnx_dtype(im, int_attribute(im, "to", 0));
    fxq_dtype from = declared_dtype(im, 0);
    fxq_node *x = input(im, 0);
    /* Going back to the half that was widened keeps the payload of a NaN. */
    bool was_widened = fxq_node_is_call(x, "cast") && type_at(fxq_node_arg(x, 0))->dtype == from;
    x = was_widened ? fxq_node_arg(x, 0) : emit_cast(im, x, from);
    im->half = FXQ_F32;
    if (to == FXQ_BOOL && dtypes[from].size == 1)
        return emit_cast(im, x, to);
    return emit(im, "bitcast", ARGS(x), WITH(word_literal("dtype", dtype_names[to])));
}

static fxq_node *cast(importer *im) {
    im->half = FXQ_F32;
    return emit_conversion(im, input(im, 0), onnx_dtype(im, int_attribute(im, "to", 0)));
}

static fxq_node *cast_like(importer *im) {
    fxq_node *x = input(im, 0);
    im->half = FXQ_F32;
    return emit_conversion(im, x, declared_dtype(im, 1));
}

static fxq_node *leaky_relu(importer *im) {
    return emit(im, "leaky_relu", ARGS(input(im, 0)),
                WITH(float_literal("alpha", float_attribute(im, "alpha", 0.01F))));
}

static fxq_node *prelu(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *positive = EMIT(im, "relu", x);
    fxq_node *negative = dtypes[type_at(x)->dtype].is_float
                             ? emit(im, "clamp", ARGS(x), WITH(float_literal("max", 0)))
                             : COMPOSE(im, with, "minimum", x, 0);
    return EMIT(im, "add", positive, EMIT(im, "mul", negative, input(im, 1)));
}

static fxq_node *hard_sigmoid(importer *im) {
    return emit(im, "hardsigmoid", ARGS(input(im, 0)),
                WITH(float_literal("alpha", float_attribute(im, "alpha", 0.2F)),
                     float_literal("beta", float_attribute(im, "beta", 0.5F))));
}

static fxq_node *clip(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *low_input = optional_input(im, 1);
    fxq_node *high_input = optional_input(im, 2);
    /* A bound that is left out is the type's finite extreme. */
    double high = im->half == FXQ_F16 ? 65504 : FLT_MAX;
    double low = -high;
    bool low_known = scalar_argument(im, "min", 1, &low) || !low_input;
    bool high_known = scalar_argument(im, "max", 2, &high) || !high_input;
    if (low_known && high_known && (type_at(x)->dtype == FXQ_F32 || im->node->n_attributes))
        return emit(im, "clamp", ARGS(x),
                    WITH(float_literal("min", low), float_literal("max", high)));
    if (type_at(x)->dtype == FXQ_F32) {
        low_input = low_input ? low_input : emit_scalar(im, FXQ_F32, low);
        high_input = high_input ? high_input : emit_scalar(im, FXQ_F32, high);
    }
    x = low_input ? EMIT(im, "maximum", x, low_input) : x;
    return high_input ? EMIT(im, "minimum", x, high_input) : x;
}

static fxq_node *mean(importer *im) {
    return COMPOSE(im, with, "div", variadic(im), (double)im->node->n_inputs);
}

static fxq_node *exclusive_or(importer *im) {
    return EMIT(im, "not", binary(im));
}

static fxq_node *bitwise_not(importer *im) {
    return EMIT(im, "bitwise_xor", input(im, 0),
                emit_cast(im, emit_scalar(im, FXQ_S64, -1), type_at(input(im, 0))->dtype));
}

static fxq_node *bit_shift(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, CHOICE(im, "direction", "LEFT", "RIGHT") ? "shift_right" : "shift_left", x,
                input(im, 1));
}

static fxq_node *is_infinite(importer *im) {
    fxq_node *x = input(im, 0);
    bool below = int_attribute(im, "detect_negative", 1);
    bool above = int_attribute(im, "detect_positive", 1);
    return COMPOSE(im, with, "equal", below && above ? EMIT(im, "abs", x) : x,
                   above   ? INFINITY
                   : below ? -INFINITY
                           : NAN);
}

static fxq_node *emit_elu(importer *im, float alpha, float beta) {
    return emit(im, "elu", ARGS(input(im, 0)),
                WITH(float_literal("alpha", alpha), float_literal("beta", beta)));
}

static fxq_node *elu(importer *im) {
    return emit_elu(im, float_attribute(im, "alpha", 1), 1);
}

static fxq_node *celu(importer *im) {
    return emit_elu(im, float_attribute(im, "alpha", 1), float_attribute(im, "alpha", 1));
}

static fxq_node *selu(importer *im) {
    return COMPOSE(im, with, "mul", emit_elu(im, float_attribute(im, "alpha", 1.67326319F), 1),
                   float_attribute(im, "gamma", 1.05070102F));
}

static fxq_node *softsign(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, "div", x, COMPOSE(im, with, "add", EMIT(im, "abs", x), 1));
}

static fxq_node *thresholded_relu(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *low = COMPOSE(im, with, "less_equal", x, float_attribute(im, "alpha", 1));
    return COMPOSE(im, fill, low, 0, x);
}

/* The attributes are fractions even where the elements are integers. */
static fxq_node *shrink(importer *im) {
    fxq_dtype dtype = type_at(input(im, 0))->dtype;
    fxq_node *x = emit_cast(im, input(im, 0), dtypes[dtype].is_float ? dtype : FXQ_F64);
    fxq_node *pull = COMPOSE(im, with, "mul", EMIT(im, "sign", x), float_attribute(im, "bias", 0));
    fxq_node *small =
        COMPOSE(im, with, "less_equal", EMIT(im, "abs", x), float_attribute(im, "lambd", 0.5F));
    return emit_cast(im, COMPOSE(im, fill, small, 0, EMIT(im, "sub", x, pull)), dtype);
}

/* These two also serve the gated forms, which multiply by a second input. */
static fxq_node *gated(importer *im, fxq_node *gate) {
    return im->row->target ? EMIT(im, im->row->target, gate, input(im, 1)) : gate;
}

static fxq_node *gelu(importer *im) {
    const char *op = CHOICE(im, "approximate", "none", "tanh") ? "gelu_tanh" : "gelu";
    return gated(im, EMIT(im, op, input(im, 0)));
}

static fxq_node *swish(importer *im) {
    fxq_node *x = input(im, 0);
    float alpha = float_attribute(im, "alpha", 1);
    if (alpha == 1)
        return gated(im, EMIT(im, "silu", x));
    return gated(im, EMIT(im, "mul", x, EMIT(im, "sigmoid", COMPOSE(im, with, "mul", x, alpha))));
}

const onnx_op onnx_math_ops[] = {
    {"Abs", unary, "abs"},
    {"Acos", unary, "acos"},
    {"Acosh", unary, "acosh"},
    {"Add", binary, "add"},
    {"And", binary, "and"},
    {"Asin", unary, "asin"},
    {"Asinh", unary, "asinh"},
    {"Atanh", unary, "atanh"},
    {"BitCast", bitcast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary, "bitwise_and"},
    {"BitwiseNot", bitwise_not},
    {"BitwiseOr", binary, "bitwise_or"},
    {"BitwiseXor", binary, "bitwise_xor"},
    {"Cast", cast, .ignored = " saturate round_mode "},
    {"CastLike", cast_like, .ignored = " saturate round_mode "},
    {"Ceil", unary, "ceil"},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary, "cos"},
    {"Cosh", unary, "cosh"},
    {"Div", binary, "div"},
    {"Elu", elu},
    {"Equal", binary, "equal"},
    {"Erf", unary, "erf"},
    {"Exp", unary, "exp"},
    {"Expm1", unary, "expm1"},
    {"Floor", unary, "floor"},
    {"GeGLU", gelu, "mul"},
    {"Gelu", gelu},
    {"Greater", swapped, "less"},
    {"GreaterOrEqual", swapped, "less_equal"},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", unary, "hardswish"},
    {"IsInf", is_infinite},
    {"IsNaN", unary, "isnan"},
    {"LeakyRelu", leaky_relu},
    {"Less", binary, "less"},
    {"LessOrEqual", binary, "less_equal"},
    {"Log", unary, "log"},
    {"Log1p", unary, "log1p"},
    {"Max", variadic, "maximum"},
    {"Mean", mean, "add"},
    {"Min", variadic, "minimum"},
    {"Mish", unary, "mish"},
    {"Mod", modulo},
    {"Mul", binary, "mul"},
    {"Neg", unary, "neg"},
    {"Not", unary, "not"},
    {"Or", binary, "or"},
    {"Pow", power},
    {"PRelu", prelu},
    {"Reciprocal", unary, "reciprocal"},
    {"Relu", unary, "relu"},
    {"Round", unary, "round"},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary, "sigmoid"},
    {"Sign", unary, "sign"},
    {"Sin", unary, "sin"},
    {"Sinh", unary, "sinh"},
    {"Softplus", unary, "softplus"},
    {"Softsign", softsign},
    {"Sqrt", unary, "sqrt"},
    {"Sub", binary, "sub"},
    {"Sum", variadic, "add"},
    {"SwiGLU", swish, "mul"},
    {"Swish", swish},
    {"Tan", unary, "tan"},
    {"Tanh", unary, "tanh"},
    {"ThresholdedRelu", thresholded_relu},
    {"Xor", exclusive_or, "equal"},
    {0},
};
