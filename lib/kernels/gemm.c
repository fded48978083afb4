/* A tile keeps its sums in registers over the whole depth, then an epilogue turns them into
 * results. Each sum is formed in the same order whatever tile it falls in. */
#include "kernels/simd/simd.h"

#ifndef DOT_TILE_ROWS
#define DOT_TILE_ROWS TILE_ROWS
#endif

/* A form uses one of the two. Casting between them inside the loop makes GCC spill. */
typedef struct sums {
    vi codes[TILE_ROWS][TILE_VECTORS];
    vf floats[TILE_ROWS][TILE_VECTORS];
} sums;

typedef struct tile {
    const uint8_t *rows[TILE_ROWS];
    const char *prefetch;
    sums sums;
} tile;

typedef struct tile_form {
    int rows, vectors;
    bool floats, depthwise;
} tile_form;

INLINE void add_floats(sums *s, const uint8_t *const *rows, int64_t offset, const void *weights,
                       tile_form f) {
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        const float *x = (const float *)(rows[r] + offset);
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            vf left = f.depthwise ? vf_load(x + (ptrdiff_t)v * LANES, LANES) : vf_set(*x);
            s->floats[r][v] = vf_madd(left, ((const vf *)weights)[v], s->floats[r][v]);
        }
    }
}

INLINE void add_codes(sums *s, const uint8_t *const *rows, int64_t offset, const void *weights,
                      tile_form f) {
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        const uint8_t *x = rows[r] + offset;
        int32_t word = 0;
        memcpy(&word, x, sizeof word);
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            vi left = f.depthwise ? vi_load_codes(x + (ptrdiff_t)v * LANES, LANES) : vi_set(word);
            s->codes[r][v] =
                vi_dot(s->codes[r][v], dot_codes(left), dot_weights(((const vi *)weights)[v]));
        }
    }
}

INLINE void multiply(const gemm *g, tile *t, tile_form f) {
    const gemm_source *source = &g->source;
    const char *weights = g->panel;
    const char *prefetch = t->prefetch;
    const uint8_t *rows[TILE_ROWS];
    sums s;
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        rows[r] = t->rows[r];
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            s.codes[r][v] = vi_load(g->columns->start + (ptrdiff_t)v * LANES);
            s.floats[r][v] = vf_load(g->columns->bias + (ptrdiff_t)v * LANES, LANES);
        }
    }
    int64_t x = 0;
    int64_t y = 0;
    do {
        int64_t offset = y * source->run_y_step + x * source->run_x_step;
        int64_t end = offset + (f.depthwise ? 1 : source->run_words) * GEMM_WORD;
        do {
            __builtin_prefetch(prefetch, 0, 2);
            if (f.floats)
                add_floats(&s, rows, offset, weights, f);
            else
                add_codes(&s, rows, offset, weights, f);
            prefetch += sizeof(vi);
            weights += f.vectors * sizeof(vi);
            offset += GEMM_WORD;
        } while (offset != end);
        x = x + 1 < source->runs_x ? x + 1 : 0;
    } while (x || ++y < source->runs_y);
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            if (f.floats)
                t->sums.floats[r][v] = s.floats[r][v];
            else
                t->sums.codes[r][v] = s.codes[r][v];
        }
    }
}

/* A function for each form of tile. Those that this instruction set has no room for stay empty. */
enum { MOST_ROWS = 6, MOST_VECTORS = 4 };

/* clang-format off */
#define FOR_WIDTHS(X, f, d, rows) X(f, d, rows, 1) X(f, d, rows, 2) X(f, d, rows, 3) X(f, d, rows, 4)
#define FOR_SHAPES(X, f, d)                                                                        \
    FOR_WIDTHS(X, f, d, 1) FOR_WIDTHS(X, f, d, 2) FOR_WIDTHS(X, f, d, 3)                           \
    FOR_WIDTHS(X, f, d, 4) FOR_WIDTHS(X, f, d, 5) FOR_WIDTHS(X, f, d, 6)
#define FOR_FORMS(X) FOR_SHAPES(X, 0, 0) FOR_SHAPES(X, 0, 1) FOR_SHAPES(X, 1, 0) FOR_SHAPES(X, 1, 1)
/* clang-format on */

#define DEFINE_FORM(floats, depthwise, rows, vectors)                                 \
    static void multiply_##floats##depthwise##rows##vectors(const gemm *g, tile *t) { \
        if ((rows) <= TILE_ROWS && (vectors) <= TILE_VECTORS)                         \
            multiply(g, t, (tile_form){(rows), (vectors), (floats), (depthwise)});    \
    }
#define LIST_FORM(floats, depthwise, rows, vectors) \
    [floats][depthwise][(rows)-1][(vectors)-1] = multiply_##floats##depthwise##rows##vectors,

FOR_FORMS(DEFINE_FORM)

static void (*const multipliers[2][2][MOST_ROWS][MOST_VECTORS])(const gemm *,
                                                                tile *) = {FOR_FORMS(LIST_FORM)};

