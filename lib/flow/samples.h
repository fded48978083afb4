/* Reading a caller's samples. */
#ifndef FXQ_FLOW_SAMPLES_H
#define FXQ_FLOW_SAMPLES_H

#include "ir/graph.h"

#include <fxq/quantize.h>

/* Gives samples that are checked as they are read, and that last as long as the arena. An infinity
 * that the graph is not built to take becomes NaN. Statistics and comparisons leave NaN out all the
 * way, whereas a clamp would turn the infinity into a finite extreme. */
bool samples_open(arena *a, const fxq_graph *g, const fxq_samples *given, fxq_samples *own);
/* The caller's samples behind those that samples_open() gave. */
const fxq_samples *samples_source(const fxq_samples *own);

/* A shard's digest is the sum of these. `inputs` may be NULL after an error. */
uint64_t sample_digest(const fxq_tensor *inputs, int count);
/* For the noise that the graph draws on that sample. It comes from the sample's values, so that
 * order and shards change nothing. */
uint64_t sample_seed(const fxq_graph *g, const fxq_tensor *inputs);

static inline const fxq_tensor *samples_read(fxq_context *ctx, const fxq_samples *s,
                                             int64_t index) {
    const fxq_tensor *inputs = s->read(s->user, index);
    if (!inputs && !failed(ctx)) {
        error_set(ctx, FXQ_ERROR_IO, "sample %lld could not be read", (long long)index);
        error_set_cause(ctx, FXQ_CAUSE_SAMPLE, index);
    }
    return inputs;
}

/* Records that the error, if there is one, arose while the model ran on that sample. */
static inline void blame_sample(fxq_context *ctx, int64_t index) {
    error_prefix(ctx, "sample %lld", (long long)index);
    error_set_cause(ctx, FXQ_CAUSE_SAMPLE, index);
}

#endif
