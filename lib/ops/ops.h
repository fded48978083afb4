/* The portable float and integer ops. docs/ops.md says what each computes. */
#ifndef FXQ_OPS_OPS_H
#define FXQ_OPS_OPS_H

#include "base/walk.h"
#include "ir/op/op.h"

/* elementwise.c */

typedef struct activation_attrs {
    float min, max, alpha, beta;
} activation_attrs;

typedef struct cast_attrs {
    int dtype;
} cast_attrs;

/* clang-format off */
#define ELEMENTWISE_OPS(X)                                                                         \
    X(abs) X(neg) X(relu) X(clamp) X(leaky_relu) X(sigmoid) X(hardsigmoid) X(hardswish) X(silu)    \
    X(tanh) X(erf) X(gelu) X(gelu_tanh) X(exp) X(log) X(sqrt) X(reciprocal) X(floor) X(ceil)       \
    X(sin) X(cos) X(isnan) X(not) X(add) X(sub) X(mul) X(div) X(pow) X(minimum) X(maximum)         \
    X(equal) X(less) X(less_equal) X(and) X(or) X(where) X(cast) X(mod) X(fmod)               \
    X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh) X(atan2) X(expm1)    \
    X(log1p) X(round) X(sign) X(softplus) X(mish) X(elu) X(bitwise_and) X(bitwise_or)              \
    X(bitwise_xor) X(shift_left) X(shift_right) X(bitcast) X(erfc)
/* clang-format on */

/* movement.c */

typedef struct shape_attrs {
    int_list shape;
} shape_attrs;

typedef struct transpose_attrs {
    int_list perm;
} transpose_attrs;

typedef struct axis_attrs {
    int64_t axis;
} axis_attrs;

typedef struct slice_attrs {
    int64_t axis;
    fxq_dim start, count, step;
} slice_attrs;

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

typedef struct pad_attrs {
    int64_t axis;
    fxq_dim before, after;
    int mode;
    float value;
} pad_attrs;

/* The input's stride along each axis of a transpose's result. */
strides transposed_strides(const op_call *c);
strides sliced_strides(const op_call *c, int64_t *start);

#define MOVEMENT_OPS(X) X(reshape) X(transpose) X(expand) X(slice) X(concat) X(pad)

/* index.c */

typedef struct dims_attrs {
    int_list values;
    int scalar;
    int64_t columns; /* if not 0, the values are the rows of a matrix */
    int dtype;
} dims_attrs;

typedef struct iota_attrs {
    fxq_dim count;
} iota_attrs;

typedef struct gather_attrs {
    int64_t axis;
    int nonnegative; /* a negative index is an error, and does not count from the end */
} gather_attrs;

typedef struct gather_nd_attrs {
    int64_t batch_axes;
} gather_nd_attrs;

typedef struct scatter_attrs {
    int64_t axis;
    int nonnegative;
    int reduce;
} scatter_attrs;

#define INDEX_OPS(X) \
    X(dims) X(iota) X(gather) X(gather_elements) X(gather_nd) X(scatter_elements) X(scatter_nd)

/* reduce.c, order.c and normalize.c */

/* The runs of elements along one axis of a dense tensor. */
typedef struct axis_lines {
    int64_t count, length, stride;
} axis_lines;

static inline axis_lines lines_along(const fxq_tensor *t, int64_t axis) {
    int64_t stride = shape_product(t, (int)axis + 1, t->rank);
    return (axis_lines){shape_product(t, 0, (int)axis) * stride, t->shape[axis], stride};
}

static inline int64_t line_start(axis_lines lines, int64_t index) {
    return index / lines.stride * lines.stride * lines.length + index % lines.stride;
}

typedef struct reduce_attrs {
    int_list axes;
} reduce_attrs;

typedef struct cumsum_attrs {
    int64_t axis;
    int exclusive, reverse;
} cumsum_attrs;

typedef struct order_attrs {
    int64_t axis;
    fxq_dim count;
    int smallest, last;
} order_attrs;

typedef struct norm_attrs {
    float eps;
    fxq_dim groups; /* of group_norm */
} norm_attrs;

