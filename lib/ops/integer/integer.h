/* Ops with no float in them, which the pass `lower-integers` makes. Zero points and multipliers are
 * literals, or integer arguments where each channel has its own. See docs/integers.md. */
#ifndef FXQ_OPS_INTEGER_INTEGER_H
#define FXQ_OPS_INTEGER_INTEGER_H

#include "base/integer/tasks.h"
#include "ops/window.h"

/* clang-format off */
#define INTEGER_OPS(X)                                                                             \
    X(int_linear) X(int_conv) X(int_conv_transpose) X(int_matmul) X(int_add) X(int_sub) X(int_mul) \
    X(int_minimum) X(int_maximum) X(int_rescale) X(int_lookup) X(int_avg_pool) X(int_max_pool)     \
    X(int_softmax) X(int_softmax16) X(int_layer_norm) X(int_argmax) X(encoded)
/* clang-format on */
INTEGER_OPS(DECLARE_OP)

enum {
    T_NARROW_CODES = T_S8 | T_U8 | 1 << FXQ_S16,
    T_INTEGER_CODES = T_NARROW_CODES | T_S32,
};

/* Indices then fit 32 bits, with room for padding. */
enum { MOST_INTEGER_ELEMENTS = 1 << 30 };

/* What most of the ops have. Each lists the members that it uses. */
typedef struct integer_attrs {
    int64_t x_zero, y_zero, qmin, qmax, multiplier, shift, extra_bits;
    int dtype, rounding;
} integer_attrs;

typedef struct integer_window_attrs {
    layer_attrs window;
    integer_attrs common;
} integer_window_attrs;

/* `x_zero` is that of `a`. */
typedef struct integer_pair_attrs {
    integer_attrs common;
    int64_t b_zero, a_multiplier, a_shift, b_multiplier, b_shift;
} integer_pair_attrs;

typedef struct integer_line_attrs {
    integer_attrs common;
    int64_t axis, epsilon;
    int rms, smallest, last;
} integer_line_attrs;

_Static_assert(sizeof(integer_window_attrs) <= sizeof(attrs_buffer), "the literals must fit");

/* In the order of integer_rounding, with NULL at the end. */
extern const char *const rounding_names[];

/* The largest distance from the zero point to a value of the type. */
int64_t reach_of(fxq_dtype dtype, int64_t zero_point);
/* Whether requantize() can take any sum up to that size. */
bool can_requantize(int64_t largest_sum, int64_t multiplier, int64_t shift);

/* The `detail` of every op here but the layers and `encoded`. */
typedef struct integer_def {
    /* Fills in the struct that the task reads, from a call with concrete sizes. */
    void (*bind)(const op_call *c, void *numbers);
    integer_task *task;
    pair_kind kind;
} integer_def;

/* layers.c */

enum { INT_INPUT, INT_WEIGHT, INT_BIAS, INT_MULTIPLIERS, INT_SHIFTS, INT_WEIGHT_ZEROS };

static inline bool is_integer_layer(const fxq_op *op) {
    return op == &op_int_linear || op == &op_int_conv || op == &op_int_conv_transpose;
}

/* A linear layer is a convolution of images with one pixel. */
window window_of_layer(const op_call *c);
/* The largest size that the products of one filter can add up to. */
int64_t largest_products(const int8_t *filter, int64_t depth, int64_t weight_zero, int64_t reach);
/* Says why the sums of a layer with constant parameters could overflow, or gives NULL. */
const char *integer_layer_fault(const op_call *c);

/* lines.c */

enum { LONGEST_NORM = 1 << 16, NORM_MULTIPLIER_BITS = 22, NORM_ROOT_BITS = 30 };

/* common.c */

const integer_attrs *integer_attrs_of(const op_call *c);
code_source source_of_codes(const fxq_tensor *codes, int64_t zero_point);
code_sink sink_of_call(const op_call *c);
integer_window integer_window_of(const window *w);

#endif
