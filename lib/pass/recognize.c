/* Finding whole ops in the pieces that exporters cut them into. */
#include "ops/ops.h"
#include "pass/attention.h"
#include "pass/pass.h"
#include "pass/rewrite.h"
#include "pass/rotary.h"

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

#define FIRST_OF_PAIR "first@sub(mul(a, cosine), mul(b, sine))"
#define SECOND_OF_PAIR "add(mul(b, cosine), mul(a, sine))"

static const rule rules[] = {
    {"silu", "mul(x, sigmoid(x))", "silu(x)"},
    {"silu", "div(x, add(exp(neg(x)), 1))", "silu(x)"},
    {"hardswish", "mul(x, hardsigmoid(x, alpha=0.16666667, beta=0.5))", "hardswish(x)"},
    HALF_GATED("gelu", "add(erf(div(x, 1.41421356)), 1)", "gelu"),
    HALF_GATED("gelu", "add(erf(mul(x, 0.70710678)), 1)", "gelu"),
    HALF_GATED("gelu-tanh",
               "add(tanh(mul(add(x, mul(mul(mul(x, x), x), 0.044715)), 0.79788456)), 1)",
               "gelu_tanh"),
    HALF_GATED("gelu-tanh",
               "add(tanh(mul(mul(x, 0.79788456), add(mul(mul(x, 0.044715), x), 1))), 1)",
               "gelu_tanh"),

    {"rms-norm", "div(x, " ROOT_MEAN_SQUARE ")", "rms_norm(x, eps=$e)", over_last_axis},
    {"rms-norm", "mul(x, reciprocal(" ROOT_MEAN_SQUARE "))", "rms_norm(x, eps=$e)", over_last_axis},
    {"layer-norm", "n@rms_norm(sub(x, mean@mean(x)))", "layer_norm(x, ..n)", over_last_axis},
    WEIGHT_AND_BIAS("layer_norm"),
    WEIGHT_AND_BIAS("rms_norm"),

    {"rotary", "add(mul(x, cosine), mul(turned, sine))", NULL, rotates_whole, fuse_whole_rotation},
    {"rotary-halves", "concat(" FIRST_OF_PAIR ", " SECOND_OF_PAIR ")", NULL, rotates_by_pair,
     fuse_rotation_by_pair},
    {"rotary-stacked", "concat(reshape(" FIRST_OF_PAIR "), reshape(" SECOND_OF_PAIR "))", NULL,
     rotates_by_pair, fuse_rotation_by_pair},
    /* Stacked pairs are flattened again after the concat. */
    {"reshaped-rotary", "reshape(reshape(r@rotary(x, cosine, sine)))", "r"},
    {"partial-rotary", "concat(r@rotary(slice(x, start=0, step=1), cosine, sine), slice(x, step=1))",
     "rotary(x, cosine, sine, ..r)", keeps_the_rest},

    {"attention", "matmul(weights, v)", .build = fuse_attention},
    {"scaled-query", "a@attention(mul(q, c:scalar), k, v, s, mask?)",
     "attention(q, k, v, mul(s, c), mask, ..a)"},
    {"scaled-key", "a@attention(q, t@transpose(mul(k, c:scalar)), v, s, mask?)",
     "attention(q, transpose(k, ..t), v, mul(s, c), mask, ..a)"},
    {"divided-query", "a@attention(div(q, c:scalar), k, v, s, mask?)",
     "attention(q, k, v, div(s, c), mask, ..a)"},
    {"divided-key", "a@attention(q, t@transpose(div(k, c:scalar)), v, s, mask?)",
     "attention(q, transpose(k, ..t), v, div(s, c), mask, ..a)"},
    {"expanded-mask", "attention(q, k, v, s, mask)", .build = narrow_mask},
    {0},
};

/* clang-format on */

static void recognize(fxq_graph *g) {
    rewrite(g, rules);
}

const pass pass_recognize = {
    "recognize",
    "find norms, GELU, SiLU, hardswish, rotary embeddings and attention in their exported "
    "spellings",
    recognize,
};
