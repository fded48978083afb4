/* Resize and Upsample. */
#include "io/onnx/ops/tables.h"

#include <math.h>

typedef struct resizing {
    sizes axes, to;
    fxq_node *scales, *roi; /* NULL where they add nothing to the sizes */
    const char *coordinates;
} resizing;

/* Older opsets spell an absent input as an empty tensor. */
static fxq_node *filled_input(importer *im, int index) {
    fxq_node *value = optional_input(im, index);
    return type_at(value)->rank == 1 && type_at(value)->shape[0] == 0 ? NULL : value;
}

/* The scale of one axis, or NaN if it is not a constant. */
static double known_scale(const resizing *r, int index) {
    return type_at(r->scales)->data ? element_real(type_at(r->scales), index) : NAN;
}

/* The product of a size and a scale is rounded to f32, and then down. Rounding makes up for a scale
 * that is a little below the fraction, but not for every size if it is further below, as 1.3f is.
 */
static bool acts_as(double scale, double fraction) {
    return (float)fraction == (float)scale && scale >= fraction * (1 - 0x1p-25);
}

/* A free size stays a formula if the scale acts as a simple fraction. */
static fxq_dim scaled_size(importer *im, const resizing *r, int index, fxq_dim size) {
    enum { LARGEST_TERM = 1 << 10 };
    double scale = known_scale(r, index);
    if (scale <= 0 || isinf(scale))
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected scales that are finite and above 0");
    for (int below = 1;
         !fxq_dim_is_constant(size) && scale > 0 && scale <= LARGEST_TERM && below <= LARGEST_TERM;
         below++)
        if (acts_as(scale, round(scale * below) / below))
            return DIM(im, FLOOR_DIV, DIM(im, MUL, size, (fxq_dim)round(scale * below)), below);
    fxq_node *factor = COMPOSE(im, select, r->scales, 0, index);
    return whole_part(im, EMIT(im, "mul", factor, COMPOSE(im, size, size, FXQ_F32)));
}

static void size_by_scales(importer *im, resizing *r, const fxq_tensor *x, fxq_node *scales) {
    r->scales = emit_reshape(im, emit_cast(im, scales, FXQ_F32), LIST(r->axes.count));
    bool says_more = false;
    for (int i = 0; i < r->axes.count; i++) {
        fxq_dim size = x->shape[r->axes.at[i]];
        double scale = known_scale(r, i);
        r->to.at[i] = scaled_size(im, r, i, size);
        says_more =
            says_more || !(fxq_dim_is_constant(size) ? (double)size * scale == (double)r->to.at[i]
                                                     : scale == floor(scale));
    }
    r->scales = says_more ? r->scales : NULL;
}

/* One scale for all the axes: the least or the greatest of those that the sizes ask for. */
static void keep_aspect_ratio(importer *im, resizing *r, const fxq_tensor *x, const char *choose) {
    fxq_node *from[2 * FXQ_MAX_RANK];
    fxq_node *scale = NULL;
    for (int i = 0; i < r->axes.count; i++) {
        from[i] = COMPOSE(im, size, x->shape[r->axes.at[i]], FXQ_F64);
        fxq_node *ratio = EMIT(im, "div", COMPOSE(im, size, r->to.at[i], FXQ_F64), from[i]);
        scale = i ? EMIT(im, choose, scale, ratio) : ratio;
    }
    for (int i = 0; i < r->axes.count; i++)
        r->to.at[i] =
            whole_part(im, COMPOSE(im, with, "add", EMIT(im, "mul", from[i], scale), 0.5));
    r->scales = COMPOSE(im, expand, scale, LIST(r->axes.count));
}

/* Keeps the axes whose places in the list are set in `chosen`. */
static resizing some_axes(importer *im, const resizing *all, unsigned chosen) {
    resizing r = {.coordinates = all->coordinates, .roi = all->roi};
    sizes places = {0};
    for (int i = 0; i < all->axes.count; i++) {
        if (chosen & 1U << i) {
            places.at[places.count++] = i;
            r.axes.at[r.axes.count++] = all->axes.at[i];
            r.to.at[r.to.count++] = all->to.at[i];
        }
    }
    r.scales = all->scales
                   ? EMIT(im, "gather", all->scales, COMPOSE(im, sizes, places.at, places.count))
                   : NULL;
    return r;
}

/* A crop may move an axis whose size stays. */
static unsigned changed_axes(const resizing *r, const fxq_tensor *x) {
    unsigned changed = 0;
    for (int i = 0; i < r->axes.count; i++)
        if (r->roi || r->to.at[i] != x->shape[r->axes.at[i]] ||
            (r->scales && known_scale(r, i) != 1))
            changed |= 1U << i;
    return changed;
}

/* Whether the chosen axes keep their sizes in spite of their scales. ONNX Runtime copies such an
 * input, and with antialiasing such an axis. From a scale of 1.5 on, only a size of 1 stays, for
 * which that makes no difference. */
static bool keeps_sizes(importer *im, const resizing *r, const fxq_tensor *x, unsigned chosen) {
    fxq_dim growth = 0;
    for (int i = 0; i < r->axes.count; i++) {
        if (!(chosen & 1U << i))
            continue;
        if (!r->scales || r->roi || !(known_scale(r, i) >= 1 && known_scale(r, i) < 1.5))
            return false;
        growth = DIM(im, ADD, growth, DIM(im, SUB, r->to.at[i], x->shape[r->axes.at[i]]));
    }
    return !decide(im, DIM(im, MIN, growth, 1), 2);
}

#define RESIZE_LITERALS(r)                                \
    list_literal("axes", (r)->axes.at, (r)->axes.count),  \
        list_literal("sizes", (r)->to.at, (r)->to.count), \
        word_literal("coordinates", (r)->coordinates)

