#include "io/onnx/quantized/quantized.h"

const onnx_op *const onnx_quantized_tables[] = {onnx_conversion_ops, onnx_qlinear_ops,
                                                onnx_integer_ops, onnx_block_ops, NULL};
