/* The main job, from the point where the statistics are in. */
#ifndef FXQ_FLOW_QUANTIZE_H
#define FXQ_FLOW_QUANTIZE_H

#include "quant/policy.h"

/* Takes a simplified float graph to codes. `stats` may be NULL. False if nothing was quantized. */
bool quantize_simplified(fxq_graph *g, const quant_policy *p, const fxq_stats *stats, bool quiet);

/* Whether some qconfig takes its activations' ranges from samples. */
bool sets_static_ranges(const quant_policy *p);

#endif
