/* Ops whose sizes or branches depend on data. */
#ifndef FXQ_OPS_RUNTIME_RUNTIME_H
#define FXQ_OPS_RUNTIME_RUNTIME_H

#include "ops/ops.h"

#define RUNTIME_OPS(X)

#endif
