#include "faults/jobs.h"

#include "base/checksum.h"
#include "io/image_files.h"
#include "quant/stats/stats.h"

#include <fxq/config.h>
#include <fxq/data.h>
#include <fxq/dump.h>
#include <fxq/io.h>
#include <sys/stat.h>

typedef struct model {
    fxq_graph *graph;
    fxq_samples samples;
} model;

static model cnn, encoder, lopsided, staged, looped, rewritten, hazardous, padded, sequence, cached;
static model language, recurrent, recurrent_int8;
static model cnn_int8, encoder_int8, lopsided_int8, lopsided_for_tensorrt, rewritten_int8;
static uint64_t digest;

static void note(const void *bytes, size_t count) {
    digest = checksum(bytes, count, digest);
}

static void note_text(char *printed) {
    if (printed)
        note(printed, strlen(printed));
    fxq_text_free(ctx, printed);
}

/* Takes over the graph. */
static void note_graph(fxq_graph *g) {
    ck_assert_msg(!g == failed(ctx), "a graph and an error, or neither: %s", ctx->message);
    note_text(fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
}

static void note_file(const char *path) {
    size_t size = 0;
    const char *bytes = failed(ctx) ? "" : read_file(path, &size);
    note(bytes, size);
}

void note_tensor(const fxq_tensor *t) {
    if (t)
        note(t->data, tensor_bytes(t));
}

static const fxq_tensor *first_sample(const model *m) {
    return m->samples.read(m->samples.user, 0);
}

static void import(const void *path) {
    note_graph(fxq_import(ctx, path, NULL));
}

static void load_xml(const void *path) {
    note_graph(fxq_load_xml(ctx, path));
}

static void save(const void *path) {
    const fxq_graph *g = cnn_int8.graph;
    if (has_extension(path, ".fxq"))
        fxq_save(g, path);
    else if (has_extension(path, ".fxir"))
        fxq_save_text(g, path, 0);
    else if (has_extension(path, ".xml"))
        fxq_save_xml(g, path, FXQ_DUMP_WEIGHTS);
    else
        fxq_save_drawing(g, path, NULL);
    note_file(path);
}

static void export(const void *detail) {
    fxq_export_onnx(((const model *)detail)->graph, "out.onnx");
    note_file("out.onnx");
}

static void export_implicit(const void *detail) {
    fxq_export_implicit(((const model *)detail)->graph, "out");
    note_file("out/ranges.json");
    note_file("out/calibration.cache");
}

kept_error take_error(void) {
    kept_error e = {ctx->status};
    memcpy(e.message, ctx->message, sizeof e.message);
    fxq_error_clear(ctx);
    return e;
}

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

typedef struct recipe {
    const model *model;
    fxq_setting settings[5];
} recipe;

static fxq_graph *quantized(const recipe *r) {
    fxq_quantize_options options = {sizeof options, .settings = r->settings, .threads = 1};
    while (r->settings[options.setting_count].name)
        options.setting_count++;
    return fxq_quantize(r->model->graph, &r->model->samples, &options);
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

static void export_unpaired(const void *target) {
    fxq_graph *g =
        quantized(&(recipe){&lopsided, {{"target", target}, {"weight", "minmax(paired=false)"}}});
    fxq_export_onnx(g, "out.onnx");
    fxq_graph_free(g);
    g = fxq_import(ctx, "out.onnx", NULL);
    fxq_run_passes(g, "saturate-pairs", NULL);
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
}

static fxq_session *new_session(const fxq_program *program) {
    return fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
}

static void compile_and_run(const void *detail) {
    const model *m = detail;
    int count = fxq_graph_input_count(m->graph);
    fxq_program *program = fxq_compile(m->graph, NULL);
    fxq_session *s = new_session(program);
    const fxq_tensor *result = fxq_run(s, first_sample(m), count);
    ck_assert(!result == failed(ctx));
    note_tensor(result);
    if (s && !result) {
        kept_error e = take_error();
        fxq_session *fresh = new_session(program);
        ck_assert(
            same_bytes(fxq_run(s, first_sample(m), count), fxq_run(fresh, first_sample(m), count)));
        fxq_session_free(fresh);
        fxq_error_set(ctx, e.status, e.message);
    }
    fxq_session_free(s);
    fxq_program_free(program);
}

static const fxq_state_options cache_pair = {sizeof cache_pair, (const char *[]){"next=past"}, 1};

static float frame_values[12] = {1, -2, 3, 4, 5, -6, 7, 8, 9, 1, 2, 3};
static const fxq_tensor frames = {FXQ_F32, 3, {3, 1, 4}, frame_values};

static void run_with_state(const void *detail) {
    const fxq_tensor *x = detail;
    fxq_program *program = fxq_compile(cached.graph, NULL);
    fxq_session *sessions[] = {new_session(program), new_session(program)};
    fxq_keep_state(sessions[0], &cache_pair);
    fxq_keep_state(sessions[1], &cache_pair);
    for (int call = 0; call < 3; call++)
        note_tensor(fxq_run(sessions[0], x, 1));
    fxq_state_copy(sessions[1], sessions[0]);
    fxq_state_truncate(sessions[1], 1);
    note_tensor(fxq_run(sessions[1], x, 1));
    fxq_state_set(sessions[0], "past", fxq_state_get(sessions[1], "past"));
    note_tensor(fxq_run(sessions[0], x, 1));
    fxq_session_free(sessions[0]);
    fxq_session_free(sessions[1]);
    fxq_program_free(program);
}

static void judge_stream(const void *detail) {
    const fxq_tensor arrays[2] = {*(const fxq_tensor *)detail};
    fxq_samples *calls =
        fxq_data_from_arrays(cached.graph, arrays, 1,
                             &(fxq_data_options){sizeof(fxq_data_options), .state = &cache_pair});
    fxq_samples *stream = fxq_stream_new(cached.graph, calls, &cache_pair, OPTIONS({0}));
    fxq_verdict *v = fxq_judge(cached.graph, cached.graph, stream,
                               &(fxq_judge_options){sizeof(fxq_judge_options), .threads = 1});
    ck_assert(!v == failed(ctx));
    fxq_verdict_free(v);
    fxq_stream_free(stream);
    fxq_data_free(calls);
}

static void plan(const void *detail) {
    const model *m = detail;
    fxq_program *program = fxq_compile(m->graph, NULL);
    fxq_session *session =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    fxq_plan *made = fxq_plan_new(session, first_sample(m), fxq_graph_input_count(m->graph));
    char *tables = fxq_plan_text(ctx, made);
    if (tables)
        note(tables, strlen(tables));
    fxq_text_free(ctx, tables);
    fxq_save_plan(ctx, made, "out.svg");
    fxq_plan_free(made);
    fxq_session_free(session);
    fxq_program_free(program);
}

static void emit(const void *detail) {
    const model *m = detail;
    const fxq_tensor *x = first_sample(m);
    fxq_input_shape shapes[4];
    const int count = fxq_graph_input_count(m->graph);
    for (int i = 0; i < count; i++) {
        shapes[i] = (fxq_input_shape){fxq_node_target(fxq_graph_input(m->graph, i)), x[i].rank};
        memcpy(shapes[i].shape, x[i].shape, sizeof x[i].shape);
    }
    fxq_emit_summary summary = {sizeof summary};
    fxq_emit_c(m->graph, "out.c",
               &(fxq_emit_options){sizeof(fxq_emit_options), .shape_count = count, shapes},
               &summary);
    note(&summary.constant_bytes, sizeof summary.constant_bytes);
}

/* The backend takes nothing, so every layer is handed back. */
static void run_in_another_form(const void *name) {
    const fxq_compile_options options = {sizeof options, name};
    fxq_cost cost = {sizeof cost};
    fxq_partition *p = fxq_partition_new(cnn_int8.graph, &options);
    fxq_partition_cost(p, first_sample(&cnn_int8), NULL, &cost);
    note(&cost, sizeof cost);
    fxq_partition_free(p);
    fxq_program *program = fxq_compile(cnn_int8.graph, &options);
    fxq_session *session =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    const fxq_tensor *y = fxq_run(session, first_sample(&cnn_int8), 1);
    if (y)
        note_tensor(y);
    fxq_session_free(session);
    fxq_program_free(program);
}

static void note_value(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    (void)user, (void)node, (void)count;
    note_tensor(values);
}

static void interpret_and_count(const void *detail) {
    const model *m = detail;
    fxq_cost cost = {sizeof cost};
    fxq_interpret(m->graph, first_sample(m), fxq_graph_input_count(m->graph), note_value, NULL);
    fxq_graph_cost(m->graph, first_sample(m), &cost);
    note(&cost, sizeof cost);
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

static void lower_to_integers(const void *pipeline) {
    fxq_graph *g = fxq_graph_clone(cnn_int8.graph);
    fxq_run_passes(g, pipeline, NULL);
    fxq_vectors *all = fxq_vectors_new(g, NULL, first_sample(&cnn_int8), 1);
    for (int64_t i = 0; all && i < all->step_count; i++)
        note_tensor(&all->steps[i]->outputs[0]->tensor);
    fxq_vectors_free(all);
    fxq_graph_free(g);
}

static void describe(const void *detail) {
    (void)detail;
    note_text(fxq_summary_text(cnn_int8.graph, NULL));
    note_text(fxq_diff_text(cnn.graph, cnn_int8.graph));
}

static void read_samples(const void *path) {
    fxq_samples *data = fxq_data_open(cnn.graph, path, NULL);
    note_tensor(data ? data->read(data->user, 0) : NULL);
    fxq_graph *g = failed(ctx) ? NULL : fxq_graph_clone(cnn.graph);
    fxq_set_input_type(g, FXQ_U8, data, NULL);
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
    fxq_data_free(data);
}

static void read_image(const void *path) {
    fxq_samples *data = fxq_data_open(
        cnn.graph, path, &(fxq_data_options){sizeof(fxq_data_options), .width = 3, .height = 3});
    note_tensor(data ? data->read(data->user, 0) : NULL);
    fxq_data_free(data);
}

static void read_class_folders(const void *path) {
    fxq_samples *data = fxq_data_open(cnn.graph, path,
                                      &(fxq_data_options){sizeof(fxq_data_options), .limit = 2,
                                                          .pixel_max = 1, .layout = "nchw"});
    note_tensor(data ? data->read(data->user, 1) : NULL);
    fxq_data_free(data);
}

static void read_bounded_calls(const void *path) {
    fxq_samples *data = fxq_data_open(
        cnn.graph, path, &(fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_BOUNDED_CALLS});
    note_tensor(data ? data->read(data->user, 1) : NULL);
    fxq_data_free(data);
}

static void read_settings(const void *path) {
    fxq_config *config = fxq_config_load(ctx, path, (const char *[]){"percentile", "smooth", NULL});
    fxq_quantize_options options = {sizeof options};
    if (config) {
        options.settings = fxq_config_settings(config, NULL, &options.setting_count);
        fxq_quantize_check(ctx, &options);
        note_text(fxq_config_text(ctx, options.settings, options.setting_count));
    }
    fxq_config_free(config);
}

static void save_samples(const void *path) {
    fxq_save_arrays(ctx, path, (const char *[]){"image"}, first_sample(&cnn), 1);
    note_file(path);
}

static void save_settings(const void *path) {
    fxq_config_save(ctx, path, (fxq_setting[]){{"percentile", "99.5"}, {"op", "a", "b"}}, 2);
    note_file(path);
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

static void draw_blocks_of_a_custom_op(const void *path) {
    text source = {.ctx = ctx};
    text_add(&source, "fxir 1\n%v0 = placeholder : f32[n]\n");
    for (int i = 1; i <= 52; i++)
        text_format(&source,
                    "%%v%d = acme.step(%%v%d, %%v0, mode=up) : f32[n] in \"layer.%d.mlp\"\n", i,
                    i - 1, i / 13);
    text_add(&source, "output(%v52)");
    /* The stand-in for the op lasts as long as its context, so this job has one of its own. */
    fxq_context *own = failed(ctx) ? NULL : fxq_context_new(&ctx->options);
    if (own)
        own->testing = ctx->testing;
    fxq_graph *g = own ? fxq_parse(own, text_string(&source)) : NULL;
    if (fxq_save_drawing(g, path, NULL) != FXQ_OK)
        fxq_error_set(ctx, own ? own->status : FXQ_ERROR_MEMORY,
                      own ? own->message : "out of memory");
    note_file(path);
    fxq_graph_free(g);
    fxq_context_free(own);
    text_free(&source);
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

#define PT2(name) FXQ_SOURCE_ROOT "/tests/pt2/data/" name ".pt2"
#define RECIPE(model, ...) \
    &(const recipe) {      \
        &(model), {        \
            __VA_ARGS__    \
        }                  \
    }

const job jobs[] = {
    {"load float ONNX", import, "float.onnx", "loading"},
    {"load quantized ONNX", import, "int8.onnx", "loading"},
    {"load ONNX with a branch", import, "staged.onnx", "loading"},
    {"load .pt2", import, PT2("encoder"), "loading"},
    {"load quantized .pt2", import, PT2("quantized"), "loading"},
    {"load torchao's .pt2", import, PT2("torchao_small"), "loading"},
    {"load .fxq", import, "int8.fxq", "checking"},
    {"load text", import, "int8.fxir", "loading"},
    {"load XML", load_xml, "int8.xml", "loading"},
    {"read samples", read_samples, "samples.npz", "opening"},
    {"read class folders", read_class_folders, "classes", "opening"},
    {"read a batch in parts", read_bounded_calls, "batch.npy", "opening"},
    {"read a PNG", read_image, "image.png", "opening"},
    {"read a JPEG", read_image, "image.jpg"},
    {"read settings", read_settings, "settings.yaml"},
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
    {"run with state", run_with_state, &frames, "running"},
    {"judge a stream", judge_stream, &frames, "comparing outputs"},
    {"save .fxq", save, "out.fxq"},
    {"save text", save, "out.fxir", "writing"},
    {"save XML", save, "out.xml", "writing"},
    {"save DOT", save, "out.dot"},
    {"draw blocks of a custom op", draw_blocks_of_a_custom_op, "out.dot"},
    {"save arrays", save_samples, "out.npz"},
    {"save settings", save_settings, "out.yaml"},
    {"apply rules", apply_rules, "a.rules", "rewriting"},
    {"pin and edit", pin_and_edit},
    {"summarise and diff", describe},
    {"export", export, &cnn_int8},
    {"export a branch", export, &staged},
    {"export a loop", export, &looped},
    {"export weights as u8", export_unpaired, "onnxruntime"},
    {"imitate saturation", export_unpaired, "xnnpack"},
    {"export ranges", export_implicit, &lopsided_for_tensorrt},
    {"run in float", compile_and_run, &cnn, "compiling"},
    {"run in int8", compile_and_run, &cnn_int8, "running"},
    {"run an encoder", compile_and_run, &encoder_int8, "running"},
    {"run a recurrent layer in int8", compile_and_run, &recurrent_int8, "running"},
    {"run a loop", compile_and_run, &looped, "running"},
    {"run in stages", compile_and_run, &staged, "running"},
    {"run layers that are rewritten", compile_and_run, &rewritten, "running"},
    {"run them in int8", compile_and_run, &rewritten_int8, "running"},
    {"run in QDQ form", run_in_another_form, "qdq", "compiling"},
    {"run on signed codes", run_in_another_form, "lowered", "compiling"},
    {"record integer steps", lower_to_integers, "lower-integers(floats=allowed)", "running"},
    {"run in lent memory", run_in_own_arena, lent_layers, "running"},
    {"run in stages in lent memory", run_in_own_arena, lent_loop, "running"},
    {"run with state in lent memory", run_in_own_arena, lent_state, "running"},
    {"plan a loop", plan, &looped, "running"},
    {"emit a loop", emit, &looped, "emitting"},
    {"interpret a loop", interpret_and_count, &looped, "running"},
    {"interpret", interpret_and_count, &staged, "running"},
    {"compare", compare_outputs, NULL, "comparing outputs"},
    {"judge", judge, &padded, "comparing outputs"},
    {"rank layers", report_harm, "out.html", "ranking layers"},
};
const int job_count = (int)COUNT_OF(jobs);

uint64_t run_job(const job *j) {
    digest = 0;
    j->run(j->detail);
    return digest;
}

static model with_samples(fxq_graph *g) {
    return (model){g, random_samples(g, 2)};
}

static model quantized_model(const recipe *r) {
    return (model){keep(quantized(r)), r->model->samples};
}

/* An outlier sample, and a layer that only float can mend; a mask; and an axis of time. */
static void make_models_to_judge(void) {
    hazardous.graph = with_random_weights(
        "%x = placeholder : f32[n, 4]\n%u = get_attr : f32[4, 4] = range(-1, 1)\n"
        "%w = get_attr : f32[8, 4] = range(-1, 1)\n%k = get_attr : f32[1, 4] = range(300, 301)\n"
        "%o = add(%x, %k)\n%p = linear(%o, %u)\n%c = linear(%k, %u)\n%d = sub(%p, %c)\n"
        "%y = linear(%d, %w)\noutput(%y)");
    hazardous.samples = random_samples(hazardous.graph, 9);
    *(float *)first_sample(&hazardous)->data = 100;
    padded =
        with_samples(parse("%s", "%x = placeholder : f32[1, 8, 2]\n%m = placeholder : bool[1, 8]\n"
                                 "%y = argmax(%x, axis=2)\noutput(%y)"));
    sequence = (model){with_random_weights(
        "%x = placeholder : f32[t, 4]\n%w = get_attr : f32[4, 4] = range(-1, 1)\n"
        "%s = cumsum(%x)\n%y = linear(%s, %w)\noutput(%y)")};
    sequence.samples = random_samples(sequence.graph, 1);
    *(fxq_tensor *)first_sample(&sequence) = random_tensor((fxq_tensor){FXQ_F32, 2, {32, 4}});
}

static void make_models(void) {
    cnn = with_samples(small_cnn());
    encoder = with_samples(small_encoder());
    /* A tied head, and a layer whose weights' offset costs it most of its 4 bits. */
    language = with_samples(with_random_weights(
        "%ids = placeholder : s64[n, t]\n%table = get_attr : f32[72, 16] = range(-1, 1)\n"
        "%w = get_attr : f32[16, 16] = range(-1, 1)\n%g = get_attr : f32[16] = range(-3, 3)\n"
        "%offset = get_attr : f32[16, 16] = range(1, 1.2)\n"
        "%e = gather(%table, %ids)\n%l = linear(%e, %w)\n%h = linear(%l, %w)\n"
        "%normed = rms_norm(%h, %g)\n%y = linear(%normed, %table)\n"
        "%centred = layer_norm(%e)\n%z = linear(%centred, %offset)\noutput(%y, %z)"));
    /* One loud channel gives the accuracy passes and the floor something to do. */
    lopsided = with_samples(with_random_weights(
        "%x = placeholder : f32[64, 4]\n"
        "%w = get_attr : f32[4, 4] = range(-1, 1)\n%b = get_attr : f32[4] = range(-0.1, 0.1)\n"
        "%loud = get_attr : f32[4] = [1.0, 40.0, 1.0, 1.0]\n%quiet = div(%w, %loud)\n"
        "%n = layer_norm(%x, %loud, %b)\n%a = linear(%n, %quiet, %b) from \"first\"\n"
        "%r = relu(%a)\n%y = linear(%r, %w, %b) from \"second\"\noutput(%y)"));
    fxq_graph_set_metadata(lopsided.graph, "stride", "32");
    staged = with_samples(
        with_random_weights("%x = placeholder : f32[n]\n%long = placeholder : bool[]\n"
                            "%read = read_sizes(%long, sizes=[taken])\n%doubled = concat(%x, %x)\n"
                            "%either = choose(%x, %doubled, index=taken, shape=[n + n*taken])\n"
                            "%y = leaky_relu(%either)\noutput(%y)"));
    looped = with_samples(with_random_weights(
        "%x = placeholder : f32[n]\n%trip = loop(%x, most=3)\n%v = loop_value(%trip, shape=[n])\n"
        "%next = mul(%v, %x)\n%trips = repeat(%trip, none, %next, %v)\n"
        "%y = loop_value(%trips, slot=1, shape=[3, n])\noutput(%y)"));
    rewritten = with_samples(with_random_weights(
        "%x = placeholder : f32[1, 2, 2, 3, 3]\n%v = get_attr : f32[4] = range(1, 2)\n"
        "%w = get_attr : f32[2, 2, 2, 1, 1] = range(-1, 1)\n"
        "%u = get_attr : f32[4, 4, 3] = range(-1, 1)\n"
        "%a = conv(%x, %w, pad_before=[1, 0, 0])\n%b = conv(%x, %w, pad_after=[1, 0, 0])\n"
        "%j = concat(%a, %b, axis=1)\n%n = batch_norm(%j, %v, %v, %v, %v)\n%r = relu(%n)\n"
        "%p = max_pool(%r, kernel=[2, 1, 1])\n%line = reshape(%p, shape=[1, 4, 9])\n"
        "%t = conv_transpose(%line, %u, %v, stride=[2])\n"
        "%y = group_norm(%t, %v, %v, groups=2)\noutput(%y)"));
    cached = with_samples(
        with_random_weights("%x = placeholder : f32[b, 1, 4]\n%past = placeholder : f32[b, p, 4]\n"
                            "%next = concat(%past, %x, axis=1)\n%y = sum(%next, axes=[1])\n"
                            "output(\"y\" = %y, \"next\" = %next)"));
    recurrent = with_samples(with_random_weights(
        "%x = placeholder : f32[2, 1, 16]\n%w = get_attr : f32[240, 16] = range(-1, 1)\n"
        "%r = get_attr : f32[240, 80] = range(-0.1, 0.1)\n%all = gru(%x, %w, %r)\n"
        "%y = getitem(%all, index=0)\noutput(%y)"));
    recurrent_int8 = quantized_model(RECIPE(recurrent, {"dynamic", "true"}));
    cnn_int8 = quantized_model(RECIPE(cnn, {0}));
    encoder_int8 = quantized_model(RECIPE(encoder, {"dynamic", "true"}));
    rewritten_int8 = quantized_model(RECIPE(rewritten, {"repair", "false"}));
    lopsided_int8 = quantized_model(RECIPE(lopsided, {0}));
    lopsided_for_tensorrt = quantized_model(RECIPE(lopsided, {"target", "tensorrt"}));
}

void prepare_jobs(void) {
    static const char yaml[] = "percentile: 99.5\nsmooth: false\n";
    static const char rules[] = "invert: div(a, b) -> mul(a, pow(b, -1.0))\n";
    make_models();
    make_models_to_judge();
    for (const char *const *form = (const char *[]){"qdq", "lowered", NULL}; *form; form++)
        fxq_register_backend(ctx,
                             &(fxq_backend_def){sizeof(fxq_backend_def), *form, .form = *form,
                                                .layout = "channels-first", .activations = "s8"});
    fxq_tensor pixels = random_tensor((fxq_tensor){FXQ_U8, 3, {8, 8, 3}});
    fxq_tensor batch = random_tensor((fxq_tensor){FXQ_F32, 4, {50, 3, 64, 64}});
    ck_assert(mkdir("classes", 0700) == 0 && mkdir("classes/a", 0700) == 0 &&
              mkdir("classes/b", 0700) == 0);
    fxq_save_arrays(ctx, "classes/a/0.npy", NULL, &pixels, 1);
    fxq_save_arrays(ctx, "classes/b/0.npy", NULL, &pixels, 1);
    fxq_save_arrays(ctx, "batch.npy", NULL, &batch, 1);
    write_file("a.rules", rules, strlen(rules));
    fxq_export_onnx(encoder.graph, "float.onnx");
    fxq_export_onnx(cnn_int8.graph, "int8.onnx");
    fxq_export_onnx(staged.graph, "staged.onnx");
    fxq_save(cnn_int8.graph, "int8.fxq");
    fxq_save_text(lopsided_int8.graph, "int8.fxir", FXQ_DUMP_WEIGHTS);
    fxq_save_xml(lopsided_int8.graph, "int8.xml", FXQ_DUMP_WEIGHTS);
    fxq_tensor wide = random_tensor((fxq_tensor){FXQ_F64, 4, {2, 3, 4, 4}});
    fxq_save_arrays(ctx, "samples.npz", (const char *[]){"image"}, &wide, 1);
    write_png("image.png", (image){2, 1, PNG_COLOR_TYPE_RGB, 8, "\xff\x33\1\2\x66\xff"});
    write_flat_jpeg("image.jpg", (image){8, 8, JCS_RGB, 3, "\xff\x33\1"});
    write_file("settings.yaml", yaml, strlen(yaml));
    fxq_stats *stats = fxq_calibrate(lopsided.graph, &lopsided.samples, OPTIONS({"shard", "1/2"}));
    fxq_stats_save(stats, "second.stats");
    fxq_stats_free(stats);
    assert_ok();
}
