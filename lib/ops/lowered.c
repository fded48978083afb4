#include "ops/lowered.h"

#include "base/arith.h"

#define T_BYTES (T_U8 | T_S8)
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

/* Gives back a value that is about to be quantized, and reports NaN, which has no code. */
static float reporting_nan(const op_call *c, float value) {
    if (isnan(value))
        report_lost_nan(c);
    return value;
}

lowered_layer lowered_layer_of(const op_call *c) {
    return (lowered_layer){c,
                           coded_operand(c, OPERAND_INPUT),
                           coded_operand(c, OPERAND_WEIGHT),
                           coded_operand(c, OPERAND_RESIDUAL),
                           coded_operand(c, OPERAND_RESULT),
                           coded_operand(c, OPERAND_BIAS).codes};
}

/* What the names of the operand's scale and zero point start with. */
static const char *operand_name(const op_call *c, int operand) {
    return operand == OPERAND_RESULT ? "y" : c->op->params[operand_position(c->op, operand)].name;
}

static bool check_per_tensor(const op_call *c, int operand) {
    coded_tensor t = coded_operand(c, operand);
    return (t.scale && t.zero_point && t.scale->rank == 0 && t.zero_point->rank == 0) ||
           REFUSE(c, "`%s_scale` and its zero point must be scalars", operand_name(c, operand));
}

static bool check_per_channel(const op_call *c, const fxq_tensor *t, const char *name) {
    fxq_dim channels = coded_operand(c, OPERAND_WEIGHT).codes->shape[0];
    return (t->rank == 1 && dims_may_equal(c->dims, t->shape[0], channels)) ||
           REFUSE(c, "`%s` must be a vector with one element for each channel", name);
}

/* The activations of one call are all u8 or all s8. With none to read, the range tells which. */
static fxq_dtype result_type(const op_call *c) {
    for (int operand = 0; operand < (c->op->traits & OP_ELEMENTWISE ? 2 : 1); operand++)
        if (coded_operand(c, operand).codes->dtype != FXQ_F32)
            return coded_operand(c, operand).codes->dtype;
    return ((const layer_attrs *)c->attrs)->qmin < 0 ? FXQ_S8 : FXQ_U8;
}

/* With this bit changed in each, s8 codes read as u8 ones that are higher by as much. */
static int sign_bit(const fxq_tensor *codes) {
    return codes->dtype == FXQ_S8 ? 0x80 : 0;
}

/* After a function, each channel of the result may have its own scale. They share a zero point. */
static bool infer_quantized_result(const op_call *c) {
    const layer_attrs *a = c->attrs;
    c->out->dtype = result_type(c);
    const dtype_info *type = &dtypes[c->out->dtype];
    coded_tensor y = coded_operand(c, OPERAND_RESULT);
    bool per_channel = a->function && y.scale->rank > 0 && y.zero_point && y.zero_point->rank == 0;
    return (per_channel ? check_per_channel(c, y.scale, "y_scale")
                        : check_per_tensor(c, OPERAND_RESULT)) &&
           ((a->qmin >= type->lowest && a->qmin <= a->qmax && a->qmax <= type->highest) ||
            REFUSE(c, "the code range does not fit %s", dtype_names[c->out->dtype]));
}

static bool check_residual(const op_call *c) {
    const fxq_tensor *t = coded_operand(c, OPERAND_RESIDUAL).codes;
    bool fits = !t || (t->dtype == c->out->dtype && t->rank == c->out->rank);
    for (int axis = 0; t && fits && axis < t->rank; axis++)
        fits = dims_may_equal(c->dims, t->shape[axis], c->out->shape[axis]);
    return fits || REFUSE(c, "`residual` must have the result's type");
}

