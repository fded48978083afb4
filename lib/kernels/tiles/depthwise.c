/* Depthwise convolution, a stretch of a line at a time. The input is spread into words, whose codes
 * lie above one another in the image, so that one dot product covers several taps. */
#include "kernels/tiles/endings.h"
#include "kernels/tiles/sums.h"

enum { PIXELS = 4 }; /* in a tile */
enum { SLIDES = SLIDING_TAPS <= (int)CODES_PER_WORD };

/* Some results of one line. The last tile may write past them in `sums`. */
typedef struct stretch {
    cursor place;
    int64_t row;
    int results;
    sum_row *sums; /* NULL to finish the results at once */
    const sum_row *padding;
} stretch;

/* The input lines whose taps share a word. A line in the padding points to one pixel of padding,
 * and its mask is 0, so that every column reads that pixel. Taps beyond the window have zeros for
 * weights. */
typedef struct word_lines {
    const uint8_t *at[CODES_PER_WORD];
    uint64_t mask[CODES_PER_WORD];
    int count;
    uint64_t offset, step, end; /* of the next column, which wraps around left of the line */
    vi outside;
} word_lines;

INLINE word_lines lines_of(const depthwise_source *s, const stretch *work, int64_t first_tap,
                           int count) {
    const uint32_t ones = CODES_PER_WORD == 2 ? 0x10001 : 0x1010101;
    word_lines lines = {
        .count = count,
        .offset = (uint64_t)(work->place.x * s->x.stride - s->x.before) * (uint64_t)s->pixel_bytes,
        .step = (uint64_t)s->pixel_bytes,
        .end = (uint64_t)(s->x.in * s->pixel_bytes),
        .outside = vi_set((int32_t)(s->padding * ones)),
    };
    EACH_OF(k, count) {
        int64_t y = work->place.y * s->y.stride - s->y.before + (first_tap + k) * s->y.dilation;
        bool inside = first_tap + k < s->y.taps && y >= 0 && y < s->y.in;
        lines.at[k] = inside ? s->base + (work->place.image * s->y.in + y) * (int64_t)lines.end
                             : (const uint8_t *)work->padding;
        lines.mask[k] = inside ? UINT64_MAX : 0;
    }
    return lines;
}

/* One word for each channel of the next column. */
INLINE void take_column(vi *words, word_lines *lines, row_width w, bool floats) {
    uint64_t offset = lines->offset;
    lines->offset += lines->step;
    if (__builtin_expect(offset >= lines->end, false)) {
        EACH_OF(v, w.vectors) {
            words[v] = lines->outside;
        }
        return;
    }
    const uint8_t *at[CODES_PER_WORD];
    EACH_OF(k, CODES_PER_WORD) {
        at[k] = k == 0 || k < lines->count ? lines->at[k] + (offset & lines->mask[k]) : at[k - 1];
    }
    vi codes[TILE_VECTORS];
    if (!floats)
        interleave_codes(codes, at, lines->count, w.columns);
    EACH_OF(v, w.vectors) {
        const float *values = (const float *)at[0] + (ptrdiff_t)v * LANES;
        words[v] = floats ? (vi)vf_load(values, lanes_of(w, v)) : codes[v];
    }
}

/* Lays out, as [pixel][word], all that the stretch depends on. */
INLINE void spread(const depthwise_source *s, const stretch *work, int64_t words, row_width w,
                   bool floats) {
    const int per_word = floats ? 1 : CODES_PER_WORD;
    int64_t span = depthwise_span(&s->x, work->results);
    for (int64_t word = 0; word < words; word++) {
        word_lines lines = lines_of(s, work, word * per_word, per_word);
        sum_row *to = (sum_row *)s->scratch + word;
        for (int64_t x = 0; x < span; x++, to += words)
            take_column(to->codes, &lines, w, floats);
    }
}

/* A last tile that is short repeats its last pixel. */
INLINE void multiply(tile t, int results, tile_form form) {
    for (int done = 0; done < results; done += PIXELS) {
        EACH_OF(r, PIXELS) {
            t.rows[r] = t.runs->base + min64(done + r, results - 1) * t.runs->x_step;
        }
        sums formed;
        form_sums(&formed, &t, form);
        store_sums(t.sums + done, &formed, form);
    }
}

/* Any window, by way of the scratch space. */
INLINE void sum_spread(const gemm *g, const depthwise_source *source, const stretch *work,
                       tile_kind kind, int vectors) {
    static const sum_row nothing;
    const depthwise_source s = *source; /* a copy, since vector stores could change anything */
    int64_t words = kind == FORM_FLOATS ? s.y.taps : ceil_div(s.y.taps, CODES_PER_WORD);
    int64_t pixel_bytes = words * (int64_t)sizeof(sum_row);
    bool one_run = s.x.dilation == 1;
    const gemm_source runs = {.base = s.scratch,
                              .x_step = s.x.stride * pixel_bytes,
                              .runs_x = one_run ? 1 : s.x.taps,
                              .runs_y = 1,
                              .run_x_step = s.x.dilation * pixel_bytes,
                              .run_words = one_run ? s.x.taps * words : words};
    spread(&s, work, words, width_of(g, vectors), kind == FORM_FLOATS);
    sum_row excess[DEPTHWISE_STRETCH];
    const tile passes[] = {{{0}, &runs, g->panel, g->panel, g->columns.start, work->sums},
                           {{0}, &runs, g->zero_panel, g->panel, &nothing, excess}};
    int count = g->zero_panel ? 2 : 1;
    NOT_UNROLLED
    for (int i = 0; i < count; i++)
        multiply(passes[i], work->results, (tile_form){PIXELS, vectors, kind, true});
    if (g->zero_panel)
        subtract_sums(work->sums, excess, work->results, vectors);
}

