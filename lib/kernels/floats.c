/* Float kernels that work by element or along rows. Transcendental functions are good to a few
 * units in the last place, or to 2e-7 absolutely for erf and GELU. */
#include "kernels/simd/simd.h"

#define LOG2_E 1.44269504F

#define POLYNOMIAL(...) POLYNOMIAL_WITH(vf_fma, __VA_ARGS__)
#define ROUNDER EXPONENT_ROUNDER

/* 2^(n + fraction), where `shifted` is n + ROUNDER. It is 0 at n = -127. The polynomial is a
 * minimax fit on [-1/2, 1/2]. */
INLINE vf power_of_two(vf shifted, vf fraction) {
    return POLYNOMIAL(fraction, 0.00132647387F, 0.00967151667F, 0.0555073375F, 0.24022242F,
                      0.693146978F, 1) *
           vf_power(shifted);
}

/* For x up to 88. Results that would be subnormal are 0. */
INLINE vf bounded_exp(vf x) {
    x = vf_max(vf_set(-88), x);
    vf shifted = vf_fma(x, vf_set(LOG2_E), vf_set(ROUNDER));
    vf n = shifted - ROUNDER;
    /* ln 2 in two parts, the first short enough that n times it is exact. */
    vf rest = vf_fma(n, vf_set(2.12194440e-4F), vf_fma(n, vf_set(-0.693359375F), x));
    return power_of_two(shifted, rest * LOG2_E);
}

INLINE vf exponential(vf x) {
    vf root = bounded_exp(vf_min(vf_set(88), x * 0.5F));
    return root * root;
}

INLINE vf logistic(vf x) {
    vf small = bounded_exp(-vf_abs(x));
    return vf_if_less(x, vf_set(0), small, vf_set(1)) / (1 + small);
}

INLINE vf with_sign_of(vf magnitude, vf x) {
    return (vf)((vi)magnitude | ((vi)x & INT32_MIN));
}

INLINE vf hyperbolic_tangent(vf x) {
    vf small = bounded_exp(-2 * vf_abs(x));
    vf series = x * POLYNOMIAL(x * x, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1);
    return vf_if_less(vf_abs(x), vf_set(0.3F), series, with_sign_of((1 - small) / (1 + small), x));
}

/* The normal distribution's mass above t >= 0: a minimax fit of its base-2 logarithm. At the
 * limit on t it is below 2^-50, which stands for all the rest. */
#define TAIL_LIMIT 8.0F
INLINE vf normal_tail(vf t) {
    vf exponent = POLYNOMIAL(t, 2.5033704e-05F, -0.000699162574F, 0.00785380366F, -0.0530703287F,
                             -0.459014045F, -1.15112885F, -0.999999547F);
    vf shifted = exponent + ROUNDER;
    return power_of_two(shifted, exponent - (shifted - ROUNDER));
}

INLINE vf gelu(vf x) {
    vf t = vf_min(vf_set(TAIL_LIMIT), vf_abs(x));
    /* max(x, 0), but NaN at minus infinity, as in the frameworks' formula. */
    vf ramp = vf_fma(vf_abs(x), vf_set(0.5F), x * 0.5F);
    return vf_fma(-t, normal_tail(t), ramp);
}

INLINE vf error_function(vf x) {
    vf tail = normal_tail(vf_min(vf_set(TAIL_LIMIT), vf_abs(x) * (float)M_SQRT2));
    vf series = x * (float)M_2_SQRTPI *
                POLYNOMIAL(x * x, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1);
    return vf_if_less(vf_abs(x), vf_set(0.5F), series, with_sign_of(1 - 2 * tail, x));
}

#define UNARY(name, formula)                                                                    \
    INLINE vf name##_of(vf x, unary_params p) {                                                 \
        (void)p;                                                                                \
        return (formula);                                                                       \
    }                                                                                           \
    static void name##_kernel(const float *x, float *y, int64_t count, const unary_params *p) { \
        unary_params own = *p;                                                                  \
        EACH_VECTOR(i, n, count, vf_store(y + i, name##_of(vf_load(x + i, n), own), n));        \
    }

UNARY(relu, vf_max(vf_set(0), x))
UNARY(clamp, vf_clamp(x, p.min, p.max))
UNARY(leaky_relu, vf_if_less(x, vf_set(0), (x * p.alpha), x))
UNARY(sigmoid, logistic(x))
UNARY(hardsigmoid, vf_clamp(vf_fma(x, vf_set(p.alpha), vf_set(p.beta)), 0, 1))
UNARY(hardswish, (x * vf_clamp(vf_fma(x, vf_set(1.0F / 6), vf_set(0.5F)), 0, 1)))
UNARY(silu, (x * logistic(x)))
UNARY(tanh, hyperbolic_tangent(x))
UNARY(erf, error_function(x))
UNARY(gelu, gelu(x))
UNARY(gelu_tanh, (x * logistic(x * (float)(M_2_SQRTPI * M_SQRT2) * (1 + 0.044715F * x * x))))
UNARY(exp, exponential(x))
UNARY(sqrt, vf_sqrt(x))
UNARY(reciprocal, 1 / x)
UNARY(neg, -x)
UNARY(abs, vf_abs(x))

#define BINARY(name, op)                                                                        \
    static void name##_kernel(const row_operand x[2], float *y, int64_t rows, int64_t length) { \
        const row_operand first = x[0];                                                         \
        const row_operand second = x[1];                                                        \
        for (int64_t row = 0; row < rows; row++, y += length) {                                 \
            const float *a = (const float *)first.data + row * first.row_step;                  \
            const float *b = (const float *)second.data + row * second.row_step;                \
            vf one_a = vf_set(*a);                                                              \
            vf one_b = vf_set(*b);                                                              \
            EACH_VECTOR(i, n, length, {                                                         \
                vf left = first.step ? vf_load(a + i, n) : one_a;                               \
                vf right = second.step ? vf_load(b + i, n) : one_b;                             \
                vf_store(y + i, left op right, n);                                              \
            });                                                                                 \
        }                                                                                       \
    }

BINARY(add, +)
BINARY(sub, -)
BINARY(mul, *)
BINARY(div, /)

enum { SUMS = 4 };

/* Only an infinity or NaN times zero is not zero. */
INLINE void add_zeros(vf *sums, const float *x, int count) {
    EACH_OF(v, SUMS) {
        if (lanes_in(count, v))
            sums[v] =
                vf_fma(vf_load(x + (ptrdiff_t)v * LANES, lanes_in(count, v)), vf_set(0), sums[v]);
    }
}

static bool all_finite(const float *x, int64_t count) {
    vf sums[SUMS] = {{0}};
    EACH_BLOCK((int64_t)SUMS * LANES, i, n, count, add_zeros(sums, x + i, n));
    return vf_total((sums[0] + sums[1]) + (sums[2] + sums[3])) == 0;
}

#define KERNEL_OF(name) name##_kernel,

const float_kernels FOR_ISA(floats) = {
    {UNARY_KERNELS(KERNEL_OF)},
    {BINARY_KERNELS(KERNEL_OF)},
    all_finite,
};
