/* Applying a policy: every stage from a simplified float graph and its statistics to codes. It runs
 * no samples, so both the main job and its trials can call it. */
#ifndef FXQ_QUANT_APPLY_H
#define FXQ_QUANT_APPLY_H

#include "quant/policy/policy.h"

/* Quantizes the graph in place. `stats` may be NULL. False if nothing was quantized. */
bool quantize_simplified(fxq_graph *g, const quant_policy *p, const fxq_stats *stats, bool quiet);

/* Whether some qconfig takes its activations' ranges from samples. */
bool sets_static_ranges(const quant_policy *p);

#endif
