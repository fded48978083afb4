/* The vocabulary in which importers make nodes, through the public API alone. After an error every
 * helper gives NULL or zero, so an operator needs few checks. */
#ifndef FXQ_IO_BUILD_H
#define FXQ_IO_BUILD_H

#include "base/tensor.h"

#include <fxq/rewrite.h>

typedef struct sizes {
    int count;
    fxq_dim at[2 * FXQ_MAX_RANK];
} sizes;

static inline const char *or_empty(const char *string) {
    return string ? string : "";
}

/* An f32 scalar's type for NULL and for a tuple. */
const fxq_tensor *type_at(const fxq_node *value);

fxq_literal int_literal(const char *name, fxq_dim value);
fxq_literal list_literal(const char *name, const fxq_dim *values, int count);
fxq_literal float_literal(const char *name, double value);
fxq_literal word_literal(const char *name, const char *word);

/* Folds small results at once, so that shapes are known when they are needed. */
fxq_node *build_call(fxq_graph *g, const char *op, fxq_node *const *args, int count,
                     const fxq_literal *literals, int literal_count);
fxq_node *build_scalar(fxq_graph *g, fxq_dtype dtype, double value);
fxq_node *build_cast(fxq_graph *g, fxq_node *x, fxq_dtype dtype);
fxq_node *build_reshape(fxq_graph *g, fxq_node *x, const fxq_dim *shape, int rank);
/* Removes the axes whose bits are set. */
fxq_node *build_squeeze(fxq_graph *g, fxq_node *x, unsigned axes);
/* Merges the axes from `axis` on into one. */
fxq_node *build_merge_from(fxq_graph *g, fxq_node *x, int axis);
fxq_dim build_product(fxq_graph *g, const fxq_dim *dims, int count);
/* Checks it against the rank and makes it non-negative. */
int build_axis(fxq_graph *g, fxq_dim axis, int rank);
/* Applies the rules where their types fit. They need no `size` or `name`. */
void build_rewrite(fxq_graph *g, const char *name, const fxq_rule_def *table, size_t count);

#define ARRAY_OF(type, ...) (type[]){__VA_ARGS__}, (int)COUNT_OF(((type[]){__VA_ARGS__}))
#define ARGS(...) ARRAY_OF(fxq_node *const, __VA_ARGS__)
#define WITH(...) ARRAY_OF(const fxq_literal, __VA_ARGS__)

/* Shorthands for an importer's state: any struct with members `ctx` and `graph`. */

#define INVALID(im, ...) (error_set((im)->ctx, FXQ_ERROR_INVALID, __VA_ARGS__), NULL)
#define UNSUPPORTED(im, ...) (error_set((im)->ctx, FXQ_ERROR_UNSUPPORTED, __VA_ARGS__), NULL)
#define DIM(im, op, a, b) fxq_dim_apply((im)->graph, FXQ_DIM_##op, (a), (b))
#define EMIT(im, op, ...) build_call((im)->graph, (op), ARGS(__VA_ARGS__), NULL, 0)
#define emit(im, ...) build_call((im)->graph, __VA_ARGS__)
#define emit_scalar(im, ...) build_scalar((im)->graph, __VA_ARGS__)
#define emit_cast(im, ...) build_cast((im)->graph, __VA_ARGS__)
#define emit_reshape(im, ...) build_reshape((im)->graph, __VA_ARGS__)
#define emit_squeeze(im, ...) build_squeeze((im)->graph, __VA_ARGS__)
#define emit_merge_from(im, ...) build_merge_from((im)->graph, __VA_ARGS__)
#define product_of(im, ...) build_product((im)->graph, __VA_ARGS__)
#define axis_of(im, ...) build_axis((im)->graph, __VA_ARGS__)

#endif
