/* The dense and depthwise products, which form each sum directly: pointing the microkernels at the
 * input, and cutting the work into tasks. */
#include "kernels/products/panels.h"
#include "kernels/ranges.h"

#include <assert.h>
#include <string.h>

static_assert(sizeof(direct_plan) <= sizeof(product_plan), "product_plan is too small");

enum {
    /* Weights up to this size stay in the second-level cache while rows stream past them. Larger
     * ones stream instead, past as many rows as fit. */
    CACHED_WEIGHT_BYTES = 256 << 10,
    CACHED_INPUT_BYTES = 384 << 10,
    STREAMED_ROWS = 2 * GEMM_BLOCK_ROWS,
    /* Short rows come in greater numbers, since each call of a microkernel has a cost. */
    STREAMED_INPUT_BYTES = 16 << 10,
    LEAST_TASK_MACS = 1 << 18,
    /* An epilogue takes about as long as this many multiply-adds. */
    EPILOGUE_MACS = 32,
    TASKS_PER_THREAD = 4,
};

/* The bytes of an element of the input as the tiles read it: codes may be widened. */
static int64_t read_size(const product *self) {
    return GEMM_WORD / self->tile.depth;
}

static direct_plan start_plan(const product *self, const packed_panels *l, const product_sizes *s) {
    return (direct_plan){
        .sizes = *s,
        .pixel_bytes = l->channels * read_size(self),
        .height = s->y.before + s->y.in + s->y.after,
        .width = s->x.before + s->x.in + s->x.after,
        .rows = s->images * s->y.out * s->x.out,
    };
}

static input_place choose_place(const product *self, const packed_panels *l, const direct_plan *p) {
    const product_sizes *s = &p->sizes;
    if (p->height != s->y.in || p->width != s->x.in)
        return COPIED_WHOLE;
    if (!l->reads_past && read_size(self) == l->element_size)
        return IN_PLACE;
    bool pointwise = s->y.taps == 1 && s->x.taps == 1 && s->y.stride == 1 && s->x.stride == 1;
    return pointwise ? COPIED_BY_TASK : COPIED_WHOLE;
}

/* Padding adds nothing to a sum if its code is 0, as after a ReLU. Leaving it out makes for smaller
 * tiles, so it must be a good part of a deep layer. */
static bool can_skip_padding(const product *self, const packed_panels *l, const product_sizes *s) {
    enum { LEAST_SHARE = 8, LEAST_WORDS = 64 };
    const product_epilogue *e = &l->epilogue;
    return e->kind != PRODUCT_FLOAT && !e->per_row && !e->input_zero && !self->tile.code_offset &&
           !l->zero_points && l->runs_x * l->run_words >= LEAST_WORDS &&
           s->y.in / LEAST_SHARE < s->y.before + s->y.after;
}

/* A task is a chunk of rows by a chunk of panels. A chunk has a multiple of `unit` rows.
 *
 * Threads split the rows if there are enough, as the steps around this one do, so that each mostly
 * reads what it wrote. Each then reads all the weights, which takes more rows to pay if they are
 * large. */
static void divide_work(direct_plan *p, const packed_panels *l, int64_t most_rows, int64_t unit) {
    int64_t macs = size_mul(p->rows, l->weight_bytes + EPILOGUE_MACS * l->filters);
    int64_t worthwhile = max64(macs / LEAST_TASK_MACS, 1);
    int64_t threads = min64(p->sizes.threads, worthwhile);
    int64_t wanted = threads > 1 ? min64(threads * TASKS_PER_THREAD, worthwhile) : 1;
    int64_t least_rows = l->weight_bytes > CACHED_WEIGHT_BYTES ? STREAMED_ROWS : STREAMED_ROWS / 3;
    int64_t row_chunks = max64(ceil_div(p->rows, most_rows), min64(threads, p->rows / least_rows));
    if (row_chunks > threads)
        row_chunks = round_up(row_chunks, threads);
    p->chunk_panels = ceil_div(l->panel_count, max64(wanted / row_chunks, 1));
    p->panel_chunks = ceil_div(l->panel_count, p->chunk_panels);
    row_chunks = max64(row_chunks, ceil_div(threads, p->panel_chunks));
    p->chunk_rows = round_up(ceil_div(p->rows, row_chunks), unit);
    p->tasks = ceil_div(p->rows, p->chunk_rows) * p->panel_chunks;
}

