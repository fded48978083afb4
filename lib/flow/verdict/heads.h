/* Scoring the layers after a selection. Near ties make two models select other things, or in
 * another order, so a head's results are compared only in rows for which it read the same. */
#ifndef FXQ_FLOW_VERDICT_HEADS_H
#define FXQ_FLOW_VERDICT_HEADS_H

#include "flow/verdict/tally.h"

/* `expected` and `actual` are all the outputs of the float model and of the candidate, and `theirs`
 * is the candidate's reading. */
void tally_add_heads(arena *a, tally *t, scored_call call, const fxq_tensor *expected,
                     const reading *theirs, const fxq_tensor *actual);

#endif