static bool check_per_row(const op_call *c, const coded_tensor *x) {
    bool fits = x->scale->rank == x->codes->rank && last_dim(x->scale) == 1 &&
                same_shape(x->scale, x->zero_point);
    for (int axis = 0; fits && axis < x->codes->rank - 1; axis++)
        fits = dims_may_equal(c->dims, x->scale->shape[axis], x->codes->shape[axis]);
    return fits || REFUSE(c, "`x_scale` and its zero point must be scalars or one for each row");
}

static bool check_weight(const op_call *c, const coded_tensor *weight) {
    if (weight->encoding.per == FXQ_PER_TENSOR)
        return check_per_tensor(c, OPERAND_WEIGHT);
    return check_per_channel(c, weight->scale, "weight_scale") &&
           check_per_channel(c, weight->zero_point, "weight_zero_point");
}

static bool check_function(const op_call *c, bool has_residual) {
    const layer_attrs *a = c->attrs;
    if (!isfinite(a->alpha) || !isfinite(a->beta))
        return REFUSE(c, "`alpha` and `beta` must be finite");
    return !a->function || (!has_residual && a->min == -INFINITY && a->max == INFINITY) ||
           REFUSE(c, "`function` excludes a residual, `min` and `max`");
}

static bool infer_layer(const op_call *c) {
    bool linear = c->op == &op_qlinear;
    if (!(linear ? infer_linear_with : infer_conv_with)(c, operand_position(c->op, OPERAND_WEIGHT),
                                                        operand_position(c->op, OPERAND_BIAS)))
        return false;
    c->out->dtype = FXQ_F32;
    lowered_layer l = lowered_layer_of(c);
    return (linear && l.x.encoding.per != FXQ_PER_TENSOR ? check_per_row(c, &l.x)
                                                         : check_per_tensor(c, OPERAND_INPUT)) &&
           check_weight(c, &l.weight) &&
           (!l.y.scale || (check_per_tensor(c, OPERAND_INPUT) && infer_quantized_result(c))) &&
           check_residual(c) && check_function(c, l.residual.codes) &&
           (!l.y.scale || !l.residual.codes || check_per_tensor(c, OPERAND_RESIDUAL));
}

/* fbgemm rounds the bias term in one way for per-channel weights and in another for per-tensor. */
requantizer requantizer_at(const lowered_layer *l, int64_t channel) {
    float unit = sum_unit(l, 0, channel);
    float multiplier = unit / coded_qparams(&l->y, 0).scale;
    if (!l->bias)
        return (requantizer){0, 1, multiplier};
    return l->weight.encoding.per == FXQ_PER_TENSOR
               ? (requantizer){bias_at(l, channel), 1 / unit, multiplier}
               : (requantizer){bias_at(l, channel) / unit, 1, multiplier};
}

float residual_ratio(const lowered_layer *l) {
    return coded_qparams(&l->residual, 0).scale / coded_qparams(&l->y, 0).scale;
}

/* For a result that is floats, or that goes through a function: the sum becomes a real number. */
static void finish_as_real(const lowered_layer *l, int64_t sum, int64_t row, int64_t channel,
                           int64_t index) {
    const layer_attrs *a = l->call->attrs;
    const fxq_tensor *residual = l->residual.codes;
    float real = fmaf((float)sum, sum_unit(l, row, channel), bias_at(l, channel));
    real = a->function ? curve_value(layer_curve(a), real) : real;
    if (l->y.scale)
        ((uint8_t *)l->y.codes->data)[index] =
            (uint8_t)quantize_value(reporting_nan(l->call, real), coded_qparams(&l->y, channel),
                                    code_range_of(l->y.encoding));
    else
        ((float *)l->y.codes->data)[index] =
            activate(a, residual ? real + ((const float *)residual->data)[index] : real);
}

