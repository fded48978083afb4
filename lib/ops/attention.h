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
} attention_attrs;

static inline int attention_token_axis(const attention_attrs *a) {
    return a->tokens_first ? 1 : 2;
}

static inline bool is_int8_attention(const fxq_node *n) {
    return is_call(n, &op_attention) && ((const attention_attrs *)n->attrs)->int8;
}

/* For concrete sizes. */
attention_layout attention_layout_of(const op_call *c);

/* attention_eval.c */
void eval_attention(const op_call *c);

#endif
