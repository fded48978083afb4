/* Microkernels for softmax and the normalizations. */
#ifndef FXQ_KERNELS_NORMS_H
#define FXQ_KERNELS_NORMS_H

#include "kernels/kernels.h"

/* The softmax of each row of x * scale + mask. */
typedef struct softmax_rows {
    const float *x, *mask; /* the mask may be NULL */
    float *y;
    int64_t rows, length, step, mask_step;
    float scale;
    float highest_fill;  /* if it is below 0, mask values up to it replace their scores */
    bool masked_to_zero; /* a row that is all minus infinity gives zeros, and not NaN */
} softmax_rows;

typedef struct norm_kernels {
    void (*softmax)(const softmax_rows *job);
    /* Of contiguous rows. The weight and the bias may be NULL. Without `centre` it is RMS norm. */
    void (*layer_norm)(const float *x, const float *weight, const float *bias, float eps,
                       bool centre, float *y, int64_t rows, int64_t length);
} norm_kernels;

#endif
