/* The logarithm, and the functions that are built on it. See lanes.h. */
#ifndef FXQ_BASE_MATHS_LOGARITHM_H
#define FXQ_BASE_MATHS_LOGARITHM_H

#include "base/maths/exponential.h"

/* x = 2^exponent (1 + fraction), with 1 + fraction between the roots of 1/2 and 2. */
typedef struct float_parts {
    vf exponent, fraction;
} float_parts;

INLINE float_parts split_float(vf x) {
    const vf least_normal = vf_set(0x1p-126F);
    const uint32_t root_of_half = 0x3f3504f3;
    vbits above = (vbits)vf_if_less(x, least_normal, x * 0x1p23F, x) - root_of_half;
    vf exponent = vf_from((vi)above >> 23);
    return (float_parts){vf_if_less(x, least_normal, exponent - 23, exponent),
                         (vf)((above & 0x7fffff) + root_of_half) - 1};
}

/* `y` where x is positive and finite, and otherwise the logarithm of x. */
INLINE vf with_log_limits(vf y, vf x) {
    vf limit = vf_if_less(x, vf_set(0), vf_set(NAN), vf_set(-INFINITY));
    return vf_if_less(x, vf_set(INFINITY), vf_if_less(vf_set(0), x, y, limit), x);
}

/* log(x) + small */
INLINE vf log_plus(vf x, vf small) {
    float_parts p = split_float(x);
    vf f = p.fraction;
    vf rest = vf_fma(f * f,
                     POLYNOMIAL(f, 0.0874251649F, -0.143128246F, 0.149174526F, -0.165696949F,
                                0.199620545F, -0.250017941F, 0.333339512F, -0.499999911F),
                     vf_fma(p.exponent, vf_set(LN2_LOW), small));
    return with_log_limits(vf_fma(p.exponent, vf_set(LN2_HIGH), f + rest), x);
}

INLINE vf vf_log(vf x) {
    return log_plus(x, vf_set(0));
}

/* What 1 + x loses to rounding comes back through the derivative. */
INLINE vf vf_log1p(vf x) {
    vf sum = 1 + x;
    return vf_with_sign(log_plus(sum, (x - (sum - 1)) / sum), x);
}

/* log(1 + t + extra), where `extra` is t itself for a t whose square might overflow. */
INLINE vf log1p_of_sum(vf t, vf extra) {
    const vf large = vf_set(0x1p30F);
    vf y = vf_log1p(vf_if_less(t, large, t + extra, t));
    return vf_if_less(t, large, y, y + LN2_HIGH);
}

INLINE vf vf_asinh(vf x) {
    return vf_with_sign(log1p_of_sum(vf_abs(x), x * x / (1 + vf_sqrt(vf_fma(x, x, vf_set(1))))), x);
}

INLINE vf vf_acosh(vf x) {
    vf t = x - 1;
    return vf_if_less(t, vf_set(0), vf_set(NAN), log1p_of_sum(t, vf_sqrt(vf_fma(t, t, t + t))));
}

INLINE vf vf_atanh(vf x) {
    vf t = vf_abs(x);
    return vf_with_sign(0.5F * vf_log1p((t + t) / (1 - t)), x);
}

/* size^y for a size that is not negative, in double. So it is nearly always correctly rounded, and
 * exact where the result is a float: models truncate powers to integers. */
INLINE vf power_of_size(vf size, vf y) {
    typedef double vd __attribute__((vector_size(2 * sizeof(vf))));
    typedef uint64_t long_bits __attribute__((vector_size(sizeof(vd))));
    const double rounder = 0x1.8p52 + 1023;
    float_parts p = split_float(size);
    /* log(1 + f) is 2 atanh(f / (2 + f)). Both series are Taylor's. */
    vd f = __builtin_convertvector(p.fraction, vd);
    vd s = f / (2 + f);
    vd s2 = s * s;
    vd s4 = s2 * s2;
    vd series =
        (1 + s2 * (1.0 / 3)) + s4 * ((0.2 + s2 * (1.0 / 7)) + s4 * (1.0 / 9 + s2 * (1.0 / 11)));
    vd log2 =
        __builtin_convertvector(with_log_limits(p.exponent, size), vd) + s * (2 * M_LOG2E) * series;
    vd t = log2 * __builtin_convertvector(y, vd);
    vd shifted = t + rounder;
    vd r = (t - (shifted - rounder)) * M_LN2;
    vd r2 = r * r;
    vd high_terms =
        (1.0 / 24 + r * (1.0 / 120)) + r2 * ((1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320));
    vd power = (1 + r) + r2 * ((0.5 + r * (1.0 / 6)) + r2 * high_terms);
    vf exponent = __builtin_convertvector(t, vf);
    vf result = __builtin_convertvector(power * (vd)((long_bits)shifted << 52), vf);
    result = vf_if_less(vf_set(200), exponent, vf_set(INFINITY), result);
    return vf_if_less(exponent, vf_set(-200), vf_set(0), result);
}

/* The exponents that models use most take a few multiplications, a root or a reciprocal. */
INLINE vi is_short_exponent(vf y) {
    vf size = vf_abs(y);
    return (size == 0.5F) | (size == 1) | (size == 2) | (y == 3) | (y == 4);
}

INLINE vf short_power(vf x, vf y) {
    vf size = vf_abs(y);
    vf square = x * x;
    vf higher = square * vf_if_less(size, vf_set(4), x, square);
    vf power = vf_if_less(size, vf_set(2), x, vf_if_less(size, vf_set(3), square, higher));
    if (vi_any(size < 1))
        power = vf_if_less(size, vf_set(1), vf_sqrt(vf_where(x == -INFINITY, -x, x + 0)), power);
    return vi_any(y < 0) ? vf_if_less(y, vf_set(0), 1 / power, power) : power;
}

/* With the special cases of C's pow(). */
INLINE vf vf_pow(vf x, vf y) {
    vi is_short = is_short_exponent(y);
    vf power = vi_any(is_short) ? short_power(x, y) : x;
    if (!vi_any(~is_short))
        return power;
    vf other = vf_where((y == 0) | (vf_abs(x) == 1), vf_set(1), power_of_size(vf_abs(x), y));
    if (vi_any((vi)x >> 31)) {
        vi is_whole = vf_round(y) == y;
        vi is_odd = is_whole & (vf_round(y * 0.5F) != y * 0.5F);
        vi is_complex = ~is_whole & (x < 0) & (x > -INFINITY);
        other = vf_where(is_complex, vf_set(NAN), vf_flip(other, (vbits)is_odd & (vbits)x));
    }
    return vf_where(is_short, power, other);
}

#endif