typedef struct channel_affine {
    double scale, shift;
} channel_affine;

/* What batch_norm with these arguments does to one channel. */
channel_affine batch_norm_affine(const fxq_tensor *const *in, const norm_attrs *attrs,
                                 int64_t channel);

/* clang-format off */
#define REDUCE_OPS(X)                                                                              \
    X(sum) X(mean) X(prod) X(amax) X(amin) X(cumsum) X(cumprod) X(argmax) X(argmin) X(topk)        \
    X(softmax) X(layer_norm) X(rms_norm) X(group_norm) X(batch_norm)
/* clang-format on */

/* matmul.c, conv.c and recurrent.c */

/* The leading axes of a matmul argument or result. */
static inline fxq_tensor batch_axes(const fxq_tensor *t) {
    fxq_tensor batch = *t;
    batch.rank -= 2;
    return batch;
}

/* A walk over the result's matrices, which follows those of the two arguments. */
walk matmul_batches(const op_call *c);
/* Which matrix of each argument the result's matrix `index` is the product of. */
void matmul_operands(const walk *batches, int64_t index, int64_t matrices[2]);

/* Convolutions, pools and their fused and int8 forms each list the members that they use. */
typedef struct layer_attrs {
    int_list kernel, stride, dilation, pad_before, pad_after; /* empty for all 1 or all 0 */
    int64_t groups;
    int channels_last, ceil_mode, count_padding;
    float min, max;     /* the fused activation */
    int64_t qmin, qmax; /* of a quantized result */
    int function;       /* that an int8 layer ends with: an index into function_names, or 0 */
    float alpha, beta;  /* of that function */
} layer_attrs;

/* clang-format off */
#define LAYER_OPS(X)                                                                               \
    X(matmul) X(linear) X(attention) X(conv) X(conv_transpose) X(max_pool) X(argmax_pool)          \
    X(avg_pool) X(rnn) X(gru) X(lstm) X(det)
/* clang-format on */

/* resize.c, sample.c and fourier.c */

#define SIGNAL_OPS(X) X(resize) X(resize_nearest) X(grid_sample) X(roi_align) X(dft)

#define DECLARE_OP(name) extern const fxq_op op_##name;
ELEMENTWISE_OPS(DECLARE_OP)
MOVEMENT_OPS(DECLARE_OP)
INDEX_OPS(DECLARE_OP)
REDUCE_OPS(DECLARE_OP)
LAYER_OPS(DECLARE_OP)
SIGNAL_OPS(DECLARE_OP)

/* Widens `shape` so that `other` broadcasts to it. */
bool broadcast_shape(const op_call *c, fxq_tensor *shape, const fxq_tensor *other);
bool infer_like_input(const op_call *c);
/* What an elementwise op gives for one pair of elements. */
double formula_real(const fxq_op *op, double x, double y, const activation_attrs *attrs);
int64_t formula_integer(const fxq_op *op, fxq_dtype dtype, int64_t x, int64_t y);
void eval_view(const op_call *c);
/* A size for a message, as in "12" or "4*tokens". A long formula is cut short. */
typedef struct size_text {
    char chars[96];
} size_text;
size_text size_as_text(const op_call *c, fxq_dim size);
/* False only when the tensor is known to have another shape. */
bool has_sizes(const op_call *c, const fxq_tensor *t, const fxq_dim *sizes, int rank);
/* Checks that an optional argument is a vector of that length. */
bool check_vector(const op_call *c, int index, fxq_dim length);

/* The result types of linear and conv, with the arguments at the given places. */
bool infer_linear_with(const op_call *c, int weight, int bias);
bool infer_conv_with(const op_call *c, int weight, int bias);
/* The `axes` of layers that have their channels last, and of those that have layer_attrs. */
layer_axes row_layer_axes(const fxq_op *op, const void *attrs, int rank);
layer_axes window_layer_axes(const fxq_op *op, const void *attrs, int rank);
int64_t weights_per_output(const fxq_tensor *weight);
int64_t macs_of_row(const op_call *c);

#endif
