/* Convolutions, pools and resampling. A row's detail starts with the number of spatial axes. */
#include "io/pt2/aten/ops.h"

#include "base/text/text.h"

#include <float.h>

static int spatial_count(const aten *a) {
    return *a->frame->row->detail - '0';
}

/* These operators take an image with or without a batch axis. */
static fxq_node *batched(aten *a, int spatial) {
    fxq_node *x = single_at(a, 0);
    return type_at(x)->rank == spatial + 1 ? COMPOSE(a, unsqueeze, x, 0) : x;
}

static fxq_node *unbatched(aten *a, fxq_node *y) {
    return type_at(y)->rank > type_at(operand(a, 0))->rank ? emit_squeeze(a, y, 1) : y;
}

/* One value stands for all axes. */
static sizes per_axis(aten *a, const char *name, int spatial, fxq_dim fallback) {
    sizes list = sizes_of(a, named(a, name));
    fxq_dim value = list.count ? list.at[0] : fallback;
    if (list.count > 1)
        return list;
    for (list.count = 0; list.count < spatial; list.count++)
        list.at[list.count] = value;
    return list;
}

/* An empty list stands for the default in every place. */
static fxq_literal setting(const char *name, sizes values, fxq_dim fallback) {
    int count = 0;
    for (int i = 0; i < values.count; i++)
        count = values.at[i] == fallback ? count : values.count;
    return list_literal(name, values.at, count);
}

static fxq_node *convolution(aten *a) {
    fxq_node *weight = single_at(a, 1);
    int spatial = (int)max64(type_at(weight)->rank - 2, 0);
    fxq_node *x = batched(a, spatial);
    bool transposed = int_argument(a, "transposed", a->frame->row->detail != NULL);
    bool by_word = named(a, "padding")->kind == ATEN_WORD;
    bool same = by_word && strcmp(text_argument(a, "padding", ""), "same") == 0;
    sizes dilation = per_axis(a, "dilation", spatial, 1);
    sizes extra = per_axis(a, "output_padding", spatial, 0);
    sizes before = by_word ? (sizes){spatial} : per_axis(a, "padding", spatial, 0);
    sizes after = before;
    for (int i = 0; i < spatial; i++) {
        fxq_dim reach = DIM(a, MUL, DIM(a, SUB, type_at(weight)->shape[2 + i], 1), dilation.at[i]);
        before.at[i] = same ? DIM(a, FLOOR_DIV, reach, 2) : before.at[i];
        after.at[i] = same         ? DIM(a, SUB, reach, before.at[i])
                      : transposed ? DIM(a, SUB, before.at[i], extra.at[i])
                                   : before.at[i];
    }
    fxq_node *bias = single(a, named(a, "bias"));
    return unbatched(a, emit(a, transposed ? "conv_transpose" : "conv", ARGS(x, weight, bias),
                             WITH(setting("stride", per_axis(a, "stride", spatial, 1), 1),
                                  setting("dilation", dilation, 1),
                                  setting("pad_before", before, 0), setting("pad_after", after, 0),
                                  int_literal("groups", int_argument(a, "groups", 1)))));
}

static fxq_node *pool(aten *a, const char *op, bool counts_padding) {
    int spatial = spatial_count(a);
    sizes kernel = per_axis(a, "kernel_size", spatial, 0);
    bool has_stride = sizes_of(a, named(a, "stride")).count > 0;
    sizes padding = per_axis(a, "padding", spatial, 0);
    fxq_literal literals[] = {
        list_literal("kernel", kernel.at, kernel.count),
        setting("stride", has_stride ? per_axis(a, "stride", spatial, 1) : kernel, 1),
        setting("dilation", per_axis(a, "dilation", spatial, 1), 1),
        setting("pad_before", padding, 0),
        setting("pad_after", padding, 0),
        int_literal("ceil_mode", int_argument(a, "ceil_mode", false)),
        int_literal("count_padding", true),
    };
    bool is_padded = literals[3].count > 0;
    return unbatched(a, emit(a, op, ARGS(batched(a, spatial)), literals,
                             (int)COUNT_OF(literals) - !(counts_padding && is_padded)));
}

