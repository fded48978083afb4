/* Ranking a quantized graph's layers by what each alone does to the outputs. */
#include "base/arith.h"
#include "base/maths/doubles.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "flow/harm/twin.h"
#include "flow/verdict/padding.h"
#include "flow/verdict/reading.h"
#include "ir/loops.h"
#include "ir/sizes/bind.h"
#include "ops/integer/integer.h"
#include "pass/pass.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_RANKED = 2, MOST_RANKED = 32, HARMLESS_DB = 80 };

/* The multiply-adds that ranking may take by default, counting a whole run for each trial. */
#define RANKING_BUDGET 1.5e12
/* A limit on the memory that the trials' tensors take at once, unless one sample needs more. */
#define MOST_HELD_BYTES (256 << 20)

typedef struct owned_harm {
    fxq_harm harm; /* first, so that the caller's pointer is ours */
    arena arena;
} owned_harm;

typedef struct measurer {
    fxq_context *ctx;
    const fxq_graph *exact, *given;
    const fxq_graph *quantized; /* `given`, taking the float model's types of input */
    fxq_harm_options options;
    fxq_quantize_options running;
    fxq_samples all, ranked;
    owned_harm *result;
    arena arena;
    twin twin;
    padding padding;
    int output_count;
    size_t largest_bytes; /* of a value that depends on the inputs */
    /* The sample on which the graphs differ most, with the float model's results. */
    arena worst_arena;
    const fxq_tensor *worst_inputs, *worst_expected;
    int64_t worst_index;
    double worst_db;
} measurer;

static void keep_if_worst(measurer *m, int64_t index, const fxq_tensor *inputs,
                          const fxq_tensor *expected, double db) {
    if (m->worst_inputs && !is_worse(db, m->worst_db))
        return;
    arena_free(&m->worst_arena);
    m->worst_inputs = copy_tensors(&m->worst_arena, inputs, (int)m->exact->inputs.count);
    m->worst_expected = copy_tensors(&m->worst_arena, expected, m->output_count);
    m->worst_index = index;
    m->worst_db = db;
}

static int worst_first(double a_db, const char *a_name, double b_db, const char *b_name) {
    int order = is_worse(b_db, a_db) - is_worse(a_db, b_db);
    return order ? order : strcmp(a_name, b_name);
}

static int compare_outputs(const void *left, const void *right) {
    const fxq_output_harm *a = *(const fxq_output_harm *const *)left;
    const fxq_output_harm *b = *(const fxq_output_harm *const *)right;
    return worst_first(a->sqnr_db, a->name, b->sqnr_db, b->name);
}

static const fxq_tensor *run_again(void *exact, const fxq_tensor *inputs) {
    return runner_run(exact, inputs);
}

static void measure_outputs(measurer *m) {
    int count = m->output_count;
    energy *totals = ARENA_NEW(&m->arena, energy, 2 * count);
    const fxq_output_harm **outputs = ARENA_NEW(&m->result->arena, const fxq_output_harm *, count);
    runner exact = runner_open(graph_clone_unindexed(m->exact), &m->running, NULL);
    runner quantized = runner_open(graph_clone_unindexed(m->quantized), &m->running, NULL);
    progress_begin(m->ctx, "comparing outputs", m->all.count);
    for (int64_t i = 0; i < m->all.count && progress_announce(m->ctx, i); i++) {
        const fxq_tensor *inputs = samples_read(m->ctx, &m->all, i);
        arena held = {.ctx = m->ctx};
        const fxq_tensor *expected = copy_tensors(&held, runner_run(&exact, inputs), count);
        if (expected)
            padding_update(&m->padding, inputs, expected, run_again, &exact);
        energy *own = memset(totals + count, 0, (size_t)count * sizeof *own);
        add_energies(own, expected, runner_run(&quantized, inputs), count);
        if (inputs)
            blame_sample(m->ctx, i);
        for (int k = 0; k < count; k++)
            totals[k] = (energy){totals[k].signal + own[k].signal, totals[k].noise + own[k].noise};
        if (!failed(m->ctx))
            keep_if_worst(m, i, inputs, expected, worst_decibels(own, count));
        arena_free(&held);
    }
    progress_end(m->ctx);
    runner_close(&exact);
    runner_close(&quantized);
    for (int k = 0; k < count && !failed(m->ctx); k++) {
        fxq_output_harm output = {sizeof output,
                                  arena_string(&m->result->arena, m->exact->output_names.at[k]),
                                  worst_decibels(&totals[k], 1)};
        outputs[k] = arena_copy(&m->result->arena, &output, sizeof output);
    }
    if (!failed(m->ctx))
        qsort((void *)outputs, (size_t)count, sizeof *outputs, compare_outputs);
    m->result->harm =
        (fxq_harm){sizeof(fxq_harm), m->all.count, .output_count = count, .outputs = outputs};
}

/* The samples are divided into equal runs, one for each ranked sample. A run gives its first
 * sample, or the worst sample of all if it holds that. */
