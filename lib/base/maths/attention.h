/* Attention's formulas for one score or one token. See lanes.h, and ops/attention_eval.c for how
 * they fit together. */
#ifndef FXQ_BASE_MATHS_ATTENTION_H
#define FXQ_BASE_MATHS_ATTENTION_H

#include "base/attention.h"
#include "base/maths/logarithm.h"

#include <float.h>

INLINE vf capped_score(vf scaled, float cap) {
    return vf_tanh(scaled / cap) * cap;
}

/* Rounds as the unfused ops would, because a huge mask value must swallow the score. */
INLINE vf masked_score(vf scaled, vf mask, bool fills) {
    return fills ? vf_if_less(vf_set(HIGHEST_FILL), mask, scaled + mask, mask) : scaled + mask;
}

/* A peak is at least this, so that scores of minus infinity weigh 0 rather than NaN. */
#define LOWEST_PEAK (-FLT_MAX)

INLINE vf weight_below(vf peak, vf score) {
    return vf_exp2_quick((score - peak) * LOG2_E);
}

/* The rest is for int8 products. */

/* A mask value below HIDING_MASK hides its key. A query is left to float unless the highest of its
 * mask values is within MASK_REACH of 0. */
#define HIDING_MASK (-5000.0F)
#define MASK_REACH 1000.0F
/* Below the score of any key that is not hidden. */
#define LOWEST_CODED_PEAK (4 * HIDING_MASK)

/* A token's largest magnitude counts as at least LEAST_TOP. A value's may be at most MOST_TOP. */
#define LEAST_TOP 0x1p-41F
#define MOST_TOP 0x1p40F
#define TOP_CODE 127.0F

/* A token's *roughness* is its scale times its Euclidean norm. Rounding gives a score an error
 * whose variance is about a sixth of its query's roughness times its key's. This limit on that
 * product is a standard deviation of 1/12. */
#define MOST_ROUGHNESS (6.0F / 144)

/* A token's squares are added up in this many partial sums. */
enum { SQUARE_SUMS = 4 };

INLINE vf token_norm(const vf squares[SQUARE_SUMS]) {
    return vf_sqrt(((squares[0] + squares[2]) + (squares[1] + squares[3])) + LEAST_TOP * LEAST_TOP);
}

/* `top` is a token's largest magnitude. */
INLINE vf token_scale(vf top) {
    return vf_max(top, vf_set(LEAST_TOP)) * (1 / TOP_CODE);
}

INLINE vf mask_or_hidden(vf mask) {
    return vf_if_less(mask, vf_set(HIDING_MASK), vf_set(-INFINITY), mask);
}

/* Logarithms to base 2, in the fixed-point form that is also a float's bits. */
#define OCTAVE 0x1p23F

/* For coarse_weight(): puts the peak at 2^7. */
INLINE vf coarse_shift(vf peak) {
    return vf_fma(peak, vf_set(-LOG2_E * OCTAVE), vf_set((127 + 7) * OCTAVE));
}

/* 252 e^(score - peak) to 0.2%, which is finer than a code. The margin below 255 covers that error.
 * The exponent's bits are the power of two, and a quadratic in the mantissa gives the rest. */
INLINE vf coarse_weight(vf shift, vf score) {
    vf fixed = vf_max(vf_fma(score, vf_set(LOG2_E * OCTAVE), shift), vf_set(0));
    vi bits = __builtin_convertvector(fixed, vi);
    vf mantissa = (vf)((bits & 0x7fffff) | 0x3f800000);
    return POLYNOMIAL(mantissa, 0.663841486F, -0.0329577103F, 1.34126031F) *
           (vf)(bits & 0x7f800000);
}

#endif
