/* Finding whole ops in the pieces that exporters cut them into. */
#include "ops/ops.h"
#include "pass/pass.h"
#include "pass/rewrite.h"

static bool reduces_last_axis(const fxq_node *n) {
    const int_list *axes = &((const reduce_attrs *)n->attrs)->axes;
    return axes->count == 1 && axes->at[0] == n->results->rank - 1;
}

static bool over_last_axis(const match *m) {
    return reduces_last_axis(matched(m, "mean")) && reduces_last_axis(matched(m, "variance"));
}

/* A free size may turn out to be 1, which matmul broadcasts and attention does not. */
static bool nothing_broadcasts(const match *m) {
    const fxq_tensor *q = matched(m, "q")->results;
    const fxq_tensor *k = matched(m, "k")->results;
    const fxq_tensor *v = matched(m, "v")->results;
    const fxq_node *mask = matched(m, "mask");
    if (q->rank != 4 || k->rank != 4 || v->rank != 4)
        return false;
    return q->shape[0] == k->shape[0] && q->shape[0] == v->shape[0] && q->shape[1] == k->shape[1] &&
           q->shape[1] == v->shape[1] &&
           (!mask || (mask->results->rank && last_dim(mask->results) == k->shape[3]));
}

/* x * gate / 2, in each grouping. */
#define HALF_GATED(name, gate, op)                        \
    {name, "mul(mul(x, " gate "), 0.5)", op "(x)"},       \
        {name, "mul(mul(x, 0.5), " gate ")", op "(x)"}, { \
        name, "mul(x, mul(" gate ", 0.5))", op "(x)"      \
    }

#define ATTENTION(scores, scale)                                                         \
    {"attention", "matmul(softmax(" scores ", axis=3), v)",                              \
     "attention(q, transpose(k, perm=[0, 1, 3, 2]), v, " scale ")", nothing_broadcasts}, \
    {                                                                                    \
        "masked-attention", "matmul(softmax(add(" scores ", mask), axis=3), v)",         \
            "attention(q, transpose(k, perm=[0, 1, 3, 2]), v, " scale ", mask)",         \
            nothing_broadcasts                                                           \
    }

static const rule rules[] = {
    {"silu", "mul(x, sigmoid(x))", "silu(x)"},
    {"hardswish", "mul(x, hardsigmoid(x, alpha=0.16666667, beta=0.5))", "hardswish(x)"},
    HALF_GATED("gelu", "add(erf(div(x, 1.41421356)), 1)", "gelu"),
    HALF_GATED("gelu", "add(erf(mul(x, 0.70710678)), 1)", "gelu"),
    HALF_GATED("gelu-tanh", "add(tanh(mul(add(x, mul(pow(x, 3), 0.044715)), 0.79788456)), 1)",
               "gelu_tanh"),

    {"layer-norm", "div(d@sub(x, mean@mean(x)), sqrt(add(variance@mean(mul(d, d)), e:scalar)))",
     "layer_norm(x, eps=$e)", over_last_axis},
    {"layer-norm-weight", "mul(n@layer_norm(x), w:const)", "layer_norm(x, w, ..n)"},
    {"layer-norm-bias", "add(n@layer_norm(x, w?), b:const)", "layer_norm(x, w, b, ..n)"},

    ATTENTION("matmul(q, k)", "1"),
    ATTENTION("mul(matmul(q, k), s:scalar)", "s"),
    ATTENTION("div(matmul(q, k), s:scalar)", "reciprocal(s)"),
    {"scaled-query", "a@attention(mul(q, c:scalar), k, v, s, mask?)",
     "attention(q, k, v, mul(s, c), mask, ..a)"},
    {"scaled-key", "a@attention(q, t@transpose(mul(k, c:scalar)), v, s, mask?)",
     "attention(q, transpose(k, ..t), v, mul(s, c), mask, ..a)"},
    {0},
};

static void recognize(fxq_graph *g) {
    rewrite(g, rules);
}

const pass pass_recognize = {
    "recognize",
    "find layer norm, GELU, SiLU, hardswish and attention in their exported spellings",
    recognize,
};
