/* Binding a session's stages to sizes: types, kernels, and places in memory.
 *
 * A session with state *patches* a stage that it has bound before. Only the steps whose sizes have
 * changed are bound again. Those are marked as varying, and the plan gives them memory of their own
 * with some to spare, so that it still fits after the next change. */
#include "exec/state/state.h"

#include "base/arith.h"

enum { LEAST_SPARE_BYTES = 2048 };

static void bind_step(const fxq_session *s, size_t index) {
    const step *compiled = &s->program->steps.at[index];
    bound_step *b = &s->calls[index];
    b->kernel = NULL;
    b->scratch_bytes = 0;
    /* An appending concat runs no kernel. */
    if (!b->op || !compiled->kernel || tensor_count(b->op->out) == 0 ||
        (s->state && s->state->lies_in[compiled->node->id]))
        return;
    kernel_setup setup = program_kernel_setup(s->program, compiled, b->op);
    setup.threads = pool_threads(s->pool);
    if (s->state && s->state->has_part[index])
        setup.stored = state_stored(s, compiled, b->op);
    int64_t scratch_bytes = compiled->kernel->bind(&setup, b->bound);
    if (scratch_bytes >= 0) {
        b->kernel = compiled->kernel;
        b->scratch_bytes = scratch_bytes;
    } else if (compiled->kernel->packs) {
        error_set(s->ctx, FXQ_ERROR_UNSUPPORTED,
                  "kernel '%s' declined sizes after it packed weights", compiled->kernel->name);
    }
    if (failed(s->ctx))
        blame(s->ctx, compiled->node);
}

static void plan_stage(fxq_session *s, run_stage *stage) {
    const fxq_program *p = s->program;
    /* Later stages may have kept views of this one's memory. */
    for (run_stage *later = stage; later < s->stages + s->patchable_stages; later++)
        later->has_run = false;
    find_shortcuts(&s->steady, p, s->calls, stage->first, stage->end, !s->lent.has_arena);
    plan_update(&s->plan, p, s->calls, stage->first, stage->end);
    stage->bytes = s->plan.bytes;
    stage->memory = NULL;
}

bool place_stage(fxq_session *s, size_t index) {
    const fxq_program *p = s->program;
    run_stage *stage = &s->stages[index];
    char *memory = stage_memory(s, index);
    if (!memory || memory == stage->memory)
        return memory != NULL;
    stage->memory = NULL;
    stage->has_run = false;
    for (size_t i = stage->first; i < stage->end; i++) {
        const op_call *c = s->calls[i].op;
        int64_t buffer = p->buffer_of[p->steps.at[i].node->id];
        for (int k = 0; c && !step_is_view(&p->steps.at[i]) && k < op_result_count(c->op); k++)
            c->out[k].data = memory + s->plan.buffer_offsets[buffer + k];
        s->calls[i].scratch = memory + s->plan.scratch_offsets[i];
        if (p->steps.at[i].ends_region && !p->delegate.bind(s->delegated, p->steps.at[i].region))
            return false;
    }
    stage->memory = memory;
    return true;
}

static void forget_spare_bytes(const fxq_session *s, const step *compiled) {
    const fxq_node *n = compiled->node;
    for (int k = 0; !step_is_view(compiled) && k < op_result_count(n->op); k++) {
        int64_t *least = &s->plan.least_bytes[s->program->buffer_of[n->id] + k];
        *least = min64(*least, 0);
    }
}

static bool bind_whole_stage(fxq_session *s, run_stage *stage) {
    const fxq_program *p = s->program;
    const bool is_first = stage == s->stages;
    if (is_first ? !binding_update(&s->binding, s->inputs) || (s->state && !state_make_room(s))
                 : !binding_advance(&s->binding, p->steps.at[stage->first - 1].node))
        return false;
    if (s->state)
        steering_changed(&s->watch, s->binding.dim_values);
    for (size_t i = stage->first; i < stage->end && !failed(s->ctx); i++) {
        const size_t id = p->steps.at[i].node->id;
        s->calls[i] = (bound_step){s->binding.skipped[id] ? NULL : &s->binding.calls[id],
                                   .bound = s->calls[i].bound};
        bind_step(s, i);
        if (s->state) {
            step_sizes_changed(&s->watch, i, s->binding.dim_values);
            forget_spare_bytes(s, &p->steps.at[i]);
        }
    }
    if (!failed(s->ctx))
        plan_stage(s, stage);
    return !failed(s->ctx);
}

