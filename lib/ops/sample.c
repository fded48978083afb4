/* Sampling images at places that come from data.
 *
 * Each result is a weighted sum of a few pixels of its channel. The pixels and weights are the same
 * in all channels, so they are listed once for a batch of points, as *stencils*, and then applied
 * to a few channels at a time. */
#include "ops/sample.h"

#include "base/arith.h"
#include "ops/interpolate.h"
#include "ops/window.h"

enum { MOST_TAPS = 4 };

/* The pixels along one axis that make a sample. */
typedef struct taps {
    int count;
    int64_t at[MOST_TAPS];
    double weight[MOST_TAPS];
} taps;

static void add_tap(taps *t, double position, double weight) {
    t->at[t->count] = (int64_t)position;
    t->weight[t->count++] = weight;
}

enum { MOST_TERMS = MOST_TAPS * MOST_TAPS * MOST_TAPS, BATCH_TERMS = 1024, BATCH_STENCILS = 256 };

/* Up to MOST_TERMS terms of one point. A longer sum has several, which are formed apart. */
typedef struct stencil {
    int64_t point;
    int end; /* of its terms */
    bool continues;
    float start; /* what the sum or the maximum starts from */
} stencil;

typedef struct stencil_batch {
    const float *x;
    float *y;
    int64_t channels, pixels, points; /* the last two are one channel's */
    bool takes_max;
    int count, terms;
    stencil stencils[BATCH_STENCILS];
    int64_t at[BATCH_TERMS];
    float weight[BATCH_TERMS];
} stencil_batch;

static inline float combined(float result, float term, bool takes_max) {
    return !takes_max ? result + term : term > result ? term : result;
}

/* Several channels keep the processor busy, since each sum waits for its last addition. */
enum { CHANNELS_AT_ONCE = 4 };

static inline __attribute__((always_inline)) void
apply_to_channels(const stencil_batch *b, int64_t first, int channels, bool takes_max) {
    const int64_t pixels = b->pixels;
    const int64_t points = b->points;
    const float *x = b->x + first * pixels;
    float *y = b->y + first * points;
    int k = 0;
    for (const stencil *s = b->stencils; s < b->stencils + b->count; s++) {
        float results[CHANNELS_AT_ONCE];
#pragma GCC unroll 4
        for (int i = 0; i < channels; i++)
            results[i] = s->start;
        for (; k < s->end; k++) {
#pragma GCC unroll 4
            for (int i = 0; i < channels; i++)
                results[i] =
                    combined(results[i], b->weight[k] * x[i * pixels + b->at[k]], takes_max);
        }
#pragma GCC unroll 4
        for (int i = 0; i < channels; i++) {
            float *result = &y[i * points + s->point];
            *result = s->continues ? combined(*result, results[i], takes_max) : results[i];
        }
    }
}

/* Leaves the batch empty. */
static void apply_batch(stencil_batch *b) {
    int64_t channel = 0;
    for (; channel + CHANNELS_AT_ONCE <= b->channels; channel += CHANNELS_AT_ONCE) {
        if (b->takes_max)
            apply_to_channels(b, channel, CHANNELS_AT_ONCE, true);
        else
            apply_to_channels(b, channel, CHANNELS_AT_ONCE, false);
    }
    for (; channel < b->channels; channel++)
        apply_to_channels(b, channel, 1, b->takes_max);
    b->count = b->terms = 0;
}

/* Points the batch at one image of `x`, and at one image or box of the result. */
static void start_batch(stencil_batch *b, const sampling *s, int64_t image, int64_t result) {
    b->channels = s->x.shape[1];
    b->pixels = shape_product(&s->x, 2, s->x.rank);
    b->points = shape_product(&s->y, 2, s->y.rank);
    b->x = (const float *)s->x.data + image * b->channels * b->pixels;
    b->y = (float *)s->y.data + result * b->channels * b->points;
    b->takes_max = false;
    b->count = b->terms = 0;
}

/* Ends a stencil with the terms that were added since the last, and makes room for another. */
static void end_stencil(stencil_batch *b, int64_t point, bool continues, float start) {
    b->stencils[b->count++] = (stencil){point, b->terms, continues, start};
    if (b->count == BATCH_STENCILS || b->terms > BATCH_TERMS - MOST_TERMS)
        apply_batch(b);
}

