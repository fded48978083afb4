#include "ir/loops.h"
#include "ops/blocks.h"
#include "ops/integer/integer.h"
#include "ops/lowered.h"
#include "ops/random.h"
#include "ops/rotary.h"
#include "ops/runtime/runtime.h"

#define LIST_OP(name) &op_##name,

/* clang-format off */
const fxq_op *const all_ops[] = {
    ELEMENTWISE_OPS(LIST_OP)
    MOVEMENT_OPS(LIST_OP)
    INDEX_OPS(LIST_OP)
    REDUCE_OPS(LIST_OP)
    LAYER_OPS(LIST_OP)
    SIGNAL_OPS(LIST_OP)
    RUNTIME_OPS(LIST_OP)
    LOOP_OPS(LIST_OP)
    QUANTIZE_OPS(LIST_OP)
    BLOCK_OPS(LIST_OP)
    LOWERED_BLOCK_OPS(LIST_OP)
    LOWERED_OPS(LIST_OP)
    INTEGER_OPS(LIST_OP)
    &op_rotary,
    &op_run_key,
    &op_random,
    &op_getitem,
    NULL,
};
/* clang-format on */
