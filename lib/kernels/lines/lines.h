/* What the microkernels of this folder share. */
#ifndef FXQ_KERNELS_LINES_LINES_H
#define FXQ_KERNELS_LINES_LINES_H

#include "kernels/simd/simd.h"

#define VECTOR_OF(type) type __attribute__((vector_size(sizeof(vf))))
typedef VECTOR_OF(uint8_t) v8;
typedef VECTOR_OF(uint16_t) v16;
typedef VECTOR_OF(uint32_t) v32;
typedef VECTOR_OF(uint64_t) v64;

/* A *strip* is the vectors of columns that advance together. */
enum { VECTOR_BYTES = sizeof(vf), STRIP_VECTORS = TILE_VECTORS * LANES > 8 ? 4 : 1 };

/* Loops that wait for memory need not be compiled apart for their last vector, as EACH_VECTOR's
 * are. They take every vector as a part, which x86 moves under a mask. */
#define EACH_PART(block, i, n, count) \
    NOT_UNROLLED                      \
    for (int64_t i = 0, n = 0; (n) = min64((count) - (i), (block)), (n) > 0; (i) += (block))

static __attribute__((noinline, unused)) vi load_few(const void *p, int bytes) {
    return (vi)vb_load(p, bytes);
}

static __attribute__((noinline, unused)) void store_few(void *p, vi x, int bytes) {
    vb_store(p, (vb)x, bytes);
}

/* The first `n` elements of that size, and then zeros. */
INLINE vi load_part(const void *p, int64_t n, int64_t size) {
    const int bytes = (int)(n * size);
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES)
        return vi_load(p);
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    return size > 1 ? (vi)_mm512_maskz_loadu_ps(first_lanes(bytes / 4), p) : (vi)vb_load(p, bytes);
#elif defined(FXQ_SIMD_AVX2)
    if (size > 1)
        return (vi)_mm256_maskload_ps(p, first_lanes(bytes / 4));
#endif
    return bytes == VECTOR_BYTES ? vi_load(p) : load_few(p, bytes);
}

INLINE void store_part(void *p, vi x, int64_t n, int64_t size) {
    const int bytes = (int)(n * size);
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES) {
        memcpy(p, &x, sizeof x);
        return;
    }
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    if (size > 1)
        _mm512_mask_storeu_ps(p, first_lanes(bytes / 4), (vf)x);
    else
        vb_store(p, (vb)x, bytes);
#else
    if (bytes == VECTOR_BYTES)
        memcpy(p, &x, sizeof x);
    else if (LANES == 8 && size > 1)
        vf_store(p, (vf)x, bytes / 4);
    else
        store_few(p, x, bytes);
#endif
}

INLINE vf load_floats(const float *p, int64_t n) {
    return (vf)load_part(p, n, sizeof *p);
}

INLINE void store_floats(float *p, vf x, int64_t n) {
    store_part(p, (vi)x, n, sizeof *p);
}

INLINE vi vf_is_nan(vf x) {
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* The mask is a comparison's result. */
INLINE vi vi_select(vi mask, vi then, vi otherwise) {
    return (mask & then) | (~mask & otherwise);
}

/* Stores `n` lanes as s64. None is negative. */
INLINE void store_positions(int64_t *y, vi positions, int64_t n) {
    vf words[2];
    vf_zip(words, (vf)positions, vf_set(0));
    store_part(y, (vi)words[0], min64(n, LANES / 2), sizeof *y);
    if (n > LANES / 2)
        store_part(y + LANES / 2, (vi)words[1], n - LANES / 2, sizeof *y);
}

#endif
