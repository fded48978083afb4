#include "ops/lowered.h"

#include "base/arith.h"

#define ACTIVATION_FIELDS \
    FIELD(FLOAT, layer_attrs, min, -INFINITY), FIELD(FLOAT, layer_attrs, max, INFINITY)
#define RESULT_FIELDS \
    ACTIVATION_FIELDS, FIELD(INT, layer_attrs, qmin, 0), FIELD(INT, layer_attrs, qmax, 255)
#define FUNCTION_FIELDS                                                                        \
    WORD_FIELD(layer_attrs, function, function_names, 0), FIELD(FLOAT, layer_attrs, alpha, 0), \
        FIELD(FLOAT, layer_attrs, beta, 0)

code_range output_codes(const layer_attrs *a, qparams y) {
    code_range all = {a->qmin, a->qmax};
    int64_t high = quantize_value(a->max, y, all);
    return (code_range){min64(quantize_value(a->min, y, all), high), high};
}

static float activate(const layer_attrs *a, float y) {
    return clamp_float(y, a->min, a->max);
}

/* For a value on its way to a code. */
static float reporting_nan(const op_call *c, float value) {
    if (isnan(value))
        report_lost_nan(c);
    return value;
}

static bool check_scalars(const op_call *c, int scale) {
    const fxq_tensor *const *p = c->in + scale;
    return (p[0] && p[1] && p[0]->rank == 0 && p[1]->rank == 0) ||
           REFUSE(c, "`%s` and its zero point must be scalars", c->op->params[scale].name);
}

static bool infer_quantized_result(const op_call *c, int scale) {
    const layer_attrs *a = c->attrs;
    c->out->dtype = FXQ_U8;
    bool per_channel =
        a->function && c->in[scale]->rank > 0 && c->in[scale + 1] && c->in[scale + 1]->rank == 0;
    return (per_channel ? check_vector(c, scale, c->in[Q_WEIGHT]->shape[0])
                        : check_scalars(c, scale)) &&
           ((a->qmin >= 0 && a->qmin <= a->qmax && a->qmax <= UINT8_MAX) ||
            REFUSE(c, "the code range does not fit u8"));
}

static bool check_like_result(const op_call *c, int index) {
    const fxq_tensor *t = c->in[index];
    bool fits = !t || (t->dtype == c->out->dtype && t->rank == c->out->rank);
    for (int axis = 0; t && fits && axis < t->rank; axis++)
        fits = dims_may_equal(t->shape[axis], c->out->shape[axis]);
    return fits || REFUSE(c, "`%s` must have the result's type", c->op->params[index].name);
}

static bool check_row_params(const op_call *c) {
    const fxq_tensor *x = c->in[Q_X];
    const fxq_tensor *scale = c->in[Q_X_SCALE];
    bool fits =
        scale->rank == x->rank && last_dim(scale) == 1 && same_shape(scale, c->in[Q_X_ZERO]);
    for (int axis = 0; fits && axis < x->rank - 1; axis++)
        fits = dims_may_equal(scale->shape[axis], x->shape[axis]);
    return fits || REFUSE(c, "`x_scale` and its zero point must be scalars or one for each row");
}

static bool check_function(const op_call *c) {
    const layer_attrs *a = c->attrs;
    if (!isfinite(a->alpha) || !isfinite(a->beta))
        return REFUSE(c, "`alpha` and `beta` must be finite");
    return !a->function || (!c->in[Q_RESIDUAL] && a->min == -INFINITY && a->max == INFINITY) ||
           REFUSE(c, "`function` excludes a residual, `min` and `max`");
}

static bool infer_layer(const op_call *c) {
    bool linear = c->op == &op_qlinear;
    if (!(linear ? infer_linear_with : infer_conv_with)(c, Q_WEIGHT, Q_BIAS))
        return false;
    fxq_dim channels = c->in[Q_WEIGHT]->shape[0];
    c->out->dtype = FXQ_F32;
    return (linear && c->in[Q_X_SCALE]->rank ? check_row_params(c) : check_scalars(c, Q_X_SCALE)) &&
           (c->in[Q_WEIGHT_SCALE]->rank ? check_vector(c, Q_WEIGHT_SCALE, channels) &&
                                              check_vector(c, Q_WEIGHT_ZERO, channels)
                                        : check_scalars(c, Q_WEIGHT_SCALE)) &&
           (!c->in[Q_Y_SCALE] ||
            (check_scalars(c, Q_X_SCALE) && infer_quantized_result(c, Q_Y_SCALE))) &&
           check_like_result(c, Q_RESIDUAL) && check_function(c) &&
           (!c->in[Q_Y_SCALE] || !c->in[Q_RESIDUAL] || check_scalars(c, Q_RESIDUAL_SCALE));
}

