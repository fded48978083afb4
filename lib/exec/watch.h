/* Which steps a change of sizes reaches. With a cache, sizes change in every call, but only for a
 * few steps, and the session binds only those again. */
#ifndef FXQ_EXEC_WATCH_H
#define FXQ_EXEC_WATCH_H

#include "exec/program.h"

typedef struct watched_size {
    size_t index;  /* of the expression */
    int64_t value; /* when it was last looked at */
} watched_size;

typedef struct size_watch {
    /* Step after step: the free sizes in its types and literals. The values of a steady step also
     * depend on those of its arguments' steps. */
    VEC(watched_size) sizes;
    size_t *firsts;       /* by step, and one more: where its sizes start */
    bool *always_changes; /* by step: it has too many sizes to watch, or is bound to a capacity */
    uint64_t *variables;  /* by step: a bit for each argument that is no constant */
    size_t *changed;      /* room for a list of steps */
    VEC(watched_size) steering; /* those that decide which steps are skipped */
} size_watch;

bool size_watch_init(size_watch *w, arena *a, const fxq_session *s);
/* Both say whether a size differs from the last time that they were asked. */
bool step_sizes_changed(const size_watch *w, size_t step_index, const int64_t *values);
bool steering_changed(const size_watch *w, const int64_t *values);

#endif
