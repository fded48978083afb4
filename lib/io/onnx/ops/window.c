/* Convolutions and pools. */
#include "io/onnx/ops/tables.h"

enum { MOST_SPATIAL_AXES = 3 };

typedef enum { NOTSET, SAME_UPPER, SAME_LOWER, VALID } automatic_padding;

/* With a value for every spatial axis. */
typedef struct window_settings {
    sizes kernel, stride, dilation, before, after;
    automatic_padding automatic;
} window_settings;

static sizes spatial_sizes(const fxq_tensor *t) {
    sizes spatial = {0};
    for (int axis = 2; axis < t->rank; axis++)
        spatial.at[spatial.count++] = t->shape[axis];
    return spatial;
}

static sizes setting(importer *im, const char *name, int count, fxq_dim fallback) {
    sizes list = list_argument(im, name, -1);
    if (list.count && list.count != count)
        error_set(im->ctx, FXQ_ERROR_INVALID, "`%s` must have %d values", name, count);
    for (; list.count < count; list.count++)
        list.at[list.count] = fallback;
    return list;
}

static window_settings read_window(importer *im, sizes kernel) {
    if (kernel.count < 1 || kernel.count > MOST_SPATIAL_AXES)
        error_set(im->ctx, kernel.count ? FXQ_ERROR_UNSUPPORTED : FXQ_ERROR_INVALID,
                  "expected a kernel with 1 to %d spatial axes", MOST_SPATIAL_AXES);
    int count = kernel.count = (int)min64(kernel.count, MOST_SPATIAL_AXES);
    window_settings w = {kernel,
                         setting(im, "strides", count, 1),
                         setting(im, "dilations", count, 1),
                         {count},
                         {count},
                         CHOICE(im, "auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")};
    sizes pads = setting(im, "pads", 2 * count, 0);
    for (int i = 0; w.automatic == NOTSET && i < count; i++) {
        w.before.at[i] = pads.at[i];
        w.after.at[i] = pads.at[count + i];
    }
    return w;
}

/* From a window's first tap to its last. */
static fxq_dim reach_of(importer *im, const window_settings *w, int i) {
    return DIM(im, MUL, DIM(im, SUB, w->kernel.at[i], 1), w->dilation.at[i]);
}

/* How many elements that many windows cover. */
static fxq_dim span_of(importer *im, const window_settings *w, int i, fxq_dim windows) {
    fxq_dim last = DIM(im, MUL, DIM(im, SUB, windows, 1), w->stride.at[i]);
    return DIM(im, ADD, last, DIM(im, ADD, reach_of(im, w, i), 1));
}

static bool pads_to_same(const window_settings *w) {
    return w->automatic == SAME_UPPER || w->automatic == SAME_LOWER;
}

/* With automatic padding, each output size is the input's divided by the stride, rounded up. */
static window_settings read_sliding_window(importer *im, const fxq_tensor *x, sizes kernel) {
    window_settings w = read_window(im, kernel);
    for (int i = 0; pads_to_same(&w) && i < w.kernel.count; i++) {
        fxq_dim step = w.stride.at[i];
        fxq_dim last = DIM(im, SUB, x->shape[2 + i], 1);
        fxq_dim reach = reach_of(im, &w, i);
        fxq_dim needed = DIM(im, ADD, DIM(im, MUL, DIM(im, FLOOR_DIV, last, step), step), reach);
        /* Without a max() where none is needed, the padding cancels out of the result's size. */
        bool never_negative = fxq_dim_is_constant(reach) && reach >= step - 1;
        fxq_dim total = reach == 0 ? 0 : DIM(im, SUB, needed, last);
        total = never_negative ? total : DIM(im, MAX, total, 0);
        w.before.at[i] = DIM(im, FLOOR_DIV, DIM(im, ADD, total, w.automatic == SAME_LOWER), 2);
        w.after.at[i] = DIM(im, SUB, total, w.before.at[i]);
    }
    return w;
}

/* An empty list stands for the default in every place. */
static fxq_literal unless_all(const char *name, const sizes *values, fxq_dim fallback) {
    for (int i = 0; i < values->count; i++)
        if (values->at[i] != fallback)
            return list_literal(name, values->at, values->count);
    return list_literal(name, values->at, 0);
}

