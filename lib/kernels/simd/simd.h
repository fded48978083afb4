/* Vectors for the instruction set that this file is being compiled for, named by FXQ_ISA.
 *
 * Each set's header defines:
 *   vf, vi, vb        LANES floats, LANES int32 and 4 * LANES bytes; C's operators work on them
 *   TILE_ROWS, TILE_VECTORS
 *   vf_load, vf_store, vb_load, vb_store, vi_load_codes     of the first `n` elements
 *   vi_pack_codes     adds a zero point to four vectors, and saturates them to bytes
 *   vf_min, vf_max    give their second operand if either is NaN
 *   vf_fma            rounds once, even where the processor has no such instruction
 *   vi_round          to even, for x < 2^31; only its sign need be right from 2^21 in size on
 *   vf_zip            interleaves the first halves of two vectors, and their second halves
 *   vf_if_less, vf_sqrt, vf_total, vf_highest, vb_max, vb_clamp
 *   vi_dot            adds to each lane the exact sum of CODES_PER_WORD products of a u8 less
 *                     CODE_OFFSET and an s8, which dot_codes and dot_weights have prepared
 *   interleave_codes  makes TILE_VECTORS vectors of such words, from `n` bytes of `count` lines,
 *                     the last of which is repeated to fill a word
 *   vi_dot_pairs      the same for two 16-bit products, modulo 2^32
 *   widen_codes       2 * LANES codes as 16 bits
 *   widen_weights     one pair from each word of a vector of a panel, as 16 bits
 *   WINOGRAD_CODE_PATCHES   the patches from which Winograd's method pays in int8; a set that
 *                     leaves it undefined needs none of the three above
 *   vb_look_up        replaces each byte by that entry of a table of 256 */
#ifndef FXQ_KERNELS_SIMD_SIMD_H
#define FXQ_KERNELS_SIMD_SIMD_H

#include "base/curve.h"
#include "kernels/kernels.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#define NOT_UNROLLED _Pragma("clang loop unroll(disable)")
#elif !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__)
/* GCC warns of each hint that a sanitizer's checks keep it from following. */
#define UNROLLED
#define NOT_UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 24")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#endif

#define JOIN_EXPANDED(a, b) a##_##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define FOR_ISA(name) JOIN(name, FXQ_ISA)

/* A build that only has a faster way to multiply codes leaves all else to its base. */
#if defined(FXQ_BASE_ISA)
#define FOR_BASE(name) JOIN(name, FXQ_BASE_ISA)
enum { CODES_ONLY = true };
#else
#define FOR_BASE FOR_ISA
enum { CODES_ONLY = false };
#endif

#define EACH_OF(i, count) \
    UNROLLED              \
    for (int i = 0; (i) < (count); (i)++)

/* Copies fewer than 32 bytes without a call. */
INLINE void copy_few(void *to, const void *from, int n) {
    size_t at = 0;
    UNROLLED
    for (size_t part = 16; part > 0; part /= 2) {
        if ((size_t)n & part) {
            memcpy((char *)to + at, (const char *)from + at, part);
            at += part;
        }
    }
}

#if defined(FXQ_SIMD_EMULATED)
#include "kernels/simd/emulated.h"
#endif
#if defined(FXQ_SIMD_AVX512)
#include "kernels/simd/avx512.h"
#elif defined(FXQ_SIMD_AVX2)
#include "kernels/simd/avx2.h"
#elif defined(FXQ_SIMD_NEON)
#include "kernels/simd/neon.h"
#elif defined(FXQ_SIMD_SIMD128)
#include "kernels/simd/simd128.h"
#else
#include "kernels/simd/portable.h"
#endif

#if !defined(WINOGRAD_CODE_PATCHES)
#define WINOGRAD_CODE_PATCHES 0
#define vi_dot_pairs(sum, x, w) ((void)(x), (void)(w), (sum))
#define widen_codes(p) ((void)(p), (vi){0})
#define widen_weights(p, pair) ((void)(p), (vi){0})
#endif

/* Without this at the end of a tile's loop, GCC ties the sums to what follows and spills them. */
#if !defined(HOLD_IN_REGISTER)
#define HOLD_IN_REGISTER(x) (void)(x)
#endif

enum { PANEL = TILE_VECTORS * LANES };

/* The portable set is written to be small: it is a fallback, and `fxq emit` writes it for devices.
 */
#if defined(FXQ_KERNELS_SIMD_PORTABLE_H)
enum { IS_PORTABLE = true };
#else
enum { IS_PORTABLE = false };
#endif

/* Runs the statement for each vector at `i` with `n` elements. Unless the set is the portable one,
 * it is compiled apart for the last. */
#if defined(FXQ_KERNELS_SIMD_PORTABLE_H)
#define EACH_BLOCK(block, i, n, count, ...)                   \
    do {                                                      \
        for (int64_t i = 0; (i) < (count); (i) += (block)) {  \
            const int n = (int)min64((count) - (i), (block)); \
            __VA_ARGS__;                                      \
        }                                                     \
    } while (0)
