/* Images as a model's input: what shape it wants, and fitting each image to it. */
#include "io/data/input_codes.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/tensor.h"
#include "base/text/text.h"
#include "io/data/resample.h"

#include <fxq/file.h>
#include <math.h>

typedef struct choice {
    const char *name;
    int value;
} choice;

enum { FIT_CROP, FIT_PAD, FIT_STRETCH };

static const choice fits[] = {{"crop", FIT_CROP}, {"pad", FIT_PAD}, {"stretch", FIT_STRETCH}};
static const choice backgrounds[] = {{"white", 255}, {"black", 0}, {"none", NO_BACKGROUND}};
static const choice orders[] = {{"rgb", false}, {"bgr", true}};
static const choice layouts[] = {{"nchw", false}, {"nhwc", true}};

typedef struct images {
    data_set *set;
    const filter *filter;
    int fit, background;
    bool reversed, channels_last;
    int64_t channels, batch;
    extent wanted; /* 0 where the image decides */
    float gain[3], offset[3];
    arena call; /* what the last read returned */
    fxq_tensor input;
    input_codes codes;
} images;

static int chosen(const choice *c) {
    return c ? c->value : 0;
}

/* 2 if the size must count channels, 1 if it may, and 0 if it cannot. */
static int channel_fit(fxq_dim size) {
    return !fxq_dim_is_constant(size) ? 1 : size == 1 || size == 3 ? 2 : 0;
}

static int64_t fixed_size(fxq_dim size) {
    return fxq_dim_is_constant(size) ? size : 0;
}

static bool refuse_input(const images *m, const char *reason) {
    char *type = fxq_type_text(m->set->graph, declared_type(m->set, 0));
    error_set(m->set->ctx, FXQ_ERROR_INVALID, "input '%s' is %s, %s",
              fxq_node_target(fxq_graph_input(m->set->graph, 0)), type ? type : "", reason);
    fxq_text_free(m->set->ctx, type);
    return false;
}

static int height_axis(const images *m) {
    return m->input.rank - 2 - m->channels_last;
}

static int channel_axis(const images *m) {
    return m->input.rank - (m->channels_last ? 1 : 3);
}

/* The last three axes are the image's. Of three in all, a free first one is a batch of grey. */
static bool plan_layout(images *m) {
    const fxq_data_options *o = &m->set->options;
    const fxq_tensor *type = declared_type(m->set, 0);
    m->input = type_of(type);
    if (type->rank != 3 && type->rank != 4)
        return refuse_input(m, "but an image needs 3 or 4 axes");
    m->channels_last = o->layout
                           ? chosen(FIND_NAMED(m->set->ctx, "layout", o->layout, layouts))
                           : channel_fit(last_dim(type)) > channel_fit(type->shape[type->rank - 3]);
    fxq_dim channels = type->shape[channel_axis(m)];
    if (!channel_fit(channels))
        return refuse_input(m, o->layout ? "but in that layout an image needs 1 or 3 channels"
                                         : "but an image needs 1 or 3 channels");
    m->channels = fixed_size(channels) ? channels : channel_axis(m) == 0 && !o->layout ? 1 : 3;
    m->batch = type->rank == 4 ? max64(1, fixed_size(type->shape[0])) : 1;
    extent fixed = {fixed_size(type->shape[height_axis(m) + 1]),
                    fixed_size(type->shape[height_axis(m)])};
    m->wanted = (extent){o->width ? o->width : fixed.width, o->height ? o->height : fixed.height};
    if ((fixed.width && fixed.width != m->wanted.width) ||
        (fixed.height && fixed.height != m->wanted.height))
        return refuse_input(m, "which the image size that was asked for does not fit");
    return (m->wanted.width && m->wanted.height) || m->batch == 1 ||
           refuse_input(m, "so its images need one size; give it");
}

