/* Running a program, block by block. */
#include "kernels/elements/workspace.h"
#include "kernels/ranges.h"

#include <stdatomic.h>
#include <string.h>

typedef struct element_job {
    const element_program *program;
    const element_kernels *kernels;
    const void *const *in;
    char *out;
    atomic_uint *flags;
} element_job;

/* Writes out an operand's elements for `count` indices along the axis, each of which has `inner`.
 */
static void copy_out(const element_job *j, const element_operand *o, int axis, int64_t count,
                     int64_t inner, const char *from, char *to) {
    const int64_t *size = j->program->size;
    const int64_t bytes = inner * o->size;
    if (axis >= o->dense_from) {
        memcpy(to, from, (size_t)(count * bytes));
    } else if (axis + 1 >= o->repeated_from && o->stride[axis]) {
        j->kernels->spread(from, to, count, inner, o->size);
    } else if (axis >= o->repeated_from) {
        j->kernels->spread(from, to, 1, count * inner, o->size);
    } else {
        const int64_t next_inner = inner / size[axis + 1];
        int64_t done = 0;
        for (; done < (o->stride[axis] ? count : 1); done++)
            copy_out(j, o, axis + 1, size[axis + 1], next_inner, from + done * o->stride[axis],
                     to + done * bytes);
        for (; done < count; done *= 2)
            memcpy(to + done * bytes, to, (size_t)(min64(done, count - done) * bytes));
    }
}

/* Where a thread has come to. */
typedef struct cursor {
    int64_t index[FXQ_MAX_RANK]; /* of the block's first element, up to the axis that is split */
    const char *line[MOST_ELEMENT_OPERANDS]; /* each operand at index 0 of that axis */
    /* What each operand's slot holds. */
    const char *source[MOST_ELEMENT_OPERANDS];
    int64_t held[MOST_ELEMENT_OPERANDS];
} cursor;

/* Returns the number of the block's first element. */
static int64_t seek_block(const element_job *j, cursor *c, int64_t block) {
    const element_program *p = j->program;
    const element_operand *operands = element_operands(p);
    int64_t line = block ? block / p->blocks_in_line : 0;
    c->index[p->split] = (block - line * p->blocks_in_line) * p->chunk;
    int64_t first = (line * p->size[p->split] + c->index[p->split]) * p->inner;
    for (int i = 0; i < p->operand_count; i++) {
        c->line[i] = j->in[i];
        c->source[i] = NULL;
    }
    for (int axis = p->split - 1; axis >= 0; line /= p->size[axis--]) {
        c->index[axis] = line % p->size[axis];
        for (int i = 0; i < p->operand_count; i++)
            c->line[i] += c->index[axis] * operands[i].stride[axis];
    }
    return first;
}

static void next_block(const element_program *p, cursor *c) {
    const element_operand *operands = element_operands(p);
    c->index[p->split] += p->chunk;
    for (int axis = p->split; axis > 0 && c->index[axis] >= p->size[axis]; axis--) {
        c->index[axis] = 0;
        bool wraps = ++c->index[axis - 1] == p->size[axis - 1];
        for (int i = 0; i < p->operand_count; i++)
            c->line[i] += operands[i].stride[axis - 1] * (wraps ? 1 - p->size[axis - 1] : 1);
    }
}

static void run_blocks(const void *job, int64_t first, int64_t end) {
    const element_job *j = job;
    const element_program *p = j->program;
    const element_operand *operands = element_operands(p);
    const element_instruction *last = &p->code[p->instruction_count - 1];
    _Alignas(64) char workspace[WORKSPACE_BYTES];
    const void *values[MOST_ELEMENT_OPERANDS + MOST_INSTRUCTIONS];
    cursor c;
    char *out = j->out + seek_block(j, &c, first) * last->size;
    unsigned flags = 0;
    for (int64_t block = first; block < end; block++, next_block(p, &c)) {
        const int64_t start = c.index[p->split];
        const int64_t indices = min64(p->chunk, p->size[p->split] - start);
        const int64_t count = indices * p->inner;
        const int64_t copies = min64(count, ELEMENT_COPIES);
        const void **value = values;
        for (int i = 0; i < p->operand_count; i++) {
            const element_operand *o = &operands[i];
            const char *source = c.line[i] + start * o->stride[p->split];
            char *slot = workspace + o->slot;
            *value++ = o->dense_from <= p->split ? source : slot;
            if (o->dense_from <= p->split || (c.source[i] == source && c.held[i] >= count))
                continue;
            c.source[i] = source;
            c.held[i] = count;
            if (o->repeated_from <= p->split)
                j->kernels->spread(source, slot, 1, copies, o->size);
            else
                copy_out(j, o, p->split, indices, p->inner, source, slot);
        }
        for (const element_instruction *now = p->code;
             now <= last && !(flags & ELEMENTS_DIVIDED_BY_ZERO); now++) {
            char *result = now == last ? out : workspace + now->slot;
            flags |= j->kernels->apply(values[now->in[0]], values[now->in[1]], values[now->in[2]],
                                       result, now->is_repeated ? copies : count, &now->action);
            *value++ = result;
        }
        out += count * last->size;
    }
    if (flags)
        atomic_fetch_or_explicit(j->flags, flags, memory_order_relaxed);
}

/* One op on a small tensor, whose operands each have one element or all of them. Such steps are
 * many, and a cursor would cost more than their work. */
static unsigned run_small(const element_program *p, const element_kernels *kernels,
                          const void *const *in, void *out) {
    const element_instruction *only = p->code;
    _Alignas(64) char copies[COUNT_OF(only->in)][ELEMENT_COPIES * sizeof(int64_t) + SLOT_MARGIN];
    const void *values[COUNT_OF(only->in)];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = only->action.step[i] ? in[only->in[i]] : copies[i];
        if (!only->action.step[i])
            kernels->spread(in[only->in[i]], copies[i], 1, min64(p->size[0], ELEMENT_COPIES),
                            element_operands(p)[only->in[i]].size);
    }
    return kernels->apply(values[0], values[1], values[2], out, p->size[0], &only->action);
}

unsigned elements_run(const element_program *p, const element_kernels *kernels, pool *workers,
                      const void *const *in, void *out) {
    if (p->blocks == 1 && p->rank == 1 && p->instruction_count == 1)
        return run_small(p, kernels, in, out);
    atomic_uint flags = 0;
    const element_job job = {p, kernels, in, out, &flags};
    if (p->blocks == 1)
        run_blocks(&job, 0, 1);
    else
        run_ranges(workers, p->blocks, p->block_cost, run_blocks, &job);
    return atomic_load_explicit(&flags, memory_order_relaxed);
}
