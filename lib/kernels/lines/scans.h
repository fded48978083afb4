/* Microkernels for running sums and products down columns. */
#ifndef FXQ_KERNELS_LINES_SCANS_H
#define FXQ_KERNELS_LINES_SCANS_H

#include "kernels/lines/lines.h"

/* A vector of doubles takes half a vector of floats. */
enum { HALF_LANES = LANES / 2 };
typedef VECTOR_OF(double) vd;
typedef float half_vf __attribute__((vector_size(sizeof(vf) / 2)));
typedef union halves {
    vf all;
    half_vf low;
} halves;

/* GCC makes several instructions of the general form. */
INLINE vd widened(half_vf x) {
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    return _mm512_cvtps_pd(x);
#elif defined(FXQ_SIMD_AVX2)
    return _mm256_cvtps_pd(x);
#else
    return __builtin_convertvector(x, vd);
#endif
}

/* A whole vector that starts with `x`. */
INLINE vf lengthened(half_vf x) {
    vf y = {0};
    EACH_OF(l, HALF_LANES) {
        y[l] = x[l];
    }
    return y;
}

INLINE void scan_floats(bool multiplies, const line_set s, double *totals) {
    EACH_BLOCK(HALF_LANES, j, n, s.width, {
        vd total = (vd)vi_load(totals + j);
        for (int64_t k = 0; k < s.length; k++) {
            const float *x = (const float *)s.x + k * s.step + j;
            float *y = (float *)s.y + k * s.y_step + j;
            half_vf terms;
            if (n == HALF_LANES)
                memcpy(&terms, x, sizeof terms);
            else
                terms = (halves){load_floats(x, n)}.low;
            total = multiplies ? total * widened(terms) : total + widened(terms);
            const half_vf results = __builtin_convertvector(total, half_vf);
            if (n == HALF_LANES)
                memcpy(y, &results, sizeof results);
            else
                store_floats(y, lengthened(results), n);
        }
        memcpy(totals + j, &total, sizeof total);
    });
}

INLINE void scan_integers(fold_kind kind, const line_set s, char *totals) {
    const int64_t size = fold_term_size(kind);
    const int64_t lanes = VECTOR_BYTES / size;
    EACH_PART(lanes, j, n, s.width) {
        vi total = vi_load(totals + j * size);
        for (int64_t k = 0; k < s.length; k++) {
            total = combine(kind, total,
                            load_part((const char *)s.x + (k * s.step + j) * size, n, size));
            store_part((char *)s.y + (k * s.y_step + j) * size, total, n, size);
        }
        memcpy(totals + j * size, &total, sizeof total);
    }
}

#define SCAN(name, body, variant)                       \
    static void name(const line_set *s, void *totals) { \
        body(variant, *s, totals);                      \
    }

SCAN(scan_sums, scan_floats, false)
SCAN(scan_products, scan_floats, true)
SCAN(scan_s32_sums, scan_integers, FOLD_SUM_S32)
SCAN(scan_s64_sums, scan_integers, FOLD_SUM_S64)

#endif