void finish_sum(const lowered_layer *l, int64_t sum, int64_t row, int64_t channel, int64_t index) {
    const layer_attrs *a = l->call->attrs;
    if (!l->y.scale || a->function) {
        finish_as_real(l, sum, row, channel, index);
        return;
    }
    qparams y = coded_qparams(&l->y, 0);
    /* The parameters are tested rather than `scaled`: with extreme scales, that can be NaN (zero
     * times infinity) where the true result is zero. */
    if (isnan(sum_unit(l, row, channel)) || isnan(bias_at(l, channel)) || isnan(y.scale))
        report_lost_nan(l->call);
    requantizer r = requantizer_at(l, channel);
    float scaled = fmaf(r.bias, r.bias_factor, (float)sum) * r.multiplier;
    if (l->residual.codes) {
        int64_t centred =
            element_integer(l->residual.codes, index) - coded_qparams(&l->residual, 0).zero_point;
        scaled = fmaf((float)centred, residual_ratio(l), scaled);
    }
    ((uint8_t *)l->y.codes->data)[index] =
        (uint8_t)code_of(scaled, y.zero_point, output_codes(a, y));
}

/* A zero point outside its codes' type could overflow the sums. */
static bool check_zero_points(const op_call *c, const coded_tensor *t) {
    const dtype_info *limits = &dtypes[t->encoding.dtype];
    for (int64_t i = 0, count = tensor_count(t->zero_point); i < count; i++)
        if (element_integer(t->zero_point, i) < limits->lowest ||
            element_integer(t->zero_point, i) > limits->highest)
            return REFUSE(c, "a zero point does not fit its codes' type");
    return true;
}

static void eval_qlinear(const op_call *c) {
    lowered_layer l = lowered_layer_of(c);
    if (!check_zero_points(c, &l.x) || !check_zero_points(c, &l.weight))
        return;
    int64_t columns = last_dim(c->out);
    int64_t depth = last_dim(l.x.codes);
    const int sign = sign_bit(l.x.codes);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        int64_t row = i / columns;
        int64_t channel = i % columns;
        const uint8_t *x = (const uint8_t *)l.x.codes->data + row * depth;
        const int8_t *w = (const int8_t *)l.weight.codes->data + channel * depth;
        int64_t x_zero = coded_qparams(&l.x, row).zero_point + sign;
        int64_t w_zero = coded_qparams(&l.weight, channel).zero_point;
        int64_t sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += ((x[k] ^ sign) - x_zero) * (w[k] - w_zero);
        finish_sum(&l, sum, row, channel, i);
    }
}

static void eval_qconv(const op_call *c) {
    lowered_layer l = lowered_layer_of(c);
    if (!check_zero_points(c, &l.x) || !check_zero_points(c, &l.weight))
        return;
    const uint8_t *x = l.x.codes->data;
    window w = window_of(c, l.weight.codes);
    int64_t inputs = l.weight.codes->shape[1];
    int64_t filters_per_group = w.out_channels / ((const layer_attrs *)c->attrs)->groups;
    const int sign = sign_bit(l.x.codes);
    int64_t x_zero = coded_qparams(&l.x, 0).zero_point + sign;
    w.taps = inputs ? w.taps : 0; /* with no input channels, visiting the taps is wasted time */
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        int64_t first_input = p.channel / filters_per_group * inputs;
        const int8_t *filter = (const int8_t *)l.weight.codes->data + p.channel * inputs * w.taps;
        int64_t w_zero = coded_qparams(&l.weight, p.channel).zero_point;
        int64_t sum = 0;
        EACH_TAP(t, &w, p.pixel) {
            for (int64_t k = 0; t.pixel >= 0 && k < inputs; k++)
                sum += ((x[window_input(&w, p.image, first_input + k, t.pixel)] ^ sign) - x_zero) *
                       (filter[k * w.taps + t.index] - w_zero);
        }
        finish_sum(&l, sum, 0, p.channel, i);
    }
}

