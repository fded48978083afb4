/* Reductions, scans and searches along lines of elements. A line whose elements are contiguous is a
 * *row*, and vectors run along it. Lines that lie side by side are *columns*, and each takes a
 * lane. Float sums have the order of base/sums.h either way. */
#ifndef FXQ_KERNELS_REDUCE_H
#define FXQ_KERNELS_REDUCE_H

#include "base/sums.h"
#include "base/tensor.h"
#include "kernels/kernels.h"

/* Keeps one copy of a function that several call, where -O3 would make one for each. */
#if defined(__clang__)
#define NOT_COPIED __attribute__((noinline))
#else
#define NOT_COPIED __attribute__((noinline, noclone))
#endif

/* How a line becomes one value. Integer sums wrap. */
typedef enum fold_kind {
    FOLD_SUM, /* of floats, like the next */
    FOLD_MAX,
    FOLD_SUM_S32,
    FOLD_SUM_S64,
    FOLD_SUM_CODES, /* u8 into s32 */
    FOLD_MAX_U8,
    FOLD_MAX_S32,
    FOLD_MAX_S64,
    FOLD_COLUMN_KINDS,
    /* For rows of floats alone. */
    FOLD_PEAK = FOLD_COLUMN_KINDS, /* a cheaper maximum, which skips NaN and takes no `flip` */
    FOLD_SQUARES,
    FOLD_KINDS,
} fold_kind;

/* Floats run in double. */
typedef enum scan_kind {
    SCAN_SUM,
    SCAN_PRODUCT,
    SCAN_SUM_S32,
    SCAN_SUM_S64,
    SCAN_PRODUCT_S32,
    SCAN_PRODUCT_S64,
    SCAN_KINDS,
} scan_kind;

/* `blocks` times `width` lines. Element k of line (b, j) is x[b * x_block + k * step + j], and its
 * result is y[b * y_block + k * y_step + j]. A reduction has no `y_step`. */
typedef struct line_set {
    const void *x;
    void *y;
    int64_t blocks, length, width;
    int64_t x_block, y_block, step, y_step;
    /* A maximum compares after an exclusive or with these bits, which can reverse the order or
     * change the signedness. Narrow types use the low bits. */
    uint64_t flip;
    /* If not NULL, a float sum along row b takes centres[b * centre_step] off each term. */
    const float *centres;
    int64_t centre_step;
    bool resumes; /* for `columns` alone: y holds the results so far */
} line_set;

/* Where the largest or smallest element of each line is. NaN beats every number. */
typedef struct extreme_search {
    fxq_dtype dtype;
    bool smallest, last;
} extreme_search;

typedef void line_kernel(const line_set *s);

/* The functions below are built on these, and take lines of any shape. */
typedef struct reduce_kernels {
    /* Float sums take at most SUM_PIECE terms. */
    line_kernel *rows[FOLD_KINDS];
    /* FOLD_SUM adds its terms one after another. FOLD_SUM_CODES takes at most MOST_CODE_TERMS. */
    line_kernel *columns[FOLD_COLUMN_KINDS];
    /* Adds columns of at most PARTIAL_SUMS floats as partial sums are added. */
    line_kernel *add_partials;
    /* Turns the sums in `y` into means. A sum of -0 counts as 0. */
    void (*divide)(const line_set *s, float divisor);
    /* For one block. `totals` holds each column's so far, padded to 16 columns. May be NULL. */
    void (*scan[SCAN_KINDS])(const line_set *s, void *totals);
    /* Each row's first or last element that is NaN, or equals the row's centre. */
    void (*find_centres)(const line_set *s, bool last);
    void (*find_column_extremes)(const line_set *s, extreme_search search);
    /* A bit for each of up to 64 floats, which is clear if x * sign <= limit. */
    uint64_t (*above)(const float *x, int count, float sign, float limit);
    /* The s32 positions of the best `count` floats in each column of one block. See find_best(). */
    void (*rank_columns)(const line_set *s, bool smallest, int64_t count);
} reduce_kernels;

enum { MOST_CODE_TERMS = 256, MOST_RANKED = 16 };

static inline int64_t fold_term_size(fold_kind kind) {
    return kind == FOLD_SUM_CODES || kind == FOLD_MAX_U8  ? 1
           : kind == FOLD_SUM_S64 || kind == FOLD_MAX_S64 ? 8
                                                          : 4;
}

/* The kind that folds this one's results. */
static inline fold_kind fold_sequel(fold_kind kind) {
    return kind == FOLD_SUM_CODES ? FOLD_SUM_S32 : kind;
}

static inline int64_t fold_result_size(fold_kind kind) {
    return fold_term_size(fold_sequel(kind));
}

static inline void divide_sums(const kernel_set *isa, float *y, int64_t count, int64_t divisor) {
    isa->reductions->divide(&(line_set){.y = y, .blocks = 1, .width = count}, (float)divisor);
}

/* Rows that fill no vector are quicker as columns, TURNED_ROWS at a time. */
enum { SHORT_ROW = 12, TURNED_ROWS = 128 };

static inline bool has_short_rows(const line_set *s) {
    return s->step == 1 && s->length <= SHORT_ROW && s->blocks >= PARTIAL_SUMS;
}

/* y[k * y_step + i] = x[i * x_step + k], for each element k of each row i. */
void turn_floats(const kernel_set *isa, const float *x, int64_t x_step, float *y, int64_t y_step,
                 int64_t rows, int64_t length);

/* Lines have at least one element, and results do not overlap them. */
void fold_lines(const kernel_set *isa, fold_kind kind, const line_set *s);

/* With no `y_step` it leaves each line's total. Steps may be negative. */
void scan_lines(const kernel_set *isa, scan_kind kind, const line_set *s);

/* Of f32 or an integer type. The positions are s64. */
void find_extremes(const kernel_set *isa, extreme_search search, const line_set *s);

/* The best `count` of each line, best first, and equal ones in their order. NaN is the largest. The
 * values go to the set's `y`, and `positions` has the same layout. */
typedef struct best_search {
    fxq_dtype dtype;
    bool smallest;
    int64_t count;
} best_search;

int64_t find_best_scratch(best_search search, int64_t length);
void find_best(const kernel_set *isa, best_search search, const line_set *s, int64_t *positions,
               void *scratch);

#endif
