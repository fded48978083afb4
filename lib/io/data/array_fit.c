#include "io/data/array_fit.h"

#include "base/tensor.h"

#include <math.h>
#include <string.h>

enum { IMAGE_RANK = 4, CHANNELS_FIRST = 1, CHANNELS_LAST = 3, COLOURS = 3 };

static bool is_named(const char *choice, const char *name) {
    return choice && strcmp(choice, name) == 0;
}

/* Axis 0 is left out, since it may yet be cut into calls. */
static bool rows_fit(const fxq_tensor *given, const fxq_tensor *wanted) {
    bool fits = given->rank == wanted->rank;
    for (int axis = 1; fits && axis < given->rank; axis++)
        fits =
            !fxq_dim_is_constant(wanted->shape[axis]) || given->shape[axis] == wanted->shape[axis];
    return fits;
}

static fxq_tensor with_batch_axis(fxq_tensor t, const fxq_tensor *wanted) {
    if (t.rank + 1 != wanted->rank ||
        (fxq_dim_is_constant(wanted->shape[0]) && wanted->shape[0] != 1))
        return t;
    memmove(t.shape + 1, t.shape, (size_t)t.rank++ * sizeof *t.shape);
    t.shape[0] = 1;
    return t;
}

static fxq_tensor with_channels_at(fxq_tensor t, int axis) {
    const fxq_dim *s = t.shape;
    return axis == CHANNELS_FIRST ? (fxq_tensor){t.dtype, IMAGE_RANK, {s[0], s[3], s[1], s[2]}}
                                  : (fxq_tensor){t.dtype, IMAGE_RANK, {s[0], s[2], s[3], s[1]}};
}

/* Channels move only if the array does not fit as it is, and the input has as few as an image. */
static fxq_tensor fit_shape(const fxq_tensor *stored, const fxq_tensor *wanted, array_fit *fit) {
    fxq_tensor batched = with_batch_axis(*stored, wanted);
    if (rows_fit(&batched, wanted))
        return batched;
    static const int ends[] = {CHANNELS_FIRST, CHANNELS_LAST};
    for (size_t i = 0; i < COUNT_OF(ends) && batched.rank == IMAGE_RANK; i++) {
        fxq_tensor moved = with_channels_at(batched, ends[i]);
        fxq_dim channels = wanted->shape[ends[i]];
        if (rows_fit(&moved, wanted) && (channels == 1 || channels == 3 || channels == 4)) {
            *fit = (array_fit){.moves_channels = true, .channel_axis = ends[i]};
            return moved;
        }
    }
    return *stored;
}

static int colour_axis(const fxq_data_options *o, const fxq_tensor *t) {
    bool first = t->rank >= 3 && t->shape[t->rank - 3] == COLOURS && !is_named(o->layout, "nhwc");
    bool last = t->rank >= 3 && last_dim(t) == COLOURS && !is_named(o->layout, "nchw");
    return first ? t->rank - 3 : last ? t->rank - 1 : -1;
}

/* Models are trained on levels up to 1 about as often as up to 255, so there is no safe default. */
static void plan_pixels(const data_set *set, const fxq_tensor *type, array_fit *fit) {
    const fxq_data_options *o = &set->options;
    fit->is_pixels = true;
    if (!fit->moves_channels)
        fit->channel_axis = colour_axis(o, type);
    bool has_colours = fit->channel_axis >= 0 && type->shape[fit->channel_axis] == COLOURS;
    bool is_said = o->pixel_max != 0;
    for (int c = 0; c < COLOURS; c++) {
        is_said = is_said || o->mean[c] != 0 || o->std[c] != 0;
        if (!isfinite(o->pixel_max + o->mean[c] + o->std[c]))
            error_set(set->ctx, FXQ_ERROR_INVALID, "the mean and std must be finite");
        if (!has_colours && ((o->mean[c] != 0 && o->mean[c] != o->mean[0]) ||
                             (o->std[c] != 0 && o->std[c] != o->std[0])))
            error_set(
                set->ctx, FXQ_ERROR_INVALID,
                "the array has no axis of three colours, so it takes one --mean and one --std");
    }
    if (!is_said)
        error_set(set->ctx, FXQ_ERROR_INVALID,
                  "expected %s, but the array is u8; if it holds pixels, say what the model takes "
                  "for white with --pixel-max 1 or --pixel-max 255, and give any --mean and --std",
                  dtype_names[type->dtype]);
}

