/* Epilogues for a block of sums in memory. kernels/product.h has their formulas. */
#include "kernels/tiles/endings.h"

typedef struct block {
    sum_row *sums;
    int64_t first_row;
    int rows;
    row_width width;
} block;

/* Where codes come from: sums, with or without a residual, or a curve's values. */
typedef enum code_source { FROM_SUMS, FROM_SUMS_AND_RESIDUAL, FROM_CURVE } code_source;

INLINE void write_some_codes(const gemm *g, block b, int first, int rows, code_source source) {
    vf y[4];
    EACH_OF(i, 4) {
        const sum_row *from = b.sums + first + i / b.width.vectors % rows;
        int v = i % b.width.vectors;
        y[i] = source == FROM_CURVE ? from->floats[v] * column_values(g->columns.reciprocal, v)
                                    : scaled_sum(g, from->codes[v], b.first_row + (from - b.sums),
                                                 v, b.width, source == FROM_SUMS_AND_RESIDUAL);
    }
    store_codes(g, codes_of(g, y), b.first_row + first, rows, b.width);
}

INLINE void write_codes(const gemm *job, block b, code_source source) {
    const gemm g = *job;
    int r = 0;
    if (!IS_PORTABLE)
        for (const int together = rows_packed_together(b.width); r + together <= b.rows;
             r += together)
            write_some_codes(&g, b, r, together, source);
    NOT_UNROLLED
    for (; r < b.rows; r++)
        write_some_codes(&g, b, r, 1, source);
}

INLINE void write_floats(const gemm *job, block b, ending end) {
    const gemm g = *job;
    for (int r = 0; r < b.rows; r++)
        end_in_floats(&g, b.sums[r].codes, b.sums[r].floats, b.first_row + r, b.width, end);
}

/* A curve is a long chain of operations. The processor overlaps those of several vectors only if
 * they are written side by side. */
enum { SIDE_BY_SIDE = 4 };

/* Halving the terms is exact, and makes up for the doubled power. */
INLINE void one_plus_power(const curve *c, const vf *x, vf *y) {
    static const float terms[] = {CURVE_POWER_TERMS};
    vf t[SIDE_BY_SIDE];
    vf shifted[SIDE_BY_SIDE];
    EACH_OF(i, SIDE_BY_SIDE) {
        t[i] = vf_set(c->a);
    }
    if (c->kind == CURVE_ODD_LOGISTIC) {
        EACH_OF(i, SIDE_BY_SIDE) {
            vf square = vf_min(x[i] * x[i], vf_set(CURVE_SQUARE_LIMIT));
            t[i] = vf_fma(vf_fma(vf_set(c->c), square, vf_set(c->b)), square, t[i]);
        }
    }
    EACH_OF(i, SIDE_BY_SIDE) {
        t[i] = vf_limit(x[i] * t[i], CURVE_POWER_LIMIT);
        shifted[i] = t[i] + EXPONENT_ROUNDER;
    }
    EACH_OF(i, SIDE_BY_SIDE) {
        t[i] = vf_fraction(t[i]);
        y[i] = vf_set(terms[0] / 2);
    }
    EACH_OF(term, (int)COUNT_OF(terms) - 1) {
        EACH_OF(i, SIDE_BY_SIDE) {
            y[i] = vf_fma(y[i], t[i], vf_set(terms[term + 1] / 2));
        }
    }
    EACH_OF(i, SIDE_BY_SIDE) {
        y[i] = vf_fma(y[i], vf_doubled_power(shifted[i]), vf_set(1));
    }
}

INLINE void bend(const curve *c, vf *x) {
    vf y[SIDE_BY_SIDE];
    if (c->kind == CURVE_RAMP) {
        EACH_OF(i, SIDE_BY_SIDE) {
            y[i] = vf_clamp(vf_fma(x[i], vf_set(c->a), vf_set(c->b)), 0, 1);
        }
    } else if (c->kind == CURVE_STEP) {
        EACH_OF(i, SIDE_BY_SIDE) {
            y[i] = vf_if_less(x[i], vf_set(0), vf_set(c->a), vf_set(1));
        }
    } else {
        one_plus_power(c, x, y);
    }
    EACH_OF(i, SIDE_BY_SIDE) {
        vf top = c->gates ? x[i] : vf_set(1);
        x[i] = c->kind < CURVE_RAMP ? top / y[i] : top * y[i];
    }
}

/* Turns the sums of vector `v` of `count` rows into the curve's values, where they lie. A group
 * that is short repeats its last row. */
