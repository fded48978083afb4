/* Finding nodes by name, by path and by use. */
#include "ir/graph.h"

#include <stdlib.h>

fxq_node *fxq_graph_find(const fxq_graph *graph, const char *name) {
    fxq_node *n = map_pointer(&graph->names.used, name);
    return n && !n->erased ? n : NULL;
}

/* The length of the longest run of whole leading parts that the two paths share. */
static size_t shared_parts(const char *a, const char *b) {
    size_t shared = 0;
    for (size_t i = 0;; i++) {
        if ((!a[i] || a[i] == '.') && (!b[i] || b[i] == '.'))
            shared = i;
        if (!a[i] || a[i] != b[i])
            return shared;
    }
}

fxq_node *fxq_graph_attr(const fxq_graph *graph, const char *path) {
    if (!graph || failed(graph->ctx))
        return NULL;
    fxq_node *found = map_pointer(&graph->paths.used, path);
    if (found)
        return found;
    size_t known = 0;
    EACH_NODE(n, graph) {
        size_t shared = n->kind == FXQ_GET_ATTR ? shared_parts(path, n->target) : 0;
        known = shared > known ? shared : known;
    }
    const char *missing = path + known + (known && path[known]);
    int length = (int)strcspn(missing, ".");
    if (known && !path[known])
        error_set(graph->ctx, FXQ_ERROR_INVALID, "'%s' is a module, not a constant", path);
    else if (known)
        error_set(graph->ctx, FXQ_ERROR_INVALID, "there is no constant '%s': '%.*s' has no '%.*s'",
                  path, (int)known, path, length, missing);
    else
        error_set(graph->ctx, FXQ_ERROR_INVALID,
                  "there is no constant '%s': the graph has no '%.*s'", path, length, missing);
    return NULL;
}

const char *fxq_graph_fresh_attr_name(fxq_graph *graph, const char *prefix) {
    const char *clean = graph && !failed(graph->ctx) ? name_clean(&graph->arena, prefix) : NULL;
    return clean ? path_find_free(&graph->paths, &graph->arena, clean) : NULL;
}

static int compare_order(const void *a, const void *b) {
    uint64_t first = (*(fxq_node *const *)a)->order;
    uint64_t second = (*(fxq_node *const *)b)->order;
    return (first > second) - (first < second);
}

int fxq_node_users(const fxq_node *node, fxq_node **users, int capacity) {
    int count = 0;
    EACH_USE(u, node) {
        const use *first = u->user->args;
        while (first->value != node)
            first++;
        if (first == u && count++ < capacity)
            users[count - 1] = u->user;
    }
    if (count > 1 && count <= capacity)
        qsort(users, (size_t)count, sizeof *users, compare_order);
    return count;
}
