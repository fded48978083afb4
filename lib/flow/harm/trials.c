/* Finding what each layer alone does to the outputs, in time that is proportional to the layers.
 *
 * A layer's trial starts as the values after its stage, with that layer quantized. All trials then
 * pass through the later stages together, in float. To carry each to the end would take time in the
 * square of the layers, so only the noisiest go on alone. The quietest are pooled: their deviations
 * from float are added up, and travel as one. Rounding errors are small and independent, so a
 * pool's noise at the outputs is about the sum of its members', and is shared out in the
 * proportions that they had when they met. A layer that is never pooled gets its exact figure. */
#include "base/arith.h"
#include "base/progress.h"
#include "flow/harm/stages.h"
#include "flow/verdict/padding.h"

#include <math.h>

/* The most trials that are run through a stage, not counting those that the stage before started.
 */
enum { MOST_CARRIED = 16 };

typedef struct member {
    struct member *next;
    size_t layer;
    double share; /* of its trial's noise */
} member;

/* For each sample, the tensors of one cut. */
typedef struct cut_values {
    arena arena;
    const fxq_tensor **of_sample;
} cut_values;

typedef struct trial {
    member *members;
    int stage; /* the next that it enters */
    bool is_new;
    cut_values values;
    double noise;     /* as measure_trial() finds it */
    uint64_t reached; /* a bit for each tensor of the cut that differs from float */
} trial;

typedef struct sweep {
    twin *twin;
    const fxq_quantize_options *options;
    const fxq_tensor **samples;
    int sample_count;
    arena arena;
    staging stages;
    cut_values exact;
    VEC(trial) trials;
    energy *totals;
} sweep;

static cut_values run_on(const sweep *s, const runner *r, const cut_values *from) {
    cut_values to = {{.ctx = s->arena.ctx}};
    to.of_sample = ARENA_NEW(&to.arena, const fxq_tensor *, s->sample_count);
    for (int i = 0; i < s->sample_count && progress_poll(s->arena.ctx); i++)
        to.of_sample[i] =
            copy_tensors(&to.arena, runner_run(r, from->of_sample[i]), r->output_count);
    return to;
}

static void replace_values(cut_values *old, cut_values with) {
    arena_free(&old->arena);
    *old = with;
}

/* Sets the trial's `noise` to the sum of noise / signal over the cut's tensors; infinite for NaN.
 */
static void measure_trial(const sweep *s, trial *t) {
    double sum = 0;
    t->reached = 0;
    for (size_t k = 0; k < s->stages.cuts[t->stage].values.count; k++) {
        energy all = {0};
        for (int i = 0; i < s->sample_count; i++) {
            const fxq_tensor *exact = &s->exact.of_sample[i][k];
            const fxq_tensor *actual = &t->values.of_sample[i][k];
            energy e = exact->dtype == FXQ_F32
                           ? float_energy(exact->data, actual->data, tensor_count(exact))
                           : (energy){NAN};
            /* energy_add() is slower, but skips the infinities of a mask. */
            if (isfinite(e.signal + e.noise))
                all = (energy){all.signal + e.signal, all.noise + e.noise};
            else
                energy_add(&all, exact, actual);
        }
        sum += all.noise == 0 ? 0 : all.noise / all.signal;
        t->reached |= (uint64_t)(all.noise != 0) << k % 64;
    }
    t->noise = isnan(sum) ? INFINITY : sum;
}

/* Adds `from - exact` to `to`. Integers are indices or labels, whose errors cannot be summed, so
 * one that either trial changed keeps a changed value. */
static void add_deviation(const fxq_tensor *to, const fxq_tensor *from, const fxq_tensor *exact) {
    int64_t count = tensor_count(to);
    float *sums = to->data;
    const float *added = from->data;
    const float *base = exact->data;
    for (int64_t i = 0; to->dtype == FXQ_F32 && i < count; i++)
        sums[i] += isfinite(base[i]) ? added[i] - base[i] : 0;
    for (int64_t i = 0; to->dtype != FXQ_F32 && i < count; i++) {
        double deviation = element_real(from, i) - element_real(exact, i);
        if (isfinite(deviation) && deviation != 0)
            element_set_real(to, i,
                             deviation + element_real(dtypes[to->dtype].is_float ? to : exact, i));
    }
}

/* Leaves `from` without members. */
static void join_trials(const sweep *s, trial *to, trial *from) {
    for (int i = 0; i < s->sample_count; i++)
        for (size_t k = 0; k < s->stages.cuts[to->stage].values.count; k++)
            add_deviation(&to->values.of_sample[i][k], &from->values.of_sample[i][k],
                          &s->exact.of_sample[i][k]);
    double sum = to->noise + from->noise;
    double kept = sum > 0 && isfinite(sum) ? to->noise / sum : isfinite(from->noise) ? 1 : 0.5;
    member **end = &to->members;
    for (; *end; end = &(*end)->next)
        (*end)->share *= kept;
    for (member *m = *end = from->members; m; m = m->next)
        m->share *= 1 - kept;
    for (const member *m = to->members; m; m = m->next)
        s->twin->layers.at[m->layer].was_pooled = true;
    to->noise = sum;
    to->reached |= from->reached;
    from->members = NULL;
    arena_free(&from->values.arena);
}

/* A new trial is spared for one stage, which shows whether the layers after it amplify its noise.
 */
static bool may_be_pooled(const trial *t, int stage) {
    return t->members && t->stage == stage && !t->is_new;
}

/* Noise on different branches of the graph fares differently, so such trials seldom meet. */
static double pooling_cost(const trial *a, const trial *b) {
    enum { UNLIKE_FACTOR = 100 };
    return (a->noise + b->noise) * (a->reached == b->reached ? 1 : UNLIKE_FACTOR);
}

