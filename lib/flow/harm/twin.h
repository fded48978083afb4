/* The *twin* of a quantized graph is the same graph computing in float, in which any one layer can
 * be switched back to its quantized form. The error at the outputs is then that layer's *harm*.
 *
 * The float model itself cannot serve: smoothing and equalization rescale the tensors inside, and
 * another tool may have laid the graph out differently. So the twin starts as a copy of the
 * quantized graph, and takes only its weights from the float model.
 *
 *  1. inputs.c gives it the float model's types of input, and respell.c turns arithmetic
 *     that an exporter wrote for conversions back into quantize and dequantize nodes.
 *  2. twin.c bypasses each *pair*, a quantize and its dequantize, or a round_blocks. Every argument
 *     that read the pair becomes a *switch*, which holds either the floats or the pair, and belongs
 *     to one layer. Attention and a recurrent layer's state have none: their switch is `int8`.
 *  3. weights.c finds each stored weight's original, and makes a switch between the two.
 *     rescale.c first gives the original the factors that smoothing put on the stored one.
 *  4. settle.c checks that with every switch off, the twin agrees with the float model.
 *  5. trials.c turns on one layer's switches at a time, over the stages of stages.c. */
#ifndef FXQ_FLOW_HARM_TWIN_H
#define FXQ_FLOW_HARM_TWIN_H

#include "flow/runner.h"
#include "ops/layer.h"
#include "quant/stats/stats.h"

/* An argument that holds one of two values. flip() exchanges the one in the slot with `other`.
 * Without `other`, it turns the `int8` of the node that has the slot on or off. */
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
    bool was_pooled;   /* its trial was merged with others, so its harm is an estimate */
} twin_layer;

typedef struct twin {
    arena arena;
    fxq_graph *graph;
    bool *is_fixed;      /* by the id of a node of the quantized graph: it depends on no input */
    size_t first_new_id; /* nodes from this id on were added for switches */
    map layer_numbers;   /* from a node's label to its place in `layers`, from 1 */
    VEC(twin_layer) layers;
    toggle_list switches; /* grouped by layer; the slots hold the float values */
    toggle_list doubts;   /* remove a relu that was guessed from a range; grouped by pair */
    size_t doubt_count;
    /* The caller sets these two. */
    struct padding *padding; /* of the float model */
    const bool *ranks_by;    /* by output: whether its error counts as harm */
} twin;

/* Whether the op does multiply-adds. Each such node is ranked as a layer, descriptor or not. */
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

/* twin.c */

/* Always follow with twin_free(). */
bool twin_make(twin *t, const fxq_graph *exact, const fxq_graph *quantized);
void twin_free(twin *t);
/* What a dequantize's codes were made from; NULL if they are not a quantize's. */
fxq_node *quantizer_input(const fxq_node *dequantized);

/* switches.c */

void flip(const toggle_list *list, size_t group);
/* Puts `exact` in the slot. What the slot held comes back when the layer's switches are flipped. */
void twin_add_switch(twin *t, use *slot, fxq_node *exact, const fxq_node *layer, bool is_quantized);
void twin_add_flag_switch(twin *t, fxq_node *n);

/* inputs.c */

/* A copy, for fxq_graph_free() even after an error, whose inputs have the float model's types. */
fxq_graph *with_inputs_like(const fxq_graph *quantized, const fxq_graph *exact);

/* respell.c */

void respell_conversions(fxq_graph *g);

/* weights.c */

void restore_weights(twin *t, const fxq_graph *exact);

/* settle.c */

/* Removes guessed relus, where that helps, until the twin's results on these inputs are much closer
 * to `expected` than the quantized graph's, whose SQNR is `quantized_db`. Warns if they never are.
 * False if the twin is clearly worse than the quantized graph, and so can rank nothing. */
bool twin_settle(twin *t, const fxq_quantize_options *o, const fxq_tensor *inputs,
                 const fxq_tensor *expected, double quantized_db);

/* trials.c */

/* About how many copies of the tensors between two stages measure_layers() holds for each sample.
 */
enum { TRIALS_AT_ONCE = 28 };

/* Adds to `totals`, which has an entry for each output of each layer. `done` counts layers. */
void measure_layers(twin *t, const fxq_quantize_options *o, const fxq_tensor **samples, int count,
                    energy *totals, int64_t *done);

/* tensors.c */

/* In the arena. Each tensor's `layer` is its layer's entry in `ranks`, the least if it has several,
 * and a layer whose entry is negative is left out. */
const fxq_tensor_harm **describe_tensors(arena *a, twin *t, const fxq_quantize_options *o,
                                         const fxq_samples *samples, const int *ranks, int *count);

#endif
