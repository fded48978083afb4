/* Microkernels from floats to floats. */
#ifndef FXQ_KERNELS_ELEMENTS_FLOATS_H
#define FXQ_KERNELS_ELEMENTS_FLOATS_H

#include "kernels/elements/rounds.h"

/* The formula is in the vectors `x` and `y`, and the literals `a` and `b`. */
#define ON_VECTORS(name, formula)                                                                  \
    static __attribute__((noinline)) unsigned name(const void *first, const void *second,          \
                                                   const void *third, void *result, int64_t count, \
                                                   const element_action *l) {                      \
        const float *xs = first, *ys = second;                                                     \
        const uint8_t steps[] = {l->step[0], l->step[1]};                                          \
        const float a = l->real[0], b = l->real[1];                                                \
        float *out = result, *end = out + count;                                                   \
        do {                                                                                       \
            const vf x = vf_load(xs, LANES), y = vf_load(ys, LANES);                               \
            (void)third, (void)y, (void)a, (void)b;                                                \
            vf_store(out, (formula), LANES);                                                       \
            ADVANCE(xs, steps, 0, LANES), ADVANCE(ys, steps, 1, LANES), out += LANES;              \
        } while (out != end);                                                                      \
        return 0;                                                                                  \
    }                                                                                              \
    DESCRIBE(name, LANES, sizeof(float), sizeof(float))
#define FORMULA(op, formula) ON_VECTORS(op##_F32_F32, formula)
#define OF_MATHS(op) FORMULA(op, vf_##op(x))

static __attribute__((noinline, cold)) void remainders_apart(vf *rest, const vf operands[2]) {
    for (int i = 0; i < LANES; i++)
        (*rest)[i] = fmodf(operands[0][i], operands[1][i]);
}

/* The quotient is right or one too high, so the remainder is exact, or exact after one step. */
INLINE vf truncated_remainder(vf x, vf y) {
    vf quotient = vf_floor(vf_abs(x / y));
    vf rest = vf_fma(-quotient, vf_abs(y), vf_abs(x));
    rest = vf_with_sign(vf_if_less(rest, vf_set(0), rest + vf_abs(y), rest), x);
    if (vi_any(~((quotient < 0x1p22F) & (vf_abs(y) < INFINITY)))) {
        remainders_apart(&rest, (vf[]){x, y});
    }
    return rest;
}

INLINE vf floored_remainder(vf x, vf y) {
    vf rest = truncated_remainder(x, y);
    return vf_where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest);
}

INLINE vf ramp(vf x, float slope, float offset) {
    return vf_clamp(vf_fma(x, vf_set(slope), vf_set(offset)), 0, 1);
}

/* clang-format off */
OF_MATHS(exp); OF_MATHS(expm1); OF_MATHS(log); OF_MATHS(log1p); OF_MATHS(erf); OF_MATHS(erfc);
OF_MATHS(sin); OF_MATHS(cos); OF_MATHS(tan); OF_MATHS(asin); OF_MATHS(acos); OF_MATHS(atan);
OF_MATHS(sinh); OF_MATHS(cosh); OF_MATHS(tanh); OF_MATHS(asinh); OF_MATHS(acosh);
OF_MATHS(atanh); OF_MATHS(sigmoid); OF_MATHS(silu); OF_MATHS(softplus); OF_MATHS(mish);
OF_MATHS(gelu); OF_MATHS(gelu_tanh);
OF_MATHS(abs); OF_MATHS(sqrt); OF_MATHS(floor); OF_MATHS(ceil); OF_MATHS(round);

FORMULA(neg,         -x);
FORMULA(reciprocal,  1 / x);
FORMULA(sign,        vf_if_less(vf_set(0), vf_abs(x), vf_with_sign(vf_set(1), x), x));
FORMULA(relu,        vf_max(vf_set(0), x));
FORMULA(clamp,       vf_clamp(x, a, b));
FORMULA(leaky_relu,  vf_if_less(x, vf_set(0), x * a, x));
FORMULA(elu,         vf_if_less(x, vf_set(0), a * vf_expm1(x / b), x));
FORMULA(hardsigmoid, ramp(x, a, b));
FORMULA(hardswish,   x * ramp(x, 1.0F / 6, 0.5F));

FORMULA(add,     x + y);
FORMULA(sub,     x - y);
FORMULA(mul,     x * y);
FORMULA(div,     x / y);
FORMULA(minimum, vf_where(x != x, x, vf_min(x, y)));
FORMULA(maximum, vf_where(x != x, x, vf_max(x, y)));
FORMULA(mod,     floored_remainder(x, y));
FORMULA(fmod,    truncated_remainder(x, y));
FORMULA(atan2,   vf_atan2(x, y));

ON_VECTORS(any_power, vf_pow(x, y));
ON_VECTORS(square,    x * x);
ON_VECTORS(cube,      x * x * x);
ON_VECTORS(root,      short_power(x, vf_set(0.5F)));
/* clang-format on */

DESCRIBE(pow_F32_F32, LANES, sizeof(float), sizeof(float));
static unsigned pow_F32_F32(const void *x, const void *y, const void *z, void *out, int64_t count,
                            const element_action *l) {
    float exponent = l->step[1] ? 0 : *(const float *)y;
    return (exponent == 2      ? square
            : exponent == 3    ? cube
            : exponent == 0.5F ? root
                               : any_power)(x, y, z, out, count, l);
}

#endif
