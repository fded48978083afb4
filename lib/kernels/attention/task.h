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
    ROOM_ONE_BLOCK, /* of keys, packed for a lone query */
    /* The head's keys and values, packed as floats or as codes. Up to PANEL_VECTORS queries need
       neither. */
    ROOM_KEYS,
    ROOM_VALUES,
    /* For int8, a float for each key. */
    ROOM_KEY_SCALES,
    ROOM_KEY_ROUGHNESS,
    ROOM_KEY_OFFSETS,    /* what is added to its scores */
    ROOM_VALUE_INVERSES, /* of the values' scales */
    ROOM_HIGHEST_MASKS,  /* among the panel's queries */
    ROOM_DONE,           /* for int8, a bool for each query */
    ROOM_COUNT,
} room;

typedef struct attention_task {
    attention_operands head;
    int64_t first, end; /* the queries */
    float *rooms[ROOM_COUNT];
} attention_task;

typedef struct attention_kernels {
    /* Marks in `done` the queries that it computes. The rest must be computed in float. */
    void (*codes)(const attention_task *t, bool *done);
    /* `done` may be NULL. */
    void (*floats)(const attention_task *t, const bool *done);
} attention_kernels;

#endif
