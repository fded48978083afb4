/* Layers with constant weights, and the passes that improve their accuracy by changing those. */
#ifndef FXQ_QUANT_IMPROVE_LAYERS_H
#define FXQ_QUANT_IMPROVE_LAYERS_H

#include "ops/layer.h"
#include "quant/policy/policy.h"

/* Whether the node calls a layer op with a constant f32 weight, and a constant bias or none. An
 * observer on the weight is looked through. */
bool is_layer(const fxq_node *n);

/* Whether the constant has several users, and is too large to give each a copy. */
bool is_shared_weight(const fxq_node *weight);

/* The largest magnitude in a row of the weights. */
float row_peak(const layer_view *v, int64_t output);

/* If a norm gives the value, its constant gain for each channel; otherwise NULL. */
const float *norm_gains(const fxq_node *value);

/* The median of those that are above 0; 0 if none is. */
double positive_median(arena *a, const double *values, int64_t count);

/* Makes `value` the node's argument `index`. It takes the old argument's path if nothing else uses
 * that constant, and `fallback_path` if the argument was absent. */
void replace_constant(fxq_node *n, int index, const char *fallback_path, constant *value);

/* tie.c */

/* Whether the use takes rows of a matrix, as an embedding does. */
bool is_lookup(const use *u);
/* Whether the constant is both an embedding table and a layer's weight. */
bool is_tied(const fxq_node *table);
/* Replaces each later copy of a large weight, or of an embedding table, by the first. */
void tie_weights(fxq_graph *g, bool with_tables);

/* rescale.c: multiplying each channel of a value by a factor, which its layers divide out again. */

typedef struct rescaling {
    fxq_node *value;
    int axis;
    int64_t channels;
    VEC(fxq_node *) layers; /* the layers whose input it is */
    bool has_other_users;
    fxq_node *source; /* a layer or norm whose weights can take the factors; NULL adds a `mul` */
    /* Layers that share a weight must share the factors, or each would need a copy of it. `next`
     * links the inputs of the other layers that share a weight with `layers`. */
    struct rescaling *next;
} rescaling;

/* Whether op(k * x) can equal k * op(x), for a positive factor k on each channel. */
bool may_pass_factors(const fxq_node *n);
/* False if no layer with a qconfig reads the value, or if a weight would have to be copied. */
bool rescaling_find(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r);
/* The same, but a weight may also be an embedding table, whose lookups then get a `mul`. */
bool rescaling_find_tied(arena *a, fxq_node *value, const qconfig *const *configs, rescaling *r);
/* For the value alone, whoever shares its layers' weights. False if no layer reads it. */
bool rescaling_find_readers(arena *a, fxq_node *value, rescaling *r);
/* True for exactly one of the values that must share factors, so that a pass over all values
 * rescales each such set once. */
bool leads_rescaling(const fxq_node *value);
/* The largest magnitude among the layers' weights for each channel. */
float *column_peaks(arena *a, const rescaling *r);
/* Multiplies the value and its statistics by the positive factors, and divides the layers' columns
 * by them. */
void rescaling_apply(const rescaling *r, const float *factors, stats_view *seen);

/* Multiplies the value alone, for a caller who divides the columns itself. If `spares_rows`, that
 * caller also multiplies the weights of the source, which is a layer. */
void multiply_channels(const rescaling *r, const float *factors, bool spares_rows);

/* equalize() and smooth() take a float graph, and correct_biases() a prepared one. */

void equalize(fxq_graph *g, const quant_policy *policy, stats_view *seen);
void smooth(fxq_graph *g, const quant_policy *policy, stats_view *seen);
void correct_biases(fxq_graph *g, const stats_view *seen);

#endif
