/* Running a graph on samples, in one pass and in constant memory. */
#ifndef FXQ_FLOW_CALIBRATE_H
#define FXQ_FLOW_CALIBRATE_H

#include "quant/policy/policy.h"

typedef enum watch_scope {
    WATCH_OBSERVED,   /* what the graph's own observers need */
    WATCH_FOR_POLICY, /* what this policy could need */
    WATCH_ALL,        /* what any policy could need */
} watch_scope;

/* watch.c. By node id: what to record of each value, or NULL. */
stats_wishes **plan_watches(arena *a, const fxq_graph *g, const quant_policy *p, watch_scope scope);

/* For keeping some samples apart, to score a model on. */
typedef struct holdout {
    void *user;
    bool (*is_held)(void *user, int64_t index);
    bool (*is_left_out)(void *user, int64_t index); /* of both parts; it is still run */
    void (*saw)(void *user, int64_t index, const fxq_tensor *inputs, const fxq_tensor *outputs);
    const fxq_stats *rest; /* set to the statistics of the others, which the result owns */
} holdout;

/* Leaves stats_identify() to the caller. `parts` may be NULL. */
fxq_stats *calibrate(const fxq_graph *g, const quant_policy *p, const fxq_samples *samples,
                     watch_scope scope, holdout *parts);

#endif
