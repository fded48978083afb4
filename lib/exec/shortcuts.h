/* Steps that a session can skip once sizes are numbers, although the program needs them in
 * general. They are what constant folding would remove if the sizes were fixed. */
#ifndef FXQ_EXEC_SHORTCUTS_H
#define FXQ_EXEC_SHORTCUTS_H

#include "exec/plan.h"

/* A value is *steady* if it depends only on constants and sizes, as position biases and causal
 * masks do. Its step runs once after each binding. */
typedef struct steady_values {
    bool *is_steady; /* by node id */
    /* By buffer: whether a step that is not steady reads it, and whether any step does in every run
     * at the present sizes. */
    bool *feeds_others, *is_read_again;
} steady_values;

/* Beyond a stage's largest steady value, this many bytes may be kept from run to run. The values
 * that do not fit are computed in each run. */
enum { MOST_KEPT_BYTES = 32 << 20 };

bool steady_init(steady_values *v, arena *a, const fxq_program *p);
/* Sets `runs_once`, `is_kept` and `is_idle` in a stage's bound steps. Only memory that lasts
 * from run to run `may_keep` results. */
void find_shortcuts(const steady_values *v, const fxq_program *p, bound_step *calls, size_t first,
                    size_t end, bool may_keep);

#endif
