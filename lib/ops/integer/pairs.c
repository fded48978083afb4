/* Integer ops on two tensors of codes. */
#include "ops/integer/family.h"

_Static_assert((int)MOST_PAIR_AXES == (int)FXQ_MAX_RANK, "a walk must have room for every axis");

static bool check_zero_points(const op_call *c, int64_t reaches[2]) {
    const integer_pair_attrs *a = c->attrs;
    if (!check_zero_point(c, "a_zero", c->in[0]->dtype, a->common.x_zero) ||
        !check_zero_point(c, "b_zero", c->in[1]->dtype, a->b_zero))
        return false;
    reaches[0] = reach_of(c->in[0]->dtype, a->common.x_zero);
    reaches[1] = reach_of(c->in[1]->dtype, a->b_zero);
    return true;
}

static pair_kind kind_of(const op_call *c) {
    return ((const integer_def *)c->op->detail)->kind;
}

static fixed_ratio operand_ratio(const integer_pair_attrs *a, int operand) {
    return operand ? (fixed_ratio){(int32_t)a->b_multiplier, (int32_t)a->b_shift}
                   : (fixed_ratio){(int32_t)a->a_multiplier, (int32_t)a->a_shift};
}

static bool infer_pair(const op_call *c) {
    const integer_pair_attrs *a = c->attrs;
    int64_t reaches[2];
    if (!broadcast_shape(c, c->out, c->in[0]) || !broadcast_shape(c, c->out, c->in[1]) ||
        !infer_sink(c) || !check_zero_points(c, reaches))
        return false;
    if (kind_of(c) == PAIR_MUL)
        return check_ratio(c, reaches[0] * reaches[1], a->common.multiplier, a->common.shift);
    if (!check_extra_bits(c, 30) ||
        !check_ratio(c, reaches[0] << a->common.extra_bits, a->a_multiplier, a->a_shift) ||
        !check_ratio(c, reaches[1] << a->common.extra_bits, a->b_multiplier, a->b_shift))
        return false;
    int64_t largest = 0;
    for (int i = 0; i < 2; i++)
        largest +=
            requantize(reaches[i] << a->common.extra_bits, operand_ratio(a, i), ROUNDING_FLOOR) + 1;
    return check_ratio(c, largest, a->common.multiplier, a->common.shift);
}

static pair_walk narrow_walk(walk w) {
    pair_walk narrow = {w.rank};
    for (int axis = 0; axis < w.rank; axis++) {
        narrow.sizes[axis] = (int32_t)w.size[axis];
        for (int i = 0; i < 2; i++)
            narrow.strides[i][axis] = (int32_t)w.stride[i].at[axis];
    }
    return narrow;
}

static void bind_pair(const op_call *c, void *numbers) {
    const integer_pair_attrs *a = c->attrs;
    *(integer_pair *)numbers = (integer_pair){
        work_of(tensor_count(c->out), 4),
        narrow_walk(walk_broadcast(c->out, c->in, 2)),
        {source_of_codes(c->in[0], a->common.x_zero), source_of_codes(c->in[1], a->b_zero)},
        {operand_ratio(a, 0), operand_ratio(a, 1)},
        sink_of_call(c),
        ratio_of_call(c),
        (int32_t)kind_of(c),
        (int32_t)a->common.extra_bits,
    };
}

#define PAIR_FIELDS                                                                  \
    COMMON_FIELD(0, "a_zero", x_zero, 0), FIELD(INT, integer_pair_attrs, b_zero, 0), \
        REQUANTIZED_FIELDS(0)
#define ALIGNED_FIELDS                                                          \
    EXTRA_BITS_FIELD(0), FIELD(INT, integer_pair_attrs, a_multiplier, 1 << 30), \
        FIELD(INT, integer_pair_attrs, a_shift, 1),                             \
        FIELD(INT, integer_pair_attrs, b_multiplier, 1 << 30),                  \
        FIELD(INT, integer_pair_attrs, b_shift, 1), PAIR_FIELDS
#define PAIR(id, kind, types, ...)                      \
    const fxq_op op_##id = {                            \
        .name = #id,                                    \
        PARAMS({"a", (types)}, {"b", (types)}),         \
        ATTRS(integer_pair_attrs, __VA_ARGS__),         \
        .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT,       \
        .infer = infer_pair,                            \
        INTEGER_TASK(bind_pair, combine_codes, (kind)), \
    }

PAIR(int_add, PAIR_ADD, T_INTEGER_CODES, ALIGNED_FIELDS);
PAIR(int_sub, PAIR_SUB, T_INTEGER_CODES, ALIGNED_FIELDS);
PAIR(int_minimum, PAIR_MINIMUM, T_INTEGER_CODES, ALIGNED_FIELDS);
PAIR(int_maximum, PAIR_MAXIMUM, T_INTEGER_CODES, ALIGNED_FIELDS);
PAIR(int_mul, PAIR_MUL, T_NARROW_CODES, PAIR_FIELDS);

static bool infer_matmul(const op_call *c) {
    const integer_attrs *a = c->attrs;
    const fxq_dim depth = last_dim(c->in[0]);
    int64_t reaches[2];
    return op_matmul.infer(c) && infer_sink(c) && check_zero_points(c, reaches) &&
           check_ratio(c, (dim_is_constant(depth) ? depth : 1) * reaches[0] * reaches[1],
                       a->multiplier, a->shift);
}

static void bind_matmul(const op_call *c, void *numbers) {
    const integer_pair_attrs *a = c->attrs;
    const int64_t depth = last_dim(c->in[0]);
    const int64_t columns = last_dim(c->out);
    *(integer_matmul *)numbers = (integer_matmul){
        work_of(tensor_count(c->out) / columns, depth * columns),
        narrow_walk(matmul_batches(c)),
        {source_of_codes(c->in[0], a->common.x_zero), source_of_codes(c->in[1], a->b_zero)},
        sink_of_call(c),
        ratio_of_call(c),
        (int32_t)c->out->shape[c->out->rank - 2],
        (int32_t)depth,
        (int32_t)columns,
    };
}

const fxq_op op_int_matmul = {
    .name = "int_matmul",
    PARAMS({"a", T_NARROW_CODES, 2}, {"b", T_NARROW_CODES, 2}),
    ATTRS(integer_pair_attrs, PAIR_FIELDS),
    .infer = infer_matmul,
    INTEGER_TASK(bind_matmul, multiply_code_matrices),
    .macs_per_element = macs_of_row,
};