#define WINDOW_LITERALS(w)                                                            \
    unless_all("stride", &(w)->stride, 1), unless_all("dilation", &(w)->dilation, 1), \
        unless_all("pad_before", &(w)->before, 0), unless_all("pad_after", &(w)->after, 0)

static fxq_node *emit_conv(importer *im, const window_settings *w) {
    return emit(im, im->row->target, ARGS(input(im, 0), input(im, 1), optional_input(im, 2)),
                WITH(WINDOW_LITERALS(w), int_literal("groups", int_attribute(im, "group", 1))));
}

static fxq_node *conv(importer *im) {
    const fxq_tensor *x = type_at(input(im, 0));
    window_settings w = read_sliding_window(im, x, spatial_sizes(type_at(input(im, 1))));
    return emit_conv(im, &w);
}

/* Where the result's size is given or implied, the padding follows from it. */
static fxq_node *conv_transpose(importer *im) {
    const fxq_tensor *x = type_at(input(im, 0));
    window_settings w = read_window(im, spatial_sizes(type_at(input(im, 1))));
    int count = w.kernel.count;
    sizes extra = setting(im, "output_padding", count, 0);
    sizes wanted = list_argument(im, "output_shape", -1);
    if (wanted.count && wanted.count != count && wanted.count != count + 2)
        return INVALID(im, "`output_shape` must have %d values", count);
    for (int i = 0; i < count; i++) {
        if (wanted.count || pads_to_same(&w)) {
            fxq_dim size = wanted.count ? wanted.at[wanted.count - count + i]
                                        : DIM(im, MUL, x->shape[2 + i], w.stride.at[i]);
            fxq_dim full = DIM(im, ADD, span_of(im, &w, i, x->shape[2 + i]), extra.at[i]);
            fxq_dim total = DIM(im, SUB, full, size);
            w.before.at[i] = DIM(
                im, FLOOR_DIV, DIM(im, ADD, DIM(im, MAX, total, 0), w.automatic != SAME_UPPER), 2);
            w.after.at[i] = DIM(im, SUB, total, w.before.at[i]);
        }
        w.after.at[i] = DIM(im, SUB, w.after.at[i], extra.at[i]);
    }
    return emit_conv(im, &w);
}

static fxq_node *emit_pool(importer *im, const char *op, fxq_node *x, const window_settings *w,
                           bool ceil_mode, bool counts_padding) {
    fxq_literal literals[] = {
        WINDOW_LITERALS(w), list_literal("kernel", w->kernel.at, w->kernel.count),
        int_literal("ceil_mode", ceil_mode), int_literal("count_padding", true)};
    return emit(im, op, ARGS(x), literals, (int)COUNT_OF(literals) - !counts_padding);
}

static window_settings read_pool(importer *im) {
    return read_sliding_window(im, type_at(input(im, 0)), list_argument(im, "kernel_shape", -1));
}

static fxq_node *average_pool(importer *im) {
    window_settings w = read_pool(im);
    return emit_pool(im, "avg_pool", input(im, 0), &w, int_attribute(im, "ceil_mode", 0),
                     int_attribute(im, "count_include_pad", 0));
}

static fxq_node *column_major(importer *im, fxq_node *positions, sizes image) {
    fxq_node *result = emit_scalar(im, FXQ_S64, 0);
    for (int i = image.count - 1; i >= 0; i--) {
        fxq_node *size = COMPOSE(im, size, image.at[i], FXQ_S64);
        result = EMIT(im, "mul", result, size);
        result = EMIT(im, "add", result, EMIT(im, "mod", positions, size));
        positions = EMIT(im, "div", positions, size);
    }
    return result;
}

/* ONNX's indices count through the whole input. */
static fxq_node *whole_indices(importer *im, const fxq_tensor *x, fxq_node *positions) {
    sizes image = spatial_sizes(x);
    if (int_attribute(im, "storage_order", 0))
        positions = column_major(im, positions, image);
    fxq_dim pixels = product_of(im, image.at, image.count);
    fxq_node *planes = COMPOSE(im, taps, x->shape[0], DIM(im, MUL, x->shape[1], pixels), 0,
                               x->shape[1], pixels, image.count);
    return EMIT(im, "add", positions, planes);
}

