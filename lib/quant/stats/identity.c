#include "quant/stats/identity.h"

#include "base/checksum.h"
#include "pass/pass.h"

#include <inttypes.h>
#include <stdio.h>

static fxq_node *survivor(fxq_node *n) {
    fxq_node *last = n;
    while (last && last->erased)
        last = last->replacement;
    for (fxq_node *next = NULL; n != last; n = next) { /* so that no chain is walked twice */
        next = n->replacement;
        n->replacement = last;
    }
    return last;
}

traced_graph simplify_traced(arena *a, const fxq_graph *given, fxq_graph *copy) {
    fxq_node **twins = copy ? ARENA_NEW(a, fxq_node *, given->id_count) : NULL;
    if (!twins)
        return (traced_graph){given, copy};
    fxq_node *twin = copy->first;
    for (const fxq_node *n = given->first; n; n = n->next, twin = twin->next)
        twins[n->id] = twin;
    pass_run(copy, &pass_simplify);
    for (size_t i = 0; i < given->id_count; i++)
        twins[i] = survivor(twins[i]);
    return (traced_graph){given, copy, twins};
}

static uint64_t add_word(uint64_t sum, const char *word) {
    return checksum(word, strlen(word) + 1, sum);
}

static uint64_t add_number(uint64_t sum, uint64_t number) {
    return checksum(&number, sizeof number, sum);
}

static const char *result_label(arena *a, const fxq_node *n) {
    return arena_format(a, "%s %d %s", fxq_dtype_name(n->results->dtype), n->results->rank,
                        n->origin);
}

static bool leaves_origin(const fxq_node *n) {
    if (!n->op || is_tuple(n) || !*n->origin)
        return false;
    EACH_USE(u, n) {
        if (!u->user->op || strcmp(u->user->origin, n->origin) != 0)
            return true;
    }
    return false;
}

result_kind *results_of_origins(arena *a, const fxq_graph *g) {
    result_kind *kinds = ARENA_NEW(a, result_kind, g->id_count);
    map firsts = {0};
    for (fxq_node *n = g->first; n && !failed(a->ctx); n = n->next) {
        const char *label = leaves_origin(n) ? result_label(a, n) : NULL;
        map_entry *first = label ? map_insert(&firsts, a, label) : NULL;
        if (first && first->pointer) {
            kinds[n->id] = kinds[((const fxq_node *)first->pointer)->id] = ONE_OF_SEVERAL;
        } else if (first) {
            first->pointer = n;
            kinds[n->id] = SOLE_RESULT;
        }
    }
    return failed(a->ctx) ? NULL : kinds;
}

/* A digest of how the node is computed from its arguments, whose identities are known. */
static uint64_t recipe_of(const fxq_node *n, const uint64_t *identities) {
    const fxq_tensor *value = constant_of(n);
    if (value)
        return checksum(value->data, tensor_bytes(value),
                        checksum(value->shape, (size_t)value->rank * sizeof *value->shape,
                                 (uint64_t)value->dtype));
    text t = {.ctx = n->graph->ctx};
    text_add(&t, n->op ? n->op->name : n->kind == FXQ_OUTPUT ? "" : n->target);
    for (const field *f = n->op ? n->op->fields : NULL; f && f->name; f++) {
        if (field_is_default(f, n->attrs))
            continue;
        fxq_literal literal = field_get(f, n->attrs);
        text_format(&t, " %s=", f->name);
        literal_print(&t, &n->graph->dims, &literal);
    }
    uint64_t sum = add_word((uint64_t)n->kind, text_string(&t));
    text_free(&t);
    for (int i = 0; i < n->arg_count; i++)
        sum = arg(n, i) ? add_number(sum + (uint64_t)i, identities[arg(n, i)->id]) : sum;
    return sum;
}

/* Within one model, values with the same identity are the same tensor. The result of one of the
 * source's nodes goes by that node's name, and any other value by its recipe. */
typedef struct identities {
    uint64_t model;
    uint64_t *given, *simplified; /* by node id */
} identities;

static identities identities_of(arena *a, const traced_graph *t) {
    uint64_t source = graph_source(t->given);
    identities ids = {source, ARENA_NEW(a, uint64_t, t->given->id_count),
                      ARENA_NEW(a, uint64_t, t->simplified->id_count)};
    const result_kind *kinds = source ? results_of_origins(a, t->given) : NULL;
    for (const fxq_node *n = t->given->first; n && !failed(a->ctx); n = n->next) {
        const char *label = kinds && kinds[n->id] == SOLE_RESULT ? result_label(a, n) : NULL;
        ids.given[n->id] = label ? add_word(0, label) : recipe_of(n, ids.given);
        /* Without a file to go by, the graph is its own source. */
        ids.model += source ? 0 : ids.given[n->id];
        const fxq_node *twin = t->twins ? t->twins[n->id] : n;
        if (twin && twin->op && !ids.simplified[twin->id])
            ids.simplified[twin->id] = ids.given[n->id];
    }
    for (const fxq_node *n = t->simplified->first; n && !failed(a->ctx); n = n->next)
        if (!ids.simplified[n->id])
            ids.simplified[n->id] = recipe_of(n, ids.simplified);
    return ids;
}

