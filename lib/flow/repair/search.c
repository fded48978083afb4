/* Noise from different layers roughly adds. So the harm of layers is measured apart, the moves are
 * ranked by the harm that they remove for what they cost, and real trials find how many are needed.
 * The result is always one that a trial has passed.
 *
 * A trial costs as much as the whole graph, so their number is bounded: layers are measured in
 * runs, and the most harmful run is halved until the budget is spent. */
#include "flow/repair/search.h"

#include "base/progress.h"
#include "base/sort.h"
#include "ir/loops.h"
#include "ir/sizes/bind.h"
#include "quant/improve/layers.h"
#include "quant/place/units.h"

#include <fxq/measure.h>
#include <stdlib.h>

enum { MOST_RUNS = 28, MOST_WIDENING_RUNS = 16, FIRST_RUNS = 7, MOST_SWAPS = 4, MOST_RETURNS = 12 };

/* The cost of giving a layer its finer form, against that of making it float. */
#define FINER_COST 0.1
/* An embedding in float costs no time, but each element makes the model larger. */
#define TABLE_COST 16.0
/* When a run of layers is halved, the second half's harm is taken as the whole's minus the first
 * half's. Below this share of the whole that is mostly noise, so it is measured instead. */
#define LEAST_REMAINDER 0.2

/* A static layer's finer form is dynamic, and a 4-bit one's has 8 bits. The safest is float. */
typedef enum level { LEVEL_ASKED, LEVEL_FINER, LEVEL_SAFEST, LEVEL_COUNT } level;

typedef struct member {
    const fxq_node *node;
    const qconfig *configs[LEVEL_COUNT];
    int64_t macs;
} member;

/* The nodes that share a weight move together, so that it is stored in one form. */
typedef struct layer {
    VEC(member) members;
    bool has_finer_form;
    double harm[LEVEL_COUNT], macs;
    double work; /* its multiply-adds, or for a table what its size is worth in them */
    level level;
} layer;

typedef struct move {
    layer *layer;
    level from, to;
    double gain, cost;
} move;

typedef struct layer_run {
    size_t first, end;
    double harm;
} layer_run;

struct search {
    fxq_context *ctx;
    arena *arena;
    trial *trial;
    search_kind kind;
    VEC(layer) layers;
    VEC(move) moves;
    double all_macs, lost_macs; /* of the layers, and of those that are in float unasked already */
    double least_loss;          /* with every layer at its safest */
    int64_t trials;
};

/* In a loop, or where data decides the sizes or the branch, the statistics tell how much the layer
 * read. */
static int64_t macs_of(const binding *b, const stats_view *seen, const fxq_node *n) {
    int64_t macs = b->calls[n->id].op ? op_macs(&b->calls[n->id]) : 0;
    const tensor_stats *input =
        (b->readers.count || b->has_loops) && is_layer(n) ? stats_of(seen, input_of(n)) : NULL;
    if (!input || !seen->samples)
        return macs;
    layer_view v = layer_view_of(n);
    return input->count / seen->samples * (v.outputs / v.groups * v.taps);
}

static bool bind_first_sample(search *s, binding *b) {
    const trial *t = s->trial;
    fxq_tensor *small = ARENA_NEW(s->arena, fxq_tensor, t->graph->inputs.count + 1);
    const fxq_tensor *inputs = t->has_judge ? samples_read(s->ctx, &t->judge.samples, 0) : small;
    if (small && !t->has_judge)
        fxq_graph_small_inputs(t->graph, small);
    return !failed(s->ctx) && binding_init(b, s->arena, t->graph) && binding_update(b, inputs);
}

/* `sharers` is by node id, and holds each weight's place among the layers, from 1. */
static void add_member(search *s, size_t *sharers, member m, const target_op *row) {
    const fxq_node *owner =
        row->class != FXQ_CLASS_WEIGHTED ? m.node : arg(m.node, weight_position(m.node, row));
    bool joins = sharers[owner->id] && is_shared_weight(owner);
    if (!joins && VEC_PUSH(s->arena, &s->layers, (layer){0}))
        sharers[owner->id] = s->layers.count;
    layer *l = sharers[owner->id] ? &s->layers.at[sharers[owner->id] - 1] : NULL;
    if (l && VEC_PUSH(s->arena, &l->members, m)) {
        l->macs += (double)m.macs;
        double size = constant_of(owner) ? (double)tensor_count(owner->results) : 0;
        l->work = s->kind == SEARCH_TO_WIDEN ? size
                  : row->roles & ROLE_TABLE  ? TABLE_COST * size
                                             : l->macs;
        l->has_finer_form = l->has_finer_form || m.configs[LEVEL_FINER] != m.configs[LEVEL_ASKED];
    }
}

