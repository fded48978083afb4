/* From a graph to an ONNX model. */
#include "base/os/float_mode.h"
#include "io/onnx/export/exporter.h"
#include "io/onnx/metadata.h"

#include <fxq/edit.h>
#include <fxq/io.h>

enum { USUAL_OPSET = 20, MOST_ARGS = 12 };

/* The version of the file format that came with the opset. */
static int ir_version(int opset) {
    return opset <= 20 ? 9 : opset <= 22 ? 10 : 13;
}

const export_row *export_row_for(const char *op, const fxq_node *n) {
    const export_row *const tables[] = {
        export_block_ops,  export_quantized_ops, export_plain_ops,
        export_shape_ops,  export_layer_ops,     export_attention_ops,
        export_signal_ops, export_runtime_ops,   export_loop_ops};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const export_row *row = tables[i]; row->op; row++)
            if (strcmp(row->op, op) == 0 && (!n || !row->when || row->when(n)))
                return row;
    return NULL;
}

static fxq_dtype widened(fxq_dtype dtype) {
    const dtype_info *info = &dtypes[dtype];
    return info->is_float                ? dtype
           : info->size < 4              ? FXQ_S32
           : info->highest == UINT32_MAX ? FXQ_S64
                                         : dtype;
}

static fxq_dtype working_type(const export_row *row, fxq_dtype own) {
    return row->in_f32 & 1U << own ? FXQ_F32 : row->widens ? widened(own) : own;
}

/* The last argument has the type that the op works in; a `where` has its condition first. */
static value write_spelled(exporter *ex, const export_row *row) {
    int count = (int)min64(fxq_node_arg_count(ex->node), MOST_ARGS);
    fxq_dtype own = type_at(arg_of(ex->node, row->widens ? count - 1 : 0))->dtype;
    ex->numbers = working_type(row, own);
    value args[MOST_ARGS];
    for (int i = 0; i < count; i++) {
        bool stays = ex->numbers == own || type_at(arg_of(ex->node, i))->dtype != own ||
                     (i == 0 && fxq_node_is_call(ex->node, "where"));
        args[i] = stays ? arg_value(ex, i) : cast_value(ex, arg_value(ex, i), ex->numbers);
    }
    bool narrows = ex->numbers != own && type_at(ex->node)->dtype == own;
    value result = spell(ex, args, count, "%s", row->spelling);
    return narrows ? cast_value(ex, result, own) : result;
}

static value write_call(exporter *ex, fxq_node *n) {
    const export_row *row = export_row_for(fxq_node_target(n), n);
    if (!row)
        return REFUSED(ex, "ONNX has no form for it; lowered and custom ops cannot be exported");
    ex->opset = (int)max64(ex->opset, row->opset);
    ex->numbers = fxq_node_tensor(n) ? type_at(n)->dtype : FXQ_F32;
    return row->write ? row->write(ex) : write_spelled(ex, row);
}

void write_node(exporter *ex, fxq_node *n) {
    value *result = ex->values[fxq_node_id(n)].items;
    ex->node = n;
    fxq_graph_insert_before(ex->graph, n);
    if (fxq_node_get_kind(n) == FXQ_GET_ATTR)
        *result = add_initializer(ex, fxq_node_target(n), type_at(n));
    else if (fxq_node_get_kind(n) == FXQ_CALL_FUNCTION)
        *result = write_call(ex, n);
    note_extents(ex, n);
    if (failed(ex->ctx) && fxq_node_get_kind(n) == FXQ_CALL_FUNCTION)
        error_prefix(ex->ctx, "node \"%s\" (%s)",
                     *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n),
                     fxq_node_target(n));
}

Onnx__Value *describe(exporter *ex, const char *name, const fxq_tensor *t) {
    struct {
        Onnx__Value value;
        Onnx__Type type;
        Onnx__TensorType tensor;
        Onnx__Shape shape;
        Onnx__Dimension dims[FXQ_MAX_RANK], *list[FXQ_MAX_RANK];
    } *d = arena_alloc(&ex->arena, 1, sizeof *d);
    if (!d)
        return NULL;
    onnx__value__init(&d->value);
    onnx__type__init(d->value.type = &d->type);
    onnx__tensor_type__init(d->type.tensor = &d->tensor);
    onnx__shape__init(d->tensor.shape = &d->shape);
    d->value.name = (char *)name;
    d->tensor.has_element_type = true;
    d->tensor.element_type = onnx_element_types[t->dtype];
    d->shape.dims = d->list;
    d->shape.n_dims = (size_t)t->rank;
    for (int axis = 0; axis < t->rank; axis++) {
        Onnx__Dimension *dim = d->list[axis] = &d->dims[axis];
        onnx__dimension__init(dim);
        dim->has_size = fxq_dim_is_constant(t->shape[axis]);
        dim->size = t->shape[axis];
        dim->symbol = dim->has_size ? NULL : size_name(ex, t->shape[axis]);
    }
    return &d->value;
}

