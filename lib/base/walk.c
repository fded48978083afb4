#include "base/walk.h"

#include <stdbool.h>

strides broadcast_strides(const fxq_tensor *tensor, int rank) {
    strides result = {{0}};
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        result.at[axis + rank - tensor->rank] = tensor->shape[axis] == 1 ? 0 : stride;
        stride *= tensor->shape[axis];
    }
    return result;
}

walk walk_strided(const fxq_tensor *result, const strides *operands, int count) {
    walk w = {.operands = count, .rows = 1, .size = {1}};
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t size = result->shape[axis];
        if (size == 1)
            continue;
        bool merges = w.rank > 0;
        for (int i = 0; i < count && merges; i++)
            merges = w.stride[i].at[w.rank - 1] == operands[i].at[axis] * size;
        if (merges)
            w.size[w.rank - 1] *= size;
        else
            w.size[w.rank++] = size;
        for (int i = 0; i < count; i++)
            w.stride[i].at[w.rank - 1] = operands[i].at[axis];
    }
    if (w.rank == 0)
        w.rank = 1;
    for (int axis = 0; axis < w.rank - 1; axis++)
        w.rows *= w.size[axis];
    w.length = w.size[w.rank - 1];
    for (int i = 0; i < count; i++)
        w.step[i] = w.stride[i].at[w.rank - 1];
    return w;
}

walk walk_broadcast(const fxq_tensor *result, const fxq_tensor *const *operands, int count) {
    strides all[WALK_OPERANDS] = {{{0}}};
    for (int i = 0; i < count; i++)
        all[i] = broadcast_strides(operands[i], result->rank);
    return walk_strided(result, all, count);
}

void walk_row(const walk *w, int64_t row, int64_t offsets[WALK_OPERANDS]) {
    for (int i = 0; i < WALK_OPERANDS; i++)
        offsets[i] = 0;
    for (int axis = w->rank - 2; axis >= 0; axis--) {
        int64_t index = row % w->size[axis];
        row /= w->size[axis];
        for (int i = 0; i < w->operands; i++)
            offsets[i] += index * w->stride[i].at[axis];
    }
}
