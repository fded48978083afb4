#include "io/onnx/ops/tables.h"

const onnx_op *const onnx_float_tables[] = {onnx_math_ops, onnx_shape_ops, onnx_layer_ops, NULL};
