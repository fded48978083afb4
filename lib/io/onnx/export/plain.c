/* Ops that are a fixed expression in ONNX. */
#include "io/onnx/export/exporter.h"

#define TO_S64(x) "Cast(" x ", to=7)"
#define TO_U64(x) "Cast(" x ", to=13)"

static fxq_dtype operand_type(const fxq_node *n) {
    return type_at(arg_of(n, 0))->dtype;
}

static bool on_floats(const fxq_node *n) {
    return dtypes[operand_type(n)].is_float;
}

static bool on_doubles(const fxq_node *n) {
    return operand_type(n) == FXQ_F64;
}

static bool on_unsigned(const fxq_node *n) {
    return !on_floats(n) && dtypes[operand_type(n)].lowest == 0;
}

static bool on_integers_only(const fxq_node *n) {
    return !on_floats(n) && !dtypes[type_at(n)->dtype].is_float;
}

static bool suits_elu(const fxq_node *n) {
    return literal_of(n, "beta").real == 1 && !on_doubles(n);
}

static bool has_no_axes(const fxq_node *n) {
    return literal_of(n, "axes").count == 0;
}

static bool only_replaces(const fxq_node *n) {
    return word_is(n, "reduce", "none");
}

static value same_value(exporter *ex) {
    return arg_value(ex, 0);
}

static value item(exporter *ex) {
    return or_empty(
        ex->values[fxq_node_id(arg_of(ex->node, 0))].items[integer_of(ex->node, "index")]);
}

static value cast(exporter *ex) {
    return cast_value(ex, arg_value(ex, 0), type_at(ex->node)->dtype);
}

static value bitcast(exporter *ex) {
    value result = cast(ex);
    if (*result)
        ex->nodes.at[ex->nodes.count - 1]->op = "BitCast";
    return result;
}

/* ONNX shifts only unsigned integers, and by less than their width. Inverting a negative number
 * before and after a right shift keeps its sign. */
static value shift(exporter *ex) {
    bool left = fxq_node_is_call(ex->node, "shift_left");
    value x = cast_value(ex, arg_value(ex, 0), FXQ_S64);
    value count = cast_value(ex, arg_value(ex, 1), FXQ_S64);
    ex->numbers = FXQ_S64;
    value sign = left || on_unsigned(ex->node) ? scalar_value(ex, FXQ_S64, 0)
                                               : spell(ex, VALUES(x), "Where(Less(a, 0), -1, 0)");
    value kept = spell(ex, VALUES(count), "Clip(a, 0, 63)");
    value moved = spell(ex, VALUES(x, sign, kept),
                        "BitShift(" TO_U64("BitwiseXor(a, b)") ", " TO_U64("c") ", direction=%s)",
                        left ? "LEFT" : "RIGHT");
    value result = spell(ex, VALUES(moved, sign, count, kept),
                         "Where(Equal(c, d), BitwiseXor(" TO_S64("a") ", b), b)");
    return cast_value(ex, result, type_at(ex->node)->dtype);
}

static value topk(exporter *ex) {
    fxq_dtype own = operand_type(ex->node);
    bool widens = own == FXQ_U16 || own == FXQ_U32; /* which ONNX Runtime lacks */
    value x = widens ? cast_value(ex, arg_value(ex, 0), FXQ_S64) : arg_value(ex, 0);
    value best =
        spell(ex, &x, 1, "TopK(a, $count, axis=$axis, largest=%d)", !FLAG_OF(ex->node, "smallest"));
    ex->values[fxq_node_id(ex->node)].items[1] = add_output(ex);
    return widens ? cast_value(ex, best, own) : best;
}

#define WIDE .widens = true
/* ONNX Runtime lacks many functions in f64. Each is spelled with those that it has, or failing that
 * is computed in f32. */
