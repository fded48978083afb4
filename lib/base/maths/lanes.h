/* What the functions of this folder are written on.
 *
 * They use only correctly rounded operations, and no lane looks at another, so they give the same
 * bits at any vector width. A kernel includes them through kernels/simd/maths.h, and gets its
 * instruction set's vectors. Other code gets the vectors of one lane that are defined here, or
 * calls maths.h. tools/fit_polynomials.py fits the polynomials. */
#ifndef FXQ_BASE_MATHS_LANES_H
#define FXQ_BASE_MATHS_LANES_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(FXQ_KERNELS_SIMD_SIMD_H)

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED

enum { LANES = 1 };
typedef float vf __attribute__((vector_size(4)));
typedef int32_t vi __attribute__((vector_size(4)));

INLINE vf vf_set(float x) {
    return (vf){x};
}

INLINE vf vf_from(vi x) {
    return (vf){(float)x[0]};
}

INLINE vf vf_abs(vf x) {
    return (vf){fabsf(x[0])};
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return (vf){fmaf(a[0], b[0], c[0])};
}

INLINE vf vf_sqrt(vf x) {
    return (vf){sqrtf(x[0])};
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return (vf){a[0] < b[0] ? then[0] : otherwise[0]};
}

/* These two give `b` if either is NaN. */
INLINE vf vf_min(vf a, vf b) {
    return vf_if_less(a, b, a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return vf_if_less(b, a, a, b);
}

INLINE vf vf_clamp(vf x, float low, float high) {
    return vf_min(vf_set(high), vf_max(vf_set(low), x));
}

INLINE bool vi_any(vi mask) {
    return mask[0] != 0;
}

#endif

/* Unsigned, so that sums and shifts may wrap. */
typedef uint32_t vbits __attribute__((vector_size(sizeof(vf))));

#define SIGN_BIT 0x80000000U

/* Adding this to a number below 2^22 rounds it to an integer, which is left in the low bits. */
#define ROUNDER 0x1.8p23F

/* Terms run from the highest power down. */
#define POLYNOMIAL(x, ...)                                                 \
    __extension__({                                                        \
        static const float terms[] = {__VA_ARGS__};                        \
        vf point = (x);                                                    \
        vf value = vf_set(terms[0]);                                       \
        UNROLLED                                                           \
        for (size_t term = 1; term < sizeof terms / sizeof *terms; term++) \
            value = vf_fma(value, point, vf_set(terms[term]));             \
        value;                                                             \
    })

/* The mask is a comparison's result. */
INLINE vf vf_where(vi mask, vf then, vf otherwise) {
    return (vf)((mask & (vi)then) | (~mask & (vi)otherwise));
}

INLINE vf vf_with_sign(vf magnitude, vf sign) {
    return (vf)(((vbits)magnitude & ~SIGN_BIT) | ((vbits)sign & SIGN_BIT));
}

/* Negates x where the top bit of `sign` is set. */
INLINE vf vf_flip(vf x, vbits sign) {
    return (vf)((vbits)x ^ (sign & SIGN_BIT));
}

/* To the nearest integer, and to the even one from a tie. */
INLINE vf vf_round(vf x) {
    vf size = vf_abs(x);
    return vf_if_less(size, vf_set(0x1p23F), vf_with_sign((size + 0x1p23F) - 0x1p23F, x), x);
}

INLINE vf vf_floor(vf x) {
    vf nearest = vf_round(x);
    return vf_if_less(x, nearest, nearest - 1, nearest);
}

INLINE vf vf_ceil(vf x) {
    return -vf_floor(-x);
}

#endif
