/* Folders that hold model.onnx, input.npz and expected.npz. */
#ifndef FXQ_TESTS_SCORED_H
#define FXQ_TESTS_SCORED_H

#include "support/support.h"

fxq_graph *import_from(const char *folder);
/* Calibrates on that file of the folder, and goes through a saved .fxq file. */
fxq_graph *quantize_on(const fxq_graph *g, const char *folder, const char *file);
/* The SQNR of the worst output against expected.npz. */
double score(const fxq_graph *g, const char *folder, const char *backend);

/* A file's only array needs no name. */
fxq_tensor stored_array(const char *path, const char *name);

#endif
