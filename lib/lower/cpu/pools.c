/* Max and average pools. */
#include "kernels/pools.h"
#include "lower/cpu/cpu.h"

/* A sum of this many codes fits int32. */
enum { MOST_POOLED = 1 << 23 };

typedef struct bound_pool {
    work_split work; /* over the lines of the result */
    window w;
    bool averages, has_codes, count_padding;
    /* Of an average of codes. */
    qparams x, y;
    code_limits limits;
} bound_pool;

static int64_t bind_pool(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of(c, NULL);
    bound_pool *b = bound;
    *b = (bound_pool){
        .work = {w.images * w.out[HEIGHT], size_mul(w.out[WIDTH] * w.out_channels, w.taps) / 4},
        .w = w,
        .averages = c->op != &op_max_pool,
        .has_codes = c->out->dtype == FXQ_U8,
        .count_padding = ((const layer_attrs *)c->attrs)->count_padding,
    };
    if (c->op != &op_qavg_pool)
        return 0;
    b->x = operand_qparams(c, OPERAND_INPUT);
    b->y = operand_qparams(c, OPERAND_RESULT);
    b->limits = limits_of(b->y, output_codes(c->attrs, b->y));
    return w.taps > MOST_POOLED ? FXQ_KERNEL_DECLINES : 0;
}

/* The taps along one axis that fall inside the input, and how many an average divides by. */
typedef struct span {
    int64_t start, count, divisor;
} span;

static span span_at(const bound_pool *b, int axis, int64_t index) {
    const window *w = &b->w;
    int64_t origin = index * w->stride[axis] - w->before[axis];
    int64_t gap = w->dilation[axis];
    if (origin >= 0 && origin + (w->kernel[axis] - 1) * gap < w->in[axis])
        return (span){origin, w->kernel[axis], w->kernel[axis]}; /* without the divisions */
    int64_t first = ceil_div(max64(-origin, 0), gap);
    int64_t end = min64(w->kernel[axis], ceil_div(max64(w->in[axis] - origin, 0), gap));
    int64_t padded = min64(w->kernel[axis], ceil_div(w->in[axis] + w->after[axis] - origin, gap));
    int64_t count = max64(end - first, 0);
    return (span){count ? origin + first * gap : 0, count, b->count_padding ? padded : count};
}

static void pool_pixel(const kernel_call *k, const pool_window *area, int64_t divisor, void *y) {
    const bound_pool *b = k->bound;
    const pool_kernels *kernels = k->isa->pools;
    if (b->averages && b->has_codes)
        kernels->average_codes(area, b->x.zero_point, average_ratio(b->x, b->y, divisor), b->limits,
                               y);
    else if (b->averages)
        kernels->average_floats(area, 1 / (float)divisor, y);
    else if (b->has_codes)
        kernels->max_codes(area, y);
    else
        kernels->max_floats(area, y);
}

static void pool_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_pool *b = k->bound;
    const window *w = &b->w;
    const int64_t size = b->has_codes ? 1 : sizeof(float);
    pool_window area = {.row_step = size_mul(w->dilation[HEIGHT], w->in[WIDTH] * w->in_channels),
                        .column_step = size_mul(w->dilation[WIDTH], w->in_channels),
                        .channels = w->in_channels};
    for (int64_t line = first; line < end; line++) {
        span rows = span_at(b, HEIGHT, line % w->out[HEIGHT]);
        int64_t image = line / w->out[HEIGHT];
        for (int64_t x = 0; x < w->out[WIDTH]; x++) {
            span columns = span_at(b, WIDTH, x);
            int64_t corner = window_input(w, image, 0, rows.start * w->in[WIDTH] + columns.start);
            area.first = (const char *)k->in[0] + corner * size;
            area.rows = rows.count;
            area.columns = columns.count;
            pool_pixel(k, &area, max64(1, rows.divisor * columns.divisor),
                       (char *)k->out[0] + (line * w->out[WIDTH] + x) * w->out_channels * size);
        }
    }
}
RANGE_KERNEL(pool, bound_pool, bind_pool, .name = "pool");

static const char *check_pool(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    if (!has_plain_window(c))
        return NOT_PLAIN_WINDOW;
    if (c->op == &op_qavg_pool && !(has_plain_params(coded_operand(c, OPERAND_INPUT)) &&
                                    has_plain_params(coded_operand(c, OPERAND_RESULT))))
        return NOT_PLAIN_PARAMS;
    return c->out->dtype == FXQ_S8 ? "its codes are not u8" : NULL;
}

const fxq_converter_def cpu_pools[] = {
    KERNEL_ROW("max_pool", &pool_step, check_pool),
    KERNEL_ROW("avg_pool", &pool_step, check_pool),
    KERNEL_ROW("qavg_pool", &pool_step, check_pool),
    {0},
};
