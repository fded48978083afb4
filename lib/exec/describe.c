/* Writing down what a bound session will do, as an fxq_plan. Nothing is planned here.
 *
 * A buffer of the plan is an outermost block of the planner. Each stage has memory of its own, and
 * the plan shows those end to end. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "exec/state/state.h"

#include <fxq/plan.h>

enum { NO_LOOP = -1 };

typedef struct owned_plan {
    fxq_plan shown;
    arena arena;
} owned_plan;

typedef struct place {
    int buffer;
    int64_t offset;
} place;

typedef struct plan_writer {
    const fxq_session *session;
    arena *arena, scratch;
    VEC(fxq_plan_step *) steps;
    VEC(fxq_plan_buffer *) buffers;      /* their lives are in the program's steps until the end */
    VEC(const fxq_plan_value *) results; /* of the step being written */
    int64_t stage_offset;
    size_t stage_first_buffer;
    size_t *block_buffers; /* by block: 1 + its buffer, which is stale if from an earlier stage */
    place *places;         /* by the program's buffer */
    /* By the program's step. */
    int *steps_before; /* in the plan; it has one more entry */
    int *loop_around;  /* the innermost `loop` before it whose `repeat` is not */
    int *loop_ends;    /* for a `loop`: its `repeat` */
} plan_writer;

/* An output lives until the last step. */
static int last_step_of(const plan_writer *w, const block *b) {
    const size_t last = w->session->program->steps.count - 1;
    return (int)(b->last_step < last ? b->last_step : last);
}

static int add_buffer(plan_writer *w, const block *b, const fxq_node *writer, bool is_scratch) {
    const fxq_plan_buffer buffer = {sizeof buffer,
                                    w->stage_offset + b->offset,
                                    b->bytes,
                                    (int)b->first_step,
                                    last_step_of(w, b),
                                    is_scratch,
                                    writer};
    fxq_plan_buffer *kept = arena_copy(w->arena, &buffer, sizeof buffer);
    return kept && VEC_PUSH(w->arena, &w->buffers, kept) ? (int)w->buffers.count - 1
                                                         : FXQ_NO_BUFFER;
}

static place place_of(const plan_writer *w, const fxq_node *value) {
    const int64_t buffer = w->session->program->buffer_of[value->id];
    return buffer == NO_BUFFER ? (place){FXQ_NO_BUFFER} : w->places[buffer];
}

/* For a slice of what lies outside its stage's memory. A buffer of an earlier stage lives on in it.
 */
static place place_view(const plan_writer *w, const fxq_node *slice, int64_t offset,
                        const block *life) {
    const place source = place_of(w, arg(slice, 0));
    if (source.buffer == FXQ_NO_BUFFER)
        return source;
    fxq_plan_buffer *b = w->buffers.at[source.buffer];
    b->last_step = (int)max64(b->last_step, last_step_of(w, life));
    return (place){source.buffer, source.offset + offset};
}

static place place_result(plan_writer *w, size_t index, int64_t buffer) {
    const memory_plan *plan = &w->session->plan;
    const fxq_node *n = w->session->program->steps.at[index].node;
    const bound_step *b = &w->session->calls[index];
    const block *home = &plan->homes[buffer];
    if (!home->bytes)
        return b->is_view ? place_view(w, n, b->view_offset, home) : (place){FXQ_NO_BUFFER};
    size_t *known = &w->block_buffers[home->outer - plan->blocks];
    if (*known <= w->stage_first_buffer) {
        /* What is kept from run to run is live in the earlier stages too. */
        const block whole = {home->offset, home->bytes, b->is_kept ? 0 : home->first_step,
                             home->last_step};
        *known = (size_t)(add_buffer(w, &whole, n, false) + 1LL);
    }
    return (place){(int)*known - 1, w->stage_offset + plan->buffer_offsets[buffer]};
}

static void add_results(plan_writer *w, size_t index) {
    const fxq_program *p = w->session->program;
    const step *s = &p->steps.at[index];
    const op_call *c = w->session->calls[index].op;
    const int64_t own = p->buffer_of[s->node->id];
    for (int k = 0; k < op_result_count(c->op); k++) {
        if (!step_is_view(s))
            w->places[own + k] = place_result(w, index, own + k);
        const place at = step_is_view(s) ? place_of(w, s->node) : w->places[own + k];
        const fxq_plan_value value = {sizeof value, s->node, type_of(&c->out[k]), at.buffer,
                                      at.offset};
        (void)VEC_PUSH(w->arena, &w->results, arena_copy(w->arena, &value, sizeof value));
    }
}

/* As the session reports it, unless a kernel leaves some data to the op. */
static const char *kernel_name(const plan_writer *w, size_t index) {
    const fxq_session *s = w->session;
    const fxq_node *n = s->program->steps.at[index].node;
    const bound_step *b = &s->calls[index];
    if (s->state && s->state->lies_in[n->id])
        return "append";
    if (is_loop_op(n->op))
        return "loop";
    if (b->is_view || has_trait(n, OP_VIEW))
        return "view";
    if (b->is_idle && place_of(w, n).buffer != FXQ_NO_BUFFER &&
        place_of(w, n).buffer == place_of(w, arg(n, 0)).buffer &&
        place_of(w, n).offset == place_of(w, arg(n, 0)).offset)
        return "view";
    return b->kernel ? b->kernel->name : "eval";
}

