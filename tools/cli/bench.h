/* What the parts of `fxq bench` share. */
#ifndef FXQ_CLI_BENCH_H
#define FXQ_CLI_BENCH_H

#include "cli.h"

/* Sorts the times. */
double median(double *times, int count);

/* Times each step over some calls, for --profile and --trace. */
void profile_steps(job *j, const fxq_program *program, const fxq_tensor *inputs, int calls);

#endif
