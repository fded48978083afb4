/* Recognizing attention, which is two products with a softmax between them. Exporters scale, mask
 * and reshape the scores in too many orders for patterns, so this follows them from the softmax
 * back. */
#include "pass/attention.h"

#include "ops/attention.h"
#include "pass/reshape.h"

#include <assert.h>
#include <math.h>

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
    /* Some free sizes are not certain to be equal. If one turns out to be 1, the ops broadcast it,
     * which attention does only in its mask. */
    bool may_broadcast;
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

/* Whether the shapes differ at most in free sizes. */
static bool may_match(const fxq_node *n, const fxq_tensor *a, const fxq_tensor *b) {
    bool may = a->rank == b->rank;
    for (int axis = 0; may && axis < a->rank; axis++)
        may = a->shape[axis] == b->shape[axis] ||
              (a->shape[axis] != 1 && b->shape[axis] != 1 &&
               dims_may_equal(&n->graph->dims, a->shape[axis], b->shape[axis]));
    return may;
}

static bool pairs_matrices(attention_parts *parts, const fxq_node *product) {
    fxq_tensor left = batch_axes(arg(product, 0)->results);
    fxq_tensor right = batch_axes(arg(product, 1)->results);
    const bool is_same = same_shape(&left, &right);
    /* One head of keys and values may serve all the heads. */
    if (left.rank == 2 && right.rank == 2 && right.shape[1] == 1 && dim_is_constant(left.shape[1]))
        right.shape[1] = left.shape[1];
    if (!may_match(product, &left, &right))
        return false;
    parts->may_broadcast = parts->may_broadcast || !is_same;
    return true;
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
    if (!may_match(n, arg(n, side)->results, n->results))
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
        return pairs_matrices(parts, n);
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
                           score_step step, const fxq_tensor *frame) {
    const fxq_node *n = step.node;
    fxq_node *other = by_heads(g, parts, arg(n, n->op == &op_add ? 1 - step.side : 0), frame);
    if (n->op == &op_add)
        return mask ? CALL(g, &op_add, NULL, mask, other) : other;
    fxq_node *fill = reshape_to(g, arg(n, 3 - step.side), &(fxq_tensor){0});
    mask = mask ? mask : graph_scalar(g, "number", FXQ_F32, 0);
    return CALL(g, &op_where, NULL, other, step.side == 1 ? mask : fill,
                step.side == 1 ? fill : mask);
}

/* Where the ops might broadcast, this repeats `x` over the leading axes of `frame`, and to that
 * many rows. It costs nothing at sizes that turn out equal. */
static fxq_node *operand_by_heads(fxq_graph *g, const attention_parts *parts, fxq_node *x,
                                  const fxq_tensor *frame, fxq_dim rows) {
    if (!x)
        return NULL;
    shape_attrs wide = {{frame->rank}};
    memcpy(wide.shape.at, frame->shape, sizeof wide.shape.at);
    wide.shape.at[frame->rank - 2] = rows;
    wide.shape.at[frame->rank - 1] = 1;
    fxq_tensor to = {.rank = 4, .shape = {parts->batch, parts->heads, rows, last_dim(x->results)}};
    return reshape_to(g, parts->may_broadcast ? CALL(g, &op_expand, &wide, x) : x, &to);
}

/* Moves a factor of the operand into the scale, where an expand would hide it from the rules. */
static fxq_node *unscaled(fxq_graph *g, const attention_parts *parts, fxq_node *x,
                          fxq_node **scale) {
    if (!parts->may_broadcast || !scales(x) || !is_scalar(arg(x, 1)->results) ||
        !same_shape(arg(x, 0)->results, x->results))
        return x;
    *scale = CALL(g, x->op, NULL, *scale, arg(x, 1));
    return arg(x, 0);
}

/* An expand of the operands stands for broadcasting only if no reshape regroups the axes. */
static bool check_broadcasting(attention_parts *parts, const fxq_node *root,
                               const fxq_node *softmax) {
    bool reshapes = !same_shape(arg(root, 0)->results, softmax->results);
    for (const score_step *step = parts->steps; step < parts->steps + parts->count; step++) {
        const fxq_node *n = step->node;
        if (n->op == &op_reshape)
            reshapes = true;
        else if (!same_shape(arg(n, step->side)->results, n->results))
            parts->may_broadcast = true;
    }
    return !parts->may_broadcast || !reshapes;
}

/* Batched products have one axis for the batch and the heads. If that was made from two, using
 * those leaves the heads where they lie, and spares the mask a copy for each. */
