/* The usual epilogues, for one row of sums that may still be in registers. kernels/product.h
 * has their formulas. Callers pass a local copy of the `gemm`: the compiler must assume that a
 * store changes the original, and would load its members again. */
#ifndef FXQ_KERNELS_TILES_ENDINGS_H
#define FXQ_KERNELS_TILES_ENDINGS_H

#include "kernels/tiles/tiles.h"

typedef enum ending {
    CODES_ALONE,
    CODES_PLUS_RESIDUAL,
    FLOATS_AS_THEY_ARE,
    FLOATS_ALIKE,
    FLOATS_BY_ROW,
    ENDING_COUNT,
} ending;

/* The epilogue of a product that has no activation curve. */
INLINE ending ending_of(const gemm *g) {
    if (g->kind == PRODUCT_CODES_TO_CODES)
        return g->residual ? CODES_PLUS_RESIDUAL : CODES_ALONE;
    return g->kind == PRODUCT_FLOAT ? FLOATS_AS_THEY_ARE
           : g->row_scales          ? FLOATS_BY_ROW
                                    : FLOATS_ALIKE;
}

/* How much of a row is real. All vectors but the last are full. */
typedef struct row_width {
    int vectors, columns;
} row_width;

/* `columns` equals g->column_count, in a form that shows the compiler its bounds. */
INLINE row_width width_of(const gemm *g, int vectors) {
    return (row_width){vectors, (vectors - 1) * LANES + ((g->column_count - 1) & (LANES - 1)) + 1};
}

INLINE int lanes_of(row_width w, int v) {
    return v + 1 < w.vectors ? LANES : w.columns - v * LANES;
}

INLINE vf column_values(const float *values, int v) {
    return vf_load(values + (ptrdiff_t)v * LANES, LANES);
}

/* Turns the sums into codes that lack their zero point and limits. */
INLINE void requantize(const gemm *g, vi *sums, int64_t row, row_width w, bool residual) {
    EACH_OF(v, w.vectors) {
        vf y =
            vf_fma(column_values(g->columns.shift, v), vf_set(g->shift_factor), vf_from(sums[v]));
        y *= column_values(g->columns.scale, v);
        if (residual) {
            const uint8_t *from = (const uint8_t *)g->residual + row * g->out_step;
            vi codes = vi_load_codes(from + (ptrdiff_t)v * LANES, lanes_of(w, v));
            y = vf_fma(vf_from(codes - g->residual_zero), vf_set(g->residual_scale), y);
        }
        sums[v] = vi_round_number(y);
    }
}

INLINE void store_codes(const gemm *g, const vi *codes, int64_t row, row_width w) {
    vi whole[TILE_VECTORS];
    EACH_OF(v, TILE_VECTORS) {
        whole[v] = codes[v % w.vectors];
    }
    vi_store_codes((uint8_t *)g->out + row * g->out_step, whole, g->limits, w.columns);
}

/* Dequantizes a sum. Without `per_row`, the input's zero point is in the sum's start already. */
INLINE vf real_value(const gemm *g, vi sum, int64_t row, int v, bool per_row) {
    if (per_row)
        sum -=
            vi_load(g->columns.weight_sum + (ptrdiff_t)v * LANES) * g->row_zeros[row * g->row_step];
    vf unit = column_values(g->columns.scale, v);
    return vf_fma(vf_from(sum), per_row ? unit * g->row_scales[row * g->row_step] : unit,
                  column_values(g->columns.shift, v));
}

/* Stores a row of float results. The sums are `floats` for FLOATS_AS_THEY_ARE, or else `codes`. */
INLINE void end_in_floats(const gemm *g, const vi *codes, const vf *floats, int64_t row,
                          row_width w, ending end) {
    vf y[TILE_VECTORS];
    EACH_OF(v, w.vectors) {
        y[v] = end == FLOATS_AS_THEY_ARE ? floats[v]
                                         : real_value(g, codes[v], row, v, end == FLOATS_BY_ROW);
    }
    int64_t at = row * g->out_step;
    if (g->residual) {
        EACH_OF(v, w.vectors) {
            y[v] += vf_load((const float *)g->residual + at + (ptrdiff_t)v * LANES, lanes_of(w, v));
        }
    }
    EACH_OF(v, w.vectors) {
        vf_store((float *)g->out + at + (ptrdiff_t)v * LANES, vf_clamp(y[v], g->min, g->max),
                 lanes_of(w, v));
    }
}

/* Keeps the compiler from holding an epilogue's constants in registers that the sums need. */
INLINE const gemm *read_anew(const gemm *g) {
    __asm__ volatile("" : "+r"(g));
    return g;
}

/* Whether the sums need only their `ending`: there is no curve, and weights have no zero points. */
INLINE bool ends_plainly(const gemm *g) {
    return g->curve.kind == CURVE_NONE && !g->zero_panel;
}

#endif
