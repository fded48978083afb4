#include "flow/calibrate/calibrate.h"

#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/session.h"
#include "flow/measure/batch_axis.h"
#include "flow/samples.h"
#include "lower/backend.h"
#include "ops/layer.h"
#include "quant/stats/identity.h"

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
    const fxq_graph *graph;
    fxq_stats *stats;
    holdout *parts;  /* may be NULL */
    fxq_stats *rest; /* of the samples that it does not hold */
    enum { ROWS_UNKNOWN, ROWS_JOINED, ROWS_APART } rows;
    int64_t rows_of_sample; /* in the call that is running; 1 unless they are proved apart */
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
            (calls_layer(u->user)
                 ? is_layer_input(u)
                 : u == u->user->args && u->user->op && u->user->op->macs_per_element))
            return true;
    }
    return !w->value->op;
}

/* One of equal parts along axis 0. */
static fxq_tensor part_of(const fxq_tensor *whole, int64_t index, int64_t count) {
    fxq_tensor part = *whole;
    if (count > 1 && part.rank) {
        part.shape[0] /= count;
        part.data = element_address(whole, index * tensor_count(&part));
    }
    return part;
}

/* `known` is the range of all the values, if it is at hand. */
static void note_peaks(const calibration *c, loudness *l, const fxq_tensor *values, int64_t call,
                       const value_range *known) {
    int64_t rows =
        values->rank && values->shape[0] % c->rows_of_sample == 0 ? c->rows_of_sample : 1;
    for (int64_t row = 0; row < rows && tensor_count(values); row++) {
        fxq_tensor own = part_of(values, row, rows);
        value_range range = known && rows == 1 ? *known : EMPTY_RANGE;
        if (!known || rows > 1)
            range_include(&range, own.data, tensor_count(&own));
        if (range.min <= range.max)
            loudness_add(l, range.min, range.max, (sample_id){(int32_t)call, (int32_t)row});
    }
}

/* Merging the two parts of a holdout would not give these what one pass gives. */
static bool depends_on_order(const tensor_stats *seen) {
    return seen->wishes.average || seen->wishes.custom;
}

static void observe_call(calibration *c, size_t entry, const fxq_tensor *values, int axis) {
    tensor_stats *all = &c->stats->entries.at[entry].seen;
    bool is_shared = c->watches.at[entry].same_for_batch;
    bool takes_whole_call = depends_on_order(all);
    value_range range = EMPTY_RANGE;
    for (int64_t i = 0; takes_whole_call && i < (is_shared ? c->batch.count : 1); i++)
        range = stats_observe(all, &c->scratch, values, axis);
    for (int64_t i = 0; i < c->batch.count && !failed(c->ctx); i++) {
        int64_t call = c->batch.first + i;
        if (c->parts && c->parts->is_left_out(c->parts->user, call))
            continue;
        fxq_tensor own = is_shared ? *values : part_of(values, i, c->batch.count);
        bool is_of_rest = c->parts && !c->parts->is_held(c->parts->user, call);
        tensor_stats *part = is_of_rest         ? &c->rest->entries.at[entry].seen
                             : takes_whole_call ? NULL
                                                : all;
        if (part) {
            range = stats_observe(part, &c->scratch, &own, axis);
            note_peaks(c, &part->loudness, &own, call, &range);
        }
        if (takes_whole_call)
            note_peaks(c, &all->loudness, &own, call, part || c->batch.count == 1 ? &range : NULL);
    }
}

static int64_t skipped_values(const calibration *c, int64_t entry) {
    return c->stats->entries.at[entry].seen.skipped +
           (c->rest ? c->rest->entries.at[entry].seen.skipped : 0);
}

