/* What the built-in backends share. They are written on the types of fxq/backend.h. */
#ifndef FXQ_LOWER_BACKEND_H
#define FXQ_LOWER_BACKEND_H

#include "exec/program.h"
#include "kernels/kernels.h"
#include "ops/lowered.h"
#include "pass/pass.h"

/* A row in a table of converters, which ends with {0}. `supports` may be NULL, to take every node.
 */
#define KERNEL_ROW(op, its_kernel, supports) \
    { sizeof(fxq_converter_def), (op), (supports), .kernel = (its_kernel) }

/* For a kernel's `supports`. Only the literals and the constant arguments have their values. */
const op_call *offered_call(const fxq_layer *layer);

extern const fxq_converter_def reference_converters[];
extern const pass pass_lower, pass_project_inputs, pass_fuse_float, pass_channels_last,
    pass_flatten_volumes, pass_split_transposed, pass_split_group_norm, pass_cpu_forms, pass_cpu,
    pass_saturate_pairs;

extern const pass pass_merge_moves, pass_set_signs, pass_attach_dequantize;

/* A part of the pass `lower`. */
void lower_reductions(fxq_graph *g);

/* fxq_compile() without the copy: it takes over the graph, which may be NULL, even when it fails.
 */
fxq_program *compile_owned(fxq_graph *g, const fxq_compile_options *options);
/* The same, but the constants that kernels pack keep their data. */
fxq_program *compile_keeping_constants(fxq_graph *g, const fxq_compile_options *options);

/* The same for "cpu", but with no pass first: the program has the graph's own nodes. */
fxq_program *compile_as_it_is(fxq_graph *g);

/* Whether an int8 layer has constant weights and bias, and sound parameters throughout (see
 * has_sound_qparams()). Those of its input may instead come from quantize_dynamic. */
bool is_sound_layer(const fxq_node *n, const op_call *c);
#define NOT_SOUND_LAYER "its weights, scales or zero points are not constant, or not in range"

#endif
