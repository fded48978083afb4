/* One axis of an interpolating resize, as the op and its kernels share it. */
#ifndef FXQ_BASE_MIXTURE_H
#define FXQ_BASE_MIXTURE_H

#include <stdbool.h>
#include <stdint.h>

/* The neighbouring inputs that make one output. With none, it lies outside the image. */
typedef struct mixture {
    int64_t first, count;
    float *weights;
} mixture;

/* An output starts from 0, and adds each input times its weight, in order and rounding both. */
typedef struct mixtures {
    const mixture *at;
    int64_t count;
    bool weighs_by_zero; /* an input whose weight is 0 is read too, so that a NaN shows */
    float outside;
} mixtures;

#endif
