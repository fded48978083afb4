/* The attention op, as its eval and its kernel see it. */
#ifndef FXQ_OPS_ATTENTION_H
#define FXQ_OPS_ATTENTION_H

#include "base/attention.h"
#include "ir/graph.h"
#include "ops/ops.h"

enum { ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_SCALE, ATTENTION_MASK };

typedef struct attention_attrs {
    int tokens_first;   /* [batch, tokens, heads, size] rather than [batch, heads, tokens, size] */
    int nan_to_zero;    /* weights that are NaN, for whatever reason, become zeros */
    int masked_to_zero; /* so do those of a query whose scores are all minus infinity */
    int mask_fills;     /* a mask value up to HIGHEST_FILL replaces its score, even a NaN */
    int int8;           /* the products are in int8 wherever that is accurate */
    int causal;         /* a query sees no key after its own; the last query's own is the last */
    int64_t window;     /* with `causal`: the most keys that a query sees, or 0 for all */
    int64_t group;      /* how many heads of the query each head of the keys serves */
    float softcap;      /* if not 0, scores are softcap * tanh(score / softcap) before the mask */
} attention_attrs;

static inline int attention_token_axis(const attention_attrs *a) {
    return a->tokens_first ? 1 : 2;
}

static inline bool is_int8_attention(const fxq_node *n) {
    return is_call(n, &op_attention) && ((const attention_attrs *)n->attrs)->int8;
}

/* For concrete sizes. `stored` has the arguments as they lie in memory, perhaps with spare room. */
attention_layout attention_layout_of(const op_call *c, const fxq_tensor *const *stored);

/* attention_eval.c */
void eval_attention(const op_call *c);

#endif
