#include "flow/harm/stages.h"

#include "base/arith.h"
#include "ir/loops.h"

#include <fxq/edit.h>

enum { LAYERS_A_STAGE = 4 };

static void note_read(uint64_t *last_read, const fxq_node *value, uint64_t order) {
    if (value && last_read[value->id] < order)
        last_read[value->id] = order;
}

/* By id: the order of the last node that reads the value, with or without a layer switched. */
static uint64_t *find_last_reads(arena *a, const twin *t) {
    uint64_t *last_read = ARENA_NEW(a, uint64_t, t->graph->id_count);
    for (size_t i = 0; last_read && i < t->switches.count; i++) {
        const toggle *w = &t->switches.at[i];
        if (w->other && !twin_is_fixed(t, w->other))
            note_read(last_read, quantizer_input(w->other), w->slot->user->order);
    }
    for (const fxq_node *n = t->graph->output; last_read && n; n = n->previous)
        for (int i = 0; (last_read[n->id] || n == t->graph->output) && i < n->arg_count; i++)
            note_read(last_read, arg(n, i), n->order);
    return last_read;
}

/* Drops the values that nothing reads from `order` on. False if a tuple is among the rest. */
static bool narrow_cut(cut *live, uint64_t order, const uint64_t *last_read) {
    size_t kept = 0;
    bool has_tuple = false;
    for (size_t i = 0; i < live->values.count; i++) {
        fxq_node *n = live->values.at[i];
        if (n->kind == FXQ_PLACEHOLDER || last_read[n->id] >= order) {
            live->values.at[kept++] = n;
            has_tuple = has_tuple || is_tuple(n);
        }
    }
    live->values.count = kept;
    return !has_tuple;
}

/* The cut at `order`: the live values, and then the inputs that the graph declares further on. */
static cut copy_cut(arena *a, const fxq_graph *g, const cut *live, uint64_t order) {
    cut c = {order};
    for (size_t i = 0; i < live->values.count; i++)
        (void)VEC_PUSH(a, &c.values, live->values.at[i]);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (g->inputs.at[i]->order >= order)
            (void)VEC_PUSH(a, &c.values, g->inputs.at[i]);
    return c;
}

static void plan_cuts(staging *s, arena *a, bool may_cut) {
    const fxq_graph *g = s->twin->graph;
    const uint64_t *last_read = find_last_reads(a, s->twin);
    VEC(cut) cuts = {0};
    cut live = {0};
    cut next = copy_cut(a, g, &live, g->first->order);
    (void)VEC_PUSH(a, &cuts, next);
    /* A loop, or a size or a branch that comes from data, ties together all that follows it. */
    const fxq_node *n = may_cut && last_read ? g->first : NULL;
    for (int passed = 0; n && !is_barrier(n); n = n->next) {
        if (multiplies(n) && passed++ >= LAYERS_A_STAGE && narrow_cut(&live, n->order, last_read)) {
            next = copy_cut(a, g, &live, n->order);
            (void)VEC_PUSH(a, &cuts, next);
            passed = 1;
        }
        if (!twin_is_fixed(s->twin, n))
            (void)VEC_PUSH(a, &live.values, (fxq_node *)n);
    }
    s->count = (int)cuts.count;
    next = (cut){g->output->order};
    for (int i = 0; i < g->output->arg_count; i++)
        (void)VEC_PUSH(a, &next.values, arg(g->output, i));
    (void)VEC_PUSH(a, &cuts, next);
    s->cuts = cuts.at;
}

static int stage_of(const staging *s, const fxq_node *n) {
    int stage = s->count - 1;
    while (stage > 0 && n->order < s->cuts[stage].order)
        stage--;
    return stage;
}

bool plan_stages(staging *s, arena *a, const twin *t, bool may_cut) {
    *s = (staging){t, .spans = ARENA_NEW(a, stage_span, t->layers.count)};
    plan_cuts(s, a, may_cut);
    if (failed(a->ctx))
        return false;
    for (size_t layer = 0; layer < t->layers.count; layer++)
        s->spans[layer].first = s->count;
    for (size_t i = 0; i < t->switches.count; i++) {
        stage_span *span = &s->spans[t->switches.at[i].group];
        int stage = stage_of(s, t->switches.at[i].slot->user);
        *span = (stage_span){(int)min64(span->first, stage), (int)max64(span->last, stage)};
    }
    return true;
}

runner open_stages(const staging *s, stage_span span, const fxq_quantize_options *o) {
    const cut *from = &s->cuts[span.first];
    const cut *to = &s->cuts[span.last + 1];
    /* The outputs can be switches themselves. */
    for (size_t i = 0; span.last + 1 == s->count && i < to->values.count; i++)
        to->values.at[i] = arg(s->twin->graph->output, (int)i);
    return runner_open(fxq_graph_extract(s->twin->graph, from->values.at, (int)from->values.count,
                                         to->values.at, (int)to->values.count),
                       o, NULL);
}
