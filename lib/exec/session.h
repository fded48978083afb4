#ifndef FXQ_EXEC_SESSION_H
#define FXQ_EXEC_SESSION_H

#include "exec/lent.h"
#include "exec/repeats.h"
#include "exec/shortcuts.h"
#include "exec/trips.h"
#include "exec/watch.h"
#include "ops/random.h"

/* The steps up to one that defines sizes, or starts or ends a loop. They are bound when the run
 * reaches them, and stay bound while the sizes that come before them stay the same. */
typedef struct run_stage {
    size_t first, end;
    growing_buffer activations;
    growing_buffer stand_in; /* for its part of a lent arena, during a trial */
    int64_t offset, bytes;   /* in a lent arena */
    char *memory;            /* that its results point into; NULL until it is placed */
    bool has_run;            /* to its end, since it was planned */
    size_t repeat_count;     /* of its list in `repeats`, which is made after that run */
} run_stage;

struct fxq_session {
    fxq_context *ctx;
    const fxq_program *program;
    fxq_session_options options;
    arena arena;
    pool *pool;
    binding binding;
    void *delegated; /* the state of the program's delegate */
    run_stage *stages;
    size_t stage_count, bound_stages;
    size_t stage;            /* the one that is running; a loop sets it back */
    size_t patchable_stages; /* those whose steps are bound to the sizes in `watch` */
    size_watch watch;
    struct session_state *state; /* NULL unless it keeps state */
    memory_plan plan;
    steady_values steady;
    repeat_lists repeats;
    running_loops loops;
    run_key key;            /* of the next run, or of the one in progress */
    bound_step *calls;      /* by step */
    const void **arguments; /* the memory of the running kernel's */
    int64_t most_arguments;
    growing_buffer carried; /* inputs that were results of the last run */
    lent_memory lent;
    fxq_tensor *inputs, *outputs;
    /* For fxq_run_sizes(), from its first call on. */
    fxq_tensor *output_types;
    int64_t *known_sizes; /* by expression */
};

/* session.c. The parts of a run. */
bool take_inputs(fxq_session *s, const fxq_tensor *inputs, int count);
bool bind_first_stage(fxq_session *s);
bool run_stages(fxq_session *s);
/* Binds and places the stages as fxq_run() would. Only a run can bind a stage after the first, and
 * then the state does not take its results. */
bool bind_all_stages(fxq_session *s, const fxq_tensor *inputs, int input_count);

/* sizes.c. Gives zeros to the inputs that have no data. A blank stays one in a session with state,
 * which fills it in. */
const fxq_tensor *with_zeros(const fxq_session *s, arena *a, const fxq_tensor *inputs, int count);

/* stages.c. Binds and plans the first stage that is not bound. */
bool bind_next_stage(fxq_session *s);
/* Gives a bound stage's steps their addresses, unless they have them. */
bool place_stage(fxq_session *s, size_t index);

#endif
