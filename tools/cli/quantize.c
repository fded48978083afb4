#include "quantizer.h"

#include <math.h>
#include <sys/stat.h>

#define MOST_MACS_SCORED 4e10
enum { LEAST_SAMPLES_SCORED = 8, MOST_SAMPLES_SCORED = 32, POOR_SQNR_DB = 15 };

static const option own_options[] = {
    {"calib", SCALAR, "DATA", "samples: an .npz, .npy or image file, or a folder of them",
     .is_read = true},
    {"stats", REPEATED, "FILE", "statistics from `fxq calibrate`, in place of calibrating",
     .is_read = true},
    {"output", SCALAR, "OUT", "the model to write", .writes = model_files},
    {"io-type", SCALAR, "TYPE",
     "the type of the inputs; uint8 takes raw pixels, and applies --mean and --std", NULL,
     "float32, float16, uint8"},
    {"save-config", SCALAR, "FILE", "write the settings, with what --min-sqnr moved, as YAML",
     .writes = plain_file},
    {0},
};

static const char *check(const job *j) {
    static const char *const ways[] = {"calib", "stats", "dynamic", "weight-only", "float16"};
    bool has_way = false;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        has_way = has_way || given(j, ways[i]);
    if (!has_way)
        return "expected --calib with sample data, or --stats, --dynamic, --weight-only or "
               "--float16";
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
    for (size_t i = 0; i < json_array_size(moves); i++) {
        const json_t *move = json_array_get(moves, i);
        say(j, "%-15s%s  to %s, %s\n", "moved", string_at(move, "name"), string_at(move, "to"),
            scaled(j, json_integer_value(json_object_get(move, "macs")), "MAC"));
    }
}

/* The moves take the place of the floor, and of any rule for the same node. */
static void save_config(job *j, const fxq_quantize_options *options) {
    const json_t *moves = json_object_get(j->report, "moved");
    fxq_setting *all =
        allocate(j, json_array_size(moves) + (size_t)options->setting_count + 1, sizeof *all);
    int count = 0;
    for (int i = 0; all && i < options->setting_count; i++) {
        const fxq_setting *s = &options->settings[i];
        bool replaced = strcmp(s->name, "min-sqnr") == 0;
        for (size_t m = 0; m < json_array_size(moves) && strcmp(s->name, "qconfig-name") == 0; m++)
            replaced = replaced || strcmp(s->key, string_at(json_array_get(moves, m), "name")) == 0;
        if (!replaced)
            all[count++] = (fxq_setting){s->name, s->value, s->key};
    }
    for (size_t m = 0; all && m < json_array_size(moves); m++)
        all[count++] = (fxq_setting){"qconfig-name", string_at(json_array_get(moves, m), "to"),
                                     string_at(json_array_get(moves, m), "name")};
    fxq_config_save(j->ctx, given(j, "save-config"), all, count);
}

static double *score(job *j, const fxq_graph *quantized, fxq_samples samples) {
    double *sqnr_db = allocate(j, (size_t)fxq_graph_output_count(quantized), sizeof *sqnr_db);
    fxq_program *programs[] = {compile(j, j->model), compile(j, quantized)};
    fxq_session *sessions[] = {new_session(j, programs[0]), new_session(j, programs[1])};
    fxq_compare_outputs(sessions[0], sessions[1], &samples, sqnr_db);
    for (int i = 0; i < 2; i++) {
        fxq_session_free(sessions[i]);
        fxq_program_free(programs[i]);
    }
    return sqnr_db;
}

/* This also rounds the samples to the quantized model's types of input. */
static double *score_retyped(job *j, const fxq_graph *quantized, fxq_samples samples) {
    double *sqnr_db = allocate(j, (size_t)fxq_graph_output_count(quantized), sizeof *sqnr_db);
    fxq_harm_options options = {sizeof options, FXQ_HARM_OUTPUTS_ONLY,
                                .threads = number_option(j, "threads"), .isa = given(j, "isa")};
    fxq_harm *harm = fxq_measure_harm(j->model, quantized, &samples, &options);
    for (int i = 0; harm && i < harm->output_count; i++)
        for (int k = 0; k < harm->output_count; k++)
            if (strcmp(harm->outputs[k]->name, fxq_graph_output_name(j->model, i)) == 0)
                sqnr_db[i] = harm->outputs[k]->sqnr_db;
    fxq_harm_free(harm);
    return sqnr_db;
}

