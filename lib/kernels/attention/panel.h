/* Attention's kernels put the queries in the lanes. A *panel* is two vectors of queries, and goes
 * through the keys a block at a time, so its scores never leave the first-level cache. Every
 * maximum and sum runs from one vector to the next, and none across lanes, so it is cheap and its
 * order does not depend on the vectors' width.
 *
 * Both products broadcast a *word* of the keys or values, which is one float or a few codes, and
 * multiply it by a row of the panel. Keys are packed as [block][word][key], and values as
 * [word][channel]. The queries, the results and a mask that differs by query are transposed.
 *
 * The heads of a group share their keys, so a panel takes *rows* from all of them. It leaves out
 * the blocks that none of its rows sees, whether by `causal` and `window` or by the mask.
 *
 * floats.c and codes.c each compute one block. panel.c does the rest for both, and masks.c knows
 * what is hidden. Rows too few to fill the lanes, as in decoding, go to few.c. */
#ifndef FXQ_KERNELS_ATTENTION_PANEL_H
#define FXQ_KERNELS_ATTENTION_PANEL_H

#include "kernels/attention/task.h"
#include "kernels/simd/maths.h"

/* After the instruction set's vectors, which it is written on. */
#include "base/maths/attention.h"

#include <assert.h>

/* For a large function, which the compiler would otherwise copy for each caller. */
#if defined(__clang__)
#define ONE_COPY static __attribute__((noinline))
#else
#define ONE_COPY static __attribute__((noinline, noclone))
#endif

enum { PANEL_QUERIES = PANEL_VECTORS * LANES };
/* The rows of a product whose sums stay in registers. */
enum { ROWS_IN_REGISTERS = 2 * TILE_VECTORS };
static_assert((int)LANES <= MOST_LANES, "scratch space must suit every instruction set");

typedef struct panel_row {
    vf at[PANEL_VECTORS];
} panel_row;

typedef struct panel {
    const attention_task *task;
    attention_row rows[PANEL_QUERIES];
    int count, vectors;
    key_range any_sees, all_see;
    bool masks_differ;        /* between its rows */
    panel_row scales, starts; /* for codes: the queries' scales, and what their sums start from */
} panel;

/* As in ops/attention_eval.c. */
typedef struct partial {
    panel_row peak, total;
    panel_row *sums;
    bool is_filled;
} partial;

/* Sets `to` from `count` keys from `first` on. */
typedef void block_sum(const panel *p, int64_t first, int count, partial *to);

INLINE panel_row *panel_room(const attention_task *t, room r) {
    return (panel_row *)t->rooms[r];
}

/* Each instruction set has its own. */
#define transpose_tokens FOR_BASE(attention_transpose_tokens)
#define transpose_panel FOR_BASE(attention_transpose_panel)
#define start_panel FOR_BASE(attention_start_panel)
#define row_of_task FOR_BASE(attention_row_of_task)
#define find_shown FOR_BASE(attention_find_shown)
#define block_masks FOR_BASE(attention_block_masks)
#define cap_scores FOR_BASE(attention_cap_scores)
#define widen_tokens FOR_BASE(attention_widen_tokens)
#define sum_few_rows FOR_BASE(attention_sum_few_rows)
#define finish_few_rows FOR_BASE(attention_finish_few_rows)
#define sum_keys FOR_BASE(attention_sum_keys)
#define write_panel FOR_BASE(attention_write_panel)
#define write_unweighted FOR_BASE(attention_write_unweighted)
#define attend_floats FOR_BASE(attention_attend_floats)

/* to[i * to_step + lane] is channel `i` of token `first + lane`, with zeros from `length` up to a
 * multiple of LANES. The last of all `count` tokens is repeated to fill the lanes. */
void transpose_tokens(const float *tokens, int64_t token_step, int64_t first, int64_t count,
                      int64_t length, float *to, int64_t to_step);
/* The same for the panel's queries, or else for its masks from key `first` on. */
void transpose_panel(const panel *p, bool of_masks, int64_t first, int64_t length, panel_row *to);
/* Fills in the panel from its rows and their count. */
void start_panel(panel *p);
partial sum_keys(const panel *p, block_sum *sum_block);
/* Writes the results of all the panel's rows. */
void write_panel(const panel *p, const partial *whole);
/* Writes the result of a row whose weights have all been made zeros. */
void write_unweighted(const attention_operands *head, const attention_row *row);
/* Scales and caps `count` vectors of products in place. */
void cap_scores(const attention_operands *head, vf *products, int count);

/* masks.c */

/* With `trusts_mask`, its keys are only those that the mask shows. */
void row_of_task(const attention_task *t, int64_t index, bool trusts_mask, attention_row *row);
/* A row of the panel for each key of a block, with minus infinity outside each row's keys. NULL if
 * the rows see all of the block, and share one mask or have none. `shared` is the mask to put in
 * where they do share one; it may be NULL. */
const panel_row *block_masks(const panel *p, int64_t first, int count, const float *shared);

/* These are in attention_kernels. */
shown_keys find_shown(const float *mask, key_range band);
void attend_floats(const attention_task *t, const bool *done);
void sum_few_rows(const few_rows *f, key_range keys);
void finish_few_rows(const few_rows *f);
void widen_tokens(const void *tokens, bool is_half, int64_t step, int64_t count, int64_t size,
                  float *to, int64_t width);

/* Whether all the rows of a head have the same row of the mask, or there is none. */
INLINE bool shares_mask(const attention_layout *l) {
    return !l->mask.token && (l->group == 1 || !l->mask.head);
}

/* What to multiply sums by. Those of a query that sees nothing are 0 already. */
INLINE vf inverse_total(const attention_layout *l, vf total) {
    float of_zero = l->masked_to_zero || l->nan_to_zero ? 0 : INFINITY;
    return vf_where(total == 0, vf_set(of_zero), 1 / total);
}

/* out[row] = start + the sum over k of left[k * left_step + row] * right[k]. It reads and writes up
 * to a multiple of ROWS_IN_REGISTERS rows. */
typedef struct panel_product {
    const float *left;
    int64_t left_step, rows, depth;
    const panel_row *right;
    panel_row *out;
    const panel_row *start; /* for codes */
} panel_product;

#endif
