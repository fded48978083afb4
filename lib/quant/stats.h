/* What observers have seen, kept apart from the graph. */
#ifndef FXQ_QUANT_STATS_H
#define FXQ_QUANT_STATS_H

#include "quant/policy.h"

typedef struct tensor_stats {
    int64_t channels; /* 1 for a whole tensor; 0 until the first value */
    value_range *ranges;
    int64_t skipped; /* values that were not finite */
} tensor_stats;

struct fxq_stats {
    arena arena;
    map by_observer;
};

fxq_stats *stats_new(fxq_context *ctx);
/* Adds an empty entry if there is none. */
tensor_stats *stats_entry(fxq_stats *stats, const fxq_node *observer);
const tensor_stats *stats_find(const fxq_stats *stats, const fxq_node *observer);

/* The result does not depend on the order or the batching of the values. */
void stats_observe(tensor_stats *s, arena *a, const observer_attrs *observer,
                   const fxq_tensor *values);
void stats_merge(tensor_stats *into, arena *a, const tensor_stats *from);

/* Whether the observer's parameters come from running the graph on samples. */
bool needs_samples(const fxq_node *observer);

#endif
