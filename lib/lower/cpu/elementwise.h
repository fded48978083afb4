/* The cpu backend's elementwise kernels, and the pass that fuses ops for them. */
#ifndef FXQ_LOWER_CPU_ELEMENTWISE_H
#define FXQ_LOWER_CPU_ELEMENTWISE_H

#include "lower/cpu/cpu.h"
#include "ops/expression.h"

extern const fxq_converter_def cpu_elementwise[], cpu_dynamic[];
extern const pass pass_fuse_elementwise;

/* How many of the engine's instructions the call takes; 0 if the engine cannot compute it. */
int instructions_for(const op_call *c);

#endif
