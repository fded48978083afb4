/* Where activations are quantized and dequantized. None of these rewrites changes a code. */
#include "lower/epilogue.h"
#include "lower/qdq.h"

/* How many ops may lie between a conversion and the op that absorbs it. */
enum { FARTHEST = 6 };

bool only_selects(const fxq_node *n) {
    return n->op == &op_max_pool || has_trait(n, OP_MOVES_DATA);
}

bool is_data_arg(const fxq_node *n, int index) {
    return arg(n, index) && (n->op == &op_max_pool || op_arg_is_data(n->op, index));
}

fxq_node *select_from(const fxq_node *n, fxq_node *(*change)(const fxq_node *, fxq_node *),
                      const fxq_node *model) {
    fxq_graph *g = n->graph;
    fxq_node **args = ARENA_NEW(&g->arena, fxq_node *, n->arg_count);
    for (int i = 0; args && i < n->arg_count; i++)
        args[i] = is_data_arg(n, i) ? change(model, arg(n, i)) : arg(n, i);
    graph_inherit_origin(g, n);
    return args ? graph_call(g, n->op, n->attrs, args, n->arg_count) : NULL;
}

static bool same_values(const fxq_node *a, const fxq_node *b) {
    return constant_of(a) && constant_of(b) && a->results->rank == 0 && b->results->rank == 0 &&
           element_real(a->results, 0) == element_real(b->results, 0);
}

static bool same_params(const fxq_node *a, const fxq_node *b) {
    return same_values(arg(a, QUANTIZE_SCALE), arg(b, QUANTIZE_SCALE)) &&
           same_values(arg(a, QUANTIZE_ZERO_POINT), arg(b, QUANTIZE_ZERO_POINT)) &&
           ((const quantize_attrs *)a->attrs)->dtype == ((const quantize_attrs *)b->attrs)->dtype;
}

static bool has_ordinary_scale(const fxq_node *q) {
    const fxq_tensor *scale = constant_of(arg(q, QUANTIZE_SCALE));
    return scale && scale->rank == 0 && element_real(scale, 0) > 1e-35 &&
           element_real(scale, 0) < 1e35 && ((const quantize_attrs *)q->attrs)->dtype != FXQ_S32;
}

/* Whether quantizing what `d` dequantizes gives back the same codes. */
static bool undoes(const fxq_node *q, const fxq_node *d) {
    if (!is_call(d, &op_dequantize) || !same_params(q, d))
        return false;
    const quantize_attrs *to = q->attrs;
    const quantize_attrs *from = d->attrs;
    return to->qmin <= from->qmin && to->qmax >= from->qmax && has_ordinary_scale(q);
}

static bool is_round_trip(const fxq_match *m) {
    return undoes(fxq_match_root(m), fxq_match_value(m, "d"));
}

static bool same_quantize(const fxq_node *a, const fxq_node *b) {
    const quantize_attrs *first = a->attrs;
    const quantize_attrs *second = b->attrs;
    return is_call(a, &op_quantize) && same_params(a, b) && first->qmin == second->qmin &&
           first->qmax == second->qmax && first->divide == second->divide;
}

/* Some tools give each reader a pair of its own. */
static fxq_node *earlier_twin(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *q = fxq_match_root(m);
    EACH_USE(u, arg(q, QUANTIZE_X)) {
        if (u->user->order < q->order && u == u->user->args && same_quantize(u->user, q))
            return u->user;
    }
    return NULL;
}

static bool rounds_twice(const fxq_match *m) {
    return same_quantize(fxq_match_value(m, "first"), fxq_match_root(m)) && is_round_trip(m);
}

static bool never_copies(const fxq_node *n) {
    return n->op == &op_reshape || n->op == &op_transpose || n->op == &op_slice ||
           n->op == &op_concat || n->op == &op_max_pool;
}

/* Whether an int8 op that gives `n`, or a part of it, could give the codes of `q` instead. */
static bool could_absorb(const fxq_node *q, const fxq_node *n, int distance) {
    if (undoes(q, n))
        return true;
    if (!only_user(n) || distance == FARTHEST)
        return false;
    if (is_layer_activation(n) && (is_call(arg(n, 0), &op_conv) || is_call(arg(n, 0), &op_linear)))
        return could_absorb(q, arg(n, 0), distance + 1);
    bool computes = n->op == &op_conv || n->op == &op_linear || n->op == &op_avg_pool;
    bool passes = n->op == &op_relu || n->op == &op_clamp || n->op == &op_add || never_copies(n);
    for (int i = 0; i < (passes ? n->arg_count : computes); i++)
        if (((computes || n->op == &op_add) && is_call(arg(n, i), &op_dequantize)) ||
            (passes && could_absorb(q, arg(n, i), distance + 1)))
            return true;
    return false;
}

/* An op that only selects among its inputs can select among their codes. */
static fxq_node *quantize_earlier(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *q = fxq_match_root(m);
    const fxq_node *op = arg(q, QUANTIZE_X);
    if (!only_user(op) || !only_selects(op) || !has_ordinary_scale(q))
        return NULL;
    bool all_undone = true;
    for (int i = 0; i < op->arg_count; i++)
        all_undone = all_undone && (!is_data_arg(op, i) || undoes(q, arg(op, i)));
    return all_undone || (never_copies(op) && could_absorb(q, op, 0))
               ? select_from(op, convert_like, q)
               : NULL;
}

/* The dequantize that `n` selects from, if there is one. */
static const fxq_node *source_of(const fxq_node *n) {
    for (int distance = 0; distance < FARTHEST && never_copies(n) && n->arg_count == 1; distance++)
        n = arg(n, 0);
    return is_call(n, &op_dequantize) && has_ordinary_scale(n) ? n : NULL;
}

static fxq_node *codes_of_value(const fxq_node *source, fxq_node *x) {
    return x == source ? arg(x, QUANTIZE_X) : select_from(x, codes_of_value, source);
}

static fxq_node *dequantize_later(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_root(m);
    const fxq_node *source = source_of(arg(layer, 0));
    if (!source || source == arg(layer, 0))
        return NULL;
    fxq_node *x = convert_like(source, codes_of_value(source, arg(layer, 0)));
    graph_inherit_origin(g, layer);
    return CALL(g, layer->op, layer->attrs, x, arg(layer, 1), arg(layer, 2));
}

#define PAIR "d@dequantize(first@quantize(x, fs, fz), ds, dz)"

static const rule rules[] = {
    {"round-trip", "quantize(d@dequantize(x, xs, xz), ys, yz)", "x", is_round_trip},
    {"twin-quantize", "quantize(x, s, z)", .build = earlier_twin},
    {"relu-between-pairs", "q@quantize(relu(" PAIR "), s, z)", "quantize(relu(x), s, z, ..q)",
     rounds_twice},
    {"clamp-between-pairs", "q@quantize(c@clamp(" PAIR "), s, z)",
     "quantize(clamp(x, ..c), s, z, ..q)", rounds_twice},
    {"on-codes", "quantize(x, s, z)", .build = quantize_earlier},
    {"conv-on-codes", "conv(x, dequantize(w, s, z), b?)", .build = dequantize_later},
    {"linear-on-codes", "linear(x, dequantize(w, s, z), b?)", .build = dequantize_later},
    {0},
};

void move_conversions(fxq_graph *g) {
    rewrite(g, rules);
}
