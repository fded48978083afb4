/* Loops in the flat graph. The nodes between a `loop` and its `repeat` are the *body*, which runs
 * once for each *trip*:
 *
 *     %trip = loop(%start, most=n)                    the trip's number; fills slot 0
 *     %sum = loop_value(%trip, slot=0, shape=[4])
 *     %next = add(%sum, %x)
 *     %trips = repeat(%trip, none, %next, %sum)       refills slot 0, and appends to slot 1
 *     %all = loop_value(%trips, slot=1, shape=[n, 4])
 *
 * Values pass from trip to trip, and out of the loop, only through *slots*. So the graph has no
 * cycle, and a rewrite sees a body as it sees any other nodes. A node in the body that depends on
 * no trip is an ordinary value, which anything later may read. */
#ifndef FXQ_IR_LOOPS_H
#define FXQ_IR_LOOPS_H

#include "ir/graph.h"

/* Defined beside the other ops. */
extern const fxq_op op_loop, op_loop_value, op_repeat;

typedef struct loop_attrs {
    fxq_dim most; /* trips; negative for no limit */
    fxq_dim when; /* there is no trip if this is zero */
} loop_attrs;

typedef struct loop_value_attrs {
    int64_t slot;
    int dtype;
    int_list shape;
} loop_value_attrs;

/* The arguments of `repeat`. */
enum { REPEAT_LOOP, REPEAT_CONDITION, REPEAT_FIRST_SLOT };

static inline bool is_loop_op(const fxq_op *op) {
    return op == &op_loop || op == &op_loop_value || op == &op_repeat;
}

/* Whether no node may be moved across it. */
static inline bool is_barrier(const fxq_node *n) {
    return has_trait(n, OP_DEFINES_SIZES) || n->op == &op_loop || n->op == &op_repeat;
}

/* The slots that have a first value, and so pass from trip to trip. The later ones collect. */
static inline int carried_count(const fxq_node *loop) {
    return arg(loop, 0) ? loop->arg_count : 0;
}

/* The `repeat` of a `loop`. NULL if it has none, or is another node. */
const fxq_node *loop_end(const fxq_node *n);

/* What the node adds to the number of loops around the nodes after it. */
static inline int loops_opened(const fxq_node *n) {
    return (loop_end(n) != NULL) - (n->op == &op_repeat);
}

/* Whether these sizes leave a `loop` without a trip. */
bool makes_no_trip(const fxq_node *loop, const int64_t *dim_values);
/* Whether data decides the number of some loop's trips. */
bool has_conditional_loop(const fxq_graph *g);
/* By node id: how often it runs at these sizes. A loop whose trips only a run can count has one. */
const int64_t *count_trips(arena *a, const fxq_graph *g, const int64_t *dim_values);

/* Checks that loops nest, and that values leave them only through slots. */
bool check_loops(fxq_context *ctx, const fxq_graph *g);

#endif
