/* Running a graph as it is, node by node on each op's eval. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/trips.h"
#include "ir/formats/print.h"

#include <fxq/run.h>

typedef struct interpreter {
    const fxq_graph *graph;
    arena arena;
    binding binding;
    size_t *unread; /* by node id: the uses still to come; for a tuple, those of its items too */
    fxq_tensor *outputs;
    running_loops loops;
    int depth;      /* of the loops around the node */
    bool goes_back; /* to the start of the innermost */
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

static void evaluate(interpreter *it, const fxq_node *n) {
    const op_call *c = &it->binding.calls[n->id];
    for (int i = 0; c->op && i < op_result_count(c->op); i++)
        c->out[i].data = mem_alloc(c->ctx, 1, tensor_bytes(&c->out[i]));
    if (is_loop_op(c->op) && !failed(c->ctx))
        it->goes_back = loops_step(&it->loops, n, &(size_t){0});
    else if (c->op && !failed(c->ctx))
        op_eval(c);
    for (int i = 0; n->kind == FXQ_OUTPUT && i < n->arg_count; i++)
        it->outputs[i] = squeezed_output(it->graph, i, *bound(&it->binding, arg(n, i)));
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

static void release_arguments(const interpreter *it, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && --it->unread[owner_of(arg(n, i))->id] == 0)
            release(it, owner_of(arg(n, i)));
}

/* Drops what the trip has made, and gives the `loop`. */
static const fxq_node *go_back(interpreter *it, const fxq_node *end) {
    const fxq_node *loop = arg(end, REPEAT_LOOP);
    for (const fxq_node *n = end; n != loop; n = n->previous)
        release(it, n);
    binding_forget_after(&it->binding, loop);
    it->goes_back = false;
    return loop;
}

/* Within a loop another trip may follow, so its uses count only once the outermost has ended. */
static void leave_node(interpreter *it, const fxq_node *n) {
    it->depth += loops_opened(n);
    const fxq_node *read = n->op == &op_repeat ? arg(n, REPEAT_LOOP) : n;
    for (; it->depth == 0 && read != n->next; read = read->next)
        release_arguments(it, read);
    if (has_trait(n, OP_DEFINES_SIZES))
        binding_advance(&it->binding, n);
}

static void run_nodes(interpreter *it, fxq_node_hook *hook, void *user) {
    fxq_context *ctx = it->graph->ctx;
    int64_t done = 0;
    for (const fxq_node *n = it->graph->first; n && progress_reach(ctx, done); n = n->next) {
        done += it->depth == 0;
        if (!it->binding.skipped[n->id])
            run_node(it, n, hook, user);
        if (failed(ctx)) {
            blame(ctx, n);
            return;
        }
        if (it->goes_back)
            n = go_back(it, n);
        else
            leave_node(it, n);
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
        loops_init(&it.loops, &it.binding) && binding_update(&it.binding, inputs)) {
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
    loops_free(&it.loops);
    arena_free(&it.arena);
    return ctx->status;
}
