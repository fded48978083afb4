#include "ops/window.h"

#include "base/arith.h"
#include "ops/integer/integer.h"
#include "ops/lowered.h"

/* Keeps a product of three of them, and every position, inside 64 bits. A global pool's kernel may
 * be larger. */
enum { LARGEST_SETTING = 1 << 20 };

static fxq_dim item_or(const int_list *list, int index, fxq_dim fallback) {
    return list->count ? list->at[index] : fallback;
}

static bool check_settings(const op_call *c, const char *name, const fxq_dim *values, int count,
                           int64_t lowest) {
    int spatial = c->in[0]->rank - 2;
    int first = ((const layer_attrs *)c->attrs)->channels_last ? 1 : 2;
    if (count != spatial)
        return REFUSE(c, "`%s` must have %d values", name, spatial);
    for (int i = 0; i < count; i++)
        if (dim_is_constant(values[i]) &&
            (values[i] < lowest ||
             (values[i] > LARGEST_SETTING &&
              !dims_may_equal(c->dims, values[i], c->in[0]->shape[first + i]))))
            return REFUSE(c, "`%s` must be from %d to %d", name, (int)lowest, LARGEST_SETTING);
    return true;
}

static bool check_optional(const op_call *c, const char *name, const int_list *list, int lowest) {
    return !list->count || check_settings(c, name, list->at, list->count, lowest);
}

static bool infer_extent(const op_call *c, int index, fxq_dim kernel, fxq_dim *size) {
    const layer_attrs *a = c->attrs;
    dim_table *d = c->dims;
    fxq_dim stride = item_or(&a->stride, index, 1);
    fxq_dim led = dim_add(d, *size, item_or(&a->pad_before, index, 0));
    fxq_dim reach = dim_mul(d, dim_sub(d, kernel, 1), item_or(&a->dilation, index, 1));
    fxq_dim room =
        dim_sub(d, dim_add(d, led, item_or(&a->pad_after, index, 0)), dim_add(d, reach, 1));
    fxq_dim steps = dim_div(d, dim_add(d, room, a->ceil_mode ? stride - 1 : 0), stride);
    /* The extra window of ceil_mode must start before the trailing padding. */
    if (a->ceil_mode)
        steps = dim_apply(d, FXQ_DIM_MIN, steps, dim_div(d, dim_sub(d, led, 1), stride));
    *size = dim_add(d, steps, 1);
    return !dim_is_less(d, *size, 1) || REFUSE(c, "the window is larger than the padded input");
}

/* The padding of a transposed convolution is taken off its result. */
static bool infer_spread(const op_call *c, int index, fxq_dim kernel, fxq_dim *size) {
    const layer_attrs *a = c->attrs;
    dim_table *d = c->dims;
    fxq_dim last = dim_mul(d, dim_sub(d, *size, 1), item_or(&a->stride, index, 1));
    fxq_dim reach = dim_mul(d, dim_sub(d, kernel, 1), item_or(&a->dilation, index, 1));
    fxq_dim cut = dim_add(d, item_or(&a->pad_before, index, 0), item_or(&a->pad_after, index, 0));
    *size = dim_sub(d, dim_add(d, dim_add(d, last, reach), 1), cut);
    return !dim_is_less(d, *size, 1) || REFUSE(c, "the padding leaves no result");
}

bool infer_window(const op_call *c, const fxq_dim *kernel, int kernel_rank) {
    const layer_attrs *a = c->attrs;
    bool transposed = c->op == &op_conv_transpose || c->op == &op_qconv_transpose ||
                      c->op == &op_int_conv_transpose;
    int least_padding = transposed ? -LARGEST_SETTING : 0;
    *c->out = *c->in[0];
    if (c->out->rank > 2 + SPATIAL_AXES)
        return REFUSE(c, "`x` must have 1 to %d spatial axes", SPATIAL_AXES);
    bool ok = check_settings(c, "kernel", kernel, kernel_rank, 1) &&
              check_optional(c, "stride", &a->stride, 1) &&
              check_optional(c, "dilation", &a->dilation, 1) &&
              check_optional(c, "pad_before", &a->pad_before, least_padding) &&
              check_optional(c, "pad_after", &a->pad_after, least_padding);
    for (int i = 0; ok && i < kernel_rank; i++)
        ok = (transposed ? infer_spread : infer_extent)(
            c, i, kernel[i], &c->out->shape[i + (a->channels_last ? 1 : 2)]);
    return ok;
}

window window_of(const op_call *c, const fxq_tensor *weight) {
    const layer_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    int first_axis = a->channels_last ? 1 : 2;
    window w = {
        .images = x->shape[0],
        .in_channels = x->shape[channel_axis(a, x->rank)],
        .out_channels = c->out->shape[channel_axis(a, x->rank)],
        .in_pixels = 1,
        .out_pixels = 1,
        .taps = 1,
        .channels_last = a->channels_last,
    };
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int i = axis - (SPATIAL_AXES + 2 - x->rank);
        w.in[axis] = i < 0 ? 1 : x->shape[first_axis + i];
        w.out[axis] = i < 0 ? 1 : c->out->shape[first_axis + i];
        w.kernel[axis] = i < 0 ? 1 : weight ? weight->shape[2 + i] : a->kernel.at[i];
        w.stride[axis] = i < 0 ? 1 : item_or(&a->stride, i, 1);
        w.dilation[axis] = i < 0 ? 1 : item_or(&a->dilation, i, 1);
        w.before[axis] = i < 0 ? 0 : item_or(&a->pad_before, i, 0);
        w.after[axis] = i < 0 ? 0 : item_or(&a->pad_after, i, 0);
        w.in_pixels *= w.in[axis];
        w.out_pixels *= w.out[axis];
        w.taps = size_mul(w.taps, w.kernel[axis]);
    }
    return w;
}

window window_mirrored(window w) {
    window back = w;
    memcpy(back.in, w.out, sizeof w.out);
    memcpy(back.out, w.in, sizeof w.in);
    return back;
}

place window_place(const window *w, int64_t index) {
    int64_t image = index / (w->out_channels * w->out_pixels);
    return w->channels_last
               ? (place){image, index % w->out_channels, index / w->out_channels % w->out_pixels}
               : (place){image, index / w->out_pixels % w->out_channels, index % w->out_pixels};
}

static void locate(const window *w, tap *t) {
    bool inside = true;
    t->pixel = 0;
    t->overhang = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t position = t->origin[axis] + t->k[axis] * w->dilation[axis];
        inside = inside && position >= 0 && position < w->in[axis];
        t->overhang = t->overhang || position >= w->in[axis] + w->after[axis];
        t->pixel = inside ? t->pixel * w->in[axis] + position : -1;
    }
}

tap tap_first(const window *w, int64_t out_pixel) {
    tap t = {0};
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        t.origin[axis] = out_pixel % w->out[axis] * w->stride[axis] - w->before[axis];
        out_pixel /= w->out[axis];
    }
    locate(w, &t);
    return t;
}

void tap_next(const window *w, tap *t) {
    t->index++;
    for (int axis = SPATIAL_AXES - 1; axis >= 0 && ++t->k[axis] == w->kernel[axis]; axis--)
        t->k[axis] = 0;
    locate(w, t);
}

int64_t window_divisor(const window *w, const layer_attrs *a, int64_t out_pixel) {
    int64_t count = 0;
    EACH_TAP(t, w, out_pixel) {
        count += a->count_padding ? !t.overhang : t.pixel >= 0;
    }
    return max64(count, 1);
}