#define FOR_DOUBLES .when = on_doubles
#define SINGLE .in_f32 = 1U << FXQ_F64
#define COSH "Mul(Add(Exp(a), Exp(Neg(a))), 0.5)"
#define SOFTPLUS "Add(Max(a, 0), Log(Add(Exp(Neg(Abs(a))), 1)))"
/* Laplace's continued fraction, for where 1 - erf has no digits left. */
#define LINK(over, rest) "Add(a, Div(" #over ", " rest "))"
#define ERFC_TAIL                                        \
    "Div(Mul(Exp(Neg(Mul(a, a))), 0.5641895835), " LINK( \
        0.5,                                             \
        LINK(1, LINK(1.5, LINK(2, LINK(2.5, LINK(3, LINK(3.5, LINK(4, "Add(a, 1.3)")))))))) ")"
#define SCATTER(op, spelling)                       \
    {op, spelling, .when = only_replaces}, {        \
        op, spelling, WIDE, .in_f32 = 1U << FXQ_F16 \
    }
#define REDUCTION(op, onnx)                   \
    {op, .write = same_value, has_no_axes}, { \
        op, onnx "(a, $axes)", WIDE           \
    }
#define CUMULATIVE(onnx) onnx "(a, Squeeze($axis, [0]), exclusive=$exclusive, reverse=$reverse)"

