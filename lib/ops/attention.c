/* Scaled dot-product attention: its types and sizes. */
#include "ops/attention.h"

#include <math.h>

enum { MOST_GROUP = 1 << 16, T_CACHE = T_F32 | 1 << FXQ_F16 };

static bool check_literals(const op_call *c) {
    const attention_attrs *a = c->attrs;
    if (a->group < 1 || a->group > MOST_GROUP)
        return REFUSE(c, "`group` must be from 1 to %d", MOST_GROUP);
    if (a->window < 0 || (a->window && !a->causal))
        return REFUSE(c, "`window` must not be negative, and needs `causal`");
    return (a->softcap >= 0 && isfinite(a->softcap)) ||
           REFUSE(c, "`softcap` must be finite, and not negative");
}

static bool infer_attention(const op_call *c) {
    if (!check_literals(c))
        return false;
    int64_t group = ((const attention_attrs *)c->attrs)->group;
    const fxq_tensor *q = c->in[ATTENTION_QUERY];
    const fxq_tensor *k = c->in[ATTENTION_KEY];
    const fxq_tensor *v = c->in[ATTENTION_VALUE];
    int tokens = attention_token_axis(c->attrs);
    bool fit = q->rank == 4 && k->rank == 4 && v->rank == 4 &&
               dims_may_equal(c->dims, q->shape[3], k->shape[3]);
    for (int axis = 0; fit && axis < 3; axis++)
        fit = dims_may_equal(c->dims, k->shape[axis], v->shape[axis]) &&
              (axis == tokens ||
               dims_may_equal(c->dims, q->shape[axis],
                              axis && group > 1 ? dim_mul(c->dims, k->shape[axis], group)
                                                : k->shape[axis]));
    if (!fit)
        return REFUSE(c, "`query`, `key` and `value` must have 4 axes with matching sizes");
    if (k->dtype != v->dtype)
        return REFUSE(c, "`key` and `value` must have the same dtype");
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

static head_steps steps_of(const fxq_tensor *t, int token_axis) {
    strides s = tensor_count(t) ? broadcast_strides(t, 4) : (strides){0};
    return (head_steps){s.at[0], s.at[3 - token_axis], s.at[token_axis]};
}

attention_layout attention_layout_of(const op_call *c, const fxq_tensor *const *stored) {
    const attention_attrs *a = c->attrs;
    const fxq_tensor *key = c->in[ATTENTION_KEY];
    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    int tokens = attention_token_axis(a);
    attention_layout l = {
        .samples = c->out->shape[0],
        .heads = key->shape[3 - tokens],
        .group = a->group,
        .queries = c->out->shape[tokens],
        .keys = key->shape[tokens],
        .size = last_dim(key),
        .value_size = last_dim(c->out),
        .query = steps_of(c->in[ATTENTION_QUERY], tokens),
        .key = steps_of(stored[ATTENTION_KEY], tokens),
        .value = steps_of(stored[ATTENTION_VALUE], tokens),
        .out = steps_of(c->out, tokens),
        .mask = mask ? steps_of(mask, 2) : (head_steps){0},
        .mask_key_step = mask && mask->rank && last_dim(mask) > 1,
        .window = a->window,
        .softcap = a->softcap,
        .causal = a->causal,
        .has_halves = key->dtype == FXQ_F16,
        .nan_to_zero = a->nan_to_zero,
        .masked_to_zero = a->masked_to_zero,
        .mask_fills = a->mask_fills,
    };
    l.int8 = a->int8 && l.queries >= LEAST_INT8_QUERIES && l.size <= MOST_INT8_SIZE &&
             (!mask || l.mask_key_step) && l.softcap == 0;
    return l;
}

static int64_t attention_macs(const op_call *c) {
    const fxq_tensor *key = c->in[ATTENTION_KEY];
    int64_t keys = key->shape[attention_token_axis(c->attrs)];
    return last_dim(c->out) ? keys + keys * last_dim(key) / last_dim(c->out) : 0;
}

const fxq_op op_attention = {
    .name = "attention",
    PARAMS({"query", T_F32}, {"key", T_CACHE}, {"value", T_CACHE}, {"scale", T_F32},
           {"mask", T_F32, .optional = true}),
    ATTRS(attention_attrs, FLAG_FIELD(attention_attrs, tokens_first),
          FLAG_FIELD(attention_attrs, nan_to_zero), FLAG_FIELD(attention_attrs, masked_to_zero),
          FLAG_FIELD(attention_attrs, mask_fills), FLAG_FIELD(attention_attrs, int8),
          FLAG_FIELD(attention_attrs, causal), FIELD(INT, attention_attrs, window, 0),
          FIELD(INT, attention_attrs, group, 1), FIELD(FLOAT, attention_attrs, softcap, 0)),
    .infer = infer_attention,
    .eval = eval_attention,
    .macs_per_element = attention_macs,
};