#else
#define EACH_BLOCK(block, i, n, count, ...)                \
    do {                                                   \
        int64_t i = 0;                                     \
        for (; (i) + (block) <= (count); (i) += (block)) { \
            const int n = (block);                         \
            __VA_ARGS__;                                   \
        }                                                  \
        if ((i) < (count)) {                               \
            const int n = (int)((count) - (i));            \
            __VA_ARGS__;                                   \
        }                                                  \
    } while (0)
#endif
#define EACH_VECTOR(i, n, count, ...) EACH_BLOCK(LANES, i, n, count, __VA_ARGS__)

/* How many of a block's `n` elements fall in its vector `v`. */
INLINE int lanes_in(int n, int v) {
    return (int)min64(max64(n - v * LANES, 0), LANES);
}

INLINE vf vf_set(float x) {
    return x - (vf){0};
}

INLINE vi vi_set(int32_t x) {
    return x + (vi){0};
}

INLINE vi vi_load(const void *p) {
    vi x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE vf vf_from(vi x) {
    return __builtin_convertvector(x, vf);
}

INLINE vf vf_abs(vf x) {
    return (vf)((vi)x & INT32_MAX);
}

/* Lanes from `n` on become `fill`. */
INLINE vf vf_first(vf x, int n, float fill) {
    static const float index[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return n == LANES ? x : vf_if_less(vf_load(index, LANES), vf_set((float)n), x, vf_set(fill));
}

/* NaN passes through. */
INLINE vf vf_clamp(vf x, float low, float high) {
    return vf_min(vf_set(high), vf_max(vf_set(low), x));
}

#if !defined(vf_limit)
/* Clamps to plus and minus the limit. NaN becomes any value. */
#define vf_limit(x, limit) vf_clamp((x), -(limit), (limit))
/* x less the nearest integer, for x below 2^21 in size. A result of zero may have either sign. */
#define vf_fraction(x) ((x) - (((x) + EXPONENT_ROUNDER) - EXPONENT_ROUNDER))
#endif

INLINE void vf_transpose(vf x[LANES]) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2) {
        vf zipped[LANES];
        EACH_OF(i, LANES / 2) {
            vf_zip(&zipped[i + i], x[i], x[i + LANES / 2]);
        }
        EACH_OF(i, LANES) {
            x[i] = zipped[i];
        }
    }
}

/* 2^(n + 1), where `shifted` is n + EXPONENT_ROUNDER. */
INLINE vf vf_doubled_power(vf shifted) {
    typedef uint32_t bits __attribute__((vector_size(sizeof(vf))));
    return (vf)((bits)shifted << 23);
}

#if !defined(STORES_ANY_LENGTH)
/* Whether a store is as quick when the compiler does not know its length. */
#define STORES_ANY_LENGTH false

/* Stores `n` bytes from quarter `first` of the vector on. More than a quarter starts at quarter 0
 * or 2, and more than a half at 0. */
INLINE void vb_store_part(uint8_t *p, vb x, int first, int n) {
    typedef uint8_t quarter __attribute__((vector_size(LANES), aligned(1), may_alias));
    typedef uint8_t half __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
    union {
        vb whole;
        half halves[2];
        quarter quarters[4];
    } parts = {x};
    if (n == LANES) {
        *(quarter *)p = parts.quarters[first];
    } else if (n == 2 * LANES) {
        *(half *)p = parts.halves[first / 2];
    } else if (n == 4 * LANES) {
        vb_store(p, x, n);
    } else {
        const vb copy = x;
        copy_few(p, (const char *)&copy + (ptrdiff_t)first * LANES, n & (4 * LANES - 1));
    }
}
#endif

/* Adds a zero point to TILE_VECTORS vectors, clamps them, and stores `n` bytes. */
INLINE void vi_store_codes(uint8_t *p, const vi *x, code_limits limits, int n) {
    const vi four[] = {x[0], x[1], x[2 % TILE_VECTORS], x[3 % TILE_VECTORS]};
    vb codes = vi_pack_codes(four, limits.zero_point);
    vb_store_part(p, vb_clamp(codes, (uint8_t)limits.low, (uint8_t)limits.high), 0, n);
}

/* Past every code, and safe to convert and to pack. */
#define BEYOND_CODES 1024.0F

/* For vi_store_codes. NaN becomes any code. */
INLINE vi vi_round_number(vf scaled) {
    return vi_round(vf_min(scaled, vf_set(BEYOND_CODES)));
}

/* NaN becomes 0. */
INLINE vi vi_round_code(vf scaled) {
    return vi_round_number(scaled) & (scaled <= INFINITY);
}

/* Stores the `n` codes at `y` of a formula in `at` and `lanes`, a vector's offset and size. */
#define STORE_CODES(...) STORE_CODES_BY(vi_round_code, __VA_ARGS__)
#define STORE_CODES_BY(round, y, n, limits, at, lanes, scaled) \
    do {                                                       \
        vi codes[TILE_VECTORS] = {{0}};                        \
        UNROLLED                                               \
        for (int v = 0; v < TILE_VECTORS; v++) {               \
            int lanes = lanes_in((n), v);                      \
            int at = v * LANES;                                \
            if (lanes)                                         \
                codes[v] = round(scaled);                      \
        }                                                      \
        vi_store_codes((y), codes, (limits), (n));             \
    } while (0)

#endif
