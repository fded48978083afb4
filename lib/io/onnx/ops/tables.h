/* The operators that are imported, a table for each family, and what the families share. */
#ifndef FXQ_IO_ONNX_OPS_TABLES_H
#define FXQ_IO_ONNX_OPS_TABLES_H

#include "io/compose.h"
#include "io/onnx/importer.h"

/* Each ends with a NULL name. */
extern const onnx_op onnx_math_ops[], onnx_reduce_ops[], onnx_shape_ops[], onnx_index_ops[],
    onnx_layer_ops[], onnx_window_ops[], onnx_recurrent_ops[], onnx_attention_ops[],
    onnx_resize_ops[], onnx_sample_ops[], onnx_signal_ops[], onnx_decoder_ops[], onnx_random_ops[];

/* Those of ../fused/. */
extern const onnx_op onnx_encoder_ops[], onnx_fused_layer_ops[], onnx_blocked_ops[];
/* The current node's layer on `x`, with its sum and its activation. */
fxq_node *import_fused_layer(importer *im, fxq_node *x);
/* A standard operator, with those attributes and not the current node's. */
fxq_node *import_standard(importer *im, const char *op, Onnx__Attribute **attributes,
                          size_t attribute_count, fxq_node *const *inputs, int input_count);
/* The domain ai.onnx.ml. */
extern const onnx_op onnx_classical_ops[];

/* Ends with NULL. */
extern const onnx_op *const onnx_float_tables[];

/* fraction.c: a cast that turns floats made from sizes back into sizes, where that is exact. */
fxq_node *emit_conversion(importer *im, fxq_node *x, fxq_dtype dtype);
/* The whole part of a number that is not negative. */
fxq_dim whole_part(importer *im, fxq_node *number);

bool wants_output(const importer *im, size_t index);
/* The place in `words`, which ends with NULL, of the attribute's value. The first is the default.
 */
int choice_attribute(importer *im, const char *name, const char *const *words);
#define CHOICE(im, name, ...) \
    choice_attribute((im), (name), (const char *const[]){__VA_ARGS__, NULL})
/* The only element of an integer input. */
fxq_dim size_input(importer *im, int index);
/* The one element of an input, as a scalar. */
fxq_node *scalar_input(importer *im, int index);
/* An input that must have that many axes. NULL if it is absent. */
fxq_node *ranked_input(importer *im, int index, int rank);
/* A bit for each axis listed. */
unsigned axis_set(importer *im, sizes axes, int rank);
/* The same for axes that are removed. Data must not name one twice, as that would change the rank.
 */
unsigned distinct_axes(importer *im, sizes axes, int rank);
/* The `axes` attribute, made non-negative, or else every axis. */
sizes axes_or_all(importer *im, int rank);

#endif