INLINE vf column_values(const float *values, int v) {
    return vf_load(values + (ptrdiff_t)v * LANES, LANES);
}

INLINE void finish_codes(const gemm *job, const tile *t, int64_t first_row, int rows, int vectors,
                         int n) {
    const gemm g = *job; /* a copy, since byte stores could change anything */
    vf scale[TILE_VECTORS];
    vf shift[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        scale[v] = column_values(g.columns->scale, v);
        shift[v] = column_values(g.columns->shift, v);
    }
    for (int r = 0; r < rows; r++) {
        int64_t at = (first_row + r) * g.out_step;
        vi codes[TILE_VECTORS] = {{0}};
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            vf y =
                vf_fma(shift[v], vf_set(g.shift_factor), vf_from(t->sums.codes[r][v])) * scale[v];
            if (g.residual) {
                vi residual = vi_load_codes((const uint8_t *)g.residual + at + (ptrdiff_t)v * LANES,
                                            lanes_in(n, v));
                y = vf_fma(vf_from(residual - g.residual_zero), vf_set(g.residual_scale), y);
            }
            codes[v] = vi_round(vf_min(y, vf_set(BEYOND_CODES)));
        }
        vi_store_codes((uint8_t *)g.out + at, codes, g.limits, n);
    }
}

INLINE void finish_floats(const gemm *job, const tile *t, int64_t first_row, int rows, int vectors,
                          int n) {
    const gemm g = *job;
    for (int r = 0; r < rows; r++) {
        int64_t row = first_row + r;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            int64_t at = row * g.out_step + (ptrdiff_t)v * LANES;
            vf y;
            if (g.kind == GEMM_FLOAT) {
                y = t->sums.floats[r][v];
            } else {
                vi offset = vi_load(g.columns->weight_sum + (ptrdiff_t)v * LANES) *
                            g.row_zeros[row * g.row_step];
                vf unit = column_values(g.columns->scale, v) * g.row_scales[row * g.row_step];
                y = vf_fma(vf_from(t->sums.codes[r][v] - offset), unit,
                           column_values(g.columns->shift, v));
            }
            if (g.residual)
                y += vf_load((const float *)g.residual + at, lanes_in(n, v));
            vf_store((float *)g.out + at, vf_clamp(y, g.min, g.max), lanes_in(n, v));
        }
    }
}

#define FINISHER(name, body)                                                                   \
    static void name(const gemm *g, const tile *t, int64_t first_row, int rows, int vectors) { \
        if (g->column_count == PANEL) {                                                        \
            body(g, t, first_row, rows, TILE_VECTORS, PANEL);                                  \
            return;                                                                            \
        }                                                                                      \
        UNROLLED                                                                               \
        for (int count = 1; count <= TILE_VECTORS; count++) {                                  \
            if (count == vectors)                                                              \
                body(g, t, first_row, rows, count, g->column_count);                           \
        }                                                                                      \
    }
FINISHER(write_codes, finish_codes)
FINISHER(write_floats, finish_floats)

typedef struct cursor {
    int64_t image, y, x;
} cursor;

INLINE const uint8_t *next_row(const gemm_source *s, cursor *c) {
    const uint8_t *row = s->base + c->image * s->image_step + c->y * s->y_step + c->x * s->x_step;
    if (++c->x == s->width) {
        c->x = 0;
        c->y = c->y + 1 < s->height ? c->y + 1 : 0;
        c->image += c->y == 0;
    }
    return row;
}

static void run(const gemm *g, int64_t first, int64_t end) {
    const gemm_source *s = &g->source;
    bool floats = g->kind == GEMM_FLOAT;
    int vectors = (int)ceil_div(g->column_count, LANES);
    int most_rows = (const int[]){DOT_TILE_ROWS, TILE_ROWS}[floats];
    int64_t tiles = ceil_div(end - first, most_rows);
    int64_t short_tiles = tiles * most_rows - (end - first);
    int64_t share_bytes = s->runs_x * s->runs_y * s->run_words * (int64_t)sizeof(vi);
    cursor c = {first / s->width / s->height, first / s->width % s->height, first % s->width};
    tile t;
    for (int64_t row = first; tiles > 0; tiles--) {
        /* A tile of very few rows is slow, so the last few each give up a row instead. */
        int rows = tiles > short_tiles ? most_rows : (int)ceil_div(end - row, tiles);
        for (int r = 0; r < rows; r++)
            t.rows[r] = next_row(s, &c);
        /* The last tiles each fetch a share of the next panel. */
        t.prefetch = g->upcoming && tiles <= vectors
                         ? (const char *)g->upcoming + (vectors - tiles) * share_bytes
                         : g->panel;
        multipliers[floats][g->depthwise][rows - 1][vectors - 1](g, &t);
        (g->kind == GEMM_CODES_TO_CODES ? write_codes : write_floats)(g, &t, row, rows, vectors);
        row += rows;
    }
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

const gemm_kernels FOR_ISA(gemm) = {{LANES, PANEL, TILE_ROWS}, run, pack_floats};
