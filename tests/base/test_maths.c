/* fxq's transcendental functions, against the C library's in double. */
#include "support/support.h"

#include "base/maths/doubles.h"
#include "base/maths/maths.h"

#include <float.h>
#include <string.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double softplus(double x) {
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static double mish(double x) {
    return x * tanh(softplus(x));
}

static double gelu(double x) {
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_tanh(double x) {
    return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

static double exp2_to_127(double x) {
    return exp2(fmin(x, 127)) + (isnan(x) ? x : 0);
}

/* musl's gives a number for some negative arguments. */
static double acosh_in_domain(double x) {
    return x < 1 ? NAN : acosh(x);
}

static float quick_exp2_to_127(float x) {
    return maths_exp2_quick(x > 127 ? 127 : x);
}

#define ROW(name, ...) \
    { #name, maths_##name, name, __VA_ARGS__ }

static const struct {
    const char *name;
    float (*own)(float);
    double (*exact)(double);
    double ulps;
    double negligible; /* an error below this is not counted */
    /* An exponent that is rounded first costs this many more units for each 1 in its size. */
    double ulps_per_exponent;
} functions[] = {
    ROW(exp, 1.5),
    ROW(expm1, 2),
    ROW(sigmoid, 3, 0, 0.04),
    ROW(silu, 4, 1e-42, 0.04),
    ROW(tanh, 4),
    ROW(sinh, 2),
    ROW(cosh, 2),
    ROW(softplus, 3),
    ROW(mish, 5, 1e-42),
    ROW(erf, 3),
    ROW(erfc, 5),
    ROW(log, 1.5),
    ROW(log1p, 2),
    ROW(asinh, 3),
    {"acosh", maths_acosh, acosh_in_domain, 3},
    ROW(atanh, 3),
    ROW(sin, 2),
    ROW(cos, 2),
    ROW(tan, 4),
    ROW(asin, 3),
    ROW(acos, 2),
    ROW(atan, 2),
    ROW(gelu, 6, 1e-38, 4),
    ROW(gelu_tanh, 4, 1e-42, 3),
    {"exp2_quick", quick_exp2_to_127, exp2_to_127, 3, FLT_MIN},
};

static const float landmarks[] = {
    0,           FLT_TRUE_MIN, 1e-40F, FLT_MIN, 1e-20F,   0.5F,  1,   2,
    3,           2.5F,         88.7F,  88.8F,   89.4F,    89.5F, 103, 0x1p17F,
    0x1p23F + 1, 0x1p24F,      1e30F,  FLT_MAX, INFINITY, NAN,
};

static float landmark(size_t i) {
    return i % 2 ? -landmarks[i / 2] : landmarks[i / 2];
}

/* Any bits, an ordinary size, or a neighbour of 1. */
static float random_argument(int i) {
    uint32_t bits = (uint32_t)random_int(0, UINT32_MAX);
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    float ordinary = ldexpf(random_real(-1, 1), (int)random_int(-2, 7));
    return i % 4 == 0 ? x : i % 4 == 1 ? 1 + ldexpf(ordinary, -12) : ordinary;
}

/* In units of the last place. A wrong NaN, infinity or sign counts as an infinite error. */
static double error_of(float own, double exact, double negligible) {
    if (isnan(own) || isnan(exact))
        return isnan(own) && isnan(exact) ? 0 : INFINITY;
    if (!signbit(own) != !signbit(exact))
        return INFINITY;
    if (own == (float)exact || fabs(own - exact) < negligible)
        return 0;
    return fabs(own - exact) / ldexp(1, ilogb(fmin(fmax(fabs(exact), FLT_MIN), FLT_MAX)) - 23);
}

START_TEST(a_function_is_within_its_bound) {
    for (size_t i = 0; i < 100000; i++) {
        float x = i < 2 * COUNT_OF(landmarks) ? landmark(i) : random_argument((int)i);
        double exact = functions[_i].exact(x);
        float own = functions[_i].own(x);
        double exponent = x < -1 ? -log(fabs(exact)) : 0;
        double bound =
            functions[_i].ulps + functions[_i].ulps_per_exponent * fmin(fmax(exponent, 0), 100);
        if (error_of(own, exact, functions[_i].negligible) > bound)
            ck_abort_msg("%s(%.9g) is %.9g, not %.9g", functions[_i].name, x, own, exact);
    }
}
END_TEST

START_TEST(pow_and_atan2_are_within_their_bounds) {
    const size_t marks = 2 * COUNT_OF(landmarks);
    for (size_t i = 0; i < 200000; i++) {
        float x = i < marks * marks ? landmark(i % marks) : random_argument((int)i);
        float y = i < marks * marks ? landmark(i / marks) : random_argument((int)i / 4);
        y = i >= marks * marks && i % 3 == 0 ? roundf(y) : y;
        bool is_short = fabsf(y) == 0.5F || (fabsf(y) <= 4 && y == roundf(y));
        if (error_of(maths_pow(x, y), pow((double)x, y), y == -2 ? FLT_MIN : 0) >
            (is_short ? 3 : 0.6))
            ck_abort_msg("pow(%.9g, %.9g) is %.9g", x, y, maths_pow(x, y));
        if (error_of(maths_atan2(x, y), atan2((double)x, y), 0) > 3)
            ck_abort_msg("atan2(%.9g, %.9g) is %.9g", x, y, maths_atan2(x, y));
    }
}
END_TEST

START_TEST(the_exponential_in_double_is_within_one_unit) {
    for (size_t i = 0; i < 20000; i++) {
        double x =
            i < 2 * COUNT_OF(landmarks) ? landmark(i) : random_real(-1, 1) * (i % 2 ? 760.1 : 1.1);
        double own = double_exp(x);
        if (isnan(x) ? !isnan(own) : own != exp(x) && nextafter(own, exp(x)) != exp(x))
            ck_abort_msg("exp(%.17g) is %.17g, not %.17g", x, own, exp(x));
    }
}
END_TEST

/* Models cast such results to integers, or compare them. */
START_TEST(plain_results_are_exact) {
    ck_assert(maths_exp(0) == 1 && maths_exp2_quick(0) == 1 && maths_exp2_quick(-3) == 0.125F);
    ck_assert(maths_cos(0) == 1 && maths_cosh(0) == 1 && maths_erfc(0) == 1 && maths_log(1) == 0);
    ck_assert(maths_sigmoid(0) == 0.5F && maths_sigmoid(20) == 1);
    ck_assert(maths_tanh(10) == 1 && maths_erf(4) == 1 && maths_gelu(6) == 6);
    for (int n = -149; n < 128; n++)
        ck_assert_msg(maths_pow(2, (float)n) == ldexpf(1, n), "2^%d", n);
    for (int64_t base = 3; base < 100; base++)
        for (int64_t n = 1, power = base; power < 1 << 24; n++, power *= base)
            ck_assert(maths_pow((float)base, (float)n) == (float)power);
    ck_assert(maths_pow(10000, 0.25F) == 10 && maths_log(8) == (float)log(8));
}
END_TEST

/* Where C libraries have been wrong. The core calls these on doubles. */
START_TEST(the_c_librarys_functions_are_sound) {
    static volatile double at[] = {M_PI, 1e30, 1.000000001, 1.0001, 0.49999999999999994, -2.5};
    const double pairs[][2] = {
        {sin(at[0]), 1.2246467991473532e-16},      {cos(at[1]), -0.99995646089596646},
        {acosh(at[2]), 4.4721361396399915e-05},    {acosh(at[1]), 69.77069997038132},
        {pow(at[3], 1e6), 2.6747109931126854e+43},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        ck_assert_double_eq_tol(pairs[i][0] / pairs[i][1], 1, 1e-15);
    ck_assert(round(at[4]) == 0 && llround(at[4]) == 0 && round(at[5]) == -3);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_c_librarys_functions_are_sound);
    tcase_add_loop_test(tests, a_function_is_within_its_bound, 0, COUNT_OF(functions));
    tcase_add_test(tests, pow_and_atan2_are_within_their_bounds);
    tcase_add_test(tests, the_exponential_in_double_is_within_one_unit);
    tcase_add_test(tests, plain_results_are_exact);
}
