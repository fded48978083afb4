/* Multiplying by constant weights: conv and linear, in float and in int8. A linear layer is a 1x1
 * convolution over a line of pixels.
 *
 * A *product* is one way to do that, with its own tile shape and packed layout. The caller states
 * the layer as numbers, and never learns which product it got or how the weights are packed. */
#ifndef FXQ_KERNELS_PRODUCT_H
#define FXQ_KERNELS_PRODUCT_H

#include "base/arena.h"
#include "base/curve.h"
#include "base/os/pool.h"
#include "kernels/kernels.h"

/* Any sum of this many u8 by s8 products fits int32. */
enum { PRODUCT_MOST_DEPTH = 65536 };

/* Whether int8 filters of that many weights can be multiplied. Taking off the weights' zero points
 * needs room in the sums. */
static inline bool product_sums_fit(int64_t depth, bool has_zero_points) {
    return depth <= PRODUCT_MOST_DEPTH / (has_zero_points ? 4 : 1);
}

/* How a sum becomes a result. With codes, the sum is that of (x - its zero point) * (w - its zero
 * point). `scale`, `shift` and `reciprocal` are the output channel's.
 *
 * PRODUCT_FLOAT           clamp(shift + sum + residual, min, max)
 * PRODUCT_CODES_TO_FLOAT  clamp(fma(sum, row's scale * scale, shift) + residual, min, max)
 * PRODUCT_CODES_TO_CODES  the code of fma(residual - residual_zero, residual_scale,
 *                                         fma(shift, shift_factor, sum) * scale)
 *
 * With a curve there is no residual, and both int8 kinds start from the curve of the second line's
 * fma. Codes are then those of that times `reciprocal`. */
typedef struct product_epilogue {
    product_kind kind;
    /* The input's scales and zero points come with each call. Otherwise a row's scale is 1, and its
     * zero point is `input_zero`. */
    bool per_row;
    int32_t input_zero; /* 0 with `per_row` */
    float min, max;
    curve curve;
    float shift_factor, residual_scale;
    int32_t residual_zero;
    code_limits limits;
} product_epilogue;

typedef struct product_channel {
    int32_t zero_point; /* of the weights */
    float scale, shift, reciprocal;
} product_channel;

/* All that is known of a layer before its input's size. */
typedef struct product_weights {
    const void *data; /* f32 or s8, as [filter][input][y][x]; not empty */
    int64_t filters, groups;
    int64_t inputs;                  /* of one filter */
    window_axis y, x;                /* only the taps, the stride and the dilation are read */
    const product_channel *channels; /* one for each filter */
    /* Aligned, so that a computed_plan has one layout on 32 and 64 bits. */
    _Alignas(8) bool has_zero_points; /* some channel's is not 0 */
    product_epilogue epilogue;
} product_weights;

/* Packs the weights for the first product of the set that takes them, and sets `bytes`. The block
 * holds no pointers: a copy at a multiple of MEMORY_ALIGNMENT serves as well. NULL after an error.
 */
const void *product_pack(arena *a, const kernel_set *isa, const product_weights *w, size_t *bytes);

typedef struct product_sizes {
    int64_t images;
    window_axis y, x;
    int64_t threads; /* a narrower one would leave padding, which `fxq emit` would write out */
} product_sizes;

/* Room for any product's division of the work, which is plain data. */
typedef struct product_plan {
    int64_t opaque[40];
} product_plan;

/* Plans the work for a result that is not empty, and returns the bytes of scratch space. */
int64_t product_bind(const kernel_set *isa, const void *packed, const product_sizes *sizes,
                     product_plan *plan);

/* Tensors are dense, with their channels last. */
typedef struct product_call {
    const kernel_set *isa;
    const void *packed;
    const product_plan *plan;
    const void *input;
    const void *residual; /* like the result, or NULL; it may be `out` */
    void *out;
    /* The input's parameters, if the epilogue is `per_row`. */
    const float *row_scales;
    const int32_t *row_zeros;
    int64_t row_step; /* 1, or 0 if all rows share one scale and zero point */
    void *scratch;
    pool *pool; /* of as many threads as the plan was made for */
} product_call;

void product_run(const product_call *call);

#endif
