/* Average and max pools of codes. */
#include "base/integer/tasks.h"

enum { POOLED_AT_ONCE = 32 };

/* The taps of one window that fall inside the input. */
typedef struct inner_taps {
    ptrdiff_t start, steps[INTEGER_AXES];
    int32_t counts[INTEGER_AXES];
    int32_t inside;
    int64_t with_padding;
} inner_taps;

/* How many taps lie before the pixel that is `distance` from the first tap. */
static int32_t taps_before(const integer_axis *a, int32_t distance) {
    const int32_t taps = distance <= 0 ? 0 : (distance - 1) / a->dilation + 1;
    return taps < a->taps ? taps : a->taps;
}

static inner_taps taps_of(const integer_window *w, int32_t item) {
    inner_taps t = {(ptrdiff_t)(item / w->pixels) * w->x.image, .inside = 1, .with_padding = 1};
    ptrdiff_t step = w->x.pixel;
    for (int axis = INTEGER_AXES - 1; axis >= 0; axis--) {
        const integer_axis *a = &w->axes[axis];
        const int32_t origin = item % a->out * a->stride - a->before;
        const int32_t skipped = taps_before(a, -origin);
        t.counts[axis] = taps_before(a, a->in - origin) - skipped;
        t.steps[axis] = t.counts[axis] > 1 ? step * a->dilation : 0;
        t.start += t.counts[axis] ? (origin + skipped * a->dilation) * step : 0;
        t.inside *= t.counts[axis];
        t.with_padding *= taps_before(a, a->in + a->after - origin);
        step *= a->in;
        item /= a->out;
    }
    return t;
}

/* Where tap `index` of those that are inside lies. */
static ptrdiff_t tap_at(const inner_taps *t, int32_t index) {
    const int32_t row = index / t->counts[2];
    return t->start + row / t->counts[1] * t->steps[0] + row % t->counts[1] * t->steps[1] +
           index % t->counts[2] * t->steps[2];
}

static void read_codes(const void *x, int32_t type, ptrdiff_t first, ptrdiff_t step, int count,
                       int32_t *restrict codes) {
    if (step == 1 && type == CODES_S8)
        for (int i = 0; i < count; i++)
            codes[i] = (int32_t)((const int8_t *)x)[first + i];
    else if (step == 1 && type == CODES_U8)
        for (int i = 0; i < count; i++)
            codes[i] = ((const uint8_t *)x)[first + i];
    else
        for (int i = 0; i < count; i++)
            codes[i] = code_at(x, type, first + i * step);
}

static ptrdiff_t result_at(const integer_window *w, int32_t item, int32_t channel) {
    return (ptrdiff_t)(item / w->pixels) * w->y.image + (ptrdiff_t)(item % w->pixels) * w->y.pixel +
           (ptrdiff_t)channel * w->y.channel;
}

static int channels_from(const integer_window *w, int32_t first) {
    return w->channels - first < POOLED_AT_ONCE ? w->channels - first : POOLED_AT_ONCE;
}

void average_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    const integer_pool p = *(const integer_pool *)numbers;
    const integer_window *w = &p.window;
    for (int32_t item = first; item < end; item++) {
        const inner_taps t = taps_of(w, item);
        const int64_t divisor = p.counts_padding ? t.with_padding : t.inside;
        for (int32_t c = 0; c < w->channels; c += POOLED_AT_ONCE) {
            const int count = channels_from(w, c);
            int64_t sums[POOLED_AT_ONCE] = {0};
            int32_t codes[POOLED_AT_ONCE];
            for (int32_t tap = 0; tap < t.inside; tap++) {
                read_codes(in[0], p.x.type, tap_at(&t, tap) + (ptrdiff_t)c * w->x.channel,
                           w->x.channel, count, codes);
                for (int i = 0; i < count; i++)
                    sums[i] += codes[i] - p.x.zero_point;
            }
            for (int i = 0; i < count; i++) {
                const int64_t mean =
                    divisor ? divide_ties_away(sums[i] * (INT64_C(1) << p.extra_bits), divisor) : 0;
                store_steps(out, &p.y, result_at(w, item, c + i),
                            requantize(mean, p.ratio, p.y.rounding));
            }
        }
    }
}

void max_pool_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                    int32_t end) {
    const integer_pool p = *(const integer_pool *)numbers;
    const integer_window *w = &p.window;
    for (int32_t item = first; item < end; item++) {
        const inner_taps t = taps_of(w, item);
        for (int32_t c = 0; c < w->channels; c += POOLED_AT_ONCE) {
            const int count = channels_from(w, c);
            int32_t largest[POOLED_AT_ONCE];
            int32_t codes[POOLED_AT_ONCE];
            for (int i = 0; i < POOLED_AT_ONCE; i++)
                largest[i] = INT32_MIN;
            for (int32_t tap = 0; tap < t.inside; tap++) {
                read_codes(in[0], p.x.type, tap_at(&t, tap) + (ptrdiff_t)c * w->x.channel,
                           w->x.channel, count, codes);
                for (int i = 0; i < count; i++)
                    largest[i] = codes[i] > largest[i] ? codes[i] : largest[i];
            }
            const ptrdiff_t to = result_at(w, item, c);
            for (int i = 0; i < count; i++)
                store_steps(out, &p.y, to + (ptrdiff_t)i * w->y.channel, largest[i]);
        }
    }
}
