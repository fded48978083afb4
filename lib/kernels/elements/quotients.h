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

INLINE void divide_small(const int64_t *x, const int64_t *y, division kind, int64_t *out) {
    int64_t own[LANES];
    const int32_t floors = -(kind == FLOORED_REMAINDER);
    const int32_t gives_rest = -(kind != QUOTIENT);
    NOT_UNROLLED_EARLY
    for (int k = 0; k < LANES; k++) {
        int32_t top = (int32_t)x[k];
        int32_t bottom = (int32_t)y[k];
        int32_t quotient = (int32_t)((double)top / bottom);
        int32_t rest = top - quotient * bottom;
        rest += bottom & floors & -((rest != 0) & ((rest ^ bottom) < 0));
        own[k] = (rest & gives_rest) | (quotient & ~gives_rest);
    }
    EACH_OF(half, 2) {
        vi part = vi_load(own + half * LANES / 2);
        memcpy(out + half * LANES / 2, &part, sizeof part);
    }
}

static unsigned divide(const void *first, const void *second, const void *third, void *result,
                       int64_t count, const element_action *l) {
    const division kind = l->function == ELEMENT_div_S64_S64   ? QUOTIENT
                          : l->function == ELEMENT_mod_S64_S64 ? FLOORED_REMAINDER
                                                               : TRUNCATED_REMAINDER;
    const int64_t *x = first, *y = second;
    int64_t *out = result;
    (void)third;
    const ptrdiff_t x_step = l->step[0], y_step = l->step[1];
    int64_t zeros = 0;
    for (int64_t i = 0; i < (y_step ? count : 1); i++)
        zeros |= y[i] == 0;
    if (zeros)
        return ELEMENTS_DIVIDED_BY_ZERO;
    int64_t i = 0;
    for (; i + LANES <= count && are_small(x + i * x_step, y + i * y_step); i += LANES)
        divide_small(x + i * x_step, y + i * y_step, kind, out + i);
    for (; i < count; i++) {
        int64_t top = x[i * x_step];
        int64_t bottom = y[i * y_step];
        out[i] = kind == QUOTIENT              ? truncated_quotient_of(top, bottom)
                 : kind == TRUNCATED_REMAINDER ? truncated_remainder_of(top, bottom)
                                               : floored_remainder_of(top, bottom);
    }
    return 0;
}

TAKES_ANY_COUNT(div_S64_S64);
TAKES_ANY_COUNT(fmod_S64_S64);
TAKES_ANY_COUNT(mod_S64_S64);
#define div_S64_S64 divide
#define fmod_S64_S64 divide
#define mod_S64_S64 divide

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
