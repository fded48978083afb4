/* Whether a tally is good enough, and saying so. */
#include "base/maths/doubles.h"
#include "flow/verdict/tally.h"

#include <math.h>

const standard usable_standard = {10, 3, 10, 0, 0.5, 4};
const standard good_standard = {25, 8, 20, 1, 0.05, 1.5};
const standard repaired_standard = {28, 14, 25, 3, 0.03, 1.25};

/* How far a fifth of the samples may lie below the typical one. */
#define TAIL_DB 10.0
/* The share of clear decisions that a usable model may change. */
#define MOST_CHANGED 0.3
#define MOST_UNEXPLAINED 0.1
/* The strain at which decisions begin to fail. */
#define BEARABLE_STRAIN 0.15

enum { LEAST_DECISIONS = 8 };

/* One layer with 4-bit weights leaves about 22 dB, so no deep model could meet the usual figures.
 */
standard for_four_bits(standard s) {
    s.numbers_db *= 0.6;
    s.scores_db *= 0.6;
    s.embedding_db *= 0.6;
    s.token_nats *= 3;
    s.is_for_four_bits = true;
    return s;
}

/* NULL unless the output was scored as a language model's. */
static const token_count *tokens_of(const tally *t) {
    return t->tokens[1].positions ? &t->tokens[1] : t->tokens[0].positions ? &t->tokens[0] : NULL;
}

/* The log-spectral distance. NaN unless the output was scored as sound. */
static double spectral_db(const tally *t) {
    const bool is_new = t->sounds[1].calls > 0;
    const double calls = (double)t->sounds[is_new].calls;
    return calls ? sqrt(t->sounds[is_new].squared_distances / calls) : NAN;
}

static int64_t other_lengths(const tally *t) {
    return t->sounds[0].other_lengths + t->sounds[1].other_lengths;
}

static double decibels(double ratio) {
    return -decibels_of(ratio);
}

static double ratio_at(double db) {
    return ratio_of_decibels(-db);
}

static const noise_figures *shown_figures(const tally *t) {
    bool are_logits = t->reading.kind == FXQ_READ_AS_SCORES && !t->reading.is_probability;
    return are_logits ? &t->evidence : &t->own;
}

static bool is_read_by_class(const tally *t) {
    return t->reading.kind != FXQ_READ_AS_NUMBERS && t->reading.decides;
}

static const noise_figures *judged_figures(const tally *t, const standard *s) {
    bool by_evidence = t->reading.kind == FXQ_READ_AS_LABELS || t->reading.is_selected ||
                       (is_read_by_class(t) && !s->is_floor);
    return by_evidence ? &t->evidence : shown_figures(t);
}

static double least_db(const tally *t, const standard *s) {
    return s->is_floor               ? s->numbers_db
           : is_read_by_class(t)     ? s->scores_db
           : t->reading.is_embedding ? fmin(s->embedding_db, s->numbers_db)
                                     : s->numbers_db;
}

/* The share of labels that differ, beyond what near ties among their scores explain. */
static double unexplained_labels(const tally *t) {
    bool are_rounded_numbers = t->has_evidence && !t->reading.decides;
    if (!t->labels || t->reading.is_selected || tokens_of(t) || are_rounded_numbers)
        return 0;
    double explained =
        t->decisions.count ? (double)t->decided.equal / (double)t->decisions.count : 1;
    return explained - (double)t->equal_labels / (double)t->labels;
}

static bool figures_meet(const tally *t, const standard *s) {
    const noise_figures *f = judged_figures(t, s);
    double most = ratio_at(least_db(t, s));
    if (t->reading.is_cache || (t->reading.is_selected && !t->has_evidence))
        return true;
    if (tokens_of(t) && !s->is_floor)
        return mean_divergence(tokens_of(t)) <= s->token_nats;
    if (other_lengths(t) && s->error_scale > 0)
        return false;
    if (spectral_db(t) <= s->spectrum_db && !s->is_floor)
        return true;
    if (unexplained_labels(t) * s->error_scale > MOST_UNEXPLAINED)
        return false;
    if (s->is_floor)
        return f->typical <= most && f->pooled <= most &&
               (f != shown_figures(t) || t->own.pooled <= most);
    /* A few bad samples make numbers poor, but only a bad typical one makes them useless. */
    double noise = s->error_scale > 0 && !is_read_by_class(t) ? f->expected : f->typical;
    if (!(noise <= most) || (s->error_scale > 0 && !(f->poor <= most / ratio_at(TAIL_DB))))
        return false;
    if (s->error_scale > 0)
        return decisions_hold(&t->decisions, s->error_scale);
    return !is_read_by_class(t) || t->decided.clear < LEAST_DECISIONS ||
           (double)t->decided.changed <= MOST_CHANGED * (double)t->decided.clear;
}

bool tally_meets(const tally *t, const standard *s) {
    bool is_met = figures_meet(t, s);
    for (int i = 0; i < t->reading.head_count; i++)
        is_met = is_met && figures_meet(&t->heads[i], s);
    return is_met;
}

