/* Jobs that rewrite a graph, or judge the result. */
#include "faults/job_parts.h"

#include "quant/stats/stats.h"

#include <fxq/dump.h>
#include <fxq/io.h>

static void run_passes(const void *pipeline) {
    fxq_graph *g = fxq_graph_clone(encoder.graph);
    if (g && fxq_run_passes(g, pipeline, NULL) != FXQ_OK) {
        kept_error e = take_error();
        ck_assert_msg(fxq_graph_verify(g) == FXQ_OK, "after %s: %s", e.message, ctx->message);
        fxq_error_set(ctx, e.status, e.message);
    }
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
}

static void quantize(const void *detail) {
    note_graph(quantized(detail));
}

static void quantize_in_stages(const void *detail) {
    const model *m = detail;
    fxq_graph *g = fxq_graph_clone(m->graph);
    fxq_prepare(g, NULL);
    fxq_stats *stats = fxq_calibrate(g, &m->samples, OPTIONS({"shard", "0/1"}));
    fxq_convert(g, stats, NULL);
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_stats_free(stats);
    fxq_graph_free(g);
}

static void calibrate_in_shards(const void *detail) {
    const model *m = detail;
    fxq_stats *first = fxq_calibrate(m->graph, &m->samples, OPTIONS({"shard", "0/2"}));
    fxq_stats *second = fxq_stats_load(ctx, "second.stats");
    fxq_stats_merge(first, second);
    fxq_stats_save(first, "out.stats");
    note_file("out.stats");
    fxq_stats_free(second);
    fxq_stats_free(first);
}

/* As if the importer had come to spell a value otherwise. Without a source, as in format 1. */
static void refit_statistics(const void *has_source) {
    fxq_graph *g = fxq_graph_clone(lopsided.graph);
    fxq_graph_add_source(g, "file", 4);
    fxq_stats *stats = fxq_calibrate(g, &lopsided.samples, NULL);
    if (stats) {
        stats->structure++;
        stats->source = has_source ? stats->source : 0;
    }
    note_graph(fxq_quantize(g, NULL,
                            &(fxq_quantize_options){sizeof(fxq_quantize_options), .stats = stats}));
    fxq_stats_free(stats);
    fxq_graph_free(g);
}

static void compare_outputs(const void *detail) {
    (void)detail;
    fxq_program *programs[] = {fxq_compile(lopsided.graph, NULL),
                               fxq_compile(lopsided_int8.graph, NULL)};
    fxq_session *sessions[] = {new_session(programs[0]), new_session(programs[1])};
    double db[2] = {0};
    fxq_compare_outputs(sessions[0], sessions[1], &lopsided.samples, db);
    db[1] = fxq_sqnr_db(first_sample(&lopsided), lopsided.samples.read(lopsided.samples.user, 1));
    note(db, sizeof db);
    for (int i = 0; i < 2; i++) {
        fxq_session_free(sessions[i]);
        fxq_program_free(programs[i]);
    }
}

static void judge(const void *detail) {
    const model *m = detail;
    fxq_verdict *v = fxq_judge(m->graph, m->graph, &m->samples,
                               &(fxq_judge_options){sizeof(fxq_judge_options), .threads = 1});
    ck_assert(!v == failed(ctx));
    for (int i = 0; v && i < v->output_count; i++)
        note(v->outputs[i]->summary, strlen(v->outputs[i]->summary));
    fxq_verdict_free(v);
}

static void report_harm(const void *path) {
    fxq_harm *harm = fxq_measure_harm(
        lopsided.graph, lopsided_int8.graph, &lopsided.samples,
        &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true, .threads = 1});
    ck_assert(!harm == failed(ctx));
    fxq_save_report(lopsided_int8.graph, path, NULL,
                    &(fxq_drawing_options){sizeof(fxq_drawing_options), .harm = harm});
    note_file(path);
    fxq_harm_free(harm);
}

static void apply_rules(const void *path) {
    fxq_graph *g = fxq_graph_clone(lopsided.graph);
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, path);
    fxq_rules_add(rules, &(fxq_rule_def){sizeof(fxq_rule_def), "leak", "relu(x)",
                                         "leaky_relu(x, alpha=0.1)"});
    ck_assert(fxq_rewrite(g, rules) == 2 || failed(ctx));
    note_text(fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_rules_free(rules);
    fxq_graph_free(g);
}

