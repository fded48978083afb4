/* Convolutions and linear layers. XNNPACK picks its depthwise kernels by itself, from the groups.
 * Its fully connected node has no per-channel weights, so an int8 linear layer is a convolution. */
#include "builder.h"

#include <stdlib.h>

/* Half of an s32 is for the bias, and half for the products. */
#define MOST_BIAS 0x1p30
#define MOST_MULTIPLIER 255.0
/* Results that are less than a code apart round to codes at most one apart. */
#define MOST_ERROR 0.9

/* An output channel as XNNPACK needs it, with an integer for a bias. */
typedef struct channel {
    const int8_t *codes;
    float scale;
    double shrink; /* what the codes are multiplied by, where the bias calls for a wider scale */
    double bias;
    double multiplier; /* from a sum to the result's codes */
    double error;      /* the most that rounding the bias and the codes moves a result, in codes */
} channel;

static bool is_linear(const fxq_layer *layer) {
    return fxq_layer_arg(layer, "weight")->tensor->rank == 2;
}

static int64_t depth_of(const fxq_tensor *weight) {
    return fxq_tensor_count(weight) / weight->shape[0];
}

static channel channel_at(const fxq_layer *layer, const read_params *w, int64_t index) {
    const fxq_tensor *weight = fxq_layer_arg(layer, "weight")->tensor;
    const fxq_value *biases = fxq_layer_arg(layer, "bias");
    double x_scale = fxq_layer_arg(layer, "x")->scales[0];
    double bias = biases ? ((const float *)biases->tensor->data)[index] : 0;
    float own = ((const float *)w->scales->data)[w->encoding.per == FXQ_PER_TENSOR ? 0 : index];
    int64_t depth = depth_of(weight);

    channel c = {(const int8_t *)weight->data + index * depth};
    c.scale = own > 0 ? fmaxf(own, (float)(fabs(bias) / MOST_BIAS / x_scale)) : NAN;
    c.shrink = (double)own / c.scale;
    c.bias = nearbyint(bias / (x_scale * c.scale));
    c.multiplier = x_scale * c.scale / layer->result->scales[0];
    double lost = fabs(c.bias - bias / (x_scale * c.scale));
    for (int64_t k = 0; c.shrink < 1 && k < depth; k++)
        lost += UINT8_MAX * fabs(nearbyint(c.codes[k] * c.shrink) - c.codes[k] * c.shrink);
    c.error = lost * c.multiplier;
    return c;
}

static const char *check_channel(const fxq_layer *layer, const read_params *w, int64_t index) {
    channel c = channel_at(layer, w, index);
    int64_t magnitude = 0;
    for (int64_t k = 0, depth = depth_of(fxq_layer_arg(layer, "weight")->tensor); k < depth; k++)
        magnitude += abs(c.codes[k]);
    if (((const int32_t *)w->zero_points->data)[w->encoding.per == FXQ_PER_TENSOR ? 0 : index] != 0)
        return "the weight's zero point is not 0";
    if (memchr(c.codes, SIGN_BIT, (size_t)depth_of(fxq_layer_arg(layer, "weight")->tensor)))
        return "a weight is -128";
    if ((double)magnitude * UINT8_MAX >= MOST_BIAS * 0.99)
        return "a sum could overflow 32 bits";
    if (!isnormal(c.scale) || !isnormal(c.scale * fxq_layer_arg(layer, "x")->scales[0]) ||
        !isnormal((float)c.multiplier) || c.multiplier > MOST_MULTIPLIER)
        return "the ratio of its scales is out of range";
    return c.error <= MOST_ERROR ? NULL : "an integer bias would be more than a code off";
}

