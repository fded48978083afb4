/* What compiling does with a backend: the registry, the choice of kernels, and regions.
 *
 * The graph is not cut up into regions. A region is a run of consecutive nodes, so binding gives
 * its inner values their sizes as it does any others. */
#ifndef FXQ_LOWER_BACKENDS_BACKENDS_H
#define FXQ_LOWER_BACKENDS_BACKENDS_H

#include "base/text/text.h"
#include "exec/program.h"
#include "pass/rules.h"

#include <fxq/backend.h>
#include <fxq/pass.h>

typedef struct registered_converter {
    fxq_converter_def def;
    const fxq_op *op;       /* of the root */
    const pattern *pattern; /* NULL if it takes one node of the op */
} registered_converter;

typedef fxq_status pass_runner(fxq_graph *g, const char *pipeline, const fxq_pass_options *options);

typedef struct registered_backend {
    fxq_backend_def def;
    VEC(const registered_converter *) converters;
    size_t builtin_count;                      /* of the converters, which start with these */
    const struct registered_backend *fallback; /* whose kernels get the nodes that it leaves */
    bool has_callers_code;                     /* which may look up nodes and constants by name */
    /* fxq_run_passes() for a caller's backend, which may name any pass. The built-in ones have
     * their own, so that a program which only runs models links no quantizer. */
    pass_runner *run_passes;
} registered_backend;

/* The nodes that one call of a converter takes. A tuple's `getitem` users are among them. */
typedef struct claim {
    const registered_converter *converter;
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
    const registered_backend *backend;
    const struct fxq_kernel_set *isa; /* once it is part of a program */
    region *regions;
    /* By node id. */
    const claim **claims;
    int *region_of;
    const char **reasons;
    fxq_value **values;        /* filled in by described_value() */
    size_t first_unoffered_id; /* see hand_back_leftovers() */
} partition;

/* What a fxq_layer's `internal` points to. */
typedef struct layer_scope {
    fxq_context *ctx;
    partition *partition; /* read-only once it is part of a program, which threads share */
    const claim *claim;
    const op_call *call; /* the root's, when a kernel is being chosen */
    /* These two are set only while a network is built. */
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

/* A NULL name means the default. An unknown one is an error. */
const registered_backend *backend_find(fxq_context *ctx, const char *name);

/* builtin.c */

/* The places of the first two backends in every context's registry. */
enum { REFERENCE_BACKEND, CPU_BACKEND };

void register_builtin_backends(fxq_context *ctx);
fxq_status register_backend(fxq_context *ctx, const fxq_backend_def *def, pass_runner *run_passes);

/* form.c */

/* Checks `form` and the members after it, and fills in their defaults. */
bool read_form(fxq_context *ctx, fxq_backend_def *def);
/* Adds the pipeline that prepares a graph for the backend. */
void add_backend_passes(text *pipeline, const registered_backend *b);
/* Gives the pipeline's last pass the option `keep`, with the ops of the converters from `first` on.
 */
void add_kept_ops(text *pipeline, const registered_backend *b, size_t first);
/* NULL if the call is in the form that the backend asked for. */
const char *why_not_in_form(const fxq_backend_def *def, const fxq_node *n);

/* leftovers.c */

/* Rewrites the layers that the backend leaves into forms that cpu runs fast. The new nodes are not
 * offered to it. */
void hand_back_leftovers(partition *p);

/* layer.c */

/* Made on first use, with free sizes. NULL if memory runs out. */
fxq_value *described_value(partition *p, const fxq_node *n);
fxq_layer layer_of(const layer_scope *scope, fxq_network *network);
/* Why the claim's converter does not support its nodes, or NULL if it does. */
const char *ask_converter(const layer_scope *scope);
/* A window's lists get an item for each spatial axis of a result of that rank. */
fxq_literal filled_literal(const fxq_op *op, const field *f, const void *attrs, int rank);

/* claims.c */

/* Fills in `claims` for the nodes that the backend would convert, and `reasons` for the rest. */
void find_claims(partition *p);

/* kernels.c */

/* Gives the step the first kernel that supports it, from the backend or else from its fallbacks. */
void choose_kernel(partition *p, fxq_program *program, step *s);
bool has_own_kernel(partition *p, const fxq_node *n);
/* Clears the reasons of the nodes that the backend's own kernels take. */
void note_own_kernels(partition *p);

/* regions.c */

/* Reorders the graph, which it only borrows, so that each region's nodes are consecutive. */
partition *partition_new(fxq_graph *g, const registered_backend *b, int min_region_size);
void partition_free(void *owned);

/* networks.c */

delegate delegate_of(partition *p, const struct fxq_kernel_set *isa);

#endif
