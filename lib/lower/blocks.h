/* Lowering block weights to the ops that read them packed. */
#ifndef FXQ_LOWER_BLOCKS_H
#define FXQ_LOWER_BLOCKS_H

#include "ir/graph.h"

/* Makes block_linear of float layers on large int8 weights, so that those do not become floats. */
void keep_int8_weights(fxq_graph *g);
/* Makes block_linear and block_gather of the calls that read dequantize_blocks. */
void lower_blocks(fxq_graph *g);
/* For a linear layer: whether lowering makes it multiply integers by block weights. */
bool multiplies_block_codes(const fxq_node *layer);

#endif
