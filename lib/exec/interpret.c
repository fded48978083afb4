/* Running a graph as it is, node by node on each op's eval. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ir/formats/print.h"
#include "ir/sizes/bind.h"

#include <fxq/run.h>

typedef struct interpreter {
    const fxq_graph *graph;
    arena arena;
    binding binding;
    size_t *unread; /* by node id: the uses still to come; for a tuple, those of its items too */
    fxq_tensor *outputs;
} interpreter;

static const fxq_node *owner_of(const fxq_node *n) {
    return is_call(n, &op_getitem) ? arg(n, 0) : n;
}

static void release(const interpreter *it, const fxq_node *n) {
    const op_call *c = &it->binding.calls[n->id];
    for (int i = 0; c->op && i < op_result_count(c->op); i++) {
        mem_free(it->graph->ctx, c->out[i].data);
        c->out[i].data = NULL;
    }
}

static void evaluate(const interpreter *it, const fxq_node *n) {
    const op_call *c = &it->binding.calls[n->id];
    for (int i = 0; c->op && i < op_result_count(c->op); i++)
        c->out[i].data = mem_alloc(c->ctx, 1, tensor_bytes(&c->out[i]));
    if (c->op && !failed(c->ctx))
        op_eval(c);
    for (int i = 0; n->kind == FXQ_OUTPUT && i < n->arg_count; i++)
        it->outputs[i] = *bound(&it->binding, arg(n, i));
}

static void run_node(interpreter *it, const fxq_node *n, fxq_node_hook *hook, void *user) {
    fxq_context *ctx = it->graph->ctx;
    evaluate(it, n);
    binding_check_nan(&it->binding);
    if (has_trait(n, OP_DEFINES_SIZES))
        binding_read(&it->binding, n);
    bool last = n->kind == FXQ_OUTPUT;
    uint64_t edits = it->graph->edits;
    if (hook && !failed(ctx))
        hook(user, n, last ? it->outputs : bound(&it->binding, n),
             last ? n->arg_count : node_result_count(n));
    if (edits != it->graph->edits)
        error_set(ctx, FXQ_ERROR_INVALID, "the hook changed the graph");
}

static void run_nodes(interpreter *it, fxq_node_hook *hook, void *user) {
    fxq_context *ctx = it->graph->ctx;
    int64_t done = 0;
    for (const fxq_node *n = it->graph->first; n && progress_reach(ctx, done++); n = n->next) {
        if (!it->binding.skipped[n->id])
            run_node(it, n, hook, user);
        if (failed(ctx)) {
            blame(ctx, n);
            return;
        }
        for (int i = 0; i < n->arg_count; i++)
            if (arg(n, i) && --it->unread[owner_of(arg(n, i))->id] == 0)
                release(it, owner_of(arg(n, i)));
        if (has_trait(n, OP_DEFINES_SIZES))
            binding_advance(&it->binding, n);
    }
}

fxq_status fxq_interpret(const fxq_graph *graph, const fxq_tensor *inputs, int input_count,
                         fxq_node_hook *hook, void *user) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx) || !graph_check_runnable(graph) ||
        !check_inputs(ctx, graph, inputs, input_count))
        return status_of(ctx);
    interpreter it = {graph, {.ctx = ctx}};
    size_t id_count = graph->id_count;
    it.unread = ARENA_NEW(&it.arena, size_t, id_count);
    it.outputs = ARENA_NEW(&it.arena, fxq_tensor, graph->output->arg_count);
    if (it.unread && it.outputs && binding_init(&it.binding, &it.arena, graph) &&
        binding_update(&it.binding, inputs)) {
        int64_t node_count = 0;
        EACH_NODE(n, graph) {
            node_count++;
            EACH_USE(u, n) {
                it.unread[owner_of(n)->id]++;
            }
        }
        for (int i = 0; i < input_count; i++)
            bound(&it.binding, graph->inputs.at[i])->data = inputs[i].data ? inputs[i].data : &it;
        progress_begin(ctx, "running", node_count);
        run_nodes(&it, hook, user);
        progress_end(ctx);
        for (size_t id = 0; id < id_count; id++)
            release(&it, &(fxq_node){.id = id});
    }
    arena_free(&it.arena);
    return ctx->status;
}