/* Adds what each input pixel gives to the sums of one output channel in one image. */
static void spread_codes(const lowered_layer *l, const window *w, place p, int64_t *sums) {
    window back = window_mirrored(*w);
    const uint8_t *x = l->x.codes->data;
    int64_t inputs = l->weight.codes->shape[1];
    int64_t filters_per_group = w->out_channels / ((const layer_attrs *)l->call->attrs)->groups;
    int64_t first_input = p.channel / filters_per_group * inputs;
    const int sign = sign_bit(l->x.codes);
    int64_t x_zero = coded_qparams(&l->x, 0).zero_point + sign;
    int64_t w_zero = coded_qparams(&l->weight, p.channel).zero_point;
    for (int64_t pixel = 0; inputs && pixel < w->in_pixels; pixel++) {
        const int8_t *filter = (const int8_t *)l->weight.codes->data + p.channel * inputs * w->taps;
        EACH_TAP(t, &back, pixel) {
            for (int64_t k = 0; t.pixel >= 0 && k < inputs; k++)
                sums[t.pixel] +=
                    ((x[window_input(w, p.image, first_input + k, pixel)] ^ sign) - x_zero) *
                    (filter[k * w->taps + t.index] - w_zero);
        }
    }
}

static void eval_qconv_transpose(const op_call *c) {
    lowered_layer l = lowered_layer_of(c);
    if (!check_zero_points(c, &l.x) || !check_zero_points(c, &l.weight))
        return;
    window w = window_of(c, l.weight.codes);
    int64_t *sums = work_memory(c->ctx, w.out_pixels, sizeof *sums);
    for (int64_t plane = 0; sums && plane < w.images * w.out_channels; plane++) {
        place p = {plane / w.out_channels, plane % w.out_channels};
        memset(sums, 0, (size_t)w.out_pixels * sizeof *sums);
        spread_codes(&l, &w, p, sums);
        for (p.pixel = 0; p.pixel < w.out_pixels; p.pixel++)
            finish_sum(&l, sums[p.pixel], 0, p.channel, window_output(&w, p));
    }
}

static int64_t layer_macs(const op_call *c) {
    return weights_per_output(coded_operand(c, OPERAND_WEIGHT).codes);
}

/* For qlinear, whose channels are on the last axis, and for the ops with one scale. */
static encoding describe_result(const void *attrs, const fxq_tensor *codes) {
    const layer_attrs *a = attrs;
    encoding e = encoding_of_range(codes->dtype, (code_range){a->qmin, a->qmax});
    e.axis = codes->rank - 1;
    return e;
}

static encoding describe_conv_result(const void *attrs, const fxq_tensor *codes) {
    encoding e = describe_result(attrs, codes);
    e.axis = channel_axis(attrs, codes->rank);
    return e;
}

#define QUANTIZED(name, type, rank) \
    {name, type, rank}, SCALE_PARAMS(PARAM_SCALE, name "_", .optional = false)
#define OPTIONAL_SCALE(name) SCALE_PARAMS(PARAM_SCALE, name "_", .optional = true)
#define RESULT_SCALE SCALE_PARAMS(PARAM_RESULT_SCALE, "y_", .describe = describe_result)
#define LAYER_PARAMS(rank, describe_y)                                                         \
    PARAMS(QUANTIZED("x", T_BYTES, rank), QUANTIZED("weight", T_S8, 0),                        \
           {"bias", T_F32, .optional = true},                                                  \
           SCALE_PARAMS(PARAM_RESULT_SCALE, "y_", .optional = true, .describe = (describe_y)), \
           {"residual", T_BYTES | T_F32, .optional = true}, OPTIONAL_SCALE("residual"))

#define INT8_LAYER(own_axes)                                                             \
    (&(const layer_def){OPERAND_INPUT, OPERAND_WEIGHT, OPERAND_BIAS, .axes = (own_axes), \
                        .is_lowered = true})

const fxq_op op_qlinear = {
    .name = "qlinear",
    LAYER_PARAMS(1, describe_result),
    ATTRS(layer_attrs, RESULT_FIELDS, FUNCTION_FIELDS),
    .infer = infer_layer,
    .eval = eval_qlinear,
    .layer = INT8_LAYER(row_layer_axes),
    .macs_per_element = layer_macs,
};

