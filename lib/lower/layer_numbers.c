#include "lower/layer_numbers.h"

product_epilogue epilogue_numbers(const lowered_layer *l) {
    const layer_attrs *a = l->call->attrs;
    product_epilogue e = {PRODUCT_FLOAT, .min = a->min, .max = a->max};
    if (!l->x.scale)
        return e;
    e.kind = l->y.scale ? PRODUCT_CODES_TO_CODES : PRODUCT_CODES_TO_FLOAT;
    e.curve = layer_curve(a);
    e.per_row = l->x.scale->rank || !has_constant_qparams(l->x);
    e.input_zero = e.per_row ? 0 : coded_qparams(&l->x, 0).zero_point;
    if (!l->y.scale)
        return e;
    qparams y = coded_qparams(&l->y, 0);
    e.limits = limits_of(y, output_codes(a, y));
    e.shift_factor = requantizer_at(l, 0).bias_factor;
    if (l->residual.codes) {
        e.residual_scale = residual_ratio(l);
        e.residual_zero = coded_qparams(&l->residual, 0).zero_point;
    }
    return e;
}

product_channel channel_numbers(const lowered_layer *l, const product_epilogue *e,
                                int64_t channel) {
    if (e->kind == PRODUCT_FLOAT)
        return (product_channel){.shift = bias_at(l, channel)};
    qparams w = coded_qparams(&l->weight, channel);
    if (e->kind == PRODUCT_CODES_TO_CODES && e->curve.kind == CURVE_NONE) {
        requantizer r = requantizer_at(l, channel);
        return (product_channel){w.zero_point, r.multiplier, r.bias};
    }
    return (product_channel){
        .zero_point = w.zero_point,
        .scale = e->per_row ? w.scale : sum_unit(l, 0, channel),
        .shift = bias_at(l, channel),
        .reciprocal = l->y.scale ? 1 / coded_qparams(&l->y, channel).scale : 0,
    };
}

layer_places layer_places_of(const op_call *c) {
    const fxq_tensor *scale = coded_operand(c, OPERAND_INPUT).scale;
    operand_positions input = positions_of(c->op, OPERAND_INPUT);
    return (layer_places){
        .input_scale = input.scale,
        .input_zero = input.zero_point,
        .weight = operand_position(c->op, OPERAND_WEIGHT),
        .residual = operand_position(c->op, OPERAND_RESIDUAL),
        .row_step = scale && scale->rank > 0,
    };
}
