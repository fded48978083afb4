/* What the parts of `fxq bench` share, with each other and with `fxq plan`. */
#ifndef FXQ_CLI_BENCH_H
#define FXQ_CLI_BENCH_H

#include "state.h"

/* Sorts the times. */
double median(double *times, int count);

/* Gives the input made-up elements. */
void generate(job *j, fxq_tensor *input);

typedef struct timed_state {
    const int *sources; /* NULL without state */
    /* For --cached and --prompt. */
    int cached, tokens;
    bool rewinds;
    const fxq_tensor *read, *one_token;
} timed_state;

/* The call to time for --cached and --prompt. `read` is the first of --input, or NULL. */
const fxq_tensor *token_call(job *j, timed_state *t, const fxq_tensor *read);
/* Gives the cache the length at which the next call is to be timed. */
void prepare_call(job *j, timed_state *t, fxq_session *session);

/* Loads the model, and reports and gives the inputs of its first call. They are made up unless
 * there is --input. */
const fxq_tensor *first_call(job *j, timed_state *t);
/* What to blame if that call fails. */
const char *inputs_source(job *j);
/* For calls whose results nobody reads. It keeps state if the options say so. */
fxq_session *lenient_session(job *j, const fxq_program *program);
void report_kernels(job *j, const fxq_program *program, const fxq_session *session);

/* Times each step over some calls, for --profile and --trace. */
void profile_steps(job *j, const fxq_program *program, timed_state *t, const fxq_tensor *inputs,
                   int calls);

#endif
