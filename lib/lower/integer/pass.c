/* The pass `lower-integers`: from a QDQ graph to ops with no float in them.
 *
 * A sweep from the outputs finds each float value's *goal*: the quantize that it reaches, perhaps
 * through moves and clamps. A sweep from the inputs then replaces each op on dequantized codes by a
 * dequantize of its integer form, whose result is on the goal's grid:
 *
 *     conv(dequantize(x), dequantize(w))   becomes   dequantize(int_conv(x, w, ...))
 *
 * The clamps and the quantize after it then find the codes that they would give, and vanish. A
 * layer or a sum without a goal gives s32 codes, on a grid that holds any result. Chains of
 * elementwise ops on one tensor wait until something needs their codes, and then become one table.
 * Where no float is allowed, whatever float ops are left are an error. */
#include "base/progress.h"
#include "lower/epilogue.h"
#include "lower/integer/lowering.h"

static bool is_clamp(const fxq_node *n) {
    return absorb_bounds(&(layer_attrs){0}, n);
}

static bool is_move(const fxq_node *n) {
    return n->op == &op_pad || (only_selects(n) && !is_tuple(n));
}

/* What one reader wants of the value that it reads. */
static goal goal_through(const lowering *l, const use *u) {
    const fxq_node *n = u->user;
    const int index = (int)(u - n->args);
    if (is_call(n, &op_quantize) && index == 0 && grid_of(n).scale > 0)
        return (goal){n, false, -INFINITY, INFINITY};
    if (!n->op || !(is_clamp(n) || n->op == &op_pad || (is_move(n) && is_data_arg(n, index))))
        return (goal){.is_disputed = true};
    goal g = l->states[n->id].goal;
    layer_attrs bounds = {.min = -INFINITY, .max = INFINITY};
    if (absorb_bounds(&bounds, n)) {
        g.low = clamp_float(bounds.min, g.low, g.high);
        g.high = clamp_float(bounds.max, g.low, g.high);
    }
    return g;
}

static double span_of(grid g) {
    return (double)(g.qmax - g.qmin) * g.scale;
}

static goal merge_goals(goal a, goal b) {
    if (!a.widest || !b.widest) {
        goal known = a.widest ? a : b;
        known.is_disputed = a.is_disputed || b.is_disputed;
        return known;
    }
    const grid first = grid_of(a.widest);
    const grid second = grid_of(b.widest);
    const bool agree =
        same_grid(first, second) && first.qmin == second.qmin && first.qmax == second.qmax;
    return (goal){span_of(second) > span_of(first) ? b.widest : a.widest,
                  a.is_disputed || b.is_disputed || !agree, fminf(a.low, b.low),
                  fmaxf(a.high, b.high)};
}

static void find_goals(lowering *l) {
    EACH_NODE_REVERSED(n, l->graph) {
        node_state *s = &l->states[n->id];
        if (n->kind == FXQ_OUTPUT || n->results->dtype != FXQ_F32)
            continue;
        EACH_USE(u, n) {
            s->goal = merge_goals(s->goal, goal_through(l, u));
        }
        if (s->goal.widest && !s->goal.is_disputed)
            s->target = grid_within(grid_of(s->goal.widest), s->goal.low, s->goal.high);
    }
}

enum {
    /* It loses nothing without a goal, so it is lowered even where floats may stay. */
    EXACT = 1 << 0,
    /* It is further than one code from the float op, so `lower` leaves it. */
    APPROXIMATE = 1 << 1,
};

typedef struct integer_form {
    const fxq_op *op;
    node_lowerer *lower;
    unsigned flags;
} integer_form;

static const integer_form forms[] = {
    {&op_conv, lower_layer_node, EXACT},
    {&op_conv_transpose, lower_layer_node, EXACT},
    {&op_linear, lower_layer_node, EXACT},
    {&op_argmax, lower_search_node, EXACT},
    {&op_argmin, lower_search_node, EXACT},
    {&op_matmul, lower_matmul_node},
    {&op_add, lower_pair_node},
    {&op_sub, lower_pair_node},
    {&op_mul, lower_pair_node},
    {&op_minimum, lower_pair_node},
    {&op_maximum, lower_pair_node},
    {&op_div, lower_pair_node, APPROXIMATE},
    {&op_avg_pool, lower_avg_pool_node},
    {&op_mean, lower_reduction_node},
    {&op_amax, lower_reduction_node},
    {&op_sum, lower_reduction_node, APPROXIMATE},
    {&op_softmax, lower_softmax_node, APPROXIMATE},
    {&op_layer_norm, lower_norm_node, APPROXIMATE},
    {&op_rms_norm, lower_norm_node, APPROXIMATE},
};

static const integer_form *form_of(const fxq_node *n) {
    static const integer_form move = {NULL, lower_move_node, EXACT};
    static const integer_form clamp = {NULL, lower_clamp_node};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].op == n->op)
            return &forms[i];
    return is_move(n) ? &move : is_clamp(n) ? &clamp : NULL;
}

/* Whether an op that could be part of a table is better off in its own form: it stands between
 * conversions, as in a device's own graphs. */
static bool stands_alone(const lowering *l, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (!arg(n, i) || !dequantized_codes(l, arg(n, i)).codes)
            return false;
    return n->op != &op_div && l->states[n->id].target.scale > 0;
}

