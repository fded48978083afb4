#include "flow/repair/repair.h"

#include "base/maths/doubles.h"
#include "base/progress.h"
#include "flow/repair/search.h"

#include <math.h>

/* A layer's harm is measured on as many samples as fit in this many multiply-adds. */
#define HARM_MACS 1e10
/* Other ranges that do not meet a goal are still kept if they leave this share of the loss. */
#define WORTHWHILE 0.4
/* The share of 4-bit weights that may get 8 bits; or, in a small model, so many of them. */
#define MOST_WIDENED 0.1
#define FEW_WEIGHTS 0x1p18

enum { LEAST_ESTIMATED = 2, MOST_ESTIMATED = 512, EXPECTED_TRIALS = 64 };

typedef struct aim {
    trial *trial;
    standard standard;
    pick_list every_sample; /* for a floor, which the model that is written must reach on all */
    double float_score;     /* by the caller's metric */
} aim;

/* At most 1 exactly if the standard is met. */
static double shortfall(const aim *a, const tally *tallies) {
    double loss = 0;
    bool is_met = true;
    for (int i = 0; tallies && i < a->trial->judge.output_count; i++) {
        loss = fmax(loss, tally_loss(&tallies[i], &a->standard));
        is_met = is_met && tally_meets(&tallies[i], &a->standard);
    }
    return is_met ? fmin(loss, 1) : fmax(loss, 1.001);
}

static double estimate_loss(void *user) {
    aim *a = user;
    arena scratch = {.ctx = a->trial->graph->ctx};
    double least = judges_tokens(&a->trial->judge) ? 1 : LEAST_ESTIMATED;
    double affordable = fmin(fmax(HARM_MACS / (a->trial->macs + 1), least), MOST_ESTIMATED);
    const tally *tallies = trial_score(a->trial, &scratch, (size_t)affordable);
    double loss = 0;
    for (int i = 0; tallies && i < a->trial->judge.output_count; i++)
        loss += tally_loss(&tallies[i], &a->standard);
    arena_free(&scratch);
    return loss;
}

static double measure_loss(void *user) {
    aim *a = user;
    trial *t = a->trial;
    arena scratch = {.ctx = t->graph->ctx};
    double loss = shortfall(a, trial_score(t, &scratch, SIZE_MAX));
    if (loss <= 1 && a->every_sample.count)
        loss =
            fmax(loss, shortfall(a, judge_score(&t->judge, &scratch, trial_candidate(t, t->stats),
                                                &a->every_sample, SIZE_MAX)));
    arena_free(&scratch);
    return loss;
}

static double loss_by_metric(void *user) {
    const aim *a = user;
    const fxq_quantize_options *o = &a->trial->policy->options;
    fxq_graph *candidate =
        lower_to_judge(trial_candidate(a->trial, a->trial->stats), a->trial->policy);
    double score = failed(a->trial->graph->ctx) ? NAN : o->metric(o->user, candidate);
    fxq_graph_free(candidate);
    double loss = (a->float_score - score) / fmax(a->float_score - o->floor, 1e-12);
    return isnan(score) ? INFINITY : score >= o->floor ? fmin(loss, 1) : fmax(loss, 1.001);
}

static bool score_float_model(aim *a) {
    const quant_policy *p = a->trial->policy;
    const fxq_quantize_options *o = &p->options;
    if (!isnan(p->min_sqnr_db))
        return FAIL(p->arena.ctx, FXQ_ERROR_INVALID, "give either min-sqnr or a metric, not both");
    a->float_score = o->metric(o->user, a->trial->graph);
    /* A measure in decibels is infinite for the float model. */
    a->float_score = a->float_score == INFINITY ? o->floor + 100 : a->float_score;
    return a->float_score >= o->floor ||
           FAIL(p->arena.ctx, FXQ_ERROR_INVALID,
                "the float model itself scores %g, below the floor of %g", a->float_score,
                o->floor);
}