/* Whether a dilated window may step from the padding on one side to that on the other. */
static bool may_miss_input(aten *a) {
    int spatial = spatial_count(a);
    const fxq_tensor *x = type_at(batched(a, spatial));
    sizes dilation = per_axis(a, "dilation", spatial, 1);
    for (int i = 0; i < spatial; i++)
        if (dilation.at[i] > 1 &&
            (!fxq_dim_is_constant(x->shape[2 + i]) || x->shape[2 + i] < dilation.at[i]))
            return true;
    return false;
}

static fxq_node *max_pool(aten *a) {
    if (a->frame->call->result_count > 1)
        give(a, 1, pool(a, "argmax_pool", false));
    fxq_node *y = pool(a, "max_pool", false);
    if (!may_miss_input(a))
        return y;
    /* There the op gives the lowest float, and PyTorch -inf. */
    return COMPOSE(a, fill, COMPOSE(a, with, "equal", y, -FLT_MAX), -INFINITY, y);
}

static fxq_node *avg_pool(aten *a) {
    bool counts_padding = int_argument(a, "count_include_pad", true);
    if (!is_given(named(a, "divisor_override")))
        return pool(a, "avg_pool", counts_padding);
    if (int_argument(a, "ceil_mode", false))
        return UNSUPPORTED(a, "`divisor_override` is not supported with `ceil_mode`");
    sizes kernel = per_axis(a, "kernel_size", spatial_count(a), 0);
    fxq_node *taps = COMPOSE(a, size, product_of(a, kernel.at, kernel.count), FXQ_F32);
    fxq_node *factor = EMIT(a, "div", taps, evaluate_formula(a, "divisor_override", FXQ_F32));
    return EMIT(a, "mul", pool(a, "avg_pool", true), factor);
}

/* floor((i * in + shift) / out) for each output position i, as a column. */
static fxq_node *window_edges(aten *a, fxq_dim in, fxq_dim out, fxq_dim shift) {
    fxq_node *scaled = EMIT(a, "mul", COMPOSE(a, iota, out, 1), COMPOSE(a, size, in, FXQ_S64));
    fxq_node *shifted = EMIT(a, "add", scaled, COMPOSE(a, size, shift, FXQ_S64));
    return EMIT(a, "div", shifted, COMPOSE(a, size, out, FXQ_S64));
}

/* Windows of unequal lengths. A short one is filled up with its last element, or with zeros. */
static fxq_node *pool_unevenly(aten *a, fxq_node *x, int axis, fxq_dim out, bool averages) {
    fxq_dim in = type_at(x)->shape[axis];
    fxq_node *start = window_edges(a, in, out, 0);
    fxq_node *last = window_edges(a, in, out, DIM(a, SUB, in, 1));
    fxq_dim longest = DIM(a, ADD, DIM(a, FLOOR_DIV, in, out), 2);
    fxq_node *positions = EMIT(a, "add", start, COMPOSE(a, iota, longest, 0));
    fxq_node *windows = gathered(a, x, axis, EMIT(a, "minimum", positions, last));
    fxq_node *inside = EMIT(a, "less_equal", positions, last);
    for (int i = axis + 1; i < type_at(x)->rank; i++)
        inside = COMPOSE(a, unsqueeze, inside, 2);
    unsigned taps = 2U << axis;
    if (!averages)
        return emit_squeeze(a, COMPOSE(a, reduce, "amax", windows, taps), taps);
    windows = EMIT(a, "where", inside, windows, emit_scalar(a, FXQ_F32, 0));
    fxq_node *counts = COMPOSE(a, reduce, "sum", emit_cast(a, inside, FXQ_F32), 2);
    return emit_squeeze(a, EMIT(a, "div", COMPOSE(a, reduce, "sum", windows, taps), counts), taps);
}

