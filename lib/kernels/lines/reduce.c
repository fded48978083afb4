/* Cuts lines of any shape into what the microkernels take, in an order that streams. */
#include "kernels/reduce.h"

#include "kernels/copies.h"

#include <string.h>

enum {
    TILE_BYTES = 1024,    /* of results, for columns that keep PARTIAL_SUMS partial results */
    CACHED_BYTES = 16384, /* that a call reads down and across, a strip at a time */
    LEAST_STREAMS = 8,    /* the rows of a call, however far apart they are */
    ROWS_PER_CALL = 16,
};

static const void *advanced(const void *p, int64_t elements, int64_t size) {
    return (const char *)p + elements * size;
}

void turn_floats(const kernel_set *isa, const float *x, int64_t x_step, float *y, int64_t y_step,
                 int64_t rows, int64_t length) {
    const int64_t size = sizeof *x;
    isa->copies->transpose(
        (const uint8_t *)x, (uint8_t *)y,
        &(copy_grid){{length, size, y_step * size}, {rows, x_step * size, size}, size});
}

/* Rows. */

static NOT_COPIED double with_piece(fold_kind kind, const line_set *s, double total, float piece) {
    return kind == FOLD_SUM || kind == FOLD_SQUARES ? total + piece
           : kind == FOLD_PEAK                      ? (piece > total ? piece : total)
           : s->flip                                ? smaller_real(total, piece)
                                                    : larger_real(total, piece);
}

/* The microkernel advances several pieces together: those of one row. */
static float fold_long_row(line_kernel *kernel, fold_kind kind, const line_set *row) {
    float pieces[ROWS_PER_CALL];
    line_set part = *row;
    part.y = pieces;
    part.x_block = SUM_PIECE;
    part.centre_step = 0;
    double total = 0;
    for (int64_t at = 0; at < row->length; at += part.blocks * part.length) {
        part.x = (const float *)row->x + at;
        part.length = min64(row->length - at, SUM_PIECE);
        part.blocks = min64(max64((row->length - at) / SUM_PIECE, 1), ROWS_PER_CALL);
        kernel(&part);
        for (int64_t i = 0; i < part.blocks; i++)
            total = at || i ? with_piece(kind, row, total, pieces[i]) : pieces[i];
    }
    return (float)total;
}

/* Or one piece from each of several rows. */
static void fold_rows_together(line_kernel *kernel, fold_kind kind, const line_set *rows) {
    float pieces[ROWS_PER_CALL];
    double totals[ROWS_PER_CALL] = {0};
    line_set part = *rows;
    part.y = pieces;
    for (int64_t at = 0; at < rows->length; at += SUM_PIECE) {
        part.x = (const float *)rows->x + at;
        part.length = min64(rows->length - at, SUM_PIECE);
        kernel(&part);
        for (int64_t i = 0; i < rows->blocks; i++)
            totals[i] = at ? with_piece(kind, rows, totals[i], pieces[i]) : pieces[i];
    }
    for (int64_t i = 0; i < rows->blocks; i++)
        ((float *)rows->y)[i] = (float)totals[i];
}

static void fold_rows(const kernel_set *isa, fold_kind kind, const line_set *s) {
    enum { TOGETHER = 4 };
    line_kernel *kernel = isa->reductions->rows[kind];
    if (s->length <= SUM_PIECE || (kind > FOLD_MAX && kind < FOLD_COLUMN_KINDS)) {
        kernel(s);
        return;
    }
    line_set part = *s;
    for (int64_t b = 0; b < s->blocks; b += part.blocks) {
        bool is_alone = s->blocks - b == 1 || s->length >= (int64_t)TOGETHER * SUM_PIECE;
        part.x = (const float *)s->x + b * s->x_block;
        part.y = (float *)s->y + b;
        part.centres = s->centres ? s->centres + b * s->centre_step : NULL;
        part.blocks = is_alone ? 1 : min64(s->blocks - b, TOGETHER);
        if (is_alone)
            *(float *)part.y = fold_long_row(kernel, kind, &part);
        else
            fold_rows_together(kernel, kind, &part);
    }
}

/* Columns. */

/* A strip that ran all the way down would defeat the prefetcher, so a call gets a few rows. */
static NOT_COPIED int64_t rows_per_call(int64_t step, int64_t size) {
    int64_t gap = max64(step < 0 ? -step : step, 1) * size;
    return min64(max64(CACHED_BYTES / gap, LEAST_STREAMS), MOST_CODE_TERMS);
}

