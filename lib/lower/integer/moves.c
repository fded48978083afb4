/* Lowering the ops that move, pick or average codes. */
#include "lower/epilogue.h"
#include "lower/integer/lowering.h"

held lower_clamp_node(lowering *l, fxq_node *n, grid y) {
    layer_attrs bounds = {.min = -INFINITY, .max = INFINITY};
    absorb_bounds(&bounds, n);
    const held x = codes_of(l, arg(n, 0));
    if (!x.codes)
        return refuse(l, n, NOT_QUANTIZED);
    return rescaled(l, x, grid_within(y.scale > 0 ? y : x.grid, bounds.min, bounds.max));
}

static bool holds_data(const fxq_node *n, int index) {
    return n->op == &op_pad || is_data_arg(n, index);
}

static float pad_value(const fxq_node *n) {
    const pad_attrs *a = n->attrs;
    return n->op == &op_pad && a->mode == PAD_CONSTANT ? a->value : 0;
}

/* The grid on which to move: that of the arguments if they share one, or else the result's, or else
 * the widest of theirs. No grid if an argument has no codes. */
static grid grid_for_move(lowering *l, const fxq_node *n, grid y) {
    grid widest = {0};
    bool agree = pad_value(n) == 0;
    double constants = fabsf(pad_value(n));
    for (int i = 0; i < n->arg_count; i++) {
        if (!holds_data(n, i))
            continue;
        const held x = codes_of(l, arg(n, i));
        const fxq_tensor *values = x.codes ? NULL : constant_values(l, arg(n, i));
        if (!x.codes && !values)
            return (grid){0};
        constants = values ? fmax(constants, largest_size(values)) : constants;
        agree = agree && x.codes && (widest.scale == 0 || same_grid(widest, x.grid));
        if (x.codes && same_grid(widest, x.grid)) {
            widest.qmin = min64(widest.qmin, x.grid.qmin);
            widest.qmax = max64(widest.qmax, x.grid.qmax);
        } else if (x.codes && (widest.scale == 0 || extent_of(x.grid) > extent_of(widest))) {
            widest = x.grid;
        }
    }
    if (agree || (l->only_wide && widest.scale == 0))
        return widest;
    if (y.scale > 0 || l->options.floats == FLOAT_ALLOWED)
        return y;
    const double extent = fmax(widest.scale > 0 ? extent_of(widest) : 0, constants);
    return isfinite(extent) ? grid_holding(widest.dtype == FXQ_S32 ? FXQ_S32 : FXQ_S16, extent)
                            : (grid){0};
}

held lower_move_node(lowering *l, fxq_node *n, grid y) {
    grid on = grid_for_move(l, n, y);
    fxq_node **args = ARENA_NEW(&l->arena, fxq_node *, n->arg_count);
    for (int i = 0; args && i < n->arg_count; i++) {
        if (!holds_data(n, i)) {
            args[i] = arg(n, i);
            continue;
        }
        const held x = on.scale > 0 ? codes_of(l, arg(n, i)) : (held){0};
        args[i] = on.scale == 0                      ? NULL
                  : x.codes && same_grid(x.grid, on) ? rescaled(l, x, on).codes
                                                     : codes_on(l, arg(n, i), on).codes;
        if (!args[i])
            return refuse(l, n, NOT_QUANTIZED);
    }
    if (!args)
        return (held){0};
    graph_inherit_origin(l->graph, n);
    if (n->op != &op_pad) {
        const fxq_op *op = n->op == &op_max_pool ? &op_int_max_pool : n->op;
        return (held){graph_call(l->graph, op, n->attrs, args, n->arg_count), on};
    }
    pad_attrs a = *(const pad_attrs *)n->attrs;
    if (a.mode == PAD_CONSTANT) {
        on.qmin = min64(on.qmin, on.zero_point);
        on.qmax = max64(on.qmax, on.zero_point);
        a.value = (float)code_on(on, a.value);
    }
    return (held){CALL(l->graph, &op_pad, &a, args[0]), on};
}

