#include "io/onnx/importer.h"

const onnx_op *const onnx_quantized_tables[] = {NULL};
