/* Each buffer and each scratch space is a block, which lives from one step to another. The most
 * bytes that are live at once are a lower bound on the memory. A sweep over the steps puts each
 * block in a gap among the live ones, beside the neighbour that dies closest to it, so that gaps
 * merge as they open. The sweep is repeated with a little more room until the blocks fit. */
#include "exec/plan.h"

#include "base/arith.h"
#include "exec/nesting.h"

bool plan_init(memory_plan *plan, arena *a, const fxq_program *p) {
    plan->buffer_offsets = ARENA_NEW(a, int64_t, p->last_step.count);
    plan->least_bytes = ARENA_NEW(a, int64_t, p->last_step.count);
    plan->homes = ARENA_NEW(a, block, p->last_step.count);
    plan->scratch_offsets = ARENA_NEW(a, int64_t, p->steps.count);
    size_t most_blocks = p->last_step.count + p->steps.count;
    plan->blocks = ARENA_NEW(a, block, most_blocks);
    plan->live = ARENA_NEW(a, block *, most_blocks);
    plan->outermost = ARENA_NEW(a, block *, most_blocks);
    plan->live_by_step = ARENA_NEW(a, int64_t, p->steps.count + 1);
    return !failed(a->ctx);
}

/* Until they are placed, buffers have the number of their block in place of an offset. */
static int64_t add_block(memory_plan *plan, int64_t bytes, size_t first_step, size_t last_step) {
    bytes = round_up(min64(max64(bytes, 1), MAX_BYTES + 1), MEMORY_ALIGNMENT);
    plan->blocks[plan->block_count] = (block){0, bytes, first_step, last_step};
    return (int64_t)plan->block_count++;
}

/* Drops the blocks that are dead at that step from the live ones, and returns the rest's bytes. */
static int64_t release_blocks(memory_plan *plan, size_t step_index) {
    size_t kept = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < plan->live_count; i++) {
        if (plan->live[i]->last_step >= step_index) {
            bytes = min64(bytes + plan->live[i]->bytes, MAX_BYTES + 1);
            plan->live[kept++] = plan->live[i];
        }
    }
    plan->live_count = kept;
    return bytes;
}

/* Lists the outermost blocks, and finds the most bytes that they need at any step. */
static void list_blocks(memory_plan *plan) {
    plan->live_bytes = 0;
    plan->live_count = plan->outermost_count = 0;
    for (size_t i = 0; i < plan->block_count; i++)
        plan->blocks[i].is_listed = false;
    for (size_t i = 0; i < plan->block_count; i++) {
        block *b = outermost_block(&plan->blocks[i]);
        if (b->is_listed || b->bytes == 0)
            continue;
        b->is_listed = true;
        plan->live_bytes = max64(plan->live_bytes, release_blocks(plan, b->first_step) + b->bytes);
        plan->outermost[plan->outermost_count++] = plan->live[plan->live_count++] = b;
    }
}

/* How badly a block would lie against a neighbour, or against an end of the memory. One that
 * outlives its neighbour is left standing in the middle of a gap. */
static size_t mismatch(const block *b, const block *neighbour) {
    enum { OUTLIVES = 1 << 30 };
    size_t last = neighbour ? neighbour->last_step : SIZE_MAX;
    size_t apart = last >= b->last_step ? last - b->last_step : b->last_step - last;
    return (last < b->last_step ? OUTLIVES : 0) + (apart < OUTLIVES ? apart : OUTLIVES - 1);
}

