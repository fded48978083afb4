/* From the bytes of an ONNX file to a graph. */
#include "io/onnx/fused/blocked.h"
#include "io/onnx/metadata.h"
#include "io/onnx/outline.h"
#include "io/onnx/quantized/quantized.h"
#include "io/onnx/structure.h"

#include <fxq/pass.h>

#define UNKNOWN "; the file is none of them, or is cut off or damaged"

typedef struct pins {
    const fxq_input_shape *shapes;
    int count;
} pins;

/* Some exporters give every unknown size one and the same placeholder. */
static const char *symbol_of(const Onnx__Dimension *dim) {
    static const char *const anonymous[] = {"", "?", "*", "-1", "None", "none", "unk", "unknown"};
    const char *name = or_empty(dim->symbol);
    name += strspn(name, "$"); /* which would make it a symbol of any sign */
    for (size_t i = 0; i < COUNT_OF(anonymous); i++)
        if (strcmp(name, anonymous[i]) == 0)
            return NULL;
    return name;
}

static const fxq_input_shape *find_pin(const pins *given, const char *name) {
    for (int i = 0; i < given->count; i++)
        if (strcmp(or_empty(given->shapes[i].name), name) == 0)
            return &given->shapes[i];
    return NULL;
}

/* What the inputs say of one name for sizes. */
typedef struct name_use {
    bool is_single; /* some input has it on one axis alone */
    fxq_dim pinned; /* the first size that a pin gives it, or -1 */
} name_use;

/* On the axes before `end`. */
static size_t count_name(const Onnx__Shape *shape, size_t end, const char *name) {
    size_t count = 0;
    for (size_t axis = 0; axis < end; axis++)
        count += symbol_of(shape->dims[axis]) && strcmp(symbol_of(shape->dims[axis]), name) == 0;
    return count;
}

/* A shared name is only a hint that the sizes are equal. It is not taken where the name looks like
 * a word for "free", since every input that has it repeats it, or where pins contradict it. */
static fxq_dim free_size(importer *im, const map *uses, const Onnx__Shape *shape, size_t axis,
                         const fxq_input_shape *pin) {
    const char *name = shape ? symbol_of(shape->dims[axis]) : NULL;
    name_use *use = name ? map_pointer(uses, name) : NULL;
    if (!use)
        return fxq_dim_symbol(im->graph, NULL);
    size_t earlier = use->is_single ? 0 : count_name(shape, axis, name);
    fxq_dim pinned = pin && (int)axis < pin->rank ? pin->shape[axis] : -1;
    use->pinned = use->pinned < 0 ? pinned : use->pinned;
    if (pinned >= 0 && pinned != use->pinned) {
        im->odd_pin = pin->name;
        return fxq_dim_symbol(im->graph, NULL);
    }
    const char *own = earlier ? arena_format(&im->arena, "%s_%zu", name, earlier + 1) : name;
    return fxq_dim_symbol(im->graph, earlier && own && map_find(uses, own) ? NULL : own);
}

static fxq_tensor input_type(importer *im, const map *uses, const Onnx__Value *value,
                             const fxq_input_shape *pin) {
    const Onnx__Shape *shape = shape_of(value);
    int64_t rank = shape ? (int64_t)shape->n_dims : pin ? pin->rank : -1;
    if (!value->type || !value->type->tensor)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "expected a tensor, not a sequence, map or optional");
    else if (!shape && !pin)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "its rank is not declared: pin its shape");
    else if (rank < 0 || rank > FXQ_MAX_RANK)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "expected a rank of at most %d", FXQ_MAX_RANK);
    else {
        fxq_tensor type = {onnx_dtype(im, value->type->tensor->element_type), (int)rank};
        for (int axis = 0; axis < type.rank; axis++) {
            const Onnx__Dimension *dim = shape ? shape->dims[axis] : NULL;
            type.shape[axis] = dim && dim->has_size && dim->size >= 0
                                   ? dim->size
                                   : free_size(im, uses, shape, (size_t)axis, pin);
        }
        return type;
    }
    return (fxq_tensor){0};
}

/* Also makes the named symbols, so that a made-up name cannot take one of theirs. */
static map survey_names(importer *im, const Onnx__Graph *graph) {
    map uses = {0};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const Onnx__Shape *shape = shape_of(graph->inputs[i]);
        for (size_t axis = 0; shape && axis < shape->n_dims && axis < FXQ_MAX_RANK; axis++) {
            const char *name = symbol_of(shape->dims[axis]);
            map_entry *entry = name ? map_insert(&uses, &im->arena, name) : NULL;
            if (entry && !entry->pointer)
                entry->pointer = arena_copy(&im->arena, &(name_use){false, -1}, sizeof(name_use));
            if (!entry || !entry->pointer)
                continue;
            ((name_use *)entry->pointer)->is_single |= count_name(shape, shape->n_dims, name) == 1;
            fxq_dim_symbol(im->graph, name);
        }
    }
    return uses;
}

