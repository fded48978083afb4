/* Convolutions and linear layers, as the passes that improve accuracy see them. */
#ifndef FXQ_QUANT_LAYERS_H
#define FXQ_QUANT_LAYERS_H

#include "quant/policy.h"

/* The weights as [outputs, inputs of one group, taps]. */
typedef struct layer_view {
    const float *weights;
    int64_t outputs, inputs, taps, groups;
    int axis; /* of the channels, in the input and in the result */
} layer_view;

/* With constant weights and bias. Observers on them are looked through. */
bool is_layer(const fxq_node *n);
layer_view layer_view_of(const fxq_node *layer);

/* Whether the constant has several users, and is too large to give each a copy. */
bool is_shared_weight(const fxq_node *weight);

static inline int64_t first_input_of(const layer_view *v, int64_t output) {
    return output / (v->outputs / v->groups) * v->inputs;
}

/* Gives the node a new constant for that argument, under the old one's path if that is now free. */
void replace_constant(fxq_node *n, int index, const char *fallback_path, constant *value);

/* rescale.c: multiplying each channel of a value by a factor, which its layers divide out again. */

typedef struct rescaling {
    fxq_node *value;
    int axis;
    int64_t channels;
    VEC(fxq_node *) layers; /* the users that read it by channel */
    bool has_other_users;
    fxq_node *source; /* whose constants can take the factors, or NULL if it needs a `mul` */
    /* Layers that share a weight must share the factors, or each would need a copy of it. This
     * links the values that the other such layers read. */
    struct rescaling *next;
} rescaling;

/* Whether its op can hand a positive factor on a channel of its input on to its result. */
bool may_pass_factors(const fxq_node *n);
/* False if no layer with a qconfig reads the value, or if a weight would have to be copied. */
bool rescaling_find(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r);
/* Of the values that share factors, whether a pass that visits them all should act on this one. */
bool leads_rescaling(const fxq_node *value);
/* The largest magnitude among the layers' weights for each channel. */
float *column_peaks(arena *a, const rescaling *r);
/* Keeps the statistics true. The factors are positive. */
void rescaling_apply(const rescaling *r, const float *factors, stats_view *seen);

/* The passes. The first two take a float graph, and the last a prepared one. */

void equalize(fxq_graph *g, const quant_policy *policy, stats_view *seen);
void smooth(fxq_graph *g, const quant_policy *policy, stats_view *seen);
void correct_biases(fxq_graph *g, const stats_view *seen);

#endif
