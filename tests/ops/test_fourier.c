/* The Fourier transform, and the functions of doubles behind it and behind quantizing. */
#include "base/maths/doubles.h"
#include "support/support.h"

#include <float.h>

/* Powers of 4 and 2, odd factors, the largest radix, and primes beyond it. */
static const int lengths[] = {1, 2, 3, 8, 30, 64, 124, 400, 37, 202, 509};

START_TEST(a_transform_is_the_sum_that_defines_it) {
    int n = lengths[_i / 2];
    bool inverse = _i % 2;
    fxq_graph *g = parse("%%x = placeholder : f64[3, %d, 2]\n"
                         "%%y = dft(%%x, axis=1, length=%d, inverse=%s)\noutput(%%y)",
                         n, n, inverse ? "true" : "false");
    const fxq_tensor *in = random_inputs(g);
    const double *x = in->data;
    const double *y = interpret(g, in)->data;
    double worst = 0;
    for (int64_t i = 0; i < (int64_t)3 * n; i++) {
        phasor sum = {0};
        for (int64_t k = 0; k < n; k++) {
            const double *term = x + 2 * (i / n * n + k);
            double angle = (inverse ? 2 : -2) * M_PI * (double)(i * k % n) / n;
            sum.re += term[0] * cos(angle) - term[1] * sin(angle);
            sum.im += term[0] * sin(angle) + term[1] * cos(angle);
        }
        double factor = inverse ? n : 1;
        double error = hypot(y[2 * i] * factor - sum.re, y[2 * i + 1] * factor - sum.im);
        worst = error <= worst ? worst : error;
        ck_assert(!isnan(error));
    }
    ck_assert_double_lt(worst, 1e-12);
}
END_TEST

START_TEST(functions_of_doubles_are_accurate) {
    for (int i = 0; i < 2000; i++) {
        double x = random_real(-700, 700) * ldexp(1 + 1e-9 * i, -(i % 40));
        double y = exp(x);
        ck_assert_double_le(fabs(double_exp(x) - y), 2 * DBL_EPSILON * y);
        ck_assert_double_le(fabs(double_log(y) - log(y)), 3 * DBL_EPSILON * fabs(log(y)));
    }
    ck_assert(double_exp(-INFINITY) == 0 && double_exp(800) == INFINITY && isnan(double_exp(NAN)));
    ck_assert(double_log(0) == -INFINITY && double_log(1) == 0 && isnan(double_log(-1)));
    ck_assert_double_eq_tol(double_log(DBL_TRUE_MIN), log(DBL_TRUE_MIN), 1e-12);
    ck_assert_double_eq_tol(ratio_of_decibels(decibels_of(1234.5)), 1234.5, 1e-11);
    ck_assert_double_eq_tol(double_pow(81, -0.25), 1.0 / 3, 1e-15);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_transform_is_the_sum_that_defines_it, 0, 2 * COUNT_OF(lengths));
    tcase_add_test(tests, functions_of_doubles_are_accurate);
}
