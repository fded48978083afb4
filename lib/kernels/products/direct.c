/* The dense product, which forms each sum directly: pointing the microkernels at the input. */
#include "kernels/products/panels.h"
#include "kernels/ranges.h"

#include <assert.h>
#include <string.h>

enum {
    /* Large weights stream past as many rows as fit in the second-level cache. */
    CACHED_INPUT_BYTES = 384 << 10,
    /* Short rows stream in greater numbers, since each call of a microkernel has a cost. */
    STREAMED_INPUT_BYTES = 16 << 10,
};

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
static void copy_for_chunk(const direct_job *j, char *to, task_part c) {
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
static void skip_padding(const direct_job *j, gemm g, gemm_source s, task_part c,
                         int64_t tap_bytes) {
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
    task_part c = part_of(j->plan, j->layer, task);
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
                         s.runs_x * s.run_words * panel_at(j->layer, i)->width * GEMM_WORD /
                             j->read_size);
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

static bool accepts_dense(const product *self, const product_weights *w) {
    (void)self;
    return !is_depthwise(w);
}

const product_method dense_method = {accepts_dense, bind_dense, run_dense, "dense"};
