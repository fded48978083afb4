#include "ops/quantize.h"

#include "base/arith.h"

#include <float.h>

/* Before `reduce_range` halves them. */
static code_range full_codes(const observer_attrs *a) {
    return a->codes.count ? (code_range){a->codes.at[0], a->codes.at[1]}
                          : (code_range){dtypes[a->dtype].lowest, dtypes[a->dtype].highest};
}

static code_range observer_codes(const observer_attrs *a) {
    code_range codes = full_codes(a);
    if (a->reduce_range && (a->codes.count || a->dtype != FXQ_S32))
        return (code_range){floor_div(codes.qmin, 2), floor_div(codes.qmax, 2)};
    return codes;
}

encoding observer_encoding(const observer_attrs *a) {
    encoding e = encoding_of_range(a->dtype, observer_codes(a));
    if (a->per_channel) {
        e.per = a->dynamic ? FXQ_PER_ROW : FXQ_PER_CHANNEL;
        e.axis = a->dynamic ? -1 : (int)a->axis;
    }
    return e;
}

/* The least power of two that is no smaller, as far as a float can hold one. */
static float power_of_two_from(float scale) {
    int exponent = 0;
    return frexpf(scale, &exponent) > 0.5F ? ldexpf(1, (int)min64(exponent, FLT_MAX_EXP - 1))
                                           : scale;
}

qparams observer_qparams(const observer_attrs *a, value_range range) {
    if (a->scale != 0)
        return (qparams){a->scale, (int32_t)a->zero_point};
    code_range codes = observer_codes(a);
    qparams p =
        qparams_choose(a->symmetric ? METHOD_SYMMETRIC : METHOD_AFFINE, range, codes, a->eps);
    if (a->power_of_two) {
        p.scale = power_of_two_from(p.scale);
        if (!a->symmetric)
            p.zero_point = (int32_t)code_of(-fminf(range.min, 0) / p.scale, codes.qmin, codes);
    }
    if (a->symmetric)
        p.zero_point = dtypes[a->dtype].lowest < 0 ? 0
                       : a->codes.count            ? (int32_t)(codes.qmax / 2)
                                                   : p.zero_point;
    return p;
}

static bool infer_observer(const op_call *c) {
    const observer_attrs *a = c->attrs;
    *c->out = *c->in[0];
    if (a->per_channel && c->out->rank == 0)
        return REFUSE(c, "a scalar has no channels");
    if (a->dynamic && a->dtype != FXQ_U8 && a->dtype != FXQ_S8 && a->dtype != FXQ_F16)
        return REFUSE(c, "a dynamic observer's `dtype` must be u8, s8 or f16");
    if (a->dynamic && a->power_of_two)
        return REFUSE(c, "a dynamic observer's scales cannot be powers of two");
    if (!(a->percentile > 50 && a->percentile <= 100))
        return REFUSE(c, "`percentile` must be above 50 and at most 100");
    if (!(a->averaging_constant >= 0 && a->averaging_constant <= 1))
        return REFUSE(c, "`averaging_constant` must be from 0 to 1");
    if (!(a->scale >= 0 && isfinite(a->scale) && a->eps >= 0 && isfinite(a->eps)))
        return REFUSE(c, "`scale` and `eps` must be finite and not negative");
    if (!observer_is_integer(a))
        return true;
    if (a->codes.count != 0 && a->codes.count != 2)
        return REFUSE(c, "`codes` must be [qmin, qmax]");
    if (a->dtype == FXQ_U8 && a->symmetric && a->reduce_range)
        return REFUSE(c, "u8 cannot be both `symmetric` and `reduce_range`");
    if (full_codes(a).qmin > 0 || full_codes(a).qmax < 0)
        return REFUSE(c, "the code range must hold 0");
    if (a->zero_point < full_codes(a).qmin || a->zero_point > full_codes(a).qmax)
        return REFUSE(c, "`zero_point` must be one of the codes");
    return check_encoding(c, encoding_of_range(a->dtype, full_codes(a)));
}

static const char *const range_methods[] = {
    "minmax", "moving_average", "percentile", "entropy", "mse", NULL,
};

