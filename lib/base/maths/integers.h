/* Integer arithmetic that wraps, for evals and kernels alike. No divisor may be 0. */
#ifndef FXQ_BASE_MATHS_INTEGERS_H
#define FXQ_BASE_MATHS_INTEGERS_H

#include <stdint.h>

#define WRAP(x, op, y) ((int64_t)((uint64_t)(x)op(uint64_t)(y)))

static inline int64_t truncated_quotient_of(int64_t x, int64_t y) {
    return y == -1 ? WRAP(0, -, x) : x / y;
}

/* With the sign of the dividend. */
static inline int64_t truncated_remainder_of(int64_t x, int64_t y) {
    return y == -1 ? 0 : x % y;
}

/* With the sign of the divisor. */
static inline int64_t floored_remainder_of(int64_t x, int64_t y) {
    int64_t remainder = truncated_remainder_of(x, y);
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

/* A negative exponent truncates the result. */
static inline int64_t integer_power(int64_t base, int64_t exponent) {
    int64_t result = exponent >= 0 || base == 1 || base == -1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits /= 2, base = WRAP(base, *, base))
        result = bits % 2 ? WRAP(result, *, base) : result;
    return result;
}

#endif
