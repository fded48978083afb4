/* Checking the twin against the float model. */
#include "base/progress.h"
#include "flow/harm/twin.h"

#include <math.h>

enum { MARGIN_DB = 10, CLOSE_DB = 60, LEAST_GAIN_DB = 1 };

static double agreement(const twin *t, const fxq_quantize_options *o, const fxq_tensor *inputs,
                        const fxq_tensor *expected) {
    int count = t->graph->output->arg_count;
    arena a = {.ctx = t->arena.ctx};
    energy *totals = ARENA_NEW(&a, energy, count);
    runner r = runner_open(graph_clone_unindexed(t->graph), o, NULL);
    add_energies(totals, expected, runner_run(&r, inputs), count);
    double db = worst_decibels(totals, count);
    runner_close(&r);
    arena_free(&a);
    return isnan(db) ? -INFINITY : db;
}

bool twin_settle(twin *t, const fxq_quantize_options *o, const fxq_tensor *inputs,
                 const fxq_tensor *expected, double quantized_db) {
    fxq_context *ctx = t->arena.ctx;
    double wanted_db = fmin(quantized_db + MARGIN_DB, CLOSE_DB);
    double db = agreement(t, o, inputs, expected);
    int64_t total = db < wanted_db ? (int64_t)t->doubt_count : 0;
    progress_begin(ctx, "matching layers", total);
    for (int64_t i = 0; i < total && db < wanted_db && progress_announce(ctx, i); i++) {
        flip(&t->doubts, (size_t)i);
        double flipped_db = agreement(t, o, inputs, expected);
        if (flipped_db > db + LEAST_GAIN_DB)
            db = flipped_db;
        else
            flip(&t->doubts, (size_t)i);
    }
    progress_end(ctx);
    bool is_useless = db < wanted_db && db < quantized_db - MARGIN_DB / 2.0;
    if (!failed(ctx) && db < wanted_db)
        warn(ctx,
             "%s: with every layer in float, the quantized model agrees with the float one only to "
             "%.1f dB. Either it was not made from that model, or it computes on codes in a way "
             "that "
             "cannot be switched off, as some ONNX files do and no .fxq file does",
             is_useless ? "the layers cannot be ranked" : "the ranking misses part of the error",
             db);
    return !is_useless && !failed(ctx);
}