/* clang-format off */
const export_row export_plain_ops[] = {
    {"abs", "Abs(a)"},
    {"acos", "Acos(a)", SINGLE},
    {"acosh", "Acosh(a)", SINGLE},
    {"add", "Add(a, b)", WIDE},
    {"and", "And(a, b)"},
    {"argmax", "ArgMax(a, axis=$axis, select_last_index=$last)", WIDE},
    {"argmin", "ArgMin(a, axis=$axis, select_last_index=$last)", WIDE},
    {"asin", "Asin(a)", SINGLE},
    {"asinh", "Asinh(a)", SINGLE},
    {"atan", "Atan(a)", SINGLE},
    {"atan2", "Add(Atan(Div(a, Where(And(Equal(a, 0), Equal(b, 0)), 1, Where(Equal(b, 0), 0, b)))), "
              "Where(Less(b, 0), Where(Less(a, 0), -3.141592653589793, 3.141592653589793), 0))",
     SINGLE},
    {"atanh", "Atanh(a)", SINGLE},
    {"batch_norm", "BatchNormalization(a, b, c, d, e, epsilon=$eps)"},
    {"bitcast", .write = cast, on_integers_only},
    {"bitcast", .write = bitcast, .opset = 26},
    {"bitwise_and", "BitwiseAnd(a, b)"},
    {"bitwise_or", "BitwiseOr(a, b)"},
    {"bitwise_xor", "BitwiseXor(a, b)"},
    {"cast", .write = cast},
    {"ceil", "Ceil(a)"},
    {"clamp", "Clip(a, $min, $max)"},
    {"cos", "Cos(a)"},
    {"cosh", COSH, FOR_DOUBLES},
    {"cosh", "Cosh(a)"},
    {"cumprod", CUMULATIVE("CumProd"), WIDE, .opset = 26},
    {"cumsum", CUMULATIVE("CumSum"), WIDE},
    {"det", "Det(a)", SINGLE},
    {"div", "Div(a, b)", WIDE},
    {"elu", "Elu(a, alpha=$alpha)", .when = suits_elu},
    {"elu", "Where(Less(a, 0), Mul($alpha, Sub(Exp(Div(a, $beta)), 1)), a)"},
    {"equal", "Equal(a, b)"},
    {"erf", "Erf(a)", SINGLE},
    {"erfc", "Where(Less(a, 2), Sub(1, Erf(a)), " ERFC_TAIL ")", SINGLE},
    {"exp", "Exp(a)"},
    {"expm1", "Sub(Exp(a), 1)"},
    {"floor", "Floor(a)"},
    {"fmod", "Mod(a, b, fmod=1)"},
    {"gather", "Gather(a, b, axis=$axis)"},
    {"gather_elements", "GatherElements(a, b, axis=$axis)"},
    {"gather_nd", "GatherND(a, " TO_S64("b") ", batch_dims=$batch_axes)"},
    {"gelu", "Gelu(a)", SINGLE},
    {"gelu_tanh", "Gelu(a, approximate=tanh)"},
    {"getitem", .write = item},
    {"grid_sample", "GridSample(a, b, mode=$mode, padding_mode=$padding, align_corners=$align_corners)"},
    {"hardsigmoid", "Clip(Add(Mul(a, $alpha), $beta), 0, 1)", FOR_DOUBLES},
    {"hardsigmoid", "HardSigmoid(a, alpha=$alpha, beta=$beta)"},
    {"hardswish", "Mul(a, Clip(Add(Div(a, 6), 0.5), 0, 1))", FOR_DOUBLES},
    {"hardswish", "HardSwish(a)"},
    {"isnan", "IsNaN(a)"},
    {"leaky_relu", "Where(Less(a, 0), Mul(a, $alpha), a)", FOR_DOUBLES},
    {"leaky_relu", "LeakyRelu(a, alpha=$alpha)"},
    {"less", "Less(a, b)", WIDE},
    {"less_equal", "LessOrEqual(a, b)", WIDE},
    {"log", "Log(a)"},
    {"log_softmax", "LogSoftmax(a, axis=$axis)"},
    {"log1p", "Log(Add(a, 1))"},
    {"matmul", "MatMul(a, b)"},
    {"maximum", "Max(a, b)", WIDE},
    {"minimum", "Min(a, b)", WIDE},
    {"mish", "Mul(a, Tanh(" SOFTPLUS "))", FOR_DOUBLES},
    {"mish", "Mish(a)"},
    {"mod", "Mod(Add(Mod(a, b, fmod=1), Where(Less(Mul(Sign(a), Sign(b)), 0), b, 0)), b, fmod=1)",
     .when = on_floats},
    {"mod", "Mod(a, b)"},
    {"mul", "Mul(a, b)", WIDE},
    {"neg", "Sub(0, a)", .when = on_unsigned, WIDE},
    {"neg", "Neg(a)", WIDE},
    {"not", "Not(a)"},
    {"observer", .write = same_value},
    {"or", "Or(a, b)"},
    {"pow", "Pow(a, b)", WIDE},
    {"reciprocal", "Reciprocal(a)"},
    {"relu", "Relu(a)", .when = on_floats},
    {"relu", "Max(a, 0)", WIDE},
    {"round", "Round(a)"},
    SCATTER("scatter_elements", "ScatterElements(a, b, c, axis=$axis, reduction=$reduce)"),
    SCATTER("scatter_nd", "ScatterND(a, " TO_S64("b") ", c, reduction=$reduce)"),
    {"shift_left", .write = shift},
    {"shift_right", .write = shift},
    {"sigmoid", "Sigmoid(a)"},
    {"sign", "Sign(a)"},
    {"silu", "Mul(a, Sigmoid(a))"},
    {"sin", "Sin(a)"},
    {"sinh", "Mul(Tanh(a), " COSH ")", FOR_DOUBLES},
    {"sinh", "Sinh(a)"},
    {"softmax", "Softmax(a, axis=$axis)"},
    {"softplus", SOFTPLUS, FOR_DOUBLES},
    {"softplus", "Softplus(a)"},
    {"sqrt", "Sqrt(a)"},
    {"sub", "Sub(a, b)", WIDE},
    {"tan", "Div(Sin(a), Cos(a))", FOR_DOUBLES},
    {"tan", "Tan(a)"},
    {"tanh", "Tanh(a)"},
    {"topk", .write = topk},
    {"transpose", "Transpose(a, perm=$perm)"},
    {"where", "Where(a, b, c)", WIDE},
    REDUCTION("amax", "ReduceMax"),
    REDUCTION("amin", "ReduceMin"),
    REDUCTION("mean", "ReduceMean"),
    REDUCTION("prod", "ReduceProd"),
    REDUCTION("sum", "ReduceSum"),
    {0},
};
/* clang-format on */
