#include "exec/plan.h"

#include "base/arith.h"

bool plan_init(memory_plan *plan, arena *a, const fxq_program *p) {
    plan->buffer_offsets = ARENA_NEW(a, int64_t, p->last_step.count);
    plan->scratch_offsets = ARENA_NEW(a, int64_t, p->steps.count);
    plan->live = ARENA_NEW(a, block, p->last_step.count + 1);
    return plan->buffer_offsets && plan->scratch_offsets && plan->live;
}

/* Takes the tightest gap, or else the end. */
static int64_t place_block(memory_plan *plan, int64_t bytes, size_t last_step) {
    block placed = {0, round_up(max64(bytes, 1), MEMORY_ALIGNMENT), last_step};
    size_t at = plan->live_count;
    int64_t tightest = INT64_MAX;
    int64_t end = 0;
    for (size_t i = 0; i < plan->live_count; i++) {
        int64_t gap = plan->live[i].offset - end;
        if (gap >= placed.bytes && gap < tightest) {
            tightest = gap;
            placed.offset = end;
            at = i;
        }
        end = plan->live[i].offset + plan->live[i].bytes;
    }
    if (at == plan->live_count)
        placed.offset = min64(end, MAX_BYTES); /* past this the plan is refused anyway */
    memmove(&plan->live[at + 1], &plan->live[at], (plan->live_count++ - at) * sizeof placed);
    plan->live[at] = placed;
    plan->bytes = max64(plan->bytes, placed.offset + placed.bytes);
    return placed.offset;
}

static void release_blocks(memory_plan *plan, size_t finished_step) {
    size_t kept = 0;
    for (size_t i = 0; i < plan->live_count; i++)
        if (plan->live[i].last_step > finished_step)
            plan->live[kept++] = plan->live[i];
    plan->live_count = kept;
}

static int64_t argument_buffer(const fxq_program *p, const step *s, int index) {
    return arg(s->node, index) ? p->buffer_of[arg(s->node, index)->id] : NO_BUFFER;
}

/* A buffer that dies in this step and that the result may be written over. */
static int64_t reusable_buffer(const memory_plan *plan, const fxq_program *p, size_t index,
                               const op_call *c) {
    const step *s = &p->steps.at[index];
    unsigned allowed = has_trait(s->node, OP_ELEMENTWISE) ? ~0U
                       : s->kernel                        ? s->kernel->overwrites
                                                          : 0;
    for (int i = 0; allowed && i < c->count; i++) {
        int64_t buffer = argument_buffer(p, s, i);
        bool safe = buffer >= plan->first_buffer && p->last_step.at[buffer] == index &&
                    tensor_count(c->in[i]) == tensor_count(c->out) &&
                    tensor_bytes(c->in[i]) == tensor_bytes(c->out);
        for (int j = 0; safe && j < c->count; j++)
            safe = argument_buffer(p, s, j) != buffer || allowed & 1U << j;
        if (safe)
            return buffer;
    }
    return NO_BUFFER;
}

static void place_results(memory_plan *plan, const fxq_program *p, size_t index, const op_call *c) {
    int64_t own = p->buffer_of[p->steps.at[index].node->id];
    plan->first_buffer = min64(plan->first_buffer, own);
    int64_t reused = reusable_buffer(plan, p, index, c);
    if (reused == NO_BUFFER) {
        for (int i = 0; i < op_result_count(c->op); i++)
            plan->buffer_offsets[own + i] =
                place_block(plan, (int64_t)tensor_bytes(&c->out[i]), p->last_step.at[own + i]);
        return;
    }
    plan->buffer_offsets[own] = plan->buffer_offsets[reused];
    for (size_t i = 0; i < plan->live_count; i++)
        if (plan->live[i].offset == plan->buffer_offsets[own])
            plan->live[i].last_step = p->last_step.at[own];
}

void plan_update(memory_plan *plan, const fxq_program *p, const kernel_call *calls, size_t first,
                 size_t end) {
    plan->bytes = 0;
    plan->live_count = 0;
    plan->first_buffer = INT64_MAX;
    for (size_t i = first; i < end; i++) {
        const step *s = &p->steps.at[i];
        if (calls[i].op && !has_trait(s->node, OP_VIEW))
            place_results(plan, p, i, calls[i].op);
        bool scratches = calls[i].op && s->kernel && s->kernel->scratch_bytes &&
                         tensor_count(calls[i].op->out) > 0;
        int64_t scratch = scratches ? s->kernel->scratch_bytes(&calls[i]) : 0;
        plan->scratch_offsets[i] = scratch ? place_block(plan, scratch, i) : 0;
        release_blocks(plan, i);
    }
}