/* With one grid for both sides, this is TFLite's average of the codes themselves. */
static held add_average(lowering *l, held x, const layer_attrs *pool, grid y) {
    enum { EXTRA_BITS = 12 };
    if (y.scale == 0) {
        y = x.grid;
        y.qmin = dtypes[y.dtype].lowest;
        y.qmax = dtypes[y.dtype].highest;
    }
    const int bits = same_grid(x.grid, y) && follows_tflite(l) ? 0 : EXTRA_BITS;
    const fixed_ratio r = ratio_for(ldexp((double)x.grid.scale / y.scale, -bits),
                                    reach_of(x.grid.dtype, x.grid.zero_point) << bits);
    integer_window_attrs a = {*pool, attrs_between(l, x.grid, r, y)};
    a.common.extra_bits = bits;
    bool is_padded = false;
    for (int i = 0; i < SPATIAL_AXES; i++)
        is_padded = is_padded || (i < pool->pad_before.count && pool->pad_before.at[i]) ||
                    (i < pool->pad_after.count && pool->pad_after.at[i]);
    if (!bits && !(pool->count_padding && is_padded))
        a.common.x_zero = a.common.y_zero = 0;
    return (held){CALL(l->graph, &op_int_avg_pool, &a, x.codes), y};
}

held lower_avg_pool_node(lowering *l, fxq_node *n, grid y) {
    const held x = narrow_argument(l, n, 0);
    return x.codes ? add_average(l, x, n->attrs, y) : x;
}

/* The codes as [outer, reduced, inner], which a pool along one axis reduces. Axes that are not
 * neighbours are moved to the end first. */
static fxq_node *as_one_axis(fxq_graph *g, fxq_node *codes, const int_list *axes) {
    const fxq_tensor *type = codes->results;
    unsigned reduced = 0;
    for (int i = 0; i < axes->count; i++)
        reduced |= 1U << axes->at[i];
    const bool are_neighbours = !((reduced + (reduced & -reduced)) & reduced);
    shape_attrs shape = {{3, {1, 1, 1}}};
    transpose_attrs order = {{type->rank}};
    int placed[] = {0, type->rank - __builtin_popcount(reduced)};
    for (int axis = 0; axis < type->rank; axis++) {
        const bool is_reduced = reduced >> axis & 1;
        fxq_dim *size = &shape.shape.at[is_reduced                             ? 1
                                        : are_neighbours && !(reduced >> axis) ? 2
                                                                               : 0];
        *size = dim_mul(&g->dims, *size, type->shape[axis]);
        order.perm.at[placed[is_reduced]++] = axis;
    }
    return CALL(g, &op_reshape, &shape,
                are_neighbours ? codes : CALL(g, &op_transpose, &order, codes));
}

/* A mean, a sum or an amax. */
held lower_reduction_node(lowering *l, fxq_node *n, grid y) {
    fxq_graph *g = l->graph;
    held x = narrow_argument(l, n, 0);
    x.codes = x.codes ? as_one_axis(g, x.codes, &((const reduce_attrs *)n->attrs)->axes) : NULL;
    if (!x.codes)
        return x;
    const fxq_dim length = x.codes->results->shape[1];
    if (length == 0 || (n->op == &op_sum && !dim_is_constant(length)))
        return refuse(l, n, "the axes that it reduces are empty or free");
    const layer_attrs pool = {.kernel = {1, {length}}, .channels_last = true};
    if (n->op == &op_sum) {
        x.grid.scale *= (float)length;
        y = y.scale > 0 ? y : grid_holding(FXQ_S32, extent_of(x.grid));
    }
    held result = n->op == &op_amax ? (held){CALL(g, &op_int_max_pool, &pool, x.codes), x.grid}
                                    : add_average(l, x, &pool, y);
    shape_attrs shape = {{n->results->rank}};
    memcpy(shape.shape.at, n->results->shape, sizeof shape.shape.at);
    result.codes = CALL(g, &op_reshape, &shape, result.codes);
    return result;
}
