/* double_exp() of doubles.h, inline and without a branch, so that a loop over it can be vectorized.
 */
#ifndef FXQ_BASE_MATHS_DOUBLE_EXP_H
#define FXQ_BASE_MATHS_DOUBLE_EXP_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t bits_of_double(double x) {
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline double double_of_bits(uint64_t bits) {
    double x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Good to one unit in the last place. It is scaled_exp() of exponential.h, with Taylor's series. */
static inline __attribute__((always_inline)) double exp_of_double(double x) {
    const double rounder = 0x1.8p52 + 2046;
    const uint64_t is_far = -(uint64_t)(fabs(x) > 1024);
    x = double_of_bits((bits_of_double(x) & ~is_far) |
                       (bits_of_double(copysign(1024, x)) & is_far));
    double shifted = x * M_LOG2E + rounder;
    double n = shifted - rounder;
    /* ln 2 in two parts, the first short enough that n times it is exact. */
    double r = (x - n * 0x1.62e42fefap-1) - n * 0x1.cf79abc9e3b3ap-40;
    double s = r * r;
    double even =
        1.0 / 2 +
        s * (1.0 / 24 +
             s * (1.0 / 720 + s * (1.0 / 40320 + s * (1.0 / 3628800 + s * (1.0 / 479001600)))));
    double odd =
        1.0 / 6 +
        s * (1.0 / 120 +
             s * (1.0 / 5040 + s * (1.0 / 362880 + s * (1.0 / 39916800 + s * (1.0 / 6227020800)))));
    uint64_t both = bits_of_double(shifted) << 52;
    uint64_t half = bits_of_double(shifted) >> 1 << 52;
    return (1 + (r + s * (even + r * odd))) * double_of_bits(half) * double_of_bits(both - half);
}

#endif
