/* Memory that the caller lends for one run: buffers for the outputs, and an arena.
 *
 * An output's step writes *directly* into its buffer, which the plan then leaves out. An output
 * that has no step of its own, such as a constant or a second name for another output, is copied
 * there after the run. A lent arena holds the stages end to end, and nothing from one run to the
 * next. */
#ifndef FXQ_EXEC_LENT_H
#define FXQ_EXEC_LENT_H

#include "exec/program.h"

typedef struct lent_output {
    fxq_tensor *result; /* of the step that writes it; NULL if none does */
    size_t stage;       /* of that step */
    bool is_state, has_buffer, is_direct;
    growing_buffer stand_in; /* for the buffer, during a trial */
} lent_output;

typedef struct lent_memory {
    lent_output *outputs; /* NULL until memory is first lent */
    struct span *spans;   /* scratch */
    bool has_arena;       /* which the stages are planned for */
    /* Of the run in progress. A trial measures that plan in the session's own memory. */
    bool is_trial;
    const fxq_buffer *buffers;
    fxq_buffer arena;
    int64_t peak_bytes; /* of the arena */
} lent_memory;

/* Checks the memory for a run on these inputs, and unbinds the stages if they are planned for other
 * memory. `buffers` and `lent_arena` may be NULL. */
bool lend(fxq_session *s, const fxq_tensor *inputs, int input_count, const fxq_buffer *buffers,
          int buffer_count, const fxq_buffer *lent_arena);
/* As for an arena and all buffers, but the session's own memory stands in for them. */
bool begin_trial(fxq_session *s);
void end_trial(fxq_session *s);
/* Returns every output to the plan, and forgets which of them are state. */
void forget_lent(fxq_session *s);

/* Where a planned stage lies in this run. NULL after an error. */
char *stage_memory(fxq_session *s, size_t stage);
/* Points the results of a placed stage at their buffers. */
bool direct_outputs(fxq_session *s, size_t stage);
/* After a run whose `outputs` are set: copies those that were not written directly. */
bool copy_outputs(fxq_session *s);

#endif
