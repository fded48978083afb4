/* From fxq's values and literals to XNNPACK's. */
#include "builder.h"

#include <assert.h>

read_params params_of_arg(const fxq_layer *layer, const char *name) {
    fxq_operand operand = {sizeof operand};
    fxq_node_operand(layer->root, name, &operand);
    assert(operand.scale && operand.zero_point);
    return (read_params){fxq_layer_value(layer, operand.scale)->tensor,
                         fxq_layer_value(layer, operand.zero_point)->tensor, operand.encoding};
}

extents extents_of(const fxq_value *v) {
    const fxq_tensor *t = v->tensor;
    int joined = t->rank > XNN_MAX_TENSOR_DIMS ? t->rank - XNN_MAX_TENSOR_DIMS : 0;
    extents e = {t->rank ? (size_t)(t->rank - joined) : 1, {1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < t->rank; axis++)
        e.at[axis > joined ? axis - joined : 0] *= (size_t)t->shape[axis];
    return e;
}

extents as_image(const fxq_value *v, bool is_linear) {
    extents e = extents_of(v);
    if (is_linear)
        return (extents){
            4, {1, 1, (size_t)(fxq_tensor_count(v->tensor) / last_size(v)), (size_t)last_size(v)}};
    return e.rank == 4 ? e : (extents){4, {e.at[0], 1, e.at[1], e.at[2]}};
}

/* Codes that are only moved or compared may have no parameters, and then any will do. */
static float scale_of(const fxq_value *v) {
    return v->scale_count ? v->scales[0] : 1;
}

static int32_t zero_point_of(const fxq_value *v) {
    return v->scale_count ? v->zero_points[0] : 0;
}

static uint32_t define(builder *b, const fxq_value *like, extents shape, uint32_t port,
                       const void *data) {
    uint32_t id = XNN_INVALID_VALUE_ID;
    uint32_t flags = port == XNN_INVALID_VALUE_ID    ? 0
                     : like->role == FXQ_VALUE_INPUT ? XNN_VALUE_FLAG_EXTERNAL_INPUT
                                                     : XNN_VALUE_FLAG_EXTERNAL_OUTPUT;
    if (is_quantized(like))
        DEFINE(b, quantized_tensor_value, xnn_datatype_qint8, zero_point_of(like) - SIGN_BIT,
               scale_of(like), shape.rank, shape.at, data, port, flags, &id);
    else
        DEFINE(b, tensor_value, xnn_datatype_fp32, shape.rank, shape.at, data, port, flags, &id);
    return id;
}

uint32_t new_tensor(builder *b, const fxq_value *like, extents shape, uint32_t port) {
    return define(b, like, shape, port, NULL);
}

uint32_t tensor_of(builder *b, fxq_value *v) {
    if (!v->handle) {
        void *copy =
            v->role == FXQ_VALUE_CONSTANT ? allocate(b, fxq_tensor_bytes(v->tensor)) : NULL;
        if (copy)
            copy_elements(copy, v->tensor->data, v->tensor);
        v->handle = (intptr_t)define(b, v, extents_of(v), XNN_INVALID_VALUE_ID, copy) + 1;
    }
    return (uint32_t)(v->handle - 1);
}

uint32_t write_as(builder *b, fxq_value *v, extents shape) {
    extents own = extents_of(v);
    bool same = own.rank == shape.rank && memcmp(own.at, shape.at, own.rank * sizeof *own.at) == 0;
    return same ? tensor_of(b, v) : new_tensor(b, v, shape, XNN_INVALID_VALUE_ID);
}

void finish_write(builder *b, fxq_value *v, uint32_t written) {
    extents own = extents_of(v);
    if (written != tensor_of(b, v))
        DEFINE(b, static_reshape, own.rank, own.at, written, tensor_of(b, v), 0);
}

uint32_t read_as(builder *b, fxq_value *v, extents shape) {
    uint32_t id = write_as(b, v, shape);
    if (id != tensor_of(b, v))
        DEFINE(b, static_reshape, shape.rank, shape.at, tensor_of(b, v), id, 0);
    return id;
}

interval between_codes(const fxq_value *v, double low, double high) {
    return (interval){(float)(low - zero_point_of(v)) * scale_of(v),
                      (float)(high - zero_point_of(v)) * scale_of(v)};
}

static double code_of(const fxq_layer *layer, float real) {
    const fxq_value *y = layer->result;
    double code = (double)nearbyintf(real * (1 / y->scales[0])) + y->zero_points[0];
    return fmin(fmax(code, (double)literal(layer, "qmin").ints[0]),
                (double)literal(layer, "qmax").ints[0]);
}

interval bounds_of(const fxq_layer *layer) {
    interval real = {(float)literal(layer, "min").real, (float)literal(layer, "max").real};
    return is_quantized(layer->result)
               ? between_codes(layer->result, code_of(layer, real.min), code_of(layer, real.max))
               : real;
}

window read_window(const fxq_layer *layer, const fxq_dim *kernel) {
    window w = {{1, 1}, {1, 1}, {1, 1}};
    for (int count = layer->result->tensor->rank - 2, i = 0; i < count; i++) {
        int axis = 2 - count + i;
        w.kernel[axis] = kernel[i];
        w.stride[axis] = literal(layer, "stride").ints[i];
        w.dilation[axis] = literal(layer, "dilation").ints[i];
        w.before[axis] = literal(layer, "pad_before").ints[i];
        w.after[axis] = literal(layer, "pad_after").ints[i];
    }
    return w;
}

const char *check_type(const fxq_value *v) {
    if (!is_quantized(v))
        return v->tensor->dtype == FXQ_F32 ? NULL : "a value is neither f32 nor u8";
    if (v->scale_count != 1)
        return "codes lack one constant scale";
    return v->scales[0] > 1e-30F && v->scales[0] < 1e30F && v->zero_points[0] >= 0 &&
                   v->zero_points[0] <= UINT8_MAX
               ? NULL
               : "a scale or a zero point is out of range";
}

/* XNNPACK ties parameters to a tensor, where fxq lets each reader have its own. */
const char *check_arg(const fxq_layer *layer, const char *name) {
    const fxq_value *v = fxq_layer_arg(layer, name);
    if (check_type(v) || !is_quantized(v))
        return check_type(v);
    read_params p = params_of_arg(layer, name);
    return p.scales->data && p.zero_points->data && fxq_tensor_count(p.scales) == 1 &&
                   *(const float *)p.scales->data == v->scales[0] &&
                   *(const int32_t *)p.zero_points->data == v->zero_points[0]
               ? NULL
               : "it reads codes with other parameters than they have";
}

const char *check_alike(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    const fxq_value *y = layer->result;
    if (is_quantized(x) && !x->scale_count && !y->scale_count)
        return NULL;
    const char *fault = check_type(x) ? check_type(x) : check_type(y);
    return fault || !is_quantized(x) ||
                   (x->scales[0] == y->scales[0] && x->zero_points[0] == y->zero_points[0])
               ? fault
               : "its argument and its result differ in their parameters";
}

const char *check_bounds(interval bounds) {
    return bounds.min < bounds.max ? NULL : "its bounds leave only one value";
}

const char *check_window(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    return x->tensor->rank > 4 || !is_set(layer, "channels_last")
               ? "only windows over one or two axes, with the channels last, are taken"
               : NULL;
}