static const char model_in_qdq[] = "fxir 1\n"
                                   "%x = placeholder : f32[1, 2]\n"
                                   "%s = get_attr : f32[] = [0.01]\n"
                                   "%z = get_attr : s32[] = [0]\n"
                                   "%w = get_attr : u8[2, 2] = [0, 0, 30, 100]\n"
                                   "%b = get_attr : f32[2] = [1, 0.5]\n"
                                   "%q = quantize(%x, %s, %z)\n"
                                   "%d = dequantize(%q, %s, %z)\n"
                                   "%v = dequantize(%w, %s, %z)\n"
                                   "%y = linear(%d, %v, %b)\n"
                                   "%p = quantize(%y, %s, %z)\n"
                                   "%r = dequantize(%p, %s, %z)\n"
                                   "output(%r)\n";

/* A target lasts as long as its context, so this job has one of its own. */
static void quantize_for_target(const void *yaml) {
    fxq_context *own = failed(ctx) ? NULL : fxq_context_new(&ctx->options);
    if (own)
        own->testing = ctx->testing;
    fxq_target_parse(own, "device", yaml);
    fxq_text_free(own, fxq_target_text(own, "device"));
    fxq_graph *g = own ? fxq_parse(own, model_in_qdq) : NULL;
    fxq_graph *q = fxq_quantize(g, NULL, OPTIONS({"target", "device"}));
    if (fxq_save(q, "device.fxq") != FXQ_OK)
        fxq_error_set(ctx, own ? own->status : FXQ_ERROR_MEMORY,
                      own ? own->message : "out of memory");
    note_file("device.fxq");
    fxq_graph_free(q);
    fxq_graph_free(g);
    fxq_context_free(own);
}

static void pin_and_edit(const void *detail) {
    (void)detail;
    fxq_graph *g = fxq_graph_clone_pinned(staged.graph, &(fxq_input_shape){"x", 1, {3}}, 1);
    fxq_node *y = g ? fxq_graph_output(g, 0) : NULL;
    fxq_graph_insert_after(g, y);
    fxq_node *clamped = fxq_add_statement(g, "%clamped = clamp(%y, max=0.3)");
    fxq_node_replace_uses(y, clamped, NULL, NULL);
    fxq_node *doubled = g ? fxq_graph_find(g, "doubled") : NULL;
    note_graph(fxq_graph_extract(g, &doubled, 1, &clamped, 1));
    fxq_graph_free(g);
}

const job quantize_jobs[] = {
    {"run passes", run_passes, "simplify, prepare(dynamic), convert, lower", "running passes"},
    {"quantize", quantize, RECIPE(cnn, {"equalize", "true"}), "calibrating"},
    {"quantize an encoder", quantize, RECIPE(encoder, {"exclude-pattern", "^out.*"}), "quantizing"},
    {"quantize dynamically", quantize, RECIPE(encoder, {"dynamic", "true"}), "quantizing"},
    {"quantize with the accuracy passes", quantize,
     RECIPE(lopsided, {"equalize", "true"}, {"smooth", "true"}, {"correct-bias", "true"},
            {"weight", "mse"}),
     "quantizing"},
    {"search for ranges", quantize,
     RECIPE(lopsided, {"method", "percentile"}, {"percentile", "99.5"}), "quantizing"},
    {"keep a floor", quantize, RECIPE(lopsided, {"smooth", "false"}, {"min-sqnr", "35.5"}),
     "tuning"},
    {"repair", quantize, RECIPE(hazardous, {0}), "repairing"},
    {"quantize again for a target", quantize_for_target,
     "base: integer-npu.yaml\nsettings: {exclude: attention, integer-ops: no}"},
    {"hold out half of a sequence", quantize, RECIPE(sequence, {0}), "calibrating"},
    {"balance columns", quantize, RECIPE(lopsided, {"weight-only", "true"}), "quantizing"},
    {"round to blocks", quantize, RECIPE(language, {"weight-bits", "4"}, {"embedding-bits", "4"}),
     "repairing"},
    {"quantize a recurrent layer", quantize, RECIPE(recurrent, {"repair", "false"}), "quantizing"},
    {"quantize in stages", quantize_in_stages, &lopsided, "converting"},
    {"calibrate in shards", calibrate_in_shards, &lopsided, "calibrating"},
    {"fit statistics to another graph", refit_statistics, "source", "quantizing"},
    {"migrate statistics", refit_statistics, NULL, "quantizing"},
    {"apply rules", apply_rules, "a.rules", "rewriting"},
    {"pin and edit", pin_and_edit},
    {"compare", compare_outputs, NULL, "comparing outputs"},
    {"judge", judge, &padded, "comparing outputs"},
    {"rank layers", report_harm, "out.html", "ranking layers"},
    {"quantize a model that draws noise", quantize, RECIPE(noisy, {0}), "calibrating"},
    {0},
};
