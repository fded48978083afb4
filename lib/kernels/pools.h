/* Microkernels for pools, with the channels last. */
#ifndef FXQ_KERNELS_POOLS_H
#define FXQ_KERNELS_POOLS_H

#include "kernels/kernels.h"

/* A rectangle of pixels with contiguous channels. Steps are in elements. */
typedef struct pool_window {
    const void *first;
    int64_t rows, columns, row_step, column_step, channels;
} pool_window;

typedef struct pool_kernels {
    void (*max_codes)(const pool_window *w, uint8_t *y);
    void (*max_floats)(const pool_window *w, float *y);
    void (*average_codes)(const pool_window *w, int32_t zero_point, float multiplier,
                          code_limits limits, uint8_t *y);
    void (*average_floats)(const pool_window *w, float multiplier, float *y);
} pool_kernels;

#endif
