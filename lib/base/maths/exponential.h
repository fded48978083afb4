/* The exponential, and the functions that are built on it. See lanes.h. */
#ifndef FXQ_BASE_MATHS_EXPONENTIAL_H
#define FXQ_BASE_MATHS_EXPONENTIAL_H

#include "base/maths/lanes.h"

#define LOG2_E 1.44269504F
#define LN2_HIGH 0x1.62e43p-1F
#define LN2_LOW -0x1.05c61p-29F

/* Like ROUNDER, but adds the exponent's bias to the integer. */
#define BIASED_ROUNDER (ROUNDER + 127)

/* 2^n, where `shifted` is n + BIASED_ROUNDER. It is 0 at n = -127. */
INLINE vf power_of_two(vf shifted) {
    return (vf)((vbits)shifted << 23);
}

/* 2^x for x <= 127, to 3 units in the last place, and 0 below -126.5. Cheap, for softmax. */
INLINE vf vf_exp2_quick(vf x) {
    x = vf_max(vf_set(-127), x);
    vf shifted = x + BIASED_ROUNDER;
    return POLYNOMIAL(x - (shifted - BIASED_ROUNDER), 0.00132694107F, 0.00967129506F, 0.0555071123F,
                      0.240222469F, 0.693147004F, 1) *
           power_of_two(shifted);
}

/* x = n ln 2 + rest, and `shifted` is n + `rounder`. */
typedef struct octaves {
    vf shifted, rest;
} octaves;

INLINE octaves split_octaves(vf x, float rounder) {
    vf shifted = vf_fma(x, vf_set(LOG2_E), vf_set(rounder));
    vf n = shifted - rounder;
    return (octaves){shifted, vf_fma(n, vf_set(-LN2_LOW), vf_fma(n, vf_set(-LN2_HIGH), x))};
}

/* (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2. */
#define EXP_TERMS 0.00138706516F, 0.00836625975F, 0.0416674353F, 0.166665465F, 0.49999997F

/* e^(x + small) * 2^doublings, for |small| < 2^-10 and 0 or -1 doublings. The power of two comes in
 * two halves, so that results can be subnormal or infinite. At the lower limit a half is exactly 0,
 * which spares masked values the processor's slow path for underflow. */
INLINE vf scaled_exp(vf x, const vf *small, int doublings) {
    const float rounder = ROUNDER + 254 + (float)doublings;
    octaves o = split_octaves(vf_clamp(x, -175.3F, 90), rounder);
    vf significand = POLYNOMIAL(small ? o.rest + *small : o.rest, EXP_TERMS, 1, 1);
#if defined(vf_scale)
    return vf_scale(significand, o.shifted - (ROUNDER + 254));
#else
    vbits both = (vbits)o.shifted << 23;
    vbits half = (vbits)o.shifted >> 1 << 23;
    return significand * (vf)half * (vf)(both - half);
#endif
}

INLINE vf vf_exp(vf x) {
    return scaled_exp(x, NULL, 0);
}

/* e^x for x <= 40, which needs only one variable power of two. */
INLINE vf vf_exp_bounded(vf x) {
    octaves o = split_octaves(vf_max(vf_set(-132.4F), x), BIASED_ROUNDER + 64);
    return POLYNOMIAL(o.rest, EXP_TERMS, 1, 1) * power_of_two(o.shifted) * 0x1p-64F;
}

/* The power of two is halved until the end, since 2^128 is not a float. */
INLINE vf vf_expm1(vf x) {
    octaves o = split_octaves(vf_clamp(x, -80, 89), BIASED_ROUNDER - 1);
    vf power = power_of_two(o.shifted);
    vf rise = vf_fma(o.rest * o.rest, POLYNOMIAL(o.rest, EXP_TERMS), o.rest);
    /* Halving would round a subnormal. */
    return vf_if_less(vf_abs(x), vf_set(0x1p-25F), x, 2 * vf_fma(power, rise, power - 0.5F));
}

/* 2^(a b) - 1, for a product between -126 and 127. */
INLINE vf exp2m1_of_product(vf a, vf b) {
    vf shifted = vf_fma(a, b, vf_set(BIASED_ROUNDER));
    vf fraction = vf_fma(a, b, BIASED_ROUNDER - shifted);
    vf power = power_of_two(shifted);
    return vf_fma(power * fraction,
                  POLYNOMIAL(fraction, 0.00015383662F, 0.00133873906F, 0.00961830746F,
                             0.0555036739F, 0.240226492F, 0.693147182F),
                  power - 1);
}

/* Gates make this the most used function, so its chain of operations is kept short. ln 2 has one
 * part, which costs the far tail a few units. Both terms of the ratio are scaled by 2^64, so that
 * the tail reaches the subnormals. */