static const fxq_tensor *read_ranked(void *user, int64_t index) {
    const measurer *m = user;
    int64_t length = m->all.count / m->ranked.count;
    bool holds_worst = min64(m->worst_index / length, m->ranked.count - 1) == index;
    return m->all.read(m->all.user, holds_worst ? m->worst_index : index * length);
}

/* Gives the multiply-adds of the whole graph, and finds its largest value. */
static double count_macs(measurer *m, fxq_layer_harm *layers) {
    binding b;
    double total = 0;
    if (!binding_init(&b, &m->arena, m->twin.graph) || !binding_update(&b, m->worst_inputs))
        return 0;
    const int64_t *trips = count_trips(&m->arena, m->twin.graph, b.dim_values);
    for (const fxq_node *n = trips ? m->twin.graph->first : NULL; n; n = n->next) {
        int64_t macs = b.calls[n->id].op ? size_mul(op_macs(&b.calls[n->id]), trips[n->id]) : 0;
        const map_entry *number = macs ? map_find(&m->twin.layer_numbers, node_label(n)) : NULL;
        if (number)
            layers[number->number - 1].macs += macs;
        total += (double)macs;
        if (b.calls[n->id].out && n->op && !twin_is_fixed(&m->twin, n) &&
            is_concrete(b.calls[n->id].out))
            m->largest_bytes =
                (size_t)max64((int64_t)m->largest_bytes, (int64_t)tensor_bytes(b.calls[n->id].out));
    }
    return total;
}

static void choose_ranked(measurer *m, double macs) {
    double affordable = RANKING_BUDGET / (1 + macs * (double)m->twin.layers.count);
    int64_t wanted = m->options.ranked_samples
                         ? m->options.ranked_samples
                         : (int64_t)fmin(fmax(affordable, LEAST_RANKED), MOST_RANKED);
    m->ranked =
        (fxq_samples){sizeof m->ranked, .count = min64(wanted, m->all.count), m, read_ranked};
    m->result->harm.ranked_samples = m->ranked.count;
}

static void run_trials(measurer *m, energy *totals) {
    int input_count = (int)m->exact->inputs.count;
    uint64_t bytes = 1 + m->largest_bytes;
    for (int i = 0; i < input_count; i++)
        bytes += tensor_bytes(&m->worst_inputs[i]);
    int64_t most =
        min64(MOST_RANKED, max64(1, (int64_t)(MOST_HELD_BYTES / TRIALS_AT_ONCE / bytes)));
    int64_t done = 0;
    int64_t total = ceil_div(m->ranked.count, most) * (int64_t)m->twin.layers.count;
    progress_begin(m->ctx, "ranking layers", total);
    for (int64_t first = 0; first < m->ranked.count && total && !failed(m->ctx); first += most) {
        arena held = {.ctx = m->ctx};
        const fxq_tensor *samples[MOST_RANKED];
        int count = (int)min64(most, m->ranked.count - first);
        for (int i = 0; i < count; i++)
            samples[i] =
                copy_tensors(&held, samples_read(m->ctx, &m->ranked, first + i), input_count);
        if (!failed(m->ctx))
            measure_layers(&m->twin, &m->running, samples, count, totals, &done);
        arena_free(&held);
    }
    progress_end(m->ctx);
}

static int compare_layers(const void *left, const void *right) {
    const fxq_layer_harm *a = left;
    const fxq_layer_harm *b = right;
    return worst_first(a->sqnr_db, a->name, b->sqnr_db, b->name);
}

/* A layer's noise power as a multiple of the worst layer's. If that is infinite or NaN, each such
 * layer counts as 1 and every other as 0. */
static double noise_of(double db, double worst_db) {
    return db == INFINITY       ? 0
           : !isfinite(db)      ? 1
           : isfinite(worst_db) ? ratio_of_decibels(worst_db - db)
                                : 0;
}

static void rank(measurer *m, fxq_layer_harm *layers, const energy *totals) {
    fxq_harm *h = &m->result->harm;
    for (size_t i = 0; i < m->twin.layers.count; i++) {
        const twin_layer *l = &m->twin.layers.at[i];
        fxq_layer_harm layer = {
            sizeof layer,
            arena_string(&m->result->arena, l->name),
            arena_string(&m->result->arena, node_label(l->node)),
            arena_string(&m->result->arena, l->node->op ? l->node->target : "input"),
            worst_decibels(totals + i * (size_t)m->output_count, m->output_count),
            .macs = layers[i].macs,
            .is_estimate = l->was_pooled};
        if (l->is_quantized || is_worse(layer.sqnr_db, HARMLESS_DB))
            layers[h->layer_count++] = layer;
    }
    const fxq_layer_harm **ranked =
        ARENA_NEW(&m->result->arena, const fxq_layer_harm *, h->layer_count);
    if (failed(m->ctx))
        return;
    qsort(layers, (size_t)h->layer_count, sizeof *layers, compare_layers);
    double sum = 0;
    for (int i = 0; i < h->layer_count; i++)
        sum += noise_of(layers[i].sqnr_db, layers->sqnr_db);
    for (int i = 0; i < h->layer_count; i++) {
        layers[i].share = sum > 0 ? noise_of(layers[i].sqnr_db, layers->sqnr_db) / sum : 0;
        ranked[i] = &layers[i];
    }
    h->layers = ranked;
}

