/* Attention and rotary embeddings. Attention is written out, and the recognize pass fuses it again
 * wherever the `attention` op can stand for it. decoder.c has ONNX Runtime's own operators. */
#include "io/onnx/ops/heads.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS };

fxq_node *split_heads(importer *im, fxq_node *x, fxq_dim heads) {
    const fxq_dim *in = type_at(x)->shape;
    if (type_at(x)->rank == 4)
        return x;
    if (type_at(x)->rank != 3 || (fxq_dim_is_constant(heads) && heads < 1))
        return INVALID(im, "expected an input with 4 axes, or with 3 and a number of heads");
    x = emit_reshape(im, x, LIST(in[0], in[1], heads, DIM(im, FLOOR_DIV, in[2], heads)));
    return COMPOSE(im, swap, x, 1, 2);
}

static fxq_node *input_by_heads(importer *im, int index, const char *heads_name) {
    fxq_node *x = input(im, index);
    fxq_dim heads = int_attribute(im, heads_name, 0);
    return type_at(x)->rank == 4 || (type_at(x)->rank == 3 && heads >= 1)
               ? split_heads(im, x, heads)
               : INVALID(im, "input %d must have 4 axes, or 3 and `%s`", index, heads_name);
}

fxq_node *merge_heads(importer *im, fxq_node *y) {
    return type_at(input(im, 0))->rank == 4 ? y
                                            : emit_merge_from(im, COMPOSE(im, swap, y, 1, 2), 2);
}

/* Keys or values, after those of the past, with a copy of each head for each query head it serves.
 */
static fxq_node *remembered(importer *im, int index, fxq_dim query_heads) {
    fxq_node *past = optional_input(im, PAST_KEY + index - KEY);
    fxq_node *all = COMPOSE(im, join, past, input_by_heads(im, index, "kv_num_heads"), 2);
    define_output(im, (size_t)index, all);
    return COMPOSE(im, repeat, all, 1, DIM(im, FLOOR_DIV, query_heads, type_at(all)->shape[1]),
                   true);
}

static fxq_node *combine(importer *im, const char *op, fxq_node *a, fxq_node *b) {
    return a && b ? EMIT(im, op, a, b) : a ? a : b;
}

/* Which keys each query may see, by position alone. NULL for all of them. */
static fxq_node *visible_keys(importer *im, fxq_dim queries, fxq_dim keys) {
    fxq_node *past = optional_input(im, PAST_KEY);
    fxq_node *valid = optional_input(im, VALID_KEYS);
    int64_t back = int_attribute(im, "left_window_size", -1);
    int64_t ahead = int_attribute(im, "right_window_size", -1);
    ahead = int_attribute(im, "is_causal", 0) ? 0 : ahead;
    valid = valid ? COMPOSE(im, column, valid, 3) : NULL;
    fxq_node *places = COMPOSE(im, iota, keys, 0);
    fxq_node *offset = COMPOSE(im, size,
                               past    ? type_at(past)->shape[2]
                               : valid ? queries
                                       : 0,
                               FXQ_S64);
    offset = valid && !past ? EMIT(im, "sub", valid, offset) : offset;
    fxq_node *lead =
        EMIT(im, "sub", places, EMIT(im, "add", COMPOSE(im, iota, queries, 1), offset));
    fxq_node *visible = valid ? EMIT(im, "less", places, valid) : NULL;
    if (ahead >= 0)
        visible = combine(im, "and", visible, COMPOSE(im, with, "less_equal", lead, (double)ahead));
    if (back >= 0)
        visible = combine(im, "and", visible,
                          COMPOSE(im, with, "less_equal", EMIT(im, "neg", lead), (double)back));
    return visible;
}

static fxq_node *as_bias(importer *im, fxq_node *mask, fxq_dtype dtype) {
    return !mask ? NULL
           : type_at(mask)->dtype == FXQ_BOOL
               ? COMPOSE(im, fill, mask, 0, emit_scalar(im, dtype, -INFINITY))
               : emit_cast(im, mask, dtype);
}