const fxq_op op_observer = {
    .name = "observer",
    PARAMS({"x", T_F32}),
    ATTRS(observer_attrs, WORD_FIELD(observer_attrs, dtype, dtype_names, FXQ_U8),
          FIELD(INTS, observer_attrs, codes, 0), FLAG_FIELD(observer_attrs, reduce_range),
          FLAG_FIELD(observer_attrs, symmetric), FLAG_FIELD(observer_attrs, dynamic),
          FLAG_FIELD(observer_attrs, per_channel), FIELD(AXIS, observer_attrs, axis, 0),
          FIELD(FLOAT, observer_attrs, eps, DEFAULT_EPS), FIELD(FLOAT, observer_attrs, scale, 0),
          FIELD(INT, observer_attrs, zero_point, 0), FIELD(INT, observer_attrs, group, 0),
          WORD_FIELD(observer_attrs, method, range_methods, RANGE_MINMAX),
          FIELD(FLOAT, observer_attrs, percentile, DEFAULT_PERCENTILE),
          FIELD(FLOAT, observer_attrs, averaging_constant, DEFAULT_AVERAGING_CONSTANT),
          FLAG_FIELD(observer_attrs, onnx), FLAG_FIELD(observer_attrs, paired),
          FLAG_FIELD(observer_attrs, power_of_two)),
    .traits = OP_VIEW | OP_ANY_LAYOUT | OP_KEEP,
    .infer = infer_observer,
    .eval = eval_view,
};

static encoding described_by_literals(const void *attrs, const fxq_tensor *codes) {
    const quantize_attrs *a = attrs;
    encoding e = encoding_of_range(a->dtype, (code_range){a->qmin, a->qmax});
    e.axis = codes->rank ? (int)a->axis : 0;
    return e;
}

/* quantize_native has no literals for a range: it uses every code of its type. */
static encoding described_as_native(const void *attrs, const fxq_tensor *codes) {
    const quantize_attrs *a = attrs;
    encoding e = encoding_of_type(a->dtype);
    e.axis = codes->rank ? (int)a->axis : 0;
    return e;
}

coded conversion_of(const fxq_node *n) {
    return is_call(n, &op_quantize)     ? coded_arg(n, OPERAND_RESULT)
           : is_call(n, &op_dequantize) ? coded_arg(n, OPERAND_INPUT)
                                        : (coded){0};
}

coded_tensor conversion_tensors(const op_call *c) {
    return coded_operand(c, c->op == &op_dequantize ? OPERAND_INPUT : OPERAND_RESULT);
}

fxq_node *dequantize_coded(fxq_graph *g, coded x) {
    quantize_attrs a = conversion_attrs(x.encoding);
    return call_coded(g, &op_dequantize, &a, &x, 1, NULL);
}

static bool infer_conversion(const op_call *c, fxq_dtype result) {
    *c->out = *c->in[0];
    c->out->dtype = result;
    coded_tensor q = conversion_tensors(c);
    if (!scales_fit(c, q.encoding, q.codes, q.scale) || !same_shape(q.scale, q.zero_point))
        return REFUSE(c, "`scale` and `zero_point` must both be scalars, vectors along `axis`, or "
                         "have the leading sizes of `x` followed by ones");
    return check_encoding(c, q.encoding);
}

static bool infer_quantize(const op_call *c) {
    return infer_conversion(c, (fxq_dtype)((const quantize_attrs *)c->attrs)->dtype);
}

static bool infer_dequantize(const op_call *c) {
    return infer_conversion(c, FXQ_F32) &&
           ((int)c->in[0]->dtype == ((const quantize_attrs *)c->attrs)->dtype ||
            REFUSE(c, "`dtype` must be that of `x`"));
}

/* The common case of quantizing, in a form that the compiler vectorizes. */
static void quantize_bytes(const float *x, qparams p, code_range codes, uint8_t *y, int64_t count) {
    rounding r = rounding_of(p, codes);
    for (int64_t i = 0; i < count; i++)
        y[i] = (uint8_t)((int32_t)rounded_steps(x[i], r) + p.zero_point);
}

static void report_any_nan(const op_call *c, const fxq_tensor *t) {
    const float *x = t->data;
    int found = 0;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        found |= x[i] != x[i];
    if (found)
        report_lost_nan(c);
}

