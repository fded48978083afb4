/* Finding whole ops in the pieces that exporters cut them into. */
#include "ops/ops.h"
#include "pass/pass.h"
#include "pass/reshape.h"
#include "pass/rewrite.h"

#include <math.h>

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

/* Attention is two products with a softmax between them. Exporters scale, mask and reshape the
 * scores in too many orders for patterns, so this follows them from the softmax back. */

enum { MOST_SCORE_STEPS = 10 };

typedef struct score_step {
    const fxq_node *node;
    int side; /* the argument that holds the scores */
} score_step;

typedef struct attention_parts {
    fxq_node *product;
    score_step steps[MOST_SCORE_STEPS]; /* the last comes first */
    int count;
    fxq_dim batch, heads;
    attention_attrs attrs;
} attention_parts;

static bool is_filled_with(const fxq_node *n, double low, double high) {
    const fxq_tensor *t = constant_of(is_call(n, &op_expand) ? arg(n, 0) : n);
    for (int64_t i = 0; t && i < tensor_count(t); i++)
        if (!(element_real(t, i) >= low && element_real(t, i) <= high))
            return false;
    return t != NULL;
}

static bool keeps_matrices(const fxq_node *n) {
    const fxq_tensor *from = is_call(n, &op_reshape) ? arg(n, 0)->results : NULL;
    const fxq_tensor *to = n->results;
    return from && from->rank >= 2 && to->rank >= 2 && last_dim(from) == last_dim(to) &&
           from->shape[from->rank - 2] == to->shape[to->rank - 2];
}

/* A free size may turn out to be 1, which matmul broadcasts and attention does not. */
static bool nothing_broadcasts(const fxq_node *product) {
    fxq_tensor left = batch_axes(arg(product, 0)->results);
    fxq_tensor right = batch_axes(arg(product, 1)->results);
    return same_shape(&left, &right);
}

static int use_count(const fxq_node *n) {
    int count = 0;
    EACH_USE(u, n) {
        count++;
    }
    return count;
}

static bool is_chain(const fxq_node *test, const fxq_op *const *ops, const fxq_node *scores) {
    for (; *ops; test = arg(test, 0), ops++) {
        if (!is_call(test, *ops) || !only_user(test) ||
            (*ops == &op_equal && !is_filled_with(arg(test, 1), -INFINITY, -INFINITY)))
            return false;
        const int_list *axes =
            test->op == &op_amax ? &((const reduce_attrs *)test->attrs)->axes : NULL;
        if (axes && (axes->count != 1 || axes->at[0] != scores->results->rank - 1))
            return false;
    }
    return test == scores;
}

/* "not any(scores != -inf)", as PyTorch writes it, or "max(scores) == -inf". */
static bool finds_masked_rows(const fxq_node *test, const fxq_node *scores) {
    static const fxq_op *const none_shown[] = {&op_not, &op_amax, &op_not, &op_equal, NULL};
    static const fxq_op *const lowest_peak[] = {&op_equal, &op_amax, NULL};
    return is_chain(test, none_shown, scores) || is_chain(test, lowest_peak, scores);
}

/* Looks through reshapes, and through the zeroing of the weights of rows that are all masked. */
static const fxq_node *softmax_behind(const fxq_node *weights, attention_parts *parts) {
    while (keeps_matrices(weights) && only_user(weights))
        weights = arg(weights, 0);
    bool zeroes = is_call(weights, &op_where) && is_filled_with(arg(weights, 1), 0, 0);
    const fxq_node *softmax = zeroes ? arg(weights, 2) : weights;
    if (!only_user(weights) || !is_call(softmax, &op_softmax) ||
        !same_shape(softmax->results, weights->results) ||
        ((const axis_attrs *)softmax->attrs)->axis != softmax->results->rank - 1)
        return NULL;
    const fxq_node *test = arg(weights, 0);
    bool by_nan = zeroes && is_call(test, &op_isnan) && only_user(test) && arg(test, 0) == softmax;
    bool by_scores = zeroes && finds_masked_rows(test, arg(softmax, 0));
    parts->attrs.nan_to_zero = by_nan;
    parts->attrs.masked_to_zero = by_scores;
    return zeroes == (by_nan || by_scores) && use_count(softmax) == 1 + by_nan &&
                   use_count(arg(softmax, 0)) == 1 + by_scores
               ? softmax
               : NULL;
}

static bool scales(const fxq_node *n) {
    return n->op == &op_mul || n->op == &op_div;
}

/* A factor may differ by head or by query, but not by key. A fill must be low enough to stand in
 * the mask. */
static bool is_score_step(const fxq_node *n, int side) {
    if (is_call(n, &op_reshape))
        return keeps_matrices(n);
    if (!same_shape(arg(n, side)->results, n->results))
        return false;
    if (n->op == &op_where)
        return side > 0 && is_scalar(arg(n, 3 - side)->results) &&
               is_filled_with(arg(n, 3 - side), -INFINITY, HIGHEST_FILL);
    const fxq_tensor *factor = scales(n) ? arg(n, 1 - side)->results : NULL;
    return n->op == &op_add ||
           (factor && (n->op == &op_mul || side == 0) && (!factor->rank || last_dim(factor) == 1));
}

