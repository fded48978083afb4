/* Microkernels that change the type or are not on floats. They are plain C, which the compiler
 * turns into vector code. */
#ifndef FXQ_KERNELS_ELEMENTS_PLAIN_H
#define FXQ_KERNELS_ELEMENTS_PLAIN_H

#include "kernels/elements/rounds.h"

typedef float type_F32;
typedef double type_F64;
typedef uint16_t type_F16, type_BF16, type_U16;
typedef uint8_t type_U8, type_BOOL;
typedef uint32_t type_U32;
typedef int8_t type_S8;
typedef int16_t type_S16;
typedef int32_t type_S32;
typedef int64_t type_S64;

#define ROUND_OF(X, R) (sizeof(vf) / (sizeof(X) < sizeof(R) ? sizeof(X) : sizeof(R)))

/* The formula is in `x`, `y` and `z`. A round stores only after it has read, so the compiler needs
 * no test for overlap. */
#define ON_ELEMENTS(name, X, Y, R, ...)                                                            \
    static __attribute__((noinline)) unsigned name(const void *first, const void *second,          \
                                                   const void *third, void *result, int64_t count, \
                                                   const element_action *l) {                      \
        enum { ROUND = ROUND_OF(X, R) };                                                           \
        const X *xs = first;                                                                       \
        const Y *ys = second, *zs = third;                                                         \
        const uint8_t steps[] = {l->step[0], l->step[1], l->step[2]};                              \
        R *out = result, *end = out + count;                                                       \
        do {                                                                                       \
            union {                                                                                \
                R each[ROUND];                                                                     \
                vi whole[ROUND * sizeof(R) / sizeof(vi)];                                          \
            } own;                                                                                 \
            NOT_UNROLLED_EARLY                                                                     \
            for (int k = 0; k < ROUND; k++) {                                                      \
                const X x = xs[k];                                                                 \
                const Y y = ys[k], z = zs[k];                                                      \
                (void)y, (void)z;                                                                  \
                own.each[k] = (R)(__VA_ARGS__);                                                    \
            }                                                                                      \
            EACH_OF(v, (int)COUNT_OF(own.whole)) {                                                 \
                memcpy((char *)out + v * sizeof(vi), &own.whole[v], sizeof(vi));                   \
            }                                                                                      \
            ADVANCE(xs, steps, 0, ROUND), ADVANCE(ys, steps, 1, ROUND);                            \
            ADVANCE(zs, steps, 2, ROUND), out += ROUND;                                            \
        } while (out != end);                                                                      \
        return 0;                                                                                  \
    }                                                                                              \
    DESCRIBE(name, ROUND_OF(X, R), sizeof(X), sizeof(Y))

