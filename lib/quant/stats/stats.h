/* The statistics of a model's values, kept apart from its graph. */
#ifndef FXQ_QUANT_STATS_H
#define FXQ_QUANT_STATS_H

#include "ir/graph.h"
#include "quant/stats/tensor_stats.h"

typedef struct stats_entry {
    const char *key; /* its value_key() in the graph that was run */
    tensor_stats seen;
    uint64_t identity; /* of the tensor in the source model; see identity.c */
} stats_entry;

/* Samples `first` up to `end` of a data set that has `total`. */
typedef struct shard {
    int64_t first, end, total;
    uint64_t digest; /* of their bytes */
} shard;

/* Merging compares every pair of shards, so their number is limited. */
enum { MOST_SHARDS = 1 << 14 };

struct fxq_stats {
    arena arena;
    uint64_t weights, structure; /* digests; a graph that matches both can use the keys unchanged */
    uint64_t source;             /* the model's identity; 0 if they come from a file of format 1 */
    VEC(shard) shards;           /* sorted */
    VEC(stats_entry) entries;    /* in the graph's order */
};

fxq_stats *stats_new(fxq_context *ctx);

/* A digest of the float constants of the model as it was given, whatever their names, order and
 * layout. */
uint64_t weights_digest(const fxq_graph *g);
/* A digest of the ops, literals and constants of the graph that was run. Observers and layers'
 * biases, which change after calibration, do not count. */
uint64_t structure_digest(const fxq_graph *g);
/* Whether the statistics hold that graph's digest. */
bool has_structure_of(const fxq_stats *stats, const fxq_graph *g);
/* Refuses statistics that were taken on any other graph, and warns of missing shards. */
bool stats_check_for(const fxq_stats *stats, const fxq_graph *simplified);
void stats_warn_of_gaps(fxq_context *ctx, const fxq_stats *stats);

/* Whether it is a float value that depends on the inputs, and no observer. */
bool is_activation_value(const fxq_node *n);

/* Names values by op and origin, which observers, quantize nodes and new names do not disturb.
 * Start one as `key_maker k = {arena}`, and give it every activation in the graph's order. */
typedef struct key_maker {
    arena *arena;
    map repeats;
} key_maker;

const char *value_key(key_maker *k, const fxq_node *n);

/* By node id: the entry with each node's key. */
stats_entry **entries_by_key(arena *a, const fxq_stats *stats, const fxq_graph *g);

/* Statistics by node name, so that it also serves copies of the graph. */
typedef struct stats_view {
    arena *arena;
    int64_t samples;
    map by_name;
} stats_view;

/* `stats` may be NULL, and must outlive the view. */
stats_view stats_view_of(arena *a, const fxq_stats *stats, const fxq_graph *g);
/* Looks through observers. NULL if there is nothing. */
const tensor_stats *stats_of(const stats_view *view, const fxq_node *n);
void stats_assign(stats_view *view, const fxq_node *n, const tensor_stats *seen);

static inline fxq_node *through_observers(const fxq_node *n) {
    while (n && is_observer_op(n->op))
        n = arg(n, 0);
    return (fxq_node *)n;
}

/* What the user knows the node as: its origin, or else its name. */
static inline const char *node_label(const fxq_node *n) {
    return !n->op ? n->target : *n->origin ? n->origin : n->name;
}

#endif
