/* The inner loop of a float tile in SIMD128, which has no fused multiply-add.
 *
 * vf_fma() converts each sum to a double and back, and checks it. Here the sums stay doubles over a
 * *slice* of the depth. A product of floats is exact in a double, and each sum is rounded to a
 * float's 24 bits with integer arithmetic. That is what a fused multiply-add gives, unless:
 *
 * - a sum lies halfway between two floats, perhaps only because it was rounded to a double; or
 * - a float would overflow or be subnormal. Factors that are zero, or from 2^-51 to below 2^51,
 * rule that out: their product is a multiple of 2^-149, and less than half a step of the largest
 * float.
 *
 * Both are rare, and the slice is then done again with vf_fma(). */
#ifndef FXQ_KERNELS_TILES_DOUBLES_H
#define FXQ_KERNELS_TILES_DOUBLES_H

#include "kernels/tiles/tiles.h"

enum { SLICE_WORDS = 32 };
/* The vectors of sums that fit the registers as doubles. */
enum { MOST_HELD = 4 };

typedef struct depth_slice {
    const float *rows[TILE_ROWS];
    const vf *weights;
    int words;
} depth_slice;

/* Of floats' bits without their signs. `least` is less one, so that it passes over zeros. */
typedef struct extremes {
    vi least, most;
} extremes;

INLINE void take_extremes(extremes *e, vf x) {
    const vi size = (vi)x & INT32_MAX;
    e->least = wasm_u32x4_min(e->least, size - 1);
    e->most = wasm_u32x4_max(e->most, size);
}

INLINE bool has_moderate_factors(const depth_slice *s, int rows, int vectors) {
    extremes e = {vi_set(-1), vi_set(0)};
    for (int k = 0; k < s->words; k++) {
        EACH_OF(v, vectors) {
            take_extremes(&e, s->weights[k * vectors + v]);
        }
    }
    int k = 0;
    for (; k + LANES <= s->words; k += LANES) {
        EACH_OF(r, rows) {
            take_extremes(&e, vf_load(s->rows[r] + k, LANES));
        }
    }
    NOT_UNROLLED
    for (; k < s->words; k++) {
        EACH_OF(r, rows) {
            take_extremes(&e, vf_set(s->rows[r][k]));
        }
    }
    return !wasm_v128_any_true(wasm_u32x4_lt(e.least, (vi)vf_set(0x1p-51F) - 1) |
                               wasm_u32x4_ge(e.most, (vi)vf_set(0x1p51F)));
}

/* Adds to `count` of the tile's vectors from `first` on. False, with no change, after a tie. */
INLINE bool add_in_doubles(vf sums[][TILE_VECTORS], const depth_slice *s, int rows, int vectors,
                           int first, int count) {
    enum { KEPT_IN_LOW_WORD = 3 };
    const vi half_step = wasm_i64x2_splat(HALFWAY);
    const vi dropped = wasm_i64x2_splat(DROPPED_BITS);
    two_doubles held[TILE_ROWS][TILE_VECTORS][2];
    EACH_OF(r, rows) {
        EACH_OF(v, count) {
            held[r][v][0] = low_doubles(sums[r][first + v]);
            held[r][v][1] = high_doubles(sums[r][first + v]);
        }
    }
    vi nearest_tie = vi_set(-1);
    NOT_UNROLLED
    for (int k = 0; k < s->words; k++) {
        EACH_OF(r, rows) {
            const two_doubles x = low_doubles(vf_set(s->rows[r][k]));
            EACH_OF(v, count) {
                const vf w = s->weights[k * vectors + first + v];
                vi raised[2];
                EACH_OF(i, 2) {
                    const two_doubles sum =
                        x * (i ? high_doubles(w) : low_doubles(w)) + held[r][v][i];
                    raised[i] = wasm_i64x2_add((vi)sum, half_step);
                    held[r][v][i] = (two_doubles)wasm_v128_andnot(raised[i], dropped);
                }
                const vi low_words = wasm_i32x4_shuffle(raised[0], raised[1], 0, 2, 4, 6);
                nearest_tie =
                    wasm_u32x4_min(nearest_tie, wasm_i32x4_shl(low_words, KEPT_IN_LOW_WORD));
            }
        }
    }
    if (!wasm_i32x4_all_true(nearest_tie))
        return false;
    EACH_OF(r, rows) {
        EACH_OF(v, count) {
            sums[r][first + v] = floats_from(held[r][v][0], held[r][v][1]);
        }
    }
    return true;
}

static __attribute__((noinline, unused)) void add_with_care(vf sums[][TILE_VECTORS],
                                                            const depth_slice *s, int rows,
                                                            int vectors, int first, int count) {
    for (int k = 0; k < s->words; k++)
        for (int r = 0; r < rows; r++)
            for (int v = first; v < first + count; v++)
                sums[r][v] = vf_fma(vf_set(s->rows[r][k]), s->weights[k * vectors + v], sums[r][v]);
}

/* `sums` hold what they start from. */
INLINE void form_in_doubles(vf sums[][TILE_VECTORS], const tile *t, int rows, int vectors) {
    const gemm_source *source = t->runs;
    const int together = rows * vectors <= MOST_HELD ? vectors : 1;
    depth_slice s = {.weights = (const vf *)t->weights};
    for (int64_t y = 0; y < source->runs_y; y++) {
        for (int64_t x = 0; x < source->runs_x; x++) {
            const int64_t run = y * source->run_y_step + x * source->run_x_step;
            for (int64_t word = 0; word < source->run_words; word += s.words) {
                s.words = (int)min64(source->run_words - word, SLICE_WORDS);
                EACH_OF(r, rows) {
                    s.rows[r] = (const float *)(t->rows[r] + run) + word;
                }
                const bool is_moderate = has_moderate_factors(&s, rows, vectors);
                NOT_UNROLLED
                for (int v = 0; v < vectors; v += together)
                    if (!is_moderate || !add_in_doubles(sums, &s, rows, vectors, v, together))
                        add_with_care(sums, &s, rows, vectors, v, together);
                s.weights += (ptrdiff_t)s.words * vectors;
            }
        }
    }
}

#endif
