/* Sampling images at places that come from data. */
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

typedef enum { LINEAR, NEAREST, CUBIC } sample_mode;
typedef enum { ZEROS, BORDER, REFLECTION } sample_padding;

static const char *const sample_modes[] = {"linear", "nearest", "cubic", NULL};
static const char *const sample_paddings[] = {"zeros", "border", "reflection", NULL};

typedef struct grid_attrs {
    int mode, padding, align_corners;
} grid_attrs;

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
static double padded(const grid_attrs *a, double position, double size) {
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

static taps grid_taps(const grid_attrs *a, double coordinate, double size) {
    enum { FAR = 1 << 30 }; /* keeps the fraction of an infinite coordinate a number */
    double position =
        a->align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    position = position > FAR + size ? FAR + size : position > -FAR ? position : -FAR;
    int count = a->mode == NEAREST ? 1 : a->mode == LINEAR ? 2 : MOST_TAPS;
    double first = a->mode == NEAREST ? nearbyint(padded(a, (float)position, size))
                                      : floor(position) - (a->mode == CUBIC);
    taps t = {0};
    for (int k = 0; k < count; k++) {
        double source = padded(a, first + k, size);
        double distance = first + k - position;
        if (source >= 0 && source < size)
            add_tap(&t, source,
                    a->mode == NEAREST  ? 1
                    : a->mode == LINEAR ? linear_weight(distance)
                                        : cubic_weight(distance, -0.75));
    }
    return t;
}

/* Every combination of the axes' taps. A point lists its coordinates from the last axis back. */
static int point_taps(const op_call *c, const float *point, int64_t *at, double *weight) {
    const fxq_tensor *x = c->in[0];
    int count = 1;
    at[0] = 0;
    weight[0] = 1;
    for (int axis = 2; axis < x->rank; axis++) {
        taps t = grid_taps(c->attrs, point[x->rank - 1 - axis], (double)x->shape[axis]);
        for (int i = count * t.count - 1; i >= 0; i--) {
            at[i] = at[i / t.count] * x->shape[axis] + t.at[i % t.count];
            weight[i] = weight[i / t.count] * t.weight[i % t.count];
        }
        count *= t.count;
    }
    return count;
}

static void eval_grid_sample(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    int64_t pixels = shape_product(x, 2, x->rank);
    int64_t points = shape_product(c->out, 2, x->rank);
    int64_t channels = x->shape[1];
    for (int64_t i = 0; i < x->shape[0] * points; i++) {
        int64_t at[MOST_TAPS * MOST_TAPS * MOST_TAPS];
        double weight[COUNT_OF(at)];
        const float *point = (const float *)c->in[1]->data + i * (x->rank - 2);
        int count = point_taps(c, point, at, weight);
        bool is_nowhere = false;
        for (int axis = 0; axis < x->rank - 2; axis++)
            is_nowhere = is_nowhere || isnan(point[axis]);
        for (int64_t plane = i / points * channels, end = plane + channels; plane < end; plane++) {
            double sum = is_nowhere ? NAN : 0;
            for (int k = 0; k < count; k++)
                sum += weight[k] * ((const float *)x->data)[plane * pixels + at[k]];
            ((float *)c->out->data)[plane * points + i % points] = (float)sum;
        }
    }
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

typedef struct roi_attrs {
    int64_t height, width, samples;
    float scale;
    int aligned, max;
} roi_attrs;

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

static side side_of(const op_call *c, const float *ends, int axis) {
    const roi_attrs *a = c->attrs;
    float shift = a->aligned ? 0.5F : 0;
    side s = {ends[0] * a->scale - shift, .size = c->in[0]->shape[axis]};
    float length = ends[2] * a->scale - shift - s.start;
    s.bin = (!a->aligned && length < 1 ? 1 : length) / (float)c->out->shape[axis];
    if (isfinite(s.bin) && s.bin <= (float)(MOST_SAMPLES + 2 * s.size))
        s.samples = a->samples ? a->samples : s.bin > 0 ? (int64_t)ceilf(s.bin) : 0;
    else
        error_set(c->ctx, FXQ_ERROR_INVALID, "a box from %g to %g is far larger than the image",
                  ends[0], ends[2]);
    return s;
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

/* The maximum is ONNX's: over the weighted corners, not over the samples that they add up to. */
static float pool_bin(const float *plane, const side *rows, const side *columns, int64_t row,
                      int64_t column, bool max) {
    int64_t count = rows->samples * columns->samples;
    double result = max && count ? -INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        taps y = side_taps(rows, row, i / columns->samples);
        taps x = side_taps(columns, column, i % columns->samples);
        for (int k = 0; k < 4; k++) {
            double term = y.count && x.count ? y.weight[k / 2] * x.weight[k % 2] *
                                                   plane[y.at[k / 2] * columns->size + x.at[k % 2]]
                                             : 0;
            result = !max ? result + term : term > result ? term : result;
        }
    }
    return (float)(max ? result : result / (double)max64(count, 1));
}

static void eval_roi_align(const op_call *c) {
    const roi_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    float *y = c->out->data;
    for (int64_t box = 0; box < c->out->shape[0]; box++) {
        int64_t image = element_integer(c->in[2], box);
        side columns = side_of(c, (const float *)c->in[1]->data + 4 * box, 3);
        side rows = side_of(c, (const float *)c->in[1]->data + 4 * box + 1, 2);
        if (image < 0 || image >= x->shape[0])
            error_set(c->ctx, FXQ_ERROR_INVALID, "image %lld is outside a batch of %lld",
                      (long long)image, (long long)x->shape[0]);
        for (int64_t k = 0; k < x->shape[1] && !failed(c->ctx); k++) {
            const float *plane =
                (const float *)x->data + (image * x->shape[1] + k) * rows.size * columns.size;
            for (int64_t i = 0; i < a->height * a->width; i++)
                *y++ = pool_bin(plane, &rows, &columns, i / a->width, i % a->width, a->max);
        }
    }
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
