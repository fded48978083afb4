/* The operators of ONNX Runtime in which decoders are shipped. */
#include "io/onnx/ops/heads.h"

#include <math.h>

#define MICROSOFT .domain = "com.microsoft"

/* `names` has the inputs from `first` on, and ends with NULL. Later ones are refused too. */
static void refuse_inputs(importer *im, int first, const char *const *names) {
    for (int i = first; i < (int)im->node->n_inputs; i++, names += *names != NULL) {
        if (optional_input(im, i) && *names)
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "the input `%s` is not supported", *names);
        else if (optional_input(im, i))
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "input %d is not supported", i);
    }
}

void refuse_flag(importer *im, const char *name) {
    if (int_attribute(im, name, 0) > 0)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "`%s` is not supported", name);
}

fxq_dim head_count(importer *im, const char *name) {
    enum { MOST_HEADS = 1 << 16 };
    int64_t count = int_attribute(im, name, 0);
    if (count >= 1 && count <= MOST_HEADS)
        return count;
    error_set(im->ctx, FXQ_ERROR_INVALID, "expected `%s` to be from 1 to %d", name, MOST_HEADS);
    return 1;
}

/* The last size. A scalar, or the NULL that follows an error, has 0. */
static fxq_dim width_of(const fxq_node *x) {
    return type_at(x)->rank ? last_dim(type_at(x)) : 0;
}

static fxq_node *plus(importer *im, fxq_node *a, fxq_node *b) {
    return a && b ? EMIT(im, "add", a, b) : a ? a : b;
}

static fxq_node *size_value(importer *im, fxq_dim size) {
    return COMPOSE(im, size, size, FXQ_S64);
}

static fxq_node *bias_unless(importer *im, fxq_node *shown, double bias) {
    return COMPOSE(im, fill, shown, 0, emit_scalar(im, FXQ_F32, bias));
}

fxq_node *head_scale(importer *im, const fxq_node *query) {
    return attention_scale(im, type_at(query), float_attribute(im, "scale", 0) != 0);
}

static fxq_node *skip_norm(importer *im) {
    bool has_beta = strcmp(im->row->target, "layer_norm") == 0;
    if (wants_output(im, 1) || wants_output(im, 2))
        return UNSUPPORTED(im, "the outputs `mean` and `inv_std_var` are not supported");
    fxq_node *x = input(im, 0);
    fxq_node *sum = plus(im, plus(im, x, optional_input(im, 3 + has_beta)), input(im, 1));
    define_output(im, 3, sum);
    fxq_node *args[] = {sum, input(im, 2), has_beta ? optional_input(im, 3) : NULL};
    return emit(im, im->row->target, args, 2 + has_beta,
                WITH(float_literal("eps", float_attribute(im, "epsilon", 1e-12F))));
}

/* One position alone is that of the first token. */
static fxq_node *rotary_embedding(importer *im) {
    enum { POSITIONS = 1, COSINE };
    refuse_flag(im, "is_packed_batching");
    if (float_attribute(im, "scale", 1) != 1)
        return UNSUPPORTED(im, "`scale` is not supported");
    fxq_node *x = input(im, 0);
    fxq_dim entries = width_of(input(im, COSINE));
    fxq_dim turned = int_attribute(im, "rotary_embedding_dim", 0);
    fxq_dim heads = int_attribute(im, "num_heads", 0);
    if (turned && !heads)
        return INVALID(im, "`rotary_embedding_dim` needs `num_heads`");
    if (!turned && type_at(x)->rank == 3)
        heads = DIM(im, FLOOR_DIV, width_of(x), DIM(im, MUL, entries, 2));
    x = split_heads(im, x, heads);
    fxq_node *positions = input(im, POSITIONS);
    if (type_at(positions)->rank < 2)
        positions = EMIT(im, "add", emit_reshape(im, positions, LIST(1, 1)),
                         COMPOSE(im, iota, type_at(x)->shape[2], 0));
    return merge_heads(im, rotate_heads(im, x, COSINE, positions, turned ? turned / 2 : entries,
                                        int_attribute(im, "interleaved", 0)));
}