static aim floor_aim(trial *t) {
    aim a = {t, {t->policy->min_sqnr_db, .is_floor = true}};
    if (!t->policy->options.metric &&
        (t->held_out_stats || (int64_t)t->picks.count < t->judge.samples.count))
        a.every_sample = trial_pick_evenly(t, INT64_MAX);
    return a;
}

bool reaches_floor(trial *t) {
    aim a = floor_aim(t);
    return (t->policy->options.metric ? loss_by_metric(&a) : measure_loss(&a)) <= 1;
}

/* Leaves the policy with the best choice, and gives its loss. Narrower ranges clip loud inputs, so
 * they are not tried where dynamic ones can serve both. */
static double try_other_ranges(quant_policy *p, const search *s, const goal *g, double loss) {
    range_choice best = RANGES_SEEN;
    range_choice first = search_has_fixed_ranges(s) ? RANGES_NARROWER : RANGES_WIDER;
    for (p->ranges = first; p->ranges < RANGES_COUNT && loss > 1; p->ranges++) {
        double tried = g->measure(g->user);
        best = tried <= fmax(WORTHWHILE * loss, 1) ? p->ranges : best;
        loss = best == p->ranges ? tried : loss;
    }
    p->ranges = best;
    return loss;
}

/* For a target that forbids float, so that no layer can move. */
static void keep_floor_by_ranges(quant_policy *p, const search *s, const goal *g, double loss) {
    if (p->ranges == RANGES_SEEN && uses_extremes(p))
        loss = try_other_ranges(p, s, g, loss);
    if (loss <= 1) {
        note_repair(p, "%s ranges: the floor was not reached", range_choice_names[p->ranges]);
        return;
    }
    const char *gap = p->options.metric || !isfinite(loss)
                          ? ""
                          : arena_format(&p->arena, " by %.1f dB", decibels_of(loss));
    error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED,
              "the model misses the floor%s, and target '%s' forbids moving a layer to float",
              gap ? gap : "", p->target->def->name);
}

void keep_floor(trial *t) {
    quant_policy *p = t->policy;
    fxq_context *ctx = p->arena.ctx;
    bool by_metric = p->options.metric != NULL;
    aim a = floor_aim(t);
    goal g = {&a, by_metric ? loss_by_metric : estimate_loss,
              by_metric ? loss_by_metric : measure_loss};
    arena scratch = {.ctx = ctx};
    search *s = search_open(&scratch, t, SEARCH_BY_REQUEST);
    progress_begin(ctx, "tuning", EXPECTED_TRIALS);
    double loss = s && (!by_metric || score_float_model(&a)) ? g.measure(&a) : 0;
    if (loss > 1 && !failed(ctx) && p->target->forbids_float) {
        keep_floor_by_ranges(p, s, &g, loss);
    } else if (loss > 1 && !failed(ctx)) {
        search_measure(s, &g);
        search_rank(s, 1);
        search_least(s, &g, loss);
        if (!failed(ctx) && !search_report(s, "the floor was not reached"))
            error_set(ctx, FXQ_ERROR_UNSUPPORTED, "only the float model reaches the floor");
    }
    progress_end(ctx);
    arena_free(&scratch);
}

static bool has_four_bit_config(const quant_policy *p) {
    for (size_t i = 0; i < p->rules.count; i++)
        if (p->rules.at[i].config && p->rules.at[i].config->bits == 4)
            return true;
    return p->weight_bits == 4;
}

standard standard_of(const quant_policy *p, const standard *usual) {
    standard s = has_four_bit_config(p) ? for_four_bits(*usual) : *usual;
    s.numbers_db = p->min_sqnr_db < s.numbers_db ? p->min_sqnr_db : s.numbers_db;
    return s;
}

const fxq_output_verdict *worst_output(const fxq_verdict *v) {
    int i = 0;
    while (v->outputs[i]->grade != v->grade)
        i++;
    return v->outputs[i];
}

