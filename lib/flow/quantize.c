#include "flow/quantize.h"

#include "base/float_mode.h"
#include "base/progress.h"
#include "flow/calibrate.h"
#include "ir/print.h"
#include "pass/pass.h"
#include "quant/identity.h"
#include "quant/layers.h"
#include "quant/units.h"

/* Folding would take the cast back to f32 along with the cast to f16. */
static void store_weights(fxq_graph *g) {
    EACH_NODE(n, g) {
        const fxq_node *call = is_call(n, &op_getitem) ? arg(n, 0) : n;
        bool rounds = call->op == &op_quantize || call->op == &op_quantize_native ||
                      (call->op == &op_cast && n->results->dtype == FXQ_F16);
        const fxq_node *weight = rounds && constant_of(arg(call, 0)) ? arg(call, 0) : NULL;
        if (!weight || is_tuple(n))
            continue;
        if (!progress_poll(g->ctx))
            return;
        int64_t item = call != n ? ((const getitem_attrs *)n->attrs)->index : 0;
        fxq_node *value = item ? arg(call, (int)item) : fxq_node_fold(n);
        if (value != n && node_replace(n, value) && !item)
            node_inherit_path(value, weight);
    }
}

bool quantize_simplified(fxq_graph *g, const quant_policy *p, const fxq_stats *stats, bool trial) {
    arena a = {.ctx = g->ctx};
    stats_view seen = stats_view_of(&a, stats, g);
    progress_begin(g->ctx, "quantizing", 4);
    if (p->equalize)
        equalize(g, p, &seen);
    if (p->smooth && stats)
        smooth(g, p, &seen);
    size_t listed = g->id_count;
    const qconfig **configs = progress_reach(g->ctx, 1) ? policy_resolve(p, g, &a) : NULL;
    if (configs)
        scale_unlike_rows_apart(g, p, configs, &seen);
    prepare(g, p->target, configs, &seen, trial);
    bool observed = g->id_count > listed;
    if (p->correct_bias)
        correct_biases(g, &seen);
    if (progress_reach(g->ctx, 2))
        convert(g, configs, listed, &seen, p->native);
    if (progress_reach(g->ctx, 3))
        store_weights(g);
    arena_free(&a);
    return progress_end(g->ctx) && observed;
}

static void refuse_nothing(fxq_graph *g, const quant_policy *p) {
    bool has_conv = false;
    bool has_linear = false;
    bool has_transposed = false;
    EACH_NODE(n, g) {
        has_transposed = has_transposed || n->op == &op_conv_transpose;
        has_conv = has_conv || (is_layer(n) && n->op == &op_conv);
        has_linear = has_linear || (is_layer(n) && n->op == &op_linear);
    }
    error_set(g->ctx, FXQ_ERROR_UNSUPPORTED, "nothing to quantize: %s",
              !has_conv && !has_linear && !has_transposed
                  ? "the model has no f32 convolution or linear layer"
              : !has_conv && !has_linear ? "the only layers are transposed convolutions, and these "
                                           "settings keep them in float; try weight-only"
              : !has_linear && p->mode == MODE_DYNAMIC
                  ? "the model has no f32 linear layer; convolutions need static quantization"
                  : "every layer is kept in float");
}

/* So that no samples are run in vain. */
static bool has_candidates(const fxq_graph *g, const quant_policy *p) {
    EACH_NODE(n, g) {
        const target_op *row = target_row(p->target, n);
        if (row && (!(p->target->flags & TARGET_SPARING) || is_wanted_anywhere(row)))
            return true;
    }
    return false;
}

static bool wants_samples(const quant_policy *p) {
    bool wanted = false;
    for (size_t i = 0; i <= p->rules.count; i++) {
        const qconfig *c = i < p->rules.count ? p->rules.at[i].config : p->global;
        wanted = wanted || (is_static_config(c) && observer_is_integer(&c->activation.attrs) &&
                            c->activation.attrs.scale == 0);
    }
    return wanted;
}

static void quantize_copy(fxq_graph *g, quant_policy *p, const fxq_samples *samples) {
    bool calibrates =
        wants_samples(p) || (samples && p->mode != MODE_FLOAT16 && (p->smooth || p->correct_bias));
    if (!has_candidates(g, p)) {
        refuse_nothing(g, p);
        return;
    }
    fxq_stats *own =
        calibrates && !p->options.stats ? calibrate(g, p, samples, WATCH_FOR_POLICY) : NULL;
    const fxq_stats *stats = own ? own : p->options.stats;
    if (!failed(g->ctx) && (p->options.metric || !isnan(p->min_sqnr_db)))
        keep_floor(g, p, stats, samples);
    if (!failed(g->ctx) && !quantize_simplified(g, p, stats, false))
        refuse_nothing(g, p);
    fxq_stats_free(own);
}

fxq_graph *fxq_quantize(const fxq_graph *graph, const fxq_samples *samples,
                        const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    quant_policy p;
    fxq_graph *g = NULL;
    if (policy_init(&p, ctx, options) && graph_check_weights(graph) && check_unprepared(graph)) {
        g = fxq_graph_clone(graph);
        traced_graph traced = simplify_traced(&p.arena, graph, g);
        p.options.stats = stats_fitted(&p.arena, p.options.stats, &traced);
    }
    if (g && !failed(ctx) && policy_check_names(&p, graph, g))
        quantize_copy(g, &p, samples);
    policy_free(&p);
    if (!failed(ctx))
        return g;
    fxq_graph_free(g);
    return NULL;
}