const fxq_op op_qconv = {
    .name = "qconv",
    .traits = OP_WINDOWED,
    LAYER_PARAMS(3, describe_conv_result),
    ATTRS(layer_attrs, CONV_FIELDS, RESULT_FIELDS, FUNCTION_FIELDS),
    .infer = infer_layer,
    .eval = eval_qconv,
    .layer = INT8_LAYER(window_layer_axes),
    .macs_per_element = layer_macs,
};

/* Unlike conv_transpose, it has the filters first in its weight, as qconv has. It takes no
 * residual.
 */
const fxq_op op_qconv_transpose = {
    .name = "qconv_transpose",
    .traits = OP_WINDOWED,
    PARAMS(
        QUANTIZED("x", T_BYTES, 3), QUANTIZED("weight", T_S8, 0), {"bias", T_F32, .optional = true},
        SCALE_PARAMS(PARAM_RESULT_SCALE, "y_", .optional = true, .describe = describe_conv_result)),
    ATTRS(layer_attrs, CONV_FIELDS, RESULT_FIELDS, FUNCTION_FIELDS),
    .infer = infer_layer,
    .eval = eval_qconv_transpose,
    .layer = INT8_LAYER(window_layer_axes),
    .macs_per_element = conv_transpose_macs,
};

static bool check_term(const op_call *c, int operand) {
    coded_tensor t = coded_operand(c, operand);
    if (t.encoding.dtype != FXQ_F32)
        return check_per_tensor(c, operand);
    return (!t.scale && !t.zero_point) ||
           REFUSE(c, "`%s` is f32, so it takes no scale", operand_name(c, operand));
}

static bool infer_arithmetic(const op_call *c) {
    return broadcast_shape(c, c->out, coded_operand(c, 0).codes) &&
           broadcast_shape(c, c->out, coded_operand(c, 1).codes) && check_term(c, 0) &&
           check_term(c, 1) && infer_quantized_result(c) &&
           (!coded_operand(c, 1).scale || coded_operand(c, 1).codes->dtype == c->out->dtype ||
            REFUSE(c, "`a` and `b` must be codes of the same type"));
}

static float real_at(const coded_tensor *t, int64_t index) {
    return t->scale ? dequantize_value(element_integer(t->codes, index), coded_qparams(t, 0))
                    : ((const float *)t->codes->data)[index];
}

static void eval_arithmetic(const op_call *c) {
    coded_tensor terms[] = {coded_operand(c, 0), coded_operand(c, 1)};
    coded_tensor result = coded_operand(c, OPERAND_RESULT);
    qparams y = coded_qparams(&result, 0);
    code_range codes = output_codes(c->attrs, y);
    uint8_t *to = c->out->data;
    walk w = walk_broadcast(c->out, (const fxq_tensor *[]){terms[0].codes, terms[1].codes}, 2);
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        for (int64_t k = 0; k < w.length; k++) {
            float a = real_at(&terms[0], at[0] + k * w.step[0]);
            float b = real_at(&terms[1], at[1] + k * w.step[1]);
            *to++ = (uint8_t)quantize_value(reporting_nan(c, c->op == &op_qadd ? a + b : a * b), y,
                                            codes);
        }
    }
}

#define ARITHMETIC(id)                                                              \
    const fxq_op op_##id = {                                                        \
        .name = #id,                                                                \
        PARAMS({"a", T_BYTES | T_F32}, OPTIONAL_SCALE("a"), {"b", T_BYTES | T_F32}, \
               OPTIONAL_SCALE("b"), RESULT_SCALE),                                  \
        ATTRS(layer_attrs, RESULT_FIELDS),                                          \
        .traits = OP_ELEMENTWISE | OP_ANY_LAYOUT,                                   \
        .infer = infer_arithmetic,                                                  \
        .eval = eval_arithmetic,                                                    \
    }

ARITHMETIC(qadd);
ARITHMETIC(qmul);

