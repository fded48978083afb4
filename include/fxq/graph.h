/* Building and reading graphs.
 *
 * A graph is an ordered list of nodes, and a node is its value. Creating a node infers its type, so
 * every graph is typed. Nodes, and all that is read from them, are borrowed from the graph. The
 * functions that read need a handle that is not NULL. */
#ifndef FXQ_GRAPH_H
#define FXQ_GRAPH_H

#include <fxq/tensor.h>
#include <stdbool.h>

FXQ_BEGIN_DECLS

typedef struct fxq_graph fxq_graph;
typedef struct fxq_node fxq_node;

typedef enum fxq_node_kind {
    FXQ_PLACEHOLDER,   /* an input */
    FXQ_GET_ATTR,      /* a named constant */
    FXQ_CALL_FUNCTION, /* an op applied to earlier nodes */
    FXQ_OUTPUT,        /* the last node; its arguments are the results */
} fxq_node_kind;

/* These four give a graph for fxq_graph_free(). */
FXQ_API fxq_graph *fxq_graph_new(fxq_context *ctx);
/* A copy shares the constants' memory, and either graph may be freed first. */
FXQ_API fxq_graph *fxq_graph_clone(const fxq_graph *graph);
/* A copy that belongs to `ctx`, so that another thread can work on it. The call uses both contexts.
 * The graph's own must outlive the copy, and its `release` may be called from the copy's thread. */
FXQ_API fxq_graph *fxq_graph_clone_into(fxq_context *ctx, const fxq_graph *graph);

typedef struct fxq_input_shape {
    const char *name;
    int rank;
    fxq_dim shape[FXQ_MAX_RANK]; /* -1 leaves a size as it is */
} fxq_input_shape;

/* A copy in which free dimensions of these inputs are fixed, wherever else they appear too. */
FXQ_API fxq_graph *fxq_graph_clone_pinned(const fxq_graph *graph, const fxq_input_shape *shapes,
                                          int count);
FXQ_API void fxq_graph_free(fxq_graph *graph);
/* Borrowed. */
FXQ_API fxq_context *fxq_graph_context(const fxq_graph *graph);
/* Checks order, use lists and types. */
FXQ_API fxq_status fxq_graph_verify(const fxq_graph *graph);

/* Dimensions. A size that is not constant is a handle of an expression over free dimensions, such
 * as `tokens + 1`. Compute with fxq_dim_apply(), never with C's operators: a handle that they have
 * changed is refused. Only == and != work, since equal expressions of one graph, or of a graph and
 * its clones, have equal handles. Another graph needs handles of its own, from fxq_dim_symbol(). A
 * free size that no input gives a value is an error when the graph runs. */

typedef enum fxq_dim_op {
    FXQ_DIM_ADD,
    FXQ_DIM_SUB,
    FXQ_DIM_MUL,
    FXQ_DIM_FLOOR_DIV,
    FXQ_DIM_MIN,
    FXQ_DIM_MAX,
    FXQ_DIM_BROADCAST, /* b where a is 1, else a */
} fxq_dim_op;

FXQ_API bool fxq_dim_is_constant(fxq_dim dim);
/* The free dimension of that name. NULL makes a new one. One whose name starts with '$' may be
 * negative, which suits a value that a call of `read_sizes` takes from data. */
FXQ_API fxq_dim fxq_dim_symbol(fxq_graph *graph, const char *name);
FXQ_API fxq_dim fxq_dim_apply(fxq_graph *graph, fxq_dim_op op, fxq_dim a, fxq_dim b);

/* Literal arguments of a call. docs/ops.md lists those of each op. */

typedef enum fxq_literal_kind {
    FXQ_LITERAL_INT,   /* ints[0] */
    FXQ_LITERAL_INTS,  /* the first `count` of ints */
    FXQ_LITERAL_FLOAT, /* real, which is kept as an f32 */
    FXQ_LITERAL_WORD,  /* word: a choice, a dtype's name, "true" or "false" */
} fxq_literal_kind;

typedef struct fxq_literal {
    const char *name;
    fxq_literal_kind kind;
    int count;
    fxq_dim ints[FXQ_MAX_RANK];
    double real;
    const char *word;
} fxq_literal;

/* Building. New nodes go before the output node, unless edit.h has moved the insertion point. */

/* `type->data` is ignored. Inputs are numbered in graph order. */
FXQ_API fxq_node *fxq_add_input(fxq_graph *graph, const char *name, const fxq_tensor *type);
/* Copies the elements. The dotted `path` is made unique if it is taken. */
FXQ_API fxq_node *fxq_add_constant(fxq_graph *graph, const char *path, const fxq_tensor *value);
/* The same without a copy: sets `elements` to the constant's own memory, all of which the caller
 * must fill before any other use of the graph. `type->data` is ignored. */
FXQ_API fxq_node *fxq_add_blank_constant(fxq_graph *graph, const char *path, const fxq_tensor *type,
                                         void **elements);
/* Optional arguments may be NULL or left off the end. Literals not given take their defaults. */
FXQ_API fxq_node *fxq_add_call(fxq_graph *graph, const char *op, fxq_node *const *args,
                               int arg_count, const fxq_literal *literals, int literal_count);
