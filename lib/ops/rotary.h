/* The rotary op, as its eval and its kernel see it. */
#ifndef FXQ_OPS_ROTARY_H
#define FXQ_OPS_ROTARY_H

#include "ops/ops.h"

enum { ROTARY_INPUT, ROTARY_COSINE, ROTARY_SINE };

typedef struct rotary_attrs {
    int interleaved; /* a pair is two neighbours, and not one channel from each half */
    int by_pair;     /* the tables have an entry for each pair, and not for each channel */
} rotary_attrs;

extern const fxq_op op_rotary;

/* A call at concrete sizes. A *row* is the last axis. */
typedef struct rotary_plan {
    rotary_attrs attrs;
    int64_t size, pairs;
    int rank; /* of the axes before the last */
    int64_t shape[FXQ_MAX_RANK], table_steps[FXQ_MAX_RANK];
} rotary_plan;

rotary_plan rotary_plan_of(const op_call *c);
/* Computes the rows from `first` to `end - 1`. `in` has the op's three arguments. */
void rotate_rows(const rotary_plan *p, const void *const *in, float *out, int64_t first,
                 int64_t end);

#endif
