/* What a float convolution computes, in the order that base/layer_order.h gives. */
#include "ops/chains.h"
#include "ops/window.h"

#include <math.h>

/* A *plane* is the results of one image at one depth. The taps along the depth count as more inputs
 * of a filter, so that each plane is a convolution over two axes. */
typedef struct convolution {
    const op_call *call;
    window w;
    int64_t groups, filters, channels; /* the last two are those of one group */
    int64_t inputs, taps;              /* of a filter over two axes */
    bool by_columns;
} convolution;

/* The plane's image and depth, and the first channel of a group of its input. */
typedef struct plane {
    int64_t image, z, first_channel;
} plane;

static convolution convolution_of(const op_call *c) {
    convolution v = {c, window_of(c, c->in[1]), ((const layer_attrs *)c->attrs)->groups};
    v.filters = v.w.out_channels / v.groups;
    v.channels = c->in[1]->shape[1];
    v.inputs = v.channels * v.w.kernel[DEPTH];
    /* Without inputs, visiting the taps would take steps that the op does not count. */
    v.taps = v.inputs ? v.w.kernel[HEIGHT] * v.w.kernel[WIDTH] : 0;
    v.by_columns = sums_by_columns(v.groups, v.w.out_channels, v.inputs, v.taps);
    return v;
}

/* The line and the column of the window of the tap that comes at that index in a sum. */
static int64_t tap_line(const convolution *v, int64_t index) {
    return v->by_columns ? index % v->w.kernel[HEIGHT] : index / v->w.kernel[WIDTH];
}

static int64_t tap_column(const convolution *v, int64_t index) {
    return v->by_columns ? index / v->w.kernel[HEIGHT] : index % v->w.kernel[WIDTH];
}

static float weight_at(const convolution *v, int64_t filter, int64_t input, int64_t y, int64_t x) {
    const int64_t *size = v->w.kernel;
    int64_t stack =
        (filter * v->channels + input % v->channels) * size[DEPTH] + input / v->channels;
    return ((const float *)v->call->in[1]->data)[(stack * size[HEIGHT] + y) * size[WIDTH] + x];
}

/* Reads the inputs at one pixel of the padded input. */
static void read_pixel(const convolution *v, plane p, int64_t y, int64_t x, float *to) {
    const window *w = &v->w;
    const float *from = v->call->in[0]->data;
    y -= w->before[HEIGHT];
    x -= w->before[WIDTH];
    for (int64_t t = 0; t < w->kernel[DEPTH]; t++) {
        int64_t z = p.z * w->stride[DEPTH] + t * w->dilation[DEPTH] - w->before[DEPTH];
        bool inside =
            z >= 0 && z < w->in[DEPTH] && y >= 0 && y < w->in[HEIGHT] && x >= 0 && x < w->in[WIDTH];
        int64_t pixel = inside ? (z * w->in[HEIGHT] + y) * w->in[WIDTH] + x : 0;
        for (int64_t k = 0; k < v->channels; k++)
            *to++ = inside ? from[window_input(w, p.image, p.first_channel + k, pixel)] : 0;
    }
}

static float *result_at(const convolution *v, plane p, int64_t filter, int64_t y, int64_t x) {
    int64_t pixel = (p.z * v->w.out[HEIGHT] + y) * v->w.out[WIDTH] + x;
    return (float *)v->call->out->data + window_output(&v->w, (place){p.image, filter, pixel});
}

static plane plane_at(const convolution *v, int64_t index, int64_t group) {
    return (plane){index / v->w.out[DEPTH], index % v->w.out[DEPTH], group * v->channels};
}

static bool is_finite_plane(const convolution *v, plane p, float *room) {
    const window *w = &v->w;
    bool finite = true;
    for (int64_t i = 0; i < w->in[HEIGHT] * w->in[WIDTH]; i++) {
        read_pixel(v, p, w->before[HEIGHT] + i / w->in[WIDTH], w->before[WIDTH] + i % w->in[WIDTH],
                   room);
        for (int64_t k = 0; k < v->inputs; k++)
            finite = finite && isfinite(room[k]);
    }
    return finite;
}

static bool suits_patches(const convolution *v) {
    bool suits = v->groups == 1 && filters_suit_float_patches(v->filters, v->inputs);
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        suits =
            suits && v->w.kernel[axis] == 3 && v->w.stride[axis] == 1 && v->w.dilation[axis] == 1;
    return suits && result_suits_float_patches(v->w.out[HEIGHT], v->w.out[WIDTH]);
}

/* Forms each sum of a group as one chain. With `only_unbounded`, it leaves out the finite planes.
 */
