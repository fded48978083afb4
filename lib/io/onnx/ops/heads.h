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

/* decoder.c: for ONNX Runtime's operators */

/* An error if the attribute is set. */
void refuse_flag(importer *im, const char *name);
/* The attribute of that name, which is at least 1 even after an error. */
fxq_dim head_count(importer *im, const char *name);
/* The attribute `scale`, where 0 stands for the usual one. */
fxq_node *head_scale(importer *im, const fxq_node *query);
/* What is added to the scores for a mask, which has each sample's length or a flag for each key.
 * NULL without a mask. */
fxq_node *padding_bias(importer *im, fxq_node *mask, const fxq_tensor *key);

#endif
