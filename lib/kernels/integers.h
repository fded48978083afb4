/* The kernels of the integer ops. They use no float, and their structs have the same layout on 32
 * and 64 bits, so that they also run on small devices. */
#ifndef FXQ_KERNELS_INTEGERS_H
#define FXQ_KERNELS_INTEGERS_H

#include "base/integer/tasks.h"

#include <fxq/backend.h>

/* A layer's constants. Its weights are [filters, inputs / groups, taps]. */
typedef struct integer_filters {
    const int8_t *weights, *weight_zeros; /* the latter may be NULL */
    int32_t count, inputs, taps, groups;
    code_source x;
} integer_filters;

typedef struct integer_channel {
    int64_t bias;
    fixed_ratio ratio;
} integer_channel;

uint64_t integer_packed_bytes(const integer_filters *f);
/* `packed` is zeroed, but for an integer_channel for each filter at its start. */
void integer_pack(const integer_filters *f, void *packed);

/* An item is a pixel of the result. */
typedef struct integer_layer {
    integer_window window;
    code_source x;
    code_sink y;
    int32_t images, groups, inputs, taps; /* `inputs` counts those of one group */
    int32_t is_transposed, has_weight_zeros;
    int32_t tasks, task_pixels, row_length; /* from integer_layer_split() */
} integer_layer;

/* Shares the pixels among threads, and gives the bytes of scratch space. */
int64_t integer_layer_split(integer_layer *l, int threads);

/* The bound struct is an integer_layer. */
bool run_integer_layer(const fxq_kernel_call *k);

/* The bound struct is that of the task of base/integer/tasks.h. */
bool run_rescale_codes(const fxq_kernel_call *k);
bool run_look_up_codes(const fxq_kernel_call *k);
bool run_combine_codes(const fxq_kernel_call *k);
bool run_multiply_code_matrices(const fxq_kernel_call *k);
bool run_average_codes(const fxq_kernel_call *k);
bool run_max_pool_codes(const fxq_kernel_call *k);
bool run_softmax_codes(const fxq_kernel_call *k);
bool run_softmax16_codes(const fxq_kernel_call *k);
bool run_normalize_codes(const fxq_kernel_call *k);
bool run_search_codes(const fxq_kernel_call *k);

#endif