/* Takes the best side of a gap below `capacity`, or else goes above all that is live. */
static void place_block(memory_plan *plan, block *b, int64_t capacity) {
    size_t at = plan->live_count;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i <= plan->live_count; i++) {
        const block *sides[] = {i > 0 ? plan->live[i - 1] : NULL,
                                i < plan->live_count ? plan->live[i] : NULL};
        int64_t start = sides[0] ? sides[0]->offset + sides[0]->bytes : 0;
        int64_t end = sides[1] ? sides[1]->offset : capacity;
        for (int side = 0; side < 2 && end - start >= b->bytes; side++) {
            if (mismatch(b, sides[side]) < least) {
                least = mismatch(b, sides[side]);
                b->offset = side ? end - b->bytes : start;
                at = i;
            }
        }
        if (!sides[1] && least == SIZE_MAX)
            b->offset = min64(start, MAX_BYTES); /* past this the plan is refused anyway */
    }
    memmove(&plan->live[at + 1], &plan->live[at], (plan->live_count++ - at) * sizeof(block *));
    plan->live[at] = b;
    plan->bytes = max64(plan->bytes, b->offset + b->bytes);
}

static void place_blocks(memory_plan *plan, int64_t capacity) {
    plan->bytes = 0;
    plan->live_count = 0;
    for (size_t i = 0; i < plan->outermost_count; i++) {
        release_blocks(plan, plan->outermost[i]->first_step);
        place_block(plan, plan->outermost[i], capacity);
    }
}

/* Blocks are placed from both ends of the memory, whose size starts at the least possible and grows
 * until they fit. */
static void place_tightly(memory_plan *plan) {
    static const int spare_percents[] = {0, 3, 6, 9, 15, 25, 50};
    block best = {.bytes = INT64_MAX}; /* the capacity, and what came of it */
    for (size_t i = 0; i < COUNT_OF(spare_percents); i++) {
        int64_t capacity = round_up(plan->live_bytes + plan->live_bytes / 100 * spare_percents[i],
                                    MEMORY_ALIGNMENT);
        if (capacity >= best.bytes)
            break;
        place_blocks(plan, capacity);
        best = plan->bytes < best.bytes ? (block){capacity, plan->bytes} : best;
    }
    if (plan->bytes != best.bytes)
        place_blocks(plan, best.offset);
}

static int64_t argument_buffer(const fxq_program *p, const step *s, int index) {
    return arg(s->node, index) ? p->buffer_of[arg(s->node, index)->id] : NO_BUFFER;
}

/* The block of an argument. NULL if it has none in this stage. */
static block *argument_block(const memory_plan *plan, const fxq_program *p, const step *s,
                             int index) {
    int64_t buffer = argument_buffer(p, s, index);
    return buffer >= plan->first_buffer && plan->least_bytes[buffer] != OUTSIDE_PLAN
               ? &plan->blocks[plan->buffer_offsets[buffer]]
               : NULL;
}

/* A buffer that dies in this step and that the result may be written over. */
static int64_t reusable_buffer(const memory_plan *plan, const fxq_program *p, size_t index,
                               const bound_step *k) {
    const op_call *c = k->op;
    const step *s = &p->steps.at[index];
    unsigned allowed = s->region != NO_REGION               ? 0
                       : has_trait(s->node, OP_ELEMENTWISE) ? ~0U
                       : k->kernel                          ? s->overwrites
                                                            : 0;
    for (int i = 0; allowed && i < c->count; i++) {
        const block *old = argument_block(plan, p, s, i);
        bool safe = old && old->last_step == index &&
                    tensor_count(c->in[i]) == tensor_count(c->out) &&
                    tensor_bytes(c->in[i]) == tensor_bytes(c->out);
        for (int j = 0; safe && j < c->count; j++)
            safe = argument_block(plan, p, s, j) != old || allowed & 1U << j;
        if (safe)
            return argument_buffer(p, s, i);
    }
    return NO_BUFFER;
}

