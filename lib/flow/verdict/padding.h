/* Padded positions of a sequence, whose results nobody reads. */
#ifndef FXQ_FLOW_VERDICT_PADDING_H
#define FXQ_FLOW_VERDICT_PADDING_H

#include "flow/measure/compare.h"

/* Start one as `padding p = {arena, graph}`. */
typedef struct padding {
    arena *arena;
    const fxq_graph *graph;
    bool *was_tried; /* by input */
    bool is_known;
    size_t input;        /* the one that marks the padding, */
    double mark;         /* by this value, */
    bool marks_the_rest; /* or by any other */
    bool holds_lengths;  /* or else by each row's length, */
    size_t sequence;     /* along an axis of this input */
    int axis;
    /* Of the latest call, as [rows, length]. It is empty if nothing is padded. */
    VEC(bool) hidden;
    int64_t rows, length;
} padding;

/* Runs the float model, and gives its outputs until the next run. */
typedef const fxq_tensor *float_run(void *user, const fxq_tensor *inputs);

/* Finds the padded positions of a call. Until it knows which input is the mask, it may run the
 * model, so `expected` must not be borrowed from that. */
void padding_update(padding *p, const fxq_tensor *inputs, const fxq_tensor *expected,
                    float_run *run, void *user);

/* The same, by what is known of the mask so far. */
void padding_mark(padding *p, const fxq_tensor *inputs);

/* element_real(), inline for the usual type. */
static inline double real_at(const fxq_tensor *t, int64_t index) {
    return t->dtype == FXQ_F32 ? ((const float *)t->data)[index] : element_real(t, index);
}

/* Where a tensor has the positions. */
typedef struct position_view {
    const bool *hidden; /* NULL if it has none */
    int64_t row_stride, stride, length;
} position_view;

position_view positions_in(const padding *p, const fxq_node *declared, const fxq_tensor *t);

static inline bool is_hidden(const position_view *v, int64_t element) {
    return v->hidden &&
           v->hidden[element / v->row_stride * v->length + element / v->stride % v->length];
}

/* energy_add() for the positions that are not hidden. */
void energy_add_shown(energy *e, const position_view *v, const fxq_tensor *exact,
                      const fxq_tensor *actual);

#endif