static void convolve_directly(const convolution *v, int64_t group, bool only_unbounded) {
    const window *w = &v->w;
    int64_t terms = v->taps * v->inputs;
    int64_t first = group * v->filters;
    float *weights = work_memory(v->call->ctx, terms + 1, (v->filters + 1) * sizeof(float));
    if (!weights)
        return;
    float *window_values = weights + terms * v->filters;
    float *sums = window_values + terms;
    for (int64_t k = 0; k < terms; k++)
        for (int64_t j = 0, t = k / v->inputs; j < v->filters; j++)
            weights[k * v->filters + j] =
                weight_at(v, first + j, k % v->inputs, tap_line(v, t), tap_column(v, t));
    for (int64_t index = 0; index < w->images * w->out[DEPTH]; index++) {
        plane p = plane_at(v, index, group);
        if (only_unbounded && is_finite_plane(v, p, window_values))
            continue;
        for (int64_t i = 0; i < w->out[HEIGHT] * w->out[WIDTH]; i++) {
            int64_t y = i / w->out[WIDTH];
            int64_t x = i % w->out[WIDTH];
            for (int64_t t = 0; t < v->taps; t++)
                read_pixel(v, p, y * w->stride[HEIGHT] + tap_line(v, t) * w->dilation[HEIGHT],
                           x * w->stride[WIDTH] + tap_column(v, t) * w->dilation[WIDTH],
                           window_values + t * v->inputs);
            add_products(start_chains(sums, v->call->in[2], first, v->filters), window_values,
                         (chain_weights){weights, terms, v->filters, v->filters, 1});
            for (int64_t j = 0; j < v->filters; j++)
                *result_at(v, p, first + j, y, x) = sums[j];
        }
    }
}

enum { SIDE = PATCH_PIXELS, POSITIONS = SIDE * SIDE };
/* Transformed weights take four times the room, so only this many filters are held at a time. */
enum { PATCH_FILTERS = 64 };

/* The next three each transform one channel, whose 6x6 positions lie `step` apart. */

static void transform_filter(const convolution *v, int64_t filter, int64_t input, float *to,
                             int64_t step) {
    float g[3][3];
    for (int t = 0; t < 9; t++)
        g[t / 3][t % 3] = weight_at(v, filter, input, t / 3, t % 3);
    for (int i = 0; i < SIDE; i++) {
        float across[3];
        for (int x = 0; x < 3; x++)
            across[x] = WEIGHT_AT(i, g[0][x], g[1][x], g[2][x]);
        for (int j = 0; j < SIDE; j++)
            to[(i * SIDE + j) * step] = WEIGHT_AT(j, across[0], across[1], across[2]);
    }
}

#define SIX(x, step) \
    (x)[0], (x)[step], (x)[2 * (step)], (x)[3 * (step)], (x)[4 * (step)], (x)[5 * (step)]
#define APPLY(transform, to, ...) transform(float, to, __VA_ARGS__)

static void transform_pixels(float *patch, int64_t step) {
    float columns[SIDE * SIDE];
    for (int64_t j = 0; j < SIDE; j++)
        APPLY(TRANSFORM_INPUT, columns + j * SIDE, SIX(patch + j * step, SIDE * step));
    for (int64_t i = 0; i < SIDE; i++) {
        float line[SIDE];
        APPLY(TRANSFORM_INPUT, line, SIX(columns + i, (int64_t)SIDE));
        for (int j = 0; j < SIDE; j++)
            patch[(i * SIDE + j) * step] = line[j];
    }
}

static void transform_sums(const float *sums, int64_t step, float results[][PATCH_RESULTS]) {
    float columns[SIDE * PATCH_RESULTS];
    for (int64_t j = 0; j < SIDE; j++)
        APPLY(TRANSFORM_SUMS, columns + j * PATCH_RESULTS, SIX(sums + j * step, SIDE * step));
    for (int i = 0; i < PATCH_RESULTS; i++)
        APPLY(TRANSFORM_SUMS, results[i], SIX(columns + i, (int64_t)PATCH_RESULTS));
}

/* Some filters, and room for one patch. All three arrays are ordered by position first. */
typedef struct patch_work {
    int64_t first_filter, filters;
    float *weights, *pixels, *sums;
} patch_work;

