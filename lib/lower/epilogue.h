#ifndef FXQ_LOWER_EPILOGUE_H
#define FXQ_LOWER_EPILOGUE_H

#include "ir/graph.h"
#include "ops/ops.h"

/* Fuses into a conv, linear, qconv or qlinear whichever of these alone use its result, in this
 * order: an add, a relu or clamp, and for the last two ops a quantize. */
void absorb_epilogue(fxq_node *layer);
/* Takes the bounds of a relu or clamp. False for any other node, or none. */
bool absorb_bounds(layer_attrs *attrs, const fxq_node *n);
/* Whether an int8 layer can end in it. */
bool is_layer_activation(const fxq_node *n);
/* Gives each of several joined layers the activation that follows the join, to absorb. */
void activate_before_joins(fxq_graph *g);
/* Whether it is that op, a quantize or dequantize, with one constant scale for u8 codes. */
bool is_plain_conversion(const fxq_node *n, const fxq_op *op);

/* Turns the elementwise ops before a quantize into qadd, qmul or lookup. */
void lower_pointwise(fxq_graph *g);

#endif
