/* Moving the conversion of a model's inputs into the model. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "io/build.h"

#include <fxq/data.h>
#include <fxq/edit.h>
#include <math.h>

enum { CHANNELS = 3, WHITE = 255, MOST_SAMPLES = 100 };

/* A level stands for level * gain + offset. */
typedef struct levels {
    float gain[CHANNELS], offset[CHANNELS];
} levels;

typedef struct retyper {
    fxq_context *ctx;
    fxq_graph *graph;
    const fxq_samples *samples;
    fxq_data_options images;
} retyper;

static levels spanning(float black, float white) {
    float gain = (white - black) / WHITE;
    return (levels){{gain, gain, gain}, {black, black, black}};
}

static bool is_uniform(const float *values) {
    return values[0] == values[1] && values[1] == values[2];
}

static bool has_levels(const fxq_data_options *o) {
    return o->pixel_max != 0 || o->mean[0] != 0 || o->std[0] != 0 || !is_uniform(o->mean) ||
           !is_uniform(o->std);
}

static levels given_levels(const retyper *r) {
    const fxq_data_options *o = &r->images;
    levels l;
    for (int c = 0; c < CHANNELS; c++) {
        float std = o->std[c] != 0 ? o->std[c] : 1;
        l.gain[c] = (o->pixel_max != 0 ? o->pixel_max : 1) / WHITE / std;
        l.offset[c] = -o->mean[c] / std;
        if (!(l.gain[c] > 0 && isfinite(l.gain[c]) && isfinite(l.offset[c])))
            error_set(r->ctx, FXQ_ERROR_INVALID,
                      "the mean must be finite, and the std and pixel-max above 0");
    }
    return l;
}

/* The common conventions show in the range of the samples. */
static levels levels_of_samples(const retyper *r, int index, const char *name) {
    float low = 0;
    float high = 0;
    bool whole = true;
    int64_t count = r->samples ? min64(r->samples->count, MOST_SAMPLES) : 0;
    for (int64_t i = 0; i < count && !failed(r->ctx); i++) {
        const fxq_tensor *inputs = r->samples->read(r->samples->user, i);
        for (int64_t k = 0, end = inputs ? tensor_count(&inputs[index]) : 0; k < end; k++) {
            float x = (float)element_real(&inputs[index], k);
            x = isfinite(x) ? x : 0;
            low = fminf(low, x);
            high = fmaxf(high, x);
            whole = whole && x == floorf(x);
        }
    }
    if (low >= 0 && high > 0 && high <= 1)
        return spanning(0, 1);
    if (low >= 0 && high > 0 && high <= WHITE && (whole || high > WHITE / 2.0F))
        return spanning(0, WHITE);
    bool is_centred = low >= -1 && low < -0.5F && high <= 1 && high > 0.5F;
    high = low == high ? WHITE : is_centred ? 1 : high;
    low = is_centred ? -1 : low;
    warn(r->ctx,
         "input '%s': 0 to 255 now stand for %g to %g; if it is an image, give the mean, std or "
         "pixel-max that the model expects",
         name, (double)low, (double)high);
    return spanning(low, high);
}

static int channel_axis(const retyper *r, const fxq_tensor *type) {
    const char *layout = r->images.layout;
    bool last = layout ? strcmp(layout, "nhwc") == 0
                       : type->rank >= 3 && last_dim(type) == CHANNELS &&
                             type->shape[type->rank - 3] != CHANNELS;
    int axis = type->rank - (last ? 1 : 3);
    if (type->rank >= 3 &&
        (type->shape[axis] == CHANNELS || !fxq_dim_is_constant(type->shape[axis])))
        return axis;
    error_set(r->ctx, FXQ_ERROR_INVALID, "three means or stds need an image with three channels");
    return 0;
}

static fxq_node *for_each_channel(const retyper *r, const fxq_node *x, const char *path,
                                  float *values) {
    fxq_tensor t = {FXQ_F32, 0, {CHANNELS, 1, 1}, values};
    if (!is_uniform(values))
        t.rank = type_at(x)->rank - channel_axis(r, type_at(x));
    return failed(r->ctx) ? NULL : fxq_add_constant(r->graph, path, &t);
}