sampling sampling_of(const op_call *c) {
    sampling s = {.x = type_of(c->in[0]), .places = type_of(c->in[1]), .y = type_of(c->out)};
    memcpy(&s.attrs, c->attrs, c->op->attrs_size);
    if (c->op == &op_roi_align)
        s.images = type_of(c->in[2]);
    return s;
}

static sampling sampling_with_data(const op_call *c) {
    sampling s = sampling_of(c);
    s.x.data = c->in[0]->data;
    s.places.data = c->in[1]->data;
    s.images.data = c->op == &op_roi_align ? c->in[2]->data : NULL;
    s.y.data = c->out->data;
    return s;
}

typedef enum { LINEAR, NEAREST, CUBIC } sample_mode;
typedef enum { ZEROS, BORDER, REFLECTION } sample_padding;

static const char *const sample_modes[] = {"linear", "nearest", "cubic", NULL};
static const char *const sample_paddings[] = {"zeros", "border", "reflection", NULL};

static bool infer_grid_sample(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    const fxq_tensor *grid = c->in[1];
    if (x->rank > 2 + SPATIAL_AXES || grid->rank != x->rank ||
        !dims_may_equal(c->dims, last_dim(grid), x->rank - 2) ||
        !dims_may_equal(c->dims, grid->shape[0], x->shape[0]))
        return REFUSE(c, "`grid` must be [batch, ..., coordinates], for 1 to %d spatial axes",
                      SPATIAL_AXES);
    *c->out = *x;
    memcpy(c->out->shape + 2, grid->shape + 1, (size_t)(x->rank - 2) * sizeof(fxq_dim));
    return true;
}

/* Where a position outside the axis is read from. */
static inline double padded(const grid_attrs *a, double position, double size) {
    if (a->padding == REFLECTION) {
        double edge = a->align_corners ? 0 : -0.5;
        double span = size - 1 - 2 * edge;
        double phase = span > 0 ? fmod(fabs(position - edge), 2 * span) : 0;
        position = edge + (phase > span ? 2 * span - phase : phase);
    }
    return a->padding == ZEROS   ? position
           : position > size - 1 ? size - 1
           : position > 0        ? position
                                 : 0;
}

static inline void grid_taps(const grid_attrs *a, double coordinate, double size, taps *t) {
    enum { FAR = 1 << 30 }; /* keeps the fraction of an infinite coordinate a number */
    double position =
        a->align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    position = position > FAR + size ? FAR + size : position > -FAR ? position : -FAR;
    t->count = 0;
    /* The most common case needs no padding. */
    if (a->mode == LINEAR && position >= 0 && position < size - 1) {
        const double low = (double)(int64_t)position;
        add_tap(t, low, 1 - (position - low));
        add_tap(t, low + 1, position - low);
        return;
    }
    int count = a->mode == NEAREST ? 1 : a->mode == LINEAR ? 2 : MOST_TAPS;
    double first = a->mode == NEAREST ? nearbyint(padded(a, (float)position, size))
                                      : floor(position) - (a->mode == CUBIC);
    for (int k = 0; k < count; k++) {
        double source = padded(a, first + k, size);
        double distance = first + k - position;
        if (source >= 0 && source < size)
            add_tap(t, source,
                    a->mode == NEAREST  ? 1
                    : a->mode == LINEAR ? linear_weight(distance)
                                        : cubic_weight(distance, -0.75));
    }
}

/* Every combination of the axes' taps. The last axis of the image comes first. */
static inline __attribute__((always_inline)) void
add_terms(stencil_batch *b, const taps *axes, const int64_t *sizes, const int *counts) {
    int terms = b->terms;
    for (int i = 0; i < counts[2]; i++) {
        for (int j = 0; j < counts[1]; j++) {
            int64_t line = (axes[2].at[i] * sizes[1] + axes[1].at[j]) * sizes[0];
            double weight = axes[2].weight[i] * axes[1].weight[j];
            for (int k = 0; k < counts[0]; k++) {
                b->at[terms] = line + axes[0].at[k];
                b->weight[terms++] = (float)(weight * axes[0].weight[k]);
            }
        }
    }
    b->terms = terms;
}

