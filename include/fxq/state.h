/* State that stays in a session between calls: a decoder's cache, or a stream's recurrent values.
 * See docs/language-models.md.
 *
 * A *state* pairs an output with an input. It is a *cache* if the output is longer than the input
 * along a free axis. A *blank* tensor is `(fxq_tensor){0}`. */
#ifndef FXQ_STATE_H
#define FXQ_STATE_H

#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

typedef struct fxq_state_options {
    size_t size;
    /* Each is "OUTPUT=INPUT", where `*` matches the same text on both sides. With none, the pair is
     * "present.*=past_key_values.*". */
    const char *const *pairs;
    int64_t pair_count;
    /* A call that would make a cache longer fails, and room for this many rows is reserved in the
     * first call. Default: no limit, and caches grow as needed. */
    int64_t cache_limit;
} fxq_state_options;

/* Makes the session keep state. Call it once, before the first run.
 *
 * fxq_run() then takes a blank for each state's input, and for each mask or position that it is to
 * fill in. Blanks at the end may be left off. A state's output has a type but no data. A cache
 * starts empty, and other state as zeros, which for codes is their zero point. Any call that fails
 * leaves the state as it was. */
FXQ_API fxq_status fxq_keep_state(fxq_session *session, const fxq_state_options *options);

enum { FXQ_INPUT_GIVEN = -1, FXQ_INPUT_FILLED = -2 };

/* Where a session with these options gets each of the graph's inputs: the index of an output;
 * FXQ_INPUT_GIVEN, from the caller; or FXQ_INPUT_FILLED, from the caller unless it is blank. */
FXQ_API fxq_status fxq_state_sources(const fxq_graph *graph, const fxq_state_options *options,
                                     int *sources);

/* Of the longest cache. */
FXQ_API int64_t fxq_state_length(const fxq_session *session);
/* Cuts each cache back to its first `length` rows. A length of 0 resets all the state; any other is
 * refused if the model has state that cannot be taken back, such as a recurrent layer's. */
FXQ_API fxq_status fxq_state_truncate(fxq_session *session, int64_t length);
/* The sessions must keep state of the same names and types. One that never runs serves as a saved
 * copy. `from` is only read, and may belong to a context that no other thread is using. */
FXQ_API fxq_status fxq_state_copy(fxq_session *to, const fxq_session *from);

/* A dense copy of one state, by its input's name, borrowed until the next fxq_state_get(). Before
 * the first run, its free sizes are 0. */
FXQ_API const fxq_tensor *fxq_state_get(fxq_session *session, const char *input);
/* Copies the elements. A value with none resets that state. */
FXQ_API fxq_status fxq_state_set(fxq_session *session, const char *input, const fxq_tensor *value);

/* Samples for calibrating and judging a model with state. `calls` are a stream, with blanks as for
 * fxq_run(). The result fills those in by running the graph, and a verdict on it lets the quantized
 * model carry its own state. State that the first call holds is where the stream starts. If `calls`
 * are stackable, each that adds several rows to a cache is a sequence of its own, and starts anew.
 *
 * For fxq_stream_free(). The graph and `calls` must outlive it. */
FXQ_API fxq_samples *fxq_stream_new(const fxq_graph *graph, const fxq_samples *calls,
                                    const fxq_state_options *state,
                                    const fxq_quantize_options *running);
FXQ_API void fxq_stream_free(fxq_samples *stream);

FXQ_END_DECLS
#endif
