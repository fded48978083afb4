/* Statistics of format 1 have only a digest of the weights, and the op and origin of each value.
 * This matches them to a graph that is not quite the one on which they were taken. */
#include "base/checksum.h"
#include "quant/stats/identity.h"

enum { PROBES = 65 };

/* What one node of the source became, then and now. */
typedef struct origin {
    uint64_t ops_then, ops_now; /* digests of their names, in order */
    stats_entry *last_then;
    const char *last_op_then;
    const fxq_node *last_now;
    bool is_in_model, has_several_results;
} origin;

typedef struct migration {
    arena *arena;
    const traced_graph *graph;
    map origins;
    origin lost; /* stands in for one that could not be allocated */
    stats_entry **found;
} migration;

static origin *origin_named(migration *m, const char *name) {
    map_entry *entry = map_insert(&m->origins, m->arena, name);
    if (entry && !entry->pointer)
        entry->pointer = ARENA_NEW(m->arena, origin, 1);
    return entry && entry->pointer ? entry->pointer : &m->lost;
}

static bool is_unchanged(const origin *o) {
    return o->ops_then == o->ops_now;
}

/* A key is "[REPEAT ]OP ORIGIN". Gives the origin, or NULL for an input. */
static const char *split_key(arena *a, const char *key, const char **op) {
    size_t digits = strspn(key, "0123456789");
    key += digits && key[digits] == ' ' ? digits + 1 : 0;
    size_t length = strcspn(key, " ");
    *op = arena_substring(a, key, length);
    return *op && strcmp(*op, "input") != 0 ? key + length + (key[length] == ' ') : NULL;
}

/* False if the statistics name a node that the model does not have. */
static bool survey(migration *m, const fxq_stats *stats, const result_kind *kinds) {
    EACH_NODE(n, m->graph->given) {
        origin *o = origin_named(m, n->origin);
        o->is_in_model = true;
        o->has_several_results |= kinds[n->id] == ONE_OF_SEVERAL || !*n->origin;
    }
    EACH_NODE(n, m->graph->simplified) {
        if (!n->op || !is_activation_value(n))
            continue;
        origin *o = origin_named(m, n->origin);
        o->ops_now = checksum(n->op->name, strlen(n->op->name), o->ops_now);
        o->last_now = n;
    }
    for (size_t i = 0; i < stats->entries.count; i++) {
        const char *op = NULL;
        const char *name = split_key(m->arena, stats->entries.at[i].key, &op);
        origin *o = name ? origin_named(m, name) : NULL;
        if (!o)
            continue;
        if (!o->is_in_model)
            return false;
        o->ops_then = checksum(op, strlen(op), o->ops_then);
        o->last_then = &stats->entries.at[i];
        o->last_op_then = op;
    }
    return !failed(m->arena->ctx);
}

/* Where a source node is spelled as it was, keys mean what they did. Elsewhere only its result can
 * be told, which came last. */
static void match(migration *m, const result_kind *kinds) {
    EACH_NODE(n, m->graph->simplified) {
        const origin *o = origin_named(m, n->origin);
        if (!n->op || is_unchanged(o))
            continue;
        bool ends_alike = n == o->last_now && o->last_then && !o->has_several_results &&
                          strcmp(n->op->name, o->last_op_then) == 0;
        m->found[n->id] = ends_alike ? o->last_then : NULL;
    }
    /* A layer that now takes in the op after it has that op's entry, and not its own. */
    EACH_NODE(n, m->graph->given) {
        const origin *o = origin_named(m, n->origin);
        const fxq_node *twin = m->graph->twins[n->id];
        if (kinds[n->id] && twin && twin->op && is_activation_value(twin) && !is_unchanged(o))
            m->found[twin->id] = o->has_several_results ? NULL : o->last_then;
    }
}

