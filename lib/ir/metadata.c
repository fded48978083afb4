/* The keys and values that travel with a model. */
#include "ir/graph.h"

fxq_status fxq_graph_set_metadata(fxq_graph *graph, const char *key, const char *value) {
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, key, "a key") ||
        !check_given(graph->ctx, value, "a value"))
        return status_of(fxq_graph_context(graph));
    const char *copy = arena_string(&graph->arena, value);
    map_entry *known = copy ? map_insert(&graph->metadata_numbers, &graph->arena, key) : NULL;
    if (known && known->number)
        graph->metadata.at[known->number - 1].value = copy;
    else if (known &&
             VEC_PUSH(&graph->arena, &graph->metadata, ((metadata_entry){known->key, copy})))
        known->number = (int64_t)graph->metadata.count;
    return graph->ctx->status;
}

const char *fxq_graph_metadata_key(const fxq_graph *graph, int index) {
    return (size_t)index < graph->metadata.count ? graph->metadata.at[index].key : NULL;
}

const char *fxq_graph_metadata_value(const fxq_graph *graph, int index) {
    return (size_t)index < graph->metadata.count ? graph->metadata.at[index].value : NULL;
}
