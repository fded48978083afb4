/* Elementwise ops, a row each. An op that needs only one rounding is computed in double, which
 * gives every float type its own correctly rounded result. The others have a second formula, for
 * f32 and the narrower types, on fxq's own functions. */
#include "ops/ops.h"

#include "base/arith.h"
#include "base/maths/doubles.h"
#include "base/maths/integers.h"
#include "base/maths/maths.h"
#include "ops/runs.h"

#include <math.h>

/* Each function takes a run of x and one of y, and leaves the results in place of x. */
typedef struct formula {
    void (*real)(double *x, const double *y, int count, const activation_attrs *a);
    void (*integer)(int64_t *x, const int64_t *y,
                    int count); /* if NULL, integers go through `real` */
    bool gives_bool;
    float (*function)(float x); /* the second formula, in one of two forms */
    float (*single)(float x, float y, const activation_attrs *a);
} formula;

static bool infer_broadcast(const op_call *c, int first_data) {
    for (int i = 0; i < c->count; i++) {
        if (i > first_data && c->in[i]->dtype != c->in[first_data]->dtype)
            return REFUSE(c, "the dtypes differ");
        if (!broadcast_shape(c, c->out, c->in[i]))
            return false;
    }
    c->out->dtype = c->in[first_data]->dtype;
    return true;
}

static bool infer_formula(const op_call *c) {
    bool ok = infer_broadcast(c, 0);
    if (((const formula *)c->op->detail)->gives_bool)
        c->out->dtype = FXQ_BOOL;
    return ok;
}

double formula_real(const fxq_op *op, double x, double y, const activation_attrs *attrs) {
    ((const formula *)op->detail)->real(&x, &y, 1, attrs);
    return x;
}

static bool shifts_out(int64_t count) {
    return count < 0 || count > 63;
}

/* The ops for which a u64 differs from the s64 that has its bits. */
static bool unsigned_result(const fxq_op *op, uint64_t x, uint64_t y, int64_t *result) {
    const struct {
        const fxq_op *op;
        uint64_t value;
    } rows[] = {
        {&op_abs, x},
        {&op_relu, x},
        {&op_sign, x != 0},
        {&op_less, x < y},
        {&op_less_equal, x <= y},
        {&op_minimum, x < y ? x : y},
        {&op_maximum, x > y ? x : y},
        {&op_div, y ? x / y : 0},
        {&op_mod, y ? x % y : 0},
        {&op_fmod, y ? x % y : 0},
        {&op_shift_right, shifts_out((int64_t)y) ? 0 : x >> y},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        *result = (int64_t)rows[i].value;
        if (rows[i].op == op)
            return true;
    }
    return false;
}

int64_t formula_integer(const fxq_op *op, fxq_dtype dtype, int64_t x, int64_t y) {
    int64_t result = 0;
    if (dtype == FXQ_U64 && (x < 0 || y < 0) &&
        unsigned_result(op, (uint64_t)x, (uint64_t)y, &result))
        return result;
    ((const formula *)op->detail)->integer(&x, &y, 1);
    return x;
}

/* Where a run starts in each argument, and in the result. */
typedef struct run {
    int64_t x, x_step, y, y_step, to;
    int count;
} run;

static void run_reals(const op_call *c, run r) {
    double x[RUN_LENGTH];
    double y[RUN_LENGTH];
    load_reals(c->in[0], r.x, r.x_step, r.count, x);
    if (c->count > 1)
        load_reals(c->in[1], r.y, r.y_step, r.count, y);
    const formula *f = c->op->detail;
    const double *second = c->count > 1 ? y : x;
    const fxq_dtype dtype = c->in[0]->dtype;
    bool has_second_formula = dtype != FXQ_F64 && (f->function || f->single);
    if (!has_second_formula)
        f->real(x, second, r.count, c->attrs);
    for (int k = 0; has_second_formula && k < r.count; k++)
        x[k] = f->function ? f->function((float)x[k])
                           : f->single((float)x[k], (float)second[k], c->attrs);
    /* The narrow types round to f32 first. */
    for (int k = 0; dtype != FXQ_F64 && dtype != FXQ_F32 && k < r.count; k++)
        x[k] = (float)x[k];
    store_reals(c->out, r.to, r.count, x);
}

