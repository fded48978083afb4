/* A model's metadata_props, doc_string, domain and model_version as a graph's metadata. */
#ifndef FXQ_IO_ONNX_METADATA_H
#define FXQ_IO_ONNX_METADATA_H

#include "base/arena.h"
#include "onnx.pb-c.h"

#include <fxq/graph.h>

void import_metadata(const Onnx__Model *model, fxq_graph *graph);
/* The model borrows from the graph and the arena. */
void export_metadata(const fxq_graph *graph, Onnx__Model *model, arena *memory);

#endif
