/* Ops on block weights, which base/blocks.h describes. A layer with such weights is
 *
 *     linear(x, dequantize_blocks(codes, scale, zero_point))
 *
 * and one that multiplies integers reads round_blocks(x) in place of x. */
#ifndef FXQ_OPS_BLOCKS_H
#define FXQ_OPS_BLOCKS_H

#include "base/blocks.h"
#include "ops/operand.h"
#include "ops/ops.h"

typedef struct round_blocks_attrs {
    int64_t block;
} round_blocks_attrs;

/* The literals of dequantize_blocks are a block_layout. */
#define BLOCK_OPS(X) X(dequantize_blocks) X(round_blocks)
BLOCK_OPS(DECLARE_OP)

/* Lowering makes these two of the calls that read dequantize_blocks. */

typedef struct block_linear_attrs {
    block_layout layout;
    int64_t x_block; /* that of the round_blocks on the input; 0 if it stays in floats */
    float min, max;
} block_linear_attrs;

typedef struct block_gather_attrs {
    block_layout layout;
    int nonnegative;
} block_gather_attrs;

#define LOWERED_BLOCK_OPS(X) X(block_linear) X(block_gather)
LOWERED_BLOCK_OPS(DECLARE_OP)

/* The matrix that is that operand of the call. The op's literals start with a block_layout. */
block_matrix block_operand(const op_call *c, int operand);

#endif
