#include "io/onnx/metadata.h"

#include "io/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The keys of what ONNX keeps in fields of their own. */
#define DOC_KEY "onnx:doc_string"
#define DOMAIN_KEY "onnx:domain"
#define VERSION_KEY "onnx:model_version"

void import_metadata(const Onnx__Model *model, fxq_graph *graph) {
    if (*or_empty(model->doc))
        fxq_graph_set_metadata(graph, DOC_KEY, model->doc);
    if (*or_empty(model->domain))
        fxq_graph_set_metadata(graph, DOMAIN_KEY, model->domain);
    char version[24];
    snprintf(version, sizeof version, "%lld", (long long)model->model_version);
    if (model->model_version)
        fxq_graph_set_metadata(graph, VERSION_KEY, version);
    for (size_t i = 0; i < model->n_metadata; i++)
        fxq_graph_set_metadata(graph, or_empty(model->metadata[i]->key),
                               or_empty(model->metadata[i]->value));
}

void export_metadata(const fxq_graph *graph, Onnx__Model *model, arena *memory) {
    VEC(Onnx__Entry *) entries = {0};
    Onnx__Entry entry = ONNX__ENTRY__INIT;
    for (int i = 0; (entry.key = (char *)fxq_graph_metadata_key(graph, i)); i++) {
        entry.value = (char *)fxq_graph_metadata_value(graph, i);
        if (strcmp(entry.key, DOC_KEY) == 0)
            model->doc = entry.value;
        else if (strcmp(entry.key, DOMAIN_KEY) == 0)
            model->domain = entry.value;
        else if (strcmp(entry.key, VERSION_KEY) == 0)
            model->model_version = strtoll(entry.value, NULL, 10);
        else
            (void)VEC_PUSH(memory, &entries, arena_copy(memory, &entry, sizeof entry));
    }
    model->has_model_version = model->model_version != 0;
    model->metadata = entries.at;
    model->n_metadata = entries.count;
}
