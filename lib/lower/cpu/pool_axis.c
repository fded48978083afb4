/* Pooling along one axis. */
#include "lower/cpu/pools.h"

#include <float.h>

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

static NOT_COPIED void fold_windows(const axis_pass *p, const line_set *s) {
    if (p->kind == FOLD_SUM && s->length <= MOST_TAPS_IN_ORDER)
        p->isa->reductions->columns[FOLD_SUM](s);
    else
        fold_lines(p->isa, p->kind, s);
}

/* y[j] = x[j * stride] in each block. */
static void pick(const axis_pass *p, const line_set s) {
    const int64_t stride = p->axis.stride;
    const int64_t size = fold_result_size(p->kind);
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
    _Alignas(64) char all[BYTES];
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
    if (count == 1 || (stride == 1 && p->inner == p->y_inner)) {
        s.width *= count;
        fold_windows(p, &s);
        return;
    }
    if (p->y_inner == 1 && stride * fold_term_size(p->kind) <= WIDEST_PICKED) {
        fold_and_pick(p, &s, count);
        return;
    }
    line_set row = s;
    row.blocks = count;
    row.x_block = stride * p->inner;
    row.y_block = p->y_inner;
    for (int64_t o = 0; o < s.blocks; o++) {
        row.x = (const char *)s.x + o * s.x_block * fold_term_size(p->kind);
        row.y = (char *)s.y + o * s.y_block * fold_result_size(p->kind);
        fold_windows(p, &row);
    }
}

int64_t count_alike(pool_axis a, pool_span span, int64_t index, int64_t end) {
    if (span.count < a.taps)
        return 1;
    return min64((a.in - 1 - (a.taps - 1) * a.dilation - span.start) / a.stride + 1, end - index);
}

void fold_axis(const axis_pass *p) {
    for (int64_t index = p->first, count = 0; index < p->end; index += count) {
        const pool_span span = span_at(p->axis, index);
        const line_set s = {
            .x = p->x + span.start * p->inner * fold_term_size(p->kind),
            .y = p->y + (index - p->first) * p->y_inner * fold_result_size(p->kind),
            .blocks = p->outer,
            .length = span.count,
            .width = p->inner,
            .x_block = p->axis.in * p->inner,
            .y_block = (p->end - p->first) * p->y_inner,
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
