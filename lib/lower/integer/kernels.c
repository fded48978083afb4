/* The kernels of the integer ops, which `reference` and `cpu` share. */
#include "kernels/integers.h"
#include "lower/backend.h"
#include "lower/integer/integer.h"
#include "ops/integer/integer.h"

static const char *check_layer(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    for (int i = INT_WEIGHT; i < c->count; i++)
        if (c->in[i] && (!c->in[i]->data || !tensor_count(c->in[i])))
            return "its parameters are empty, or not constant";
    return integer_layer_fault(c);
}

static int32_t groups_of(const op_call *c) {
    return c->op == &op_int_linear ? 1 : (int32_t)((const layer_attrs *)c->attrs)->groups;
}

static void pack_layer(const kernel_setup *setup) {
    const op_call *c = setup->op;
    const fxq_tensor *weight = c->in[INT_WEIGHT];
    const integer_filters f = {weight->data,
                               c->in[INT_WEIGHT_ZEROS] ? c->in[INT_WEIGHT_ZEROS]->data : NULL,
                               (int32_t)weight->shape[0],
                               (int32_t)weight->shape[1],
                               (int32_t)shape_product(weight, 2, weight->rank),
                               groups_of(c),
                               source_of_codes(c->in[INT_INPUT], integer_attrs_of(c)->x_zero)};
    integer_channel *channels = kernel_packed_memory(setup, integer_packed_bytes(&f));
    if (!channels)
        return;
    for (int32_t i = 0; i < f.count; i++)
        channels[i] = (integer_channel){element_integer(c->in[INT_BIAS], i),
                                        {(int32_t)element_integer(c->in[INT_MULTIPLIERS], i),
                                         (int32_t)element_integer(c->in[INT_SHIFTS], i)}};
    integer_pack(&f, channels);
}

static int64_t bind_layer(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of_layer(c);
    *(integer_layer *)bound =
        (integer_layer){integer_window_of(&w),
                        source_of_codes(c->in[INT_INPUT], integer_attrs_of(c)->x_zero),
                        sink_of_call(c),
                        (int32_t)w.images,
                        groups_of(c),
                        (int32_t)c->in[INT_WEIGHT]->shape[1],
                        (int32_t)w.taps,
                        c->op == &op_int_conv_transpose,
                        c->in[INT_WEIGHT_ZEROS] != NULL};
    return integer_layer_split(bound, setup->threads);
}

static const kernel layer = {sizeof(kernel),
                             "integer-layer",
                             sizeof(integer_layer),
                             bind_layer,
                             run_integer_layer,
                             pack_layer,
                             .packs = (2U << INT_WEIGHT_ZEROS) - (1U << INT_WEIGHT)};

static int64_t bind_task(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    ((const integer_def *)c->op->detail)->bind(c, bound);
    return 0;
}

#define TASK(id, type, task, in_place)                                      \
    static const kernel id = {sizeof(kernel), "integer-" #id, sizeof(type), \
                              bind_task,      run_##task,     .overwrites = (in_place)}

TASK(rescale, integer_map, rescale_codes, 1);
TASK(lookup, integer_map, look_up_codes, 1);
TASK(pair, integer_pair, combine_codes, 0);
TASK(matmul, integer_matmul, multiply_code_matrices, 0);
TASK(average, integer_pool, average_codes, 0);
TASK(maximum, integer_pool, max_pool_codes, 0);
TASK(softmax, integer_lines, softmax_codes, 1);
TASK(softmax16, integer_lines, softmax16_codes, 1);
TASK(norm, integer_lines, normalize_codes, 1);
TASK(argmax, integer_lines, search_codes, 0);

const fxq_converter_def integer_converters[] = {
    KERNEL_ROW("int_linear", &layer, check_layer),
    KERNEL_ROW("int_conv", &layer, check_layer),
    KERNEL_ROW("int_conv_transpose", &layer, check_layer),
    KERNEL_ROW("int_matmul", &matmul, NULL),
    KERNEL_ROW("int_add", &pair, NULL),
    KERNEL_ROW("int_sub", &pair, NULL),
    KERNEL_ROW("int_mul", &pair, NULL),
    KERNEL_ROW("int_minimum", &pair, NULL),
    KERNEL_ROW("int_maximum", &pair, NULL),
    KERNEL_ROW("int_rescale", &rescale, NULL),
    KERNEL_ROW("int_lookup", &lookup, NULL),
    KERNEL_ROW("int_avg_pool", &average, NULL),
    KERNEL_ROW("int_max_pool", &maximum, NULL),
    KERNEL_ROW("int_softmax", &softmax, NULL),
    KERNEL_ROW("int_softmax16", &softmax16, NULL),
    KERNEL_ROW("int_layer_norm", &norm, NULL),
    KERNEL_ROW("int_argmax", &argmax, NULL),
    {0},
};
