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

/* Four vectors of results in units of their scale, as codes. */
INLINE vb codes_of(const gemm *g, const vf *scaled) {
    vf y[4] = {scaled[0], scaled[1], scaled[2], scaled[3]};
    if (__builtin_expect(g->clamps, false)) {
        EACH_OF(i, 4) {
            y[i] = vf_clamp(y[i], g->lowest, g->highest);
        }
    }
    return vi_pack_codes((vi[]){vi_round(y[0]), vi_round(y[1]), vi_round(y[2]), vi_round(y[3])},
                         g->zero_point);
}

INLINE vf shifted_sum(vf sum, vf shift, float factor) {
#if defined(FXQ_SIMD_SIMD128)
    /* Per-channel weights have this factor. Their sums often tie, which vf_fma() is slow at. */
    if (factor == 1)
        return shift + sum;
#endif
    return vf_fma(shift, vf_set(factor), sum);
}

/* A result in units of its scale. */
INLINE vf scaled_sum(const gemm *g, vi sum, int64_t row, int v, row_width w, bool residual) {
    vf y = shifted_sum(vf_from(sum), column_values(g->columns.shift, v), g->shift_factor) *
           column_values(g->columns.scale, v);
    if (!residual)
        return y;
    const uint8_t *from = (const uint8_t *)g->residual + row * g->out_step;
    vi codes = vi_load_codes(from + (ptrdiff_t)v * LANES, lanes_of(w, v));
    return vf_fma(vf_from(codes - g->residual_zero), vf_set(g->residual_scale), y);
}

/* A vector of bytes holds the codes of this many rows. */
INLINE int rows_packed_together(row_width w) {
    return 4 / w.vectors;
}

/* The codes of up to rows_packed_together() rows from `row` on. */
INLINE vb requantize(const gemm *g, const vi (*sums)[TILE_VECTORS], int64_t row, int rows,
                     row_width w, bool residual) {
    vf y[4];
    EACH_OF(i, 4) {
        int r = i / w.vectors % rows;
        int v = i % w.vectors;
        y[i] = scaled_sum(g, sums[r][v], row + r, v, w, residual);
    }
    return codes_of(g, y);
}

INLINE void store_codes(const gemm *g, vb codes, int64_t row, int rows, row_width w) {
    EACH_OF(r, rows) {
        vb_store_part((uint8_t *)g->out + (row + r) * g->out_step, codes, r * w.vectors, w.columns);
    }
}

typedef struct column_numbers {
    vi weight_sum;
    vf scale, shift;
} column_numbers;

INLINE column_numbers column_numbers_of(const gemm *g, int v, bool per_row) {
    return (column_numbers){per_row ? vi_load(g->columns.weight_sum + (ptrdiff_t)v * LANES)
                                    : vi_set(0),
                            column_values(g->columns.scale, v), column_values(g->columns.shift, v)};
}

/* Dequantizes a sum. Without `per_row`, the input's zero point is in the sum's start already. */
INLINE vf real_value(const gemm *g, column_numbers c, vi sum, int64_t row, bool per_row) {
    if (per_row) {
        sum -= c.weight_sum * g->row_zeros[row * g->row_step];
        c.scale *= g->row_scales[row * g->row_step];
    }
    return vf_fma(vf_from(sum), c.scale, c.shift);
}

/* Stores a row of float results. The sums are `floats` for FLOATS_AS_THEY_ARE, or else `codes`. */
INLINE void end_in_floats(const gemm *g, const vi *codes, const vf *floats, int64_t row,
                          row_width w, ending end) {
    const bool per_row = end == FLOATS_BY_ROW;
    vf y[TILE_VECTORS];
    EACH_OF(v, w.vectors) {
        y[v] = end == FLOATS_AS_THEY_ARE
                   ? floats[v]
                   : real_value(g, column_numbers_of(g, v, per_row), codes[v], row, per_row);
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