static int64_t most_dense_rows(const direct_plan *p, const packed_panels *l) {
    int64_t pixels = size_mul(min64(p->sizes.y.stride, l->runs_y), p->sizes.x.stride);
    int64_t row_bytes = size_mul(pixels, p->pixel_bytes);
    if (l->weight_bytes > CACHED_WEIGHT_BYTES)
        return max64(STREAMED_ROWS, CACHED_INPUT_BYTES / row_bytes);
    return STREAMED_ROWS * min64(max64(STREAMED_INPUT_BYTES / STREAMED_ROWS / row_bytes, 1), 4);
}

static int64_t copy_bytes(const direct_plan *p) {
    if (p->place == COPIED_BY_TASK)
        return size_mul(p->chunk_rows, p->pixel_bytes);
    int64_t lines =
        p->place == COPIED_BY_LINE ? p->sizes.y.taps : size_mul(p->sizes.images, p->height);
    return size_mul(lines, size_mul(p->width, p->pixel_bytes));
}

int64_t dense_bind(const product *self, const packed_panels *l, const product_sizes *sizes,
                   bool by_line, direct_plan *plan) {
    direct_plan p = start_plan(self, l, sizes);
    p.place = choose_place(self, l, &p);
    if (by_line && p.place == COPIED_WHOLE) {
        assert(sizes->y.stride == 1 && sizes->y.dilation == 1);
        p.place = COPIED_BY_LINE;
        p.chunk_rows = sizes->x.out;
        p.chunk_panels = l->panel_count;
        p.panel_chunks = 1;
        p.tasks = sizes->images * sizes->y.out;
    } else {
        p.skips_padding = can_skip_padding(self, l, sizes);
        /* With a chunk for each thread, equal ones matter more than whole tiles. */
        int64_t most_rows = most_dense_rows(&p, l);
        divide_work(&p, l, most_rows, p.rows / sizes->threads > most_rows ? self->tile.rows : 1);
    }
    /* A copy is followed by a word of zeros, for a run that reads past its channels. */
    if (p.place != IN_PLACE)
        p.scratch_bytes = round_up(copy_bytes(&p) + GEMM_WORD, MEMORY_ALIGNMENT);
    *plan = p;
    return size_mul(p.scratch_bytes, p.place == COPIED_WHOLE ? 1 : sizes->threads);
}

static int64_t bind_dense(const product *self, const void *packed, const product_sizes *sizes,
                          void *plan) {
    return dense_bind(self, packed, sizes, false, plan);
}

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
    int64_t most_rows = BAND_BYTES / (l->channels * x->stride * x->stride);
    divide_work(p, l, max64(most_rows, LEAST_LINES * x->out),
                sizes->y.out / sizes->threads > LEAST_LINES ? 2 * x->out : x->out);
    int64_t ring = square_ring_lines(x->taps, self->tile.depth);
    int64_t result_bytes = ring * x->stride * min64(l->channels, self->tile.columns) * GEMM_WORD;
    int64_t widest = min64(max64(RING_BYTES / result_bytes, LEAST_STRIP), 2 * DEPTHWISE_STRETCH);
    int64_t strips = ceil_div(x->out, widest);
    p->strip = min64(round_up(ceil_div(x->out, strips), 4), x->out);
    p->scratch_bytes = ring * square_line_bytes(x, p->strip, self->tile.columns);
    return p->scratch_bytes * sizes->threads;
}

gemm gemm_of(const product_call *call) {
    const packed_panels *l = call->packed;
    const product_epilogue *e = &l->epilogue;
    return (gemm){
        .kind = e->kind,
        .out_step = l->filters,
        .min = e->min,
        .max = e->max,
        .curve = e->curve,
        .row_step = call->row_step,
        .shift_factor = e->shift_factor,
        .residual_scale = e->residual_scale,
        .residual_zero = e->residual_zero,
        .zero_point = e->limits.zero_point,
        .clamps = e->limits.low > 0 || e->limits.high < UINT8_MAX || l->has_large_values,
        .lowest = (float)(e->limits.low - e->limits.zero_point),
        .highest = (float)(e->limits.high - e->limits.zero_point),
    };
}

void gemm_aim(gemm *g, const product_call *call, int64_t index, int64_t origin) {
    const packed_panels *l = call->packed;
    const char *bytes = call->packed;
    const packed_panel *panel = panel_at(l, index);
    int64_t result_size = g->kind == PRODUCT_CODES_TO_CODES ? 1 : sizeof(float);
    int64_t first = (origin * l->filters + panel->first_channel) * result_size;
    g->panel = bytes + l->weights + panel->weights;
    g->zero_panel = l->zero_points ? bytes + l->zero_points + panel->weights : NULL;
    g->upcoming = index + 1 < l->panel_count ? bytes + l->weights + panel[1].weights : NULL;
    g->columns = panel_columns(l, panel);
    g->column_count = panel->column_count;
    g->out = (char *)call->out + first;
    g->residual = call->residual ? (const char *)call->residual + first : NULL;
    if (l->epilogue.per_row) {
        g->row_scales = call->row_scales + origin * g->row_step;
        g->row_zeros = call->row_zeros + origin * g->row_step;
    }
}

