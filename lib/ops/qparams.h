/* Scales, zero points and codes. Every float operation is binary32 and rounded on its own, in the
 * order written, so that the results are PyTorch's to the bit. */
#ifndef FXQ_OPS_QPARAMS_H
#define FXQ_OPS_QPARAMS_H

#include <fxq/tensor.h>
#include <math.h>
#include <stdbool.h>

#define DEFAULT_EPS 0x1p-23

/* Code q stands for (q - zero_point) * scale. */
typedef struct qparams {
    float scale;
    int32_t zero_point;
} qparams;

typedef struct code_range {
    int64_t qmin, qmax;
} code_range;

typedef struct value_range {
    float min, max; /* min > max if there were no values */
} value_range;

#define EMPTY_RANGE ((value_range){INFINITY, -INFINITY})

static inline value_range range_union(value_range a, value_range b) {
    return (value_range){b.min < a.min ? b.min : a.min, b.max > a.max ? b.max : a.max};
}

/* Also turns -0 into 0, so that no extreme depends on the order of the values. */
static inline float finite_or_nan(float x) {
    return x + (x - x);
}

/* Widens the range by the finite values, and returns how many were not. */
int64_t range_include(value_range *range, const float *values, int64_t count);
/* The same with a range for each value. */
int64_t ranges_include(float *restrict low, float *restrict high, const float *restrict values,
                       int64_t count);

typedef enum qparams_method {
    METHOD_AFFINE,
    METHOD_SYMMETRIC,
    METHOD_ONNX, /* DynamicQuantizeLinear's */
    METHOD_ATEN, /* that of PyTorch's dynamic linear */
} qparams_method;

/* The range is widened to hold 0. `eps` is the least scale of the first two methods. */
qparams qparams_choose(qparams_method method, value_range range, code_range codes, float eps);

/* Rounds to even, adds the zero point and clamps, without overflow. NaN gives the zero point. */
static inline int64_t code_of(float scaled, int64_t zero_point, code_range codes) {
    double code = (isnan(scaled) ? 0 : (double)nearbyintf(scaled)) + (double)zero_point;
    return code < (double)codes.qmin   ? codes.qmin
           : code > (double)codes.qmax ? codes.qmax
                                       : (int64_t)code;
}

static inline int64_t quantize_value(float x, qparams p, code_range codes) {
    return code_of(x * (1 / p.scale), p.zero_point, codes);
}

/* For 8-bit codes that include the zero point: quantize_value() less the zero point, in a form that
 * the compiler can vectorize. */
typedef struct rounding {
    float reciprocal, low, high;
} rounding;

static inline rounding rounding_of(qparams p, code_range codes) {
    return (rounding){1 / p.scale, (float)(codes.qmin - p.zero_point),
                      (float)(codes.qmax - p.zero_point)};
}

static inline float rounded_steps(float x, rounding r) {
    float steps = x * r.reciprocal;
    steps = steps == steps ? steps : 0;
    steps = steps > r.low ? steps : r.low;
    steps = steps < r.high ? steps : r.high;
    return steps + 0x1.8p23F - 0x1.8p23F;
}

static inline float dequantize_value(int64_t code, qparams p) {
    return (float)(code - p.zero_point) * p.scale;
}

#endif
