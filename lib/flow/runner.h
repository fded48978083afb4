/* Running graphs and comparing their results, for the files that measure harm. Of the options they
 * take the instruction set and the threads. */
#ifndef FXQ_FLOW_RUNNER_H
#define FXQ_FLOW_RUNNER_H

#include "flow/measure/compare.h"
#include "flow/samples.h"
#include "ir/graph.h"

#include <fxq/harm.h>

typedef struct runner {
    fxq_program *program;
    fxq_session *session;
    int input_count, output_count;
} runner;

/* Takes over the graph, which may be NULL after an error. `watch` gives the session's callback, and
 * may be NULL. Always follow with runner_close(). */
runner runner_open(fxq_graph *g, const fxq_quantize_options *o, const fxq_session_options *watch);
void runner_close(runner *r);

/* Models that are compared draw the same noise if they get the same seed. */
static inline const fxq_tensor *runner_run_seeded(const runner *r, const fxq_tensor *inputs,
                                                  uint64_t seed) {
    fxq_session_seed(r->session, seed, 0);
    return inputs ? fxq_run(r->session, inputs, r->input_count) : NULL;
}

static inline const fxq_tensor *runner_run(const runner *r, const fxq_tensor *inputs) {
    return runner_run_seeded(r, inputs, 0);
}

/* In the arena; NULL after an error. */
fxq_tensor *copy_tensors(arena *a, const fxq_tensor *tensors, int count);

/* Adds to one total for each tensor. */
void add_energies(energy *totals, const fxq_tensor *exact, const fxq_tensor *actual, int count);
/* NaN if any is. */
double worst_decibels(const energy *totals, int count);

static inline bool is_worse(double a_db, double b_db) {
    return a_db < b_db || (a_db != a_db && b_db == b_db);
}

#endif