/* A point lists its coordinates from the last axis back. */
static void add_grid_point(stencil_batch *b, const sampling *s, const float *coordinates,
                           int64_t point) {
    const fxq_tensor *x = &s->x;
    taps axes[SPATIAL_AXES];
    int64_t sizes[SPATIAL_AXES];
    bool is_nowhere = false;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        sizes[i] = i < x->rank - 2 ? x->shape[x->rank - 1 - i] : 1;
        if (i < x->rank - 2) {
            grid_taps(&s->attrs.grid, coordinates[i], (double)sizes[i], &axes[i]);
            is_nowhere = is_nowhere || isnan(coordinates[i]);
        } else {
            axes[i].count = 0;
            add_tap(&axes[i], 0, 1);
        }
    }
    /* With constant counts, the loops of an ordinary bilinear sample are unrolled. */
    if (axes[0].count == 2 && axes[1].count == 2 && axes[2].count == 1)
        add_terms(b, axes, sizes, (const int[]){2, 2, 1});
    else
        add_terms(b, axes, sizes, (const int[]){axes[0].count, axes[1].count, axes[2].count});
    end_stencil(b, point, false, is_nowhere ? NAN : 0);
}

void sample_grid_points(const void *job, int64_t first, int64_t end) {
    const sampling *s = job;
    const int64_t points = shape_product(&s->y, 2, s->y.rank);
    stencil_batch b;
    for (int64_t image = first / points; first < end; image++) {
        start_batch(&b, s, image, image);
        for (; first < min64(end, (image + 1) * points); first++)
            add_grid_point(&b, s, (const float *)s->places.data + first * (s->x.rank - 2),
                           first - image * points);
        apply_batch(&b);
    }
}

static void eval_grid_sample(const op_call *c) {
    const sampling s = sampling_with_data(c);
    sample_grid_points(&s, 0, tensor_count(&s.y) / s.y.shape[1]);
}

const fxq_op op_grid_sample = {
    .name = "grid_sample",
    PARAMS({"x", T_F32, 3}, {"grid", T_F32}),
    ATTRS(grid_attrs, WORD_FIELD(grid_attrs, mode, sample_modes, LINEAR),
          WORD_FIELD(grid_attrs, padding, sample_paddings, ZEROS),
          FLAG_FIELD(grid_attrs, align_corners)),
    .infer = infer_grid_sample,
    .eval = eval_grid_sample,
};

enum { MOST_SAMPLES = 256 };

static bool infer_roi_align(const op_call *c) {
    const roi_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    fxq_dim count = c->in[1]->shape[0];
    if (x->rank != 4 || !has_sizes(c, c->in[1], (fxq_dim[]){count, 4}, 2) ||
        !has_sizes(c, c->in[2], &count, 1))
        return REFUSE(c, "`x` must have 4 axes, `boxes` be [count, 4], and `images` [count]");
    *c->out = (fxq_tensor){FXQ_F32, 4, {count, x->shape[1], a->height, a->width}};
    return (a->samples >= 0 && a->samples <= MOST_SAMPLES) ||
           REFUSE(c, "`samples` must be from 0 to %d", MOST_SAMPLES);
}

/* One side of a box, cut into bins. */
typedef struct side {
    float start, bin;
    int64_t samples, size;
} side;

/* `samples` is -1 for a box that is far larger than the image. */
static side side_of(const sampling *job, int64_t box, int axis) {
    const roi_attrs *a = &job->attrs.roi;
    const float *ends = (const float *)job->places.data + 4 * box + (3 - axis);
    float shift = a->aligned ? 0.5F : 0;
    side s = {ends[0] * a->scale - shift, .samples = -1, .size = job->x.shape[axis]};
    float length = ends[2] * a->scale - shift - s.start;
    s.bin = (!a->aligned && length < 1 ? 1 : length) / (float)job->y.shape[axis];
    if (isfinite(s.bin) && s.bin <= (float)(MOST_SAMPLES + 2 * s.size))
        s.samples = a->samples ? a->samples : s.bin > 0 ? (int64_t)ceilf(s.bin) : 0;
    return s;
}

