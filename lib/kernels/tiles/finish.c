/* Epilogues for a block of sums in memory. kernels/product.h has their formulas. */
#include "kernels/tiles/endings.h"

typedef struct block {
    sum_row *sums;
    int64_t first_row;
    int rows;
    row_width width;
} block;

INLINE void requantize_rows(const gemm *job, block b, bool residual) {
    const gemm g = *job;
    for (int r = 0; r < b.rows; r++) {
        vi codes[TILE_VECTORS];
        EACH_OF(v, b.width.vectors) {
            codes[v] = b.sums[r].codes[v];
        }
        requantize(&g, codes, b.first_row + r, b.width, residual);
        store_codes(&g, codes, b.first_row + r, b.width);
    }
}

INLINE void quantize_rows(const gemm *job, block b, bool unused) {
    (void)unused;
    const gemm g = *job;
    for (int r = 0; r < b.rows; r++) {
        vi codes[TILE_VECTORS] = {{0}};
        EACH_OF(v, b.width.vectors) {
            codes[v] =
                vi_round_number(b.sums[r].floats[v] * column_values(g.columns.reciprocal, v));
        }
        store_codes(&g, codes, b.first_row + r, b.width);
    }
}

INLINE void write_floats(const gemm *job, block b, ending end) {
    const gemm g = *job;
    for (int r = 0; r < b.rows; r++)
        end_in_floats(&g, b.sums[r].codes, b.sums[r].floats, b.first_row + r, b.width, end);
}

/* A curve is a long chain of operations. The processor overlaps those of several vectors only if
 * they are written side by side. */
enum { SIDE_BY_SIDE = 4 };

INLINE void one_plus_power(curve c, const vf *x, vf *y, int count) {
    static const float terms[] = {CURVE_POWER_TERMS};
    vf t[SIDE_BY_SIDE];
    vf shifted[SIDE_BY_SIDE];
    EACH_OF(i, count) {
        vf square = vf_min(x[i] * x[i], vf_set(CURVE_SQUARE_LIMIT));
        t[i] = c.kind == CURVE_LOGISTIC
                   ? vf_set(c.a)
                   : vf_fma(vf_fma(vf_set(c.c), square, vf_set(c.b)), square, vf_set(c.a));
    }
    EACH_OF(i, count) {
        t[i] = vf_clamp(x[i] * t[i], -CURVE_POWER_LIMIT, CURVE_POWER_LIMIT);
        shifted[i] = t[i] + EXPONENT_ROUNDER;
    }
    EACH_OF(i, count) {
        t[i] -= shifted[i] - EXPONENT_ROUNDER;
        y[i] = vf_set(terms[0]);
    }
    EACH_OF(term, (int)COUNT_OF(terms) - 1) {
        EACH_OF(i, count) {
            y[i] = vf_fma(y[i], t[i], vf_set(terms[term + 1]));
        }
    }
    EACH_OF(i, count) {
        y[i] = vf_fma(y[i], vf_power(shifted[i]), vf_set(1));
    }
}

/* Applies the curve, in place, to vector `v` of `count` rows. */
INLINE void bend_rows(curve c, sum_row *rows, int v, int count) {
    vf x[SIDE_BY_SIDE];
    vf below[SIDE_BY_SIDE];
    EACH_OF(i, count) {
        x[i] = rows[i].floats[v];
    }
    one_plus_power(c, x, below, count);
    EACH_OF(i, count) {
        vf top = c.gates ? x[i] : vf_set(1);
        rows[i].floats[v] =
            c.kind == CURVE_RAMP   ? top * vf_clamp(vf_fma(x[i], vf_set(c.a), vf_set(c.b)), 0, 1)
            : c.kind == CURVE_STEP ? top * vf_if_less(x[i], vf_set(0), vf_set(c.a), vf_set(1))
                                   : top / below[i];
    }
}

/* Turns the sums into floats where they lie. */
INLINE void make_real(const gemm *job, block b, bool per_row) {
    const gemm g = *job;
    for (int v = 0; v < b.width.vectors; v++)
        for (int r = 0; r < b.rows; r++)
            b.sums[r].floats[v] = real_value(&g, b.sums[r].codes[v], b.first_row + r, v, per_row);
}

INLINE void bend(block b, curve c, curve_kind kind, bool gates) {
    c.kind = kind;
    c.gates = gates;
    int r = 0;
    for (; r + SIDE_BY_SIDE <= b.rows; r += SIDE_BY_SIDE)
        for (int v = 0; v < b.width.vectors; v++)
            bend_rows(c, b.sums + r, v, SIDE_BY_SIDE);
    for (; r < b.rows; r++)
        for (int v = 0; v < b.width.vectors; v++)
            bend_rows(c, b.sums + r, v, 1);
}

static void apply_curve(const gemm *g, sum_row *sums, int64_t first_row, int rows) {
    block b = {sums, first_row, rows, {vectors_of(g), g->column_count}};
    if (g->row_scales)
        make_real(g, b, true);
    else
        make_real(g, b, false);
    UNROLLED
    for (curve_kind kind = CURVE_LOGISTIC; kind <= CURVE_STEP; kind++) {
        if (g->curve.kind == kind && g->curve.gates)
            bend(b, g->curve, kind, true);
        else if (g->curve.kind == kind)
            bend(b, g->curve, kind, false);
    }
}

/* Compiles the body for a full panel, and for each number of vectors. */
#define FINISHER(name, body, source)                                                 \
    static void name(const gemm *g, sum_row *sums, int64_t first_row, int rows) {    \
        if (g->column_count == PANEL) {                                              \
            body(g, (block){sums, first_row, rows, {TILE_VECTORS, PANEL}}, source);  \
            return;                                                                  \
        }                                                                            \
        UNROLLED                                                                     \
        for (int count = 1; count <= TILE_VECTORS; count++) {                        \
            if (count == vectors_of(g))                                              \
                body(g, (block){sums, first_row, rows, width_of(g, count)}, source); \
        }                                                                            \
    }
FINISHER(requantize_alone, requantize_rows, false)
FINISHER(requantize_with_residual, requantize_rows, true)
FINISHER(quantize_floats, quantize_rows, false)
FINISHER(store_floats, write_floats, FLOATS_AS_THEY_ARE)
FINISHER(dequantize, write_floats, FLOATS_ALIKE)
FINISHER(dequantize_rows, write_floats, FLOATS_BY_ROW)

void FOR_ISA(finish)(const gemm *g, sum_row *sums, int64_t first_row, int rows) {
    static void (*const finishers[ENDING_COUNT])(const gemm *, sum_row *, int64_t, int) = {
        requantize_alone, requantize_with_residual, store_floats, dequantize, dequantize_rows};
    if (g->curve.kind == CURVE_NONE) {
        finishers[ending_of(g)](g, sums, first_row, rows);
        return;
    }
    apply_curve(g, sums, first_row, rows);
    (g->kind == PRODUCT_CODES_TO_CODES ? quantize_floats : store_floats)(g, sums, first_row, rows);
}
