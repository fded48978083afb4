#include "quantizer.h"
#include "state.h"

#include <math.h>
#include <sys/stat.h>

/* Limits on scoring the written file, when that differs from the graph that was judged. */
#define MOST_MACS_CHECKED 1e10
enum { LEAST_SAMPLES_CHECKED = 4, MOST_SAMPLES_CHECKED = 128 };

static const option own_options[] = {
    {"calib", SCALAR, "DATA", "samples: an .npz, .npy or image file, or a folder of them",
     .is_read = true},
    {"stats", REPEATED, "FILE", "statistics from `fxq calibrate`, in place of calibrating",
     .is_read = true},
    {"output", SCALAR, "OUT", "the model to write", .writes = model_files},
    {"io-type", SCALAR, "TYPE",
     "the type of the inputs; uint8 takes raw pixels, and applies --mean and --std", NULL,
     "float32, float16, uint8"},
    {"save-config", SCALAR, "FILE", "write the settings, with what a search moved, as YAML",
     .writes = plain_file},
    {0},
};

#define EXPECTED_SAMPLES                                                               \
    "expected --calib with sample data, or --stats, or a mode that needs no samples, " \
    "such as --dynamic, --weight-only or --weight-bits"

static bool lacks_samples(const job *j) {
    return !given(j, "calib") && !given(j, "stats") && !needs_no_samples(j);
}

/* Such a model brings its own ranges to a target. */
static bool is_quantized(const fxq_graph *model) {
    const fxq_node *n = fxq_graph_first(model);
    while (n && !fxq_node_is_call(n, "dequantize"))
        n = fxq_node_next(n);
    return n != NULL;
}

static const char *check(const job *j) {
    if (lacks_samples(j) && !given(j, "target"))
        return EXPECTED_SAMPLES;
    if (given(j, "implicit") &&
        (!given(j, "target") || strcmp(given(j, "target"), "tensorrt") != 0))
        return "--implicit needs --target tensorrt";
    if (given(j, "implicit") && given(j, "io-type") && strcmp(given(j, "io-type"), "uint8") == 0)
        return "--implicit cannot go with --io-type uint8, whose codes are not symmetric";
    if (given(j, "min-sqnr") && !given(j, "calib"))
        return "--min-sqnr needs --calib";
    return given(j, "output") ? check_graph_output(j, true) : "expected -o with the file to write";
}

static fxq_stats *merged_stats(job *j) {
    int count = 0;
    const fxq_setting *files = option_settings(j, "stats", &count);
    fxq_stats *all = count && ok(j) ? fxq_stats_load(j->ctx, files[0].value) : NULL;
    for (int i = 1; i < count && ok(j); i++) {
        fxq_stats *more = fxq_stats_load(j->ctx, files[i].value);
        if (more && fxq_stats_merge(all, more) != FXQ_OK)
            blame_file(j, true, files[i].value);
        fxq_stats_free(more);
    }
    return all;
}

static void note_move(void *user, const fxq_setting *setting, int64_t macs) {
    job *j = user;
    json_array_append_new(json_object_get(j->report, "moved"),
                          json_pack("{so ss sI}", "name", json_name(setting->key), "to",
                                    setting->value, "macs", (json_int_t)macs));
}

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void report_moves(job *j) {
    const json_t *moves = json_object_get(j->report, "moved");
    for (size_t i = 0; i < json_array_size(moves) && given(j, "min-sqnr"); i++) {
        const json_t *move = json_array_get(moves, i);
        say(j, "%-15s%s  to %s, %s\n", "moved", string_at(move, "name"), string_at(move, "to"),
            scaled(j, json_integer_value(json_object_get(move, "macs")), "MAC"));
    }
}

static void report_repairs(job *j, const fxq_verdict *verdict) {
    json_t *repairs = json_array();
    for (int64_t i = 0; i < verdict->repair_count; i++) {
        say(j, "%-15s%s\n", "repaired", verdict->repairs[i]);
        json_array_append_new(repairs, json_name(verdict->repairs[i]));
    }
    json_object_set_new(j->report, "repairs", repairs);
}

/* Writes settings that give this model again without a search. Each layer that a search moved gets
 * a qconfig-name, which replaces min-sqnr and any qconfig-name given for that layer. */
