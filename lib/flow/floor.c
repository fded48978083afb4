/* Moving as few multiply-adds as possible out of static int8, until the model is good enough.
 *
 * Noise from different layers roughly adds. So each layer's harm is measured alone, the moves are
 * ranked by the harm that they remove for what they cost, and real trials find how many are needed.
 * The result is always one that a trial has passed. */
#include "base/progress.h"
#include "flow/compare.h"
#include "flow/quantize.h"
#include "flow/samples.h"
#include "ir/bind.h"
#include "lower/backend.h"
#include "quant/units.h"

#include <fxq/measure.h>
#include <stdlib.h>

enum { MOST_KEPT_BYTES = 64 << 20, MOST_SWAPS = 4, MOST_RETURNS = 12 };

/* A layer's harm is measured on as many samples as fit in this many multiply-adds. */
#define HARM_MACS 1e10
/* The cost of making a layer dynamic, against that of making it float. */
#define DYNAMIC_COST 0.1

typedef enum level { LEVEL_ASKED, LEVEL_DYNAMIC, LEVEL_FLOAT, LEVEL_COUNT } level;

typedef struct layer {
    const fxq_node *node;
    const qconfig *configs[LEVEL_COUNT]; /* the dynamic one is NULL where there is none */
    double harm[LEVEL_COUNT];
    int64_t macs;
    level level;
} layer;

typedef struct move {
    layer *layer;
    level from, to;
    double gain, cost;
} move;

typedef struct tuner {
    fxq_context *ctx;
    const fxq_graph *graph;
    quant_policy *policy;
    const fxq_stats *stats;
    fxq_samples samples;
    arena arena;
    VEC(layer) layers;
    VEC(move) moves;
    double budget;      /* the most loss that reaches the floor */
    double float_score; /* by the caller's metric */
    fxq_program *program;
    fxq_session *exact;
    VEC(const fxq_tensor *) kept; /* the float model's outputs, for the first samples */
    size_t kept_bytes;
    int64_t trials;
} tuner;

static fxq_program *compile(const tuner *t, fxq_graph *g) {
    return compile_owned(
        g, &(fxq_compile_options){sizeof(fxq_compile_options), .isa = t->policy->options.isa});
}

static fxq_session *open_session(const tuner *t, const fxq_program *program) {
    return fxq_session_new(t->ctx, program,
                           &(fxq_session_options){sizeof(fxq_session_options),
                                                  t->policy->options.threads,
                                                  .flags = FXQ_RUN_ALLOW_NAN});
}

static const fxq_tensor *exact_outputs(tuner *t, int64_t index, const fxq_tensor *inputs) {
    if ((size_t)index < t->kept.count)
        return t->kept.at[index];
    int count = t->graph->output->arg_count;
    const fxq_tensor *outputs = fxq_run(t->exact, inputs, (int)t->graph->inputs.count);
    if (!outputs || (size_t)index > t->kept.count || t->kept_bytes > MOST_KEPT_BYTES)
        return outputs;
    fxq_tensor *copies = arena_copy(&t->arena, outputs, (size_t)count * sizeof *outputs);
    for (int i = 0; copies && i < count; i++) {
        copies[i].data = arena_copy(&t->arena, outputs[i].data, tensor_bytes(&outputs[i]));
        t->kept_bytes += tensor_bytes(&outputs[i]) + sizeof *outputs;
    }
    return VEC_PUSH(&t->arena, &t->kept, copies) ? outputs : NULL;
}

