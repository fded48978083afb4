/* Running passes. */
#include "pass/pipeline.h"

#include "base/progress.h"
#include "base/registry.h"

enum { MOST_ROUNDS = 100 };

const pass pass_simplify = {
    "simplify",
    "all of the above; the first stage of quantizing and of compiling",
    STEPS(&pass_dce, &pass_fold, &pass_canonicalize, &pass_cse, &pass_fold, &pass_fold_batch_norm,
          &pass_recognize, &pass_canonicalize, &pass_fold),
};

typedef struct manager {
    fxq_graph *graph;
    fxq_pass_options options;
    int passes_run;
    const char *last_to_edit;
} manager;

static void run_stages(manager *m, const stage *s);

static void run_body(manager *m, const stage *s) {
    fxq_graph *g = m->graph;
    uint64_t edits = g->edits;
    m->passes_run++;
    if (s->pass->run)
        s->pass->run(g);
    else
        s->pass->def.run(s->pass->def.user, g, s->args);
    graph_insert_before(g, NULL);
    m->last_to_edit = g->edits != edits ? s->pass->name : m->last_to_edit;
    if (m->options.verify_each)
        fxq_graph_verify(g);
}

static void run_one(manager *m, const stage *s) {
    fxq_graph *g = m->graph;
    fxq_pass_event event = {sizeof event, s->pass->name, m->passes_run, s->first != NULL,
                            .graph = g};
    if (m->options.before)
        m->options.before(m->options.user, &event);
    uint64_t edits = g->edits;
    if (s->first)
        run_stages(m, s->first);
    else if (progress_poll(g->ctx))
        run_body(m, s);
    event.changed = g->edits != edits;
    if (m->options.after && !failed(g->ctx))
        m->options.after(m->options.user, &event);
    error_prefix(g->ctx, "%s %s", s->first ? "pipeline" : "pass", s->pass->name);
}

/* A step that has already found nothing to do in the graph as it stands is not run again. */
static void run_steps(fxq_graph *g, const pass *const *steps) {
    const pass *const *first_idle = steps;
    for (const pass *const *step = steps; *step; step++) {
        const pass *const *earlier = first_idle;
        while (*earlier != *step)
            earlier++;
        uint64_t edits = g->edits;
        if (earlier == step && progress_reach(g->ctx, step - steps))
            pass_run(g, *step);
        first_idle = g->edits == edits ? first_idle : step + 1;
    }
}

bool pass_run(fxq_graph *g, const pass *p) {
    int64_t total = 0;
    while (p->steps && p->steps[total])
        total++;
    progress_begin(g->ctx, "running passes", total);
    if (p->steps)
        run_steps(g, p->steps);
    if (p->run && !failed(g->ctx))
        run_one(&(manager){g}, &(stage){p});
    return progress_end(g->ctx);
}

static void run_to_fixed_point(manager *m, const stage *first) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        uint64_t edits = m->graph->edits;
        run_stages(m, first);
        if (m->graph->edits == edits || failed(m->graph->ctx))
            return;
    }
    error_set(m->graph->ctx, FXQ_ERROR_INVALID,
              "pass %s still changes the graph after %d rounds of repeat",
              m->last_to_edit ? m->last_to_edit : "hook", MOST_ROUNDS);
}

static void run_stages(manager *m, const stage *s) {
    int64_t total = 0;
    for (const stage *counted = s; counted; counted = counted->next)
        total++;
    progress_begin(m->graph->ctx, "running passes", total);
    for (int64_t done = 0; s && progress_reach(m->graph->ctx, done++); s = s->next) {
        if (!s->pass)
            run_to_fixed_point(m, s->first);
        else
            run_one(m, s);
    }
    progress_end(m->graph->ctx);
}

void pipeline_run(fxq_graph *g, const char *pipeline, const pass *const *builtin,
                  const fxq_pass_options *options) {
    arena scratch = {.ctx = g->ctx};
    run_stages(&(manager){g, *options}, pipeline_parse(&scratch, pipeline, builtin));
    arena_free(&scratch);
}

const pass *pass_at(const fxq_context *ctx, const pass *const *builtin, size_t index) {
    for (; *builtin; builtin++, index--)
        if (index == 0)
            return *builtin;
    return ctx && ctx->registry && index < ctx->registry->passes.count
               ? ctx->registry->passes.at[index]
               : NULL;
}

const pass *pass_find(const fxq_context *ctx, const pass *const *builtin, const char *name) {
    const pass *p = NULL;
    for (size_t i = 0; (p = pass_at(ctx, builtin, i)) != NULL && strcmp(p->name, name) != 0;)
        i++;
    return p;
}
