/* The schedule and the memory plan of a session, at one set of sizes. See docs/debugging.md.
 *
 * The *arena* is the memory for activations and scratch space. Inputs, constants, packed weights,
 * state and the values inside a region lie outside it. */
#ifndef FXQ_PLAN_H
#define FXQ_PLAN_H

#include <fxq/run.h>

FXQ_BEGIN_DECLS

enum { FXQ_NO_BUFFER = -1 };

/* A piece of the arena. Two that are live at the same step never overlap. One may hold several
 * values: a result that is written over its argument, a view, or the parts of a concat. */
typedef struct fxq_plan_buffer {
    size_t size;
    int64_t offset, bytes;     /* with the padding that aligns the next one */
    int first_step, last_step; /* into the plan's steps; it is live at both */
    bool is_scratch;           /* of a kernel */
    const fxq_node *node;      /* the first that writes it */
} fxq_plan_buffer;

typedef struct fxq_plan_value {
    size_t size;
    const fxq_node *node;
    fxq_tensor type; /* its sizes are numbers, and it has no data */
    int buffer;      /* FXQ_NO_BUFFER outside the arena, as for state or a view of an input */
    int64_t offset;  /* in the arena; 0 outside it */
} fxq_plan_value;

typedef struct fxq_plan_step {
    size_t size;
    /* These four are as in fxq_step. */
    int index;
    const fxq_node *node;
    const char *kernel;
    int64_t macs;
    int region;     /* that it runs, or -1 */
    int loop_depth; /* the loops that repeat it */
    bool runs_once; /* it depends only on sizes, so later runs skip it */
    int result_count;
    const fxq_plan_value *const *results;
    int scratch;        /* its buffer, or FXQ_NO_BUFFER */
    int64_t live_bytes; /* of all the buffers that are live at it */
} fxq_plan_step;

typedef struct fxq_plan {
    size_t size;
    int64_t arena_bytes; /* as fxq_session_arena_bytes() gives them */
    int64_t peak_bytes;  /* the most `live_bytes` of any step */
    int step_count, buffer_count;
    /* In order, without the steps of a branch that is not taken. A loop's body is there once. */
    const fxq_plan_step *const *steps;
    const fxq_plan_buffer *const *buffers;
} fxq_plan;

/* The plan that the session uses for these inputs, which are as for fxq_run(), except that one
 * without data stands for zeros. The model is run only if it has a loop, or sizes or branches that
 * depend on data. The session's state stays as it is, but the results of its last run are lost.
 *
 * For fxq_plan_free(). The session's context and its program must outlive it. */
FXQ_API fxq_plan *fxq_plan_new(fxq_session *session, const fxq_tensor *inputs, int input_count);
FXQ_API void fxq_plan_free(fxq_plan *shown);

FXQ_END_DECLS
#endif
