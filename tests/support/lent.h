#ifndef FXQ_TESTS_LENT_H
#define FXQ_TESTS_LENT_H

#include "support/support.h"

/* As fxq_run(), but in just the memory that fxq_run_sizes() asks for, which starts as rubbish. A
 * guard page follows each output, and the arena is gone after the call. */
static inline const fxq_tensor *run_in_lent_memory(const fxq_graph *g, fxq_session *s,
                                                   const fxq_tensor *inputs, int input_count) {
    fxq_buffer work = {0};
    const fxq_tensor *types = fxq_run_sizes(s, inputs, input_count, &work.bytes);
    if (!types)
        return NULL;
    const int count = fxq_graph_output_count(g);
    fxq_buffer *outputs = ARENA_NEW(scratch, fxq_buffer, count);
    for (int i = 0; i < count; i++)
        outputs[i] = (fxq_buffer){random_tensor(types[i]).data, tensor_bytes(&types[i])};
    work.data = memset(mem_alloc(ctx, 1, work.bytes), 0xff, work.bytes);
    const fxq_tensor *results = fxq_run_into(s, inputs, input_count, outputs, count, &work);
    mem_free(ctx, memset(work.data, 0xff, work.bytes));
    for (int i = 0; results && i < count; i++)
        ck_assert(results[i].data == outputs[i].data || !results[i].data); /* as for state */
    return results;
}

#endif
