/* The integer ops other than layers, each as a struct of numbers and a function that computes a
 * range of its items. docs/integers.md has the formulas. No tensor has 2^30 elements. */
#ifndef FXQ_BASE_INTEGER_TASKS_H
#define FXQ_BASE_INTEGER_TASKS_H

#include "base/integer/requantize.h"

/* The first member of each struct. `cost` is roughly the elements that one item touches. */
typedef struct integer_work {
    int32_t items, cost;
} integer_work;

/* `in` has the op's arguments. It computes items `first` to `end - 1`. */
typedef void integer_task(const void *numbers, const void *const *in, void *out, int32_t first,
                          int32_t end);

/* pointwise.c */

/* An item is an element. */
typedef struct integer_map {
    integer_work work;
    code_source x;
    code_sink y;
    fixed_ratio ratio;
    int32_t segment_bits; /* of a table for s16: its entries are 2^segment_bits codes apart */
} integer_map;

integer_task rescale_codes, look_up_codes;

/* Entry i of the table is the value at code -32768 + i * 2^segment_bits. */
static inline int32_t interpolate_codes(const void *table, int32_t type, int segment_bits,
                                        int32_t code) {
    const int32_t position = code - INT16_MIN;
    const int32_t low = code_at(table, type, position >> segment_bits);
    const int64_t rise = (int64_t)code_at(table, type, (position >> segment_bits) + 1) - low;
    return (int32_t)(low +
                     shift_ties_up(rise * (position & ((1 << segment_bits) - 1)), segment_bits));
}

enum { MOST_PAIR_AXES = 8 };

/* Follows two operands that broadcast, through the elements or the matrices of a result. */
typedef struct pair_walk {
    int32_t rank, sizes[MOST_PAIR_AXES], strides[2][MOST_PAIR_AXES];
} pair_walk;

static inline ptrdiff_t pair_offset(const pair_walk *w, int operand, int32_t index) {
    ptrdiff_t offset = 0;
    for (int axis = w->rank - 1; axis >= 0; index /= w->sizes[axis--])
        offset += (ptrdiff_t)(index % w->sizes[axis]) * w->strides[operand][axis];
    return offset;
}

typedef enum pair_kind { PAIR_ADD, PAIR_SUB, PAIR_MUL, PAIR_MINIMUM, PAIR_MAXIMUM } pair_kind;

/* An item is an element. */
typedef struct integer_pair {
    integer_work work;
    pair_walk walk;
    code_source x[2];
    fixed_ratio to_common[2]; /* after a left shift by `extra_bits`; a product uses neither */
    code_sink y;
    fixed_ratio ratio;
    int32_t kind, extra_bits;
} integer_pair;

integer_task combine_codes;

/* matmul.c */

/* An item is a row of the result. */
typedef struct integer_matmul {
    integer_work work;
    pair_walk batches;
    code_source x[2];
    code_sink y;
    fixed_ratio ratio;
    int32_t rows, depth, columns;
} integer_matmul;

integer_task multiply_code_matrices;

/* pools.c */

enum { INTEGER_AXES = 3 };

typedef struct integer_axis {
    int32_t in, out, taps, stride, dilation, before, after;
} integer_axis;

/* The steps, in elements, between the neighbours of a tensor in either layout. */
typedef struct image_steps {
    int32_t image, channel, pixel;
} image_steps;

/* Spatial axes that the op lacks come first, with size 1. */
typedef struct integer_window {
    integer_axis axes[INTEGER_AXES];
    image_steps x, y;
    int32_t channels, pixels; /* of the result */
} integer_window;

/* An item is a pixel of the result. */
typedef struct integer_pool {
    integer_work work;
    integer_window window;
    code_source x;
    code_sink y;
    fixed_ratio ratio;
    int32_t extra_bits, counts_padding;
} integer_pool;

integer_task average_codes, max_pool_codes;

/* lines.c */

/* An item is a line: `length` elements that are `stride` apart. */
typedef struct integer_lines {
    integer_work work;
    int32_t length, stride;
    code_source x;
    code_sink y;
    fixed_ratio ratio;
    int32_t extra_bits, is_rms;        /* of a norm */
    int32_t sign, takes_last_tie;      /* of a search: 1 for the largest, and -1 for the smallest */
    int32_t epsilon_low, epsilon_high; /* of a norm: 31 bits each */
} integer_lines;

enum {
    EXP_TABLE_SIZE = 256, /* twice that for s16 */
    SOFTMAX16_SEGMENT_BITS = 7,
    NORM_FRACTION_BITS = 16, /* of a normalized value */
    NORM_BIAS_BITS = 8,      /* a norm's bias counts 2^-8 steps of the result */
};

integer_task softmax_codes, softmax16_codes, normalize_codes, search_codes;

/* The product of two numbers with 31 bits after the point. */
static inline int64_t multiply_fractions(int64_t a, int64_t b) {
    return shift_ties_up(a * b, MULTIPLIER_BITS);
}

#endif
