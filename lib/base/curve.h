/* Activation functions in a form that an int8 layer can end with. Each is a few correctly rounded
 * operations, so the ops' scalar code and the kernels' vector code give the same bits. */
#ifndef FXQ_BASE_CURVE_H
#define FXQ_BASE_CURVE_H

#include <stdbool.h>

typedef enum curve_kind {
    CURVE_NONE,
    CURVE_LOGISTIC,     /* 1 / (1 + 2^t), with t = x a */
    CURVE_ODD_LOGISTIC, /* the same with t = x (a + b s + c s^2), and s = min(x^2, the limit) */
    CURVE_RAMP,         /* clamp(a x + b, 0, 1) */
    CURVE_STEP,         /* a below zero, and otherwise 1 */
} curve_kind;

typedef struct curve {
    curve_kind kind;
    bool gates; /* the result is x times the function above */
    float a, b, c;
} curve;

#define CURVE_SQUARE_LIMIT 49.0F
/* t is clamped to plus and minus this. */
#define CURVE_POWER_LIMIT 100.0F
/* Adding this rounds to an integer, and leaves that plus 128 in the low bits. With the exponent's
 * own bias, which is odd, ties would go to the odd integer. */
#define EXPONENT_ROUNDER (0x1.8p23F + 128)
/* 2^x on [-1/2, 1/2], from the highest power down; the relative error is below 3e-6. */
#define CURVE_POWER_TERMS 0.00958286319F, 0.055906456F, 0.240240991F, 0.693124175F, 1

#endif
