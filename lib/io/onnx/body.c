/* Importing a list of nodes: a graph, a subgraph or a function. All land in one flat graph. */
#include "base/progress.h"
#include "io/onnx/fused/blocked.h"
#include "io/onnx/structure.h"

enum { DEEPEST_BODY = 100, BYTES_PER_WORK = 512 };

typedef struct body {
    Onnx__Node *const *nodes;
    size_t node_count, output_count;
    const Onnx__Graph *graph; /* or else the frame's function */
    bool checks_ranks;
} body;

static value_list import_body(importer *im, body b);

/* Within a body, which may be imported many times, all that has been made counts too. */
bool spend_work(importer *im, int64_t amount) {
    if (failed(im->ctx))
        return false;
    int64_t made = (int64_t)(fxq_graph_id_limit(im->graph) + im->arena.taken / BYTES_PER_WORK);
    im->work_left -= amount + (im->depth > 1 ? made - im->work_counted : 0);
    im->work_counted = made;
    return im->work_left >= 0 ||
           FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED,
                "the model's functions, loops and branches expand to too many nodes");
}

/* Imports it in a frame of its own, and comes back to the current node. */
static value_list import_within(importer *im, frame *f, body b) {
    importer around = *im;
    im->frame = f;
    if (b.graph)
        list_initializers(im, b.graph);
    else
        im->opset = standard_opset(im, f->function->opsets, f->function->n_opsets, im->opset);
    value_list results = import_body(im, b);
    im->frame = around.frame;
    im->opset = around.opset;
    im->node = around.node;
    im->row = around.row;
    im->half = around.half;
    im->origin = around.origin;
    im->scope = around.scope;
    im->attribute_was_read = around.attribute_was_read;
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
    return results;
}

static void call_function(importer *im, const Onnx__Function *function) {
    frame f = {.function = function, .caller = im->node, .origin = im->origin, .scope = im->scope};
    if (im->node->n_inputs > function->n_inputs || im->node->n_outputs > function->n_outputs)
        error_set(im->ctx, FXQ_ERROR_FORMAT,
                  "the function has fewer inputs or outputs than its call");
    for (size_t i = 0; i < function->n_inputs; i++)
        name_value(im, &f, function->inputs[i], optional_value(im, (int)i));
    value_list results =
        import_within(im, &f, (body){function->nodes, function->n_nodes, im->node->n_outputs});
    for (size_t i = 0; results && i < im->node->n_outputs; i++)
        define_value(im, i, results[i]);
}

Onnx__Attribute *find_attribute(Onnx__Attribute *const *list, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(or_empty(list[i]->name), name) == 0)
            return list[i];
    return NULL;
}

/* NULL if it refers to one that neither the call nor the function's defaults give. */
static Onnx__Attribute *resolve_attribute(importer *im, Onnx__Attribute *a) {
    const frame *f = im->frame;
    if (!*or_empty(a->reference))
        return a;
    Onnx__Attribute *given =
        find_attribute(f->caller->attributes, f->caller->n_attributes, a->reference);
    if (!given)
        given = find_attribute(f->function->defaults, f->function->n_defaults, a->reference);
    if (given && given->graph)
        return UNSUPPORTED(im, "a graph cannot be passed to a function");
    given = given ? arena_copy(&im->arena, given, sizeof *given) : NULL;
    if (given)
        given->name = a->name;
    return given;
}

static bool was_left_out(const frame *f, const char *name) {
    for (; f; f = f->outer) {
        const map_entry *entry = map_find(&f->values, name);
        if (entry || map_find(&f->initializers, name))
            return entry && !entry->pointer && !f->outer;
    }
    return false;
}

