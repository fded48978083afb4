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

static inline float dot_floats(const float *a, const float *b, int64_t count) {
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    quad even = {0};
    quad odd = {0};
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        even += *(const quad *)(a + i) * *(const quad *)(b + i);
        odd += *(const quad *)(a + i + 4) * *(const quad *)(b + i + 4);
    }
    even += odd;
    float sum = (even[0] + even[1]) + (even[2] + even[3]);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

#endif
