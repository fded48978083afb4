#include "quant/stats.h"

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

tensor_stats *stats_entry(fxq_stats *stats, const fxq_node *observer) {
    map_entry *entry = map_insert(&stats->by_observer, &stats->arena, observer->name);
    if (entry && !entry->pointer)
        entry->pointer = ARENA_NEW(&stats->arena, tensor_stats, 1);
    return entry ? entry->pointer : NULL;
}

const tensor_stats *stats_find(const fxq_stats *stats, const fxq_node *observer) {
    return stats ? map_pointer(&stats->by_observer, observer->name) : NULL;
}

static bool reserve_channels(tensor_stats *s, arena *a, int64_t channels) {
    if (s->ranges)
        return s->channels == channels ||
               FAIL(a->ctx, FXQ_ERROR_INVALID, "an observer saw %lld channels and then %lld",
                    (long long)s->channels, (long long)channels);
    s->ranges = ARENA_NEW(a, value_range, channels);
    while (s->ranges && s->channels < channels)
        s->ranges[s->channels++] = EMPTY_RANGE;
    return s->ranges != NULL;
}

void stats_observe(tensor_stats *s, arena *a, const observer_attrs *observer,
                   const fxq_tensor *values) {
    int axis = observer->per_channel ? (int)observer->axis : -1;
    int64_t count = tensor_count(values);
    int64_t length = shape_product(values, axis + 1, values->rank);
    if (count == 0 || !reserve_channels(s, a, axis < 0 ? 1 : values->shape[axis]))
        return;
    for (int64_t run = 0; run < count / length; run++)
        s->skipped += range_include(&s->ranges[run % s->channels],
                                    (const float *)values->data + run * length, length);
}

void stats_merge(tensor_stats *into, arena *a, const tensor_stats *from) {
    if (!from || !from->ranges || !reserve_channels(into, a, from->channels))
        return;
    for (int64_t i = 0; i < from->channels; i++)
        into->ranges[i] = range_union(into->ranges[i], from->ranges[i]);
    into->skipped += from->skipped;
}

bool needs_samples(const fxq_node *observer) {
    const observer_attrs *a = observer->attrs;
    return is_call(observer, &op_observer) && observer_is_integer(a) && !a->dynamic &&
           a->scale == 0 && !constant_of(arg(observer, 0));
}
