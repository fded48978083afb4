#include "kernels/indexed.h"

#include "kernels/units.h"

#include <math.h>

/* Runs the statement with the offsets `listed` and `named` of each unit. */
#define EACH_UNIT(l, ...)                                                       \
    do {                                                                        \
        for (int64_t i = 0; i < (l).count; i++) {                               \
            const int64_t listed = i * (l).unit;                                \
            const int64_t named = (l).positions[i] * (l).stride + i * (l).step; \
            __VA_ARGS__;                                                        \
        }                                                                       \
    } while (0)

/* Moves one unit in the direction that `gathers` says. */
static inline __attribute__((always_inline)) void move_unit(const uint8_t *from, uint8_t *to,
                                                            bool gathers, int64_t listed,
                                                            int64_t named, int64_t unit, int width,
                                                            bool is_longer) {
    copy_short_unit(to + (gathers ? listed : named), from + (gathers ? named : listed), unit, width,
                    is_longer);
}

static inline __attribute__((always_inline)) void move_line(const uint8_t *from, uint8_t *to,
                                                            indexed_line l, bool gathers) {
#define MOVE_ALL(width, is_longer) \
    EACH_UNIT(l, move_unit(from, to, gathers, listed, named, l.unit, width, is_longer))
    /* Single floats of a row are common, and their addresses need no multiplication. */
    if (l.unit == sizeof(float) && l.stride == sizeof(float) && l.step == 0) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < l.count; i++)
            move_unit(from, to, gathers, i * l.unit, l.positions[i] * l.unit, l.unit, sizeof(float),
                      false);
    } else if (l.unit <= LONGEST_SHORT_UNIT) {
        FOR_SHORT_UNIT(l.unit, MOVE_ALL);
    } else {
        EACH_UNIT(l, memcpy(to + (gathers ? listed : named), from + (gathers ? named : listed),
                            (size_t)l.unit));
    }
}

void gather_line(const uint8_t *x, uint8_t *list, const indexed_line *line) {
    move_line(x, list, *line, true);
}

static void replace(const uint8_t *list, uint8_t *y, const indexed_line *line) {
    move_line(list, y, *line, false);
}

/* Defines a line_scatter that replaces each element `a` by a formula in it and its update `b`. */
#define REDUCTION(name, type, formula)                                                            \
    typedef type name##_element;                                                                  \
    static inline void name##_unit(name##_element *restrict to,                                   \
                                   const name##_element *restrict from, int64_t count) {          \
        for (int64_t k = 0; k < count; k++) {                                                     \
            const type a = to[k];                                                                 \
            const type b = from[k];                                                               \
            to[k] = (formula);                                                                    \
        }                                                                                         \
    }                                                                                             \
    static void name(const uint8_t *list, uint8_t *y, const indexed_line *line) {                 \
        const indexed_line l = *line;                                                             \
        const int64_t count = l.unit / (int64_t)sizeof(type);                                     \
        if (count == 1)                                                                           \
            EACH_UNIT(l, name##_unit((void *)(y + named), (const void *)(list + listed), 1));     \
        else                                                                                      \
            EACH_UNIT(l, name##_unit((void *)(y + named), (const void *)(list + listed), count)); \
    }

/* clang-format off */
REDUCTION(add_floats,   float,    a + b)
REDUCTION(mul_floats,   float,    a * b)
REDUCTION(min_floats,   float,    a < b || isnan(a) ? a : b)
REDUCTION(max_floats,   float,    a > b || isnan(a) ? a : b)
REDUCTION(add_doubles,  double,   a + b)
REDUCTION(add_words,    uint32_t, a + b)
REDUCTION(add_longs,    uint64_t, a + b)
REDUCTION(min_longs,    int64_t,  a < b ? a : b)
REDUCTION(max_longs,    int64_t,  a > b ? a : b)
/* clang-format on */

line_scatter *line_scatter_for(line_reduction reduction, fxq_dtype dtype) {
    static line_scatter *const loops[][FXQ_BOOL + 1] = {
        [LINE_ADD] = {[FXQ_F32] = add_floats,
                      [FXQ_F64] = add_doubles,
                      [FXQ_S32] = add_words,
                      [FXQ_S64] = add_longs},
        [LINE_MUL] = {[FXQ_F32] = mul_floats},
        [LINE_MIN] = {[FXQ_F32] = min_floats, [FXQ_S64] = min_longs},
        [LINE_MAX] = {[FXQ_F32] = max_floats, [FXQ_S64] = max_longs},
    };
    return reduction == LINE_REPLACE ? replace : loops[reduction][dtype];
}

bool positions_inside(const int64_t *positions, int64_t count, int64_t size) {
    uint64_t signs = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        signs |= (uint64_t)positions[i] | ((uint64_t)size - 1 - (uint64_t)positions[i]);
    return signs >> 63 == 0;
}
