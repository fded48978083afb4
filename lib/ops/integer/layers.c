/* Integer layers: constant s8 weights, an integer bias, and a multiplier for each channel. */
#include "ops/integer/family.h"

#include <stdlib.h>

static bool infer_layer(const op_call *c) {
    if (!(c->op == &op_int_linear ? infer_linear_with : infer_conv_with)(c, INT_WEIGHT, INT_BIAS))
        return false;
    for (int i = INT_MULTIPLIERS; i <= INT_WEIGHT_ZEROS; i++)
        if (!check_vector(c, i, c->in[INT_WEIGHT]->shape[0]))
            return false;
    return check_zero_point(c, "x_zero", c->in[0]->dtype, integer_attrs_of(c)->x_zero) &&
           infer_sink(c);
}

window window_of_layer(const op_call *c) {
    if (c->op != &op_int_linear)
        return window_of(c, c->in[INT_WEIGHT]);
    window w = {.images = shape_product(c->out, 0, c->out->rank - 1),
                .in_channels = last_dim(c->in[0]),
                .out_channels = last_dim(c->out),
                .in_pixels = 1,
                .out_pixels = 1,
                .taps = 1,
                .channels_last = true};
    for (int i = 0; i < SPATIAL_AXES; i++)
        w.in[i] = w.out[i] = w.kernel[i] = w.stride[i] = w.dilation[i] = 1;
    return w;
}

int64_t largest_products(const int8_t *filter, int64_t depth, int64_t weight_zero, int64_t reach) {
    int64_t total = 0;
    for (int64_t k = 0; k < depth; k++)
        total += abs(filter[k] - (int)weight_zero);
    return total * reach;
}

static int64_t weight_zero_at(const op_call *c, int64_t channel) {
    return c->in[INT_WEIGHT_ZEROS] ? element_integer(c->in[INT_WEIGHT_ZEROS], channel) : 0;
}

const char *integer_layer_fault(const op_call *c) {
    const fxq_tensor *weight = c->in[INT_WEIGHT];
    const int64_t depth = weights_per_output(weight);
    const int64_t reach = reach_of(c->in[0]->dtype, integer_attrs_of(c)->x_zero);
    const int64_t most = min64(dtypes[c->in[INT_BIAS]->dtype].highest, MOST_PRODUCT);
    for (int64_t channel = 0; channel < weight->shape[0]; channel++) {
        const int64_t products = largest_products((const int8_t *)weight->data + channel * depth,
                                                  depth, weight_zero_at(c, channel), reach);
        const int64_t bias = element_integer(c->in[INT_BIAS], channel);
        if (products > most || bias > most - products || bias < products - most)
            return "a sum could overflow the type of `bias`";
        if (!can_requantize(products + llabs(bias),
                            element_integer(c->in[INT_MULTIPLIERS], channel),
                            element_integer(c->in[INT_SHIFTS], channel)))
            return "a multiplier or a shift is out of range, or a sum times it could pass 2^62";
    }
    return NULL;
}

/* The input pixel that a tap of a transposed convolution takes to that of the result, or -1. */
static int64_t spreading_pixel(const window *w, int64_t out_pixel, const tap *t) {
    int64_t pixel = 0;
    for (int64_t axis = SPATIAL_AXES - 1, step = 1; axis >= 0; step *= w->in[axis--]) {
        int64_t at = out_pixel % w->out[axis] + w->before[axis] - t->k[axis] * w->dilation[axis];
        if (at < 0 || at % w->stride[axis] || at / w->stride[axis] >= w->in[axis])
            return -1;
        pixel += at / w->stride[axis] * step;
        out_pixel /= w->out[axis];
    }
    return pixel;
}

static void eval_layer(const op_call *c) {
    const char *fault = integer_layer_fault(c);
    if (fault) {
        error_set(c->ctx, FXQ_ERROR_INVALID, "%s", fault);
        return;
    }
    window w = window_of_layer(c);
    const code_source x = source_of_codes(c->in[0], integer_attrs_of(c)->x_zero);
    const code_sink y = sink_of_call(c);
    const int64_t inputs = c->in[INT_WEIGHT]->shape[1];
    const int64_t filters = w.out_channels / (inputs ? w.in_channels / inputs : 1);
    w.taps = inputs ? w.taps : 0;
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        const place p = window_place(&w, i);
        const int8_t *filter =
            (const int8_t *)c->in[INT_WEIGHT]->data + p.channel * inputs * w.taps;
        const int64_t first_input = p.channel / filters * inputs;
        const int64_t weight_zero = weight_zero_at(c, p.channel);
        int64_t sum = element_integer(c->in[INT_BIAS], p.channel);
        EACH_TAP(t, &w, p.pixel) {
            const int64_t pixel =
                c->op == &op_int_conv_transpose ? spreading_pixel(&w, p.pixel, &t) : t.pixel;
            for (int64_t k = 0; pixel >= 0 && k < inputs; k++)
                sum +=
                    steps_at(c->in[0]->data, x, window_input(&w, p.image, first_input + k, pixel)) *
                    (filter[k * w.taps + t.index] - weight_zero);
        }
        const fixed_ratio r = {(int32_t)element_integer(c->in[INT_MULTIPLIERS], p.channel),
                               (int32_t)element_integer(c->in[INT_SHIFTS], p.channel)};
        store_steps(c->out->data, &y, i, requantize(sum, r, y.rounding));
    }
}

static int64_t layer_macs(const op_call *c) {
    return weights_per_output(c->in[INT_WEIGHT]);
}

#define LAYER(id, rank, macs)                                                                   \
    .name = #id,                                                                                \
    PARAMS({"x", T_NARROW_CODES, (rank)}, {"weight", T_S8}, {"bias", T_INDEX},                  \
           {"multipliers", T_S32}, {"shifts", T_S8}, {"weight_zeros", T_S8, .optional = true}), \
    .infer = infer_layer, .eval = eval_layer, .macs_per_element = (macs)
#define LAYER_FIELDS(at) INPUT_FIELD(at), ROUNDING_FIELD(at), SINK_FIELDS(at)

const fxq_op op_int_linear = {
    LAYER(int_linear, 1, layer_macs),
    ATTRS(integer_attrs, LAYER_FIELDS(0)),
};

const fxq_op op_int_conv = {
    LAYER(int_conv, 3, layer_macs),
    ATTRS(integer_window_attrs, CONV_FIELDS, LAYER_FIELDS(AFTER_WINDOW)),
    .traits = OP_WINDOWED,
};

/* Its weight has the filters first, as that of int_conv has. */
const fxq_op op_int_conv_transpose = {
    LAYER(int_conv_transpose, 3, conv_transpose_macs),
    ATTRS(integer_window_attrs, CONV_FIELDS, LAYER_FIELDS(AFTER_WINDOW)),
    .traits = OP_WINDOWED,
};
