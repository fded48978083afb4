/* The microkernel of the integer layers, compiled for each instruction set. */
#include "kernels/integer/layout.h"

#if defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_AVX512) || defined(FXQ_SIMD_SIMD128)
#include "kernels/simd/simd.h"

typedef int8_t narrow_weights __attribute__((vector_size(2 * LANES)));
typedef int16_t wide_weights __attribute__((vector_size(4 * LANES)));
typedef int32_t quad __attribute__((vector_size(16)));

/* Lane j becomes the total of all the lanes of sums[j]. */
INLINE quad totals_of(const vi sums[DOT_FILTERS]) {
    quad q[DOT_FILTERS];
    EACH_OF(j, DOT_FILTERS) {
        quad parts[LANES / 4];
        memcpy(parts, &sums[j], sizeof parts);
        q[j] = parts[0];
        EACH_OF(i, LANES / 4 - 1) {
            q[j] += parts[i + 1];
        }
    }
    const quad low = __builtin_shufflevector(q[0], q[1], 0, 4, 1, 5) +
                     __builtin_shufflevector(q[0], q[1], 2, 6, 3, 7);
    const quad high = __builtin_shufflevector(q[2], q[3], 0, 4, 1, 5) +
                      __builtin_shufflevector(q[2], q[3], 2, 6, 3, 7);
    return __builtin_shufflevector(low, high, 0, 1, 4, 5) +
           __builtin_shufflevector(low, high, 2, 3, 6, 7);
}

static void dots(const dot_tile *t, int32_t first, int32_t length,
                 int32_t sums[DOT_ROWS][DOT_FILTERS]) {
    enum { ROWS = LANES / 4 }; /* whose sums fill half of the registers */
    for (int row = 0; row < t->row_count; row += ROWS) {
        vi lanes[ROWS][DOT_FILTERS] = {{{0}}};
        for (int64_t k = first; k < first + length; k += 2 * (int64_t)LANES) {
            EACH_OF(j, DOT_FILTERS) {
                narrow_weights narrow;
                memcpy(&narrow, t->filters[j] + k, sizeof narrow);
                const vi w = (vi) __builtin_convertvector(narrow, wide_weights);
                EACH_OF(i, ROWS) {
                    lanes[i][j] = vi_dot_pairs(lanes[i][j], vi_load(t->rows[row + i] + k), w);
                }
            }
        }
        EACH_OF(i, ROWS) {
            const quad totals = totals_of(lanes[i]);
            memcpy(sums[row + i], &totals, sizeof totals);
        }
    }
}
#else
/* simd.h would bring in floats. */
#define JOIN_EXPANDED(a, b) a##_##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define FOR_ISA(name) JOIN(name, FXQ_ISA)

static void dots(const dot_tile *t, int32_t first, int32_t length,
                 int32_t sums[DOT_ROWS][DOT_FILTERS]) {
    _Static_assert(DOT_FILTERS == 4, "the loop names each filter");
    const int8_t *w0 = t->filters[0] + first;
    const int8_t *w1 = t->filters[1] + first;
    const int8_t *w2 = t->filters[2] + first;
    const int8_t *w3 = t->filters[3] + first;
    /* Compilers vectorize more readily when no elements are left over. */
    const ptrdiff_t whole = (length + 15) & ~15;
    for (int row = 0; row < t->row_count; row++) {
        const int16_t *x = t->rows[row] + first;
        int32_t s0 = 0;
        int32_t s1 = 0;
        int32_t s2 = 0;
        int32_t s3 = 0;
        for (ptrdiff_t k = 0; k < whole; k++) {
            s0 += x[k] * w0[k];
            s1 += x[k] * w1[k];
            s2 += x[k] * w2[k];
            s3 += x[k] * w3[k];
        }
        sums[row][0] = s0;
        sums[row][1] = s1;
        sums[row][2] = s2;
        sums[row][3] = s3;
    }
}
#endif

const integer_kernels FOR_ISA(integers) = {dots};
