#include "quant/layers.h"

#include "ops/window.h"

bool is_layer(const fxq_node *n) {
    const fxq_tensor *weight =
        n->op == &op_conv || n->op == &op_linear ? constant_of(through_observers(arg(n, 1))) : NULL;
    return weight && weight->dtype == FXQ_F32 && tensor_count(weight) > 0 &&
           is_absent_or_constant(arg(n, 2));
}

layer_view layer_view_of(const fxq_node *layer) {
    const fxq_tensor *w = through_observers(arg(layer, 1))->results;
    const layer_attrs *conv = layer->op == &op_conv ? layer->attrs : NULL;
    int rank = layer->results->rank;
    return (layer_view){w->data,
                        w->shape[0],
                        w->shape[1],
                        shape_product(w, 2, w->rank),
                        conv ? conv->groups : 1,
                        conv ? channel_axis(conv, rank) : rank - 1};
}

bool is_shared_weight(const fxq_node *weight) {
    enum {
        MOST_COPIED = 1024
    }; /* elements in all; as codes they take less room than a few nodes */
    int64_t elements = 0;
    for (const use *u = weight->uses; u && elements <= MOST_COPIED; u = u->next)
        elements += max64(tensor_count(weight->results), 1);
    return !only_user(weight) && elements > MOST_COPIED;
}

void replace_constant(fxq_node *n, int index, const char *fallback_path, constant *value) {
    fxq_graph *g = n->graph;
    fxq_node *old = arg(n, index);
    graph_insert_before(g, n);
    if (old)
        graph_inherit_origin(g, old);
    fxq_node *fresh = graph_constant(g, old ? old->target : fallback_path, value);
    if (!fresh)
        return;
    use_set(&n->args[index], fresh);
    if (old) {
        node_erase_dead(old);
        node_inherit_path(fresh, old);
    }
}
