/* The graph and its edits. Nothing here recurses, and no edit costs more than the uses it moves. */
#ifndef FXQ_IR_GRAPH_H
#define FXQ_IR_GRAPH_H

#include "ir/constant.h"
#include "ir/names.h"
#include "ir/op/op.h"

/* Erased nodes count too. Callers may compare the names of inputs and outputs one by one. */
enum { MOST_GRAPH_NODES = 1 << 24, MOST_GRAPH_ENDS = 1 << 14 };

/* An argument slot, which is also a link in its value's list of uses. */
typedef struct use {
    fxq_node *value; /* NULL for an absent argument */
    fxq_node *user;
    struct use *next, **link;
} use;

/* What a sweep over the graph reads comes first, in one cache line. */
struct fxq_node {
    fxq_node *previous, *next;
    const fxq_op *op; /* NULL unless it is a call */
    use *args, *uses;
    fxq_tensor *results;
    size_t id; /* below graph->id_count; passes index their own arrays by it */
    fxq_node_kind kind : 8;
    bool erased;   /* it stays readable until the graph is freed */
    int arg_count; /* absent arguments included */

    uint64_t order; /* rises along the graph */
    const void *attrs;
    constant *constant;
    fxq_graph *graph;
    fxq_node *next_dead;   /* node_erase_dead()'s stack */
    fxq_node *replacement; /* what last took over its uses */
    const char *name, *target, *origin, *scope;
    void *user_data;
};

/* Where new nodes go, and what they are labelled with. */
typedef struct insertion_point {
    fxq_node *before; /* if it has been erased, the next node that has not */
    const char *origin, *scope;
} insertion_point;

typedef struct metadata_entry {
    const char *key, *value;
} metadata_entry;

struct fxq_graph {
    fxq_context *ctx;
    arena arena;
    arena node_arena; /* nodes alone, so that sweeps run through dense memory */
    dim_table dims;
    name_set names;
    name_set paths;
    fxq_node *first, *output;
    VEC(fxq_node *) inputs;
    VEC(const char *) output_names;
    VEC(unsigned) squeezed_axes;         /* by output, up to the last that has any */
    map inputs_by_name, outputs_by_name; /* to nodes; NULL where a name is free again */
    VEC(metadata_entry) metadata;
    map metadata_numbers; /* by key: the index in `metadata`, from 1 */
    size_t id_count;
    insertion_point insert;
    const char *next_name;      /* if set, the next node's name */
    const char *suggested_name; /* or else what its name is made from */
    bool ill_typed; /* the last call that was tried failed for its types, and not for misuse */
    /* A graph that is only compiled and run does not enter names and paths in the sets. It cannot
     * be searched or saved. */
    bool unindexed;
    uint64_t edits;   /* rises with every change */
    uint64_t op_bits; /* op_bit() of every call that it has had, so a pass can skip a sweep */
    unsigned traits;  /* of those calls */
    /* The elements of the constants that came from outside, which bound the work of folding. */
    int64_t given_elements, folding_work;
    const struct fxq_pass_options *rule_hooks; /* of the pipeline that is running; may be NULL */
    uint64_t source, edits_at_source;          /* see fxq_graph_add_source() */
};

/* A digest of what the graph was imported from. 0 if it was not, or has been edited since. */
static inline uint64_t graph_source(const fxq_graph *g) {
    return g->edits == g->edits_at_source ? g->source : 0;
}

/* `t` as a run returns it, if it is that output. */
static inline fxq_tensor squeezed_output(const fxq_graph *g, int output, fxq_tensor t) {
    const unsigned axes = (size_t)output < g->squeezed_axes.count ? g->squeezed_axes.at[output] : 0;
    fxq_tensor result = {t.dtype, .data = t.data};
    for (int axis = 0; axes && axis < t.rank; axis++)
        if (!(axes >> axis & 1) || t.shape[axis] != 1)
            result.shape[result.rank++] = t.shape[axis];
    return axes ? result : t;
}

static inline uint64_t op_bit(const fxq_op *op) {
    return (uint64_t)1 << ((uintptr_t)op * 0x9e3779b97f4a7c15U >> 58);
}

static inline bool graph_may_call(const fxq_graph *g, const fxq_op *op) {
    return g->op_bits & op_bit(op);
}

static inline fxq_node *node_next(const fxq_node *n) {
    fxq_node *next = n->next;
    while (next && next->erased)
        next = next->next;
    return next;
}

static inline fxq_node *node_previous(const fxq_node *n) {
    fxq_node *previous = n->previous;
    while (previous && previous->erased)
        previous = previous->previous;
    return previous;
}