static void record(void *user, const fxq_step *done) {
    calibration *c = user;
    if (!is_call(done->node, &op_observer))
        return;
    const observer_attrs *attrs = done->node->attrs;
    const watch *w = &c->watches.at[attrs->group];
    int64_t skipped = skipped_values(c, attrs->group);
    observe_call(c, (size_t)attrs->group, done->result, (int)attrs->axis);
    /* What follows the first such tensor of a sample usually has them too. */
    if (skipped_values(c, attrs->group) == skipped || c->warned_sample == c->batch.first ||
        !should_be_finite(w))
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

static bool has_rows_apart(calibration *c) {
    if (c->rows == ROWS_UNKNOWN) {
        batch_axis found = find_batch_axis(c->graph);
        c->rows = found.leads_values && found.leads_outputs ? ROWS_APART : ROWS_JOINED;
    }
    return c->rows == ROWS_APART;
}

static void show_samples(calibration *c, const fxq_tensor *inputs, const fxq_tensor *outputs) {
    int count = c->input_count + c->graph->output->arg_count;
    fxq_tensor *own = mem_alloc(c->ctx, (size_t)count + 1, sizeof *own);
    for (int64_t sample = 0; own && sample < c->batch.count && !failed(c->ctx); sample++) {
        for (int i = 0; i < count; i++)
            own[i] = part_of(i < c->input_count ? &inputs[i] : &outputs[i - c->input_count], sample,
                             c->batch.count);
        c->parts->saw(c->parts->user, c->batch.first + sample, own, own + c->input_count);
    }
    mem_free(c->ctx, own);
}

static void run_batch(calibration *c, const fxq_tensor *inputs) {
    if (c->batch.count && !failed(c->ctx)) {
        int64_t rows = c->input_count && inputs->rank ? inputs->shape[0] / c->batch.count : 1;
        c->rows_of_sample = rows > 1 && has_rows_apart(c) ? rows : 1;
        fxq_session_seed(c->session, sample_seed(c->graph, inputs), 0);
        const fxq_tensor *outputs = fxq_run(c->session, inputs, c->input_count);
        if (!outputs && !must_stop(c->ctx))
            blame_sample(c->ctx, c->batch.first);
        if (outputs && c->parts)
            show_samples(c, inputs, outputs);
    }
    c->batch.first += c->batch.count;
    c->batch.count = 0;
}

static bool joins_batch(const calibration *c, const fxq_tensor *sample) {
    for (int i = 0; i < c->input_count && c->batch.count; i++) {
        fxq_tensor alike = c->batch.inputs[i];
        alike.shape[0] /= c->batch.count;
        if (!same_type(&alike, &sample[i]))
            return false;
    }
    return true;
}

static void add_to_batch(calibration *c, const fxq_tensor *sample) {
    batch *b = &c->batch;
    for (int i = 0; i < c->input_count && !failed(c->ctx); i++) {
        fxq_tensor *t = &b->inputs[i];
        uint64_t used = b->count ? tensor_bytes(t) : 0;
        uint64_t needed = used + tensor_bytes(&sample[i]);
        char *data = t->data;
        if (needed >= b->capacities[i]) {
            b->capacities[i] = saturated_size(2 * needed + 1);
            data = mem_alloc(c->ctx, 2 * needed + 1, 1);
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

static bool takes_batches(calibration *c) {
    for (int i = 0; i < c->input_count; i++)
        if (!c->graph->inputs.at[i]->results->rank)
            return false;
    return has_free_first_axis(c->graph) && !draws_noise(c->graph) && has_rows_apart(c);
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
        part->digest += sample_digest(sample, c->input_count);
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

/* It has the same entries, all empty so far. */
static void start_rest(calibration *c, shard part) {
    arena *a = &c->stats->arena;
    c->rest = arena_copy(a, c->stats, sizeof *c->stats);
    stats_entry *entries =
        arena_copy(a, c->stats->entries.at, c->stats->entries.count * sizeof *entries);
    for (int64_t i = part.first, end = part.end; i < end; i++)
        part.end -= c->parts->is_held(c->parts->user, i);
    if (c->rest && entries && VEC_PUSH(a, &c->rest->shards, part))
        c->rest->entries.at = entries;
    c->parts->rest = c->rest;
}

static void merge_rest(calibration *c) {
    for (size_t i = 0; i < c->stats->entries.count && !failed(c->ctx); i++)
        if (!depends_on_order(&c->stats->entries.at[i].seen))
            stats_merge(&c->stats->entries.at[i].seen, &c->stats->arena,
                        &c->rest->entries.at[i].seen, true);
}

fxq_stats *calibrate(const fxq_graph *g, const quant_policy *p, const fxq_samples *samples,
                     watch_scope scope, holdout *parts) {
    fxq_context *ctx = g->ctx;
    calibration c = {ctx,
                     p,
                     {.ctx = ctx},
                     g,
                     stats_new(ctx),
                     parts,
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
        c.session = fxq_session_new(ctx, program,
                                    &(fxq_session_options){sizeof(fxq_session_options),
                                                           p->options.threads, &c, record,
                                                           FXQ_RUN_ALLOW_NAN | FXQ_RUN_KEEP_AXES});
        c.scratch.threads = c.session ? c.session->pool : NULL;
        if (parts)
            start_rest(&c, part);
        bool joins = p->batch > 1 && source.stackable && takes_batches(&c);
        run_samples(&c, &source, &part, joins ? p->batch : 1);
        if (parts)
            merge_rest(&c);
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
        stats = calibrate(graph, &p, samples, WATCH_OBSERVED, NULL);
    } else if (!failed(p.arena.ctx) && check_unprepared(graph)) {
        copy = graph_clone_unindexed(graph);
        traced = simplify_traced(&p.arena, graph, copy);
        stats = failed(p.arena.ctx) ? NULL : calibrate(copy, &p, samples, WATCH_ALL, NULL);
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
