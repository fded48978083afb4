#include "lower/mock_backend.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGS = 16, MOST_VALUES = 256 };

typedef struct mock_network {
    fxq_graph *graph;
    fxq_node *nodes[MOST_VALUES]; /* by handle */
    intptr_t count;
} mock_network;

static const char *fault_in(const mock_log *log, const char *callback) {
    return log->failing && strcmp(log->failing, callback) == 0 ? "told to fail" : NULL;
}

static const char *outcome(const fxq_network *net, const char *callback) {
    return fxq_error_status(net->session) ? fxq_error_message(net->session)
                                          : fault_in(net->user, callback);
}

static fxq_node *remember(mock_network *own, fxq_value *v, fxq_node *copy) {
    if (++own->count == MOST_VALUES)
        abort();
    v->handle = own->count;
    return own->nodes[v->handle] = copy;
}

static const char *open_mock(void *user, int threads, void **session) {
    (void)threads;
    mock_log *log = user;
    if (fault_in(log, "open_session"))
        return fault_in(log, "open_session");
    log->sessions++;
    *session = fxq_context_new(NULL);
    return NULL;
}

static void close_mock(void *user, void *session) {
    ((mock_log *)user)->sessions--;
    fxq_context_free(session);
}

static const char *begin(fxq_network *net) {
    mock_log *log = net->user;
    mock_network *own = net->state = calloc(1, sizeof *own);
    log->networks++;
    log->builds++;
    own->graph = fxq_graph_new(net->session);
    for (int i = 0; i < net->input_count; i++) {
        fxq_value *v = net->inputs[i];
        remember(own, v, fxq_add_input(own->graph, fxq_node_name(v->node), v->tensor));
    }
    return outcome(net, "begin");
}

static fxq_node *copy_call(const fxq_layer *layer, const fxq_node *n);

static fxq_node *copy_value(const fxq_layer *layer, const fxq_node *n) {
    mock_network *own = layer->network->state;
    if (!fxq_node_tensor(n))
        return copy_call(layer, n);
    fxq_value *v = fxq_layer_value(layer, n);
    if (!v || v->handle)
        return v ? own->nodes[v->handle] : NULL;
    return remember(own, v,
                    v->role == FXQ_VALUE_CONSTANT ? fxq_add_constant(own->graph, "k", v->tensor)
                                                  : copy_call(layer, n));
}

static fxq_node *copy_call(const fxq_layer *layer, const fxq_node *n) {
    fxq_node *args[MOST_ARGS] = {0};
    fxq_literal literals[MOST_ARGS];
    int count = 0;
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        args[i] = fxq_node_arg(n, i) ? copy_value(layer, fxq_node_arg(n, i)) : NULL;
    for (; fxq_node_literal(n, count, &literals[count]); count++)
        literals[count] = fxq_layer_literal(layer, n, literals[count].name);
    return fxq_add_call(((mock_network *)layer->network->state)->graph, fxq_node_target(n), args,
                        fxq_node_arg_count(n), literals, count);
}

const char *mock_convert(const fxq_layer *layer) {
    fxq_node *results[MOST_ARGS] = {(fxq_node *)layer->root};
    int count = layer->result ? 1 : fxq_node_users(layer->root, results, MOST_ARGS);
    for (int i = 0; i < count; i++)
        copy_value(layer, results[i]);
    return outcome(layer->network, "convert");
}

static const char *finish(fxq_network *net) {
    mock_network *own = net->state;
    for (int i = 0; i < net->output_count; i++)
        fxq_add_output(own->graph, fxq_node_name(net->outputs[i]->node),
                       own->nodes[net->outputs[i]->handle]);
    return outcome(net, "finish");
}

static void take_results(void *user, const fxq_node *n, const fxq_tensor *values, int count) {
    const fxq_network *net = user;
    for (int i = 0; fxq_node_get_kind(n) == FXQ_OUTPUT && i < count; i++)
        memcpy(net->outputs[i]->tensor->data, values[i].data, fxq_tensor_bytes(&values[i]));
}

/* The outputs are spoiled first, which shows if one shares memory with an input. */
static const char *run(fxq_network *net) {
    fxq_tensor inputs[MOST_VALUES];
    ((mock_log *)net->user)->runs++;
    for (int i = 0; i < net->output_count; i++)
        memset(net->outputs[i]->tensor->data, 0x7f, fxq_tensor_bytes(net->outputs[i]->tensor));
    for (int i = 0; i < net->input_count; i++)
        inputs[i] = *net->inputs[i]->tensor;
    fxq_interpret(((mock_network *)net->state)->graph, inputs, net->input_count, take_results, net);
    return outcome(net, "run");
}

static void release(fxq_network *net) {
    ((mock_log *)net->user)->networks--;
    fxq_graph_free(((mock_network *)net->state)->graph);
    free(net->state);
}

void register_mock_like(fxq_context *context, mock_log *log, fxq_backend_def asked) {
    fxq_register_backend(context,
                         &(fxq_backend_def){sizeof asked, "mock", log, asked.min_region_size,
                                            open_mock, close_mock, begin, finish, run, release,
                                            asked.flags, asked.passes, asked.form, asked.layout,
                                            asked.activations, asked.weights});
}

void register_mock_with_passes(fxq_context *context, mock_log *log, int min_region_size,
                               const char *passes) {
    register_mock_like(context, log,
                       (fxq_backend_def){.min_region_size = min_region_size, .passes = passes});
}

void register_mock(fxq_context *context, mock_log *log, int min_region_size) {
    register_mock_with_passes(context, log, min_region_size, NULL);
}
