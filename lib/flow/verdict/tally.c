#include "flow/verdict/tally.h"

#include "base/sort.h"
#include "flow/verdict/sound.h"
#include "ops/ops.h"

#include <math.h>
#include <stdlib.h>

/* An output of fewer values is often near zero by chance. */
enum { FEW_VALUES = 8 };

/* A few held-out samples overstate how often new data is clipped: their ranges come from fewer
 * samples, and the loudest of a set is always beyond those of the rest. So one sample may multiply
 * the pooled noise by only so much, and only a share of its excess over the typical is expected. */
#define MOST_FROM_ONE_SAMPLE 2.5
#define EXPECTED_EXCESS 0.4

static void add_error(energy *e, double value, double error) {
    e->signal += value * value;
    e->noise += isfinite(error) ? error * error : INFINITY;
}

/* Elements that are not finite in float are left out. If the lengths differ, as they may after
 * non-maximum suppression, the shorter is taken to end in zeros. */
static energy plain_energy(const compared *c, int64_t row, int64_t rows, int64_t *values) {
    int64_t counts[] = {tensor_count(c->exact), tensor_count(c->actual)};
    int64_t length = max64(counts[0], counts[1]) / rows;
    energy e = {0};
    if (!c->positions.hidden && same_type(c->exact, c->actual) && c->exact->dtype == FXQ_F32) {
        e = float_energy((const float *)c->exact->data + row * length,
                         (const float *)c->actual->data + row * length, length);
        *values = length;
        if (isfinite(e.signal + e.noise) && e.signal > 1e-20)
            return e;
        e = (energy){0};
        *values = 0;
    }
    for (int64_t i = row * length; i < (row + 1) * length; i++) {
        double value = i < counts[0] ? real_at(c->exact, i) : 0;
        if (!isfinite(value) || (i < counts[0] && is_hidden(&c->positions, i)))
            continue;
        add_error(&e, value, (i < counts[1] ? real_at(c->actual, i) : 0) - value);
        ++*values;
    }
    return e;
}

static void add_centred_line(energy *e, const compared *c, int64_t start, axis_lines lines) {
    double means[2] = {0};
    double count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = start; i < start + lines.length * lines.stride; i += lines.stride) {
            double value = real_at(c->exact, i);
            double error = real_at(c->actual, i) - value;
            if (isfinite(value) && pass) {
                add_error(e, value - means[0] / count, error - means[1] / count);
            } else if (isfinite(value)) {
                means[0] += value;
                means[1] += error;
                count++;
            }
        }
    }
}

static bool has_classes(const reading *r) {
    return r->decides == DECIDES_BY_LARGEST || r->decides == DECIDES_BY_SMALLEST;
}

static energy evidence_energy(const tally *t, const compared *c, int64_t row, int64_t rows) {
    if (!has_classes(&t->reading) || !tensor_count(c->exact))
        return plain_energy(c, row, rows, &(int64_t){0});
    axis_lines lines = lines_along(c->exact, t->reading.class_axis);
    energy e = {0};
    int64_t count = lines.count / rows;
    for (int64_t line = count * row, step = line_step(count, lines.length, count);
         line < count * (row + 1); line += step)
        if (!is_hidden(&c->positions, line_start(lines, line)))
            add_centred_line(&e, c, line_start(lines, line), lines);
    return e;
}

static void add_labels(tally *t, const compared *c) {
    int64_t counts[] = {tensor_count(c->exact), tensor_count(c->actual)};
    for (int64_t i = 0; i < max64(counts[0], counts[1]); i++) {
        if (i < counts[0] && is_hidden(&c->positions, i))
            continue;
        t->labels++;
        t->equal_labels += i < min64(counts[0], counts[1]) &&
                           element_integer(c->exact, i) == element_integer(c->actual, i);
    }
}

void tally_add(arena *a, tally *t, scored_call call, int64_t rows, compared own, compared evidence,
               int64_t most_decisions) {
    bool has_evidence = evidence.actual && dtypes[evidence.exact->dtype].is_float &&
                        same_shape(evidence.exact, evidence.actual);
    t->has_evidence = t->has_evidence || has_evidence;
    for (int64_t row = 0; row < rows; row++) {
        sample_score score = {call};
        score.own = plain_energy(&own, row, rows, &score.values);
        if (has_evidence && (evidence.exact != own.exact || has_classes(&t->reading)))
            score.evidence = evidence_energy(t, &evidence, row, rows);
        else
            score.evidence = t->reading.kind != FXQ_READ_AS_LABELS ? score.own : (energy){0};
        if (score.values)
            (void)VEC_PUSH(a, &t->samples, score);
    }
    if (t->reading.kind == FXQ_READ_AS_LABELS)
        add_labels(t, &own);
    if (has_evidence && has_classes(&t->reading))
        t->classes = evidence.exact->shape[t->reading.class_axis];
    if (has_evidence && t->reading.predicts_tokens && evidence.actual->dtype == FXQ_F32)
        count_tokens(&t->tokens[call.is_new && !call.is_outlier], &evidence.positions,
                     evidence.exact, evidence.actual);
    else if (has_evidence)
        add_decisions(a, &t->decisions, &t->reading, &evidence.positions, evidence.exact,
                      evidence.actual, most_decisions);
}

