/* What the attention operators of ONNX and of ONNX Runtime share. */
#ifndef FXQ_IO_ONNX_OPS_HEADS_H
#define FXQ_IO_ONNX_OPS_HEADS_H

#include "io/onnx/ops/tables.h"

/* From [batch, tokens, heads * size] to [batch, heads, tokens, size], unless it is that already. */
fxq_node *split_heads(importer *im, fxq_node *x, fxq_dim heads);
/* The reverse, if the node's first input has 3 axes. */
fxq_node *merge_heads(importer *im, fxq_node *y);
/* The attribute `scale` if `is_given`, or else the usual one for that query. */
fxq_node *attention_scale(importer *im, const fxq_tensor *query, bool is_given);
/* Turns the first `pairs` pairs of each head of `x`. The tables are inputs `index` and `index + 1`:
 * [places, entries] with `positions` of [batch, tokens], or else [batch, tokens, entries]. */
fxq_node *rotate_heads(importer *im, fxq_node *x, int index, fxq_node *positions, fxq_dim pairs,
                       bool interleaved);

#endif
