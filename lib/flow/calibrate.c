#include "flow/calibrate.h"

#include "base/checksum.h"
#include "base/float_mode.h"
#include "base/progress.h"
#include "exec/session.h"
#include "flow/samples.h"
#include "lower/backend.h"
#include "quant/identity.h"

enum { MOST_WARNINGS = 3 };

/* One for each entry of the statistics. */
typedef struct watch {
    const fxq_node *value; /* in the caller's graph */
    bool same_for_batch;   /* it is computed once for all the samples of a call */
} watch;

/* Samples that wait to be run as one call. */
typedef struct batch {
    int64_t first, count;
    fxq_tensor *inputs;
    size_t *capacities;
} batch;

typedef struct calibration {
    fxq_context *ctx;
    const quant_policy *policy;
    arena arena;
    fxq_stats *stats;
    VEC(watch) watches;
    stats_scratch scratch;
    fxq_session *session;
    int input_count;
    batch batch;
    int64_t warned_sample, spoiled_calls;
} calibration;

static const char *samples_label(calibration *c) {
    long long first = c->batch.first;
    const char *label = c->batch.count > 1 ? arena_format(&c->arena, "samples %lld to %lld", first,
                                                          first + c->batch.count - 1)
                                           : arena_format(&c->arena, "sample %lld", first);
    return label ? label : "";
}

/* Masks hold infinities by design, so only what a layer reads, or an input, is worth a warning. */
static bool should_be_finite(const watch *w) {
    EACH_USE(u, w->value) {
        if (is_observer_op(u->user->op) ||
            (u == u->user->args && u->user->op && u->user->op->macs_per_element))
            return true;
    }
    return !w->value->op;
}

static void record(void *user, const fxq_step *done) {
    calibration *c = user;
    if (!is_call(done->node, &op_observer))
        return;
    const observer_attrs *attrs = done->node->attrs;
    const watch *w = &c->watches.at[attrs->group];
    tensor_stats *seen = &c->stats->entries.at[attrs->group].seen;
    int64_t skipped = seen->skipped;
    for (int64_t i = 0; i < (w->same_for_batch ? c->batch.count : 1); i++)
        stats_observe(seen, &c->scratch, done->result, (int)attrs->axis);
    /* What follows the first such tensor of a sample usually has them too. */
    if (seen->skipped == skipped || c->warned_sample == c->batch.first || !should_be_finite(w))
        return;
    c->warned_sample = c->batch.first;
    if (c->spoiled_calls++ < MOST_WARNINGS)
        warn(c->ctx, "%s give%s NaN or infinity in '%s'; those values are left out",
             samples_label(c), c->batch.count > 1 ? "" : "s", node_label(w->value));
}

/* Every size of the graph, with that many samples in a call. */
static const int64_t *sizes_at(arena *a, const fxq_graph *g, int64_t samples) {
    int64_t *sizes = ARENA_NEW(a, int64_t, g->dims.expressions.count + 1);
    for (size_t i = 0; sizes && i < g->dims.expressions.count; i++)
        sizes[i] = DIM_UNSET;
    for (int axis = FXQ_MAX_RANK - 1; sizes && axis >= 0; axis--) {
        for (size_t i = 0; i < g->inputs.count; i++) {
            const fxq_tensor *t = g->inputs.at[i]->results;
            if (axis < t->rank && !dim_is_constant(t->shape[axis]))
                sizes[dim_index(t->shape[axis])] = axis ? 1024 : samples;
        }
    }
    if (sizes)
        dim_evaluate_all(&g->dims, sizes);
    return sizes;
}

static bool ignores_batch(const fxq_tensor *t, const int64_t *const sizes[2]) {
    for (int axis = 0; axis < t->rank; axis++) {
        size_t index = dim_index(t->shape[axis]);
        if (!dim_is_constant(t->shape[axis]) &&
            (sizes[0][index] != sizes[1][index] || sizes[0][index] == DIM_UNSET))
            return false;
    }
    return true;
}

