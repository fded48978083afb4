/* Quantized ONNX operators. All of them become float ops between dequantizes and quantizes, which
 * lowering then fuses. */
#ifndef FXQ_IO_ONNX_QUANTIZED_H
#define FXQ_IO_ONNX_QUANTIZED_H

#include "io/onnx/importer.h"

extern const onnx_op onnx_conversion_ops[], onnx_qlinear_ops[], onnx_integer_ops[],
    onnx_block_ops[];

/* integer.c: for the graph that has all its nodes and outputs */
void onnx_quantized_finish(importer *im);

#define MICROSOFT_DOMAIN "com.microsoft"
#define MICROSOFT .domain = MICROSOFT_DOMAIN

/* A scale and a zero point. Either may be absent, for 1 and 0. Vectors lie along `axis`, and those
 * of higher rank broadcast. */
typedef struct coding {
    fxq_node *scale, *zero_point;
    int64_t axis;
} coding;

/* conversion.c */

/* The scale is that input, and the zero point the next. */
coding coding_at(importer *im, int scale, int64_t axis);
fxq_node *emit_dequantize(importer *im, fxq_node *codes, coding c);
/* `dtype` is that of the codes if there is no zero point. */
fxq_node *emit_quantize(importer *im, fxq_node *x, coding c, fxq_dtype dtype);
/* Gives u8 codes, and the scale and s32 zero point that DynamicQuantizeLinear chooses. */
fxq_node *emit_dynamic_quantize(importer *im, fxq_node *x, coding *chosen);
/* Moves one axis, and keeps the order of the others. */
fxq_node *emit_move_axis(importer *im, fxq_node *x, int from, int to);

/* What the current row's `target` names, with a scale for each `block` elements of `c.axis`. */
fxq_node *convert_blocks(importer *im, fxq_node *x, coding c, int64_t block);

/* blocks.c */

/* The current DequantizeLinear as block weights. NULL, and no error, if it has another form. */
fxq_node *dequantize_stored(importer *im, int64_t axis, int64_t block);
/* An optional input, with a byte for each integer that is stored in less. */
fxq_node *codes_input(importer *im, int index);
/* For the graph that has all its nodes and outputs. */
void onnx_blocks_finish(importer *im);

/* qlinear.c */

/* Imports the current node as the float operator that its row names, with these inputs. */
fxq_node *import_as_float(importer *im, fxq_node *const *inputs, int count);

#endif
