/* Pools, and the ops that move pixels. */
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

/* A batch of matrices, in the result's terms: each row of the result is a column of the input. */
typedef struct transpose_job {
    const kernel_call *k;
    walk w;
} transpose_job;

static void transpose_rows(const void *job, int64_t first, int64_t end) {
    enum { BLOCK = 1024 };
    const transpose_job *j = job;
    const op_call *c = j->k->op;
    int64_t height = j->w.size[j->w.rank - 2];
    while (first < end) {
        int64_t count = min64(min64(height - first % height, end - first), BLOCK);
        int64_t at[WALK_OPERANDS];
        walk_row(&j->w, first, at);
        j->k->isa->windows->transpose(element_address(c->in[0], at[0]), j->w.step[0],
                                      element_address(c->out, first * j->w.length), j->w.length,
                                      j->w.length, count, dtypes[c->out->dtype].size);
        first += count;
    }
}

static void run_transpose(const kernel_call *k) {
    strides from = transposed_strides(k->op);
    transpose_job j = {k, walk_strided(k->op->out, &from, 1)};
    if (j.w.rank >= 2 && j.w.stride[0].at[j.w.rank - 2] == 1)
        run_ranges(k, j.w.rows, j.w.length, transpose_rows, &j);
    else
        op_eval(k->op);
}

static bool has_small_elements(const fxq_node *n, const op_call *c) {
    (void)n;
    return dtypes[c->out->dtype].size == 1 || dtypes[c->out->dtype].size == sizeof(float);
}

static int64_t concat_rows(const op_call *c) {
    return shape_product(c->out, 0, (int)((const axis_attrs *)c->attrs)->axis);
}

/* A few rows at a time, so that the result's stay in the cache from one part to the next. */
static void concat_range(const void *job, int64_t first, int64_t end) {
    enum { CACHED_BYTES = 8 << 10 };
    const kernel_call *k = job;
    const op_call *c = k->op;
    int64_t rows = concat_rows(c);
    int64_t row_bytes = (int64_t)tensor_bytes(c->out) / rows;
    int64_t lengths[MAX_PARAMS];
    for (int i = 0; i < c->count; i++)
        lengths[i] = (int64_t)tensor_bytes(c->in[i]) / rows;
    for (int64_t most = ceil_div(CACHED_BYTES, row_bytes); first < end; first += most) {
        uint8_t *to = (uint8_t *)c->out->data + first * row_bytes;
        for (int i = 0; i < c->count; to += lengths[i++])
            if (lengths[i])
                k->isa->windows->copy_rows((const uint8_t *)c->in[i]->data + first * lengths[i], to,
                                           row_bytes, min64(most, end - first), lengths[i]);
    }
}

static void run_concat(const kernel_call *k) {
    int64_t rows = concat_rows(k->op);
    run_ranges(k, rows, (int64_t)tensor_bytes(k->op->out) / rows / GEMM_WORD, concat_range, k);
}

static const kernel joining = {"concat", run_concat};
static const kernel pooling = {"pool", run_pool};
static const kernel transposing = {"transpose", run_transpose};

const converter cpu_windows[] = {
    {&op_max_pool, &pooling, is_plain_pool},
    {&op_avg_pool, &pooling, is_plain_pool},
    {&op_qavg_pool, &pooling, is_plain_pool},
    {&op_transpose, &transposing, has_small_elements},
    {&op_concat, &joining},
    {0},
};
