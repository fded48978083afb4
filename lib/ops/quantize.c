#include "ops/quantize.h"

#include "base/arith.h"

static bool check_codes(const op_call *c, int dtype, code_range codes) {
    if (!(T_CODE & 1U << dtype))
        return REFUSE(c, "`dtype` must be u8, s8 or s32");
    if (codes.qmin >= codes.qmax)
        return REFUSE(c, "the code range must hold at least two codes");
    return (codes.qmin >= dtypes[dtype].lowest && codes.qmax <= dtypes[dtype].highest) ||
           REFUSE(c, "the code range does not fit %s", dtype_names[dtype]);
}

static code_range full_codes(const observer_attrs *a) {
    return a->codes.count ? (code_range){a->codes.at[0], a->codes.at[1]}
                          : (code_range){dtypes[a->dtype].lowest, dtypes[a->dtype].highest};
}

code_range observer_codes(const observer_attrs *a) {
    code_range codes = full_codes(a);
    if (a->reduce_range && (a->codes.count || a->dtype != FXQ_S32))
        return (code_range){floor_div(codes.qmin, 2), floor_div(codes.qmax, 2)};
    return codes;
}

qparams observer_qparams(const observer_attrs *a, value_range range) {
    if (a->scale != 0)
        return (qparams){a->scale, (int32_t)a->zero_point};
    code_range codes = observer_codes(a);
    qparams p =
        qparams_choose(a->symmetric ? METHOD_SYMMETRIC : METHOD_AFFINE, range, codes, a->eps);
    if (a->symmetric)
        p.zero_point = a->dtype != FXQ_U8 ? 0
                       : a->codes.count   ? (int32_t)(codes.qmax / 2)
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
    return check_codes(c, a->dtype, full_codes(a));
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
          FLAG_FIELD(observer_attrs, onnx), FLAG_FIELD(observer_attrs, paired)),
    .traits = OP_VIEW | OP_ANY_LAYOUT | OP_KEEP,
    .infer = infer_observer,
    .eval = eval_view,
};

/* The number of leading axes that a scale of the same rank as `x` spans. */
static int spanned_axes(const fxq_tensor *scale) {
    int count = scale->rank;
    while (count > 0 && scale->shape[count - 1] == 1)
        count--;
    return count;
}

int64_t run_length(const fxq_tensor *x, const fxq_tensor *scale, int64_t axis) {
    int first = scale->rank == 0 ? 0 : scale->rank == x->rank ? spanned_axes(scale) : (int)axis + 1;
    return shape_product(x, first, x->rank);
}

static bool infer_with_params(const op_call *c, fxq_dtype result) {
    const quantize_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[QUANTIZE_X];
    const fxq_tensor *scale = c->in[QUANTIZE_SCALE];
    bool fits =
        scale->rank == 0 || scale->rank == x->rank ||
        (scale->rank == 1 && x->rank > 1 && dims_may_equal(scale->shape[0], x->shape[a->axis]));
    for (int axis = 0; scale->rank == x->rank && axis < spanned_axes(scale); axis++)
        fits = fits && dims_may_equal(scale->shape[axis], x->shape[axis]);
    if (!fits || !same_shape(scale, c->in[QUANTIZE_ZERO_POINT]))
        return REFUSE(c, "`scale` and `zero_point` must both be scalars, vectors along `axis`, or "
                         "have the leading sizes of `x` followed by ones");
    *c->out = *x;
    c->out->dtype = result;
    return check_codes(c, a->dtype, codes_of(a));
}

static bool infer_quantize(const op_call *c) {
    return infer_with_params(c, (fxq_dtype)((const quantize_attrs *)c->attrs)->dtype);
}

static bool infer_dequantize(const op_call *c) {
    return infer_with_params(c, FXQ_F32) &&
           ((int)c->in[0]->dtype == ((const quantize_attrs *)c->attrs)->dtype ||
            REFUSE(c, "`dtype` must be that of `x`"));
}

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

static void eval_with_params(const op_call *c) {
    const quantize_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[QUANTIZE_X];
    int64_t length = run_length(x, c->in[QUANTIZE_SCALE], a->axis);
    int64_t scales = tensor_count(c->in[QUANTIZE_SCALE]);
    for (int64_t run = 0, runs = tensor_count(x) / length; run < runs; run++) {
        qparams p = qparams_at(c->in + QUANTIZE_SCALE, run % scales);
        if (c->op == &op_quantize && !a->divide && a->dtype != FXQ_S32 && p.zero_point >= a->qmin &&
            p.zero_point <= a->qmax) {
            quantize_bytes((const float *)x->data + run * length, p, codes_of(a),
                           (uint8_t *)c->out->data + run * length, length);
            continue;
        }
        for (int64_t i = run * length; i < (run + 1) * length; i++) {
            if (c->op == &op_dequantize) {
                ((float *)c->out->data)[i] = dequantize_value(element_integer(x, i), p);
                continue;
            }
            float value = ((const float *)x->data)[i];
            element_set_integer(c->out, i,
                                a->divide ? code_of(value / p.scale, p.zero_point, codes_of(a))
                                          : quantize_value(value, p, codes_of(a)));
        }
    }
}

