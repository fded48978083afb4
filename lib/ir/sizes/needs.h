/* Which nodes the wanted ones depend on: through arguments, and through sizes that calls define. */
#ifndef FXQ_IR_SIZES_NEEDS_H
#define FXQ_IR_SIZES_NEEDS_H

#include "ir/graph.h"

typedef struct needs {
    const fxq_graph *graph;
    bool *nodes; /* by id */
    /* By expression. The last two may be NULL. */
    bool *sizes;
    const bool *given;         /* symbols that need no call to define them */
    const int64_t *dim_values; /* a choice whose index is among them needs only one argument */
    bool only_certain;         /* any other choice needs none, and not all */
} needs;

bool needs_init(needs *wanted, arena *a, const fxq_graph *g);
/* For a sweep from the last node back. If the node is needed, marks what it needs and is true. */
bool needs_visit(const needs *wanted, const fxq_node *n);
/* That sweep, for the graph's outputs and checks. It stops at `before`, which may be NULL. */
void needs_of_outputs(const needs *wanted, const fxq_node *before);

/* Erases the calls that define sizes which no output depends on. */
void erase_unread_sizes(fxq_graph *g);

#endif
