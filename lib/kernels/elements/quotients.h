/* Microkernels for the integer ops that have no vector instruction. */
#ifndef FXQ_KERNELS_ELEMENTS_QUOTIENTS_H
#define FXQ_KERNELS_ELEMENTS_QUOTIENTS_H

#include "base/maths/integers.h"
#include "kernels/elements/rounds.h"

typedef enum division { QUOTIENT, TRUNCATED_REMAINDER, FLOORED_REMAINDER } division;

/* Whether LANES elements all fit 31 bits. For such operands, the quotient of two doubles truncates
 * to that of the integers. */
INLINE bool are_small(const int64_t *x, const int64_t *y) {
    typedef uint64_t longs __attribute__((vector_size(sizeof(vi))));
    longs bits = {0};
    EACH_OF(half, 2) {
        bits |= ((longs)vi_load(x + half * LANES / 2) + (1U << 30)) |
                ((longs)vi_load(y + half * LANES / 2) + (1U << 30));
    }
    return !vi_any((vi)(bits >> 31) != 0);
}

INLINE vi load_narrowed(const int64_t *x) {
    union {
        int32_t each[LANES];
        vi whole;
    } own;
    NOT_UNROLLED_EARLY
    for (int k = 0; k < LANES; k++)
        own.each[k] = (int32_t)x[k];
    return own.whole;
}

INLINE void store_widened(int64_t *out, vi x) {
    const vi signs = x >> 31;
    vf halves[2];
    vf_zip(halves, (vf)x, (vf)signs);
    EACH_OF(half, 2) {
        memcpy(out + half * LANES / 2, &halves[half], sizeof(vf));
    }
}

INLINE vi divide_small(vi x, vi y, division kind) {
    /* Without optimization, GCC 12 crashes on a conversion of the whole vector to doubles. */
    union {
        int32_t each[LANES];
        vi whole;
    } top = {.whole = x}, bottom = {.whole = y};
    NOT_UNROLLED_EARLY
    for (int k = 0; k < LANES; k++)
        top.each[k] = (int32_t)((double)top.each[k] / bottom.each[k]);
    const vi quotient = top.whole;
    if (kind == QUOTIENT)
        return quotient;
    vi rest = x - quotient * y;
    return kind == TRUNCATED_REMAINDER ? rest : rest + (y & (rest != 0) & ((rest ^ y) >> 31));
}

static __attribute__((noinline)) unsigned divide(const int64_t *x, const int64_t *y, int64_t *out,
                                                 int64_t count, const element_action *l) {
    const division kind = l->function == ELEMENT_div_S64_S64   ? QUOTIENT
                          : l->function == ELEMENT_mod_S64_S64 ? FLOORED_REMAINDER
                                                               : TRUNCATED_REMAINDER;
    const ptrdiff_t x_step = l->step[0], y_step = l->step[1];
    int64_t zeros = 0;
    for (int64_t i = 0; i < (y_step ? count : 1); i++)
        zeros |= y[i] == 0;
    if (zeros)
        return ELEMENTS_DIVIDED_BY_ZERO;
    int64_t i = 0;
    for (; i + LANES <= count && are_small(x + i * x_step, y + i * y_step); i += LANES)
        store_widened(out + i, divide_small(load_narrowed(x + i * x_step),
                                            load_narrowed(y + i * y_step), kind));
    for (; i < count; i++) {
        int64_t top = x[i * x_step];
        int64_t bottom = y[i * y_step];
        out[i] = kind == QUOTIENT              ? truncated_quotient_of(top, bottom)
                 : kind == TRUNCATED_REMAINDER ? truncated_remainder_of(top, bottom)
                                               : floored_remainder_of(top, bottom);
    }
    return 0;
}

#define DIVISION(op)                                                                     \
    static unsigned op##_S64_S64(const void *x, const void *y, const void *z, void *out, \
                                 int64_t count, const element_action *l) {               \
        (void)z;                                                                         \
        return divide(x, y, out, count, l);                                              \
    }                                                                                    \
    TAKES_ANY_COUNT(op##_S64_S64)

DIVISION(div);
DIVISION(fmod);
DIVISION(mod);

TAKES_ANY_COUNT(pow_S64_S64);
static unsigned pow_S64_S64(const void *x, const void *y, const void *z, void *out, int64_t count,
                            const element_action *l) {
    (void)z;
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = integer_power(((const int64_t *)x)[i * l->step[0]],
                                            ((const int64_t *)y)[i * l->step[1]]);
    return 0;
}

#endif
