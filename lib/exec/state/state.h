/* A session's state. The graph stays pure: the session gives a state's input its memory, and
 * decides where the output goes.
 *
 *   appended   The output is concat(input, new rows). The cache has spare room along that axis, and
 *              the new rows are written after the old ones. Kernels with `reads_with_room` read it
 *              there, and any other reader gets a dense copy.
 *              Where casts lie around the concat, as pass/cache.h has them, the cache holds the
 *              concat's type, and neither cast runs.
 *   replaced   The output is computed into a second buffer, and the two are swapped.
 *   unchanged  The output is the input, or a branch gives an empty constant in its place.
 *
 * A run writes nothing that the state holds, and state_commit() cannot fail halfway. So a call that
 * fails leaves the state as it was. */
#ifndef FXQ_EXEC_STATE_STATE_H
#define FXQ_EXEC_STATE_STATE_H

#include "exec/session.h"

#include <fxq/state.h>

enum { NOT_A_CACHE = -1 };

/* The two values of the graph that lie in an appended cache. */
typedef enum cache_view { PAST, PRESENT } cache_view;

/* An axis of one of the caller's inputs. `input` is -1 for none. */
typedef struct given_axis {
    int input, axis;
} given_axis;

typedef struct state_value {
    const fxq_node *input, *output;
    int input_index, output_index;
    int axis;               /* along which it grows, or NOT_A_CACHE */
    const fxq_node *append; /* the concat that runs in place; may be NULL */
    const fxq_node *past;   /* the input, or the cast of it that `append` reads */
    const fxq_node *relay;  /* the output, if it only passes on an argument and nothing reads it */
    bool may_stay;          /* the output may leave it unchanged */
    bool is_read_by_region;
    given_axis batch; /* that the output's first free size follows */

    bool is_set;      /* otherwise each run starts it anew, at sizes that suit the other inputs */
    fxq_tensor type;  /* without data */
    int64_t capacity; /* in rows along `axis`; the length, unless it has an `append` */
    growing_buffer memory, next;

    /* Of the run in progress. */
    enum { REPLACED, APPENDED, UNCHANGED } outcome;
    bool has_appended, has_dense[2];
    growing_buffer dense[2]; /* by cache_view */
} state_value;

/* A mask or the positions. */
typedef struct filled_input {
    const struct filling *how; /* NULL for any other input */
    growing_buffer memory;
    int64_t ones; /* that a mask's memory holds */
} filled_input;

typedef struct session_state {
    state_value *values;
    size_t count;
    int64_t limit;
    int *sources;          /* by input, as fxq_state_sources() gives them */
    filled_input *filled;  /* by input */
    given_axis new_rows;   /* where a call's number of them shows */
    int64_t batch, tokens; /* of the latest call */
    int64_t dropped;       /* rows that have slid out of the caches */
    bool has_moved;        /* a capacity has changed, which kernels are bound to */

    state_value **lies_in; /* by node id: the appended cache whose past or present it is or casts */
    state_value **output_of; /* by buffer: the state whose `next` it is computed into */
    bool *has_part;          /* by step: state_run_step() must see it */

    /* Scratch. */
    fxq_tensor *inputs, *stored;
    const fxq_tensor **stored_pointers;
    int64_t *sizes;
    fxq_tensor shown;
    growing_buffer shown_memory;
} session_state;

static inline bool is_blank(const fxq_tensor *t) {
    return !t->data && t->rank == 0;
}

static inline int64_t state_rows(const state_value *v) {
    return v->axis == NOT_A_CACHE || !v->is_set ? 0 : v->type.shape[v->axis];
}

/* That type, with the elements that the state's memory holds. */
static inline fxq_tensor held_type(const state_value *v, const fxq_tensor *type) {
    fxq_tensor held = type_of(type);
    held.dtype = v->past->results->dtype;
    return held;
}

/* pairs.c */

bool state_match(fxq_context *ctx, const fxq_graph *g, const fxq_state_options *options,
                 int *sources);

/* open.c */

void state_close(fxq_session *s);

/* memory.c */

bool blame_state(fxq_context *ctx, const state_value *v);
/* Whether the state may take a value of this type. */
bool state_admits(const fxq_session *s, const state_value *v, const fxq_tensor *type);
/* Copies a tensor between memories that have room for that many rows along the axis. */
void copy_rows(const fxq_tensor *type, int axis, void *to, int64_t to_capacity, const void *from,
               int64_t from_capacity);
/* Copies the state's elements to a dense tensor of its `type`. */
void state_read(const state_value *v, void *to);
/* buffer_reserve() for what may grow a little with each call. */
bool reserve_growing(fxq_context *ctx, growing_buffer *b, uint64_t bytes);
/* Sets the type, and the capacity that its memory then has. The elements are left to the caller. */
void state_retype(session_state *state, state_value *v, const fxq_tensor *type);
/* Makes `next` the state's memory. */
void state_swap(fxq_context *ctx, state_value *v);
/* Gives a state that is not set its first value, of that type. */
bool state_start(fxq_session *s, state_value *v, const fxq_tensor *type);
/* After the inputs are bound: gives each appended cache room for this call's rows. */
bool state_make_room(fxq_session *s);

/* inputs.c */

const struct filling *filling_of(const fxq_node *input);
/* A tensor for each of the graph's inputs, with the blanks filled in. NULL after an error. The
 * state has its type, and state_begin() then gives it its memory. */
const fxq_tensor *state_inputs(fxq_session *s, const fxq_tensor *given, int count);

/* steps.c */

void state_begin(fxq_session *s);
/* Whether the step reads an appended cache, so that its kernel may be bound to the capacity. */
bool state_is_read_by(const session_state *state, const fxq_node *n);
/* For a kernel's setup. */
const fxq_tensor *const *state_stored(const fxq_session *s, const step *compiled, const op_call *c);
/* Gives the step's arguments and results their memory. True if that leaves nothing to run. */
bool state_run_step(fxq_session *s, size_t index);
/* Before an op's eval, and before a region. */
bool state_make_dense(const fxq_session *s, const fxq_node *reader);
bool state_before_region(const fxq_session *s);
/* After a whole run, whose `outputs` are set. */
bool state_commit(fxq_session *s);

#endif
