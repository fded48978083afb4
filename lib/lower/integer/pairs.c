/* Lowering the ops on two tensors. */
#include "lower/integer/lowering.h"

static int64_t steps_within(grid g) {
    return reach_of(g.dtype, g.zero_point);
}

static held add_pair(lowering *l, const fxq_op *op, integer_pair_attrs *attrs, held a, held b,
                     grid y) {
    attrs->b_zero = b.grid.zero_point;
    return (held){CALL(l->graph, op, attrs, a.codes, b.codes), y};
}

held lower_matmul_node(lowering *l, fxq_node *n, grid y) {
    /* A free inner size may be this long; the op refuses a longer one when it runs. */
    enum { LONGEST_FREE_DEPTH = 1 << 15 };
    const held a = narrow_argument(l, n, 0);
    const held b = a.codes ? narrow_argument(l, n, 1) : a;
    if (!b.codes)
        return b;
    const fxq_dim depth = last_dim(arg(n, 0)->results);
    if (dim_is_constant(depth) && depth >= MOST_INTEGER_ELEMENTS)
        return refuse(l, n, "its sums could overflow");
    const int64_t largest = (dim_is_constant(depth) ? depth : LONGEST_FREE_DEPTH) *
                            steps_within(a.grid) * steps_within(b.grid);
    const double unit = (double)a.grid.scale * b.grid.scale;
    y = y.scale > 0 ? y : grid_holding(FXQ_S32, (double)largest * unit);
    const bool is_wide = a.grid.dtype == FXQ_S16 || b.grid.dtype == FXQ_S16;
    const fixed_ratio r =
        is_wide ? wide_ratio_for(l, unit / y.scale, largest) : ratio_for(unit / y.scale, largest);
    integer_pair_attrs attrs = {attrs_between(l, a.grid, r, y)};
    attrs.common.rounding = (int)(is_wide ? wide_rounding(l) : l->options.rounding);
    return add_pair(l, &op_int_matmul, &attrs, a, b, y);
}

/* A division by a constant is a product with its reciprocals. */
static held reciprocals_of(lowering *l, fxq_node *n) {
    const fxq_tensor *values = constant_values(l, arg(n, 1));
    fxq_node *inverse = values ? add_blank(l->graph, "reciprocals", values) : NULL;
    for (int64_t i = 0; inverse && i < tensor_count(values); i++)
        element_set_real(inverse->results, i, 1 / element_real(values, i));
    const held b = inverse ? codes_or_constant(l, inverse, INFINITY) : (held){0};
    return b.codes ? b : refuse(l, n, "its divisor is not a constant other than 0");
}

static held lower_product(lowering *l, fxq_node *n, grid y) {
    const held b = n->op == &op_div ? reciprocals_of(l, n) : narrow_argument(l, n, 1);
    const held a = b.codes ? narrow_argument(l, n, 0) : b;
    if (!a.codes)
        return a;
    y = y.scale > 0 ? y : grid_holding(FXQ_S32, extent_of(a.grid) * extent_of(b.grid));
    const double ratio = (double)a.grid.scale * b.grid.scale / y.scale;
    const fixed_ratio r = ratio_for(ratio, steps_within(a.grid) * steps_within(b.grid));
    return add_pair(l, &op_int_mul, &(integer_pair_attrs){attrs_between(l, a.grid, r, y)}, a, b, y);
}

/* Both operands are brought to one fine scale first. For 8 and 16 bits, it is TFLite's. */
static held lower_aligned(lowering *l, fxq_node *n, const fxq_op *op, grid y) {
    held x[] = {codes_of(l, arg(n, 0)), codes_of(l, arg(n, 1))};
    /* A constant beyond the other operand's range and the result's saturates the result. */
    for (int i = 0; i < 2; i++)
        if (!x[i].codes && x[!i].codes)
            x[i] = codes_or_constant(l, arg(n, i),
                                     y.scale > 0 ? extent_of(x[!i].grid) + extent_of(y) : INFINITY);
    if (!x[0].codes || !x[1].codes)
        return refuse(l, n, NOT_QUANTIZED);
    const grid a = x[0].grid;
    const grid b = x[1].grid;
    const grid whole = grid_holding(FXQ_S32, extent_of(a) + extent_of(b));
    const size_t bytes = max64((int64_t)dtypes[a.dtype].size, (int64_t)dtypes[b.dtype].size);
    const int bits = bytes == 1 ? 20 : bytes == 2 ? 15 : 0;
    const double common = bits ? ldexp(fmaxf(a.scale, b.scale), 1 - bits) : whole.scale;
    const fixed_ratio from_a = ratio_for(ldexp(a.scale / common, -bits), steps_within(a) << bits);
    const fixed_ratio from_b = ratio_for(ldexp(b.scale / common, -bits), steps_within(b) << bits);
    y = y.scale > 0 ? y : whole;
    const int64_t largest = (int64_t)((extent_of(a) + extent_of(b)) / common * (1 + 0x1p-28)) + 4;
    integer_pair_attrs attrs = {attrs_between(l, a, ratio_for(common / y.scale, largest), y),
                                0,
                                from_a.multiplier,
                                from_a.shift,
                                from_b.multiplier,
                                from_b.shift};
    attrs.common.extra_bits = bits;
    return add_pair(l, op, &attrs, x[0], x[1], y);
}

held lower_pair_node(lowering *l, fxq_node *n, grid y) {
    static const fxq_op *const aligned[][2] = {{&op_add, &op_int_add},
                                               {&op_sub, &op_int_sub},
                                               {&op_minimum, &op_int_minimum},
                                               {&op_maximum, &op_int_maximum}};
    for (size_t i = 0; i < COUNT_OF(aligned); i++)
        if (n->op == aligned[i][0])
            return lower_aligned(l, n, aligned[i][1], y);
    return lower_product(l, n, y);
}