static void add_inputs(importer *im, const Onnx__Graph *graph, const pins *given) {
    map uses = survey_names(im, graph);
    for (size_t i = 0; i < graph->n_inputs && !failed(im->ctx); i++) {
        const char *name = or_empty(graph->inputs[i]->name);
        if (map_find(&im->frame->initializers, name))
            continue;
        fxq_tensor type = input_type(im, &uses, graph->inputs[i], find_pin(given, name));
        error_prefix(im->ctx, "input '%s'", name);
        fxq_add_input(im->graph, name, &type);
    }
}

/* Pinning comes before the nodes, since fixed sizes settle branches, loops and ranks. */
static void import_inputs(importer *im, const Onnx__Graph *graph, const pins *given) {
    add_inputs(im, graph, given);
    im->graph = pin_owned(im->graph, given->shapes, given->count);
    for (int i = 0; im->graph && i < fxq_graph_input_count(im->graph); i++) {
        fxq_node *input = fxq_graph_input(im->graph, i);
        name_value(im, im->frame, fxq_node_target(input), tensor_value(im, input));
    }
}

/* Floats are not always computed at the precision that the model declares. */
static fxq_node *as_declared(importer *im, fxq_node *value, const Onnx__Value *output) {
    int32_t declared =
        output->type && output->type->tensor ? output->type->tensor->element_type : 0;
    for (int dtype = 0; value && dtype < DTYPE_COUNT; dtype++)
        if (onnx_element_types[dtype] == declared && dtypes[dtype].is_float &&
            dtypes[type_at(value)->dtype].is_float)
            return emit_cast(im, value, (fxq_dtype)dtype);
    return value;
}

static void import_model(importer *im, const Onnx__Model *model, const pins *given) {
    const Onnx__Graph *graph = model->graph;
    frame top = {.graph = graph};
    im->frame = &top;
    im->origin = im->scope = "";
    im->opset = standard_opset(im, model->opsets, model->n_opsets, 0);
    survey_operators(im, model);
    if (model->n_opsets == 0)
        error_set(im->ctx, FXQ_ERROR_FORMAT,
                  "the model names no ONNX opset; the file may be cut off");
    if (graph->n_outputs == 0)
        error_set(im->ctx, FXQ_ERROR_FORMAT, "the model has no outputs");
    import_metadata(model, im->graph);
    list_initializers(im, graph);
    import_inputs(im, graph, given);
    const onnx_value *const *results = import_graph_nodes(im, graph);
    if (im->odd_pin && status_of(im->ctx) == FXQ_ERROR_INVALID)
        error_prefix(im->ctx, "cannot pin '%s' apart from the sizes that share its names",
                     im->odd_pin);
    fxq_graph_set_origin(im->graph, NULL, NULL);
    for (size_t i = 0; results && i < graph->n_outputs && !failed(im->ctx); i++) {
        const char *name = or_empty(graph->outputs[i]->name);
        fxq_node *value = as_declared(im, only_tensor(im, results[i]), graph->outputs[i]);
        error_prefix(im->ctx, "output '%s'", name);
        fxq_add_output(im->graph, name, value);
        const map_entry *squeezed = map_find(&im->squeezed_outputs, name);
        fxq_graph_set_squeezed_axes(im->graph, (int)i, squeezed ? (unsigned)squeezed->number : 0);
    }
    finish_blocked_layout(im);
    fxq_run_passes(im->graph, "dce", NULL);
    onnx_blocks_finish(im);
    if (!failed(im->ctx))
        onnx_quantized_finish(im);
    im->frame = NULL;
}

fxq_graph *onnx_import(fxq_context *ctx, const char *path, const input_file *file,
                       const fxq_input_shape *shapes, int shape_count) {
    importer im = {ctx, fxq_graph_new(ctx), {.ctx = ctx}, path, file};
    const Onnx__Model *model = im.graph ? outline_read(&im.arena, file) : NULL;
    if (model && model->graph)
        import_model(&im, model, &(pins){shapes, shape_count});
    else
        input_refuse(file, "an ONNX model, a .pt2 archive, a .fxq file or a text graph",
                     file->size > INT32_MAX ? UNKNOWN
                         " (past 2 GB, ONNX weights must be external data)"
                                            : UNKNOWN);
    arena_free(&im.arena);
    if (!failed(ctx))
        return im.graph;
    fxq_graph_free(im.graph);
    return NULL;
}