static bool can_slide(const gemm *g, const depthwise_source *s) {
    return !is_float(g->kind) && !g->zero_panel && window_can_slide(&s->y, &s->x, CODES_PER_WORD);
}

/* A 3x3 window, with the column that it reached last. */
typedef struct slider {
    word_lines lines;
    vi column[TILE_VECTORS];
    dot_operand weights[SLIDING_TAPS][TILE_VECTORS];
} slider;

INLINE void slide(slider *window, row_width w) {
    take_column(window->column, &window->lines, w, false);
}

INLINE void add_column(vi *to, const vi *from, const slider *window, int tap, int vectors) {
    EACH_OF(v, vectors) {
        to[v] = vi_dot(vi_load(from + v), dot_codes(window->column[v]), window->weights[tap][v]);
    }
}

/* The window slides along the line, and each column adds to the sums that are under way. */
INLINE void sum_sliding(const gemm *job, const depthwise_source *s, const stretch *work, int stride,
                        int vectors) {
    const gemm g = *job;
    const row_width w = width_of(&g, vectors);
    slider window;
    window.lines = lines_of(s, work, 0, SLIDES ? SLIDING_TAPS : 1);
    EACH_OF(i, SLIDING_TAPS * vectors) {
        window.weights[i / vectors][i % vectors] =
            dot_weights((const char *)g.panel + i * weight_bytes(FORM_CODES));
    }
    vi one_tap[TILE_VECTORS];
    vi two_taps[TILE_VECTORS];
    slide(&window, w);
    add_column(one_tap, g.columns.start, &window, 0, vectors);
    if (stride == 1)
        slide(&window, w);
    sum_row *to = work->sums;
    for (int64_t row = work->row, end = row + work->results; row < end; row++) {
        if (stride == 2)
            slide(&window, w);
        add_column(two_taps, one_tap, &window, 1, vectors);
        if (stride == 1)
            add_column(one_tap, g.columns.start, &window, 0, vectors);
        slide(&window, w);
        if (stride == 2)
            add_column(one_tap, g.columns.start, &window, 0, vectors);
        add_column(two_taps, two_taps, &window, 2, vectors);
        if (to) {
            EACH_OF(v, vectors) {
                to->codes[v] = two_taps[v];
            }
            to++;
        } else {
            store_codes(&g, requantize(&g, &two_taps, row, 1, w, false), row, 1, w);
        }
    }
}

typedef void stretch_function(const gemm *g, const depthwise_source *s, const stretch *work);

#define DEFINE_WAY(name, body, how, wanted, vectors)                                           \
    static void name##_##vectors(const gemm *g, const depthwise_source *s, const stretch *w) { \
        if ((vectors) <= TILE_VECTORS && (wanted))                                             \
            body(g, s, w, (how), (vectors));                                                   \
    }
#define LIST_WAY(name, vectors) IF_USED(window, name, IF_USED(window, vectors, name##_##vectors)),
FOR_WIDTHS(DEFINE_WAY, codes, sum_spread, FORM_CODES, true)
FOR_WIDTHS(DEFINE_WAY, floats, sum_spread, FORM_FLOATS, !CODES_ONLY)
FOR_WIDTHS(DEFINE_WAY, by_one, sum_sliding, 1, SLIDES)
FOR_WIDTHS(DEFINE_WAY, by_two, sum_sliding, 2, SLIDES)

/* Rows 1 and 2 are the sliding windows, and are indexed by their stride. */
enum { SPREAD_CODES, SPREAD_FLOATS = 3 };
static stretch_function *const ways[][MOST_VECTORS] = {
    {FOR_WIDTHS(LIST_WAY, codes)},
    {FOR_WIDTHS(LIST_WAY, by_one)},
    {FOR_WIDTHS(LIST_WAY, by_two)},
    {FOR_WIDTHS(LIST_WAY, floats)},
};

void FOR_ISA(depthwise)(const gemm *g, const depthwise_source *s, int64_t first, int64_t end) {
    assert(g->column_count > 0 && g->column_count <= PANEL);
    bool slides = can_slide(g, s);
    bool at_once = slides && ends_plainly(g) && ending_of(g) == CODES_ALONE;
    int64_t way = slides ? s->x.stride : is_float(g->kind) ? SPREAD_FLOATS : SPREAD_CODES;
    stretch_function *sum = ways[way][vectors_of(g) - 1];
    sum_row padding;
    memset(&padding, s->padding, sizeof padding);
    sum_row block[DEPTHWISE_STRETCH + PIXELS];
    stretch work = {cursor_at(first, s->y.out, s->x.out), first, .padding = &padding};
    for (int held = 0; work.row < end;) {
        int64_t left = min64(end - work.row, s->x.out - work.place.x);
        work.results = (int)min64(left, at_once ? INT32_MAX : DEPTHWISE_STRETCH - held);
        work.sums = at_once ? NULL : block + held;
        sum(g, s, &work);
        held += at_once ? 0 : work.results;
        work.row += work.results;
        work.place.x += work.results;
        if (work.place.x == s->x.out)
            next_line(&work.place, s->y.out);
        if (held && (work.row == end || held + s->x.out > DEPTHWISE_STRETCH)) {
            FOR_BASE(finish)(g, block, work.row - held, held);
            held = 0;
        }
    }
}