static fxq_node *adaptive_pool(aten *a, bool averages) {
    int spatial = spatial_count(a);
    fxq_node *x = batched(a, spatial);
    sizes kernel = {spatial};
    sizes stride = {spatial};
    for (int i = 0; i < spatial && !failed(a->ctx); i++) {
        fxq_dim in = type_at(x)->shape[2 + i];
        fxq_dim out = result_size(a, result_type(a)->rank - spatial + i);
        kernel.at[i] = DIM(a, FLOOR_DIV, in, out);
        stride.at[i] = out == 1 ? 1 : kernel.at[i];
        if (DIM(a, MUL, kernel.at[i], out) != in || !fxq_dim_is_constant(stride.at[i])) {
            x = pool_unevenly(a, x, axis_of(a, 2 + i, type_at(x)->rank), out, averages);
            kernel.at[i] = stride.at[i] = 1;
        }
    }
    if (setting("kernel", kernel, 1).count)
        x = emit(a, averages ? "avg_pool" : "max_pool", ARGS(x),
                 WITH(list_literal("kernel", kernel.at, spatial), setting("stride", stride, 1)));
    return unbatched(a, x);
}

static fxq_node *adaptive_avg_pool(aten *a) {
    return adaptive_pool(a, true);
}

static fxq_node *adaptive_max_pool(aten *a) {
    return adaptive_pool(a, false);
}

/* NULL unless the call has factors, which then take the place of the ratios of the sizes. With
 * `copies`, an axis that keeps its size gets 1, which says so to other runtimes too. */
static fxq_node *scale_factors(aten *a, int spatial, bool copies) {
    static const char *const names[] = {"scales_d", "scales_h", "scales_w"};
    const aten_value *list = named(a, "scale_factors");
    fxq_node *factors[COUNT_OF(names)];
    int given = 0;
    for (int i = 0; i < spatial; i++) {
        const aten_value *value = i < list->count ? &list->items[i]
                                  : spatial == 1  ? named(a, "scales")
                                                  : named(a, names[3 - spatial + i]);
        if (!is_given(value))
            continue;
        bool stays = copies && type_at(operand(a, 0))->shape[2 + i] == result_size(a, 2 + i);
        fxq_node *factor = stays ? emit_scalar(a, FXQ_F64, 1) : aten_node(a, value, FXQ_F64);
        factors[given++] = COMPOSE(a, unsqueeze, factor, 0);
    }
    if (given && given != spatial)
        return UNSUPPORTED(a, "expected a scale for every axis or for none");
    return given ? joined(a, 0, factors, given) : NULL;
}

/* PyTorch's kernels for that layout are not used on the few channels of a picture. */
static bool has_channels_last(const aten_tensor *x) {
    const aten_layout *layout = x ? &x->type->layout : NULL;
    return layout && layout->known && x->type->tensor.rank > 3 && layout->sizes[1] > 3 &&
           layout->strides[1] == 1;
}

typedef struct resampling {
    const char *name;
    const char *nearest_coordinates; /* NULL unless it takes the nearest pixel */
    bool is_cubic, antialias;
} resampling;

static const resampling resamplings[] = {
    {"nearest", "asymmetric"},
    {"nearest-exact", "tf_half_pixel_for_nn"},
    {"linear"},
    {"cubic", .is_cubic = true},
    {"linear-antialias", .antialias = true},
    {"cubic-antialias", .is_cubic = true, .antialias = true},
};

