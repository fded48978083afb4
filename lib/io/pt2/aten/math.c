/* Elementwise operators. Operands take the dtype that PyTorch promoted the result to. */
#include "io/pt2/aten/ops.h"

#include <float.h>

/* On bools, a sum is "or" and a product "and", as converting the result back gives. */
static fxq_dtype working_dtype(const aten *a) {
    return result_dtype(a) == FXQ_BOOL ? FXQ_S32 : result_dtype(a);
}

static fxq_node *formula(aten *a) {
    return evaluate_formula(a, a->frame->row->detail, working_dtype(a));
}

static fxq_node *unary(aten *a) {
    return EMIT(a, a->frame->row->names, promoted(a, 0));
}

/* In PyTorch, NaN has the sign 0. */
static fxq_node *sign(aten *a) {
    bool is_float = dtypes[result_dtype(a)].is_float;
    return evaluate_formula(a, is_float ? "where(isnan(x), 0, sign(x))" : "sign(x)",
                            working_dtype(a));
}

/* The squares of floats cannot overflow as doubles. An infinite side outweighs a NaN. */
static fxq_node *hypotenuse(aten *a) {
    return evaluate_formula(a,
                            "where(or(equal(abs(x), 1e999), equal(abs(y), 1e999)), 1e999, "
                            "sqrt(add(mul(x, x), mul(y, y))))",
                            FXQ_F64);
}

/* PyTorch takes a root for these exponents, so -inf gives NaN. */
static fxq_node *power(aten *a) {
    double exponent = positional(a, 1)->real;
    return evaluate_formula(a,
                            exponent == 0.5    ? "sqrt(x)"
                            : exponent == -0.5 ? "reciprocal(sqrt(x))"
                                               : "pow(x, y)",
                            working_dtype(a));
}

/* An integer is whole already. */
static fxq_node *rounding(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_dtype dtype = type_at(x)->dtype;
    return dtypes[dtype].is_float ? evaluate_formula(a, a->frame->row->detail, dtype) : x;
}

static fxq_node *sum_with_factor(aten *a) {
    bool reversed = strcmp(a->frame->row->names, "rsub") == 0;
    fxq_node *x = evaluate_formula(a, reversed ? "y" : "x", working_dtype(a));
    fxq_node *y = evaluate_formula(a, reversed ? "x" : "y", working_dtype(a));
    if (is_given(named(a, "alpha")))
        y = EMIT(a, "mul", y, evaluate_formula(a, "alpha", working_dtype(a)));
    return EMIT(a, a->frame->row->detail, x, y);
}

/* A remainder of the other sign than the divisor's takes the quotient down by one. */
#define FLOORED_FLOATS                                                      \
    "where(equal(y, 0), div(x, y), sub(round(div(sub(x, fmod(x, y)), y)), " \
    "where(less(mul(sign(fmod(x, y)), sign(y)), 0), 1, 0)))"

static fxq_node *divide(aten *a) {
    const char *mode = text_argument(a, "rounding_mode", a->frame->row->detail);
    bool is_float = dtypes[result_dtype(a)].is_float;
    /* Without the remainder the quotient is whole, whatever rounding does to it. */
    const char *quotient =
        strcmp(mode, "floor") == 0 ? (is_float ? FLOORED_FLOATS : "div(sub(x, mod(x, y)), y)")
        : strcmp(mode, "trunc") == 0 && is_float ? "mul(sign(div(x, y)), floor(abs(div(x, y))))"
                                                 : "div(x, y)";
    return evaluate_formula(a, quotient, result_dtype(a));
}

/* PyTorch's promotion: a tensor with axes outranks one without, which outranks a number, unless the
 * lesser is a float and the greater is not. All integers compare exactly as s64. */
static fxq_dtype compared_dtype(aten *a) {
    fxq_dtype widest = FXQ_S64;
    int widest_rank = -1;
    for (int i = 0; i < a->frame->call->argument_count && i < 2; i++) {
        const aten_value *value = positional(a, i);
        const fxq_tensor *type = value->tensor ? &value->tensor->type->tensor : NULL;
        int rank = type ? 1 + (type->rank > 0) : 0;
        if (type ? !dtypes[type->dtype].is_float : value->kind != ATEN_FLOAT)
            continue;
        if (rank > widest_rank || (rank == widest_rank && widest == FXQ_F32))
            widest = type ? type->dtype : FXQ_F32;
        widest_rank = (int)max64(widest_rank, rank);
    }
    return widest;
}