static void lower_node(lowering *l, fxq_node *n) {
    const grid target = l->states[n->id].target;
    const integer_form *form = form_of(n);
    const fxq_node *data = form && form->lower == lower_search_node ? arg(n, 0) : n;
    if ((!(form && stands_alone(l, n)) && note_formula(l, n)) || !form ||
        data->results->dtype != FXQ_F32)
        return;
    if ((l->only_wide && form->flags & APPROXIMATE) ||
        (l->options.floats == FLOAT_ALLOWED && target.scale == 0 && !(form->flags & EXACT)))
        return;
    const held y = form->lower(l, n, target);
    if (y.codes)
        node_replace(n, y.grid.scale > 0 ? add_dequantize(l->graph, y) : y.codes);
}

static void lower_all(fxq_graph *g, integer_options options, bool only_wide) {
    lowering l = {g, {.ctx = g->ctx}, options, only_wide, .state_count = g->id_count};
    l.states = ARENA_NEW(&l.arena, node_state, g->id_count);
    if (l.states)
        find_goals(&l);
    if (l.states && options.floats != FLOAT_ALLOWED)
        quantize_inputs(&l);
    for (fxq_node *n = g->first; n && l.states && progress_poll(g->ctx); n = node_next(n)) {
        if (!n->op || n->id >= l.state_count)
            continue;
        graph_insert_before(g, n);
        if (n->op != &op_quantize)
            lower_node(&l, n);
        else if (grid_of(n).scale > 0 && (!only_wide || !constant_of(arg(n, 0))))
            node_replace(n, codes_on(&l, arg(n, 0), grid_of(n)).codes);
    }
    if (!failed(g->ctx) && options.floats != FLOAT_ALLOWED)
        dequantize_outputs(&l);
    graph_insert_before(g, NULL);
    if (!failed(g->ctx) && pass_run(g, &pass_dce) && options.floats != FLOAT_ALLOWED)
        refuse_floats(&l);
    arena_free(&l.arena);
}

bool lower_integers(fxq_graph *g, integer_options options) {
    if (options.floats == FLOAT_NOWHERE)
        label_coded_ends(g);
    move_stored_weights(g);
    if (!failed(g->ctx))
        lower_all(g, options, false);
    if (!failed(g->ctx) && options.floats == FLOAT_NOWHERE)
        make_ends_codes(g);
    return !failed(g->ctx);
}

void lower_wide_codes(fxq_graph *g) {
    for (const fxq_node *n = g->first; n && graph_may_call(g, &op_dequantize); n = node_next(n)) {
        if (is_call(n, &op_dequantize) && arg(n, 0)->results->dtype == FXQ_S16) {
            lower_all(g, (integer_options){ROUNDING_EVEN, INTEGER_BIAS_64}, true);
            return;
        }
    }
}

typedef struct choice {
    const char *name;
    int value;
} choice;

bool integer_rounding_named(fxq_context *ctx, const char *name, integer_rounding *mode) {
    static const choice choices[] = {
        {"double", ROUNDING_DOUBLE},
        {"single", ROUNDING_SINGLE},
        {"even", ROUNDING_EVEN},
        {"away", ROUNDING_AWAY},
        {"floor", ROUNDING_FLOOR},
        {"tflite", ROUNDING_DOUBLE},
        {"cmsis-nn", ROUNDING_DOUBLE},
        {"tflite-single", ROUNDING_SINGLE},
        {"cmsis-nn-single", ROUNDING_SINGLE},
    };
    const choice *found = FIND_NAMED(ctx, "rounding", name, choices);
    *mode = found ? (integer_rounding)found->value : ROUNDING_DOUBLE;
    return found;
}

bool integer_bias_named(fxq_context *ctx, const char *name, integer_bias *bias) {
    static const choice choices[] = {
        {"auto", INTEGER_BIAS_AUTO}, {"s32", INTEGER_BIAS_32},   {"s64", INTEGER_BIAS_64},
        {"int32", INTEGER_BIAS_32},  {"int64", INTEGER_BIAS_64},
    };
    const choice *found = FIND_NAMED(ctx, "bias type", name, choices);
    *bias = found ? (integer_bias)found->value : INTEGER_BIAS_AUTO;
    return found;
}

static void run_pass(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    static const choice uses[] = {
        {"nowhere", FLOAT_NOWHERE}, {"ends", FLOAT_AT_ENDS}, {"allowed", FLOAT_ALLOWED}};
    integer_options options = {0};
    const choice *floats = FIND_NAMED(g->ctx, "use of floats", fxq_pass_arg(args, "floats"), uses);
    if (!floats ||
        !integer_rounding_named(g->ctx, fxq_pass_arg(args, "rounding"), &options.rounding) ||
        !integer_bias_named(g->ctx, fxq_pass_arg(args, "bias"), &options.bias))
        return;
    options.floats = (float_use)floats->value;
    lower_integers(g, options);
}

const pass pass_lower_integers = {
    "lower-integers", "turn a QDQ graph into ops with no float; takes rounding, bias and floats",
    .def = {.run = run_pass,
            .options = "rounding, bias, floats",
            .after = "convert",
            .before = "lower"}};
