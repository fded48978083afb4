/* Counting a graph's multiply-adds and bytes. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "flow/runner.h"
#include "ir/loops.h"
#include "ir/sizes/bind.h"
#include "lower/backend.h"
#include "lower/backends/backends.h"
#include "lower/blocks.h"
#include "lower/qdq.h"
#include "ops/attention.h"
#include "ops/integer/integer.h"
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
    const bool is_wide =
        is_call(x, &op_dequantize) && arg(x, 0)->results->dtype == FXQ_S16 && is_per_tensor(x);
    return (is_8_bit(x) || is_wide) && is_8_bit(weight) && is_stored(weight) &&
           (!is_call(x, &op_dequantize) || is_per_tensor(x) ||
            !constant_of(conversion_of(x).scale));
}

static bool multiplies_codes(const fxq_node *n) {
    if (is_integer_layer(n->op) || n->op == &op_int_matmul)
        return true;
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

typedef struct counter {
    fxq_cost cost;
    const partition *partition; /* of the graph; may be NULL */
    const fxq_node **originals; /* by id, while a copy of the partition's graph runs */
    arena scratch;
} counter;

static void add_call(counter *total, const fxq_node *n, int64_t macs) {
    fxq_cost *cost = &total->cost;
    const partition *p = total->partition;
    if (p && (p->backend->builtin_count || !p->reasons[n->id]))
        add_to(&cost->claimed_macs, macs);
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

/* The float model's samples also serve to count the work of one whose inputs are codes. */
static const fxq_tensor *with_code_types(arena *a, const fxq_graph *g, const fxq_tensor *inputs) {
    fxq_tensor *types =
        g->inputs.count ? arena_copy(a, inputs, g->inputs.count * sizeof *types) : NULL;
    for (size_t i = 0; types && i < g->inputs.count; i++) {
        if ((unsigned)types[i].dtype <= FXQ_BF16 && coded_value(g->inputs.at[i]).scale) {
            types[i].dtype = g->inputs.at[i]->results->dtype;
            types[i].data = NULL;
        }
    }
    return types ? types : inputs;
}

/* With no data to choose a branch, all of them count. */
static void count_by_types(const fxq_graph *g, const fxq_tensor *inputs, counter *total) {
    arena scratch = {.ctx = g->ctx};
    binding b;
    bool is_bound = true;
    inputs = with_code_types(&scratch, g, inputs);
    const int64_t *trips = binding_init(&b, &scratch, g) && binding_update(&b, inputs)
                               ? count_trips(&scratch, g, b.dim_values)
                               : NULL;
    for (const fxq_node *n = trips ? g->first : NULL; n; n = n->next) {
        const op_call *c = &b.calls[n->id];
        int64_t macs = !c->op ? 0 : is_bound ? op_macs(c) : macs_by_type(&b, n);
        add_call(total, n, __builtin_mul_overflow(macs, trips[n->id], &macs) ? INT64_MAX : macs);
        is_bound = is_bound && !has_trait(n, OP_DEFINES_SIZES);
    }
    arena_free(&scratch);
}

static void count_step(void *user, const fxq_step *done) {
    counter *total = user;
    add_call(total, total->originals ? total->originals[done->node->id] : done->node, done->macs);
}

/* A partition's graph runs with no further pass, so that each step is one of its nodes. */
static runner counting_runner(const fxq_graph *g, counter *total) {
    const fxq_session_options watch = {sizeof watch, 1, total, count_step, FXQ_RUN_ALLOW_NAN};
    fxq_graph *copy = graph_clone_unindexed(g);
    if (!copy || !total->partition)
        return runner_open(copy, &(fxq_quantize_options){.threads = 1}, &watch);
    total->originals = ARENA_NEW(&total->scratch, const fxq_node *, copy->id_count);
    for (const fxq_node *n = g->first, *twin = copy->first; total->originals && n && twin;
         n = n->next, twin = twin->next)
        total->originals[twin->id] = n;
    fxq_program *program = compile_as_it_is(copy);
    return (runner){program, fxq_session_new(g->ctx, program, &watch), (int)g->inputs.count};
}

/* Where sizes, branches or trips depend on data, only a run can tell. */
static bool depends_on_data(const fxq_graph *g) {
    return g->traits & OP_DEFINES_SIZES || has_conditional_loop(g);
}

static void count_call(const fxq_graph *g, const fxq_tensor *inputs, counter *total) {
    bool runs = depends_on_data(g);
    for (size_t i = 0; runs && i < g->inputs.count; i++)
        runs = inputs[i].data || !tensor_count(&inputs[i]);
    if (!runs) {
        count_by_types(g, inputs, total);
        return;
    }
    runner r = counting_runner(g, total);
    runner_run(&r, inputs);
    runner_close(&r);
}

static void count_mean(const fxq_graph *g, const fxq_samples *samples, counter *total) {
    int64_t count = min64(samples->count, MOST_SAMPLES_RUN);
    runner r = counting_runner(g, total);
    for (int64_t i = 0; i < count && !failed(g->ctx); i++)
        runner_run(&r, samples_read(g->ctx, samples, i * (samples->count / count)));
    runner_close(&r);
    total->cost.macs /= count;
    total->cost.int8_macs /= count;
    total->cost.claimed_macs /= count;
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

/* On the samples if `uses_samples`, and otherwise at the inputs, if any. */
static fxq_status count_cost(const fxq_graph *g, const partition *p, const fxq_tensor *inputs,
                             bool uses_samples, const fxq_samples *samples, fxq_cost *cost) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(g);
    if (!g || failed(ctx))
        return status_of(ctx);
    counter total = {.partition = p, .scratch = {.ctx = ctx}};
    fxq_samples own;
    const fxq_tensor *first = uses_samples && samples_open(&total.scratch, g, samples, &own)
                                  ? samples_read(ctx, &own, 0)
                                  : NULL;
    if (first && depends_on_data(g))
        count_mean(g, &own, &total);
    else if (first)
        count_by_types(g, first, &total);
    else if (inputs && !uses_samples)
        count_call(g, inputs, &total);
    arena_free(&total.scratch);
    return hand_over(g, total.cost, cost);
}

fxq_status fxq_graph_cost(const fxq_graph *graph, const fxq_tensor *inputs, fxq_cost *cost) {
    return count_cost(graph, NULL, inputs, false, NULL, cost);
}

fxq_status fxq_graph_cost_on(const fxq_graph *graph, const fxq_samples *samples, fxq_cost *cost) {
    return count_cost(graph, NULL, NULL, true, samples, cost);
}

fxq_status fxq_partition_cost(const fxq_partition *shown, const fxq_tensor *inputs,
                              const fxq_samples *samples, fxq_cost *cost) {
    return count_cost(shown ? shown->graph : NULL, (const partition *)shown, inputs,
                      samples != NULL, samples, cost);
}