uint8_t padding_of(const product_call *call) {
    const product_epilogue *e = &((const packed_panels *)call->packed)->epilogue;
    return (uint8_t)(e->per_row ? *call->row_zeros : e->input_zero);
}

typedef struct direct_job {
    const product_call *call;
    const packed_panels *layer;
    const direct_plan *plan;
    const panel_kernels *kernels;
    int64_t read_size;
    uint8_t padding;
    gemm shared;
} direct_job;

static direct_job job_of(const product *self, const product_call *call) {
    const direct_plan *plan = (const direct_plan *)call->plan;
    assert(plan->sizes.threads == pool_threads(call->pool));
    return (direct_job){
        call,         call->packed, plan, self->microkernels, read_size(self), padding_of(call),
        gemm_of(call)};
}

typedef struct chunk {
    int64_t first_row, end_row, first_panel, end_panel;
} chunk;

static chunk chunk_of(const direct_job *j, int64_t task) {
    const direct_plan *p = j->plan;
    int64_t row = task / p->panel_chunks * p->chunk_rows;
    int64_t panel = task % p->panel_chunks * p->chunk_panels;
    return (chunk){row, min64(p->rows, row + p->chunk_rows), panel,
                   min64(j->layer->panel_count, panel + p->chunk_panels)};
}

/* Copies pixels of the input from number `first` on, or padding if that is negative. Returns the
 * end of the copy. */
static char *copy_pixels(const direct_job *j, char *to, int64_t first, int64_t count) {
    const packed_panels *l = j->layer;
    const uint8_t *from =
        first < 0 ? NULL : (const uint8_t *)j->call->input + first * l->channels * l->element_size;
    size_t bytes = (size_t)(count * j->plan->pixel_bytes);
    if (l->epilogue.kind != PRODUCT_FLOAT)
        j->kernels->copy_codes(to, from, j->padding, count * l->channels);
    else if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0, bytes);
    return to + bytes;
}

/* Copies lines of the padded input, numbered through all images. Returns the end of the copy. */
static char *copy_lines(const direct_job *j, char *to, int64_t first, int64_t end) {
    const direct_plan *p = j->plan;
    const product_sizes *s = &p->sizes;
    for (int64_t line = first; line < end; line++) {
        int64_t y = line % p->height - s->y.before;
        if (y < 0 || y >= s->y.in) {
            to = copy_pixels(j, to, -1, p->width);
            continue;
        }
        to = copy_pixels(j, to, -1, s->x.before);
        to = copy_pixels(j, to, (line / p->height * s->y.in + y) * s->x.in, s->x.in);
        to = copy_pixels(j, to, -1, s->x.after);
    }
    return to;
}

static void copy_part_of_whole(const void *job, int64_t first, int64_t end) {
    const direct_job *j = job;
    char *to = (char *)j->call->scratch + first * j->plan->width * j->plan->pixel_bytes;
    copy_lines(j, to, first, end);
}

/* Copies the input that one chunk of rows reads, and the word of zeros after it. */
static void copy_for_chunk(const direct_job *j, char *to, chunk c) {
    const product_sizes *s = &j->plan->sizes;
    if (j->plan->place == COPIED_BY_TASK) {
        to = copy_pixels(j, to, c.first_row, c.end_row - c.first_row);
    } else {
        int64_t result_line = c.first_row / s->x.out;
        int64_t line = result_line / s->y.out * j->plan->height + result_line % s->y.out;
        to = copy_lines(j, to, line, line + s->y.taps);
    }
    memset(to, 0, GEMM_WORD);
}

static gemm_source dense_input(const direct_job *j) {
    const direct_plan *p = j->plan;
    const product_sizes *s = &p->sizes;
    int64_t line_bytes = p->width * p->pixel_bytes;
    return (gemm_source){
        .width = s->x.out,
        .height = s->y.out,
        .x_step = s->x.stride * p->pixel_bytes,
        .y_step = size_mul(s->y.stride, line_bytes),
        .image_step = p->height * line_bytes,
        .runs_x = j->layer->runs_x,
        .runs_y = j->layer->runs_y,
        .run_x_step = s->x.dilation * p->pixel_bytes,
        .run_y_step = size_mul(s->y.dilation, line_bytes),
        .run_words = j->layer->run_words,
    };
}

/* Taps down the window, from `first` to `end - 1`. */
typedef struct tap_range {
    int64_t first, end;
} tap_range;

