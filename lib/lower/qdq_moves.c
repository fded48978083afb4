/* Moving and removing the conversions of activations.
 *
 * An int8 op can absorb only a dequantize right before it and a quantize right after it. So a
 * quantize moves up, and a dequantize down, across the ops that only select elements, and pairs
 * that round a value again in the same way are dropped. None of these rewrites changes a code. */
#include "lower/epilogue.h"
#include "lower/qdq.h"
#include "ops/layer.h"
#include "pass/reshape.h"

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

/* Whether both have the same type of codes, and the same constant scale and zero point. */
static bool same_params(coded a, coded b) {
    return same_values(a.scale, b.scale) && same_values(a.zero_point, b.zero_point) &&
           a.encoding.dtype == b.encoding.dtype;
}

/* Whether dequantizing and quantizing again is sure to give back each code. That takes codes that a
 * float holds exactly, and one constant scale that is far from overflow and underflow. */
static bool survives_round_trip(coded q) {
    const fxq_tensor *scale = constant_of(q.scale);
    return scale && q.encoding.per == FXQ_PER_TENSOR && element_real(scale, 0) > 1e-35 &&
           element_real(scale, 0) < 1e35 && has_byte_codes(q.encoding);
}

/* Whether `d` is a dequantize whose codes the quantize `q` would give back unchanged. */
static bool undoes(const fxq_node *q, const fxq_node *d) {
    if (!is_call(d, &op_dequantize))
        return false;
    coded to = conversion_of(q);
    coded from = conversion_of(d);
    return same_params(to, from) && to.encoding.qmin <= from.encoding.qmin &&
           to.encoding.qmax >= from.encoding.qmax && survives_round_trip(to);
}

static bool is_round_trip(const fxq_match *m) {
    return undoes(fxq_match_root(m), fxq_match_value(m, "d"));
}

/* Whether `a` is a quantize that would give any value the same codes as the quantize `b`. */
static bool same_quantize(const fxq_node *a, const fxq_node *b) {
    if (!is_call(a, &op_quantize))
        return false;
    coded first = conversion_of(a);
    coded second = conversion_of(b);
    return same_params(first, second) && same_codes(first.encoding, second.encoding) &&
           ((const quantize_attrs *)a->attrs)->divide == ((const quantize_attrs *)b->attrs)->divide;
}

/* An earlier, equal quantize of the same value. Some tools give each reader its own Q/DQ pair. */
static fxq_node *earlier_twin(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *q = fxq_match_root(m);
    EACH_USE(u, arg(q, 0)) {
        if (u->user->order < q->order && u == u->user->args && same_quantize(u->user, q))
            return u->user;
    }
    return NULL;
}

/* Whether the Q/DQ pair before an activation rounds exactly as the quantize after it does. */
static bool rounds_twice(const fxq_match *m) {
    return same_quantize(fxq_match_value(m, "first"), fxq_match_root(m)) && is_round_trip(m);
}

/* The selecting ops that a conversion may cross. Ops such as expand and gather, which repeat
 * elements freely, are left out. */
static bool can_be_crossed(const fxq_node *n) {
    return n->op == &op_reshape || n->op == &op_transpose || n->op == &op_slice ||
           n->op == &op_concat || n->op == &op_max_pool;
}

/* Whether moving the quantize `q` up to `n` would bring it to a dequantize that it cancels, or to
 * an op that will be int8 and can absorb it. `distance` counts the ops crossed so far. */
static bool could_absorb(const fxq_node *q, const fxq_node *n, int distance) {
    if (undoes(q, n))
        return true;
    if (!only_user(n) || distance == FARTHEST)
        return false;
    if (is_layer_activation(n) && has_int8_form(arg(n, 0)))
        return could_absorb(q, arg(n, 0), distance + 1);
    bool computes = has_int8_form(n) || n->op == &op_avg_pool;
    bool passes = n->op == &op_relu || n->op == &op_clamp || n->op == &op_add || can_be_crossed(n);
    for (int i = 0; i < (passes ? n->arg_count : computes); i++)
        if (((computes || n->op == &op_add) && is_call(arg(n, i), &op_dequantize)) ||
            (passes && could_absorb(q, arg(n, i), distance + 1)))
            return true;
    return false;
}

/* quantize(select(x)) becomes select(quantize(x)), if the quantize then cancels or fuses. */
static fxq_node *quantize_earlier(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *q = fxq_match_root(m);
    const fxq_node *op = arg(q, 0);
    if (!only_user(op) || !only_selects(op) || !survives_round_trip(conversion_of(q)))
        return NULL;
    bool all_undone = true;
    for (int i = 0; i < op->arg_count; i++)
        all_undone = all_undone && (!is_data_arg(op, i) || undoes(q, arg(op, i)));
    return all_undone || (can_be_crossed(op) && could_absorb(q, op, 0))
               ? select_from(op, convert_like, q)
               : NULL;
}

static fxq_tensor one_for_each_row(const fxq_tensor *x) {
    fxq_tensor rows = *x;
    rows.shape[x->rank ? x->rank - 1 : 0] = 1;
    return rows;
}

/* The dequantize that `n` comes from through a short chain of selecting ops, or NULL. With a scale
 * for each row, they must be reshapes that keep the rows. */
static const fxq_node *source_of(const fxq_node *n) {
    bool keeps_rows = true;
    for (int distance = 0; distance < FARTHEST && can_be_crossed(n) && n->arg_count == 1;
         distance++, n = arg(n, 0)) {
        const fxq_tensor *from = arg(n, 0)->results;
        keeps_rows = keeps_rows && n->op == &op_reshape && from->rank && n->results->rank > 1 &&
                     last_dim(from) == last_dim(n->results);
    }
    if (!is_call(n, &op_dequantize))
        return NULL;
    coded x = conversion_of(n);
    fxq_tensor rows = one_for_each_row(n->results);
    bool by_row = x.encoding.per == FXQ_PER_ROW && same_shape(x.scale->results, &rows);
    return survives_round_trip(x) || (has_chosen_zero_point(x) && is_call(x.scale, &op_getitem) &&
                                      (x.encoding.per == FXQ_PER_TENSOR || (by_row && keeps_rows)))
               ? n
               : NULL;
}

/* Repeats the chain from the dequantize `source` to `x` on the codes. */
static fxq_node *codes_of_value(const fxq_node *source, fxq_node *x) {
    return x == source ? conversion_of(x).codes : select_from(x, codes_of_value, source);
}

/* layer(select(dequantize(x))) becomes layer(dequantize(select(x))), which can be int8. */
static fxq_node *dequantize_later(fxq_graph *g, const fxq_match *m) {
    const fxq_node *layer = fxq_match_root(m);
    const fxq_node *source = source_of(input_of(layer));
    if (!source || source == input_of(layer))
        return NULL;
    coded q = conversion_of(source);
    if (q.encoding.per == FXQ_PER_ROW) {
        fxq_tensor rows = one_for_each_row(input_of(layer)->results);
        q.scale = reshape_to(g, q.scale, &rows);
        q.zero_point = reshape_to(g, q.zero_point, &rows);
    }
    q.codes = codes_of_value(source, input_of(layer));
    fxq_node *x = dequantize_coded(g, q);
    graph_inherit_origin(g, layer);
    return CALL(g, layer->op, layer->attrs, x, weight_of(layer), bias_of(layer));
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
