/* Getting the codes of an op's arguments. */
#include "lower/integer/lowering.h"

held refuse(lowering *l, const fxq_node *n, const char *reason) {
    if (n->id < l->state_count)
        l->states[n->id].refusal = reason;
    return (held){0};
}

held dequantized_codes(const lowering *l, const fxq_node *value) {
    const grid g = is_call(value, &op_dequantize) ? grid_of(value) : (grid){0};
    const bool is_own = value->id >= l->state_count;
    if (g.scale == 0 || (l->only_wide && g.dtype != FXQ_S16 && !(is_own && g.dtype == FXQ_S32)))
        return (held){0};
    return (held){conversion_of(value).codes, g};
}

held codes_of(lowering *l, fxq_node *value) {
    if (!is_noted_formula(l, value))
        return dequantized_codes(l, value);
    node_state *s = &l->states[value->id];
    if ((!s->table.codes || s->table.codes->erased) &&
        (s->target.scale > 0 || l->options.floats != FLOAT_ALLOWED)) {
        const insertion_point saved = l->graph->insert;
        graph_insert_before(l->graph, value);
        s->table = lower_formula(l, value, s->target);
        l->graph->insert = saved;
    }
    return s->table;
}

held narrow_argument(lowering *l, fxq_node *n, int index) {
    const held x = codes_or_constant(l, arg(n, index), INFINITY);
    return !x.codes                  ? refuse(l, n, NOT_QUANTIZED)
           : x.grid.dtype == FXQ_S32 ? refuse(l, n, NOT_NARROW)
                                     : x;
}

const fxq_tensor *constant_values(lowering *l, const fxq_node *value) {
    if (!is_stored_codes(value) || !has_constant_qparams(tensors_of(conversion_of(value))))
        return constant_of(value);
    fxq_tensor *floats = arena_copy(&l->arena, value->results, sizeof *floats);
    if (!floats || !(floats->data = arena_alloc(&l->arena, 1, tensor_bytes(floats))))
        return NULL;
    const fxq_tensor *in[MAX_PARAMS];
    const op_call call = node_call(value, in, floats);
    op_eval(&call);
    return floats;
}

double largest_size(const fxq_tensor *values) {
    double largest = 0;
    for (int64_t i = 0, count = tensor_count(values); i < count && !isnan(largest); i++) {
        const double size = fabs(element_real(values, i));
        largest = size <= largest ? largest : size;
    }
    return largest;
}

static held constant_on(lowering *l, const fxq_node *value, const fxq_tensor *values, grid y) {
    fxq_tensor type = type_of(values);
    type.dtype = y.dtype;
    const fxq_node *stored = constant_of(value) ? value : conversion_of(value).codes;
    fxq_node *codes = add_blank(l->graph, stored->target, &type);
    for (int64_t i = 0, count = codes ? tensor_count(values) : 0; i < count; i++)
        element_set_integer(codes->results, i, code_on(y, element_real(values, i)));
    return (held){codes, y};
}

held codes_or_constant(lowering *l, fxq_node *value, double limit) {
    const held x = codes_of(l, value);
    const fxq_tensor *values = x.codes || l->only_wide ? NULL : constant_values(l, value);
    const double largest = values ? largest_size(values) : NAN;
    if (!values || isnan(largest) || isinf(fmin(largest, limit)))
        return x;
    return constant_on(l, value, values, grid_holding(FXQ_S16, fmin(largest, limit)));
}

held rescaled(lowering *l, held x, grid y) {
    if (!x.codes || (same_grid(x.grid, y) && x.grid.qmin >= y.qmin && x.grid.qmax <= y.qmax))
        return x;
    const fixed_ratio r =
        ratio_for((double)x.grid.scale / y.scale, reach_of(x.grid.dtype, x.grid.zero_point));
    const integer_attrs a = attrs_between(l, x.grid, r, y);
    return (held){CALL(l->graph, &op_int_rescale, &a, x.codes), y};
}

held codes_on(lowering *l, fxq_node *value, grid y) {
    if (is_noted_formula(l, value))
        return lower_formula(l, value, y);
    const held x = dequantized_codes(l, value);
    const fxq_tensor *values = x.codes && same_grid(x.grid, y) ? NULL : constant_values(l, value);
    return values && !isnan(largest_size(values)) ? constant_on(l, value, values, y)
                                                  : rescaled(l, x, y);
}
