/* Depthwise convolution with a small square window, a band of lines at a time.
 *
 * A dot product needs several taps of one channel side by side, so the input is first *spread* into
 * words, whose codes lie above one another in the image. That costs as much as the products, so it
 * is done only at every second line. A window has an odd height, which leaves a spare place in its
 * words: one that starts a line lower reads the same words, by weights that are moved down a place.
 *
 * The band is cut into strips that are narrow enough for the words in use to stay in the
 * first-level cache. Those lines of words form a ring. A word of floats is a copy of one value, so
 * each line of floats has a place there. */
#include "kernels/tiles/endings.h"

enum { PIXELS = 4, MOST_TAPS = 7 };
enum { CODE_BITS = 32 / CODES_PER_WORD };
/* The sums of short lines wait for their epilogue together, up to this size. */
enum { BLOCK_BYTES = 8 << 10 };

typedef uint32_t bits __attribute__((vector_size(sizeof(vi))));

INLINE int words_for(int taps) {
    return (taps + CODES_PER_WORD) / CODES_PER_WORD;
}

/* One vector of columns, by [word][x tap]. Codes that are widened have widened weights.
 * Those of floats are by [x tap][y tap]. */
typedef vi window_weights[MOST_TAPS * MOST_TAPS];

typedef struct band {
    const gemm *g;
    const depthwise_source *s;
    int taps, stride;
    int64_t pitch;      /* the bytes of a pixel's words */
    int64_t line_bytes; /* in the ring */
    sum_row padding;
    window_weights weights[2][TILE_VECTORS]; /* as they are, and moved down */
} band;

INLINE bool has_floats(const band *b) {
    return is_float(b->g->kind);
}

static void move_weights(band *b) {
    const int words = words_for(b->taps);
    const int vectors = vectors_of(b->g);
    const char *panel = b->g->panel;
    for (int i = 0; has_floats(b) && i < b->taps * b->taps * vectors; i++)
        b->weights[0][i % vectors][i / vectors] = vi_load(panel + i * sizeof(vf));
    for (int v = 0; !has_floats(b) && v < vectors; v++) {
        for (int x = 0; x < b->taps; x++) {
            bits above = {0};
            for (int word = 0; word < words; word++) {
                const char *at =
                    panel + ((x * words + word) * vectors + v) * weight_bytes(FORM_CODES);
                bits w = (bits)(CODES_PER_WORD == 2 ? widen_weights(at, 0) : vi_load(at));
                b->weights[0][v][word * b->taps + x] = (vi)w;
                b->weights[1][v][word * b->taps + x] =
                    (vi)(w << CODE_BITS | above >> (32 - CODE_BITS));
                above = w;
            }
        }
    }
}

/* The lines that share a word. One in the padding is a single pixel, and has a mask of 0. */
typedef struct word_lines {
    const uint8_t *at[CODES_PER_WORD];
    int64_t mask[CODES_PER_WORD];
} word_lines;

INLINE void spread_bytes(char *to, const word_lines *lines, int64_t offset, int n, int vectors) {
    const uint8_t *at[CODES_PER_WORD];
    EACH_OF(k, CODES_PER_WORD) {
        at[k] = lines->at[k] + (offset & lines->mask[k]);
    }
    vi words[TILE_VECTORS];
    interleave_codes(words, at, CODES_PER_WORD, n);
    EACH_OF(v, vectors) {
        memcpy(to + v * sizeof(vi), &words[v], sizeof(vi));
    }
}

/* Spreads pixels that are inside the line. A panel of all the channels takes them as one run, which
 * fills the vectors however few channels there are. Others read on into the next pixel. */
INLINE void spread_inside(const band *b, char *to, const word_lines *lines, int64_t first,
                          int64_t end) {
    const int64_t step = b->s->pixel_bytes;
    const int64_t pitch = b->pitch;
    int64_t at = first * step;
    int last = b->g->column_count;
    if (step <= PANEL) {
        for (; at + PANEL < end * step; at += PANEL, to += sizeof(sum_row))
            spread_bytes(to, lines, at, PANEL, TILE_VECTORS);
        last = (int)(end * step - at);
    } else if (last <= PANEL / 2) {
        for (; at < (end - 1) * step; at += step, to += pitch)
            spread_bytes(to, lines, at, PANEL, TILE_VECTORS / 2);
    } else {
        for (; at < (end - 1) * step; at += step, to += pitch)
            spread_bytes(to, lines, at, PANEL, TILE_VECTORS);
    }
    spread_bytes(to, lines, at, ((last - 1) & (PANEL - 1)) + 1, TILE_VECTORS);
}

