/* Calibration keeps a third of the samples apart. A candidate that is calibrated on the rest is
 * scored on them, and the model that is written gets the merged statistics of both parts. */
#include "flow/repair/trial.h"

#include "base/arith.h"
#include "flow/calibrate/calibrate.h"
#include "flow/measure/batch_axis.h"
#include "ops/layer.h"
#include "quant/apply.h"
#include "quant/hazards/hazards.h"

#include <fxq/measure.h>

/* Scoring should take less time than calibrating. */
#define MOST_MACS_SCORED 4e10
/* For a language model, whose every position counts: a thousand or two for a small one. */
#define MOST_MACS_FOR_TOKENS 2e11
#define MUCH_WIDER 1.4F
enum { LEAST_TEXTS = 4, LEAST_SCORED = 32, MOST_SCORED = 512 };
/* A class is rare until this many scored samples have it. Classes share counters beyond the last.
 */
enum { COMMON_CLASS = 16, CLASS_COUNTERS = 1024, DECISIONS_SAMPLED = 1024 };
/* Along an axis 0 that is time, this many steps are as good as enough samples. */
enum { LONG_SEQUENCE = 32 };
/* And so are this many tokens of a language model, unless they set ranges. */
enum { LONG_TEXT = 256 };

typedef struct picker {
    trial *trial;
    int64_t total, held, most_scored, others;
    int64_t steps; /* along axis 0, in all the calls */
    int64_t last_with[CLASS_COUNTERS], samples_with[CLASS_COUNTERS];
} picker;

/* Spread evenly, since data is often sorted by class. */
static bool is_held(void *user, int64_t index) {
    const picker *p = user;
    return (index + 1) * p->held / p->total > index * p->held / p->total;
}

static bool is_left_out(void *user, int64_t index) {
    const trial *t = ((const picker *)user)->trial;
    return t->leaves_out_outliers && is_outlier_call(&t->policy->survey, index);
}

static bool shows_rare_class(picker *p, int64_t index, const fxq_tensor *outputs) {
    const judge *j = &p->trial->judge;
    arena scratch = {.ctx = j->arena.ctx};
    bool is_rare = false;
    for (int i = 0; i < j->output_count; i++) {
        decision_list made = {0};
        const fxq_tensor *scores = &outputs[j->readings[i].evidence];
        add_decisions(&scratch, &made, &j->readings[i], &(position_view){0}, scores, scores,
                      DECISIONS_SAMPLED);
        for (size_t k = 0; k < made.count; k++) {
            int64_t counter = (made.at[k].winner + (int64_t)i * 61) % CLASS_COUNTERS;
            p->samples_with[counter] += p->last_with[counter] != index + 1;
            p->last_with[counter] = index + 1;
            is_rare = is_rare || p->samples_with[counter] <= COMMON_CLASS;
        }
    }
    arena_free(&scratch);
    return is_rare;
}

/* The held-out samples may have none of a rare class, so others are scored too. */
static void consider(void *user, int64_t index, const fxq_tensor *inputs,
                     const fxq_tensor *outputs) {
    picker *p = user;
    bool held = is_held(p, index);
    bool has_room = p->others < p->most_scored - p->held;
    bool wanted = p->total <= p->most_scored || (has_room && shows_rare_class(p, index, outputs));
    p->others += wanted && !held;
    p->steps += p->trial->graph->inputs.count && inputs->rank ? inputs->shape[0] : 0;
    if (held || wanted)
        judge_pick(&p->trial->judge, &p->trial->picks, (scored_call){index, held}, inputs, outputs);
}

static int64_t most_scored(const trial *t) {
    if (judges_tokens(&t->judge))
        return (int64_t)fmin(fmax(MOST_MACS_FOR_TOKENS / (t->macs + 1), LEAST_TEXTS), MOST_SCORED);
    return (int64_t)fmin(fmax(MOST_MACS_SCORED / (t->macs + 1), LEAST_SCORED), MOST_SCORED);
}

/* Gives the length of all the calls along axis 0. */
static int64_t calibrate_in_parts(trial *t, const fxq_samples *samples, fxq_stats **all) {
    picker *p = ARENA_NEW(&t->judge.arena, picker, 1);
    if (!p)
        return 0;
    *p = (picker){t, samples->count, .most_scored = most_scored(t)};
    p->held = min64((p->total + 1) / 3, p->most_scored / 2);
    holdout parts = {p, is_held, is_left_out, consider};
    t->picks.count = 0;
    *all = calibrate(t->judge.graph, t->policy, samples, WATCH_FOR_POLICY, &parts);
    t->held_out_stats = *all && p->held ? parts.rest : NULL;
    return p->steps;
}

/* The one call that there is, as two. */
typedef struct halves {
    const fxq_tensor *whole;
    fxq_tensor *half;
    int count;
} halves;

