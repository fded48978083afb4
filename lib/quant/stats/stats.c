#include "quant/stats/stats.h"

#include "base/checksum.h"
#include "base/os/float_mode.h"
#include "ops/layer.h"

#include <stdlib.h>

fxq_stats *stats_new(fxq_context *ctx) {
    fxq_stats *stats = mem_zeroed(ctx, 1, sizeof *stats);
    if (stats)
        stats->arena.ctx = ctx;
    return stats;
}

void fxq_stats_free(fxq_stats *stats) {
    if (!stats)
        return;
    arena_free(&stats->arena);
    mem_free(stats->arena.ctx, stats);
}

uint64_t weights_digest(const fxq_graph *g) {
    uint64_t sum = 0;
    EACH_NODE(n, g) {
        const fxq_tensor *t = n->kind == FXQ_GET_ATTR && n->uses ? constant_of(n) : NULL;
        int64_t count = t && t->dtype == FXQ_F32 && t->rank ? tensor_count(t) : 0;
        for (int64_t i = 0; i < count; i++) {
            uint32_t bits = 0;
            memcpy(&bits, (const float *)t->data + i, sizeof bits);
            sum += (uint64_t)bits * (bits ^ bits >> 15 ^ 0x9e3779b9U);
        }
    }
    return sum;
}

static uint64_t add_literal(uint64_t sum, const fxq_literal *value) {
    for (int i = 0; i < value->count; i++)
        if (dim_is_constant(value->ints[i]))
            sum = checksum(&value->ints[i], sizeof(fxq_dim), sum);
    return value->kind == FXQ_LITERAL_WORD ? checksum(value->word, strlen(value->word), sum)
                                           : checksum(&value->real, sizeof value->real, sum);
}

/* Statistics of format 1 count the bias of a layer whose weight has its outputs on axis 1. */
static uint64_t digest_of(const fxq_graph *g, bool is_format_1) {
    uint64_t sum = 0;
    EACH_NODE(n, g) {
        if (!n->op || is_observer_op(n->op))
            continue;
        sum = checksum(n->op->name, strlen(n->op->name), sum);
        EACH_FIELD(f, n->op->fields) {
            fxq_literal value = field_get(f, n->attrs);
            sum = field_is_default(f, n->attrs) ? sum : add_literal(sum, &value);
        }
        for (int i = 0; i < n->arg_count; i++) {
            bool is_bias = calls_layer(n) && i == n->op->layer->bias &&
                           !(is_format_1 && n->op->layer->output_axis);
            const fxq_node *value = is_bias ? NULL : through_observers(arg(n, i));
            if (value && value->kind != FXQ_GET_ATTR)
                sum = checksum(value->target, strlen(value->target), sum);
            else if (constant_of(value))
                sum = checksum(value->results->data, tensor_bytes(value->results), sum);
        }
    }
    return sum;
}

uint64_t structure_digest(const fxq_graph *g) {
    return digest_of(g, false);
}

bool has_structure_of(const fxq_stats *stats, const fxq_graph *g) {
    return stats->structure == digest_of(g, !stats->source);
}

bool is_activation_value(const fxq_node *n) {
    return (n->op || n->kind == FXQ_PLACEHOLDER) && !is_tuple(n) && !is_observer_op(n->op) &&
           n->results->dtype == FXQ_F32;
}

const char *value_key(key_maker *k, const fxq_node *n) {
    const char *stem = arena_format(k->arena, "%s %s", n->op ? n->op->name : "input",
                                    n->op ? n->origin : n->target);
    map_entry *repeats = stem ? map_insert(&k->repeats, k->arena, stem) : NULL;
    if (!repeats)
        return NULL;
    int64_t earlier = repeats->number++;
    return earlier ? arena_format(k->arena, "%lld %s", (long long)earlier, stem) : stem;
}

stats_entry **entries_by_key(arena *a, const fxq_stats *stats, const fxq_graph *g) {
    stats_entry **found = ARENA_NEW(a, stats_entry *, g->id_count);
    key_maker keys = {a};
    map by_key = {0};
    map_reserve(&by_key, a, stats->entries.count);
    for (size_t i = 0; i < stats->entries.count && !failed(a->ctx); i++) {
        map_entry *entry = map_insert(&by_key, a, stats->entries.at[i].key);
        if (entry)
            entry->pointer = &stats->entries.at[i];
    }
    for (const fxq_node *n = g->first; n && !failed(a->ctx); n = n->next) {
        const char *key = is_activation_value(n) ? value_key(&keys, n) : NULL;
        found[n->id] = key ? map_pointer(&by_key, key) : NULL;
    }
    return failed(a->ctx) ? NULL : found;
}

stats_view stats_view_of(arena *a, const fxq_stats *stats, const fxq_graph *g) {
    stats_view view = {a, fxq_stats_sample_count(stats)};
    arena scratch = {.ctx = a->ctx};
    stats_entry **entries = stats ? entries_by_key(&scratch, stats, g) : NULL;
    if (entries)
        map_reserve(&view.by_name, a, stats->entries.count);
    for (const fxq_node *n = g->first; n && entries; n = n->next)
        if (entries[n->id])
            stats_assign(&view, n, &entries[n->id]->seen);
    arena_free(&scratch);
    return view;
}

const tensor_stats *stats_of(const stats_view *view, const fxq_node *n) {
    return map_pointer(&view->by_name, through_observers(n)->name);
}