/* MultiHeadAttention */

enum { MULTI_BIAS = 3, MULTI_PADDING, MULTI_SCORE_BIAS, MULTI_PAST, MULTI_UNSUPPORTED = 8 };

fxq_node *padding_bias(importer *im, fxq_node *mask, const fxq_tensor *key) {
    float filler = float_attribute(im, "mask_filter_value", -10000);
    if (!mask)
        return NULL;
    mask = emit_cast(im, mask, FXQ_S64);
    const fxq_tensor *type = type_at(mask);
    if (type->rank < 1 || type->rank > 3)
        return UNSUPPORTED(im, "expected `key_padding_mask` to have from 1 to 3 axes");
    if (type->rank == 1) {
        fxq_node *lengths = emit_reshape(im, mask, LIST(key->shape[0], 1, 1, 1));
        return bias_unless(im, EMIT(im, "less", COMPOSE(im, iota, key->shape[2], 0), lengths),
                           filler);
    }
    mask = emit_reshape(
        im, mask, LIST(type->shape[0], 1, type->rank == 3 ? type->shape[1] : 1, last_dim(type)));
    return bias_unless(im, EMIT(im, "less", size_value(im, 0), mask), filler);
}

/* The first query is at the first new key, but the last one sees them all. */
static fxq_node *uneven_causal_bias(importer *im, fxq_dim queries, fxq_dim keys, fxq_dim new_keys) {
    fxq_node *places = COMPOSE(im, iota, queries, 1);
    fxq_node *reach = EMIT(im, "add", places, size_value(im, DIM(im, SUB, keys, new_keys)));
    fxq_node *is_last = EMIT(im, "equal", places, size_value(im, DIM(im, SUB, queries, 1)));
    fxq_node *is_before = EMIT(im, "less_equal", COMPOSE(im, iota, keys, 0), reach);
    return bias_unless(im, EMIT(im, "or", is_before, is_last), -INFINITY);
}

static fxq_node *multi_head_attention(importer *im) {
    refuse_inputs(im, MULTI_UNSUPPORTED,
                  (const char *const[]){"past_sequence_length", "cache_indirection", NULL});
    if (wants_output(im, 3))
        return UNSUPPORTED(im, "the output `qk` is not supported");
    if (type_at(input(im, 0))->rank != 3 || !optional_input(im, 2))
        return UNSUPPORTED(im, "a packed `query` or `key` is not supported");
    fxq_dim heads = head_count(im, "num_heads");
    fxq_node *bias = ranked_input(im, MULTI_BIAS, 1);
    fxq_node *x[3];
    fxq_dim start = 0;
    fxq_dim new_keys = 0;
    for (int i = 0; i < 3; i++) {
        x[i] = input(im, i);
        fxq_dim width = width_of(x[i]);
        /* Keys and values that come by heads have their bias already. */
        if (bias && type_at(x[i])->rank == 3)
            x[i] = EMIT(im, "add", x[i], COMPOSE(im, slice, bias, 0, start, width, 1));
        start = DIM(im, ADD, start, width);
        x[i] = split_heads(im, x[i], heads);
        if (i == 0)
            continue;
        new_keys = type_at(x[i])->shape[2];
        x[i] = COMPOSE(im, join, ranked_input(im, MULTI_PAST + i - 1, 4), x[i], 2);
        define_output(im, (size_t)i, x[i]);
    }
    fxq_dim queries = type_at(x[0])->shape[2];
    fxq_dim keys = type_at(x[1])->shape[2];
    fxq_node *mask = padding_bias(im, optional_input(im, MULTI_PADDING), type_at(x[1]));
    mask = plus(im, mask, optional_input(im, MULTI_SCORE_BIAS));
    bool is_causal = int_attribute(im, "unidirectional", 0);
    if (is_causal && new_keys != queries)
        mask = plus(im, mask, uneven_causal_bias(im, queries, keys, new_keys));
    return merge_heads(im, emit(im, "attention", ARGS(x[0], x[1], x[2], head_scale(im, x[0]), mask),
                                WITH(int_literal("causal", is_causal && new_keys == queries))));
}

