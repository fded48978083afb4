/* A compiled graph: steps in order, and the buffers that they share. Nothing in it depends on the
 * inputs' sizes. */
#ifndef FXQ_EXEC_PROGRAM_H
#define FXQ_EXEC_PROGRAM_H

#include "base/pool.h"
#include "ir/bind.h"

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

enum { NO_REGION = -1 };

/* Runs regions, which are consecutive nodes, in place of kernels. A region has a step for each
 * result that leaves it, and runs at the last of them. Its inner values get no buffer. */
typedef struct delegate {
    void *detail;
    const int *regions; /* by node id; NULL if the program has no delegate */
    /* A session's state, or NULL after an error. Errors go to the arena's context. */
    void *(*open)(const void *detail, arena *a, const binding *b, int threads);
    bool (*bind)(void *state, int region);
    /* Fills in `done`, unless there was nothing to do. */
    bool (*run)(void *state, int region, fxq_step *done);
    void (*close)(void *state);
    void (*free)(void *detail);
} delegate;

bool leaves_region(const int *regions, const fxq_node *n);

typedef struct step {
    const fxq_node *node;
    const kernel *kernel; /* NULL for the op's own eval, or for a view */
    const void *packed;
    int region;
    bool ends_region;
} step;

/* Otherwise its results have memory of their own. */
static inline bool step_is_view(const step *s) {
    return s->region == NO_REGION && has_trait(s->node, OP_VIEW);
}

enum { NO_BUFFER = -1 };

struct fxq_program {
    fxq_graph *graph;
    arena arena;
    const struct kernel_set *isa;
    const char *isa_name;
    delegate delegate;
    VEC(step) steps;
    int64_t
        *buffer_of;  /* by node id; a tuple has consecutive ones, and an input or constant none */
    size_t *readers; /* by node id */
    VEC(size_t) last_step; /* by buffer: the last that reads it; SIZE_MAX for an output */
};

/* Takes over the graph, even when it fails. The backend then chooses each step's kernel. */
fxq_program *program_new(fxq_graph *g);
/* The same with regions, which it takes over too. */
fxq_program *program_with_regions(fxq_graph *g, delegate d);
/* Lets go of the constants that the step has packed, unless something else still reads them. */
void program_drop_packed(fxq_program *p, const step *s);

#endif
