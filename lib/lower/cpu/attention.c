/* Attention, in float or with int8 products, and the rotary embedding that comes before it. */
#include "kernels/attention.h"
#include "lower/cpu/cpu.h"
#include "ops/attention.h"
#include "ops/rotary.h"

static int64_t bind_attention(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    attention_layout layout = attention_layout_of(c, setup->stored);
    int64_t key_room = setup->stored[ATTENTION_KEY]->shape[attention_token_axis(c->attrs)];
    return tensor_count(c->in[ATTENTION_KEY]) && tensor_count(c->out)
               ? attention_bind(bound, &layout, key_room, setup->threads)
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

#define ATTENTION_KERNEL(name)                                                         \
    {                                                                                  \
        sizeof(kernel), (name), sizeof(attention_plan), bind_attention, run_attention, \
            .reads_with_room = 1 << ATTENTION_KEY | 1 << ATTENTION_VALUE               \
    }

static const kernel in_float = ATTENTION_KERNEL("attention-float");
static const kernel in_int8 = ATTENTION_KERNEL("attention-int8");

static const char *check_int8(const fxq_layer *layer) {
    return ((const attention_attrs *)offered_call(layer)->attrs)->int8 ? NULL : "it is in float";
}

typedef struct bound_rotary {
    work_split work;
    rotary_plan plan;
} bound_rotary;

static int64_t bind_rotary(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    int64_t size = last_dim(c->out);
    if (!size)
        return FXQ_KERNEL_DECLINES;
    *(bound_rotary *)bound = (bound_rotary){{tensor_count(c->out) / size, size}, rotary_plan_of(c)};
    return 0;
}

static void rotary_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    rotate_rows(&((const bound_rotary *)k->bound)->plan, k->in, k->out[0], first, end);
}

RANGE_KERNEL(rotary, bound_rotary, bind_rotary, .name = "rotary");

/* The first two differ only in the name that a profile shows. */
const fxq_converter_def cpu_attention[] = {
    {sizeof(fxq_converter_def), "attention", check_int8, .kernel = &in_int8,
     .attention_forms = ~0U},
    {sizeof(fxq_converter_def), "attention", .kernel = &in_float, .attention_forms = ~0U},
    KERNEL_ROW("rotary", &rotary_step, NULL),
    {0},
};
