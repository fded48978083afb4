/* What state holds before the first call. Emitted C shares this with sessions. */
#ifndef FXQ_EXEC_STATE_START_H
#define FXQ_EXEC_STATE_START_H

#include "ir/graph.h"

#include <fxq/quantize.h>

/* The element that stands for 0 in a graph's input: the zero point, if `encoded` marks it as codes.
 * The op is told by its name, since libfxq-io cannot link to it. */
static inline int64_t zero_of_input(const fxq_node *input) {
    EACH_USE(u, input) {
        const fxq_node *n = u->user;
        fxq_qparams q = {sizeof q};
        if (n->op && strcmp(n->op->name, "encoded") == 0 && u == n->args &&
            fxq_node_qparams(n, &q) && constant_of(q.zero_point))
            return element_integer(constant_of(q.zero_point), 0);
    }
    return 0;
}

#endif
