/* The microkernels of copies.h. They finish a ragged end with a whole move that overlaps the one
 * before, which costs less than a masked one. */
#include "kernels/simd/simd.h"

#include "kernels/copies.h"
#include "kernels/simd/pieces.h"
#include "kernels/units.h"

/* Runs the statement with `from` and `to` at each place of the grid. */
#define EACH_PLACE(g, x, y, ...)                                      \
    for (int64_t row = 0; row < (g).rows.size; row++) {               \
        int64_t from_offset = row * (g).rows.from;                    \
        int64_t to_offset = row * (g).rows.to;                        \
        NOT_UNROLLED                                                  \
        for (int64_t left = (g).columns.size; left > 0; left--) {     \
            const uint8_t *from = (x) + from_offset;                  \
            uint8_t *to = (y) + to_offset;                            \
            __VA_ARGS__;                                              \
            from_offset += (g).columns.from;                          \
            to_offset += (g).columns.to;                              \
            __asm__("" : "+r"(to_offset)); /* keeps the loop small */ \
        }                                                             \
    }

/* With the longer axis inside, if the columns are too few to pay for a loop. */
INLINE copy_grid with_long_rows(copy_grid g) {
    enum { FEW = 8 };
    return g.columns.size < FEW && g.rows.size > g.columns.size
               ? (copy_grid){g.columns, g.rows, g.unit}
               : g;
}

/* The portable set moves no vectors, so that it also builds for devices that have no such
 * registers. */
#if defined(FXQ_KERNELS_SIMD_PORTABLE_H)

static void copy(const uint8_t *x, uint8_t *y, const copy_grid *grid) {
    copy_grid g = *grid;
    if (g.columns.from == g.unit && g.columns.to == g.unit)
        g = (copy_grid){{1}, g.rows, g.unit * g.columns.size};
    g = with_long_rows(g);
    if (g.unit == 1)
        EACH_PLACE(g, x, y, *to = *from)
    else if (g.unit == 2)
        EACH_PLACE(g, x, y, memcpy(to, from, 2))
    else if (g.unit == 4)
        EACH_PLACE(g, x, y, memcpy(to, from, 4))
    else
        EACH_PLACE(g, x, y, memcpy(to, from, (size_t)g.unit))
}

static void transpose(const uint8_t *x, uint8_t *y, const copy_grid *g) {
    copy(x, y, g);
}

#else

INLINE void copy_long_unit(uint8_t *to, const uint8_t *from, int64_t unit) {
    enum { STEP = LONGEST_SHORT_UNIT, WORTH_A_CALL = 1024 };
    if (unit >= WORTH_A_CALL) {
        memcpy(to, from, (size_t)unit);
        return;
    }
    for (int64_t at = 0;; at = min64(at + STEP, unit - STEP)) {
        for (size_t i = 0; i < STEP; i += sizeof(vb))
            vb_store(to + at + i, vb_load(from + at + i, sizeof(vb)), sizeof(vb));
        if (at == unit - STEP)
            return;
    }
}

/* Each row repeats one element, and has at least a piece's bytes. */
static void fill_rows(const uint8_t *x, uint8_t *y, copy_grid g) {
    typedef uint64_t longs __attribute__((vector_size(sizeof(vb))));
    const int64_t bytes = g.columns.size * g.unit;
    const uint64_t repeater = g.unit == 8 ? 1 : UINT64_MAX / ((1ULL << 8 * g.unit) - 1);
    for (int64_t row = 0; row < g.rows.size; row++) {
        uint64_t element = 0;
        copy_few(&element, x + row * g.rows.from, g.unit == 8 ? 8 : (int)g.unit & 7);
        const longs repeated = element * repeater + (longs){0};
        uint8_t *to = y + row * g.rows.to;
        int64_t at = 0;
        for (; at + (int64_t)sizeof repeated <= bytes; at += sizeof repeated)
            memcpy(to + at, &repeated, sizeof repeated);
        for (; at < bytes; at += PIECE_BYTES)
            memcpy(to + min64(at, bytes - PIECE_BYTES), &repeated, PIECE_BYTES);
    }
}

static void copy(const uint8_t *x, uint8_t *y, const copy_grid *grid) {
    copy_grid g = *grid;
    if (g.columns.from == g.unit && g.columns.to == g.unit)
        g = (copy_grid){{1}, g.rows, g.unit * g.columns.size};
    if (g.columns.from == 0 && g.columns.to == g.unit && g.unit <= 8 && !(g.unit & (g.unit - 1)) &&
        g.columns.size * g.unit >= PIECE_BYTES) {
        fill_rows(x, y, g);
        return;
    }
    g = with_long_rows(g);
#define COPY_ALL(width, is_longer)                                               \
    do {                                                                         \
        EACH_PLACE(g, x, y, copy_short_unit(to, from, g.unit, width, is_longer)) \
    } while (0)
    if (g.unit <= LONGEST_SHORT_UNIT)
        FOR_SHORT_UNIT(g.unit, COPY_ALL);
    else
        EACH_PLACE(g, x, y, copy_long_unit(to, from, g.unit))
}

