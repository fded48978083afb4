#ifndef FXQ_LOWER_CPU_AFFINE_H
#define FXQ_LOWER_CPU_AFFINE_H

#include "lower/cpu/cpu.h"

/* A qaffine that can replace this call of qadd, or NULL. It absorbs no op that the pass keeps. */
fxq_node *fuse_affine(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args);

extern const fxq_converter_def cpu_affine[];

#endif
