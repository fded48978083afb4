/* Every pass that can be run by name. */
#include "base/registry.h"
#include "lower/backend.h"
#include "pass/pipeline.h"

#include <fxq/quantize.h>

static fxq_quantize_options quantize_options(fxq_context *ctx, const fxq_pass_args *args) {
    static const char *const flags[] = {"false", "true"};
    const char *const *dynamic =
        FIND_NAMED(ctx, "value of `dynamic`", fxq_pass_arg(args, "dynamic"), flags);
    return (fxq_quantize_options){sizeof(fxq_quantize_options), fxq_pass_arg(args, "target"),
                                  .dynamic = dynamic == &flags[1]};
}

static void prepare_alone(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    fxq_quantize_options options = quantize_options(g->ctx, args);
    fxq_prepare(g, &options);
}

static void convert_alone(fxq_graph *g) {
    fxq_convert(g, NULL, NULL);
}

static const pass *const passes[] = {
    &pass_dce,
    &pass_cse,
    &pass_fold,
    &pass_canonicalize,
    &pass_fold_batch_norm,
    &pass_recognize,
    &pass_simplify,
    &(const pass){"prepare", "insert observers; options: target=NAME, dynamic",
                  .def = {.run = prepare_alone,
                          .options = "target, dynamic",
                          .before = "convert, lower, fuse-float"}},
    &(const pass){"convert", "replace observers that need no samples by quantize and dequantize",
                  convert_alone, .def = {.before = "lower"}},
    &pass_lower,
    &pass_fuse_float,
    &pass_channels_last,
    &pass_cpu_forms,
    &pass_cpu,
    NULL,
};

fxq_status fxq_run_passes(fxq_graph *graph, const char *pipeline, const fxq_pass_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_pass_options own;
    if (!failed(ctx) && check_given(ctx, pipeline, "a pipeline") &&
        options_read(ctx, &own, sizeof own, options))
        pipeline_run(graph, pipeline, passes, &own);
    return status_of(ctx);
}

static bool check_definition(fxq_context *ctx, const fxq_pass_def *def) {
    if (!def->name || !*def->name || def->name[pass_word_length(def->name)])
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "a pass needs a name made of letters, digits, '_', '-' and '.'");
    if (pass_find(ctx, passes, def->name) || strcmp(def->name, "repeat") == 0)
        return FAIL(ctx, FXQ_ERROR_INVALID, "there is already a pass '%s'", def->name);
    return !def->run != !def->pipeline ||
           FAIL(ctx, FXQ_ERROR_INVALID, "pass '%s' needs either `run` or `pipeline`", def->name);
}

fxq_status fxq_register_pass(fxq_context *ctx, const fxq_pass_def *def) {
    registry *r = registry_of(ctx);
    pass *p = r ? ARENA_NEW(&r->arena, pass, 1) : NULL;
    if (!p || !options_read(ctx, &p->def, sizeof p->def, def) || !check_definition(ctx, &p->def))
        return status_of(ctx);
    const char **strings[] = {&p->def.name,    &p->def.summary, &p->def.pipeline,
                              &p->def.options, &p->def.after,   &p->def.before};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = *strings[i] ? arena_string(&r->arena, *strings[i]) : NULL;
    p->name = p->def.name;
    p->summary = p->def.summary ? p->def.summary : "";
    if (!failed(ctx))
        (void)VEC_PUSH(&r->arena, &r->passes, p);
    return ctx->status;
}

const char *fxq_pass_name(fxq_context *ctx, int index) {
    const pass *p = pass_at(ctx, passes, (size_t)index);
    return p ? p->name : NULL;
}

const char *fxq_pass_summary(fxq_context *ctx, int index) {
    const pass *p = pass_at(ctx, passes, (size_t)index);
    return p ? p->summary : NULL;
}
