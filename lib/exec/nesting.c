/* Nested blocks become one, which has the outer block's size and lives from the first step of any
 * of them to the last. That can cost more memory than the copy did, as when a small slice keeps a
 * large source alive. So the live bytes at each step are tracked, and a nesting that would raise
 * their peak is undone. */
#include "exec/nesting.h"

#include "base/arith.h"
#include "ops/ops.h"

const char may_share_memory = 0;

/* Longer lives are not nested, which keeps the cost linear in the steps. */
enum { MOST_NESTED_STEPS = 2048 };

typedef struct nesting {
    memory_plan *plan;
    const fxq_program *program;
    size_t end; /* of the stage */
} nesting;

block *outermost_block(block *b) {
    block *root = b;
    int64_t offset = 0;
    for (; root->outer; root = root->outer)
        offset += root->offset;
    for (block *next = NULL; b != root; b = next) {
        const int64_t own = b->offset;
        next = b->outer;
        b->outer = root;
        b->offset = offset;
        offset -= own;
    }
    return root;
}

/* NULL if the value has no block in this stage. */
static block *block_of(const nesting *n, const fxq_node *value) {
    const int64_t buffer = n->program->buffer_of[value->id];
    return buffer >= n->plan->first_buffer ? &n->plan->blocks[n->plan->buffer_offsets[buffer]]
                                           : NULL;
}

static size_t end_of_life(const nesting *n, const block *b) {
    return b->last_step < n->end ? b->last_step + 1 : n->end;
}

/* Adds the block to the live bytes of its steps (`sign` 1) or takes it off (-1). Returns the most
 * at any of them. */
static int64_t count_live(const nesting *n, const block *b, int sign) {
    int64_t most = 0;
    for (size_t i = b->first_step, end = end_of_life(n, b); i < end; i++)
        most = max64(most, n->plan->live_by_step[i] += sign * b->bytes);
    return most;
}

static void count_all_live(const nesting *n, size_t first) {
    int64_t *live = n->plan->live_by_step;
    memset(live + first, 0, (n->end + 1 - first) * sizeof *live);
    for (const block *b = n->plan->blocks; b < n->plan->blocks + n->plan->block_count; b++) {
        live[b->first_step] += b->bytes;
        live[end_of_life(n, b)] -= b->bytes;
    }
    for (size_t i = first + 1; i < n->end; i++)
        live[i] += live[i - 1];
}

static size_t later(size_t a, size_t b) {
    return a > b ? a : b;
}

/* Widens `joint` to hold `inner` from that step on, unless one of them is overwritten while the
 * other is still read. Two that outlast the run stay apart, since a caller may change an output. */
static bool join_lives(const nesting *n, block *joint, const block *inner, size_t step_index) {
    block both = *joint;
    both.first_step = inner->first_step < both.first_step ? inner->first_step : both.first_step;
    both.last_step = later(both.last_step, inner->last_step);
    both.last_reuse = later(both.last_reuse, inner->last_reuse);
    if ((joint->last_reuse > step_index && inner->last_step > step_index) ||
        (inner->last_reuse > step_index && joint->last_step > step_index) ||
        (joint->last_step == SIZE_MAX && inner->last_step == SIZE_MAX) ||
        end_of_life(n, &both) - both.first_step > MOST_NESTED_STEPS)
        return false;
    *joint = both;
    return true;
}

/* Gives `outer` the joint life, unless that raises the peak. The inner blocks must have been taken
 * off the live bytes. */
static bool try_life(const nesting *n, block *outer, const block *joint) {
    count_live(n, outer, -1);
    if (count_live(n, joint, 1) <= n->plan->live_bytes) {
        *outer = *joint;
        return true;
    }
    count_live(n, joint, -1);
    count_live(n, outer, 1);
    return false;
}

/* Where the result of a slice starts in its source, or -1 if it is not contiguous and aligned. */
static int64_t slice_offset(const op_call *c) {
    int64_t start = 0;
    const strides from = sliced_strides(c, &start);
    const strides dense = broadcast_strides(c->out, c->out->rank);
    start *= (int64_t)dtypes[c->out->dtype].size;
    return memcmp(&from, &dense, sizeof from) == 0 && start % MEMORY_ALIGNMENT == 0 ? start : -1;
}

static bool nest_slice(const nesting *n, const fxq_node *slice, bound_step *k, size_t step_index) {
    block *own = block_of(n, slice);
    block *source = block_of(n, arg(slice, 0));
    const int64_t offset = slice_offset(k->op);
    if (offset < 0)
        return false;
    if (source && source->bytes) {
        block *root = outermost_block(source);
        block joint = *root;
        if (!join_lives(n, &joint, own, step_index))
            return false;
        count_live(n, own, -1);
        if (!try_life(n, root, &joint)) {
            count_live(n, own, 1);
            return false;
        }
        own->outer = source;
        own->offset = offset;
    } else {
        /* The source is not this stage's to change, and may be gone when the outputs are read. */
        if (own->last_reuse > step_index || own->last_step == SIZE_MAX ||
            end_of_life(n, own) - own->first_step > MOST_NESTED_STEPS)
            return false;
        count_live(n, own, -1);
        own->bytes = 0;
    }
    k->is_view = true;
    k->view_offset = offset;
    return true;
}

static bool nest_parts(const nesting *n, const fxq_node *concat, const op_call *c,
                       size_t step_index) {
    if (shape_product(c->out, 0, (int)((const axis_attrs *)c->attrs)->axis) != 1)
        return false;
    block *whole = block_of(n, concat);
    block joint = *whole;
    bool has_parts = false;
    int64_t offset = 0;
    for (int i = 0; i < c->count; offset += (int64_t)tensor_bytes(c->in[i++])) {
        block *part = block_of(n, arg(concat, i));
        if (!part || part->outer || !part->bytes || !tensor_count(c->in[i]) ||
            offset % MEMORY_ALIGNMENT || !join_lives(n, &joint, part, step_index))
            continue;
        count_live(n, part, -1);
        part->outer = whole;
        part->offset = offset;
        has_parts = true;
    }
    if (!has_parts || try_life(n, whole, &joint))
        return has_parts;
    for (int i = 0; i < c->count; i++) {
        block *part = block_of(n, arg(concat, i));
        if (part && part->outer == whole) {
            part->outer = NULL;
            part->offset = 0;
            count_live(n, part, 1);
        }
    }
    return false;
}

bool nest_blocks(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                 size_t end) {
    const nesting n = {plan, p, end};
    bool has_nested = false;
    if (plan->live_bytes > MAX_BYTES)
        return false;
    count_all_live(&n, first);
    for (size_t i = first; i < end; i++) {
        const step *s = &p->steps.at[i];
        bound_step *k = &calls[i];
        if (!k->kernel || s->detail != &may_share_memory || k->runs_once || k->is_idle ||
            k->varies || plan->least_bytes[p->buffer_of[s->node->id]] == OUTSIDE_PLAN)
            continue;
        has_nested |= k->op->op == &op_concat ? nest_parts(&n, s->node, k->op, i)
                                              : nest_slice(&n, s->node, k, i);
    }
    return has_nested;
}
