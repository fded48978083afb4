/* The order of a reduction over several axes. */
#ifndef FXQ_OPS_REDUCE_H
#define FXQ_OPS_REDUCE_H

#include "ops/ops.h"

enum { MOST_REDUCTION_STAGES = (FXQ_MAX_RANK + 1) / 2 };

/* Reduced axes that are neighbours, but for axes of size 1, form one line. A stage reduces the last
 * such line in the results of the stage before. There is always one stage, at least. */
typedef struct reduction_stages {
    int count;
    axis_lines at[MOST_REDUCTION_STAGES];
} reduction_stages;

reduction_stages stages_of(const fxq_tensor *x, const fxq_tensor *result);

/* Whether the call gives the same bits when its channels, axis 1, are moved to the end. */
bool keeps_order_with_channels_last(const fxq_op *op, const void *attrs, fxq_dtype dtype);

#endif
