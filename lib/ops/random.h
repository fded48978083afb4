/* Random numbers. `random` is a pure function of its keys, so passes need no rule for it. All that
 * changes between runs is `run_key`, whose value a session supplies as it does an input's. */
#ifndef FXQ_OPS_RANDOM_H
#define FXQ_OPS_RANDOM_H

#include "ir/graph.h"

/* The elements of `run_key`. */
typedef struct run_key {
    uint64_t seed, run;
} run_key;

extern const fxq_op op_run_key, op_random;

/* Whether two runs on the same inputs may differ. */
bool draws_noise(const fxq_graph *g);

#endif