/* ONNX has one set of names, so an output can share an input's only by being that input. */
static void describe_interface(exporter *ex, Onnx__Graph *graph) {
    int inputs = fxq_graph_input_count(ex->graph);
    int outputs = fxq_graph_output_count(ex->graph);
    graph->inputs = ARENA_NEW(&ex->arena, Onnx__Value *, inputs);
    graph->outputs = ARENA_NEW(&ex->arena, Onnx__Value *, outputs);
    for (int i = 0; i < inputs && !failed(ex->ctx); i++) {
        const fxq_node *n = fxq_graph_input(ex->graph, i);
        value name = unique_name(ex, &ex->value_names, fxq_node_target(n));
        ex->values[fxq_node_id(n)].items[0] = name;
        graph->inputs[graph->n_inputs++] = describe(ex, name, type_at(n));
        note_extents(ex, n);
    }
    for (int i = 0; i < outputs && !failed(ex->ctx); i++) {
        const fxq_node *n = fxq_graph_output(ex->graph, i);
        const char *name = fxq_graph_output_name(ex->graph, i);
        if (!map_find(&ex->value_names, name))
            name = unique_name(ex, &ex->value_names, name);
        else if (strcmp(value_of(ex, n), name) != 0)
            (void)REFUSED(ex, "an input and an output are both named '%s', which ONNX forbids",
                          name);
        graph->outputs[graph->n_outputs++] = describe(ex, name, type_at(n));
    }
    if (outputs == 0)
        error_set(ex->ctx, FXQ_ERROR_INVALID, "the graph has no outputs");
}

static void rename_all(char **names, size_t count, const map *renamed) {
    for (size_t i = 0; i < count; i++)
        names[i] = map_find(renamed, names[i]) ? map_pointer(renamed, names[i]) : names[i];
}

/* Applies the new names, and marks what the nodes read, in their subgraphs too. */
static void note_reads(exporter *ex, Onnx__Node *node, const map *renamed, map *read) {
    rename_all(node->inputs, node->n_inputs, renamed);
    for (size_t i = 0; i < node->n_inputs; i++)
        map_insert(read, &ex->arena, node->inputs[i]);
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Graph *inner = node->attributes[i]->graph;
        for (size_t k = 0; inner && k < inner->n_nodes; k++)
            note_reads(ex, inner->nodes[k], renamed, read);
    }
}

/* A node's result takes the output's name if it can, since an Identity would hinder fusions. */
static void name_outputs(exporter *ex, const Onnx__Graph *graph, map *renamed, map *read) {
    value *results = ARENA_NEW(&ex->arena, value, graph->n_outputs);
    for (size_t i = 0; i < graph->n_outputs && !failed(ex->ctx); i++) {
        ex->node = fxq_graph_output(ex->graph, (int)i);
        results[i] = squeezed_value(ex, fxq_graph_squeezed_axes(ex->graph, (int)i));
    }
    map computed = {0};
    for (size_t i = 0; i < ex->nodes.count; i++)
        for (size_t k = 0; k < ex->nodes.at[i]->n_outputs; k++)
            map_insert(&computed, &ex->arena, ex->nodes.at[i]->outputs[k]);
    for (size_t i = 0; i < graph->n_outputs && !failed(ex->ctx); i++) {
        char *name = graph->outputs[i]->name;
        ex->node = fxq_graph_output(ex->graph, (int)i);
        value result = results[i];
        map_insert(read, &ex->arena, name);
        if (strcmp(result, name) == 0)
            continue;
        if (!map_find(&computed, result) || map_find(renamed, result))
            result = add_node(ex, "Identity", &result, 1);
        map_entry *entry = map_insert(renamed, &ex->arena, result);
        if (entry)
            entry->pointer = name;
    }
}

