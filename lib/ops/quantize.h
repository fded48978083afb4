/* Observers, and the ops that convert puts in their place. */
#ifndef FXQ_OPS_QUANTIZE_H
#define FXQ_OPS_QUANTIZE_H

#include "ops/ops.h"
#include "ops/qparams.h"

/* How a range is chosen from what was seen. */
typedef enum range_method {
    RANGE_MINMAX,
    RANGE_MOVING_AVERAGE,
    RANGE_PERCENTILE,
    RANGE_ENTROPY,
    RANGE_MSE,
} range_method;

#define DEFAULT_PERCENTILE 99.999F
#define DEFAULT_AVERAGING_CONSTANT 0.01F

typedef struct observer_attrs {
    int dtype;      /* f16 asks for a pair of casts, and other floats for nothing */
    int_list codes; /* a custom [qmin, qmax], or empty */
    int reduce_range, symmetric, dynamic;
    int per_channel; /* along `axis`; for a dynamic observer, each row of the last axis instead */
    int64_t axis;
    float eps;
    float scale; /* fixed parameters, if it is not 0 */
    int64_t zero_point;
    int64_t group; /* observers with the same one, other than 0, pool what they see */
    int method;
    float percentile, averaging_constant;
    int onnx;   /* a dynamic observer follows DynamicQuantizeLinear */
    int paired; /* a weight's range also holds the sum of each two neighbours */
} observer_attrs;

enum { T_CODE = T_U8 | T_S8 | T_S32 };

static inline bool observer_is_integer(const observer_attrs *a) {
    return T_CODE & 1U << a->dtype;
}

/* For a checked observer of an integer type. */
code_range observer_codes(const observer_attrs *a);
qparams observer_qparams(const observer_attrs *a, value_range range);

typedef struct quantize_attrs {
    int64_t axis, qmin, qmax;
    int dtype;
    int divide; /* by the scale, as ONNX does, rather than multiply by its reciprocal */
    int method; /* this and eps are for the ops that choose parameters */
    float eps;
} quantize_attrs;

static inline code_range codes_of(const quantize_attrs *a) {
    return (code_range){a->qmin, a->qmax};
}

enum { QUANTIZE_X, QUANTIZE_SCALE, QUANTIZE_ZERO_POINT };

/* Reads a scale argument and the zero point after it. */
static inline qparams qparams_at(const fxq_tensor *const *scale, int64_t index) {
    return (qparams){((const float *)scale[0]->data)[index],
                     ((const int32_t *)scale[1]->data)[index]};
}

/* How many consecutive elements of `x` share a scale. Run `r` has scale `r % count`. */
int64_t run_length(const fxq_tensor *x, const fxq_tensor *scale, int64_t axis);

#define QUANTIZE_OPS(X) \
    X(observer) X(quantize) X(dequantize) X(choose_qparams) X(quantize_dynamic) X(quantize_native)
QUANTIZE_OPS(DECLARE_OP)

/* An embedder's observer is a copy of the built-in op, with its definition as the detail. */
static inline bool is_observer_op(const fxq_op *op) {
    return op && op->infer == op_observer.infer;
}

#endif
