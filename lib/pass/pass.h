/* The pass manager, and the passes that need no backend or data. */
#ifndef FXQ_PASS_PASS_H
#define FXQ_PASS_PASS_H

#include "ir/graph.h"

#include <fxq/pass.h>

/* A function, or a pipeline of other passes. Errors go to the graph's context. */
typedef struct pass {
    const char *name, *summary;
    void (*run)(fxq_graph *g);
    const struct pass *const *steps; /* ends with NULL */
} pass;

#define STEPS(...)                   \
    .steps = (const pass *const[]) { \
        __VA_ARGS__, NULL            \
    }

/* `options` may be NULL. An error names the pass. */
bool pass_run(fxq_graph *g, const pass *p, const fxq_pass_options *options);
/* Runs a comma-separated list of names from `known`, which ends with NULL. */
bool pass_run_named(fxq_graph *g, const char *names, const pass *const *known,
                    const fxq_pass_options *options);

extern const pass pass_dce, pass_cse, pass_fold, pass_canonicalize, pass_fold_batch_norm,
    pass_recognize, pass_simplify;

#endif
