/* Attention, with the bits that ops/attention_eval.c defines. attention/panel.h has an overview. */
#ifndef FXQ_KERNELS_ATTENTION_H
#define FXQ_KERNELS_ATTENTION_H

#include "base/attention.h"
#include "base/os/pool.h"
#include "kernels/kernels.h"

typedef struct attention_plan {
    attention_layout layout;
    /* A task is some whole heads, or one of the parts of a head: of its keys if `has_few_rows`, and
     * otherwise of its rows. */
    int64_t heads_per_task, parts;
    bool has_few_rows;
    /* Scratch space has `shared_floats`, and then `thread_floats` for each thread. */
    int64_t shared_floats, thread_floats;
} attention_plan;

/* Gives the bytes of scratch space, which for few rows stay the same while the keys grow to
 * `key_room`. No size may be 0. */
int64_t attention_bind(attention_plan *plan, const attention_layout *layout, int64_t key_room,
                       int threads);
/* The operands' own `layout` is not read. */
void attention_run(const attention_plan *plan, const kernel_set *isa, attention_operands operands,
                   void *scratch, pool *workers);

#endif
