/* A kernel computes a node faster than its op's eval, in up to three stages:
 *
 *   pack   once, when the program is compiled: constants become packed weights
 *   bind   when sizes change: the node and its sizes become a struct
 *   run    for each call
 *
 * What a built-in `pack` or `bind` writes is plain data: numbers and offsets, never pointers. `run`
 * sees no node, so a bound program can be copied, stored, or run without the graph. */
#ifndef FXQ_EXEC_KERNEL_H
#define FXQ_EXEC_KERNEL_H

#include "base/arena.h"
#include "base/os/pool.h"
#include "ir/op/op.h"

#include <fxq/backend.h>

/* The built-in kernels have the public types, and also use their last members: a setup's `op` is
 * the op_call, and `isa` has the microkernels. */
typedef fxq_kernel kernel;
typedef fxq_kernel_setup kernel_setup;
typedef fxq_kernel_call kernel_call;

/* One block. A copy of it at a multiple of MEMORY_ALIGNMENT serves as well. */
typedef struct packed_weights {
    const void *data;
    size_t bytes;
} packed_weights;

/* A setup's `packing`, which only `pack` has. Errors go to the arena's context. */
typedef struct kernel_packing {
    arena *arena;
    packed_weights *result;
} kernel_packing;

/* fxq_kernel_packed_memory(), for a size that may not fit a size_t. */
void *kernel_packed_memory(const kernel_setup *setup, uint64_t bytes);

static inline size_t kernel_bound_bytes(const kernel *k, int argument_count) {
    return k->bound_bytes + (size_t)argument_count * k->bound_bytes_per_argument;
}

/* For a kernel, on any thread, that had to give NaN an ordinary code, or to leave a value out of a
 * dynamic range. */
static inline void kernel_lost_nan(const kernel_call *k) {
    atomic_store_explicit((atomic_bool *)k->lost_nan, true, memory_order_relaxed);
}

#endif