FXQ_API fxq_status fxq_add_output(fxq_graph *graph, const char *name, fxq_node *value);
/* A value has one rank, but an output need not. `axes` has a bit for each axis that fxq_run() drops
 * from that output whenever its size is 1, as `squeeze` does in other frameworks. */
FXQ_API fxq_status fxq_graph_set_squeezed_axes(fxq_graph *graph, int output, unsigned axes);

/* Where the nodes made from now on come from: their name in the source model, and the dotted path
 * of their module. Rewrites pass both on, and errors quote the first. Each is cut at 4096 bytes. */
FXQ_API void fxq_graph_set_origin(fxq_graph *graph, const char *origin, const char *scope);
/* For an importer: says that the graph, as it is now, was made from these bytes and any given
 * before. Until it is edited, statistics then know the model by them and its tensors by their
 * origins, so they still fit when the importer changes. Only a digest is kept. */
FXQ_API void fxq_graph_add_source(fxq_graph *graph, const void *bytes, size_t size);

/* If the node's value is known already, adds a constant with that value or, where it depends on
 * free dimensions alone, a call of `dims`. Returns the new node, or else the one given. */
FXQ_API fxq_node *fxq_node_fold(fxq_node *node);

/* Text that travels with the model, such as ONNX's class names. Copies, rewrites and every file
 * format keep it. Setting a key again replaces its value. */
FXQ_API fxq_status fxq_graph_set_metadata(fxq_graph *graph, const char *key, const char *value);
/* Both are in the order in which the keys were first set, and give NULL past the last. */
FXQ_API const char *fxq_graph_metadata_key(const fxq_graph *graph, int index);
FXQ_API const char *fxq_graph_metadata_value(const fxq_graph *graph, int index);

/* Reading. */

FXQ_API int fxq_graph_input_count(const fxq_graph *graph);
FXQ_API fxq_node *fxq_graph_input(const fxq_graph *graph, int index);
FXQ_API int fxq_graph_output_count(const fxq_graph *graph);
FXQ_API fxq_node *fxq_graph_output(const fxq_graph *graph, int index);
FXQ_API const char *fxq_graph_output_name(const fxq_graph *graph, int index);
FXQ_API unsigned fxq_graph_squeezed_axes(const fxq_graph *graph, int output);

FXQ_API fxq_node *fxq_graph_first(const fxq_graph *graph);
/* The output node. */
FXQ_API fxq_node *fxq_graph_last(const fxq_graph *graph);
/* NULL past either end. */
FXQ_API fxq_node *fxq_node_next(const fxq_node *node);
FXQ_API fxq_node *fxq_node_previous(const fxq_node *node);

/* NULL, and no error, if no node has that name. */
FXQ_API fxq_node *fxq_graph_find(const fxq_graph *graph, const char *name);
/* The constant at a dotted path. A miss is an error that names the part that is missing. */
FXQ_API fxq_node *fxq_graph_attr(const fxq_graph *graph, const char *path);
/* An identifier made from `prefix` that is no constant's path. */
FXQ_API const char *fxq_graph_fresh_attr_name(fxq_graph *graph, const char *prefix);

FXQ_API fxq_node_kind fxq_node_get_kind(const fxq_node *node);
/* "placeholder", "get_attr", "call_function" or "output". */
FXQ_API const char *fxq_node_kind_name(fxq_node_kind kind);
/* Ids are never reused within a graph, and are below the limit, so they can index an array. */
FXQ_API size_t fxq_graph_id_limit(const fxq_graph *graph);
FXQ_API size_t fxq_node_id(const fxq_node *node);
/* An identifier, unique in the graph. */
FXQ_API const char *fxq_node_name(const fxq_node *node);
/* The input's name, the constant's path or the op's name. */
FXQ_API const char *fxq_node_target(const fxq_node *node);
/* Whether it is a call of that op. False for NULL, as an absent argument is. */
FXQ_API bool fxq_node_is_call(const fxq_node *node, const char *op);
/* Empty if they are not known. */
FXQ_API const char *fxq_node_origin(const fxq_node *node);
FXQ_API const char *fxq_node_scope(const fxq_node *node);

/* The node's type, with `data` set for a constant. NULL for a tuple and for the output node. */
FXQ_API const fxq_tensor *fxq_node_tensor(const fxq_node *node);
/* A tuple's tensors, and NULL past the last. */
FXQ_API const fxq_tensor *fxq_node_item(const fxq_node *node, int index);

FXQ_API int fxq_node_arg_count(const fxq_node *node);
/* NULL for an optional argument that is absent. */
FXQ_API fxq_node *fxq_node_arg(const fxq_node *node, int index);
/* Gives the number of nodes that use it. If `users` has room for them all, it gets them in graph
 * order. */
FXQ_API int fxq_node_users(const fxq_node *node, fxq_node **users, int capacity);
/* Steps through the literals that differ from their defaults; false past the last. */
FXQ_API bool fxq_node_literal(const fxq_node *node, int index, fxq_literal *literal);
/* Finds a literal by name, whether it is at its default or not. */
FXQ_API bool fxq_node_find_literal(const fxq_node *node, const char *name, fxq_literal *literal);

FXQ_END_DECLS
#endif
