#include "exec/lent.h"

#include "base/sort.h"
#include "exec/state/state.h"

#include <assert.h>

_Static_assert((int)FXQ_ARENA_ALIGNMENT == (int)MEMORY_ALIGNMENT, "the plan counts on it");

/* Memory that a run touches. */
typedef struct span {
    uintptr_t start, end;
    const char *what, *name; /* the name may be NULL */
    bool is_lent;
} span;

static int output_count(const fxq_session *s) {
    return s->program->graph->output->arg_count;
}

static const char *output_name(const fxq_session *s, int index) {
    return s->program->graph->output_names.at[index];
}

static int64_t buffer_of_output(const fxq_session *s, int index) {
    return s->program->buffer_of[arg(s->program->graph->output, index)->id];
}

static void find_writers(const fxq_session *s, lent_output *by_buffer) {
    const fxq_program *p = s->program;
    for (size_t i = 0, stage = 0; i < p->steps.count; i++) {
        const fxq_node *n = p->steps.at[i].node;
        stage += i == s->stages[stage].end;
        for (int k = 0; !step_is_view(&p->steps.at[i]) && k < op_result_count(n->op); k++)
            by_buffer[p->buffer_of[n->id] + k] = (lent_output){bound(&s->binding, n) + k, stage};
    }
}

static bool init_lent(fxq_session *s) {
    if (s->lent.outputs)
        return true;
    const size_t count = (size_t)output_count(s);
    const size_t most_spans = s->program->graph->inputs.count + count + s->stage_count + 1;
    arena scratch = {.ctx = s->ctx};
    lent_output *by_buffer = ARENA_NEW(&scratch, lent_output, s->program->last_step.count);
    lent_output *outputs = ARENA_NEW(&s->arena, lent_output, count);
    s->lent.spans = ARENA_NEW(&s->arena, span, 2 * most_spans);
    if (!failed(s->ctx)) {
        find_writers(s, by_buffer);
        for (int i = 0; i < output_count(s); i++)
            if (buffer_of_output(s, i) != NO_BUFFER)
                outputs[i] = by_buffer[buffer_of_output(s, i)];
        for (size_t i = 0; s->state && i < s->state->count; i++)
            outputs[s->state->values[i].output_index].is_state = true;
        s->lent.outputs = outputs;
    }
    arena_free(&scratch);
    return !failed(s->ctx);
}

/* Plans for the outputs that have a buffer, which with an arena is all but the state's. */
static void plan_for(fxq_session *s, const fxq_buffer *buffers, bool has_arena) {
    lent_memory *lent = &s->lent;
    bool has_changed = has_arena != lent->has_arena;
    lent->has_arena = has_arena;
    lent->buffers = buffers;
    for (int i = 0; lent->outputs && i < output_count(s); i++) {
        lent_output *o = &lent->outputs[i];
        const bool has_buffer = !o->is_state && (has_arena || (buffers && buffers[i].data));
        has_changed = has_changed || has_buffer != o->has_buffer;
        o->has_buffer = has_buffer;
    }
    if (!has_changed)
        return;
    assert(lent->outputs);
    int64_t *least_bytes = s->plan.least_bytes;
    for (int i = 0; i < output_count(s); i++)
        if (lent->outputs[i].is_direct)
            least_bytes[buffer_of_output(s, i)] = 0;
    for (int i = 0; i < output_count(s); i++) {
        lent_output *o = &lent->outputs[i];
        /* The state, or an earlier output, may own the result already. */
        o->is_direct =
            o->has_buffer && o->result && least_bytes[buffer_of_output(s, i)] != OUTSIDE_PLAN;
        if (o->is_direct)
            least_bytes[buffer_of_output(s, i)] = OUTSIDE_PLAN;
    }
    s->bound_stages = s->patchable_stages = 0;
}

