/* Max and average pools, over one to three axes in either layout.
 *
 * A pool is a reduction along each spatial axis in turn, so a 5x5 window costs 10 steps and not 25.
 * It takes a band of the result at a time, whose partial results stay in the cache. With the
 * channels first, each plane is an image of one channel. A pool of the whole image is one
 * reduction.
 */
#include "lower/cpu/pools.h"

enum {
    MOST_POOLED = 1 << 23, /* a sum of this many codes fits int32 */
    BAND_BYTES = 16 << 10,
    MARGIN = 16, /* floats before the first padded line; the others share that after each */
};

static const pool_axis no_axis = {1, 1, 1, 1, 1};

static bool is_left_alone(pool_axis a) {
    return a.taps == 1 && a.stride == 1 && a.before == 0 && a.in == a.out;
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
static NOT_COPIED int64_t elements_after(const pool_shape *s, int axis, bool of_result) {
    int64_t count = s->channels;
    for (int later = axis + 1; later < SPATIAL_AXES; later++)
        count *= of_result ? s->axes[later].out : s->axes[later].in;
    return count;
}

static int64_t plan_whole_image(bound_pool *b, const window *w, int threads) {
    const int64_t results = w->images * w->in_channels;
    const reduction_stages one = {1, {{results, w->in_pixels, b->shape.channels}}};
    b->sums_at = plan_reduction(&b->plan, &one, threads);
    return b->sums_at + (b->plan.kind == FOLD_SUM_CODES ? results * WORD : 0);
}

/* One for every other pass, and one for the divisors of a plane's columns. */
static int64_t buffer_count(const bound_pool *b) {
    return b->method == POOL_PLANES ? 3 : 2;
}

static pool_method choose_method(const bound_pool *b) {
    enum { MANY_CHANNELS = 16, FEW_FLOAT_TAPS = 3 };
    const pool_shape *s = &b->shape;
    const pool_axis down = s->axes[HEIGHT];
    const pool_axis across = s->axes[WIDTH];
    const fold_kind kind = b->plan.kind;
    const int64_t taps = max64(down.taps, across.taps);
    if (kind <= FOLD_MAX && s->channels == 1 && s->lead < WIDTH && across.stride <= 2 &&
        across.dilation == 1 && max64(taps, s->axes[DEPTH].taps) <= MOST_TAPS_IN_ORDER &&
        span_at(across, 0).count && span_at(across, across.out - 1).count)
        return POOL_PLANES;
    const bool overlaps = down.stride < down.taps || across.stride < across.taps;
    return s->lead > DEPTH && s->channels >= MANY_CHANNELS && taps <= MOST_TAPS_IN_ORDER &&
                   (kind == FOLD_SUM_CODES ||
                    (kind == FOLD_SUM && (taps <= FEW_FLOAT_TAPS || !overlaps)))
               ? POOL_DIRECTLY
               : POOL_BY_AXES;
}

static int64_t plan_bands(bound_pool *b, int threads) {
    const pool_shape *s = &b->shape;
    const pool_axis lead = s->axes[s->lead];
    const pool_axis across = s->axes[WIDTH];
    b->method = choose_method(b);
    b->pitch = round_up(across.in + across.taps - 1, MARGIN);
    int64_t line_bytes = s->channels * fold_result_size(b->plan.kind);
    for (int axis = s->lead + 1; axis < SPATIAL_AXES; axis++)
        line_bytes = size_mul(line_bytes, axis == WIDTH && b->method == POOL_PLANES
                                              ? b->pitch
                                              : max64(s->axes[axis].in, s->axes[axis].out));
    const int64_t lines = max64(BAND_BYTES / line_bytes, 1);
    b->band = min64(lines, lead.out);
    b->group = min64(max64(lines / lead.out, 1), s->images);
    b->items = ceil_div(s->images, b->group) * ceil_div(lead.out, b->band);
    const int64_t bytes = b->group * b->band * line_bytes;
    b->parts = count_parts((work_split){b->items, size_mul(bytes / WORD + 1, lead.taps)}, threads);
    const bool has_buffers =
        b->method != POOL_DIRECTLY && (s->lead < WIDTH || b->plan.kind == FOLD_SUM_CODES);
    const int64_t slack = (int64_t)MARGIN * WORD + PLANE_OVERRUN;
    b->buffer_bytes = has_buffers ? round_up(bytes + slack, MEMORY_ALIGNMENT) : 0;
    return size_mul(b->parts * buffer_count(b), b->buffer_bytes);
}

static int64_t bind_pool(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const window w = window_of(c, NULL);
    bound_pool *b = bound;
    *b = (bound_pool){pool_shape_of(&w),
                      .count_padding = ((const layer_attrs *)c->attrs)->count_padding};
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

/* From sums to averages. */

/* The set's `x` has sums of codes, or its `y` has sums of floats. `inside` taps went into each. */
static NOT_COPIED void average(const kernel_call *k, const line_set *s, int64_t inside,
                               int64_t divisor) {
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
static NOT_COPIED void average_along(const kernel_call *k, band part, int axis, line_set s,
                                     int64_t inside, int64_t divisor) {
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

static void average_directly(const kernel_call *k, const char *x, char *y, band part) {
    const bound_pool *b = k->bound;
    const pool_axis down = b->shape.axes[HEIGHT];
    const pool_axis across = b->shape.axes[WIDTH];
    const int64_t channels = b->shape.channels;
    const int64_t size = fold_term_size(b->plan.kind);
    const bool is_flat = b->shape.lead == WIDTH;
    const int64_t height = is_flat ? 1 : part.end - part.first;
    const int64_t end = is_flat ? part.end : across.out;
    for (int64_t line = 0; line < part.images * height; line++) {
        const pool_span rows = span_at(down, is_flat ? 0 : part.first + line % height);
        const int64_t corner = (line / height * down.in + rows.start) * across.in;
        for (int64_t index = is_flat ? part.first : 0, count = 0; index < end; index += count) {
            const pool_span columns = span_at(across, index);
            const int64_t inside = rows.count * columns.count;
            const int64_t divisor =
                max64(b->count_padding ? rows.padded * columns.padded : inside, 1);
            count = count_alike(across, columns, index, end);
            const window_set w = {{x + (corner + columns.start) * channels * size, y, count,
                                   inside ? columns.count : 0, channels,
                                   size_mul(across.stride, channels), channels,
                                   size_mul(across.dilation, channels)},
                                  rows.count,
                                  size_mul(down.dilation, across.in * channels)};
            if (b->plan.kind == FOLD_SUM)
                k->isa->pools->average_floats(&w, (float)divisor);
            else
                k->isa->pools->average_codes(&w, -b->x.zero_point * (int32_t)inside,
                                             average_ratio(b->x, b->y, divisor), b->limits);
            y += count * channels * size;
        }
    }
}

/* Planes. */

static float *padded_lines(const bound_pool *b, char *buffers) {
    return (float *)(buffers + HEIGHT * b->buffer_bytes) + MARGIN;
}

static float *column_divisors(const bound_pool *b, char *buffers) {
    return (float *)(buffers + WIDTH * b->buffer_bytes);
}

/* No pass writes to the padding, so this serves all of a part's bands. */
static void prepare_planes(const bound_pool *b, char *buffers) {
    const pool_axis across = b->shape.axes[WIDTH];
    float *lines = padded_lines(b, buffers) - MARGIN;
    for (int64_t i = 0; i < b->buffer_bytes / WORD; i++)
        lines[i] = b->plan.kind == FOLD_SUM ? 0 : -INFINITY;
    for (int64_t j = 0; j < round_up(across.out, MARGIN); j++) {
        const pool_span span = span_at(across, min64(j, across.out - 1));
        column_divisors(b, buffers)[j] = (float)(b->count_padding ? span.padded : span.count);
    }
}

/* The last pass, in stretches of lines that have the same divisor. */
static void slide_planes(const kernel_call *k, band part, char *buffers, float *y) {
    const bound_pool *b = k->bound;
    const pool_axis *axes = b->shape.axes;
    const bool is_deep = b->shape.lead == DEPTH;
    const int64_t depth = is_deep ? part.end - part.first : 1;
    const int64_t end = is_deep ? axes[HEIGHT].out : part.end;
    line_set s = {padded_lines(b, buffers) - axes[WIDTH].before,
                  y,
                  0,
                  axes[WIDTH].taps,
                  axes[WIDTH].out,
                  b->pitch,
                  axes[WIDTH].out};
    for (int64_t plane = 0; plane < part.images * depth; plane++) {
        const pool_span planes = span_at(axes[DEPTH], is_deep ? part.first + plane % depth : 0);
        for (int64_t index = is_deep ? 0 : part.first; index < end; index += s.blocks) {
            const pool_span rows = span_at(axes[HEIGHT], index);
            const int64_t divisor =
                b->count_padding ? planes.padded * rows.padded : planes.count * rows.count;
            s.blocks = count_alike(axes[HEIGHT], rows, index, end);
            k->isa->pools->slide(&s, axes[WIDTH].stride,
                                 b->plan.kind == FOLD_SUM ? column_divisors(b, buffers) : NULL,
                                 (float)max64(divisor, 1));
            s.x = (const float *)s.x + s.blocks * s.x_block;
            s.y = (float *)s.y + s.blocks * s.y_block;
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
    if (MAY_USE(pool, DIRECTLY) && b->method == POOL_DIRECTLY) {
        average_directly(k, p.x, y, part);
        return;
    }
    for (int axis = s->lead; axis < SPATIAL_AXES; axis++) {
        const bool is_final = axis == WIDTH && b->plan.kind != FOLD_SUM_CODES;
        p.y = is_final ? y : buffers + axis % 2 * b->buffer_bytes;
        p.axis = s->axes[axis];
        p.inner = elements_after(s, axis, false);
        p.first = axis == s->lead ? part.first : 0;
        p.end = axis == s->lead ? part.end : p.axis.out;
        const bool pads = MAY_USE(pool, PLANES) && b->method == POOL_PLANES && axis == HEIGHT;
        p.y = pads ? (char *)padded_lines(b, buffers) : p.y;
        p.y_inner = pads ? b->pitch : p.inner;
        fold_axis(&p);
        if (pads) {
            slide_planes(k, part, buffers, (float *)y);
            return;
        }
        p.kind = fold_sequel(p.kind);
        p.x = p.y;
        p.outer *= p.end - p.first;
    }
    const line_set sums = {p.x, y, part.images,
                           .y_block = (part.end - part.first) * elements_after(s, s->lead, true)};
    if (MAY_USE(pool, averages) && (b->plan.kind == FOLD_SUM || b->plan.kind == FOLD_SUM_CODES))
        average_along(k, part, s->lead, sums, 1, 1);
}

static void pool_part(const void *job, int64_t part, int thread) {
    (void)thread;
    const kernel_call *k = job;
    const bound_pool *b = k->bound;
    const int64_t out = b->shape.axes[b->shape.lead].out;
    const int64_t bands = ceil_div(out, b->band);
    char *buffers =
        b->buffer_bytes ? (char *)k->scratch + part * buffer_count(b) * b->buffer_bytes : NULL;
    if (MAY_USE(pool, PLANES) && b->method == POOL_PLANES)
        prepare_planes(b, buffers);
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
    if (MAY_USE(pool, windows) && !b->plan.count) {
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
