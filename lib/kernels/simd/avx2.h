/* AVX2 and FMA, with three ways to multiply codes. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_AVX2_H
#define FXQ_KERNELS_SIMD_AVX2_H

#include <immintrin.h>

enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2, CODE_OFFSET = 0 };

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

INLINE __m128i load_half(const uint8_t *p, int n) {
    if (n == sizeof(__m128i))
        return _mm_loadu_si128((const void *)p);
    if (n == LANES)
        return _mm_loadl_epi64((const void *)p);
    __m128i x = _mm_setzero_si128();
    copy_few(&x, p, n);
    return x;
}

INLINE vb vb_load(const uint8_t *p, int n) {
    if (n == sizeof(vb))
        return _mm256_loadu_si256((const void *)p);
    int low = n < 16 ? n : 16;
    return _mm256_set_m128i(load_half(p + low, n - low), load_half(p, low));
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    if (n == sizeof x)
        _mm256_storeu_si256((void *)p, x);
    else
        copy_few(p, &x, n);
}

/* A shuffle reads 16 entries, and gives 0 where the index has its top bit set. */
INLINE vb vb_look_up(const uint8_t *table, vb x) {
    vb y = _mm256_setzero_si256();
    for (int first = 0; first < 256; first += 16) {
        vb part = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + first)));
        y |= _mm256_shuffle_epi8(part, _mm256_adds_epu8(x, _mm256_set1_epi8(128 - 16)));
        x = _mm256_sub_epi8(x, _mm256_set1_epi8(16));
    }
    return y;
}

INLINE vb vb_max(vb a, vb b) {
    return _mm256_max_epu8(a, b);
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    return (vi)_mm256_cvtepu8_epi32(load_half(p, n));
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
    vb first = _mm256_packs_epi32((vb)x[0], (vb)x[1]);
    vb second = _mm256_packs_epi32((vb)x[2], (vb)x[3]);
    if (zero_point) {
        first = _mm256_adds_epi16(first, _mm256_set1_epi16((int16_t)zero_point));
        second = _mm256_adds_epi16(second, _mm256_set1_epi16((int16_t)zero_point));
    }
    return _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second),
                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return _mm256_min_epu8(vb_max(x, _mm256_set1_epi8((char)low)), _mm256_set1_epi8((char)high));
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

INLINE vf vf_sqrt(vf x) {
    return _mm256_sqrt_ps(x);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE void vf_zip(vf *to, vf a, vf b) {
    vf low = _mm256_unpacklo_ps(a, b);
    vf high = _mm256_unpackhi_ps(a, b);
    to[0] = _mm256_permute2f128_ps(low, high, 0x20);
    to[1] = _mm256_permute2f128_ps(low, high, 0x31);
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

typedef vi dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return x;
}

INLINE vi widen_codes(const uint8_t *p) {
    return (vi)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)p));
}

#if defined(FXQ_SIMD_VNNI) || defined(FXQ_SIMD_PAIRED)

enum { CODES_PER_WORD = 4 };

INLINE dot_operand dot_weights(const void *p) {
    return *(const vi *)p;
}

INLINE vi widen_weights(const void *p, int pair) {
    vi high_bytes = (vi){0, 1, 2, 3, 0, 1, 2, 3} * 0x04000400 + (0x01000000 + pair * 0x02000200);
    return (vi)_mm256_srai_epi16(_mm256_shuffle_epi8(*(const vb *)p, (vb)high_bytes), 8);
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    vb x[CODES_PER_WORD];
    UNROLLED
    for (int k = 0; k < CODES_PER_WORD; k++)
        x[k] = _mm256_permutevar8x32_epi32(
            _mm256_castsi128_si256(load_half(lines[min64(k, count - 1)], n)),
            _mm256_setr_epi32(0, 2, 0, 0, 1, 3, 0, 0));
    vb pairs[] = {_mm256_unpacklo_epi8(x[0], x[1]), _mm256_unpacklo_epi8(x[2], x[3])};
    words[0] = (vi)_mm256_unpacklo_epi16(pairs[0], pairs[1]);
    words[1] = (vi)_mm256_unpackhi_epi16(pairs[0], pairs[1]);
}

#else

/* vpmaddubsw could saturate, so both sides are widened for vpmaddwd: the codes beforehand, and the
 * weights as they are loaded, which keeps them small in memory. */
enum { CODES_PER_WORD = 2 };
#define widen_weights(p, pair) dot_weights(p)

INLINE dot_operand dot_weights(const void *p) {
    return (vi)_mm256_cvtepi8_epi16(_mm_load_si128(p));
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    const vb widen = (vb)((vi){0, 1, 2, 3, 4, 5, 6, 7} * 0x20002 + (int32_t)0x80018000);
    vb first = _mm256_broadcastsi128_si256(load_half(lines[0], n));
    vb second = _mm256_broadcastsi128_si256(load_half(lines[count - 1], n));
    words[0] = (vi)_mm256_shuffle_epi8(_mm256_unpacklo_epi8(first, second), widen);
    words[1] = (vi)_mm256_shuffle_epi8(_mm256_unpackhi_epi8(first, second), widen);
}

#endif

#include "kernels/simd/x86_dots.h"

#endif