/* fbgemm rounds the bias term in one way for per-channel weights and in another for per-tensor. */
requantizer requantizer_of(const op_call *c, int64_t channel) {
    float unit = layer_unit(c, 0, channel);
    float multiplier = unit / layer_qparams(c, Q_Y_SCALE, 0).scale;
    if (!c->in[Q_BIAS])
        return (requantizer){0, 1, multiplier};
    return c->in[Q_WEIGHT_SCALE]->rank
               ? (requantizer){layer_bias(c, channel) / unit, 1, multiplier}
               : (requantizer){layer_bias(c, channel), 1 / unit, multiplier};
}

float residual_multiplier(const op_call *c) {
    return layer_qparams(c, Q_RESIDUAL_SCALE, 0).scale / layer_qparams(c, Q_Y_SCALE, 0).scale;
}

void layer_finish(const op_call *c, int64_t sum, int64_t row, int64_t channel, int64_t index) {
    const fxq_tensor *residual = c->in[Q_RESIDUAL];
    const layer_attrs *a = c->attrs;
    if (!c->in[Q_Y_SCALE] || a->function) {
        float real = fmaf((float)sum, layer_unit(c, row, channel), layer_bias(c, channel));
        real = a->function ? curve_value(layer_curve(a), real) : real;
        if (c->in[Q_Y_SCALE])
            ((uint8_t *)c->out->data)[index] = (uint8_t)quantize_value(
                reporting_nan(c, real), result_qparams(c, channel), (code_range){a->qmin, a->qmax});
        else
            ((float *)c->out->data)[index] =
                activate(c->attrs, residual ? real + ((const float *)residual->data)[index] : real);
        return;
    }
    /* Not `scaled`, in which extreme scales can make NaN of a true zero. */
    if (isnan(layer_unit(c, row, channel)) || isnan(layer_bias(c, channel)) ||
        isnan(result_qparams(c, channel).scale))
        report_lost_nan(c);
    requantizer r = requantizer_of(c, channel);
    qparams y = layer_qparams(c, Q_Y_SCALE, 0);
    float scaled = fmaf(r.bias, r.bias_factor, (float)sum) * r.multiplier;
    if (residual) {
        int64_t centred =
            element_integer(residual, index) - layer_qparams(c, Q_RESIDUAL_SCALE, 0).zero_point;
        scaled = fmaf((float)centred, residual_multiplier(c), scaled);
    }
    ((uint8_t *)c->out->data)[index] =
        (uint8_t)code_of(scaled, y.zero_point, output_codes(c->attrs, y));
}

/* Zero points outside their types could overflow any sum. */
static bool check_zero_points(const op_call *c) {
    for (int codes = Q_X; codes <= Q_WEIGHT; codes += Q_WEIGHT - Q_X) {
        const fxq_tensor *zero = c->in[codes + Q_X_ZERO];
        const dtype_info *limits = &dtypes[c->in[codes]->dtype];
        for (int64_t i = 0, count = tensor_count(zero); i < count; i++)
            if (element_integer(zero, i) < limits->lowest ||
                element_integer(zero, i) > limits->highest)
                return REFUSE(c, "a zero point does not fit its codes' type");
    }
    return true;
}

static void eval_qlinear(const op_call *c) {
    int64_t columns = last_dim(c->out);
    int64_t depth = last_dim(c->in[Q_X]);
    for (int64_t i = 0, count = check_zero_points(c) ? tensor_count(c->out) : 0; i < count; i++) {
        int64_t row = i / columns;
        int64_t channel = i % columns;
        const uint8_t *x = (const uint8_t *)c->in[Q_X]->data + row * depth;
        const int8_t *w = (const int8_t *)c->in[Q_WEIGHT]->data + channel * depth;
        int64_t x_zero = layer_qparams(c, Q_X_SCALE, row).zero_point;
        int64_t w_zero = layer_qparams(c, Q_WEIGHT_SCALE, channel).zero_point;
        int64_t sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += (x[k] - x_zero) * (w[k] - w_zero);
        layer_finish(c, sum, row, channel, i);
    }
}

