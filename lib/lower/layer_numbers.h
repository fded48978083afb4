/* A lowered layer's parameters as the plain numbers that kernels compute with. The call is a qconv
 * or qlinear that is_sound_layer(), or a fused_conv or fused_linear with a constant bias. */
#ifndef FXQ_LOWER_LAYER_NUMBERS_H
#define FXQ_LOWER_LAYER_NUMBERS_H

#include "kernels/product.h"
#include "ops/lowered.h"

static inline code_limits limits_of(qparams p, code_range codes) {
    return (code_limits){p.zero_point, (int32_t)codes.qmin, (int32_t)codes.qmax};
}

product_epilogue epilogue_numbers(const lowered_layer *l);
/* `e` is the layer's epilogue_numbers(). */
product_channel channel_numbers(const lowered_layer *l, const product_epilogue *e, int64_t channel);

/* Where a kernel finds a layer's operands in its `in`. */
typedef struct layer_places {
    int input_scale, input_zero; /* -1 for a float layer */
    int weight, residual;
    int row_step; /* 1, or 0 if all rows of the input share one scale and zero point */
} layer_places;

layer_places layer_places_of(const op_call *c);

/* What the cpu backend binds for a layer with packed weights. */
typedef struct bound_layer {
    layer_places places;
    product_plan plan;
} bound_layer;

#endif
