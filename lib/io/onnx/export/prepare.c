/* Rewriting the copy of a quantized graph into the form that runtimes expect. */
#include "io/onnx/export/exporter.h"

#include <fxq/edit.h>
#include <fxq/pass.h>
#include <math.h>

/* The rest of an s32 is left for the sum that the bias is added to. */
#define MOST_BIAS_CODE 0x1p30F

/* Item `index` of a quantize_native's tuple, without the tuple. */
static fxq_node *native_item(exporter *ex, const fxq_node *native, int index) {
    fxq_operand q = converted_codes(native);
    if (index > 0)
        return index == 1 ? q.scale : q.zero_point;
    return emit(ex, "quantize", ARGS(arg_of(native, 0), q.scale, q.zero_point),
                WITH(literal_of(native, "axis"), literal_of(native, "dtype"),
                     int_literal("qmin", q.encoding.qmin), int_literal("qmax", q.encoding.qmax)));
}

/* Takes the native form apart, and rounds the weights that fxq_convert() left in float. */
static void simplify_conversions(exporter *ex) {
    for (fxq_node *n = fxq_graph_first(ex->graph); n && !failed(ex->ctx); n = fxq_node_next(n)) {
        fxq_node *plain = n;
        if (fxq_node_is_call(n, "getitem") && fxq_node_is_call(arg_of(n, 0), "quantize_native")) {
            fxq_graph_insert_before(ex->graph, n);
            plain = native_item(ex, arg_of(n, 0), (int)integer_of(n, "index"));
        }
        const fxq_tensor *from =
            type_at(fxq_node_is_call(plain, "quantize") || fxq_node_is_call(plain, "cast")
                        ? arg_of(plain, 0)
                        : NULL);
        if (from->data && (fxq_node_is_call(plain, "quantize") ||
                           dtypes[type_at(plain)->dtype].size < dtypes[from->dtype].size))
            plain = fxq_node_fold(plain);
        if (plain && plain != n)
            fxq_node_replace_uses(n, plain, NULL, NULL);
    }
}

/* A layer with stored codes for weights, a fixed scale for its input and a float bias. */
typedef struct biased_layer {
    fxq_node *node;
    fxq_operand weight;
    const fxq_tensor *bias;
    float x_scale;
    int axis;          /* of the weight's output channels */
    fxq_tensor scales; /* one for each of those */
} biased_layer;

static double channel_value(const fxq_node *params, int64_t channel) {
    return element_real(type_at(params), type_at(params)->rank ? channel : 0);
}

static bool read_layer(exporter *ex, fxq_node *n, biased_layer *l) {
    bool transposed = fxq_node_is_call(n, "conv_transpose");
    if (!(transposed || fxq_node_is_call(n, "conv") || fxq_node_is_call(n, "linear")) ||
        !fxq_node_is_call(arg_of(n, 0), "dequantize"))
        return false;
    fxq_operand x = converted_codes(arg_of(n, 0));
    fxq_operand w = converted_codes(stored_codes(arg_of(n, 1)));
    *l = (biased_layer){n, w, type_at(arg_of(n, 2)), .axis = transposed};
    if (!l->bias->data || !type_at(x.scale)->data || x.encoding.per != FXQ_PER_TENSOR ||
        !type_at(w.scale)->data || !type_at(w.zero_point)->data ||
        tensor_count(type_at(w.codes)) == 0 ||
        (w.encoding.per != FXQ_PER_TENSOR && w.encoding.axis != l->axis))
        return false;
    l->x_scale = (float)element_real(type_at(x.scale), 0);
    int64_t channels = type_at(w.codes)->shape[l->axis];
    l->scales = (fxq_tensor){FXQ_F32, 1, {channels}, ARENA_NEW(&ex->arena, float, channels)};
    for (int64_t c = 0; l->scales.data && c < channels; c++)
        element_set_real(&l->scales, c, channel_value(w.scale, c));
    return l->scales.data;
}

/* Raises each scale until its channel's bias fits. Gives how many changed, or -1 if that cannot be
 * done. */
static int64_t widen_scales(const biased_layer *l) {
    int64_t changed = 0;
    for (int64_t i = 0; i < tensor_count(l->bias); i++) {
        float *scale = (float *)l->scales.data + i % l->scales.shape[0];
        float least = fabsf((float)element_real(l->bias, i)) / MOST_BIAS_CODE / l->x_scale;
        changed += least > *scale;
        *scale = fmaxf(*scale, least);
        if (!isfinite(least) || !(*scale > 0 && l->x_scale > 0 && isnormal(*scale * l->x_scale)))
            return -1;
    }
    return changed;
}

