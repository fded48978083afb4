/* A language model's head often has the embedding table as its weight, and exporters write that
 * twice: the importer has already undone any transpose. As one constant, it is stored once.
 * Layers have copies too, where each transposes one weight, as a merged decoder's branches do. */
#include "base/checksum.h"
#include "quant/improve/layers.h"

bool is_lookup(const use *u) {
    return is_call(u->user, &op_gather) && u == u->user->args && u->value->results->rank == 2 &&
           ((const gather_attrs *)u->user->attrs)->axis == 0;
}

static bool has_use(const fxq_node *n, bool (*is_such)(const use *u)) {
    EACH_USE(u, n) {
        if (is_such(u))
            return true;
    }
    return false;
}

bool is_tied(const fxq_node *table) {
    return has_use(table, is_lookup) && has_use(table, is_layer_weight);
}

/* The entry for matrices of this one's shape and last row; NULL if it is no float matrix. */
static map_entry *entry_like(arena *a, map *tables, const fxq_node *n) {
    const fxq_tensor *t = constant_of(n);
    if (!t || t->dtype != FXQ_F32 || t->rank != 2 || !tensor_count(t))
        return NULL;
    uint64_t digest = checksum(element_address(t, tensor_count(t) - t->shape[1]),
                               (size_t)t->shape[1] * sizeof(float), (uint64_t)t->shape[0]);
    const char *key = arena_format(a, "%llx", (unsigned long long)digest);
    return key ? map_insert(tables, a, key) : NULL;
}

/* False if the entry has no equal of the node to put in its place. */
static bool replace_copy(const map_entry *entry, fxq_node *n) {
    fxq_node *first = entry ? entry->pointer : NULL;
    if (!first || !same_type(first->results, n->results) ||
        memcmp(first->results->data, n->results->data, tensor_bytes(n->results)) != 0)
        return false;
    node_replace(n, first);
    return true;
}

void tie_weights(fxq_graph *g, bool with_tables) {
    enum { LEAST_TIED_WEIGHT = 1 << 16 }; /* a smaller one gains more from being smoothed alone */
    arena a = {.ctx = g->ctx};
    map tables = {0};
    map weights = {0};
    EACH_NODE(n, g) {
        bool is_table = has_use(n, is_lookup);
        bool is_weight = !is_table && has_use(n, is_layer_weight);
        map_entry *entry = with_tables && (is_table || (is_weight && tables.count))
                               ? entry_like(&a, &tables, n)
                               : NULL;
        if (replace_copy(entry, n))
            continue;
        if (is_weight) {
            bool is_large = constant_of(n) && tensor_count(n->results) >= LEAST_TIED_WEIGHT;
            entry = is_large ? entry_like(&a, &weights, n) : NULL;
        }
        if (entry && (is_table || !replace_copy(entry, n)))
            entry->pointer = n;
    }
    arena_free(&a);
}