INLINE vf vf_sigmoid(vf x) {
    const float rounder = BIASED_ROUNDER + 64;
    vf t = vf_max(vf_set(-132.4F), vf_with_sign(x, vf_set(-1)));
    vf shifted = vf_fma(t, vf_set(LOG2_E), vf_set(rounder));
    vf r = vf_fma(shifted - rounder, vf_set(-LN2_HIGH), t);
    vf square = r * r;
    static const float terms[] = {EXP_TERMS};
    vf high = vf_fma(square, vf_set(terms[0]), vf_fma(r, vf_set(terms[1]), vf_set(terms[2])));
    vf rest = vf_fma(square, high, vf_fma(r, vf_set(terms[3]), vf_set(terms[4])));
    vf small = vf_fma(square, rest, 1 + r) * power_of_two(shifted);
    return vf_if_less(x, vf_set(0), small, vf_set(0x1p64F)) / (0x1p64F + small);
}

INLINE vf vf_silu(vf x) {
    return x * vf_sigmoid(x);
}

INLINE vf vf_tanh(vf x) {
    vf rise = exp2m1_of_product(vf_min(vf_set(10), vf_abs(x)), vf_set(2 * LOG2_E));
    return vf_with_sign(rise / (rise + 2), x);
}

INLINE vf vf_sinh(vf x) {
    vf half = scaled_exp(vf_abs(x), NULL, -1);
    vf square = x * x;
    vf series =
        vf_fma(x * square, POLYNOMIAL(square, 0.000203728341F, 0.00833027437F, 0.166667163F), x);
    return vf_with_sign(vf_if_less(square, vf_set(1), series, half - 0.25F / half), x);
}

INLINE vf vf_cosh(vf x) {
    vf half = scaled_exp(vf_abs(x), NULL, -1);
    return half + 0.25F / half;
}

/* max(x, 0) + log(1 + e^-|x|) */
INLINE vf vf_softplus(vf x) {
    vf small = vf_exp_bounded(-vf_abs(x));
    return vf_fma(small,
                  POLYNOMIAL(small, -0.00331061683F, 0.0201682355F, -0.0575940609F, 0.106731683F,
                             -0.153508499F, 0.196937457F, -0.249582469F, 0.333304763F,
                             -0.499999315F, 1),
                  vf_max(vf_set(0), x));
}

/* With u = e^x, tanh(softplus(x)) is u (u + 2) / (u (u + 2) + 2). */
INLINE vf vf_mish(vf x) {
    vf u = vf_exp_bounded(vf_min(vf_set(20), x));
    vf top = vf_fma(u, u, u + u);
    return x * (top / (top + 2));
}

/* 1 - 2^p, where the polynomial p is log2(erfc |x|). It is formed as expm1 is, so one formula
 * serves small arguments too. */
INLINE vf vf_erf(vf x) {
    vf t = vf_min(vf_set(4), vf_abs(x));
    vf slope = POLYNOMIAL(t, -5.97538456e-05F, 0.000557353836F, -0.00182816724F, -0.000265111186F,
                          0.0278522093F, -0.148321569F, -0.918444693F, -1.62790704F);
    return vf_with_sign(exp2m1_of_product(t, slope), x);
}

/* erfc(t) e^(t^2) (t + 2) is smooth in (t - 2) / (t + 2). */
INLINE vf vf_erfc(vf x) {
    vf t = vf_min(vf_set(10.3F), vf_abs(x));
    vf square = t * t;
    vf lost = vf_fma(-t, t, square);
    vf smooth = POLYNOMIAL((t - 2) / (t + 2), -4.30791952e-05F, -0.000525943062F, -0.000731484615F,
                           0.00303952605F, 0.00643828791F, -0.021501556F, -0.0364367403F,
                           0.279471338F, -0.68716085F, 1.02158272F);
    vf tail = smooth / (t + 2) * scaled_exp(-square, &lost, 0);
    return vf_if_less(x, vf_set(0), 2 - tail, tail);
}

/* x times the normal distribution's mass below x. The mass above t is e^(-t^2 / 2) times a ratio of
 * polynomials. Minus infinity gives NaN, as in the frameworks' formula. */
INLINE vf vf_gelu(vf x) {
    vf t = vf_min(vf_set(14), vf_abs(x));
    vf above = POLYNOMIAL(t, 0.0141982138F, 0.107322857F, 0.340444744F, 0.5F);
    vf below = POLYNOMIAL(t, 0.0356023312F, 0.268606454F, 0.894564092F, 1.47877169F, 1);
    vf tail = above / below * vf_exp2_quick(t * t * (-LOG2_E / 2));
    return x * vf_if_less(x, vf_set(0), tail, 1 - tail);
}

INLINE vf vf_gelu_tanh(vf x) {
    const double slope = M_2_SQRTPI * M_SQRT2;
    return x *
           vf_sigmoid(x * vf_fma(x * x, vf_set((float)(slope * 0.044715)), vf_set((float)slope)));
}

#endif