/* A node of a function, with the attributes and the absent inputs of this call. */
static const Onnx__Node *as_called(importer *im, const Onnx__Node *node) {
    Onnx__Node *copy = arena_copy(&im->arena, node, sizeof *node);
    char **inputs = ARENA_NEW(&im->arena, char *, node->n_inputs);
    Onnx__Attribute **attributes = ARENA_NEW(&im->arena, Onnx__Attribute *, node->n_attributes);
    if (!copy || !inputs || !attributes)
        return node;
    for (size_t i = 0; i < node->n_inputs; i++)
        inputs[i] = was_left_out(im->frame, node->inputs[i]) ? "" : node->inputs[i];
    copy->inputs = inputs;
    copy->attributes = attributes;
    copy->n_attributes = 0;
    for (size_t i = 0; i < node->n_attributes; i++) {
        attributes[copy->n_attributes] = resolve_attribute(im, node->attributes[i]);
        copy->n_attributes += attributes[copy->n_attributes] != NULL;
    }
    return copy;
}

bool has_subgraph(const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->graph)
            return true;
    return false;
}

static bool reads_f64(importer *im) {
    for (int i = 0; i < (int)im->node->n_inputs; i++) {
        const onnx_value *value = optional_value(im, i);
        if (value && value->tensor && type_at(value->tensor)->dtype == FXQ_F64)
            return true;
    }
    return false;
}

static void apply_row(importer *im) {
    if (im->opset == 0 && !im->row->domain)
        error_set(im->ctx, FXQ_ERROR_FORMAT,
                  "the model names no ONNX opset; the file may be cut off");
    if (defer_stored(im) || pass_blocked_values(im))
        return;
    bool reads_values = !has_subgraph(im->node) && !im->row->reads_stored;
    bool may_narrow = reads_values && reads_f64(im);
    im->half = reads_values ? half_of_inputs(im) : FXQ_F32;
    if (!failed(im->ctx))
        define_output(im, 0, im->row->import(im));
    /* Layers take only f32, and their results then meet the f64 weights of later operators. */
    if (may_narrow && status_of(im->ctx) == FXQ_ERROR_INVALID) {
        fxq_error_clear(im->ctx);
        im->narrows_f64 = true;
        define_output(im, 0, im->row->import(im));
        im->narrows_f64 = false;
    }
    for (size_t i = 0; i < im->node->n_attributes && !failed(im->ctx); i++) {
        const char *name = or_empty(im->node->attributes[i]->name);
        const char *spaced =
            im->attribute_was_read[i] ? NULL : arena_format(&im->arena, " %s ", name);
        if (spaced && !strstr(or_empty(im->row->ignored), spaced))
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "the attribute '%s' is not supported", name);
    }
}

static void enter_node(importer *im, const Onnx__Node *node) {
    const frame *f = im->frame;
    im->node = f->function ? as_called(im, node) : node;
    im->origin = f->function
                     ? or_empty(arena_format(&im->arena, "%.400s/%s", f->origin, label_of(node)))
                     : label_of(node);
    im->scope = f->function && *f->scope ? f->scope : scope_of(im, node);
    im->attribute_was_read = ARENA_NEW(&im->arena, bool, node->n_attributes);
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
}

/* The core names the node in its own errors. */
static void blame_node(importer *im, const Onnx__Node *node) {
    if (failed(im->ctx) && !*fxq_error_node(im->ctx)) {
        error_prefix(im->ctx, "node \"%s\" (%s)", im->origin, or_empty(node->op));
        error_set_node(im->ctx, im->origin);
    }
}

static value_list import_node(importer *im, const void *work) {
    const Onnx__Node *node = work;
    const Onnx__Function *function = NULL;
    enter_node(im, node);
    im->row = find_operator(im, node, &function);
    const onnx_value **results = ARENA_NEW(&im->arena, const onnx_value *, node->n_outputs);
    if (!spend_work(im, 1 + (int64_t)(strlen(im->origin) + node->n_inputs * sizeof(void *)) /
                                BYTES_PER_WORK))
        return NULL;
    if (function)
        call_function(im, function);
    else
        apply_row(im);
    blame_node(im, node);
    for (size_t i = 0; results && i < node->n_outputs; i++)
        results[i] = map_pointer(&im->frame->values, node->outputs[i]);
    return failed(im->ctx) ? NULL : results;
}