/* NULL unless the node's weight has 4 bits. */
static const qconfig *with_eight_bits(quant_policy *p, const fxq_node *n, const node_plan *plan) {
    const qconfig *c = plan->config;
    if (!plan_has_blocks(plan) ||
        (plan->row->roles & ROLE_TABLE || is_tied(weight_of(n)) ? c->embedding_bits : c->bits) != 4)
        return NULL;
    return arena_copy(&p->arena, &(qconfig){c->activation, c->weight, 8, 8}, sizeof *c);
}

/* Its shape, and how many layers read its input before it, tell the part that a layer plays in each
 * block of a network. Layers that play one part do like harm, so they are measured together. */
static void describe_part(const layer *l, int64_t part[4]) {
    const fxq_node *n = l->members.at->node;
    const fxq_tensor *weight = (calls_layer(n) ? weight_of(n) : arg(n, 0))->results;
    memcpy(part, (int64_t[]){weight->shape[0], weight->shape[1], 0, (int64_t)n->id},
           4 * sizeof *part);
    for (const use *u = calls_layer(n) ? input_of(n)->uses : NULL; u; u = u->next)
        part[2] += is_layer_input(u) ? 1 + (u->user->order < n->order) : 0;
}

static int by_part(const void *first, const void *second) {
    int64_t a[4];
    int64_t b[4];
    describe_part(first, a);
    describe_part(second, b);
    int order = 0;
    for (size_t i = 0; !order && i < COUNT_OF(a); i++)
        order = compare_integers(&a[i], &b[i]);
    return order;
}

search *search_open(arena *a, trial *t, search_kind kind) {
    bool by_request = kind == SEARCH_BY_REQUEST;
    const fxq_graph *g = t->graph;
    quant_policy *p = t->policy;
    search *s = arena_copy(a, &(search){g->ctx, a, t, kind}, sizeof *s);
    const qconfig **configs = policy_resolve(p, g, a);
    const node_plan *plans =
        configs ? plan_units(a, g, p->target, configs, &(stats_view){0}, NULL) : NULL;
    const qconfig *dynamic =
        has_dynamic_activations(p->target) ? qconfig_of_mode(p, MODE_DYNAMIC) : NULL;
    size_t *sharers = ARENA_NEW(a, size_t, g->id_count);
    stats_view seen = stats_view_of(a, t->stats, g);
    binding b;
    if (failed(g->ctx) || !s || !plans || !bind_first_sample(s, &b))
        return NULL;
    for (const fxq_node *n = g->first; n != g->output; n = n->next) {
        const node_plan *plan = &plans[n->id];
        bool was_moved = map_find(&p->overrides, n->name);
        /* Where every op is quantized, one without weights may be the guilty one. */
        bool is_movable =
            plan->config && (by_request || was_moved || plan->config == p->global) &&
            (plan->row->class == FXQ_CLASS_WEIGHTED || (!plan->fused && !is_sparing(p->target)));
        int64_t macs = plan->config || was_moved ? macs_of(&b, &seen, n) : 0;
        s->all_macs += (double)macs;
        s->lost_macs += plan->config ? 0 : (double)macs;
        bool may_be_dynamic = dynamic && plan_is_static(plan) && plan->row->roles & ROLE_DYNAMIC;
        const qconfig *wider = is_movable ? with_eight_bits(p, n, plan) : NULL;
        member m = {n, {plan->config, may_be_dynamic ? dynamic : plan->config}, macs};
        if (wider)
            m.configs[kind == SEARCH_TO_WIDEN ? LEVEL_SAFEST : LEVEL_FINER] = wider;
        if (kind == SEARCH_TO_WIDEN ? wider != NULL : is_movable)
            add_member(s, sharers, m, plan->row);
    }
    if (kind == SEARCH_TO_WIDEN && s->layers.count && !failed(g->ctx))
        qsort(s->layers.at, s->layers.count, sizeof(layer), by_part);
    return s->layers.count && !failed(g->ctx) ? s : NULL;
}

