/* Backends that a caller registers. The graph is not cut up for them: a region is a run of
 * consecutive nodes, so binding gives its inner values their sizes as it does any others. */
#ifndef FXQ_LOWER_OUTSIDE_OUTSIDE_H
#define FXQ_LOWER_OUTSIDE_OUTSIDE_H

#include "exec/program.h"
#include "pass/rules.h"

#include <fxq/backend.h>

typedef struct outside_converter {
    fxq_converter_def def;
    const fxq_op *op;       /* of the root */
    const pattern *pattern; /* NULL if it takes one node of the op */
} outside_converter;

typedef struct outside_backend {
    fxq_backend_def def;
    VEC(const outside_converter *) converters;
} outside_backend;

/* The nodes that one call of a converter takes. A tuple's `getitem` users are among them. */
typedef struct claim {
    const outside_converter *converter;
    const fxq_node *root;
    fxq_node **variables; /* of the pattern */
    VEC(const fxq_node *) nodes;
} claim;

typedef struct region {
    VEC(const claim *) claims; /* in the graph's order */
} region;

typedef struct partition {
    fxq_partition shown;
    arena arena;
    fxq_graph *graph;
    const outside_backend *backend;
    const struct kernel_set *isa; /* once it is part of a program */
    region *regions;
    /* By node id. */
    const claim **claims;
    int *region_of;
    const char **reasons;
    fxq_value *values; /* what each network copies */
} partition;

/* What a fxq_layer's `internal` points to. */
typedef struct layer_scope {
    fxq_context *ctx;
    const partition *partition;
    const claim *claim;
    /* NULL in a support test. */
    const binding *binding;
    fxq_value *const *visible; /* by node id */
} layer_scope;

static inline bool is_in_claim(const claim *c, const fxq_node *n) {
    for (size_t i = 0; i < c->nodes.count; i++)
        if (c->nodes.at[i] == n)
            return true;
    return false;
}

/* Whether other layers can read the node's value. */
static inline bool is_claim_result(const claim *c, const fxq_node *n) {
    return n == c->root || (n->op == &op_getitem && arg(n, 0) == c->root);
}

/* registry.c */

/* NULL, and no error, if none has that name. */
const outside_backend *outside_backend_find(const fxq_context *ctx, const char *name);

/* layer.c */

void describe_values(partition *p);
fxq_layer layer_of(const layer_scope *scope, fxq_network *network);

/* claims.c */

void find_claims(partition *p);

/* regions.c */

/* Reorders the graph, which it only borrows, so that each region's nodes are consecutive. */
partition *partition_new(fxq_graph *g, const outside_backend *b, int min_region_size);
void partition_free(void *owned);

/* networks.c */

delegate delegate_of(partition *p, const struct kernel_set *isa);

#endif
