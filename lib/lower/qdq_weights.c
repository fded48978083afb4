/* Stored codes: weights, biases and tables. */
#include "lower/qdq.h"
#include "pass/pass.h"

static bool has_constant_params(const fxq_node *d) {
    return constant_of(arg(d, QUANTIZE_SCALE)) && constant_of(arg(d, QUANTIZE_ZERO_POINT));
}

static bool is_stored(const fxq_match *m) {
    const fxq_node *d = fxq_match_value(m, "d");
    return is_stored_codes(d) && has_constant_params(d);
}

/* The one axis along which the parameters vary: -1 for none, and the rank for several. */
static int varying_axis(const fxq_node *d) {
    const fxq_tensor *scale = arg(d, QUANTIZE_SCALE)->results;
    if (scale->rank < d->results->rank || scale->rank == 0)
        return scale->rank ? (int)((const quantize_attrs *)d->attrs)->axis : -1;
    return tensor_count(scale) == 1 ? -1 : tensor_count(scale) == scale->shape[0] ? 0 : scale->rank;
}

static fxq_node *reshaped(fxq_node *x, int rank, const fxq_dim *shape) {
    shape_attrs to = {{rank}};
    memcpy(to.shape.at, shape, (size_t)rank * sizeof *shape);
    return x ? fxq_node_fold(CALL(x->graph, &op_reshape, &to, x)) : NULL;
}

/* The parameters of `d` on other codes, as scalars if `axis` is -1 and otherwise as vectors. */
static fxq_node *dequantize_along(const fxq_node *d, fxq_node *codes, int axis) {
    quantize_attrs a = *(const quantize_attrs *)d->attrs;
    a.axis = axis < 0 ? 0 : axis;
    fxq_node *params[] = {arg(d, QUANTIZE_SCALE), arg(d, QUANTIZE_ZERO_POINT)};
    for (size_t i = 0; i < COUNT_OF(params); i++)
        if (params[i]->results->rank != (axis >= 0))
            params[i] =
                reshaped(params[i], axis >= 0, &(fxq_dim){tensor_count(params[i]->results)});
    return CALL(d->graph, &op_dequantize, &a, codes, params[0], params[1]);
}

/* Where a move takes an axis, or the result's rank if it does not keep it whole. */
static int axis_after(const fxq_node *move, int axis) {
    const fxq_tensor *from = arg(move, 0)->results;
    const fxq_tensor *to = move->results;
    for (int i = 0; i < to->rank && axis < from->rank; i++) {
        if (move->op == &op_transpose ? ((const transpose_attrs *)move->attrs)->perm.at[i] == axis
            : move->op == &op_reshape ? to->shape[i] == from->shape[axis] &&
                                            shape_product(to, 0, i) == shape_product(from, 0, axis)
                                      : i == axis && ((const slice_attrs *)move->attrs)->axis != i)
            return i;
    }
    return to->rank;
}

static fxq_node *move_stored_codes(fxq_graph *g, const fxq_match *m) {
    const fxq_node *move = fxq_match_root(m);
    const fxq_node *d = arg(move, 0);
    int axis = varying_axis(d);
    if (!is_concrete(move->results) ||
        (axis >= 0 && (axis = axis_after(move, axis)) == move->results->rank))
        return NULL;
    fxq_node *codes = fxq_node_fold(CALL(g, move->op, move->attrs, arg(d, QUANTIZE_X)));
    return dequantize_along(d, codes, axis);
}

/* Only the rows that are read become floats. */
static fxq_node *gather_stored_codes(fxq_graph *g, const fxq_match *m) {
    const fxq_node *gather = fxq_match_root(m);
    const fxq_node *d = arg(gather, 0);
    int axis = varying_axis(d);
    fxq_node *codes = CALL(g, gather->op, gather->attrs, arg(d, QUANTIZE_X), arg(gather, 1));
    if (axis < 0)
        return dequantize_along(d, codes, -1);
    if (axis != 0 || ((const gather_attrs *)gather->attrs)->axis != 0)
        return NULL;
    fxq_dim column[] = {d->results->shape[0], 1, 1, 1, 1, 1, 1, 1};
    fxq_node *params[2];
    for (int i = 0; i < 2; i++)
        params[i] =
            CALL(g, gather->op, gather->attrs,
                 reshaped(arg(d, QUANTIZE_SCALE + i), d->results->rank, column), arg(gather, 1));
    return CALL(g, &op_dequantize, d->attrs, codes, params[0], params[1]);
}

static fxq_node *with_weight(const fxq_node *layer, fxq_node *weight, fxq_node *bias) {
    graph_inherit_origin(layer->graph, layer);
    return CALL(layer->graph, layer->op, layer->attrs, arg(layer, 0), weight, bias);
}

static fxq_node *usual_weight(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *layer = fxq_match_root(m);
    const fxq_node *d = arg(layer, 1);
    const quantize_attrs *a = d->attrs;
    int axis = varying_axis(d);
    fxq_node *weight = NULL;
    if (axis <= 0 && (a->axis != 0 || arg(d, QUANTIZE_SCALE)->results->rank > 1))
        weight = dequantize_along(d, arg(d, QUANTIZE_X), axis);
    else if (axis <= 0 && a->dtype == FXQ_U8)
        weight = with_other_sign(d);
    return weight ? with_weight(layer, weight, arg(layer, 2)) : NULL;
}

