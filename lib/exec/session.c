/* Binding a program to input sizes, and running it. */
#include "exec/session.h"

#include "base/arith.h"
#include "base/cpu.h"

static bool init_session(fxq_session *s, const fxq_session_options *options) {
    const fxq_program *p = s->program;
    if (!options_read(s->ctx, &s->options, sizeof s->options, options))
        return false;
    int threads =
        s->options.threads ? s->options.threads : (int)min64(cpu_core_count(), POOL_MAX_THREADS);
    if (threads < 1 || threads > POOL_MAX_THREADS)
        return FAIL(s->ctx, FXQ_ERROR_INVALID, "`threads` must be from 1 to %d", POOL_MAX_THREADS);
    s->pool = pool_new(s->ctx, threads);
    s->calls = ARENA_NEW(&s->arena, kernel_call, p->steps.count);
    s->inputs = ARENA_NEW(&s->arena, fxq_tensor, p->graph->inputs.count);
    s->outputs = ARENA_NEW(&s->arena, fxq_tensor, p->graph->output->arg_count);
    if (failed(s->ctx) || !binding_init(&s->binding, &s->arena, p->graph) ||
        !plan_init(&s->plan, &s->arena, p))
        return false;
    for (size_t i = 0; i < p->steps.count; i++) {
        const step *compiled = &p->steps.at[i];
        s->calls[i] = (kernel_call){&s->binding.calls[compiled->node->id], p->isa, compiled->packed,
                                    NULL, s->pool};
    }
    return true;
}

fxq_session *fxq_session_new(fxq_context *ctx, const fxq_program *program,
                             const fxq_session_options *options) {
    if (!program)
        error_set(ctx, FXQ_ERROR_INVALID, "a session needs a program");
    fxq_session *s = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *s);
    if (!s)
        return NULL;
    s->ctx = s->arena.ctx = ctx;
    s->program = program;
    if (init_session(s, options))
        return s;
    fxq_session_free(s);
    return NULL;
}

void fxq_session_free(fxq_session *session) {
    if (!session)
        return;
    pool_free(session->pool);
    mem_free(session->ctx, session->activations.memory);
    mem_free(session->ctx, session->carried.memory);
    arena_free(&session->arena);
    mem_free(session->ctx, session);
}

/* The contents are lost if it grows. */
static bool reserve(fxq_context *ctx, growing_buffer *b, size_t bytes) {
    if (b->memory && bytes <= b->capacity)
        return true;
    mem_free(ctx, b->memory);
    b->memory = mem_alloc(ctx, 1, bytes);
    b->capacity = b->memory ? bytes : 0;
    return b->memory != NULL;
}

static size_t bytes_to_carry(const fxq_session *s, const fxq_tensor *input) {
    bool inside =
        (uintptr_t)input->data - (uintptr_t)s->activations.memory < s->activations.capacity;
    return inside ? (size_t)round_up((int64_t)tensor_bytes(input), MEMORY_ALIGNMENT) : 0;
}

/* A result that comes back as an input, as a stream's state does, would be overwritten. */
static bool carry_results(fxq_session *s, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += bytes_to_carry(s, &s->inputs[i]);
    if (total && !reserve(s->ctx, &s->carried, total))
        return false;
    for (size_t i = 0, offset = 0; offset < total; i++) {
        size_t bytes = bytes_to_carry(s, &s->inputs[i]);
        if (bytes)
            s->inputs[i].data =
                memcpy(s->carried.memory + offset, s->inputs[i].data, tensor_bytes(&s->inputs[i]));
        offset += bytes;
    }
    return true;
}

static bool take_inputs(fxq_session *s, const fxq_tensor *inputs, int count) {
    if (!check_inputs(s->ctx, s->program->graph, inputs, count))
        return false;
    for (int i = 0; i < count; i++) {
        s->is_bound = s->is_bound && same_type(&s->inputs[i], &inputs[i]);
        s->inputs[i] = inputs[i];
        /* Kernels may do arithmetic on the pointer of an empty tensor. */
        if (!inputs[i].data)
            s->inputs[i].data = s;
    }
    return carry_results(s, (size_t)count);
}

static bool bind(fxq_session *s) {
    const fxq_program *p = s->program;
    if (!binding_update(&s->binding, s->inputs))
        return false;
    plan_update(&s->plan, p, s->calls);
    if (!reserve(s->ctx, &s->activations, (size_t)s->plan.bytes))
        return false;
    for (size_t i = 0; i < p->steps.count; i++) {
        const op_call *c = s->calls[i].op;
        int64_t buffer = p->buffer_of[p->steps.at[i].node->id];
        for (int k = 0; buffer != NO_BUFFER && k < op_result_count(c->op); k++)
            c->out[k].data = s->activations.memory + s->plan.buffer_offsets[buffer + k];
        s->calls[i].scratch = s->activations.memory + s->plan.scratch_offsets[i];
    }
    s->is_bound = true;
    return true;
}

static const char *run_step(const step *compiled, const kernel_call *k) {
    const op_call *c = k->op;
    if (c->op->traits & OP_VIEW) {
        c->out->data = c->in[0]->data;
        return "view";
    }
    if (!compiled->kernel || tensor_count(c->out) == 0) {
        op_eval(c);
        return "eval";
    }
    compiled->kernel->run(k);
    return compiled->kernel->name;
}

const fxq_tensor *fxq_run(fxq_session *session, const fxq_tensor *inputs, int input_count) {
    fxq_session *s = session;
    if (!s || failed(s->ctx) || !take_inputs(s, inputs, input_count) || (!s->is_bound && !bind(s)))
        return NULL;
    const fxq_program *p = s->program;
    for (int i = 0; i < input_count; i++)
        bound(&s->binding, p->graph->inputs.at[i])->data = s->inputs[i].data;
    for (size_t i = 0; i < p->steps.count; i++) {
        const fxq_node *n = p->steps.at[i].node;
        const op_call *c = s->calls[i].op;
        const char *kernel_name = run_step(&p->steps.at[i], &s->calls[i]);
        if (s->options.after_step && !failed(s->ctx))
            s->options.after_step(s->options.user, &(fxq_step){sizeof(fxq_step), (int)i, n,
                                                               kernel_name, c->out, op_macs(c)});
        if (failed(s->ctx)) {
            blame(s->ctx, n);
            return NULL;
        }
    }
    for (int i = 0; i < p->graph->output->arg_count; i++)
        s->outputs[i] = *bound(&s->binding, arg(p->graph->output, i));
    return s->outputs;
}

int fxq_session_threads(const fxq_session *session) {
    return pool_threads(session->pool);
}

size_t fxq_session_arena_bytes(const fxq_session *session) {
    return (size_t)session->plan.bytes;
}