static int64_t with_spare(int64_t bytes) {
    return bytes + max64(bytes / 2, LEAST_SPARE_BYTES);
}

/* Infers and binds one step again. Both take an argument that has data for a constant. */
static void bind_again(fxq_session *s, size_t index) {
    const fxq_node *n = s->program->steps.at[index].node;
    const op_call *c = s->calls[index].op;
    const uint64_t variables = s->watch.variables[index];
    for (int i = 0; i < c->count; i++) {
        fxq_tensor *t = i < 64 && variables >> i & 1 ? (fxq_tensor *)c->in[i] : NULL;
        s->arguments[i] = t ? t->data : NULL;
        if (t)
            t->data = NULL;
    }
    if (binding_infer(&s->binding, n))
        bind_step(s, index);
    for (int i = 0; i < c->count; i++)
        if (s->arguments[i])
            ((fxq_tensor *)c->in[i])->data = (void *)s->arguments[i];
}

/* False if the plan no longer fits. */
static bool patch_step(fxq_session *s, size_t index) {
    const step *compiled = &s->program->steps.at[index];
    bound_step *b = &s->calls[index];
    const int count = step_is_view(compiled) ? 0 : op_result_count(b->op->op);
    const int64_t planned_scratch = b->scratch_bytes;
    void *places[MAX_RESULTS];
    size_t old_bytes[MAX_RESULTS];
    for (int k = 0; k < count; k++) {
        places[k] = b->op->out[k].data;
        old_bytes[k] = tensor_bytes(&b->op->out[k]);
    }
    bind_again(s, index);
    bool fits = b->varies && b->scratch_bytes <= planned_scratch;
    b->varies = true;
    b->scratch_bytes =
        b->scratch_bytes <= planned_scratch ? planned_scratch : with_spare(b->scratch_bytes);
    for (int k = 0; k < count && !failed(s->ctx); k++) {
        int64_t *least = &s->plan.least_bytes[s->program->buffer_of[compiled->node->id] + k];
        const size_t bytes = tensor_bytes(&b->op->out[k]);
        b->op->out[k].data = places[k];
        if (*least != OUTSIDE_PLAN && bytes != old_bytes[k] && (int64_t)bytes >= *least) {
            *least = with_spare((int64_t)bytes);
            fits = false;
        }
    }
    return fits;
}

static bool patch_stage(fxq_session *s, run_stage *stage) {
    const step *steps = s->program->steps.at;
    size_t *changed = s->watch.changed;
    size_t count = 0;
    for (size_t i = stage->first; i < stage->end; i++) {
        if (step_sizes_changed(&s->watch, i, s->binding.dim_values) && s->calls[i].op) {
            prefetch_far(&steps[i], &s->calls[i]);
            changed[count++] = i;
        }
    }
    for (size_t i = 0; i < count; i++)
        prefetch_near(&steps[changed[i]], &s->calls[changed[i]]);
    bool fits = true;
    for (size_t i = 0; i < count && !failed(s->ctx); i++)
        fits = patch_step(s, changed[i]) && fits;
    if (!fits && !failed(s->ctx))
        plan_stage(s, stage);
    return !failed(s->ctx);
}

bool bind_next_stage(fxq_session *s) {
    const size_t index = s->bound_stages;
    run_stage *stage = &s->stages[index];
    bool patches =
        index < s->patchable_stages && (index > 0 || binding_take_inputs(&s->binding, s->inputs)) &&
        binding_evaluate(&s->binding) && !steering_changed(&s->watch, s->binding.dim_values) &&
        (index > 0 || state_make_room(s));
    if (patches && patch_stage(s, stage)) {
        s->bound_stages++;
        return true;
    }
    s->patchable_stages = (size_t)min64((int64_t)s->patchable_stages, (int64_t)index);
    if (failed(s->ctx) || !bind_whole_stage(s, stage))
        return false;
    s->bound_stages++;
    /* A region is built anew at any change. */
    if (s->state && !s->delegated)
        s->patchable_stages = s->bound_stages;
    return true;
}
