/* Type inference that several families share. */
#include "ops/ops.h"

#include <string.h>

bool broadcast_shape(const op_call *c, fxq_tensor *shape, const fxq_tensor *other) {
    while (shape->rank < other->rank) {
        memmove(shape->shape + 1, shape->shape, (size_t)shape->rank++ * sizeof(fxq_dim));
        shape->shape[0] = 1;
    }
    for (int axis = 0; axis < other->rank; axis++) {
        fxq_dim *size = &shape->shape[axis + shape->rank - other->rank];
        fxq_dim theirs = other->shape[axis];
        if (*size != 1 && theirs != 1 && !dims_may_equal(*size, theirs))
            return REFUSE(c, "the shapes do not broadcast");
        *size = dim_apply(c->dims, FXQ_DIM_BROADCAST, *size, theirs);
    }
    return true;
}

bool infer_like_input(const op_call *c) {
    *c->out = *c->in[0];
    return true;
}

bool has_sizes(const fxq_tensor *t, const fxq_dim *sizes, int rank) {
    for (int axis = 0; axis < rank && t->rank == rank; axis++)
        if (!dims_may_equal(t->shape[axis], sizes[axis]))
            return false;
    return t->rank == rank;
}

bool check_vector(const op_call *c, int index, fxq_dim length) {
    const fxq_tensor *v = c->in[index];
    return !v || has_sizes(v, &length, 1) ||
           REFUSE(c, "`%s` must be a vector with one element for each channel",
                  c->op->params[index].name);
}
