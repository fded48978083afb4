/* Recurrent layers: the ops' own steps, with vectors for the products and the gates. */
#include "ops/recurrent.h"
#include "lower/cpu/cpu.h"

static void squash(const void *detail, const fxq_op *op, float *x, int64_t count) {
    const float_kernels *kernels = detail;
    kernels->unary[op == &op_tanh ? UNARY_tanh : UNARY_sigmoid](x, x, count, &(unary_params){0});
}

static void run(const kernel_call *k) {
    recurrent_run(k->op, &(recurrent_math){k->isa->floats->add_product, squash, k->isa->floats});
}

static const kernel stepping = {"recurrent", run};

const converter cpu_recurrent[] = {
    {&op_rnn, &stepping},
    {&op_gru, &stepping},
    {&op_lstm, &stepping},
    {0},
};
