/* Each function reduces its argument, and sums a Taylor series by Horner's rule. */
#include "base/maths/doubles.h"

#include "base/maths/double_exp.h"

#include <math.h>

/* Their sum is ln 2. The first is so short that an exponent times it is exact. */
#define LN2_SHORT 0x1.62e42feep-1
#define LN2_REST 0x1.a39ef35793c76p-33

double double_exp(double x) {
    return exp_of_double(x);
}

/* log(m) is 2 atanh((m - 1) / (m + 1)). */
double double_log(double x) {
    static const double odd_reciprocals[] = {1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13,
                                             1.0 / 11, 1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3};
    if (!(x > 0 && x < INFINITY))
        return x == 0 ? -INFINITY : x > 0 ? x : NAN;
    int octaves = 0;
    double m = frexp(x, &octaves);
    if (m < M_SQRT1_2) {
        m *= 2;
        octaves--;
    }
    double s = (m - 1) / (m + 1);
    double tail = 0;
    for (unsigned i = 0; i < sizeof odd_reciprocals / sizeof *odd_reciprocals; i++)
        tail = (tail + odd_reciprocals[i]) * (s * s);
    return octaves * LN2_SHORT + (2 * s + (2 * s * tail + octaves * LN2_REST));
}

double double_pow(double x, double y) {
    return y == 0 ? 1 : double_exp(y * double_log(x));
}

double decibels_of(double ratio) {
    return 10 * double_log(ratio) / M_LN10;
}

double ratio_of_decibels(double decibels) {
    return double_exp(decibels / 10 * M_LN10);
}

phasor phasor_at(int64_t part, int64_t whole) {
    int64_t quarters = (8 * part + whole) / (2 * whole);
    double angle = (double)(4 * part - quarters * whole) / (double)whole * M_PI_2;
    phasor p = {1, 1};
    for (int n = 18; n > 0; n -= 2) {
        p.re = 1 - p.re * angle * angle / (n * (n - 1));
        p.im = 1 - p.im * angle * angle / (n * (n + 1));
    }
    p.im *= angle;
    for (; quarters > 0; quarters--)
        p = (phasor){0 - p.im, p.re};
    return p;
}
