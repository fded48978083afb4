/* Applying rules to a graph until none fires.
 *
 * The engine tries both orders of commutative arguments, leaves alone a match whose inner nodes
 * have other users, and drops a replacement that is ill-typed or whose type is not the root's. */
#ifndef FXQ_PASS_REWRITE_H
#define FXQ_PASS_REWRITE_H

#include "ir/graph.h"

#include <fxq/rewrite.h>

/* An fxq_rule_def without its size, which keeps tables short. */
typedef struct rule {
    const char *name;
    const char *pattern, *replacement;
    bool (*when)(const fxq_match *m);
    /* Instead of a replacement, for one that needs arithmetic. NULL declines. */
    fxq_node *(*build)(fxq_graph *g, const fxq_match *m);
    void *user;
} rule;

/* `table` ends with a NULL name. Earlier rules win. */
void rewrite(fxq_graph *g, const rule *table);

#endif