static fxq_node *as_floats(fxq_node *n) {
    if (!is_stored_codes(n) || !has_constant_params(n))
        return n;
    const fxq_tensor *in[MAX_PARAMS];
    constant *floats = constant_new(n->graph->ctx, n->results);
    if (floats) {
        op_call call = node_call(n, in, &floats->tensor);
        op_eval(&call);
    }
    return graph_constant(n->graph, arg(n, QUANTIZE_X)->target, floats);
}

/* The operand `c` as a finite value for each output channel of the layer, or NULL. */
static fxq_node *channel_values(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    if (!same_type(layer->results, fxq_match_root(m)->results))
        return NULL;
    const fxq_tensor *type = fxq_match_value(m, "c")->results;
    int rank = layer->results->rank;
    int channels = layer->op == &op_conv ? channel_axis(layer->attrs, rank) : rank - 1;
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] != 1 && i + rank - type->rank != channels)
            return NULL;
    fxq_node *c = as_floats(fxq_match_value(m, "c"));
    const fxq_tensor *values = constant_of(c);
    if (!values || !is_absent_or_constant(arg(layer, 2)))
        return NULL;
    for (int64_t i = 0; i < tensor_count(values); i++)
        if (!(fabs(element_real(values, i)) < 1e30))
            return NULL;
    shape_attrs all = {{1, {layer->results->shape[channels]}}};
    return fxq_node_fold(
        CALL(g, &op_expand, &all, reshaped(c, 1, &(fxq_dim){tensor_count(values)})));
}

static fxq_node *fold_shift(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    fxq_node *bias = channel_values(g, m);
    if (bias && arg(layer, 2))
        bias = fxq_node_fold(CALL(g, &op_add, NULL, arg(layer, 2), bias));
    return bias ? with_weight(layer, arg(layer, 1), bias) : NULL;
}

/* Scales must stay positive, so a negative factor negates its row of codes and its zero point. */
static fxq_node *negate_rows(fxq_node *x, const fxq_tensor *factors, int64_t lowest) {
    constant *c = constant_of(x) ? constant_copy(x->graph->ctx, x->results) : NULL;
    int64_t length = c ? weights_per_output(x->results) : 0;
    for (int64_t row = 0; c && row < tensor_count(factors); row++) {
        for (int64_t i = row * length; element_real(factors, row) < 0 && i < (row + 1) * length;
             i++) {
            if (element_integer(x->results, i) <= lowest) {
                constant_release(c);
                return NULL;
            }
            element_set_integer(&c->tensor, i, -element_integer(x->results, i));
        }
    }
    return c ? graph_constant(x->graph, x->target, c) : NULL;
}

static fxq_node *fold_factor(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    const fxq_node *d = arg(layer, 1);
    const quantize_attrs *a = d->attrs;
    fxq_node *factor = channel_values(g, m);
    if (!constant_of(factor) || a->dtype != FXQ_S8 || a->axis != 0 ||
        arg(d, QUANTIZE_SCALE)->results->rank > 1)
        return NULL;
    for (int64_t i = 0; i < tensor_count(factor->results); i++)
        if (fabs(element_real(factor->results, i)) < 1e-12)
            return NULL;
    shape_attrs all = {{1, {factor->results->shape[0]}}};
    fxq_node *zeros = fxq_node_fold(CALL(g, &op_expand, &all, arg(d, QUANTIZE_ZERO_POINT)));
    fxq_node *zero = negate_rows(zeros, factor->results, INT8_MIN);
    fxq_node *codes = negate_rows(arg(d, QUANTIZE_X), factor->results, INT8_MIN);
    if (!zero || !codes)
        return NULL;
    fxq_node *size = fxq_node_fold(CALL(g, &op_abs, NULL, factor));
    fxq_node *scale = fxq_node_fold(CALL(g, &op_mul, NULL, arg(d, QUANTIZE_SCALE), size));
    fxq_node *bias =
        arg(layer, 2) ? fxq_node_fold(CALL(g, &op_mul, NULL, arg(layer, 2), factor)) : NULL;
    return with_weight(layer, CALL(g, &op_dequantize, a, codes, scale, zero), bias);
}

static fxq_node *float_bias(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *layer = fxq_match_root(m);
    return with_weight(layer, arg(layer, 1), as_floats(arg(layer, 2)));
}

#define STORED "d@dequantize(codes, s, z)"
#define LAYER_RULES(op)                                                                       \
    {"float-bias", op "(x, w, " STORED ")", .when = is_stored, .build = float_bias},          \
        {"usual-weight", op "(x, " STORED ", b?)", .when = is_stored, .build = usual_weight}, \
        {"shifted-layer", "add(layer@" op "(x, " STORED ", b?), c)", .when = is_stored,       \
         .build = fold_shift},                                                                \
    {                                                                                         \
        "scaled-layer", "mul(layer@" op "(x, " STORED ", b?), c)", .when = is_stored,         \
                                                                   .build = fold_factor       \
    }

static const rule rules[] = {
    {"stored-transpose", "transpose(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-reshape", "reshape(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-slice", "slice(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-gather", "gather(" STORED ", i)", .when = is_stored, .build = gather_stored_codes},
    {"stored-matmul", "matmul(x, " STORED ")", "linear(x, transpose(d, perm=[1, 0]))", is_stored},
    LAYER_RULES("conv"),
    LAYER_RULES("linear"),
    {0},
};

void normalize_weights(fxq_graph *g) {
    rewrite(g, rules);
}

void expand_stored_codes(fxq_graph *g) {
    uint64_t edits = g->edits;
    EACH_NODE(n, g) {
        graph_insert_before(g, n);
        fxq_node *floats = as_floats(n);
        if (floats != n)
            node_replace(n, floats);
    }
    if (g->edits != edits)
        pass_run(g, &pass_fold);
}
