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

bool pass_run(fxq_graph *g, const pass *p) {
    progress_begin(g->ctx, "running passes", 0);
    if (!failed(g->ctx) && p->steps)
        pipeline_run(g, p->name, (const pass *const[]){p, NULL}, &(fxq_pass_options){0});
    else if (!failed(g->ctx))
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

/* Whether `s` can be skipped: it is a built-in pass that has run since the graph last changed,
 * which was before the stage `first_idle`, and no hook is waiting to hear of it. */
static bool is_redundant(const manager *m, const stage *first_idle, const stage *s) {
    if (!s->pass->run || m->options.before || m->options.after)
        return false;
    while (first_idle->pass != s->pass)
        first_idle = first_idle->next;
    return first_idle != s;
}

static void run_stages(manager *m, const stage *s) {
    const stage *first_idle = s;
    int64_t total = 0;
    for (const stage *counted = s; counted; counted = counted->next)
        total++;
    progress_begin(m->graph->ctx, "running passes", total);
    for (int64_t done = 0; s && progress_reach(m->graph->ctx, done++); s = s->next) {
        uint64_t edits = m->graph->edits;
        if (!s->pass)
            run_to_fixed_point(m, s->first);
        else if (!is_redundant(m, first_idle, s))
            run_one(m, s);
        first_idle = m->graph->edits == edits ? first_idle : s->next;
    }
    progress_end(m->graph->ctx);
}

void pipeline_run(fxq_graph *g, const char *pipeline, const pass *const *builtin,
                  const fxq_pass_options *options) {
    arena scratch = {.ctx = g->ctx};
    const fxq_pass_options *outer = g->rule_hooks;
    g->rule_hooks = options->before_rule || options->after_rule ? options : outer;
    run_stages(&(manager){g, *options}, pipeline_parse(&scratch, pipeline, builtin));
    g->rule_hooks = outer;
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