static bool is_layer(const Onnx__Node *node) {
    static const char *const layers[] = {
        "Conv",        "ConvTranspose",       "Gemm", "MatMul", "MatMulInteger",
        "MatMulNBits", "GatherBlockQuantized"};
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (strcmp(node->op, layers[i]) == 0)
            return true;
    return false;
}

/* Of the nodes that share an origin, a layer has first claim to it. Suffixes come last, or a second
 * "linear" would take the name of the layer "linear_1". */
static void name_nodes(exporter *ex, const Onnx__Graph *graph) {
    enum { LAYERS, FREE_NAMES, SUFFIXES };
    bool *is_named = ARENA_NEW(&ex->arena, bool, graph->n_nodes + 1);
    for (int turn = LAYERS; is_named && turn <= SUFFIXES; turn++)
        for (size_t i = 0; i < graph->n_nodes; i++) {
            Onnx__Node *node = graph->nodes[i];
            if (is_named[i] || (turn == LAYERS && !is_layer(node)) ||
                (turn != SUFFIXES && map_find(&ex->node_names, node->name)))
                continue;
            node->name = unique_name(ex, &ex->node_names, node->name);
            is_named[i] = true;
        }
}

static void keep_what_is_read(exporter *ex, Onnx__Graph *graph) {
    map renamed = {0};
    map read = {0};
    name_outputs(ex, graph, &renamed, &read);
    size_t first = ex->nodes.count;
    for (size_t i = ex->nodes.count; i-- > 0 && !failed(ex->ctx);) {
        Onnx__Node *node = ex->nodes.at[i];
        rename_all(node->outputs, node->n_outputs, &renamed);
        bool needed = false;
        for (size_t k = 0; k < node->n_outputs; k++)
            needed = needed || map_find(&read, node->outputs[k]);
        if (needed)
            note_reads(ex, ex->nodes.at[--first] = node, &renamed, &read);
    }
    graph->n_nodes = ex->nodes.count - first;
    graph->nodes = graph->n_nodes ? ex->nodes.at + first : NULL;
    name_nodes(ex, graph);
    graph->initializers = ex->initializers.at;
    for (size_t i = 0; i < ex->initializers.count; i++)
        if (map_find(&read, ex->initializers.at[i]->name))
            graph->initializers[graph->n_initializers++] = ex->initializers.at[i];
    if (ex->implicit)
        name_ranges(ex, &renamed, &read);
}

static void export_copy(exporter *ex, const char *path, size_t limit) {
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    prepare_for_export(ex);
    ex->values = ARENA_NEW(&ex->arena, node_values, fxq_graph_id_limit(ex->graph));
    describe_interface(ex, &graph);
    write_nodes(ex);
    if (!failed(ex->ctx))
        keep_what_is_read(ex, &graph);
    graph.name = "main";

    Onnx__Opset opset = ONNX__OPSET__INIT;
    opset.domain = "";
    opset.has_version = true;
    opset.version = ex->opset;
    Onnx__Opset runtime = opset;
    runtime.domain = MICROSOFT_DOMAIN;
    runtime.version = 1;
    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = ir_version(ex->opset);
    model.producer = "fxq";
    model.producer_version = (char *)fxq_version();
    model.graph = &graph;
    model.opsets = (Onnx__Opset *[]){&opset, &runtime};
    model.n_opsets = ex->uses_runtime_operators ? 2 : 1;
    export_metadata(ex->graph, &model, &ex->arena);
    if (!failed(ex->ctx))
        (ex->implicit ? write_implicit : write_model)(ex, &model, path, limit);
}

void export_as(const fxq_graph *graph, const char *path, size_t limit,
               struct implicit_ranges *implicit) {
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return;
    exporter ex = {ctx, fxq_graph_clone(graph), {.ctx = ctx}, USUAL_OPSET, .implicit = implicit};
    if (ex.graph)
        export_copy(&ex, path, limit);
    error_prefix(ctx, "%s", path);
    arena_free(&ex.arena);
    fxq_graph_free(ex.graph);
}

void onnx_export(const fxq_graph *graph, const char *path, size_t limit) {
    export_as(graph, path, limit, NULL);
}

fxq_status fxq_export_onnx(const fxq_graph *graph, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    onnx_export(graph, path, MOST_MESSAGE_BYTES);
    return status_of(fxq_graph_context(graph));
}
