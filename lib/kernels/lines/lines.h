/* What the microkernels of this folder share. */
#ifndef FXQ_KERNELS_LINES_LINES_H
#define FXQ_KERNELS_LINES_LINES_H

#include "kernels/reduce.h"
#include "kernels/simd/simd.h"

#define OUT_OF_LINE static NOT_COPIED __attribute__((unused))
#define VECTOR_OF(type) type __attribute__((vector_size(sizeof(vf))))
typedef VECTOR_OF(uint8_t) v8;
typedef VECTOR_OF(uint16_t) v16;
typedef VECTOR_OF(uint32_t) v32;
typedef VECTOR_OF(uint64_t) v64;

/* A *strip* is the vectors of columns that advance together. */
enum { VECTOR_BYTES = sizeof(vf), STRIP_VECTORS = IS_PORTABLE ? 1 : 4 };

/* Loops that wait for memory need not be compiled apart for their last vector, as EACH_VECTOR's
 * are. They take every vector as a part, which x86 moves under a mask. */
#define EACH_PART(block, i, n, count) \
    NOT_UNROLLED                      \
    for (int64_t i = 0, n = 0; (n) = min64((count) - (i), (block)), (n) > 0; (i) += (block))

OUT_OF_LINE vi load_few(const void *p, int bytes) {
    return bytes == VECTOR_BYTES ? vi_load(p) : (vi)vb_load(p, bytes);
}

OUT_OF_LINE void store_few(void *p, vi x, int bytes) {
    if (bytes == VECTOR_BYTES)
        memcpy(p, &x, sizeof x);
    else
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
    return !IS_PORTABLE && bytes == VECTOR_BYTES ? vi_load(p) : load_few(p, bytes);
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
    if (!IS_PORTABLE && bytes == VECTOR_BYTES)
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

/* C has no maximum of vectors, but compilers make one instruction of this loop. */
#define LANEWISE_MAX(type, a, b)                                       \
    __extension__({                                                    \
        union {                                                        \
            vi all;                                                    \
            type each[VECTOR_BYTES / sizeof(type)];                    \
        } p = {a}, q = {b};                                            \
        NOT_UNROLLED                                                   \
        for (size_t l = 0; l < COUNT_OF(p.each); l++)                  \
            p.each[l] = p.each[l] > q.each[l] ? p.each[l] : q.each[l]; \
        p.all;                                                         \
    })

/* larger_real() in each lane. The general form keeps a NaN in `total`, and turns one in `x` into
 * all ones. A maximum is negative only if all terms are, which settles the sign of a zero. */
INLINE vf vf_larger(vf total, vf x) {
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    enum { MAXIMUM_WITH_ITS_SIGN = 5 };
    return _mm512_mask_range_ps(vf_set(NAN), _mm512_cmp_ps_mask(total, x, _CMP_ORD_Q), total, x,
                                MAXIMUM_WITH_ITS_SIGN);
#elif defined(FXQ_SIMD_NEON)
    return vmaxq_f32(total, x);
#else
    return (vf)(((vi)vf_max(x, total) & ((vi)x | INT32_MAX)) | vf_is_nan(x));
#endif
}

INLINE vi combine(fold_kind kind, vi total, vi x) {
    const vf term = (vf)x;
    switch (kind) {
    case FOLD_MAX:
        return (vi)vf_larger((vf)total, term);
    case FOLD_PEAK:
        return (vi)vf_max(term, (vf)total);
    case FOLD_SUM_S32:
        return (vi)((v32)total + (v32)x);
    case FOLD_SUM_S64:
        return (vi)((v64)total + (v64)x);
    case FOLD_MAX_U8:
        return (vi)vb_max((vb)total, (vb)x);
    case FOLD_MAX_S32:
        return LANEWISE_MAX(int32_t, total, x);
    case FOLD_MAX_S64:
        return LANEWISE_MAX(int64_t, total, x);
    default:
        return (vi)((vf)total + term);
    }
}

/* Sums of at most MOST_CODE_TERMS vectors of codes. Adding pairs of codes as 16-bit words, and
 * their high bytes apart, needs no shuffle. */
typedef struct code_sums {
    v16 pairs, odd;
} code_sums;

INLINE void add_codes(code_sums *sums, const void *x, int64_t count) {
    v16 codes = (v16)load_part(x, count, 1);
    sums->pairs += codes;
    sums->odd += codes >> 8;
}

/* Gives the bits of four vectors of s32. */
INLINE void widen_sums(code_sums narrow, vf *sums) {
    const v32 odd = (v32)narrow.odd;
    const v32 even = (v32)(narrow.pairs - (narrow.odd << 8));
    vf halves[2][2];
    vf_zip(halves[0], (vf)(even & UINT16_MAX), (vf)(even >> 16));
    vf_zip(halves[1], (vf)(odd & UINT16_MAX), (vf)(odd >> 16));
    vf_zip(&sums[0], halves[0][0], halves[1][0]);
    vf_zip(&sums[2], halves[0][1], halves[1][1]);
}

#endif
