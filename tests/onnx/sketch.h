/* ONNX models written as short texts.
 *
 *   model      (function NAME [<attributes>] graph)... graph
 *   graph      (values) -> (values) { (weight NAME tensor | NAMES = OP [<attributes>] (NAMES))... }
 *   value      NAME [: DTYPE [[SIZES]]]
 *   attribute  NAME = (number | [integers] | tensor | graph | @NAME)
 *   tensor     DTYPE[SIZES]{numbers}
 *
 * Commas count as spaces, and the name _ is an absent one. */
#ifndef FXQ_TESTS_ONNX_SKETCH_H
#define FXQ_TESTS_ONNX_SKETCH_H

#include "support/support.h"

#include "onnx.pb-c.h"

Onnx__Model *sketch_model(const char *source);
void save_model(const Onnx__Model *model, const char *path);
fxq_graph *import_sketch(const char *source);
/* Reads one from the start of the text, and moves past it and the spaces after it. */
fxq_tensor sketch_tensor(const char **at);

#endif
