/* The two halves of a product: tiles form sums, and an epilogue turns a block of them into results.
 */
#ifndef FXQ_KERNELS_TILES_TILES_H
#define FXQ_KERNELS_TILES_TILES_H

#include "kernels/simd/simd.h"
#include "kernels/tiles/winograd.h"
#include "kernels/used.h"

#include <assert.h>

static_assert((int)PANEL <= GEMM_MOST_COLUMNS, "GEMM_MOST_COLUMNS must cover every panel");

/* The sums of one row. */
typedef union sum_row {
    vi codes[TILE_VECTORS];
    vf floats[TILE_VECTORS];
} sum_row;

typedef struct tile {
    const uint8_t *rows[TILE_ROWS];
    const gemm_source *runs; /* gives the runs of each row; its base and pixel steps are unused */
    const char *weights, *prefetch;
    const void *start;
    sum_row *sums;
    int64_t prefetch_step; /* for each word */
} tile;

/* What a tile multiplies. Pairs, which Winograd's method uses, are 16-bit on both sides. */
typedef enum tile_kind { FORM_CODES, FORM_FLOATS, FORM_PAIRS, FORM_COUNT } tile_kind;

typedef void tile_function(const tile *t);
enum { MOST_ROWS = 6, MOST_VECTORS = 4 };
/* By [kind][rows - 1][vectors - 1]. */
extern tile_function *const FOR_ISA(tile_forms)[FORM_COUNT][MOST_ROWS][MOST_VECTORS];

/* The bytes that a word of one vector of columns has in a panel. */
INLINE int64_t weight_bytes(tile_kind kind) {
    return kind == FORM_CODES ? (int64_t)LANES * CODES_PER_WORD : (int64_t)sizeof(vf);
}

/* The rows of the next tile. A tile of very few rows is slow, so the last three share evenly. */
INLINE int next_tile_rows(int64_t rows_left) {
    int near = (int)min64(rows_left, 3 * (int64_t)TILE_ROWS);
    return near <= TILE_ROWS ? near : near <= 2 * TILE_ROWS ? (near + 1) / 2 : (near + 2) / 3;
}

/* For a table with a function for each number of vectors. */
#define FOR_WIDTHS(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)

INLINE int vectors_of(const gemm *g) {
    return (g->column_count + LANES - 1) / LANES;
}

INLINE bool is_float(product_kind kind) {
    return !CODES_ONLY && MAY_USE(form, FLOATS) && (!MAY_USE(form, CODES) || kind == PRODUCT_FLOAT);
}

INLINE void subtract_sums(sum_row *sums, const sum_row *excess, int rows, int vectors) {
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            sums[r].codes[v] -= excess[r].codes[v];
}

/* The place of a row of the result. */
typedef struct cursor {
    int64_t image, y, x;
} cursor;

INLINE cursor cursor_at(int64_t row, int64_t height, int64_t width) {
    if (row < width)
        return (cursor){0, 0, row};
    return (cursor){row / width / height, row / width % height, row % width};
}

INLINE void next_line(cursor *c, int64_t height) {
    c->x = 0;
    c->y = c->y + 1 < height ? c->y + 1 : 0;
    c->image += c->y == 0;
}

/* Applies the epilogue to rows of sums, which it may overwrite. */
void FOR_BASE(finish)(const gemm *g, sum_row *sums, int64_t first_row, int rows);

/* The members of this build's panel_kernels. */
void FOR_ISA(gemm)(const gemm *g, const gemm_source *s, int64_t first, int64_t end);
void FOR_ISA(depthwise)(const gemm *g, const depthwise_source *s, int64_t first, int64_t end);
void FOR_ISA(squares)(const gemm *g, const depthwise_source *s, int64_t first, int64_t end);
void FOR_ISA(copy_codes)(void *to, const uint8_t *from, uint8_t padding, int64_t count);
void FOR_ISA(winograd_input)(const winograd_source *s, product_kind kind);
void FOR_ISA(winograd)(const gemm *g, const winograd_source *s);

#endif