void tally_add_sound(fxq_context *ctx, tally *t, scored_call call, compared own) {
    const bool is_new = call.is_new && !call.is_outlier;
    t->sounds[is_new].calls++;
    t->sounds[is_new].other_lengths += !same_shape(own.exact, own.actual);
    t->sounds[is_new].squared_distances += squared_spectral_distance(ctx, own.exact, own.actual);
}

static double ratio_of(double noise, double signal) {
    return noise == 0 ? 0 : isfinite(noise) && signal > 0 ? noise / signal : INFINITY;
}

static const energy *energy_at(const sample_score *s, size_t member) {
    return (const energy *)((const char *)s + member);
}

static bool is_typical(const sample_score *s) {
    return s->call.is_new && !s->call.is_outlier;
}

static double median_signal(const tally *t, size_t member, double *room) {
    size_t count = 0;
    for (const sample_score *s = t->samples.at; s < t->samples.at + t->samples.count; s++)
        if (is_typical(s))
            room[count++] = energy_at(s, member)->signal;
    qsort(room, count, sizeof *room, compare_reals);
    return count ? room[count / 2] : 0;
}

/* `member` is the offset of an energy in sample_score, and `room` has a place for each sample. */
static noise_figures figures_of(const tally *t, size_t member, double *room) {
    noise_figures f = {.worst = -1};
    double median = median_signal(t, member, room);
    energy total = {0};
    energy noisiest = {0};
    size_t count = 0;
    for (const sample_score *s = t->samples.at; s < t->samples.at + t->samples.count; s++) {
        const energy *e = energy_at(s, member);
        bool has_own_scale = s->values >= FEW_VALUES && e->signal > 0;
        double ratio = ratio_of(e->noise, has_own_scale ? e->signal : fmax(e->signal, median));
        f.worst_call = ratio > f.worst ? s->call.index : f.worst_call;
        f.worst = fmax(f.worst, ratio);
        if (!is_typical(s))
            continue;
        room[count++] = ratio;
        total = (energy){total.signal + e->signal, total.noise + e->noise};
        noisiest = e->noise > noisiest.noise ? *e : noisiest;
        f.mean += fmin(ratio, 100);
    }
    qsort(room, count, sizeof *room, compare_reals);
    f.typical = count ? room[count / 2] : 0;
    f.poor = count ? room[count - 1 - count / 5] : 0;
    f.worst = fmax(f.worst, 0);
    f.mean /= (double)max64((int64_t)count, 1);
    f.pooled = ratio_of(total.noise, total.signal);
    double others = count > 2 && isfinite(total.noise)
                        ? ratio_of(total.noise - noisiest.noise, total.signal - noisiest.signal)
                        : INFINITY;
    double pooled = fmin(f.pooled, MOST_FROM_ONE_SAMPLE * others);
    f.expected =
        pooled > f.typical ? f.typical + EXPECTED_EXCESS * (pooled - f.typical) : f.typical;
    return f;
}

static void close_figures(arena *a, tally *t) {
    reading *r = &t->reading;
    double *room = ARENA_NEW(a, double, t->samples.count + 1);
    if (!room)
        return;
    for (size_t i = 0; i < t->samples.count; i++)
        t->new_samples += is_typical(&t->samples.at[i]);
    /* A branch that only the other samples took is still judged. */
    for (size_t i = 0; !t->new_samples && i < t->samples.count; i++)
        t->samples.at[i].call = (scored_call){t->samples.at[i].call.index, true};
    t->new_samples = t->new_samples ? t->new_samples : (int64_t)t->samples.count;
    t->own = figures_of(t, offsetof(sample_score, own), room);
    t->evidence = figures_of(t, offsetof(sample_score, evidence), room);
    /* Probabilities are bounded, so no sample can drown the rest; but most may be all but zero. */
    if (r->is_probability)
        t->own.expected = t->own.typical = t->own.poor = t->own.mean = t->own.pooled;
    if (r->may_be_scores &&
        (r->is_classifier || (!r->is_map && look_like_logits(&t->decisions, t->classes))))
        r->kind = FXQ_READ_AS_SCORES;
    mark_clear_decisions(&t->decisions, r->kind != FXQ_READ_AS_NUMBERS || r->is_probability);
    t->decided = count_decisions(&t->decisions);
}

void tally_close(arena *a, tally *t) {
    close_figures(a, t);
    for (int i = 0; i < t->reading.head_count; i++)
        close_figures(a, &t->heads[i]);
}
