/* Biases for a target that adds them to a layer's integer sums, in units of the input's scale times
 * the weight's. */
#include "ops/layer.h"
#include "quant/improve/layers.h"

/* Half of an s32, which leaves the other half to the products. */
#define MOST_BIAS 0x1p30

typedef struct biased_layer {
    fxq_node *node;
    layer_view view;
    const float *bias;
    float input_scale;
    coded weight;
} biased_layer;

static coded static_codes(const fxq_node *value) {
    coded q = is_call(value, &op_dequantize) ? conversion_of(value) : (coded){0};
    return q.scale && has_constant_qparams(tensors_of(q)) ? q : (coded){0};
}

static bool find_biased_layer(fxq_node *n, biased_layer *l) {
    if (!calls_layer(n) || !constant_of(bias_of(n)))
        return false;
    coded x = static_codes(input_of(n));
    coded w = static_codes(weight_of(n));
    if (!x.scale || !w.scale || x.encoding.per != FXQ_PER_TENSOR)
        return false;
    *l = (biased_layer){n, layer_view_of(n), bias_of(n)->results->data,
                        (float)element_real(x.scale->results, 0), w};
    return w.encoding.per == FXQ_PER_TENSOR || has_one_scale_per_row(&l->view, w.encoding.axis);
}

static int64_t scale_index(const biased_layer *l, int64_t output) {
    return scale_of_row(&l->view, output, l->weight.encoding.axis,
                        tensor_count(l->weight.scale->results));
}

/* That of the codes that the layer's unit ends in; infinite if it ends in none. */
static double result_scale(const fxq_node *layer) {
    const fxq_node *n = only_user(layer);
    while (n && has_trait(n, OP_ELEMENTWISE))
        n = only_user(n);
    const fxq_tensor *scale = is_call(n, &op_quantize) ? constant_of(conversion_of(n).scale) : NULL;
    return scale ? element_real(scale, 0) : INFINITY;
}

/* A channel whose weights are next to nothing has a tiny scale, in units of which its bias would
 * overflow. So that scale is doubled until the bias fits, which keeps a power of two one. A 64-bit
 * bias cannot overflow, but its multiplier would be too small for the longest shift. */
static void widen_weight_scales(const biased_layer *l, bool is_64_bit) {
    fxq_graph *g = l->node->graph;
    fxq_node *old = l->weight.scale;
    double ceiling = is_64_bit ? result_scale(l->node) : INFINITY;
    constant *wider = NULL;
    for (int64_t o = 0; o < l->view.outputs && !failed(g->ctx); o++) {
        double least = fmin(fabsf(l->bias[o]), ceiling) / l->input_scale / MOST_BIAS;
        int64_t i = scale_index(l, o);
        if (!isfinite(l->bias[o]) || !(element_real(old->results, i) < least))
            continue;
        wider = wider ? wider : constant_copy(g->ctx, old->results);
        for (float *scales = wider ? wider->tensor.data : NULL;
             scales && scales[i] > 0 && scales[i] < least;)
            scales[i] *= 2;
    }
    graph_insert_before(g, old);
    fxq_node *fresh = wider ? graph_constant(g, old->target, wider) : NULL;
    if (node_replace(old, fresh))
        node_inherit_path(fresh, old);
}

static void store_as_codes(const biased_layer *l) {
    fxq_graph *g = l->node->graph;
    const fxq_tensor *weight_scales = l->weight.scale->results;
    fxq_tensor type = {FXQ_F32, weight_scales->rank, {l->view.outputs}};
    fxq_node *old = bias_of(l->node);
    graph_insert_before(g, l->node);
    constant *scales = constant_new(g->ctx, &type);
    for (int64_t o = 0; scales && o < tensor_count(&type); o++)
        ((float *)scales->tensor.data)[o] =
            l->input_scale * (float)element_real(weight_scales, scale_index(l, o));
    coded q = {.scale = graph_constant(g, "bias_scale", scales),
               .encoding = encoding_of_type(FXQ_S32)};
    type.dtype = FXQ_S32;
    constant *zeros = constant_new(g->ctx, &type);
    if (zeros)
        memset(zeros->tensor.data, 0, tensor_bytes(&type));
    q.zero_point = graph_constant(g, "bias_zero_point", zeros);
    quantize_attrs attrs = conversion_attrs(q.encoding);
    attrs.divide = true;
    q.codes = call_coded(g, &op_quantize, &attrs, &(coded){old}, 1, &q);
    fxq_node *rounded = dequantize_coded(g, q);
    if (rounded)
        use_set(&l->node->args[l->node->op->layer->bias], rounded);
}

void fit_biases(fxq_graph *g, const quant_policy *p) {
    fxq_dtype type = p->target->def->arithmetic.bias;
    biased_layer l;
    /* A weight may serve several layers, so every scale is settled before any bias is rounded. */
    for (fxq_node *n = g->first; n && type != FXQ_F32 && !failed(g->ctx); n = node_next(n))
        if (find_biased_layer(n, &l) && is_call(l.weight.codes, &op_quantize))
            widen_weight_scales(&l, type == FXQ_S64);
    /* Lowering to integer ops does this itself. */
    for (fxq_node *n = g->first; n && type == FXQ_S32 && !lowers_to_integers(p) && !failed(g->ctx);
         n = node_next(n))
        if (find_biased_layer(n, &l))
            store_as_codes(&l);
}
