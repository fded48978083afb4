/* Making a session, and running it. */
#include "exec/session.h"

#include "base/arith.h"
#include "base/os/cpu.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/state/state.h"
#include "ops/moves.h"

/* Makes room for what the kernels bind, so that binding allocates nothing. */
static void init_steps(fxq_session *s) {
    const fxq_program *p = s->program;
    s->calls = ARENA_NEW(&s->arena, bound_step, p->steps.count);
    for (size_t i = 0; s->calls && i < p->steps.count; i++) {
        const kernel *k = p->steps.at[i].kernel;
        int count = p->steps.at[i].node->arg_count;
        if (k)
            s->calls[i].bound = arena_alloc(&s->arena, 1, kernel_bound_bytes(k, count));
        s->most_arguments = max64(s->most_arguments, count);
    }
    s->arguments = ARENA_NEW(&s->arena, const void *, s->most_arguments);
}

static bool init_session(fxq_session *s, const fxq_session_options *options) {
    const fxq_program *p = s->program;
    if (!options_read(s->ctx, &s->options, sizeof s->options, options) ||
        !check_not_newer(s->ctx, s->options.flags <= (FXQ_RUN_ALLOW_NAN | FXQ_RUN_KEEP_AXES)))
        return false;
    int threads =
        s->options.threads ? s->options.threads : (int)min64(cpu_core_count(), POOL_MAX_THREADS);
    if (threads < 1 || threads > POOL_MAX_THREADS)
        return FAIL(s->ctx, FXQ_ERROR_INVALID, "`threads` must be from 1 to %d", POOL_MAX_THREADS);
    s->pool = pool_new(s->ctx, threads);
    init_steps(s);
    s->inputs = ARENA_NEW(&s->arena, fxq_tensor, p->graph->inputs.count);
    s->outputs = ARENA_NEW(&s->arena, fxq_tensor, p->graph->output->arg_count);
    if (failed(s->ctx) || !binding_init(&s->binding, &s->arena, p->graph) ||
        !plan_init(&s->plan, &s->arena, p) || !steady_init(&s->steady, &s->arena, p) ||
        !repeats_init(&s->repeats, &s->arena, p))
        return false;
    s->binding.allows_nan = s->options.flags & FXQ_RUN_ALLOW_NAN;
    size_t barriers = 0;
    for (size_t i = 0; i < p->steps.count; i++)
        barriers += is_barrier(p->steps.at[i].node);
    s->stages = ARENA_NEW(&s->arena, run_stage, barriers + 1);
    if (!s->stages || !loops_init(&s->loops, &s->binding))
        return false;
    s->stage_count = 1;
    for (size_t i = 0; i < p->steps.count; i++) {
        s->stages[s->stage_count - 1].end = i + 1;
        if (is_barrier(p->steps.at[i].node))
            s->stages[s->stage_count++] = (run_stage){i + 1, i + 1};
    }
    if (p->delegate.open)
        s->delegated = p->delegate.open(p->delegate.detail, &s->arena, &s->binding, threads);
    return !failed(s->ctx);
}

fxq_session *fxq_session_new(fxq_context *ctx, const fxq_program *program,
                             const fxq_session_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    if (!program) {
        error_set(ctx, FXQ_ERROR_INVALID, "a session needs a program");
        return NULL;
    }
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
    if (session->delegated)
        session->program->delegate.close(session->delegated);
    if (session->state)
        state_close(session);
    pool_free(session->pool);
    loops_free(&session->loops);
    for (size_t i = 0; i < session->stage_count; i++)
        mem_free(session->ctx, session->stages[i].activations.memory);
    mem_free(session->ctx, session->carried.memory);
    arena_free(&session->arena);
    mem_free(session->ctx, session);
}

static size_t bytes_to_carry(const fxq_session *s, const fxq_tensor *input) {
    for (size_t i = 0; i < s->stage_count; i++) {
        const growing_buffer *own = &s->stages[i].activations;
        if ((uintptr_t)input->data - (uintptr_t)own->memory < own->capacity)
            return (size_t)round_up((int64_t)tensor_bytes(input), MEMORY_ALIGNMENT);
    }
    return 0;
}

