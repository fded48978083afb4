/* fxq's own transcendental functions, for one float. They give the same bits on every machine, and
 * the same as the vector forms that kernels use: maths_exp() is vf_exp(), and so on. Most are good
 * to 3 units in the last place; tests/base/test_maths.c has each one's bound. */
#ifndef FXQ_BASE_MATHS_MATHS_H
#define FXQ_BASE_MATHS_MATHS_H

/* clang-format off */
#define MATHS_FUNCTIONS(X)                                                                         \
    X(exp) X(exp2_quick) X(expm1) X(sigmoid) X(silu) X(tanh) X(sinh) X(cosh) X(softplus) X(mish)   \
    X(erf) X(erfc) X(gelu) X(gelu_tanh) X(log) X(log1p) X(asinh) X(acosh) X(atanh) X(sin) X(cos)   \
    X(tan) X(asin) X(acos) X(atan)
/* clang-format on */

#define DECLARE_MATHS(name) float maths_##name(float x);
MATHS_FUNCTIONS(DECLARE_MATHS)

float maths_pow(float x, float y);
float maths_atan2(float y, float x);

/* The nearest number of right angles, modulo 4, in an angle of at least 2^17; and what is left. */
int count_right_angles(float angle, float *rest);

#endif
