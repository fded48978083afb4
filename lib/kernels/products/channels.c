/* The depthwise products, in which each channel has a filter of its own. */
#include "kernels/products/panels.h"

static int64_t bind_depthwise(const product *self, const void *packed, const product_sizes *sizes,
                              void *plan) {
    const packed_panels *l = packed;
    direct_plan *p = plan;
    *p = start_plan(self, l, sizes);
    divide_work(p, l, STREAMED_ROWS,
                sizes->x.out >= STREAMED_ROWS ? self->tile.rows : sizes->x.out);
    int64_t pixels = depthwise_span(&sizes->x, min64(sizes->x.out, DEPTHWISE_STRETCH));
    p->scratch_bytes =
        round_up(size_mul(pixels, l->run_words * self->tile.columns * GEMM_WORD), MEMORY_ALIGNMENT);
    return size_mul(p->scratch_bytes, sizes->threads);
}

/* Strips are as wide as the first-level cache allows, and bands as high as the second does. */
static int64_t bind_squares(const product *self, const void *packed, const product_sizes *sizes,
                            void *plan) {
    enum { RING_BYTES = 14 << 10, BAND_BYTES = 96 << 10, LEAST_LINES = 8, LEAST_STRIP = 14 };
    const packed_panels *l = packed;
    const window_axis *x = &sizes->x;
    direct_plan *p = plan;
    *p = start_plan(self, l, sizes);
    int64_t most_rows = BAND_BYTES / (l->channels * l->element_size * x->stride * x->stride);
    divide_work(p, l, max64(most_rows, LEAST_LINES * x->out),
                sizes->y.out / sizes->threads > LEAST_LINES ? 2 * x->out : x->out);
    int64_t ring = square_ring_lines(x->taps, self->tile.depth);
    int64_t result_bytes = ring * x->stride * min64(l->channels, self->tile.columns) * GEMM_WORD;
    int64_t widest = min64(max64(RING_BYTES / result_bytes, LEAST_STRIP), WIDEST_STRIP);
    int64_t strips = ceil_div(x->out, widest);
    p->strip = min64(round_up(ceil_div(x->out, strips), 4), x->out);
    p->scratch_bytes = ring * square_line_bytes(x, p->strip, self->tile.columns);
    return p->scratch_bytes * sizes->threads;
}

typedef struct depthwise_job {
    const product_call *call;
    const panel_kernels *kernels;
    gemm shared;
} depthwise_job;

static void depthwise_task(const void *job, int64_t task, int thread) {
    const depthwise_job *j = job;
    const packed_panels *l = j->call->packed;
    const direct_plan *p = (const direct_plan *)j->call->plan;
    task_part c = part_of(p, l, task);
    gemm g = j->shared;
    depthwise_source s = {
        .pixel_bytes = l->channels * l->element_size,
        .y = p->sizes.y,
        .x = p->sizes.x,
        .padding = padding_of(j->call),
        .strip = p->strip,
        .scratch = (char *)j->call->scratch + thread * p->scratch_bytes,
    };
    for (int64_t i = c.first_panel; i < c.end_panel; i++) {
        gemm_aim(&g, j->call, i, 0);
        s.base = (const uint8_t *)j->call->input + panel_at(l, i)->first_input * l->element_size;
        (s.strip ? j->kernels->squares : j->kernels->depthwise)(&g, &s, c.first_row, c.end_row);
    }
}

static void run_depthwise(const product *self, const product_call *call) {
    pool_run(call->pool, ((const direct_plan *)call->plan)->tasks, depthwise_task,
             &(depthwise_job){call, self->microkernels, gemm_of(call)});
}

static bool accepts_depthwise(const product *self, const product_weights *w) {
    (void)self;
    return is_depthwise(w);
}

static bool accepts_squares(const product *self, const product_weights *w) {
    const window_axis *x = &w->x;
    /* The general product keeps such a window in registers, which is faster if it fills them. */
    if (x->taps == 3 && self->tile.depth > 3 && w->filters > self->tile.columns / 2)
        return false;
    return is_depthwise(w) && !w->has_zero_points && x->taps == w->y.taps && x->taps % 2 &&
           x->taps >= 3 && x->taps <= 7 && x->stride == w->y.stride && x->stride <= 2 &&
           x->dilation == 1 && w->y.dilation == 1;
}

const product_method depthwise_method = {accepts_depthwise, bind_depthwise, run_depthwise,
                                         "depthwise"};
const product_method square_method = {accepts_squares, bind_squares, run_depthwise, "square"};