static void describe_work(plan_writer *w, size_t index, fxq_plan_step *shown) {
    const fxq_session *s = w->session;
    const bound_step *b = &s->calls[index];
    if (shown->region != NO_REGION) {
        fxq_step done = {sizeof done};
        s->program->delegate.describe(s->delegated, shown->region, &done);
        shown->node = done.node ? done.node : shown->node;
        shown->kernel = done.kernel;
        shown->macs = done.macs;
        return;
    }
    shown->kernel = kernel_name(w, index);
    shown->macs = op_macs(b->op);
    shown->runs_once = b->runs_once;
    const block room = {s->plan.scratch_offsets[index],
                        round_up(b->scratch_bytes, MEMORY_ALIGNMENT), index, index};
    if (room.bytes)
        shown->scratch = add_buffer(w, &room, shown->node, true);
}

/* A region has a step of the program for each result, and one step in the plan. */
static void add_step(plan_writer *w, size_t index) {
    const step *s = &w->session->program->steps.at[index];
    if (w->session->calls[index].op)
        add_results(w, index);
    if (w->results.count && (s->region == NO_REGION || s->ends_region)) {
        fxq_plan_step shown = {sizeof shown,
                               (int)index,
                               s->node,
                               .region = s->region,
                               .result_count = (int)w->results.count,
                               .results = w->results.at,
                               .scratch = FXQ_NO_BUFFER};
        for (int at = w->loop_around[index]; at != NO_LOOP; at = w->loop_around[at])
            shown.loop_depth++;
        describe_work(w, index, &shown);
        (void)VEC_PUSH(w->arena, &w->steps, arena_copy(w->arena, &shown, sizeof shown));
        memset(&w->results, 0, sizeof w->results);
    }
    w->steps_before[index + 1] = (int)w->steps.count;
}

static void find_loops(const plan_writer *w) {
    const fxq_program *p = w->session->program;
    int open = NO_LOOP;
    for (int i = 0; i < (int)p->steps.count; i++) {
        w->loop_around[i] = open;
        if (p->steps.at[i].node->op == &op_repeat) {
            w->loop_ends[open] = i;
            open = w->loop_around[open];
        } else if (loop_end(p->steps.at[i].node)) {
            open = i;
        }
    }
}

/* What a body reads from outside is live until the last trip ends. */
static void settle_life(const plan_writer *w, fxq_plan_buffer *b) {
    int last = b->last_step;
    for (int at = w->loop_around[last]; at >= b->first_step; at = w->loop_around[at])
        last = w->loop_ends[at];
    b->first_step = w->steps_before[b->first_step];
    b->last_step = w->steps_before[last + 1] - 1;
}

static int64_t count_live_bytes(plan_writer *w) {
    int64_t *changes = ARENA_NEW(&w->scratch, int64_t, w->steps.count + 1);
    for (size_t i = 0; changes && i < w->buffers.count; i++) {
        fxq_plan_buffer *b = w->buffers.at[i];
        settle_life(w, b);
        changes[b->first_step] += b->bytes;
        changes[b->last_step + 1] -= b->bytes;
    }
    int64_t live = 0;
    int64_t peak = 0;
    for (size_t i = 0; changes && i < w->steps.count; i++) {
        w->steps.at[i]->live_bytes = live += changes[i];
        peak = max64(peak, live);
    }
    return peak;
}

static void write_plan(const fxq_session *s, owned_plan *plan) {
    const size_t step_count = s->program->steps.count;
    const size_t buffer_count = s->program->last_step.count;
    plan_writer w = {s, &plan->arena, {.ctx = s->ctx}};
    w.block_buffers = ARENA_NEW(&w.scratch, size_t, buffer_count + step_count);
    w.places = ARENA_NEW(&w.scratch, place, buffer_count);
    w.steps_before = ARENA_NEW(&w.scratch, int, step_count + 1);
    w.loop_around = ARENA_NEW(&w.scratch, int, step_count);
    w.loop_ends = ARENA_NEW(&w.scratch, int, step_count);
    for (size_t i = 0; i < buffer_count && !failed(s->ctx); i++)
        w.places[i].buffer = FXQ_NO_BUFFER;
    if (!failed(s->ctx))
        find_loops(&w);
    for (const run_stage *stage = s->stages; stage < s->stages + s->stage_count; stage++) {
        w.stage_first_buffer = w.buffers.count;
        for (size_t i = stage->first; i < stage->end && !failed(s->ctx); i++)
            add_step(&w, i);
        w.stage_offset += stage->bytes;
    }
    if (!failed(s->ctx))
        plan->shown = (fxq_plan){sizeof plan->shown,
                                 w.stage_offset,
                                 count_live_bytes(&w),
                                 (int)w.steps.count,
                                 (int)w.buffers.count,
                                 (const fxq_plan_step *const *)w.steps.at,
                                 (const fxq_plan_buffer *const *)w.buffers.at};
    arena_free(&w.scratch);
}

fxq_plan *fxq_plan_new(fxq_session *session, const fxq_tensor *inputs, int input_count) {
    IN_DEFAULT_FLOAT_MODE;
    if (!session || failed(session->ctx))
        return NULL;
    fxq_context *ctx = session->ctx;
    arena zeros = {.ctx = ctx};
    const fxq_tensor *whole = with_zeros(session, &zeros, inputs, input_count);
    const bool is_bound = !failed(ctx) && bind_all_stages(session, whole, input_count);
    owned_plan *plan = is_bound ? mem_zeroed(ctx, 1, sizeof *plan) : NULL;
    arena_free(&zeros);
    if (!plan)
        return NULL;
    plan->arena.ctx = ctx;
    write_plan(session, plan);
    if (!failed(ctx))
        return &plan->shown;
    fxq_plan_free(&plan->shown);
    return NULL;
}

void fxq_plan_free(fxq_plan *shown) {
    owned_plan *plan = (owned_plan *)shown;
    if (!plan)
        return;
    arena_free(&plan->arena);
    mem_free(plan->arena.ctx, plan);
}
