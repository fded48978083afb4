/* Lowering stored codes: the dequantized constants that are weights, biases and embedding tables.
 *
 * An int8 layer needs its weight to be a dequantize of constant s8 codes, with the output channels
 * on axis 0, and its bias to be floats. The rules here get there from other spellings. They apply a
 * transpose, reshape, slice or gather to the codes rather than to the floats, turn a matmul into a
 * linear layer, and fold a following add or mul by constants, such as a batch norm, into the bias
 * and the scales. Throughout, `d` is the dequantize. */
#include "lower/qdq.h"
#include "pass/pass.h"

static bool is_constant_throughout(const fxq_node *d) {
    return is_stored_codes(d) && has_constant_qparams(tensors_of(conversion_of(d)));
}

static bool is_stored(const fxq_match *m) {
    return is_constant_throughout(fxq_match_value(m, "d"));
}

/* The one axis along which the scales vary: -1 if there is one scale, and the rank of the codes if
 * they vary along several. */
static int varying_axis(coded w) {
    const fxq_tensor *scale = w.scale->results;
    if (w.encoding.per == FXQ_PER_TENSOR)
        return -1;
    if (scale->rank < w.codes->results->rank)
        return w.encoding.axis;
    return tensor_count(scale) == 1 ? -1 : tensor_count(scale) == scale->shape[0] ? 0 : scale->rank;
}

static fxq_node *reshaped(fxq_node *x, int rank, const fxq_dim *shape) {
    shape_attrs to = {{rank}};
    memcpy(to.shape.at, shape, (size_t)rank * sizeof *shape);
    return x ? fxq_node_fold(CALL(x->graph, &op_reshape, &to, x)) : NULL;
}

/* Adds a dequantize of `codes` with the parameters of `w`, reshaped to scalars if `axis` is -1 and
 * otherwise to vectors along that axis. */
static fxq_node *dequantize_along(coded w, fxq_node *codes, int axis) {
    fxq_graph *g = w.scale->graph;
    int rank = axis >= 0;
    fxq_dim count = tensor_count(w.scale->results);
    if (w.scale->results->rank != rank) {
        w.scale = reshaped(w.scale, rank, &count);
        w.zero_point = reshaped(w.zero_point, rank, &count);
    }
    w.codes = codes;
    w.encoding.per = axis < 0 ? FXQ_PER_TENSOR : FXQ_PER_CHANNEL;
    w.encoding.axis = axis < 0 ? 0 : axis;
    return dequantize_coded(g, w);
}

/* Where that axis of its argument is in the result of a transpose, reshape or slice. Gives the
 * result's rank if the axis is merged, split or cut. */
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

/* move(dequantize(codes)) becomes dequantize(move(codes)), with the move done now. */
static fxq_node *move_stored_codes(fxq_graph *g, const fxq_match *m) {
    const fxq_node *move = fxq_match_root(m);
    coded w = conversion_of(arg(move, 0));
    int axis = varying_axis(w);
    if (!is_concrete(move->results) ||
        (axis >= 0 && (axis = axis_after(move, axis)) == move->results->rank))
        return NULL;
    fxq_node *codes = fxq_node_fold(CALL(g, move->op, move->attrs, w.codes));
    return dequantize_along(w, codes, axis);
}

/* Gathers rows of codes, and their parameters, so that only those rows become floats. */
static fxq_node *gather_stored_codes(fxq_graph *g, const fxq_match *m) {
    const fxq_node *gather = fxq_match_root(m);
    const fxq_node *d = arg(gather, 0);
    fxq_node *indices = arg(gather, 1);
    coded table = conversion_of(d);
    int axis = varying_axis(table);
    fxq_node *codes = CALL(g, gather->op, gather->attrs, table.codes, indices);
    if (axis < 0)
        return dequantize_along(table, codes, -1);
    if (axis != 0 || ((const gather_attrs *)gather->attrs)->axis != 0)
        return NULL;
    fxq_dim column[] = {d->results->shape[0], 1, 1, 1, 1, 1, 1, 1};
    int rank = d->results->rank;
    fxq_node *scale =
        CALL(g, gather->op, gather->attrs, reshaped(table.scale, rank, column), indices);
    fxq_node *zero =
        CALL(g, gather->op, gather->attrs, reshaped(table.zero_point, rank, column), indices);
    return CALL(g, &op_dequantize, d->attrs, codes, scale, zero);
}

static fxq_node *with_weight(const fxq_node *layer, fxq_node *weight, fxq_node *bias) {
    graph_inherit_origin(layer->graph, layer);
    return CALL(layer->graph, layer->op, layer->attrs, input_of(layer), weight, bias);
}

/* One step toward the weight that the int8 rules match: first scalar or vector scales with the
 * literal axis=0, and then s8 codes. */
static fxq_node *usual_weight(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *layer = fxq_match_root(m);
    const fxq_node *d = weight_of(layer);
    coded w = conversion_of(d);
    int axis = varying_axis(w);
    fxq_node *weight = NULL;
    if (axis <= 0 &&
        (((const quantize_attrs *)d->attrs)->axis != 0 || w.encoding.per == FXQ_PER_ROW))
        weight = dequantize_along(w, w.codes, axis);
    else if (axis <= 0 && w.encoding.dtype == FXQ_U8)
        weight = with_other_sign(d);
    return weight ? with_weight(layer, weight, bias_of(layer)) : NULL;
}

