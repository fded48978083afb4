/* Max and average pools, over one to three axes in either layout.
 *
 * A pool is a reduction along each spatial axis in turn, so a 5x5 window costs 10 steps and not 25.
 * It takes a band of the result at a time, whose partial results stay in the cache. With the
 * channels first, each plane is an image of one channel. A pool of the whole image is one
 * reduction.
 */
#include "kernels/pools.h"
#include "lower/cpu/lines.h"
#include "ops/pool.h"

#include <float.h>

enum {
    MOST_POOLED = 1 << 23, /* a sum of this many codes fits int32 */
    BAND_BYTES = 16 << 10,
    WORD = 4, /* the size of a float, and of a sum of codes */
};

/* The spatial axes before `lead` have size 1, and no window. */
typedef struct pool_shape {
    int64_t images, channels;
    int lead;
    pool_axis axes[SPATIAL_AXES];
} pool_shape;

static const pool_axis no_axis = {1, 1, 1, 1, 1};

static bool is_left_alone(pool_axis a) {
    return a.taps == 1 && a.stride == 1 && a.before == 0 && a.in == a.out;
}

static pool_shape shape_of(const window *w) {
    return (pool_shape){w->images * (w->channels_last ? 1 : w->in_channels),
                        w->channels_last ? w->in_channels : 1,
                        0,
                        {pool_axis_of(w, DEPTH), pool_axis_of(w, HEIGHT), pool_axis_of(w, WIDTH)}};
}

/* Outer axes that the window leaves alone count as images, and inner ones as channels. */
static pool_shape trimmed(pool_shape s) {
    for (; s.lead < WIDTH && is_left_alone(s.axes[s.lead]); s.lead++) {
        s.images *= s.axes[s.lead].in;
        s.axes[s.lead] = no_axis;
    }
    for (; s.lead < WIDTH && is_left_alone(s.axes[WIDTH]); s.lead++) {
        s.channels *= s.axes[WIDTH].in;
        s.axes[WIDTH] = s.axes[HEIGHT];
        s.axes[HEIGHT] = s.axes[DEPTH];
        s.axes[DEPTH] = no_axis;
    }
    return s;
}

/* The elements for each position along an axis, in the input or in the result. */
static int64_t elements_after(const pool_shape *s, int axis, bool of_result) {
    int64_t count = s->channels;
    for (int later = axis + 1; later < SPATIAL_AXES; later++)
        count *= of_result ? s->axes[later].out : s->axes[later].in;
    return count;
}

typedef struct bound_pool {
    pool_shape shape;
    reduction_plan plan; /* has the fold, and has stages if the window is the whole image */
    int64_t sums_at;     /* where those leave sums of codes */
    /* An item of work is `group` whole images, or `band` positions along the lead axis of one. */
    int64_t group, band, items;
    int64_t parts, buffer_bytes; /* each part has two buffers */
    bool count_padding;
    /* Of an average of codes. */
    qparams x, y;
    code_limits limits;
} bound_pool;

static int64_t plan_whole_image(bound_pool *b, const window *w, int threads) {
    const int64_t results = w->images * w->in_channels;
    const reduction_stages one = {1, {{results, w->in_pixels, b->shape.channels}}};
    b->sums_at = plan_reduction(&b->plan, &one, threads);
    return b->sums_at + (b->plan.kind == FOLD_SUM_CODES ? results * WORD : 0);
}

static int64_t plan_bands(bound_pool *b, int threads) {
    const pool_shape *s = &b->shape;
    const pool_axis lead = s->axes[s->lead];
    int64_t line_bytes = s->channels * fold_result_size(b->plan.kind);
    for (int axis = s->lead + 1; axis < SPATIAL_AXES; axis++)
        line_bytes = size_mul(line_bytes, max64(s->axes[axis].in, s->axes[axis].out));
    const int64_t lines = max64(BAND_BYTES / line_bytes, 1);
    b->band = min64(lines, lead.out);
    b->group = min64(max64(lines / lead.out, 1), s->images);
    b->items = ceil_div(s->images, b->group) * ceil_div(lead.out, b->band);
    const int64_t bytes = b->group * b->band * line_bytes;
    b->parts = count_parts((work_split){b->items, size_mul(bytes / WORD + 1, lead.taps)}, threads);
    const bool has_buffers = s->lead < WIDTH || b->plan.kind == FOLD_SUM_CODES;
    b->buffer_bytes = has_buffers ? round_up(bytes, MEMORY_ALIGNMENT) : 0;
    return size_mul(2 * b->parts, b->buffer_bytes);
}