static fxq_node *max_pool(importer *im) {
    fxq_node *x = input(im, 0);
    window_settings w = read_pool(im);
    bool ceil_mode = int_attribute(im, "ceil_mode", 0);
    if (wants_output(im, 1))
        define_output(
            im, 1,
            whole_indices(im, type_at(x), emit_pool(im, "argmax_pool", x, &w, ceil_mode, false)));
    return emit_pool(im, "max_pool", x, &w, ceil_mode, false);
}

/* The windows of ceil_mode are covered by padding, so that every average has the same divisor. */
static fxq_node *lp_of(importer *im, window_settings w) {
    double p = (double)int_attribute(im, "p", 2);
    fxq_node *x = COMPOSE(im, with, "pow", EMIT(im, "abs", input(im, 0)), p);
    const fxq_tensor *out =
        type_at(emit_pool(im, "avg_pool", x, &w, int_attribute(im, "ceil_mode", 0), true));
    for (int i = 0; i < w.kernel.count; i++) {
        fxq_dim led = DIM(im, ADD, type_at(x)->shape[2 + i], w.before.at[i]);
        w.after.at[i] = DIM(im, MAX, DIM(im, SUB, span_of(im, &w, i, out->shape[2 + i]), led), 0);
    }
    fxq_node *taps =
        COMPOSE(im, size, product_of(im, w.kernel.at, w.kernel.count), type_at(x)->dtype);
    fxq_node *sum = EMIT(im, "mul", emit_pool(im, "avg_pool", x, &w, false, true), taps);
    return COMPOSE(im, with, "pow", sum, 1 / p);
}

static fxq_node *lp_pool(importer *im) {
    return lp_of(im, read_pool(im));
}

static fxq_node *global_pool(importer *im) {
    fxq_node *x = input(im, 0);
    window_settings w = read_window(im, spatial_sizes(type_at(x)));
    return im->row->target ? emit_pool(im, im->row->target, x, &w, false, false) : lp_of(im, w);
}

static fxq_node *zeros(importer *im, const fxq_node *like, const fxq_dim *shape, int rank) {
    return COMPOSE(im, expand, emit_scalar(im, type_at(like)->dtype, 0), shape, rank);
}

static fxq_node *resize_by_padding(importer *im, fxq_node *x, int axis, fxq_dim before,
                                   fxq_dim size) {
    fxq_dim after = DIM(im, SUB, DIM(im, SUB, size, type_at(x)->shape[axis]), before);
    return COMPOSE(im, pad, x, axis, before, after, "constant", 0);
}

/* The indices count through the result, whose size the windows imply unless it is given. */
static fxq_node *max_unpool(importer *im) {
    fxq_node *values = input(im, 0);
    fxq_tensor full = *type_at(values);
    window_settings w = read_window(im, list_argument(im, "kernel_shape", -1));
    sizes wanted = known_sizes(im, optional_input(im, 2));
    if (full.rank != 2 + w.kernel.count || (wanted.count && wanted.count != full.rank))
        return INVALID(im, "the ranks of the kernel, the input and `output_shape` do not agree");
    for (int i = 0; i < w.kernel.count; i++)
        full.shape[2 + i] = DIM(im, SUB, span_of(im, &w, i, full.shape[2 + i]),
                                DIM(im, ADD, w.before.at[i], w.after.at[i]));
    for (int axis = 0; axis < wanted.count; axis++)
        full.shape[axis] = wanted.at[axis];
    fxq_node *y = zeros(im, values, LIST(product_of(im, full.shape, full.rank)));
    fxq_node *indices = COMPOSE(im, column, input(im, 1), 0);
    y = EMIT(im, "scatter_elements", y, indices, COMPOSE(im, column, values, 0));
    return emit_reshape(im, y, full.shape, full.rank);
}

