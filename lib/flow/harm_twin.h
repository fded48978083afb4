/* The twin of a quantized graph: the same graph computing in float, in which any layer can be
 * switched back to its quantized form.
 *
 * The float model cannot serve as that, since smoothing and equalization rescale the tensors
 * inside, and another tool may have laid the graph out differently. It lends only its weights. */
#ifndef FXQ_FLOW_HARM_TWIN_H
#define FXQ_FLOW_HARM_TWIN_H

#include "flow/harm_run.h"
#include "ops/layer.h"
#include "quant/stats.h"

/* An argument with two possible values, of which it holds one. */
typedef struct toggle {
    use *slot;
    fxq_node *other;
    size_t group; /* those of a group flip together */
} toggle;

typedef VEC(toggle) toggle_list;

typedef struct twin_layer {
    const fxq_node *node;
    const char *name;  /* in the float model */
    bool is_quantized; /* or else only its float weights differ from the float model's */
    bool was_pooled;   /* so its harm is an estimate: see harm_trials.c */
} twin_layer;

typedef struct twin {
    arena arena;
    fxq_graph *graph;
    bool *is_fixed; /* by the id of a node of the quantized graph: it depends on no input */
    size_t first_new_id;
    map layer_numbers;
    VEC(twin_layer) layers;
    toggle_list switches; /* grouped by layer; the slots hold the float values */
    toggle_list doubts;   /* each relu that a range seems to imply, which may not be there */
    size_t doubt_count;
    struct padding *padding; /* of the float model, which the caller sets */
} twin;

static inline bool multiplies(const fxq_node *n) {
    return n->op && n->op->macs_per_element;
}

/* The position of the node's bias, or NO_BIAS. Norms and recurrent ops have one without being
 * layers, and declare it among their parameters. */
static inline int bias_position(const fxq_node *n) {
    return calls_layer(n) ? n->op->layer->bias : op_param_index(n->op, "bias");
}

static inline bool twin_is_fixed(const twin *t, const fxq_node *n) {
    return n->id < t->first_new_id ? t->is_fixed[n->id] : n->kind == FXQ_GET_ATTR;
}

/* harm_twin.c */

/* Always follow with twin_free(). */
bool twin_make(twin *t, const fxq_graph *exact, const fxq_graph *quantized);
void twin_free(twin *t);
void flip(const toggle_list *list, size_t group);
/* Puts `exact` in the slot, and counts what was there against the layer. */
void twin_add_switch(twin *t, use *slot, fxq_node *exact, const fxq_node *layer, bool is_quantized);
/* What a dequantize's codes were made from; NULL if they are not a quantize's. */
fxq_node *quantizer_input(const fxq_node *dequantized);

/* harm_inputs.c */

/* A copy, for fxq_graph_free() even after an error, whose inputs have the float model's types. */
fxq_graph *with_inputs_like(const fxq_graph *quantized, const fxq_graph *exact);
/* The input, if the pair is one that with_inputs_like() made for it. */
const fxq_node *rounded_input(const fxq_node *pair);

/* harm_respell.c */

void respell_conversions(fxq_graph *g);

/* harm_weights.c */

void restore_weights(twin *t, const fxq_graph *exact);

/* harm_settle.c */

/* Settles doubts until the twin's results on these inputs are much closer to `expected` than
 * the quantized graph's, which are `quantized_db` away. Warns if they stay far, and is false if
 * they are further. */
bool twin_settle(twin *t, const fxq_quantize_options *o, const fxq_tensor *inputs,
                 const fxq_tensor *expected, double quantized_db);

/* harm_trials.c */

/* About how many copies of the values at a cut it holds for each sample. */
enum { TRIALS_AT_ONCE = 28 };

/* Adds to `totals`, which has an entry for each output of each layer. `done` counts layers. */
void measure_layers(twin *t, const fxq_quantize_options *o, const fxq_tensor **samples, int count,
                    energy *totals, int64_t *done);

/* harm_tensors.c */

/* In the arena. Each tensor's `layer` is its layer's entry in `ranks`, the least if it has several,
 * and a layer whose entry is negative is left out. */
const fxq_tensor_harm **describe_tensors(arena *a, twin *t, const fxq_quantize_options *o,
                                         const fxq_samples *samples, const int *ranks, int *count);

#endif
