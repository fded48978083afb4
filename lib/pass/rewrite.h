/* Applying rules to a graph until none fires.
 *
 * The engine tries both orders of commutative arguments, and leaves alone a match whose inner nodes
 * have other users. */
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

/* `table` ends with a NULL name. Earlier rules win. They meet any model, so each has
 * FXQ_RULE_IF_TYPES_FIT: it does not fire where its replacement would have the wrong type. */
void rewrite(fxq_graph *g, const rule *table);

#endif
