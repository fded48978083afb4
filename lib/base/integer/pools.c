/* Average and max pools of codes. */
#include "base/integer/tasks.h"

#include <stdbool.h>

/* The taps of one window that fall inside the input. */
typedef struct inner_taps {
    ptrdiff_t start, steps[INTEGER_AXES];
    int32_t counts[INTEGER_AXES];
    int64_t inside, with_padding;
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

/* The sum of the window's codes, or the largest. */
static inline int64_t fold_taps(const inner_taps *t, const void *x, int32_t type, ptrdiff_t start,
                                bool adds) {
    int64_t result = adds ? 0 : INT32_MIN;
    for (int32_t i = 0; i < t->counts[0]; i++) {
        for (int32_t j = 0; j < t->counts[1]; j++) {
            const ptrdiff_t row = start + i * t->steps[0] + j * t->steps[1];
            for (int32_t k = 0; k < t->counts[2]; k++) {
                const int32_t code = code_at(x, type, row + k * t->steps[2]);
                result = adds ? result + code : code > result ? code : result;
            }
        }
    }
    return result;
}

static inline void pool_codes(const integer_pool *p, const void *x, void *y, int32_t first,
                              int32_t end, bool averages) {
    const integer_window *w = &p->window;
    for (int32_t item = first; item < end; item++) {
        const inner_taps t = taps_of(w, item);
        const int64_t divisor = p->counts_padding ? t.with_padding : t.inside;
        const ptrdiff_t to =
            (ptrdiff_t)(item / w->pixels) * w->y.image + (ptrdiff_t)(item % w->pixels) * w->y.pixel;
        for (ptrdiff_t c = 0; c < w->channels; c++) {
            int64_t steps = fold_taps(&t, x, p->x.type, t.start + c * w->x.channel, averages);
            if (averages) {
                steps = (steps - t.inside * p->x.zero_point) * (INT64_C(1) << p->extra_bits);
                steps = requantize(divisor ? divide_ties_away(steps, divisor) : 0, p->ratio,
                                   p->y.rounding);
            }
            store_steps(y, &p->y, to + c * w->y.channel, steps);
        }
    }
}

void average_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    pool_codes(numbers, in[0], out, first, end, true);
}

void max_pool_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                    int32_t end) {
    pool_codes(numbers, in[0], out, first, end, false);
}
