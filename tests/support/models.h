/* Graphs that several suites use. */
#ifndef FXQ_TESTS_MODELS_H
#define FXQ_TESTS_MODELS_H

#include "support/support.h"

/* Parses the text, and gives every `range(low, high)` constant random elements in that range. */
fxq_graph *with_random_weights(const char *source);

/* Takes "image", f32[batch, 3, height, width]; gives "logits", f32[batch, 5]. */
fxq_graph *small_cnn(void);
/* One transformer layer. Takes "x", f32[batch, tokens, 16], and "mask", f32[batch, 1, 1, tokens].
 */
fxq_graph *small_encoder(void);

/* Random calls of the graph. */
fxq_samples random_samples(const fxq_graph *g, int count);

/* The SQNR of a graph with one output. */
double agreement_db(const fxq_graph *exact, const fxq_graph *quantized, const fxq_samples *samples);

/* Quantize options with those settings. */
#define OPTIONS(...)                                                          \
    &(fxq_quantize_options) {                                                 \
        sizeof(fxq_quantize_options), (const fxq_setting[]){__VA_ARGS__},     \
            (int)COUNT_OF(((const fxq_setting[]){__VA_ARGS__})), .threads = 1 \
    }

#endif