static void plan_levels(images *m) {
    const fxq_data_options *o = &m->set->options;
    static const fxq_data_options raw = {0};
    m->codes = codes_of_input(m->set, 0);
    bool is_float = dtypes[m->input.dtype].is_float || m->codes.scale > 0;
    if (!is_float && m->input.dtype == FXQ_U8 && (o->mean[0] != 0 || o->std[0] != 0)) {
        warn(m->set->ctx, "the model takes u8 pixels, so the mean and std are not applied");
        o = &raw;
    }
    float most = o->pixel_max != 0 ? o->pixel_max : is_float ? 1 : 255;
    bool is_raw = !o->pixel_max && !o->mean[0] && !o->std[0];
    bool warned = false;
    for (int c = 0; c < 3; c++) {
        float std = o->std[c] != 0 ? o->std[c] : 1;
        float mean = is_raw && !is_float && m->input.dtype == FXQ_S8 ? 128 : o->mean[c];
        m->gain[c] = most / 255 / std;
        m->offset[c] = -mean / std;
        if (!isfinite(m->gain[c]) || !isfinite(m->offset[c]))
            error_set(m->set->ctx, FXQ_ERROR_INVALID, "the mean and std must be finite");
        if (m->channels == 1 && c && o->mean[c] != 0 && o->mean[c] != o->mean[0])
            refuse_input(m, "which has one channel, so it takes one mean and one std");
        if (mean > most && !warned)
            warn(m->set->ctx,
                 "the mean is %g, but pixels run from 0 to %g; is pixel-max 255 meant?", mean,
                 most);
        warned = warned || mean > most;
    }
}

static bool plan(images *m) {
    fxq_context *ctx = m->set->ctx;
    const fxq_data_options *o = &m->set->options;
    if (fxq_graph_input_count(m->set->graph) != 1)
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "an image fills one input, but the model has %d; give an .npz file",
                    fxq_graph_input_count(m->set->graph));
    const int sizes[] = {o->width, o->height, o->shorter_side};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] < 0 || sizes[i] > MOST_SIDE)
            return FAIL(ctx, FXQ_ERROR_INVALID, "an image's side must be from 1 to %d", MOST_SIDE);
    m->filter = find_filter(ctx, o->interpolation);
    m->fit = chosen(FIND_NAMED(ctx, "fit", o->fit, fits));
    m->background = chosen(FIND_NAMED(ctx, "background", o->background, backgrounds));
    m->reversed = chosen(FIND_NAMED(ctx, "channel order", o->channel_order, orders));
    if (o->shorter_side && m->fit != FIT_CROP)
        return FAIL(ctx, FXQ_ERROR_INVALID, "resizing the shorter side goes only with fit 'crop'");
    if (plan_layout(m))
        plan_levels(m);
    return !failed(ctx);
}

/* The other side keeps the picture's proportions. */
static extent scaled_to(const picture *p, int64_t side, bool is_width) {
    return is_width ? (extent){side, max64(1, p->height * side / p->width)}
                    : (extent){max64(1, p->width * side / p->height), side};
}

static extent resized_extent(const images *m, const picture *p) {
    extent wanted = m->wanted;
    if (m->set->options.shorter_side)
        return scaled_to(p, m->set->options.shorter_side, p->width < p->height);
    if (!wanted.width && !wanted.height)
        return (extent){p->width, p->height};
    if (wanted.width && wanted.height && m->fit == FIT_STRETCH)
        return wanted;
    bool is_narrower = p->width * wanted.height < wanted.width * p->height;
    bool by_width = !wanted.height || (wanted.width && is_narrower == (m->fit == FIT_CROP));
    return scaled_to(p, by_width ? wanted.width : wanted.height, by_width);
}

/* Sets the input's shape for this picture. */
static bool shape_input(images *m, const picture *p, extent *window) {
    extent resized = resized_extent(m, p);
    *window = (extent){m->wanted.width ? m->wanted.width : resized.width,
                       m->wanted.height ? m->wanted.height : resized.height};
    m->input.shape[0] = m->batch;
    m->input.shape[channel_axis(m)] = m->channels;
    m->input.shape[height_axis(m)] = window->height;
    m->input.shape[height_axis(m) + 1] = window->width;
    return (max64(window->width, window->height) <= MOST_SIDE &&
            size_mul(size_mul(window->width, window->height), m->batch) <= MOST_PIXELS) ||
           FAIL(m->set->ctx, FXQ_ERROR_UNSUPPORTED, "an input of %lld x %lld pixels is too large",
                (long long)window->width, (long long)window->height);
}

