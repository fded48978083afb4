/* Scales, zero points and codes. Every float operation is binary32 and rounded on its own, in the
 * order written, so that the results are PyTorch's to the bit. */
#ifndef FXQ_OPS_QPARAMS_H
#define FXQ_OPS_QPARAMS_H

#include <fxq/tensor.h>
#include <math.h>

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

/* Widens the range by the finite values, and returns how many were not. */
int64_t range_include(value_range *range, const float *values, int64_t count);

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

static inline float dequantize_value(int64_t code, qparams p) {
    return (float)(code - p.zero_point) * p.scale;
}

#endif
