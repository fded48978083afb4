/* Requantization with no float: a sum is multiplied by multiplier * 2^(shift - 31), and rounded.
 *
 * This folder has the arithmetic of the integer ops, which their evals and their kernels both call.
 * It also runs on 32-bit devices, so it needs no float and no C library, and its structs have
 * members of fixed width and no padding. Right shifts of negative numbers keep the sign. */
#ifndef FXQ_BASE_INTEGER_REQUANTIZE_H
#define FXQ_BASE_INTEGER_REQUANTIZE_H

#include <stddef.h>
#include <stdint.h>

typedef enum integer_rounding {
    ROUNDING_DOUBLE, /* TFLite's and CMSIS-NN's default: after the multiply, and after the shift */
    ROUNDING_SINGLE, /* their other choice: once, with ties up */
    ROUNDING_EVEN,   /* once, with ties to even */
    ROUNDING_AWAY,   /* once, with ties away from zero */
    ROUNDING_FLOOR,  /* a plain shift */
} integer_rounding;

enum { MULTIPLIER_BITS = 31, LEAST_SHIFT = -31, MOST_SHIFT = 30 };
/* A sum times its multiplier must be smaller than this. */
#define MOST_PRODUCT (INT64_C(1) << 62)

typedef struct fixed_ratio {
    int32_t multiplier, shift;
} fixed_ratio;

/* x / 2^bits to the nearest integer, with ties up. `bits` is from 0 to 62. */
static inline int64_t shift_ties_up(int64_t x, int bits) {
    return (x + ((INT64_C(1) << bits) >> 1)) >> bits;
}

static inline int64_t shift_ties_away(int64_t x, int bits) {
    return shift_ties_up(x - (x < 0 && bits > 0), bits);
}

/* For a divisor above 0. */
static inline int64_t divide_ties_away(int64_t x, int64_t divisor) {
    return (x < 0 ? x - divisor / 2 : x + divisor / 2) / divisor;
}

static inline int64_t requantize(int64_t sum, fixed_ratio r, int32_t mode) {
    const int64_t product = sum * r.multiplier;
    const int bits = MULTIPLIER_BITS - r.shift;
    if (mode == ROUNDING_DOUBLE && r.shift < 0)
        return shift_ties_away(shift_ties_up(product, MULTIPLIER_BITS), -r.shift);
    if (mode == ROUNDING_FLOOR)
        return product >> bits;
    const int64_t ties_go_down = mode == ROUNDING_EVEN   ? ~(product >> bits) & 1
                                 : mode == ROUNDING_AWAY ? product < 0
                                                         : 0;
    return shift_ties_up(product - ties_go_down, bits);
}

typedef enum code_type { CODES_S8, CODES_U8, CODES_S16, CODES_S32 } code_type;

static inline int32_t code_at(const void *codes, int32_t type, ptrdiff_t index) {
    return type == CODES_S8    ? ((const int8_t *)codes)[index]
           : type == CODES_U8  ? ((const uint8_t *)codes)[index]
           : type == CODES_S16 ? ((const int16_t *)codes)[index]
                               : ((const int32_t *)codes)[index];
}

typedef struct code_source {
    int32_t type, zero_point;
} code_source;

/* The steps of its scale that an element stands for. */
static inline int64_t steps_at(const void *codes, code_source s, ptrdiff_t index) {
    return (int64_t)code_at(codes, s.type, index) - s.zero_point;
}

typedef struct code_sink {
    int32_t type, zero_point, low, high, rounding;
} code_sink;

/* Adds the zero point, clamps and stores. */
static inline void store_steps(void *codes, const code_sink *s, ptrdiff_t index, int64_t steps) {
    int64_t code = steps + s->zero_point;
    code = code < s->low ? s->low : code;
    code = code > s->high ? s->high : code;
    if (s->type == CODES_S32)
        ((int32_t *)codes)[index] = (int32_t)code;
    else if (s->type == CODES_S16)
        ((int16_t *)codes)[index] = (int16_t)code;
    else
        ((uint8_t *)codes)[index] = (uint8_t)code;
}

#endif
