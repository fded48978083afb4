/* Scoring quantized candidates of one float graph on chosen samples. */
#ifndef FXQ_FLOW_VERDICT_JUDGE_H
#define FXQ_FLOW_VERDICT_JUDGE_H

#include "flow/device.h"
#include "flow/runner.h"
#include "flow/verdict/tally.h"

/* The tensors are kept while they fit in memory, and are otherwise read and computed again. */
typedef struct pick {
    scored_call call;
    const fxq_tensor *inputs, *expected;
} pick;

typedef VEC(pick) pick_list;

typedef struct judge {
    arena arena;
    fxq_graph *graph; /* in float, with the evidence as further outputs */
    int output_count; /* without those */
    const reading *readings;
    fxq_samples samples;
    fxq_quantize_options running; /* the instruction set and the threads */
    runner exact;                 /* opened when it is first needed */
    uint64_t seed;                /* of the sample that is being scored */
    padding padding;
    enum { ROWS_UNKNOWN, ROWS_JOINED, ROWS_APART } rows;
    size_t kept_bytes;
    const quant_policy *policy; /* if set, candidates are scored with its target's arithmetic */
} judge;

/* Takes over the graph, which is simplified or NULL. `j` must not move afterwards. Always follow
 * with judge_close(). */
bool judge_open(judge *j, fxq_graph *exact, const fxq_samples *samples,
                const fxq_quantize_options *running);
void judge_close(judge *j);
/* Whether the graph is a language model, for which each position is as good as a sample. */
bool judges_tokens(const judge *j);

/* `expected` are the outputs of `j->graph`. Both may be NULL. */
void judge_pick(judge *j, pick_list *picks, scored_call call, const fxq_tensor *inputs,
                const fxq_tensor *expected);
/* At most that many samples, spread evenly. */
pick_list judge_pick_evenly(judge *j, int64_t most);

/* Takes over the candidate, which is simplified or NULL, and scores it on at most `most` of the
 * picks. Gives a tally for each output, in the arena. */
tally *judge_score(judge *j, arena *a, fxq_graph *candidate, const pick_list *picks, size_t most);

/* For fxq_verdict_free(). `tallies` may be NULL. Add to it from verdict_arena(). */
fxq_verdict *verdict_new(fxq_context *ctx, const judge *j, const tally *tallies,
                         const standard *good);
arena *verdict_arena(fxq_verdict *v);

#endif
