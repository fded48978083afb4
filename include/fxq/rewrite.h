/* Rewriting with rules. docs/rewriting.md describes their language. */
#ifndef FXQ_REWRITE_H
#define FXQ_REWRITE_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

typedef struct fxq_rules fxq_rules;
/* Borrowed for the length of a callback. */
typedef struct fxq_match fxq_match;

FXQ_API fxq_node *fxq_match_root(const fxq_match *m);
/* NULL for an optional variable that is absent, or a name that the pattern lacks. */
FXQ_API fxq_node *fxq_match_value(const fxq_match *m, const char *variable);
/* The `user` of the rule, or of its guard. */
FXQ_API void *fxq_match_user(const fxq_match *m);

/* A replacement that is ill-typed, or whose type is not the root's, is an error. With this flag the
 * rule just does not fire there, as one such as "reshape(x)" to "x" needs. A file writes "->?". */
enum { FXQ_RULE_IF_TYPES_FIT = 1 << 0 };

typedef struct fxq_rule_def {
    size_t size;
    const char *name, *pattern, *replacement;
    bool (*when)(const fxq_match *m); /* optional; it must not change the graph */
    /* Instead of a replacement: adds nodes and returns the root's new value, or NULL to decline. */
    fxq_node *(*build)(fxq_graph *graph, const fxq_match *m);
    void *user;
    uint64_t flags;
} fxq_rule_def;

/* For fxq_rules_free(). */
FXQ_API fxq_rules *fxq_rules_new(fxq_context *ctx);
FXQ_API void fxq_rules_free(fxq_rules *rules);

/* Copies the rule. Where several match, the one added first wins. */
FXQ_API fxq_status fxq_rules_add(fxq_rules *rules, const fxq_rule_def *def);
/* Lets rules that are loaded later end with "when NAME". */
FXQ_API fxq_status fxq_rules_add_guard(fxq_rules *rules, const char *name,
                                       bool (*guard)(const fxq_match *m), void *user);
/* Adds each "name: pattern -> replacement" of a file. */
FXQ_API fxq_status fxq_rules_load(fxq_rules *rules, const char *path);

/* Applies the rules until none fires, and gives the number of rewrites. */
FXQ_API int64_t fxq_rewrite(fxq_graph *graph, const fxq_rules *rules);

FXQ_END_DECLS
#endif