/* A result that comes back as an input, as a stream's state does, would be overwritten. */
static bool carry_results(fxq_session *s, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += bytes_to_carry(s, &s->inputs[i]);
    if (total && !buffer_reserve(s->ctx, &s->carried, 1, total))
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

bool take_inputs(fxq_session *s, const fxq_tensor *inputs, int count) {
    if (s->state) {
        inputs = state_inputs(s, inputs, count);
        count = (int)s->program->graph->inputs.count;
    }
    if (failed(s->ctx) || !check_inputs(s->ctx, s->program->graph, inputs, count))
        return false;
    for (int i = 0; i < count; i++) {
        s->bound_stages = same_type(&s->inputs[i], &inputs[i]) ? s->bound_stages : 0;
        s->inputs[i] = inputs[i];
        /* Kernels may do arithmetic on the pointer of an empty tensor. */
        if (!inputs[i].data)
            s->inputs[i].data = s;
    }
    return carry_results(s, (size_t)count);
}

static bool call_kernel(const fxq_session *s, size_t index, const void *const *arguments,
                        void *const *results) {
    const bound_step *b = &s->calls[index];
    return b->kernel->run(&(kernel_call){sizeof(kernel_call), b->bound, arguments, results,
                                         b->scratch, s->program->steps.at[index].packed.data,
                                         s->program->isa, s->pool, s->binding.lost_nan});
}

/* Inputs and views get their memory anew in each run, so the operands are looked up here. */
static bool run_kernel(const fxq_session *s, size_t index) {
    const op_call *c = s->calls[index].op;
    void *results[MAX_RESULTS];
    for (int i = 0; i < c->count; i++)
        s->arguments[i] = c->in[i] ? c->in[i]->data : NULL;
    for (int i = 0, count = op_result_count(c->op); i < count; i++)
        results[i] = c->out[i].data;
    return call_kernel(s, index, s->arguments, results);
}

/* For a step that has no kernel, or whose kernel has left it to the op. */
static void evaluate(const fxq_session *s, size_t index) {
    const bound_step *b = &s->calls[index];
    if (b->kernel && (b->kernel->packs || (b->kernel->overwrites && !is_scatter(b->op->op))))
        error_set(s->ctx, FXQ_ERROR_UNSUPPORTED, "kernel '%s' failed", b->kernel->name);
    else if (!s->state || !b->kernel || state_make_dense(s, s->program->steps.at[index].node))
        op_eval(b->op);
}

/* Returns the name of what ran. */
static const char *compute(const fxq_session *s, size_t index) {
    const bound_step *b = &s->calls[index];
    const op_call *c = b->op;
    if (b->is_view) {
        c->out->data = (char *)c->in[0]->data + b->view_offset;
        return "view";
    }
    if (c->op->traits & OP_VIEW || (b->is_idle && c->out->data == c->in[0]->data)) {
        c->out->data = c->in[0]->data;
        return "view";
    }
    if (b->kernel && run_kernel(s, index))
        return b->kernel->name;
    if (c->op == &op_run_key)
        *(run_key *)c->out->data = s->key;
    else
        evaluate(s, index);
    return "eval";
}

static bool run_region(fxq_session *s, size_t index) {
    const fxq_program *p = s->program;
    fxq_step done = {sizeof done, (int)index};
    if ((!s->state || state_before_region(s)) &&
        p->delegate.run(s->delegated, p->steps.at[index].region, &done) && done.node &&
        s->options.after_step)
        s->options.after_step(s->options.user, &done);
    return !failed(s->ctx);
}

/* For a step whose work the state has done. A cache is not dense, so the new rows are shown. */
static void report_state_step(const fxq_session *s, size_t index) {
    const fxq_node *n = s->program->steps.at[index].node;
    const op_call *c = s->calls[index].op;
    if (s->state->lies_in[n->id] && s->state->lies_in[n->id]->append == n)
        s->options.after_step(s->options.user, &(fxq_step){sizeof(fxq_step), (int)index, n,
                                                           "append", c->in[c->count - 1]});
}

static bool run_step(fxq_session *s, size_t stage, size_t index) {
    const fxq_node *n = s->program->steps.at[index].node;
    const op_call *c = s->calls[index].op;
    if (s->state && s->state->has_part[index] && state_run_step(s, index)) {
        if (s->options.after_step && !failed(s->ctx))
            report_state_step(s, index);
        return !failed(s->ctx);
    }
    const char *kernel_name = "loop";
    if (is_loop_op(c->op))
        loops_step(&s->loops, n, &s->stage);
    else
        kernel_name = compute(s, index);
    binding_check_nan(&s->binding);
    if (c->op->traits & OP_DEFINES_SIZES && binding_read(&s->binding, n))
        s->bound_stages = stage + 1;
    if (s->options.after_step && !failed(s->ctx))
        s->options.after_step(s->options.user, &(fxq_step){sizeof(fxq_step), (int)index, n,
                                                           kernel_name, c->out, op_macs(c)});
    if (failed(s->ctx))
        blame(s->ctx, n);
    return !failed(s->ctx);
}

/* Progress does not fall when a loop goes back. */
static bool may_go_on(const fxq_session *s, size_t index) {
    return !s->ctx->options.progress ||
           progress_reach(s->ctx, max64((int64_t)index, s->ctx->progress.done));
}

static bool run_all_steps(fxq_session *s, size_t stage) {
    const fxq_program *p = s->program;
    for (size_t i = s->stages[stage].first; i < s->stages[stage].end; i++) {
        if (!may_go_on(s, i) || (p->steps.at[i].ends_region && !run_region(s, i)))
            return false;
        if (s->calls[i].op && p->steps.at[i].region == NO_REGION &&
            !(s->calls[i].runs_once && s->stages[stage].has_run) && !run_step(s, stage, i))
            return false;
    }
    s->stages[stage].has_run = true;
    return true;
}

static bool run_directly(const fxq_session *s, const repeat *r) {
    if (!call_kernel(s, r->index, (const void *const *)r->operands,
                     r->operands + r->argument_count))
        evaluate(s, r->index);
    if (binding_check_nan(&s->binding) && !failed(s->ctx))
        return true;
    blame(s->ctx, s->program->steps.at[r->index].node);
    return false;
}

static bool run_repeats(fxq_session *s, size_t stage) {
    const step *steps = s->program->steps.at;
    const repeat *r = s->repeats.repeats + s->stages[stage].first;
    for (const repeat *end = r + s->stages[stage].repeat_count; r < end; r++) {
        if (end - r > 4) {
            __builtin_prefetch(&steps[r[4].index]);
            __builtin_prefetch(&s->calls[r[4].index]);
            __builtin_prefetch(r[4].operands);
            prefetch_far(&steps[r[2].index], &s->calls[r[2].index]);
            if (!r[1].operands)
                prefetch_near(&steps[r[1].index], &s->calls[r[1].index]);
        }
        if (!may_go_on(s, r->index) ||
            !(r->operands ? run_directly(s, r) : run_step(s, stage, r->index)))
            return false;
    }
    return true;
}

static bool run_steps(fxq_session *s, size_t index) {
    run_stage *stage = &s->stages[index];
    /* A callback must see every step, and the list knows no regions. */
    if (s->options.after_step || s->delegated)
        return run_all_steps(s, index);
    if (stage->has_run)
        return run_repeats(s, index);
    if (!run_all_steps(s, index))
        return false;
    stage->repeat_count = list_repeats(s, stage->first, stage->end);
    return true;
}

bool bind_first_stage(fxq_session *s) {
    return s->bound_stages || bind_next_stage(s);
}

bool run_stages(fxq_session *s) {
    const fxq_program *p = s->program;
    for (size_t i = 0; i < p->graph->inputs.count; i++)
        bound(&s->binding, p->graph->inputs.at[i])->data = s->inputs[i].data;
    if (s->state)
        state_begin(s);
    progress_begin(s->ctx, "running", (int64_t)p->steps.count);
    for (s->stage = 0; s->stage < s->stage_count; s->stage++)
        if ((s->stage == s->bound_stages && !bind_next_stage(s)) || !place_stage(s, s->stage) ||
            !direct_outputs(s, s->stage) || !run_steps(s, s->stage))
            break;
    return progress_end(s->ctx);
}

bool bind_all_stages(fxq_session *s, const fxq_tensor *inputs, int input_count) {
    return take_inputs(s, inputs, input_count) && lend(s, inputs, input_count, NULL, 0, NULL) &&
           bind_first_stage(s) && (s->stage_count == 1 ? place_stage(s, 0) : run_stages(s));
}

const fxq_tensor *fxq_run(fxq_session *session, const fxq_tensor *inputs, int input_count) {
    return fxq_run_into(session, inputs, input_count, NULL, 0, NULL);
}

const fxq_tensor *fxq_run_into(fxq_session *session, const fxq_tensor *inputs, int input_count,
                               const fxq_buffer *outputs, int output_count,
                               const fxq_buffer *lent_arena) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_session *s = session;
    if (!s || failed(s->ctx) || !take_inputs(s, inputs, input_count) ||
        !lend(s, inputs, input_count, outputs, output_count, lent_arena) || !bind_first_stage(s) ||
        !run_stages(s))
        return NULL;
    const fxq_program *p = s->program;
    for (int i = 0; i < p->graph->output->arg_count; i++)
        s->outputs[i] = *bound(&s->binding, arg(p->graph->output, i));
    if (!copy_outputs(s) || (s->state && !state_commit(s)))
        return NULL;
    const bool squeezes = !(s->options.flags & FXQ_RUN_KEEP_AXES);
    for (size_t i = 0; squeezes && i < p->graph->squeezed_axes.count; i++)
        s->outputs[i] = squeezed_output(p->graph, (int)i, s->outputs[i]);
    s->key.run++;
    return s->outputs;
}

void fxq_session_seed(fxq_session *session, uint64_t seed, uint64_t run) {
    if (session)
        session->key = (run_key){seed, run};
}

int fxq_session_threads(const fxq_session *session) {
    return pool_threads(session->pool);
}

size_t fxq_session_arena_bytes(const fxq_session *session) {
    int64_t bytes = 0;
    for (size_t i = 0; i < session->bound_stages; i++)
        bytes += session->stages[i].bytes;
    return saturated_size(bytes);
}