static void report_error(job *j, const double *sqnr_db, int64_t samples) {
    json_t *outputs = json_array();
    for (int i = 0; i < fxq_graph_output_count(j->model); i++) {
        const char *name = fxq_graph_output_name(j->model, i);
        say(j, "%-15s%s  %.1f dB against float, on %lld sample%s\n", "output", name, sqnr_db[i],
            (long long)samples, samples == 1 ? "" : "s");
        json_array_append_new(outputs, json_pack("{so so}", "name", json_name(name), "sqnr_db",
                                                 json_decibels(sqnr_db[i])));
        if (sqnr_db[i] >= POOR_SQNR_DB)
            continue;
        note(j, LOG_WARNING,
             "output '%.200s' is far from the float model's (%.1f dB); check the samples, try "
             "--min-sqnr 20, or find the layers at fault with `fxq compare`",
             name, sqnr_db[i]);
    }
    json_object_set_new(j->report, "outputs", outputs);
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

/* Measuring should not take longer than the job itself. */
static int64_t samples_to_score(int64_t count, int64_t macs) {
    int64_t most = (int64_t)fmin(fmax(MOST_MACS_SCORED / ((double)macs + 1), LEAST_SAMPLES_SCORED),
                                 MOST_SAMPLES_SCORED);
    return count < most ? count : most;
}

static void set_input_type(job *j, fxq_graph *quantized) {
    const char *name = given(j, "io-type");
    fxq_data_options pixels = data_options_of(j);
    fxq_set_input_type(quantized,
                       strcmp(name, "uint8") == 0     ? FXQ_U8
                       : strcmp(name, "float16") == 0 ? FXQ_F16
                                                      : FXQ_F32,
                       j->data, &pixels);
}

static void finish(job *j, fxq_graph *quantized) {
    const fxq_tensor *first = j->data ? j->data->read(j->data->user, 0) : inputs_to_count(j, NULL);
    fxq_cost before = {sizeof before};
    fxq_cost after = {sizeof after};
    fxq_graph_cost(j->model, NULL, &before);
    fxq_graph_cost(quantized, first, &after);
    fxq_samples scored = j->data ? *j->data : (fxq_samples){0};
    if (!given(j, "min-sqnr"))
        scored.count = samples_to_score(scored.count, after.macs);
    if (given(j, "io-type"))
        set_input_type(j, quantized);
    const double *sqnr_db = !scored.count         ? NULL
                            : given(j, "io-type") ? score_retyped(j, quantized, scored)
                                                  : score(j, quantized, scored);
    save_graph(j, quantized, given(j, "output"), true);
    if (given(j, "implicit"))
        fxq_export_implicit(quantized, given(j, "implicit"));
    if (!ok(j))
        return;
    report_moves(j);
    report_sizes(j, &before, &after, first != NULL);
    if (sqnr_db)
        report_error(j, sqnr_db, scored.count);
    else
        say(j, "%-15snot measured; give samples with --calib to measure it\n", "error");
}

static void run(job *j) {
    fxq_quantize_options options = quantize_options(j, quantizer_options);
    if (ok(j) && load_model(j) && given(j, "calib"))
        open_data(j, given(j, "calib"), FXQ_DATA_SAMPLES);
    fxq_stats *stats = merged_stats(j);
    options.stats = stats;
    options.moved = note_move;
    if (given(j, "min-sqnr"))
        json_object_set_new(j->report, "moved", json_array());
    fxq_graph *quantized = NULL;
    if (ok(j)) {
        quantized = fxq_quantize(j->model, j->data, &options);
        blame_quantizing(j);
    }
    fxq_stats_free(stats);
    if (quantized)
        finish(j, quantized);
    if (ok(j) && given(j, "save-config"))
        save_config(j, &options);
    fxq_graph_free(quantized);
}

const command quantize_command = {
    "quantize",
    "MODEL (--calib DATA | --stats FILE | --dynamic | --weight-only) -o OUT",
    "Turn a float model into an int8 model",
    {own_options, implicit_options, quantizer_options, calibration_options, data_options,
     machine_options, json_options},
    check,
    run,
};
