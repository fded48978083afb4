/* Giving layers and embeddings block weights. It needs no observers. */
#ifndef FXQ_QUANT_BLOCKS_CONVERT_H
#define FXQ_QUANT_BLOCKS_CONVERT_H

#include "quant/policy/policy.h"

/* For each node whose qconfig has `bits`. False if there is none. `seen` may be empty. */
bool convert_to_blocks(fxq_graph *g, const quant_policy *p, const stats_view *seen, bool smooths);

/* Whether any of the graph's weights have 4 bits. */
bool has_four_bit_weights(const fxq_graph *g);

#endif