static const fxq_tensor *read_half(void *user, int64_t index) {
    const halves *h = user;
    for (int i = 0; i < h->count; i++) {
        h->half[i] = h->whole[i];
        if (!h->half[i].rank)
            continue;
        h->half[i].shape[0] /= 2;
        h->half[i].data = element_address(&h->whole[i], index * tensor_count(&h->half[i]));
    }
    return h->half;
}

static void hold_out_half(trial *t) {
    judge *j = &t->judge;
    fxq_context *ctx = j->arena.ctx;
    int count = (int)t->graph->inputs.count;
    halves h = {copy_tensors(&j->arena, samples_read(ctx, &j->samples, 0), count),
                ARENA_NEW(&j->arena, fxq_tensor, count), count};
    fxq_samples two = {sizeof two, false, 2, arena_copy(&j->arena, &h, sizeof h), read_half};
    if (failed(ctx))
        return;
    if (fxq_graph_cost(t->graph, read_half(&h, 0), &(fxq_cost){sizeof(fxq_cost)}) != FXQ_OK) {
        if (!must_stop(ctx)) /* the model does not take that length */
            fxq_error_clear(ctx);
        return;
    }
    j->samples = two;
    calibrate_in_parts(t, &two, &t->owned[1]);
}

static bool were_taken_on(const fxq_stats *stats, const judge *j) {
    uint64_t digest = 0;
    if (fxq_stats_sample_count(stats) != j->samples.count)
        return false;
    for (int64_t i = 0; i < j->samples.count && !failed(j->arena.ctx); i++)
        digest +=
            sample_digest(samples_read(j->arena.ctx, &j->samples, i), (int)j->graph->inputs.count);
    for (size_t i = 0; i < stats->shards.count; i++)
        digest -= stats->shards.at[i].digest;
    return digest == 0;
}

/* The most rows that a layer has read. */
static int64_t count_positions(const trial *t) {
    int64_t most = 0;
    for (size_t i = 0; t->stats && i < t->stats->entries.count; i++)
        most = max64(most, t->stats->entries.at[i].seen.parts);
    return most;
}

static const char *lack_of_basis(const trial *t, const sample_survey *survey, int64_t steps,
                                 bool sets_ranges) {
    bool is_long =
        steps >= LONG_SEQUENCE && steps > t->judge.samples.count && has_free_first_axis(t->graph);
    is_long =
        is_long || (judges_tokens(&t->judge) && !sets_ranges && count_positions(t) >= LONG_TEXT);
    if (survey->is_dull)
        return "the samples are constant, or few and too quiet to move the model's layers";
    if (survey->are_few && !is_long)
        return survey->different < t->judge.samples.count ? "too many of the samples are alike"
                                                          : "there are fewer than 8 samples";
    return sets_ranges && !t->held_out_stats ? "the one call that there is also set the ranges"
                                             : NULL;
}

static void mark_outliers(const trial *t, pick_list *picks) {
    /* The survey's numbers are those of the calls that it saw. */
    for (size_t i = 0; t->owned[0] && !t->owned[1] && i < picks->count; i++)
        picks->at[i].call.is_outlier = is_outlier_call(&t->policy->survey, picks->at[i].call.index);
}

pick_list trial_pick_evenly(trial *t, int64_t most) {
    pick_list picks = judge_pick_evenly(&t->judge, most);
    mark_outliers(t, &picks);
    return picks;
}

/* As after a speech model's durations. Types then show little of the work. */
static bool has_layers_that_set_lengths(trial *t) {
    const timing *timed = find_timing(&t->judge.arena, t->graph);
    for (const fxq_node *n = timed ? t->graph->first : NULL; n; n = n->next)
        if (calls_layer(n) && timed[n->id] == SETS_LENGTH)
            return true;
    return false;
}

static void count_macs(trial *t) {
    fxq_cost cost = {sizeof cost};
    const fxq_tensor *first = samples_read(t->graph->ctx, &t->judge.samples, 0);
    int count = (int)t->graph->inputs.count;
    fxq_tensor *types = first ? ARENA_NEW(&t->judge.arena, fxq_tensor, count + 1) : NULL;
    const bool runs = types && has_layers_that_set_lengths(t);
    for (int i = 0; types && i < count; i++)
        types[i] = runs ? first[i] : type_of(&first[i]); /* a graph that only branches is not run */
    if (types && fxq_graph_cost(t->graph, types, &cost) != FXQ_OK && !must_stop(t->graph->ctx))
        blame_sample(t->graph->ctx, 0);
    t->macs = (double)cost.macs;
}

