/* Lowering the elementwise ops before a quantize.
 *
 * A *formula* is a tree of elementwise ops whose leaves are scalar constants and one tensor of u8
 * codes. It has only 256 possible results, so it becomes a `lookup` in a table, which is filled by
 * running the ops' own evals on every code. An add or a mul of two tensors of codes becomes a
 * qadd or a qmul. */
#include "lower/epilogue.h"
#include "lower/qdq.h"

enum { CODE_COUNT = 256, MOST_NODES = 64, MOST_OPERANDS = 3 };

/* The state of evaluating a formula for every code. */
typedef struct tabulator {
    arena arena;
    fxq_node *codes;      /* the formula's one tensor, once it has been reached */
    int budget;           /* visits left: a value that is used twice is evaluated twice */
    atomic_bool lost_nan; /* some code gives NaN, which a table could not report at run time */
} tabulator;

/* Whether the node can be an inner node of a formula. */
static bool is_formula(const fxq_node *n) {
    fxq_dtype dtype = n->results->dtype;
    if (has_trait(n, OP_ELEMENTWISE))
        return (dtype == FXQ_F32 || dtype == FXQ_BOOL) && n->arg_count <= MOST_OPERANDS;
    return is_call(n, &op_lookup) || is_plain_conversion(n, &op_dequantize);
}

/* The value of `n` for each of the 256 codes, or a scalar if it is a constant. NULL if `n` is not a
 * formula in `t->codes`. */
static const fxq_tensor *tabulate(tabulator *t, fxq_node *n, bool is_root) {
    const fxq_tensor *value = constant_of(n);
    fxq_tensor *out = --t->budget < 0 ? NULL : arena_copy(&t->arena, n->results, sizeof *out);
    if (!out || value) {
        if (out)
            out->rank = 0;
        return out && is_scalar(value) ? out : NULL;
    }
    bool is_source = !is_root && !is_formula(n);
    if (is_source && (out->dtype != FXQ_U8 || (t->codes && t->codes != n)))
        return NULL;
    *out = (fxq_tensor){out->dtype, 1, {CODE_COUNT}};
    const fxq_tensor *in[MOST_OPERANDS] = {0};
    bool varies = is_source;
    for (int i = 0; !is_source && i < n->arg_count; i++) {
        in[i] = n->op == &op_lookup && i ? constant_of(arg(n, i))
                : arg(n, i)              ? tabulate(t, arg(n, i), false)
                                         : NULL;
        if (!in[i])
            return NULL;
        varies = varies || (in[i]->rank > 0 && (i == 0 || has_trait(n, OP_ELEMENTWISE)));
    }
    out->data = varies ? arena_alloc(&t->arena, 1, tensor_bytes(out)) : NULL;
    for (int code = 0; out->data && is_source && code < CODE_COUNT; code++)
        ((uint8_t *)out->data)[code] = (uint8_t)code;
    if (is_source)
        t->codes = n;
    else if (out->data)
        op_eval(&(op_call){n->op, t->arena.ctx, &n->graph->dims, n->arg_count, in, n->attrs, out,
                           &t->lost_nan});
    return out->data ? out : NULL;
}

static fxq_node *as_table(fxq_graph *g, const fxq_match *m) {
    fxq_node *q = fxq_match_root(m);
    if (!is_plain_conversion(q, &op_quantize) || !is_formula(arg(q, 0)))
        return NULL;
    tabulator t = {{.ctx = g->ctx}, .budget = MOST_NODES};
    const fxq_tensor *table = tabulate(&t, q, true);
    fxq_node *stored = table && t.codes && !t.lost_nan
                           ? graph_constant(g, "table", constant_copy(g->ctx, table))
                           : NULL;
    arena_free(&t.arena);
    return stored ? CALL(g, &op_lookup, NULL, t.codes, stored) : NULL;
}

/* quantize(add(a, b)) becomes a qadd, and likewise a qmul. A relu or a clamp may lie between. */
static fxq_node *as_arithmetic(fxq_graph *g, const fxq_match *m) {
    const fxq_node *q = fxq_match_root(m);
    const fxq_node *op = arg(q, 0);
    layer_attrs attrs = {.min = -INFINITY, .max = INFINITY};
    if (only_user(op) && absorb_bounds(&attrs, op))
        op = arg(op, 0);
    if (!is_plain_conversion(q, &op_quantize) || !only_user(op) ||
        (op->op != &op_add && op->op != &op_mul))
        return NULL;
    coded terms[2];
    for (int i = 0; i < 2; i++)
        terms[i] = is_plain_conversion(arg(op, i), &op_dequantize) ? conversion_of(arg(op, i))
                                                                   : (coded){arg(op, i)};
    /* These ops multiply by the scale's reciprocal. With no codes to read, there is too little to
     * gain for that change of rounding. */
    if (((const quantize_attrs *)q->attrs)->divide && !terms[0].scale && !terms[1].scale)
        return NULL;
    coded y = conversion_of(q);
    attrs.qmin = y.encoding.qmin;
    attrs.qmax = y.encoding.qmax;
    graph_inherit_origin(g, op);
    return call_coded(g, op->op == &op_add ? &op_qadd : &op_qmul, &attrs, terms, 2, &y);
}

/* Quantizes the parts of a concat rather than its result. Codes are a quarter of the bytes to copy,
 * and a part that was dequantized need never become floats. */
static fxq_node *join_codes(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *q = fxq_match_root(m);
    const fxq_node *join = arg(q, 0);
    return is_plain_conversion(q, &op_quantize) && is_call(join, &op_concat) && only_user(join)
               ? select_from(join, convert_like, q)
               : NULL;
}

/* For (x * gate) * k, as after a squeeze-and-excite block: whether the gate is broadcast over `x`,
 * and gate * k is no larger than the gate. Doing that product first saves a pass over `x`. */
static bool gate_is_small(const fxq_match *m) {
    const fxq_tensor *x = fxq_match_value(m, "x")->results;
    const fxq_tensor *gate = fxq_match_value(m, "gate")->results;
    const fxq_tensor *k = fxq_match_value(m, "k")->results;
    bool small = gate->rank == x->rank && k->rank <= gate->rank && !same_shape(gate, x) &&
                 same_shape(x, fxq_match_root(m)->results);
    for (int back = 1; small && back <= k->rank; back++)
        small = k->shape[k->rank - back] == 1 ||
                k->shape[k->rank - back] == gate->shape[gate->rank - back];
    return small;
}

static const rule rules[] = {
    {"scaled-gate", "q@quantize(mul(m@mul(x, gate), k:const), s, z)",
     "quantize(mul(x, mul(gate, k, ..m), ..m), s, z, ..q)", gate_is_small},
    {"join-codes", "quantize(x, s, z)", .build = join_codes},
    {"lookup", "quantize(x, s, z)", .build = as_table},
    {"qadd-qmul", "quantize(x, s, z)", .build = as_arithmetic},
    {0},
};

void lower_pointwise(fxq_graph *g) {
    rewrite(g, rules);
}
