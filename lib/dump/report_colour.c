/* Harm as colour. */
#include "dump/report.h"

#include <math.h>
#include <string.h>

/* They darken steadily, so the order survives grey print, and black text reads on all. */
const char *const harm_shades[HARM_SHADES] = {"#e8483c", "#f47c4e", "#faa868",
                                              "#fdcd92", "#fee6bf", "#fff8e8"};

const char *harm_colour(const fxq_harm *harm, int layer) {
    if (layer < 0)
        return "#eceff1";
    double db = harm->layers[layer]->sqnr_db;
    double worst_db = isfinite(harm->layers[0]->sqnr_db) ? harm->layers[0]->sqnr_db : 0;
    double shade = (db - worst_db) / COLOURED_SPAN_DB * (HARM_SHADES - 1);
    return harm_shades[shade > 0 ? (int)fmin(shade, HARM_SHADES - 1) : 0];
}

void add_decibels(text *t, double db) {
    if (isfinite(db))
        text_format(t, "%.1f dB", db);
    else
        text_add(t, db > 0 ? "exact" : db < 0 ? "all noise" : "not finite");
}

/* A quantize has the origin of whatever it was put beside, so the op must match too. */
static bool computes(const fxq_node *n, const fxq_layer_harm *layer) {
    const char *op = fxq_node_target(n);
    return strcmp(op, layer->op) == 0 ||
           (strcmp(op, "matmul") == 0 && strcmp(layer->op, "linear") == 0);
}

const int *layers_of_boxes(view *v, size_t *boxes) {
    const fxq_harm *harm = v->options.harm;
    int *layers = harm ? ARENA_NEW(&v->arena, int, v->boxes.count) : NULL;
    if (!layers)
        return NULL;
    memset(layers, -1, v->boxes.count * sizeof *layers);
    map ranks = {0};
    for (int i = 0; i < harm->layer_count; i++) {
        map_entry *entry = map_insert(&ranks, &v->arena, harm->layers[i]->origin);
        if (entry)
            entry->number = i;
    }
    for (const fxq_node *n = fxq_graph_first(v->graph); n; n = fxq_node_next(n)) {
        size_t box = v->box_of[fxq_node_id(n)];
        const map_entry *rank =
            box ? map_find(&ranks, *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n))
                : NULL;
        if (!rank || !computes(n, harm->layers[rank->number]))
            continue;
        if (layers[box - 1] < 0 || rank->number < layers[box - 1])
            layers[box - 1] = (int)rank->number;
        if (boxes)
            boxes[rank->number] = box;
    }
    return layers;
}
