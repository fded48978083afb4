/* The cpu backend: it feeds the microkernels, and shares their work among threads. Threads split
 * outputs only, so their number never changes a bit of the result. */
#ifndef FXQ_LOWER_CPU_CPU_H
#define FXQ_LOWER_CPU_CPU_H

#include "kernels/ranges.h"
#include "lower/backend.h"
#include "lower/layer_numbers.h"

extern const fxq_converter_def cpu_layers[], cpu_matmuls[], cpu_pointwise[], cpu_pools[],
    cpu_moves[], cpu_recurrent[];
extern const fxq_converter_def cpu_indexing[], cpu_resampling[];
extern const fxq_converter_def cpu_attention[];
extern const fxq_converter_def cpu_overlaps[], cpu_blocks[];
extern const fxq_converter_def cpu_norms[], cpu_reductions[];

/* The passes' option for a backend whose softmax, group norm and pools take any axis and layout. */
static inline bool allows_any_layout(const fxq_pass_args *args) {
    const char *value = fxq_pass_arg(args, "any_layout");
    return value && strcmp(value, "false") != 0;
}

/* The arguments of run_ranges(). */
typedef struct work_split {
    int64_t items, cost;
} work_split;

/* Defines the kernel `id_step` from `binder` and the range_task id_range(), whose job is the
 * kernel_call. The bound `type` has a work_split named `work`. The rest initializes more of the
 * kernel. */
#define RANGE_KERNEL(id, type, binder, ...)                          \
    static bool run_##id(const kernel_call *k) {                     \
        const work_split *work = &((const type *)k->bound)->work;    \
        run_ranges(k->pool, work->items, work->cost, id##_range, k); \
        return true;                                                 \
    }                                                                \
    static const kernel id##_step = {.size = sizeof(kernel),         \
                                     .bound_bytes = sizeof(type),    \
                                     .bind = (binder),               \
                                     .run = run_##id,                \
                                     __VA_ARGS__}

/* Whether the operand is u8 codes with one constant, usable scale and zero point. */
static inline bool has_plain_params(coded_tensor t) {
    return t.encoding.dtype == FXQ_U8 && t.scale->rank == 0 && has_sound_qparams(t);
}

/* Channels last, with one or two spatial axes. */
static inline bool has_plain_window(const op_call *c) {
    return ((const layer_attrs *)c->attrs)->channels_last && c->out->rank <= 4;
}

/* What a support test says when one of those two is false. */
#define NOT_PLAIN_PARAMS "its scales and zero points are not constant scalars that suit u8"
#define NOT_PLAIN_WINDOW "its channels are not last, or it has over two spatial axes"

#endif