static void choose_heads(fxq_graph *g, attention_parts *parts, const fxq_tensor *frame) {
    const fxq_node *query = arg(parts->product, 0);
    const fxq_tensor *apart = keeps_matrices(query) ? arg(query, 0)->results : NULL;
    if (frame->rank == 3 && apart && apart->rank == 4 &&
        dim_mul(&g->dims, apart->shape[0], apart->shape[1]) == frame->shape[0])
        frame = apart;
    parts->batch = batch_of(g, frame);
    parts->heads = size_from_end(frame, 3);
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

fxq_node *fuse_attention(fxq_graph *g, const fxq_match *m) {
    const fxq_node *root = fxq_match_root(m);
    attention_parts parts = {.attrs.group = 1};
    const fxq_node *softmax = softmax_behind(arg(root, 0), &parts);
    if (!softmax || !pairs_matrices(&parts, root) ||
        !trace_scores(&parts, arg(softmax, 0), 0, false) ||
        !check_broadcasting(&parts, root, softmax))
        return NULL;
    fxq_dim queries = size_from_end(softmax->results, 2);
    /* The product with the values is legal only if the scores have that many columns. Their own
     * size may be a broadcast with a mask's, and expanding to that would copy a cache in each call.
     */
    fxq_dim keys = size_from_end(arg(root, 1)->results, 2);
    const fxq_tensor *whole = parts.may_broadcast ? root->results : softmax->results;
    choose_heads(g, &parts, whole);
    fxq_node *scale = graph_scalar(g, "number", FXQ_F32, 1);
    fxq_node *query = unscaled(g, &parts, arg(parts.product, 0), &scale);
    fxq_node *key = unscaled(g, &parts, arg(parts.product, 1), &scale);
    query = operand_by_heads(g, &parts, query, whole, queries);
    fxq_node *mask = NULL;
    parts.attrs.mask_fills = masks_by_filling(&parts);
    for (int i = parts.count - 1; i >= 0; i--) {
        const fxq_node *n = parts.steps[i].node;
        const fxq_tensor *frame = parts.may_broadcast ? whole : n->results;
        fxq_node *factor = scales(n) ? arg(n, 1 - parts.steps[i].side) : NULL;
        if (factor && is_scalar(factor->results))
            scale = CALL(g, n->op, NULL, scale, factor);
        else if (factor)
            query = CALL(g, n->op, NULL, query, by_heads(g, &parts, factor, frame));
        else if (n->op != &op_reshape)
            mask = masked_by(g, &parts, mask, parts.steps[i], frame);
    }
    /* The transpose goes where it meets the model's own: behind a reshape, but before an expand. */
    key = parts.may_broadcast ? operand_by_heads(g, &parts, swap_last_axes(g, key), whole, keys)
                              : swap_last_axes(g, operand_by_heads(g, &parts, key, whole,
                                                                   size_from_end(key->results, 2)));
    fxq_node *value = arg(root, 1);
    value = operand_by_heads(g, &parts, value, whole, size_from_end(value->results, 2));
    return reshape_to(g, CALL(g, &op_attention, &parts.attrs, query, key, value, scale, mask),
                      root->results);
}

fxq_node *narrow_mask(fxq_graph *g, const fxq_match *m) {
    const fxq_node *n = fxq_match_root(m);
    fxq_node *args[MAX_PARAMS] = {0};
    for (int i = 0; i < n->arg_count; i++)
        args[i] = arg(n, i);
    if (!is_call(args[ATTENTION_MASK], &op_expand))
        return NULL;
    args[ATTENTION_MASK] = arg(args[ATTENTION_MASK], 0);
    return graph_call(g, n->op, n->attrs, args, n->arg_count);
}

/* How many times in a row `n` repeats each head of its source, if it is an expand that does only
 * that, perhaps behind a reshape. Otherwise 0. */
static int64_t head_repeats(const fxq_node *n, int head_axis) {
    const fxq_node *copies = is_call(n, &op_reshape) ? arg(n, 0) : n;
    if (!is_call(copies, &op_expand) || arg(copies, 0)->results->rank != copies->results->rank)
        return 0;
    dim_table *t = &n->graph->dims;
    const fxq_tensor *from = arg(copies, 0)->results;
    const fxq_tensor *to = copies->results;
    fxq_dim times = 0;
    fxq_dim unit = 1; /* the elements that are repeated together */
    for (int axis = 0; axis < to->rank; axis++) {
        if (from->shape[axis] == to->shape[axis])
            unit = times ? dim_mul(t, unit, to->shape[axis]) : 1;
        else if (times || from->shape[axis] != 1 || to->shape[axis] == 0)
            return 0;
        else
            times = to->shape[axis];
    }
    const fxq_dim *shape = n->results->shape;
    return times && dim_is_constant(times) && dim_is_constant(shape[head_axis]) &&
                   shape[head_axis] % times == 0 &&
                   unit == (head_axis == 1 ? dim_mul(t, shape[2], shape[3]) : shape[3])
               ? times
               : 0;
}

static bool swaps_heads_and_tokens(const fxq_node *n) {
    static const fxq_dim swap[] = {0, 2, 1, 3};
    return is_call(n, &op_transpose) &&
           memcmp(((const transpose_attrs *)n->attrs)->perm.at, swap, sizeof swap) == 0;
}

fxq_node *group_heads(fxq_graph *g, const fxq_match *m) {
    const fxq_node *n = fxq_match_root(m);
    attention_attrs attrs = *(const attention_attrs *)n->attrs;
    fxq_node *args[MAX_PARAMS] = {0};
    assert(n->arg_count > ATTENTION_VALUE);
    for (int i = 0; i < n->arg_count; i++)
        args[i] = arg(n, i);
    bool is_swapped = swaps_heads_and_tokens(args[ATTENTION_KEY]) &&
                      swaps_heads_and_tokens(args[ATTENTION_VALUE]);
    int head_axis = is_swapped == (attrs.tokens_first != 0) ? 1 : 2;
    for (int i = ATTENTION_KEY; is_swapped && i <= ATTENTION_VALUE; i++)
        args[i] = arg(args[i], 0);
    int64_t times = head_repeats(args[ATTENTION_KEY], head_axis);
    if (!times || times != head_repeats(args[ATTENTION_VALUE], head_axis))
        return NULL;
    for (int i = ATTENTION_KEY; i <= ATTENTION_VALUE; i++) {
        fxq_tensor type = *args[i]->results;
        type.shape[head_axis] /= times;
        const fxq_node *copies = is_call(args[i], &op_reshape) ? arg(args[i], 0) : args[i];
        args[i] = reshape_to(g, arg(copies, 0), &type);
        args[i] = is_swapped ? CALL(g, &op_transpose, arg(n, i)->attrs, args[i]) : args[i];
    }
    attrs.group = size_mul(attrs.group, times);
    return graph_call(g, n->op, &attrs, args, n->arg_count);
}