static void add_tensors(measurer *m) {
    fxq_harm *h = &m->result->harm;
    int *ranks = ARENA_NEW(&m->arena, int, m->twin.layers.count);
    if (!ranks || !h->layer_count)
        return;
    memset(ranks, -1, m->twin.layers.count * sizeof *ranks);
    for (int i = 0; i < h->layer_count; i++)
        ranks[map_find(&m->twin.layer_numbers, h->layers[i]->origin)->number - 1] = i;
    h->tensors = describe_tensors(&m->result->arena, &m->twin, &m->running, &m->ranked, ranks,
                                  &h->tensor_count);
}

/* A cache's errors matter only as far as the logits show them. A label's number is no magnitude, so
 * labels count only if the model gives nothing else. */
static const bool *outputs_to_rank_by(measurer *m) {
    bool *counts = ARENA_NEW(&m->arena, bool, m->output_count);
    fxq_graph *copy = fxq_graph_clone(m->exact);
    if (copy)
        pass_run(copy, &pass_simplify);
    const reading *readings = failed(m->ctx) ? NULL : expose_evidence(&m->arena, copy);
    fxq_graph_free(copy);
    if (!readings)
        return NULL;
    bool has_numbers = false;
    for (int k = 0; k < m->output_count; k++) {
        counts[k] =
            !readings[k].is_cache && dtypes[arg(m->exact->output, k)->results->dtype].is_float;
        has_numbers = has_numbers || counts[k];
    }
    for (int k = 0; !has_numbers && k < m->output_count; k++)
        counts[k] = !readings[k].is_cache;
    return counts;
}

static void measure(measurer *m) {
    m->padding = (padding){&m->arena, m->exact};
    measure_outputs(m);
    if (failed(m->ctx) || m->options.ranked_samples == FXQ_HARM_OUTPUTS_ONLY ||
        !twin_make(&m->twin, m->exact, m->given))
        return;
    if (!twin_settle(&m->twin, &m->running, m->worst_inputs, m->worst_expected, m->worst_db))
        return;
    m->twin.padding = &m->padding;
    m->twin.ranks_by = outputs_to_rank_by(m);
    size_t count = m->twin.layers.count;
    fxq_layer_harm *layers = ARENA_NEW(&m->result->arena, fxq_layer_harm, count);
    energy *totals = ARENA_NEW(&m->arena, energy, count * (size_t)m->output_count);
    if (failed(m->ctx))
        return;
    choose_ranked(m, count_macs(m, layers));
    run_trials(m, totals);
    if (!failed(m->ctx))
        rank(m, layers, totals);
    if (!failed(m->ctx) && m->options.with_tensors)
        add_tensors(m);
}

/* Their rounding is part of their arithmetic, and cannot be switched off. */
static bool has_integer_layers(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_integer_layer(n->op))
            return true;
    }
    return false;
}

fxq_harm *fxq_measure_harm(const fxq_graph *exact, const fxq_graph *quantized,
                           const fxq_samples *samples, const fxq_harm_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(exact);
    measurer m = {ctx, exact, quantized, .arena = {.ctx = ctx}, .worst_arena = {.ctx = ctx}};
    if (failed(ctx) || !check_given(ctx, quantized, "a quantized graph") ||
        !options_read(ctx, &m.options, sizeof m.options, options) ||
        !samples_open(&m.arena, exact, samples, &m.all)) {
        arena_free(&m.arena);
        return NULL;
    }
    if (m.options.ranked_samples < FXQ_HARM_OUTPUTS_ONLY)
        error_set(ctx, FXQ_ERROR_INVALID, "the number of samples cannot be negative");
    m.result = !failed(ctx) && check_comparable(exact, quantized)
                   ? mem_zeroed(ctx, 1, sizeof *m.result)
                   : NULL;
    if (!m.result) {
        arena_free(&m.arena);
        return NULL;
    }
    m.result->arena.ctx = ctx;
    m.running = (fxq_quantize_options){.isa = m.options.isa, .threads = m.options.threads};
    m.output_count = exact->output->arg_count;
    fxq_graph *retyped = with_inputs_like(quantized, exact);
    m.quantized = retyped;
    if (has_integer_layers(quantized))
        m.options.ranked_samples = FXQ_HARM_OUTPUTS_ONLY;
    if (!failed(ctx))
        measure(&m);
    twin_free(&m.twin);
    fxq_graph_free(retyped);
    arena_free(&m.worst_arena);
    arena_free(&m.arena);
    if (!failed(ctx))
        return &m.result->harm;
    fxq_harm_free(&m.result->harm);
    return NULL;
}

void fxq_harm_free(fxq_harm *harm) {
    owned_harm *owned = (owned_harm *)harm;
    if (!owned)
        return;
    fxq_context *ctx = owned->arena.ctx;
    arena_free(&owned->arena);
    mem_free(ctx, owned);
}