/* Compiling renames nodes, so each watcher carries its place in the lists as its group. */
static void add_watcher(calibration *c, fxq_node *twin, const stats_wishes *wishes) {
    observer o = default_observer();
    o.attrs.per_channel = wishes->axis >= 0;
    o.attrs.axis = max64(wishes->axis, 0);
    o.attrs.group = (int64_t)c->watches.count - 1;
    graph_insert_after(twin->graph, twin);
    fxq_node *watcher = CALL(twin->graph, &op_observer, &o.attrs, twin);
    if (watcher)
        node_replace_uses(twin, watcher);
}

/* A copy with watchers in place of any observers. */
static fxq_graph *instrument(calibration *c, const fxq_graph *g, watch_scope scope) {
    stats_wishes **wishes = plan_watches(&c->arena, g, c->policy, scope);
    const int64_t *const sizes[] = {sizes_at(&c->arena, g, 2), sizes_at(&c->arena, g, 4)};
    fxq_graph *copy = wishes && sizes[0] && sizes[1] ? graph_clone_unindexed(g) : NULL;
    key_maker keys = {&c->stats->arena};
    fxq_node *twin = copy ? copy->first : NULL;
    for (const fxq_node *n = g->first; twin && !failed(c->ctx); n = n->next) {
        fxq_node *next = twin->next;
        const char *key = is_activation_value(n) ? value_key(&keys, n) : NULL;
        if (is_observer_op(n->op))
            node_replace_uses(twin, arg(twin, 0));
        if (key && wishes[n->id] &&
            VEC_PUSH(&c->arena, &c->watches, ((watch){n, ignores_batch(n->results, sizes)})) &&
            VEC_PUSH(&c->stats->arena, &c->stats->entries,
                     ((stats_entry){key, stats_empty(*wishes[n->id])})))
            add_watcher(c, twin, wishes[n->id]);
        twin = next;
    }
    if (copy)
        graph_insert_before(copy, NULL);
    return copy;
}

static void run_batch(calibration *c, const fxq_tensor *inputs) {
    if (c->batch.count && !failed(c->ctx)) {
        if (!fxq_run(c->session, inputs, c->input_count) && !must_stop(c->ctx))
            error_prefix(c->ctx, "sample %lld", (long long)c->batch.first);
    }
    c->batch.first += c->batch.count;
    c->batch.count = 0;
}

static bool joins_batch(const calibration *c, const fxq_tensor *sample) {
    for (int i = 0; i < c->input_count && c->batch.count; i++) {
        fxq_tensor alike = c->batch.inputs[i];
        alike.shape[0] = sample[i].shape[0];
        if (!same_type(&alike, &sample[i]))
            return false;
    }
    return true;
}

static void add_to_batch(calibration *c, const fxq_tensor *sample) {
    batch *b = &c->batch;
    for (int i = 0; i < c->input_count && !failed(c->ctx); i++) {
        fxq_tensor *t = &b->inputs[i];
        size_t used = b->count ? tensor_bytes(t) : 0;
        size_t needed = used + tensor_bytes(&sample[i]);
        char *data = t->data;
        if (needed >= b->capacities[i]) {
            b->capacities[i] = 2 * needed + 1;
            data = mem_alloc(c->ctx, b->capacities[i], 1);
            if (data && used)
                memcpy(data, t->data, used);
            mem_free(c->ctx, t->data);
        }
        if (data && needed > used)
            memcpy(data + used, sample[i].data, needed - used);
        int64_t rows = (b->count ? t->shape[0] : 0) + sample[i].shape[0];
        *t = sample[i];
        t->shape[0] = rows;
        t->data = data;
    }
    b->count++;
}

static bool takes_batches(const fxq_graph *g) {
    for (size_t i = 0; i < g->inputs.count; i++)
        if (!g->inputs.at[i]->results->rank || dim_is_constant(g->inputs.at[i]->results->shape[0]))
            return false;
    return true;
}

