/* The epilogues of a product. gemm.h has their formulas. */
#include "kernels/tiles.h"

/* A block of sums, and how much of each row is real. */
typedef struct block {
    sum_row *sums;
    int64_t first_row;
    int rows, vectors, columns;
} block;

/* All vectors but the last are full. */
INLINE int lanes_of(block b, int v) {
    return v + 1 < b.vectors ? LANES : b.columns - v * LANES;
}

INLINE vf column_values(const float *values, int v) {
    return vf_load(values + (ptrdiff_t)v * LANES, LANES);
}

typedef enum { FROM_SUMS, FROM_SUMS_AND_RESIDUAL, FROM_FLOATS } code_source;

INLINE void write_codes(const gemm *job, block b, code_source source) {
    const gemm g = *job; /* a copy, since byte stores could change anything */
    vf scale[TILE_VECTORS];
    vf shift[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < b.vectors; v++) {
        scale[v] = column_values(source == FROM_FLOATS ? g.columns.reciprocal : g.columns.scale, v);
        shift[v] = column_values(g.columns.shift, v);
    }
    int64_t at = b.first_row * g.out_step;
    for (const sum_row *sums = b.sums; sums < b.sums + b.rows; sums++, at += g.out_step) {
        vi codes[TILE_VECTORS] = {{0}};
        UNROLLED
        for (int v = 0; v < b.vectors; v++) {
            vf y =
                source == FROM_FLOATS
                    ? sums->floats[v] * scale[v]
                    : vf_fma(shift[v], vf_set(g.shift_factor), vf_from(sums->codes[v])) * scale[v];
            if (source == FROM_SUMS_AND_RESIDUAL) {
                vi residual = vi_load_codes((const uint8_t *)g.residual + at + (ptrdiff_t)v * LANES,
                                            lanes_of(b, v));
                y = vf_fma(vf_from(residual - g.residual_zero), vf_set(g.residual_scale), y);
            }
            codes[v] = vi_round(vf_min(y, vf_set(BEYOND_CODES)));
        }
        vi_store_codes((uint8_t *)g.out + at, codes, g.limits, b.columns);
    }
}

/* Rows that share their parameters have the zero point in the sums' start already. */
INLINE vf real_value(const gemm *g, vi sum, int64_t row, int v, bool per_row) {
    if (per_row)
        sum -=
            vi_load(g->columns.weight_sum + (ptrdiff_t)v * LANES) * g->row_zeros[row * g->row_step];
    vf unit = column_values(g->columns.scale, v);
    return vf_fma(vf_from(sum), per_row ? unit * g->row_scales[row * g->row_step] : unit,
                  column_values(g->columns.shift, v));
}

typedef enum { AS_FLOATS, AS_SUMS, AS_SUMS_PER_ROW } float_source;

INLINE void write_floats(const gemm *job, block b, float_source source) {
    const gemm g = *job;
    for (int r = 0; r < b.rows; r++) {
        int64_t row = b.first_row + r;
        UNROLLED
        for (int v = 0; v < b.vectors; v++) {
            int64_t at = row * g.out_step + (ptrdiff_t)v * LANES;
            vf y = source == AS_FLOATS
                       ? b.sums[r].floats[v]
                       : real_value(&g, b.sums[r].codes[v], row, v, source == AS_SUMS_PER_ROW);
            if (g.residual)
                y += vf_load((const float *)g.residual + at, lanes_of(b, v));
            vf_store((float *)g.out + at, vf_clamp(y, g.min, g.max), lanes_of(b, v));
        }
    }
}

/* A curve is a long chain of operations. The processor overlaps those of several vectors only if
 * they are written side by side. */
enum { SIDE_BY_SIDE = 4 };
#define EACH_OF(i, count) \
    UNROLLED              \
    for (int i = 0; (i) < (count); (i)++)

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

/* Of vector `v` of `count` rows. */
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
    for (int v = 0; v < b.vectors; v++)
        for (int r = 0; r < b.rows; r++)
            b.sums[r].floats[v] = real_value(&g, b.sums[r].codes[v], b.first_row + r, v, per_row);
}

INLINE void bend(block b, curve c, curve_kind kind, bool gates) {
    c.kind = kind;
    c.gates = gates;
    int r = 0;
    for (; r + SIDE_BY_SIDE <= b.rows; r += SIDE_BY_SIDE)
        for (int v = 0; v < b.vectors; v++)
            bend_rows(c, b.sums + r, v, SIDE_BY_SIDE);
    for (; r < b.rows; r++)
        for (int v = 0; v < b.vectors; v++)
            bend_rows(c, b.sums + r, v, 1);
}

static void apply_curve(const gemm *g, sum_row *sums, int64_t first_row, int rows) {
    block b = {sums, first_row, rows, (g->column_count + LANES - 1) / LANES, g->column_count};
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
#define FINISHER(name, body, source)                                                     \
    static void name(const gemm *g, sum_row *sums, int64_t first_row, int rows) {        \
        if (g->column_count == PANEL) {                                                  \
            body(g, (block){sums, first_row, rows, TILE_VECTORS, PANEL}, source);        \
            return;                                                                      \
        }                                                                                \
        UNROLLED                                                                         \
        for (int count = 1; count <= TILE_VECTORS; count++) {                            \
            if (count == ceil_div(g->column_count, LANES))                               \
                body(g, (block){sums, first_row, rows, count, g->column_count}, source); \
        }                                                                                \
    }
FINISHER(requantize, write_codes, FROM_SUMS)
FINISHER(requantize_with_residual, write_codes, FROM_SUMS_AND_RESIDUAL)
FINISHER(quantize_floats, write_codes, FROM_FLOATS)
FINISHER(store_floats, write_floats, AS_FLOATS)
FINISHER(dequantize, write_floats, AS_SUMS)
FINISHER(dequantize_rows, write_floats, AS_SUMS_PER_ROW)

void FOR_ISA(finish)(const gemm *g, sum_row *sums, int64_t first_row, int rows) {
    bool curved = g->curve.kind != CURVE_NONE;
    if (curved)
        apply_curve(g, sums, first_row, rows);
    if (g->kind == GEMM_CODES_TO_CODES)
        (curved        ? quantize_floats
         : g->residual ? requantize_with_residual
                       : requantize)(g, sums, first_row, rows);
    else if (curved || g->kind == GEMM_FLOAT)
        store_floats(g, sums, first_row, rows);
    else
        (g->row_scales ? dequantize_rows : dequantize)(g, sums, first_row, rows);
}