static void save_config(job *j, const fxq_quantize_options *options, const char *ranges) {
    const json_t *moves = json_object_get(j->report, "moved");
    fxq_setting *all =
        allocate(j, json_array_size(moves) + (size_t)options->setting_count + 2, sizeof *all);
    int count = 0;
    for (int i = 0; all && i < options->setting_count; i++) {
        const fxq_setting *s = &options->settings[i];
        bool replaced = strcmp(s->name, "min-sqnr") == 0 ||
                        (given(j, "min-sqnr") && strcmp(s->name, "search") == 0) ||
                        strcmp(s->name, "ranges") == 0;
        for (size_t m = 0; m < json_array_size(moves) && strcmp(s->name, "qconfig-name") == 0; m++)
            replaced = replaced || strcmp(s->key, string_at(json_array_get(moves, m), "name")) == 0;
        if (!replaced)
            all[count++] = (fxq_setting){s->name, s->value, s->key};
    }
    for (size_t m = 0; all && m < json_array_size(moves); m++)
        all[count++] = (fxq_setting){"qconfig-name", string_at(json_array_get(moves, m), "to"),
                                     string_at(json_array_get(moves, m), "name")};
    if (all && strcmp(ranges, "seen") != 0)
        all[count++] = (fxq_setting){"ranges", ranges};
    if (all && given(j, "min-sqnr"))
        all[count++] = (fxq_setting){"search", "false"};
    fxq_config_save(j->ctx, given(j, "save-config"), all, count);
}

static void report_sizes(job *j, const fxq_cost *before, const fxq_cost *after, bool counted) {
    struct stat file = {0};
    stat(given(j, "output"), &file);
    say(j, "%-15s%s  %s\n", "wrote", given(j, "output"), scaled(j, file.st_size, "B"));
    say(j, "%-15s%s, from %s in float\n", "weights", scaled(j, after->constant_bytes, "B"),
        scaled(j, before->constant_bytes, "B"));
    json_object_update_new(j->report,
                           json_pack("{sI sI}", "file_bytes", (json_int_t)file.st_size,
                                     "float_weight_bytes", (json_int_t)before->constant_bytes));
    report_cost(j, after, counted);
}

static void set_input_type(job *j, fxq_graph *quantized) {
    const char *name = given(j, "io-type");
    fxq_data_options pixels = data_options_of(j);
    for (int i = 0; i < fxq_graph_input_count(quantized) && ok(j); i++)
        if (fxq_node_tensor(fxq_graph_input(quantized, i))->dtype !=
            fxq_node_tensor(fxq_graph_input(j->model, i))->dtype)
            misuse(j, "--io-type cannot go with target '%s', whose inputs are codes",
                   given(j, "target"));
    fxq_set_input_type(quantized,
                       strcmp(name, "uint8") == 0     ? FXQ_U8
                       : strcmp(name, "float16") == 0 ? FXQ_F16
                                                      : FXQ_F32,
                       j->data, &pixels);
}

/* As its users will run it: an export in a default ONNX Runtime session on a CPU without VNNI. */
static fxq_graph *read_back(job *j) {
    fxq_graph *written = ok(j) ? fxq_import(j->ctx, given(j, "output"), NULL) : NULL;
    if (written)
        fxq_run_passes(written, "saturate-pairs", NULL);
    return written;
}

static fxq_verdict *judge_written(job *j, const fxq_graph *written, int64_t macs) {
    double affordable = fmax(MOST_MACS_CHECKED / ((double)macs + 1), LEAST_SAMPLES_CHECKED);
    fxq_judge_options options = {sizeof options, (int64_t)fmin(affordable, MOST_SAMPLES_CHECKED),
                                 number_option(j, "threads"), given(j, "isa")};
    return fxq_judge(j->model, written, j->data, &options);
}

/* The file is scored on samples that set its ranges, which can only flatter it. So its figure
 * counts where it is clearly the worse. */
static fxq_verdict worse_of(job *j, const fxq_verdict *predicted, const fxq_verdict *of_file) {
    enum { CLEARLY_DB = 3 };
    fxq_verdict merged = *predicted;
    const fxq_output_verdict **outputs =
        allocate(j, (size_t)merged.output_count + 1, sizeof(const fxq_output_verdict *));
    for (int i = 0; outputs && of_file && i < merged.output_count; i++) {
        const fxq_output_verdict *own = predicted->outputs[i];
        const fxq_output_verdict *other = of_file->outputs[i];
        outputs[i] =
            other->typical_db < own->typical_db - CLEARLY_DB || other->kl_nats > 2 * own->kl_nats ||
                    other->spectral_distance_db > 1.4 * own->spectral_distance_db ||
                    (other->grade > own->grade && other->changed_decisions > own->changed_decisions)
                ? other
                : own;
        merged.samples = outputs[i] == other ? of_file->samples : merged.samples;
        merged.outputs = outputs;
    }
    return merged;
}

