/* A sum whose bits do not depend on the order or the grouping of its terms.
 *
 * Each term is cut at fixed powers of two, 22 bits apart, and the pieces are added exactly. Only
 * the two highest places that any term has reached are kept. It holds 2^31 terms. */
#ifndef FXQ_QUANT_STATS_STEADY_SUM_H
#define FXQ_QUANT_STATS_STEADY_SUM_H

#include "base/arith.h"

#include <math.h>

enum { PLACE_BITS = 22 };

typedef struct steady_sum {
    double unit; /* of `high`; 0 until a term is not 0 */
    double high, low;
} steady_sum;

static inline steady_sum steady_raised(steady_sum s, double unit) {
    return s.unit >= unit ? s : (steady_sum){unit, 0, s.unit * 0x1p22 == unit ? s.high : 0};
}

static inline void steady_add(steady_sum *s, double term) {
    if (fabs(term) >= s->unit * 0x1p21 && term != 0)
        *s = steady_raised(*s, ldexp(1, (int)floor_div(ilogb(term) + 1, PLACE_BITS) * PLACE_BITS));
    double rounder = s->unit * 0x1.8p52;
    double high = term + rounder - rounder;
    s->high += high;
    s->low += term - high + rounder * 0x1p-22 - rounder * 0x1p-22;
}

static inline void steady_merge(steady_sum *into, steady_sum from) {
    *into = steady_raised(*into, from.unit);
    from = steady_raised(from, into->unit);
    into->high += from.high;
    into->low += from.low;
}

static inline double steady_value(steady_sum s) {
    return s.high + s.low;
}

#endif
