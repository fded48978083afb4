/* The embeddings and self-attention that ONNX Runtime's transformer optimizer fuses, and the forms
 * that its quantizer makes of them. */
#include "io/onnx/ops/heads.h"
#include "io/onnx/quantized/quantized.h"

/* Attention and QAttention */

typedef struct self_attention {
    fxq_node *x, *weight, *mask, *past, *score_bias;
    coding weight_coding; /* it has no scale if the weight is of floats */
} self_attention;

/* How many of the weight's columns make the queries, the keys and the values. */
static sizes projection_widths(importer *im, fxq_dim columns, fxq_dim heads) {
    sizes widths = list_argument(im, "qkv_hidden_sizes", -1);
    if (widths.count == 0)
        widths = (sizes){3, {columns / 3, columns / 3, columns / 3}};
    bool fit = widths.count == 3 && fxq_dim_is_constant(columns) && widths.at[0] == widths.at[1];
    for (int i = 0; fit && i < 3; i++) {
        fit = widths.at[i] > 0 && widths.at[i] <= columns && widths.at[i] % heads == 0;
        columns -= fit ? widths.at[i] : 0;
    }
    if (!fit || columns != 0)
        error_set(im->ctx, FXQ_ERROR_INVALID,
                  "the weight's columns must divide into queries, keys and values, equally or by "
                  "`qkv_hidden_sizes`, and each of those into `num_heads`");
    return widths;
}

/* A vector has each sample's end, and then perhaps each one's start. Free sizes may not tell which,
 * so starts of 0 fill it up. Gives a flag for each key. */
static fxq_node *keys_in_range(importer *im, fxq_node *bounds, const fxq_tensor *key) {
    fxq_dim samples = key->shape[0];
    fxq_dim lack = DIM(im, SUB, DIM(im, MUL, samples, 2), type_at(bounds)->shape[0]);
    if (fxq_dim_is_constant(lack) && fxq_dim_is_constant(samples) && lack != 0)
        return INVALID(im, "expected `mask_index` to have one or two numbers for each sample");
    bounds = emit_cast(im, bounds, FXQ_S64);
    fxq_node *zeros = COMPOSE(im, expand, emit_scalar(im, FXQ_S64, 0), &lack, 1);
    fxq_node *ends = COMPOSE(im, slice, bounds, 0, 0, samples, 1);
    fxq_node *starts =
        COMPOSE(im, slice, COMPOSE(im, join, bounds, zeros, 0), 0, samples, samples, 1);
    fxq_node *places = COMPOSE(im, iota, key->shape[2], 0);
    return EMIT(im, "and", EMIT(im, "less_equal", COMPOSE(im, column, starts, 1), places),
                EMIT(im, "less", places, COMPOSE(im, column, ends, 1)));
}

static fxq_node *mask_bias(importer *im, fxq_node *mask, const fxq_tensor *key) {
    const fxq_tensor *type = type_at(mask);
    if (mask && (type->rank < 1 || type->rank > 3))
        return UNSUPPORTED(im, "expected `mask_index` to have from 1 to 3 axes");
    if (type->rank == 1 && type->shape[0] != key->shape[0])
        mask = keys_in_range(im, mask, key);
    /* One flag for all of a sample's keys favours none of them. */
    return padding_bias(im, type->rank == 2 && type->shape[1] == 1 ? NULL : mask, key);
}

/* Codes are cut before they are dequantized, so that each part is a quantized weight. */
static fxq_node *weight_columns(importer *im, const self_attention *a, fxq_dim start,
                                fxq_dim count) {
    fxq_node *weight = COMPOSE(im, slice, a->weight, 1, start, count, 1);
    if (!a->weight_coding.scale)
        return weight;
    fxq_node *parameters[] = {a->weight_coding.scale, a->weight_coding.zero_point};
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        const fxq_tensor *type = type_at(parameters[i]);
        if (is_scalar(type))
            continue;
        if (type->rank != 1 || type->shape[0] != last_dim(type_at(a->weight)))
            return INVALID(im, "expected one scale and zero point for the weight, or one for each "
                               "of its columns");
        parameters[i] = fxq_node_fold(COMPOSE(im, slice, parameters[i], 0, start, count, 1));
    }
    return emit_dequantize(im, fxq_node_fold(weight), (coding){parameters[0], parameters[1], 1});
}

/* The three projections become three layers again, so that each can have its own scale. */
static void project(importer *im, const self_attention *a, fxq_node *by_heads[3]) {
    fxq_dim heads = head_count(im, "num_heads");
    fxq_dim columns = last_dim(type_at(a->weight));
    fxq_node *bias = ranked_input(im, 2, 1);
    sizes widths = projection_widths(im, columns, heads);
    if (bias && type_at(bias)->shape[0] != columns)
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected a bias for each of the weight's columns");
    for (fxq_dim i = 0, start = 0; i < 3 && !failed(im->ctx); start += widths.at[i++]) {
        fxq_node *y = EMIT(im, "matmul", a->x, weight_columns(im, a, start, widths.at[i]));
        y = bias ? EMIT(im, "add", y, COMPOSE(im, slice, bias, 0, start, widths.at[i], 1)) : y;
        by_heads[i] = split_heads(im, y, heads);
    }
}