static int64_t bind_pool(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of(c, NULL);
    bound_pool *b = bound;
    *b =
        (bound_pool){shape_of(&w), .count_padding = ((const layer_attrs *)c->attrs)->count_padding};
    if (!w.in_pixels || (c->op == &op_qavg_pool && w.taps > MOST_POOLED))
        return FXQ_KERNEL_DECLINES;
    fold_kind kind = c->op == &op_qavg_pool ? FOLD_SUM_CODES : FOLD_SUM;
    if (c->op == &op_max_pool)
        extreme_fold(c->out->dtype, false, &kind, &b->plan.flip);
    b->plan.kind = (int)kind;
    if (c->op == &op_qavg_pool) {
        b->x = operand_qparams(c, OPERAND_INPUT);
        b->y = operand_qparams(c, OPERAND_RESULT);
        b->limits = limits_of(b->y, output_codes(c->attrs, b->y));
    }
    if (is_whole_image(&w))
        return plan_whole_image(b, &w, setup->threads);
    b->shape = trimmed(b->shape);
    return plan_bands(b, setup->threads);
}

/* One axis. */

/* From [outer, axis.in, inner] to [outer, end - first, inner]. */
typedef struct axis_pass {
    const kernel_set *isa;
    fold_kind kind;
    uint64_t flip;
    const char *x;
    char *y;
    pool_axis axis;
    int64_t outer, inner, first, end;
} axis_pass;

/* For windows that lie wholly in the padding. */
static void fill_lines(fold_kind kind, const line_set *s) {
    const int64_t size = fold_result_size(kind);
    for (int64_t b = 0; b < s->blocks; b++) {
        void *y = (char *)s->y + b * s->y_block * size;
        memset(y, (uint8_t)s->flip, (size_t)(s->width * size));
        for (int64_t j = 0; kind == FOLD_MAX && j < s->width; j++)
            ((float *)y)[j] = -FLT_MAX;
    }
}

static void fold_windows(const axis_pass *p, const line_set *s) {
    if (p->kind == FOLD_SUM && s->length <= MOST_TAPS_IN_ORDER)
        p->isa->reductions->columns[FOLD_SUM](s);
    else
        fold_lines(p->isa, p->kind, s);
}

/* y[j] = x[j * stride] in each block. */
static void pick(const axis_pass *p, const line_set s) {
    const int64_t stride = p->axis.stride;
    const int64_t size = fold_result_size(p->kind);
    if (stride == 2 && size == WORD) {
        p->isa->pools->pick_evens(&s);
        return;
    }
    for (int64_t b = 0; b < s.blocks; b++) {
        const char *restrict x = (const char *)s.x + b * s.x_block * size;
        char *restrict y = (char *)s.y + b * s.y_block * size;
        for (int64_t j = 0; size == WORD && j < s.width; j++)
            memcpy(y + j * WORD, x + j * stride * WORD, WORD);
        for (int64_t j = 0; size == 1 && j < s.width; j++)
            y[j] = x[j * stride];
    }
}

/* With one channel and a small stride, it is quicker to fold the window at every pixel, even across
 * the ends of lines, and then to pick the wanted ones. */
static void fold_and_pick(const axis_pass *p, const line_set *s, int64_t count) {
    enum { BYTES = 8192 };
    _Alignas(64) char all[BYTES + PICK_OVERRUN];
    const int64_t stride = p->axis.stride;
    const int64_t size = fold_result_size(p->kind);
    const int64_t most_lines = max64(BYTES / size / s->x_block, 1);
    const int64_t most_windows = BYTES / size / stride;
    line_set folded = *s;
    folded.y = all;
    folded.blocks = 1;
    for (int64_t b = 0; b < s->blocks; b += most_lines) {
        for (int64_t j = 0; j < count; j += most_windows) {
            const line_set picked = {all,
                                     (char *)s->y + (b * s->y_block + j) * size,
                                     min64(s->blocks - b, most_lines),
                                     1,
                                     min64(count - j, most_windows),
                                     s->x_block,
                                     s->y_block};
            folded.x = (const char *)s->x + (b * s->x_block + j * stride) * fold_term_size(p->kind);
            folded.width = (picked.blocks - 1) * s->x_block + (picked.width - 1) * stride + 1;
            fold_windows(p, &folded);
            pick(p, picked);
        }
    }
}