double search_work(const search *s) {
    double size = 0;
    for (size_t i = 0; i < s->layers.count; i++)
        size += s->layers.at[i].work;
    return s->kind == SEARCH_TO_WIDEN ? size : s->all_macs;
}

bool search_has_fixed_ranges(const search *s) {
    for (const layer *l = s->layers.at; l < s->layers.at + s->layers.count; l++)
        if (!l->has_finer_form && l->macs > 0 &&
            is_static_config(l->members.at->configs[LEVEL_ASKED]))
            return true;
    return false;
}

static void set_overrides(const search *s) {
    for (const layer *l = s->layers.at; l < s->layers.at + s->layers.count; l++)
        for (const member *m = l->members.at; m < l->members.at + l->members.count; m++)
            policy_override(s->trial->policy, m->node, m->configs[l->level]);
}

static double try_levels(search *s, void *user, double (*judge_policy)(void *user)) {
    set_overrides(s);
    return progress_announce(s->ctx, s->trials++) ? judge_policy(user) : 0;
}

static double harm_alone(search *s, const goal *g, size_t first, size_t end, level at) {
    for (size_t i = 0; i < s->layers.count; i++)
        s->layers.at[i].level = i >= first && i < end ? at : LEVEL_SAFEST;
    return fmin(fmax(try_levels(s, g->user, g->estimate) - s->least_loss, 0), 1e30);
}

static size_t measure_runs(search *s, const goal *g, layer_run *runs) {
    size_t total = s->layers.count;
    size_t count = total <= MOST_RUNS ? total : FIRST_RUNS;
    for (size_t i = 0; i < count; i++) {
        runs[i] = (layer_run){i * total / count, (i + 1) * total / count};
        runs[i].harm = harm_alone(s, g, runs[i].first, runs[i].end, LEVEL_ASKED);
    }
    size_t most = s->kind == SEARCH_TO_WIDEN ? MOST_WIDENING_RUNS : MOST_RUNS;
    for (size_t trials = count; trials < most && count < total && !failed(s->ctx); trials++) {
        layer_run *worst = NULL;
        for (layer_run *r = runs; r < runs + count; r++)
            worst = r->end - r->first > 1 && (!worst || r->harm > worst->harm) ? r : worst;
        if (!worst)
            break;
        layer_run whole = *worst;
        layer_run *second = &runs[count++];
        worst->end = (whole.first + whole.end) / 2;
        worst->harm = harm_alone(s, g, worst->first, worst->end, LEVEL_ASKED);
        *second = (layer_run){worst->end, whole.end, whole.harm - worst->harm};
        if (second->harm < LEAST_REMAINDER * whole.harm) {
            second->harm = harm_alone(s, g, second->first, second->end, LEVEL_ASKED);
            trials++;
        }
    }
    return count;
}

void search_measure(search *s, const goal *g) {
    layer_run runs[MOST_RUNS];
    if (s->kind == SEARCH_TO_WIDEN)
        s->least_loss = harm_alone(s, g, 0, 0, LEVEL_ASKED);
    size_t count = measure_runs(s, g, runs);
    for (const layer_run *r = runs; r < runs + count; r++) {
        bool has_finer_form = false;
        for (size_t i = r->first; i < r->end; i++)
            has_finer_form = has_finer_form || s->layers.at[i].has_finer_form;
        double dynamic = has_finer_form ? harm_alone(s, g, r->first, r->end, LEVEL_FINER) : r->harm;
        for (size_t i = r->first; i < r->end; i++) {
            s->layers.at[i].harm[LEVEL_ASKED] = r->harm / (double)(r->end - r->first);
            s->layers.at[i].harm[LEVEL_FINER] = dynamic / (double)(r->end - r->first);
        }
    }
}

static double worth(const move *m) {
    return m->gain / m->cost;
}