static fxq_node *compare(aten *a) {
    return evaluate_formula(a, a->frame->row->detail, compared_dtype(a));
}

static fxq_node *classify(aten *a) {
    fxq_dtype dtype = compared_dtype(a);
    return evaluate_formula(a, a->frame->row->detail, dtypes[dtype].is_float ? dtype : FXQ_F32);
}

static fxq_node *logical(aten *a) {
    return evaluate_formula(a, a->frame->row->detail, FXQ_BOOL);
}

/* The detail is the formula for bools, a semicolon, and the one for integers. */
static fxq_node *bitwise(aten *a) {
    const char *both = a->frame->row->detail;
    return evaluate_formula(a, result_dtype(a) == FXQ_BOOL ? both : strchr(both, ';') + 1,
                            result_dtype(a));
}

static fxq_node *where(aten *a) {
    fxq_node *condition = evaluate_formula(a, "x", FXQ_BOOL);
    fxq_node *chosen = promoted(a, 1);
    return EMIT(a, "where", condition, chosen, promoted(a, 2));
}

static fxq_node *masked_fill(aten *a) {
    fxq_node *mask = evaluate_formula(a, "y", FXQ_BOOL);
    fxq_node *value = promoted(a, 2);
    return EMIT(a, "where", mask, value, promoted(a, 0));
}

static bool is_fixed(const aten_value *value) {
    return value->kind != ATEN_TENSOR && fxq_dim_is_constant(value->integer) && !isnan(value->real);
}

static fxq_node *clamp_between(aten *a, const char *low, const char *high, double widest) {
    fxq_node *x = promoted(a, 0);
    if (type_at(x)->dtype == FXQ_F32 && is_fixed(named(a, low)) && is_fixed(named(a, high)))
        return emit(a, "clamp", ARGS(x),
                    WITH(float_literal("min", real_argument(a, low, -widest)),
                         float_literal("max", real_argument(a, high, widest))));
    for (int side = 0; side < 2; side++) {
        const aten_value *bound = named(a, side ? high : low);
        if (is_given(bound) || isfinite(widest))
            x = EMIT(a, side ? "minimum" : "maximum", x,
                     is_given(bound) ? aten_node(a, bound, result_dtype(a))
                                     : emit_scalar(a, result_dtype(a), side ? widest : -widest));
    }
    return x;
}

static fxq_node *clamp(aten *a) {
    return clamp_between(a, "min", "max", INFINITY);
}

static fxq_node *hardtanh(aten *a) {
    return clamp_between(a, "min_val", "max_val", 1);
}

static fxq_node *relu6(aten *a) {
    if (!dtypes[result_dtype(a)].is_float)
        return evaluate_formula(a, "minimum(relu(x), 6)", working_dtype(a));
    return emit(a, "clamp", ARGS(promoted(a, 0)),
                WITH(float_literal("min", 0), float_literal("max", 6)));
}

static fxq_node *hardsigmoid(aten *a) {
    return emit(a, "hardsigmoid", ARGS(promoted(a, 0)), WITH(float_literal("alpha", 1.0 / 6)));
}

static fxq_node *leaky_relu(aten *a) {
    return emit(a, "leaky_relu", ARGS(promoted(a, 0)),
                WITH(float_literal("alpha", real_argument(a, "negative_slope", 0.01))));
}

static fxq_node *scaled_elu(aten *a, double alpha, double beta, double scale) {
    fxq_node *y = emit(a, "elu", ARGS(promoted(a, 0)),
                       WITH(float_literal("alpha", alpha), float_literal("beta", beta)));
    return scale == 1 ? y : EMIT(a, "mul", y, emit_scalar(a, result_dtype(a), scale));
}

static fxq_node *elu(aten *a) {
    return scaled_elu(a, real_argument(a, "alpha", 1), 1 / real_argument(a, "input_scale", 1),
                      real_argument(a, "scale", 1));
}

static fxq_node *celu(aten *a) {
    return scaled_elu(a, real_argument(a, "alpha", 1), real_argument(a, "alpha", 1), 1);
}

static fxq_node *selu(aten *a) {
    return scaled_elu(a, 1.6732632423543772, 1, 1.0507009873554805);
}