static void run_integers(const op_call *c, run r) {
    int64_t x[RUN_LENGTH];
    int64_t y[RUN_LENGTH];
    load_integers(c->in[0], r.x, r.x_step, r.count, x);
    load_integers(c->in[c->count - 1], r.y, r.y_step, r.count, y);
    for (int k = 0; (c->op == &op_div || c->op == &op_mod || c->op == &op_fmod) && k < r.count;
         k++) {
        if (y[k] == 0) {
            error_set(c->ctx, FXQ_ERROR_INVALID, "an integer is divided by zero");
            return;
        }
    }
    if (c->in[0]->dtype != FXQ_U64)
        ((const formula *)c->op->detail)->integer(x, y, r.count);
    for (int k = 0; c->in[0]->dtype == FXQ_U64 && k < r.count; k++)
        x[k] = formula_integer(c->op, FXQ_U64, x[k], y[k]);
    store_integers(c->out, r.to, r.count, x);
}

static void eval_formula(const op_call *c) {
    int second = c->count - 1;
    bool exact = ((const formula *)c->op->detail)->integer && !dtypes[c->in[0]->dtype].is_float;
    walk w = walk_broadcast(c->out, c->in, c->count);
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k += RUN_LENGTH)
            (exact ? run_integers : run_reals)(
                c, (run){at[0] + k * w.step[0], w.step[0], at[second] + k * w.step[second],
                         w.step[second], row * w.length + k, run_length(k, w.length)});
    }
}

/* NaN passes through, and `high` wins if the bounds cross. It is written as clamp_float() is. */
static double clamp(double x, double low, double high) {
    double raised = x == low ? x : low > x ? low : x;
    return high < raised ? high : raised;
}

static double logistic(double x) {
    return 1 / (1 + double_exp(-x));
}

static double softplus(double x) {
    return x > 0 ? x + log1p(double_exp(-x)) : log1p(double_exp(x));
}

/* Gives a remainder the sign of the divisor. */
static double floored(double remainder, double y) {
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

#define OP(id, real_formula, integer_function, is_test, extra_traits, second_formula, ...)      \
    static void id##_real(double *xs, const double *ys, int count, const activation_attrs *a) { \
        for (int k = 0; k < count; k++) {                                                       \
            double x = xs[k];                                                                   \
            double y = ys[k];                                                                   \
            (void)y, (void)a;                                                                   \
            xs[k] = (real_formula);                                                             \
        }                                                                                       \
    }                                                                                           \
    const fxq_op op_##id = {                                                                    \
        .name = #id,                                                                            \
        .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT | (extra_traits),                              \
        .infer = infer_formula,                                                                 \
        .eval = eval_formula,                                                                   \
        .detail = &(const formula){id##_real, (integer_function), (is_test), second_formula},   \
        __VA_ARGS__,                                                                            \
    }

#define UNARY(id, types, real) OP(id, real, NULL, false, 0, NULL, PARAMS({"x", (types)}))
#define TEST(id, types, real) OP(id, real, NULL, true, 0, NULL, PARAMS({"x", (types)}))
#define ACTIVATION(id, types, real, ...) \
    OP(id, real, NULL, false, 0, NULL, PARAMS({"x", (types)}), ATTRS(activation_attrs, __VA_ARGS__))
#define FUNCTION(id, real) \
    OP(id, real, NULL, false, 0, .function = maths_##id, PARAMS({"x", T_FLOAT}))
#define SINGLE(id, formula)                                                 \
    static float id##_single(float x, float y, const activation_attrs *a) { \
        (void)y, (void)a;                                                   \
        return (float)(formula);                                            \
    }
#define TWOFOLD(id, real, in_float, integer_function, ...) \
    SINGLE(id, in_float)                                   \
    OP(id, real, integer_function, false, 0, .single = id##_single, __VA_ARGS__)
#define WITH(member, fallback) FIELD(FLOAT, activation_attrs, member, fallback)
#define ON_INTEGERS(id, integer)                                          \
    static void id##_integer(int64_t *xs, const int64_t *ys, int count) { \
        for (int k = 0; k < count; k++) {                                 \
            int64_t x = xs[k];                                            \
            int64_t y = ys[k];                                            \
            (void)y;                                                      \
            xs[k] = (integer);                                            \
        }                                                                 \
    }