fxq_tensor fit_array(const data_set *set, int input, const fxq_tensor *stored, array_fit *fit) {
    const fxq_tensor *wanted = declared_type(set, input);
    *fit = (array_fit){.channel_axis = -1};
    fxq_tensor type = fit_shape(stored, wanted, fit);
    type.data = NULL;
    bool wants_floats = dtypes[wanted->dtype].is_float;
    bool holds_values =
        dtypes[stored->dtype].is_float || (stored->dtype == FXQ_U8 && wanted->dtype != FXQ_U8);
    fit->codes = holds_values && !wants_floats ? codes_of_input(set, input) : (input_codes){0};
    if (stored->dtype == FXQ_U8 && (wants_floats || fit->codes.scale > 0)) {
        type.dtype = wanted->dtype;
        plan_pixels(set, &type, fit);
    } else if (fit->codes.scale > 0 || (set->options.use == FXQ_DATA_SAMPLES &&
                                        dtypes[stored->dtype].is_float == wants_floats)) {
        type.dtype = wanted->dtype;
    }
    return type;
}

static float pixel_value(const fxq_data_options *o, double level, int64_t colour) {
    float most = o->pixel_max != 0 ? o->pixel_max : 1;
    float std = o->std[colour] != 0 ? o->std[colour] : 1;
    return (float)level * (most / 255 / std) - o->mean[colour] / std;
}

static void check_held(fxq_context *ctx, const fxq_tensor *to, int64_t index, double value) {
    if (element_real(to, index) != value)
        error_set(ctx, FXQ_ERROR_INVALID, "the value %.0f does not fit %s", value,
                  dtype_names[to->dtype]);
}

static void convert_images(const data_set *set, const array_fit *fit, const fxq_tensor *to,
                           const fxq_tensor *from) {
    int axis = fit->channel_axis;
    int64_t count = tensor_count(to);
    int64_t channels = axis < 0 ? 1 : to->shape[axis];
    int64_t area = axis < 0 ? 1 : shape_product(to, to->rank - 3, to->rank) / channels;
    bool to_last = axis == to->rank - 1;
    bool from_last = to_last != fit->moves_channels;
    bool has_colours = fit->is_pixels && channels == COLOURS;
    bool reversed = has_colours && is_named(set->options.channel_order, "bgr");
    for (int64_t image = 0; image < count; image += channels * area)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t p = 0, own = reversed ? COLOURS - 1 - c : c; p < area; p++) {
                int64_t at = image + (to_last ? p * channels + c : c * area + p);
                double value =
                    element_real(from, image + (from_last ? p * channels + own : own * area + p));
                if (fit->is_pixels)
                    value = pixel_value(&set->options, value, has_colours ? c : 0);
                if (fit->codes.scale > 0)
                    value = code_for(fit->codes, (float)value);
                element_set_real(to, at, value);
                if (!dtypes[to->dtype].is_float)
                    check_held(set->ctx, to, at, value);
            }
}

void convert_array(const data_set *set, const array_fit *fit, const fxq_tensor *to,
                   const fxq_tensor *from) {
    if (fit->moves_channels || fit->is_pixels || fit->codes.scale > 0) {
        convert_images(set, fit, to, from);
        return;
    }
    tensor_convert(to, from);
    for (int64_t i = 0; !dtypes[to->dtype].is_float && i < tensor_count(to) && !failed(set->ctx);
         i++)
        check_held(set->ctx, to, i, element_real(from, i));
}
