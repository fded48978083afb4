/* What attention's eval and its kernels share: the operands as numbers, and the constants of the
 * arithmetic. ops/attention_eval.c describes that arithmetic. */
#ifndef FXQ_BASE_ATTENTION_H
#define FXQ_BASE_ATTENTION_H

#include "base/arith.h"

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

/* In elements. */
typedef struct head_steps {
    int64_t sample, head, token;
} head_steps;

typedef struct attention_layout {
    int64_t samples, queries, keys;
    int64_t heads, group;     /* the keys' heads, and the queries' heads that each of them serves */
    int64_t size, value_size; /* the channels of a query or key, and of a value or result */
    head_steps query, key, value, out;
    head_steps mask; /* `token` is along the queries; 0 where the mask is broadcast */
    int64_t mask_key_step;
    int64_t window;
    float softcap;
    bool causal, nan_to_zero, masked_to_zero, mask_fills;
    bool has_halves; /* the keys and values are float16 */
    bool int8;       /* the op asks for int8 products, and these sizes allow them */
} attention_layout;

/* The operands of a whole call, or of one head of the keys of one sample. */
typedef struct attention_operands {
    const attention_layout *layout;
    const float *query;
    const void *key, *value;
    const float *mask; /* may be NULL */
    float *out;
    float scale;
} attention_operands;

static inline int64_t head_offset(head_steps steps, int64_t sample, int64_t head) {
    return sample * steps.sample + head * steps.head;
}

/* The address of an element of keys or values. */
static inline const void *element_at(const void *first, int64_t index, bool is_half) {
    return (const char *)first + index * (is_half ? 2 : 4);
}

/* `index` counts the keys' heads of all samples. */
static inline attention_operands attention_head(attention_operands all, int64_t index) {
    const attention_layout *l = all.layout;
    int64_t sample = index / l->heads;
    int64_t head = index % l->heads;
    all.query += head_offset(l->query, sample, head * l->group);
    all.key = element_at(all.key, head_offset(l->key, sample, head), l->has_halves);
    all.value = element_at(all.value, head_offset(l->value, sample, head), l->has_halves);
    all.mask = all.mask ? all.mask + head_offset(l->mask, sample, head * l->group) : NULL;
    all.out += head_offset(l->out, sample, head * l->group);
    return all;
}

/* The keys from `first` to `end - 1`. */
typedef struct key_range {
    int64_t first, end;
} key_range;

static inline key_range overlap_of(key_range a, key_range b) {
    return (key_range){max64(a.first, b.first), min64(a.end, b.end)};
}

/* The keys that `causal` and `window` leave to a query. The last query is at the last key. */
static inline key_range band_of(const attention_layout *l, int64_t query) {
    int64_t end = l->causal ? max64(l->keys - l->queries + query + 1, 0) : l->keys;
    return (key_range){l->window ? max64(end - l->window, 0) : 0, end};
}

/* A *row* is one query of one head. */
typedef struct attention_row {
    const float *query, *mask;
    float *out;
    key_range keys;
    bool is_plain; /* its mask is absent, or known to be 0 for those keys */
} attention_row;

/* `member` counts the heads of the group. */
static inline attention_row row_of_head(const attention_operands *head, int64_t query,
                                        int64_t member) {
    const attention_layout *l = head->layout;
    return (attention_row){
        head->query + query * l->query.token + member * l->query.head,
        head->mask ? head->mask + query * l->mask.token + member * l->mask.head : NULL,
        head->out + query * l->out.token + member * l->out.head, band_of(l, query), !head->mask};
}

#endif