void stats_assign(stats_view *view, const fxq_node *n, const tensor_stats *seen) {
    map_entry *entry = seen && n ? map_insert(&view->by_name, view->arena, n->name) : NULL;
    if (entry)
        entry->pointer = (void *)seen;
}

int64_t fxq_stats_sample_count(const fxq_stats *stats) {
    int64_t count = 0;
    for (size_t i = 0; stats && i < stats->shards.count; i++)
        count += stats->shards.at[i].end - stats->shards.at[i].first;
    return count;
}

static void warn_of_gap(fxq_context *ctx, int64_t first, int64_t end, int64_t total) {
    if (first < end)
        warn(ctx, "a shard is missing: the statistics lack samples %lld to %lld of %lld",
             (long long)first, (long long)end - 1, (long long)total);
}

void stats_warn_of_gaps(fxq_context *ctx, const fxq_stats *stats) {
    for (size_t i = 0; i < stats->shards.count; i++) {
        const shard *s = &stats->shards.at[i];
        bool follows = i > 0 && s[-1].total == s->total;
        warn_of_gap(ctx, follows ? s[-1].end : 0, s->first, s->total);
        if (i + 1 == stats->shards.count || s[1].total != s->total)
            warn_of_gap(ctx, s->end, s->total, s->total);
    }
}

bool stats_check_for(const fxq_stats *stats, const fxq_graph *simplified) {
    if (!has_structure_of(stats, simplified))
        return FAIL(simplified->ctx, FXQ_ERROR_INVALID,
                    "the statistics are of another model, or the graph is not simplified, or a "
                    "pass has rescaled it since; save it and calibrate again");
    stats_warn_of_gaps(simplified->ctx, stats);
    return true;
}

/* The same parts of two data sets of one size are told apart by their contents. */
static bool check_apart(fxq_context *ctx, const shard *a, const shard *b) {
    bool overlap = a->total == b->total && a->first < b->end && b->first < a->end;
    return !overlap || (a->first == b->first && a->end == b->end && a->digest != b->digest) ||
           FAIL(ctx, FXQ_ERROR_INVALID,
                "the same shard is given twice: both have samples %lld to %lld",
                (long long)max64(a->first, b->first), (long long)min64(a->end, b->end) - 1);
}

static bool same_wishes(const stats_wishes *a, const stats_wishes *b) {
    return a->axis == b->axis && a->moments == b->moments && a->levelled == b->levelled &&
           a->histogram == b->histogram && a->average == b->average &&
           a->averaging_constant == b->averaging_constant && a->state_bytes == b->state_bytes &&
           !a->custom == !b->custom && (!a->custom || strcmp(a->custom, b->custom) == 0);
}

static bool check_mergeable(fxq_context *ctx, const fxq_stats *into, const fxq_stats *from) {
    bool same_model = into->weights == from->weights && into->structure == from->structure &&
                      into->entries.count == from->entries.count;
    for (size_t i = 0; same_model && i < into->entries.count; i++) {
        const tensor_stats *ours = &into->entries.at[i].seen;
        const tensor_stats *theirs = &from->entries.at[i].seen;
        same_model = strcmp(into->entries.at[i].key, from->entries.at[i].key) == 0 &&
                     (!ours->calls || !theirs->calls || ours->channels == theirs->channels);
        if (same_model && !same_wishes(&ours->wishes, &theirs->wishes))
            return FAIL(ctx, FXQ_ERROR_INVALID, "the statistics were taken with other observers");
        if (ours->wishes.custom && !custom_observer(ctx, &ours->wishes))
            return false;
    }
    if (!same_model)
        return FAIL(ctx, FXQ_ERROR_INVALID, "the statistics are of another %s",
                    (into->source && from->source ? into->source == from->source
                                                  : into->weights == from->weights)
                        ? "form of the model; take all shards with one version of fxq and the "
                          "same input shapes"
                        : "model");
    if (into->shards.count + from->shards.count > MOST_SHARDS)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "at most %d shards can be merged", MOST_SHARDS);
    for (size_t i = 0; i < into->shards.count; i++)
        for (size_t j = 0; j < from->shards.count; j++)
            if (!check_apart(ctx, &into->shards.at[i], &from->shards.at[j]))
                return false;
    return true;
}

static int compare_shards(const void *first, const void *second) {
    const shard *a = first;
    const shard *b = second;
    return a->total != b->total   ? (a->total > b->total) - (a->total < b->total)
           : a->first != b->first ? (a->first > b->first) - (a->first < b->first)
                                  : (a->digest > b->digest) - (a->digest < b->digest);
}

fxq_status fxq_stats_merge(fxq_stats *into, const fxq_stats *from) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = into ? into->arena.ctx : NULL;
    if (failed(ctx) || !check_given(ctx, from, "statistics") || !check_mergeable(ctx, into, from))
        return status_of(ctx);
    for (size_t i = 0; i < from->shards.count; i++)
        (void)VEC_PUSH(&into->arena, &into->shards, from->shards.at[i]);
    if (into->shards.count)
        qsort(into->shards.at, into->shards.count, sizeof(shard), compare_shards);
    /* One graph can come from several files. Which of them is named must not depend on order. */
    for (size_t i = 0; from->source > into->source && i < into->entries.count; i++)
        into->entries.at[i].identity = from->entries.at[i].identity;
    into->source = from->source > into->source ? from->source : into->source;
    for (size_t i = 0; i < into->entries.count; i++)
        stats_merge(&into->entries.at[i].seen, &into->arena, &from->entries.at[i].seen, true);
    return ctx->status;
}
