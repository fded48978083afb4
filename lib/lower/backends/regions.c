/* Grouping claimed nodes into regions, in a few sweeps.
 *
 * The run alternates between cpu, at even levels, and the backend, at odd ones. Each node takes the
 * lowest level of its kind that its arguments allow, and an odd level is a region. No edge leads to
 * a lower level, so there is no cycle. A path through cpu leads from each region to the next, so no
 * two can be joined. */
#include "base/arith.h"
#include "ir/loops.h"
#include "lower/backends/backends.h"

#include <assert.h>

typedef struct level {
    int64_t size; /* the claimed nodes that it had at first */
    int64_t kept; /* the highest level up to this one that is large enough; 0 for none */
    int region;
    fxq_node *first, *last;
} level;

typedef struct grouping {
    partition *partition;
    int64_t least_size;
    int64_t *level_of; /* by node id */
    level *levels;
    int64_t top; /* even */
} grouping;

/* The lowest level from `at` up that is odd for a claimed node, or even for another. */
static int64_t raised(int64_t at, bool claimed) {
    return at + (at % 2 != claimed);
}

/* The first sweep gives each node its lowest level. A barrier goes above all the
 * nodes before it, and no later node goes below it. */
static void place_early(grouping *s) {
    int64_t lowest = 0;
    EACH_NODE(n, s->partition->graph) {
        if (!n->op)
            continue;
        lowest = is_barrier(n) ? s->top : lowest;
        /* A tuple's items stay with it. */
        int64_t at = n->op == &op_getitem ? 0 : lowest;
        for (int i = 0; i < n->arg_count; i++)
            at = arg(n, i) ? max64(at, s->level_of[arg(n, i)->id]) : at;
        const claim *c = s->partition->claims[n->id];
        if (c && c->root == n && s->partition->backend->def.flags & FXQ_BACKEND_SINGLE_LAYERS)
            at = s->top;
        s->level_of[n->id] = at = raised(at, c != NULL);
        s->top = max64(s->top, raised(at, false));
    }
}

static void measure_levels(grouping *s) {
    EACH_NODE(n, s->partition->graph) {
        const claim *c = s->partition->claims[n->id];
        if (c && n->op != &op_getitem)
            s->levels[s->level_of[c->root->id]].size++;
    }
    for (int64_t at = 1; at <= s->top; at++)
        s->levels[at].kept = s->levels[at].size >= s->least_size ? at : s->levels[at - 1].kept;
}

static int64_t latest_level(const grouping *s, const fxq_node *n, int64_t highest) {
    EACH_USE(u, n) {
        if (u->user->op == &op_getitem)
            highest = latest_level(s, u->user, highest);
        else if (u->user->op)
            highest = min64(highest, s->level_of[u->user->id]);
    }
    return highest;
}

/* A layer of a region that is too small joins a later one if it can. */
static void place_claim(grouping *s, const claim *c, int64_t latest) {
    partition *p = s->partition;
    int64_t early = s->level_of[c->root->id];
    int64_t at = s->levels[early].kept == early   ? early
                 : s->levels[latest].kept > early ? s->levels[latest].kept
                                                  : latest - latest % 2;
    const char *reason =
        at % 2 ? NULL
               : arena_format(&p->arena, "its region would have %lld of the %lld nodes needed",
                              (long long)s->levels[early].size, (long long)s->least_size);
    for (size_t i = 0; i < c->nodes.count; i++) {
        s->level_of[c->nodes.at[i]->id] = at;
        p->reasons[c->nodes.at[i]->id] = reason;
    }
}

/* The second sweep goes backwards. It moves each node that is in no region as late as its users
 * allow, so that layers of a region that is too small have more later regions to join. */
static void place_late(grouping *s) {
    int64_t highest = s->top;
    EACH_NODE_REVERSED(n, s->partition->graph) {
        const claim *c = s->partition->claims[n->id];
        if (is_barrier(n))
            highest = s->level_of[n->id];
        else if (c && c->root == n)
            place_claim(s, c, latest_level(s, n, highest));
        else if (!c && n->op && n->op != &op_getitem)
            s->level_of[n->id] = latest_level(s, n, highest) / 2 * 2;
    }
}