/* Both survive the erasing of any node. */
#define EACH_NODE(n, g) for (fxq_node *n = (g)->first; (n); (n) = node_next(n))
#define EACH_NODE_REVERSED(n, g) for (fxq_node *n = (g)->output; (n); (n) = node_previous(n))
#define EACH_USE(u, n) for (use *u = (n)->uses; (u); (u) = (u)->next)

static inline fxq_node *arg(const fxq_node *n, int index) {
    return n->args[index].value;
}

static inline bool is_call(const fxq_node *n, const fxq_op *op) {
    return n && n->op == op;
}

static inline bool has_trait(const fxq_node *n, unsigned traits) {
    return n->op && n->op->traits & traits;
}

static inline bool is_tuple(const fxq_node *n) {
    return n->op && n->op->tuple_size;
}

static inline int node_result_count(const fxq_node *n) {
    return n->op ? op_result_count(n->op) : 1;
}

/* The value, if the node is a constant with data. */
static inline const fxq_tensor *constant_of(const fxq_node *n) {
    return n && n->results && n->results->data ? n->results : NULL;
}

/* The user, if there is exactly one use. */
static inline fxq_node *only_user(const fxq_node *n) {
    return n->uses && !n->uses->next ? n->uses->user : NULL;
}

/* True if the node is absent or a constant with data. */
bool is_absent_or_constant(const fxq_node *n);

/* fxq_graph_clone(), but `unindexed`, which takes half the time. */
fxq_graph *graph_clone_unindexed(const fxq_graph *g);

/* New nodes go before `n`, and inherit its origin. NULL means the end, and no origin. */
void graph_insert_before(fxq_graph *g, fxq_node *n);
void graph_insert_after(fxq_graph *g, fxq_node *n);
void graph_inherit_origin(fxq_graph *g, const fxq_node *n);

/* These give NULL if the context has an error, so a series needs one check. */
fxq_node *graph_call(fxq_graph *g, const fxq_op *op, const void *attrs, fxq_node *const *args,
                     int count);
/* For a call that is read or copied. An OP_UNREGISTERED one, whose types cannot be inferred, takes
 * the `declared` ones. */
fxq_node *graph_call_declared(fxq_graph *g, const fxq_op *op, const void *attrs,
                              fxq_node *const *args, int count, const fxq_tensor *declared);
/* A copy of `model`, on arguments of the same types, so there is nothing to check or infer. */
fxq_node *graph_copy_call(fxq_graph *g, const fxq_node *model, fxq_node *const *args);
/* Takes over the reference, even when it fails. */
fxq_node *graph_constant(fxq_graph *g, const char *path, constant *value);
fxq_node *graph_scalar(fxq_graph *g, const char *path, fxq_dtype dtype, double value);
fxq_node *graph_getitem(fxq_graph *g, fxq_node *tuple, int index);

/* NULL attrs are the defaults. */
#define CALL(g, op, attrs, ...)                                      \
    graph_call((g), (op), (attrs), (fxq_node *const[]){__VA_ARGS__}, \
               (int)(sizeof((fxq_node *const[]){__VA_ARGS__}) / sizeof(fxq_node *)))

/* Both set an error that names the node. `place` is the node that is to read the value. */
bool check_member(const fxq_graph *g, const fxq_node *n);
bool check_value(const fxq_graph *g, const fxq_node *value, const fxq_node *place,
                 bool wants_tuple);

/* Edits cannot fail. The caller sees to it that types agree and definitions come first. */
void use_set(use *u, fxq_node *value);
/* Leaves the uses by `to` itself alone. */
void node_replace_uses(fxq_node *from, fxq_node *to);
/* For a node that nothing uses. */
void node_erase(fxq_node *n);
/* Erases the node if nothing uses it, then whatever only it used. Inputs stay, and so do checks
 * and calls that define sizes. */
void node_erase_dead(fxq_node *n);
/* Both of the above. Does nothing, and is false, if `to` is NULL. */
bool node_replace(fxq_node *from, fxq_node *to);
/* Leaves a constant with its type alone. Such a graph can no longer be printed or cloned. */
void node_drop_data(fxq_node *n);
/* Gives a constant the path of one that has been erased. */
void node_inherit_path(fxq_node *n, const fxq_node *erased);

/* Names the node in the context's error. */
void blame(fxq_context *ctx, const fxq_node *n);

/* Describes the node as a call. `in` has room for its arguments. */
op_call node_call(const fxq_node *n, const fxq_tensor **in, fxq_tensor *out);
/* Infers the results from the arguments as they are now. */
bool node_infer(const fxq_node *n, fxq_tensor *out);

#endif
