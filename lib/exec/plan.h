/* Placing buffers in one block of memory, so that those which are live together do not overlap. */
#ifndef FXQ_EXEC_PLAN_H
#define FXQ_EXEC_PLAN_H

#include "exec/program.h"
#include "ir/sizes/bind.h"

/* A step of a session, at the present sizes. */
typedef struct bound_step {
    const op_call *op;    /* NULL if the step is skipped */
    const kernel *kernel; /* NULL for the op's own eval, or for a view */
    void *bound;          /* what the kernel's bind wrote */
    int64_t scratch_bytes;
    void *scratch;
    bool runs_once; /* after each binding, since it depends on no input's values */
    bool is_kept;   /* it runs once, and its results must last from run to run */
    bool is_idle;   /* its result has its first argument's bytes, and may share their memory */
    bool is_view;   /* the plan leaves its result in its first argument, at `view_offset` */
    bool varies;    /* its sizes may change while the plan stays, so it shares no memory */
    int64_t view_offset;
} bound_step;

/* As a converter's `detail`, says that its slice need not run where it can be a view, or that its
 * concat allows for parts that are already in their places. */
extern const char may_share_memory;

/* Memory for one scratch space, or for buffers that take each other's place. */
typedef struct block {
    int64_t offset, bytes; /* a view of memory that is not the stage's has no bytes */
    size_t first_step, last_step;
    size_t last_reuse;   /* the last step whose result takes the place of another in it */
    struct block *outer; /* that it lies in, and that `offset` counts from; or NULL */
    bool is_listed;
} block;

enum { OUTSIDE_PLAN = -1 };

typedef struct memory_plan {
    /* By buffer, from the session: the bytes that it gets even if it needs fewer, or OUTSIDE_PLAN
     * for one that has memory elsewhere. */
    int64_t *least_bytes;
    int64_t *buffer_offsets, *scratch_offsets;
    /* By buffer: a copy of the outermost block around it, which outlasts its stage's planning. Its
     * `outer` is the original. */
    block *homes;
    int64_t bytes;
    int64_t live_bytes;   /* the most at any step, which no placement can beat */
    int64_t first_buffer; /* those before it belong to earlier stages */
    block *blocks;        /* by first step */
    size_t block_count;
    block **outermost; /* those that need memory of their own, by first step */
    size_t outermost_count;
    block **live; /* by offset */
    size_t live_count;
    int64_t *live_by_step;
} memory_plan;

bool plan_init(memory_plan *plan, arena *a, const fxq_program *p);
/* A few sweeps over a stage's steps, which allocate nothing. Each stage has a block of its own.
 * `calls` has one entry for each step of the program. */
void plan_update(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                 size_t end);

#endif