/* The worst output's noise over its signal. Takes over the graph. */
static double relative_noise(tuner *t, fxq_graph *candidate, int64_t sample_count) {
    int count = t->graph->output->arg_count;
    fxq_program *program = compile(t, candidate);
    fxq_session *session = open_session(t, program);
    energy *totals = mem_zeroed(t->ctx, (size_t)count + 1, sizeof *totals);
    for (int64_t i = 0; i < sample_count && !failed(t->ctx); i++) {
        const fxq_tensor *inputs = samples_read(t->ctx, &t->samples, i);
        const fxq_tensor *expected = inputs ? exact_outputs(t, i, inputs) : NULL;
        const fxq_tensor *actual = fxq_run(session, inputs, (int)t->graph->inputs.count);
        for (int k = 0; totals && expected && actual && k < count; k++)
            energy_add(&totals[k], &expected[k], &actual[k]);
    }
    double worst = 0;
    for (int k = 0; totals && k < count; k++)
        worst = isnan(totals[k].noise) ? INFINITY
                : totals[k].noise > 0  ? fmax(worst, totals[k].noise / totals[k].signal)
                                       : worst;
    mem_free(t->ctx, totals);
    fxq_session_free(session);
    fxq_program_free(program);
    return worst;
}

static void set_overrides(tuner *t) {
    for (layer *l = t->layers.at; l < t->layers.at + t->layers.count; l++) {
        map_entry *entry = map_insert(&t->policy->overrides, &t->policy->arena, l->node->name);
        if (entry)
            entry->pointer = (void *)l->configs[l->level];
    }
}

/* How far the layers at their present levels fall short of the float model. */
static double try_levels(tuner *t, int64_t sample_count) {
    const fxq_quantize_options *o = &t->policy->options;
    progress_announce(t->ctx, t->trials++);
    set_overrides(t);
    fxq_graph *candidate = failed(t->ctx) ? NULL : fxq_graph_clone(t->graph);
    if (candidate)
        quantize_simplified(candidate, t->policy, t->stats, true);
    if (!o->metric)
        return relative_noise(t, candidate, sample_count);
    double score = failed(t->ctx) ? NAN : o->metric(o->user, candidate);
    fxq_graph_free(candidate);
    return isnan(score) ? INFINITY : t->float_score - score;
}

static void find_layers(tuner *t) {
    const fxq_graph *g = t->graph;
    quant_policy *p = t->policy;
    const qconfig **configs = policy_resolve(p, g, &t->arena);
    const node_plan *plans =
        configs ? plan_units(&t->arena, g, p->target, configs, &(stats_view){0}, NULL) : NULL;
    const qconfig *dynamic =
        p->target->dynamic_activation ? qconfig_of_mode(p, MODE_DYNAMIC) : NULL;
    for (const fxq_node *n = g->first; plans && n; n = n->next) {
        const node_plan *plan = &plans[n->id];
        bool has_dynamic_form = plan_is_static(plan) && plan->row->roles & ROLE_DYNAMIC;
        /* Where every op is quantized, one without weights may be the guilty one. */
        if (plan->config && (plan->row->class == FXQ_CLASS_WEIGHTED ||
                             (!plan->fused && !(p->target->flags & TARGET_SPARING))))
            (void)VEC_PUSH(&t->arena, &t->layers,
                           ((layer){n, {plan->config, has_dynamic_form ? dynamic : NULL}}));
    }
}

/* On the first sample, or on small inputs. Returns their sum. */
static double count_macs(tuner *t) {
    fxq_tensor *small = ARENA_NEW(&t->arena, fxq_tensor, t->graph->inputs.count + 1);
    const fxq_tensor *inputs = t->samples.count ? samples_read(t->ctx, &t->samples, 0) : small;
    binding b;
    if (small && !t->samples.count)
        fxq_graph_small_inputs(t->graph, small);
    if (failed(t->ctx) || !binding_init(&b, &t->arena, t->graph) || !binding_update(&b, inputs))
        return 0;
    double total = 0;
    for (layer *l = t->layers.at; l < t->layers.at + t->layers.count; l++) {
        l->macs = b.calls[l->node->id].op ? op_macs(&b.calls[l->node->id]) : 0;
        total += (double)l->macs;
    }
    return total;
}

static void set_all(tuner *t, level to) {
    for (size_t i = 0; i < t->layers.count; i++)
        t->layers.at[i].level = to;
}

static double worth(const move *m) {
    return m->gain / m->cost;
}

