/* The inner loop of an int8 tile with Arm's i8mm, on the panels of ../products/blocks.h.
 *
 * `usmmla` multiplies 8 codes from each of two rows by 8 weights from each of two columns, which is
 * twice the work of a dot-product instruction. Its sums are a 2x2 *block*, line by line. A tile
 * with an odd number of rows does its last row twice. */
#ifndef FXQ_KERNELS_TILES_BLOCKS_H
#define FXQ_KERNELS_TILES_BLOCKS_H

#include "kernels/tiles/tiles.h"

enum { BLOCK_ROWS = TILE_ROWS / 2, BLOCK_COLUMNS = 2 * TILE_VECTORS };

INLINE vi first_halves(vi a, vi b) {
    return (vi)vzip1q_s64((int64x2_t)a, (int64x2_t)b);
}

INLINE vi second_halves(vi a, vi b) {
    return (vi)vzip2q_s64((int64x2_t)a, (int64x2_t)b);
}

/* One word is followed by zeros. */
INLINE uint8x8_t load_words(const uint8_t *p, int words) {
    uint32_t word = 0;
    memcpy(&word, p, sizeof word);
    return words == 2 ? vld1_u8(p) : vcreate_u8(word);
}

INLINE int8x16_t block_weights(const char *weights, int block, int words) {
    if (words == 2)
        return vld1q_s8((const int8_t *)weights + block * sizeof(vi));
    return (int8x16_t)vmovl_u32(vld1_u32((const uint32_t *)weights + (ptrdiff_t)2 * block));
}

INLINE void add_blocks(vi blocks[][BLOCK_COLUMNS], const uint8_t *const *lines, int64_t offset,
                       const char *weights, int rows, int vectors, int words) {
    uint8x16_t left[BLOCK_ROWS];
    EACH_OF(i, (rows + 1) / 2) {
        left[i] = vcombine_u8(load_words(lines[i + i] + offset, words),
                              load_words(lines[min64(i + i + 1, rows - 1)] + offset, words));
    }
    EACH_OF(j, 2 * vectors) {
        int8x16_t right = block_weights(weights, j, words);
        EACH_OF(i, (rows + 1) / 2) {
            blocks[i][j] = vusmmlaq_s32(blocks[i][j], left[i], right);
        }
    }
}

INLINE void form_in_blocks(vi codes[][TILE_VECTORS], const tile *t, int rows, int vectors) {
    const gemm_source *source = t->runs;
    const char *weights = t->weights;
    const char *prefetch = t->prefetch;
    const int64_t word_bytes = vectors * weight_bytes(FORM_CODES);
    const uint8_t *lines[TILE_ROWS];
    vi blocks[BLOCK_ROWS][BLOCK_COLUMNS];
    EACH_OF(r, rows) {
        lines[r] = t->rows[r];
    }
    EACH_OF(j, 2 * vectors) {
        vi start = vi_load((const int32_t *)t->start + (ptrdiff_t)j / 2 * LANES);
        EACH_OF(i, (rows + 1) / 2) {
            blocks[i][j] = j % 2 ? second_halves(start, start) : first_halves(start, start);
        }
    }
    int64_t x = 0;
    int64_t y = 0;
    do {
        int64_t offset = y * source->run_y_step + x * source->run_x_step;
        for (int64_t pairs = source->run_words / 2; pairs > 0; pairs--) {
            __builtin_prefetch(prefetch, 0, 2);
            add_blocks(blocks, lines, offset, weights, rows, vectors, 2);
            prefetch += 2 * t->prefetch_step;
            weights += 2 * word_bytes;
            offset += (int64_t)2 * GEMM_WORD;
        }
        if (source->run_words % 2) {
            add_blocks(blocks, lines, offset, weights, rows, vectors, 1);
            weights += word_bytes;
        }
        x = x + 1 < source->runs_x ? x + 1 : 0;
    } while (x || ++y < source->runs_y);
    EACH_OF(i, (rows + 1) / 2) {
        EACH_OF(j, 2 * vectors) {
            HOLD_IN_REGISTER(blocks[i][j]);
        }
    }
    EACH_OF(r, rows) {
        EACH_OF(v, vectors) {
            const vi *pair = &blocks[r / 2][v + v];
            codes[r][v] = r % 2 ? second_halves(pair[0], pair[1]) : first_halves(pair[0], pair[1]);
        }
    }
}

#endif
