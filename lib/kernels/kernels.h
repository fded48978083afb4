/* Microkernels: pointers and sizes, never a node. The same sources are compiled once for each
 * instruction set, and each build exports one table. Nothing reads or writes past what is stated.
 */
#ifndef FXQ_KERNELS_KERNELS_H
#define FXQ_KERNELS_KERNELS_H

#include "base/arith.h"
#include "base/context.h"

/* Codes are clamp(rne(scaled) + zero_point, low, high); NaN gives the zero point. */
typedef struct code_limits {
    int32_t zero_point, low, high;
} code_limits;

/* One spatial axis of a convolution, in pixels. `before` and `after` are its padding. */
typedef struct window_axis {
    int64_t in, out, taps, stride, dilation, before, after;
} window_axis;

/* The types of a matrix product's input and result. Codes are u8, and their weights s8. */
typedef enum product_kind {
    PRODUCT_FLOAT,
    PRODUCT_CODES_TO_FLOAT,
    PRODUCT_CODES_TO_CODES,
} product_kind;

/* One side of an elementwise op over rows. Steps are in elements, and `step` is 1 or 0. */
typedef struct row_operand {
    const void *data;
    int64_t step, row_step;
    float scale; /* 0 for floats */
    int32_t zero_point;
} row_operand;

/* A float sum of many like terms drifts, so longer ones are formed in pieces of this length. */
enum { LONGEST_FLOAT_SUM = 1024 };

/* A row's sum or maximum has a long latency, so kernels reduce this many rows before using any. */
enum { ROWS_AT_ONCE = 8 };

typedef struct float_kernels {
    bool (*all_finite)(const float *x, int64_t count);
} float_kernels;

typedef struct code_kernels {
    /* The range, widened to hold 0. Returns false, and no useful range, if a value is not finite.
     */
    bool (*range)(const float *x, int64_t count, float *min, float *max);
    /* Multiplies by the scale's reciprocal, unless it is to `divide` by the scale. False if a value
     * is NaN. */
    bool (*quantize)(const float *x, float scale, bool divide, code_limits limits, uint8_t *y,
                     int64_t count);
    /* Adds `shift`, which stands for the zero point, before it rounds, as ATen does. */
    void (*quantize_shifted)(const float *x, float scale, float shift, code_limits limits,
                             uint8_t *y, int64_t count);
    /* In place: from u8 codes to the s8 ones that are 128 lower. */
    void (*flip_signs)(uint8_t *codes, int64_t count);
    /* Quantizes the operands' sum, or their product. False if a result is NaN. */
    bool (*combine)(const row_operand x[2], bool multiply, float scale, code_limits limits,
                    uint8_t *y, int64_t rows, int64_t length);
    void (*look_up)(const uint8_t *x, const uint8_t *table, uint8_t *y, int64_t count);
} code_kernels;

typedef struct window_kernels {
    /* For the packers in products/: makes one panel of floats. Element (k, j) of `from` is at
     * k * depth_step + j * column_step, and one of those steps is 1. */
    void (*pack_floats)(float *panel, const float *from, int64_t depth, int64_t depth_step,
                        int64_t columns, int64_t column_step);
} window_kernels;

typedef struct fxq_kernel_set {
    const struct product_list *products;  /* for layers; use them through product.h */
    const struct product *matrix_product; /* for two activations; use it through matrices.h */
    const struct chain_kernels *chains;   /* for products that are not packed: chains.h */
    const float_kernels *floats;
    const code_kernels *codes;
    const window_kernels *windows;
    const struct attention_kernels *attention; /* use it through attention.h */
    const struct reduce_kernels *reductions;   /* see reduce.h */
    const struct norm_kernels *norms;          /* see norms.h */
    const struct pool_kernels *pools;          /* see pools.h */
    const struct element_kernels *elements;    /* see elements.h */
    const struct copy_kernels *copies;         /* see copies.h */
    const struct integer_kernels *integers;    /* use it through integers.h */
} kernel_set;

typedef struct instruction_set {
    const char *name;
    unsigned features;
    const kernel_set *kernels;
} instruction_set;

/* NULL or "auto" gives the fastest that the processor has. */
const instruction_set *instruction_set_find(fxq_context *ctx, const char *name);

#endif
