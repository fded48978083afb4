/* Running a quantized model along a stream of samples, with the state that it makes itself. */
#ifndef FXQ_FLOW_STREAM_H
#define FXQ_FLOW_STREAM_H

#include "flow/runner.h"

/* By input: the output that gives its next value, or a negative number. NULL unless the samples are
 * a stream. */
const int *stream_sources(const fxq_samples *samples);

typedef struct follower {
    const fxq_samples *samples;
    const runner *runner;
    const int *sources; /* by input; NULL unless the samples are a stream */
    fxq_tensor *inputs;
    const fxq_tensor *outputs; /* of the call before `next`; may be NULL */
    int64_t next;
} follower;

/* `samples` come from samples_open(). */
follower follower_of(arena *a, const fxq_samples *samples, const runner *r);
/* Runs the calls that lead up to that one. It reads samples, so read that call's afterwards. */
void follow_up_to(follower *f, int64_t index);
/* Runs the call. For samples that are no stream, this is runner_run(). */
const fxq_tensor *follow(follower *f, int64_t index, const fxq_tensor *inputs);

#endif
