/* One output's errors, sample by sample, and what they come to. */
#ifndef FXQ_FLOW_VERDICT_TALLY_H
#define FXQ_FLOW_VERDICT_TALLY_H

#include "flow/measure/compare.h"
#include "flow/verdict/decisions.h"
#include "flow/verdict/tokens.h"

typedef struct scored_call {
    int64_t index;
    bool is_new;     /* it did not set the ranges; the others count only for their decisions */
    bool is_outlier; /* it counts only as the worst */
} scored_call;

typedef struct sample_score {
    scored_call call;
    int64_t values;
    energy own, evidence; /* the second without the common offset of class scores */
} sample_score;

/* Ratios of noise to signal. */
typedef struct noise_figures {
    double typical, poor,
        worst; /* of the median sample, of the one a fifth from the end, the last */
    double mean, pooled;
    double expected; /* typical, raised towards pooled if that is worse */
    int64_t worst_call;
} noise_figures;

typedef struct tally {
    reading reading;
    bool has_evidence;
    int64_t classes;
    VEC(sample_score) samples;
    decision_list decisions;
    int64_t labels, equal_labels;
    token_count tokens[2]; /* of the samples that set ranges, and of the new ones */
    struct {
        int64_t calls, other_lengths;
        double squared_distances;
    } sounds[2];         /* likewise, of the calls that gave synthesized sound */
    struct tally *heads; /* one for each of the reading's, whose results are numbers */
    /* From tally_close(). */
    int64_t new_samples;
    noise_figures own, evidence;
    decision_count decided;
} tally;

/* The same value from the float model and from the quantized one, which may be NULL. */
typedef struct compared {
    const fxq_tensor *exact, *actual;
    position_view positions;
} compared;

/* The call holds `rows` samples, one after another. */
void tally_add(arena *a, tally *t, scored_call call, int64_t rows, compared own, compared evidence,
               int64_t most_decisions);
void tally_add_sound(fxq_context *ctx, tally *t, scored_call call, compared own);
void tally_close(arena *a, tally *t);

/* What an output must reach. */
typedef struct standard {
    double numbers_db;   /* on a typical sample */
    double scores_db;    /* below which class scores fail, whatever they decide */
    double embedding_db; /* noise over hundreds of features cancels in their cosines */
    double error_scale; /* decisions must hold with errors this many times as large; 0 not at all */
    double token_nats;  /* a language model's mean KL divergence */
    double spectrum_db; /* the spectral distance at which sound passes, whatever its waveform */
    bool is_floor;      /* `numbers_db` also holds for scores, and for the samples together */
    bool is_for_four_bits;
} standard;

extern const standard usable_standard, good_standard, repaired_standard;

/* What the same grade asks of a model with 4-bit weights. */
standard for_four_bits(standard s);

/* Whether one of its heads had no rows to compare. */
bool has_unjudged_head(const tally *t);
bool tally_meets(const tally *t, const standard *s);
/* Grows with the noise, and is about 1 where the standard is just met. */
double tally_loss(const tally *t, const standard *s);
/* Its strings live in the arena. */
fxq_output_verdict tally_verdict(arena *a, const tally *t, const char *name, const standard *good);

#endif
