/* Which model, and which of its tensors, statistics were taken from. Both are told by the source
 * model, so the answer does not depend on how it was imported and simplified. */
#ifndef FXQ_QUANT_STATS_IDENTITY_H
#define FXQ_QUANT_STATS_IDENTITY_H

#include "quant/stats/stats.h"

/* A graph, and what became of its values when a copy was simplified. */
typedef struct traced_graph {
    const fxq_graph *given, *simplified;
    /* By id in `given`: the node of `simplified` with the same value, if there is one. NULL if the
     * two are one graph. */
    fxq_node **twins;
} traced_graph;

/* Simplifies `copy`, which is a fresh clone of `given`, or NULL. */
traced_graph simplify_traced(arena *a, const fxq_graph *given, fxq_graph *copy);

/* Records the identities in statistics that were taken on `t->simplified`. */
void stats_identify(fxq_stats *stats, const traced_graph *t);

/* The statistics, keyed as if they had been taken on `t->simplified`. A value that they do not
 * describe counts as one that no sample reached. Refuses those of another model. The result lives
 * in the arena, and borrows from `stats`. NULL for NULL. */
const fxq_stats *stats_fitted(arena *a, const fxq_stats *stats, const traced_graph *t);

/* By node id: whether the node is what its origin gives, rather than a step on the way to that.
 * SOLE_RESULT if that origin gives nothing else of the same element type and rank. */
typedef enum result_kind { NO_RESULT, ONE_OF_SEVERAL, SOLE_RESULT } result_kind;
result_kind *results_of_origins(arena *a, const fxq_graph *g);

/* migrate.c. By id in `t->simplified`: the entries of statistics of format 1, which have no
 * identities. NULL if they are of another model. `kinds` is results_of_origins() of `t->given`. */
stats_entry **entries_by_origin(arena *a, const fxq_stats *stats, const traced_graph *t,
                                const result_kind *kinds);

#endif
