/* Adds, clamps, reshapes, and conversions between floats and codes. */
#include "builder.h"

static const char *check_add(const fxq_layer *layer) {
    return layer->result->tensor->rank > XNN_MAX_TENSOR_DIMS ? "it has more than 6 axes"
                                                             : check_type(layer->result);
}

static const char *check_float_add(const fxq_layer *layer) {
    return is_quantized(layer->result) ? "it adds integers" : check_add(layer);
}

static const char *check_operand(const fxq_layer *layer, const char *name) {
    const fxq_value *v = fxq_layer_arg(layer, name);
    const char *fault = is_quantized(v) ? check_arg(layer, name) : "it adds floats to codes";
    float ratio = fault ? 1 : v->scales[0] / layer->result->scales[0];
    return ratio >= 0x1p-10F && ratio < 0x1p8F ? fault : "the ratio of its scales is out of range";
}

static const char *check_int8_add(const fxq_layer *layer) {
    const char *fault = check_add(layer);
    fault = fault ? fault : check_operand(layer, "a");
    fault = fault ? fault : check_operand(layer, "b");
    return fault ? fault : check_bounds(bounds_of(layer));
}

static const char *convert_add(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    bool codes = is_quantized(layer->result);
    interval bounds = codes ? bounds_of(layer) : UNBOUNDED;
    DEFINE(b, add2, bounds.min, bounds.max, tensor_of(b, fxq_layer_arg(layer, codes ? "a" : "x")),
           tensor_of(b, fxq_layer_arg(layer, codes ? "b" : "y")), tensor_of(b, layer->result), 0);
    return b->fault;
}

/* Lowering turns a clamp between codes into a table. */
static const uint8_t *table_of(const fxq_layer *layer) {
    return fxq_layer_arg(layer, "table")->tensor->data;
}

static interval clamp_bounds(const fxq_layer *layer) {
    if (fxq_node_is_call(layer->root, "lookup"))
        return between_codes(layer->result, table_of(layer)[0], table_of(layer)[UINT8_MAX]);
    return fxq_node_is_call(layer->root, "relu") ? (interval){0, INFINITY} : bounds_of(layer);
}

static const char *check_clamp(const fxq_layer *layer) {
    return layer->result->tensor->dtype == FXQ_F32 ? check_bounds(clamp_bounds(layer))
                                                   : "it does not clamp f32";
}

static const char *check_table(const fxq_layer *layer) {
    const uint8_t *table = table_of(layer);
    for (int code = 0; code <= UINT8_MAX; code++)
        if (!table || table[code] != fmin(fmax(code, table[0]), table[UINT8_MAX]))
            return "its table is not a clamp";
    return check_alike(layer) ? check_alike(layer) : check_bounds(clamp_bounds(layer));
}

static const char *convert_clamp(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    fxq_value *x = fxq_layer_arg(layer, "x");
    interval bounds = clamp_bounds(layer);
    uint32_t from = tensor_of(b, x);
    /* XNNPACK merges a clamp into the node before it, and fails if their bounds do not overlap. A
     * copy keeps them apart. */
    if (!fxq_node_is_call(x->node, "add") && x->role != FXQ_VALUE_INPUT) {
        extents shape = extents_of(x);
        from = new_tensor(b, x, shape, XNN_INVALID_VALUE_ID);
        DEFINE(b, static_reshape, shape.rank, shape.at, tensor_of(b, x), from, 0);
    }
    DEFINE(b, clamp, bounds.min, bounds.max, from, tensor_of(b, layer->result), 0);
    return b->fault;
}

static const char *convert_reshape(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    finish_write(b, layer->result, tensor_of(b, fxq_layer_arg(layer, "x")));
    return b->fault;
}

static const char *check_quantize(const fxq_layer *layer) {
    if (!is_quantized(layer->result) || literal(layer, "qmin").ints[0] != 0 ||
        literal(layer, "qmax").ints[0] != UINT8_MAX)
        return "its codes are not the whole of u8";
    const char *fault = check_type(fxq_layer_arg(layer, "x"));
    return fault ? fault : check_type(layer->result);
}

static const char *check_dequantize(const fxq_layer *layer) {
    return check_arg(layer, "x");
}

static const char *convert_conversion(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    DEFINE(b, convert, tensor_of(b, fxq_layer_arg(layer, "x")), tensor_of(b, layer->result), 0);
    return b->fault;
}

const fxq_converter_def xnnpack_pointwise[] = {
    CONVERTER("add", check_float_add, convert_add),
    CONVERTER("qadd", check_int8_add, convert_add),
    CONVERTER("relu", check_clamp, convert_clamp),
    CONVERTER("clamp", check_clamp, convert_clamp),
    CONVERTER("lookup", check_table, convert_clamp),
    CONVERTER("reshape", check_alike, convert_reshape),
    CONVERTER("quantize", check_quantize, convert_conversion),
    CONVERTER("dequantize", check_dequantize, convert_conversion),
    {0},
};
