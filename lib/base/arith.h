/* Integer helpers. */
#ifndef FXQ_BASE_ARITH_H
#define FXQ_BASE_ARITH_H

#include <stdint.h>

/* No tensor or allocation is larger, so sums and small multiples of checked sizes fit 64 bits. */
#define MAX_BYTES ((int64_t)1 << 46)

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* For a >= 0 and b > 0. */
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

/* For sizes: a product past MAX_BYTES comes out as a value that mem_alloc() refuses. */
static inline int64_t size_mul(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) || product > MAX_BYTES ? MAX_BYTES + 1 : product;
}

#endif
