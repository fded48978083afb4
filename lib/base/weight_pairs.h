/* Without VNNI, x86 multiplies u8 by s8 codes with an instruction that adds each two neighbouring
 * products in 16 bits, and saturates. Neighbours are in the order of taps, and then of inputs. */
#ifndef FXQ_BASE_WEIGHT_PAIRS_H
#define FXQ_BASE_WEIGHT_PAIRS_H

#include "base/arith.h"
#include "base/tensor.h"

/* With activations up to `highest`. */
static inline bool pair_may_saturate(int64_t a, int64_t b, int64_t highest) {
    return highest * (max64(a, 0) + max64(b, 0)) > INT16_MAX ||
           highest * (min64(a, 0) + min64(b, 0)) < INT16_MIN;
}

/* `weight` has s8 data: [filters, inputs, taps...], or with `by_column` [inputs, filters]. */
static inline bool any_pair_may_saturate(const fxq_tensor *weight, bool by_column,
                                         int64_t highest) {
    int64_t filters = tensor_count(weight) ? weight->shape[by_column] : 0;
    int64_t inputs = weight->shape[!by_column];
    int64_t taps = shape_product(weight, 2, weight->rank);
    for (int64_t f = 0; f < filters; f++) {
        const int8_t *filter = (const int8_t *)weight->data + (by_column ? f : f * inputs * taps);
        const int8_t *previous = NULL;
        for (int64_t t = 0; t < taps; t++)
            for (int64_t i = 0; i < inputs; i++) {
                const int8_t *code = filter + i * (by_column ? filters : taps) + t;
                if (previous && pair_may_saturate(*previous, *code, highest))
                    return true;
                previous = previous ? NULL : code;
            }
    }
    return false;
}

/* Kernels for depthwise convolutions widen each product first. */
static inline bool is_depthwise_weight(const fxq_tensor *weight, int64_t groups) {
    return weight->shape[1] == 1 && weight->shape[0] == groups;
}

#endif
