/* Finding whole ops in the pieces that exporters cut them into. */
#include "ops/ops.h"
#include "pass/pass.h"
#include "pass/rewrite.h"

static bool over_last_axis(const fxq_match *m) {
    const fxq_node *mean = fxq_match_value(m, "mean");
    const int_list *axes = &((const reduce_attrs *)mean->attrs)->axes;
    return axes->count == 1 && axes->at[0] == mean->results->rank - 1;
}

/* Inference would take one element for a free length, and refuse it only at run time. */
static bool spans_the_row(const fxq_match *m) {
    const fxq_tensor *vector = fxq_match_value(m, "vector")->results;
    return vector->rank == 1 && vector->shape[0] == last_dim(fxq_match_value(m, "x")->results);
}

/* A free size may turn out to be 1, which matmul broadcasts and attention does not. */
static bool nothing_broadcasts(const fxq_match *m) {
    const fxq_tensor *q = fxq_match_value(m, "q")->results;
    const fxq_tensor *k = fxq_match_value(m, "k")->results;
    const fxq_tensor *v = fxq_match_value(m, "v")->results;
    const fxq_node *mask = fxq_match_value(m, "mask");
    if (q->rank != 4 || k->rank != 4 || v->rank != 4)
        return false;
    return q->shape[0] == k->shape[0] && q->shape[0] == v->shape[0] && q->shape[1] == k->shape[1] &&
           q->shape[1] == v->shape[1] &&
           (!mask || (mask->results->rank && last_dim(mask->results) == k->shape[3]));
}

/* Adding a value this low gives that value, whatever the score was. */
static bool fills_with_lowest(const fxq_match *m) {
    const fxq_tensor *fill = constant_of(fxq_match_value(m, "fill"));
    return fill && element_real(fill, 0) < -1e30 && nothing_broadcasts(m);
}

/* clang-format off */

/* x * gate / 2, in each grouping. */
#define HALF_GATED(name, gate, op)                                                                 \
    {name, "mul(mul(x, " gate "), 0.5)", op "(x)"},                                                \
    {name, "mul(mul(x, 0.5), " gate ")", op "(x)"},                                                \
    {name, "mul(x, mul(" gate ", 0.5))", op "(x)"}

#define ROOT_MEAN_SQUARE "sqrt(add(mean@mean(mul(x, x)), e:scalar))"

#define WEIGHT_AND_BIAS(op)                                                                        \
    {op "-weight", "mul(n@" op "(x), vector:const)", op "(x, vector, ..n)", spans_the_row},      \
    {op "-bias", "add(n@" op "(x, w?), vector:const)", op "(x, w, vector, ..n)", spans_the_row}

/* PyTorch's scaled_dot_product_attention also zeroes the weights that are NaN. */
#define WEIGHTED(scores, rest, guard)                                                              \
    {"attention", "matmul(softmax(" scores ", axis=3), v)",                                        \
     "attention(q, transpose(k, perm=[0, 1, 3, 2]), v, " rest ")", guard},                         \
    {"attention", "matmul(where(isnan(p), 0, p@softmax(" scores ", axis=3)), v)",                  \
     "attention(q, transpose(k, perm=[0, 1, 3, 2]), v, " rest ", nan_to_zero=true)", guard}

#define ATTENTION(scores, scale)                                                                   \
    WEIGHTED(scores, scale, nothing_broadcasts),                                                   \
    WEIGHTED("add(" scores ", mask)", scale ", mask", nothing_broadcasts),                         \
    WEIGHTED("where(mask, fill:scalar, " scores ")", scale ", where(mask, fill, 0)",               \
             fills_with_lowest)

static const rule rules[] = {
    {"silu", "mul(x, sigmoid(x))", "silu(x)"},
    {"hardswish", "mul(x, hardsigmoid(x, alpha=0.16666667, beta=0.5))", "hardswish(x)"},
    HALF_GATED("gelu", "add(erf(div(x, 1.41421356)), 1)", "gelu"),
    HALF_GATED("gelu", "add(erf(mul(x, 0.70710678)), 1)", "gelu"),
    HALF_GATED("gelu-tanh",
               "add(tanh(mul(add(x, mul(mul(mul(x, x), x), 0.044715)), 0.79788456)), 1)",
               "gelu_tanh"),

    {"rms-norm", "div(x, " ROOT_MEAN_SQUARE ")", "rms_norm(x, eps=$e)", over_last_axis},
    {"rms-norm", "mul(x, reciprocal(" ROOT_MEAN_SQUARE "))", "rms_norm(x, eps=$e)", over_last_axis},
    {"layer-norm", "n@rms_norm(sub(x, mean@mean(x)))", "layer_norm(x, ..n)", over_last_axis},
    WEIGHT_AND_BIAS("layer_norm"),
    WEIGHT_AND_BIAS("rms_norm"),

    ATTENTION("matmul(q, k)", "1"),
    ATTENTION("mul(matmul(q, k), s:scalar)", "s"),
    ATTENTION("div(matmul(q, k), s:scalar)", "reciprocal(s)"),
    {"scaled-query", "a@attention(mul(q, c:scalar), k, v, s, mask?)",
     "attention(q, k, v, mul(s, c), mask, ..a)"},
    {"scaled-key", "a@attention(q, t@transpose(mul(k, c:scalar)), v, s, mask?)",
     "attention(q, transpose(k, ..t), v, mul(s, c), mask, ..a)"},
    {0},
};

/* clang-format on */

static void recognize(fxq_graph *g) {
    rewrite(g, rules);
}

const pass pass_recognize = {
    "recognize",
    "find layer norm, RMS norm, GELU, SiLU, hardswish and attention in their exported spellings",
    recognize,
};
