/* Short runs of elements of any dtype, held as doubles or as 64-bit integers. Converting a run at a
 * time keeps the test of the dtype out of an op's inner loop. Each function does what
 * element_real() and its siblings do. */
#ifndef FXQ_OPS_RUNS_H
#define FXQ_OPS_RUNS_H

#include "base/tensor.h"

enum { RUN_LENGTH = 256 };

void load_reals(const fxq_tensor *t, int64_t first, int64_t step, int count, double *values);
void load_integers(const fxq_tensor *t, int64_t first, int64_t step, int count, int64_t *values);
void store_reals(const fxq_tensor *t, int64_t first, int count, const double *values);
void store_integers(const fxq_tensor *t, int64_t first, int count, const int64_t *values);

/* The length of the run that starts at `done`. */
static inline int run_length(int64_t done, int64_t total) {
    return total - done < RUN_LENGTH ? (int)(total - done) : RUN_LENGTH;
}

#endif