/* `scaled` says that a factor follows, which a mask before it would have to take too. */
static bool trace_scores(attention_parts *parts, fxq_node *n, int count, bool scaled) {
    parts->product = n;
    parts->count = count;
    if (is_call(n, &op_matmul))
        return nothing_broadcasts(n);
    if (!n->op || count == MOST_SCORE_STEPS || (scaled && !scales(n) && n->op != &op_reshape))
        return false;
    for (int side = 0; side < n->arg_count; side++) {
        parts->steps[count] = (score_step){n, side};
        if (arg(n, side) && only_user(arg(n, side)) && is_score_step(n, side) &&
            trace_scores(parts, arg(n, side), count + 1, scaled || scales(n)))
            return true;
    }
    return false;
}

static fxq_dim size_from_end(const fxq_tensor *t, int place) {
    return t->rank >= place ? t->shape[t->rank - place] : 1;
}

static fxq_dim batch_of(fxq_graph *g, const fxq_tensor *t) {
    fxq_dim batch = 1;
    for (int axis = 0; axis < t->rank - 3; axis++)
        batch = dim_mul(&g->dims, batch, t->shape[axis]);
    return batch;
}

/* Gives `x`, which broadcasts to `frame`, the axes [batch, heads, rows, columns]. */
static fxq_node *by_heads(fxq_graph *g, const attention_parts *parts, fxq_node *x,
                          const fxq_tensor *frame) {
    const fxq_tensor *type = x->results;
    bool same_heads = size_from_end(frame, 3) == parts->heads;
    bool one_batch = batch_of(g, type) == 1;
    fxq_tensor to = {type->dtype,
                     4,
                     {parts->batch, parts->heads, size_from_end(type, 2), size_from_end(type, 1)}};
    if (same_heads && frame->rank == 4 && type->rank <= 4)
        return x;
    if (one_batch && (same_heads || size_from_end(type, 3) == 1)) {
        to.shape[0] = 1;
        to.shape[1] = size_from_end(type, 3);
        return reshape_to(g, x, &to);
    }
    shape_attrs wide = {{frame->rank}};
    for (int axis = 0; axis < frame->rank; axis++)
        wide.shape.at[axis] = axis < frame->rank - 2 - same_heads ? frame->shape[axis] : 1;
    to.shape[1] = same_heads ? size_from_end(type, 3) : parts->heads;
    fxq_node *spread = CALL(g, &op_expand, &wide, x);
    return reshape_to(g, spread && same_shape(spread->results, type) ? x : spread, &to);
}

static fxq_node *masked_by(fxq_graph *g, const attention_parts *parts, fxq_node *mask,
                           score_step step) {
    const fxq_node *n = step.node;
    fxq_node *other = by_heads(g, parts, arg(n, n->op == &op_add ? 1 - step.side : 0), n->results);
    if (n->op == &op_add)
        return mask ? CALL(g, &op_add, NULL, mask, other) : other;
    fxq_node *fill = reshape_to(g, arg(n, 3 - step.side), &(fxq_tensor){0});
    mask = mask ? mask : graph_scalar(g, "number", FXQ_F32, 0);
    return CALL(g, &op_where, NULL, other, step.side == 1 ? mask : fill,
                step.side == 1 ? fill : mask);
}

static fxq_node *operand_by_heads(fxq_graph *g, const attention_parts *parts, fxq_node *x) {
    fxq_dim rows = size_from_end(x->results, 2);
    return reshape_to(
        g, x,
        &(fxq_tensor){.rank = 4,
                      .shape = {parts->batch, parts->heads, rows, last_dim(x->results)}});
}

/* A fill hides a NaN, but a low value that is added does not, and one mask cannot tell them apart.
 */
static bool masks_by_filling(const attention_parts *parts) {
    bool fills = false;
    for (const score_step *step = parts->steps; step < parts->steps + parts->count; step++) {
        if (step->node->op == &op_add &&
            !is_filled_with(arg(step->node, 1 - step->side), HIGHEST_FILL / 2, INFINITY))
            return false;
        fills = fills || step->node->op == &op_where;
    }
    return fills;
}

static fxq_node *fuse_attention(fxq_graph *g, const fxq_match *m) {
    const fxq_node *root = fxq_match_root(m);
    attention_parts parts = {0};
    const fxq_node *softmax = softmax_behind(arg(root, 0), &parts);
    if (!softmax || !nothing_broadcasts(root) || !trace_scores(&parts, arg(softmax, 0), 0, false))
        return NULL;
    parts.batch = batch_of(g, softmax->results);
    parts.heads = size_from_end(softmax->results, 3);
    fxq_node *query = operand_by_heads(g, &parts, arg(parts.product, 0));
    fxq_node *scale = graph_scalar(g, "number", FXQ_F32, 1);
    fxq_node *mask = NULL;
    parts.attrs.mask_fills = masks_by_filling(&parts);
    for (int i = parts.count - 1; i >= 0; i--) {
        const fxq_node *n = parts.steps[i].node;
        fxq_node *factor = scales(n) ? arg(n, 1 - parts.steps[i].side) : NULL;
        if (factor && is_scalar(factor->results))
            scale = CALL(g, n->op, NULL, scale, factor);
        else if (factor)
            query = CALL(g, n->op, NULL, query, by_heads(g, &parts, factor, n->results));
        else if (n->op != &op_reshape)
            mask = masked_by(g, &parts, mask, parts.steps[i]);
    }
    transpose_attrs flip = {{4, {0, 1, 3, 2}}};
    fxq_node *key =
        CALL(g, &op_transpose, &flip, operand_by_heads(g, &parts, arg(parts.product, 1)));
    fxq_node *value = operand_by_heads(g, &parts, arg(root, 1));
    return reshape_to(g, CALL(g, &op_attention, &parts.attrs, query, key, value, scale, mask),
                      root->results);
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

    {"attention", "matmul(weights, v)", .build = fuse_attention},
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
