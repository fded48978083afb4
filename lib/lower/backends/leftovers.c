/* Handing back the nodes that a backend leaves.
 *
 * They are in the backend's form, and cpu's fast kernels take only layers that are fused, have the
 * channels last and read u8 codes. So each such node is replaced by that form, between transposes
 * or flips of sign. That changes no bit of a result, and nothing that the backend has claimed. */
#include "lower/backends/backends.h"
#include "lower/qdq.h"

typedef struct handing_back {
    partition *partition;
    size_t old_ids;
    VEC(const fxq_node *) described; /* the replaced nodes, whose values converters may ask for */
} handing_back;

static bool is_left(const handing_back *h, const fxq_node *n) {
    partition *p = h->partition;
    return n->id >= h->old_ids || (p->region_of[n->id] == NO_REGION && !has_own_kernel(p, n));
}

static bool is_float_layer(const fxq_node *n) {
    return is_call(n, &op_conv) || is_call(n, &op_linear);
}

static bool has_channels_first(const fxq_node *n) {
    return (is_call(n, &op_fused_conv) || is_call(n, &op_qconv)) &&
           !((const layer_attrs *)n->attrs)->channels_last;
}

/* Weights that the backend does not dequantize become constants, which a kernel can pack. */
static fxq_node *fused_layer(const handing_back *h, const fxq_node *n) {
    fxq_node *args[] = {input_of(n), weight_of(n), bias_of(n)};
    for (size_t i = OPERAND_WEIGHT; i < COUNT_OF(args); i++)
        if (is_stored_codes(args[i]) && is_left(h, args[i]))
            args[i] = as_floats(args[i]);
    layer_attrs a = n->op == &op_conv ? *(const layer_attrs *)n->attrs : (layer_attrs){0};
    a.min = -INFINITY;
    a.max = INFINITY;
    return graph_call(n->graph, n->op == &op_conv ? &op_fused_conv : &op_fused_linear, &a, args,
                      (int)COUNT_OF(args));
}

static fxq_node *replacement_for(const handing_back *h, const fxq_node *n) {
    if (!(is_float_layer(n) || has_channels_first(n) || is_int8_op_on(n, FXQ_S8)) || !is_left(h, n))
        return NULL;
    graph_insert_before(n->graph, (fxq_node *)n);
    return is_float_layer(n)       ? fused_layer(h, n)
           : has_channels_first(n) ? between_transposes(n)
                                   : unsigned_int8_op(n);
}

static fxq_node *latest(fxq_node *n) {
    while (n && n->erased && n->replacement)
        n = n->replacement;
    return n;
}

static void *grown(partition *p, const void *by_id, size_t old_ids, size_t size) {
    void *longer = arena_alloc(&p->arena, p->graph->id_count, size);
    return longer ? memcpy(longer, by_id, old_ids * size) : NULL;
}

/* Makes room for the new nodes, each of which a converter sees as it saw the one before it. */
static void update_partition(const handing_back *h) {
    partition *p = h->partition;
    p->claims = grown(p, p->claims, h->old_ids, sizeof(const claim *));
    p->shown.regions = p->region_of = grown(p, p->region_of, h->old_ids, sizeof(int));
    p->shown.reasons = p->reasons = grown(p, p->reasons, h->old_ids, sizeof(const char *));
    p->values = grown(p, p->values, h->old_ids, sizeof(fxq_value *));
    if (failed(p->arena.ctx))
        return;
    for (size_t id = h->old_ids; id < p->graph->id_count; id++)
        p->region_of[id] = NO_REGION;
    for (size_t i = 0; i < h->described.count; i++) {
        fxq_value *v = p->values[h->described.at[i]->id];
        v->node = latest((fxq_node *)v->node);
        v->tensor = v->node->results;
        p->values[v->node->id] = v;
    }
    EACH_NODE(n, p->graph) {
        const claim *c = p->claims[n->id];
        const pattern *shape = c && c->root == n ? c->converter->pattern : NULL;
        for (int i = 0; shape && i < shape->variable_count; i++)
            c->variables[i] = latest(c->variables[i]);
    }
}

void hand_back_leftovers(partition *p) {
    fxq_graph *g = p->graph;
    handing_back h = {p, g->id_count};
    p->first_unoffered_id = g->id_count;
    /* A replacement may need another, so the sweep goes back to its first node. */
    for (fxq_node *n = g->first; n && !failed(g->ctx);) {
        const size_t first_new_id = g->id_count;
        fxq_node *other = n->op ? replacement_for(&h, n) : NULL;
        if (!other) {
            n = n->next;
            continue;
        }
        if (n->id < h.old_ids && described_value(p, n))
            (void)VEC_PUSH(&p->arena, &h.described, n);
        node_replace(n, other);
        for (n = other; n->previous && n->previous->id >= first_new_id;)
            n = n->previous;
    }
    if (g->id_count > h.old_ids)
        update_partition(&h);
}
