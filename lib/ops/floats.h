/* The inner loops of ops that have no kernel, in a form that compilers turn into vector code. */
#ifndef FXQ_OPS_FLOATS_H
#define FXQ_OPS_FLOATS_H

#include <stdint.h>

enum { FLOAT_LANES = 16 };

/* y += x * factor */
static inline void add_scaled(float *restrict y, const float *restrict x, float factor,
                              int64_t count) {
    int64_t i = 0;
    for (; i + FLOAT_LANES <= count; i += FLOAT_LANES)
        for (int lane = 0; lane < FLOAT_LANES; lane++)
            y[i + lane] += x[i + lane] * factor;
    for (; i < count; i++)
        y[i] += x[i] * factor;
}

#endif
