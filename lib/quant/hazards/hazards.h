/* Harm that the graph or the statistics show, and that so needs no search. */
#ifndef FXQ_QUANT_HAZARDS_H
#define FXQ_QUANT_HAZARDS_H

#include "quant/policy/policy.h"

/* Fewer different samples neither set ranges that new data keeps to, nor predict its error. */
enum { ENOUGH_SAMPLES = 8 };

/* A range from more values than this needs no help from the other rounds of a loop. */
enum { PLENTY_OF_VALUES = 1 << 16 };

/* survey.c */

sample_survey survey_samples(const fxq_graph *g, const stats_view *seen);
bool is_outlier_call(const sample_survey *s, int64_t call);
/* The tensor's peak on the ordinary samples, if an outlier is far above that; otherwise 0. */
float peak_without_outliers(const sample_survey *s, const tensor_stats *seen);

/* temper.c. Changes the ranges in the view to those that new data is likelier to have. */
void temper_ranges(const fxq_graph *g, const quant_policy *p, stats_view *seen);

/* Whether so many nodes use the weight that they are taken for the rounds of an unrolled loop. */
bool serves_rounds(const fxq_node *weight);

/* fragile.c. Marks, by node id, the layers whose results no 8-bit code can hold. */
typedef enum fragility { STURDY, BEFORE_LOGARITHM, BEFORE_SINE } fragility;
fragility *find_fragile_layers(arena *a, const fxq_graph *g, const stats_view *seen);
/* In each of its arguments, or nearly so. */
bool is_affine(const fxq_node *n);

/* timing.c. Marks, by node id, the values from which a length or a phase is computed. */
typedef enum timing { UNTIMED, SETS_PHASE, SETS_LENGTH } timing;
timing *find_timing(arena *a, const fxq_graph *g);

/* columns.c */

/* Whether some input's weights are so much smaller than another's that they would round to 0. */
bool has_unlike_columns(const fxq_node *layer);
/* Gives such columns like sizes, where that costs the layer's input nothing. */
void balance_columns(fxq_graph *g, const quant_policy *p, stats_view *seen);

/* loud.c. Quiets the loudest channels before the dynamic layers that smoothing cannot help. */
void quiet_loud_channels(fxq_graph *g, const quant_policy *p, stats_view *seen);

/* hazards.c. Overrides the qconfigs of the layers at risk, and notes why in the policy. It is an
 * error if the samples can set no range and no dynamic form can stand in. */
void avoid_hazards(const fxq_graph *g, quant_policy *p, const stats_view *seen, bool is_judged);

#endif
