/* A tile keeps its sums in registers over the whole depth. Each sum is formed in the same order
 * whatever tile it falls in. */
#include "kernels/tiles.h"

/* A form uses one of the two. Casting between them inside the loop makes GCC spill. */
typedef struct sums {
    vi codes[TILE_ROWS][TILE_VECTORS];
    vf floats[TILE_ROWS][TILE_VECTORS];
} sums;

typedef struct tile_form {
    int rows, vectors;
    tile_kind kind;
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

INLINE void add_codes(sums *s, const uint8_t *const *rows, int64_t offset, const char *weights,
                      tile_form f) {
    dot_operand right[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < f.vectors; v++)
        right[v] = dot_weights(weights + v * weight_bytes(FORM_CODES));
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        const uint8_t *x = rows[r] + offset;
        int32_t word = 0;
        memcpy(&word, x, sizeof word);
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            vi left = f.depthwise ? vi_load(x + v * sizeof(vi)) : vi_set(word);
            s->codes[r][v] = vi_dot(s->codes[r][v], dot_codes(left), right[v]);
        }
    }
}

INLINE void add_pairs(sums *s, const uint8_t *const *rows, int64_t offset, const void *weights,
                      tile_form f) {
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        int32_t word = 0;
        memcpy(&word, rows[r] + offset, sizeof word);
        UNROLLED
        for (int v = 0; v < f.vectors; v++)
            s->codes[r][v] = vi_dot_pairs(s->codes[r][v], vi_set(word), ((const vi *)weights)[v]);
    }
}

INLINE void multiply(const tile *t, tile_form f) {
    const gemm_source *source = t->runs;
    const char *weights = t->weights;
    const char *prefetch = t->prefetch;
    const int64_t word_step = f.depthwise ? (int64_t)sizeof(sum_row) : GEMM_WORD;
    const uint8_t *rows[TILE_ROWS];
    sums s;
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        rows[r] = t->rows[r];
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            s.codes[r][v] = vi_load((const int32_t *)t->start + (ptrdiff_t)v * LANES);
            s.floats[r][v] = vf_load((const float *)t->start + (ptrdiff_t)v * LANES, LANES);
        }
    }
    int64_t x = 0;
    int64_t y = 0;
    do {
        int64_t offset = y * source->run_y_step + x * source->run_x_step;
        int64_t end = offset + source->run_words * word_step;
        do {
            /* Widened codes use weights slowly enough for the processor to fetch them ahead. */
            if (f.kind == FORM_FLOATS || (f.kind == FORM_CODES && CODES_PER_WORD > 2))
                __builtin_prefetch(prefetch, 0, 2);
            if (f.floats)
                add_floats(&s, rows, offset, weights, f);
            else if (f.kind == FORM_PAIRS)
                add_pairs(&s, rows, offset, weights, f);
            else
                add_codes(&s, rows, offset, weights, f);
            prefetch += weight_bytes(f.kind);
            weights += f.vectors * weight_bytes(f.kind);
            offset += word_step;
        } while (offset != end);
        x = x + 1 < source->runs_x ? x + 1 : 0;
    } while (x || ++y < source->runs_y);
    sum_row *out = t->sums;
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            if (f.floats)
                out[r].floats[v] = s.floats[r][v];
            else
                out[r].codes[v] = s.codes[r][v];
        }
    }
}

/* A function for each form of tile. Those that this instruction set has no room for stay empty. */
/* clang-format off */
#define FOR_WIDTHS(X, kind, rows) X(kind, rows, 1) X(kind, rows, 2) X(kind, rows, 3) X(kind, rows, 4)
#define FOR_SHAPES(X, kind)                                                                        \
    FOR_WIDTHS(X, kind, 1) FOR_WIDTHS(X, kind, 2) FOR_WIDTHS(X, kind, 3)                           \
    FOR_WIDTHS(X, kind, 4) FOR_WIDTHS(X, kind, 5) FOR_WIDTHS(X, kind, 6)
#define FOR_FORMS(X)                                                                               \
    FOR_SHAPES(X, CODES) FOR_SHAPES(X, FLOATS) FOR_SHAPES(X, PAIRS)                                \
    FOR_SHAPES(X, DEPTHWISE_CODES) FOR_SHAPES(X, DEPTHWISE_FLOATS)
/* clang-format on */

INLINE void multiply_if_it_fits(const tile *t, tile_kind kind, int rows, int vectors) {
    if (rows <= TILE_ROWS && vectors <= TILE_VECTORS)
        multiply(t, (tile_form){rows, vectors, kind,
                                kind == FORM_FLOATS || kind == FORM_DEPTHWISE_FLOATS,
                                kind == FORM_DEPTHWISE_CODES || kind == FORM_DEPTHWISE_FLOATS});
}

#define DEFINE_FORM(kind, rows, vectors)                          \
    static void tile_##kind##_##rows##x##vectors(const tile *t) { \
        multiply_if_it_fits(t, FORM_##kind, (rows), (vectors));   \
    }
#define LIST_FORM(kind, rows, vectors) \
    [FORM_##kind][(rows)-1][(vectors)-1] = tile_##kind##_##rows##x##vectors,

FOR_FORMS(DEFINE_FORM)

tile_function *const FOR_ISA(tile_forms)[FORM_COUNT][MOST_ROWS][MOST_VECTORS] = {
    FOR_FORMS(LIST_FORM)};
