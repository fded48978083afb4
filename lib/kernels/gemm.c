/* Cutting a panel's rows into tiles. */
#include "kernels/tiles.h"

/* What stays the same for all tiles of a panel. */
typedef struct product {
    const gemm *g;
    tile_function *const (*forms)[MOST_VECTORS];
    int vectors;
} product;

INLINE product product_of(const gemm *g, tile_kind kind) {
    return (product){g, FOR_ISA(tile_forms)[kind], (g->column_count + LANES - 1) / LANES};
}

static void take_off_zero_points(product p, tile t, int rows) {
    static const sum_row nothing;
    sum_row excess[TILE_ROWS];
    sum_row *sums = t.sums;
    t.weights = p.g->zero_panel;
    t.start = &nothing;
    t.sums = excess;
    p.forms[rows - 1][p.vectors - 1](&t);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < p.vectors; v++)
            sums[r].codes[v] -= excess[r].codes[v];
}

INLINE void multiply(product p, const tile *t, int rows) {
    p.forms[rows - 1][p.vectors - 1](t);
    if (p.g->zero_panel)
        take_off_zero_points(p, *t, rows);
}

typedef struct cursor {
    int64_t image, y, x;
} cursor;

INLINE cursor cursor_at(int64_t row, int64_t height, int64_t width) {
    if (row < width)
        return (cursor){0, 0, row};
    return (cursor){row / width / height, row / width % height, row % width};
}

INLINE void next_line(cursor *c, int64_t height) {
    c->x = 0;
    c->y = c->y + 1 < height ? c->y + 1 : 0;
    c->image += c->y == 0;
}

INLINE int64_t row_offset(const gemm_source *s, cursor c) {
    return c.image * s->image_step + c.y * s->y_step + c.x * s->x_step;
}

/* Many rows share the cost of starting an epilogue, which counts where tiles are shallow. With few,
 * the stores that miss the cache finish while the next tile multiplies. */
INLINE int rows_per_epilogue(const gemm *g, const gemm_source *s) {
    enum { SHALLOW_WORDS = 24 };
    bool shallow = s->runs_x * s->runs_y * s->run_words <= SHALLOW_WORDS;
    return g->curve.kind != CURVE_NONE || (shallow && g->kind == GEMM_CODES_TO_CODES)
               ? (int)GEMM_BLOCK_ROWS
               : TILE_ROWS;
}

static void run(const gemm *g, const gemm_source *source, int64_t first, int64_t end) {
    const gemm_source s = *source;
    tile_kind kind = g->kind == GEMM_FLOAT ? FORM_FLOATS : FORM_CODES;
    product p = product_of(g, kind);
    int64_t share_bytes = s.runs_x * s.runs_y * s.run_words * weight_bytes(kind);
    cursor c = cursor_at(first, s.height, s.width);
    int64_t offset = row_offset(&s, c);
    sum_row block[GEMM_BLOCK_ROWS];
    tile t = {.runs = source, .weights = g->panel, .start = g->columns.start};
    int block_rows = rows_per_epilogue(g, source);
    int held = 0;
    for (int64_t row = first, tiles = ceil_div(end - first, TILE_ROWS); tiles > 0; tiles--) {
        int rows = next_tile_rows(end - row);
        for (int r = 0; r < rows; r++) {
            t.rows[r] = s.base + offset;
            offset += s.x_step;
            if (++c.x == s.width) {
                next_line(&c, s.height);
                offset = row_offset(&s, c);
            }
        }
        /* The last tiles each fetch a share of the next panel. */
        t.prefetch = g->upcoming && tiles <= p.vectors
                         ? (const char *)g->upcoming + (p.vectors - tiles) * share_bytes
                         : g->panel;
        t.sums = block + held;
        multiply(p, &t, rows);
        row += rows;
        held += rows;
        if (tiles == 1 || held + TILE_ROWS > block_rows) {
            FOR_ISA(finish)(g, block, row - held, held);
            held = 0;
        }
    }
}

/* The lines whose taps share a word. One that lies in the padding does not advance. */
typedef struct word_lines {
    const uint8_t *at[CODES_PER_WORD];
    int64_t step[CODES_PER_WORD];
} word_lines;

/* Writes one word for each of `n` channels of `count` pixels. */
INLINE sum_row *spread_pixels(sum_row *to, int64_t words, word_lines from, int64_t count, int n,
                              bool floats) {
    for (int64_t i = 0; i < count; i++, to += words) {
        UNROLLED
        for (int v = 0; v < TILE_VECTORS; v++)
            if (floats && lanes_in(n, v))
                to->floats[v] =
                    vf_load((const float *)from.at[0] + (ptrdiff_t)v * LANES, lanes_in(n, v));
        if (!floats)
            interleave_codes(to->codes, from.at, n);
        UNROLLED
        for (int k = 0; k < CODES_PER_WORD; k++)
            from.at[k] += from.step[k];
    }
    return to;
}

