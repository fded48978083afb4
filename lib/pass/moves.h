/* The parts of `canonicalize` that save copies, and that a pattern cannot express. */
#ifndef FXQ_PASS_MOVES_H
#define FXQ_PASS_MOVES_H

#include "ir/graph.h"

/* Lets elementwise ops read what an expand repeats. If they then give less, the expand follows. */
void delay_expands(fxq_graph *g);
/* Makes one transpose of two with a reshape between them, if that only splits and joins axes. A
 * transpose whose result is only taken apart moves behind the parts. */
void join_transposes(fxq_graph *g);

#endif
