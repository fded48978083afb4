/* Attention, in float or with int8 products. */
#include "kernels/attention.h"
#include "lower/cpu/cpu.h"
#include "ops/attention.h"

static int64_t bind_attention(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    attention_layout layout = attention_layout_of(c);
    return tensor_count(c->in[ATTENTION_KEY]) && tensor_count(c->out)
               ? attention_bind(bound, &layout, setup->threads)
               : FXQ_KERNEL_DECLINES;
}

static bool run_attention(const kernel_call *k) {
    attention_operands operands = {
        .query = k->in[ATTENTION_QUERY],
        .key = k->in[ATTENTION_KEY],
        .value = k->in[ATTENTION_VALUE],
        .mask = k->in[ATTENTION_MASK],
        .out = k->out[0],
        .scale = *(const float *)k->in[ATTENTION_SCALE],
    };
    attention_run(k->bound, k->isa, operands, k->scratch, k->pool);
    return true;
}

static const kernel in_float = {sizeof(kernel), "attention-float", sizeof(attention_plan),
                                bind_attention, run_attention};
static const kernel in_int8 = {sizeof(kernel), "attention-int8", sizeof(attention_plan),
                               bind_attention, run_attention};

static const char *check_int8(const fxq_layer *layer) {
    return ((const attention_attrs *)offered_call(layer)->attrs)->int8 ? NULL : "it is in float";
}

/* The two differ only in the name that a profile shows. */
const fxq_converter_def cpu_attention[] = {
    KERNEL_ROW("attention", &in_int8, check_int8),
    KERNEL_ROW("attention", &in_float, NULL),
    {0},
};