static void add_results(memory_plan *plan, const fxq_program *p, size_t index,
                        const bound_step *k) {
    const op_call *c = k->op;
    int64_t own = p->buffer_of[p->steps.at[index].node->id];
    plan->first_buffer = min64(plan->first_buffer, own);
    if (k->is_kept)
        return;
    const step *s = &p->steps.at[index];
    bool shares = k->is_idle && p->last_step.at[own] != SIZE_MAX && argument_block(plan, p, s, 0);
    int64_t reused = shares ? argument_buffer(p, s, 0) : reusable_buffer(plan, p, index, k);
    if (reused != NO_BUFFER && !k->varies && plan->least_bytes[own] != OUTSIDE_PLAN) {
        plan->buffer_offsets[own] = plan->buffer_offsets[reused];
        block *b = &plan->blocks[plan->buffer_offsets[own]];
        b->last_step = b->last_step > p->last_step.at[own] ? b->last_step : p->last_step.at[own];
        b->last_reuse = index;
        return;
    }
    for (int i = 0; i < op_result_count(c->op); i++) {
        const int64_t least = plan->least_bytes[own + i];
        plan->buffer_offsets[own + i] = add_block(
            plan, max64((int64_t)tensor_bytes(&c->out[i]), least), index, p->last_step.at[own + i]);
        if (least == OUTSIDE_PLAN)
            plan->blocks[plan->block_count - 1].bytes = 0;
    }
}

/* Results that last from run to run are live at every step. */
static void add_kept_results(memory_plan *plan, const fxq_program *p, const bound_step *calls,
                             size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        for (int k = 0; calls[i].is_kept && k < op_result_count(calls[i].op->op); k++)
            plan->buffer_offsets[p->buffer_of[p->steps.at[i].node->id] + k] =
                add_block(plan, (int64_t)tensor_bytes(&calls[i].op->out[k]), first, SIZE_MAX);
}

static bool has_results(const step *s, const bound_step *k) {
    return k->op && !step_is_view(s);
}

static void add_blocks(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                       size_t end) {
    plan->block_count = 0;
    plan->first_buffer = INT64_MAX;
    add_kept_results(plan, p, calls, first, end);
    for (size_t i = first; i < end; i++) {
        const step *s = &p->steps.at[i];
        if (has_results(s, &calls[i]))
            add_results(plan, p, i, &calls[i]);
        calls[i].is_view = false;
        int64_t scratch = calls[i].scratch_bytes;
        plan->scratch_offsets[i] = scratch ? add_block(plan, scratch, i, i) : NO_BUFFER;
    }
    list_blocks(plan);
}

/* Nesting adds nothing to the live bytes, but its larger blocks may leave worse gaps. It is given
 * up if the arena would be smaller without it. */
static void place_all(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                      size_t end) {
    add_blocks(plan, p, calls, first, end);
    const int64_t least_plain_bytes = plan->live_bytes;
    const bool has_nested = nest_blocks(plan, p, calls, first, end);
    if (has_nested)
        list_blocks(plan);
    place_tightly(plan);
    if (!has_nested || plan->bytes <= least_plain_bytes)
        return;
    const int64_t nested_bytes = plan->bytes;
    add_blocks(plan, p, calls, first, end);
    place_tightly(plan);
    if (plan->bytes < nested_bytes)
        return;
    add_blocks(plan, p, calls, first, end);
    nest_blocks(plan, p, calls, first, end);
    list_blocks(plan);
    place_tightly(plan);
}

void plan_update(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                 size_t end) {
    place_all(plan, p, calls, first, end);
    for (size_t i = first; i < end; i++) {
        const step *s = &p->steps.at[i];
        int64_t *scratch = &plan->scratch_offsets[i];
        *scratch = *scratch == NO_BUFFER ? 0 : plan->blocks[*scratch].offset;
        for (int k = 0; has_results(s, &calls[i]) && k < op_result_count(s->node->op); k++) {
            const int64_t buffer = p->buffer_of[s->node->id] + k;
            block *b = &plan->blocks[plan->buffer_offsets[buffer]];
            block *home = b->outer ? b->outer : b;
            plan->buffer_offsets[buffer] = b->offset + (b->outer ? home->offset : 0);
            plan->homes[buffer] = *home;
            plan->homes[buffer].outer = home;
        }
    }
}