/* GroupQueryAttention
 *
 * Each sample has a length of its own, and its new tokens go right after its own past, in a cache
 * that may be longer than any of them. As a rule, though, every sample fills the cache, and the new
 * tokens are simply appended. Both cases are imported, and the lengths choose one at run time. */

enum { PAST_KEY = 3, LAST_PLACES = 5, TOTAL, COSINE, POSITIONS = 9, SCORE_BIAS, HEAD_SINK };

typedef struct grouped {
    fxq_node *query, *joined[2]; /* the past and the new keys, and values */
    fxq_dim group, tokens, past, total;
    fxq_node *is_first;        /* there is no past, and a short sample is padded on the right */
    fxq_node *lengths, *pasts; /* of each sample, as [batch, 1] */
    fxq_node *places;          /* of the new tokens, as [batch, tokens] */
} grouped;

static void read_lengths(importer *im, grouped *g) {
    fxq_node *last = emit_cast(im, input(im, LAST_PLACES), FXQ_S64);
    fxq_node *tokens = size_value(im, g->tokens);
    g->total = size_input(im, TOTAL);
    g->lengths =
        COMPOSE(im, with, "add", emit_reshape(im, last, LIST(type_at(g->query)->shape[0], 1)), 1);
    g->is_first = EMIT(im, "equal", tokens, size_value(im, g->total));
    g->pasts = COMPOSE(im, fill, g->is_first, 0, EMIT(im, "sub", g->lengths, tokens));
    g->places = EMIT(im, "add", g->pasts, COMPOSE(im, iota, g->tokens, 0));
}

static fxq_node *for_all(importer *im, fxq_node *flags) {
    return COMPOSE(im, reduce, "amin", emit_cast(im, flags, FXQ_S64), 3);
}

/* 1 unless the new tokens are simply appended. Layers that have the same lengths share the size. */
static fxq_dim is_ragged(importer *im, const grouped *g) {
    fxq_dim all = DIM(im, ADD, g->past, g->tokens);
    const char *key =
        arena_format(&im->arena, "ragged %p %lld %lld %lld", (void *)input(im, LAST_PLACES),
                     (long long)g->total, (long long)g->past, (long long)g->tokens);
    const fxq_dim *known = key ? map_pointer(&im->sizes_read, key) : NULL;
    if (known || !key)
        return known ? *known : 0;
    fxq_node *total = size_value(im, g->total);
    fxq_node *fits = EMIT(im, "and", EMIT(im, "less_equal", size_value(im, 0), g->pasts),
                          EMIT(im, "less_equal", g->pasts, size_value(im, g->past)));
    fits = EMIT(im, "and", fits, EMIT(im, "less_equal", g->lengths, total));
    emit(im, "check", ARGS(emit_cast(im, for_all(im, fits), FXQ_BOOL)),
         WITH(word_literal("message", "`seqlens_k` must count each sample's past and new tokens, "
                                      "less one, within the past and `total_sequence_length`")));
    fxq_node *fills = EMIT(im, "and", EMIT(im, "equal", g->lengths, total),
                           EMIT(im, "equal", total, size_value(im, all)));
    fxq_dim ragged = DIM(im, SUB, 1, known_extents(im, for_all(im, fills)).at[0]);
    map_entry *entry = map_insert(&im->sizes_read, &im->arena, key);
    if (entry)
        entry->pointer = arena_copy(&im->arena, &ragged, sizeof ragged);
    return ragged;
}

