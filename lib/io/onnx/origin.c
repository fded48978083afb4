/* What a node is called, and which module it came from. */
#include "io/onnx/structure.h"

const char *label_of(const Onnx__Node *node) {
    return *or_empty(node->name) || !node->n_outputs ? or_empty(node->name) : node->outputs[0];
}

/* "/layer1/layer1.0/conv1/Conv" gives "layer1.0.conv1": PyTorch repeats a container's name. */
static const char *named_scope(importer *im, const char *name) {
    char *scope = arena_alloc(&im->arena, strlen(name) + 1, 1);
    size_t length = 0;
    size_t last_start = 0;
    const char *end = NULL;
    for (const char *part = name; scope && (end = strchr(part, '/')) != NULL; part = end + 1) {
        size_t size = (size_t)(end - part);
        size_t last_size = length - last_start;
        bool repeats = last_size && last_size < size && part[last_size] == '.' &&
                       memcmp(part, scope + last_start, last_size) == 0;
        if (!size)
            continue;
        if (!repeats && length)
            scope[length++] = '.';
        last_start = repeats ? last_start : length;
        memcpy(scope + last_start, part, size);
        length = last_start + size;
    }
    return or_empty(scope);
}

/* PyTorch's newer exporter lists the enclosing modules, and the node last: "['', 'a', 'a.b',
 * 'relu']". */
static const char *listed_scope(importer *im, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_metadata; i++) {
        if (strcmp(or_empty(node->metadata[i]->key), "pkg.torch.onnx.name_scopes") != 0)
            continue;
        const char *quotes[4] = {0};
        for (const char *at = strchr(or_empty(node->metadata[i]->value), '\''); at;
             at = strchr(at + 1, '\'')) {
            memmove(quotes, quotes + 1, 3 * sizeof *quotes);
            quotes[3] = at;
        }
        return quotes[0] ? or_empty(arena_substring(&im->arena, quotes[0] + 1,
                                                    (size_t)(quotes[1] - quotes[0] - 1)))
                         : "";
    }
    return NULL;
}

const char *scope_of(importer *im, const Onnx__Node *node) {
    const char *listed = listed_scope(im, node);
    return listed ? listed : named_scope(im, or_empty(node->name));
}
