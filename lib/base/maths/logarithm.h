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

/* A number as the sum of two floats, the second far smaller. */
typedef struct float_pair {
    vf high, low;
} float_pair;

/* Exact, if `large` is 0 or the larger in size. */
INLINE float_pair pair_of_sum(vf large, vf small) {
    vf high = large + small;
    return (float_pair){high, (large - high) + small};
}

/* log(x) to about 30 bits, for a positive and finite x: log(1 + f) is 2 atanh(f / (2 + f)). */
INLINE float_pair precise_log(vf x) {
    float_parts p = split_float(x);
    float_pair below = pair_of_sum(vf_set(2), p.fraction);
    vf inverse = 1 / below.high;
    vf s = p.fraction * inverse;
    vf s_low = vf_fma(-s, below.low, vf_fma(-s, below.high, p.fraction)) * inverse;
    vf square = s * s;
    vf series = POLYNOMIAL(square, 0.121400498F, 0.142493814F, 0.200004861F, 0.333333313F);
    vf rest = vf_fma(square, vf_fma(s, series, s_low), s_low);
    /* ln 2 in two parts, the first short enough that its product with an exponent is exact. */
    float_pair sum = pair_of_sum(p.exponent * 0x1.62e4p-1F, s + s);
    return pair_of_sum(sum.high,
                       vf_fma(p.exponent, vf_set(0x1.7f7d1cp-20F), sum.low) + (rest + rest));
}

/* With the special cases of C's pow(). */
INLINE vf vf_pow(vf x, vf y) {
    vf size = vf_abs(x);
    float_pair logarithm = precise_log(size);
    vf high = with_log_limits(logarithm.high, size);
    vf product = y * high;
    vf lost = vf_fma(y, logarithm.low, vf_fma(y, high, -product));
    lost = vf_if_less(vf_abs(product), vf_set(200), lost, vf_set(0));
    vf power = vf_where((y == 0) | (size == 1), vf_set(1), scaled_exp(product, &lost, 0));
    if (!vi_any((vi)x >> 31))
        return power;
    vi is_whole = vf_round(y) == y;
    vi is_odd = is_whole & (vf_round(y * 0.5F) != y * 0.5F);
    vi is_complex = ~is_whole & (x < 0) & (x > -INFINITY);
    return vf_where(is_complex, vf_set(NAN), vf_flip(power, (vbits)is_odd & (vbits)x));
}

#endif
