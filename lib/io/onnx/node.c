/* Reading the inputs and attributes of the node that is being imported. */
#include "io/onnx/importer.h"

fxq_node *value_named(importer *im, const char *name) {
    fxq_node *value = map_pointer(&im->values, name);
    if (value || failed(im->ctx))
        return value;
    const Onnx__Tensor *initializer = map_pointer(&im->initializers, name);
    if (!initializer)
        return INVALID(
            im, "'%s' is neither an input, a weight, nor a supported output of an earlier node",
            name);
    /* A weight is made where it is first used, and belongs to that node's module. */
    fxq_graph_set_origin(im->graph, NULL, im->scope);
    value = onnx_constant(im, name, initializer);
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
    map_entry *entry = map_insert(&im->values, &im->arena, name);
    if (entry)
        entry->pointer = value;
    return value;
}

void define_output(importer *im, size_t index, fxq_node *value) {
    map_entry *entry = index < im->node->n_outputs
                           ? map_insert(&im->values, &im->arena, im->node->outputs[index])
                           : NULL;
    if (entry)
        entry->pointer = value;
}

fxq_node *optional_input(importer *im, int index) {
    bool given = (size_t)index < im->node->n_inputs && *im->node->inputs[index];
    return given ? value_named(im, im->node->inputs[index]) : NULL;
}

fxq_node *input(importer *im, int index) {
    fxq_node *value = optional_input(im, index);
    return value ? value : INVALID(im, "input %d is missing", index);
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

static sizes copy_sizes(importer *im, const fxq_tensor *list) {
    sizes result = {0};
    if (tensor_count(list) > (int64_t)COUNT_OF(result.at))
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "a list has more than %zu sizes",
                  COUNT_OF(result.at));
    for (; !failed(im->ctx) && result.count < tensor_count(list); result.count++) {
        int64_t value = element_integer(list, result.count);
        /* Below this lie the numbers that stand for symbols. To ONNX they all mean "the start". */
        result.at[result.count] = max64(value, INT64_MIN / 2);
    }
    return result;
}

sizes known_sizes(importer *im, const fxq_node *value) {
    sizes result = {0};
    fxq_literal literal;
    if (!value || type_at(value)->data)
        return value ? copy_sizes(im, type_at(value)) : result;
    if (fxq_node_get_kind(value) != FXQ_CALL_FUNCTION ||
        strcmp(fxq_node_target(value), "dims") != 0)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "expected sizes made of constants, shapes and integer arithmetic, but they come "
                  "from '%s'",
                  *fxq_node_origin(value) ? fxq_node_origin(value) : fxq_node_target(value));
    else if (fxq_node_literal(value, 0, &literal))
        for (; result.count < literal.count; result.count++)
            result.at[result.count] = literal.ints[result.count];
    return result;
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