#define PLAIN(op, from, to, ...) \
    ON_ELEMENTS(op##_##from##_##to, type_##from, type_##from, type_##to, __VA_ARGS__)
#define CAST(from, to, ...) PLAIN(cast, from, to, __VA_ARGS__)
#define WHERE(type) \
    ON_ELEMENTS(where_##type##_##type, type_BOOL, type_##type, type_##type, x ? y : z)

/* clang-format off */
#define COMPARISONS(type)                 \
    PLAIN(equal,      type, BOOL, x == y);\
    PLAIN(less,       type, BOOL, x < y); \
    PLAIN(less_equal, type, BOOL, x <= y)

/* Arithmetic is on the unsigned type, so that it wraps. */
#define INTEGERS(type, Unsigned, bits)                                                \
    COMPARISONS(type);                                                                \
    PLAIN(add,         type, type, (Unsigned)x + (Unsigned)y);                        \
    PLAIN(sub,         type, type, (Unsigned)x - (Unsigned)y);                        \
    PLAIN(mul,         type, type, (Unsigned)x * (Unsigned)y);                        \
    PLAIN(minimum,     type, type, x < y ? x : y);                                    \
    PLAIN(maximum,     type, type, x > y ? x : y);                                    \
    PLAIN(neg,         type, type, -(Unsigned)x);                                     \
    PLAIN(abs,         type, type, x < 0 ? -(Unsigned)x : (Unsigned)x);               \
    PLAIN(bitwise_and, type, type, x & y);                                            \
    PLAIN(bitwise_or,  type, type, x | y);                                            \
    PLAIN(bitwise_xor, type, type, x ^ y);                                            \
    PLAIN(shift_left,  type, type, (Unsigned)y < (bits) ? (Unsigned)x << y : 0);      \
    PLAIN(shift_right, type, type, x >> ((Unsigned)y < (bits) ? y : (bits) - 1))

INTEGERS(S32, uint32_t, 32);
INTEGERS(S64, uint64_t, 64);
PLAIN(relu, S64, S64, x > 0 ? x : 0);
PLAIN(sign, S64, S64, x > 0 ? 1 : x >> 63);

COMPARISONS(F32);
PLAIN(isnan, F32, BOOL, x != x);

COMPARISONS(F64);
PLAIN(add,     F64, F64, x + y);
PLAIN(sub,     F64, F64, x - y);
PLAIN(mul,     F64, F64, x * y);
PLAIN(div,     F64, F64, x / y);
PLAIN(minimum, F64, F64, (x < y) | (x != x) ? x : y);
PLAIN(maximum, F64, F64, (x > y) | (x != x) ? x : y);
PLAIN(neg,     F64, F64, -x);
PLAIN(abs,     F64, F64, fabs(x));
PLAIN(sqrt,    F64, F64, sqrt(x));

PLAIN(not,   BOOL, BOOL, x == 0);
PLAIN(and,   BOOL, BOOL, (x != 0) & (y != 0));
PLAIN(or,    BOOL, BOOL, (x | y) != 0);
PLAIN(equal, BOOL, BOOL, (x != 0) == (y != 0));

WHERE(U8); WHERE(U16); WHERE(S32); WHERE(S64);
/* clang-format on */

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

/* A conversion that might trap is not made conditional, for then it would not be vectorized. */
INLINE float zero_unless(bool keeps, float x) {
    return float_of_bits(bits_of_float(x) & -(uint32_t)keeps);
}

/* NaN gives the lowest. */
#define SATURATED(type, x, limit, lowest, highest)                                      \
    ((type)zero_unless(fabsf(x) < (limit), x) | (-(type)((x) >= (limit)) & (highest)) | \
     (-(type) !((x) > -(limit)) & (lowest)))

INLINE uint32_t bfloat_of(float x) {
    uint32_t bits = bits_of_float(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* clang-format off */
CAST(BF16, F32,  float_of_bits((uint32_t)x << 16));
CAST(F32,  BF16, bfloat_of(x));
CAST(F32,  S32,  SATURATED(int32_t, x, 0x1p31F, INT32_MIN, INT32_MAX));
CAST(F32,  S64,  SATURATED(int64_t, x, 0x1p63F, INT64_MIN, INT64_MAX));
CAST(F32,  U8,   (int32_t)zero_unless((x > 0) & (x < 255), x) | -(int32_t)(x >= 255));
CAST(S64,  F32,  (double)x);
CAST(BOOL, F32,  float_of_bits(x ? 0x3f800000 : 0));
CAST(F32, BOOL, x != 0); CAST(S32, BOOL, x != 0); CAST(S64, BOOL, x != 0);
CAST(BOOL, S32, x != 0); CAST(BOOL, S64, x != 0);
CAST(F64, F32, x); CAST(F32, F64, x); CAST(S32, F32, x); CAST(U8, F32, x); CAST(S64, F64, x);
CAST(S32, S64, x); CAST(S64, S32, x); CAST(U32, S64, x); CAST(U8, S32, x); CAST(S8, S32, x);
CAST(S32, U8, x); CAST(U16, S32, x); CAST(S16, S32, x); CAST(S32, U16, x);
/* clang-format on */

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
