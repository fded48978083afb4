/* The pass manager. docs/rewriting.md lists the built-in passes. */
#ifndef FXQ_PASS_H
#define FXQ_PASS_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

/* Borrowed for the length of a hook. */
typedef struct fxq_pass_event {
    size_t size;
    const char *name;
    int index;        /* how many passes ran before it */
    bool is_pipeline; /* its passes have events of their own, between its two */
    bool changed;     /* after the pass: whether it edited the graph */
    fxq_graph *graph;
} fxq_pass_event;

/* A rule's match, borrowed for the length of a hook, which may read the graph but not change it. */
typedef struct fxq_rule_event {
    size_t size;
    const char *name;
    const fxq_graph *graph;
    const fxq_node *root;  /* the node that the pattern's outermost call matched */
    const fxq_node *value; /* what has replaced the root; NULL before the rewrite */
} fxq_rule_event;

typedef struct fxq_pass_options {
    size_t size;
    bool verify_each; /* run the verifier after every pass */
    void *user;
    /* A hook stops the run by setting the context's error. */
    void (*before)(void *user, const fxq_pass_event *event);
    void (*after)(void *user, const fxq_pass_event *event);
    /* For each rule that a pass applies: when it has matched, and then unless it declines. */
    void (*before_rule)(void *user, const fxq_rule_event *event);
    void (*after_rule)(void *user, const fxq_rule_event *event);
} fxq_pass_options;

/* Runs a pipeline, such as "simplify, prepare(target=fbgemm), repeat(cse, acme-fuse)". `repeat`
 * runs its passes until they change nothing.
 *
 * Nothing runs if a name, an option or the order is wrong. After any other error, whose message
 * names the pass, the graph is valid but may be partly rewritten. */
FXQ_API fxq_status fxq_run_passes(fxq_graph *graph, const char *pipeline,
                                  const fxq_pass_options *options);

typedef struct fxq_pass_args fxq_pass_args;

/* The option's value, until the pass returns, or NULL if it was not given. One given without a
 * value is "true". */
FXQ_API const char *fxq_pass_arg(const fxq_pass_args *args, const char *option);

/* The three lists are of names, separated by commas. */
typedef struct fxq_pass_def {
    size_t size;
    const char *name; /* letters, digits, "_", "-" and "." */
    const char *summary;
    /* Give one of these two. `run` reports a failure through the graph's context. A pipeline hands
     * the options that it is given to those of its passes that take them. */
    void (*run)(void *user, fxq_graph *graph, const fxq_pass_args *args);
    const char *pipeline;
    void *user;
    const char *options;
    /* Passes that it must follow, and precede, whenever they are in the same run. */
    const char *after, *before;
} fxq_pass_def;

/* Copies the definition, for the graphs of this context. */
FXQ_API fxq_status fxq_register_pass(fxq_context *ctx, const fxq_pass_def *def);

/* The built-in passes and then the registered ones. Both give NULL past the last. */
FXQ_API const char *fxq_pass_name(fxq_context *ctx, int index);
FXQ_API const char *fxq_pass_summary(fxq_context *ctx, int index);

FXQ_END_DECLS
#endif
