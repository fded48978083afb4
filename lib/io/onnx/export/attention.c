/* Attention and rotary embeddings, written out in standard operators. */
#include "io/onnx/export/exporter.h"

static value heads_first(exporter *ex, value x) {
    return FLAG_OF(ex->node, "tokens_first") ? spell(ex, &x, 1, "Transpose(a, perm=[0, 2, 1, 3])")
                                             : x;
}

static fxq_dim tokens_of(const exporter *ex, int index) {
    return type_at(arg_of(ex->node, index))->shape[FLAG_OF(ex->node, "tokens_first") ? 1 : 2];
}

/* Keys or values as floats, with a copy of each head for each head of the query that it serves. */
static value for_each_head(exporter *ex, int index) {
    const fxq_tensor *type = type_at(arg_of(ex->node, index));
    const fxq_dim *query = type_at(arg_of(ex->node, 0))->shape;
    int64_t group = integer_of(ex->node, "group");
    value x = arg_value(ex, index);
    x = heads_first(ex, type->dtype == FXQ_F32 ? x : cast_value(ex, x, FXQ_F32));
    if (group == 1)
        return x;
    fxq_dim shape[] = {type->shape[0], query[FLAG_OF(ex->node, "tokens_first") ? 2 : 1],
                       tokens_of(ex, index), type->shape[3]};
    return spell(ex, VALUES(x, sizes_value(ex, shape, 4)),
                 "Reshape(Expand(Unsqueeze(a, [2]), [1, 1, %lld, 1, 1]), b, allowzero=1)",
                 (long long)group);
}

/* Whether each key is in each query's band. */
static value band(exporter *ex) {
    int64_t window = integer_of(ex->node, "window");
    value queries = scalar_size(ex, tokens_of(ex, 0));
    value keys = scalar_size(ex, tokens_of(ex, 1));
    ex->numbers = FXQ_S64;
    value age = spell(ex, VALUES(queries, keys),
                      "Sub(Unsqueeze(Range(Sub(b, a), b, 1), [1]), Range(0, b, 1))");
    value shown = spell(ex, &age, 1, "LessOrEqual(0, a)");
    if (window)
        shown = spell(ex, VALUES(shown, age), "And(a, Less(b, %lld))", (long long)window);
    ex->numbers = FXQ_F32;
    return shown;
}

static value attention(exporter *ex) {
    value query = heads_first(ex, arg_value(ex, 0));
    value key = for_each_head(ex, 1);
    value scale = arg_value(ex, 3);
    value mask = arg_value(ex, 4);
    if (type_at(arg_of(ex->node, 3))->rank > 4)
        scale = spell(ex, &scale, 1, "Reshape(a, [1])");
    value scores =
        spell(ex, VALUES(query, key, scale), "Mul(MatMul(a, Transpose(b, perm=[0, 1, 3, 2])), c)");
    if (literal_of(ex->node, "softcap").real != 0)
        scores = spell(ex, &scores, 1, "Mul(Tanh(Div(a, $softcap)), $softcap)");
    if (*mask)
        scores = add_node(ex, "Add", VALUES(scores, mask));
    if (*mask && FLAG_OF(ex->node, "mask_fills"))
        scores = spell(ex, VALUES(mask, scores), "Where(LessOrEqual(a, -1e30), a, b)");
    if (FLAG_OF(ex->node, "causal"))
        scores = spell(ex, VALUES(band(ex), scores), "Where(a, b, -inf)");
    value weights = spell(ex, &scores, 1, "Softmax(a, axis=3)");
    if (FLAG_OF(ex->node, "masked_to_zero"))
        weights = spell(ex, VALUES(weights, scores), "Where(Equal(ReduceMax(b, [3]), -inf), 0, a)");
    if (FLAG_OF(ex->node, "nan_to_zero"))
        weights = spell(ex, &weights, 1, "Where(IsNaN(a), 0, a)");
    return heads_first(ex, add_node(ex, "MatMul", VALUES(weights, for_each_head(ex, 2))));
}

static value channels(exporter *ex, value x, fxq_dim start, fxq_dim end, int step) {
    value from = sizes_value(ex, &start, 1);
    return spell(ex, VALUES(x, from, sizes_value(ex, &end, 1)), "Slice(a, b, c, [-1], [%d])", step);
}

/* Undoes the split of `like` into the first and the second channels of its pairs. */
static value join_pairs(exporter *ex, value first, value second, const fxq_tensor *like) {
    if (!FLAG_OF(ex->node, "interleaved"))
        return spell(ex, VALUES(first, second), "Concat(a, b, axis=-1)");
    return spell(
        ex, VALUES(first, second, sizes_value(ex, like->shape, like->rank)),
        "Reshape(Concat(Unsqueeze(a, [-1]), Unsqueeze(b, [-1]), axis=-1), c, allowzero=1)");
}

static value rotary(exporter *ex) {
    const bool by_pair = FLAG_OF(ex->node, "by_pair");
    const bool interleaved = FLAG_OF(ex->node, "interleaved");
    fxq_tensor type = *type_at(ex->node);
    fxq_dim size = last_dim(&type);
    fxq_dim turned = DIM(ex, MUL, last_dim(type_at(arg_of(ex->node, 1))), 1 + by_pair);
    fxq_dim pairs = DIM(ex, FLOOR_DIV, turned, 2);
    type.shape[type.rank - 1] = turned;
    value whole = arg_value(ex, 0);
    value cosine = arg_value(ex, 1);
    value sine = arg_value(ex, 2);
    value x = turned == size ? whole : channels(ex, whole, 0, turned, 1);
    value a = channels(ex, x, 0, interleaved ? turned : pairs, 1 + interleaved);
    value b = channels(ex, x, interleaved ? 1 : pairs, turned, 1 + interleaved);
    value y = NULL;
    if (by_pair) {
        value first = spell(ex, VALUES(a, b, cosine, sine), "Sub(Mul(a, c), Mul(b, d))");
        value second = spell(ex, VALUES(a, b, cosine, sine), "Add(Mul(b, c), Mul(a, d))");
        y = join_pairs(ex, first, second, &type);
    } else {
        value swapped = join_pairs(ex, add_node(ex, "Neg", &b, 1), a, &type);
        y = spell(ex, VALUES(x, swapped, cosine, sine), "Add(Mul(a, c), Mul(b, d))");
    }
    return turned == size ? y
                          : spell(ex, VALUES(y, channels(ex, whole, turned, size, 1)),
                                  "Concat(a, b, axis=-1)");
}

const export_row export_attention_ops[] = {
    {"attention", .write = attention},
    {"rotary", .write = rotary},
    {0},
};
