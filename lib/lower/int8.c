/* Lowering: a dequantize, a float op and a quantize become one int8 op. What does not fit stays as
 * it is, and runs in float. */
#include "lower/backend.h"
#include "lower/epilogue.h"
#include "lower/qdq.h"

bool has_sound_params(const fxq_tensor *const *scale, fxq_dtype codes) {
    if (!scale[0]->data || !scale[1]->data)
        return false;
    for (int64_t i = 0, count = tensor_count(scale[0]); i < count; i++) {
        qparams p = {((const float *)scale[0]->data)[i],
                     ((const int32_t *)scale[1]->data)[scale[1]->rank ? i : 0]};
        if (!(p.scale > 0 && isfinite(p.scale)) || p.zero_point < dtypes[codes].lowest ||
            p.zero_point > dtypes[codes].highest)
            return false;
    }
    return true;
}

static bool is_chosen_with(const fxq_node *zero_point, const fxq_node *codes) {
    return is_call(zero_point, &op_getitem) && is_call(codes, &op_getitem) &&
           arg(zero_point, 0) == arg(codes, 0);
}

bool is_sound_layer(const fxq_node *n, const op_call *c) {
    const fxq_tensor *const *in = c->in;
    bool dynamic = !in[Q_Y_SCALE] && is_chosen_with(arg(n, Q_X_ZERO), arg(n, Q_X));
    return in[Q_WEIGHT]->data && tensor_count(in[Q_WEIGHT]) > 0 &&
           is_absent_or_constant(arg(n, Q_BIAS)) && has_sound_params(in + Q_WEIGHT_SCALE, FXQ_S8) &&
           (dynamic || has_sound_params(in + Q_X_SCALE, FXQ_U8)) &&
           (!in[Q_Y_SCALE] || has_sound_params(in + Q_Y_SCALE, FXQ_U8)) &&
           (!in[Q_Y_SCALE] || !in[Q_RESIDUAL] || has_sound_params(in + Q_RESIDUAL_SCALE, FXQ_U8));
}

static bool is_item(const fxq_node *n, const fxq_node *tuple, int index) {
    return is_call(n, &op_getitem) && arg(n, 0) == tuple &&
           ((const getitem_attrs *)n->attrs)->index == index;
}

static bool quantizes_with_own_choice(const fxq_node *n) {
    const fxq_node *scale = is_call(n, &op_quantize) ? arg(n, QUANTIZE_SCALE) : NULL;
    const fxq_node *choice = is_call(scale, &op_getitem) ? arg(scale, 0) : NULL;
    if (!is_call(choice, &op_choose_qparams))
        return false;
    const quantize_attrs *ours = n->attrs;
    const quantize_attrs *theirs = choice->attrs;
    return arg(choice, 0) == arg(n, 0) && is_item(arg(n, QUANTIZE_ZERO_POINT), choice, 1) &&
           ours->qmin == theirs->qmin && ours->qmax == theirs->qmax &&
           ours->dtype == theirs->dtype && theirs->method != METHOD_ATEN &&
           ours->divide == (theirs->method == METHOD_ONNX);
}

/* One op finds the range and quantizes while a row is still in the cache. */
static void fuse_dynamic(fxq_graph *g) {
    if (!graph_may_call(g, &op_choose_qparams))
        return;
    EACH_NODE(n, g) {
        if (!quantizes_with_own_choice(n))
            continue;
        fxq_node *old[] = {n, arg(n, QUANTIZE_SCALE), arg(n, QUANTIZE_ZERO_POINT)};
        fxq_node *choice = arg(old[1], 0);
        graph_insert_before(g, choice);
        fxq_node *fused = CALL(g, &op_quantize_dynamic, choice->attrs, arg(n, 0));
        fxq_node *items[] = {graph_getitem(g, fused, 0), graph_getitem(g, fused, 1),
                             graph_getitem(g, fused, 2)};
        for (size_t i = 0; i < COUNT_OF(items) && !failed(g->ctx); i++)
            node_replace(old[i], items[i]);
    }
}

#define LAYER(op)                                                                               \
    {                                                                                           \
        "q" op, "layer@" op "(dequantize(x, xs, xz), dequantize(w:const, ws, wz, axis=0), b?)", \
            "q" op "(x, xs, xz, w, ws, wz, b, ..layer)"                                         \
    }

static const rule rules[] = {
    LAYER("linear"),
    LAYER("conv"),
    {"qavg-pool", "q@quantize(pool@avg_pool(dequantize(x, xs, xz)), ys, yz)",
     "qavg_pool(x, xs, xz, ys, yz, ..q, ..pool)"},
    {0},
};

static void lower(fxq_graph *g) {
    fuse_dynamic(g);
    normalize_weights(g);
    unsign_activations(g);
    activate_before_joins(g);
    move_conversions(g);
    rewrite(g, rules);
    expand_stored_codes(g);
    EACH_NODE(n, g) {
        if (is_call(n, &op_qlinear) || is_call(n, &op_qconv))
            absorb_epilogue(n);
    }
    lower_pointwise(g);
}

const pass pass_lower = {"lower", "turn dequantize, op, quantize into one int8 op", lower};