/* In order of preference. A model that is good with nearly all its work in int8 stays so. */
static const struct {
    const standard *standard;
    double most_in_float;
} plans[] = {
    {&repaired_standard, 0.05},          {&good_standard, 0.05},
    {&repaired_standard, MOST_IN_FLOAT}, {&good_standard, MOST_IN_FLOAT},
    {&usable_standard, MOST_IN_FLOAT},
};

/* Short of the repaired standard there is no margin to spare, so every affordable move is made. */
static bool move_layers(aim *a, search *s, fxq_grade grade, double loss) {
    goal g = {a, estimate_loss, measure_loss};
    search_measure(s, &g);
    for (size_t i = 0; i < COUNT_OF(plans) - (grade == FXQ_GRADE_POOR); i++) {
        a->standard = standard_of(a->trial->policy, plans[i].standard);
        search_rank(s, plans[i].most_in_float);
        search_make_all(s, true);
        if (measure_loss(a) > 1)
            continue;
        if (plans[i].standard == &repaired_standard)
            search_least(s, &g, loss);
        return true;
    }
    search_make_all(s, false);
    return false;
}

/* 4-bit weights are chosen for their size, so only a useless model gives up much of that. Moves
 * that fall short of the standard are kept if they remove more than their share of the loss. */
static bool widen_layers(aim *a, search *s, fxq_grade grade, double loss) {
    goal g = {a, estimate_loss, measure_loss};
    search_measure(s, &g);
    double share = search_rank(s, fmin(fmax(MOST_WIDENED, FEW_WEIGHTS / search_work(s)), 1.0 / 3));
    search_make_all(s, true);
    double widened = share > 0 ? measure_loss(a) : loss;
    if (widened <= 1 && share > MOST_WIDENED)
        search_least(s, &g, loss);
    if (widened <= 1)
        return true;
    a->standard = standard_of(a->trial->policy, &usable_standard);
    bool is_mended = grade == FXQ_GRADE_POOR ? widened < loss * (1 - share) : measure_loss(a) <= 1;
    if (!is_mended && grade == FXQ_GRADE_USELESS) {
        search_rank(s, MOST_IN_FLOAT);
        search_make_all(s, true);
        is_mended = measure_loss(a) <= 1;
    }
    search_make_all(s, is_mended);
    return is_mended;
}

bool repair(trial *t, const fxq_verdict *failing) {
    quant_policy *p = t->policy;
    arena scratch = {.ctx = p->arena.ctx};
    const fxq_output_verdict *worst = worst_output(failing);
    const char *reason =
        arena_format(&scratch, "output '%.200s' had %s", worst->name, worst->summary);
    bool widens = p->weight_bits == 4;
    aim a = {t, standard_of(p, widens ? &good_standard : &repaired_standard)};
    search *s = search_open(&scratch, t, widens ? SEARCH_TO_WIDEN : SEARCH_TO_REPAIR);
    range_choice asked = p->ranges;
    progress_begin(scratch.ctx, "repairing", EXPECTED_TRIALS);
    double loss = s && reason ? measure_loss(&a) : 0;
    /* Only new samples can show what other ranges are worth. A floor was met with these. */
    if (loss > 1 && t->held_out_stats && asked == RANGES_SEEN && uses_extremes(p) && !has_floor(p))
        loss = try_other_ranges(p, s, &(goal){&a, .measure = measure_loss}, loss);
    bool has_moved = loss > 1 && !failed(scratch.ctx) && !p->target->forbids_float &&
                     (widens ? widen_layers : move_layers)(&a, s, failing->grade, loss);
    /* Clipping the loud samples is no gain for a usable model that stays poor. */
    if (loss > 1 && !has_moved && failing->grade == FXQ_GRADE_POOR)
        p->ranges = asked;
    if (p->ranges != asked)
        note_repair(p, "%s ranges: %s", range_choice_names[p->ranges], reason);
    if (has_moved && !failed(scratch.ctx))
        search_report(s, reason);
    progress_end(scratch.ctx);
    arena_free(&scratch);
    return has_moved || p->ranges != asked;
}
