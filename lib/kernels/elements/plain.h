/* Microkernels that compare, or that are not on f32. They are plain C, which the compiler
 * turns into vector code. */
#ifndef FXQ_KERNELS_ELEMENTS_PLAIN_H
#define FXQ_KERNELS_ELEMENTS_PLAIN_H

#include "base/maths/double_exp.h"
#include "kernels/elements/rounds.h"

typedef float type_F32;
typedef double type_F64;
typedef uint16_t type_F16, type_BF16, type_U16;
typedef uint8_t type_U8, type_BOOL;
typedef uint32_t type_U32;
typedef int8_t type_S8;
typedef int16_t type_S16;
typedef int32_t type_S32;
typedef int64_t type_S64;

/* Of two powers of two, the lower is the lowest bit that is set. */
#define NARROWER(both) ((both) & -(both))
#define ROUND_OF(X, R) (sizeof(vf) / NARROWER(sizeof(X) | sizeof(R)))

/* The formula is in `x`, `y` and `z`. A round stores only after it has read, so the compiler needs
 * no test for overlap. */
#define ON_ELEMENTS(name, X, Y, R, ...)                                                            \
    static __attribute__((noinline)) unsigned name(const void *first, const void *second,          \
                                                   const void *third, void *result, int64_t count, \
                                                   const element_action *l) {                      \
        enum { ROUND = ROUND_OF(X, R) };                                                           \
        const X *xs = first;                                                                       \
        const Y *ys = second, *zs = third;                                                         \
        const uint8_t steps[] = {l->step[0], l->step[1], l->step[2]};                              \
        R *out = result, *end = out + count;                                                       \
        do {                                                                                       \
            union {                                                                                \
                R each[ROUND];                                                                     \
                vi whole[ROUND * sizeof(R) / sizeof(vi)];                                          \
            } own;                                                                                 \
            NOT_UNROLLED_EARLY                                                                     \
            for (int k = 0; k < ROUND; k++) {                                                      \
                const X x = xs[k];                                                                 \
                const Y y = ys[k], z = zs[k];                                                      \
                (void)y, (void)z;                                                                  \
                own.each[k] = (R)(__VA_ARGS__);                                                    \
            }                                                                                      \
            EACH_OF(v, (int)COUNT_OF(own.whole)) {                                                 \
                memcpy((char *)out + v * sizeof(vi), &own.whole[v], sizeof(vi));                   \
            }                                                                                      \
            ADVANCE(xs, steps, 0, ROUND), ADVANCE(ys, steps, 1, ROUND);                            \
            ADVANCE(zs, steps, 2, ROUND), out += ROUND;                                            \
        } while (out != end);                                                                      \
        return 0;                                                                                  \
    }                                                                                              \
    DESCRIBE(name, ROUND_OF(X, R), sizeof(X), sizeof(Y))

#define PLAIN(op, from, to, ...) \
    ON_ELEMENTS(op##_##from##_##to, type_##from, type_##from, type_##to, __VA_ARGS__)
#define WHERE(type) \
    ON_ELEMENTS(where_##type##_##type, type_BOOL, type_##type, type_##type, x ? y : z)

/* clang-format off */
#define COMPARISONS(type)                 \
    PLAIN(equal,      type, BOOL, x == y);\
    PLAIN(less,       type, BOOL, x < y); \
    PLAIN(less_equal, type, BOOL, x <= y)

/* Arithmetic is on the unsigned type, so that it wraps. */
#define INTEGERS(type, Unsigned, bits)                                                \
    COMPARISONS(type);                                                                \
    PLAIN(add,         type, type, (Unsigned)x + (Unsigned)y);                        \
    PLAIN(sub,         type, type, (Unsigned)x - (Unsigned)y);                        \
    PLAIN(mul,         type, type, (Unsigned)x * (Unsigned)y);                        \
    PLAIN(minimum,     type, type, x < y ? x : y);                                    \
    PLAIN(maximum,     type, type, x > y ? x : y);                                    \
    PLAIN(neg,         type, type, -(Unsigned)x);                                     \
    PLAIN(abs,         type, type, x < 0 ? -(Unsigned)x : (Unsigned)x);               \
    PLAIN(bitwise_and, type, type, x & y);                                            \
    PLAIN(bitwise_or,  type, type, x | y);                                            \
    PLAIN(bitwise_xor, type, type, x ^ y);                                            \
    PLAIN(shift_left,  type, type, (Unsigned)y < (bits) ? (Unsigned)x << y : 0);      \
    PLAIN(shift_right, type, type, x >> ((Unsigned)y < (bits) ? y : (bits) - 1))

INTEGERS(S32, uint32_t, 32);
INTEGERS(S64, uint64_t, 64);
PLAIN(relu, S64, S64, x > 0 ? x : 0);
PLAIN(sign, S64, S64, x > 0 ? 1 : x >> 63);

PLAIN(add,         U8, U8, x + y);
PLAIN(sub,         U8, U8, x - y);
PLAIN(bitwise_and, U8, U8, x & y);
PLAIN(bitwise_or,  U8, U8, x | y);
PLAIN(bitwise_xor, U8, U8, x ^ y);

COMPARISONS(F32);
PLAIN(isnan, F32, BOOL, x != x);

COMPARISONS(F64);
PLAIN(add,     F64, F64, x + y);
PLAIN(sub,     F64, F64, x - y);
PLAIN(mul,     F64, F64, x * y);
PLAIN(div,     F64, F64, x / y);
PLAIN(minimum, F64, F64, ((x < y) | (x != x)) ? x : y);
PLAIN(maximum, F64, F64, ((x > y) | (x != x)) ? x : y);
PLAIN(neg,     F64, F64, -x);
PLAIN(abs,     F64, F64, fabs(x));
PLAIN(sqrt,    F64, F64, sqrt(x));
PLAIN(exp,     F64, F64, exp_of_double(x));

PLAIN(not,   BOOL, BOOL, x == 0);
PLAIN(and,   BOOL, BOOL, (x != 0) & (y != 0));
PLAIN(or,    BOOL, BOOL, (x | y) != 0);
PLAIN(equal, BOOL, BOOL, (x != 0) == (y != 0));

WHERE(U8); WHERE(U16); WHERE(S32); WHERE(S64);
/* clang-format on */

#endif