static void run_samples(calibration *c, const fxq_samples *samples, shard *part, int64_t most) {
    batch *b = &c->batch;
    *b = (batch){part->first, 0, ARENA_NEW(&c->arena, fxq_tensor, c->input_count + 1),
                 ARENA_NEW(&c->arena, size_t, c->input_count + 1)};
    progress_begin(c->ctx, "calibrating", part->end - part->first);
    for (int64_t i = part->first; i < part->end && progress_announce(c->ctx, i - part->first);
         i++) {
        const fxq_tensor *sample = samples_read(c->ctx, samples, i);
        if (!sample)
            break;
        for (int k = 0; k < c->input_count; k++)
            part->digest += checksum(sample[k].data, tensor_bytes(&sample[k]), (uint64_t)k);
        if (most > 1 && !joins_batch(c, sample))
            run_batch(c, b->inputs);
        if (most > 1)
            add_to_batch(c, sample);
        else
            b->count = 1;
        if (b->count == most || i + 1 == part->end)
            run_batch(c, most > 1 ? b->inputs : sample);
    }
    for (int i = 0; b->inputs && i < c->input_count; i++)
        mem_free(c->ctx, b->inputs[i].data);
    if (c->spoiled_calls > MOST_WARNINGS)
        warn(c->ctx, "%lld %s in all give NaN or infinity", (long long)c->spoiled_calls,
             most > 1 ? "batches" : "samples");
    progress_end(c->ctx);
}

static bool choose_shard(fxq_context *ctx, const quant_policy *p, int64_t total, shard *part) {
    if (total > INT32_MAX)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "there may be at most 2^31 - 1 samples");
    *part = (shard){total * p->shard_index / p->shard_count,
                    total * (p->shard_index + 1) / p->shard_count, total};
    return p->shard_count <= total ||
           FAIL(ctx, FXQ_ERROR_INVALID, "there are more shards (%lld) than samples (%lld)",
                (long long)p->shard_count, (long long)total);
}

fxq_stats *calibrate(const fxq_graph *g, const quant_policy *p, const fxq_samples *samples,
                     watch_scope scope) {
    fxq_context *ctx = g->ctx;
    calibration c = {ctx,
                     p,
                     {.ctx = ctx},
                     stats_new(ctx),
                     .input_count = (int)g->inputs.count,
                     .warned_sample = -1};
    c.scratch.arena = c.stats ? &c.stats->arena : NULL;
    fxq_graph *instrumented = c.stats ? instrument(&c, g, scope) : NULL;
    fxq_samples source;
    shard part;
    if (instrumented && c.watches.count && samples_open(&c.arena, g, samples, &source) &&
        choose_shard(ctx, p, source.count, &part)) {
        fxq_program *program =
            compile_owned(instrumented, &(fxq_compile_options){sizeof(fxq_compile_options),
                                                               .isa = p->options.isa});
        c.session =
            fxq_session_new(ctx, program,
                            &(fxq_session_options){sizeof(fxq_session_options), p->options.threads,
                                                   &c, record, FXQ_RUN_ALLOW_NAN});
        c.scratch.threads = c.session ? c.session->pool : NULL;
        run_samples(&c, &source, &part, source.stackable && takes_batches(g) ? p->batch : 1);
        (void)VEC_PUSH(&c.stats->arena, &c.stats->shards, part);
        fxq_session_free(c.session);
        fxq_program_free(program);
    } else {
        fxq_graph_free(instrumented);
    }
    arena_free(&c.arena);
    if (!failed(ctx))
        return c.stats;
    fxq_stats_free(c.stats);
    return NULL;
}

static bool has_observers(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_observer_op(n->op))
            return true;
    }
    return false;
}

fxq_stats *fxq_calibrate(const fxq_graph *graph, const fxq_samples *samples,
                         const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    quant_policy p;
    fxq_stats *stats = NULL;
    fxq_graph *copy = NULL;
    traced_graph traced = {graph, graph};
    if (policy_init(&p, fxq_graph_context(graph), options) && has_observers(graph)) {
        stats = calibrate(graph, &p, samples, WATCH_OBSERVED);
    } else if (!failed(p.arena.ctx) && check_unprepared(graph)) {
        copy = graph_clone_unindexed(graph);
        traced = simplify_traced(&p.arena, graph, copy);
        stats = failed(p.arena.ctx) ? NULL : calibrate(copy, &p, samples, WATCH_ALL);
    }
    if (stats)
        stats_identify(stats, &traced);
    if (stats && failed(p.arena.ctx)) {
        fxq_stats_free(stats);
        stats = NULL;
    }
    fxq_graph_free(copy);
    policy_free(&p);
    return stats;
}