INLINE void spread_outside(char *to, int64_t bytes, uint8_t padding) {
    const vi words = vi_set((int32_t)(padding * (CODES_PER_WORD == 2 ? 0x10001U : 0x1010101U)));
    NOT_UNROLLED
    for (int64_t at = 0; at < bytes; at += sizeof words)
        memcpy(to + at, &words, sizeof words);
}

/* The words of `count` pixels from `corner` on, which may be in the padding. Each part may write
 * past its end, so they go from left to right. */
static void spread(const band *b, char *to, cursor corner, int64_t count) {
    const depthwise_source *s = b->s;
    word_lines lines;
    EACH_OF(k, CODES_PER_WORD) {
        int64_t y = corner.y + k;
        bool inside = y >= 0 && y < s->y.in;
        lines.at[k] = inside ? s->base + (corner.image * s->y.in + y) * s->x.in * s->pixel_bytes
                             : (const uint8_t *)&b->padding;
        lines.mask[k] = inside ? -1 : 0;
    }
    int64_t left = min64(max64(-corner.x, 0), count);
    int64_t right = min64(max64(s->x.in - corner.x, left), count);
    spread_outside(to, left * b->pitch, s->padding);
    if (left < right)
        spread_inside(b, to + left * b->pitch, &lines, corner.x + left, corner.x + right);
    spread_outside(to + right * b->pitch, (count - right) * b->pitch, s->padding);
}

static void copy_floats(const band *b, char *to, cursor corner, int64_t count) {
    const depthwise_source *s = b->s;
    const int columns = b->g->column_count;
    const int64_t pitch = b->pitch;
    bool inside = corner.y >= 0 && corner.y < s->y.in;
    int64_t left = inside ? min64(max64(-corner.x, 0), count) : count;
    int64_t right = min64(max64(s->x.in - corner.x, left), count);
    spread_outside(to, left * pitch, 0);
    int64_t first = (corner.image * s->y.in + corner.y) * s->x.in + corner.x;
    for (int64_t x = left; x < right; x++) {
        const float *from = (const float *)(s->base + (first + x) * s->pixel_bytes);
        float *into = (float *)(to + x * pitch);
        EACH_VECTOR(i, n, columns, vf_store(into + i, vf_load(from + i, n), LANES));
    }
    /* A last tile that is short reads on, and a stray subnormal there would slow it. */
    spread_outside(to + right * pitch, (count - right + (PIXELS - 1) * b->stride) * pitch, 0);
}

/* The results of one line of a strip. */
typedef struct strip_line {
    const char *words[MOST_TAPS];
    const window_weights *weights;
    int results;
    sum_row *sums; /* the last tile may write past the results */
} strip_line;

INLINE void sum_pixels(vi *sums, const strip_line *l, const vi *weights, int64_t offset,
                       int64_t pitch, int taps, int stride) {
    EACH_OF(word, words_for(taps)) {
        const char *column = l->words[word] + offset;
        EACH_OF(x, (PIXELS - 1) * stride + taps) {
            dot_operand codes = dot_codes(vi_load(column));
            column += pitch;
            EACH_OF(p, PIXELS) {
                int tap = x - p * stride;
                if (tap < 0 || tap >= taps)
                    continue;
                const vi *w = &weights[word * taps + tap];
                sums[p] =
                    vi_dot(sums[p], codes, CODES_PER_WORD == 2 ? dot_codes(*w) : dot_weights(w));
            }
        }
    }
}

INLINE void sum_line(const band *b, const strip_line *line, int taps, int stride) {
    const strip_line l = *line;
    const int64_t pitch = b->pitch;
    for (int v = 0, vectors = vectors_of(b->g); v < vectors; v++) {
        const vi start = vi_load((const int32_t *)b->g->columns.start + (ptrdiff_t)v * LANES);
        for (int64_t x = 0; x < l.results; x += PIXELS) {
            vi sums[PIXELS] = {start, start, start, start};
            sum_pixels(sums, &l, l.weights[v], x * stride * pitch + v * (int64_t)sizeof(vi), pitch,
                       taps, stride);
            EACH_OF(p, PIXELS) {
                l.sums[x + p].codes[v] = sums[p];
            }
        }
    }
}

