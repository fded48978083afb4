/* For rules that build their replacements. */
#ifndef FXQ_PASS_RESHAPE_H
#define FXQ_PASS_RESHAPE_H

#include "ir/graph.h"

/* `x` in the shape of `type`, made from the source of `x` if that is a reshape itself. */
fxq_node *reshape_to(fxq_graph *g, fxq_node *x, const fxq_tensor *type);
/* A transpose of each matrix. */
fxq_node *swap_last_axes(fxq_graph *g, fxq_node *x);

#endif
