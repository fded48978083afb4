#include "pass/pass.h"

const pass pass_simplify = {
    "simplify",
    "all of the above; the first stage of quantizing and of compiling",
    STEPS(&pass_dce, &pass_fold, &pass_canonicalize, &pass_cse, &pass_fold, &pass_fold_batch_norm,
          &pass_recognize, &pass_canonicalize, &pass_fold),
};

bool pass_run(fxq_graph *g, const pass *p, const fxq_pass_options *options) {
    if (failed(g->ctx))
        return false;
    if (!p->run) {
        for (const pass *const *step = p->steps; *step; step++)
            pass_run(g, *step, options);
        return !failed(g->ctx);
    }
    p->run(g);
    graph_insert_before(g, NULL);
    if (options && options->verify_each)
        fxq_graph_verify(g);
    error_prefix(g->ctx, "pass %s", p->name);
    return !failed(g->ctx);
}

static const pass *find_pass(fxq_context *ctx, const char *name, size_t length,
                             const pass *const *known) {
    for (const pass *const *p = known; *p; p++)
        if (strlen((*p)->name) == length && strncmp((*p)->name, name, length) == 0)
            return *p;
    text names = {.ctx = ctx};
    for (const pass *const *p = known; *p; p++)
        text_add_item(&names, (*p)->name);
    error_set(ctx, FXQ_ERROR_INVALID, "there is no pass '%.*s'; the passes are %s", (int)length,
              name, text_string(&names));
    text_free(&names);
    return NULL;
}

bool pass_run_named(fxq_graph *g, const char *names, const pass *const *known,
                    const fxq_pass_options *options) {
    static const char separators[] = ", ";
    for (int running = 0; running <= 1; running++) {
        for (const char *at = names + strspn(names, separators); *at;
             at += strspn(at, separators)) {
            size_t length = strcspn(at, separators);
            const pass *p = find_pass(g->ctx, at, length, known);
            if (!p || (running && !pass_run(g, p, options)))
                return false;
            at += length;
        }
    }
    return true;
}
