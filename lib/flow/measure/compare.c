/* The signal-to-noise ratio between two sessions' outputs. */
#include "flow/measure/compare.h"

#include "base/maths/doubles.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/session.h"
#include "flow/samples.h"
#include "ir/formats/print.h"

#include <fxq/measure.h>
#include <math.h>

static bool check_order(fxq_context *ctx, const char *what, const char *ours, const char *theirs,
                        bool is_elsewhere) {
    return !is_elsewhere || strcmp(ours, theirs) == 0 ||
           FAIL(ctx, FXQ_ERROR_INVALID,
                "the models' %s are in another order: the float one has '%s' where the quantized "
                "one has '%s'",
                what, ours, theirs);
}

bool check_comparable(const fxq_graph *a, const fxq_graph *b) {
    fxq_context *ctx = a->ctx;
    if (!check_given(ctx, b, "a quantized graph"))
        return false;
    if (b->ctx != ctx)
        return FAIL(ctx, FXQ_ERROR_INVALID, "the two graphs must share a context");
    if (a->inputs.count != b->inputs.count || a->output_names.count != b->output_names.count)
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "the float model has %zu inputs and %zu outputs, but the quantized one %zu and "
                    "%zu",
                    a->inputs.count, a->output_names.count, b->inputs.count, b->output_names.count);
    for (size_t i = 0; i < a->inputs.count; i++)
        for (size_t k = 0; k < a->inputs.count; k++)
            check_order(ctx, "inputs", a->inputs.at[i]->target, b->inputs.at[i]->target,
                        strcmp(a->inputs.at[i]->target, b->inputs.at[k]->target) == 0);
    for (size_t i = 0; i < a->output_names.count; i++) {
        for (size_t k = 0; k < a->output_names.count; k++)
            check_order(ctx, "outputs", a->output_names.at[i], b->output_names.at[i],
                        strcmp(a->output_names.at[i], b->output_names.at[k]) == 0);
        const fxq_tensor *ours = arg(a->output, (int)i)->results;
        const fxq_tensor *theirs = arg(b->output, (int)i)->results;
        if (ours->rank != theirs->rank ||
            (is_concrete(ours) && is_concrete(theirs) && !same_shape(ours, theirs)))
            error_set(ctx, FXQ_ERROR_INVALID, "the shapes of output '%s' differ",
                      a->output_names.at[i]);
    }
    return !failed(ctx) && graph_check_runnable(a) && graph_check_runnable(b);
}

void energy_add(energy *e, const fxq_tensor *exact, const fxq_tensor *approximate) {
    int64_t counts[] = {tensor_count(exact), tensor_count(approximate)};
    for (int64_t i = 0; i < counts[0] || i < counts[1]; i++) {
        double value = i < counts[0] ? element_real(exact, i) : 0;
        double error = (i < counts[1] ? element_real(approximate, i) : 0) - value;
        if (isfinite(value)) {
            e->signal += value * value;
            e->noise += isfinite(error) ? error * error : NAN;
        }
    }
}

energy float_energy(const float *exact, const float *actual, int64_t count) {
    enum { LANES = 16, BLOCK = 64 * LANES };
    energy e = {0};
    int64_t at = 0;
    for (; at + BLOCK <= count; at += BLOCK) {
        float signals[LANES] = {0};
        float noises[LANES] = {0};
        for (int64_t i = at; i < at + BLOCK; i += LANES) {
            for (int k = 0; k < LANES; k++) {
                signals[k] += exact[i + k] * exact[i + k];
                noises[k] += (actual[i + k] - exact[i + k]) * (actual[i + k] - exact[i + k]);
            }
        }
        for (int k = 0; k < LANES; k++)
            e = (energy){e.signal + signals[k], e.noise + noises[k]};
    }
    for (; at < count; at++) {
        double error = (double)actual[at] - exact[at];
        e = (energy){e.signal + (double)exact[at] * exact[at], e.noise + error * error};
    }
    return e;
}

static double decibels(energy e) {
    return e.noise == 0 ? INFINITY : decibels_of(e.signal / e.noise);
}

double fxq_sqnr_db(const fxq_tensor *exact, const fxq_tensor *approximate) {
    IN_DEFAULT_FLOAT_MODE;
    energy e = {0};
    if (!same_shape(exact, approximate))
        return NAN;
    energy_add(&e, exact, approximate);
    for (int64_t i = 0, count = tensor_count(exact); i < count; i++) {
        double value = element_real(exact, i);
        if (isnan(value) ? !isnan(element_real(approximate, i))
                         : isinf(value) && value != element_real(approximate, i))
            return NAN;
    }
    return decibels(e);
}

/* Samples may hold NaN, and the results that it reaches in the exact model are not scored. */
static const fxq_tensor *run_sample(fxq_session *s, const fxq_tensor *inputs, int count,
                                    uint64_t seed) {
    const bool allowed = s->binding.allows_nan;
    const run_key own = s->key;
    s->binding.allows_nan = true;
    s->key = (run_key){seed};
    const fxq_tensor *results = fxq_run(s, inputs, count);
    s->key = own;
    s->binding.allows_nan = allowed;
    return results;
}

static void compare_sample(fxq_session *exact, fxq_session *approximate, const fxq_tensor *inputs,
                           energy *totals) {
    const fxq_graph *g = exact->program->graph;
    const uint64_t seed = sample_seed(g, inputs);
    const fxq_tensor *expected = run_sample(exact, inputs, (int)g->inputs.count, seed);
    const fxq_tensor *actual = run_sample(approximate, inputs, (int)g->inputs.count, seed);
    if (failed(approximate->ctx))
        error_set(exact->ctx, approximate->ctx->status, "%s", approximate->ctx->message);
    for (int i = 0; expected && actual && i < g->output->arg_count; i++) {
        if (same_shape(&expected[i], &actual[i]) ||
            (expected[i].rank == actual[i].rank && !is_concrete(arg(g->output, i)->results)))
            energy_add(&totals[i], &expected[i], &actual[i]);
        else
            error_set(exact->ctx, FXQ_ERROR_INVALID, "the shapes of output '%s' differ",
                      g->output_names.at[i]);
    }
}

fxq_status fxq_compare_outputs(fxq_session *exact, fxq_session *approximate,
                               const fxq_samples *samples, double *sqnr_db) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = exact ? exact->ctx : NULL;
    fxq_samples source = {0};
    if (!exact || failed(ctx))
        return status_of(ctx);
    int outputs = exact->program->graph->output->arg_count;
    if (!approximate || approximate == exact ||
        approximate->program->graph->output->arg_count != outputs) {
        error_set(ctx, FXQ_ERROR_INVALID,
                  "comparing needs two sessions with the same number of outputs");
        return ctx->status;
    }
    arena a = {.ctx = ctx};
    energy *totals = samples_open(&a, exact->program->graph, samples, &source)
                         ? ARENA_NEW(&a, energy, outputs + 1)
                         : NULL;
    progress_begin(ctx, "comparing outputs", source.count);
    for (int64_t i = 0; totals && i < source.count && progress_announce(ctx, i); i++)
        compare_sample(exact, approximate, samples_read(ctx, &source, i), totals);
    progress_end(ctx);
    for (int i = 0; totals && i < outputs; i++)
        sqnr_db[i] = decibels(totals[i]);
    arena_free(&a);
    return ctx->status;
}
