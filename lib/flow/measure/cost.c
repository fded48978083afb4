/* Counting a graph's multiply-adds and bytes. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "flow/runner.h"
#include "ir/loops.h"
#include "ir/sizes/bind.h"
#include "lower/backend.h"
#include "lower/blocks.h"
#include "lower/qdq.h"
#include "ops/attention.h"
#include "ops/layer.h"
#include "ops/recurrent.h"

#include <fxq/measure.h>

enum { MOST_SAMPLES_RUN = 32 };

static bool is_8_bit(const fxq_node *n) {
    return has_byte_codes(is_call(n, &op_dequantize) ? conversion_of(n).encoding
                                                     : encoding_of_type(n->results->dtype));
}

static bool is_stored(const fxq_node *n) {
    while (n->op && n->arg_count && arg(n, 0))
        n = arg(n, 0);
    return n->kind == FXQ_GET_ATTR;
}

/* Whether an int8 kernel can multiply these operands. Static scales for each channel of the input
 * rule that out, since they cannot be taken out of the sum. */
static bool suit_int8_kernel(const fxq_node *x, const fxq_node *weight) {
    return is_8_bit(x) && is_8_bit(weight) && is_stored(weight) &&
           (!is_call(x, &op_dequantize) || is_per_tensor(x) ||
            !constant_of(conversion_of(x).scale));
}

static bool multiplies_codes(const fxq_node *n) {
    if (n->op == &op_matmul)
        return suit_int8_kernel(arg(n, 0), arg(n, 1));
    return is_int8_attention(n) || is_lowered_recurrent(n->op) || is_int8_layer(n) ||
           multiplies_block_codes(n) ||
           (has_int8_form(n) && suit_int8_kernel(input_of(n), weight_of(n)));
}

static void add_to(int64_t *total, int64_t amount) {
    *total += min64(amount, INT64_MAX - *total);
}

/* Its input may be multiplied in float. */
static int64_t recurrent_int8_macs(const fxq_node *n, int64_t macs) {
    const fxq_node *weight = arg(n, RECURRENT_WEIGHT);
    const fxq_node *recurrence = arg(n, RECURRENT_RECURRENCE);
    const fxq_dim inputs = weight ? last_dim(weight->results) : 0;
    const fxq_dim size = last_dim(recurrence->results);
    if (!is_8_bit(recurrence) || !dim_is_constant(inputs) || !dim_is_constant(size))
        return 0;
    return weight && suit_int8_kernel(arg(n, RECURRENT_X), weight) ? macs
                                                                   : macs / (inputs + size) * size;
}

static void add_call(fxq_cost *cost, const fxq_node *n, int64_t macs) {
    add_to(&cost->macs, macs);
    if (macs && is_int8_recurrent(n))
        add_to(&cost->int8_macs, recurrent_int8_macs(n, macs));
    else if (macs && multiplies_codes(n))
        add_to(&cost->int8_macs, macs);
}

/* False if data decides one of its sizes. */
static bool give_sizes(const binding *b, const fxq_node *n, fxq_tensor *type) {
    *type = *n->results;
    for (int axis = 0; axis < type->rank; axis++) {
        type->shape[axis] = dim_value(type->shape[axis], b->dim_values);
        if (type->shape[axis] < 0)
            return false;
    }
    return tensor_check(&(fxq_context){0}, type);
}

/* Of a call that binding has not reached. */
static int64_t macs_by_type(const binding *b, const fxq_node *n) {
    fxq_tensor types[MAX_PARAMS + 1];
    const fxq_tensor *in[MAX_PARAMS];
    bool is_known =
        n->op->macs_per_element && n->arg_count <= MAX_PARAMS && give_sizes(b, n, types);
    for (int i = 0; is_known && i < n->arg_count; i++) {
        in[i] = arg(n, i) ? &types[i + 1] : NULL;
        is_known = !in[i] || give_sizes(b, arg(n, i), &types[i + 1]);
    }
    return is_known ? op_macs(&(op_call){n->op, NULL, NULL, n->arg_count, in, n->attrs, types}) : 0;
}

