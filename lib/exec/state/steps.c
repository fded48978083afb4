/* The state's part in a run. */
#include "exec/state/state.h"

#include "base/arith.h"

void state_begin(fxq_session *s) {
    for (state_value *v = s->state->values; v < s->state->values + s->state->count; v++) {
        bound(&s->binding, v->input)->data = v->memory.memory;
        v->outcome = v->append && !v->relay ? APPENDED : REPLACED;
        v->has_appended = v->has_dense[PAST] = v->has_dense[PRESENT] = false;
    }
}

static state_value *cache_of(const session_state *state, const fxq_node *value) {
    return value ? state->lies_in[value->id] : NULL;
}

bool state_is_read_by(const session_state *state, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (cache_of(state, arg(n, i)))
            return true;
    return false;
}

/* A value has one address, so the kernel must take it with room in each of its places. */
static bool takes_room(const kernel *k, const fxq_node *n, const fxq_node *value) {
    for (int i = 0; k && i < n->arg_count; i++)
        if (arg(n, i) == value && (i >= 64 || !(k->reads_with_room >> i & 1)))
            return false;
    return k != NULL;
}

const fxq_tensor *const *state_stored(const fxq_session *s, const step *compiled,
                                      const op_call *c) {
    const session_state *state = s->state;
    for (int i = 0; i < c->count; i++) {
        const fxq_node *value = arg(compiled->node, i);
        const state_value *v = cache_of(state, value);
        state->stored_pointers[i] = c->in[i];
        if (!v || !takes_room(compiled->kernel, compiled->node, value))
            continue;
        state->stored[i] = *c->in[i];
        state->stored[i].shape[v->axis] = v->capacity;
        state->stored_pointers[i] = &state->stored[i];
    }
    return state->stored_pointers;
}

/* Points a cache's past or present at dense elements, which are copied at most once in a run. */
static bool make_dense(const fxq_session *s, const fxq_node *value) {
    state_value *v = cache_of(s->state, value);
    if (!v)
        return true;
    fxq_tensor *t = bound(&s->binding, value);
    const cache_view view = value == v->past ? PAST : PRESENT;
    t->data = v->memory.memory;
    if (shape_product(t, 0, v->axis) <= 1)
        return true;
    if (!reserve_growing(s->ctx, &v->dense[view], tensor_bytes(t)))
        return false;
    t->data = v->dense[view].memory;
    if (!v->has_dense[view])
        copy_rows(t, v->axis, t->data, t->shape[v->axis], v->memory.memory, v->capacity);
    v->has_dense[view] = true;
    return true;
}

bool state_make_dense(const fxq_session *s, const fxq_node *reader) {
    for (int i = 0; i < reader->arg_count; i++)
        if (!make_dense(s, arg(reader, i)))
            return false;
    return true;
}

bool state_before_region(const fxq_session *s) {
    for (const state_value *v = s->state->values; v < s->state->values + s->state->count; v++)
        if (v->is_read_by_region &&
            (!make_dense(s, v->past) || (v->has_appended && !make_dense(s, v->append))))
            return false;
    return true;
}

static void append_rows(const fxq_session *s, state_value *v, const op_call *c) {
    const int64_t row_bytes =
        shape_product(c->out, v->axis + 1, c->out->rank) * (int64_t)dtypes[c->out->dtype].size;
    int64_t rows = c->in[0]->shape[v->axis];
    for (int i = 1; i < c->count && make_dense(s, arg(v->append, i)); i++) {
        const fxq_tensor *part = c->in[i];
        if (tensor_count(part))
            copy_rows(part, v->axis, v->memory.memory + rows * row_bytes, v->capacity, part->data,
                      part->shape[v->axis]);
        rows += part->shape[v->axis];
    }
    v->has_appended = true;
}

/* False if what the relay passes on is a new value, which it must copy. */
static bool settles(state_value *v, const op_call *c) {
    const int index = c->op->traits & OP_CHOOSES ? (int)((const choose_attrs *)c->attrs)->index : 0;
    const fxq_node *source = arg(v->relay, index);
    if (source == v->append)
        v->outcome = APPENDED;
    else if (source == v->input || (source->kind == FXQ_GET_ATTR && !tensor_count(c->out)))
        v->outcome = UNCHANGED;
    return v->outcome != REPLACED;
}

bool state_run_step(fxq_session *s, size_t index) {
    const step *compiled = &s->program->steps.at[index];
    const fxq_node *n = compiled->node;
    const bound_step *b = &s->calls[index];
    state_value *v = cache_of(s->state, n);
    if (v) {
        if (n == v->append)
            append_rows(s, v, b->op);
        return true;
    }
    for (int i = 0; !step_is_view(compiled) && i < op_result_count(n->op); i++) {
        v = s->state->output_of[s->program->buffer_of[n->id] + i];
        if (v && ((v->relay == n && settles(v, b->op)) ||
                  !reserve_growing(s->ctx, &v->next, tensor_bytes(&b->op->out[i]))))
            return true;
        if (v)
            b->op->out[i].data = v->next.memory;
    }
    for (int i = 0; i < n->arg_count; i++) {
        v = cache_of(s->state, arg(n, i));
        if (v && takes_room(b->kernel, n, arg(n, i)))
            bound(&s->binding, arg(n, i))->data = v->memory.memory;
        else if (v && !s->binding.skipped[arg(n, i)->id] && !make_dense(s, arg(n, i)))
            return true;
    }
    return false;
}

/* Checks a replaced state's new value, and puts it in `next` unless it was computed there. */
static bool stage_value(fxq_session *s, state_value *v) {
    const fxq_tensor *result = &s->outputs[v->output_index];
    if (!state_admits(s, v, result))
        return false;
    if (v->next.memory && result->data == v->next.memory)
        return true;
    if (!reserve_growing(s->ctx, &v->next, tensor_bytes(result)))
        return false;
    copy_rows(result, NOT_A_CACHE, v->next.memory, 0, result->data, 0);
    return true;
}

/* An appended cache's new value is dense in `next`, and is read with that capacity. */
static void replace(fxq_session *s, state_value *v, const fxq_tensor *result) {
    state_swap(s->ctx, v);
    state_retype(s->state, v, result);
    v->capacity = v->axis == NOT_A_CACHE ? 0 : result->shape[v->axis];
}

bool state_commit(fxq_session *s) {
    session_state *state = s->state;
    for (state_value *v = state->values; v < state->values + state->count; v++)
        if (v->outcome == REPLACED && !stage_value(s, v))
            return false;
    const int64_t fed = fxq_state_length(s) + state->tokens;
    bool may_slide = true;
    for (state_value *v = state->values; v < state->values + state->count; v++) {
        fxq_tensor *result = &s->outputs[v->output_index];
        if (v->outcome == REPLACED)
            replace(s, v, result);
        else if (v->outcome == APPENDED)
            v->type = type_of(result);
        v->is_set = true;
        may_slide = may_slide && !v->append;
        *result = v->type;
    }
    state->dropped += may_slide ? max64(fed - fxq_state_length(s), 0) : 0;
    return true;
}
