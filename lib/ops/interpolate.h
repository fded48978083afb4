/* The weights with which samples are mixed, by their distance from the place wanted. */
#ifndef FXQ_OPS_INTERPOLATE_H
#define FXQ_OPS_INTERPOLATE_H

#include <math.h>

static inline double linear_weight(double distance) {
    double d = fabs(distance);
    return d < 1 ? 1 - d : 0;
}

/* Keys's kernel. `a` is its slope at a distance of 1. */
static inline double cubic_weight(double distance, double a) {
    double d = fabs(distance);
    return d < 1   ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (d - 1) * (d - 2) * (d - 2)
                   : 0;
}

#endif
