/* A backend is some passes, and a table that gives nodes their kernels. */
#ifndef FXQ_LOWER_BACKEND_H
#define FXQ_LOWER_BACKEND_H

#include "exec/program.h"
#include "kernels/kernels.h"
#include "ops/lowered.h"
#include "pass/pass.h"

/* Of a call, only the literals and the constant arguments have their values yet. */
typedef struct converter {
    const fxq_op *op;
    const kernel *kernel;
    bool (*supports)(const fxq_node *n, const op_call *c); /* NULL for every node of the op */
} converter;

/* Tables end with a NULL op. The first converter that supports a node gets it, and a node that none
 * supports runs on its op's eval. */
typedef struct backend {
    const char *name;
    const char *passes;
    const converter *const *tables; /* ends with NULL */
} backend;

extern const converter reference_converters[];
extern const pass pass_lower, pass_project_inputs, pass_fuse_float, pass_channels_last,
    pass_flatten_volumes, pass_split_transposed, pass_split_group_norm, pass_cpu_forms, pass_cpu,
    pass_saturate_pairs;

bool is_builtin_backend(const char *name);

/* fxq_compile() without the copy: it takes over the graph, which may be NULL, even when it fails.
 */
fxq_program *compile_owned(fxq_graph *g, const fxq_compile_options *options);

/* Whether an int8 layer has constant weights and bias, and sound parameters throughout (see
 * has_sound_qparams()). Those of its input may instead come from quantize_dynamic. */
bool is_sound_layer(const fxq_node *n, const op_call *c);

#endif
