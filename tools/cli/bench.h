/* What the parts of `fxq bench` share. */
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

/* Times each step over some calls, for --profile and --trace. */
void profile_steps(job *j, const fxq_program *program, timed_state *t, const fxq_tensor *inputs,
                   int calls);

#endif
