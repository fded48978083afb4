/* Pools. XNNPACK's windowed average takes only floats, and never counts padding, so the other
 * averages are depthwise convolutions. */
#include "builder.h"

enum { MOST_SUMMED = INT32_MAX / UINT8_MAX };

/* The versions that have this flag work out shapes themselves, and without it drop the axes that a
 * global pool reduces. */
#ifdef XNN_FLAG_KEEP_DIMS
enum { KEEP_AXES = XNN_FLAG_KEEP_DIMS };
#else
enum { KEEP_AXES = 0 };
#endif

static window pool_window(const fxq_layer *layer) {
    fxq_literal kernel = literal(layer, "kernel");
    return read_window(layer, kernel.ints);
}

static bool has_padding(const window *w) {
    return w->before[0] || w->before[1] || w->after[0] || w->after[1];
}

static bool is_dilated(const window *w) {
    return w->dilation[0] > 1 || w->dilation[1] > 1;
}

static bool is_global(const fxq_layer *layer, const window *w) {
    const fxq_tensor *x = fxq_layer_arg(layer, "x")->tensor;
    return !has_padding(w) && !is_dilated(w) && w->kernel[1] == x->shape[x->rank - 2] &&
           w->kernel[0] == (x->rank == 4 ? x->shape[1] : 1);
}

static const char *check_pool(const fxq_layer *layer) {
    if (check_window(layer))
        return check_window(layer);
    window w = pool_window(layer);
    if (is_global(layer, &w))
        return NULL;
    for (int axis = 0; axis < 2; axis++) {
        if (!fxq_dim_is_constant(w.kernel[axis]) || !fxq_dim_is_constant(w.before[axis]) ||
            !fxq_dim_is_constant(w.after[axis]))
            return "its kernel or its padding is free";
        if (w.before[axis] >= w.kernel[axis] || w.after[axis] >= w.kernel[axis])
            return "a window could lie wholly in the padding";
    }
    if (is_dilated(&w) && (has_padding(&w) || is_set(layer, "ceil_mode")))
        return "it is both dilated and padded";
    return w.kernel[0] * w.kernel[1] > 1 ? NULL : "its window is one pixel";
}

/* The last window of `ceil_mode` reaches past the padding, so more is added. */
static window padded_window(const fxq_layer *layer) {
    window w = pool_window(layer);
    extents x = as_image(fxq_layer_arg(layer, "x"), false);
    extents y = as_image(layer->result, false);
    for (int axis = 0; axis < 2 && is_set(layer, "ceil_mode"); axis++) {
        fxq_dim end = ((fxq_dim)y.at[1 + axis] - 1) * w.stride[axis] + w.kernel[axis];
        fxq_dim after = end - w.before[axis] - (fxq_dim)x.at[1 + axis];
        w.after[axis] = after > 0 ? after : 0;
    }
    return w;
}

#define POOL_WINDOW(w)                                                             \
    (uint32_t)(w).before[0], (uint32_t)(w).after[1], (uint32_t)(w).after[0],       \
        (uint32_t)(w).before[1], (uint32_t)(w).kernel[0], (uint32_t)(w).kernel[1], \
        (uint32_t)(w).stride[0], (uint32_t)(w).stride[1]

static const char *check_max_pool(const fxq_layer *layer) {
    const char *fault = check_alike(layer) ? check_alike(layer) : check_pool(layer);
    if (fault)
        return fault;
    window w = pool_window(layer);
    for (int axis = 0; axis < 2; axis++)
        if (w.stride[axis] > (fxq_dim_is_constant(w.kernel[axis]) ? w.kernel[axis] : 1))
            return "its stride may be longer than its window"; /* which later versions refuse */
    return NULL;
}

static const char *convert_max_pool(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    fxq_value *x = fxq_layer_arg(layer, "x");
    window w = padded_window(layer);
    /* A global pool of one pixel is a copy. */
    uint32_t from = read_as(b, x, as_image(x, false));
    uint32_t to = from;
    if (w.kernel[0] * w.kernel[1] > 1) {
        to = write_as(b, layer->result, as_image(layer->result, false));
        DEFINE(b, max_pooling_2d, POOL_WINDOW(w), (uint32_t)w.dilation[0], (uint32_t)w.dilation[1],
               -INFINITY, INFINITY, from, to, 0);
    }
    finish_write(b, layer->result, to);
    return b->fault;
}

static bool has_one_divisor(const fxq_layer *layer, const window *w) {
    return !is_set(layer, "ceil_mode") && (!has_padding(w) || is_set(layer, "count_padding"));
}

static bool suits_average_node(const fxq_layer *layer, const window *w) {
    return !is_quantized(layer->result) && !is_dilated(w) &&
           (!has_padding(w) || !is_set(layer, "count_padding"));
}

static const char *check_average(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    const char *fault = check_arg(layer, "x");
    fault = fault ? fault : check_type(layer->result);
    fault = fault ? fault : check_pool(layer);
    if (fault)
        return fault;
    window w = pool_window(layer);
    if (!is_global(layer, &w) && !has_one_divisor(layer, &w) && !suits_average_node(layer, &w))
        return "its divisor changes at the borders";
    if (!is_quantized(x))
        return NULL;
    float ratio = x->scales[0] / layer->result->scales[0];
    return ratio >= 0x1p-8F && ratio < 0x1p8F ? check_bounds(bounds_of(layer))
                                              : "the ratio of its scales is out of range";
}

static filter_bank averaging_filters(builder *b, const fxq_value *x, const window *w) {
    size_t channels = (size_t)last_size(x);
    size_t taps = (size_t)(w->kernel[0] * w->kernel[1]);
    size_t count = is_quantized(x) ? channels : channels * taps;
    float *shares = allocate(b, count * sizeof *shares);
    for (size_t i = 0; shares && i < count; i++)
        shares[i] = 1 / (float)taps;
    void *ones = is_quantized(x) ? allocate(b, channels * taps) : NULL;
    return (filter_bank){{4, {channels, (size_t)w->kernel[0], (size_t)w->kernel[1], 1}},
                         ones ? memset(ones, 1, channels * taps) : shares,
                         NULL,
                         ones ? shares : NULL,
                         (int64_t)channels};
}

static const char *convert_average(const fxq_layer *layer) {
    builder *b = builder_of(layer);
    fxq_value *x = fxq_layer_arg(layer, "x");
    window w = pool_window(layer);
    if (is_quantized(x) && w.kernel[0] * w.kernel[1] > MOST_SUMMED)
        return "the sum over so large a window could overflow 32 bits";
    interval bounds = is_quantized(x) ? bounds_of(layer) : UNBOUNDED;
    uint32_t from = read_as(b, x, as_image(x, false));
    uint32_t to = write_as(b, layer->result, as_image(layer->result, false));
    if (is_global(layer, &w)) {
        DEFINE(b, global_average_pooling_2d, bounds.min, bounds.max, from, to, KEEP_AXES);
    } else if (suits_average_node(layer, &w)) {
        w = padded_window(layer);
        DEFINE(b, average_pooling_2d, POOL_WINDOW(w), bounds.min, bounds.max, from, to, 0);
    } else {
        filter_bank f = averaging_filters(b, x, &w);
        add_convolution(b, &f, &w, bounds, x, from, to);
    }
    finish_write(b, layer->result, to);
    return b->fault;
}

const fxq_converter_def xnnpack_pools[] = {
    CONVERTER("max_pool", check_max_pool, convert_max_pool),
    CONVERTER("avg_pool", check_average, convert_average),
    CONVERTER("qavg_pool", check_average, convert_average),
    {0},
};
