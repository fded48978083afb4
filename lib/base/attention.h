/* What attention's eval and its kernels share: the operands as numbers, and the constants of the
 * arithmetic. ops/attention_eval.c describes that arithmetic. */
#ifndef FXQ_BASE_ATTENTION_H
#define FXQ_BASE_ATTENTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Added to any ordinary score, a mask value this low stays as it is. */
#define HIGHEST_FILL (-1e30F)

/* Keys are summed by blocks, the blocks by spans, and then the spans, so that no sum is long. */
enum { KEY_BLOCK = 64, KEY_SPAN = 64 * KEY_BLOCK };

/* Fewer queries do not repay quantizing the keys and values. A longer query's sum of products of
 * codes may not be exact as a float. */
enum { LEAST_INT8_QUERIES = 17, MOST_INT8_SIZE = 1024 };

/* In floats. */
typedef struct head_steps {
    int64_t sample, head, token;
} head_steps;

typedef struct attention_layout {
    int64_t samples, heads, queries, keys;
    int64_t size, value_size; /* the channels of a query or key, and of a value or result */
    head_steps query, key, value, out;
    head_steps mask; /* `token` is along the queries; 0 where the mask is broadcast */
    int64_t mask_key_step;
    bool nan_to_zero, masked_to_zero, mask_fills;
    bool int8; /* the op asks for int8 products, and these sizes allow them */
} attention_layout;

/* The operands of a whole call, or of one head of one sample. */
typedef struct attention_operands {
    const attention_layout *layout;
    const float *query, *key, *value, *mask; /* the mask may be NULL */
    float *out;
    float scale;
} attention_operands;

static inline int64_t head_offset(head_steps steps, int64_t sample, int64_t head) {
    return sample * steps.sample + head * steps.head;
}

/* `index` counts the heads of all samples. */
static inline attention_operands attention_head(attention_operands all, int64_t index) {
    const attention_layout *l = all.layout;
    int64_t sample = index / l->heads;
    int64_t head = index % l->heads;
    all.query += head_offset(l->query, sample, head);
    all.key += head_offset(l->key, sample, head);
    all.value += head_offset(l->value, sample, head);
    all.mask = all.mask ? all.mask + head_offset(l->mask, sample, head) : NULL;
    all.out += head_offset(l->out, sample, head);
    return all;
}

#endif
