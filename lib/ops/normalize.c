/* Softmax and the normalizations. */
#include "base/maths/exponential.h"
#include "base/maths/maths.h"
#include "base/sums.h"
#include "ops/lowered.h"

static void softmax_line(const float *x, float *y, int64_t length, int64_t stride, bool logarithm) {
    const int64_t end = length * stride;
    float peak = -INFINITY;
    for (int64_t i = 0; i < end; i += stride)
        peak = x[i] > peak ? x[i] : peak;
    ordered_sum total = {0};
    for (int64_t i = 0; i < end; i += stride) {
        float below = x[i] - peak;
        float weight = maths_exp2_quick(below * LOG2_E);
        sum_add(&total, weight);
        y[i] = logarithm ? below : weight;
    }
    const float factor = logarithm ? maths_log(sum_result(&total)) : 1 / sum_result(&total);
    for (int64_t i = 0; i < end; i += stride)
        y[i] = logarithm ? y[i] - factor : y[i] * factor;
}

static void eval_softmax(const op_call *c) {
    axis_lines lines = lines_along(c->out, ((const axis_attrs *)c->attrs)->axis);
    for (int64_t i = 0; i < lines.count; i++) {
        int64_t start = line_start(lines, i);
        softmax_line((const float *)c->in[0]->data + start, (float *)c->out->data + start,
                     lines.length, lines.stride, c->op == &op_log_softmax);
    }
}

#define SOFTMAX(id)                                           \
    const fxq_op op_##id = {                                  \
        .name = #id,                                          \
        PARAMS({"x", T_F32, 1}),                              \
        ATTRS(axis_attrs, FIELD(AXIS, axis_attrs, axis, -1)), \
        .traits = OP_ANY_LAYOUT,                              \
        .infer = infer_like_input,                            \
        .eval = eval_softmax,                                 \
    }

SOFTMAX(softmax);
SOFTMAX(log_softmax);

static bool infer_layer_norm(const op_call *c) {
    fxq_dim length = last_dim(c->in[0]);
    return check_vector(c, 1, length) && check_vector(c, 2, length) && infer_like_input(c);
}

/* The mean of x less `centre`, or of its square. */
static float mean_of(const float *x, int64_t length, float centre, bool squared) {
    ordered_sum sum = {0};
    for (int64_t i = 0; i < length; i++) {
        if (squared)
            sum_add_square(&sum, x[i] - centre);
        else
            sum_add(&sum, x[i] - centre);
    }
    return sum_result(&sum) / (float)length;
}

typedef struct moments {
    float mean, scale;
} moments;

static moments moments_of(const op_call *c, const float *x, int64_t length) {
    const bool is_long = length > SUM_PIECE;
    float mean = 0;
    if (c->op != &op_rms_norm)
        mean = mean_of(x, is_long ? FIRST_GUESS_TERMS : length, 0, false);
    if (c->op != &op_rms_norm && is_long)
        mean += mean_of(x, length, mean, false);
    return (moments){
        mean, 1 / sqrtf(mean_of(x, length, mean, true) + ((const norm_attrs *)c->attrs)->eps)};
}

/* With element `index` of the weight and of the bias. */
static float normalized(const op_call *c, float x, moments m, int64_t index) {
    float y = (x - m.mean) * m.scale;
    y = c->in[1] ? y * ((const float *)c->in[1]->data)[index] : y;
    return c->in[2] ? y + ((const float *)c->in[2]->data)[index] : y;
}

static void eval_layer_norm(const op_call *c) {
    int64_t length = last_dim(c->out);
    for (int64_t start = 0, count = tensor_count(c->out); start < count; start += length) {
        const float *x = (const float *)c->in[0]->data + start;
        float *y = (float *)c->out->data + start;
        moments m = moments_of(c, x, length);
        for (int64_t i = 0; i < length; i++)
            y[i] = normalized(c, x[i], m, i);
    }
}

#define ROW_NORM(id)                                                 \
    const fxq_op op_##id = {                                         \
        .name = #id,                                                 \
        PARAMS({"x", T_F32, 1}, {"weight", T_F32, .optional = true}, \
               {"bias", T_F32, .optional = true}),                   \
        ATTRS(norm_attrs, FIELD(FLOAT, norm_attrs, eps, 1e-5)),      \
        .infer = infer_layer_norm,                                   \
        .eval = eval_layer_norm,                                     \
    }

ROW_NORM(layer_norm);
ROW_NORM(rms_norm); /* the same without subtracting the mean */

static bool infer_group_norm(const op_call *c) {
    fxq_dim groups = ((const norm_attrs *)c->attrs)->groups;
    fxq_dim channels = c->in[0]->shape[1];
    if (dim_is_constant(groups) && (groups < 1 || (dim_is_constant(channels) && channels % groups)))
        return REFUSE(c, "`groups` must divide the number of channels");
    return check_vector(c, 1, channels) && check_vector(c, 2, channels) && infer_like_input(c);
}

static void eval_group_norm(const op_call *c) {
    int64_t channels = c->out->shape[1];
    int64_t per_group = channels / ((const norm_attrs *)c->attrs)->groups;
    int64_t pixels = shape_product(c->out, 2, c->out->rank);
    moments m = {0};
    for (int64_t plane = 0; plane < c->out->shape[0] * channels; plane++) {
        const float *x = (const float *)c->in[0]->data + plane * pixels;
        float *y = (float *)c->out->data + plane * pixels;
        m = plane % per_group ? m : moments_of(c, x, per_group * pixels);
        for (int64_t i = 0, channel = plane % channels; i < pixels; i++)
            y[i] = normalized(c, x[i], m, channel);
    }
}

const fxq_op op_group_norm = {
    .name = "group_norm",
    PARAMS({"x", T_F32, 2}, {"weight", T_F32, .optional = true}, {"bias", T_F32, .optional = true}),
    ATTRS(norm_attrs, FIELD(DIM, norm_attrs, groups, 1), FIELD(FLOAT, norm_attrs, eps, 1e-5)),
    .infer = infer_group_norm,
    .eval = eval_group_norm,
};

static bool infer_batch_norm(const op_call *c) {
    for (int i = 1; i < c->count; i++)
        if (!check_vector(c, i, c->in[0]->shape[1]))
            return false;
    return infer_like_input(c);
}

channel_affine batch_norm_affine(const fxq_tensor *const *in, const norm_attrs *attrs,
                                 int64_t channel) {
    double scale = element_real(in[1], channel) / sqrt(element_real(in[4], channel) + attrs->eps);
    return (channel_affine){scale,
                            element_real(in[2], channel) - element_real(in[3], channel) * scale};
}

static void eval_batch_norm(const op_call *c) {
    const float *x = c->in[0]->data;
    float *y = c->out->data;
    int64_t inner = shape_product(c->out, 2, c->out->rank);
    for (int64_t plane = 0, planes = shape_product(c->out, 0, 2); plane < planes; plane++) {
        channel_affine f = batch_norm_affine(c->in, c->attrs, plane % c->out->shape[1]);
        for (int64_t i = plane * inner; i < (plane + 1) * inner; i++)
            y[i] = (float)(x[i] * f.scale + f.shift);
    }
}

const fxq_op op_batch_norm = {
    .name = "batch_norm",
    PARAMS({"x", T_F32, 2}, {"weight", T_F32}, {"bias", T_F32}, {"mean", T_F32},
           {"variance", T_F32}),
    ATTRS(norm_attrs, FIELD(FLOAT, norm_attrs, eps, 1e-5)),
    .infer = infer_batch_norm,
    .eval = eval_batch_norm,
};
