/* The canonical form of a size formula: a sum of terms, each a coefficient times some atoms. */
#ifndef FXQ_IR_SIZES_POLYNOMIAL_H
#define FXQ_IR_SIZES_POLYNOMIAL_H

#include "ir/sizes/dim.h"

enum { MAX_TERMS = 12, MAX_FACTORS = 6 };

typedef struct term {
    int64_t coefficient;
    int degree;
    fxq_dim atoms[MAX_FACTORS]; /* ordered by text */
} term;

typedef struct polynomial {
    int count;
    term terms[MAX_TERMS]; /* highest degree first, and none with a zero coefficient */
    bool overflowed;       /* a term did not fit, so the polynomial means nothing */
} polynomial;

polynomial polynomial_of(const dim_table *t, fxq_dim d);
/* Merges the term with a like one, if there is any. */
void polynomial_add(const dim_table *t, polynomial *p, term added);
term multiply_terms(const dim_table *t, const term *a, const term *b);
/* The inverse of polynomial_of(). */
fxq_dim polynomial_dim(dim_table *t, polynomial *p);

typedef struct dim_function {
    fxq_dim_op op;
    fxq_dim a, b;
} dim_function;

/* What an atom computes. A symbol is given as its sum with 0. */
dim_function dim_function_of(const dim_table *t, fxq_dim atom);

#endif
