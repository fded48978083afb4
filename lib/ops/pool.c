/* Max and average pools. */
#include "ops/pool.h"

#include "base/sums.h"

#include <float.h>
#include <math.h>

bool infer_pool(const op_call *c) {
    const int_list *kernel = &((const layer_attrs *)c->attrs)->kernel;
    return infer_window(c, kernel->at, kernel->count);
}

int64_t pool_taps(const op_call *c) {
    return window_of(c, NULL).taps;
}

static int64_t taps_within(int64_t pixels, int64_t dilation) {
    return pixels <= 0 ? 0 : dilation == 1 ? pixels : ceil_div(pixels, dilation);
}

pool_span span_at(pool_axis a, int64_t index) {
    const int64_t origin = index * a.stride - a.before;
    const int64_t first = taps_within(-origin, a.dilation);
    const int64_t count = max64(min64(a.taps, taps_within(a.in - origin, a.dilation)) - first, 0);
    return (pool_span){count ? origin + first * a.dilation : 0, count,
                       min64(a.taps, taps_within(a.in + a.after - origin, a.dilation))};
}

bool is_whole_image(const window *w) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (w->kernel[axis] != w->in[axis] || w->before[axis] ||
            (w->dilation[axis] > 1 && w->in[axis] > 1))
            return false;
    return w->out_pixels == 1;
}

typedef struct peak {
    double value;
    int64_t pixel;
} peak;

/* The pixel is that of the first maximum, or of the last NaN. A window that lies wholly in the
 * padding gives the lowest finite value, at pixel -1. */
static peak window_peak(const op_call *c, const window *w, place p) {
    peak best = {-INFINITY, -1};
    EACH_TAP(t, w, p.pixel) {
        if (t.pixel < 0)
            continue;
        double value = element_real(c->in[0], window_input(w, p.image, p.channel, t.pixel));
        bool wins = best.pixel < 0 || value > best.value || isnan(value);
        best = (peak){larger_real(value, best.value), wins ? t.pixel : best.pixel};
    }
    return best.pixel < 0 ? (peak){-FLT_MAX, -1} : best;
}

/* The taps of a window along one axis. */
typedef struct tap_line {
    int64_t count, step;
    bool in_order;
} tap_line;

/* Adds along the first of `count` axes, then adds those sums along the second, and so on. */
static float nested_sum(const float *x, const tap_line *lines, int count) {
    const tap_line line = lines[count - 1];
    ordered_sum sum = {0};
    float plain = 0;
    for (int64_t k = 0; k < line.count; k++) {
        float term = count > 1 ? nested_sum(x + k * line.step, lines, count - 1) : x[k * line.step];
        if (line.in_order)
            plain += term;
        else
            sum_add(&sum, term);
    }
    return line.in_order ? plain : sum_result(&sum);
}

/* The average of a whole image is its `mean`, in which the pixels are one line. */
static float window_average(const op_call *c, const window *w, place p) {
    const bool counts_padding = ((const layer_attrs *)c->attrs)->count_padding;
    const int unused = SPATIAL_AXES + 2 - c->out->rank;
    const float *x = (const float *)c->in[0]->data + window_input(w, p.image, p.channel, 0);
    int64_t step = w->channels_last ? w->in_channels : 1;
    if (is_whole_image(w))
        return nested_sum(x, &(tap_line){w->in_pixels, step}, 1) / (float)w->in_pixels;
    tap_line lines[SPATIAL_AXES];
    int64_t divisor = 1;
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        const pool_span span = span_at(pool_axis_of(w, axis), p.pixel % w->out[axis]);
        if (!span.count)
            return 0;
        lines[axis] = (tap_line){span.count, span.count > 1 ? step * w->dilation[axis] : 0,
                                 span.count <= MOST_TAPS_IN_ORDER};
        divisor = size_mul(divisor, counts_padding ? span.padded : span.count);
        x += span.start * step;
        step *= w->in[axis];
        p.pixel /= w->out[axis];
    }
    return nested_sum(x, lines + unused, SPATIAL_AXES - unused) / (float)divisor;
}

static void eval_pool(const op_call *c) {
    window w = window_of(c, NULL);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        if (c->op == &op_argmax_pool)
            element_set_integer(c->out, i, window_peak(c, &w, p).pixel);
        else
            element_set_real(c->out, i,
                             c->op == &op_avg_pool ? window_average(c, &w, p)
                                                   : window_peak(c, &w, p).value);
    }
}

static bool infer_argmax_pool(const op_call *c) {
    bool ok = infer_pool(c);
    c->out->dtype = FXQ_S64;
    return ok;
}

const fxq_op op_argmax_pool = {
    .name = "argmax_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32 | T_U8 | T_S8, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .infer = infer_argmax_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};

const fxq_op op_max_pool = {
    .name = "max_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32 | T_U8 | T_S8, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};

const fxq_op op_avg_pool = {
    .name = "avg_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}),
    ATTRS(layer_attrs, AVG_POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};
