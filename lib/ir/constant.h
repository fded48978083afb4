/* Reference-counted tensors, immutable once a graph has them, and shared between graphs. */
#ifndef FXQ_IR_CONSTANT_H
#define FXQ_IR_CONSTANT_H

#include "base/os/input.h"
#include "base/tensor.h"

#include <stdatomic.h>

typedef struct constant {
    fxq_tensor tensor; /* without data if it was read from a summary */
    double low, high;  /* that summary */
    atomic_size_t references;
    fxq_context *ctx;
    struct constant *owner; /* of the memory, if this constant does not hold it itself */
} constant;

/* With room for the elements, which are not yet set. */
constant *constant_new(fxq_context *ctx, const fxq_tensor *type);
constant *constant_copy(fxq_context *ctx, const fxq_tensor *value);
/* Points at memory that `owner` holds, or at none. */
constant *constant_view(fxq_context *ctx, const fxq_tensor *value, constant *owner);

constant *constant_retain(constant *c);
void constant_release(constant *c);

#endif
