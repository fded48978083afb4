/* A graph's types at given input sizes. The graph is only read, so threads may share it. */
#ifndef FXQ_IR_BIND_H
#define FXQ_IR_BIND_H

#include "ir/graph.h"

typedef struct binding {
    const fxq_graph *graph;
    arena *arena;
    dim_table no_symbols;
    int64_t *dim_values;
    /* By node id. `out` is set for every value, and for a getitem points into its tuple. The rest
     * is set for the other calls. */
    op_call *calls;
} binding;

/* `b` must not move afterwards. Errors go to the arena's context. */
bool binding_init(binding *b, arena *a, const fxq_graph *g);

/* Checks the inputs and infers every node, in one sweep that allocates nothing. Clears the data
 * pointers of all but the constants. */
bool binding_update(binding *b, const fxq_tensor *inputs);

/* Checks a caller's inputs for their number, and for having data. */
bool check_inputs(fxq_context *ctx, const fxq_graph *g, const fxq_tensor *inputs, int count);

static inline fxq_tensor *bound(const binding *b, const fxq_node *n) {
    return b->calls[n->id].out;
}

#endif
