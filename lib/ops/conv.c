/* Convolution and pooling. */
#include "ops/window.h"

#include <math.h>

int64_t weights_per_output(const fxq_tensor *weight) {
    return shape_product(weight, 1, weight->rank);
}

bool infer_conv_with(const op_call *c, int weight, int bias) {
    const layer_attrs *a = c->attrs;
    const fxq_tensor *w = c->in[weight];
    int axis = channel_axis(a, c->in[0]->rank);
    if (w->rank != c->in[0]->rank)
        return REFUSE(c, "`weight` must have as many axes as `x`");
    if (a->groups < 1 || (dim_is_constant(w->shape[0]) && w->shape[0] % a->groups))
        return REFUSE(c, "`groups` must divide the number of filters");
    if (!dims_may_equal(c->in[0]->shape[axis], dim_mul(c->dims, w->shape[1], a->groups)))
        return REFUSE(c, "`x` does not have the channels that `weight` and `groups` call for");
    if (!infer_window(c, w->shape + 2, w->rank - 2))
        return false;
    c->out->shape[axis] = w->shape[0];
    return check_vector(c, bias, w->shape[0]);
}

static bool infer_conv(const op_call *c) {
    return infer_conv_with(c, 1, 2);
}

static void eval_conv(const op_call *c) {
    window w = window_of(c, c->in[1]);
    int64_t inputs = c->in[1]->shape[1];
    int64_t filters_per_group = w.out_channels / ((const layer_attrs *)c->attrs)->groups;
    int64_t channel_step = w.channels_last ? 1 : w.in_pixels;
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        int64_t first_input = p.channel / filters_per_group * inputs;
        const float *filter = (const float *)c->in[1]->data + p.channel * inputs * w.taps;
        double sum = c->in[2] ? element_real(c->in[2], p.channel) : 0;
        EACH_TAP(t, &w, p.pixel) {
            if (t.pixel < 0)
                continue;
            const float *x =
                (const float *)c->in[0]->data + window_input(&w, p.image, first_input, t.pixel);
            for (int64_t k = 0; k < inputs; k++)
                sum += (double)x[k * channel_step] * filter[k * w.taps + t.index];
        }
        ((float *)c->out->data)[i] = (float)sum;
    }
}

static int64_t conv_macs(const op_call *c) {
    return weights_per_output(c->in[1]);
}

const fxq_op op_conv = {
    .name = "conv",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}, {"weight", T_F32}, {"bias", T_F32, .optional = true}),
    ATTRS(layer_attrs, CONV_FIELDS),
    .infer = infer_conv,
    .eval = eval_conv,
    .macs_per_element = conv_macs,
};

bool infer_pool(const op_call *c) {
    const int_list *kernel = &((const layer_attrs *)c->attrs)->kernel;
    return infer_window(c, kernel->at, kernel->count);
}

static void eval_pool(const op_call *c) {
    window w = window_of(c, NULL);
    bool average = c->op == &op_avg_pool;
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        double total = average ? 0 : -INFINITY;
        EACH_TAP(t, &w, p.pixel) {
            if (t.pixel < 0)
                continue;
            double value = element_real(c->in[0], window_input(&w, p.image, p.channel, t.pixel));
            total = average ? total + value : value > total ? value : total;
        }
        element_set_real(c->out, i,
                         average ? total / (double)window_divisor(&w, c->attrs, p.pixel) : total);
    }
}

const fxq_op op_max_pool = {
    .name = "max_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32 | T_U8 | T_S8, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
};

const fxq_op op_avg_pool = {
    .name = "avg_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}),
    ATTRS(layer_attrs, AVG_POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
};
