/* Running an integer layer. layout.h has the method. */
#include "base/os/pool.h"
#include "kernels/integer/layout.h"
#include "kernels/kernels.h"

#include <string.h>

enum { CHANNELS_AT_ONCE = 64, OUTSIDE = -1 };

static int32_t least(int32_t a, int32_t b) {
    return a < b ? a : b;
}

/* The input position that a tap reads for that position of the result, or OUTSIDE. */
static int32_t position_of(const integer_layer *l, int axis, int32_t out, int32_t tap) {
    const integer_axis *a = &l->window.axes[axis];
    int32_t at = tap * a->dilation - a->before;
    if (l->is_transposed)
        at = (out - at) % a->stride ? OUTSIDE : (out - at) / a->stride;
    else
        at += out * a->stride;
    return at >= 0 && at < a->in ? at : OUTSIDE;
}

/* Walks the taps of one pixel's window. */
typedef struct tap_walk {
    ptrdiff_t image;
    int32_t out[INTEGER_AXES], tap[INTEGER_AXES];
    int32_t row; /* of the input, at the present taps of the first two axes; or OUTSIDE */
} tap_walk;

static tap_walk walk_at(const integer_window *w, int32_t pixel) {
    tap_walk t = {(ptrdiff_t)(pixel / w->pixels) * w->x.image};
    for (int axis = INTEGER_AXES - 1; axis >= 0; pixel /= w->axes[axis--].out)
        t.out[axis] = pixel % w->axes[axis].out;
    return t;
}

/* Where the next tap has its first channel in the input, or OUTSIDE. The walk passes `count` taps
 * of that row, and after the last one starts again. */
static inline ptrdiff_t next_taps(const integer_layer *l, tap_walk *t, int32_t count) {
    const integer_axis *axes = l->window.axes;
    if (t->tap[2] == 0) {
        const int32_t plane = position_of(l, 0, t->out[0], t->tap[0]);
        const int32_t row = position_of(l, 1, t->out[1], t->tap[1]);
        t->row = plane == OUTSIDE || row == OUTSIDE ? OUTSIDE : plane * axes[1].in + row;
    }
    const int32_t column = position_of(l, 2, t->out[2], t->tap[2]);
    t->tap[2] += count - 1;
    for (int axis = INTEGER_AXES - 1; axis >= 0 && ++t->tap[axis] == axes[axis].taps; axis--)
        t->tap[axis] = 0;
    return t->row == OUTSIDE || column == OUTSIDE
               ? OUTSIDE
               : t->image + ((ptrdiff_t)t->row * axes[2].in + column) * l->window.x.pixel;
}

/* Copies `count` codes from `channel` of the tap at `at`. They may run on into the next taps. */
static inline void widen_channels(const integer_layer *l, const void *x, ptrdiff_t at,
                                  int32_t channel, int32_t count, int16_t *restrict to) {
    const ptrdiff_t first = at + (ptrdiff_t)channel * l->window.x.channel;
    const ptrdiff_t step = l->inputs == 1 && l->row_length ? 1 : l->window.x.channel;
    if (at == OUTSIDE)
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = (int16_t)l->x.zero_point;
    else if (step == 1 && l->x.type == CODES_S8)
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = (int16_t)((const int8_t *)x)[first + i];
    else if (step == 1 && l->x.type == CODES_U8)
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = ((const uint8_t *)x)[first + i];
    else if (step == 1)
        memcpy(to, (const int16_t *)x + first, (size_t)count * sizeof *to);
    else
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = (int16_t)code_at(x, l->x.type, first + i * step);
}

static ptrdiff_t result_at(const integer_window *w, int32_t pixel) {
    return (ptrdiff_t)(pixel / w->pixels) * w->y.image +
           (ptrdiff_t)(pixel % w->pixels) * w->y.pixel;
}

static inline void finish_sum(void *y, const code_sink *sink, ptrdiff_t at,
                              const integer_channel *c, int64_t sum) {
    store_steps(y, sink, at, requantize(sum + c->bias, c->ratio, sink->rounding));
}

static void depthwise_pixel(const fxq_kernel_call *k, int32_t pixel) {
    const integer_layer *l = k->bound;
    const int32_t filters = l->window.channels;
    const integer_channel *channels = k->packed;
    const code_sink sink = l->y;
    const ptrdiff_t to = result_at(&l->window, pixel);
    tap_walk t = walk_at(&l->window, pixel);
    for (int32_t first = 0; first < filters; first += CHANNELS_AT_ONCE) {
        const int32_t count = least(filters - first, CHANNELS_AT_ONCE);
        int32_t sums[CHANNELS_AT_ONCE];
        int16_t x[CHANNELS_AT_ONCE];
        for (int32_t i = 0; i < count; i++)
            sums[i] = 0;
        for (ptrdiff_t tap = 0; tap < l->taps; tap++) {
            const int8_t *w = (const int8_t *)(channels + filters) + tap * filters + first;
            widen_channels(l, k->in[0], next_taps(l, &t, 1), first, count, x);
            for (int32_t i = 0; i < count; i++)
                sums[i] += x[i] * w[i];
        }
        for (int32_t i = 0; i < count; i++)
            finish_sum(k->out[0], &sink, to + (ptrdiff_t)(first + i) * l->window.y.channel,
                       &channels[first + i], sums[i]);
    }
}

