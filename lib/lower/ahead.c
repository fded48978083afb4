#include "lower/ahead.h"

#include "lower/backends/backends.h"

bool fxqbase_bind_inputs(fxq_session *s, const fxq_tensor *types) {
    for (size_t i = 0; i < s->program->graph->inputs.count; i++)
        s->inputs[i] = types[i];
    return bind_next_stage(s) && place_stage(s, 0);
}

bool fxqbase_bind_after(fxq_session *s, size_t stage, bool condition) {
    const size_t last = s->stages[stage].end - 1;
    const fxq_node *n = s->program->steps.at[last].node;
    if (s->calls[last].op && has_trait(n, OP_DEFINES_SIZES)) {
        fxq_tensor *source = bound(&s->binding, arg(n, 0));
        void *place = source->data;
        source->data = &condition;
        binding_read(&s->binding, n);
        source->data = place;
    }
    s->bound_stages = stage + 1;
    return !failed(s->ctx) && bind_next_stage(s) && place_stage(s, stage + 1);
}

bool fxqbase_is_builtin(fxq_context *ctx, const kernel *k) {
    for (const registered_backend *b = backend_find(ctx, NULL); b; b = b->fallback)
        for (size_t i = 0; i < b->builtin_count; i++)
            if (b->converters.at[i]->def.kernel == k)
                return true;
    return false;
}

size_t fxqbase_work_bytes(const op_call *c) {
    fxq_context own = {.options = c->ctx->options};
    arena memory = {.ctx = c->ctx};
    const int count = c->count + op_result_count(c->op);
    fxq_tensor *tensors = ARENA_NEW(&memory, fxq_tensor, count);
    const fxq_tensor **in = ARENA_NEW(&memory, const fxq_tensor *, count);
    for (int i = 0; i < count && !failed(c->ctx); i++) {
        const fxq_tensor *t = i < c->count ? c->in[i] : &c->out[i - c->count];
        if (!t)
            continue;
        tensors[i] = *t;
        tensors[i].data = arena_alloc(&memory, 1, tensor_bytes(t));
        in[i] = &tensors[i];
    }
    if (!failed(c->ctx))
        op_eval(&(op_call){c->op, &own, c->dims, c->count, in, c->attrs, tensors + c->count});
    if (must_stop(&own))
        error_set(c->ctx, own.status, "%s", own.message);
    mem_free(&own, own.work.memory);
    arena_free(&memory);
    return own.work.capacity;
}
