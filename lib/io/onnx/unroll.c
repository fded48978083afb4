/* Unrolling a Loop or a Scan that cannot have one body for all its trips. */
#include "io/onnx/loop.h"

/* A body whose first results are its state for the next round. The others are collected. */
typedef struct unrolling {
    const Onnx__Graph *body;
    size_t input_count;
    const onnx_value **inputs;
    size_t state_at, state_count; /* among the inputs */
    VEC(value_list) rounds;
} unrolling;

static bool start_unrolling(importer *im, unrolling *u, size_t output_count) {
    u->body = graph_attribute(im, "body");
    u->input_count = im->node->n_inputs;
    u->inputs = ARENA_NEW(&im->arena, const onnx_value *, u->input_count);
    return u->inputs && check_outputs(im, u->body, output_count) &&
           check_outputs(im, u->body, u->state_count);
}

static void unroll_once(importer *im, unrolling *u) {
    im->unrolled_loops++;
    value_list results = import_subgraph(im, u->body, u->inputs, u->input_count);
    im->unrolled_loops--;
    if (results && VEC_PUSH(&im->arena, &u->rounds, results))
        for (size_t i = 0; i < u->state_count; i++)
            u->inputs[u->state_at + i] = results[i];
}

static fxq_node *collect(importer *im, const unrolling *u, size_t result, fxq_dim axis,
                         bool backwards) {
    size_t count = u->rounds.count;
    fxq_node **items = ARENA_NEW(&im->arena, fxq_node *, count);
    if (!items || count == 0)
        return UNSUPPORTED(im, "a loop that collects results must run at least once");
    for (size_t i = 0; i < count; i++)
        items[backwards ? count - 1 - i : i] = only_tensor(im, u->rounds.at[i][result]);
    return emit_stack(im, items, (int)count, axis);
}

static int64_t loop_limit(importer *im, const onnx_value *value, int64_t fallback) {
    const fxq_tensor *t = type_at(value ? only_tensor(im, value) : NULL);
    if (value && (!t->data || tensor_count(t) != 1))
        return FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED, "expected a known number of trips");
    return value ? element_integer(t, 0) : fallback;
}

/* The condition counts as the first of the state. */
void unroll_loop(importer *im) {
    unrolling u = {.state_at = 1, .state_count = im->node->n_inputs - 1};
    if (!start_unrolling(im, &u, im->node->n_outputs + 1))
        return;
    int64_t rounds = loop_limit(im, optional_value(im, 0), INT64_MAX);
    bool is_conditional = optional_value(im, 1) != NULL;
    u.inputs[1] =
        is_conditional ? input_value(im, 1) : tensor_value(im, emit_scalar(im, FXQ_BOOL, 1));
    for (size_t i = 2; i < u.input_count; i++)
        u.inputs[i] = input_value(im, (int)i);
    for (int64_t round = 0; round < rounds && !failed(im->ctx); round++) {
        if (is_conditional && !loop_limit(im, u.inputs[1], 1))
            break;
        u.inputs[0] = tensor_value(im, emit_scalar(im, FXQ_S64, (double)round));
        unroll_once(im, &u);
    }
    for (size_t i = 0; i < im->node->n_outputs && !failed(im->ctx); i++) {
        if (i + 1 < u.state_count)
            define_value(im, i, u.inputs[i + 2]);
        else
            define_output(im, i, collect(im, &u, i + 1, 0, false));
    }
}

/* Sets the body's scanned inputs for a round, and gives the number of rounds. */
static int64_t scan_inputs(importer *im, const unrolling *u, int64_t round) {
    const Onnx__Attribute *axes = attribute(im, "scan_input_axes");
    const Onnx__Attribute *backwards = attribute(im, "scan_input_directions");
    int64_t rounds = 0;
    for (size_t i = 0; u->state_count + i < u->input_count && !failed(im->ctx); i++) {
        fxq_node *x = input(im, (int)(u->state_count + i));
        int axis = build_axis(im->graph, listed(axes, i), type_at(x)->rank);
        fxq_dim length = type_at(x)->shape[axis];
        if (!fxq_dim_is_constant(length) || (i && length != rounds))
            return FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED,
                        "expected the scanned axes to have one fixed size");
        rounds = length;
        if (round < rounds)
            u->inputs[u->state_count + i] =
                tensor_value(im, COMPOSE(im, select, x, axis,
                                         listed(backwards, i) ? rounds - 1 - round : round));
    }
    return rounds;
}

void unroll_scan(importer *im) {
    int64_t scanned = int_attribute(im, "num_scan_inputs", 0);
    unrolling u = {.state_count = im->node->n_inputs - (size_t)scanned};
    if (!start_unrolling(im, &u, im->node->n_outputs))
        return;
    for (size_t i = 0; i < u.state_count; i++)
        u.inputs[i] = input_value(im, (int)i);
    for (int64_t round = 0; round < scan_inputs(im, &u, round); round++)
        unroll_once(im, &u);
    const Onnx__Attribute *axes = attribute(im, "scan_output_axes");
    const Onnx__Attribute *backwards = attribute(im, "scan_output_directions");
    for (size_t i = 0; i < im->node->n_outputs && !failed(im->ctx); i++) {
        size_t own = i - u.state_count;
        if (i < u.state_count)
            define_value(im, i, u.inputs[i]);
        else
            define_output(im, i,
                          collect(im, &u, i, listed(axes, own), listed(backwards, own) != 0));
    }
}