/* Lays out, as [pixel][word], all that `results` pixels from the cursor on depend on. */
INLINE void spread(const depthwise_source *s, const sum_row *padding, cursor c, int results, int n,
                   bool floats) {
    const int per_word = floats ? 1 : CODES_PER_WORD;
    int64_t words = ceil_div(s->y.taps, per_word);
    int64_t span = depthwise_span(&s->x, results);
    int64_t left = c.x * s->x.stride - s->x.before;
    int64_t lead = min64(max64(-left, 0), span);
    int64_t body = max64(min64(s->x.in - left, span) - lead, 0);
    word_lines outside = {{0}};
    for (int k = 0; k < CODES_PER_WORD; k++)
        outside.at[k] = (const uint8_t *)padding;
    for (int64_t word = 0; word < words; word++) {
        word_lines inside = outside;
        UNROLLED
        for (int k = 0; k < per_word; k++) {
            int64_t tap = word * per_word + k;
            int64_t y = c.y * s->y.stride - s->y.before + tap * s->y.dilation;
            if (body && tap < s->y.taps && y >= 0 && y < s->y.in) {
                inside.at[k] =
                    s->base + ((c.image * s->y.in + y) * s->x.in + left + lead) * s->pixel_bytes;
                inside.step[k] = s->pixel_bytes;
            }
        }
        sum_row *to =
            spread_pixels((sum_row *)s->scratch + word, words, outside, lead, PANEL, floats);
        to = spread_pixels(to, words, inside, body, n, floats);
        spread_pixels(to, words, outside, span - lead - body, PANEL, floats);
    }
}

static void spread_panel(const gemm *g, const depthwise_source *source, const sum_row *padding,
                         cursor c, int results) {
    const depthwise_source s = *source; /* a copy, since vector stores could change anything */
    if (g->kind == GEMM_FLOAT && g->column_count == PANEL)
        spread(&s, padding, c, results, PANEL, true);
    else if (g->kind == GEMM_FLOAT)
        spread(&s, padding, c, results, g->column_count, true);
    else if (g->column_count == PANEL)
        spread(&s, padding, c, results, PANEL, false);
    else
        spread(&s, padding, c, results, g->column_count, false);
}

static void run_depthwise(const gemm *g, const depthwise_source *s, int64_t first, int64_t end) {
    product p = product_of(g, g->kind == GEMM_FLOAT ? FORM_DEPTHWISE_FLOATS : FORM_DEPTHWISE_CODES);
    int64_t words = g->kind == GEMM_FLOAT ? s->y.taps : ceil_div(s->y.taps, CODES_PER_WORD);
    int64_t pixel_bytes = words * (int64_t)sizeof(sum_row);
    bool one_run = s->x.dilation == 1;
    gemm_source runs = {.runs_x = one_run ? 1 : s->x.taps,
                        .runs_y = 1,
                        .run_x_step = s->x.dilation * pixel_bytes,
                        .run_words = one_run ? s->x.taps * words : words};
    sum_row padding;
    memset(&padding, s->padding, sizeof padding);
    sum_row block[GEMM_BLOCK_ROWS];
    tile t = {.runs = &runs, .weights = g->panel, .prefetch = g->panel, .start = g->columns.start};
    cursor c = cursor_at(first, s->y.out, s->x.out);
    int held = 0;
    for (int64_t row = first; row < end;) {
        int results = (int)min64(min64(end - row, s->x.out - c.x), GEMM_BLOCK_ROWS);
        if (held + results > GEMM_BLOCK_ROWS) {
            FOR_ISA(finish)(g, block, row - held, held);
            held = 0;
        }
        spread_panel(g, s, &padding, c, results);
        for (int done = 0; done < results;) {
            int rows = next_tile_rows(results - done);
            t.sums = block + held + done;
            for (int r = 0; r < rows; r++, done++)
                t.rows[r] = (const uint8_t *)s->scratch + done * s->x.stride * pixel_bytes;
            multiply(p, &t, rows);
        }
        held += results;
        row += results;
        c.x += results;
        if (c.x == s->x.out)
            next_line(&c, s->y.out);
    }
    FOR_ISA(finish)(g, block, end - held, held);
}

static void copy_codes(void *to, const uint8_t *from, uint8_t padding, int64_t count) {
    uint16_t *restrict wide = to;
    if (CODES_PER_WORD == (int)GEMM_WORD && from)
        memcpy(to, from, (size_t)count);
    else if (CODES_PER_WORD == (int)GEMM_WORD)
        memset(to, padding, (size_t)count);
    else
        for (int64_t i = 0; i < count; i++)
            wide[i] = from ? from[i] : padding;
}

static void pack_floats(float *panel, const float *from, int64_t depth, int64_t depth_step,
                        int64_t columns, int64_t column_step) {
    int64_t width = round_up(columns, LANES);
    for (int64_t k = 0; k < depth; k++, panel += width, from += depth_step) {
        if (column_step == 1) {
            EACH_VECTOR(j, n, columns, vf_store(panel + j, vf_load(from + j, n), LANES));
            continue;
        }
        vf_store(panel + width - LANES, vf_set(0), LANES);
        for (int64_t j = 0; j < columns; j++)
            panel[j] = from[j * column_step];
    }
}

const gemm_kernels FOR_ISA(gemm) = {
    {LANES, PANEL, TILE_ROWS, CODES_PER_WORD, CODE_OFFSET},
    run,
    run_depthwise,
    copy_codes,
    pack_floats,
};
