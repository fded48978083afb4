/* Observers, and the ops that convert puts in their place. */
#ifndef FXQ_OPS_QUANTIZE_H
#define FXQ_OPS_QUANTIZE_H

#include "ops/operand.h"
#include "ops/ops.h"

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
    int onnx;         /* a dynamic observer follows DynamicQuantizeLinear */
    int paired;       /* a weight's range also holds the sum of each two neighbours */
    int power_of_two; /* each scale is rounded up to one */
} observer_attrs;

static inline bool observer_is_integer(const observer_attrs *a) {
    return is_code_type(a->dtype);
}

/* For a checked observer of an integer type. For a dynamic observer with a scale for each row,
 * `axis` is -1. */
encoding observer_encoding(const observer_attrs *a);
qparams observer_qparams(const observer_attrs *a, value_range range);

/* The literals of the ops below, but for the observer. Read the encoding with the functions after
 * them. */
typedef struct quantize_attrs {
    int64_t axis, qmin, qmax;
    int dtype;
    int divide; /* by the scale, as ONNX does, rather than multiply by its reciprocal */
    int method; /* this and eps are for the ops that choose parameters */
    float eps;
} quantize_attrs;

#define QUANTIZE_OPS(X) \
    X(observer) X(quantize) X(dequantize) X(choose_qparams) X(quantize_dynamic) X(quantize_native)
QUANTIZE_OPS(DECLARE_OP)

/* The literals of a quantize or dequantize for this encoding. */
static inline quantize_attrs conversion_attrs(encoding e) {
    return (quantize_attrs){e.per == FXQ_PER_CHANNEL ? e.axis : 0, e.qmin, e.qmax, (int)e.dtype};
}

/* The codes that a quantize gives or a dequantize reads, with their parameters. All zeros for any
 * other node, or none. */
coded conversion_of(const fxq_node *n);
/* The same for a call of one of those two ops, or of quantize_native. */
coded_tensor conversion_tensors(const op_call *c);
/* From the literals of choose_qparams or quantize_dynamic. */
encoding chosen_encoding(const quantize_attrs *a);
/* What a call of choose_qparams or quantize_dynamic gives. The former has no `codes`. */
coded_tensor chosen_tensors(const op_call *c);
/* Adds a getitem for each tensor that one of those two ops, or quantize_native, gives. `tuple` may
 * be NULL after an error. */
coded take_items(fxq_graph *g, fxq_node *tuple);
/* The parameters of a value that holds codes or dequantized codes, from the op that makes it, an op
 * that reads it, or the same of the value that it selects from. All zeros if there are none. */
coded coded_value(const fxq_node *value);
/* Adds a dequantize of the codes. */
fxq_node *dequantize_coded(fxq_graph *g, coded x);

/* An embedder's observer is a copy of the built-in op, with its definition as the detail. */
static inline bool is_observer_op(const fxq_op *op) {
    return op && op->infer == op_observer.infer;
}

#endif