INLINE void bend_rows(const gemm *g, block b, int v, int first, int count, bool per_row) {
    const column_numbers column = column_numbers_of(g, v, per_row);
    vf y[SIDE_BY_SIDE];
    EACH_OF(i, SIDE_BY_SIDE) {
        int64_t r = first + min64(i, count - 1);
        y[i] = real_value(g, column, b.sums[r].codes[v], b.first_row + r, per_row);
    }
    bend(&g->curve, y);
    EACH_OF(i, SIDE_BY_SIDE) {
        b.sums[first + min64(i, count - 1)].floats[v] = y[i];
    }
}

INLINE void bend_groups(const gemm *job, block b, curve_kind kind, bool per_row) {
    gemm g = *job;
    g.curve.kind = kind;
    g.curve.gates = true;
    for (int v = 0; v < b.width.vectors; v++)
        for (int r = 0; r + SIDE_BY_SIDE <= b.rows; r += SIDE_BY_SIDE)
            bend_rows(&g, b, v, r, SIDE_BY_SIDE, per_row);
}

/* The usual curves get loops of their own, which leave only a short group to the general one. */
static void apply_curve(const gemm *g, block b) {
    const curve_kind kind = !IS_PORTABLE && g->curve.gates ? g->curve.kind : CURVE_NONE;
    bool has_own_loop = true;
    if (kind == CURVE_ODD_LOGISTIC && g->row_scales)
        bend_groups(g, b, CURVE_ODD_LOGISTIC, true);
    else if (kind == CURVE_LOGISTIC && !g->row_scales)
        bend_groups(g, b, CURVE_LOGISTIC, false);
    else if (kind == CURVE_RAMP && !g->row_scales)
        bend_groups(g, b, CURVE_RAMP, false);
    else
        has_own_loop = false;
    for (int r = has_own_loop ? b.rows - b.rows % SIDE_BY_SIDE : 0; r < b.rows; r += SIDE_BY_SIDE)
        for (int v = 0; v < b.width.vectors; v++)
            bend_rows(g, b, v, r, (int)min64(b.rows - r, SIDE_BY_SIDE), g->row_scales);
}

/* Compiles the body for each number of vectors, and for a full panel where that is faster. */
#define FINISHER(name, body, source)                                                 \
    static void name(const gemm *g, sum_row *sums, int64_t first_row, int rows) {    \
        if (!STORES_ANY_LENGTH && !IS_PORTABLE && g->column_count == PANEL) {        \
            body(g, (block){sums, first_row, rows, {TILE_VECTORS, PANEL}}, source);  \
            return;                                                                  \
        }                                                                            \
        UNROLLED                                                                     \
        for (int count = 1; count <= TILE_VECTORS; count++) {                        \
            if (count == vectors_of(g))                                              \
                body(g, (block){sums, first_row, rows, width_of(g, count)}, source); \
        }                                                                            \
    }
FINISHER(requantize_alone, write_codes, FROM_SUMS)
FINISHER(requantize_with_residual, write_codes, FROM_SUMS_AND_RESIDUAL)
FINISHER(quantize_floats, write_codes, FROM_CURVE)
FINISHER(store_floats, write_floats, FLOATS_AS_THEY_ARE)
FINISHER(dequantize, write_floats, FLOATS_ALIKE)
FINISHER(dequantize_rows, write_floats, FLOATS_BY_ROW)

void FOR_ISA(finish)(const gemm *g, sum_row *sums, int64_t first_row, int rows) {
    static void (*const finishers[ENDING_COUNT])(const gemm *, sum_row *, int64_t, int) = {
        IF_USED(ending, CODES_ALONE, requantize_alone),
        IF_USED(ending, CODES_PLUS_RESIDUAL, requantize_with_residual),
        IF_USED(ending, FLOATS_AS_THEY_ARE, store_floats),
        IF_USED(ending, FLOATS_ALIKE, dequantize),
        IF_USED(ending, FLOATS_BY_ROW, dequantize_rows),
    };
    if (!(MAY_USE(ending, curve_codes) || MAY_USE(ending, curve_floats)) ||
        g->curve.kind == CURVE_NONE) {
        finishers[ending_of(g)](g, sums, first_row, rows);
        return;
    }
    apply_curve(g, (block){sums, first_row, rows, {vectors_of(g), g->column_count}});
    if (MAY_USE(ending, curve_codes) && g->kind == PRODUCT_CODES_TO_CODES)
        quantize_floats(g, sums, first_row, rows);
    else if (MAY_USE(ending, curve_floats))
        store_floats(g, sums, first_row, rows);
}