/* Each sum takes its taps column by column, as the op's definition says. */
INLINE void sum_float_line(const band *b, const strip_line *line, int taps, int stride) {
    const strip_line l = *line;
    const int64_t pitch = b->pitch;
    for (int v = 0, vectors = vectors_of(b->g); v < vectors; v++) {
        const vf start = column_values(b->g->columns.start, v);
        const vi *weights = l.weights[v];
        for (int64_t x = 0; x < l.results; x += PIXELS) {
            vf sums[PIXELS] = {start, start, start, start};
            int64_t offset = x * stride * pitch + v * (int64_t)sizeof(vf);
            EACH_OF(column, (PIXELS - 1) * stride + taps) {
                EACH_OF(y, taps) {
                    vf value = vf_load((const float *)(l.words[y] + offset), LANES);
                    EACH_OF(p, PIXELS) {
                        int tap = column - p * stride;
                        if (tap >= 0 && tap < taps)
                            sums[p] = vf_fma(value, (vf)weights[tap * taps + y], sums[p]);
                    }
                }
                offset += pitch;
            }
            EACH_OF(p, PIXELS) {
                l.sums[x + p].floats[v] = sums[p];
            }
        }
    }
}

#define FOR_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1) X(7, 2)
#define DEFINE_WINDOW(taps, stride)                                             \
    static void line_##taps##_by_##stride(const band *b, const strip_line *l) { \
        if (has_floats(b))                                                      \
            sum_float_line(b, l, (taps), (stride));                             \
        else                                                                    \
            sum_line(b, l, (taps), (stride));                                   \
    }
#define LIST_WINDOW(taps, stride) \
    [(taps) / 2 - 1][(stride)-1] = IF_USED(window, taps##_by_##stride, line_##taps##_by_##stride),
FOR_WINDOWS(DEFINE_WINDOW)
static void (*const line_functions[][2])(const band *,
                                         const strip_line *) = {FOR_WINDOWS(LIST_WINDOW)};

/* Computes `lines` lines of `results` results, from `place` on, within one image. */
static void run_strip(const band *b, cursor place, int64_t lines, int results) {
    const gemm *g = b->g;
    const depthwise_source *s = b->s;
    const int per_word = has_floats(b) ? 1 : CODES_PER_WORD;
    const int apart =
        has_floats(b) ? 1 : 2; /* lines of the input, from one in the ring to the next */
    const int ring = (int)square_ring_lines(b->taps, per_word);
    cursor corner = {place.image, place.y * b->stride - s->y.before,
                     place.x * b->stride - s->x.before};
    char *slots[MOST_TAPS];
    for (int i = 0; i < MOST_TAPS; i++)
        slots[i] = (char *)s->scratch + (i < ring ? i : 0) * b->line_bytes;
    sum_row block[WIDEST_STRIP + PIXELS];
    strip_line l = {.results = results};
    int64_t row = (place.image * s->y.out + place.y) * s->x.out + place.x;
    const int64_t most_held = min64(BLOCK_BYTES / b->pitch, WIDEST_STRIP);
    int held = 0;
    for (int64_t line = 0, spread_lines = 0; line < lines; line++, row += s->x.out) {
        for (; spread_lines < line * b->stride / apart + ring; spread_lines++, corner.y += apart) {
            char *oldest = slots[0];
            for (int i = 1; i < ring; i++)
                slots[i - 1] = slots[i];
            slots[ring - 1] = oldest;
            (has_floats(b) ? copy_floats : spread)(b, oldest, corner,
                                                   depthwise_span(&s->x, results));
        }
        for (int word = 0; word * per_word < b->taps; word++)
            l.words[word] = slots[word * per_word / apart];
        l.weights = b->weights[line * b->stride % apart];
        l.sums = block + held;
        line_functions[b->taps / 2 - 1][b->stride - 1](b, &l);
        held += results;
        if (results < s->x.out || line + 1 == lines || held + results > most_held) {
            FOR_BASE(finish)(g, block, row + results - held, held);
            held = 0;
        }
    }
}

void FOR_ISA(squares)(const gemm *g, const depthwise_source *s, int64_t first, int64_t end) {
    assert(first % s->x.out == 0 && end % s->x.out == 0 && !g->zero_panel &&
           s->strip <= WIDEST_STRIP);
    band b;
    b.g = g;
    b.s = s;
    b.taps = (int)s->x.taps;
    b.stride = (int)s->x.stride;
    bool is_one_run = !has_floats(&b) && s->pixel_bytes <= PANEL;
    b.pitch = GEMM_WORD * (is_one_run ? s->pixel_bytes : (int64_t)vectors_of(g) * LANES);
    b.line_bytes = square_line_bytes(&s->x, s->strip, PANEL);
    memset(&b.padding, s->padding, PANEL);
    move_weights(&b);
    for (int64_t line = first / s->x.out, lines = 0; line < end / s->x.out; line += lines) {
        cursor place = {line / s->y.out, line % s->y.out};
        lines = min64(end / s->x.out - line, s->y.out - place.y);
        for (; place.x < s->x.out; place.x += s->strip)
            run_strip(&b, place, lines, (int)min64(s->strip, s->x.out - place.x));
    }
}
