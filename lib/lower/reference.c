/* The reference backend's matrix product, in plain C and in fbgemm's manner. Raw codes are
 * multiplied, and the zero points are taken off afterwards:
 *
 *     sum (x - xz)(w - wz)  =  sum x w  -  xz * column_offset  -  wz * row_offset
 *
 * where row_offset = sum x, and column_offset = sum (w - wz) is computed at compile time. The
 * weights are read as they are stored. */
#include "lower/backend.h"
#include "lower/layer_numbers.h"

typedef struct reference_channel {
    product_channel numbers;
    int64_t column_offset;
} reference_channel;

typedef struct reference_layer {
    product_epilogue epilogue;
    layer_places places;
    int64_t depth;
    bool has_nan_bias;
    reference_channel channels[];
} reference_layer;

static void pack_channels(const kernel_setup *setup) {
    const op_call *c = setup->op;
    const lowered_layer layer = lowered_layer_of(c);
    const fxq_tensor *weight = layer.weight.codes;
    uint64_t bytes =
        sizeof(reference_layer) + (uint64_t)weight->shape[0] * sizeof(reference_channel);
    reference_layer *l = kernel_packed_memory(setup, bytes);
    if (!l)
        return;
    l->epilogue = epilogue_numbers(&layer);
    l->places = layer_places_of(c);
    l->depth = weights_per_output(weight);
    for (int64_t channel = 0; channel < weight->shape[0]; channel++) {
        const int8_t *filter = (const int8_t *)weight->data + channel * l->depth;
        product_channel numbers = channel_numbers(&layer, &l->epilogue, channel);
        int64_t offset = -l->depth * numbers.zero_point;
        for (int64_t k = 0; k < l->depth; k++)
            offset += filter[k];
        l->channels[channel] = (reference_channel){numbers, offset};
        l->has_nan_bias = l->has_nan_bias || isnan(bias_at(&layer, channel));
    }
}

/* In int32, over stretches too short to overflow it. */
static int64_t dot(const uint8_t *x, const int8_t *w, int64_t depth) {
    int64_t total = 0;
    for (int64_t start = 0; start < depth; start += PRODUCT_MOST_DEPTH) {
        int32_t sum = 0;
        for (int64_t k = start, end = min64(depth, start + PRODUCT_MOST_DEPTH); k < end; k++)
            sum += x[k] * w[k];
        total += sum;
    }
    return total;
}

/* The input's parameters as the epilogue takes them. A constant scale is in the channels' scales.
 */
static qparams input_params(const kernel_call *k, int64_t row) {
    const reference_layer *l = k->packed;
    if (!l->epilogue.per_row)
        return (qparams){1, l->epilogue.input_zero};
    const float *scales = k->in[l->places.input_scale];
    const int32_t *zero_points = k->in[l->places.input_zero];
    return (qparams){scales[row * l->places.row_step], zero_points[row * l->places.row_step]};
}

/* Turns a sum into element `index` of the result, by the formulas of product_epilogue. */
static void finish(const kernel_call *k, const product_channel *c, float row_scale, float sum,
                   int64_t index) {
    const reference_layer *l = k->packed;
    const product_epilogue *e = &l->epilogue;
    const void *residual = k->in[l->places.residual];
    float y = 0;
    bool loses_nan = l->has_nan_bias;
    if (e->curve.kind != CURVE_NONE) {
        y = curve_value(e->curve, fmaf(sum, row_scale * c->scale, c->shift));
        loses_nan = isnan(y);
        y = e->kind == PRODUCT_CODES_TO_CODES ? y * c->reciprocal : y;
    } else if (e->kind == PRODUCT_CODES_TO_FLOAT) {
        y = fmaf(sum, row_scale * c->scale, c->shift);
        y = residual ? y + ((const float *)residual)[index] : y;
    } else {
        y = fmaf(c->shift, e->shift_factor, sum) * c->scale;
        if (residual)
            y = fmaf((float)(((const uint8_t *)residual)[index] - e->residual_zero),
                     e->residual_scale, y);
    }
    if (e->kind == PRODUCT_CODES_TO_FLOAT) {
        ((float *)k->out[0])[index] = clamp_float(y, e->min, e->max);
        return;
    }
    if (loses_nan)
        kernel_lost_nan(k);
    ((uint8_t *)k->out[0])[index] =
        (uint8_t)code_of(y, e->limits.zero_point, (code_range){e->limits.low, e->limits.high});
}