static bool infer_lookup(const op_call *c) {
    return check_vector(c, 1, UINT8_MAX + 1) && infer_like_input(c) &&
           (c->in[1]->dtype == c->out->dtype || REFUSE(c, "`table` must have the type of `x`"));
}

static void eval_lookup(const op_call *c) {
    const uint8_t *x = c->in[0]->data;
    const uint8_t *table = c->in[1]->data;
    const int sign = sign_bit(c->in[0]);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++)
        ((uint8_t *)c->out->data)[i] = table[x[i] ^ sign];
}

const fxq_op op_lookup = {
    .name = "lookup",
    PARAMS({"x", T_BYTES}, {"table", T_BYTES}),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_lookup,
    .eval = eval_lookup,
};

static bool infer_qavg_pool(const op_call *c) {
    return infer_pool(c) && check_per_tensor(c, OPERAND_INPUT) && infer_quantized_result(c);
}

static void eval_qavg_pool(const op_call *c) {
    const uint8_t *x = c->in[0]->data;
    window w = window_of(c, NULL);
    qparams from = operand_qparams(c, OPERAND_INPUT);
    qparams y = operand_qparams(c, OPERAND_RESULT);
    const int sign = sign_bit(c->in[0]);
    int64_t x_zero = from.zero_point + sign;
    code_range codes = output_codes(c->attrs, y);
    if (isnan(average_ratio(from, y, 1)))
        report_lost_nan(c);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        int64_t sum = 0;
        EACH_TAP(t, &w, p.pixel) {
            sum += t.pixel < 0 ? 0
                               : (x[window_input(&w, p.image, p.channel, t.pixel)] ^ sign) - x_zero;
        }
        float scaled = (float)sum * average_ratio(from, y, window_divisor(&w, c->attrs, p.pixel));
        ((uint8_t *)c->out->data)[i] = (uint8_t)code_of(scaled, y.zero_point, codes);
    }
}

const fxq_op op_qavg_pool = {
    .name = "qavg_pool",
    .traits = OP_WINDOWED,
    PARAMS(QUANTIZED("x", T_BYTES, 3), RESULT_SCALE),
    ATTRS(layer_attrs, AVG_POOL_FIELDS, RESULT_FIELDS),
    .infer = infer_qavg_pool,
    .eval = eval_qavg_pool,
    .steps_per_element = pool_taps,
};

static bool infer_fused(const op_call *c) {
    return ((const fxq_op *)c->op->detail)->infer(c) && check_residual(c);
}

static void eval_fused(const op_call *c) {
    const fxq_tensor *residual = coded_operand(c, OPERAND_RESIDUAL).codes;
    float *y = c->out->data;
    ((const fxq_op *)c->op->detail)->eval(c);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++)
        y[i] = activate(c->attrs, residual ? y[i] + ((const float *)residual->data)[i] : y[i]);
}

#define FUSED(base, rank, own_traits, own_axes, ...)                                       \
    const fxq_op op_fused_##base = {                                                       \
        .name = "fused_" #base,                                                            \
        PARAMS({"x", T_F32, (rank)}, {"weight", T_F32}, {"bias", T_F32, .optional = true}, \
               {"residual", T_F32, .optional = true}),                                     \
        ATTRS(layer_attrs, __VA_ARGS__),                                                   \
        .traits = (own_traits),                                                            \
        .infer = infer_fused,                                                              \
        .eval = eval_fused,                                                                \
        .macs_per_element = layer_macs,                                                    \
        .layer = &(const layer_def){OPERAND_INPUT, OPERAND_WEIGHT, OPERAND_BIAS,           \
                                    .axes = (own_axes), .is_lowered = true},               \
        .detail = &op_##base,                                                              \
    }

FUSED(linear, 1, 0, row_layer_axes, ACTIVATION_FIELDS);
FUSED(conv, 3, OP_WINDOWED, window_layer_axes, CONV_FIELDS, ACTIVATION_FIELDS);
