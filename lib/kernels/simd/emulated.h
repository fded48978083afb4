/* For tests alone: SIMDe's portable AVX-512 and VNNI, so that a processor with AVX2 can check the
 * kernels of those sets. tools/check/instruction_sets.sh builds with it. */
#ifndef FXQ_KERNELS_SIMD_EMULATED_H
#define FXQ_KERNELS_SIMD_EMULATED_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7.4 gives this alias the masked form's arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16((a), (b))

/* The rest is what SIMDe 0.7.4 lacks. */

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint8_t bytes32 __attribute__((vector_size(32)));
typedef int16_t shorts32 __attribute__((vector_size(64)));
typedef int32_t ints16 __attribute__((vector_size(64)));

static inline void *copy_masked(void *to, const void *from, uint64_t mask, size_t size) {
    for (size_t at = 0; mask; mask >>= 1, at += size)
        if (mask & 1)
            memcpy((char *)to + at, (const char *)from + at, size);
    return to;
}

static inline __m512i round_each(__m512 x) {
    __m256 halves[2];
    memcpy(halves, &x, sizeof x);
    __m256i rounded[] = {_mm256_cvtps_epi32(halves[0]), _mm256_cvtps_epi32(halves[1])};
    return _mm512_loadu_si512(rounded);
}

static inline float reduce(__m512 x, bool highest) {
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            x[i] = !highest ? x[i] + x[i + half] : x[i] > x[i + half] ? x[i] : x[i + half];
    return x[0];
}

#define LOAD_MASKED(type, mask, p, size) (*(type *)copy_masked(&(type){0}, (p), (mask), (size)))
#define _mm_maskz_loadu_epi8(mask, p) LOAD_MASKED(__m128i, mask, p, 1)
#define _mm512_maskz_loadu_epi8(mask, p) LOAD_MASKED(__m512i, mask, p, 1)
#define _mm512_maskz_loadu_ps(mask, p) LOAD_MASKED(__m512, mask, p, 4)
#define _mm_mask_storeu_epi8(p, mask, x) copy_masked((p), (__m128i[]){x}, (mask), 1)
#define _mm256_mask_storeu_epi8(p, mask, x) copy_masked((p), (__m256i[]){x}, (mask), 1)
#define _mm512_mask_storeu_epi8(p, mask, x) copy_masked((p), &(x), (mask), 1)
#define _mm512_mask_storeu_ps(p, mask, x) copy_masked((p), &(x), (mask), 4)
#define _mm512_cvtepu8_epi16(x) __builtin_convertvector((bytes32)(x), shorts32)
#define _mm512_cvtepu8_epi32(x) __builtin_convertvector((bytes16)(x), ints16)
#define _mm512_cvtps_epi32(x) round_each(x)
#define _mm512_reduce_add_ps(x) reduce((x), false)
#define _mm512_reduce_max_ps(x) reduce((x), true)

#endif
