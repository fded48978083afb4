/* Taking the quantize and dequantize nodes out of a model, and noting their parameters, so that it
 * can be quantized for another target.
 *
 * A quantize also clips, and exporters drop a relu that it makes needless. So a clamp takes its
 * place wherever other parameters might let more values through. */
#include "base/progress.h"
#include "ops/layer.h"
#include "pass/pass.h"
#include "quant/place/brought.h"

#include <fxq/edit.h>

typedef struct noted_value {
    fxq_node *value;
    const brought_codes *codes;
} noted_value;

typedef struct unrounder {
    fxq_graph *graph;
    quant_policy *policy;
    arena arena;
    VEC(noted_value) noted;
    map nonnegative; /* the names of such values */
} unrounder;

/* Whether each element of the result is one of the first argument's, so that rounding may come
 * before the op or after it. */
static bool selects(const fxq_node *n) {
    return n->op == &op_max_pool ||
           (has_trait(n, OP_MOVES_DATA | OP_VIEW) && !has_trait(n, OP_VARIADIC) && !is_tuple(n) &&
            op_arg_is_data(n->op, 0) && n->op != &op_pad &&
            (n->arg_count == 1 || !op_arg_is_data(n->op, 1)));
}

static void note(unrounder *u, fxq_node *value, coded q) {
    arena *a = &u->policy->arena;
    coded_tensor t = tensors_of(q);
    brought_codes b = {q.encoding, tensor_count(t.scale)};
    b.at = ARENA_NEW(a, qparams, b.count);
    for (int64_t i = 0; b.at && i < b.count; i++)
        b.at[i] = coded_qparams(&t, i);
    const brought_codes *kept = arena_copy(a, &b, sizeof b);
    /* An s32 is a bias, whose scale follows from the others, unless it only holds 16-bit codes. */
    if (kept && value && b.encoding.bits <= 16 && b.encoding.per <= FXQ_PER_CHANNEL)
        (void)VEC_PUSH(&u->arena, &u->noted, ((noted_value){value, kept}));
}

static bool is_nonnegative(const unrounder *u, const fxq_node *n) {
    while (!map_find(&u->nonnegative, n->name) &&
           (selects(n) || n->op == &op_avg_pool || n->op == &op_mean))
        n = arg(n, 0);
    /* The range of an input is taken as a promise. */
    return !n->op || n->op == &op_softmax || n->op == &op_sigmoid || n->op == &op_hardsigmoid ||
           map_find(&u->nonnegative, n->name);
}

static bool has_clamp(const quant_target *t) {
    for (size_t i = 0; i < t->ops.count; i++)
        if (t->ops.at[i].op == &op_clamp)
            return t->ops.at[i].class != FXQ_CLASS_UNSUPPORTED &&
                   !op_list_has(&t->forbidden, &op_clamp);
    return false;
}

/* A layer or an add takes a clamp at no cost, if the target has one. Any other op gets only the
 * relu that it needs. */
static fxq_node *clipped(unrounder *u, fxq_node *x, coded q) {
    coded_tensor t = tensors_of(q);
    if (q.encoding.per != FXQ_PER_TENSOR)
        return x;
    activation_attrs ends = {dequantize_value(q.encoding.qmin, coded_qparams(&t, 0)),
                             dequantize_value(q.encoding.qmax, coded_qparams(&t, 0))};
    if (x->op == &op_relu || x->op == &op_clamp) {
        activation_attrs own = x->op == &op_relu ? (activation_attrs){0, INFINITY}
                                                 : *(const activation_attrs *)x->attrs;
        ends = (activation_attrs){fminf(fmaxf(own.min, ends.min), ends.max),
                                  fminf(fmaxf(own.max, ends.min), ends.max)};
    }
    graph_insert_after(u->graph, x);
    graph_inherit_origin(u->graph, x);
    const bool clamps = has_clamp(u->policy->target);
    fxq_node *y = x;
    if (x->op == &op_relu || x->op == &op_clamp)
        y = clamps ? CALL(u->graph, &op_clamp, &ends, arg(x, 0)) : x;
    else if (clamps && (calls_layer(x) || x->op == &op_add))
        y = CALL(u->graph, &op_clamp, &ends, x);
    else if (ends.min == 0 && !is_nonnegative(u, x))
        y = CALL(u->graph, &op_relu, NULL, x);
    if (y && ends.min >= 0)
        map_insert(&u->nonnegative, &u->arena, y->name);
    return y;
}