/* How many taps can be copied at once: a whole row of the window, if that is contiguous. */
static int32_t taps_side_by_side(const integer_layer *l, const tap_walk *t) {
    const integer_axis *a = &l->window.axes[2];
    const int32_t first = l->is_transposed ? OUTSIDE : t->out[2] * a->stride - a->before;
    const bool is_dense =
        l->window.x.pixel == l->inputs && (l->window.x.channel == 1 || l->inputs == 1);
    return is_dense && a->dilation == 1 && first >= 0 && first + a->taps <= a->in ? a->taps : 1;
}

/* Gives the sum of the row, if the layer needs it. */
static int64_t gather_row(const fxq_kernel_call *k, int32_t pixel, int32_t group, int16_t *row) {
    const integer_layer *l = k->bound;
    tap_walk t = walk_at(&l->window, pixel);
    const int32_t run = taps_side_by_side(l, &t);
    for (ptrdiff_t tap = 0; tap < l->taps; tap += run)
        widen_channels(l, k->in[0], next_taps(l, &t, run), group * l->inputs, run * l->inputs,
                       row + tap * l->inputs);
    for (int32_t i = l->taps * l->inputs; i < l->row_length; i++)
        row[i] = 0;
    int64_t sum = 0;
    for (int32_t i = 0; l->has_weight_zeros && i < l->row_length; i++)
        sum += row[i];
    return sum;
}

/* The gathered windows of a few pixels. */
typedef struct pixel_rows {
    dot_tile tile;
    int64_t sums[DOT_ROWS];
    ptrdiff_t results[DOT_ROWS];
} pixel_rows;

static void multiply_rows(const fxq_kernel_call *k, pixel_rows *r, int32_t first, int32_t count) {
    const integer_layer *l = k->bound;
    const int32_t depth = l->taps * l->inputs;
    const int32_t stretch = l->x.type == CODES_S16 ? LONGEST_DOT : 128 * LONGEST_DOT;
    const integer_channel *channels = k->packed;
    const int8_t *weights = (const int8_t *)(channels + l->window.channels);
    const int8_t *zeros = weights + (ptrdiff_t)l->window.channels * depth + ROW_UNIT;
    const code_sink sink = l->y;
    for (int j = 0; j < DOT_FILTERS; j++)
        r->tile.filters[j] = weights + (ptrdiff_t)(first + least(j, count - 1)) * depth;
    int64_t totals[DOT_ROWS][DOT_FILTERS];
    int32_t start = 0;
    do {
        int32_t sums[DOT_ROWS][DOT_FILTERS];
        k->isa->integers->dots(&r->tile, start, least(depth - start, stretch), sums);
        for (int i = 0; i < r->tile.row_count; i++)
            for (int j = 0; j < DOT_FILTERS; j++)
                totals[i][j] = (start ? totals[i][j] : 0) + sums[i][j];
    } while ((start += stretch) < depth);
    for (int j = 0; j < count; j++) {
        const integer_channel c = channels[first + j];
        const int64_t zero = l->has_weight_zeros ? zeros[first + j] : 0;
        const ptrdiff_t to = (ptrdiff_t)(first + j) * l->window.y.channel;
        for (int i = 0; i < r->tile.row_count; i++)
            finish_sum(k->out[0], &sink, r->results[i] + to, &c, totals[i][j] - zero * r->sums[i]);
    }
}

static void dense_pixels(const fxq_kernel_call *k, int32_t pixel, int32_t count, int16_t *scratch) {
    const integer_layer *l = k->bound;
    const int32_t filters = l->window.channels / l->groups;
    pixel_rows r = {.tile.row_count = count};
    for (int i = 0; i < DOT_ROWS; i++) {
        r.tile.rows[i] = scratch + (ptrdiff_t)least(i, count - 1) * l->row_length;
        r.results[i] = result_at(&l->window, pixel + least(i, count - 1));
    }
    for (int32_t group = 0; group < l->groups; group++) {
        for (int i = 0; i < count; i++)
            r.sums[i] = gather_row(k, pixel + i, group, scratch + (ptrdiff_t)i * l->row_length);
        for (int32_t done = 0; done < filters; done += DOT_FILTERS)
            multiply_rows(k, &r, group * filters + done, least(filters - done, DOT_FILTERS));
    }
}

static void layer_task(const void *job, int64_t task, int thread) {
    const fxq_kernel_call *k = job;
    const integer_layer *l = k->bound;
    const int32_t pixels = l->images * l->window.pixels;
    const int32_t first = (int32_t)task * l->task_pixels;
    const int32_t end = least(first + l->task_pixels, pixels);
    if (!l->row_length) {
        for (int32_t pixel = first; pixel < end; pixel++)
            depthwise_pixel(k, pixel);
        return;
    }
    int16_t *scratch =
        (int16_t *)k->scratch + (ptrdiff_t)thread * least(pixels, DOT_ROWS) * l->row_length;
    for (int32_t pixel = first; pixel < end; pixel += DOT_ROWS)
        dense_pixels(k, pixel, least(end - pixel, DOT_ROWS), scratch);
}

bool run_integer_layer(const fxq_kernel_call *k) {
    pool_run(k->pool, ((const integer_layer *)k->bound)->tasks, layer_task, k);
    return true;
}
