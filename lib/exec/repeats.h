/* What a stage does from its second run on, as a short list.
 *
 * A model's weights push the session's own data out of the caches in every run, so following
 * pointers from a step to its operands costs more than a small kernel does. Most operands stay at
 * one address while the plan does. The list has those addresses side by side, and leaves out the
 * views of such operands and the steps that are skipped. */
#ifndef FXQ_EXEC_REPEATS_H
#define FXQ_EXEC_REPEATS_H

#include "exec/plan.h"

typedef struct repeat {
    size_t index; /* of the step */
    /* The arguments' addresses, then the results'. NULL unless the step is just a kernel's run, on
     * operands that stay. */
    void **operands;
    int argument_count;
} repeat;

typedef struct repeat_lists {
    repeat *repeats;  /* a stage's start at the index of its first step */
    void **addresses; /* for all steps */
    size_t *firsts;   /* by step: where its addresses start */
    bool *stays;      /* by node id: at one address */
} repeat_lists;

bool repeats_init(repeat_lists *lists, arena *a, const fxq_program *p);
/* After those steps have run. Gives the length of their list. */
size_t list_repeats(const fxq_session *s, size_t first, size_t end);

/* Asks the processor for what a step will read: from far ahead its own structs, and from nearer
 * those that they point to. */
static inline void prefetch_far(const step *s, const bound_step *b) {
    __builtin_prefetch(s->node);
    __builtin_prefetch(b->op);
    __builtin_prefetch(b->bound);
    __builtin_prefetch(b->kernel);
}

static inline void prefetch_near(const step *s, const bound_step *b) {
    __builtin_prefetch(s->node->args);
    __builtin_prefetch(b->op->in);
    __builtin_prefetch(b->op->attrs);
    __builtin_prefetch(b->op->out);
    __builtin_prefetch(&b->op->out->data);
}

#endif
