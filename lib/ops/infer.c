/* Type inference that several families share. */
#include "ops/ops.h"

#include <stdio.h>
#include <string.h>

bool broadcast_shape(const op_call *c, fxq_tensor *shape, const fxq_tensor *other) {
    while (shape->rank < other->rank) {
        memmove(shape->shape + 1, shape->shape, (size_t)shape->rank++ * sizeof(fxq_dim));
        shape->shape[0] = 1;
    }
    for (int axis = 0; axis < other->rank; axis++) {
        fxq_dim *size = &shape->shape[axis + shape->rank - other->rank];
        fxq_dim theirs = other->shape[axis];
        if (!dims_may_equal(c->dims, *size, theirs) && !dims_may_equal(c->dims, *size, 1) &&
            !dims_may_equal(c->dims, theirs, 1))
            return REFUSE(c, "the shapes do not broadcast");
        *size = dim_apply(c->dims, FXQ_DIM_BROADCAST, *size, theirs);
    }
    return true;
}

bool infer_like_input(const op_call *c) {
    *c->out = *c->in[0];
    return true;
}

size_text size_as_text(const op_call *c, fxq_dim size) {
    text formula = {.ctx = c->ctx};
    dim_print(&formula, c->dims, size);
    size_text result;
    snprintf(result.chars, sizeof result.chars, "%s", text_string(&formula));
    text_free(&formula);
    return result;
}

bool has_sizes(const op_call *c, const fxq_tensor *t, const fxq_dim *sizes, int rank) {
    for (int axis = 0; axis < rank && t->rank == rank; axis++)
        if (!dims_may_equal(c->dims, t->shape[axis], sizes[axis]))
            return false;
    return t->rank == rank;
}

bool check_vector(const op_call *c, int index, fxq_dim length) {
    const fxq_tensor *v = c->in[index];
    return !v || has_sizes(c, v, &length, 1) ||
           REFUSE(c, "`%s` must be a vector with one element for each channel",
                  c->op->params[index].name);
}