fxq_node *as_floats(fxq_node *n) {
    if (!is_constant_throughout(n))
        return n;
    const fxq_tensor *in[MAX_PARAMS];
    constant *floats = constant_new(n->graph->ctx, n->results);
    if (floats) {
        op_call call = node_call(n, in, &floats->tensor);
        op_eval(&call);
    }
    return graph_constant(n->graph, conversion_of(n).codes->target, floats);
}

/* For a match of `layer + c` or `layer * c`: the constant `c` as a vector with an element for each
 * output channel. NULL if it varies along another axis, or has a huge element. */
static fxq_node *channel_values(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    if (!same_type(layer->results, fxq_match_root(m)->results))
        return NULL;
    const fxq_tensor *type = fxq_match_value(m, "c")->results;
    int rank = layer->results->rank;
    int channels = layer_channel_axis(layer);
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] != 1 && i + rank - type->rank != channels)
            return NULL;
    fxq_node *c = as_floats(fxq_match_value(m, "c"));
    const fxq_tensor *values = constant_of(c);
    if (!values || !is_absent_or_constant(bias_of(layer)))
        return NULL;
    for (int64_t i = 0; i < tensor_count(values); i++)
        if (!(fabs(element_real(values, i)) < 1e30))
            return NULL;
    shape_attrs all = {{1, {layer->results->shape[channels]}}};
    return fxq_node_fold(
        CALL(g, &op_expand, &all, reshaped(c, 1, &(fxq_dim){tensor_count(values)})));
}

/* layer + c: adds `c` to the bias. */
static fxq_node *fold_shift(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    fxq_node *bias = channel_values(g, m);
    if (bias && bias_of(layer))
        bias = fxq_node_fold(CALL(g, &op_add, NULL, bias_of(layer), bias));
    return bias ? with_weight(layer, weight_of(layer), bias) : NULL;
}

/* A copy of the constant in which each row whose factor is negative is negated. NULL if such a row
 * holds `lowest`, whose negation does not fit. */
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

/* layer * c: multiplies the weight's scales and the bias by `c`. Scales must stay positive, so a
 * negative factor negates its channel's codes and zero point instead. */
static fxq_node *fold_factor(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_value(m, "layer");
    const fxq_node *d = weight_of(layer);
    const quantize_attrs *a = d->attrs;
    coded w = conversion_of(d);
    fxq_node *factor = channel_values(g, m);
    if (!constant_of(factor) || w.encoding.dtype != FXQ_S8 || a->axis != 0 ||
        w.scale->results->rank > 1)
        return NULL;
    for (int64_t i = 0; i < tensor_count(factor->results); i++)
        if (fabs(element_real(factor->results, i)) < 1e-12)
            return NULL;
    shape_attrs all = {{1, {factor->results->shape[0]}}};
    fxq_node *zeros = fxq_node_fold(CALL(g, &op_expand, &all, w.zero_point));
    fxq_node *zero = negate_rows(zeros, factor->results, INT8_MIN);
    fxq_node *codes = negate_rows(w.codes, factor->results, INT8_MIN);
    if (!zero || !codes)
        return NULL;
    fxq_node *size = fxq_node_fold(CALL(g, &op_abs, NULL, factor));
    fxq_node *scale = fxq_node_fold(CALL(g, &op_mul, NULL, w.scale, size));
    fxq_node *bias =
        bias_of(layer) ? fxq_node_fold(CALL(g, &op_mul, NULL, bias_of(layer), factor)) : NULL;
    return with_weight(layer, CALL(g, &op_dequantize, a, codes, scale, zero), bias);
}

static fxq_node *float_bias(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *layer = fxq_match_root(m);
    return with_weight(layer, weight_of(layer), as_floats(bias_of(layer)));
}

#define STORED "d@dequantize(codes, s, z)"
#define LAYER_RULES(op)                                                                   \
    {"usual-weight", op "(x, " STORED ", b?)", .when = is_stored, .build = usual_weight}, \
        {"shifted-layer", "add(layer@" op "(x, " STORED ", b?), c)", .when = is_stored,   \
         .build = fold_shift},                                                            \
    {                                                                                     \
        "scaled-layer", "mul(layer@" op "(x, " STORED ", b?), c)", .when = is_stored,     \
                                                                   .build = fold_factor   \
    }

/* The first rules lead to float arithmetic. */
enum { FLOAT_RULES = 3 };

static const rule rules[] = {
    {"float-bias", "conv(x, w, " STORED ")", .when = is_stored, .build = float_bias},
    {"float-bias", "linear(x, w, " STORED ")", .when = is_stored, .build = float_bias},
    {"stored-gather", "gather(" STORED ", i)", .when = is_stored, .build = gather_stored_codes},
    {"stored-transpose", "transpose(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-reshape", "reshape(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-slice", "slice(" STORED ")", .when = is_stored, .build = move_stored_codes},
    {"stored-matmul", "matmul(x, " STORED ")", "linear(x, transpose(d, perm=[1, 0]))", is_stored},
    LAYER_RULES("conv"),
    LAYER_RULES("linear"),
    {0},
};

void normalize_weights(fxq_graph *g) {
    rewrite(g, rules);
}

void move_stored_weights(fxq_graph *g) {
    rewrite(g, rules + FLOAT_RULES);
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