static void eval_qconv(const op_call *c) {
    const uint8_t *x = c->in[Q_X]->data;
    window w = window_of(c, c->in[Q_WEIGHT]);
    int64_t inputs = c->in[Q_WEIGHT]->shape[1];
    int64_t filters_per_group = w.out_channels / ((const layer_attrs *)c->attrs)->groups;
    int64_t x_zero = layer_qparams(c, Q_X_SCALE, 0).zero_point;
    w.taps = inputs ? w.taps : 0; /* as in conv */
    for (int64_t i = 0, count = check_zero_points(c) ? tensor_count(c->out) : 0; i < count; i++) {
        place p = window_place(&w, i);
        int64_t first_input = p.channel / filters_per_group * inputs;
        const int8_t *filter = (const int8_t *)c->in[Q_WEIGHT]->data + p.channel * inputs * w.taps;
        int64_t w_zero = layer_qparams(c, Q_WEIGHT_SCALE, p.channel).zero_point;
        int64_t sum = 0;
        EACH_TAP(t, &w, p.pixel) {
            for (int64_t k = 0; t.pixel >= 0 && k < inputs; k++)
                sum += (x[window_input(&w, p.image, first_input + k, t.pixel)] - x_zero) *
                       (filter[k * w.taps + t.index] - w_zero);
        }
        layer_finish(c, sum, 0, p.channel, i);
    }
}

static int64_t layer_macs(const op_call *c) {
    return weights_per_output(c->in[c->count == Q_ARGS ? Q_WEIGHT : FUSED_WEIGHT]);
}

#define QUANTIZED(name, type, rank)               \
    {name, type, rank}, {name "_scale", T_F32}, { \
        name "_zero_point", T_S32                 \
    }
#define OPTIONAL_PARAMS(name)                       \
    {name "_scale", T_F32, .optional = true}, {     \
        name "_zero_point", T_S32, .optional = true \
    }
#define LAYER_PARAMS(rank)                                           \
    PARAMS(QUANTIZED("x", T_U8, rank), QUANTIZED("weight", T_S8, 0), \
           {"bias", T_F32, .optional = true}, OPTIONAL_PARAMS("y"),  \
           {"residual", T_U8 | T_F32, .optional = true}, OPTIONAL_PARAMS("residual"))

const fxq_op op_qlinear = {
    .name = "qlinear",
    LAYER_PARAMS(1),
    ATTRS(layer_attrs, RESULT_FIELDS, FUNCTION_FIELDS),
    .infer = infer_layer,
    .eval = eval_qlinear,
    .macs_per_element = layer_macs,
};

const fxq_op op_qconv = {
    .name = "qconv",
    .traits = OP_WINDOWED,
    LAYER_PARAMS(3),
    ATTRS(layer_attrs, CONV_FIELDS, RESULT_FIELDS, FUNCTION_FIELDS),
    .infer = infer_layer,
    .eval = eval_qconv,
    .macs_per_element = layer_macs,
};

static bool check_operand(const op_call *c, int index) {
    if (c->in[index]->dtype == FXQ_U8)
        return check_scalars(c, index + 1);
    return (!c->in[index + 1] && !c->in[index + 2]) ||
           REFUSE(c, "`%s` is f32, so it takes no scale", c->op->params[index].name);
}

static bool infer_arithmetic(const op_call *c) {
    return broadcast_shape(c, c->out, c->in[0]) && broadcast_shape(c, c->out, c->in[QADD_B]) &&
           check_operand(c, 0) && check_operand(c, QADD_B) &&
           infer_quantized_result(c, QADD_Y_SCALE);
}

static float operand_at(const fxq_tensor *const *operand, int64_t index) {
    return operand[1] ? dequantize_value(((const uint8_t *)operand[0]->data)[index],
                                         qparams_at(operand + 1, 0))
                      : ((const float *)operand[0]->data)[index];
}

static void eval_arithmetic(const op_call *c) {
    qparams y = qparams_at(c->in + QADD_Y_SCALE, 0);
    code_range codes = output_codes(c->attrs, y);
    uint8_t *to = c->out->data;
    walk w = walk_broadcast(c->out, (const fxq_tensor *[]){c->in[0], c->in[QADD_B]}, 2);
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k++) {
            float a = operand_at(c->in, at[0] + k * w.step[0]);
            float b = operand_at(c->in + QADD_B, at[1] + k * w.step[1]);
            *to++ = (uint8_t)quantize_value(reporting_nan(c, c->op == &op_qadd ? a + b : a * b), y,
                                            codes);
        }
    }
}

