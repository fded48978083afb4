/* A backend on the public API whose networks are fxq graphs, which it interprets. */
#ifndef FXQ_TESTS_LOWER_MOCK_BACKEND_H
#define FXQ_TESTS_LOWER_MOCK_BACKEND_H

#include <fxq/fxq.h>
#include <stdatomic.h>

typedef struct mock_log {
    atomic_int sessions, networks; /* that are open */
    atomic_int builds, runs;
    const char *failing; /* the callback that is to fail */
} mock_log;

/* Registers "mock", with no converters. */
void register_mock(fxq_context *context, mock_log *log, int min_region_size);
void register_mock_with_passes(fxq_context *context, mock_log *log, int min_region_size,
                               const char *passes);
/* With the form, flags and passes of `asked`. */
void register_mock_like(fxq_context *context, mock_log *log, fxq_backend_def asked);
/* Copies the layer's nodes into the network. */
const char *mock_convert(const fxq_layer *layer);

#endif