static fxq_dim padded_size(importer *im, const window_settings *w, int i, fxq_dim size) {
    return DIM(im, ADD, size, DIM(im, ADD, w->before.at[i], w->after.at[i]));
}

/* Along one axis of the padded image, the place of each tap of each window. It broadcasts to the
 * kernel's axes followed by the windows'. */
static fxq_node *tap_places(importer *im, const window_settings *w, int i, fxq_dim size) {
    fxq_dim room = DIM(im, SUB, padded_size(im, w, i, size), span_of(im, w, i, 1));
    fxq_dim windows = DIM(im, ADD, DIM(im, FLOOR_DIV, room, w->stride.at[i]), 1);
    return COMPOSE(im, taps, w->kernel.at[i], w->dilation.at[i], w->kernel.count - 1, windows,
                   w->stride.at[i], w->kernel.count - 1 - i);
}

static fxq_node *columns_to_image(importer *im) {
    fxq_node *x = ranked_input(im, 0, 3);
    sizes image = known_sizes(im, input(im, 1));
    window_settings w = read_window(im, known_sizes(im, input(im, 2)));
    int count = w.kernel.count;
    if (image.count != count)
        return INVALID(im, "expected `image_shape` and `block_shape` to have one length");
    const fxq_dim *in = type_at(x)->shape;
    fxq_dim taps = product_of(im, w.kernel.at, count);
    sizes padded = {2 + count, {in[0], DIM(im, FLOOR_DIV, in[1], taps)}};
    fxq_node *places = emit_scalar(im, FXQ_S64, 0);
    for (int i = 0; i < count; i++) {
        padded.at[2 + i] = padded_size(im, &w, i, image.at[i]);
        places = EMIT(im, "mul", places, COMPOSE(im, size, padded.at[2 + i], FXQ_S64));
        places = EMIT(im, "add", places, tap_places(im, &w, i, image.at[i]));
    }
    fxq_dim rows[] = {padded.at[0], padded.at[1], DIM(im, MUL, taps, in[2])};
    places = COMPOSE(im, expand, emit_reshape(im, places, rows + 2, 1), rows, 3);
    fxq_node *y = zeros(im, x, LIST(rows[0], rows[1], product_of(im, padded.at + 2, count)));
    y = emit(im, "scatter_elements", ARGS(y, places, emit_reshape(im, x, rows, 3)),
             WITH(int_literal("axis", 2), word_literal("reduce", "add")));
    y = emit_reshape(im, y, padded.at, padded.count);
    for (int i = 0; i < count; i++)
        y = resize_by_padding(im, y, 2 + i, DIM(im, SUB, 0, w.before.at[i]), image.at[i]);
    return y;
}

/* grid_sample's coordinate along one axis, for offsets of [images, taps, axes, windows]. */
static fxq_node *deformed_coordinate(importer *im, const window_settings *w, fxq_node *offsets,
                                     sizes layout, int i, fxq_dim size) {
    fxq_node *places = tap_places(im, w, i, size);
    places = EMIT(im, "sub", places, COMPOSE(im, size, w->before.at[i], FXQ_S64));
    places = COMPOSE(im, expand, emit_cast(im, places, FXQ_F32), layout.at, layout.count);
    places = emit_reshape(im, places, LIST(type_at(offsets)->shape[1], type_at(offsets)->shape[3]));
    places = EMIT(im, "add", places, COMPOSE(im, select, offsets, 2, i));
    fxq_node *doubled = COMPOSE(im, with, "add", COMPOSE(im, with, "mul", places, 2), 1);
    return COMPOSE(im, with, "sub", EMIT(im, "div", doubled, COMPOSE(im, size, size, FXQ_F32)), 1);
}