void stats_identify(fxq_stats *stats, const traced_graph *t) {
    arena a = {.ctx = stats->arena.ctx};
    identities ids = identities_of(&a, t);
    stats_entry **entries = entries_by_key(&a, stats, t->simplified);
    for (size_t i = 0; entries && i < t->simplified->id_count; i++)
        if (entries[i])
            entries[i]->identity = ids.simplified[i];
    stats->source = ids.model;
    stats->weights = weights_digest(t->given);
    stats->structure = structure_digest(t->simplified);
    arena_free(&a);
}

typedef struct hex {
    char digits[17];
} hex;

static const char *in_hex(hex *buffer, uint64_t number) {
    snprintf(buffer->digits, sizeof buffer->digits, "%" PRIx64, number);
    return buffer->digits;
}

static stats_entry **entries_by_identity(arena *a, const fxq_stats *stats, const traced_graph *t) {
    identities ids = identities_of(a, t);
    stats_entry **found = ARENA_NEW(a, stats_entry *, t->simplified->id_count);
    map known = {0};
    hex buffer;
    if (failed(a->ctx) || ids.model != stats->source)
        return NULL;
    for (size_t i = 0; i < stats->entries.count; i++) {
        map_entry *entry = map_insert(&known, a, in_hex(&buffer, stats->entries.at[i].identity));
        if (entry)
            entry->pointer = &stats->entries.at[i];
    }
    EACH_NODE(n, t->simplified) {
        found[n->id] = map_pointer(&known, in_hex(&buffer, ids.simplified[n->id]));
    }
    EACH_NODE(n, t->given) { /* several of the source's tensors may have become one */
        const fxq_node *twin = t->twins[n->id];
        if (twin && !found[twin->id])
            found[twin->id] = map_pointer(&known, in_hex(&buffer, ids.given[n->id]));
    }
    return found;
}

/* For a model that was saved after simplifying, and is simplified further now. */
static stats_entry **entries_of_given(arena *a, const fxq_stats *stats, const traced_graph *t) {
    stats_entry **found = ARENA_NEW(a, stats_entry *, t->simplified->id_count);
    stats_entry **given = entries_by_key(a, stats, t->given);
    for (size_t i = 0; given && i < t->given->id_count; i++)
        if (given[i] && t->twins[i])
            found[t->twins[i]->id] = given[i];
    return found;
}

static bool has_channels_of(const tensor_stats *seen, const fxq_tensor *type) {
    int axis = seen->wishes.axis;
    return axis < 0 || !seen->calls || (axis < type->rank && type->shape[axis] == seen->channels);
}

static const fxq_stats *rekeyed(arena *a, const fxq_stats *stats, const fxq_graph *g,
                                stats_entry *const *found) {
    fxq_stats fitted = *stats;
    key_maker keys = {a};
    const fxq_node *unknown = NULL;
    memset(&fitted.entries, 0, sizeof fitted.entries);
    fitted.structure = structure_digest(g);
    EACH_NODE(n, g) {
        if (!is_activation_value(n))
            continue;
        bool known = found[n->id] && has_channels_of(&found[n->id]->seen, n->results);
        stats_entry entry =
            known ? *found[n->id] : (stats_entry){.seen = stats_empty((stats_wishes){-1})};
        entry.key = value_key(&keys, n);
        (void)VEC_PUSH(a, &fitted.entries, entry);
        unknown = unknown || known ? unknown : n;
    }
    if (unknown && !failed(a->ctx))
        warn(a->ctx,
             "the statistics were taken on another form of the model, and lack a step of '%s'; "
             "what needs a range that they lack stays in float until you calibrate again",
             node_label(unknown));
    return failed(a->ctx) ? NULL : arena_copy(a, &fitted, sizeof fitted);
}

const fxq_stats *stats_fitted(arena *a, const fxq_stats *stats, const traced_graph *t) {
    if (!stats || failed(a->ctx))
        return NULL;
    bool same_weights = stats->weights == weights_digest(t->given);
    if (!same_weights || !has_structure_of(stats, t->simplified)) {
        arena scratch = {.ctx = a->ctx};
        stats_entry **found = stats->source ? entries_by_identity(&scratch, stats, t) : NULL;
        if (!found && same_weights && has_structure_of(stats, t->given))
            found = entries_of_given(&scratch, stats, t);
        if (!found && same_weights && !stats->source)
            found = entries_by_origin(&scratch, stats, t, results_of_origins(&scratch, t->given));
        if (!found)
            error_set(a->ctx, FXQ_ERROR_INVALID, "the statistics are of another model");
        stats = found && !failed(a->ctx) ? rekeyed(a, stats, t->simplified, found) : NULL;
        arena_free(&scratch);
    }
    if (stats)
        stats_warn_of_gaps(a->ctx, stats);
    return stats;
}