/* Gives a cache of `room` tokens: each sample's past, then its new tokens, and then zeros. */
static fxq_node *compact(importer *im, const grouped *g, fxq_node *joined, fxq_dim room) {
    const fxq_dim *shape = type_at(joined)->shape;
    fxq_dim padded = DIM(im, ADD, shape[2], 1);
    fxq_dim heads = DIM(im, MUL, shape[0], shape[1]);
    fxq_node *places = COMPOSE(im, iota, room, 0);
    fxq_node *moved = EMIT(im, "add", EMIT(im, "sub", places, g->pasts), size_value(im, g->past));
    fxq_node *sources = EMIT(im, "where", EMIT(im, "less", places, g->pasts), places,
                             EMIT(im, "minimum", moved, size_value(im, shape[2])));
    fxq_node *starts = EMIT(im, "mul", COMPOSE(im, iota, heads, 0), size_value(im, padded));
    fxq_node *rows = COMPOSE(im, pad, joined, 2, 0, 1, "constant", 0);
    return EMIT(im, "gather", emit_reshape(im, rows, LIST(DIM(im, MUL, heads, padded), shape[3])),
                EMIT(im, "add", emit_reshape(im, starts, LIST(shape[0], shape[1], 1)),
                     COMPOSE(im, unsqueeze, sources, 1)));
}

/* A query that pads its sample sees what the sample's last does. */
static fxq_node *ragged_mask(importer *im, const grouped *g, int64_t window) {
    fxq_node *ends = EMIT(im, "minimum", COMPOSE(im, with, "add", g->places, 1), g->lengths);
    ends = COMPOSE(im, unsqueeze, COMPOSE(im, unsqueeze, ends, 1), 3);
    fxq_node *lead = EMIT(im, "sub", ends, COMPOSE(im, iota, g->total, 0));
    fxq_node *shown = EMIT(im, "less", size_value(im, 0), lead);
    if (window)
        shown = EMIT(im, "and", shown, COMPOSE(im, with, "less_equal", lead, (double)window));
    return bias_unless(im, shown, -INFINITY);
}

static fxq_node *attend(importer *im, const grouped *g, fxq_node *const *cache, fxq_node *mask,
                        bool is_causal, int64_t window) {
    return emit(im, "attention", ARGS(g->query, cache[0], cache[1], head_scale(im, g->query), mask),
                WITH(int_literal("group", g->group), int_literal("causal", is_causal),
                     int_literal("window", window), int_literal("masked_to_zero", !is_causal),
                     float_literal("softcap", float_attribute(im, "softcap", 0))));
}

static fxq_node *choose(importer *im, fxq_dim ragged, fxq_node *plain, fxq_node *other,
                        fxq_dim tokens) {
    fxq_tensor type = *type_at(plain);
    type.shape[2] = tokens;
    return fxq_add_call(im->graph, "choose", ARGS(plain, other),
                        WITH(int_literal("index", ragged), list_literal("shape", type.shape, 4)));
}

/* The query, the new keys and the new values, by heads. */
static void read_heads(importer *im, grouped *g, fxq_node *x[3]) {
    fxq_dim heads = head_count(im, "num_heads");
    fxq_dim key_heads = head_count(im, "kv_num_heads");
    if (heads % key_heads)
        error_set(im->ctx, FXQ_ERROR_INVALID, "`num_heads` must be a multiple of `kv_num_heads`");
    g->group = heads / key_heads;
    fxq_node *first = ranked_input(im, 0, 3);
    fxq_dim size = DIM(im, FLOOR_DIV, width_of(first), heads + 2 * key_heads);
    bool is_packed = !optional_input(im, 1);
    for (fxq_dim i = 0, start = 0; i < 3; start += i++ ? key_heads : heads) {
        fxq_dim count = i ? key_heads : heads;
        x[i] = is_packed ? COMPOSE(im, slice, input(im, 0), 2, DIM(im, MUL, start, size),
                                   DIM(im, MUL, count, size), 1)
                         : input(im, (int)i);
        x[i] = split_heads(im, x[i], count);
    }
    g->query = x[0];
    g->tokens = type_at(x[0])->shape[2];
}