bool check_boxes(const sampling *s, fxq_context *ctx) {
    for (int64_t box = 0; box < s->y.shape[0]; box++) {
        int64_t image = element_integer(&s->images, box);
        for (int axis = 3; axis >= 2; axis--) {
            const float *ends = (const float *)s->places.data + 4 * box + (3 - axis);
            if (side_of(s, box, axis).samples < 0)
                return ctx &&
                       FAIL(ctx, FXQ_ERROR_INVALID,
                            "a box from %g to %g is far larger than the image", ends[0], ends[2]);
        }
        if (image < 0 || image >= s->x.shape[0])
            return ctx && FAIL(ctx, FXQ_ERROR_INVALID, "image %lld is outside a batch of %lld",
                               (long long)image, (long long)s->x.shape[0]);
    }
    return true;
}

/* A sample up to a pixel outside the image is taken at its edge. */
static taps side_taps(const side *s, int64_t bin, int64_t sample) {
    float position =
        s->start + (float)bin * s->bin + ((float)sample + 0.5F) * s->bin / (float)s->samples;
    double last = (double)s->size - 1;
    taps t = {0};
    if (!(position >= -1 && position <= last + 1) || s->size == 0)
        return t;
    double inside = position > last ? last : position > 0 ? position : 0;
    double low = floor(inside);
    add_tap(&t, low, 1 - (inside - low));
    add_tap(&t, low < last ? low + 1 : low, inside - low);
    return t;
}

/* The maximum is ONNX's: over the weighted corners, not over the samples that they add up to. A
 * sample outside the image counts as 0. */
static void add_bin(stencil_batch *b, const side *rows, const side *columns, int64_t point,
                    int64_t width) {
    enum { CORNERS = 4 };
    const double count = (double)rows->samples * (double)columns->samples;
    const double share = b->takes_max ? 1 : 1 / fmax(count, 1);
    float start = b->takes_max && count > 0 ? -INFINITY : 0;
    int terms = 0;
    bool continues = false;
    for (int64_t i = 0; i < rows->samples; i++) {
        const taps y = side_taps(rows, point / width, i);
        for (int64_t j = 0; j < columns->samples; j++) {
            const taps x = side_taps(columns, point % width, j);
            if (!y.count || !x.count) {
                start = 0;
                continue;
            }
            if (terms == MOST_TERMS) {
                end_stencil(b, point, continues, start);
                continues = true;
                terms = 0;
            }
            for (int k = 0; k < CORNERS; k++, terms++) {
                b->at[b->terms] = y.at[k / 2] * columns->size + x.at[k % 2];
                b->weight[b->terms++] = (float)(y.weight[k / 2] * x.weight[k % 2] * share);
            }
        }
    }
    end_stencil(b, point, continues, start);
}

void sample_box_points(const void *job, int64_t first, int64_t end) {
    const sampling *s = job;
    const int64_t points = s->y.shape[2] * s->y.shape[3];
    stencil_batch b;
    for (int64_t box = first / points; first < end; box++) {
        const side rows = side_of(s, box, 2);
        const side columns = side_of(s, box, 3);
        start_batch(&b, s, element_integer(&s->images, box), box);
        b.takes_max = s->attrs.roi.max;
        for (; first < min64(end, (box + 1) * points); first++)
            add_bin(&b, &rows, &columns, first - box * points, s->y.shape[3]);
        apply_batch(&b);
    }
}

static void eval_roi_align(const op_call *c) {
    const sampling s = sampling_with_data(c);
    if (check_boxes(&s, c->ctx))
        sample_box_points(&s, 0, tensor_count(&s.y) / s.y.shape[1]);
}

static int64_t roi_align_steps(const op_call *c) {
    int64_t samples = ((const roi_attrs *)c->attrs)->samples;
    const fxq_dim *sides = c->in[0]->shape + 2;
    return samples ? samples * samples
                   : size_mul(MOST_SAMPLES + 2 * sides[0], MOST_SAMPLES + 2 * sides[1]);
}

const fxq_op op_roi_align = {
    .name = "roi_align",
    PARAMS({"x", T_F32}, {"boxes", T_F32, 1}, {"images", T_INDEX}),
    ATTRS(roi_attrs, FIELD(INT, roi_attrs, height, 1), FIELD(INT, roi_attrs, width, 1),
          FIELD(INT, roi_attrs, samples, 0), FIELD(FLOAT, roi_attrs, scale, 1),
          FLAG_FIELD(roi_attrs, aligned), FLAG_FIELD(roi_attrs, max)),
    .infer = infer_roi_align,
    .eval = eval_roi_align,
    .steps_per_element = roi_align_steps,
};
