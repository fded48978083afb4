/* RNN, GRU and LSTM, as one op for each direction. */
#include "base/text/text.h"
#include "io/onnx/ops/tables.h"

#include <math.h>

enum { X, WEIGHT, RECURRENCE, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct activation {
    const char *name, *word;
    int parameters;
    float defaults[2];
} activation;

static const activation activations[] = {
    {"Sigmoid", "sigmoid"},
    {"Tanh", "tanh"},
    {"Relu", "relu"},
    {"Softsign", "softsign"},
    {"Softplus", "softplus"},
    {"Elu", "elu", 1, {1}},
    {"LeakyRelu", "leaky_relu", 1, {0.01F}},
    {"ThresholdedRelu", "thresholded_relu", 1, {1}},
    {"Affine", "affine", 2, {1, 0}},
    {"HardSigmoid", "hardsigmoid", 2, {0.2F, 0.5F}},
    {"ScaledTanh", "scaled_tanh", 2, {1, 1}},
};

typedef struct layer {
    int functions;    /* for each direction */
    int states;       /* hidden, and perhaps cell */
    const char *flag; /* an attribute that is the literal of the same name */
    bool batch_first;
    int directions;
    /* How much of `activations`, `activation_alpha` and `activation_beta` has been read. Only the
     * functions that have a parameter take one from the lists. */
    size_t names_read, parameters_read[2];
} layer;

static void read_activation(importer *im, layer *l, int index, fxq_literal literals[3]) {
    static const char *const names[][3] = {
        {"f", "f_alpha", "f_beta"}, {"g", "g_alpha", "g_beta"}, {"h", "h_alpha", "h_beta"}};
    const Onnx__Attribute *given = attribute(im, "activations");
    const char *name = index == 0 && l->functions > 1 ? "Sigmoid" : "Tanh";
    if (given && given->n_words)
        name = l->names_read < given->n_words ? given->words[l->names_read++] : "";
    const activation *a = activations;
    while (a + 1 < activations + COUNT_OF(activations) && !same_but_for_case(a->name, name))
        a++;
    if (!same_but_for_case(a->name, name))
        error_set(im->ctx, FXQ_ERROR_INVALID,
                  "expected %d known `activations` for each direction, but found '%s'",
                  l->functions, name);
    literals[0] = word_literal(names[index][0], a->word);
    for (int i = 0; i < 2; i++) {
        const Onnx__Attribute *list = attribute(im, i ? "activation_beta" : "activation_alpha");
        bool listed = i < a->parameters && list && l->parameters_read[i] < list->n_reals;
        literals[1 + i] = float_literal(
            names[index][1 + i], listed ? list->reals[l->parameters_read[i]++] : a->defaults[i]);
    }
}

/* One direction's part of an input. NULL if it is absent. */
static fxq_node *part_of(importer *im, const layer *l, int index, int direction) {
    bool is_state = index == HIDDEN || index == CELL;
    int axis = is_state && l->batch_first;
    fxq_node *all = ranked_input(im, index, index == BIAS || index == PEEPHOLES ? 2 : 3);
    fxq_dim count = type_at(all)->shape[axis];
    if (all && fxq_dim_is_constant(count) && count != l->directions)
        return INVALID(im, "input %d must have a part for each of %d directions", index,
                       l->directions);
    return all ? COMPOSE(im, select, all, axis, direction) : NULL;
}

static fxq_node *emit_direction(importer *im, layer *l, fxq_node *x, int direction, bool reverse) {
    enum { MOST_ARGS = 9, MOST_LITERALS = 12 };
    fxq_node *args[MOST_ARGS] = {x};
    int count = 1;
    args[count++] = input(im, WEIGHT) ? part_of(im, l, WEIGHT, direction) : NULL;
    args[count++] = part_of(im, l, RECURRENCE, direction);
    fxq_node *bias = part_of(im, l, BIAS, direction);
    bias = bias ? emit_reshape(im, bias, LIST(2, type_at(args[WEIGHT])->shape[0])) : NULL;
    for (int half = 0; half < 2; half++)
        args[count++] = bias ? COMPOSE(im, select, bias, 0, half) : NULL;
    args[count++] = optional_input(im, LENGTHS);
    for (int index = HIDDEN; index <= (l->states == 2 ? PEEPHOLES : HIDDEN); index++)
        args[count++] = part_of(im, l, index, direction);

    fxq_literal literals[MOST_LITERALS] = {
        int_literal("reverse", reverse),
        float_literal("clip", float_attribute(im, "clip", INFINITY))};
    int literal_count = 2;
    for (int i = 0; i < l->functions; i++, literal_count += 3)
        read_activation(im, l, i, literals + literal_count);
    if (l->flag)
        literals[literal_count++] = int_literal(l->flag, int_attribute(im, l->flag, 0));
    return fxq_add_call(im->graph, im->row->target, args, count, literals, literal_count);
}

/* ONNX Runtime gives zeros for a sequence of no steps, and not the state that it started with. */
static fxq_node *final_state(importer *im, fxq_node *tuple, int state) {
    fxq_node *last = COMPOSE(im, item, tuple, 1 + state);
    fxq_node *lengths = optional_input(im, LENGTHS);
    if (!lengths || !optional_input(im, HIDDEN + state))
        return last;
    return COMPOSE(im, fill, COMPOSE(im, with, "equal", COMPOSE(im, column, lengths, 1), 0), 0,
                   last);
}

static fxq_node *recurrent(importer *im, layer l) {
    int direction = CHOICE(im, "direction", "forward", "reverse", "bidirectional");
    l.batch_first = int_attribute(im, "layout", 0);
    l.directions = direction == BIDIRECTIONAL ? 2 : 1;
    fxq_node *x = ranked_input(im, X, 3);
    x = l.batch_first ? COMPOSE(im, swap, x, 0, 1) : x;
    fxq_node *results[3] = {0};
    for (int d = 0; d < l.directions; d++) {
        fxq_node *tuple = emit_direction(im, &l, x, d, d == 1 || direction == REVERSE);
        for (int i = 0; i <= l.states; i++) {
            fxq_node *item = i ? final_state(im, tuple, i - 1) : COMPOSE(im, item, tuple, 0);
            int axis = (i == 0) + l.batch_first;
            item = i == 0 && l.batch_first ? COMPOSE(im, swap, item, 0, 1) : item;
            results[i] = COMPOSE(im, join, results[i], COMPOSE(im, unsqueeze, item, axis), axis);
        }
    }
    for (int i = 1; i <= l.states; i++)
        define_output(im, (size_t)i, results[i]);
    return results[0];
}

static fxq_node *rnn(importer *im) {
    return recurrent(im, (layer){1, 1});
}

static fxq_node *gru(importer *im) {
    return recurrent(im, (layer){2, 1, "linear_before_reset"});
}

static fxq_node *lstm(importer *im) {
    return recurrent(im, (layer){3, 2, "input_forget"});
}

const onnx_op onnx_recurrent_ops[] = {
    {"GRU", gru, "gru", " hidden_size "},
    {"LSTM", lstm, "lstm", " hidden_size "},
    {"RNN", rnn, "rnn", " hidden_size "},
    {0},
};