static NOT_COPIED void stream_columns(const kernel_set *isa, fold_kind kind, line_set s) {
    const int64_t size = fold_term_size(kind);
    const int64_t length = s.length;
    const int64_t most = rows_per_call(s.step, size) * (kind == FOLD_SUM_CODES ? 2 : 1);
    const void *x = s.x;
    for (int64_t k = 0; k < length; k += s.length, s.resumes = true) {
        s.x = advanced(x, k * s.step, size);
        s.length = min64(length - k, min64(most, MOST_CODE_TERMS));
        isa->reductions->columns[kind](&s);
    }
}

/* The first `count` rows of `s`, and then every PARTIAL_SUMS-th after each, into rows of `y`. Where
 * the rows touch, they are one wide row, which fills the vectors however narrow the columns are. */
static line_set interleaved(line_set s, int64_t count, void *y) {
    bool touch = s.step == s.width;
    s.y = y;
    s.x_block = s.step;
    s.y_block = s.width;
    s.blocks = touch ? 1 : count;
    s.width *= touch ? count : 1;
    s.step *= PARTIAL_SUMS;
    return s;
}

/* Of one block, at most TILE_BYTES wide. */
static void fold_through_partials(const kernel_set *isa, fold_kind kind, const line_set *s) {
    _Alignas(64) char partials[PARTIAL_SUMS * TILE_BYTES];
    line_set last = *s;
    if (s->length > PARTIAL_SUMS) {
        const int64_t rest = s->length % PARTIAL_SUMS;
        line_set part = interleaved(*s, PARTIAL_SUMS, partials);
        part.length = s->length / PARTIAL_SUMS;
        stream_columns(isa, kind, part);
        part = interleaved(*s, rest, partials);
        part.x = advanced(s->x, (s->length - rest) * s->step, fold_term_size(kind));
        part.length = 1;
        part.resumes = true;
        isa->reductions->columns[kind](&part);
        last.x = partials;
        last.length = PARTIAL_SUMS;
        last.step = s->width;
    }
    (kind == FOLD_SUM ? isa->reductions->add_partials
                      : isa->reductions->columns[fold_sequel(kind)])(&last);
}

static void sum_long_columns(const kernel_set *isa, const line_set *s) {
    double totals[TILE_BYTES / sizeof(float)];
    float *y = s->y;
    line_set part = *s;
    memset(totals, 0, (size_t)s->width * sizeof *totals);
    for (int64_t k = 0; k < s->length; k += SUM_PIECE) {
        part.x = (const float *)s->x + k * s->step;
        part.length = min64(s->length - k, SUM_PIECE);
        fold_through_partials(isa, FOLD_SUM, &part);
        for (int64_t j = 0; j < s->width; j++)
            totals[j] += y[j];
    }
    for (int64_t j = 0; j < s->width; j++)
        y[j] = (float)totals[j];
}

static void fold_columns(const kernel_set *isa, fold_kind kind, const line_set *s) {
    if (s->length <= PARTIAL_SUMS) {
        (kind == FOLD_SUM ? isa->reductions->add_partials : isa->reductions->columns[kind])(s);
        return;
    }
    const int64_t size = fold_result_size(kind);
    const bool has_partials =
        kind == FOLD_SUM || (s->step == s->width && s->width * size <= TILE_BYTES &&
                             s->length >= (int64_t)8 * PARTIAL_SUMS);
    const int64_t tile = (has_partials ? TILE_BYTES : CACHED_BYTES / 2) / size;
    line_set part = *s;
    part.blocks = 1;
    for (int64_t b = 0; b < s->blocks; b++) {
        for (int64_t j = 0; j < s->width; j += tile) {
            part.x = advanced(s->x, b * s->x_block + j, fold_term_size(kind));
            part.y = (void *)advanced(s->y, b * s->y_block + j, size);
            part.width = min64(s->width - j, tile);
            if (!has_partials)
                stream_columns(isa, kind, part);
            else if (kind == FOLD_SUM && s->length > SUM_PIECE)
                sum_long_columns(isa, &part);
            else
                fold_through_partials(isa, kind, &part);
        }
    }
}

void fold_lines(const kernel_set *isa, fold_kind kind, const line_set *s) {
    if (s->width == 1 && s->step == 1 && (s->y_block == 1 || s->blocks == 1))
        fold_rows(isa, kind, s);
    else
        fold_columns(isa, kind, s);
}

