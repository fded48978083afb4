#include "quantizer.h"
#include "state.h"

static const option own_options[] = {
    {"calib", SCALAR, "DATA", "samples: an .npz, .npy or image file, or a folder of them",
     .is_read = true},
    {"output", SCALAR, "STATS", "the statistics file to write", .writes = plain_file},
    {0},
};

static const char *check(const job *j) {
    return !given(j, "calib")    ? "expected --calib with sample data"
           : !given(j, "output") ? "expected -o with the file to write"
                                 : NULL;
}

static void run(job *j) {
    fxq_quantize_options options = quantize_options(j, calibrate_settings);
    if (!ok(j) || !load_model(j) || !open_samples(j, given(j, "calib"), &options))
        return;
    fxq_stats *stats = fxq_calibrate(j->model, j->data, &options);
    blame_quantizing(j, &options);
    if (fxq_stats_save(stats, given(j, "output")) == FXQ_OK) {
        long long count = fxq_stats_sample_count(stats);
        say(j, "%-15s%s  %lld of %lld samples\n", "wrote", given(j, "output"), count,
            (long long)j->data->count);
        json_object_set_new(j->report, "samples", json_integer(count));
    }
    fxq_stats_free(stats);
}

const command calibrate_command = {
    "calibrate",
    "MODEL --calib DATA [--shard I/N] -o STATS",
    "Record a float model's statistics, for `fxq quantize --stats`",
    {own_options, calibrate_settings, state_options, data_options, machine_options, json_options},
    check,
    run,
};
