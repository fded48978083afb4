/* Int8 and fused ops. Lowering makes them before a backend is chosen, so the arithmetic here is the
 * arithmetic of every backend. docs/quantization.md has the formulas. */
#ifndef FXQ_OPS_LOWERED_H
#define FXQ_OPS_LOWERED_H

#include "base/curve.h"
#include "ops/quantize.h"
#include "ops/window.h"

#define LOWERED_OPS(X) \
    X(qlinear)         \
    X(qconv) X(qadd) X(qmul) X(lookup) X(qavg_pool) X(fused_linear) X(fused_conv) X(pair_overflow)
LOWERED_OPS(DECLARE_OP)

/* The arguments of qlinear and qconv. Each zero point follows its scale. Without Q_Y_SCALE the
 * result and the residual are floats. */
enum {
    Q_X,
    Q_X_SCALE,
    Q_X_ZERO,
    Q_WEIGHT,
    Q_WEIGHT_SCALE,
    Q_WEIGHT_ZERO,
    Q_BIAS,
    Q_Y_SCALE,
    Q_Y_ZERO,
    Q_RESIDUAL,
    Q_RESIDUAL_SCALE,
    Q_RESIDUAL_ZERO,
    Q_ARGS,
};

enum { FUSED_X, FUSED_WEIGHT, FUSED_BIAS, FUSED_RESIDUAL, FUSED_ARGS };
/* Of qadd and qmul. An operand without a scale is f32. */
enum { QADD_A_SCALE = 1, QADD_B = 3, QADD_B_SCALE, QADD_Y_SCALE = 6, QADD_ARGS = 8 };
enum { QPOOL_X_SCALE = 1, QPOOL_Y_SCALE = 3 };

/* What an int8 layer may end with, named as the ops. NULL at the end. */
extern const char *const function_names[];

curve layer_curve(const layer_attrs *a);
float curve_value(curve c, float x);

/* NaN passes through. */
static inline float clamp_float(float x, float low, float high) {
    x = low > x ? low : x;
    return high < x ? high : x;
}

/* The codes that the fused activation leaves possible. */
code_range output_codes(const layer_attrs *a, qparams y);

/* A quantized result is rne(fma(bias, bias_factor, sum) * multiplier), before the residual. */
typedef struct requantizer {
    float bias, bias_factor, multiplier;
} requantizer;

/* The operands of a call of qlinear or qconv, found once for the loops over its channels. Without a
 * scale for `y`, the result and the residual are floats. */
typedef struct lowered_layer {
    const op_call *call;
    coded_tensor x, weight, residual, y;
    const fxq_tensor *bias; /* may be NULL */
} lowered_layer;

lowered_layer lowered_layer_of(const op_call *c);

/* The real number that a sum of 1 stands for, in that row of x and that output channel. */
static inline float sum_unit(const lowered_layer *l, int64_t row, int64_t channel) {
    return coded_qparams(&l->x, row).scale * coded_qparams(&l->weight, channel).scale;
}

static inline float bias_at(const lowered_layer *l, int64_t channel) {
    return l->bias ? ((const float *)l->bias->data)[channel] : 0;
}

requantizer requantizer_at(const lowered_layer *l, int64_t channel);
/* From the residual's codes, less their zero point, to steps of the result. */
float residual_ratio(const lowered_layer *l);
/* Turns the exact sum of (x - x_zero) * (w - w_zero) into element `index` of the result. */
void finish_sum(const lowered_layer *l, int64_t sum, int64_t row, int64_t channel, int64_t index);

/* From a sum of qavg_pool's codes, less their zero point, to steps of the result. */
static inline float average_ratio(qparams x, qparams y, int64_t divisor) {
    return x.scale / (y.scale * (float)divisor);
}

/* What follows reads arguments by position, and is being replaced by lowered_layer. */

requantizer requantizer_of(const op_call *c, int64_t channel);
float residual_multiplier(const op_call *c);
float average_multiplier(const op_call *c, int64_t divisor);

/* The parameters of row `index` of x, or of output channel `index` of the weight. */
static inline qparams layer_qparams(const op_call *c, int scale, int64_t index) {
    return qparams_at(c->in + scale, c->in[scale]->rank ? index : 0);
}

/* After a function, each channel may have a scale of its own. They share the zero point. */
static inline qparams result_qparams(const op_call *c, int64_t channel) {
    const float *scales = c->in[Q_Y_SCALE]->data;
    return (qparams){scales[c->in[Q_Y_SCALE]->rank ? channel : 0],
                     *(const int32_t *)c->in[Q_Y_ZERO]->data};
}

/* What a sum of 1 stands for. */
static inline float layer_unit(const op_call *c, int64_t row, int64_t channel) {
    return layer_qparams(c, Q_X_SCALE, row).scale * layer_qparams(c, Q_WEIGHT_SCALE, channel).scale;
}

static inline float layer_bias(const op_call *c, int64_t channel) {
    return c->in[Q_BIAS] ? ((const float *)c->in[Q_BIAS]->data)[channel] : 0;
}

/* Turns the exact sum of (x - x_zero) * (w - w_zero) into element `index` of the result. */
void layer_finish(const op_call *c, int64_t sum, int64_t row, int64_t channel, int64_t index);

#endif
