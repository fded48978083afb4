/* Lowering block weights to the ops that read them packed. */
#ifndef FXQ_LOWER_BLOCKS_H
#define FXQ_LOWER_BLOCKS_H

#include "ir/graph.h"

/* Gives the block form to large int8 weights of linear layers that compute in float. */
void pack_float_layers(fxq_graph *g);
/* Makes block_linear and block_gather of the calls that read dequantize_blocks. */
void lower_blocks(fxq_graph *g);
/* For a linear layer: whether lowering makes it multiply integers by block weights. */
bool multiplies_block_codes(const fxq_node *layer);

#endif
