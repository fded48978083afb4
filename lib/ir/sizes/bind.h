/* A graph's types at given input sizes. The graph is only read, so threads may share it. */
#ifndef FXQ_IR_SIZES_BIND_H
#define FXQ_IR_SIZES_BIND_H

#include "ir/sizes/needs.h"

typedef struct binding {
    const fxq_graph *graph;
    arena *arena;
    dim_table no_symbols;
    int64_t *dim_values;
    int64_t *given;                /* those of them that come from the inputs or from data */
    VEC(const fxq_node *) readers; /* the calls that define sizes, each of which ends a stage */
    bool has_loops;
    needs needs;
    bool has_clash;      /* the inputs give a symbol two values: see settle_clash() */
    bool ignores_checks; /* for a binding that is only looked at; set it after binding_init() */
    bool *skipped;       /* by node id: only a branch that is not taken needs it */
    /* By node id. `out` is set for every value, and for a getitem points into its tuple. The rest
     * is set for the other calls. */
    op_call *calls;
    atomic_bool *lost_nan; /* shared by the calls */
    bool allows_nan;       /* to be quantized */
} binding;

/* `b` must not move afterwards. Errors go to the arena's context. */
bool binding_init(binding *b, arena *a, const fxq_graph *g);

/* Checks the inputs and infers the first stage, which in most graphs is every node, in one sweep
 * that allocates nothing. Later calls are left empty. Clears the data pointers of all but the
 * constants. */
bool binding_update(binding *b, const fxq_tensor *inputs);
/* Takes the values that a call defines from its argument. True if they have changed, so that the
 * later stages must be inferred anew. */
bool binding_read(binding *b, const fxq_node *n);
/* Unsets the sizes that later calls define. */
void binding_forget_after(binding *b, const fxq_node *n);
/* Infers the stage that follows that call. */
bool binding_advance(binding *b, const fxq_node *after);

/* The parts of those, for a caller that infers only some calls again: checking the inputs and
 * taking their sizes, evaluating the expressions, and inferring one call. */
bool binding_take_inputs(binding *b, const fxq_tensor *inputs);
bool binding_evaluate(binding *b);
bool binding_infer(const binding *b, const fxq_node *n);

/* After a call has run: fails if it quantized NaN, and names an input that holds one. */
bool binding_check_nan(const binding *b);

/* Checks a caller's inputs for their number, and for having data. */
bool check_inputs(fxq_context *ctx, const fxq_graph *g, const fxq_tensor *inputs, int count);

static inline fxq_tensor *bound(const binding *b, const fxq_node *n) {
    return b->calls[n->id].out;
}

#endif
