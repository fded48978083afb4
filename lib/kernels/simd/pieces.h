/* Vectors of sixteen bytes, whatever the instruction set's own width, for moving small elements.
 * Include simd.h first. */
#ifndef FXQ_KERNELS_SIMD_PIECES_H
#define FXQ_KERNELS_SIMD_PIECES_H

typedef uint8_t v16 __attribute__((vector_size(16)));

INLINE v16 v16_load(const uint8_t *p) {
    v16 x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE void v16_store(uint8_t *p, v16 x) {
    memcpy(p, &x, sizeof x);
}

#if defined(__clang__)
#define SHUFFLED(type, a, b, ...) (v16) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLED(type, a, b, ...) (v16) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* Interleaves the first halves of two vectors, and their second halves, as elements of that size.
 */
INLINE void v16_zip(v16 *to, v16 a, v16 b, int size) {
    typedef uint16_t shorts __attribute__((vector_size(16)));
    typedef uint32_t words __attribute__((vector_size(16)));
    typedef uint64_t longs __attribute__((vector_size(16)));
    if (size == 1) {
        to[0] = SHUFFLED(v16, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[1] = SHUFFLED(v16, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (size == 2) {
        to[0] = SHUFFLED(shorts, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        to[1] = SHUFFLED(shorts, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (size == 4) {
        to[0] = SHUFFLED(words, a, b, 0, 4, 1, 5);
        to[1] = SHUFFLED(words, a, b, 2, 6, 3, 7);
    } else {
        to[0] = SHUFFLED(longs, a, b, 0, 2);
        to[1] = SHUFFLED(longs, a, b, 1, 3);
    }
}

/* v16_pick(x, places) is x[places[i]] in each byte, or 0 where the place is 0x80. The portable set
 * has none. */
#if defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_AVX512)
#define v16_pick(x, places) ((v16)_mm_shuffle_epi8((__m128i)(x), (__m128i)(places)))
#elif defined(FXQ_SIMD_NEON)
#define v16_pick(x, places) vqtbl1q_u8((x), (places))
#elif defined(FXQ_SIMD_SIMD128)
#define v16_pick(x, places) ((v16)wasm_i8x16_swizzle((v128_t)(x), (v128_t)(places)))
#endif

/* vi_pick(x, places) is x[places[i] % LANES] in each lane, in the sets with wider vectors. */
#if defined(FXQ_SIMD_AVX512)
#define vi_pick(x, places) ((vi)_mm512_permutexvar_epi32((__m512i)(places), (__m512i)(x)))
#elif defined(FXQ_SIMD_AVX2)
#define vi_pick(x, places) ((vi)_mm256_permutevar8x32_epi32((__m256i)(x), (__m256i)(places)))
#endif

#endif
