/* Every pass that can be run by name. */
#include "lower/backend.h"

#include <fxq/quantize.h>

static void prepare_static(fxq_graph *g) {
    fxq_prepare(g, NULL);
}

static void prepare_dynamic(fxq_graph *g) {
    fxq_prepare(g, &(fxq_quantize_options){sizeof(fxq_quantize_options), .dynamic = true});
}

static void convert_alone(fxq_graph *g) {
    fxq_convert(g, NULL, NULL);
}

static const pass *const passes[] = {
    &pass_dce,
    &pass_cse,
    &pass_fold,
    &pass_canonicalize,
    &pass_fold_batch_norm,
    &pass_recognize,
    &pass_simplify,
    &(const pass){"prepare", "insert the observers of static quantization", prepare_static},
    &(const pass){"prepare-dynamic", "insert the observers of dynamic quantization",
                  prepare_dynamic},
    &(const pass){"convert", "replace observers that need no samples by quantize and dequantize",
                  convert_alone},
    &pass_lower,
    &pass_fuse_float,
    &pass_channels_last,
    &pass_cpu,
    NULL,
};

fxq_status fxq_run_passes(fxq_graph *graph, const char *names, const fxq_pass_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_pass_options own;
    if (!failed(ctx) && options_read(ctx, &own, sizeof own, options))
        pass_run_named(graph, names, passes, &own);
    return status_of(ctx);
}

const char *fxq_pass_name(int index) {
    return (size_t)index < COUNT_OF(passes) - 1 ? passes[index]->name : NULL;
}

const char *fxq_pass_summary(int index) {
    return fxq_pass_name(index) ? passes[index]->summary : NULL;
}