/* Those that are inside the input for a line of the result, or else one that is not. */
static tap_range taps_inside(const window_axis *y, int64_t line) {
    int64_t top = line % y->out * y->stride - y->before;
    int64_t first = min64(ceil_div(max64(-top, 0), y->dilation), y->taps - 1);
    int64_t end = min64(ceil_div(max64(y->in - top, 0), y->dilation), y->taps);
    return (tap_range){first, max64(end, first + 1)};
}

/* Multiplies each group of lines by only the taps that are not in the padding. */
static void skip_padding(const direct_job *j, gemm g, gemm_source s, chunk c, int64_t tap_bytes) {
    const product_sizes *z = &j->plan->sizes;
    const gemm whole = g;
    const uint8_t *base = s.base;
    for (int64_t row = c.first_row, line = row / z->x.out; row < c.end_row; row = line * z->x.out) {
        const tap_range taps = taps_inside(&z->y, line);
        while (++line * z->x.out < c.end_row) {
            tap_range next = taps_inside(&z->y, line);
            if (next.first != taps.first || next.end != taps.end)
                break;
        }
        s.base = base + taps.first * s.run_y_step;
        s.runs_y = taps.end - taps.first;
        g.panel = (const char *)whole.panel + taps.first * tap_bytes;
        g.upcoming = s.runs_y == z->y.taps ? whole.upcoming : NULL;
        j->kernels->dense(&g, &s, row, min64(line * z->x.out, c.end_row));
    }
}

static void dense_task(const void *job, int64_t task, int thread) {
    const direct_job *j = job;
    input_place place = j->plan->place;
    chunk c = chunk_of(j, task);
    const uint8_t *input = place == IN_PLACE ? j->call->input : j->call->scratch;
    int64_t origin = 0; /* the row that `input` starts with */
    if (place == COPIED_BY_TASK || place == COPIED_BY_LINE) {
        char *own = (char *)j->call->scratch + thread * j->plan->scratch_bytes;
        copy_for_chunk(j, own, c);
        input = (const uint8_t *)own;
        origin = c.first_row;
    }
    gemm g = j->shared;
    gemm_source s = dense_input(j);
    for (int64_t i = c.first_panel; i < c.end_panel; i++) {
        gemm_aim(&g, j->call, i, origin);
        s.base = input + panel_at(j->layer, i)->first_input * j->read_size;
        if (j->plan->skips_padding)
            skip_padding(j, g, s, c,
                         s.runs_x * s.run_words * panel_at(j->layer, i)->width * GEMM_WORD / j->read_size);
        else
            j->kernels->dense(&g, &s, c.first_row - origin, c.end_row - origin);
    }
}

static void run_dense(const product *self, const product_call *call) {
    direct_job j = job_of(self, call);
    const direct_plan *p = j.plan;
    if (p->place == COPIED_WHOLE) {
        run_ranges(call->pool, p->sizes.images * p->height, p->width * p->pixel_bytes / GEMM_WORD,
                   copy_part_of_whole, &j);
        memset((char *)call->scratch + copy_bytes(p), 0, GEMM_WORD);
    }
    pool_run(call->pool, p->tasks, dense_task, &j);
}

static void depthwise_task(const void *job, int64_t task, int thread) {
    const direct_job *j = job;
    const packed_panels *l = j->layer;
    chunk c = chunk_of(j, task);
    gemm g = j->shared;
    depthwise_source s = {
        .pixel_bytes = l->channels * l->element_size,
        .y = j->plan->sizes.y,
        .x = j->plan->sizes.x,
        .padding = j->padding,
        .strip = j->plan->strip,
        .scratch = (char *)j->call->scratch + thread * j->plan->scratch_bytes,
    };
    for (int64_t i = c.first_panel; i < c.end_panel; i++) {
        gemm_aim(&g, j->call, i, 0);
        s.base = (const uint8_t *)j->call->input + panel_at(l, i)->first_input * l->element_size;
        (s.strip ? j->kernels->squares : j->kernels->depthwise)(&g, &s, c.first_row, c.end_row);
    }
}

static void run_depthwise(const product *self, const product_call *call) {
    direct_job j = job_of(self, call);
    pool_run(call->pool, j.plan->tasks, depthwise_task, &j);
}

static bool accepts_dense(const product *self, const product_weights *w) {
    (void)self;
    return !is_depthwise(w);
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

const product_method square_method = {accepts_squares, bind_squares, run_depthwise};
const product_method dense_method = {accepts_dense, bind_dense, run_dense};
const product_method depthwise_method = {accepts_depthwise, bind_depthwise, run_depthwise};