/* With no data to choose a branch, all of them count. */
static void count_by_types(const fxq_graph *g, const fxq_tensor *inputs, fxq_cost *cost) {
    arena scratch = {.ctx = g->ctx};
    binding b;
    bool is_bound = true;
    const int64_t *trips = binding_init(&b, &scratch, g) && binding_update(&b, inputs)
                               ? count_trips(&scratch, g, b.dim_values)
                               : NULL;
    for (const fxq_node *n = trips ? g->first : NULL; n; n = n->next) {
        const op_call *c = &b.calls[n->id];
        int64_t macs = !c->op ? 0 : is_bound ? op_macs(c) : macs_by_type(&b, n);
        add_call(cost, n, __builtin_mul_overflow(macs, trips[n->id], &macs) ? INT64_MAX : macs);
        is_bound = is_bound && !has_trait(n, OP_DEFINES_SIZES);
    }
    arena_free(&scratch);
}

static void count_step(void *cost, const fxq_step *done) {
    add_call(cost, done->node, done->macs);
}

static runner counting_runner(const fxq_graph *g, fxq_cost *cost) {
    return runner_open(graph_clone_unindexed(g), &(fxq_quantize_options){.threads = 1},
                       &(fxq_session_options){sizeof(fxq_session_options), 1, cost, count_step});
}

/* Where sizes, branches or trips depend on data, only a run can tell. */
static bool depends_on_data(const fxq_graph *g) {
    return g->traits & OP_DEFINES_SIZES || has_conditional_loop(g);
}

static void count_call(const fxq_graph *g, const fxq_tensor *inputs, fxq_cost *cost) {
    bool runs = depends_on_data(g);
    for (size_t i = 0; runs && i < g->inputs.count; i++)
        runs = inputs[i].data || !tensor_count(&inputs[i]);
    if (!runs) {
        count_by_types(g, inputs, cost);
        return;
    }
    runner r = counting_runner(g, cost);
    runner_run(&r, inputs);
    runner_close(&r);
}

static void count_mean(const fxq_graph *g, const fxq_samples *samples, fxq_cost *cost) {
    int64_t count = min64(samples->count, MOST_SAMPLES_RUN);
    runner r = counting_runner(g, cost);
    for (int64_t i = 0; i < count && !failed(g->ctx); i++)
        runner_run(&r, samples_read(g->ctx, samples, i * (samples->count / count)));
    runner_close(&r);
    cost->macs /= count;
    cost->int8_macs /= count;
}

/* Gives the caller what its struct has room for. */
static fxq_status hand_over(const fxq_graph *g, fxq_cost total, fxq_cost *cost) {
    if (cost->size < sizeof cost->size)
        error_set(g->ctx, FXQ_ERROR_INVALID, "the `size` member of a struct is not set");
    EACH_NODE(n, g) {
        add_to(&total.constant_bytes,
               n->kind == FXQ_GET_ATTR ? (int64_t)tensor_bytes(n->results) : 0);
    }
    total.size = cost->size;
    memcpy(cost, &total, cost->size < sizeof total ? cost->size : sizeof total);
    return g->ctx->status;
}

fxq_status fxq_graph_cost(const fxq_graph *graph, const fxq_tensor *inputs, fxq_cost *cost) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_cost total = {0};
    if (failed(fxq_graph_context(graph)))
        return status_of(fxq_graph_context(graph));
    if (inputs)
        count_call(graph, inputs, &total);
    return hand_over(graph, total, cost);
}

fxq_status fxq_graph_cost_on(const fxq_graph *graph, const fxq_samples *samples, fxq_cost *cost) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_cost total = {0};
    fxq_samples own;
    if (failed(ctx))
        return status_of(ctx);
    arena scratch = {.ctx = ctx};
    const fxq_tensor *first =
        samples_open(&scratch, graph, samples, &own) ? samples_read(ctx, &own, 0) : NULL;
    if (first && depends_on_data(graph))
        count_mean(graph, &own, &total);
    else if (first)
        count_by_types(graph, first, &total);
    arena_free(&scratch);
    return hand_over(graph, total, cost);
}