static void eval_quantize(const op_call *c) {
    bool divide = ((const quantize_attrs *)c->attrs)->divide;
    const float *x = c->in[0]->data;
    coded_tensor y = conversion_tensors(c);
    code_range codes = code_range_of(y.encoding);
    int64_t length = scale_run_length(y.encoding, y.codes);
    int64_t scales = tensor_count(y.scale);
    report_any_nan(c, c->in[0]);
    report_any_nan(c, y.scale);
    for (int64_t run = 0, runs = tensor_count(y.codes) / length; run < runs; run++) {
        qparams p = coded_qparams(&y, run % scales);
        if (!divide && has_byte_codes(y.encoding) && p.zero_point >= codes.qmin &&
            p.zero_point <= codes.qmax) {
            quantize_bytes(x + run * length, p, codes, (uint8_t *)y.codes->data + run * length,
                           length);
            continue;
        }
        for (int64_t i = run * length; i < (run + 1) * length; i++)
            element_set_integer(y.codes, i,
                                divide ? code_of(x[i] / p.scale, p.zero_point, codes)
                                       : quantize_value(x[i], p, codes));
    }
}

static void eval_dequantize(const op_call *c) {
    coded_tensor x = conversion_tensors(c);
    float *y = c->out->data;
    int64_t length = scale_run_length(x.encoding, x.codes);
    int64_t scales = tensor_count(x.scale);
    for (int64_t run = 0, runs = tensor_count(x.codes) / length; run < runs; run++) {
        qparams p = coded_qparams(&x, run % scales);
        for (int64_t i = run * length; i < (run + 1) * length; i++)
            y[i] = dequantize_value(element_integer(x.codes, i), p);
    }
}

#define CODE_FIELDS                                                            \
    FIELD(AXIS, quantize_attrs, axis, 0), FIELD(INT, quantize_attrs, qmin, 0), \
        FIELD(INT, quantize_attrs, qmax, 255),                                 \
        WORD_FIELD(quantize_attrs, dtype, dtype_names, FXQ_U8)

const fxq_op op_quantize = {
    .name = "quantize",
    PARAMS({"x", T_F32}, SCALE_PARAMS(PARAM_RESULT_SCALE, "", .describe = described_by_literals)),
    ATTRS(quantize_attrs, CODE_FIELDS, FLAG_FIELD(quantize_attrs, divide)),
    .infer = infer_quantize,
    .eval = eval_quantize,
};

/* OP_KEEP, since folding a dequantize would turn int8 weights back into floats. */
const fxq_op op_dequantize = {
    .name = "dequantize",
    PARAMS({"x", T_CODE}, SCALE_PARAMS(PARAM_SCALE, "", .describe = described_by_literals)),
    ATTRS(quantize_attrs, CODE_FIELDS),
    .traits = OP_CHEAP | OP_KEEP,
    .infer = infer_dequantize,
    .eval = eval_dequantize,
};

/* The ops that give a tuple end it with the scales and the zero points. */
static fxq_tensor *scale_item(const op_call *c) {
    return c->out + c->op->tuple_size - 2;
}

static bool infer_native(const op_call *c) {
    coded_tensor given = conversion_tensors(c);
    scale_item(c)[0] = *given.scale;
    scale_item(c)[1] = *given.zero_point;
    return infer_quantize(c);
}

static void eval_native(const op_call *c) {
    coded_tensor y = conversion_tensors(c);
    if (tensor_count(y.codes) > 0)
        eval_quantize(c);
    tensor_convert(&scale_item(c)[0], y.scale);
    tensor_convert(&scale_item(c)[1], y.zero_point);
}

/* Like a quantized tensor in PyTorch, its result carries the parameters along with the codes. */
const fxq_op op_quantize_native = {
    .name = "quantize_native",
    PARAMS({"x", T_F32}, SCALE_PARAMS(PARAM_RESULT_SCALE, "", .describe = described_as_native)),
    ATTRS(quantize_attrs, FIELD(AXIS, quantize_attrs, axis, 0),
          WORD_FIELD(quantize_attrs, dtype, dtype_names, FXQ_U8)),
    .tuple_size = 3,
    .infer = infer_native,
    .eval = eval_native,
};

