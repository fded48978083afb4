/* Changing a graph. Misuse is an error that names the node, and leaves the graph as it was.
 *
 * An erased node stays readable until the graph is freed, and fxq_node_next() and
 * fxq_node_previous() go on from it, so a loop over the graph may edit as it goes. */
#ifndef FXQ_EDIT_H
#define FXQ_EDIT_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

/* New nodes go there, in the order in which they are made, and inherit that node's origin. Before
 * NULL is the end of the graph, where they go at first; after NULL is an error. */
FXQ_API fxq_status fxq_graph_insert_before(fxq_graph *graph, fxq_node *node);
FXQ_API fxq_status fxq_graph_insert_after(fxq_graph *graph, fxq_node *node);

/* The next node is named from this rather than from its target, cleaned and made unique. */
FXQ_API void fxq_graph_suggest_name(fxq_graph *graph, const char *name);

/* The node's own type must not change, unless it is the output node. */
FXQ_API fxq_status fxq_node_set_arg(fxq_node *node, int index, fxq_node *value);

/* Makes the users of `node` read `value`, which has the same type and comes before them. `value`
 * itself keeps its arguments. If `filter` is not NULL, only the users that it accepts change. */
FXQ_API fxq_status fxq_node_replace_uses(fxq_node *node, fxq_node *value,
                                         bool (*filter)(void *user, const fxq_node *reader),
                                         void *user);

/* Refused while anything uses the node. Its arguments stay. */
FXQ_API fxq_status fxq_node_erase(fxq_node *node);

/* A new graph, for fxq_graph_free(), that computes `outputs`. Its inputs are `inputs`, and any of
 * the old graph's inputs that it still needs, in graph order. Both are named after their nodes. */
FXQ_API fxq_graph *fxq_graph_extract(const fxq_graph *graph, fxq_node *const *inputs,
                                     int input_count, fxq_node *const *outputs, int output_count);

/* For the caller's own use, and never freed. Clones and extracts copy the pointer; rewrites do not
 * pass it on. */
FXQ_API void fxq_node_set_data(fxq_node *node, void *data);
FXQ_API void *fxq_node_data(const fxq_node *node);

FXQ_END_DECLS
#endif
