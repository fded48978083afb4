/* Softmax and the normalizations. */
#include "kernels/norms.h"
#include "lower/cpu/cpu.h"

static float *floats_at(const void *data, int64_t index) {
    return (float *)data + index;
}

static work_split over_rows(const op_call *c, int64_t length) {
    return (work_split){tensor_count(c->out) / length, 2 * length};
}

/* For an op along the last axis. */
typedef struct bound_rows {
    work_split work;
    int64_t length;
    /* Of a norm. */
    float eps;
    bool centres;
} bound_rows;

static int64_t bind_rows(const kernel_setup *setup, void *bound) {
    int64_t length = last_dim(setup->results);
    *(bound_rows *)bound = (bound_rows){over_rows(setup->op, length), length};
    return 0;
}

static void softmax_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    int64_t length = ((const bound_rows *)k->bound)->length;
    k->isa->norms->softmax(&(softmax_rows){floats_at(k->in[0], first * length), NULL,
                                           floats_at(k->out[0], first * length), end - first,
                                           length, length, .scale = 1});
}
RANGE_KERNEL(softmax, bound_rows, bind_rows, .name = "softmax", .overwrites = 1U << OPERAND_INPUT);

static int64_t bind_layer_norm(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    *(bound_rows *)bound =
        (bound_rows){over_rows(c, last_dim(c->out)), last_dim(c->out),
                     ((const norm_attrs *)c->attrs)->eps, c->op == &op_layer_norm};
    return 0;
}

static void layer_norm_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_rows *b = k->bound;
    k->isa->norms->layer_norm(floats_at(k->in[0], first * b->length), k->in[1], k->in[2], b->eps,
                              b->centres, floats_at(k->out[0], first * b->length), end - first,
                              b->length);
}
RANGE_KERNEL(layer_norm, bound_rows, bind_layer_norm, .name = "layer_norm",
             .overwrites = 1U << OPERAND_INPUT);

static const char *check_last_axis(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    bool is_last = ((const axis_attrs *)c->attrs)->axis == c->out->rank - 1;
    return is_last ? NULL : "it is not on the last axis";
}

const fxq_converter_def cpu_norms[] = {
    KERNEL_ROW("softmax", &softmax_step, check_last_axis),
    KERNEL_ROW("layer_norm", &layer_norm_step, NULL),
    KERNEL_ROW("rms_norm", &layer_norm_step, NULL),
    {0},
};
