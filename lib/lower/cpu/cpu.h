/* The cpu backend: it feeds the microkernels, and shares their work among threads. Threads split
 * outputs only, so their number never changes a bit of the result. */
#ifndef FXQ_LOWER_CPU_CPU_H
#define FXQ_LOWER_CPU_CPU_H

#include "lower/backend.h"

extern const converter cpu_layers[], cpu_matmuls[], cpu_pointwise[], cpu_pools[], cpu_moves[],
    cpu_recurrent[];

/* Handles items `first` to `end - 1`. */
typedef void range_task(const void *job, int64_t first, int64_t end);

/* Splits the items among the threads, unless they are too little work. `cost` is roughly the
 * elements that one item touches. */
void run_ranges(const kernel_call *k, int64_t count, int64_t cost, range_task *task,
                const void *job);

static inline code_limits limits_of(qparams p, code_range codes) {
    return (code_limits){p.zero_point, (int32_t)codes.qmin, (int32_t)codes.qmax};
}

/* A scale argument and its zero point that are sound scalars for u8. */
static inline bool has_plain_params(const op_call *c, int scale) {
    return c->in[scale]->rank == 0 && has_sound_params(c->in + scale, FXQ_U8);
}

/* Channels last, with one or two spatial axes. */
static inline bool has_plain_window(const op_call *c) {
    return ((const layer_attrs *)c->attrs)->channels_last && c->out->rank <= 4;
}

#endif