/* Samples the input at each tap of each window, and multiplies that matrix by the weight. */
static fxq_node *deformable_conv(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_tensor in = *type_at(x);
    fxq_node *weight = ranked_input(im, 1, in.rank);
    fxq_node *offsets = ranked_input(im, 2, in.rank);
    window_settings w = read_window(im, spatial_sizes(type_at(weight)));
    fxq_tensor out = *type_at(offsets);
    fxq_dim groups = int_attribute(im, "group", 1);
    fxq_dim offset_groups = int_attribute(im, "offset_group", 1);
    int count = w.kernel.count;
    fxq_dim taps = product_of(im, w.kernel.at, count);
    fxq_dim windows = product_of(im, out.shape + 2, count);
    fxq_dim images = DIM(im, MUL, in.shape[0], offset_groups);
    sizes layout = w.kernel;
    for (int i = 0; i < count; i++)
        layout.at[layout.count++] = out.shape[2 + i];
    offsets = emit_reshape(im, offsets, LIST(images, taps, count, windows));
    fxq_node *grid = NULL;
    for (int i = count - 1; i >= 0; i--) {
        fxq_node *coordinate = deformed_coordinate(im, &w, offsets, layout, i, in.shape[2 + i]);
        grid = COMPOSE(im, join, grid, COMPOSE(im, unsqueeze, coordinate, 3), 3);
    }
    sizes points = {2 + count, {images, DIM(im, MUL, taps, windows), 1, 1}};
    points.at[1 + count] = count;
    in.shape[0] = images;
    in.shape[1] = DIM(im, FLOOR_DIV, in.shape[1], offset_groups);
    x = emit_reshape(im, x, in.shape, in.rank);
    fxq_node *samples = emit_merge_from(
        im, EMIT(im, "grid_sample", x, emit_reshape(im, grid, points.at, points.count)), 2);
    if (optional_input(im, 4))
        samples =
            EMIT(im, "mul", samples, emit_reshape(im, input(im, 4), LIST(images, 1, points.at[1])));
    out.shape[1] = type_at(weight)->shape[0];
    fxq_dim depth = DIM(im, MUL, type_at(weight)->shape[1], taps);
    weight =
        emit_reshape(im, weight, LIST(groups, DIM(im, FLOOR_DIV, out.shape[1], groups), depth));
    samples = emit_reshape(im, samples, LIST(out.shape[0], groups, depth, windows));
    fxq_node *y = emit_reshape(im, EMIT(im, "matmul", weight, samples), out.shape, out.rank);
    return optional_input(im, 3) ? EMIT(im, "add", y, COMPOSE(im, column, input(im, 3), count)) : y;
}

/* A depthwise convolution that also gives the samples that its next call must start with. */
static fxq_node *causal_conv(importer *im) {
    fxq_node *x = ranked_input(im, 0, 3);
    fxq_node *weight = ranked_input(im, 1, 3);
    fxq_node *past = optional_input(im, 3);
    const fxq_dim *in = type_at(x)->shape;
    fxq_dim dilation = int_attribute(im, "dilation", 1);
    fxq_dim kept = DIM(im, MUL, DIM(im, SUB, type_at(weight)->shape[2], 1), dilation);
    x = past ? COMPOSE(im, join, emit_reshape(im, past, LIST(in[0], in[1], kept)), x, 2)
             : COMPOSE(im, pad, x, 2, kept, 0, "constant", 0);
    define_output(im, 1, COMPOSE(im, slice, x, 2, in[2], kept, 1));
    fxq_node *y = emit(im, "conv", ARGS(x, weight, optional_input(im, 2)),
                       WITH(unless_all("dilation", &(sizes){1, {dilation}}, 1),
                            int_literal("groups", type_at(weight)->shape[0])));
    return CHOICE(im, "activation", "none", "silu", "swish") ? EMIT(im, "silu", y) : y;
}

const onnx_op onnx_window_ops[] = {
    {"AveragePool", average_pool},
    {"CausalConvWithState", causal_conv},
    {"Col2Im", columns_to_image},
    {"Conv", conv, "conv", " kernel_shape "},
    {"ConvTranspose", conv_transpose, "conv_transpose", " kernel_shape "},
    {"DeformConv", deformable_conv, .ignored = " kernel_shape "},
    {"GlobalAveragePool", global_pool, "avg_pool"},
    {"GlobalLpPool", global_pool},
    {"GlobalMaxPool", global_pool, "max_pool"},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool, .ignored = " storage_order "},
    {"MaxUnpool", max_unpool},
    {0},
};