static void convolve_patch(const convolution *v, const patch_work *work, plane p, int64_t y,
                           int64_t x) {
    int64_t filters = work->filters;
    for (int i = 0; i < POSITIONS; i++)
        read_pixel(v, p, y + i / SIDE, x + i % SIDE, work->pixels + i * v->inputs);
    for (int64_t k = 0; k < v->inputs; k++)
        transform_pixels(work->pixels + k, v->inputs);
    for (int i = 0; i < POSITIONS; i++)
        add_products(start_chains(work->sums + i * filters, NULL, 0, filters),
                     work->pixels + i * v->inputs,
                     (chain_weights){work->weights + i * v->inputs * filters, v->inputs, filters,
                                     filters, 1});
    for (int64_t filter = work->first_filter; filter < work->first_filter + filters; filter++) {
        float results[PATCH_RESULTS][PATCH_RESULTS];
        float bias = 0;
        start_chains(&bias, v->call->in[2], filter, 1);
        transform_sums(work->sums + filter - work->first_filter, filters, results);
        for (int i = 0; i < PATCH_RESULTS && y + i < v->w.out[HEIGHT]; i++)
            for (int j = 0; j < PATCH_RESULTS && x + j < v->w.out[WIDTH]; j++)
                *result_at(v, p, filter, y + i, x + j) = results[i][j] * PATCH_UNIT + bias;
    }
}

/* Returns whether that was all the planes: those that are not finite are left out. */
static bool convolve_in_patches(const convolution *v, int64_t first_filter) {
    patch_work work = {first_filter, min64(PATCH_FILTERS, v->filters - first_filter)};
    int64_t matrix = v->inputs * work.filters;
    work.weights =
        work_memory(v->call->ctx, matrix + v->inputs + work.filters, POSITIONS * sizeof(float));
    if (!work.weights)
        return true;
    work.pixels = work.weights + POSITIONS * matrix;
    work.sums = work.pixels + POSITIONS * v->inputs;
    for (int64_t i = 0; i < matrix; i++)
        transform_filter(v, first_filter + i % work.filters, i / work.filters, work.weights + i,
                         matrix);
    bool all = true;
    for (int64_t index = 0; index < v->w.images * v->w.out[DEPTH]; index++) {
        plane p = plane_at(v, index, 0);
        bool finite = is_finite_plane(v, p, work.pixels);
        all = all && finite;
        for (int64_t y = 0; finite && y < v->w.out[HEIGHT]; y += PATCH_RESULTS)
            for (int64_t x = 0; x < v->w.out[WIDTH]; x += PATCH_RESULTS)
                convolve_patch(v, &work, p, y, x);
    }
    return all;
}

void eval_conv(const op_call *c) {
    const convolution v = convolution_of(c);
    bool in_patches = suits_patches(&v);
    bool done = in_patches;
    for (int64_t filter = 0; in_patches && filter < v.filters; filter += PATCH_FILTERS)
        done = convolve_in_patches(&v, filter);
    for (int64_t group = 0; !done && group < v.groups; group++)
        convolve_directly(&v, group, in_patches);
}

/* What one input pixel adds to each filter at each tap. `pixel` has room for its channels. */
static void multiply_pixel(const op_call *c, const window *w, place p, float *pixel, float *patch) {
    int64_t groups = ((const layer_attrs *)c->attrs)->groups;
    int64_t inputs = w->in_channels / groups;
    int64_t row = weights_per_output(c->in[1]);
    const float *weights = c->in[1]->data;
    for (int64_t k = 0; k < w->in_channels; k++)
        pixel[k] = ((const float *)c->in[0]->data)[window_input(w, p.image, k, p.pixel)];
    for (int64_t group = 0; group < groups; group++)
        add_products(start_chains(patch + group * row, NULL, 0, row), pixel + group * inputs,
                     (chain_weights){weights + group * inputs * row, inputs, row, row, 1});
}

/* A result starts as its bias. Each input pixel in turn then adds a sum over its channels. */
void eval_conv_transpose(const op_call *c) {
    window w = window_of(c, c->in[1]);
    window back = window_mirrored(w);
    float *y = c->out->data;
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++)
        start_chains(y + i, c->in[2], window_place(&w, i).channel, 1);
    if (!w.in_channels)
        return;
    int64_t patch_size = w.out_channels * w.taps;
    float *patch = work_memory(c->ctx, patch_size + w.in_channels, sizeof *patch);
    for (int64_t i = 0; patch && i < w.images * w.in_pixels; i++) {
        place p = {i / w.in_pixels, 0, i % w.in_pixels};
        multiply_pixel(c, &w, p, patch + patch_size, patch);
        EACH_TAP(t, &back, p.pixel) {
            for (int64_t k = 0; t.pixel >= 0 && k < w.out_channels; k++)
                y[window_output(&w, (place){p.image, k, t.pixel})] += patch[k * w.taps + t.index];
        }
    }
}
