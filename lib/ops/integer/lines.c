/* Integer ops along one axis. */
#include "ops/integer/family.h"

static const integer_line_attrs *line_attrs(const op_call *c) {
    return c->attrs;
}

static integer_lines lines_of(const op_call *c, int64_t axis) {
    const integer_line_attrs *a = c->attrs;
    const axis_lines lines = lines_along(c->in[0], axis);
    return (integer_lines){
        work_of(lines.count, lines.length * 8),
        (int32_t)lines.length,
        (int32_t)lines.stride,
        source_of_codes(c->in[0], a->common.x_zero),
        sink_of_call(c),
        ratio_of_call(c),
        (int32_t)a->common.extra_bits,
        a->rms,
        a->smallest ? -1 : 1,
        a->last,
        (int32_t)(a->epsilon & INT32_MAX),
        (int32_t)(a->epsilon >> 31),
    };
}

static void bind_along_axis(const op_call *c, void *numbers) {
    *(integer_lines *)numbers = lines_of(c, line_attrs(c)->axis);
}

static bool infer_softmax(const op_call *c) {
    const integer_attrs *a = c->attrs;
    return infer_like_input(c) && infer_sink(c) && check_ratio(c, 0, a->multiplier, a->shift) &&
           check_table(c, 1, c->in[0]->dtype == FXQ_S16 ? 2 * EXP_TABLE_SIZE : EXP_TABLE_SIZE);
}

#define AXIS_FIELD FIELD(AXIS, integer_line_attrs, axis, -1)

const fxq_op op_int_softmax = {
    .name = "int_softmax",
    PARAMS({"x", T_NARROW_CODES, 1}, {"exponentials", T_S32}),
    ATTRS(integer_line_attrs, AXIS_FIELD, RATIO_FIELDS(0), SINK_FIELDS(0)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_softmax,
    INTEGER_TASK(bind_along_axis, softmax_codes),
};

static bool infer_softmax16(const op_call *c) {
    enum { ENTRIES = (1 << (16 - SOFTMAX16_SEGMENT_BITS)) + 1 };
    const integer_attrs *a = c->attrs;
    return infer_like_input(c) && infer_sink(c) && check_ratio(c, 0, a->multiplier, a->shift) &&
           check_table(c, 1, ENTRIES) && check_table(c, 2, ENTRIES);
}

const fxq_op op_int_softmax16 = {
    .name = "int_softmax16",
    PARAMS({"x", 1 << FXQ_S16, 1}, {"exponentials", 1 << FXQ_S16}, {"reciprocals", 1 << FXQ_S16}),
    ATTRS(integer_line_attrs, AXIS_FIELD, REQUANTIZED_FIELDS(0)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_softmax16,
    INTEGER_TASK(bind_along_axis, softmax16_codes),
};

static bool infer_layer_norm(const op_call *c) {
    const integer_line_attrs *a = c->attrs;
    const fxq_dim length = last_dim(c->in[0]);
    if (!infer_like_input(c) || !infer_sink(c) || !check_vector(c, 1, length) ||
        !check_vector(c, 2, length) || !check_extra_bits(c, NORM_ROOT_BITS) ||
        !check_zero_point(c, "x_zero", c->in[0]->dtype, a->common.x_zero) ||
        !check_ratio(c, INT64_C(1) << (62 - NORM_MULTIPLIER_BITS), a->common.multiplier,
                     a->common.shift))
        return false;
    if (a->epsilon < 0 || a->epsilon > MOST_PRODUCT / 2)
        return REFUSE(c, "`epsilon` must be from 0 to 2^61");
    return !dim_is_constant(length) ||
           (length <= LONGEST_NORM && length << 8 * dtypes[c->in[0]->dtype].size <=
                                          1 << (NORM_ROOT_BITS - a->common.extra_bits)) ||
           REFUSE(c, "the sum of squares could overflow: the rows are too long for `extra_bits`");
}

static void bind_layer_norm(const op_call *c, void *numbers) {
    *(integer_lines *)numbers = lines_of(c, c->out->rank - 1);
}

const fxq_op op_int_layer_norm = {
    .name = "int_layer_norm",
    PARAMS({"x", T_NARROW_CODES, 1}, {"weight", 1 << FXQ_S16}, {"bias", T_S32}),
    ATTRS(integer_line_attrs, FLAG_FIELD(integer_line_attrs, rms),
          FIELD(INT, integer_line_attrs, epsilon, 0), INPUT_FIELD(0), EXTRA_BITS_FIELD(0),
          REQUANTIZED_FIELDS(0)),
    .infer = infer_layer_norm,
    INTEGER_TASK(bind_layer_norm, normalize_codes),
};

static bool infer_argmax(const op_call *c) {
    const int64_t axis = line_attrs(c)->axis;
    *c->out = *c->in[0];
    c->out->dtype = FXQ_S64;
    c->out->shape[axis] = 1;
    return c->in[0]->shape[axis] == 0 ? REFUSE(c, "axis %d is empty", (int)axis)
                                      : check_integer_sizes(c);
}

const fxq_op op_int_argmax = {
    .name = "int_argmax",
    PARAMS({"x", T_INTEGER_CODES, 1}),
    ATTRS(integer_line_attrs, AXIS_FIELD, FLAG_FIELD(integer_line_attrs, smallest),
          FLAG_FIELD(integer_line_attrs, last)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_argmax,
    INTEGER_TASK(bind_along_axis, search_codes),
};
