/* The pass manager, and the passes that need no backend or data. */
#ifndef FXQ_PASS_PASS_H
#define FXQ_PASS_PASS_H

#include "base/text/text.h"
#include "ir/graph.h"

#include <fxq/pass.h>

/* It has one of `run`, `steps`, `def.run` and `def.pipeline`. Errors go to the graph's context. */
typedef struct pass {
    const char *name, *summary;
    void (*run)(fxq_graph *g);
    const struct pass *const *steps; /* ends with NULL */
    fxq_pass_def def; /* options and constraints; its own name and summary are unused */
    /* In place of def.options, for options that come from a table: adds each to the list. */
    void (*list_options)(struct text *names);
} pass;

#define STEPS(...)                   \
    .steps = (const pass *const[]) { \
        __VA_ARGS__, NULL            \
    }

/* Runs a built-in pass, without options. An error names the pass. */
bool pass_run(fxq_graph *g, const pass *p);

/* For a pass that takes ops apart: whether its option `keep`, a list of ops, has this one. */
bool pass_keeps(const fxq_pass_args *args, const fxq_op *op);

/* `builtin` ends with NULL. The context's registered passes follow it. NULL past the last. */
const pass *pass_at(const fxq_context *ctx, const pass *const *builtin, size_t index);
const pass *pass_find(const fxq_context *ctx, const pass *const *builtin, const char *name);
void pipeline_run(fxq_graph *g, const char *pipeline, const pass *const *builtin,
                  const fxq_pass_options *options);

extern const pass pass_dce, pass_cse, pass_fold, pass_canonicalize, pass_fold_batch_norm,
    pass_recognize, pass_simplify;

/* Takes that much from what the graph may spend on computing constants, or is false. */
bool spend_on_folding(fxq_graph *g, int64_t work);

#endif
