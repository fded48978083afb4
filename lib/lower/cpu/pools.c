/* Max and average pools. */
#include "lower/cpu/cpu.h"

/* A sum of this many codes fits int32. */
enum { MOST_POOLED = 1 << 23 };

typedef struct pool_job {
    const kernel_call *k;
    window w;
} pool_job;

/* The taps along one axis that fall inside the input, and how many an average divides by. */
typedef struct span {
    int64_t start, count, divisor;
} span;

static span span_at(const window *w, const layer_attrs *a, int axis, int64_t index) {
    int64_t origin = index * w->stride[axis] - w->before[axis];
    int64_t gap = w->dilation[axis];
    if (origin >= 0 && origin + (w->kernel[axis] - 1) * gap < w->in[axis])
        return (span){origin, w->kernel[axis], w->kernel[axis]}; /* without the divisions */
    int64_t first = ceil_div(max64(-origin, 0), gap);
    int64_t end = min64(w->kernel[axis], ceil_div(max64(w->in[axis] - origin, 0), gap));
    int64_t padded = min64(w->kernel[axis], ceil_div(w->in[axis] + w->after[axis] - origin, gap));
    int64_t count = max64(end - first, 0);
    return (span){count ? origin + first * gap : 0, count, a->count_padding ? padded : count};
}

static void pool_pixel(const kernel_call *k, const pool_window *area, int64_t divisor, void *y) {
    const op_call *c = k->op;
    const window_kernels *kernels = k->isa->windows;
    if (c->op == &op_qavg_pool) {
        qparams p = qparams_at(c->in + QPOOL_Y_SCALE, 0);
        kernels->average_codes(area, qparams_at(c->in + QPOOL_X_SCALE, 0).zero_point,
                               average_multiplier(c, divisor),
                               limits_of(p, output_codes(c->attrs, p)), y);
    } else if (c->op == &op_avg_pool) {
        kernels->average_floats(area, 1 / (float)divisor, y);
    } else if (c->out->dtype == FXQ_U8) {
        kernels->max_codes(area, y);
    } else {
        kernels->max_floats(area, y);
    }
}

static void pool_lines(const void *job, int64_t first, int64_t end) {
    const pool_job *j = job;
    const window *w = &j->w;
    const op_call *c = j->k->op;
    pool_window area = {.row_step = size_mul(w->dilation[HEIGHT], w->in[WIDTH] * w->in_channels),
                        .column_step = size_mul(w->dilation[WIDTH], w->in_channels),
                        .channels = w->in_channels};
    for (int64_t line = first; line < end; line++) {
        span rows = span_at(w, c->attrs, HEIGHT, line % w->out[HEIGHT]);
        int64_t image = line / w->out[HEIGHT];
        for (int64_t x = 0; x < w->out[WIDTH]; x++) {
            span columns = span_at(w, c->attrs, WIDTH, x);
            area.first = element_address(
                c->in[0], window_input(w, image, 0, rows.start * w->in[WIDTH] + columns.start));
            area.rows = rows.count;
            area.columns = columns.count;
            pool_pixel(j->k, &area, max64(1, rows.divisor * columns.divisor),
                       element_address(c->out, (line * w->out[WIDTH] + x) * w->out_channels));
        }
    }
}

static void run_pool(const kernel_call *k) {
    pool_job j = {k, window_of(k->op, NULL)};
    if (k->op->op == &op_qavg_pool && j.w.taps > MOST_POOLED)
        op_eval(k->op);
    else
        run_ranges(k, j.w.images * j.w.out[HEIGHT],
                   size_mul(j.w.out[WIDTH] * j.w.out_channels, j.w.taps) / 4, pool_lines, &j);
}

static bool is_plain_pool(const fxq_node *n, const op_call *c) {
    return has_plain_window(c) && c->out->dtype != FXQ_S8 &&
           (n->op != &op_qavg_pool ||
            (has_plain_params(c, QPOOL_X_SCALE) && has_plain_params(c, QPOOL_Y_SCALE)));
}

static const kernel pooling = {"pool", run_pool};

const converter cpu_pools[] = {
    {&op_max_pool, &pooling, is_plain_pool},
    {&op_avg_pool, &pooling, is_plain_pool},
    {&op_qavg_pool, &pooling, is_plain_pool},
    {0},
};
