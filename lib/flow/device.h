/* From the graph that the quantizer makes to the one that a target's device runs. */
#ifndef FXQ_FLOW_DEVICE_H
#define FXQ_FLOW_DEVICE_H

#include "quant/policy/policy.h"

/* Sets an error unless the target's rounding exists. */
bool check_rounding(fxq_context *ctx, const fxq_target_def *def);
/* Takes apart the ops of a simplified float graph that would have to run in float although the
 * target forbids that. Refuses any that are left, and ops that the target forbids. */
bool fit_to_target(fxq_graph *g, const quant_policy *p);

/* Both give a quantized graph, which may be NULL, the target's integer arithmetic if it has any.
 * The first keeps the types of the float model's inputs and outputs, so that the two can be
 * compared, and leaves in float what has no integer form. */
fxq_graph *lower_to_judge(fxq_graph *g, const quant_policy *p);
void lower_to_store(fxq_graph *g, const quant_policy *p);

#endif