encoding chosen_encoding(const quantize_attrs *a) {
    encoding e = encoding_of_range(a->dtype, (code_range){a->qmin, a->qmax});
    e.per = a->axis ? FXQ_PER_ROW : FXQ_PER_TENSOR;
    e.axis = (int)a->axis;
    return e;
}

coded_tensor chosen_tensors(const op_call *c) {
    const fxq_tensor *scale = scale_item(c);
    return (coded_tensor){scale == c->out ? NULL : c->out, scale, scale + 1,
                          chosen_encoding(c->attrs)};
}

coded take_items(fxq_graph *g, fxq_node *tuple) {
    coded items = {0};
    if (!tuple)
        return items;
    int scale = tuple->op->tuple_size - 2;
    items.codes = scale ? graph_getitem(g, tuple, 0) : NULL;
    items.scale = graph_getitem(g, tuple, scale);
    items.zero_point = graph_getitem(g, tuple, scale + 1);
    items.encoding = tuple->op == &op_quantize_native ? coded_arg(tuple, OPERAND_RESULT).encoding
                                                      : chosen_encoding(tuple->attrs);
    return items;
}

static bool infer_choice(const op_call *c) {
    encoding e = chosen_encoding(c->attrs);
    fxq_tensor *scale = scale_item(c);
    c->out[0] = *c->in[0];
    c->out[0].dtype = e.dtype;
    scale[0] = (fxq_tensor){FXQ_F32, e.per == FXQ_PER_ROW ? c->in[0]->rank : 0};
    for (int axis = 0; axis < scale->rank; axis++)
        scale->shape[axis] = axis < e.axis ? c->in[0]->shape[axis] : 1;
    scale[1] = scale[0];
    scale[1].dtype = FXQ_S32;
    return check_encoding(c, e);
}

/* Each method rounds as the library that it comes from does: PyTorch's dynamic linear adds the zero
 * point before rounding, and ONNX divides by the scale. */
static int64_t dynamic_code(float x, qparams p, code_range codes, int method) {
    if (method == METHOD_ATEN && !isnan(x))
        return code_of(fmaf(x, 1 / p.scale, (float)p.zero_point), 0, codes);
    return method == METHOD_ONNX ? code_of(x / p.scale, p.zero_point, codes)
                                 : quantize_value(x, p, codes);
}

static void eval_choice(const op_call *c) {
    const quantize_attrs *a = c->attrs;
    coded_tensor y = chosen_tensors(c);
    code_range codes = code_range_of(y.encoding);
    int64_t length = scale_run_length(y.encoding, c->in[0]);
    for (int64_t run = 0, runs = tensor_count(y.scale); run < runs; run++) {
        const float *x = (const float *)c->in[0]->data + run * length;
        value_range range = EMPTY_RANGE;
        /* Values that are not finite stay out of the range, or they would make every code NaN. */
        if (range_include(&range, x, length))
            report_lost_nan(c);
        qparams p = qparams_choose((qparams_method)a->method, range, codes, a->eps);
        ((float *)y.scale->data)[run] = p.scale;
        ((int32_t *)y.zero_point->data)[run] = p.zero_point;
        for (int64_t i = 0; y.codes && i < length; i++)
            element_set_integer(y.codes, run * length + i, dynamic_code(x[i], p, codes, a->method));
    }
}

static const char *const methods[] = {"affine", "symmetric", "onnx", "aten", NULL};

#define CHOOSER(id, results)                                                               \
    const fxq_op op_##id = {                                                               \
        .name = #id,                                                                       \
        PARAMS({"x", T_F32}),                                                              \
        ATTRS(quantize_attrs, CODE_FIELDS, WORD_FIELD(quantize_attrs, method, methods, 0), \
              FIELD(FLOAT, quantize_attrs, eps, DEFAULT_EPS)),                             \
        .tuple_size = (results),                                                           \
        .infer = infer_choice,                                                             \
        .eval = eval_choice,                                                               \
    }

CHOOSER(choose_qparams, 2);
CHOOSER(quantize_dynamic, 3);