static const char *check_layer(const fxq_layer *layer) {
    const fxq_value *weight = fxq_layer_arg(layer, "weight");
    const fxq_value *bias = fxq_layer_arg(layer, "bias");
    if (weight->role != FXQ_VALUE_CONSTANT || (bias && bias->role != FXQ_VALUE_CONSTANT))
        return "its weight or its bias is not constant";
    if (fxq_tensor_count(weight->tensor) == 0)
        return "its weight is empty";
    const char *fault = is_linear(layer) ? NULL : check_window(layer);
    return fault ? fault : check_bounds(bounds_of(layer));
}

static const char *check_int8_layer(const fxq_layer *layer) {
    if (!is_quantized(layer->result))
        return "it gives floats from codes";
    if (fxq_layer_arg(layer, "residual") || strcmp(literal(layer, "function").word, "none") != 0)
        return "a residual or a function is fused into it";
    read_params w = params_of_arg(layer, "weight");
    if (!w.scales->data || !w.zero_points->data)
        return "its weight's parameters are not constant";
    const char *fault = check_arg(layer, "x");
    fault = fault ? fault : check_type(layer->result);
    fault = fault ? fault : check_layer(layer);
    for (int64_t i = 0; !fault && i < fxq_layer_arg(layer, "weight")->tensor->shape[0]; i++)
        fault = check_channel(layer, &w, i);
    return fault;
}

static uint32_t float_constant(builder *b, extents shape, const void *data) {
    uint32_t id = XNN_INVALID_VALUE_ID;
    if (data)
        DEFINE(b, tensor_value, xnn_datatype_fp32, shape.rank, shape.at, data, XNN_INVALID_VALUE_ID,
               0, &id);
    return id;
}

static uint32_t channel_constant(builder *b, enum xnn_datatype type, extents shape,
                                 const void *data, const float *scales) {
    uint32_t id = XNN_INVALID_VALUE_ID;
    if (data)
        DEFINE(b, channelwise_quantized_tensor_value, type, scales, shape.rank, 0, shape.at, data,
               XNN_INVALID_VALUE_ID, 0, &id);
    return id;
}

void add_convolution(builder *b, const filter_bank *f, const window *w, interval bounds,
                     const fxq_value *x, uint32_t from, uint32_t to) {
    extents filters = {1, {f->shape.at[0]}};
    float *units = f->scales ? allocate(b, filters.at[0] * sizeof *units) : NULL;
    for (size_t i = 0; units && i < filters.at[0]; i++)
        units[i] = f->scales[i] * x->scales[0];
    uint32_t weights =
        f->scales ? channel_constant(b, xnn_datatype_qcint8, f->shape, f->weights, f->scales)
                  : float_constant(b, f->shape, f->weights);
    uint32_t bias = f->scales ? channel_constant(b, xnn_datatype_qcint32, filters, f->bias, units)
                              : float_constant(b, filters, f->bias);
    DEFINE(b, convolution_2d, (uint32_t)w->before[0], (uint32_t)w->after[1], (uint32_t)w->after[0],
           (uint32_t)w->before[1], (uint32_t)w->kernel[0], (uint32_t)w->kernel[1],
           (uint32_t)w->stride[0], (uint32_t)w->stride[1], (uint32_t)w->dilation[0],
           (uint32_t)w->dilation[1], (uint32_t)f->groups, f->shape.at[3],
           f->shape.at[0] / (size_t)f->groups, bounds.min, bounds.max, from, weights, bias, to, 0);
}

/* fxq has a filter's inputs before its taps, and XNNPACK after them. */
static size_t place_of(const filter_bank *f, size_t index) {
    size_t taps = f->shape.at[1] * f->shape.at[2];
    return index % taps * f->shape.at[3] + index / taps;
}

static void fill_floats(const fxq_layer *layer, filter_bank *f) {
    builder *b = builder_of(layer);
    const fxq_tensor *weight = fxq_layer_arg(layer, "weight")->tensor;
    const fxq_value *bias = fxq_layer_arg(layer, "bias");
    size_t depth = (size_t)depth_of(weight);
    float *weights = allocate(b, fxq_tensor_bytes(weight));
    for (size_t i = 0; weights && i < f->shape.at[0]; i++)
        for (size_t k = 0; k < depth; k++)
            weights[i * depth + place_of(f, k)] = ((const float *)weight->data)[i * depth + k];
    f->weights = weights;
    f->bias = bias ? bias->tensor->data : NULL;
}

