/* The ops that make a loop, as ir/loops.h describes. exec/trips.c carries them out. */
#include "ir/loops.h"
#include "ops/runtime/runtime.h"

static bool check_given_from(const op_call *c, int first) {
    for (int i = first; i < c->count; i++)
        if (!c->in[i])
            return REFUSE(c, "a slot's value is missing");
    return true;
}

static bool infer_loop(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64};
    return c->count == 1 || check_given_from(c, 0);
}

const fxq_op op_loop = {
    .name = "loop",
    PARAMS({"first", T_ANY, .optional = true}),
    ATTRS(loop_attrs, FIELD(DIM, loop_attrs, most, -1), FIELD(DIM, loop_attrs, when, 1)),
    .traits = OP_VARIADIC | OP_KEEP,
    .infer = infer_loop,
};

static bool infer_loop_value(const op_call *c) {
    const loop_value_attrs *a = c->attrs;
    *c->out = (fxq_tensor){(fxq_dtype)a->dtype, a->shape.count};
    memcpy(c->out->shape, a->shape.at, (size_t)a->shape.count * sizeof *a->shape.at);
    return a->slot >= 0 || REFUSE(c, "`slot` is negative");
}

const fxq_op op_loop_value = {
    .name = "loop_value",
    PARAMS({"loop", 1 << FXQ_S64}),
    ATTRS(loop_value_attrs, FIELD(INT, loop_value_attrs, slot, 0),
          WORD_FIELD(loop_value_attrs, dtype, dtype_names, FXQ_F32),
          FIELD(DIMS, loop_value_attrs, shape, 0)),
    .traits = OP_KEEP,
    .infer = infer_loop_value,
};

static bool infer_repeat(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64};
    if (c->count < REPEAT_FIRST_SLOT || !c->in[REPEAT_LOOP])
        return REFUSE(c, "it needs a `loop`, and then a condition or `none`");
    const fxq_tensor *condition = c->in[REPEAT_CONDITION];
    if (condition && (condition->dtype != FXQ_BOOL || condition->rank))
        return REFUSE(c, "the condition must be a bool scalar");
    return check_given_from(c, REPEAT_FIRST_SLOT);
}

const fxq_op op_repeat = {
    .name = "repeat",
    PARAMS({"x", T_ANY, .optional = true}),
    .traits = OP_VARIADIC | OP_KEEP,
    .infer = infer_repeat,
};
