/* What is known of the channels that a layer with block weights reads, and smoothing by that. */
#ifndef FXQ_QUANT_BLOCKS_INPUTS_H
#define FXQ_QUANT_BLOCKS_INPUTS_H

#include "quant/blocks/rounding.h"
#include "quant/improve/layers.h"

/* For each channel of the value's last axis. It comes from the statistics, or else from the gains
 * of the norm that gives the value. NULL if neither tells. */
column_input *describe_input(arena *a, const fxq_node *value, const stats_view *seen);

/* A factor for each channel that lowers the rounding error of the layers, or NULL if none lowers it
 * by the ratio `least_gain`. `inputs` may be NULL. */
float *smoothing_factors(arena *a, const rescaling *r, const column_input *inputs, int64_t block,
                         double least_gain);

#endif