/* Past the default threshold, the curve and the line are the same float. */
static fxq_node *softplus(aten *a) {
    bool plain = real_argument(a, "beta", 1) == 1 && real_argument(a, "threshold", 20) >= 20;
    return plain ? EMIT(a, "softplus", promoted(a, 0)) : formula(a);
}

static fxq_node *gelu(aten *a) {
    bool exact = strcmp(text_argument(a, "approximate", "none"), "tanh") != 0;
    return EMIT(a, exact ? "gelu" : "gelu_tanh", promoted(a, 0));
}

static fxq_node *glu(aten *a) {
    fxq_node *x = operand(a, 0);
    int axis = axis_argument(a, "dim", -1, x);
    fxq_dim half = result_size(a, axis);
    fxq_node *gate = EMIT(a, "sigmoid", part_of(a, x, axis, half, half, 1));
    return EMIT(a, "mul", part_of(a, x, axis, 0, half, 1), gate);
}

static bool is_finite_constant(const fxq_tensor *t) {
    for (int64_t i = 0; t->data && i < tensor_count(t); i++)
        if (!isfinite(element_real(t, i)))
            return false;
    return t->data != NULL;
}

/* The sum runs faster, but would spread a slope that is not finite to the positive elements. */
static fxq_node *prelu(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *slopes = along_axis(a, promoted(a, 1), 1, type_at(x)->rank);
    if (!is_finite_constant(type_at(operand(a, 1))))
        return EMIT(a, "where", evaluate_formula(a, "less(0, x)", result_dtype(a)), x,
                    EMIT(a, "mul", x, slopes));
    fxq_node *negative = emit(a, "clamp", ARGS(x), WITH(float_literal("max", 0)));
    return EMIT(a, "add", EMIT(a, "relu", x), EMIT(a, "mul", negative, slopes));
}

static fxq_node *nan_to_num(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_dtype dtype = type_at(x)->dtype;
    double most = a->frame->call->results->is_half ? 65504 : dtype == FXQ_F64 ? DBL_MAX : FLT_MAX;
    const char *tests[] = {"isnan(x)", "equal(x, 1e999)", "equal(x, -1e999)"};
    double values[] = {real_argument(a, "nan", 0), real_argument(a, "posinf", most),
                       real_argument(a, "neginf", -most)};
    for (size_t i = 0; dtypes[dtype].is_float && i < COUNT_OF(tests); i++) {
        fxq_node *found = evaluate_formula(a, tests[i], dtype);
        x = EMIT(a, "where", found, emit_scalar(a, dtype, values[i]), x);
    }
    return x;
}

#define SAME(name) \
    { name, unary }
#define WITHIN_EPS "where(less(x, eps=-1e999), eps=0, minimum(x, sub(1, eps=-1e999)))"
#define HALF_TURNS "mul(x, 3.1415926535897932)"