/* The past and the present are [2, batch, heads, tokens, size]: the keys, and then the values. */
static fxq_node *attend_to_self(importer *im, const self_attention *a) {
    refuse_flag(im, "do_rotary");
    refuse_flag(im, "past_present_share_buffer");
    if (type_at(a->x)->rank != 3 || type_at(a->weight)->rank != 2)
        return INVALID(im, "expected an input with 3 axes and a weight with 2");
    fxq_dim halves = type_at(a->past)->shape[0];
    if (a->past && fxq_dim_is_constant(halves) && halves != 2)
        return INVALID(im, "expected the first axis of `past` to have size 2");
    fxq_node *x[3] = {0};
    project(im, a, x);
    for (int i = 1; a->past && i < 3; i++)
        x[i] = COMPOSE(im, join, COMPOSE(im, select, a->past, 0, i - 1), x[i], 2);
    if (wants_output(im, 1))
        define_output(
            im, 1,
            COMPOSE(im, join, COMPOSE(im, unsqueeze, x[1], 0), COMPOSE(im, unsqueeze, x[2], 0), 0));
    fxq_node *mask = mask_bias(im, a->mask, type_at(x[1]));
    if (a->score_bias)
        mask = mask ? EMIT(im, "add", mask, a->score_bias) : a->score_bias;
    fxq_node *scale = head_scale(im, x[0]);
    bool is_causal = int_attribute(im, "unidirectional", 0);
    return merge_heads(im, emit(im, "attention", ARGS(x[0], x[1], x[2], scale, mask),
                                WITH(int_literal("causal", is_causal))));
}

static fxq_node *float_attention(importer *im) {
    if (optional_input(im, 6))
        return UNSUPPORTED(im, "the input `past_sequence_length` is not supported");
    self_attention a = {input(im, 0)};
    a.weight = input(im, 1);
    a.mask = optional_input(im, 3);
    a.past = ranked_input(im, 4, 5);
    a.score_bias = ranked_input(im, 5, 4);
    return attend_to_self(im, &a);
}

/* Codes as floats, by the scale and the zero point at those inputs. */
static fxq_node *decoded(importer *im, fxq_node *codes, int scale, int zero_point) {
    coding c = {input(im, scale), NULL, -1};
    c.zero_point = optional_input(im, zero_point);
    return emit_dequantize(im, codes, c);
}

static fxq_node *quantized_attention(importer *im) {
    self_attention a = {decoded(im, input(im, 0), 3, 6)};
    a.weight = input(im, 1);
    a.weight_coding.scale = input(im, 4);
    a.weight_coding.zero_point = optional_input(im, 7);
    a.mask = optional_input(im, 5);
    a.past = ranked_input(im, 8, 5);
    return attend_to_self(im, &a);
}

/* EmbedLayerNormalization and QEmbedLayerNormalization */

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

/* The rows of a table that `ids` picks, or without them a whole vector. The quantized operator has
 * five scales after its mask, and then five zero points, in the order of these inputs. */
static fxq_node *stored_floats(importer *im, int index, fxq_node *ids, bool is_quantized) {
    enum { CODED_INPUTS = BETA - WORDS + 1 };
    fxq_node *x = input(im, index) ? ranked_input(im, index, ids ? 2 : 1) : NULL;
    x = ids ? emit(im, "gather", ARGS(x, ids), WITH(int_literal("nonnegative", 1))) : x;
    int scale = MASK + 1 + index - WORDS;
    return is_quantized ? decoded(im, x, scale, scale + CODED_INPUTS) : x;
}

/* Each sample's number of ones in the mask, or 0 without a mask. */
static fxq_node *sample_lengths(importer *im, fxq_dim samples) {
    fxq_node *mask = ranked_input(im, MASK, 2);
    if (!mask)
        return COMPOSE(im, expand, emit_scalar(im, FXQ_S32, 0), &samples, 1);
    fxq_node *ones = emit_cast(im, COMPOSE(im, with, "equal", mask, 1), FXQ_S64);
    return emit_cast(im, emit_squeeze(im, COMPOSE(im, reduce, "sum", ones, 2), 2), FXQ_S32);
}

static fxq_node *embed(importer *im, bool is_quantized) {
    fxq_node *ids = input(im, WORD_IDS) ? ranked_input(im, WORD_IDS, 2) : NULL;
    fxq_node *segments = ranked_input(im, SEGMENT_IDS, 2);
    fxq_node *positions = is_quantized ? NULL : ranked_input(im, POSITION_IDS, 2);
    if (!segments != !optional_input(im, SEGMENTS))
        return INVALID(im, "expected both `segment_ids` and `segment_embedding`, or neither");
    positions = positions ? positions : COMPOSE(im, iota, type_at(ids)->shape[1], 0);
    fxq_node *sum = stored_floats(im, WORDS, ids, is_quantized);
    sum = EMIT(im, "add", sum, stored_floats(im, POSITIONS, positions, is_quantized));
    if (segments)
        sum = EMIT(im, "add", sum, stored_floats(im, SEGMENTS, segments, is_quantized));
    if (wants_output(im, 1))
        define_output(im, 1, sample_lengths(im, type_at(ids)->shape[0]));
    define_output(im, 2, sum);
    fxq_node *gamma = stored_floats(im, GAMMA, NULL, is_quantized);
    return emit(im, "layer_norm", ARGS(sum, gamma, stored_floats(im, BETA, NULL, is_quantized)),
                WITH(float_literal("eps", float_attribute(im, "epsilon", 1e-12F))));
}

static fxq_node *float_embedding(importer *im) {
    return embed(im, false);
}

static fxq_node *quantized_embedding(importer *im) {
    return embed(im, true);
}

const onnx_op onnx_encoder_ops[] = {
    {"Attention", float_attention, .ignored = " rotary_embedding_dim ", MICROSOFT},
    {"EmbedLayerNormalization", float_embedding, .ignored = " mask_index_type ", MICROSOFT},
    {"QAttention", quantized_attention, MICROSOFT},
    {"QEmbedLayerNormalization", quantized_embedding, MICROSOFT},
    {0},
};