static void eval_quantize(const op_call *c) {
    report_any_nan(c, c->in[QUANTIZE_X]);
    report_any_nan(c, c->in[QUANTIZE_SCALE]);
    eval_with_params(c);
}

#define CODE_FIELDS                                                            \
    FIELD(AXIS, quantize_attrs, axis, 0), FIELD(INT, quantize_attrs, qmin, 0), \
        FIELD(INT, quantize_attrs, qmax, 255),                                 \
        WORD_FIELD(quantize_attrs, dtype, dtype_names, FXQ_U8)

const fxq_op op_quantize = {
    .name = "quantize",
    PARAMS({"x", T_F32}, {"scale", T_F32}, {"zero_point", T_S32}),
    ATTRS(quantize_attrs, CODE_FIELDS, FLAG_FIELD(quantize_attrs, divide)),
    .infer = infer_quantize,
    .eval = eval_quantize,
};

/* Folding it would turn int8 weights back into floats. */
const fxq_op op_dequantize = {
    .name = "dequantize",
    PARAMS({"x", T_CODE}, {"scale", T_F32}, {"zero_point", T_S32}),
    ATTRS(quantize_attrs, CODE_FIELDS),
    .traits = OP_CHEAP | OP_KEEP,
    .infer = infer_dequantize,
    .eval = eval_with_params,
};

static quantize_attrs with_all_codes(const quantize_attrs *a) {
    return (quantize_attrs){a->axis, dtypes[a->dtype].lowest, dtypes[a->dtype].highest, a->dtype};
}

static bool infer_native(const op_call *c) {
    quantize_attrs attrs = with_all_codes(c->attrs);
    op_call plain = *c;
    plain.attrs = &attrs;
    c->out[1] = *c->in[QUANTIZE_SCALE];
    c->out[2] = *c->in[QUANTIZE_ZERO_POINT];
    return infer_quantize(&plain);
}

static void eval_native(const op_call *c) {
    quantize_attrs attrs = with_all_codes(c->attrs);
    op_eval(
        &(op_call){&op_quantize, c->ctx, c->dims, c->count, c->in, &attrs, c->out, c->lost_nan});
    for (int i = QUANTIZE_SCALE; i <= QUANTIZE_ZERO_POINT; i++)
        tensor_convert(&c->out[i], c->in[i]);
}

/* Like a quantized tensor in PyTorch, its result carries the parameters along with the codes. */
const fxq_op op_quantize_native = {
    .name = "quantize_native",
    PARAMS({"x", T_F32}, {"scale", T_F32}, {"zero_point", T_S32}),
    ATTRS(quantize_attrs, FIELD(AXIS, quantize_attrs, axis, 0),
          WORD_FIELD(quantize_attrs, dtype, dtype_names, FXQ_U8)),
    .tuple_size = 3,
    .infer = infer_native,
    .eval = eval_native,
};

/* The tuple ends with scales and zero points, after the codes if it has them. */
static bool infer_choice(const op_call *c) {
    const quantize_attrs *a = c->attrs;
    fxq_tensor *scale = c->out + c->op->tuple_size - 2;
    c->out[0] = *c->in[0];
    c->out[0].dtype = (fxq_dtype)a->dtype;
    scale[0] = (fxq_tensor){FXQ_F32, a->axis ? c->in[0]->rank : 0};
    for (int axis = 0; axis < scale->rank; axis++)
        scale->shape[axis] = axis < a->axis ? c->in[0]->shape[axis] : 1;
    scale[1] = scale[0];
    scale[1].dtype = FXQ_S32;
    return check_codes(c, a->dtype, codes_of(a));
}

/* Each method has the rounding of the peer that it comes from. */
static int64_t dynamic_code(float x, qparams p, const quantize_attrs *a) {
    if (a->method == METHOD_ATEN && !isnan(x))
        return code_of(fmaf(x, 1 / p.scale, (float)p.zero_point), 0, codes_of(a));
    return a->method == METHOD_ONNX ? code_of(x / p.scale, p.zero_point, codes_of(a))
                                    : quantize_value(x, p, codes_of(a));
}

static void eval_choice(const op_call *c) {
    const quantize_attrs *a = c->attrs;
    const fxq_tensor *scale = c->out + c->op->tuple_size - 2;
    int64_t length = shape_product(c->in[0], (int)a->axis, c->in[0]->rank);
    for (int64_t run = 0, runs = tensor_count(scale); run < runs; run++) {
        const float *x = (const float *)c->in[0]->data + run * length;
        value_range range = EMPTY_RANGE;
        /* A range that held an infinity would make every value NaN. */
        if (range_include(&range, x, length))
            report_lost_nan(c);
        qparams p = qparams_choose((qparams_method)a->method, range, codes_of(a), a->eps);
        ((float *)scale[0].data)[run] = p.scale;
        ((int32_t *)scale[1].data)[run] = p.zero_point;
        for (int64_t i = 0; c->op == &op_quantize_dynamic && i < length; i++)
            element_set_integer(c->out, run * length + i, dynamic_code(x[i], p, a));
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
