#include "ops/qaffine.h"

#include <math.h>

bool qaffine_attrs_are_sound(const qaffine_attrs *a) {
    return a->scale > 0 && isfinite(a->scale) && isfinite(1 / a->scale) && a->zero_point >= 0 &&
           a->zero_point <= UINT8_MAX && a->qmin >= 0 && a->qmin <= a->qmax && a->qmax <= UINT8_MAX;
}

static bool infer_qaffine(const op_call *c) {
    if (c->count <= QAFFINE_FIRST_PART)
        return REFUSE(c, "expected factors, shifts and at least one part");
    const axis_attrs last = {c->in[QAFFINE_FIRST_PART]->rank - 1};
    op_call join = *c;
    join.in += QAFFINE_FIRST_PART;
    join.count -= QAFFINE_FIRST_PART;
    join.attrs = &last;
    if (!op_concat.infer(&join))
        return false;
    c->out->dtype = FXQ_U8;
    for (int i = 0; i < QAFFINE_FIRST_PART; i++)
        if (!has_sizes(c, c->in[i], &c->out->shape[last.axis], 1))
            return REFUSE(c, "the factors and the shifts must be vectors as long as the last axis");
    return qaffine_attrs_are_sound(c->attrs) ||
           REFUSE(c, "`scale` must be positive, and `zero_point`, `qmin` and `qmax` suit u8");
}

static void eval_qaffine(const op_call *c) {
    const qaffine_attrs *a = c->attrs;
    const int64_t rows = shape_product(c->out, 0, c->out->rank - 1);
    uint8_t *y = c->out->data;
    for (int64_t row = 0; row < rows; row++) {
        const float *factor = c->in[QAFFINE_FACTORS]->data;
        const float *shift = c->in[QAFFINE_SHIFTS]->data;
        for (int i = QAFFINE_FIRST_PART; i < c->count; i++) {
            for (int64_t k = 0, length = last_dim(c->in[i]); k < length; k++) {
                float value =
                    ((const float *)c->in[i]->data)[row * length + k] * *factor++ + *shift++;
                if (isnan(value))
                    report_lost_nan(c);
                *y++ = (uint8_t)quantize_value(value, (qparams){a->scale, (int32_t)a->zero_point},
                                               (code_range){a->qmin, a->qmax});
            }
        }
    }
}

const fxq_op op_qaffine = {
    .name = "qaffine",
    PARAMS({"x", T_F32, 1}),
    ATTRS(qaffine_attrs, FIELD(FLOAT, qaffine_attrs, scale, 1),
          FIELD(INT, qaffine_attrs, zero_point, 0), FIELD(INT, qaffine_attrs, qmin, 0),
          FIELD(INT, qaffine_attrs, qmax, UINT8_MAX)),
    .traits = OP_VARIADIC,
    .infer = infer_qaffine,
    .eval = eval_qaffine,
};
