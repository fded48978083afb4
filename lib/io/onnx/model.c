/* From the bytes of an ONNX file to a graph. */
#include "io/onnx/message.h"
#include "io/onnx/ops/tables.h"

#include "base/text.h"

#include <fxq/pass.h>

enum { OLDEST_OPSET = 7 };

static bool is_standard_domain(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool same_domain(const char *a, const char *b) {
    return is_standard_domain(a) ? is_standard_domain(b) : strcmp(a, or_empty(b)) == 0;
}

static const onnx_op *find_op(const Onnx__Node *node) {
    const onnx_op *const *const families[] = {onnx_quantized_tables, onnx_float_tables};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const onnx_op *const *table = families[i]; *table; table++)
            for (const onnx_op *row = *table; row->name; row++)
                if (strcmp(row->name, or_empty(node->op)) == 0 &&
                    same_domain(row->domain, node->domain))
                    return row;
    return NULL;
}

/* A node without a name goes by its first output's. */
static const char *label_of(const Onnx__Node *node) {
    return *or_empty(node->name) || !node->n_outputs ? or_empty(node->name) : node->outputs[0];
}

static void check_operators(importer *im, const Onnx__Graph *graph) {
    text missing = {.ctx = im->ctx};
    map seen = {0};
    for (size_t i = 0; i < graph->n_nodes && !failed(im->ctx); i++) {
        const Onnx__Node *node = graph->nodes[i];
        if (find_op(node))
            continue;
        bool standard = is_standard_domain(node->domain);
        const char *name = arena_format(&im->arena, "%s%s%s", standard ? "" : node->domain,
                                        standard ? "" : ".", or_empty(node->op));
        if (!name || map_find(&seen, name) || !map_insert(&seen, &im->arena, name))
            continue;
        text_add_item(&missing, "");
        text_add_escaped(&missing, name);
        text_add(&missing, " (node ");
        text_add_quoted(&missing, label_of(node));
        text_add(&missing, ")");
    }
    if (seen.count)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "unsupported operator%s: %s; docs/onnx.md lists the supported ones",
                  seen.count > 1 ? "s" : "", text_string(&missing));
    text_free(&missing);
}

static void read_opset(importer *im, const Onnx__Model *model) {
    for (size_t i = 0; i < model->n_opsets; i++)
        if (is_standard_domain(model->opsets[i]->domain))
            im->opset = model->opsets[i]->version;
    if (im->opset == 0)
        error_set(im->ctx, FXQ_ERROR_FORMAT,
                  "the model names no ONNX opset; the file may be cut off");
    else if (im->opset < OLDEST_OPSET)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "opset %lld is too old: expected %d or later",
                  (long long)im->opset, OLDEST_OPSET);
}

/* Some exporters give every unknown size one and the same placeholder. */
static const char *symbol_of(const Onnx__Dimension *dim) {
    static const char *const anonymous[] = {"", "?", "*", "-1", "None", "none", "unk", "unknown"};
    for (size_t i = 0; i < COUNT_OF(anonymous); i++)
        if (strcmp(or_empty(dim->symbol), anonymous[i]) == 0)
            return NULL;
    return dim->symbol;
}

static const Onnx__Shape *shape_of(const Onnx__Value *value) {
    return value->type && value->type->tensor ? value->type->tensor->shape : NULL;
}

static fxq_tensor input_type(importer *im, const Onnx__Value *value) {
    const Onnx__Shape *shape = shape_of(value);
    if (!shape || shape->n_dims > FXQ_MAX_RANK) {
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "expected a tensor with a known rank of at most %d", FXQ_MAX_RANK);
        return (fxq_tensor){0};
    }
    fxq_tensor type = {onnx_dtype(im, value->type->tensor->element_type), (int)shape->n_dims};
    for (int axis = 0; axis < type.rank; axis++) {
        const Onnx__Dimension *dim = shape->dims[axis];
        type.shape[axis] =
            dim->has_size && dim->size >= 0 ? dim->size : fxq_dim_symbol(im->graph, symbol_of(dim));
    }
    return type;
}