/* `count` windows that lie wholly in the image. The set has the first of them in each block. */
static void fold_interior(const axis_pass *p, line_set s, int64_t count) {
    enum { WIDEST_PICKED = 16 }; /* bytes from one window to the next */
    const int64_t stride = p->axis.stride;
    if (count == 1 || stride == 1) {
        s.width *= count;
        fold_windows(p, &s);
        return;
    }
    if (p->inner == 1 && stride * fold_term_size(p->kind) <= WIDEST_PICKED) {
        fold_and_pick(p, &s, count);
        return;
    }
    line_set row = s;
    row.blocks = count;
    row.x_block = stride * p->inner;
    row.y_block = p->inner;
    for (int64_t o = 0; o < s.blocks; o++) {
        row.x = (const char *)s.x + o * s.x_block * fold_term_size(p->kind);
        row.y = (char *)s.y + o * s.y_block * fold_result_size(p->kind);
        fold_windows(p, &row);
    }
}

/* How many positions from `index`, up to `end`, have windows like its own. */
static int64_t count_alike(pool_axis a, pool_span span, int64_t index, int64_t end) {
    if (span.count < a.taps)
        return 1;
    return min64((a.in - 1 - (a.taps - 1) * a.dilation - span.start) / a.stride + 1, end - index);
}

static void fold_axis(const axis_pass *p) {
    for (int64_t index = p->first, count = 0; index < p->end; index += count) {
        const pool_span span = span_at(p->axis, index);
        const line_set s = {
            .x = p->x + span.start * p->inner * fold_term_size(p->kind),
            .y = p->y + (index - p->first) * p->inner * fold_result_size(p->kind),
            .blocks = p->outer,
            .length = span.count,
            .width = p->inner,
            .x_block = p->axis.in * p->inner,
            .y_block = (p->end - p->first) * p->inner,
            .step = (span.count > 1 ? p->axis.dilation : 1) * p->inner,
            .flip = p->flip,
        };
        count = count_alike(p->axis, span, index, p->end);
        if (span.count)
            fold_interior(p, s, count);
        else
            fill_lines(p->kind, &s);
    }
}

/* From sums to averages. */

/* The set's `x` has sums of codes, or its `y` has sums of floats. `inside` taps went into each. */
static void average(const kernel_call *k, const line_set *s, int64_t inside, int64_t divisor) {
    const bound_pool *b = k->bound;
    divisor = max64(divisor, 1);
    if (b->plan.kind == FOLD_SUM)
        k->isa->reductions->divide(s, (float)divisor);
    else
        k->isa->pools->requantize(s, -b->x.zero_point * (int32_t)inside,
                                  average_ratio(b->x, b->y, divisor), b->limits);
}

typedef struct band {
    int64_t images, first, end;
} band;

/* Each block of the set is the band's results from `axis` on. They are split into stretches whose
 * windows have the same numbers of taps. */
static void average_along(const kernel_call *k, band part, int axis, line_set s, int64_t inside,
                          int64_t divisor) {
    const bound_pool *b = k->bound;
    const pool_axis a = b->shape.axes[axis];
    const int64_t first = axis == b->shape.lead ? part.first : 0;
    const int64_t end = axis == b->shape.lead ? part.end : a.out;
    const int64_t inner = elements_after(&b->shape, axis, true);
    for (int64_t index = first, count = 0; index < end; index += count) {
        const pool_span span = span_at(a, index);
        const int64_t taps = size_mul(inside, span.count);
        const int64_t share = size_mul(divisor, b->count_padding ? span.padded : span.count);
        count = count_alike(a, span, index, end);
        /* Blocks and positions make one longer run of blocks, if the stretch is all of a block. */
        const bool is_all = count * inner == s.y_block;
        for (int64_t block = 0; block < (is_all || axis == WIDTH ? 1 : s.blocks); block++) {
            const int64_t at = block * s.y_block + (index - first) * inner;
            line_set next = {(const char *)s.x + at * WORD,
                             (char *)s.y + at * fold_term_size(b->plan.kind),
                             is_all ? s.blocks * count : count,
                             1,
                             inner,
                             inner,
                             inner};
            if (axis < WIDTH) {
                average_along(k, part, axis + 1, next, taps, share);
                continue;
            }
            next.blocks = is_all ? 1 : s.blocks;
            next.width = (is_all ? s.blocks : 1) * count * inner;
            next.x_block = next.y_block = s.y_block;
            average(k, &next, taps, share);
        }
    }
}

