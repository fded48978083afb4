/* Recurrent layers: the ops' own steps, with vectors for the products and the gates. */
#include "ops/recurrent.h"
#include "lower/cpu/cpu.h"

static void squash(const void *detail, const fxq_op *op, float *x, int64_t count) {
    const float_kernels *kernels = detail;
    kernels->unary[op == &op_tanh ? UNARY_tanh : UNARY_sigmoid](x, x, count, &(unary_params){0});
}

static int64_t bind_recurrent(const kernel_setup *setup, void *bound) {
    recurrent_layer *layer = bound;
    *layer = recurrent_layer_of(setup->op);
    return recurrent_work_bytes(layer);
}

static bool run_recurrent(const kernel_call *k) {
    const recurrent_math math = {k->isa->floats->add_product, squash, k->isa->floats};
    return recurrent_run(k->bound, &math, k->in, k->out, k->scratch);
}

static const kernel stepping = {sizeof(kernel), "recurrent", sizeof(recurrent_layer),
                                bind_recurrent, run_recurrent};

const fxq_converter_def cpu_recurrent[] = {
    KERNEL_ROW("rnn", &stepping, NULL),
    KERNEL_ROW("gru", &stepping, NULL),
    KERNEL_ROW("lstm", &stepping, NULL),
    {0},
};
