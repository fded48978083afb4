/* Running the twin once for each layer. It is cut into stages, so that a trial compiles only the
 * stage that changes and starts from values that are already known. */
#include "base/arith.h"
#include "base/progress.h"
#include "flow/harm_twin.h"

#include <fxq/edit.h>

enum { MOST_STAGES = 8, LEAST_LAYERS_A_STAGE = 4 };

/* The values that a stage starts from, in graph order. The graph's inputs are always among them, so
 * extracting can compute afresh anything that is not. */
typedef struct cut {
    uint64_t order;
    VEC(fxq_node *) values;
} cut;

typedef struct staging {
    twin *twin;
    const fxq_quantize_options *options;
    arena arena;
    int count;
    cut cuts[MOST_STAGES];
    runner plain[MOST_STAGES];
    int sample_count;
    const fxq_tensor **starts; /* by sample: the current stage's inputs */
    const fxq_tensor **expected;
    arena start_arena;
} staging;

static void note_read(uint64_t *last_read, const fxq_node *value, uint64_t order) {
    if (value && last_read[value->id] < order)
        last_read[value->id] = order;
}

/* By id: the order of the last node that reads the value, with or without a layer switched. */
static uint64_t *find_last_reads(staging *s) {
    const twin *t = s->twin;
    uint64_t *last_read = ARENA_NEW(&s->arena, uint64_t, t->graph->id_count);
    for (size_t i = 0; last_read && i < t->switches.count; i++) {
        const toggle *w = &t->switches.at[i];
        if (!twin_is_fixed(t, w->other))
            note_read(last_read, quantizer_input(w->other), w->slot->user->order);
    }
    for (const fxq_node *n = t->graph->output; last_read && n; n = n->previous)
        for (int i = 0; (last_read[n->id] || n == t->graph->output) && i < n->arg_count; i++)
            note_read(last_read, arg(n, i), n->order);
    return last_read;
}

/* False if a tuple would have to cross it. */
static bool cut_before(staging *s, const fxq_node *first, const uint64_t *last_read, cut *c) {
    *c = (cut){first->order};
    EACH_NODE(n, s->twin->graph) {
        bool crosses =
            n->order < c->order && last_read[n->id] >= c->order && !twin_is_fixed(s->twin, n);
        if (crosses && is_tuple(n))
            return false;
        if (crosses || n->kind == FXQ_PLACEHOLDER)
            (void)VEC_PUSH(&s->arena, &c->values, n);
    }
    return true;
}

static void plan_cuts(staging *s) {
    const twin *t = s->twin;
    const uint64_t *last_read = find_last_reads(s);
    s->count = last_read && cut_before(s, t->graph->first, last_read, s->cuts);
    int64_t total = 0;
    EACH_NODE(n, t->graph) {
        total += multiplies(n);
    }
    /* Sizes that come from data, and branches, tie the parts of a graph together. */
    int64_t length = t->graph->traits & (OP_DEFINES_SIZES | OP_CHOOSES)
                         ? total
                         : max64(LEAST_LAYERS_A_STAGE, ceil_div(total, MOST_STAGES));
    int64_t passed = 0;
    for (const fxq_node *n = t->graph->first; n && s->count; n = n->next)
        if (multiplies(n) && passed++ >= length &&
            cut_before(s, n, last_read, &s->cuts[s->count])) {
            s->count++;
            passed = 1;
        }
}

static runner open_stages(staging *s, int first, int last) {
    const fxq_graph *g = s->twin->graph;
    const cut *from = &s->cuts[first];
    cut to = last + 1 < s->count ? s->cuts[last + 1] : (cut){0};
    for (int i = 0; last + 1 == s->count && i < g->output->arg_count; i++)
        (void)VEC_PUSH(&s->arena, &to.values, arg(g->output, i));
    return runner_open(fxq_graph_extract(g, from->values.at, (int)from->values.count, to.values.at,
                                         (int)to.values.count),
                       s->options, NULL);
}

static const fxq_tensor *run_rest(const staging *s, int first, const fxq_tensor *values) {
    for (int stage = first; stage < s->count; stage++)
        values = runner_run(&s->plain[stage], values);
    return values;
}

static int stage_of(const staging *s, const fxq_node *n) {
    int stage = s->count - 1;
    while (stage > 0 && n->order < s->cuts[stage].order)
        stage--;
    return stage;
}

/* False if the layer does not start in that stage. */
static bool try_layer(staging *s, int stage, size_t layer, energy *totals) {
    const toggle_list *switches = &s->twin->switches;
    int first = s->count;
    int last = 0;
    for (const toggle *w = switches->at; w < switches->at + switches->count; w++)
        if (w->group == layer) {
            first = (int)min64(first, stage_of(s, w->slot->user));
            last = (int)max64(last, stage_of(s, w->slot->user));
        }
    if (first != stage)
        return false;
    flip(switches, layer);
    runner changed = open_stages(s, first, last);
    flip(switches, layer);
    int outputs = s->twin->graph->output->arg_count;
    for (int i = 0; i < s->sample_count; i++)
        add_energies(totals + layer * (size_t)outputs, s->expected[i],
                     run_rest(s, last + 1, runner_run(&changed, s->starts[i])), outputs);
    runner_close(&changed);
    return true;
}

static void advance(staging *s, int stage) {
    arena next = {.ctx = s->arena.ctx};
    for (int i = 0; i < s->sample_count; i++)
        s->starts[i] = copy_tensors(&next, runner_run(&s->plain[stage], s->starts[i]),
                                    s->plain[stage].output_count);
    arena_free(&s->start_arena);
    s->start_arena = next;
    runner_close(&s->plain[stage]);
}

static bool start(staging *s, const fxq_tensor *const *samples) {
    for (int stage = 0; stage < s->count; stage++)
        s->plain[stage] = open_stages(s, stage, stage);
    for (int i = 0; i < s->sample_count && !failed(s->arena.ctx); i++) {
        s->starts[i] = samples[i];
        s->expected[i] =
            copy_tensors(&s->arena, run_rest(s, 0, samples[i]), s->twin->graph->output->arg_count);
    }
    return !failed(s->arena.ctx);
}

static void close_all(staging *s) {
    for (int stage = 0; stage < MOST_STAGES; stage++)
        runner_close(&s->plain[stage]);
}

void measure_layers(twin *t, const fxq_quantize_options *o, const fxq_tensor *const *samples,
                    int count, energy *totals, int64_t *done) {
    fxq_context *ctx = t->arena.ctx;
    staging s = {t, o, {.ctx = ctx}, .sample_count = count, .start_arena = {.ctx = ctx}};
    s.starts = ARENA_NEW(&s.arena, const fxq_tensor *, count);
    s.expected = ARENA_NEW(&s.arena, const fxq_tensor *, count);
    plan_cuts(&s);
    /* Not every size inside a graph can be an input's. */
    if (!failed(ctx) && !start(&s, samples) && s.count > 1 && !must_stop(ctx)) {
        fxq_error_clear(ctx);
        close_all(&s);
        s.count = 1;
        start(&s, samples);
    }
    for (int stage = 0; stage < s.count && !failed(ctx); stage++) {
        for (size_t layer = 0; layer < t->layers.count && !failed(ctx); layer++)
            if (try_layer(&s, stage, layer, totals))
                progress_announce(ctx, (*done)++);
        advance(&s, stage);
    }
    close_all(&s);
    arena_free(&s.start_arena);
    arena_free(&s.arena);
}
