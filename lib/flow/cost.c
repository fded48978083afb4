/* Counting a graph's multiply-adds and bytes. */
#include "base/arith.h"
#include "base/float_mode.h"
#include "ir/bind.h"
#include "lower/backend.h"

#include <fxq/measure.h>

static bool is_8_bit(const fxq_node *n) {
    if (is_call(n, &op_dequantize))
        n = arg(n, 0);
    return n->results->dtype == FXQ_U8 || n->results->dtype == FXQ_S8;
}

static bool multiplies_codes(const fxq_node *n) {
    return n->op == &op_qlinear || n->op == &op_qconv ||
           (n->op != &op_attention && is_8_bit(arg(n, 0)) && is_8_bit(arg(n, 1)));
}

static void add_to(int64_t *total, int64_t amount) {
    *total += min64(amount, INT64_MAX - *total);
}

static void add_call(fxq_cost *cost, const fxq_node *n, int64_t macs) {
    add_to(&cost->macs, macs);
    add_to(&cost->int8_macs, macs && multiplies_codes(n) ? macs : 0);
}

static void count(const binding *b, fxq_cost *cost) {
    EACH_NODE(n, b->graph) {
        add_call(cost, n, b->calls[n->id].op ? op_macs(&b->calls[n->id]) : 0);
    }
}

static void count_step(void *cost, const fxq_step *done) {
    add_call(cost, done->node, done->macs);
}

/* Where sizes or branches depend on data, only a run can tell. */
static bool count_by_running(const fxq_graph *g, const fxq_tensor *inputs, fxq_cost *cost) {
    if (!(g->traits & OP_DEFINES_SIZES))
        return false;
    for (size_t i = 0; i < g->inputs.count; i++)
        if (!inputs[i].data && tensor_count(&inputs[i]))
            return false;
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *session =
        fxq_session_new(g->ctx, program,
                        &(fxq_session_options){sizeof(fxq_session_options), 1, cost, count_step,
                                               FXQ_RUN_ALLOW_NAN});
    fxq_run(session, inputs, (int)g->inputs.count);
    fxq_session_free(session);
    fxq_program_free(program);
    return true;
}

fxq_status fxq_graph_cost(const fxq_graph *graph, const fxq_tensor *inputs, fxq_cost *cost) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx))
        return status_of(ctx);
    arena scratch = {.ctx = ctx};
    binding b;
    fxq_cost total = {cost->size};
    if (cost->size < sizeof cost->size)
        error_set(ctx, FXQ_ERROR_INVALID, "the `size` member of a struct is not set");
    else if (inputs && !count_by_running(graph, inputs, &total) &&
             binding_init(&b, &scratch, graph) && binding_update(&b, inputs))
        count(&b, &total);
    EACH_NODE(n, graph) {
        add_to(&total.constant_bytes,
               n->kind == FXQ_GET_ATTR ? (int64_t)tensor_bytes(n->results) : 0);
    }
    memcpy(cost, &total, cost->size < sizeof total ? cost->size : sizeof total);
    arena_free(&scratch);
    return ctx->status;
}