static bool same_values(const fxq_tensor *a, const fxq_tensor *b) {
    return same_type(a, b) && memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

static bool same_parameters(coded a, coded b) {
    return has_constant_qparams(tensors_of(a)) && a.encoding.axis == b.encoding.axis &&
           same_values(a.scale->results, b.scale->results) &&
           same_values(a.zero_point->results, b.zero_point->results);
}

static fxq_node *decoded_constant(fxq_graph *g, const fxq_node *d, const fxq_node *codes) {
    const fxq_tensor *in[MAX_PARAMS];
    constant *values = constant_new(g->ctx, d->results);
    if (!values)
        return NULL;
    op_call call = node_call(d, in, &values->tensor);
    op_eval(&call);
    return graph_constant(g, codes->target, values);
}

/* Whether the op only passes codes on. The importer holds u16 ones as s32, between casts. */
static bool passes_codes(const fxq_node *n, encoding e) {
    const dtype_info *type = &dtypes[n->results->dtype];
    return n->op == &op_cast ? !type->is_float && !dtypes[arg(n, 0)->results->dtype].is_float &&
                                   type->lowest <= e.qmin && type->highest >= e.qmax
                             : e.per == FXQ_PER_TENSOR && selects(n);
}

/* The float value that the dequantize rounds. Ops on the codes in between are repeated on floats.
 */
static fxq_node *unrounded(unrounder *u, fxq_node *d) {
    fxq_graph *g = u->graph;
    coded q = conversion_of(d);
    VEC(fxq_node *) steps = {0};
    fxq_node *source = q.codes;
    for (; source->op && passes_codes(source, q.encoding); source = arg(source, 0))
        if (source->op != &op_cast && !VEC_PUSH(&u->arena, &steps, source))
            return NULL;
    if (!is_call(source, &op_quantize) || !same_parameters(conversion_of(source), q))
        return NULL;
    fxq_node *x = clipped(u, arg(source, 0), conversion_of(source));
    note(u, x, conversion_of(source));
    for (fxq_node *step = NULL; x && steps.count && (step = steps.at[--steps.count]);) {
        fxq_node *args[MAX_PARAMS] = {x};
        for (int i = 1; i < step->arg_count; i++)
            args[i] = arg(step, i);
        graph_insert_after(g, step);
        graph_inherit_origin(g, step);
        x = graph_call(g, step->op, step->attrs, args, step->arg_count);
    }
    return x;
}

static void fold_in_place(fxq_node *n) {
    fxq_node *value = fxq_node_fold(n);
    if (value != n)
        node_replace(n, value);
}

static void remove_dequantize(unrounder *u, fxq_node *d) {
    fxq_graph *g = u->graph;
    coded q = conversion_of(d);
    bool is_static = has_sound_qparams(tensors_of(q));
    graph_insert_before(g, d);
    if (is_static && is_call(q.codes, &op_quantize) && constant_of(arg(q.codes, 0)))
        fold_in_place(q.codes);
    q = conversion_of(d);
    bool is_stored = is_static && constant_of(q.codes);
    fxq_node *x = is_stored ? decoded_constant(g, d, q.codes) : is_static ? unrounded(u, d) : NULL;
    if (is_stored)
        note(u, x, q);
    if (!node_replace(d, x))
        error_set(g->ctx, FXQ_ERROR_UNSUPPORTED,
                  "the model is already quantized, and '%.200s' %s; start from the float model",
                  node_label(d),
                  is_static ? "reads codes that no quantize with its parameters gives"
                            : "has no fixed, positive scale");
    else if (is_stored && q.codes->erased)
        node_inherit_path(x, q.codes);
}

static void assign(quant_policy *p, const fxq_node *value, const brought_codes *codes) {
    map_entry *entry = codes && value ? map_insert(&p->brought, &p->arena, value->name) : NULL;
    if (entry && !entry->pointer)
        entry->pointer = (void *)codes;
}

/* A target may round on the other side of an op that only selects or clips. */
static void spread(quant_policy *p, const fxq_graph *g) {
    EACH_NODE_REVERSED(n, g) {
        const brought_codes *own = brought_for(p, n);
        bool commutes = selects(n) || n->op == &op_relu || n->op == &op_clamp;
        if (own && own->count == 1 && commutes && only_user(arg(n, 0)))
            assign(p, arg(n, 0), own);
    }
    EACH_NODE(n, g) {
        const brought_codes *before = selects(n) ? brought_for(p, arg(n, 0)) : NULL;
        if (before && before->count == 1)
            assign(p, n, before);
    }
}

fxq_graph *unround(const fxq_graph *source, quant_policy *p) {
    fxq_graph *g = fxq_graph_clone(source);
    if (!g)
        return NULL;
    unrounder u = {g, p, {.ctx = g->ctx}};
    pass_run(g, &pass_simplify);
    for (fxq_node *n = g->first; n && progress_poll(g->ctx); n = node_next(n))
        if (is_call(n, &op_dequantize))
            remove_dequantize(&u, n);
    graph_insert_before(g, NULL);
    if (!failed(g->ctx))
        pass_run(g, &pass_simplify);
    for (size_t i = 0; i < u.noted.count; i++) {
        const fxq_node *value = u.noted.at[i].value;
        while (value && value->erased)
            value = value->replacement;
        assign(p, value, u.noted.at[i].codes);
    }
    spread(p, g);
    arena_free(&u.arena);
    return g;
}
