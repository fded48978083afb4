/* The inner loop of a product. A tile keeps its sums in registers over the whole depth, and each
 * sum is formed in the same order whatever tile it falls in. */
#ifndef FXQ_KERNELS_TILES_SUMS_H
#define FXQ_KERNELS_TILES_SUMS_H

#include "kernels/tiles/tiles.h"

#if defined(FXQ_SIMD_I8MM)
#include "kernels/tiles/blocks.h"
#elif defined(FXQ_SIMD_SIMD128)
#include "kernels/tiles/doubles.h"
#endif

/* A tile uses either `codes` or `floats`. One array with casts in the loop makes GCC spill. */
typedef struct sums {
    vi codes[TILE_ROWS][TILE_VECTORS];
    vf floats[TILE_ROWS][TILE_VECTORS];
} sums;

/* A tile's compile-time shape. In a depthwise one each column reads its own word of the input,
 * where other tiles broadcast one word to all columns. */
typedef struct tile_form {
    int rows, vectors;
    tile_kind kind;
    bool depthwise;
} tile_form;

INLINE void add_floats(sums *s, const uint8_t *const *rows, int64_t offset, const void *weights,
                       tile_form f) {
    UNROLLED
    for (int r = 0; r < f.rows; r++) {
        const float *x = (const float *)(rows[r] + offset);
        UNROLLED
        for (int v = 0; v < f.vectors; v++) {
            vf left = f.depthwise ? vf_load(x + (ptrdiff_t)v * LANES, LANES) : vf_set(*x);
            s->floats[r][v] = vf_fma(left, ((const vf *)weights)[v], s->floats[r][v]);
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

INLINE void start_sums(sums *s, const void *start, tile_form f) {
    EACH_OF(r, f.rows) {
        EACH_OF(v, f.vectors) {
            s->codes[r][v] = vi_load((const int32_t *)start + (ptrdiff_t)v * LANES);
            s->floats[r][v] = vf_load((const float *)start + (ptrdiff_t)v * LANES, LANES);
        }
    }
}

INLINE void form_sums(sums *s, const tile *t, tile_form f) {
#if defined(FXQ_SIMD_I8MM)
    if (f.kind == FORM_CODES && !f.depthwise) {
        form_in_blocks(s->codes, t, f.rows, f.vectors);
        return;
    }
#elif defined(FXQ_SIMD_SIMD128)
    if (f.kind == FORM_FLOATS && !f.depthwise) {
        start_sums(s, t->start, f);
        form_in_doubles(s->floats, t, f.rows, f.vectors);
        return;
    }
#endif
    const gemm_source *source = t->runs;
    const char *weights = t->weights;
    const char *prefetch = t->prefetch;
    const int64_t prefetch_step = t->prefetch_step;
    const int64_t word_step = f.depthwise ? (int64_t)sizeof(sum_row) : GEMM_WORD;
    const uint8_t *rows[TILE_ROWS];
    EACH_OF(r, f.rows) {
        rows[r] = t->rows[r];
    }
    start_sums(s, t->start, f);
    int64_t x = 0;
    int64_t y = 0;
    do {
        int64_t offset = y * source->run_y_step + x * source->run_x_step;
        int64_t end = offset + source->run_words * word_step;
        do {
            /* Widened codes use weights slowly enough for the processor to fetch them ahead. */
            if (!f.depthwise && (f.kind == FORM_FLOATS || CODES_PER_WORD > 2))
                __builtin_prefetch(prefetch, 0, 2);
            if (f.kind == FORM_FLOATS)
                add_floats(s, rows, offset, weights, f);
            else if (f.kind == FORM_PAIRS)
                add_pairs(s, rows, offset, weights, f);
            else
                add_codes(s, rows, offset, weights, f);
            prefetch += prefetch_step;
            weights += f.vectors * weight_bytes(f.kind);
            offset += word_step;
        } while (offset != end);
        x = x + 1 < source->runs_x ? x + 1 : 0;
    } while (x || ++y < source->runs_y);
    EACH_OF(r, f.rows) {
        EACH_OF(v, f.vectors) {
            if (f.kind == FORM_FLOATS)
                HOLD_IN_REGISTER(s->floats[r][v]);
            else
                HOLD_IN_REGISTER(s->codes[r][v]);
        }
    }
}

INLINE void store_sums(sum_row *out, const sums *s, tile_form f) {
    EACH_OF(r, f.rows) {
        EACH_OF(v, f.vectors) {
            if (f.kind == FORM_FLOATS)
                out[r].floats[v] = s->floats[r][v];
            else
                out[r].codes[v] = s->codes[r][v];
        }
    }
}

#endif
