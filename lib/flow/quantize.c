/* The main job. */
#include "ir/print.h"
#include "pass/pass.h"
#include "quant/policy.h"

static bool check_observed(const fxq_graph *g, bool dynamic) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_observer))
            return true;
    }
    return FAIL(g->ctx, FXQ_ERROR_UNSUPPORTED, "nothing to quantize: the model has no f32 %s",
                dynamic ? "linear layer; convolutions need static quantization"
                        : "convolution or linear layer");
}

fxq_graph *fxq_quantize(const fxq_graph *graph, const fxq_samples *samples,
                        const fxq_quantize_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_quantize_options own;
    quant_policy policy;
    if (!policy_from_options(ctx, options, &own, &policy) || !graph_check_weights(graph))
        return NULL;
    fxq_graph *g = fxq_graph_clone(graph);
    if (g && pass_run(g, &pass_simplify))
        prepare(g, &policy);
    fxq_stats *stats =
        g && check_observed(g, own.dynamic) ? fxq_calibrate(g, samples, options) : NULL;
    if (stats) {
        convert(g, &policy, stats);
        pass_run(g, &pass_fold);
    }
    fxq_stats_free(stats);
    if (!failed(ctx))
        return g;
    fxq_graph_free(g);
    return NULL;
}
