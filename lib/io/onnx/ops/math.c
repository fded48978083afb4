/* Elementwise operators and reductions. */
#include "io/onnx/ops/tables.h"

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
    fxq_dtype common = dtypes[dtype].is_float || dtype == type_at(y)->dtype ? dtype : FXQ_F64;
    x = emit_cast(im, x, common);
    return emit_cast(im, EMIT(im, "pow", x, emit_cast(im, y, common)), dtype);
}

static fxq_node *modulo(importer *im) {
    fxq_node *x = input(im, 0);
    return EMIT(im, int_attribute(im, "fmod", 0) ? "fmod" : "mod", x, input(im, 1));
}

static fxq_node *cumulative_sum(importer *im) {
    fxq_node *x = input(im, 0);
    return emit(im, "cumsum", ARGS(x),
                WITH(int_literal("axis", known_sizes(im, input(im, 1)).at[0]),
                     int_literal("exclusive", int_attribute(im, "exclusive", 0)),
                     int_literal("reverse", int_attribute(im, "reverse", 0))));
}

static fxq_node *where(importer *im) {
    fxq_node *condition = input(im, 0);
    fxq_node *x = input(im, 1);
    return EMIT(im, "where", condition, x, input(im, 2));
}

static fxq_node *identity(importer *im) {
    return input(im, 0);
}

static fxq_node *dropout(importer *im) {
    double training = 0;
    if (optional_input(im, 2) &&
        (!scalar_argument(im, "training_mode", 2, &training) || training != 0))
        return UNSUPPORTED(im, "expected inference mode");
    return input(im, 0);
}

static fxq_node *cast(importer *im) {
    return emit_cast(im, input(im, 0), onnx_dtype(im, int_attribute(im, "to", 0)));
}

static fxq_node *cast_like(importer *im) {
    fxq_node *x = input(im, 0);
    return emit_cast(im, x, type_at(input(im, 1))->dtype);
}

static fxq_node *leaky_relu(importer *im) {
    return emit(im, "leaky_relu", ARGS(input(im, 0)),
                WITH(float_literal("alpha", float_attribute(im, "alpha", 0.01F))));
}

static fxq_node *prelu(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *positive = EMIT(im, "relu", x);
    fxq_node *negative = emit(im, "clamp", ARGS(x), WITH(float_literal("max", 0)));
    return EMIT(im, "add", positive, EMIT(im, "mul", negative, input(im, 1)));
}

static fxq_node *hard_sigmoid(importer *im) {
    return emit(im, "hardsigmoid", ARGS(input(im, 0)),
                WITH(float_literal("alpha", float_attribute(im, "alpha", 0.2F)),
                     float_literal("beta", float_attribute(im, "beta", 0.5F))));
}

static fxq_node *gelu(importer *im) {
    bool exact = strcmp(word_attribute(im, "approximate", "none"), "tanh") != 0;
    return EMIT(im, exact ? "gelu" : "gelu_tanh", input(im, 0));
}

static fxq_node *clip(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *low_input = optional_input(im, 1);
    fxq_node *high_input = optional_input(im, 2);
    double low = -INFINITY;
    double high = INFINITY;
    bool low_known = scalar_argument(im, "min", 1, &low) || !low_input;
    bool high_known = scalar_argument(im, "max", 2, &high) || !high_input;
    if (low_known && high_known && (type_at(x)->dtype == FXQ_F32 || im->node->n_attributes))
        return emit(im, "clamp", ARGS(x),
                    WITH(float_literal("min", low), float_literal("max", high)));
    x = low_input ? EMIT(im, "maximum", x, low_input) : x;
    return high_input ? EMIT(im, "minimum", x, high_input) : x;
}

static fxq_node *reduce_value(importer *im, fxq_node *x) {
    int rank = type_at(x)->rank;
    sizes given = list_argument(im, "axes", 1);
    bool keep = int_attribute(im, "keepdims", 1);
    bool all = !int_attribute(im, "noop_with_empty_axes", 0) && given.count == 0;
    unsigned reduced = all ? (1U << rank) - 1 : 0;
    for (int i = 0; i < given.count; i++)
        reduced |= 1U << axis_of(im, given.at[i], rank);
    sizes axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (reduced & 1U << axis)
            axes.at[axes.count++] = axis;
    fxq_node *y =
        emit(im, im->row->target, ARGS(x), WITH(list_literal("axes", axes.at, axes.count)));
    return keep ? y : emit_squeeze(im, y, reduced);
}

