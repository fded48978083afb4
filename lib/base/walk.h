/* Walking a dense result row by row, while following up to three strided operands. */
#ifndef FXQ_BASE_WALK_H
#define FXQ_BASE_WALK_H

#include <fxq/tensor.h>

enum { WALK_OPERANDS = 3 };

/* In elements, for each axis of the result. */
typedef struct strides {
    int64_t at[FXQ_MAX_RANK];
} strides;

/* Axes of size 1 are dropped and neighbours merged where possible, so that rows are long. */
typedef struct walk {
    int rank, operands;
    int64_t size[FXQ_MAX_RANK];
    strides stride[WALK_OPERANDS];
    int64_t rows, length;
    int64_t step[WALK_OPERANDS]; /* along a row */
} walk;

/* The strides of a dense tensor when it is broadcast to `rank` axes. */
strides broadcast_strides(const fxq_tensor *tensor, int rank);

walk walk_strided(const fxq_tensor *result, const strides *operands, int count);
walk walk_broadcast(const fxq_tensor *result, const fxq_tensor *const *operands, int count);

/* Where each operand's part of a row starts. */
void walk_row(const walk *w, int64_t row, int64_t offsets[WALK_OPERANDS]);

#endif