/* The row's detail is the number of spatial axes, a space, and the name of a resampling. */
static fxq_node *upsample(aten *a) {
    const resampling *kind =
        FIND_NAMED(a->ctx, "resampling", a->frame->row->detail + strlen("2 "), resamplings);
    if (!kind)
        return NULL;
    int spatial = spatial_count(a);
    bool aligned = int_argument(a, "align_corners", false);
    bool antialias = kind->antialias;
    bool copies = antialias || !(kind->nearest_coordinates || kind->is_cubic);
    fxq_node *scales = scale_factors(a, spatial, copies);
    fxq_literal pytorch =
        word_literal("pytorch", has_channels_last(positional(a, 0)->tensor) ? "channels_last"
                                                                            : "channels_first");
    fxq_dim axes[] = {2, 3, 4};
    fxq_literal where = list_literal("axes", axes, spatial);
    fxq_literal extents = list_literal("sizes", result_type(a)->shape + 2, spatial);
    if (kind->nearest_coordinates) {
        const char *mode = kind->nearest_coordinates;
        return emit(a, "resize_nearest", ARGS(operand(a, 0), scales),
                    WITH(where, extents, pytorch, word_literal("coordinates", mode),
                         word_literal("rounding", "floor")));
    }
    if (antialias && aligned)
        return UNSUPPORTED(a, "antialiasing is not supported with `align_corners`");
    return emit(a, "resize", ARGS(single_at(a, 0), aligned ? NULL : scales),
                WITH(where, extents, pytorch,
                     word_literal("coordinates", aligned ? "align_corners" : "half_pixel"),
                     int_literal("cubic", kind->is_cubic),
                     float_literal("cubic_a", antialias ? -0.5 : -0.75),
                     int_literal("antialias", antialias),
                     int_literal("exclude_outside", antialias)));
}

