/* Reading the inputs and attributes of the node that is being imported. */
#include "io/onnx/structure.h"

/* A weight is made where it is first used, and belongs to that node's module. */
static const onnx_value *make_weight(importer *im, frame *f, const Onnx__Tensor *weight) {
    fxq_graph_set_origin(im->graph, NULL, im->scope);
    const onnx_value *value = tensor_value(im, onnx_constant(im, or_empty(weight->name), weight));
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
    name_value(im, f, or_empty(weight->name), value);
    return value;
}

const onnx_value *find_value(importer *im, const char *name) {
    for (frame *f = im->frame; f && !failed(im->ctx); f = f->outer) {
        const onnx_value *value = map_pointer(&f->values, name);
        const Onnx__Tensor *weight = value ? NULL : map_pointer(&f->initializers, name);
        if (value && value->deferred)
            name_value(im, f, name, value = deferred_value(im, value->deferred));
        if (value || weight)
            return value ? value : make_weight(im, f, weight);
    }
    error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
              "'%s' is neither an input, a weight, nor a supported output of an earlier node",
              name);
    return NULL;
}

void name_value(importer *im, frame *f, const char *name, const onnx_value *value) {
    map_entry *entry = *name ? map_insert(&f->values, &im->arena, name) : NULL;
    if (entry)
        entry->pointer = (void *)value;
}

static const onnx_value *value_of(importer *im, fxq_node *tensor, fxq_dtype half) {
    onnx_value *value = tensor ? ARENA_NEW(&im->arena, onnx_value, 1) : NULL;
    fxq_dtype dtype = type_at(tensor)->dtype;
    if (value) {
        value->tensor = emit_cast(im, tensor, computed_as(dtype));
        value->half = computed_as(dtype) != dtype ? dtype : half;
    }
    return value;
}

const onnx_value *tensor_value(importer *im, fxq_node *tensor) {
    return value_of(im, tensor, FXQ_F32);
}

fxq_node *only_tensor(importer *im, const onnx_value *value) {
    if (!value || !value->tensor)
        return UNSUPPORTED(im, "expected a tensor, not a sequence");
    bool narrows = im->narrows_f64 && type_at(value->tensor)->dtype == FXQ_F64;
    return narrows ? emit_cast(im, value->tensor, FXQ_F32) : value->tensor;
}

fxq_node *value_named(importer *im, const char *name) {
    return only_tensor(im, find_value(im, name));
}

void define_value(importer *im, size_t index, const onnx_value *value) {
    if (index < im->node->n_outputs && value)
        name_value(im, im->frame, im->node->outputs[index], value);
}

void define_output(importer *im, size_t index, fxq_node *value) {
    define_value(im, index, value_of(im, value, im->half));
}

const onnx_value *optional_value(importer *im, int index) {
    bool given = (size_t)index < im->node->n_inputs && *im->node->inputs[index];
    return given ? find_value(im, im->node->inputs[index]) : NULL;
}

const onnx_value *input_value(importer *im, int index) {
    const onnx_value *value = optional_value(im, index);
    return value ? value : INVALID(im, "input %d is missing", index);
}

fxq_node *optional_input(importer *im, int index) {
    const onnx_value *value = optional_value(im, index);
    return value ? only_tensor(im, value) : NULL;
}

fxq_node *input(importer *im, int index) {
    return only_tensor(im, input_value(im, index));
}

fxq_dtype declared_dtype(importer *im, int index) {
    const onnx_value *value = input_value(im, index);
    fxq_dtype dtype = type_at(only_tensor(im, value))->dtype;
    return value && dtype == FXQ_F32 ? value->half : dtype;
}

fxq_dtype half_of_inputs(importer *im) {
    for (int i = 0; i < (int)im->node->n_inputs; i++) {
        const onnx_value *value = optional_value(im, i);
        if (value && dtypes[type_at(value->tensor)->dtype].is_float)
            return value->half;
    }
    return FXQ_F32;
}

const Onnx__Attribute *attribute(importer *im, const char *name) {
    for (size_t i = 0; i < im->node->n_attributes; i++) {
        if (strcmp(or_empty(im->node->attributes[i]->name), name) == 0) {
            im->attribute_was_read[i] = true;
            return im->node->attributes[i];
        }
    }
    return NULL;
}

int64_t int_attribute(importer *im, const char *name, int64_t fallback) {
    const Onnx__Attribute *a = attribute(im, name);
    return a ? a->integer : fallback;
}

float float_attribute(importer *im, const char *name, float fallback) {
    const Onnx__Attribute *a = attribute(im, name);
    return a ? a->real : fallback;
}

const char *word_attribute(importer *im, const char *name, const char *fallback) {
    const Onnx__Attribute *a = attribute(im, name);
    return a && *or_empty(a->word) ? a->word : fallback;
}

sizes list_argument(importer *im, const char *name, int index) {
    const Onnx__Attribute *a = attribute(im, name);
    return a ? copy_sizes(im, &(fxq_tensor){FXQ_S64, 1, {(int64_t)a->n_integers}, a->integers})
             : known_sizes(im, optional_input(im, index));
}

fxq_tensor long_list_argument(importer *im, const char *name, int index, sizes *room) {
    const Onnx__Attribute *a = attribute(im, name);
    const fxq_node *value = optional_input(im, index);
    if (a)
        return (fxq_tensor){FXQ_S64, 1, {(int64_t)a->n_integers}, a->integers};
    if (type_at(value)->data)
        return *type_at(value);
    *room = known_sizes(im, value);
    return (fxq_tensor){FXQ_S64, 1, {room->count}, room->at};
}

bool scalar_argument(importer *im, const char *name, int index, double *value) {
    const Onnx__Attribute *a = attribute(im, name);
    const fxq_tensor *given = type_at(optional_input(im, index));
    bool known = a || (given->data && tensor_count(given) == 1);
    if (known)
        *value = a ? a->real : element_real(given, 0);
    return known;
}