/* clang-format off */
const aten_op aten_math_ops[] = {
    SAME("abs"), SAME("neg"), SAME("relu"), SAME("sigmoid"), SAME("tanh"), SAME("silu"),
    SAME("hardswish"), SAME("mish"), SAME("erf"), SAME("exp"), SAME("expm1"), SAME("log"),
    SAME("log1p"), SAME("sqrt"), SAME("reciprocal"), SAME("sin"), SAME("cos"), SAME("tan"),
    SAME("asin"), SAME("acos"), SAME("atan"), SAME("sinh"), SAME("cosh"), SAME("asinh"),
    SAME("acosh"), SAME("atanh"),
    {"sign sgn", sign},
    {"pos", formula, "x"},
    {"rsqrt", formula, "reciprocal(sqrt(x))"},
    {"sym_sqrt _sym_sqrt", formula, "sqrt(x)"},
    {"square", formula, "mul(x, x)"},
    {"exp2", formula, "pow(2, x)"},
    {"log2", formula, "div(log(x), 0.69314718055994531)"},
    {"log10", formula, "div(log(x), 2.3025850929940457)"},
    {"erfc special_erfc", formula, "erfc(x)"},
    {"special_expit", formula, "sigmoid(x)"},
    {"logit special_logit", formula, "log(div(" WITHIN_EPS ", sub(1, " WITHIN_EPS ")))"},
    {"sinc special_sinc", formula, "where(equal(x, 0), 1, div(sin(" HALF_TURNS "), " HALF_TURNS "))"},
    {"deg2rad", formula, "mul(x, 0.017453292519943295)"},
    {"rad2deg", formula, "mul(x, 57.295779513082323)"},
    {"frac", formula, "fmod(x, 1)"},
    {"floor", rounding, "floor(x)"},
    {"ceil", rounding, "ceil(x)"},
    {"round", rounding, "round(x)"},
    {"round.decimals", rounding, "div(round(mul(x, pow(10, decimals))), pow(10, decimals))"},
    {"trunc fix", rounding, "mul(sign(x), floor(abs(x)))"},

    {"add", sum_with_factor, "add"},
    {"sub subtract", sum_with_factor, "sub"},
    {"rsub", sum_with_factor, "sub"},
    {"mul multiply", formula, "mul(x, y)"},
    {"div divide true_divide truediv", divide, "exact"},
    {"floor_divide floordiv", divide, "floor"},
    {"remainder mod", formula, "mod(x, y)"},
    {"fmod", formula, "fmod(x, y)"},
    {"pow float_power", power},
    {"atan2", formula, "atan2(x, y)"},
    {"hypot", hypotenuse},
    {"logaddexp", formula,
     "add(maximum(x, y), log1p(exp(neg(abs(where(equal(x, y), 0, sub(x, y)))))))"},
    {"minimum min.other sym_min", formula, "minimum(x, y)"},
    {"maximum max.other sym_max", formula, "maximum(x, y)"},
    {"addcmul", formula, "add(x, mul(mul(y, value=1), z))"},
    {"addcdiv", formula, "add(x, div(mul(y, value=1), z))"},
    {"lerp", formula, /* from the nearer end */
     "where(less(abs(z), 0.5), add(x, mul(z, sub(y, x))), sub(y, mul(sub(1, z), sub(y, x))))"},

    {"eq", compare, "equal(x, y)"},
    {"ne not_equal", compare, "not(equal(x, y))"},
    {"lt less", compare, "less(x, y)"},
    {"le less_equal", compare, "less_equal(x, y)"},
    {"gt greater", compare, "less(y, x)"},
    {"ge greater_equal", compare, "less_equal(y, x)"},
    {"isnan", classify, "isnan(x)"},
    {"isinf", classify, "equal(abs(x), 1e999)"},
    {"isposinf", classify, "equal(x, 1e999)"},
    {"isneginf", classify, "equal(x, -1e999)"},
    {"isfinite", classify, "less(abs(x), 1e999)"},
    {"logical_not sym_not", logical, "not(x)"},
    {"logical_and", logical, "and(x, y)"},
    {"logical_or", logical, "or(x, y)"},
    {"logical_xor", logical, "not(equal(x, y))"},
    {"bitwise_not", bitwise, "not(x); bitwise_xor(x, sub(0, 1))"},
    {"bitwise_and __and__ __iand__ and_", bitwise, "and(x, y); bitwise_and(x, y)"},
    {"bitwise_or __or__ __ior__ or_", bitwise, "or(x, y); bitwise_or(x, y)"},
    {"bitwise_xor __xor__ __ixor__", bitwise, "not(equal(x, y)); bitwise_xor(x, y)"},
    {"bitwise_left_shift __lshift__ __ilshift__ lshift", formula, "shift_left(x, y)"},
    {"bitwise_right_shift __rshift__ __irshift__ rshift", formula, "shift_right(x, y)"},
    {"where sym_ite", where},
    {"masked_fill", masked_fill},
    {"nan_to_num", nan_to_num},

    {"clamp clip clamp_min clamp_max", clamp},
    {"hardtanh", hardtanh},
    {"relu6", relu6},
    {"hardsigmoid", hardsigmoid},
    {"leaky_relu", leaky_relu},
    {"elu", elu},
    {"celu", celu},
    {"selu", selu},
    {"gelu", gelu},
    {"glu", glu},
    {"prelu", prelu},
    {"softplus", softplus,
     "where(less(threshold=20, mul(x, beta=1)), x, div(softplus(mul(x, beta=1)), beta=1))"},
    {"log_sigmoid log_sigmoid_forward", formula, "neg(softplus(neg(x)))"},
    {"threshold", formula, "where(less_equal(x, y), z, x)"},
    {"hardshrink", formula, "where(less_equal(abs(x), lambd=0.5), 0, x)"},
    {"softshrink", formula, "mul(sign(x), relu(sub(abs(x), lambd=0.5)))"},
    {0},
};
/* clang-format on */