static void store(const images *m, const float *rgb, int64_t pixels, int64_t slot) {
    const dtype_info *type = &dtypes[m->input.dtype];
    for (int64_t i = 0; i < pixels; i++, rgb += 3)
        for (int64_t c = 0; c < m->channels; c++) {
            float level = m->channels == 1 ? 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]
                                           : rgb[m->reversed ? 2 - c : c];
            float value = level * m->gain[c] + m->offset[c];
            int64_t at = m->channels_last ? i * m->channels + c : c * pixels + i;
            element_set_real(&m->input, slot * pixels * m->channels + at,
                             m->codes.scale > 0 ? code_for(m->codes, value)
                             : type->is_float   ? value
                                                : rintf(value));
        }
}

static void read_image(images *m, const char *path, int64_t slot) {
    arena scratch = {.ctx = m->set->ctx};
    picture p = {&scratch, false, m->background};
    extent window = {0};
    const float *rgb = picture_read(path, &p) && shape_input(m, &p, &window)
                           ? resample(&p, m->filter, resized_extent(m, &p), window)
                           : NULL;
    if (rgb && slot == 0)
        m->input.data = arena_alloc(&m->call, tensor_bytes(&m->input), 1);
    if (rgb && m->input.data)
        store(m, rgb, window.width * window.height, slot);
    mem_free(m->set->ctx, p.pixels);
    arena_free(&scratch);
    error_prefix(m->set->ctx, "%s", path);
}

static void close_images(void *user) {
    images *m = user;
    arena_free(&m->call);
    m->call = (arena){.ctx = m->set->ctx};
    m->input.data = NULL;
}

static const fxq_tensor *read_call(void *user, int64_t index) {
    IN_DEFAULT_FLOAT_MODE;
    images *m = user;
    const data_set *set = m->set;
    if (index < 0 || index >= set->samples.count)
        error_set(set->ctx, FXQ_ERROR_INVALID, "there is no sample %lld", (long long)index);
    close_images(m);
    for (int64_t slot = 0; slot < m->batch && !failed(set->ctx); slot++)
        read_image(m, set->paths.at[(size_t)(index * m->batch + slot) % set->paths.count], slot);
    return failed(set->ctx) ? NULL : &m->input;
}

static void check_image(images *m, const char *path, bool is_first) {
    arena scratch = {.ctx = m->set->ctx};
    picture p = {&scratch, true};
    fxq_tensor last = m->input;
    if (picture_read(path, &p) && shape_input(m, &p, &(extent){0}) &&
        (is_first || !same_shape(&last, &m->input)))
        admit_types(m->set, &m->input);
    arena_free(&scratch);
    error_prefix(m->set->ctx, "%s", path);
}

void open_images(data_set *set) {
    images *m = arena_copy(&set->arena, &(images){set, .call = {.ctx = set->ctx}}, sizeof *m);
    if (!m || !plan(m)) {
        error_prefix(set->ctx, "%s", set->paths.at[0]);
        return;
    }
    set->samples.user = m;
    set->samples.read = read_call;
    set->close = close_images;
    int64_t count = (int64_t)set->paths.count;
    for (int64_t i = 0; i < count && wants_more(set, (size_t)i); i++) {
        check_image(m, set->paths.at[i], i == 0);
        set->samples.count += (i + 1) % m->batch == 0 || i + 1 == count;
    }
    if (!failed(set->ctx) && set->samples.count * m->batch > count)
        warn(set->ctx,
             "the model takes %lld images at once, so the last call repeats the first ones",
             (long long)m->batch);
}
