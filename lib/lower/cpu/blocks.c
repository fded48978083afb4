/* The kernels of block_linear. They pack nothing, so the weights are in memory once. */
#include "kernels/blocks.h"

#include "lower/cpu/cpu.h"
#include "ops/blocks.h"

typedef struct bound_blocks {
    operand_positions weight;
    int bias, residual;
    block_plan plan;
} bound_blocks;

static int64_t bind_blocks(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const block_linear_attrs *a = c->attrs;
    const coded_tensor weight = coded_operand(c, OPERAND_WEIGHT);
    bound_blocks *b = bound;
    *b = (bound_blocks){positions_of(c->op, OPERAND_WEIGHT),
                        operand_position(c->op, OPERAND_BIAS),
                        operand_position(c->op, OPERAND_RESIDUAL),
                        {a->layout, shape_product(c->out, 0, c->out->rank - 1), a->x_block,
                         weight.scale->dtype, weight.zero_point ? weight.zero_point->dtype : FXQ_U8,
                         weight.zero_point, weight.codes->dtype == FXQ_S8, a->min, a->max}};
    return b->plan.rows ? block_bind(setup->isa, setup->threads, &b->plan) : FXQ_KERNEL_DECLINES;
}

static bool run_blocks(const kernel_call *k) {
    const bound_blocks *b = k->bound;
    block_run(&(block_call){k->isa, &b->plan, k->in[OPERAND_INPUT], k->in[b->weight.codes],
                            k->in[b->weight.scale], k->in[b->weight.zero_point], k->in[b->bias],
                            k->in[b->residual], k->out[0], k->scratch, k->pool});
    return true;
}

#define BLOCK_KERNEL \
    sizeof(bound_blocks), bind_blocks, run_blocks, .overwrites = 1U << OPERAND_RESIDUAL
static const kernel codes = {sizeof(kernel), "blocks-int8", BLOCK_KERNEL};
static const kernel floats = {sizeof(kernel), "blocks-float", BLOCK_KERNEL};

static const char *check_rounded(const fxq_layer *layer) {
    const block_linear_attrs *a = offered_call(layer)->attrs;
    return a->x_block ? NULL : "its input stays in floats";
}

const fxq_converter_def cpu_blocks[] = {
    KERNEL_ROW("block_linear", &codes, check_rounded),
    KERNEL_ROW("block_linear", &floats, NULL),
    {0},
};
