/* How good a quantized model is, by what its users will read. See docs/accuracy.md. */
#ifndef FXQ_VERDICT_H
#define FXQ_VERDICT_H

#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

typedef enum fxq_reading {
    FXQ_READ_AS_NUMBERS,
    FXQ_READ_AS_SCORES, /* logits or probabilities, of which the top class matters */
    FXQ_READ_AS_LABELS, /* integers or booleans */
} fxq_reading;

typedef enum fxq_grade { FXQ_GRADE_GOOD, FXQ_GRADE_POOR, FXQ_GRADE_USELESS } fxq_grade;

typedef struct fxq_output_verdict {
    size_t size;
    const char *name;
    fxq_reading reading;
    fxq_grade grade;
    /* Signal-to-noise ratios, without masked positions or the common offset of logits. Infinity is
     * exact. Labels have NaN. The first is the median sample's, lowered if a few samples are far
     * worse. */
    double expected_db, typical_db, worst_db;
    double pooled_db; /* of all the samples' values together, offset included */
    int64_t worst_sample;
    double agreement; /* the share of equal labels, top classes or top tokens; otherwise NaN */
    /* The decisions that were no near tie in float, and how many of them changed. */
    int64_t clear_decisions, changed_decisions;
    const char *summary; /* the figures, in words */
    bool is_cache; /* a language model reads it back, so it is graded good whatever its figures */
    /* For a language model's logits: the mean Kullback-Leibler divergence from the float model's
     * predictions, at unmasked positions. It alone decides the grade. NaN for other outputs. */
    double kl_nats;
    /* For synthesized sound: the root mean square difference between the levels of its spectrogram
     * and the float model's. A small one is good, whatever the waveform. NaN for other outputs. */
    double spectral_distance_db;
} fxq_output_verdict;

struct fxq_verdict {
    size_t size;
    int64_t samples; /* behind the decibels */
    /* Why the figures do not predict new data, or NULL if they do. */
    const char *no_basis;
    fxq_grade grade; /* of the worst output */
    int output_count;
    const fxq_output_verdict *const *outputs; /* in the model's order; none without samples */
    /* From fxq_quantize(): what it changed unasked and why, and its value for the setting "ranges".
     */
    const char *const *repairs;
    int64_t repair_count;
    const char *ranges;
};

typedef struct fxq_judge_options {
    size_t size;
    int64_t most_samples; /* spread evenly; default: all */
    int threads;
    const char *isa;
} fxq_judge_options;

/* Runs both graphs, which share a context. Only samples that did not set the ranges predict new
 * data; fxq_quantize() sees to that itself. The result is for fxq_verdict_free(), and borrows
 * nothing. */
FXQ_API fxq_verdict *fxq_judge(const fxq_graph *exact, const fxq_graph *quantized,
                               const fxq_samples *samples, const fxq_judge_options *options);
FXQ_API void fxq_verdict_free(fxq_verdict *verdict);

FXQ_END_DECLS
#endif
