/* Recurrent networks: stacks of layers in one or two directions, and single cells. */
#include "io/pt2/aten/ops.h"

enum { WEIGHT, RECURRENCE, BIAS, RECURRENT_BIAS, PARAMETERS };
enum { MOST_STATES = 2 };

typedef struct cell_kind {
    const char *name, *op;
    int states;
    sizes gates; /* for each of our gates, its place among PyTorch's */
    fxq_literal literal;
} cell_kind;

static const cell_kind *kind_of(const aten *a) {
    static const cell_kind kinds[] = {
        {"lstm", "lstm", 2, {4, {0, 3, 1, 2}}, {"input_forget", FXQ_LITERAL_INT, 1, {false}}},
        {"gru", "gru", 1, {3, {1, 0, 2}}, {"linear_before_reset", FXQ_LITERAL_INT, 1, {true}}},
        {"tanh", "rnn", 1, {1}, {"f", FXQ_LITERAL_WORD, .word = "tanh"}},
        {"relu", "rnn", 1, {1}, {"f", FXQ_LITERAL_WORD, .word = "relu"}},
    };
    const cell_kind *kind = kinds;
    while (strcmp(kind->name, a->frame->row->detail) != 0)
        kind++;
    return kind;
}

static fxq_node *in_our_order(aten *a, const aten_value *value) {
    const sizes *gates = &kind_of(a)->gates;
    fxq_node *rows = single(a, value);
    fxq_dim size = DIM(a, FLOOR_DIV, type_at(rows)->shape[0], gates->count);
    fxq_node *parts[COUNT_OF(gates->at)];
    for (int i = 0; rows && i < gates->count; i++)
        parts[i] = part_of(a, rows, 0, DIM(a, MUL, size, gates->at[i]), size, 1);
    return rows ? joined(a, 0, parts, gates->count) : NULL;
}

static fxq_node *state_argument(aten *a, int index) {
    const aten_value *states = positional(a, 1);
    if (index >= kind_of(a)->states)
        return NULL;
    return single(a, index < states->count ? &states->items[index] : states);
}

static fxq_node *run_layer(aten *a, fxq_node *x, const aten_value *const *parameters,
                           fxq_node *const *states, bool reverse) {
    fxq_node *args[] = {x, NULL, NULL, NULL, NULL, NULL, states[0], states[1]};
    for (int i = 0; i < PARAMETERS; i++)
        args[1 + i] = parameters[i] ? in_our_order(a, parameters[i]) : NULL;
    const cell_kind *kind = kind_of(a);
    return emit(a, kind->op, args, (int)COUNT_OF(args) - MOST_STATES + kind->states,
                WITH(kind->literal, int_literal("reverse", reverse)));
}

static fxq_node *cell(aten *a) {
    const aten_value *parameters[] = {positional(a, 2), positional(a, 3), named(a, "b_ih"),
                                      named(a, "b_hh")};
    fxq_node *states[] = {state_argument(a, 0), state_argument(a, 1)};
    fxq_node *results =
        run_layer(a, COMPOSE(a, unsqueeze, single_at(a, 0), 0), parameters, states, false);
    if (states[1])
        give(a, 1, COMPOSE(a, item, results, 2));
    return COMPOSE(a, item, results, 1);
}

/* Runs one layer in one direction, and adds its last states to `last`. */
static fxq_node *run_direction(aten *a, fxq_node *x, int index, bool reverse, fxq_node **last) {
    int count = int_argument(a, "has_biases", true) ? PARAMETERS : BIAS;
    const aten_value *parameters[PARAMETERS] = {0};
    fxq_node *states[MOST_STATES] = {0};
    for (int i = 0; i < count; i++)
        parameters[i] = &list_at(a, 2)->items[index * count + i];
    for (int i = 0; i < kind_of(a)->states; i++)
        states[i] = COMPOSE(a, select, state_argument(a, i), 0, index);
    fxq_node *results = run_layer(a, x, parameters, states, reverse);
    for (int i = 0; i < kind_of(a)->states; i++)
        last[i] =
            joined(a, 0, ARGS(last[i], COMPOSE(a, unsqueeze, COMPOSE(a, item, results, 1 + i), 0)));
    return COMPOSE(a, item, results, 0);
}

static fxq_node *network(aten *a) {
    bool batch_first = int_argument(a, "batch_first", false);
    int directions = int_argument(a, "bidirectional", false) ? 2 : 1;
    int per_layer = directions * (int_argument(a, "has_biases", true) ? PARAMETERS : BIAS);
    int layers = list_at(a, 2)->count / per_layer;
    bool drops = real_argument(a, "dropout", 0) != 0;
    if (int_argument(a, "train", false) && drops)
        return UNSUPPORTED(a, "the model was exported in training mode; call eval() on it first");
    if (layers != int_argument(a, "num_layers", 1) || layers * per_layer != list_at(a, 2)->count)
        return UNSUPPORTED(a, "an LSTM with `proj_size` is not supported");
    fxq_node *x = COMPOSE(a, swap, single_at(a, 0), 0, batch_first);
    fxq_node *last[MOST_STATES] = {0};
    for (int layer = 0; layer < layers && !failed(a->ctx); layer++) {
        fxq_node *halves[2];
        for (int i = 0; i < directions; i++)
            halves[i] = run_direction(a, x, layer * directions + i, i, last);
        x = joined(a, 2, halves, directions);
    }
    for (int i = 0; i < kind_of(a)->states; i++)
        give(a, 1 + i, last[i]);
    return COMPOSE(a, swap, x, 0, batch_first);
}

/* clang-format off */
const aten_op aten_recurrent_ops[] = {
    {"lstm.input", network, "lstm"},
    {"gru.input", network, "gru"},
    {"rnn_tanh.input", network, "tanh"},
    {"rnn_relu.input", network, "relu"},
    {"lstm_cell", cell, "lstm"},
    {"gru_cell", cell, "gru"},
    {"rnn_tanh_cell", cell, "tanh"},
    {"rnn_relu_cell", cell, "relu"},
    {0},
};
/* clang-format on */
