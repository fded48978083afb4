/* Int8 and fused ops. Lowering makes them before a backend is chosen, so the arithmetic here is the
 * arithmetic of every backend. docs/quantization.md has the formulas. */
#ifndef FXQ_OPS_LOWERED_H
#define FXQ_OPS_LOWERED_H

#include "base/curve.h"
#include "ops/quantize.h"
#include "ops/window.h"

/* clang-format off */
#define LOWERED_OPS(X)                                                                             \
    X(qlinear) X(qconv) X(qconv_transpose) X(qadd) X(qmul) X(lookup) X(qavg_pool) X(fused_linear)  \
    X(fused_conv) X(pair_overflow) X(expression) X(slice_axes) X(pad_axes) X(gather_broadcast)     \
    X(scatter_broadcast) X(qaffine) X(log_softmax) X(qrnn) X(qgru) X(qlstm)
/* clang-format on */
LOWERED_OPS(DECLARE_OP)

/* The activations that an int8 layer may end with, by the names of their ops. NULL at the end. */
extern const char *const function_names[];

curve layer_curve(const layer_attrs *a);
float curve_value(curve c, float x);

/* NaN passes through. */
static inline float clamp_float(float x, float low, float high) {
    /* Without the first test, Clang 14 raises -0 to a constant 0, on WebAssembly. */
    x = x == low ? x : low > x ? low : x;
    return high < x ? high : x;
}

/* The result's code range, narrowed by the bounds of a fused relu or clamp. */
code_range output_codes(const layer_attrs *a, qparams y);

/* Requantization: a sum becomes fma(bias, bias_factor, sum) * multiplier steps of the result. The
 * residual is added to that, and then it is rounded to even. */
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

#endif
