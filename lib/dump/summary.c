/* The model summary, in Torch-TensorRT's form. */
#include "base/map.h"
#include "base/text/text.h"

#include <fxq/dump.h>
#include <stdlib.h>
#include <string.h>

static const char *without_tracer_prefix(const char *name) {
    static const char *const prefixes[] = {"torch_tensorrt.fx.tracer.acc_tracer.",
                                           "glow.fb.fx.acc_tracer.", "glow.fb.fx."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            name += strlen(prefixes[i]);
    return name;
}

/* Empty slots go last. */
static int compare_keys(const void *a, const void *b) {
    const char *first = ((const map_entry *)a)->key;
    const char *second = ((const map_entry *)b)->key;
    return first && second ? strcmp(first, second) : !first - !second;
}

char *fxq_summary_text(const fxq_graph *graph, const char *header) {
    if (failed(fxq_graph_context(graph)))
        return NULL;
    text out = {.ctx = fxq_graph_context(graph)};
    arena scratch = {.ctx = out.ctx};
    map calls = {0};
    long long constants = 0;
    for (const fxq_node *n = fxq_graph_first(graph); n; n = fxq_node_next(n)) {
        constants += fxq_node_get_kind(n) == FXQ_GET_ATTR;
        map_entry *entry =
            fxq_node_get_kind(n) == FXQ_CALL_FUNCTION
                ? map_insert(&calls, &scratch, without_tracer_prefix(fxq_node_target(n)))
                : NULL;
        if (entry)
            entry->number++;
    }
    text_add(&out, header ? "Model Info [" : "Model Info");
    text_add_escaped(&out, header ? header : "");
    text_format(&out, "%s:\n> placeholder: %d\n> get_attr: %lld\n> output: %d\n", header ? "]" : "",
                fxq_graph_input_count(graph), constants, fxq_graph_output_count(graph));
    if (calls.count)
        qsort(calls.entries, calls.capacity, sizeof *calls.entries, compare_keys);
    for (size_t i = 0; i < calls.count; i++)
        text_format(&out, "> %s: %lld\n", calls.entries[i].key, (long long)calls.entries[i].number);
    arena_free(&scratch);
    return text_finish(&out);
}
