#include "flow/device.h"

#include "lower/integer/integer.h"
#include "quant/place/units.h"

static bool read_rounding(fxq_context *ctx, const fxq_target_def *def, integer_rounding *way) {
    const char *source = def->arithmetic.source;
    if (integer_rounding_named(ctx, def->arithmetic.requantize, way))
        return true;
    error_prefix(ctx, "%s: requantize", source ? source : def->name);
    return false;
}

bool check_rounding(fxq_context *ctx, const fxq_target_def *def) {
    integer_rounding way = ROUNDING_DOUBLE;
    return !requantizes_by_integers(def) || read_rounding(ctx, def, &way);
}

static bool check_allowed_ops(const fxq_graph *g, const quant_target *t) {
    for (const fxq_node *n = g->first; n && t->forbidden.count && !failed(g->ctx); n = n->next) {
        if (op_list_has(&t->forbidden, n->op)) {
            error_set(g->ctx, FXQ_ERROR_UNSUPPORTED, "target '%s' forbids %s, which '%.200s' calls",
                      t->def->name, n->op->name, node_label(n));
            error_set_node(g->ctx, n->name);
        }
    }
    return !failed(g->ctx);
}

/* Between f32 and the other float type that an input or an output has. */
static bool is_cast_at_end(const fxq_node *n) {
    if (!is_call(n, &op_cast) || !dtypes[n->results->dtype].is_float ||
        !dtypes[arg(n, 0)->results->dtype].is_float)
        return false;
    if (arg(n, 0)->kind == FXQ_PLACEHOLDER)
        return n->results->dtype == FXQ_F32 && only_user(arg(n, 0));
    return arg(n, 0)->results->dtype == FXQ_F32 && only_user(n) == n->graph->output;
}

/* Names each op once, with its first node. */
static void refuse_float_ops(const fxq_graph *g, const quant_policy *p, arena *a) {
    const qconfig **configs = policy_resolve(p, g, a);
    const node_plan *plans =
        configs ? plan_units(a, g, p->target, configs, &(stats_view){0}, NULL) : NULL;
    op_list lacking = {0};
    const fxq_node *first = NULL;
    text list = {.ctx = g->ctx};
    for (const fxq_node *n = g->first; plans && n; n = n->next) {
        if (!n->op || n->op == &op_getitem || !dtypes[n->results->dtype].is_float ||
            plans[n->id].config || is_cast_at_end(n) || op_list_has(&lacking, n->op) ||
            !VEC_PUSH(a, &lacking, n->op))
            continue;
        text_format(&list, "%s%s (as in '%.80s')", first ? ", " : "", n->op->name, node_label(n));
        first = first ? first : n;
    }
    if (first) {
        error_set(g->ctx, FXQ_ERROR_UNSUPPORTED,
                  "target '%s' forbids float, and its `ops` have no integer form of %s",
                  p->target->def->name, text_string(&list));
        error_set_node(g->ctx, first->name);
    }
    text_free(&list);
}

bool fit_to_target(fxq_graph *g, const quant_policy *p) {
    arena a = {.ctx = g->ctx};
    if (check_allowed_ops(g, p->target) && p->target->forbids_float) {
        spell_out_float_ops(g);
        refuse_float_ops(g, p, &a);
    }
    arena_free(&a);
    return !failed(g->ctx);
}

static void lower_with(fxq_graph *g, const quant_target *target, float_use floats) {
    integer_options options = {.bias = target->def->arithmetic.bias == FXQ_S64 ? INTEGER_BIAS_64
                                                                               : INTEGER_BIAS_32,
                               floats};
    if (!failed(g->ctx) && read_rounding(g->ctx, target->def, &options.rounding) &&
        !lower_integers(g, options))
        error_prefix(g->ctx, "target '%s'", target->def->name);
}

fxq_graph *lower_to_judge(fxq_graph *g, const quant_policy *p) {
    if (g && lowers_to_integers(p))
        lower_with(g, p->target, FLOAT_ALLOWED);
    return g;
}

/* Inputs and outputs are to be codes, so their own float types do not matter. */
static void drop_casts_at_ends(fxq_graph *g) {
    EACH_NODE(n, g) {
        if (!is_cast_at_end(n))
            continue;
        if (arg(n, 0)->kind == FXQ_PLACEHOLDER)
            arg(n, 0)->results->dtype = FXQ_F32;
        node_replace(n, arg(n, 0));
    }
}

static bool mean_the_same(coded_tensor a, coded_tensor b) {
    if (!a.scale || !b.scale)
        return !a.scale && !b.scale;
    qparams ours = coded_qparams(&a, 0);
    qparams theirs = coded_qparams(&b, 0);
    return ours.scale == theirs.scale && ours.zero_point == theirs.zero_point;
}

/* Their observers share a range, but a target's fixed parameters or a model's own come first. */
static void check_state(const fxq_graph *g, const quant_policy *p) {
    for (size_t i = 0; p->state_sources && i < g->inputs.count && !failed(g->ctx); i++) {
        int source = p->state_sources[i];
        if (source >= 0 && !mean_the_same(tensors_of(coded_value(g->inputs.at[i])),
                                          tensors_of(coded_value(arg(g->output, source)))))
            error_set(g->ctx, FXQ_ERROR_UNSUPPORTED,
                      "target '%s' carries state as codes, but output '%.200s' has fixed "
                      "parameters that input '%.200s' does not",
                      p->target->def->name, g->output_names.at[source], g->inputs.at[i]->target);
    }
}

/* Lowering a copy shows that the device could run it. */
static void give_qdq_coded_ends(fxq_graph *g, const quant_target *target) {
    fxq_graph *copy = fxq_graph_clone(g);
    if (copy)
        lower_with(copy, target, FLOAT_NOWHERE);
    fxq_graph_free(copy);
    if (!failed(g->ctx))
        make_ends_codes(g);
}

void lower_to_store(fxq_graph *g, const quant_policy *p) {
    const quant_target *target = p->target;
    if (!g || !check_allowed_ops(g, target))
        return;
    if (target->forbids_float)
        drop_casts_at_ends(g);
    if (lowers_to_integers(p))
        lower_with(g, target, target->forbids_float ? FLOAT_NOWHERE : FLOAT_ALLOWED);
    else if (target->forbids_float)
        give_qdq_coded_ends(g, target);
    check_allowed_ops(g, target); /* it may forbid an op that only lowering makes */
    check_state(g, p);
}
