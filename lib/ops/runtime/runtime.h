/* Ops whose sizes or branches depend on data. */
#ifndef FXQ_OPS_RUNTIME_RUNTIME_H
#define FXQ_OPS_RUNTIME_RUNTIME_H

#include "ops/ops.h"

#define RUNTIME_OPS(X) X(read_sizes) X(choose) X(check) X(nonzero) X(nms) X(unique)
/* ir/loops.h declares these. */
#define LOOP_OPS(X) X(loop) X(loop_value) X(repeat)

RUNTIME_OPS(DECLARE_OP)

#endif
