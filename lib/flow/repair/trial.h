/* Trying a policy: quantizing with it, and scoring the result on samples that set no range. */
#ifndef FXQ_FLOW_REPAIR_TRIAL_H
#define FXQ_FLOW_REPAIR_TRIAL_H

#include "flow/verdict/judge.h"
#include "quant/policy/policy.h"

typedef struct trial {
    const fxq_graph *graph; /* simplified, in float */
    quant_policy *policy;
    const fxq_stats *stats; /* for the model that is written; may be NULL */
    /* The same without the held-out samples, for the model that is scored. NULL if that is the one
     * that is written. */
    const fxq_stats *held_out_stats;
    /* The held-out samples widen the ranges so much that the scored model would be the finer. */
    bool scores_both;
    bool leaves_out_outliers;
    fxq_stats *owned[2];
    bool has_judge;
    judge judge;
    pick_list picks;
    const char *no_basis; /* as in fxq_verdict */
    double macs;          /* of one call */
} trial;

/* Calibrates if `calibrates` and the policy has no statistics, avoids hazards, and chooses samples
 * to score if there are any. `t` must not move afterwards. Always follow with trial_close(). */
bool trial_open(trial *t, const fxq_graph *g, quant_policy *p, const fxq_samples *samples,
                bool calibrates);
void trial_close(trial *t);

/* Outliers cannot be taken out of the sums that smoothing and bias correction need. This calibrates
 * again without them, if there are any and the statistics are the trial's own. */
bool trial_leave_out_outliers(trial *t);

/* A copy of the graph, quantized as the policy now says, with no warning. */
fxq_graph *trial_candidate(const trial *t, const fxq_stats *stats);
/* Scores the candidate for held-out samples on at most that many picks. */
tally *trial_score(trial *t, arena *a, size_t most);
/* At most that many of all the samples, on which to score the model that is written. */
pick_list trial_pick_evenly(trial *t, int64_t most);

#endif