static span *add_span(span *end, const void *data, size_t bytes, span s) {
    s.start = (uintptr_t)data;
    s.end = bytes > UINTPTR_MAX - s.start ? UINTPTR_MAX : s.start + bytes;
    *end = s;
    return end + (data && bytes);
}

static int compare_starts(const void *a, const void *b) {
    const span *left = a;
    const span *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

static bool refuse_overlap(fxq_context *ctx, const span *lent, const span *other) {
    text message = {.ctx = ctx};
    for (const span *s = lent; s; s = s == lent ? other : NULL) {
        text_format(&message, "%s%s", s == lent ? "" : " overlaps ", s->what);
        if (s->name)
            text_format(&message, " '%s'", s->name);
    }
    error_set(ctx, FXQ_ERROR_INVALID, "%s", text_string(&message));
    text_free(&message);
    return false;
}

static bool check_apart(const fxq_session *s, const fxq_tensor *inputs, int input_count,
                        const fxq_buffer *buffers, fxq_buffer lent_arena) {
    assert(buffers);
    span *const spans = s->lent.spans;
    span *end = add_span(spans, lent_arena.data, lent_arena.bytes,
                         (span){.what = "the arena", .is_lent = true});
    for (int i = 0; i < output_count(s); i++)
        end = add_span(end, buffers[i].data, s->lent.outputs[i].is_state ? 0 : buffers[i].bytes,
                       (span){0, 0, "the buffer of output", output_name(s, i), true});
    for (int i = 0; i < input_count; i++)
        end = add_span(end, inputs[i].data, tensor_bytes(&inputs[i]),
                       (span){0, 0, "input", s->program->graph->inputs.at[i]->target});
    for (const run_stage *stage = s->stages; stage < s->stages + s->stage_count; stage++)
        end = add_span(end, stage->activations.memory, stage->activations.capacity,
                       (span){.what = "the session's own memory"});
    sort_in_room(spans, end - spans, sizeof *spans, compare_starts);
    /* Of the spans so far, the one that ends last. A lent one that overlaps none is always that. */
    for (const span *furthest = spans, *next = spans + 1; next < end; next++) {
        if (next->start < furthest->end && (next->is_lent || furthest->is_lent))
            return next->is_lent ? refuse_overlap(s->ctx, next, furthest)
                                 : refuse_overlap(s->ctx, furthest, next);
        furthest = next->end > furthest->end ? next : furthest;
    }
    return true;
}

static bool check_lent(const fxq_session *s, const fxq_buffer *buffers, int count,
                       fxq_buffer lent_arena) {
    if (!buffers || count != output_count(s))
        return FAIL(s->ctx, FXQ_ERROR_INVALID, "the model has %d outputs, but got %d buffers",
                    output_count(s), buffers ? count : 0);
    if ((uintptr_t)lent_arena.data % MEMORY_ALIGNMENT)
        return FAIL(s->ctx, FXQ_ERROR_INVALID, "the arena must be aligned to %d bytes",
                    MEMORY_ALIGNMENT);
    for (int i = 0; i < count; i++) {
        const size_t size = dtypes[arg(s->program->graph->output, i)->results->dtype].size;
        if ((uintptr_t)buffers[i].data % size)
            return FAIL(s->ctx, FXQ_ERROR_INVALID,
                        "the buffer of output '%s' must be aligned to %zu bytes", output_name(s, i),
                        size);
    }
    return true;
}

bool lend(fxq_session *s, const fxq_tensor *inputs, int input_count, const fxq_buffer *buffers,
          int buffer_count, const fxq_buffer *lent_arena) {
    const fxq_buffer memory = lent_arena && lent_arena->data ? *lent_arena : (fxq_buffer){0};
    if ((buffers || buffer_count || lent_arena) &&
        !(check_lent(s, buffers, buffer_count, memory) && init_lent(s) &&
          check_apart(s, inputs, input_count, buffers, memory)))
        return false;
    for (size_t i = 0; memory.data != s->lent.arena.data && i < s->stage_count; i++)
        s->stages[i].memory = NULL;
    s->lent.arena = memory;
    plan_for(s, buffers, lent_arena != NULL);
    return true;
}

bool begin_trial(fxq_session *s) {
    if (!init_lent(s))
        return false;
    s->lent.is_trial = true;
    s->lent.peak_bytes = 0;
    plan_for(s, NULL, true);
    return true;
}

static void release(fxq_context *ctx, growing_buffer *b) {
    mem_free(ctx, b->memory);
    *b = (growing_buffer){0};
}

void end_trial(fxq_session *s) {
    for (int i = 0; s->lent.is_trial && i < output_count(s); i++)
        release(s->ctx, &s->lent.outputs[i].stand_in);
    for (size_t i = 0; s->lent.is_trial && i < s->stage_count; i++) {
        release(s->ctx, &s->stages[i].stand_in);
        s->stages[i].memory = NULL;
    }
    s->lent.is_trial = false;
}

void forget_lent(fxq_session *s) {
    plan_for(s, NULL, false);
    s->lent.outputs = NULL;
}

/* Kernels may do arithmetic on the pointer of an empty tensor. */
static char *never_null(fxq_session *s, void *data) {
    return data ? data : (void *)s;
}

char *stage_memory(fxq_session *s, size_t stage) {
    lent_memory *lent = &s->lent;
    run_stage *own = &s->stages[stage];
    own->offset = stage ? own[-1].offset + own[-1].bytes : 0;
    const int64_t end = own->offset + own->bytes;
    lent->peak_bytes = max64(lent->peak_bytes, end);
    growing_buffer *b = lent->is_trial ? &own->stand_in : &own->activations;
    if (lent->is_trial || !lent->has_arena)
        return buffer_reserve(s->ctx, b, 1, own->bytes) ? b->memory : NULL;
    if ((uint64_t)end <= lent->arena.bytes)
        return never_null(s, lent->arena.data) + own->offset;
    error_set(s->ctx, FXQ_ERROR_INVALID, "the arena has %zu bytes, but the run needs %s%lld",
              lent->arena.bytes, s->stage_count > 1 ? "at least " : "", (long long)end);
    return NULL;
}

/* NULL after an error. */
static void *buffer_for(fxq_session *s, int index, const fxq_tensor *type) {
    const size_t bytes = tensor_bytes(type);
    growing_buffer *stand_in = &s->lent.outputs[index].stand_in;
    if (s->lent.is_trial)
        return buffer_reserve(s->ctx, stand_in, 1, bytes) ? stand_in->memory : NULL;
    const fxq_buffer *b = &s->lent.buffers[index];
    const size_t room = b->data ? b->bytes : 0;
    if (bytes <= room)
        return never_null(s, b->data);
    error_set(s->ctx, FXQ_ERROR_INVALID, "output '%s' needs %zu bytes, but its buffer has %zu",
              output_name(s, index), bytes, room);
    return NULL;
}

bool direct_outputs(fxq_session *s, size_t stage) {
    for (int i = 0; s->lent.outputs && i < output_count(s) && !failed(s->ctx); i++) {
        const lent_output *o = &s->lent.outputs[i];
        if (o->is_direct && o->stage == stage)
            o->result->data = buffer_for(s, i, o->result);
    }
    return !failed(s->ctx);
}

bool copy_outputs(fxq_session *s) {
    for (int i = 0; s->lent.outputs && i < output_count(s); i++) {
        fxq_tensor *result = &s->outputs[i];
        if (!s->lent.outputs[i].has_buffer || s->lent.outputs[i].is_direct)
            continue;
        void *buffer = buffer_for(s, i, result);
        if (!buffer)
            return false;
        if (tensor_count(result))
            memcpy(buffer, result->data, tensor_bytes(result));
        result->data = buffer;
    }
    return true;
}