/* Scans. A running total has one order, so a row has no use for vectors. Several lines advance
 * together instead, since each step waits for the one before. */

#define EACH_LINE(i, count) _Pragma("GCC unroll 4") for (int i = 0; (i) < (count); (i)++)

#define SCAN_ALONG(name, together, type, total_type, op, start)                   \
    static void name(const line_set *job) {                                       \
        const line_set s = *job;                                                  \
        for (int64_t b = 0; b < s.blocks; b += (together)) {                      \
            const type *x = (const type *)s.x + b * s.x_block;                    \
            type *y = (type *)s.y + b * s.y_block;                                \
            total_type totals[together];                                          \
            EACH_LINE(i, together)                                                \
            totals[i] = (start);                                                  \
            for (int64_t k = 0; k < s.length; k++, x += s.step, y += s.y_step)    \
                EACH_LINE(i, together)                                            \
            y[i * s.y_block] = (type)(totals[i] = totals[i] op x[i * s.x_block]); \
        }                                                                         \
    }

enum { LINES_TOGETHER = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses) */
SCAN_ALONG(scan_sum, 1, float, double, +, 0)
SCAN_ALONG(scan_product, 1, float, double, *, 1)
SCAN_ALONG(scan_sums, LINES_TOGETHER, float, double, +, 0)
SCAN_ALONG(scan_products, LINES_TOGETHER, float, double, *, 1)
SCAN_ALONG(scan_s32_sum, 1, uint32_t, uint32_t, +, 0)
SCAN_ALONG(scan_s64_sum, 1, uint64_t, uint64_t, +, 0)
SCAN_ALONG(scan_s32_product, 1, uint32_t, uint32_t, *, 1)
SCAN_ALONG(scan_s64_product, 1, uint64_t, uint64_t, *, 1)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct {
    line_kernel *one, *several;
    int64_t size;
} scans[SCAN_KINDS] = {
    {scan_sum, scan_sums, 4}, {scan_product, scan_products, 4}, {scan_s32_sum, NULL, 4},
    {scan_s64_sum, NULL, 8},  {scan_s32_product, NULL, 4},      {scan_s64_product, NULL, 8},
};

/* The line of each block at one column. */
static void scan_without_vectors(scan_kind kind, line_set s) {
    const int64_t blocks = s.blocks;
    const int64_t together = scans[kind].several ? blocks - blocks % LINES_TOGETHER : 0;
    s.blocks = together;
    if (together)
        scans[kind].several(&s);
    if (together == blocks)
        return;
    s.x = advanced(s.x, together * s.x_block, scans[kind].size);
    s.y = (void *)advanced(s.y, together * s.y_block, scans[kind].size);
    s.blocks = blocks - together;
    scans[kind].one(&s);
}

enum { SCAN_TILE = 1024 };

static void scan_tile(const kernel_set *isa, scan_kind kind, const line_set *s) {
    _Alignas(64) double totals[SCAN_TILE];
    const int64_t size = scans[kind].size;
    const int64_t most = rows_per_call(s->step, 2 * size);
    for (int64_t j = 0, padded = round_up(s->width, 16); j < padded; j++)
        totals[j] = kind == SCAN_PRODUCT;
    line_set part = *s;
    for (int64_t k = 0; k < s->length; k += most) {
        part.x = advanced(s->x, k * s->step, size);
        part.y = (void *)advanced(s->y, k * s->y_step, size);
        part.length = min64(s->length - k, most);
        isa->reductions->scan[kind](&part, totals);
    }
}

void scan_lines(const kernel_set *isa, scan_kind kind, const line_set *s) {
    const int64_t size = scans[kind].size;
    const bool has_vectors = isa->reductions->scan[kind] && s->width > 1;
    const int64_t tile = has_vectors ? SCAN_TILE : 1;
    line_set part = *s;
    for (int64_t b = 0; b < (has_vectors ? s->blocks : 1); b++) {
        for (int64_t j = 0; j < s->width; j += tile) {
            part.x = advanced(s->x, b * s->x_block + j, size);
            part.y = (void *)advanced(s->y, b * s->y_block + j, size);
            part.width = min64(s->width - j, tile);
            if (has_vectors)
                scan_tile(isa, kind, &part);
            else
                scan_without_vectors(kind, part);
        }
    }
}