#define BINARY(id, types, real, integer, is_test, traits) \
    ON_INTEGERS(id, integer)                              \
    OP(id, real, id##_integer, is_test, traits, NULL, PARAMS({"x", (types)}, {"y", (types)}))
#define SIGNED(id, real, integer) \
    ON_INTEGERS(id, integer)      \
    OP(id, real, id##_integer, false, 0, NULL, PARAMS({"x", T_NUMBER}))
#define BITWISE(id, integer, traits) BINARY(id, T_NUMBER & ~T_FLOAT, x, integer, false, traits)

/* clang-format off */
SIGNED(abs,  fabs(x),                    x < 0 ? WRAP(0, -, x) : x);
SIGNED(neg,  -x,                         WRAP(0, -, x));
SIGNED(relu, clamp(x, 0, INFINITY),      max64(x, 0));
SIGNED(sign, x > 0 ? 1 : x < 0 ? -1 : x, (x > 0) - (x < 0));

UNARY(sqrt,       T_FLOAT,  sqrt(x));
UNARY(reciprocal, T_FLOAT,  1 / x);
UNARY(floor,      T_FLOAT,  floor(x));
UNARY(ceil,       T_FLOAT,  ceil(x));
UNARY(round,      T_FLOAT,  nearbyint(x));

FUNCTION(sigmoid,    logistic(x));
FUNCTION(silu,       x * logistic(x));
FUNCTION(tanh,       tanh(x));
FUNCTION(erf,        erf(x));
FUNCTION(erfc,       erfc(x));
FUNCTION(gelu,       x * erfc(-x * M_SQRT1_2) / 2);
FUNCTION(gelu_tanh,  x * logistic(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x)));
FUNCTION(exp,        double_exp(x));
FUNCTION(log,        log(x));
FUNCTION(sin,        sin(x));
FUNCTION(cos,        cos(x));
FUNCTION(tan,        tan(x));
FUNCTION(asin,       asin(x));
FUNCTION(acos,       acos(x));
FUNCTION(atan,       atan(x));
FUNCTION(sinh,       sinh(x));
FUNCTION(cosh,       cosh(x));
FUNCTION(asinh,      asinh(x));
FUNCTION(acosh,      x < 1 ? NAN : acosh(x)); /* musl gives a number for some x below -1 */
FUNCTION(atanh,      atanh(x));
FUNCTION(expm1,      expm1(x));
FUNCTION(log1p,      log1p(x));
FUNCTION(softplus,   softplus(x));
FUNCTION(mish,       x * tanh(softplus(x)));

TEST(isnan, T_FLOAT, isnan(x) != 0);
TEST(not,   T_BOOL,  x == 0);

ACTIVATION(clamp,       T_FLOAT, clamp(x, a->min, a->max), WITH(min, -INFINITY), WITH(max, INFINITY));
ACTIVATION(leaky_relu,  T_FLOAT, x < 0 ? x * a->alpha : x, WITH(alpha, 0.01));

BINARY(add,        T_NUMBER, x + y,                     WRAP(x, +, y),                   false, OP_COMMUTATIVE);
BINARY(sub,        T_NUMBER, x - y,                     WRAP(x, -, y),                   false, 0);
BINARY(mul,        T_NUMBER, x * y,                     WRAP(x, *, y),                   false, OP_COMMUTATIVE);
BINARY(div,        T_NUMBER, x / y,                     truncated_quotient_of(x, y),     false, 0);
BINARY(mod,        T_NUMBER, floored(fmod(x, y), y),    floored_remainder_of(x, y),      false, 0);
BINARY(fmod,       T_NUMBER, fmod(x, y),                truncated_remainder_of(x, y),    false, 0);
BINARY(minimum,    T_NUMBER, x < y || isnan(x) ? x : y, min64(x, y),                     false, OP_COMMUTATIVE);
BINARY(maximum,    T_NUMBER, x > y || isnan(x) ? x : y, max64(x, y),                     false, OP_COMMUTATIVE);
BINARY(equal,      T_ANY,    x == y,                    x == y,                          true,  OP_COMMUTATIVE);
BINARY(less,       T_NUMBER, x < y,                     x < y,                           true,  0);
BINARY(less_equal, T_NUMBER, x <= y,                    x <= y,                          true,  0);
BINARY(and,        T_BOOL,   x != 0 && y != 0,          x && y,                          true,  OP_COMMUTATIVE);
BINARY(or,         T_BOOL,   x != 0 || y != 0,          x || y,                          true,  OP_COMMUTATIVE);

BITWISE(bitwise_and, x & y,                                OP_COMMUTATIVE);
BITWISE(bitwise_or,  x | y,                                OP_COMMUTATIVE);
BITWISE(bitwise_xor, x ^ y,                                OP_COMMUTATIVE);
BITWISE(shift_left,  shifts_out(y) ? 0 : WRAP(x, <<, y),   0);
BITWISE(shift_right, shifts_out(y) ? -(x < 0) : x >> y,    0);

ON_INTEGERS(pow, integer_power(x, y))
TWOFOLD(pow, pow(x, y), maths_pow(x, y), pow_integer, PARAMS({"x", T_NUMBER}, {"y", T_NUMBER}));
TWOFOLD(atan2, atan2(x, y), maths_atan2(x, y), NULL, PARAMS({"x", T_FLOAT}, {"y", T_FLOAT}));
TWOFOLD(hardswish, x * clamp(x / 6 + 0.5, 0, 1), x * (float)clamp(fmaf(x, 1.0F / 6, 0.5F), 0, 1),
        NULL, PARAMS({"x", T_FLOAT}));
TWOFOLD(hardsigmoid, clamp(x * a->alpha + a->beta, 0, 1), clamp(fmaf(x, a->alpha, a->beta), 0, 1),
        NULL, PARAMS({"x", T_FLOAT}), ATTRS(activation_attrs, WITH(alpha, 0.2), WITH(beta, 0.5)));
TWOFOLD(elu, x < 0 ? a->alpha * expm1(x / a->beta) : x, x < 0 ? a->alpha * maths_expm1(x / a->beta) : x,
        NULL, PARAMS({"x", T_FLOAT}), ATTRS(activation_attrs, WITH(alpha, 1), WITH(beta, 1)));
/* clang-format on */

static bool infer_where(const op_call *c) {
    return infer_broadcast(c, 1);
}

static void eval_where(const op_call *c) {
    const uint8_t *condition = c->in[0]->data;
    size_t size = dtypes[c->out->dtype].size;
    char *to = c->out->data;
    walk w = walk_broadcast(c->out, c->in, 3);
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k++, to += size) {
            int chosen = condition[at[0] + k * w.step[0]] ? 1 : 2;
            copy_element(to, element_address(c->in[chosen], at[chosen] + k * w.step[chosen]), size);
        }
    }
}

