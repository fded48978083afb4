/* Scaled dot-product attention. */
#include "ops/ops.h"

#include <math.h>

static double dot(const float *a, const float *b, int64_t b_stride, int64_t length) {
    double sum = 0;
    for (int64_t k = 0; k < length; k++)
        sum += (double)a[k] * b[k * b_stride];
    return sum;
}

static int token_axis(const op_call *c) {
    return ((const attention_attrs *)c->attrs)->tokens_first ? 1 : 2;
}

static bool infer_attention(const op_call *c) {
    const fxq_tensor *q = c->in[ATTENTION_QUERY];
    const fxq_tensor *k = c->in[ATTENTION_KEY];
    const fxq_tensor *v = c->in[ATTENTION_VALUE];
    int tokens = token_axis(c);
    bool fit = q->rank == 4 && k->rank == 4 && v->rank == 4 &&
               dims_may_equal(c->dims, q->shape[3], k->shape[3]);
    for (int axis = 0; fit && axis < 3; axis++)
        fit = dims_may_equal(c->dims, k->shape[axis], v->shape[axis]) &&
              (axis == tokens || dims_may_equal(c->dims, q->shape[axis], k->shape[axis]));
    if (!fit)
        return REFUSE(c, "`query`, `key` and `value` must have 4 axes with matching sizes");
    for (int axis = 0; axis < c->in[ATTENTION_SCALE]->rank; axis++)
        if (c->in[ATTENTION_SCALE]->shape[axis] != 1)
            return REFUSE(c, "`scale` must have one element");

    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    fxq_dim scores[] = {q->shape[0], q->shape[3 - tokens], q->shape[tokens], k->shape[tokens]};
    for (int axis = 0; mask && axis < mask->rank; axis++)
        if (mask->rank > 4 ||
            (!dims_may_equal(c->dims, mask->shape[axis], 1) &&
             !dims_may_equal(c->dims, mask->shape[axis], scores[axis + 4 - mask->rank])))
            return REFUSE(c, "`mask` must broadcast to [batch, heads, queries, keys]");
    *c->out = *q;
    c->out->shape[3] = v->shape[3];
    return true;
}

head_layout head_layout_of(const op_call *c, const fxq_tensor *t) {
    int tokens = token_axis(c);
    return (head_layout){
        .heads = t->shape[3 - tokens],
        .tokens = t->shape[tokens],
        .size = t->shape[3],
        .batch_stride = shape_product(t, 1, 4),
        .head_stride = shape_product(t, 4 - tokens, 4),
        .token_stride = shape_product(t, tokens + 1, 4),
    };
}

static float *token_at(const op_call *c, const fxq_tensor *t, const int64_t *place, int64_t token) {
    head_layout l = head_layout_of(c, t);
    return (float *)t->data + place[0] * l.batch_stride + place[1] * l.head_stride +
           token * l.token_stride;
}

/* `place` is a batch, a head and a query. Rounds as the unfused ops would, because a huge mask
 * value must swallow the score. */
static float score(const op_call *c, const int64_t *place, int64_t key) {
    float product = (float)dot(token_at(c, c->in[ATTENTION_QUERY], place, place[2]),
                               token_at(c, c->in[ATTENTION_KEY], place, key), 1,
                               last_dim(c->in[ATTENTION_KEY]));
    product *= *(const float *)c->in[ATTENTION_SCALE]->data;
    if (!c->in[ATTENTION_MASK])
        return product;
    strides s = broadcast_strides(c->in[ATTENTION_MASK], 4);
    int64_t at = place[0] * s.at[0] + place[1] * s.at[1] + place[2] * s.at[2] + key * s.at[3];
    float mask = ((const float *)c->in[ATTENTION_MASK]->data)[at];
    return ((const attention_attrs *)c->attrs)->mask_fills && mask <= HIGHEST_FILL ? mask
                                                                                   : product + mask;
}

static void weigh_keys(const op_call *c, const int64_t *place, double *weights, int64_t keys) {
    const attention_attrs *a = c->attrs;
    double highest = -INFINITY;
    double total = 0;
    bool all_masked = true;
    for (int64_t key = 0; key < keys; key++) {
        weights[key] = score(c, place, key);
        highest = weights[key] > highest ? weights[key] : highest;
        all_masked = all_masked && weights[key] == -INFINITY;
    }
    for (int64_t key = 0; key < keys; key++)
        total += weights[key] = exp(weights[key] - highest);
    bool zeros = (a->nan_to_zero && isnan(total)) || (a->masked_to_zero && all_masked);
    for (int64_t key = 0; key < keys; key++)
        weights[key] = zeros ? 0 : weights[key] / total;
}

static void attend(const op_call *c, const int64_t *place, double *weights) {
    head_layout values = head_layout_of(c, c->in[ATTENTION_VALUE]);
    double *sums = memset(weights + values.tokens, 0, (size_t)values.size * sizeof *sums);
    weigh_keys(c, place, weights, values.tokens);
    for (int64_t key = 0; key < values.tokens; key++) {
        const float *v = token_at(c, c->in[ATTENTION_VALUE], place, key);
        for (int64_t i = 0; i < values.size; i++)
            sums[i] += weights[key] * v[i];
    }
    float *y = token_at(c, c->out, place, place[2]);
    for (int64_t i = 0; i < values.size; i++)
        y[i] = (float)sums[i];
}

static void eval_attention(const op_call *c) {
    head_layout out = head_layout_of(c, c->out);
    int64_t keys = head_layout_of(c, c->in[ATTENTION_VALUE]).tokens;
    double *room = work_memory(c->ctx, (size_t)(keys + out.size), sizeof *room);
    for (int64_t i = 0, count = shape_product(c->out, 0, 3); room && i < count; i++)
        attend(c,
               (int64_t[]){i / out.tokens / out.heads, i / out.tokens % out.heads, i % out.tokens},
               room);
}

static int64_t attention_macs(const op_call *c) {
    head_layout keys = head_layout_of(c, c->in[ATTENTION_KEY]);
    return last_dim(c->out) ? keys.tokens + keys.tokens * keys.size / last_dim(c->out) : 0;
}

const fxq_op op_attention = {
    .name = "attention",
    PARAMS({"query", T_F32}, {"key", T_F32}, {"value", T_F32}, {"scale", T_F32},
           {"mask", T_F32, .optional = true}),
    ATTRS(attention_attrs, FLAG_FIELD(attention_attrs, tokens_first),
          FLAG_FIELD(attention_attrs, nan_to_zero), FLAG_FIELD(attention_attrs, masked_to_zero),
          FLAG_FIELD(attention_attrs, mask_fills)),
    .infer = infer_attention,
    .eval = eval_attention,
    .macs_per_element = attention_macs,
};
