/* A compiled graph: steps in order, and the buffers that they share. Nothing in it depends on the
 * inputs' sizes. */
#ifndef FXQ_EXEC_PROGRAM_H
#define FXQ_EXEC_PROGRAM_H

#include "base/pool.h"
#include "ir/graph.h"

#include <fxq/run.h>

struct kernel_set;

typedef struct kernel_call {
    const op_call *op;
    const struct kernel_set *isa;
    const void *packed; /* made at compile time */
    void *scratch;
    pool *pool;
} kernel_call;

typedef struct kernel {
    const char *name;
    void (*run)(const kernel_call *k); /* never called for an empty result */
    int64_t (*scratch_bytes)(const kernel_call *k);
    /* Bit masks of arguments. */
    unsigned packs;      /* not read at run time, since `packed` has them */
    unsigned overwrites; /* the result may take their memory, when it is the same size */
} kernel;

typedef struct step {
    const fxq_node *node;
    const kernel *kernel; /* NULL for the op's own eval, or for a view */
    const void *packed;
} step;

enum { NO_BUFFER = -1 };

struct fxq_program {
    fxq_graph *graph;
    arena arena;
    const struct kernel_set *isa;
    const char *isa_name;
    VEC(step) steps;
    int64_t
        *buffer_of;  /* by node id; a tuple has consecutive ones, and an input or constant none */
    size_t *readers; /* by node id */
    VEC(size_t) last_step; /* by buffer: the last that reads it; SIZE_MAX for an output */
};

/* Takes over the graph, even when it fails. The backend then chooses each step's kernel. */
fxq_program *program_new(fxq_graph *g);
/* Lets go of the constants that the step has packed, unless something else still reads them. */
void program_drop_packed(fxq_program *p, const step *s);

#endif