/* What is added to the scores, or NULL. From opset 24, a short mask hides the keys past its end. */
static fxq_node *score_bias(importer *im, const fxq_tensor *scores) {
    fxq_node *bias = as_bias(im, optional_input(im, MASK), scores->dtype);
    const fxq_tensor *given = type_at(bias);
    if (given->rank > 0 && im->opset >= 24)
        bias = COMPOSE(im, pad, bias, given->rank - 1, 0,
                       DIM(im, MAX, DIM(im, SUB, scores->shape[3], last_dim(given)), 0), "constant",
                       -INFINITY);
    fxq_node *visible = visible_keys(im, scores->shape[2], scores->shape[3]);
    return combine(im, "add", bias, as_bias(im, visible, scores->dtype));
}

fxq_node *attention_scale(importer *im, const fxq_tensor *query, bool is_given) {
    return is_given ? emit_scalar(im, query->dtype, float_attribute(im, "scale", 1))
                    : EMIT(im, "reciprocal",
                           EMIT(im, "sqrt", COMPOSE(im, size, query->shape[3], query->dtype)));
}

/* Opsets 23 and 24 were published with the mask before the cap, and were later corrected in place
 * to have it after. */
static fxq_node *attention(importer *im) {
    enum { STAGES = 4 };
    float cap = float_attribute(im, "softcap", 0);
    int64_t stage = int_attribute(im, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= STAGES)
        return INVALID(im, "expected `qk_matmul_output_mode` to be from 0 to %d", STAGES - 1);
    fxq_node *query = input_by_heads(im, QUERY, "q_num_heads");
    fxq_node *key = remembered(im, KEY, type_at(query)->shape[1]);
    fxq_node *value = remembered(im, VALUE, type_at(query)->shape[1]);
    fxq_node *products = EMIT(im, "matmul", query, COMPOSE(im, swap, key, 2, 3));
    fxq_node *scores = EMIT(im, "mul", products,
                            attention_scale(im, type_at(query), attribute(im, "scale") != NULL));
    fxq_node *capped = scores;
    if (cap > 0)
        capped =
            COMPOSE(im, with, "mul", EMIT(im, "tanh", COMPOSE(im, with, "div", scores, cap)), cap);
    fxq_node *masked = combine(im, "add", capped, score_bias(im, type_at(scores)));
    fxq_node *weights = emit(im, "softmax", ARGS(masked), WITH(int_literal("axis", 3)));
    fxq_node *peaks = COMPOSE(im, reduce, "amax", masked, 1U << 3);
    weights = COMPOSE(im, fill, COMPOSE(im, with, "equal", peaks, -INFINITY), 0, weights);
    define_output(im, 3, (fxq_node *[STAGES]){scores, capped, masked, weights}[stage]);
    fxq_node *y = EMIT(im, "matmul", emit_cast(im, weights, type_at(value)->dtype), value);
    return merge_heads(im, emit_cast(im, y, type_at(query)->dtype));
}

fxq_node *rotate_heads(importer *im, fxq_node *x, int index, fxq_node *positions, fxq_dim pairs,
                       bool interleaved) {
    fxq_node *tables[2];
    for (int i = 0; i < 2; i++) {
        fxq_node *table =
            input(im, index + i) ? ranked_input(im, index + i, positions ? 2 : 3) : NULL;
        if (positions)
            table = emit(im, "gather", ARGS(table, positions), WITH(int_literal("nonnegative", 1)));
        tables[i] = COMPOSE(im, unsqueeze, COMPOSE(im, slice, table, 2, 0, pairs, 1), 1);
    }
    return emit(im, "rotary", ARGS(x, tables[0], tables[1]),
                WITH(int_literal("interleaved", interleaved), int_literal("by_pair", 1)));
}

static fxq_node *rotary_embedding(importer *im) {
    fxq_node *x = input_by_heads(im, 0, "num_heads");
    fxq_dim turned = int_attribute(im, "rotary_embedding_dim", 0);
    fxq_dim pairs = DIM(im, FLOOR_DIV, turned ? turned : type_at(x)->shape[3], 2);
    return merge_heads(im, rotate_heads(im, x, 1, ranked_input(im, 3, 2), pairs,
                                        int_attribute(im, "interleaved", 0)));
}

const onnx_op onnx_attention_ops[] = {
    {"Attention", attention, .ignored = " softmax_precision "},
    {"RotaryEmbedding", rotary_embedding},
    {0},
};
