/* Symbolic dimensions.
 *
 * A dimension is a constant, or the number of an interned expression. Expressions are polynomials
 * in canonical form over atoms: symbols, floor divisions, minima, maxima, broadcasts, and sums and
 * products too long to multiply out. Arithmetic on constants never touches the table, so one
 * inference serves symbolic and concrete sizes. */
#ifndef FXQ_IR_DIM_H
#define FXQ_IR_DIM_H

#include "base/map.h"
#include "base/text.h"

#include <fxq/graph.h>

/* Expression numbers start here, far from the sizes and slice bounds that models use. */
#define DIM_FIRST_EXPRESSION (INT64_MIN / 4 * 3)

/* Of functions within one another. The text form must be able to hold any expression. */
enum { DIM_MOST_NESTING = 200 };

typedef struct dim_expression dim_expression;

/* Start one as `dim_table t = {.arena = a}`. Errors go to the arena's context and give 0. */
typedef struct dim_table {
    arena *arena;
    VEC(dim_expression *) expressions;
    map by_text;
    size_t bytes;
} dim_table;

static inline bool dim_is_constant(fxq_dim d) {
    return (uint64_t)d - (uint64_t)DIM_FIRST_EXPRESSION > UINT32_MAX;
}

static inline size_t dim_index(fxq_dim d) {
    return (size_t)(d - DIM_FIRST_EXPRESSION);
}

/* `values` has one slot for each expression. */
static inline int64_t dim_value(fxq_dim d, const int64_t *values) {
    return dim_is_constant(d) ? d : values[dim_index(d)];
}

/* False only when the two are known to differ. */
static inline bool dims_may_equal(fxq_dim a, fxq_dim b) {
    return a == b || !dim_is_constant(a) || !dim_is_constant(b);
}

fxq_dim dim_symbol(dim_table *t, const char *name);
bool dim_is_symbol(const dim_table *t, fxq_dim d);
fxq_dim dim_apply(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b);

/* For values that come from a caller. */
fxq_dim dim_apply_checked(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b);

static inline fxq_dim dim_add(dim_table *t, fxq_dim a, fxq_dim b) {
    return dim_apply(t, FXQ_DIM_ADD, a, b);
}

static inline fxq_dim dim_sub(dim_table *t, fxq_dim a, fxq_dim b) {
    return dim_apply(t, FXQ_DIM_SUB, a, b);
}

static inline fxq_dim dim_mul(dim_table *t, fxq_dim a, fxq_dim b) {
    return dim_apply(t, FXQ_DIM_MUL, a, b);
}

static inline fxq_dim dim_div(dim_table *t, fxq_dim a, fxq_dim b) {
    return dim_apply(t, FXQ_DIM_FLOOR_DIV, a, b);
}

/* Sets an error unless `d` is a constant or belongs to the table. */
bool dim_check(const dim_table *t, fxq_dim d);

/* True only when it is certain. */
bool dim_is_nonnegative(const dim_table *t, fxq_dim d);
/* Also true for the size of an axis in the graph, which no successful run makes negative. This has
 * no bearing on how expressions are simplified, so that their text does not depend on the graph. */
bool dim_is_size(const dim_table *t, fxq_dim d);
void dim_note_extent(dim_table *t, fxq_dim d);
void dim_print(text *out, const dim_table *t, fxq_dim d);

/* The function's name in text, where the op is an atom. */
extern const char *const dim_function_names[FXQ_DIM_BROADCAST + 1];

/* Into an empty table; expressions keep their numbers. */
bool dim_table_copy(dim_table *to, const dim_table *from);

/* Marks the expression and all that it is made of. */
void dim_mark(const dim_table *t, fxq_dim d, bool *marks);
/* The expression with its operands replaced. */
fxq_dim dim_substitute(dim_table *t, fxq_dim d, const fxq_dim *replacements);

/* `values` has one slot for each expression, which holds DIM_UNSET or the size that an input gives
 * it. This fills in those that follow from the others, and is false if two disagree. One stays
 * unset after overflow, division by zero, or for want of a symbol. */
#define DIM_UNSET DIM_FIRST_EXPRESSION
bool dim_evaluate_all(const dim_table *t, int64_t *values);

#endif
