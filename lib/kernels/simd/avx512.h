/* AVX-512 F, BW, DQ and VL, with the same three ways to multiply codes as AVX2. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_AVX512_H
#define FXQ_KERNELS_SIMD_AVX512_H

#include <immintrin.h>

enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4, CODE_OFFSET = 0 };

typedef float vf __attribute__((vector_size(64)));
typedef int32_t vi __attribute__((vector_size(64)));
typedef __m512i vb;

INLINE __mmask16 first_lanes(int n) {
    return (__mmask16)((1U << n) - 1);
}

INLINE __mmask64 first_bytes(int n) {
    return (((__mmask64)1 << (n & 63)) - 1) | -(__mmask64)(n >> 6);
}

INLINE vf vf_load(const float *p, int n) {
    return n == LANES ? _mm512_loadu_ps(p) : _mm512_maskz_loadu_ps(first_lanes(n), p);
}

INLINE void vf_store(float *p, vf x, int n) {
    if (n == LANES)
        _mm512_storeu_ps(p, x);
    else
        _mm512_mask_storeu_ps(p, first_lanes(n), x);
}

INLINE vb vb_load(const uint8_t *p, int n) {
    return _mm512_maskz_loadu_epi8(first_bytes(n), p);
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    _mm512_mask_storeu_epi8(p, first_bytes(n), x);
}

INLINE vb vb_max(vb a, vb b) {
    return _mm512_max_epu8(a, b);
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    return (vi)_mm512_cvtepu8_epi32(n == LANES ? _mm_loadu_si128((const void *)p)
                                               : _mm_maskz_loadu_epi8(first_lanes(n), p));
}

/* Packing and unpacking work within 128-bit parts, which transposes the groups of four bytes. */
INLINE vb transpose_fours(vb x) {
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_permutexvar_epi32(order, x);
}

/* A shuffle reads 16 entries, so each byte's high half chooses one of 16 shuffles. */
INLINE vb vb_look_up(const uint8_t *table, vb x) {
    vb low = x & _mm512_set1_epi8(15);
    vb y = x;
    UNROLLED
    for (int first = 0; first < 256; first += 16) {
        vb part = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table + first)));
        y = _mm512_mask_shuffle_epi8(
            y, _mm512_cmpeq_epi8_mask(x ^ low, _mm512_set1_epi8((char)first)), part, low);
    }
    return y;
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
    vb first = _mm512_packs_epi32((vb)x[0], (vb)x[1]);
    vb second = _mm512_packs_epi32((vb)x[2], (vb)x[3]);
    if (zero_point) {
        first = _mm512_adds_epi16(first, _mm512_set1_epi16((int16_t)zero_point));
        second = _mm512_adds_epi16(second, _mm512_set1_epi16((int16_t)zero_point));
    }
    return transpose_fours(_mm512_packus_epi16(first, second));
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return _mm512_min_epu8(vb_max(x, _mm512_set1_epi8((char)low)), _mm512_set1_epi8((char)high));
}

/* A store is slow across two cache lines, even in bytes that it leaves alone. */
#define STORES_ANY_LENGTH true
INLINE void vb_store_part(uint8_t *p, vb x, int first, int n) {
    union {
        vb whole;
        __m256i halves[2];
        __m128i quarters[4];
    } parts = {x};
    if (n <= LANES)
        _mm_mask_storeu_epi8(p, (__mmask16)(0xffffU >> (LANES - n)), parts.quarters[first]);
    else if (n <= 2 * LANES)
        _mm256_mask_storeu_epi8(p, ~0U >> (2 * LANES - n), parts.halves[first / 2]);
    else
        vb_store(p, x, n);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

#if !defined(FXQ_SIMD_EMULATED)
/* The smaller in size, with the sign of x. */
#define vf_limit(x, limit) _mm512_range_ps((x), _mm512_set1_ps(limit), 2)
#define vf_fraction(x) _mm512_reduce_ps((x), _MM_FROUND_TO_NEAREST_INT)
#endif

INLINE vf vf_sqrt(vf x) {
    return _mm512_sqrt_ps(x);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

INLINE void vf_zip(vf *to, vf a, vf b) {
    const vi first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    to[0] = _mm512_permutex2var_ps(a, (vb)first, b);
    to[1] = _mm512_permutex2var_ps(a, (vb)(first + LANES / 2), b);
}

INLINE vi vi_round(vf x) {
    return (vi)_mm512_cvtps_epi32(x);
}

INLINE float vf_total(vf x) {
    return _mm512_reduce_add_ps(x);
}

INLINE float vf_highest(vf x) {
    return _mm512_reduce_max_ps(x);
}

typedef vi dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return x;
}

INLINE vi widen_codes(const uint8_t *p) {
    return (vi)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)p));
}

#if defined(FXQ_SIMD_VNNI) || defined(FXQ_SIMD_PAIRED)

enum { CODES_PER_WORD = 4 };

INLINE dot_operand dot_weights(const void *p) {
    return *(const vi *)p;
}

INLINE vi widen_weights(const void *p, int pair) {
    const vi words = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
    vi high_bytes = words * 0x04000400 + (0x01000000 + pair * 0x02000200);
    return (vi)_mm512_srai_epi16(_mm512_shuffle_epi8(*(const vb *)p, (vb)high_bytes), 8);
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    vb x[CODES_PER_WORD];
    UNROLLED
    for (int k = 0; k < CODES_PER_WORD; k++)
        x[k] = k == 0 || k < count ? transpose_fours(vb_load(lines[k], n)) : x[k - 1];
    vb low[] = {_mm512_unpacklo_epi8(x[0], x[1]), _mm512_unpacklo_epi8(x[2], x[3])};
    vb high[] = {_mm512_unpackhi_epi8(x[0], x[1]), _mm512_unpackhi_epi8(x[2], x[3])};
    words[0] = (vi)_mm512_unpacklo_epi16(low[0], low[1]);
    words[1] = (vi)_mm512_unpackhi_epi16(low[0], low[1]);
    words[2] = (vi)_mm512_unpacklo_epi16(high[0], high[1]);
    words[3] = (vi)_mm512_unpackhi_epi16(high[0], high[1]);
}

#else

enum { CODES_PER_WORD = 2 };
#define widen_weights(p, pair) dot_weights(p)

INLINE dot_operand dot_weights(const void *p) {
    return (vi)_mm512_cvtepi8_epi16(_mm256_load_si256(p));
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    UNROLLED
    for (int v = 0; v < TILE_VECTORS; v++) {
        int lanes = (int)min64(max64(n - v * LANES, 0), LANES);
        int at = lanes ? v * LANES : 0;
        words[v] = vi_load_codes(lines[0] + at, lanes) | vi_load_codes(lines[count - 1] + at, lanes)
                                                             << 16;
    }
}

#endif

#include "kernels/simd/x86_dots.h"

#endif