static void add_moves(tuner *t, layer *l) {
    double cost = (double)l->macs + 1;
    move first = {l, LEVEL_ASKED, LEVEL_DYNAMIC, l->harm[LEVEL_ASKED] - l->harm[LEVEL_DYNAMIC],
                  cost * DYNAMIC_COST};
    move second = {l, LEVEL_DYNAMIC, LEVEL_FLOAT, l->harm[LEVEL_DYNAMIC],
                   cost * (1 - DYNAMIC_COST)};
    if (l->configs[LEVEL_DYNAMIC] && worth(&first) > worth(&second))
        (void)VEC_PUSH(&t->arena, &t->moves, first);
    else
        second = (move){l, LEVEL_ASKED, LEVEL_FLOAT, l->harm[LEVEL_ASKED], cost};
    (void)VEC_PUSH(&t->arena, &t->moves, second);
}

static int by_place(const move *a, const move *b) {
    return a->layer != b->layer ? (a->layer > b->layer ? 1 : -1) : (int)a->to - (int)b->to;
}

static int by_worth(const void *a, const void *b) {
    return worth(a) != worth(b) ? (worth(a) < worth(b) ? 1 : -1) : by_place(a, b);
}

static int by_falling_cost(const void *first, const void *second) {
    const move *a = first;
    const move *b = second;
    return a->cost != b->cost ? (a->cost < b->cost ? 1 : -1) : by_place(b, a);
}

static void rank_moves(tuner *t) {
    double affordable = fmax(HARM_MACS / fmax(count_macs(t), 1), 2);
    int64_t sample_count = min64(t->samples.count, (int64_t)fmin(affordable, 32));
    set_all(t, LEVEL_FLOAT);
    for (layer *l = t->layers.at; l < t->layers.at + t->layers.count && !failed(t->ctx); l++) {
        for (l->level = LEVEL_ASKED; l->level < LEVEL_FLOAT; l->level++)
            if (l->configs[l->level])
                l->harm[l->level] = fmin(fmax(try_levels(t, sample_count), 0), 1e30);
        add_moves(t, l);
    }
    if (!failed(t->ctx))
        qsort(t->moves.at, t->moves.count, sizeof(move), by_worth);
}

static double try_first_moves(tuner *t, size_t count, const move *extra) {
    set_all(t, LEVEL_ASKED);
    for (size_t i = 0; i < count; i++)
        t->moves.at[i].layer->level = t->moves.at[i].to;
    if (extra)
        extra->layer->level = extra->to;
    return try_levels(t, t->samples.count);
}

/* The last move needed may be far larger than it has to be. Puts a cheaper one in its place. */
static double swap_last(tuner *t, size_t count, double loss_before, double loss) {
    move *last = &t->moves.at[count - 1];
    double ceiling = last->cost;
    for (int swaps = 0; swaps < MOST_SWAPS; swaps++) {
        move *best = NULL;
        for (move *m = last + 1; m < t->moves.at + t->moves.count; m++)
            if (m->from == LEVEL_ASKED && m->cost < ceiling && m->gain >= loss_before - t->budget &&
                (!best || m->cost > best->cost))
                best = m;
        if (!best || failed(t->ctx))
            break;
        ceiling = best->cost;
        double tried = try_first_moves(t, count - 1, best);
        if (tried <= t->budget) {
            move dearer = *last;
            *last = *best;
            *best = dearer;
            loss = tried;
        }
    }
    return loss;
}

/* A later, larger move may have made earlier ones needless. */
static void take_back(tuner *t, size_t count, double loss) {
    set_all(t, LEVEL_ASKED);
    for (size_t i = 0; i < count; i++)
        t->moves.at[i].layer->level = t->moves.at[i].to;
    qsort(t->moves.at, count, sizeof(move), by_falling_cost);
    int returns = 0;
    for (const move *m = t->moves.at; m < t->moves.at + count && returns < MOST_RETURNS; m++) {
        if (m->layer->level != m->to || loss + m->gain / 2 > t->budget || failed(t->ctx))
            continue;
        returns++;
        m->layer->level = m->from;
        double tried = try_levels(t, t->samples.count);
        m->layer->level = tried <= t->budget ? m->from : m->to;
        loss = tried <= t->budget ? tried : loss;
    }
}

