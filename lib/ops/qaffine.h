/* qaffine(factors, shifts, parts...) is qadd(mul(concat(parts), factors), shifts) along the last
 * axis. That is what a batch norm becomes where it follows a concat or a sum and comes before a
 * layer, as in DenseNet and pre-activation ResNets. */
#ifndef FXQ_OPS_QAFFINE_H
#define FXQ_OPS_QAFFINE_H

#include "ops/lowered.h"

enum { QAFFINE_FACTORS, QAFFINE_SHIFTS, QAFFINE_FIRST_PART };

/* The result's parameters are literals, since a variadic op has arguments of one type only. */
typedef struct qaffine_attrs {
    float scale;
    int64_t zero_point, qmin, qmax;
} qaffine_attrs;

/* Whether the op takes them. */
bool qaffine_attrs_are_sound(const qaffine_attrs *a);

#endif