static void join_best_pair(const sweep *s, int stage) {
    trial *end = s->trials.at + s->trials.count;
    trial *best[2] = {NULL};
    for (trial *a = s->trials.at; a < end; a++)
        for (trial *b = a + 1; b < end && may_be_pooled(a, stage); b++)
            if (may_be_pooled(b, stage) &&
                (!*best || pooling_cost(a, b) < pooling_cost(best[0], best[1]))) {
                best[0] = a;
                best[1] = b;
            }
    if (*best)
        join_trials(s, best[0], best[1]);
}

static void pool_the_quietest(sweep *s, int stage) {
    int carried = 0;
    for (size_t i = 0; i < s->trials.count; i++)
        carried += may_be_pooled(&s->trials.at[i], stage);
    if (carried <= MOST_CARRIED)
        return;
    for (size_t i = 0; i < s->trials.count; i++)
        if (may_be_pooled(&s->trials.at[i], stage))
            measure_trial(s, &s->trials.at[i]);
    for (; carried > MOST_CARRIED; carried--)
        join_best_pair(s, stage);
}

static energy output_energy(const sweep *s, int index, const cut_values *expected,
                            const cut_values *actual) {
    padding *p = s->twin->padding;
    energy e = {0};
    for (int i = 0; s->twin->ranks_by[index] && i < s->sample_count; i++) {
        const fxq_tensor *exact = &expected->of_sample[i][index];
        padding_mark(p, s->samples[i]);
        position_view shown = positions_in(p, arg(p->graph->output, index), exact);
        energy_add_shown(&e, &shown, exact, &actual->of_sample[i][index]);
    }
    return e;
}

/* Scores the trial and ends it, if both it and the exact values have come to the outputs. */
static void finish_if_done(const sweep *s, trial *t, const cut_values *expected) {
    int outputs = s->twin->graph->output->arg_count;
    if (t->stage < s->stages.count || !expected)
        return;
    for (int k = 0; k < outputs && !failed(s->arena.ctx); k++) {
        energy e = output_energy(s, k, expected, &t->values);
        for (const member *m = t->members; m; m = m->next) {
            energy *total = &s->totals[m->layer * (size_t)outputs + (size_t)k];
            *total = (energy){total->signal + e.signal,
                              total->noise + (m->share > 0 ? m->share * e.noise : 0)};
        }
    }
    t->members = NULL;
    arena_free(&t->values.arena);
}

static void start_trial(sweep *s, size_t layer, const cut_values *expected) {
    stage_span span = s->stages.spans[layer];
    flip(&s->twin->switches, layer);
    runner changed = open_stages(&s->stages, span, s->options);
    flip(&s->twin->switches, layer);
    trial t = {arena_copy(&s->arena, &(member){NULL, layer, 1}, sizeof(member)), span.last + 1,
               true, run_on(s, &changed, &s->exact)};
    runner_close(&changed);
    finish_if_done(s, &t, expected);
    if (!t.members || !VEC_PUSH(&s->arena, &s->trials, t))
        arena_free(&t.values.arena);
}

static void pass_stage(sweep *s, int stage, int64_t *done) {
    fxq_context *ctx = s->arena.ctx;
    pool_the_quietest(s, stage);
    runner plain = open_stages(&s->stages, (stage_span){stage, stage}, s->options);
    cut_values next = run_on(s, &plain, &s->exact);
    const cut_values *expected = stage + 1 == s->stages.count ? &next : NULL;
    size_t kept = 0;
    for (size_t i = 0; i < s->trials.count; i++) {
        trial t = s->trials.at[i];
        if (t.members && t.stage == stage) {
            replace_values(&t.values, run_on(s, &plain, &t.values));
            t.stage++;
            t.is_new = false;
        }
        finish_if_done(s, &t, expected);
        if (t.members)
            s->trials.at[kept++] = t;
    }
    s->trials.count = kept;
    runner_close(&plain);
    for (size_t layer = 0; layer < s->twin->layers.count && !failed(ctx); layer++)
        if (s->stages.spans[layer].first == stage) {
            start_trial(s, layer, expected);
            progress_announce(ctx, (*done)++);
        }
    replace_values(&s->exact, next);
}

/* Gives the number of stages. */
static int sweep_stages(sweep s, bool may_cut, energy *totals, int64_t *done) {
    fxq_context *ctx = s.arena.ctx;
    size_t count = s.twin->layers.count * (size_t)s.twin->graph->output->arg_count;
    s.totals = ARENA_NEW(&s.arena, energy, count);
    plan_stages(&s.stages, &s.arena, s.twin, may_cut);
    for (int stage = 0; stage < s.stages.count && !failed(ctx); stage++)
        pass_stage(&s, stage, done);
    for (size_t i = 0; i < count && !failed(ctx); i++)
        totals[i] =
            (energy){totals[i].signal + s.totals[i].signal, totals[i].noise + s.totals[i].noise};
    for (size_t i = 0; i < s.trials.count; i++)
        arena_free(&s.trials.at[i].values.arena);
    arena_free(&s.exact.arena);
    arena_free(&s.arena);
    return s.stages.count;
}

void measure_layers(twin *t, const fxq_quantize_options *o, const fxq_tensor **samples, int count,
                    energy *totals, int64_t *done) {
    fxq_context *ctx = t->arena.ctx;
    sweep s = {t, o, samples, count, {.ctx = ctx}, .exact = {{.ctx = ctx}, samples}};
    int64_t before = *done;
    /* Not every size inside a graph can be an input's. */
    if (sweep_stages(s, true, totals, done) > 1 && failed(ctx) && !must_stop(ctx)) {
        fxq_error_clear(ctx);
        *done = before;
        sweep_stages(s, false, totals, done);
    }
}