static void pool_band(const kernel_call *k, int64_t image, band part, char *buffers) {
    const bound_pool *b = k->bound;
    const pool_shape *s = &b->shape;
    const pool_axis lead = s->axes[s->lead];
    const int64_t size = fold_term_size(b->plan.kind);
    char *y = (char *)k->out[0] +
              (image * lead.out + part.first) * elements_after(s, s->lead, true) * size;
    axis_pass p = {k->isa, b->plan.kind, b->plan.flip,
                   (const char *)k->in[0] +
                       image * lead.in * elements_after(s, s->lead, false) * size,
                   .outer = part.images};
    for (int axis = s->lead; axis < SPATIAL_AXES; axis++) {
        const bool is_final = axis == WIDTH && b->plan.kind != FOLD_SUM_CODES;
        p.y = is_final ? y : buffers + axis % 2 * b->buffer_bytes;
        p.axis = s->axes[axis];
        p.inner = elements_after(s, axis, false);
        p.first = axis == s->lead ? part.first : 0;
        p.end = axis == s->lead ? part.end : p.axis.out;
        fold_axis(&p);
        p.kind = fold_sequel(p.kind);
        p.x = p.y;
        p.outer *= p.end - p.first;
    }
    const line_set sums = {p.x, y, part.images,
                           .y_block = (part.end - part.first) * elements_after(s, s->lead, true)};
    if (b->plan.kind == FOLD_SUM || b->plan.kind == FOLD_SUM_CODES)
        average_along(k, part, s->lead, sums, 1, 1);
}

static void pool_part(const void *job, int64_t part, int thread) {
    (void)thread;
    const kernel_call *k = job;
    const bound_pool *b = k->bound;
    const int64_t out = b->shape.axes[b->shape.lead].out;
    const int64_t bands = ceil_div(out, b->band);
    char *buffers = b->buffer_bytes ? (char *)k->scratch + 2 * part * b->buffer_bytes : NULL;
    for (int64_t item = b->items * part / b->parts, end = b->items * (part + 1) / b->parts;
         item < end; item++) {
        const int64_t image = item / bands * b->group;
        const int64_t first = item % bands * b->band;
        pool_band(
            k, image,
            (band){min64(b->shape.images - image, b->group), first, min64(first + b->band, out)},
            buffers);
    }
}

static bool run_pool(const kernel_call *k) {
    const bound_pool *b = k->bound;
    if (!b->plan.count) {
        pool_run(k->pool, b->parts, pool_part, k);
        return true;
    }
    const int64_t pixels = b->plan.stages[0].grid.length;
    char *sums = b->plan.kind == FOLD_SUM_CODES ? (char *)k->scratch + b->sums_at : k->out[0];
    run_reduction(k, &b->plan, sums);
    if (b->plan.kind == FOLD_SUM || b->plan.kind == FOLD_SUM_CODES)
        average(k, &(line_set){sums, k->out[0], 1, 1, b->shape.images * b->shape.channels}, pixels,
                pixels);
    return true;
}

static const kernel pool_step = {sizeof(kernel), "pool", sizeof(bound_pool), bind_pool, run_pool};

/* The positions of the maxima, a window at a time. */

typedef struct bound_peaks {
    work_split work; /* over the lines of the result */
    pool_shape shape;
    fxq_dtype dtype;
} bound_peaks;

static int64_t bind_peaks(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of(c, NULL);
    const pool_shape s = shape_of(&w);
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
RANGE_KERNEL(peaks, bound_peaks, bind_peaks, .name = "pool-positions");

static const char *check_codes(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    return has_plain_params(coded_operand(c, OPERAND_INPUT)) &&
                   has_plain_params(coded_operand(c, OPERAND_RESULT))
               ? NULL
               : NOT_PLAIN_PARAMS;
}

const fxq_converter_def cpu_pools[] = {
    KERNEL_ROW("max_pool", &pool_step, NULL),
    KERNEL_ROW("avg_pool", &pool_step, NULL),
    KERNEL_ROW("qavg_pool", &pool_step, check_codes),
    KERNEL_ROW("argmax_pool", &peaks_step, NULL),
    {0},
};
