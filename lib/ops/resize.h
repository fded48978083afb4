/* What the resizes share with their kernels: where each element of the result comes from. */
#ifndef FXQ_OPS_RESIZE_H
#define FXQ_OPS_RESIZE_H

#include "base/mixture.h"
#include "ops/ops.h"

enum { RESIZE_X, RESIZE_SCALES, RESIZE_ROI };

typedef struct resize_attrs {
    int_list axes, sizes;
    int coordinates, rounding, pytorch, zero_taps;
    int cubic, antialias, exclude_outside;
    float cubic_a, outside;
} resize_attrs;

/* Where along one axis the elements of the result come from. */
typedef struct resize_mapping {
    const resize_attrs *attrs;
    double in, out;
    double wanted; /* the size before it was made whole */
    bool is_scaled;
    double start, end;
    double step; /* PyTorch's, from one output's source to the next */
} resize_mapping;

/* For entry `index` of the literal `axes`. `in` has the op's arguments, of which only the scales
 * and the crop need data. */
resize_mapping resize_mapping_of(const resize_attrs *a, const fxq_tensor *const *in, int index);
/* False if the op refuses the scale. The functions below need a mapping that passes. */
bool resize_mapping_is_valid(const resize_mapping *m);

/* The input position of each output position of resize_nearest. */
void nearest_sources(const resize_mapping *m, fxq_dtype dtype, int64_t *sources);

/* `resize` does one axis at a time. This lists the entries of `axes` in that order. */
int_list resize_order(const resize_attrs *a, const fxq_tensor *x);

/* Its working memory, in bytes: one axis's mixtures, followed by the partly resized tensors, of
 * which there may be two that take turns. */
typedef struct resize_room {
    int64_t mixtures, tensor, total;
} resize_room;

resize_room resize_room_for(const resize_attrs *a, const fxq_tensor *x);
mixtures make_mixtures(const resize_mapping *m, void *room);

#endif
