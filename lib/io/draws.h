/* Random values, for both importers. Errors pass through as in io/build.h. */
#ifndef FXQ_IO_DRAWS_H
#define FXQ_IO_DRAWS_H

#include "base/map.h"
#include "io/compose.h"

/* The loops around an operator, innermost first. */
typedef struct loop_nest {
    fxq_node *trip;
    const struct loop_nest *outer;
} loop_nest;

/* What one operator draws from. */
typedef struct draw {
    fxq_graph *graph;
    int64_t stream;
    const loop_nest *loops;
} draw;

/* A stream that is not in `taken`, and that depends on the name and on how often it was given. It
 * has 24 bits, so that ONNX's `seed`, which is a float, can hold it. */
int64_t new_stream(arena *a, map *taken, const char *name);
/* A whole number of that size is its own stream, so an export reads back as it was. */
int64_t stream_of_seed(double seed);

/* In [0, 1), even once it is rounded to a `type` of 16 bits. Both give f64 if `type` has it, and
 * otherwise f32. */
fxq_node *draw_uniform(draw d, const fxq_tensor *type);
fxq_node *draw_normal(draw d, const fxq_tensor *type);
/* Bools with the shape of `type`, to which the probabilities broadcast. */
fxq_node *draw_bernoulli(draw d, const fxq_tensor *type, fxq_node *probabilities);
/* `count` s64 positions along the last axis, with replacement. The weights need not sum to 1. */
fxq_node *draw_classes(draw d, fxq_node *weights, fxq_dim count);

#endif