static bool is_multiplied(const fxq_node *x) {
    fxq_node *user = NULL;
    return x && fxq_node_users(x, &user, 1) == 1 && fxq_node_is_call(user, "mul");
}

/* fxq_measure_harm() reads a `mul` after a scale of 1 as the gain. So if the model starts with a
 * `mul` of its own, even a gain of 1 is written out. */
static fxq_node *from_levels(const retyper *r, fxq_node *x, levels l, bool starts_with_mul) {
    bool uniform = is_uniform(l.gain);
    fxq_node *scale = emit_scalar(r, FXQ_F32, uniform ? l.gain[0] : 1);
    x = EMIT(r, "dequantize", x, scale, emit_scalar(r, FXQ_S32, 0));
    if (!uniform || (l.gain[0] == 1 && starts_with_mul))
        x = EMIT(r, "mul", x, for_each_channel(r, x, "input_gain", l.gain));
    if (l.offset[0] != 0 || !is_uniform(l.offset))
        x = EMIT(r, "add", x, for_each_channel(r, x, "input_offset", l.offset));
    return x;
}

/* A stand-in holds the readers while the input's name passes to a new node in the same place. */
static void retype(const retyper *r, int index, fxq_dtype dtype) {
    fxq_graph *g = r->graph;
    fxq_node *old = fxq_graph_input(g, index);
    const char *name = fxq_node_target(old);
    fxq_tensor type = *type_at(old);
    levels l = dtype != FXQ_U8          ? (levels){0}
               : has_levels(&r->images) ? given_levels(r)
                                        : levels_of_samples(r, index, name);
    if (dtype == FXQ_U8 && !(is_uniform(l.gain) && is_uniform(l.offset)))
        channel_axis(r, &type);
    error_prefix(r->ctx, "input '%s'", name);
    fxq_graph_insert_before(g, old);
    fxq_node *stand_in = fxq_add_input(g, "\1", &type);
    fxq_node_replace_uses(old, stand_in, NULL, NULL);
    fxq_node_erase(old);
    fxq_graph_insert_before(g, stand_in);
    type.dtype = dtype;
    fxq_node *x = fxq_add_input(g, name, &type);
    x = emit_cast(r, dtype == FXQ_U8 ? from_levels(r, x, l, is_multiplied(stand_in)) : x,
                  type_at(old)->dtype);
    fxq_node_replace_uses(stand_in, x, NULL, NULL);
    fxq_node_erase(stand_in);
    fxq_graph_insert_before(g, NULL);
}

/* Beside an image there may be small float inputs, such as its size, that are no pixels. */
static bool suits(const fxq_graph *g, int index, fxq_dtype dtype) {
    const fxq_tensor *own = type_at(fxq_graph_input(g, index));
    for (int i = 0; dtype == FXQ_U8 && own->rank < 3 && i < fxq_graph_input_count(g); i++) {
        const fxq_tensor *other = type_at(fxq_graph_input(g, i));
        if (other->rank >= 3 && (dtypes[other->dtype].is_float || other->dtype == FXQ_U8))
            return false;
    }
    return dtypes[own->dtype].is_float || own->dtype == dtype;
}

fxq_status fxq_set_input_type(fxq_graph *graph, fxq_dtype dtype, const fxq_samples *samples,
                              const fxq_data_options *images) {
    IN_DEFAULT_FLOAT_MODE;
    retyper r = {fxq_graph_context(graph), graph, samples};
    if (failed(r.ctx) || !options_read(r.ctx, &r.images, sizeof r.images, images))
        return status_of(r.ctx);
    if (dtype != FXQ_U8 && dtype != FXQ_F16 && dtype != FXQ_F32)
        error_set(r.ctx, FXQ_ERROR_INVALID, "the input type must be u8, f16 or f32");
    bool found = dtype == FXQ_F32;
    for (int i = 0; i < fxq_graph_input_count(graph) && !failed(r.ctx); i++) {
        bool suited = suits(graph, i, dtype);
        if (suited && type_at(fxq_graph_input(graph, i))->dtype != dtype)
            retype(&r, i, dtype);
        found = found || suited;
    }
    if (!found)
        error_set(r.ctx, FXQ_ERROR_INVALID, "the model has no float input whose type could change");
    return status_of(r.ctx);
}