/* The first prompt counts on from the first of the given positions. */
static fxq_node *rotary_positions(importer *im, const grouped *g) {
    fxq_node *given = ranked_input(im, POSITIONS, 2);
    if (!given)
        return g->places;
    fxq_node *first = COMPOSE(im, slice, emit_merge_from(im, given, 0), 0, 0, 1, 1);
    return EMIT(im, "where", g->is_first, EMIT(im, "add", g->places, first), given);
}

static void check_variants(importer *im) {
    refuse_inputs(im, HEAD_SINK,
                  (const char *const[]){"head_sink", "k_scale", "v_scale", "q_norm_weight",
                                        "k_norm_weight", "query_seqlens", NULL});
    refuse_flag(im, "smooth_softmax");
    refuse_flag(im, "qk_output");
    /* It lets a runtime drop rows that the window hides. They are kept, so that the cache can be
     * appended to in place, and cut back. A past that lacks some fails the check of the lengths. */
    (void)int_attribute(im, "sliding_window_cache", 0);
    if (!int_attribute(im, "causal", 1) || int_attribute(im, "local_window_size", -1) == 0)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "a `causal` or `local_window_size` of 0 is not supported");
    if (strcmp(word_attribute(im, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(word_attribute(im, "v_quant_type", "NONE"), "NONE") != 0)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "`k_quant_type` and `v_quant_type` must be NONE");
}

static fxq_node *group_query_attention(importer *im) {
    check_variants(im);
    grouped g = {0};
    fxq_node *x[3];
    read_heads(im, &g, x);
    read_lengths(im, &g);
    bool interleaved = int_attribute(im, "rotary_interleaved", 0);
    if (int_attribute(im, "do_rotary", 0)) {
        fxq_node *positions = rotary_positions(im, &g);
        for (int i = 0; i < 2; i++)
            x[i] =
                rotate_heads(im, x[i], COSINE, positions, width_of(input(im, COSINE)), interleaved);
    }
    g.query = x[0];
    g.past = type_at(ranked_input(im, PAST_KEY, 4))->shape[2];
    fxq_dim ragged = is_ragged(im, &g);
    fxq_dim room = DIM(im, MAX, g.total, g.past);
    fxq_node *seen[2];
    for (int i = 0; i < 2; i++) {
        g.joined[i] = COMPOSE(im, join, ranked_input(im, PAST_KEY + i, 4), x[1 + i], 2);
        fxq_node *compacted = compact(im, &g, g.joined[i], room);
        seen[i] = COMPOSE(im, slice, compacted, 2, 0, g.total, 1);
        define_output(im, 1 + (size_t)i, choose(im, ragged, g.joined[i], compacted, room));
    }
    int64_t window = max64(int_attribute(im, "local_window_size", -1), 0);
    fxq_node *bias = ranked_input(im, SCORE_BIAS, 4);
    /* Where the tokens are simply appended this pads nothing, but the types must fit elsewhere too.
     */
    fxq_dim lack = DIM(im, SUB, type_at(g.joined[0])->shape[2], type_at(bias)->shape[3]);
    fxq_node *padded = bias ? COMPOSE(im, pad, bias, 3, 0, lack, "constant", 0) : NULL;
    fxq_node *plain = attend(im, &g, g.joined, padded, true, window);
    fxq_node *other = attend(im, &g, seen, plus(im, ragged_mask(im, &g, window), bias), false, 0);
    return merge_heads(im, choose(im, ragged, plain, other, g.tokens));
}

const onnx_op onnx_decoder_ops[] = {
    {"GroupQueryAttention", group_query_attention,
     .ignored = " kv_cache_bit_width qk_norm_epsilon q_norm_epsilon k_norm_epsilon ", MICROSOFT},
    {"MultiHeadAttention", multi_head_attention, MICROSOFT},
    {"RotaryEmbedding", rotary_embedding, MICROSOFT},
    {"SkipLayerNormalization", skip_norm, "layer_norm", MICROSOFT},
    {"SkipSimplifiedLayerNormalization", skip_norm, "rms_norm", MICROSOFT},
    {0},
};
