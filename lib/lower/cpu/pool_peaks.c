/* The positions of a pool's maxima, a window at a time. */
#include "lower/cpu/pools.h"

typedef struct bound_peaks {
    work_split work; /* over the lines of the result */
    pool_shape shape;
    fxq_dtype dtype;
} bound_peaks;

static int64_t bind_peaks(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of(c, NULL);
    const pool_shape s = pool_shape_of(&w);
    *(bound_peaks *)bound = (bound_peaks){
        {s.images * w.out[DEPTH] * w.out[HEIGHT], size_mul(w.out[WIDTH] * s.channels, w.taps)},
        s,
        c->in[0]->dtype};
    return w.in_pixels > INT32_MAX ? FXQ_KERNEL_DECLINES : 0;
}

static void peaks_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_peaks *b = k->bound;
    const pool_axis *axes = b->shape.axes;
    const int64_t channels = b->shape.channels;
    const int64_t plane = axes[HEIGHT].in * axes[WIDTH].in;
    pool_window w = {.dtype = b->dtype,
                     .channels = channels,
                     .steps = {size_mul(axes[DEPTH].dilation, plane),
                               size_mul(axes[HEIGHT].dilation, axes[WIDTH].in),
                               axes[WIDTH].dilation}};
    int64_t *y = (int64_t *)k->out[0] + first * axes[WIDTH].out * channels;
    for (int64_t line = first; line < end; line++) {
        const pool_span planes = span_at(axes[DEPTH], line / axes[HEIGHT].out % axes[DEPTH].out);
        const pool_span rows = span_at(axes[HEIGHT], line % axes[HEIGHT].out);
        const int64_t image = line / axes[HEIGHT].out / axes[DEPTH].out;
        w.image = (const char *)k->in[0] +
                  image * axes[DEPTH].in * plane * channels * (int64_t)dtypes[b->dtype].size;
        w.counts[DEPTH] = planes.count;
        w.counts[HEIGHT] = rows.count;
        for (int64_t x = 0; x < axes[WIDTH].out; x++, y += channels) {
            const pool_span columns = span_at(axes[WIDTH], x);
            w.first = planes.start * plane + rows.start * axes[WIDTH].in + columns.start;
            w.counts[WIDTH] = columns.count;
            if (planes.count && rows.count && columns.count)
                k->isa->pools->find_peaks(&w, y);
            else
                memset(y, -1, (size_t)channels * sizeof *y);
        }
    }
}

static bool run_peaks(const kernel_call *k) {
    const work_split *work = &((const bound_peaks *)k->bound)->work;
    run_ranges(k->pool, work->items, work->cost, peaks_range, k);
    return true;
}

const kernel peaks_step = {sizeof(kernel), "pool-positions", sizeof(bound_peaks), bind_peaks,
                           run_peaks};