static double loss_of_figures(const tally *t, const standard *s) {
    if (t->reading.is_cache)
        return 0;
    if (tokens_of(t) && !s->is_floor)
        return mean_divergence(tokens_of(t)) / s->token_nats;
    double loss = judged_figures(t, s)->mean / ratio_at(least_db(t, s));
    if (!isnan(spectral_db(t)) && !s->is_floor)
        return fmin(loss, squared(spectral_db(t) / s->spectrum_db));
    loss = fmax(loss, squared(fmax(unexplained_labels(t), 0) * s->error_scale / MOST_UNEXPLAINED));
    return fmax(loss, t->decided.strain * s->error_scale * s->error_scale / BEARABLE_STRAIN);
}

double tally_loss(const tally *t, const standard *s) {
    double loss = loss_of_figures(t, s);
    for (int i = 0; i < t->reading.head_count; i++)
        loss = fmax(loss, loss_of_figures(&t->heads[i], s));
    return loss;
}

bool has_unjudged_head(const tally *t) {
    for (int i = 0; i < t->reading.head_count; i++)
        if (!t->heads[i].samples.count)
            return true;
    return false;
}

static void add_decibels(text *t, double db, const char *after) {
    if (isfinite(db))
        text_format(t, "%.1f dB%s", db, after);
    else
        text_format(t, "%s%s", db > 0 ? "exact" : "all noise", after);
}

static void add_heads(text *out, const tally *t) {
    double worst = -1;
    for (int i = 0; i < t->reading.head_count; i++)
        worst = t->heads[i].samples.count ? fmax(worst, t->heads[i].own.expected) : worst;
    if (t->reading.head_count && out->length)
        text_format(out, "; ");
    if (worst >= 0)
        add_decibels(out, decibels(worst), " in its head, where both models selected the same");
    else if (t->reading.head_count)
        text_format(out, "its head could not be judged");
}

static const char *summary_of(arena *a, const fxq_output_verdict *v, bool shows_decisions,
                              const tally *of) {
    text t = {.ctx = a->ctx};
    int64_t resized = other_lengths(of);
    if (resized)
        text_format(&t, "another length in %lld sample%s; ", (long long)resized,
                    resized == 1 ? "" : "s");
    if (!isnan(v->spectral_distance_db))
        text_format(&t, "a spectral distance of %.2f dB; as a waveform, ", v->spectral_distance_db);
    if (!isnan(v->kl_nats))
        text_format(&t, "a KL of %.3g nats, and %.1f%% of top tokens agree%s", v->kl_nats,
                    100 * v->agreement, v->reading != FXQ_READ_AS_LABELS ? "; " : "");
    if (v->reading != FXQ_READ_AS_LABELS) {
        add_decibels(&t, v->typical_db, v->worst_db < v->typical_db ? " typical, " : "");
        if (v->expected_db < v->typical_db - 1)
            add_decibels(&t, v->expected_db, " expected, ");
        if (v->worst_db < v->typical_db) {
            add_decibels(&t, v->worst_db, "");
            text_format(&t, " at worst (sample %lld)", (long long)v->worst_sample);
        }
    }
    if (!isnan(v->agreement) && isnan(v->kl_nats))
        text_format(&t, "%s%.1f%% of %s agree", t.length ? "; " : "", 100 * v->agreement,
                    v->reading == FXQ_READ_AS_LABELS ? "labels" : "top classes");
    if (shows_decisions && v->clear_decisions)
        text_format(&t, ", and %lld of %lld clear decisions changed",
                    (long long)v->changed_decisions, (long long)v->clear_decisions);
    add_heads(&t, of);
    const char *summary = arena_string(a, t.length ? text_string(&t) : "empty");
    text_free(&t);
    return summary;
}

fxq_output_verdict tally_verdict(arena *a, const tally *t, const char *name, const standard *good) {
    bool is_labels = t->reading.kind == FXQ_READ_AS_LABELS;
    const noise_figures *f = shown_figures(t);
    /* Numbers that might be scores show their decisions only if those are what fails. */
    bool shows_decisions = is_read_by_class(t) || !decisions_hold(&t->decisions, 1);
    const token_count *tokens = tokens_of(t);
    standard usable = good->is_for_four_bits ? for_four_bits(usable_standard) : usable_standard;
    double agreement = is_labels && t->labels ? (double)t->equal_labels / (double)t->labels
                       : tokens               ? (double)tokens->equal / (double)tokens->positions
                       : shows_decisions && t->decisions.count
                           ? (double)t->decided.equal / (double)t->decisions.count
                           : NAN;
    fxq_output_verdict v = {sizeof v,
                            arena_string(a, name),
                            t->reading.kind,
                            tally_meets(t, good)      ? FXQ_GRADE_GOOD
                            : tally_meets(t, &usable) ? FXQ_GRADE_POOR
                                                      : FXQ_GRADE_USELESS,
                            is_labels ? NAN : decibels(f->expected),
                            is_labels ? NAN : decibels(f->typical),
                            is_labels ? NAN : decibels(fmax(f->worst, f->expected)),
                            is_labels ? NAN : decibels(t->own.pooled),
                            f->worst_call,
                            agreement,
                            shows_decisions ? t->decided.clear : 0,
                            shows_decisions ? t->decided.changed : 0,
                            .kl_nats = tokens ? mean_divergence(tokens) : NAN,
                            .is_cache = t->reading.is_cache,
                            .spectral_distance_db = spectral_db(t)};
    v.summary = summary_of(a, &v, shows_decisions, t);
    return v;
}