#define ARITHMETIC(id)                                                             \
    const fxq_op op_##id = {                                                       \
        .name = #id,                                                               \
        PARAMS({"a", T_U8 | T_F32}, OPTIONAL_PARAMS("a"), {"b", T_U8 | T_F32},     \
               OPTIONAL_PARAMS("b"), {"y_scale", T_F32}, {"y_zero_point", T_S32}), \
        ATTRS(layer_attrs, RESULT_FIELDS),                                         \
        .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT,                                  \
        .infer = infer_arithmetic,                                                 \
        .eval = eval_arithmetic,                                                   \
    }

ARITHMETIC(qadd);
ARITHMETIC(qmul);

static bool infer_lookup(const op_call *c) {
    return check_vector(c, 1, UINT8_MAX + 1) && infer_like_input(c);
}

static void eval_lookup(const op_call *c) {
    const uint8_t *x = c->in[0]->data;
    const uint8_t *table = c->in[1]->data;
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++)
        ((uint8_t *)c->out->data)[i] = table[x[i]];
}

const fxq_op op_lookup = {
    .name = "lookup",
    PARAMS({"x", T_U8}, {"table", T_U8}),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_lookup,
    .eval = eval_lookup,
};

static bool infer_qavg_pool(const op_call *c) {
    return infer_pool(c) && check_scalars(c, QPOOL_X_SCALE) &&
           infer_quantized_result(c, QPOOL_Y_SCALE);
}

float average_multiplier(const op_call *c, int64_t divisor) {
    return qparams_at(c->in + QPOOL_X_SCALE, 0).scale /
           (qparams_at(c->in + QPOOL_Y_SCALE, 0).scale * (float)divisor);
}

static void eval_qavg_pool(const op_call *c) {
    const uint8_t *x = c->in[0]->data;
    window w = window_of(c, NULL);
    int64_t x_zero = qparams_at(c->in + QPOOL_X_SCALE, 0).zero_point;
    qparams y = qparams_at(c->in + QPOOL_Y_SCALE, 0);
    code_range codes = output_codes(c->attrs, y);
    if (isnan(average_multiplier(c, 1)))
        report_lost_nan(c);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        int64_t sum = 0;
        EACH_TAP(t, &w, p.pixel) {
            sum += t.pixel < 0 ? 0 : x[window_input(&w, p.image, p.channel, t.pixel)] - x_zero;
        }
        float scaled = (float)sum * average_multiplier(c, window_divisor(&w, c->attrs, p.pixel));
        ((uint8_t *)c->out->data)[i] = (uint8_t)code_of(scaled, y.zero_point, codes);
    }
}

const fxq_op op_qavg_pool = {
    .name = "qavg_pool",
    .traits = OP_WINDOWED,
    PARAMS(QUANTIZED("x", T_U8, 3), {"y_scale", T_F32}, {"y_zero_point", T_S32}),
    ATTRS(layer_attrs, AVG_POOL_FIELDS, RESULT_FIELDS),
    .infer = infer_qavg_pool,
    .eval = eval_qavg_pool,
    .steps_per_element = pool_taps,
};

static bool infer_fused(const op_call *c) {
    return ((const fxq_op *)c->op->detail)->infer(c) && check_like_result(c, FUSED_RESIDUAL);
}

static void eval_fused(const op_call *c) {
    const fxq_tensor *residual = c->in[FUSED_RESIDUAL];
    float *y = c->out->data;
    ((const fxq_op *)c->op->detail)->eval(c);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++)
        y[i] = activate(c->attrs, residual ? y[i] + ((const float *)residual->data)[i] : y[i]);
}

#define FUSED(base, rank, own_traits, ...)                                                 \
    const fxq_op op_fused_##base = {                                                       \
        .name = "fused_" #base,                                                            \
        PARAMS({"x", T_F32, (rank)}, {"weight", T_F32}, {"bias", T_F32, .optional = true}, \
               {"residual", T_F32, .optional = true}),                                     \
        ATTRS(layer_attrs, __VA_ARGS__),                                                   \
        .traits = (own_traits),                                                            \
        .infer = infer_fused,                                                              \
        .eval = eval_fused,                                                                \
        .macs_per_element = layer_macs,                                                    \
        .detail = &op_##base,                                                              \
    }

FUSED(linear, 1, 0, ACTIVATION_FIELDS);
FUSED(conv, 3, OP_WINDOWED, CONV_FIELDS, ACTIVATION_FIELDS);
