/* How far a language model's predictions of the next token have moved. */
#ifndef FXQ_FLOW_VERDICT_TOKENS_H
#define FXQ_FLOW_VERDICT_TOKENS_H

#include "flow/verdict/padding.h"

typedef struct token_count {
    int64_t positions, equal; /* the second counts those with the same top token */
    double divergence;        /* the sum of KL(float || quantized), in nats */
} token_count;

/* Both tensors are f32 logits of one shape, with the tokens along the last axis. A position is left
 * out if it is hidden, or if the float model predicts nothing there. */
void count_tokens(token_count *total, const position_view *positions, const fxq_tensor *exact,
                  const fxq_tensor *actual);

static inline double mean_divergence(const token_count *c) {
    return c->divergence / (double)c->positions;
}

#endif
