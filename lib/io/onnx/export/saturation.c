/* Keeping int8 layers exact in runtimes whose kernels for u8 by s8 codes saturate. */
#include "base/weight_pairs.h"
#include "io/onnx/export/exporter.h"

#include <fxq/edit.h>

enum { SIGN_BIT = 128 };

/* The largest code that such a kernel can see. It moves s8 activations up by 128. */
static int64_t highest_activation(fxq_operand x) {
    return x.encoding.dtype == FXQ_U8 && fxq_node_is_call(x.codes, "quantize")
               ? converted_codes(x.codes).encoding.qmax
               : UINT8_MAX;
}

static bool may_saturate(const fxq_node *n) {
    bool is_conv = fxq_node_is_call(n, "conv");
    bool by_column = fxq_node_is_call(n, "matmul");
    if (!(is_conv || by_column || fxq_node_is_call(n, "linear")) ||
        !fxq_node_is_call(arg_of(n, 0), "dequantize") ||
        !has_8_bit_type(converted_codes(arg_of(n, 0))) || !stored_codes(arg_of(n, 1)))
        return false;
    const fxq_tensor *codes = type_at(converted_codes(arg_of(n, 1)).codes);
    if (codes->dtype != FXQ_S8 || (is_conv && is_depthwise_weight(codes, integer_of(n, "groups"))))
        return false;
    return (by_column && codes->rank > 2) ||
           any_pair_may_saturate(codes, by_column,
                                 highest_activation(converted_codes(arg_of(n, 0))));
}

static fxq_node *unsigned_codes(exporter *ex, const fxq_node *old) {
    fxq_tensor codes = *type_at(old);
    codes.dtype = FXQ_U8;
    codes.data = mem_alloc(ex->ctx, 1, tensor_bytes(&codes));
    for (int64_t i = 0, count = codes.data ? tensor_count(&codes) : 0; i < count; i++)
        ((uint8_t *)codes.data)[i] = ((const uint8_t *)type_at(old)->data)[i] ^ SIGN_BIT;
    fxq_node *stored = fxq_add_constant(ex->graph, fxq_node_target(old), &codes);
    mem_free(ex->ctx, codes.data);
    return stored;
}

static void dequantize_instead(exporter *ex, fxq_node *d, fxq_node *codes) {
    fxq_operand old = converted_codes(d);
    int32_t shift = SIGN_BIT;
    fxq_node *zero = fxq_node_fold(EMIT(
        ex, "add", old.zero_point,
        fxq_add_constant(ex->graph, "shift", &(fxq_tensor){.dtype = FXQ_S32, .data = &shift})));
    fxq_node *same =
        emit(ex, "dequantize", ARGS(codes, old.scale, zero), WITH(literal_of(d, "axis")));
    if (same)
        fxq_node_replace_uses(d, same, NULL, NULL);
}

/* Products of two u8 codes are exact everywhere, so under u8 activations the same weights are
 * stored as u8. Runtimes that want s8 activations take only s8 weights. */
void avoid_saturation(exporter *ex) {
    typedef struct weight {
        bool saturates;
        fxq_node *as_unsigned;
    } weight;
    size_t limit = fxq_graph_id_limit(ex->graph);
    weight *weights = ARENA_NEW(&ex->arena, weight, limit); /* by the id of their codes */
    const fxq_node *exposed = NULL;
    for (fxq_node *n = fxq_graph_first(ex->graph); n && weights; n = fxq_node_next(n)) {
        if (!may_saturate(n))
            continue;
        if (converted_codes(arg_of(n, 0)).encoding.dtype == FXQ_U8)
            weights[fxq_node_id(converted_codes(arg_of(n, 1)).codes)].saturates = true;
        else if (!exposed)
            exposed = n;
    }
    for (fxq_node *n = fxq_graph_first(ex->graph); n && !failed(ex->ctx); n = fxq_node_next(n)) {
        const fxq_node *codes = converted_codes(n).codes;
        weight *w = stored_codes(n) ? &weights[fxq_node_id(codes)] : NULL;
        if (!w || !w->saturates)
            continue;
        fxq_graph_insert_before(ex->graph, n);
        w->as_unsigned = w->as_unsigned ? w->as_unsigned : unsigned_codes(ex, codes);
        dequantize_instead(ex, n, w->as_unsigned);
    }
    if (exposed && !failed(ex->ctx))
        warn(ex->ctx,
             "in ONNX Runtime on x86 without VNNI, '%s' and layers like it can saturate, since "
             "they have s8 activations and weights that are not paired; quantize with "
             "--weight 'minmax(paired)', or set session.x64quantprecision there",
             *fxq_node_origin(exposed) ? fxq_node_origin(exposed) : fxq_node_name(exposed));
}
