/* What the ops of movement.c and index.c share with their kernels, and the lowered ops that stand
 * for several of them. */
#ifndef FXQ_OPS_MOVES_H
#define FXQ_OPS_MOVES_H

#include "ops/ops.h"

/* One slice or pad for each of `axes`. */
typedef struct slice_axes_attrs {
    int_list axes, starts, counts, steps;
} slice_axes_attrs;

typedef struct pad_axes_attrs {
    int_list axes, before, after;
    int mode;
    float value;
} pad_axes_attrs;

/* Of gather_broadcast and scatter_broadcast, whose indices are first expanded with `shape`. */
typedef struct broadcast_index_attrs {
    int64_t axis;
    int nonnegative;
    int reduce;
    int_list shape;
} broadcast_index_attrs;

typedef enum { SCATTER_NONE, SCATTER_ADD, SCATTER_MUL, SCATTER_MIN, SCATTER_MAX } scatter_reduction;

/* Each of these takes the literals of the op on one axis, or of the op on several. */
slice_axes_attrs slices_of(const fxq_op *op, const void *attrs);
pad_axes_attrs pads_of(const fxq_op *op, const void *attrs);
/* Of any gather or scatter. What the op lacks is 0. */
broadcast_index_attrs index_literals_of(const fxq_op *op, const void *attrs);

/* The input position that a padded one repeats, or -1 for the constant. */
int64_t pad_source(int mode, int64_t position, int64_t size);

/* A scatter's eval also works when the result lies where its first argument does. */
bool is_scatter(const fxq_op *op);

#endif