static void import_inputs(importer *im, const Onnx__Graph *graph) {
    for (size_t i = 0; i < graph->n_initializers && !failed(im->ctx); i++) {
        map_entry *entry =
            map_insert(&im->initializers, &im->arena, or_empty(graph->initializers[i]->name));
        if (entry)
            entry->pointer = graph->initializers[i];
    }
    /* Named symbols come first, so that a made-up name cannot take one of theirs. */
    for (size_t i = 0; i < graph->n_inputs; i++)
        for (size_t axis = 0;
             shape_of(graph->inputs[i]) && axis < shape_of(graph->inputs[i])->n_dims; axis++)
            if (symbol_of(shape_of(graph->inputs[i])->dims[axis]))
                fxq_dim_symbol(im->graph, shape_of(graph->inputs[i])->dims[axis]->symbol);

    for (size_t i = 0; i < graph->n_inputs && !failed(im->ctx); i++) {
        const char *name = or_empty(graph->inputs[i]->name);
        if (map_find(&im->initializers, name))
            continue;
        fxq_tensor type = input_type(im, graph->inputs[i]);
        error_prefix(im->ctx, "input '%s'", name);
        map_entry *entry = map_insert(&im->values, &im->arena, name);
        if (entry)
            entry->pointer = fxq_add_input(im->graph, name, &type);
    }
}

/* "/layer1/layer1.0/conv1/Conv" gives "layer1.0.conv1": PyTorch repeats a container's name. */
static const char *scope_of(importer *im, const char *name) {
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

static void check_all_attributes_read(importer *im) {
    for (size_t i = 0; i < im->node->n_attributes && !failed(im->ctx); i++) {
        const char *name = or_empty(im->node->attributes[i]->name);
        const char *spaced =
            im->attribute_was_read[i] ? NULL : arena_format(&im->arena, " %s ", name);
        if (spaced && !strstr(or_empty(im->row->ignored), spaced))
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "the attribute '%s' is not supported", name);
    }
}

static void import_node(importer *im, const Onnx__Node *node) {
    im->node = node;
    im->row = find_op(node);
    im->scope = listed_scope(im, node);
    im->scope = im->scope ? im->scope : scope_of(im, or_empty(node->name));
    im->attribute_was_read = ARENA_NEW(&im->arena, bool, node->n_attributes);
    im->origin = label_of(node);
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
    if (im->attribute_was_read)
        define_output(im, 0, im->row->import(im));
    check_all_attributes_read(im);
    /* The core names the node in its own errors. */
    if (failed(im->ctx) && !im->ctx->node[0]) {
        error_prefix(im->ctx, "node \"%s\" (%s)", label_of(node), node->op);
        snprintf(im->ctx->node, sizeof im->ctx->node, "%s", label_of(node));
    }
}

static void import_model(importer *im, const Onnx__Model *model) {
    const Onnx__Graph *graph = model->graph;
    check_operators(im, graph);
    read_opset(im, model);
    import_inputs(im, graph);
    for (size_t i = 0; i < graph->n_nodes && !failed(im->ctx); i++)
        import_node(im, graph->nodes[i]);
    im->node = NULL;
    im->origin = im->scope = "";
    for (size_t i = 0; i < graph->n_outputs && !failed(im->ctx); i++) {
        const char *name = or_empty(graph->outputs[i]->name);
        fxq_node *value = value_named(im, name);
        if (value)
            fxq_add_output(im->graph, name, value);
    }
    if (graph->n_outputs == 0)
        error_set(im->ctx, FXQ_ERROR_FORMAT, "the model has no outputs");
    fxq_run_passes(im->graph, "dce", NULL);
}

fxq_graph *onnx_import(fxq_context *ctx, const char *path, const mapped_file *file) {
    importer im = {ctx, fxq_graph_new(ctx), {.ctx = ctx}, path};
    const Onnx__Model *model =
        im.graph ? message_unpack(&im.arena, &onnx__model__descriptor, file->bytes, file->size)
                 : NULL;
    if (model && model->graph)
        import_model(&im, model);
    else
        error_set(ctx, FXQ_ERROR_FORMAT,
                  "expected an ONNX model, a .fxq file or a text graph; the file is none of them, "
                  "or is cut off or damaged");
    arena_free(&im.arena);
    if (!failed(ctx))
        return im.graph;
    fxq_graph_free(im.graph);
    return NULL;
}
