/* Copying a few bytes whose number is known only at run time, but is the same throughout a loop. */
#ifndef FXQ_KERNELS_UNITS_H
#define FXQ_KERNELS_UNITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_SHORT_UNIT = 64 };

/* One move of `width` bytes, or if the unit is longer two, which overlap. */
static inline __attribute__((always_inline)) void
copy_short_unit(uint8_t *to, const uint8_t *from, int64_t unit, int width, bool is_longer) {
    memcpy(to, from, (size_t)width);
    if (is_longer)
        memcpy(to + unit - width, from + unit - width, (size_t)width);
}

/* Runs `loop(width, is_longer)` with the constants that suit a unit up to LONGEST_SHORT_UNIT. */
#define FOR_SHORT_UNIT(unit, loop) \
    do {                           \
        if ((unit) == 1)           \
            loop(1, false);        \
        else if ((unit) < 4)       \
            loop(2, true);         \
        else if ((unit) == 4)      \
            loop(4, false);        \
        else if ((unit) < 8)       \
            loop(4, true);         \
        else if ((unit) == 8)      \
            loop(8, false);        \
        else if ((unit) < 16)      \
            loop(8, true);         \
        else if ((unit) == 16)     \
            loop(16, false);       \
        else if ((unit) <= 32)     \
            loop(16, true);        \
        else                       \
            loop(32, true);        \
    } while (0)

#endif
