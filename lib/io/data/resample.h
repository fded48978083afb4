/* Resizing a picture, with a filter that widens as it shrinks so that no detail aliases. */
#ifndef FXQ_IO_DATA_RESAMPLE_H
#define FXQ_IO_DATA_RESAMPLE_H

#include "io/data/picture.h"

typedef struct filter {
    const char *name;
    double radius;
    double (*weight)(double distance);
} filter;

/* NULL chooses bilinear. */
const filter *find_filter(fxq_context *ctx, const char *name);

typedef struct extent {
    int64_t width, height;
} extent;

/* The picture is resized to `resized`, and a window about its centre is returned: rows of red,
 * green and blue from 0 to 255, in the picture's arena. What lies outside the picture is black. */
float *resample(const picture *p, const filter *f, extent resized, extent window);

#endif