/* Whether a value that has an entry is computed from an input or an op that had none. */
static bool has_new_arithmetic(migration *m) {
    bool *is_new = ARENA_NEW(m->arena, bool, m->graph->simplified->id_count);
    for (const fxq_node *n = m->graph->simplified->first; n && is_new; n = n->next) {
        if (is_activation_value(n))
            is_new[n->id] = n->op ? !origin_named(m, n->origin)->last_then &&
                                        !has_trait(n, OP_MOVES_DATA | OP_VIEW)
                                  : !m->found[n->id];
        for (int i = 0; i < n->arg_count && n->op && n->results->dtype == FXQ_F32; i++)
            is_new[n->id] |= arg(n, i) && is_new[arg(n, i)->id];
        if (is_new[n->id] && m->found[n->id])
            return true;
    }
    return false;
}

/* Its argument, if the node is a function of one tensor's elements and of scalars. */
static const fxq_node *sole_variable(const fxq_node *n) {
    const fxq_node *variable = NULL;
    for (int i = 0; i < n->arg_count && has_trait(n, OP_ELEMENTWISE); i++) {
        const fxq_node *value = arg(n, i);
        if (!value || (constant_of(value) && is_scalar(value->results)))
            continue;
        if (variable && variable != value)
            return NULL;
        variable = value;
    }
    return variable;
}

static void evaluate(const fxq_node *n, const fxq_node *variable, fxq_tensor x, fxq_tensor y) {
    const fxq_tensor *in[MAX_PARAMS];
    fxq_tensor scalars[MAX_PARAMS];
    op_call call = node_call(n, in, &y);
    for (int i = 0; i < n->arg_count; i++) {
        if (!in[i])
            continue;
        scalars[i] = (fxq_tensor){.dtype = in[i]->dtype, .data = in[i]->data};
        in[i] = arg(n, i) == variable ? &x : &scalars[i];
    }
    op_eval(&call);
}

/* A monotonic function takes its argument's extremes to its own. If the recorded ones are others,
 * the model has another op, scalar or literal there. */
static bool contradicts_its_entry(const migration *m, const fxq_node *n) {
    const fxq_node *variable = m->found[n->id] ? sole_variable(n) : NULL;
    if (!variable || !m->found[variable->id] || n->arg_count > MAX_PARAMS)
        return false;
    const tensor_stats *in = &m->found[variable->id]->seen;
    const tensor_stats *out = &m->found[n->id]->seen;
    if (!in->count || in->count != out->count || in->skipped || out->skipped)
        return false;
    float x[PROBES];
    float y[PROBES];
    for (int i = 0; i < PROBES; i++)
        x[i] = (float)(((double)in->range.min * (PROBES - 1 - i) + (double)in->range.max * i) /
                       (PROBES - 1));
    evaluate(n, variable, (fxq_tensor){FXQ_F32, 1, {PROBES}, x},
             (fxq_tensor){FXQ_F32, 1, {PROBES}, y});
    bool rises = true;
    bool falls = true;
    for (int i = 1; i < PROBES; i++) {
        rises = rises && y[i] >= y[i - 1];
        falls = falls && y[i] <= y[i - 1];
    }
    double slack = 0.02 * fmaxf(fabsf(out->range.min), fabsf(out->range.max)) + 1e-6;
    return (rises || falls) && (fabs((double)fminf(y[0], y[PROBES - 1]) - out->range.min) > slack ||
                                fabs((double)fmaxf(y[0], y[PROBES - 1]) - out->range.max) > slack);
}

stats_entry **entries_by_origin(arena *a, const fxq_stats *stats, const traced_graph *t,
                                const result_kind *kinds) {
    migration m = {a, t, .found = entries_by_key(a, stats, t->simplified)};
    if (!stats->weights || !m.found || !kinds || !survey(&m, stats, kinds))
        return NULL;
    match(&m, kinds);
    if (has_new_arithmetic(&m))
        return NULL;
    EACH_NODE(n, t->simplified) {
        if (contradicts_its_entry(&m, n))
            return NULL;
    }
    if (failed(a->ctx))
        return NULL;
    warn(a->ctx, "the statistics have format version 1 and were taken on a somewhat different "
                 "graph, so the model was recognised only by its weights and names; calibrate "
                 "again if it has been edited since");
    return m.found;
}
