/* Strided copies: transposes, slices, broadcasts and the like, of elements of any size.
 *
 * A copy is a list of axes, each with a step in the source and one in the result. Planning merges
 * what is contiguous in both into a *unit*, and picks two axes as the rows and columns of a *grid*,
 * which a microkernel moves. The grid is cut into tiles that fit the first-level cache, and threads
 * share the tiles of all the grids. All steps are in bytes. */
#ifndef FXQ_KERNELS_COPIES_H
#define FXQ_KERNELS_COPIES_H

#include "base/mixture.h"
#include "base/os/pool.h"
#include "kernels/kernels.h"

#include <fxq/tensor.h>

typedef struct copy_axis {
    int64_t size, from, to;
} copy_axis;

typedef struct copy_grid {
    copy_axis rows, columns;
    int64_t unit;
} copy_grid;

enum { PIECE_BYTES = 16, MOST_LANES = 16, MOST_WINDOWS = 4, MOST_PIECES = 16, NOT_PICKED = 0x80 };

/* One vector of the result, whose lanes are picked from a few vector-sized windows of the source.
 */
typedef struct copy_piece {
    uint8_t picks[MOST_WINDOWS][MOST_LANES]; /* a lane of that window, or NOT_PICKED */
    int64_t from[MOST_WINDOWS], to;
} copy_piece;

/* How a stretch of the result is put together from small units, by shuffles. */
typedef struct copy_pattern {
    int64_t lane_bytes; /* 1 in vectors of PIECE_BYTES, or 4 in those of the instruction set */
    int64_t windows, count;
    copy_piece pieces[MOST_PIECES];
} copy_pattern;

/* Contiguous rows of floats that become the codes of (x * factor + shift) * reciprocal, in part of
 * wider rows. Each operation rounds. */
typedef struct affine_rows {
    const float *x, *factors, *shifts;
    uint8_t *y;
    int64_t rows, length, y_step;
    float reciprocal;
    code_limits limits;
} affine_rows;

typedef struct copy_kernels {
    /* Any grid. */
    void (*copy)(const uint8_t *x, uint8_t *y, const copy_grid *g);
    /* A grid whose rows are neighbours in `x`, and whose columns are in `y`. */
    void (*transpose)(const uint8_t *x, uint8_t *y, const copy_grid *g);
    /* Applies the pattern at each place of the grid. NULL in a set without byte shuffles. */
    void (*shuffle)(const uint8_t *x, uint8_t *y, const copy_grid *g, const copy_pattern *p);
    int word_lanes; /* of a pattern with lanes of 4 bytes; 0 if it takes none */
    /* Makes a row of `length` floats for each mixture. `x` starts with input row `origin`. */
    void (*mix)(const mixtures *m, const float *x, int64_t origin, float *y, int64_t length);
    /* False if a value is NaN. */
    bool (*quantize_rows)(const affine_rows *r);
} copy_kernels;

typedef enum copy_method { COPY_UNITS, COPY_TRANSPOSED, COPY_SHUFFLED } copy_method;

/* Enough to split each axis of a tensor in two. */
enum { MOST_COPY_AXES = 2 * FXQ_MAX_RANK };

/* Plain data. */
typedef struct copy_plan {
    copy_method method;
    int outer_count;
    copy_axis outer[MOST_COPY_AXES];
    copy_grid grid;
    copy_axis layers; /* a short axis that is inside the tiles: each is moved this many times */
    int64_t tile_rows, tile_columns, row_tiles, column_tiles, tiles;
    /* Where a pattern does not divide its axis, it is applied once more, overlapping the last
     * column. `size` is then 1, and the steps lead there from that column. */
    copy_axis overlap;
    copy_pattern pattern;
} copy_plan;

/* The axes are in the order of the result, and none is empty. */
void copy_bind(const kernel_set *isa, const copy_axis *axes, int count, int64_t element_size,
               copy_plan *plan);
void copy_run(const kernel_set *isa, const copy_plan *plan, const void *x, void *y, pool *workers);
/* memcpy() on all threads. */
void copy_whole(const void *x, void *y, int64_t bytes, pool *workers);

#endif
