/* Fusing the ops that follow a layer into it. A layer's *epilogue* is what its kernel does to each
 * sum before storing it: add a residual, apply an activation, requantize. */
#ifndef FXQ_LOWER_EPILOGUE_H
#define FXQ_LOWER_EPILOGUE_H

#include "ir/graph.h"
#include "ops/ops.h"

/* Fuses into a conv, linear, qconv or qlinear the chain of ops that alone read its result: an add,
 * then a relu or clamp, each if there is one. A qconv or qlinear may take another activation in
 * place of both, and then also a quantize. */
void absorb_epilogue(fxq_node *layer);
/* If `n` is a relu or a clamp, copies its bounds into `attrs`. False for anything else. */
bool absorb_bounds(layer_attrs *attrs, const fxq_node *n);
/* Whether the node is an activation that an int8 layer's epilogue can apply. */
bool is_layer_activation(const fxq_node *n);
/* Turns activation(concat(layers...)) into a concat of activations, which the layers can absorb. */
void activate_before_joins(fxq_graph *g);
/* Whether `n` calls `op`, which is quantize or dequantize, with u8 codes and one constant scale. */
bool is_plain_conversion(const fxq_node *n, const fxq_op *op);

/* Turns the elementwise ops before a quantize into qadd, qmul or lookup. */
void lower_pointwise(fxq_graph *g);

typedef struct epilogue {
    fxq_node *last; /* the node that the fused op replaces */
    fxq_node *residual;
    layer_attrs attrs;
} epilogue;

/* Follows the add and the activation that may come after the layer. */
epilogue find_epilogue(fxq_node *layer, bool quantized);

#endif