static fxq_node *reduce(importer *im) {
    return reduce_value(im, input(im, 0));
}

/* An operator that is written as several ops must not round to float16 between them. */
static fxq_node *widened(importer *im, fxq_node *x) {
    return type_at(x)->dtype == FXQ_F16 ? emit_cast(im, x, FXQ_F32) : x;
}

static fxq_node *reduce_l2(importer *im) {
    fxq_node *x = widened(im, input(im, 0));
    fxq_node *y = EMIT(im, "sqrt", reduce_value(im, EMIT(im, "mul", x, x)));
    return emit_cast(im, y, type_at(input(im, 0))->dtype);
}

static fxq_node *log_softmax(importer *im, fxq_node *x, fxq_dim axis) {
    fxq_literal axes = list_literal("axes", &axis, 1);
    fxq_node *shifted = EMIT(im, "sub", x, emit(im, "amax", ARGS(x), &axes, 1));
    fxq_node *weights = EMIT(im, "exp", shifted);
    return EMIT(im, "sub", shifted, EMIT(im, "log", emit(im, "sum", ARGS(weights), &axes, 1)));
}

/* Before opset 13 it spans all the axes from `axis` on. */
static fxq_node *softmax(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    int axis = axis_of(im, int_attribute(im, "axis", im->opset < 13 ? 1 : -1), type->rank);
    fxq_node *lines = im->opset < 13 ? emit_merge_from(im, x, axis) : x;
    fxq_node *y = im->row->target
                      ? emit(im, im->row->target, ARGS(lines), WITH(int_literal("axis", axis)))
                      : log_softmax(im, widened(im, lines), axis);
    return emit_reshape(im, emit_cast(im, y, type->dtype), type->shape, type->rank);
}

const onnx_op onnx_math_ops[] = {
    {"Abs", unary, "abs"},
    {"Add", binary, "add"},
    {"And", binary, "and"},
    {"Cast", cast, .ignored = " saturate round_mode "},
    {"CastLike", cast_like, .ignored = " saturate round_mode "},
    {"Ceil", unary, "ceil"},
    {"Clip", clip},
    {"Cos", unary, "cos"},
    {"CumSum", cumulative_sum},
    {"Div", binary, "div"},
    {"Dropout", dropout, .ignored = " ratio seed "},
    {"Equal", binary, "equal"},
    {"Erf", unary, "erf"},
    {"Exp", unary, "exp"},
    {"Floor", unary, "floor"},
    {"Gelu", gelu},
    {"Greater", swapped, "less"},
    {"GreaterOrEqual", swapped, "less_equal"},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", unary, "hardswish"},
    {"Identity", identity},
    {"IsNaN", unary, "isnan"},
    {"LeakyRelu", leaky_relu},
    {"Less", binary, "less"},
    {"LessOrEqual", binary, "less_equal"},
    {"Log", unary, "log"},
    {"LogSoftmax", softmax},
    {"Max", variadic, "maximum"},
    {"Min", variadic, "minimum"},
    {"Mod", modulo},
    {"Mul", binary, "mul"},
    {"Neg", unary, "neg"},
    {"Not", unary, "not"},
    {"Or", binary, "or"},
    {"Pow", power},
    {"PRelu", prelu},
    {"Reciprocal", unary, "reciprocal"},
    {"ReduceL2", reduce_l2, "sum"},
    {"ReduceMax", reduce, "amax"},
    {"ReduceMean", reduce, "mean"},
    {"ReduceMin", reduce, "amin"},
    {"ReduceSum", reduce, "sum"},
    {"Relu", unary, "relu"},
    {"Sigmoid", unary, "sigmoid"},
    {"Sin", unary, "sin"},
    {"Softmax", softmax, "softmax"},
    {"Sqrt", unary, "sqrt"},
    {"Sub", binary, "sub"},
    {"Sum", variadic, "add"},
    {"Tanh", unary, "tanh"},
    {"Where", where},
    {0},
};
