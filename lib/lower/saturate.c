/* The pass saturate-pairs, which predicts what ONNX Runtime computes on x86 without VNNI.
 *
 * There its u8 by s8 kernels add each two neighbouring products in 16 bits, and the sum saturates.
 * The pass takes a graph that was read from an ONNX export, finds the layers that a default session
 * would run on those kernels, and adds to each a pair_overflow op that supplies the error. Most of
 * this file mirrors the runtime's rules for which layers it runs in int8. */
#include "base/weight_pairs.h"
#include "lower/backend.h"
#include "lower/qdq.h"

static bool has_unsigned_codes(const fxq_node *conversion) {
    return conversion_of(conversion).encoding.dtype == FXQ_U8;
}

/* ONNX Runtime turns s8 codes into u8 ones if a single op reads them, and otherwise leaves the ops
 * around them in float. */
static bool runs_unsigned(const fxq_node *quantize) {
    const fxq_node *dequantize = only_user(quantize);
    return has_unsigned_codes(quantize) ||
           (is_call(dequantize, &op_dequantize) && only_user(dequantize));
}

static bool reads_unsigned(const fxq_node *layer) {
    const fxq_node *x = arg(layer, 0);
    const fxq_node *codes = conversion_of(x).codes;
    return has_unsigned_codes(x) || (is_call(codes, &op_quantize) && runs_unsigned(codes));
}

/* Whether the relu or clamp `n` changes no code of the quantize. ONNX Runtime then drops it. */
static bool is_implied_by(const fxq_node *n, const fxq_node *quantize) {
    coded_tensor y = tensors_of(conversion_of(quantize));
    if (!has_constant_qparams(y) || y.encoding.per != FXQ_PER_TENSOR)
        return false;
    const dtype_info *codes = &dtypes[quantize->results->dtype];
    activation_attrs bounds =
        n->op == &op_relu ? (activation_attrs){0, INFINITY} : *(const activation_attrs *)n->attrs;
    qparams p = coded_qparams(&y, 0);
    return bounds.min - p.scale * (float)(codes->lowest - p.zero_point) <= DEFAULT_EPS &&
           p.scale * (float)(codes->highest - p.zero_point) - bounds.max <= DEFAULT_EPS;
}

/* Whether ONNX Runtime moves a quantize up across the op, to the layer before it. */
static bool passes_codes_back(const fxq_node *n) {
    return is_call(n, &op_reshape) || is_call(n, &op_transpose) || is_call(n, &op_slice) ||
           is_call(n, &op_max_pool);
}

typedef enum result_form { GIVES_FLOATS, GIVES_U8, GIVES_S8 } result_form;

/* What the layer gives once ONNX Runtime has fused into it the quantize that follows, if any. */
static result_form form_of_result(const fxq_node *layer) {
    const fxq_node *next = only_user(layer);
    const fxq_node *activation = is_call(next, &op_relu) || is_call(next, &op_clamp) ? next : NULL;
    next = activation ? only_user(activation) : next;
    bool moved = false;
    for (; !activation && passes_codes_back(next); next = only_user(next))
        moved = true;
    if (!is_call(next, &op_quantize) || (activation && !is_implied_by(activation, next)))
        return GIVES_FLOATS;
    return moved || runs_unsigned(next) ? GIVES_U8 : GIVES_S8;
}

/* A Conv runs in int8 only if it gives u8 codes. A MatMul may give floats too, and so may a Gemm
 * whose bias is absent or quantized. */
static bool runs_in_int8(const fxq_node *layer) {
    result_form form = form_of_result(layer);
    bool is_gemm = layer->op == &op_linear && layer->results->rank == 2;
    if (!reads_unsigned(layer) || form == GIVES_S8)
        return false;
    if (is_gemm)
        return form == GIVES_U8 || !bias_of(layer) || is_stored_codes(bias_of(layer));
    return form == GIVES_U8 || layer->op != &op_conv;
}

static bool may_saturate(const fxq_node *n) {
    if ((n->op != &op_conv && n->op != &op_linear && n->op != &op_matmul) ||
        !is_call(arg(n, 0), &op_dequantize) || !is_stored_codes(arg(n, 1)))
        return false;
    encoding x = conversion_of(arg(n, 0)).encoding;
    coded w = conversion_of(arg(n, 1));
    const fxq_tensor *codes = w.codes->results;
    bool by_column = n->op == &op_matmul;
    bool by_filter = w.encoding.per == FXQ_PER_CHANNEL && w.encoding.axis == by_column;
    return codes->dtype == FXQ_S8 && (codes->rank == 2 || n->op == &op_conv) &&
           (w.encoding.per == FXQ_PER_TENSOR || by_filter) && x.per == FXQ_PER_TENSOR &&
           has_byte_codes(x) &&
           !(n->op == &op_conv &&
             is_depthwise_weight(codes, ((const layer_attrs *)n->attrs)->groups)) &&
           any_pair_may_saturate(codes, by_column, UINT8_MAX) && runs_in_int8(n);
}

/* Replaces the layer by layer + pair_overflow(codes) * x_scale * weight_scale. */
static void add_overflow(fxq_graph *g, fxq_node *layer) {
    coded x = conversion_of(arg(layer, 0));
    coded w = conversion_of(arg(layer, 1));
    const layer_attrs *conv = layer->op == &op_conv ? layer->attrs : NULL;
    fxq_node *codes = w.codes;
    int rank = layer->results->rank;
    shape_attrs column = {{conv ? rank - channel_axis(conv, rank) : 1, {0, 1, 1, 1}}};
    graph_insert_after(g, layer);
    if (layer->op == &op_matmul)
        codes = CALL(g, &op_transpose, (&(transpose_attrs){{2, {1, 0}}}), codes);
    column.shape.at[0] = tensor_count(w.scale->results);
    fxq_node *unit = CALL(g, &op_mul, NULL, x.scale, CALL(g, &op_reshape, &column, w.scale));
    fxq_node *lost = CALL(g, &op_pair_overflow, conv, x.codes, codes, x.zero_point);
    fxq_node *sum = CALL(g, &op_add, NULL, layer, CALL(g, &op_mul, NULL, lost, unit));
    if (sum)
        node_replace_uses(layer, sum);
}

/* Changing a layer gives its input's codes another reader, which would change what runs_unsigned()
 * says of its neighbours. So all the layers are found before any is changed. */
static void saturate_pairs(fxq_graph *g) {
    arena scratch = {.ctx = g->ctx};
    VEC(fxq_node *) layers = {0};
    EACH_NODE(n, g) {
        if (is_call(n, &op_pair_overflow)) { /* the pass has run already */
            layers.count = 0;
            break;
        }
        if (n->op && may_saturate(n))
            (void)VEC_PUSH(&scratch, &layers, n);
    }
    for (size_t i = 0; i < layers.count && !failed(g->ctx); i++)
        add_overflow(g, layers.at[i]);
    arena_free(&scratch);
}

const pass pass_saturate_pairs = {
    "saturate-pairs",
    "make an ONNX export compute as ONNX Runtime does on x86 without VNNI",
    saturate_pairs,
};