static void add_moves(search *s, layer *l) {
    double cost = l->work + 1;
    move first = {l, LEVEL_ASKED, LEVEL_FINER, l->harm[LEVEL_ASKED] - l->harm[LEVEL_FINER],
                  cost * FINER_COST};
    move second = {l, LEVEL_FINER, LEVEL_SAFEST, l->harm[LEVEL_FINER], cost * (1 - FINER_COST)};
    if (l->has_finer_form && worth(&first) > worth(&second))
        (void)VEC_PUSH(s->arena, &s->moves, first);
    else
        second = (move){l, LEVEL_ASKED, LEVEL_SAFEST, l->harm[LEVEL_ASKED], cost};
    (void)VEC_PUSH(s->arena, &s->moves, second);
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

double search_rank(search *s, double most_in_float) {
    s->moves.count = 0;
    for (size_t i = 0; i < s->layers.count; i++)
        add_moves(s, &s->layers.at[i]);
    if (failed(s->ctx))
        return 0;
    qsort(s->moves.at, s->moves.count, sizeof(move), by_worth);
    double allowed =
        fmin(most_in_float, MOST_IN_FLOAT - s->lost_macs / fmax(s->all_macs, 1)) * search_work(s);
    double room = allowed;
    size_t kept = 0;
    for (move *m = s->moves.at; m < s->moves.at + s->moves.count; m++) {
        bool fits = m->to != LEVEL_SAFEST || m->layer->work <= room || most_in_float >= 1;
        room -= fits && m->to == LEVEL_SAFEST ? m->layer->work : 0;
        m->to = fits ? m->to : LEVEL_FINER;
        if (fits || (m->from == LEVEL_ASKED && m->layer->has_finer_form))
            s->moves.at[kept++] = *m;
    }
    s->moves.count = kept;
    return (allowed - room) / fmax(search_work(s), 1);
}

static void make_first_moves(search *s, size_t count) {
    for (size_t i = 0; i < s->layers.count; i++)
        s->layers.at[i].level = LEVEL_ASKED;
    for (size_t i = 0; i < count; i++)
        s->moves.at[i].layer->level = s->moves.at[i].to;
}

void search_make_all(search *s, bool all) {
    make_first_moves(s, all ? s->moves.count : 0);
    set_overrides(s);
}

/* The last move needed may be far larger than it has to be. Puts a cheaper one in its place. */
static double swap_last(search *s, const goal *g, size_t count, double before, double loss) {
    move *last = &s->moves.at[count - 1];
    double ceiling = last->cost;
    for (int swaps = 0; swaps < MOST_SWAPS; swaps++) {
        move *best = NULL;
        for (move *m = last + 1; m < s->moves.at + s->moves.count; m++)
            if (m->from == LEVEL_ASKED && m->cost < ceiling && m->gain >= before - 1 &&
                (!best || m->cost > best->cost))
                best = m;
        if (!best || failed(s->ctx))
            break;
        ceiling = best->cost;
        make_first_moves(s, count - 1);
        best->layer->level = best->to;
        double tried = try_levels(s, g->user, g->measure);
        if (tried <= 1) {
            move dearer = *last;
            *last = *best;
            *best = dearer;
            loss = tried;
        }
    }
    return loss;
}

/* A later, larger move may have made earlier ones needless. */
static void take_back(search *s, const goal *g, size_t count, double loss) {
    make_first_moves(s, count);
    qsort(s->moves.at, count, sizeof(move), by_falling_cost);
    int returns = 0;
    for (const move *m = s->moves.at; m < s->moves.at + count && returns < MOST_RETURNS; m++) {
        if (m->layer->level != m->to || loss + m->gain / 2 > 1 || failed(s->ctx))
            continue;
        returns++;
        m->layer->level = m->from;
        double tried = try_levels(s, g->user, g->measure);
        m->layer->level = tried <= 1 ? m->from : m->to;
        loss = tried <= 1 ? tried : loss;
    }
}

void search_least(search *s, const goal *g, double before) {
    size_t failing = 0;
    size_t passing = s->moves.count;
    double loss = 0;
    while (passing - failing > 1 && !failed(s->ctx)) {
        size_t middle = (failing + passing) / 2;
        make_first_moves(s, middle);
        double tried = try_levels(s, g->user, g->measure);
        *(tried <= 1 ? &passing : &failing) = middle;
        *(tried <= 1 ? &loss : &before) = tried;
    }
    if (passing && !failed(s->ctx))
        take_back(s, g, passing, swap_last(s, g, passing, before, loss));
    set_overrides(s);
}

/* How many of the nodes a setting with each name would mean: by origin, or by an enclosing scope.
 */
static map count_names(search *s) {
    map counts = {0};
    EACH_NODE(n, s->trial->graph) {
        bool is_layer_of_ours = map_find(&s->trial->policy->overrides, n->name);
        char *scope = is_layer_of_ours ? arena_string(s->arena, n->scope) : NULL;
        map_entry *own = scope ? map_insert(&counts, s->arena, node_label(n)) : NULL;
        if (own)
            own->number++;
        while (own && *scope) {
            map_entry *enclosing =
                strcmp(scope, node_label(n)) ? map_insert(&counts, s->arena, scope) : NULL;
            if (enclosing)
                enclosing->number++;
            *(strrchr(scope, '.') ? strrchr(scope, '.') : scope) = '\0';
        }
    }
    return counts;
}

/* The setting names a node by its origin, unless that would mean another too. */
static void tell_caller(search *s, const map *names, const member *m, level to) {
    const fxq_quantize_options *o = &s->trial->policy->options;
    const map_entry *meant = map_find(names, node_label(m->node));
    const char *name = meant && meant->number == 1 ? node_label(m->node)
                                                   : arena_format(s->arena, "%%%s", m->node->name);
    const qconfig *c = m->configs[to];
    const char *spec = !c                            ? "float"
                       : !c->bits                    ? "dynamic"
                       : c->activation.attrs.dynamic ? "8-bit"
                                                     : "weight-only 8-bit";
    if (o->moved && !failed(s->ctx))
        o->moved(o->user, &(fxq_setting){"qconfig-name", spec, name}, m->macs);
}

bool search_report(search *s, const char *reason) {
    struct {
        const fxq_node *first;
        int64_t count;
        double macs;
        const qconfig *config;
    } moved[LEVEL_COUNT] = {0};
    bool any_left = false;
    for (size_t i = 0; i < s->layers.count; i++)
        any_left = any_left || s->layers.at[i].level != LEVEL_SAFEST;
    map names = count_names(s);
    for (const layer *l = s->layers.at; any_left && l < s->layers.at + s->layers.count; l++) {
        for (const member *m = l->members.at; m < l->members.at + l->members.count; m++) {
            if (m->configs[l->level] == m->configs[LEVEL_ASKED])
                continue;
            moved[l->level].first = moved[l->level].count++ ? moved[l->level].first : m->node;
            moved[l->level].config = m->configs[l->level];
            moved[l->level].macs += (double)m->macs;
            tell_caller(s, &names, m, l->level);
        }
    }
    quant_policy *p = s->trial->policy;
    for (level to = LEVEL_FINER; to < LEVEL_COUNT; to++)
        if (moved[to].count)
            note_repair(p, "%s for %s, with %.1f%% of the multiply-adds: %s",
                        !moved[to].config        ? "float"
                        : moved[to].config->bits ? "8 bits"
                                                 : "dynamic ranges",
                        layers_label(p, moved[to].first, moved[to].count),
                        100 * moved[to].macs / fmax(s->all_macs, 1), reason);
    return any_left;
}

void move_to_float(trial *t, const fxq_node *const *nodes, size_t count) {
    arena a = {.ctx = t->graph->ctx};
    search s = {a.ctx, &a, t};
    for (size_t i = 0; i < count; i++)
        policy_override(t->policy, nodes[i], NULL);
    map names = count_names(&s);
    binding b;
    bool is_bound = bind_first_sample(&s, &b);
    for (size_t i = 0; is_bound && i < count; i++)
        tell_caller(&s, &names,
                    &(member){nodes[i], .macs = macs_of(&b, &(stats_view){0}, nodes[i])},
                    LEVEL_SAFEST);
    arena_free(&a);
}
