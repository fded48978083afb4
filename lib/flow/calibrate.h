/* Running a graph on samples, in one pass and in constant memory. */
#ifndef FXQ_FLOW_CALIBRATE_H
#define FXQ_FLOW_CALIBRATE_H

#include "quant/policy.h"

typedef enum watch_scope {
    WATCH_OBSERVED,   /* what the graph's own observers need */
    WATCH_FOR_POLICY, /* what this policy could need */
    WATCH_ALL,        /* what any policy could need */
} watch_scope;

/* watch.c. By node id: what to record of each value, or NULL. */
stats_wishes **plan_watches(arena *a, const fxq_graph *g, const quant_policy *p, watch_scope scope);

/* Leaves stats_identify() to the caller. */
fxq_stats *calibrate(const fxq_graph *g, const quant_policy *p, const fxq_samples *samples,
                     watch_scope scope);

#endif
