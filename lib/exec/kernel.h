/* A kernel computes a node faster than its op's eval, in up to three stages:
 *
 *   pack   once, when the program is compiled: constants become packed weights
 *   bind   when sizes change: the node and its sizes become a struct
 *   run    for each call
 *
 * What `pack` and `bind` write is plain data: numbers and offsets, never pointers. `run` sees no
 * node, so a bound program can be copied, stored, or run without the graph. */
#ifndef FXQ_EXEC_KERNEL_H
#define FXQ_EXEC_KERNEL_H

#include "base/arena.h"
#include "base/pool.h"
#include "ir/op.h"

struct kernel_set;

/* One block. A copy of it at a multiple of MEMORY_ALIGNMENT serves as well. */
typedef struct packed_weights {
    const void *data;
    size_t bytes;
} packed_weights;

/* What `bind` sees. The result is not empty. */
typedef struct kernel_setup {
    const op_call *op; /* with all sizes; only the constants that were not packed have data */
    const struct kernel_set *isa;
    const void *packed;
    int threads;
} kernel_setup;

/* All that `run` sees. */
typedef struct kernel_call {
    const void *bound;
    const void *const *in; /* the memory of each argument; NULL for an absent one */
    void *const *out;      /* and of each result */
    void *scratch;         /* aligned */
    const void *packed;
    const struct kernel_set *isa;
    pool *pool;
    atomic_bool *lost_nan; /* set by kernel_lost_nan() */
} kernel_call;

/* From `bind`: these sizes are left to the op's eval. */
enum { KERNEL_DECLINES = -1 };

typedef struct kernel {
    const char *name;
    size_t bound_bytes;
    /* Fills in `bound`, and returns the bytes of scratch space. It allocates nothing. A kernel that
     * `packs` operands cannot decline, since eval would need them. */
    int64_t (*bind)(const kernel_setup *setup, void *bound);
    /* False leaves bad data to the op's eval, which names the error. A kernel that `packs` or
     * `overwrites` operands always returns true. */
    bool (*run)(const kernel_call *k);
    /* May be NULL. Errors go to the arena's context. */
    packed_weights (*pack)(arena *a, const struct kernel_set *isa, const op_call *c);
    /* Bit masks of operands, such as 1 << OPERAND_WEIGHT. They mean the codes, not their scales. */
    unsigned packs;      /* not read after `pack`, which has all that is needed of them */
    unsigned overwrites; /* the result may take their memory, when it is the same size */
    size_t bound_bytes_per_argument; /* for a bound struct that ends with an array */
} kernel;

static inline size_t kernel_bound_bytes(const kernel *k, int argument_count) {
    return k->bound_bytes + (size_t)argument_count * k->bound_bytes_per_argument;
}

/* For a kernel, on any thread, that had to give NaN an ordinary code, or to leave a value out of a
 * dynamic range. */
static inline void kernel_lost_nan(const kernel_call *k) {
    atomic_store_explicit(k->lost_nan, true, memory_order_relaxed);
}

#endif
