/* The order in which reductions, softmax, norms and pools add up floats. Their evals use this
 * accumulator, and their kernels give the same bits at any vector width.
 *
 * The terms are cut into pieces of SUM_PIECE. Term k of a piece goes to partial sum k %
 * PARTIAL_SUMS. The second half of the partial sums is then added to the first, and so on until one
 * is left. A float sum of very many like terms drifts, so the pieces' sums are added in double, in
 * order. */
#ifndef FXQ_BASE_SUMS_H
#define FXQ_BASE_SUMS_H

#include <math.h>
#include <stdint.h>

enum { PARTIAL_SUMS = 16, SUM_PIECE = 1024 };

/* A norm measures a row longer than a piece from the mean of this many first elements, so that a
 * flat image gives exactly zeros. */
enum { FIRST_GUESS_TERMS = 256 };

/* Starts as zeros. */
typedef struct ordered_sum {
    float partials[PARTIAL_SUMS];
    int count; /* in the current piece */
    double total;
} ordered_sum;

static inline void sum_end_piece(ordered_sum *s) {
    for (int half = PARTIAL_SUMS / 2; half > 0; half /= 2) {
        for (int i = 0; i < half && i + half < s->count; i++) {
            s->partials[i] += s->partials[i + half];
            s->partials[i + half] = 0;
        }
    }
    s->total += s->partials[0];
    s->partials[0] = 0;
    s->count = 0;
}

static inline float *sum_next_partial(ordered_sum *s) {
    if (s->count == SUM_PIECE)
        sum_end_piece(s);
    return &s->partials[s->count++ % PARTIAL_SUMS];
}

static inline void sum_add(ordered_sum *s, float term) {
    *sum_next_partial(s) += term;
}

static inline void sum_add_square(ordered_sum *s, float root) {
    float *partial = sum_next_partial(s);
    *partial = fmaf(root, root, *partial);
}

static inline float sum_result(ordered_sum *s) {
    sum_end_piece(s);
    return (float)s->total;
}

/* IEEE 754's maximum, whose result does not depend on the order: NaN wins, and 0 is above -0. */
static inline double larger_real(double a, double b) {
    return isnan(a) || a > b || (a == b && signbit(b)) ? a : b;
}

static inline double smaller_real(double a, double b) {
    return -larger_real(-a, -b);
}

#endif