static void search(tuner *t, double loss_before) {
    rank_moves(t);
    size_t failing = 0;
    size_t passing = t->moves.count;
    double loss = 0;
    while (passing - failing > 1 && !failed(t->ctx)) {
        size_t middle = (failing + passing) / 2;
        double tried = try_first_moves(t, middle, NULL);
        *(tried <= t->budget ? &passing : &failing) = middle;
        *(tried <= t->budget ? &loss : &loss_before) = tried;
    }
    if (!failed(t->ctx))
        take_back(t, passing, swap_last(t, passing, loss_before, loss));
}

/* Its origin, unless that would mean another layer too. */
static const char *unique_label(tuner *t, const layer *l) {
    const char *label = node_label(l->node);
    for (const layer *other = t->layers.at; other < t->layers.at + t->layers.count; other++) {
        const char *exact = other != l && name_closeness(label, other->node, other->node->scope)
                                ? arena_format(&t->arena, "%%%s", l->node->name)
                                : NULL;
        if (exact)
            return exact;
    }
    return label;
}

static void report_moves(tuner *t) {
    const fxq_quantize_options *o = &t->policy->options;
    bool any_left = false;
    for (size_t i = 0; i < t->layers.count; i++)
        any_left = any_left || t->layers.at[i].level != LEVEL_FLOAT;
    if (!any_left)
        error_set(t->ctx, FXQ_ERROR_UNSUPPORTED, "only the float model reaches the floor");
    for (const layer *l = t->layers.at; l < t->layers.at + t->layers.count && !failed(t->ctx); l++)
        if (l->level != LEVEL_ASKED && o->moved)
            o->moved(o->user,
                     &(fxq_setting){"qconfig-name", l->level == LEVEL_FLOAT ? "float" : "dynamic",
                                    unique_label(t, l)},
                     l->macs);
}

static bool set_budget(tuner *t, const fxq_samples *samples) {
    const fxq_quantize_options *o = &t->policy->options;
    if (o->metric && !isnan(t->policy->min_sqnr_db))
        return FAIL(t->ctx, FXQ_ERROR_INVALID, "give either min-sqnr or a metric, not both");
    if ((samples || !o->metric) && !samples_open(&t->arena, t->graph, samples, &t->samples)) {
        error_prefix(t->ctx, "min-sqnr");
        return false;
    }
    if (!o->metric) {
        t->budget = pow(10, -t->policy->min_sqnr_db / 10);
        t->program = compile(t, graph_clone_unindexed(t->graph));
        t->exact = open_session(t, t->program);
        return t->exact != NULL;
    }
    /* A measure in decibels is infinite for the float model. */
    t->float_score = o->metric(o->user, t->graph);
    t->float_score = t->float_score == INFINITY ? o->floor + 100 : t->float_score;
    t->budget = t->float_score - o->floor;
    return t->budget >= 0 || FAIL(t->ctx, FXQ_ERROR_INVALID,
                                  "the float model itself scores %g, below the floor of %g",
                                  t->float_score, o->floor);
}

void keep_floor(const fxq_graph *g, quant_policy *p, const fxq_stats *stats,
                const fxq_samples *samples) {
    tuner t = {g->ctx, g, p, stats, .arena = {.ctx = g->ctx}};
    find_layers(&t);
    progress_begin(t.ctx, "tuning", (int64_t)t.layers.count + MOST_SWAPS + MOST_RETURNS);
    double loss = t.layers.count && set_budget(&t, samples) ? try_levels(&t, t.samples.count) : 0;
    if (loss > t.budget && !failed(t.ctx)) {
        search(&t, loss);
        set_overrides(&t);
        report_moves(&t);
    }
    progress_end(t.ctx);
    fxq_session_free(t.exact);
    fxq_program_free(t.program);
    arena_free(&t.arena);
}
