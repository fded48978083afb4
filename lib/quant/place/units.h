/* Which nodes are quantized, and which of them form units, with no observer inside. */
#ifndef FXQ_QUANT_PLACE_UNITS_H
#define FXQ_QUANT_PLACE_UNITS_H

#include "quant/policy/policy.h"

typedef struct node_plan {
    const target_op *row;
    const qconfig *config;  /* NULL for a node that stays in float */
    const fxq_node *leader; /* the first node of its unit */
    const fxq_node *fused;  /* the node before it in the unit */
    bool float_output, leads_to_layer;
} node_plan;

/* By node id. `unreached`, unless it is NULL, gets a node that stays in float for want of samples.
 */
node_plan *plan_units(arena *a, const fxq_graph *g, const quant_target *target,
                      const qconfig *const *configs, const stats_view *seen,
                      const fxq_node **unreached);

/* Whether the argument is an activation: not a weight, a bias, a norm's statistics or a scalar. */
bool is_activation(const fxq_node *n, const target_op *row, int index);

static inline bool plan_is_static(const node_plan *plan) {
    return is_static_config(plan->config) && !(plan->row->roles & (ROLE_TABLE | ROLE_RECURRENT));
}

static inline bool plan_has_blocks(const node_plan *plan) {
    return plan->config && plan->config->bits && plan->row->roles & ROLE_BLOCKS;
}

/* Gives a layer a dynamic scale for each row of its input, if the rows are known to differ widely
 * and no rule names the layer. */
void scale_unlike_rows_apart(const fxq_graph *g, const quant_policy *policy,
                             const qconfig **configs, const stats_view *seen);

bool same_observer(const observer *a, const observer *b);

#endif
