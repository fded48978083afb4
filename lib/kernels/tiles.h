/* The two halves of a product: tiles form sums, and an epilogue turns a block of them into results.
 */
#ifndef FXQ_KERNELS_TILES_H
#define FXQ_KERNELS_TILES_H

#include "kernels/simd/simd.h"

/* The sums of one row. */
typedef union sum_row {
    vi codes[TILE_VECTORS];
    vf floats[TILE_VECTORS];
} sum_row;

typedef struct tile {
    const uint8_t *rows[TILE_ROWS];
    const gemm_source *runs; /* only its runs are read */
    const char *weights, *prefetch;
    const void *start;
    sum_row *sums;
} tile;

/* Pairs are 16-bit on both sides. In a depthwise form each word of a run is a whole panel's, one
 * for each column. */
typedef enum tile_kind {
    FORM_CODES,
    FORM_FLOATS,
    FORM_PAIRS,
    FORM_DEPTHWISE_CODES,
    FORM_DEPTHWISE_FLOATS,
    FORM_COUNT,
} tile_kind;

typedef void tile_function(const tile *t);
enum { MOST_ROWS = 6, MOST_VECTORS = 4 };
/* By [kind][rows - 1][vectors - 1]. */
extern tile_function *const FOR_ISA(tile_forms)[FORM_COUNT][MOST_ROWS][MOST_VECTORS];
extern const gemm_kernels FOR_ISA(gemm);

/* The bytes that a word of one vector of columns has in a panel. */
INLINE int64_t weight_bytes(tile_kind kind) {
    bool codes = kind == FORM_CODES || kind == FORM_DEPTHWISE_CODES;
    return codes ? (int64_t)LANES * CODES_PER_WORD : (int64_t)sizeof(vf);
}

/* A tile of very few rows is slow, so the last few each give up a row instead. */
INLINE int next_tile_rows(int64_t rows_left) {
    int near = (int)min64(rows_left, 3 * (int64_t)TILE_ROWS);
    return near <= TILE_ROWS ? near : near <= 2 * TILE_ROWS ? (near + 1) / 2 : (near + 2) / 3;
}

/* It may overwrite the sums. */
void FOR_ISA(finish)(const gemm *g, sum_row *sums, int64_t first_row, int rows);

#endif