/* Multiplies one row by `count` channels from `first`. Their results start at `index`, `stride`
 * apart. */
static void multiply_row(const kernel_call *k, const uint8_t *x, qparams input, int64_t first,
                         int64_t count, int64_t index, int64_t stride) {
    const reference_layer *l = k->packed;
    const int8_t *weights = k->in[l->places.weight];
    int64_t row_offset = 0;
    for (int64_t i = 0; i < l->depth; i++)
        row_offset += x[i];
    for (int64_t channel = first; channel < first + count; channel++, index += stride) {
        const reference_channel *c = &l->channels[channel];
        int64_t sum = dot(x, weights + channel * l->depth, l->depth) -
                      input.zero_point * c->column_offset - c->numbers.zero_point * row_offset;
        finish(k, &c->numbers, input.scale, (float)sum, index);
    }
}

typedef struct bound_linear {
    int64_t rows, channels;
} bound_linear;

static int64_t bind_linear(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    *(bound_linear *)bound =
        (bound_linear){shape_product(c->out, 0, c->out->rank - 1), last_dim(c->out)};
    return 0;
}

static bool run_linear(const kernel_call *k) {
    const bound_linear *b = k->bound;
    int64_t depth = ((const reference_layer *)k->packed)->depth;
    for (int64_t row = 0; row < b->rows; row++)
        multiply_row(k, (const uint8_t *)k->in[0] + row * depth, input_params(k, row), 0,
                     b->channels, row * b->channels, 1);
    return true;
}

typedef struct bound_conv {
    window w;
    int64_t groups;
} bound_conv;

/* The scratch space holds one window. */
static int64_t bind_conv(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const fxq_tensor *weight = coded_operand(c, OPERAND_WEIGHT).codes;
    *(bound_conv *)bound =
        (bound_conv){window_of(c, weight), ((const layer_attrs *)c->attrs)->groups};
    return weights_per_output(weight);
}

/* In a filter's order, [input][tap]. Padding holds the zero point, so it adds nothing. */
static void gather_window(const kernel_call *k, const window *w, place corner, int64_t inputs) {
    const uint8_t *x = k->in[0];
    uint8_t *row = k->scratch;
    uint8_t zero = (uint8_t)input_params(k, 0).zero_point;
    EACH_TAP(t, w, corner.pixel) {
        for (int64_t i = 0; i < inputs; i++)
            row[i * w->taps + t.index] =
                t.pixel < 0 ? zero : x[window_input(w, corner.image, corner.channel + i, t.pixel)];
    }
}

static bool run_conv(const kernel_call *k) {
    const bound_conv b = *(const bound_conv *)k->bound;
    const window *w = &b.w;
    int64_t inputs = w->in_channels / b.groups;
    int64_t filters = w->out_channels / b.groups;
    for (int64_t row = 0; row < w->images * w->out_pixels; row++) {
        for (int64_t group = 0; group < b.groups; group++) {
            place p = {row / w->out_pixels, group * filters, row % w->out_pixels};
            gather_window(k, w, (place){p.image, group * inputs, p.pixel}, inputs);
            multiply_row(k, k->scratch, input_params(k, 0), p.channel, filters, window_output(w, p),
                         w->channels_last ? 1 : w->out_pixels);
        }
    }
    return true;
}

static const kernel linear = {sizeof(kernel), "reference-linear", sizeof(bound_linear),
                              bind_linear,    run_linear,         pack_channels};
static const kernel conv = {sizeof(kernel), "reference-conv", sizeof(bound_conv),
                            bind_conv,      run_conv,         pack_channels};

static const char *check_layer(const fxq_layer *layer) {
    return is_sound_layer(layer->root, offered_call(layer)) ? NULL : NOT_SOUND_LAYER;
}

/* For the other int8 ops, their eval is the reference. */
const fxq_converter_def reference_converters[] = {
    KERNEL_ROW("qlinear", &linear, check_layer),
    KERNEL_ROW("qconv", &conv, check_layer),
    {0},
};
