/* A compiled graph: steps in order, and the buffers that they share. Nothing in it depends on the
 * inputs' sizes. */
#ifndef FXQ_EXEC_PROGRAM_H
#define FXQ_EXEC_PROGRAM_H

#include "exec/kernel.h"
#include "ir/sizes/bind.h"

#include <fxq/run.h>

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
    /* What `run` would report of a bound region. It has no node if there is nothing to do. */
    void (*describe)(const void *state, int region, fxq_step *done);
} delegate;

bool leaves_region(const int *regions, const fxq_node *n);

typedef struct step {
    const fxq_node *node;
    const kernel *kernel; /* NULL for the op's own eval, or for a view */
    const void *detail;   /* for the kernel's setup */
    packed_weights packed;
    unsigned overwrites; /* the kernel's, as a bit mask of arguments */
    int region;
    bool ends_region;
} step;

/* A view shares its argument's memory. The results of any other step have their own. */
static inline bool step_is_view(const step *s) {
    return s->region == NO_REGION && has_trait(s->node, OP_VIEW);
}

enum { NO_BUFFER = -1 };

struct fxq_program {
    fxq_graph *graph;
    arena arena;
    const struct fxq_kernel_set *isa;
    const char *isa_name;
    delegate delegate;
    VEC(step) steps;
    int64_t
        *buffer_of;  /* by node id; a tuple has consecutive ones, and an input or constant none */
    size_t *readers; /* by node id */
    int64_t *input_zeros;  /* by input: the element that stands for 0, at which state starts */
    VEC(size_t) last_step; /* by buffer: the last that reads it; SIZE_MAX for an output */
};

/* For each input, its zero point if it is codes with a constant one, and otherwise 0. */
int64_t *zeros_of_inputs(arena *a, const fxq_graph *g);
/* Takes over the graph, even when it fails. The backend then chooses each step's kernel. */
fxq_program *program_new(fxq_graph *g);
/* The same with regions, which it takes over too. */
fxq_program *program_with_regions(fxq_graph *g, delegate d);
/* From a bit for each of a kernel's operands to a bit for each of the op's arguments. */
unsigned operand_arguments(const fxq_op *op, unsigned operands);
/* Gives the step its kernel, and packs its weights. The constants that were packed are let go,
 * unless something else still reads them. Of `c`, only literals and constants have values. */
void program_set_kernel(fxq_program *p, step *s, const kernel *k, const void *detail,
                        const op_call *c);
/* What the step's `pack` and `bind` have in common. */
kernel_setup program_kernel_setup(const fxq_program *p, const step *s, const op_call *c);

#endif