static bool held_samples_widen_ranges(const fxq_stats *all, const fxq_stats *rest) {
    size_t wider = 0;
    for (size_t i = 0; i < all->entries.count; i++) {
        value_range whole = all->entries.at[i].seen.range;
        value_range part = rest->entries.at[i].seen.range;
        wider += whole.max - whole.min > MUCH_WIDER * (part.max - part.min);
    }
    return 4 * wider > all->entries.count;
}

static void choose_samples(trial *t, const sample_survey *survey, int64_t steps) {
    bool sets_ranges = t->owned[0] && sets_static_ranges(t->policy);
    bool is_halved = sets_ranges && t->judge.samples.count == 1 && has_free_first_axis(t->graph) &&
                     !lack_of_basis(t, survey, steps, false);
    if (is_halved)
        hold_out_half(t);
    t->no_basis = lack_of_basis(t, survey, steps, sets_ranges);
    if (t->no_basis || !sets_ranges)
        t->held_out_stats = NULL;
    for (size_t i = 0; !t->held_out_stats && i < t->picks.count; i++)
        t->picks.at[i].call.is_new = true;
    t->scores_both = t->held_out_stats && held_samples_widen_ranges(t->owned[0], t->held_out_stats);
    mark_outliers(t, &t->picks);
    if (!t->picks.count)
        t->picks = trial_pick_evenly(t, most_scored(t));
}

bool trial_open(trial *t, const fxq_graph *g, quant_policy *p, const fxq_samples *samples,
                bool calibrates) {
    *t = (trial){g, p, p->options.stats, .has_judge = samples != NULL};
    t->no_basis = "there are no samples to score";
    int64_t steps = 0;
    if (t->has_judge && judge_open(&t->judge, fxq_graph_clone(g), samples, &p->options))
        count_macs(t);
    t->judge.policy = p;
    if (calibrates && t->has_judge && !failed(g->ctx) &&
        (!t->stats || were_taken_on(t->stats, &t->judge)))
        steps = calibrate_in_parts(t, &t->judge.samples, &t->owned[0]);
    else if (calibrates && !t->stats && !failed(g->ctx))
        t->owned[0] = calibrate(g, p, samples, WATCH_FOR_POLICY, NULL);
    t->stats = t->stats ? t->stats : t->owned[0];
    arena a = {.ctx = g->ctx};
    stats_view seen = stats_view_of(&a, t->stats, g);
    sample_survey survey =
        t->stats && !failed(g->ctx) ? survey_samples(g, &seen) : (sample_survey){0};
    if (p->repair && !failed(g->ctx)) {
        p->survey = survey;
        avoid_hazards(g, p, &seen, t->has_judge);
    }
    arena_free(&a);
    if (t->has_judge && !failed(g->ctx))
        choose_samples(t,
                       t->owned[0] ? &survey
                                   : &(sample_survey){t->judge.samples.count,
                                                      t->judge.samples.count < ENOUGH_SAMPLES},
                       steps);
    return !failed(g->ctx);
}

bool trial_leave_out_outliers(trial *t) {
    quant_policy *p = t->policy;
    if (!p->survey.outlier_count || t->stats != t->owned[0] || !t->held_out_stats || t->owned[1] ||
        (int64_t)4 * p->survey.outlier_count > t->judge.samples.count)
        return false;
    fxq_stats_free(t->owned[0]);
    t->held_out_stats = t->owned[0] = NULL;
    t->leaves_out_outliers = true;
    calibrate_in_parts(t, &t->judge.samples, &t->owned[0]);
    t->stats = t->owned[0];
    t->scores_both = t->held_out_stats && held_samples_widen_ranges(t->stats, t->held_out_stats);
    mark_outliers(t, &t->picks);
    return true;
}

void trial_close(trial *t) {
    if (t->has_judge)
        judge_close(&t->judge);
    for (size_t i = 0; i < COUNT_OF(t->owned); i++)
        fxq_stats_free(t->owned[i]);
}

fxq_graph *trial_candidate(const trial *t, const fxq_stats *stats) {
    fxq_graph *candidate = failed(t->graph->ctx) ? NULL : fxq_graph_clone(t->graph);
    if (candidate)
        quantize_simplified(candidate, t->policy, stats, true);
    return candidate;
}

tally *trial_score(trial *t, arena *a, size_t most) {
    fxq_graph *candidate = trial_candidate(t, t->held_out_stats ? t->held_out_stats : t->stats);
    tally *tallies = judge_score(&t->judge, a, candidate, &t->picks, most);
    const tally *others =
        tallies && t->scores_both
            ? judge_score(&t->judge, a, trial_candidate(t, t->stats), &t->picks, most)
            : NULL;
    for (int i = 0; others && i < t->judge.output_count; i++)
        if (others[i].evidence.expected > tallies[i].evidence.expected)
            tallies[i] = others[i];
    return tallies;
}
