/* The main job, from the point where the statistics are in. */
#ifndef FXQ_FLOW_QUANTIZE_H
#define FXQ_FLOW_QUANTIZE_H

#include "quant/policy.h"

/* Takes a simplified float graph to codes. `stats` may be NULL. False if nothing was quantized. A
 * `trial` gives no warnings. */
bool quantize_simplified(fxq_graph *g, const quant_policy *p, const fxq_stats *stats, bool trial);

/* floor.c. Sets the policy's overrides so that the model reaches its floor. */
void keep_floor(const fxq_graph *g, quant_policy *p, const fxq_stats *stats,
                const fxq_samples *samples);

#endif