const fxq_op op_where = {
    .name = "where",
    PARAMS({"condition", T_BOOL}, {"x", T_ANY}, {"y", T_ANY}),
    .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT | OP_MOVES_DATA,
    .infer = infer_where,
    .eval = eval_where,
};

static bool infer_cast(const op_call *c) {
    *c->out = *c->in[0];
    c->out->dtype = (fxq_dtype)((const cast_attrs *)c->attrs)->dtype;
    return true;
}

static void eval_cast(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    bool real =
        dtypes[x->dtype].is_float || (x->dtype == FXQ_U64 && dtypes[c->out->dtype].is_float);
    for (int64_t i = 0, total = tensor_count(x); i < total; i += RUN_LENGTH) {
        int count = run_length(i, total);
        double reals[RUN_LENGTH];
        int64_t integers[RUN_LENGTH];
        if (real) {
            load_reals(x, i, 1, count, reals);
            /* As on x86, so that a NaN does not pass for the index or the count 0. */
            for (int k = 0; T_INDEX & 1U << c->out->dtype && k < count; k++)
                reals[k] = isnan(reals[k]) ? -INFINITY : reals[k];
            store_reals(c->out, i, count, reals);
        } else {
            load_integers(x, i, 1, count, integers);
            store_integers(c->out, i, count, integers);
        }
    }
}

const fxq_op op_cast = {
    .name = "cast",
    PARAMS({"x", T_ANY}),
    ATTRS(cast_attrs, WORD_FIELD(cast_attrs, dtype, dtype_names, FXQ_F32)),
    .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT,
    .infer = infer_cast,
    .eval = eval_cast,
};

static bool infer_bitcast(const op_call *c) {
    return infer_cast(c) &&
           ((c->out->dtype != FXQ_BOOL &&
             dtypes[c->out->dtype].size == dtypes[c->in[0]->dtype].size) ||
            REFUSE(c, "`dtype` must be a number of the same width as the elements of `x`"));
}

const fxq_op op_bitcast = {
    .name = "bitcast",
    PARAMS({"x", T_ANY}),
    ATTRS(cast_attrs, WORD_FIELD(cast_attrs, dtype, dtype_names, FXQ_F32)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_bitcast,
    .eval = eval_view,
};
