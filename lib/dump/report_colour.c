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

/* By layer: the call that computes it. Several nodes may have a layer's origin, and the drawn graph
 * may spell its op in another way, as a matmul for a linear. So the call of the layer's own op is
 * taken, or failing that the first that takes an operand besides its input. */
static const fxq_node **find_layers(view *v, const fxq_harm *harm) {
    const fxq_node **calls = ARENA_NEW(&v->arena, const fxq_node *, harm->layer_count);
    map ranks = {0};
    for (int i = 0; i < harm->layer_count; i++) {
        map_entry *entry = map_insert(&ranks, &v->arena, harm->layers[i]->origin);
        if (entry)
            entry->number = i;
    }
    for (const fxq_node *n = calls ? fxq_graph_first(v->graph) : NULL; n; n = fxq_node_next(n)) {
        const map_entry *rank =
            map_find(&ranks, *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n));
        if (!rank)
            continue;
        const char *op = harm->layers[rank->number]->op;
        const fxq_node **found = &calls[rank->number];
        if (fxq_node_is_call(n, op) ? !fxq_node_is_call(*found, op)
                                    : !*found && fxq_node_arg(n, 1) && !is_part_of_pair(n))
            *found = n;
    }
    return calls;
}

const int *layers_of_boxes(view *v, size_t *boxes) {
    const fxq_harm *harm = v->options.harm;
    int *layers = harm ? ARENA_NEW(&v->arena, int, v->boxes.count) : NULL;
    const fxq_node **calls = layers ? find_layers(v, harm) : NULL;
    if (!calls)
        return NULL;
    memset(layers, -1, v->boxes.count * sizeof *layers);
    for (int layer = harm->layer_count; layer-- > 0;) {
        size_t box = calls[layer] ? v->box_of[fxq_node_id(calls[layer])] : 0;
        if (box)
            layers[box - 1] = layer;
        if (boxes)
            boxes[layer] = box;
    }
    return layers;
}