static fxq_node *dequantize_of(exporter *ex, const char *path, const fxq_tensor *codes, coding c) {
    fxq_node *stored = failed(ex->ctx) ? NULL : fxq_add_constant(ex->graph, path, codes);
    return emit(ex, "dequantize", ARGS(stored, c.scale, c.zero_point),
                WITH(int_literal("axis", c.axis), word_literal("dtype", dtype_names[codes->dtype]),
                     int_literal("qmin", dtypes[codes->dtype].lowest),
                     int_literal("qmax", dtypes[codes->dtype].highest)));
}

static fxq_tensor with_new_data(exporter *ex, const fxq_tensor *like, fxq_dtype dtype) {
    fxq_tensor t = *like;
    t.dtype = dtype;
    t.data = arena_alloc(&ex->arena, tensor_bytes(&t), 1);
    return t;
}

/* The weight, requantized to the scales that widen_scales() raised. The error that this adds is
 * tiny beside the large bias that made it necessary. */
static fxq_node *coarser_weight(exporter *ex, const biased_layer *l) {
    const fxq_node *old = l->weight.codes;
    fxq_tensor codes = with_new_data(ex, type_at(old), type_at(old)->dtype);
    fxq_tensor zeros = with_new_data(ex, &l->scales, FXQ_S32);
    int64_t inner = shape_product(&codes, l->axis + 1, codes.rank);
    for (int64_t i = 0, count = tensor_count(&codes); !failed(ex->ctx) && i < count; i++) {
        int64_t c = i / inner % zeros.shape[0];
        double zero = channel_value(l->weight.zero_point, c);
        double ratio = channel_value(l->weight.scale, c) / element_real(&l->scales, c);
        element_set_real(&zeros, c, zero);
        element_set_real(&codes, i,
                         zero + nearbyint((element_real(type_at(old), i) - zero) * ratio));
    }
    return dequantize_of(ex, fxq_node_target(old), &codes,
                         (coding){fxq_add_constant(ex->graph, "weight_scale", &l->scales),
                                  fxq_add_constant(ex->graph, "weight_zero_point", &zeros),
                                  l->axis});
}

static fxq_node *integer_bias(exporter *ex, const biased_layer *l) {
    fxq_tensor codes = with_new_data(ex, l->bias, FXQ_S32);
    fxq_tensor units = with_new_data(ex, l->bias, FXQ_F32);
    fxq_tensor zeros = with_new_data(ex, l->bias, FXQ_S32);
    for (int64_t i = 0; !failed(ex->ctx) && i < tensor_count(l->bias); i++) {
        element_set_real(&units, i, l->x_scale * (float)element_real(&l->scales, i));
        element_set_real(&codes, i, nearbyint(element_real(l->bias, i) / element_real(&units, i)));
    }
    units.rank = zeros.rank = converted_codes(arg_of(l->node, 1)).encoding.per != FXQ_PER_TENSOR;
    return dequantize_of(ex, fxq_node_target(arg_of(l->node, 2)), &codes,
                         (coding){fxq_add_constant(ex->graph, "bias_scale", &units),
                                  fxq_add_constant(ex->graph, "bias_zero_point", &zeros)});
}

/* Runtimes add the bias as an s32 in units of the two scales, and round a float one themselves
 * without checking that it fits. So the weight's scales are widened until it does, and the bias is
 * stored as s32. It stays float for s8 activations, as TensorRT wants, and for the Add after a
 * MatMul. */
static void fit_bias(exporter *ex, fxq_node *n) {
    biased_layer l;
    int64_t changed = read_layer(ex, n, &l) ? widen_scales(&l) : -1;
    if (changed < 0)
        return;
    fxq_graph_insert_before(ex->graph, n);
    if (changed)
        fxq_node_set_arg(n, 1, coarser_weight(ex, &l));
    if (!failed(ex->ctx) && converted_codes(arg_of(n, 0)).encoding.dtype == FXQ_U8 &&
        (fxq_node_is_call(n, "conv") || type_at(n)->rank == 2))
        fxq_node_set_arg(n, 2, integer_bias(ex, &l));
}

void prepare_for_export(exporter *ex) {
    simplify_conversions(ex);
    if (ex->implicit) {
        fxq_run_passes(ex->graph, "dce", NULL);
        drop_conversions(ex);
    }
    for (fxq_node *n = fxq_graph_first(ex->graph); n && !failed(ex->ctx); n = fxq_node_next(n))
        fit_bias(ex, n);
    avoid_saturation(ex);
    fxq_run_passes(ex->graph, "dce", NULL);
}
