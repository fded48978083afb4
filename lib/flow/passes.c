/* Every pass that can be run by name. */
#include "base/os/float_mode.h"
#include "base/registry.h"
#include "lower/backend.h"
#include "lower/cpu/elementwise.h"
#include "lower/integer/integer.h"
#include "pass/cache.h"
#include "pass/pipeline.h"
#include "quant/improve/layers.h"

#include <fxq/settings.h>

typedef void quantizer_stage(fxq_graph *g, const quant_policy *p, stats_view *seen);

/* The options of the quantizer's passes: "stats", and then the settings that apply to passes. */
static void list_stage_options(text *names) {
    text_add_item(names, "stats");
    const fxq_setting_def *def = NULL;
    for (int i = 0; (def = fxq_quantize_setting(i)); i++)
        if (def->flags & FXQ_SETTING_FOR_PASSES)
            text_add_item(names, def->name);
}

/* A keyed setting is written as one string, as in qconfig-op="linear=dynamic". */
static fxq_setting setting_of(arena *a, const fxq_setting_def *def, const char *value) {
    const char *equals = def->kind == FXQ_SETTING_KEYED ? strchr(value, '=') : NULL;
    if (!equals)
        return (fxq_setting){def->name, value};
    return (fxq_setting){def->name, equals + 1,
                         arena_substring(a, value, (size_t)(equals - value))};
}

/* Runs the quantizer_stage that `user` points to, under the policy that the pass's options give. */
static void run_stage(void *user, fxq_graph *g, const fxq_pass_args *args) {
    arena a = {.ctx = g->ctx};
    VEC(fxq_setting) settings = {0};
    const fxq_setting_def *def = NULL;
    for (int i = 0; (def = fxq_quantize_setting(i)); i++)
        if (def->flags & FXQ_SETTING_FOR_PASSES && fxq_pass_arg(args, def->name))
            (void)VEC_PUSH(&a, &settings, setting_of(&a, def, fxq_pass_arg(args, def->name)));
    const char *path = fxq_pass_arg(args, "stats");
    fxq_stats *stats = path ? fxq_stats_load(g->ctx, path) : NULL;
    fxq_quantize_options options = {sizeof options, settings.at, (int)settings.count,
                                    .stats = stats};
    quant_policy p;
    if (policy_init(&p, g->ctx, &options) && (!stats || stats_check_for(stats, g))) {
        stats_view seen = stats_view_of(&a, stats, g);
        (*(quantizer_stage *const *)user)(g, &p, &seen);
    }
    if (g->ctx->cause == FXQ_CAUSE_SETTING)
        g->ctx->cause_index = -1; /* the caller has no array of settings that it could index */
    policy_free(&p);
    fxq_stats_free(stats);
    arena_free(&a);
}

static bool check_has_stats(const fxq_graph *g, const stats_view *seen) {
    return seen->by_name.count ||
           FAIL(g->ctx, FXQ_ERROR_INVALID, "needs stats=FILE, from `fxq calibrate`");
}

static void smooth_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    if (check_has_stats(g, seen) && check_unprepared(g))
        smooth(g, p, seen);
}

static void equalize_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    if (check_unprepared(g))
        equalize(g, p, seen);
}

static void prepare_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    (void)seen;
    fxq_prepare(g, &p->options);
}

static void weight_range_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    (void)p;
    (void)seen;
    EACH_NODE(n, g) {
        if (is_call(n, &op_observer) && constant_of(arg(n, 0))) {
            ((observer_attrs *)n->attrs)->method = RANGE_MSE;
            g->edits++;
        }
    }
}

static void bias_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    (void)p;
    if (check_has_stats(g, seen))
        correct_biases(g, seen);
}

static void convert_stage(fxq_graph *g, const quant_policy *p, stats_view *seen) {
    (void)seen;
    fxq_convert(g, p->options.stats, &p->options);
}

#define STAGE(name, function, summary, ...)                             \
    &(const pass) {                                                     \
        (name), (summary), .list_options = list_stage_options, .def = { \
            .run = run_stage,                                           \
            .user = (void *)&(quantizer_stage *const){(function)},      \
            __VA_ARGS__                                                 \
        }                                                               \
    }

static const pass *const passes[] = {
    &pass_dce,
    &pass_cse,
    &pass_fold,
    &pass_canonicalize,
    &pass_fold_batch_norm,
    &pass_recognize,
    &pass_simplify,
    STAGE("equalize", equalize_stage, "even out each channel's weights between two layers",
          .before = "prepare"),
    STAGE("smooth", smooth_stage,
          "move outlier channels' size into the next weights; needs stats=FILE",
          .before = "prepare"),
    STAGE("prepare", prepare_stage,
          "insert observers; options as in quantize: target=NAME, dynamic, ...",
          .before = "convert, lower, fuse-float"),
    STAGE("weight-ranges", weight_range_stage,
          "have weight observers choose the range of least error", .after = "prepare",
          .before = "correct-bias, convert"),
    STAGE("correct-bias", bias_stage,
          "cancel the shift that rounding weights causes; needs stats=FILE", .after = "prepare",
          .before = "convert"),
    STAGE("convert", convert_stage,
          "replace observers by quantize and dequantize; takes stats=FILE", .before = "lower"),
    &pass_narrow_cache,
    &pass_lower_integers,
    &pass_lower,
    &pass_project_inputs,
    &pass_fuse_float,
    &pass_channels_last,
    &pass_split_transposed,
    &pass_flatten_volumes,
    &pass_split_group_norm,
    &pass_cpu_forms,
    &pass_cpu,
    &pass_set_signs,
    &pass_attach_dequantize,
    &pass_fuse_elementwise,
    &pass_merge_moves,
    &pass_saturate_pairs,
    NULL,
};

fxq_status fxq_run_passes(fxq_graph *graph, const char *pipeline, const fxq_pass_options *options) {
    IN_DEFAULT_FLOAT_MODE;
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
