/* Integer helpers. */
#ifndef FXQ_BASE_ARITH_H
#define FXQ_BASE_ARITH_H

#include <stddef.h>
#include <stdint.h>

/* No tensor or allocation is larger, so sums and small multiples of checked sizes fit 64 bits. */
#define MAX_BYTES ((int64_t)1 << 46)
/* The same for this platform. With 32 bits, any two addresses in a block must differ by a
 * ptrdiff_t. tensor_check() and mem_alloc() refuse more, so sizes within either may be cast to
 * size_t. */
#define MAX_BLOCK_BYTES (PTRDIFF_MAX < MAX_BYTES ? (int64_t)PTRDIFF_MAX : MAX_BYTES)
#define PAST_32_BITS "a 32-bit program can hold less than 2 GiB in one block"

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

/* For a public size_t. What does not fit becomes a size that no allocator gives. */
static inline size_t saturated_size(uint64_t bytes) {
    return (size_t)bytes == bytes ? (size_t)bytes : SIZE_MAX;
}

#endif