static fxq_node *pick(importer *im, fxq_node *x, const resizing *all, unsigned chosen,
                      const char *rounding) {
    resizing r = some_axes(im, all, chosen);
    return chosen ? emit(im, "resize_nearest", ARGS(x, r.scales, r.roi),
                         WITH(RESIZE_LITERALS(&r), word_literal("rounding", rounding)))
                  : x;
}

/* Resize of opset 10 rounds up where it shrinks, and down elsewhere. */
static fxq_node *nearest(importer *im, fxq_node *x, const resizing *r, fxq_node *scales) {
    const fxq_tensor *type = type_at(x);
    unsigned changed = changed_axes(r, type);
    unsigned shrunk = 0;
    for (int i = 0;
         im->opset == 10 && type_at(scales)->data && !failed(im->ctx) && i < r->axes.count; i++)
        shrunk |= (unsigned)(element_real(type_at(scales), i) < 1) << i;
    if (im->opset == 10 && !type_at(scales)->data)
        return UNSUPPORTED(im,
                           "expected constant scales, on which the rounding of opset 10 depends");
    const char *rounding =
        word_attribute(im, "nearest_mode", im->opset < 11 ? "floor" : "round_prefer_floor");
    fxq_node *y =
        pick(im, pick(im, x, r, changed & shrunk, "ceil"), r, changed & ~shrunk, rounding);
    if (!r->roi)
        return y;
    /* Interpolating ones shows where the crop leaves the input. */
    fxq_node *ones = COMPOSE(im, expand, emit_scalar(im, FXQ_F32, 1), type->shape, type->rank);
    fxq_node *inside = emit(im, "resize", ARGS(ones, r->scales, r->roi), WITH(RESIZE_LITERALS(r)));
    return COMPOSE(im, fill, COMPOSE(im, with, "equal", inside, 0),
                   float_attribute(im, "extrapolation_value", 0), y);
}

static fxq_node *interpolate(importer *im, fxq_node *x, const resizing *all, bool cubic) {
    fxq_dtype dtype = type_at(x)->dtype;
    unsigned changed = changed_axes(all, type_at(x));
    for (int i = 0; int_attribute(im, "antialias", 0) && i < all->axes.count; i++)
        changed &= ~((unsigned)keeps_sizes(im, all, type_at(x), 1U << i) << i);
    resizing r = some_axes(im, all, changed);
    if (r.axes.count == 0)
        return x;
    fxq_node *y = emit(
        im, "resize", ARGS(emit_cast(im, x, FXQ_F32), r.scales, r.roi),
        WITH(RESIZE_LITERALS(&r), int_literal("cubic", cubic),
             float_literal("cubic_a", cubic ? float_attribute(im, "cubic_coeff_a", -0.75F) : -0.75),
             int_literal("antialias", int_attribute(im, "antialias", 0)),
             int_literal("zero_taps", !int_attribute(im, "antialias", 0)),
             int_literal("exclude_outside", int_attribute(im, "exclude_outside", 0)),
             float_literal("outside", float_attribute(im, "extrapolation_value", 0))));
    return emit_cast(im, dtypes[dtype].is_float ? y : EMIT(im, "round", y), dtype);
}

/* Upsample of opset 7 has them as an attribute. */
static fxq_node *given_scales(importer *im) {
    const Onnx__Attribute *a = attribute(im, "scales");
    return a ? fxq_add_constant(im->graph, "scales",
                                &(fxq_tensor){FXQ_F32, 1, {(int64_t)a->n_reals}, a->reals})
             : filled_input(im, im->opset < 11 ? 1 : 2);
}

static fxq_node *resize(importer *im) {
    static const char *const choosers[] = {NULL, "minimum", "maximum"};
    enum { NEAREST, LINEAR, CUBIC };
    fxq_node *x = input(im, 0);
    int mode = CHOICE(im, "mode", "nearest", "linear", "cubic", "bilinear");
    int policy = CHOICE(im, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    resizing r = {axes_or_all(im, type_at(x)->rank), known_sizes(im, filled_input(im, 3))};
    r.coordinates = word_attribute(im, "coordinate_transformation_mode",
                                   im->opset < 11 ? "asymmetric" : "half_pixel");
    r.roi = strcmp(r.coordinates, "tf_crop_and_resize") == 0 ? input(im, 1) : NULL;
    fxq_node *scales = given_scales(im);
    if (im->opset < 11 && r.to.count)
        return INVALID(im, "expected no `sizes` before opset 11");
    if (r.to.count ? r.to.count != r.axes.count : !scales)
        return INVALID(im, "expected `scales` or `sizes`, with a value for each axis");
    if (!r.to.count)
        size_by_scales(im, &r, type_at(x), scales);
    else if (policy)
        keep_aspect_ratio(im, &r, type_at(x), choosers[policy]);
    /* Where a scale gives a fractional size, the corners are those of the whole one. */
    if (strcmp(r.coordinates, "align_corners") == 0)
        r.scales = NULL;
    r.to.count = r.axes.count;
    if (keeps_sizes(im, &r, type_at(x), ~0U))
        return x;
    return mode == NEAREST ? nearest(im, x, &r, scales) : interpolate(im, x, &r, mode == CUBIC);
}

/* Each mode reads only its own. */
#define OF_OTHER_MODES " antialias cubic_coeff_a exclude_outside extrapolation_value nearest_mode "

const onnx_op onnx_resize_ops[] = {
    {"Resize", resize, .ignored = OF_OTHER_MODES},
    {"Upsample", resize},
    {0},
};
