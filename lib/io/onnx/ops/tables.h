/* The operators that are imported, a table for each family. */
#ifndef FXQ_IO_ONNX_OPS_TABLES_H
#define FXQ_IO_ONNX_OPS_TABLES_H

#include "io/onnx/importer.h"

/* Each ends with a NULL name. */
extern const onnx_op onnx_math_ops[], onnx_shape_ops[], onnx_layer_ops[];

/* Ends with NULL. */
extern const onnx_op *const onnx_float_tables[];

#endif
