#include "pass/cache.h"

#include "ops/attention.h"

#define LARGEST_HALF 65504.0F

/* Whether only attention and the caller read it. A session could not keep any other in halves. */
static bool is_only_attended(const fxq_node *cache) {
    EACH_USE(u, cache) {
        if (u->user->kind != FXQ_OUTPUT && !is_call(u->user, &op_attention))
            return false;
    }
    return true;
}

/* The input that `n` appends to, if it is a cache. An input of halves is behind a cast. */
static fxq_node *past_of(const fxq_node *n, bool only_halves) {
    if (!is_call(n, &op_concat) || n->arg_count != 2 || n->results->dtype != FXQ_F32)
        return NULL;
    fxq_node *past = is_call(arg(n, 0), &op_cast) ? arg(arg(n, 0), 0) : arg(n, 0);
    bool fits = past->results->dtype == FXQ_F16 ||
                (past == arg(n, 0) && !only_halves && is_only_attended(n));
    return fits && past->kind == FXQ_PLACEHOLDER ? past : NULL;
}

static fxq_node *as_half(fxq_graph *g, fxq_node *x) {
    return x && x->results->dtype == FXQ_F16 ? x : CALL(g, &op_cast, &(cast_attrs){FXQ_F16}, x);
}

/* Gives every user of the cache the rounded values, and returns those as halves. */
static fxq_node *narrow(fxq_graph *g, fxq_node *cache) {
    const activation_attrs limits = {-LARGEST_HALF, LARGEST_HALF};
    graph_insert_before(g, cache);
    fxq_node *past = as_half(g, past_of(cache, false));
    fxq_node *new_tokens = as_half(g, CALL(g, &op_clamp, &limits, arg(cache, 1)));
    fxq_node *held = CALL(g, &op_concat, cache->attrs, past, new_tokens);
    fxq_node *wide = CALL(g, &op_cast, &(cast_attrs){FXQ_F32}, held);
    return node_replace(cache, wide) ? held : NULL;
}

/* The halves that `n` is a cast of, if it is. */
static fxq_node *widened(const fxq_node *n) {
    return is_call(n, &op_cast) && arg(n, 0)->results->dtype == FXQ_F16 ? arg(n, 0) : NULL;
}

static bool is_narrow_cache(const fxq_node *n) {
    return is_call(widened(n), &op_concat);
}

static void narrow_operands(fxq_graph *g, fxq_node *n, bool only_halves) {
    for (int i = ATTENTION_KEY; i <= ATTENTION_VALUE; i++)
        if (!past_of(arg(n, i), only_halves) && !is_narrow_cache(arg(n, i)))
            return;
    for (int i = ATTENTION_KEY; i <= ATTENTION_VALUE; i++)
        if (!is_narrow_cache(arg(n, i)) && !narrow(g, arg(n, i)))
            return;
    for (int i = ATTENTION_KEY; i <= ATTENTION_VALUE; i++) {
        fxq_node *wide = arg(n, i);
        use_set(&n->args[i], widened(wide));
        node_erase_dead(wide);
    }
}

void narrow_caches(fxq_graph *g, bool only_halves) {
    if (!graph_may_call(g, &op_attention))
        return;
    EACH_NODE(n, g) {
        if (is_call(n, &op_attention))
            narrow_operands(g, n, only_halves);
        else if (is_call(n, &op_cast) && n->results->dtype == FXQ_F16 && is_narrow_cache(arg(n, 0)))
            node_replace(n, widened(arg(n, 0)));
    }
    /* An output of halves may have come before its attention. */
    for (use *u = g->output->args; u < g->output->args + g->output->arg_count; u++)
        if (is_call(u->value, &op_cast) && u->value->results->dtype == FXQ_F16 &&
            is_narrow_cache(arg(u->value, 0)))
            node_replace(u->value, widened(arg(u->value, 0)));
}

bool has_narrow_cache(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_attention) && arg(n, ATTENTION_KEY)->results->dtype == FXQ_F16)
            return true;
    }
    return false;
}

static void narrow_all(fxq_graph *g) {
    narrow_caches(g, false);
}

const pass pass_narrow_cache = {"narrow-cache", "have attention keep its cache in float16",
                                narrow_all};