static fxq_node *grid_sample(aten *a) {
    static const char *const modes[] = {"linear", "nearest", "cubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    uint64_t mode = (uint64_t)int_argument(a, "interpolation_mode", 0);
    uint64_t padding = (uint64_t)int_argument(a, "padding_mode", 0);
    if (mode >= COUNT_OF(modes) || padding >= COUNT_OF(paddings))
        return INVALID(a, "expected modes from 0 to 2");
    fxq_node *x = single_at(a, 0);
    return emit(a, "grid_sample", ARGS(x, single_at(a, 1)),
                WITH(word_literal("mode", modes[mode]), word_literal("padding", paddings[padding]),
                     int_literal("align_corners", int_argument(a, "align_corners", false))));
}

/* Each window of an image becomes a column. */
static fxq_node *im2col(aten *a) {
    fxq_node *x = batched(a, 2);
    sizes kernel = per_axis(a, "kernel_size", 2, 1);
    sizes dilation = per_axis(a, "dilation", 2, 1);
    sizes padding = per_axis(a, "padding", 2, 0);
    sizes stride = per_axis(a, "stride", 2, 1);
    for (int i = 1; i >= 0; i--) {
        x = COMPOSE(a, pad, x, 2 + i, padding.at[i], padding.at[i], "constant", 0);
        fxq_dim reach = DIM(a, ADD, DIM(a, MUL, DIM(a, SUB, kernel.at[i], 1), dilation.at[i]), 1);
        fxq_dim room = DIM(a, SUB, type_at(x)->shape[2 + i], reach);
        fxq_dim windows = DIM(a, ADD, DIM(a, FLOOR_DIV, room, stride.at[i]), 1);
        x = gathered(a, x, 2 + i,
                     COMPOSE(a, taps, kernel.at[i], dilation.at[i], 0, windows, stride.at[i], 0));
    }
    return as_result(a, COMPOSE(a, swap, x, 3, 4));
}

/* The columns are added back into a padded image, which is then cropped. */
static fxq_node *col2im(aten *a) {
    fxq_node *x = single_at(a, 0);
    const fxq_tensor *image = result_type(a);
    sizes kernel = per_axis(a, "kernel_size", 2, 1);
    sizes dilation = per_axis(a, "dilation", 2, 1);
    sizes padding = per_axis(a, "padding", 2, 0);
    sizes stride = per_axis(a, "stride", 2, 1);
    if (image->rank < 3)
        return INVALID(a, "expected a result with at least 3 axes");
    fxq_dim shape[] = {product_of(a, image->shape, image->rank - 2), 0, 0};
    fxq_node *taps[2];
    for (int i = 1; i >= 0; i--) {
        shape[1 + i] =
            DIM(a, ADD, image->shape[image->rank - 2 + i], DIM(a, MUL, padding.at[i], 2));
        fxq_dim reach = DIM(a, ADD, DIM(a, MUL, DIM(a, SUB, kernel.at[i], 1), dilation.at[i]), 1);
        fxq_dim room = DIM(a, SUB, shape[1 + i], reach);
        fxq_dim windows = DIM(a, ADD, DIM(a, FLOOR_DIV, room, stride.at[i]), 1);
        fxq_dim unit = i ? 1 : shape[2];
        taps[i] = COMPOSE(a, taps, kernel.at[i], DIM(a, MUL, dilation.at[i], unit), 1, windows,
                          DIM(a, MUL, stride.at[i], unit), !i);
    }
    fxq_node *positions = emit_merge_from(a, EMIT(a, "add", taps[0], taps[1]), 0);
    fxq_node *y = COMPOSE(a, expand, emit_scalar(a, FXQ_F32, 0),
                          LIST(shape[0], DIM(a, MUL, shape[1], shape[2])));
    x = emit_reshape(a, x, LIST(shape[0], type_at(positions)->shape[0]));
    y = emit_reshape(a, put_along(a, y, 1, positions, x, "add"), shape, 3);
    for (int i = 0; i < 2; i++)
        y = part_of(a, y, 1 + i, padding.at[i], image->shape[image->rank - 2 + i], 1);
    return as_result(a, y);
}

#define TUNING " benchmark deterministic cudnn_enabled allow_tf32 "
#define SIZED(names, function, detail) \
    { names, function, detail, " output_size " }

/* clang-format off */
const aten_op aten_window_ops[] = {
    {"conv1d conv2d conv3d convolution _convolution", convolution, NULL, TUNING},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", convolution, "transposed"},
    {"max_pool1d max_pool1d_with_indices", max_pool, "1"},
    {"max_pool2d max_pool2d_with_indices", max_pool, "2"},
    {"max_pool3d max_pool3d_with_indices", max_pool, "3"},
    {"avg_pool1d", avg_pool, "1"},
    {"avg_pool2d", avg_pool, "2"},
    {"avg_pool3d", avg_pool, "3"},
    SIZED("adaptive_avg_pool1d", adaptive_avg_pool, "1"),
    SIZED("adaptive_avg_pool2d _adaptive_avg_pool2d", adaptive_avg_pool, "2"),
    SIZED("adaptive_avg_pool3d _adaptive_avg_pool3d", adaptive_avg_pool, "3"),
    SIZED("adaptive_max_pool1d", adaptive_max_pool, "1"),
    SIZED("adaptive_max_pool2d", adaptive_max_pool, "2"),
    SIZED("adaptive_max_pool3d", adaptive_max_pool, "3"),
    SIZED("upsample_nearest1d", upsample, "1 nearest"),
    SIZED("upsample_nearest2d", upsample, "2 nearest"),
    SIZED("upsample_nearest3d", upsample, "3 nearest"),
    SIZED("_upsample_nearest_exact1d", upsample, "1 nearest-exact"),
    SIZED("_upsample_nearest_exact2d", upsample, "2 nearest-exact"),
    SIZED("_upsample_nearest_exact3d", upsample, "3 nearest-exact"),
    SIZED("upsample_linear1d", upsample, "1 linear"),
    SIZED("upsample_bilinear2d", upsample, "2 linear"),
    SIZED("upsample_trilinear3d", upsample, "3 linear"),
    SIZED("upsample_bicubic2d", upsample, "2 cubic"),
    SIZED("_upsample_bilinear2d_aa", upsample, "2 linear-antialias"),
    SIZED("_upsample_bicubic2d_aa", upsample, "2 cubic-antialias"),
    {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample},
    {"im2col", im2col},
    SIZED("col2im", col2im, NULL),
    {0},
};
/* clang-format on */
