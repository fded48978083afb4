/* Reading the archives that torch.export.save() writes. */
#ifndef FXQ_IO_PT2_H
#define FXQ_IO_PT2_H

#include "base/os/input.h"

#include <fxq/graph.h>

/* True for any zip file: pt2_import() says what is wrong with the others. */
bool pt2_is_archive(const input_file *file);
fxq_graph *pt2_import(fxq_context *ctx, const input_file *file);

#endif
