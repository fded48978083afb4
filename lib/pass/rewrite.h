/* Applying rules to a graph until none fires.
 *
 * The engine tries both orders of commutative arguments, leaves alone a match whose inner nodes
 * have other users, and drops a replacement that is ill-typed or whose type is not the root's. */
#ifndef FXQ_PASS_REWRITE_H
#define FXQ_PASS_REWRITE_H

#include "ir/graph.h"

typedef struct match match;

fxq_node *match_root(const match *m);
/* NULL for an optional variable that is absent. */
fxq_node *matched(const match *m, const char *variable);

typedef struct rule {
    const char *name;
    const char *pattern, *replacement;
    bool (*when)(const match *m);
    /* Instead of a replacement, for one that needs arithmetic. NULL declines. */
    fxq_node *(*build)(fxq_graph *g, const match *m);
} rule;

/* `rules` ends with a NULL name. Earlier rules win. */
void rewrite(fxq_graph *g, const rule *rules);

#endif
