/* Symbolic dimensions.
 *
 * A dimension is a constant, or the handle of an interned expression. Expressions are polynomials
 * in canonical form over atoms: symbols, floor divisions, minima, maxima, broadcasts, and sums and
 * products too long to multiply out. Arithmetic on constants never touches the table, so one
 * inference serves symbolic and concrete sizes.
 *
 * A handle is DIM_FIRST_HANDLE, plus a hash of the expression's text in the middle bits, plus its
 * index in the table in the low bits. The hash lets dim_check() refuse a handle that C arithmetic
 * has changed, or that comes from another graph, which would otherwise name some other expression.
 */
#ifndef FXQ_IR_SIZES_DIM_H
#define FXQ_IR_SIZES_DIM_H

#include "base/map.h"
#include "base/text/text.h"

#include <fxq/graph.h>

/* Handles start here, far from the sizes and slice bounds that models use. */
#define DIM_FIRST_HANDLE (INT64_MIN / 4 * 3)
enum { DIM_INDEX_BITS = 22, DIM_HASH_BITS = 30 };

/* How deep functions such as min() may nest. The text form must be able to hold any expression. */
enum { DIM_MOST_NESTING = 200 };

typedef struct dim_expression dim_expression;

/* Start one as `dim_table t = {.arena = a}`. Errors go to the arena's context and give 0. */
typedef struct dim_table {
    arena *arena;
    VEC(dim_expression *) expressions;
    map by_text;
    size_t bytes;
    /* The graph comes from a file with a node that the proofs of dim_compare.c refuse. Earlier
     * releases could write such a file, so its faults are left for binding to find. */
    bool skips_proofs;
} dim_table;

static inline bool dim_is_constant(fxq_dim d) {
    return ((uint64_t)d - (uint64_t)DIM_FIRST_HANDLE) >> (DIM_INDEX_BITS + DIM_HASH_BITS) != 0;
}

static inline size_t dim_index(fxq_dim d) {
    return (size_t)((uint64_t)d & ((1U << DIM_INDEX_BITS) - 1));
}

/* The handle of the table's expression with that index. */
fxq_dim dim_at(const dim_table *t, size_t index);

/* `values` has one slot for each expression. */
static inline int64_t dim_value(fxq_dim d, const int64_t *values) {
    return dim_is_constant(d) ? d : values[dim_index(d)];
}

/* True only if the sizes are certain to differ, or to be equal only where both are zero, as 3*n and
 * 4*n are. A constant 0 does not conflict with n, since it asks for an empty tensor on purpose. */
bool dim_formulas_conflict(const dim_table *t, fxq_dim a, fxq_dim b);

/* What inference asks of two sizes that must be the same when the node runs. */
static inline bool dims_may_equal(const dim_table *t, fxq_dim a, fxq_dim b) {
    return a == b ||
           (!(dim_is_constant(a) && dim_is_constant(b)) && !dim_formulas_conflict(t, a, b));
}

typedef struct dim_multiple {
    fxq_dim size;
    int64_t times;
} dim_multiple;

/* True only if the sum of up to 8 multiples is certain to be negative. */
bool dim_sum_is_negative(const dim_table *t, const dim_multiple *parts, int count);

/* True only if it is certain that a < b. */
static inline bool dim_is_less(const dim_table *t, fxq_dim a, fxq_dim b) {
    return dim_is_constant(a) && dim_is_constant(b)
               ? a < b
               : dim_sum_is_negative(t, (const dim_multiple[]){{a, 1}, {b, -1}}, 2);
}

fxq_dim dim_symbol(dim_table *t, const char *name);
bool dim_is_symbol(const dim_table *t, fxq_dim d);
fxq_dim dim_apply(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b);

/* The same for operands that come from a caller, which are checked first. */
fxq_dim dim_apply_checked(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b);

/* dim_apply() for FXQ_DIM_MIN and FXQ_DIM_MAX, with stronger rules. Inference must not use it. */
fxq_dim dim_clamp(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b);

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

/* Sets an error unless `d` is a constant or one of the table's handles. */
bool dim_check(const dim_table *t, fxq_dim d);
/* For a caller's sizes that have been refused. Multiplying or dividing a handle in C gives a
 * constant far beyond any tensor's size; if there is one, the error gains that likely cause. */
void dim_explain_huge(fxq_context *ctx, const fxq_dim *sizes, int count);

/* True only if it is certain that d >= 0. */
bool dim_is_nonnegative(const dim_table *t, fxq_dim d);
/* The same with a slower and stronger proof, which the normal form does not depend on. */
bool dim_never_negative(const dim_table *t, fxq_dim d);
/* Also true for the size of an axis in the graph, which no successful run makes negative. This has
 * no bearing on how expressions are simplified, so that their text does not depend on the graph. */
bool dim_is_size(const dim_table *t, fxq_dim d);
void dim_note_extent(dim_table *t, fxq_dim d);
void dim_print(text *out, const dim_table *t, fxq_dim d);

/* The function's name in text, where the op is an atom. */
extern const char *const dim_function_names[FXQ_DIM_BROADCAST + 1];

/* Into an empty table; expressions keep their handles. */
bool dim_table_copy(dim_table *to, const dim_table *from);

/* Marks the expression and all that it is made of. */
void dim_mark(const dim_table *t, fxq_dim d, bool *marks);
/* The expression with its operands replaced. */
fxq_dim dim_substitute(dim_table *t, fxq_dim d, const fxq_dim *replacements);

/* `values` has one slot for each expression, which holds DIM_UNSET or the size that an input gives
 * it. This fills in those that follow from the others, and is false if two disagree. One stays
 * unset after overflow, division by zero, or for want of a symbol. */
#define DIM_UNSET DIM_FIRST_HANDLE /* which is no handle, since a hash is never 0 */
bool dim_evaluate_all(const dim_table *t, int64_t *values);

#endif
