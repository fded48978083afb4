/* grid_sample and roi_align, in parts that threads can share. */
#ifndef FXQ_OPS_SAMPLE_H
#define FXQ_OPS_SAMPLE_H

#include "ops/ops.h"

typedef struct grid_attrs {
    int mode, padding, align_corners;
} grid_attrs;

typedef struct roi_attrs {
    int64_t height, width, samples;
    float scale;
    int aligned, max;
} roi_attrs;

/* A call of either op. `places` is the grid or the boxes. */
typedef struct sampling {
    union {
        grid_attrs grid;
        roi_attrs roi;
    } attrs;
    fxq_tensor x, places, images, y;
} sampling;

/* Without the tensors' data. */
sampling sampling_of(const op_call *c);

/* Each takes a sampling, and computes all channels at its points from `first` to `end - 1`. Points
 * are the result's pixels, numbered through all its images or boxes. */
void sample_grid_points(const void *job, int64_t first, int64_t end);
void sample_box_points(const void *job, int64_t first, int64_t end);

/* What sample_box_points() needs. With a context, false comes with an error. */
bool check_boxes(const sampling *s, fxq_context *ctx);

#endif
