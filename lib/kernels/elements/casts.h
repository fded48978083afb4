/* Microkernels that change the type. */
#ifndef FXQ_KERNELS_ELEMENTS_CASTS_H
#define FXQ_KERNELS_ELEMENTS_CASTS_H

#include "kernels/elements/floats.h"
#include "kernels/elements/plain.h"
#include "kernels/elements/quotients.h"

#define CAST(from, to, ...) PLAIN(cast, from, to, __VA_ARGS__)

INLINE uint32_t bits_of_float(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float float_of_bits(uint32_t bits) {
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE uint32_t bfloat_of(float x) {
    uint32_t bits = bits_of_float(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* clang-format off */
CAST(BF16, F32,  float_of_bits((uint32_t)x << 16));
CAST(F32,  BF16, bfloat_of(x));
CAST(BOOL, F32,  float_of_bits(x ? 0x3f800000 : 0));
CAST(F32, BOOL, x != 0); CAST(S32, BOOL, x != 0); CAST(S64, BOOL, x != 0);
CAST(BOOL, S32, x != 0); CAST(BOOL, S64, x != 0);
CAST(F64, F32, x); CAST(F32, F64, x); CAST(S32, F32, x); CAST(U8, F32, x); CAST(S64, F64, x);
CAST(S32, S64, x); CAST(S64, S32, x); CAST(U32, S64, x); CAST(U8, S32, x); CAST(S8, S32, x);
CAST(S32, U8, x); CAST(U16, S32, x); CAST(S16, S32, x); CAST(S32, U16, x);
/* clang-format on */

/* NaN gives `low`. */
INLINE vi truncated(vf x, float low, float high) {
    return __builtin_convertvector(vf_min(vf_max(x, vf_set(low)), vf_set(high)), vi);
}

/* The highest float below 2^31 is 127 short of the highest s32. */
ON_VECTORS(cast_F32_S32, (vf)(truncated(x, -0x1p31F, 0x1p31F - 128) | ((x >= 0x1p31F) & 127)));

/* A function of a round of `xs`, which gives `out`. */
#define BY_ROUNDS(from, to, round, ...)                                                          \
    static unsigned cast_##from##_##to(const void *first, const void *second, const void *third, \
                                       void *result, int64_t count, const element_action *l) {   \
        const type_##from *xs = first;                                                           \
        const uint8_t steps[] = {l->step[0]};                                                    \
        (void)second, (void)third;                                                               \
        for (type_##to *out = result, *end = out + count; out != end; out += (round)) {          \
            __VA_ARGS__;                                                                         \
            ADVANCE(xs, steps, 0, (round));                                                      \
        }                                                                                        \
        return 0;                                                                                \
    }                                                                                            \
    DESCRIBE(cast_##from##_##to, (round), sizeof(type_##from), sizeof(type_##from))

INLINE void truncate_to_bytes(const float *xs, uint8_t *out) {
    vi codes[TILE_VECTORS];
    EACH_OF(v, TILE_VECTORS) {
        codes[v] = truncated(vf_load(xs + (ptrdiff_t)v * LANES, LANES), 0, UINT8_MAX);
    }
    vi_store_codes(out, codes, (code_limits){0, 0, UINT8_MAX}, PANEL);
}

/* Only AVX-512 converts between floats and 64-bit integers, so these two go by way of 32 bits
 * unless an element is too large. */
static __attribute__((noinline, cold)) void truncate_large(const float *xs, int64_t *out) {
    for (int k = 0; k < LANES; k++)
        out[k] = xs[k] >= 0x1p63F ? INT64_MAX : xs[k] > -0x1p63F ? (int64_t)xs[k] : INT64_MIN;
}

INLINE void truncate_to_longs(const float *xs, int64_t *out) {
    vf x = vf_load(xs, LANES);
    if (vi_any(~(vf_abs(x) < 0x1p31F)))
        truncate_large(xs, out);
    else
        store_widened(out, __builtin_convertvector(x, vi));
}

static __attribute__((noinline, cold)) void round_large(const int64_t *xs, float *out) {
    for (int k = 0; k < LANES; k++)
        out[k] = (float)(double)xs[k];
}

INLINE void round_longs(const int64_t *xs, float *out) {
    if (are_small(xs, xs))
        vf_store(out, vf_from(load_narrowed(xs)), LANES);
    else
        round_large(xs, out);
}

BY_ROUNDS(F32, U8, PANEL, truncate_to_bytes(xs, out));
BY_ROUNDS(F32, S64, LANES, truncate_to_longs(xs, out));
BY_ROUNDS(S64, F32, LANES, round_longs(xs, out));

#if (defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_AVX512)) && !defined(FXQ_SIMD_EMULATED)

/* The formula turns LANES elements in `x` into those of the other type. */
#define WITH_F16C(from, to, From, To, formula)                                                 \
    static __attribute__((target("f16c"))) unsigned cast_##from##_##to(                        \
        const void *first, const void *second, const void *third, void *result, int64_t count, \
        const element_action *l) {                                                             \
        const type_##from *xs = first;                                                         \
        const uint8_t steps[] = {l->step[0]};                                                  \
        (void)second, (void)third;                                                             \
        for (int64_t i = 0; i < count; i += LANES, ADVANCE(xs, steps, 0, LANES)) {             \
            From x;                                                                            \
            memcpy(&x, xs, sizeof x);                                                          \
            To y = (formula);                                                                  \
            memcpy((type_##to *)result + i, &y, sizeof y);                                     \
        }                                                                                      \
        return 0;                                                                              \
    }                                                                                          \
    DESCRIBE(cast_##from##_##to, LANES, sizeof(type_##from), sizeof(type_##from))

#if defined(FXQ_SIMD_AVX512)
WITH_F16C(F16, F32, __m256i, vf, _mm512_cvtph_ps(x));
WITH_F16C(F32, F16, vf, __m256i, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#else
WITH_F16C(F16, F32, __m128i, vf, _mm256_cvtph_ps(x));
WITH_F16C(F32, F16, vf, __m128i, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#endif

#else

/* Scaling moves the exponent's bias from 15 to 127, and also normalizes a subnormal. */
INLINE float float_of_half(uint32_t half) {
    uint32_t size = bits_of_float(float_of_bits((half & 0x7fff) << 13) * 0x1p112F);
    return float_of_bits(size | ((half & 0x7c00) == 0x7c00 ? 0x7f800000 : 0) |
                         (half & 0x8000) << 16);
}

/* Adding 1/2 rounds a number to the spacing of subnormal halves. */
INLINE uint32_t half_of(float x) {
    uint32_t size = bits_of_float(fabsf(x));
    uint32_t subnormal = bits_of_float(fabsf(x) + 0.5F) - bits_of_float(0.5F);
    uint32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t is_small = -(uint32_t)(size < bits_of_float(0x1p-14F));
    uint32_t finite = (subnormal & is_small) | (normal & ~is_small);
    return (bits_of_float(x) >> 16 & 0x8000) | (finite < 0x7c00 ? finite : 0x7c00) |
           (x != x ? 0x200 : 0);
}

CAST(F16, F32, float_of_half(x));
CAST(F32, F16, half_of(x));

#endif

#endif