/* Runs the statement for squares that cover the grid, whose sides are no shorter than theirs. */
#define EACH_SQUARE(g, x, y, side, ...)                                             \
    for (int64_t i = 0; i < (g).rows.size; i += (side)) {                           \
        for (int64_t j = 0; j < (g).columns.size; j += (side)) {                    \
            int64_t row = min64(i, (g).rows.size - (side));                         \
            int64_t column = min64(j, (g).columns.size - (side));                   \
            const uint8_t *from = (x) + row * (g).unit + column * (g).columns.from; \
            uint8_t *to = (y) + row * (g).rows.to + column * (g).unit;              \
            __VA_ARGS__;                                                            \
        }                                                                           \
    }

INLINE void transpose_pieces(const uint8_t *x, uint8_t *y, copy_grid g, int size) {
    const int side = PIECE_BYTES / size;
    EACH_SQUARE(g, x, y, side, {
        v16 lines[PIECE_BYTES];
        EACH_OF(k, side) {
            lines[k] = v16_load(from + k * g.columns.from);
        }
        EACH_OF(round, __builtin_ctz((unsigned)side)) {
            v16 zipped[PIECE_BYTES];
            EACH_OF(k, side / 2) {
                v16_zip(&zipped[k + k], lines[k], lines[k + side / 2], size);
            }
            EACH_OF(k, side) {
                lines[k] = zipped[k];
            }
        }
        EACH_OF(k, side) {
            v16_store(to + k * g.rows.to, lines[k]);
        }
    })
}

INLINE void transpose_vectors(const uint8_t *x, uint8_t *y, copy_grid g) {
    EACH_SQUARE(g, x, y, LANES, {
        vf lines[LANES];
        EACH_OF(k, LANES) {
            memcpy(&lines[k], from + k * g.columns.from, sizeof(vf));
        }
        vf_transpose(lines);
        EACH_OF(k, LANES) {
            memcpy(to + k * g.rows.to, &lines[k], sizeof(vf));
        }
    })
}

static void transpose(const uint8_t *x, uint8_t *y, const copy_grid *g) {
    const int64_t side = min64(g->rows.size, g->columns.size);
    const int64_t unit = side * g->unit >= PIECE_BYTES ? g->unit : 0;
    if (unit == sizeof(float) && side >= LANES && sizeof(vf) > PIECE_BYTES)
        transpose_vectors(x, y, *g);
    else if (unit == 1)
        transpose_pieces(x, y, *g, 1);
    else if (unit == 2)
        transpose_pieces(x, y, *g, 2);
    else if (unit == 4)
        transpose_pieces(x, y, *g, 4);
    else if (unit == 8)
        transpose_pieces(x, y, *g, 8);
    else
        copy(x, y, g);
}

#endif

#if defined(vi_pick)
enum { WORD_LANES = LANES };

INLINE void shuffle_words(const uint8_t *x, uint8_t *y, copy_grid g, const copy_piece *piece,
                          int windows) {
    vi picks[MOST_WINDOWS];
    vi masks[MOST_WINDOWS];
    const uint8_t *starts[MOST_WINDOWS];
    EACH_OF(k, windows) {
        picks[k] = vi_load_codes(piece->picks[k], LANES);
        masks[k] = (picks[k] - NOT_PICKED) >> 31;
        starts[k] = x + piece->from[k];
    }
    EACH_PLACE(g, x, y + piece->to, {
        vi picked = {0};
        EACH_OF(k, windows) {
            picked |= vi_pick(vi_load(starts[k] + (from - x)), picks[k]) & masks[k];
        }
        memcpy(to, &picked, sizeof picked);
    })
}

#else
enum { WORD_LANES = 0 };
#define shuffle_words(...) (void)0
#endif

#if defined(v16_pick)

INLINE void shuffle_bytes(const uint8_t *x, uint8_t *y, copy_grid g, const copy_piece *piece,
                          int windows) {
    v16 picks[MOST_WINDOWS];
    const uint8_t *starts[MOST_WINDOWS];
    EACH_OF(k, windows) {
        picks[k] = v16_load(piece->picks[k]);
        starts[k] = x + piece->from[k];
    }
    EACH_PLACE(g, x, y + piece->to, {
        v16 picked = {0};
        EACH_OF(k, windows) {
            picked |= v16_pick(v16_load(starts[k] + (from - x)), picks[k]);
        }
        v16_store(to, picked);
    })
}