static void fill_codes(const fxq_layer *layer, filter_bank *f) {
    builder *b = builder_of(layer);
    size_t count = f->shape.at[0];
    size_t depth = (size_t)depth_of(fxq_layer_arg(layer, "weight")->tensor);
    read_params w = params_of_arg(layer, "weight");
    int8_t *weights = allocate(b, count * depth);
    int32_t *bias = allocate(b, count * sizeof *bias);
    float *scales = allocate(b, count * sizeof *scales);
    for (size_t i = 0; weights && bias && scales && i < count; i++) {
        channel c = channel_at(layer, &w, (int64_t)i);
        bias[i] = (int32_t)c.bias;
        scales[i] = c.scale;
        for (size_t k = 0; k < depth; k++)
            weights[i * depth + place_of(f, k)] =
                (int8_t)(c.shrink < 1 ? nearbyint(c.codes[k] * c.shrink) : c.codes[k]);
    }
    *f = (filter_bank){f->shape, weights, bias, scales, f->groups};
}

static void add_windowed(const fxq_layer *layer, interval bounds, fxq_value *y) {
    builder *b = builder_of(layer);
    fxq_value *x = fxq_layer_arg(layer, "x");
    const fxq_tensor *weight = fxq_layer_arg(layer, "weight")->tensor;
    bool linear = is_linear(layer);
    window w = linear ? (window){{1, 1}, {1, 1}, {1, 1}} : read_window(layer, weight->shape + 2);
    filter_bank f = {{4,
                      {(size_t)weight->shape[0], (size_t)w.kernel[0], (size_t)w.kernel[1],
                       (size_t)weight->shape[1]}},
                     .groups = linear ? 1 : literal(layer, "groups").ints[0]};
    (is_quantized(x) ? fill_codes : fill_floats)(layer, &f);
    uint32_t from = read_as(b, x, as_image(x, linear));
    uint32_t to = write_as(b, y, as_image(y, linear));
    add_convolution(b, &f, &w, bounds, x, from, to);
    finish_write(b, y, to);
}

static void add_float_linear(const fxq_layer *layer, interval bounds, fxq_value *y) {
    builder *b = builder_of(layer);
    const fxq_value *weight = fxq_layer_arg(layer, "weight");
    const fxq_value *bias = fxq_layer_arg(layer, "bias");
    uint32_t weights = float_constant(b, extents_of(weight), weight->tensor->data);
    uint32_t biases =
        bias ? float_constant(b, extents_of(bias), bias->tensor->data) : XNN_INVALID_VALUE_ID;
    DEFINE(b, fully_connected, bounds.min, bounds.max, tensor_of(b, fxq_layer_arg(layer, "x")),
           weights, biases, tensor_of(b, y), 0);
}

static const char *convert_layer(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    fxq_value *residual = fxq_layer_arg(layer, "residual");
    fxq_value partial = {.tensor = layer->result->tensor};
    interval bounds = bounds_of(layer);
    (is_linear(layer) && !is_quantized(layer->result) ? add_float_linear : add_windowed)(
        layer, residual ? UNBOUNDED : bounds, residual ? &partial : layer->result);
    if (residual)
        DEFINE(b, add2, bounds.min, bounds.max, tensor_of(b, &partial), tensor_of(b, residual),
               tensor_of(b, layer->result), 0);
    return b->fault;
}

const fxq_converter_def xnnpack_layers[] = {
    CONVERTER("fused_conv", check_layer, convert_layer),
    CONVERTER("fused_linear", check_layer, convert_layer),
    CONVERTER("qconv", check_int8_layer, convert_layer),
    CONVERTER("qlinear", check_int8_layer, convert_layer),
    {0},
};
