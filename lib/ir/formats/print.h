/* Writing the text form. */
#ifndef FXQ_IR_FORMATS_PRINT_H
#define FXQ_IR_FORMATS_PRINT_H

#include "ir/graph.h"

enum {
    TEXT_VERSION = 2, /* which added metadata and `squeeze`; a graph with neither is version 1 */
    /* Beside the public flags: a constant is "@OFFSET", its place in a .fxq file's data. */
    PRINT_OFFSETS = 1 << 16,
};

void graph_print(text *out, const fxq_graph *g, unsigned flags);

/* The room that a constant takes in a .fxq file. They are stored in graph order. */
size_t stored_bytes(const fxq_tensor *t);

/* Sets an error if any constant was read from a summary. */
bool graph_check_weights(const fxq_graph *g);
/* The same, and also if the graph calls a custom op that is not registered. */
bool graph_check_runnable(const fxq_graph *g);

/* As in "f32[n, 3]", or for a tuple "(f32[n], s64[n])". */
void node_print_type(text *out, const fxq_node *n);

#endif
