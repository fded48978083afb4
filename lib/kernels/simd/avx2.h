/* AVX2 and FMA, with AVX-VNNI if FXQ_SIMD_VNNI is defined. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_AVX2_H
#define FXQ_KERNELS_SIMD_AVX2_H

#include <immintrin.h>

enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2 };

typedef float vf __attribute__((vector_size(32)));
typedef int32_t vi __attribute__((vector_size(32)));
typedef __m256i vb;

INLINE __m256i first_lanes(int n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vf vf_load(const float *p, int n) {
    return n == LANES ? _mm256_loadu_ps(p) : _mm256_maskload_ps(p, first_lanes(n));
}

INLINE void vf_store(float *p, vf x, int n) {
    if (n == LANES)
        _mm256_storeu_ps(p, x);
    else
        _mm256_maskstore_ps(p, first_lanes(n), x);
}

INLINE vb vb_load(const uint8_t *p, int n) {
    vb x = _mm256_setzero_si256();
    memcpy(&x, p, (size_t)n);
    return x;
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    memcpy(p, &x, (size_t)n);
}

INLINE vb vb_max(vb a, vb b) {
    return _mm256_max_epu8(a, b);
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    int64_t bytes = 0;
    memcpy(&bytes, p, (size_t)n);
    return (vi)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

INLINE void vi_store_codes(uint8_t *p, const vi *x, code_limits limits, int n) {
    __m256i words = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                      _mm256_set1_epi16((int16_t)limits.zero_point));
    __m128i mixed =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    __m128i codes = _mm_shuffle_epi32(mixed, _MM_SHUFFLE(3, 1, 2, 0));
    codes = _mm_max_epu8(codes, _mm_set1_epi8((char)limits.low));
    codes = _mm_min_epu8(codes, _mm_set1_epi8((char)limits.high));
    memcpy(p, &codes, (size_t)n);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

#define vf_madd vf_fma

INLINE vf vf_sqrt(vf x) {
    return _mm256_sqrt_ps(x);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vi vi_round(vf x) {
    return (vi)_mm256_cvtps_epi32(x);
}

INLINE float vf_total(vf x) {
    x += _mm256_permute2f128_ps(x, x, 1);
    return (x[0] + x[2]) + (x[1] + x[3]);
}

INLINE float vf_highest(vf x) {
    x = vf_max(x, _mm256_permute2f128_ps(x, x, 1));
    x = vf_max(x, _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)));
    return x[0] > x[1] ? x[0] : x[1];
}

#if defined(FXQ_SIMD_VNNI)

typedef vi dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return x;
}

INLINE dot_operand dot_weights(vi w) {
    return w;
}

/* With the intrinsic, GCC copies each sum to another register and back in every round. */
INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
}

#else

/* vpmaddubsw would saturate, so even and odd bytes are widened apart and use vpmaddwd. That takes
 * twice the registers, which leaves room for fewer rows. */
#define DOT_TILE_ROWS 4

typedef struct dot_operand {
    __m256i even, odd;
} dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return (dot_operand){(__m256i)(x & 0x00ff00ff), _mm256_srli_epi16((__m256i)x, 8)};
}

INLINE dot_operand dot_weights(vi w) {
    return (dot_operand){_mm256_srai_epi16(_mm256_slli_epi16((__m256i)w, 8), 8),
                         _mm256_srai_epi16((__m256i)w, 8)};
}

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return sum + (vi)_mm256_madd_epi16(x.even, w.even) + (vi)_mm256_madd_epi16(x.odd, w.odd);
}

#endif
#endif