INLINE void shuffle_pieces(const uint8_t *x, uint8_t *y, copy_grid g, const copy_pattern *p,
                           int windows) {
    for (const copy_piece *piece = p->pieces; piece < p->pieces + p->count; piece++) {
        if (p->lane_bytes == 1)
            shuffle_bytes(x, y, g, piece, windows);
        else
            shuffle_words(x, y, g, piece, windows);
    }
}

static void shuffle(const uint8_t *x, uint8_t *y, const copy_grid *grid, const copy_pattern *p) {
    const copy_grid g = with_long_rows(*grid);
    if (p->windows == 1)
        shuffle_pieces(x, y, g, p, 1);
    else if (p->windows == 2)
        shuffle_pieces(x, y, g, p, 2);
    else if (p->windows == 3)
        shuffle_pieces(x, y, g, p, 3);
    else
        shuffle_pieces(x, y, g, p, MOST_WINDOWS);
}

#else
#define shuffle NULL
#endif

/* Each of the vectors has `n` lanes. */
INLINE void mix_vectors(const mixtures *m, mixture mix, const float *x, int64_t step, float *y,
                        int vectors, int n) {
    enum { MOST_VECTORS = 4 };
    vf sums[MOST_VECTORS];
    EACH_OF(v, vectors) {
        sums[v] = vf_set(mix.count ? 0 : m->outside);
    }
    for (int64_t k = 0; k < mix.count; k++) {
        const float weight = mix.weights[k];
        if (weight == 0 && !m->weighs_by_zero)
            continue;
        EACH_OF(v, vectors) {
            sums[v] += vf_load(x + k * step + (ptrdiff_t)v * LANES, n) * weight;
        }
    }
    EACH_OF(v, vectors) {
        vf_store(y + (ptrdiff_t)v * LANES, sums[v], n);
    }
}

static void mix(const mixtures *list, const float *x, int64_t origin, float *y, int64_t length) {
    enum { BLOCK = 4 * LANES };
    const mixtures m = *list;
    for (const mixture *one = m.at; one < m.at + m.count; one++, y += length) {
        const float *from = one->count ? x + (one->first - origin) * length : x;
        int64_t i = 0;
        for (; i + BLOCK <= length; i += BLOCK)
            mix_vectors(&m, *one, from + i, length, y + i, BLOCK / LANES, LANES);
        for (; i < length && length >= LANES; i += LANES) {
            int64_t at = min64(i, length - LANES);
            mix_vectors(&m, *one, from + at, length, y + at, 1, LANES);
        }
        if (length < LANES)
            mix_vectors(&m, *one, from, length, y, 1, (int)length);
    }
}

/* Makes `n` columns from `first` on, with their factors and shifts in registers. Clears a lane of
 * `are_numbers` where it met NaN. */
INLINE vi quantize_columns(affine_rows r, int64_t first, int n, vi are_numbers) {
    vf factors[TILE_VECTORS];
    vf shifts[TILE_VECTORS];
    EACH_OF(v, TILE_VECTORS) {
        const int64_t at = first + min64((int64_t)v * LANES, n);
        factors[v] = vf_load(r.factors + at, lanes_in(n, v));
        shifts[v] = vf_load(r.shifts + at, lanes_in(n, v));
    }
    for (int64_t row = 0; row < r.rows; row++) {
        const float *x = r.x + row * r.length + first;
        vi codes[TILE_VECTORS] = {{0}};
        EACH_OF(v, TILE_VECTORS) {
            if (!lanes_in(n, v))
                continue;
            const vf value = vf_load(x + (ptrdiff_t)v * LANES, lanes_in(n, v));
            const vf scaled = (value * factors[v] + shifts[v]) * r.reciprocal;
            const vi is_number = scaled <= INFINITY;
            codes[v] = vi_round_number(scaled) & is_number;
            are_numbers &= is_number;
        }
        vi_store_codes(r.y + row * r.y_step + first, codes, r.limits, n);
    }
    return are_numbers;
}

static bool quantize_rows(const affine_rows *r) {
    vi are_numbers = vi_set(-1);
    for (int64_t first = 0; first < r->length; first += PANEL) {
        const int n = (int)min64(r->length - first, PANEL);
        are_numbers = n == PANEL       ? quantize_columns(*r, first, PANEL, are_numbers)
                      : n == PANEL / 2 ? quantize_columns(*r, first, PANEL / 2, are_numbers)
                                       : quantize_columns(*r, first, n, are_numbers);
    }
    return !isnan(vf_total((vf)~are_numbers));
}

const copy_kernels FOR_ISA(copies) = {copy, transpose, shuffle, WORD_LANES, mix, quantize_rows};
