/* One thread's share of an attention head, and its scratch space. */
#ifndef FXQ_KERNELS_ATTENTION_TASK_H
#define FXQ_KERNELS_ATTENTION_TASK_H

#include "base/attention.h"

/* The most that any instruction set has. Rows in scratch space are padded to MOST_LANES. */
enum { MOST_LANES = 16 };
enum { PANEL_VECTORS = 2, MOST_PANEL_QUERIES = PANEL_VECTORS * MOST_LANES };

typedef enum room {
    /* A row of a panel for each channel, or for each key of a block. */
    ROOM_QUERIES,
    ROOM_SCORES,
    ROOM_MASKS,
    ROOM_BLOCK_SUMS,
    ROOM_SPAN_SUMS,
    ROOM_WHOLE_SUMS,
    /* For few.c: one block of keys, transposed, and a dense copy of a block of keys or values. */
    ROOM_ONE_BLOCK,
    ROOM_DENSE_BLOCK,
    /* The rest but for the last are for panels. A head's float16 keys and values, as floats: */
    ROOM_WIDE_KEYS,
    ROOM_WIDE_VALUES,
    /* The head's keys and values, packed as floats or as codes. */
    ROOM_KEYS,
    ROOM_VALUES,
    /* For int8, a float for each key. */
    ROOM_KEY_SCALES,
    ROOM_KEY_ROUGHNESS,
    ROOM_KEY_OFFSETS,    /* what is added to its scores */
    ROOM_VALUE_INVERSES, /* of the values' scales */
    ROOM_DONE,           /* for int8, a bool for each row */
    ROOM_PARTIALS,       /* for few.c: see partial_floats() */
    ROOM_COUNT,
} room;

/* What a query's band and mask leave: every key outside `keys` is hidden. */
typedef struct shown_keys {
    key_range keys;
    bool is_plain; /* the mask is 0 for all of them */
} shown_keys;

/* Rows count the heads of a group fastest. */
typedef struct attention_task {
    attention_operands head;
    const shown_keys *shown; /* for each query; may be NULL */
    /* It has MOST_PANEL_QUERIES rows from `first` on, and as many again after each `skip`. */
    int64_t first, skip;
    float *rooms[ROOM_COUNT];
} attention_task;

static inline int64_t row_count(const attention_layout *l) {
    return l->queries * l->group;
}

static inline int64_t row_after(const attention_task *t, int64_t row) {
    return row + 1 + ((row + 1) % MOST_PANEL_QUERIES ? 0 : t->skip);
}

/* few.c takes this many columns at a time, or a divisor of it. */
enum { MOST_STRETCH = 4 * MOST_LANES };

/* Of one row's partial result for one block: the sums, and at the end the peak and the total. */
static inline int64_t partial_floats(const attention_layout *l) {
    return round_up(l->value_size, MOST_STRETCH) + MOST_LANES;
}

/* Up to MOST_PANEL_QUERIES rows of one head. */
typedef struct few_rows {
    const attention_task *task;
    const attention_row *rows;
    int count;
    const float *packed_keys; /* NULL unless a panel has packed all the head's keys */
} few_rows;

typedef struct attention_kernels {
    /* Marks in `done` the rows that it computes. The rest must be computed in float. */
    void (*codes)(const attention_task *t, bool *done);
    /* `done` may be NULL. */
    void (*floats)(const attention_task *t, const bool *done);
    /* Writes to ROOM_PARTIALS for those keys, which start at a block. */
    void (*sum_few)(const few_rows *f, key_range keys);
    /* Writes the rows' results, once sum_few() has been through all their keys. */
    void (*finish_few)(const few_rows *f);
    /* Copies `count` tokens to floats, each padded with zeros to `width`, a multiple of LANES. */
    void (*widen)(const void *tokens, bool is_half, int64_t step, int64_t count, int64_t size,
                  float *to, int64_t width);
    /* For a row of a mask that has a value for each key. */
    shown_keys (*find_shown)(const float *mask, key_range band);
} attention_kernels;

#endif