static value_list collect_outputs(importer *im, const body *b) {
    const onnx_value **results = ARENA_NEW(&im->arena, const onnx_value *, b->output_count);
    for (size_t i = 0; i < b->output_count && !failed(im->ctx); i++) {
        if (!b->graph) {
            if (*im->frame->caller->outputs[i])
                results[i] = find_value(im, im->frame->function->outputs[i]);
            continue;
        }
        const Onnx__Value *output = b->graph->outputs[i];
        results[i] = find_value(im, or_empty(output->name));
        if (b->checks_ranks && results[i] && results[i]->tensor && shape_of(output) &&
            shape_of(output)->n_dims != (size_t)type_at(results[i]->tensor)->rank)
            error_set(im->ctx, FXQ_ERROR_INVALID, "'%s' does not have its declared rank",
                      or_empty(output->name));
    }
    return failed(im->ctx) ? NULL : results;
}

/* The first node's cases each get their own copy of all that follows it. */
static value_list import_rest(importer *im, const void *work) {
    body rest = *(const body *)work;
    import_node(im, *rest.nodes++);
    rest.node_count--;
    rest.checks_ranks = true;
    return import_body(im, rest);
}

static value_list import_nodes(importer *im, body b) {
    for (int64_t done = 0; b.node_count && progress_reach(im->ctx, done++);
         b.nodes++, b.node_count--) {
        const Onnx__Node *node = *b.nodes;
        value_list results = import_cases(im, import_node, node, node->n_outputs);
        for (size_t i = 0; results && i < node->n_outputs; i++)
            name_value(im, im->frame, node->outputs[i], results[i]);
        if (results || failed(im->ctx))
            continue;
        /* A value has one rank. Where the cases differ in it, later nodes often settle the matter:
         * they reshape it, or they fit only one case. */
        results = import_cases(im, import_rest, &b, b.output_count);
        if (!results && !failed(im->ctx)) {
            enter_node(im, node);
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                      "a result's rank or dtype is not known until run time; pinning the inputs' "
                      "shapes may settle it");
            blame_node(im, node);
        }
        return results;
    }
    return collect_outputs(im, &b);
}

static value_list import_body(importer *im, body b) {
    if (im->depth == DEEPEST_BODY)
        return UNSUPPORTED(im, "functions and branches are nested over %d deep", DEEPEST_BODY);
    spend_work(im, 1);
    im->depth++;
    progress_begin(im->ctx, "loading", (int64_t)b.node_count);
    value_list results = import_nodes(im, b);
    spend_work(im, 0);
    im->depth--;
    return progress_end(im->ctx) ? results : NULL;
}

void list_initializers(importer *im, const Onnx__Graph *graph) {
    if (graph->n_sparse_initializers)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "sparse weights are not supported");
    for (size_t i = 0; i < graph->n_initializers && spend_work(im, im->depth > 0); i++) {
        map_entry *entry = map_insert(&im->frame->initializers, &im->arena,
                                      or_empty(graph->initializers[i]->name));
        if (entry)
            entry->pointer = graph->initializers[i];
    }
}

static body body_of(const Onnx__Graph *graph) {
    return (body){graph->nodes, graph->n_nodes, graph->n_outputs, graph};
}

value_list import_graph_nodes(importer *im, const Onnx__Graph *graph) {
    return import_body(im, body_of(graph));
}

const Onnx__Graph *graph_attribute(importer *im, const char *name) {
    const Onnx__Attribute *a = attribute(im, name);
    if (!a || !a->graph)
        error_set(im->ctx, FXQ_ERROR_FORMAT, "expected a graph in `%s`", name);
    return a ? a->graph : NULL;
}

value_list import_subgraph(importer *im, const Onnx__Graph *graph, value_list inputs,
                           size_t count) {
    frame f = *im->frame;
    f.outer = im->frame;
    f.values = f.initializers = (map){0};
    if (graph->n_inputs < count)
        error_set(im->ctx, FXQ_ERROR_FORMAT, "expected a subgraph with %zu inputs", count);
    for (size_t i = 0; i < count && !failed(im->ctx); i++)
        name_value(im, &f, or_empty(graph->inputs[i]->name), inputs[i]);
    return import_within(im, &f, body_of(graph));
}