static void finish(job *j, fxq_graph *quantized, const fxq_verdict *verdict) {
    const fxq_tensor *small = j->data ? NULL : inputs_to_count(j, NULL);
    fxq_cost before = {sizeof before};
    fxq_cost after = {sizeof after};
    fxq_graph_cost(j->model, NULL, &before);
    if (j->data)
        fxq_graph_cost_on(quantized, j->data, &after);
    else
        fxq_graph_cost(quantized, small, &after);
    if (given(j, "io-type"))
        set_input_type(j, quantized);
    save_graph(j, quantized, given(j, "output"), true);
    if (given(j, "implicit"))
        fxq_export_implicit(quantized, given(j, "implicit"));
    /* The other formats hold the graph exactly. */
    fxq_graph *exported = j->data && ends_with(given(j, "output"), ".onnx") ? read_back(j) : NULL;
    fxq_verdict *of_file = exported || (j->data && given(j, "io-type"))
                               ? judge_written(j, exported ? exported : quantized, after.macs)
                               : NULL;
    fxq_verdict merged = worse_of(j, verdict, of_file);
    if (ok(j)) {
        report_repairs(j, verdict);
        report_moves(j);
        report_sizes(j, &before, &after, j->data || small);
        report_verdict(j, &merged, true);
    }
    fxq_verdict_free(of_file);
    fxq_graph_free(exported);
}

static void warn_of_lost_arithmetic(job *j) {
    const fxq_target_def *target =
        given(j, "target") ? fxq_find_target(j->ctx, given(j, "target")) : NULL;
    const char *rounding = target ? target->arithmetic.requantize : NULL;
    if (rounding && strcmp(rounding, "float") != 0)
        note(j, LOG_WARNING,
             "ONNX has no integer ops, so %s holds the target's codes and scales as QDQ, which "
             "rounds a little differently; a .fxq file has the device's own arithmetic",
             given(j, "output"));
}

/* ONNX has no int8 attention or recurrent layers and no integer ops, so the model that is judged
 * and counted must have none either. Other runtimes would convert a float16 cache in each call. */
static fxq_quantize_options for_output(job *j, fxq_quantize_options options) {
    size_t count = (size_t)options.setting_count;
    fxq_setting *all =
        ends_with(given(j, "output"), ".onnx") ? allocate(j, count + 4, sizeof *all) : NULL;
    if (all) {
        memcpy(all, options.settings, count * sizeof *all);
        all[options.setting_count++] = (fxq_setting){"exclude", "attention"};
        all[options.setting_count++] = (fxq_setting){"exclude", "recurrent"};
        if (!given(j, "cache-type"))
            all[options.setting_count++] = (fxq_setting){"cache-type", "f32"};
        all[options.setting_count++] = (fxq_setting){"integer-ops", "false"};
        options.settings = all;
        warn_of_lost_arithmetic(j);
    }
    return options;
}

static void run(job *j) {
    fxq_quantize_options options = quantize_options(j, quantize_settings);
    if (ok(j) && load_model(j) && given(j, "calib"))
        open_samples(j, given(j, "calib"), &options);
    else if (ok(j))
        state_sources(j);
    if (ok(j) && lacks_samples(j) && !is_quantized(j->model))
        misuse(j, EXPECTED_SAMPLES);
    fxq_stats *stats = merged_stats(j);
    fxq_verdict *verdict = NULL;
    options.stats = stats;
    options.moved = note_move;
    options.verdict = &verdict;
    json_object_set_new(j->report, "moved", json_array());
    fxq_graph *quantized = NULL;
    if (ok(j)) {
        fxq_quantize_options used = for_output(j, options);
        quantized = fxq_quantize(j->model, j->data, &used);
        blame_quantizing(j, &options);
    }
    fxq_stats_free(stats);
    if (quantized)
        finish(j, quantized, verdict);
    if (quantized && ok(j) && given(j, "save-config"))
        save_config(j, &options, verdict->ranges);
    fxq_verdict_free(verdict);
    fxq_graph_free(quantized);
}

const command quantize_command = {
    "quantize",
    "MODEL (--calib DATA | --stats FILE | --dynamic | --weight-only | --weight-bits BITS) -o OUT",
    "Turn a float model into an int8 model",
    {own_options, implicit_options, quantize_settings, state_options, data_options, machine_options,
     json_options},
    check,
    run,
};
