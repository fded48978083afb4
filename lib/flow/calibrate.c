/* Running a prepared graph on samples, one at a time and in constant memory. */
#include "flow/samples.h"
#include "lower/backend.h"
#include "quant/stats.h"

enum { MOST_WARNINGS = 3 };

typedef struct watch {
    const fxq_node *observer; /* in the caller's graph */
    tensor_stats *seen;
} watch;

typedef struct calibration {
    fxq_stats *stats;
    VEC(watch) watches;
    int64_t sample, warned_sample, spoiled_samples;
} calibration;

static void record(void *user, const fxq_step *done) {
    calibration *c = user;
    if (!is_call(done->node, &op_observer))
        return;
    const observer_attrs *attrs = done->node->attrs;
    const watch *w = &c->watches.at[attrs->group];
    int64_t skipped = w->seen->skipped;
    stats_observe(w->seen, &c->stats->arena, attrs, done->result);
    /* What follows the first such tensor of a sample usually has them too. */
    if (w->seen->skipped == skipped || c->warned_sample == c->sample)
        return;
    c->warned_sample = c->sample;
    const fxq_node *value = arg(w->observer, 0);
    if (c->spoiled_samples++ < MOST_WARNINGS)
        warn(c->stats->arena.ctx,
             "sample %lld gives NaN or infinity in '%s'; those values are left out",
             (long long)c->sample,
             !value->op       ? value->target
             : *value->origin ? value->origin
                              : value->name);
}

/* A copy that keeps only the observers which need samples. Compiling renames nodes, so each carries
 * its place in the watch list as its group. */
static fxq_graph *instrument(const fxq_graph *graph, calibration *c) {
    fxq_graph *copy = fxq_graph_clone(graph);
    fxq_node *twin = copy ? copy->first : NULL;
    for (const fxq_node *n = graph->first; twin && !failed(graph->ctx);
         n = n->next, twin = twin->next) {
        if (needs_samples(n)) {
            ((observer_attrs *)twin->attrs)->group = (int64_t)c->watches.count;
            (void)VEC_PUSH(&c->stats->arena, &c->watches, ((watch){n, stats_entry(c->stats, n)}));
        } else if (is_call(n, &op_observer)) {
            node_replace_uses(twin, arg(twin, 0));
        }
    }
    return copy;
}

/* Takes over the graph. */
static void run_samples(calibration *c, fxq_graph *graph, const fxq_samples *samples,
                        const fxq_quantize_options *options) {
    fxq_context *ctx = graph->ctx;
    int input_count = (int)graph->inputs.count;
    fxq_program *program = compile_owned(
        graph, &(fxq_compile_options){sizeof(fxq_compile_options), .isa = options->isa});
    fxq_session *session = fxq_session_new(
        ctx, program,
        &(fxq_session_options){sizeof(fxq_session_options), options->threads, c, record});
    for (; c->sample < samples->count && !failed(ctx); c->sample++) {
        const fxq_tensor *inputs = samples_read(ctx, samples, c->sample);
        if (inputs && !fxq_run(session, inputs, input_count))
            error_prefix(ctx, "sample %lld", (long long)c->sample);
    }
    if (c->spoiled_samples > MOST_WARNINGS)
        warn(ctx, "%lld samples in all give NaN or infinity", (long long)c->spoiled_samples);
    fxq_session_free(session);
    fxq_program_free(program);
}

fxq_stats *fxq_calibrate(const fxq_graph *graph, const fxq_samples *samples,
                         const fxq_quantize_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_quantize_options own;
    quant_policy policy;
    if (!policy_from_options(ctx, options, &own, &policy))
        return NULL;
    calibration c = {.stats = stats_new(ctx), .warned_sample = -1};
    fxq_graph *instrumented = c.stats ? instrument(graph, &c) : NULL;
    fxq_samples source;
    if (instrumented && c.watches.count && samples_open(ctx, samples, &source))
        run_samples(&c, instrumented, &source, &own);
    else
        fxq_graph_free(instrumented);
    if (!failed(ctx))
        return c.stats;
    fxq_stats_free(c.stats);
    return NULL;
}
