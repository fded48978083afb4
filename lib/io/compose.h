/* Operators that are spelled in several ops, and the pieces that they share. Nothing here knows
 * a file format, and errors pass through as in io/build.h. */
#ifndef FXQ_IO_COMPOSE_H
#define FXQ_IO_COMPOSE_H

#include "io/build.h"

/* op(x, number), with the number in the dtype of x. */
fxq_node *compose_with(fxq_graph *g, const char *op, fxq_node *x, double number);
/* where(condition, number, x) */
fxq_node *compose_fill(fxq_graph *g, fxq_node *condition, double number, fxq_node *x);
/* A size as a scalar. */
fxq_node *compose_size(fxq_graph *g, fxq_dim size, fxq_dtype dtype);
/* Sizes as an s64 vector. */
fxq_node *compose_sizes(fxq_graph *g, const fxq_dim *values, int count);
/* 0, 1, 2 and so on, followed by that many axes of size 1. */
fxq_node *compose_iota(fxq_graph *g, fxq_dim count, int trailing);
/* Where windows that move by `stride` have their taps: [taps, 1 x gap, windows, 1 x trailing]. */
fxq_node *compose_taps(fxq_graph *g, fxq_dim taps, fxq_dim dilation, int gap, fxq_dim windows,
                       fxq_dim stride, int trailing);
fxq_node *compose_item(fxq_graph *g, fxq_node *tuple, int index);

fxq_node *compose_slice(fxq_graph *g, fxq_node *x, int axis, fxq_dim start, fxq_dim count,
                        fxq_dim step);
/* One index of an axis, which is dropped. */
fxq_node *compose_select(fxq_graph *g, fxq_node *x, int axis, fxq_dim index);
fxq_node *compose_pad(fxq_graph *g, fxq_node *x, int axis, fxq_dim before, fxq_dim after,
                      const char *mode, double value);
/* Either may be NULL, for nothing. */
fxq_node *compose_join(fxq_graph *g, fxq_node *a, fxq_node *b, int axis);
fxq_node *compose_unsqueeze(fxq_graph *g, fxq_node *x, int axis);
/* Gives a vector `trailing` more axes of size 1. */
fxq_node *compose_column(fxq_graph *g, fxq_node *vector, int trailing);
fxq_node *compose_expand(fxq_graph *g, fxq_node *x, const fxq_dim *shape, int rank);
fxq_node *compose_transpose(fxq_graph *g, fxq_node *x, const fxq_dim *perm, int rank);
fxq_node *compose_swap(fxq_graph *g, fxq_node *x, int a, int b);
/* Repeats each element along the axis, or else the whole axis. */
fxq_node *compose_repeat(fxq_graph *g, fxq_node *x, int axis, fxq_dim times, bool each);
/* Over the axes whose bits are set, which stay with size 1. */
fxq_node *compose_reduce(fxq_graph *g, const char *op, fxq_node *x, unsigned axes);

/* The value of an integer or bool scalar, as a size that is read from it at run time. */
fxq_dim compose_read_size(fxq_graph *g, fxq_node *scalar, bool may_be_negative);
/* The positions of the elements that are not zero, as [rank, count]. */
fxq_node *compose_nonzero(fxq_graph *g, fxq_node *x);

/* The last axis holds a real number, or the two parts of a complex one. */
fxq_node *compose_dft(fxq_graph *g, fxq_node *x, int axis, fxq_dim length, bool inverse,
                      bool onesided);
/* Turns the axis into two: frames that start `hop` apart, and the `length` elements of each. */
fxq_node *compose_frames(fxq_graph *g, fxq_node *x, int axis, fxq_dim length, fxq_dim hop);
/* The sum of weights[k] * cos(k * angle) in f64, where the angle turns once in `period` elements.
 */
fxq_node *compose_cosine_window(fxq_graph *g, fxq_dim size, fxq_dim period,
                                const double weights[3]);

/* Also for integers. */
fxq_node *compose_matmul(fxq_graph *g, fxq_node *a, fxq_node *b);
/* einsum.c */
fxq_node *compose_einsum(fxq_graph *g, const char *equation, fxq_node *const *operands, int count);

#define LIST(...) ARRAY_OF(const fxq_dim, __VA_ARGS__)
#define COMPOSE(im, what, ...) compose_##what((im)->graph, __VA_ARGS__)

#endif