static void join_region(grouping *s, const fxq_node *n, int index) {
    partition *p = s->partition;
    const claim *c = p->claims[n->id];
    assert(c || index == NO_REGION);
    p->region_of[n->id] = index;
    if (c && c->root == n && index != NO_REGION)
        (void)VEC_PUSH(&p->arena, &p->regions[index].claims, c);
}

/* A stable sort by level. */
static void sort_nodes(grouping *s) {
    fxq_graph *g = s->partition->graph;
    for (fxq_node *n = g->first; n != g->output; n = n->next) {
        if (n->op == &op_getitem)
            s->level_of[n->id] = s->level_of[arg(n, 0)->id];
        level *l = &s->levels[s->level_of[n->id]];
        join_region(s, n, l->region);
        *(l->last ? &l->last->next : &l->first) = n;
        l->last = n;
    }
    fxq_node **link = &g->first;
    for (const level *l = s->levels; l <= s->levels + s->top; l++) {
        *link = l->first;
        link = l->last ? &l->last->next : link;
    }
    *link = g->output;
    g->first->previous = NULL;
    for (fxq_node *n = g->first; n != g->output; n = n->next) {
        n->next->previous = n;
        n->order = n->previous ? n->previous->order + 1 : 1;
    }
}

static void group(partition *p, int64_t least_size) {
    arena scratch = {.ctx = p->arena.ctx};
    grouping s = {p, least_size, ARENA_NEW(&scratch, int64_t, p->graph->id_count)};
    if (s.level_of)
        place_early(&s);
    s.levels = ARENA_NEW(&scratch, level, s.top + 1);
    p->regions = ARENA_NEW(&p->arena, region, s.top / 2);
    if (s.level_of && s.levels && p->regions) {
        measure_levels(&s);
        for (int64_t at = 0; at <= s.top; at++)
            s.levels[at].region =
                at && s.levels[at].kept == at ? p->shown.region_count++ : NO_REGION;
        place_late(&s);
        sort_nodes(&s);
    }
    arena_free(&scratch);
}

partition *partition_new(fxq_graph *g, const registered_backend *b, int min_region_size) {
    if (min_region_size < 0)
        error_set(g->ctx, FXQ_ERROR_INVALID, "`min_region_size` is negative");
    partition *p = failed(g->ctx) ? NULL : mem_zeroed(g->ctx, 1, sizeof *p);
    if (!p)
        return NULL;
    *p = (partition){
        .arena = {.ctx = g->ctx}, .graph = g, .backend = b, .first_unoffered_id = SIZE_MAX};
    p->claims = ARENA_NEW(&p->arena, const claim *, g->id_count);
    p->region_of = ARENA_NEW(&p->arena, int, g->id_count);
    p->reasons = ARENA_NEW(&p->arena, const char *, g->id_count);
    p->values = ARENA_NEW(&p->arena, fxq_value *, g->id_count);
    p->shown = (fxq_partition){sizeof p->shown, b->def.name, g, 0, p->region_of, p->reasons};
    for (size_t id = 0; p->region_of && id < g->id_count; id++)
        p->region_of[id] = NO_REGION;
    /* Networks are built on the sessions' threads, which must find every value described. */
    for (const fxq_node *n = g->first; n && b->def.run && !failed(g->ctx); n = n->next)
        if (fxq_node_tensor(n))
            described_value(p, n);
    find_claims(p);
    const int least_size = min_region_size ? min_region_size : b->def.min_region_size;
    if (b->def.run && !failed(g->ctx))
        group(p, b->def.flags & FXQ_BACKEND_SINGLE_LAYERS ? 1 : max64(least_size, 1));
    error_prefix(g->ctx, "backend '%s'", b->def.name);
    if (!failed(g->ctx))
        return p;
    partition_free(p);
    return NULL;
}

void partition_free(void *owned) {
    partition *p = owned;
    if (!p)
        return;
    arena_free(&p->arena);
    mem_free(p->arena.ctx, p);
}
