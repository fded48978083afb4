#include "cli.h"

#include <math.h>
#include <sys/stat.h>

enum { MOST_SAMPLES_SCORED = 32, POOR_SQNR_DB = 10, JSON_EXACT_DB = 999 };

static const option own_options[] = {
    {"calib", SCALAR, "DATA", "samples: an .npz or .npy file, or a folder of them"},
    {"output", SCALAR, "OUT", "the model to write"},
    {0},
};

static const option quantizer_options[] = {
    {"dynamic", SWITCH, NULL, "choose activation ranges at run time; needs no samples"},
    {"method", SCALAR, "NAME", "how ranges are chosen", "minmax", "minmax"},
    {"target", SCALAR, "NAME", "whose quantization rules to follow", "cpu", "cpu, fbgemm"},
    {0},
};

static const char *check(const job *j) {
    if (!given(j, "calib") && !given(j, "dynamic"))
        return "expected --calib with sample data, or --dynamic";
    return given(j, "output") ? check_graph_output(j, true) : "expected -o with the file to write";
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

static void report_error(job *j, const double *sqnr_db, int64_t samples) {
    json_t *outputs = json_array();
    for (int i = 0; i < fxq_graph_output_count(j->model); i++) {
        const char *name = fxq_graph_output_name(j->model, i);
        say(j, "%-15s%s  %.1f dB against float, on %lld sample%s\n", "output", name, sqnr_db[i],
            (long long)samples, samples == 1 ? "" : "s");
        json_t *value = isnan(sqnr_db[i])
                            ? json_null()
                            : json_real(fmax(fmin(sqnr_db[i], JSON_EXACT_DB), -JSON_EXACT_DB));
        json_array_append_new(outputs,
                              json_pack("{so so}", "name", json_name(name), "sqnr_db", value));
        if (sqnr_db[i] >= POOR_SQNR_DB)
            continue;
        note(j, LOG_WARNING,
             "output '%.200s' is far from the float model's (%.1f dB); check the samples%s", name,
             sqnr_db[i], given(j, "dynamic") ? "" : ", or try --dynamic");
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

static void run(job *j) {
    const fxq_tensor *first = load_model(j) ? inputs_to_count(j, given(j, "calib")) : NULL;
    size_t input_count = first ? (size_t)fxq_graph_input_count(j->model) : 0;
    fxq_tensor *types = first ? allocate(j, input_count, sizeof *types) : NULL;
    if (!ok(j))
        return;
    if (types)
        memcpy(types, first, input_count * sizeof *types);

    fxq_quantize_options options = {
        sizeof options,  given(j, "target"),          given(j, "method"),
        given(j, "isa"), number_option(j, "threads"), given(j, "dynamic")};
    fxq_graph *quantized = fxq_quantize(j->model, j->data, &options);
    blame_file(j, true,
               strncmp(fxq_error_message(j->ctx), "sample ", strlen("sample ")) == 0
                   ? given(j, "calib")
                   : j->model_path);
    fxq_cost before = {sizeof before};
    fxq_cost after = {sizeof after};
    fxq_graph_cost(j->model, NULL, &before);
    fxq_graph_cost(quantized, types, &after);

    fxq_samples scored = j->data ? *j->data : (fxq_samples){0};
    scored.count = scored.count < MOST_SAMPLES_SCORED ? scored.count : MOST_SAMPLES_SCORED;
    const double *sqnr_db = quantized && scored.count ? score(j, quantized, scored) : NULL;
    save_graph(j, quantized, given(j, "output"), true);
    if (ok(j))
        report_sizes(j, &before, &after, types != NULL);
    if (ok(j) && sqnr_db)
        report_error(j, sqnr_db, scored.count);
    else
        say(j, "%-15snot measured; give samples with --calib to measure it\n", "error");
    fxq_graph_free(quantized);
}

const command quantize_command = {
    "quantize",
    "MODEL (--calib DATA | --dynamic) -o OUT.fxq",
    "Turn a float model into an int8 model",
    {own_options, quantizer_options, data_options, machine_options, json_options},
    check,
    run,
};
