/* Names, initializers, nodes and attributes. */
#include "io/onnx/export/exporter.h"

#include <inttypes.h>

/* A taken name's entry counts its suffixes, so that many equal names take linear time. */
char *unique_name(exporter *ex, map *taken, const char *name) {
    const char *candidate = *name ? name : (name = "value");
    while (candidate && map_find(taken, candidate))
        candidate = arena_format(&ex->arena, "%s_%" PRId64, name, ++map_find(taken, name)->number);
    const map_entry *entry = candidate ? map_insert(taken, &ex->arena, candidate) : NULL;
    return entry ? (char *)entry->key : "";
}

value add_initializer(exporter *ex, const char *name, const fxq_tensor *t) {
    Onnx__Tensor *stored = ARENA_NEW(&ex->arena, Onnx__Tensor, 1);
    if (!t->data)
        error_set(ex->ctx, FXQ_ERROR_INVALID, "'%s' is only a summary: the graph has no weights",
                  name);
    if (failed(ex->ctx) || !VEC_PUSH(&ex->arena, &ex->initializers, stored))
        return "";
    onnx__tensor__init(stored);
    stored->name = unique_name(ex, &ex->value_names, name);
    stored->n_dims = (size_t)t->rank;
    stored->dims = arena_copy(&ex->arena, t->shape, sizeof t->shape);
    stored->has_element_type = stored->has_raw = true;
    stored->element_type = onnx_element_types[t->dtype];
    stored->raw = (ProtobufCBinaryData){tensor_bytes(t), t->data};
    return stored->name;
}

static value shared_constant(exporter *ex, const fxq_tensor *t) {
    char key[32 + 4 * FXQ_MAX_RANK * sizeof(int64_t)];
    size_t length = (size_t)snprintf(key, sizeof key, "=%s %d ", dtype_names[t->dtype], t->rank);
    for (size_t i = 0; i < tensor_bytes(t); i++)
        length += (size_t)snprintf(key + length, 3, "%02x", ((const uint8_t *)t->data)[i]);
    map_entry *entry = map_insert(&ex->shared, &ex->arena, key);
    if (entry && !entry->pointer) {
        fxq_tensor copy = *t;
        copy.data = arena_alloc(&ex->arena, tensor_bytes(t) + 1, 1);
        if (copy.data)
            memcpy(copy.data, t->data, tensor_bytes(t));
        entry->pointer = (char *)add_initializer(ex, "constant", &copy);
    }
    return entry ? entry->pointer : "";
}

value scalar_value(exporter *ex, fxq_dtype dtype, double number) {
    union {
        double real;
        float single;
        int64_t integer;
        char bytes[sizeof(double)];
    } storage = {0};
    fxq_tensor scalar = {dtype, .data = &storage};
    element_set_real(&scalar, 0, number);
    return shared_constant(ex, &scalar);
}

value integers_value(exporter *ex, const int64_t *numbers, int count) {
    return shared_constant(ex, &(fxq_tensor){FXQ_S64, 1, {count}, (void *)numbers});
}

value value_of(exporter *ex, const fxq_node *n) {
    return n ? or_empty(ex->values[fxq_node_id(n)].items[0]) : "";
}

fxq_node *arg_of(const fxq_node *n, int index) {
    return n && index < fxq_node_arg_count(n) ? fxq_node_arg(n, index) : NULL;
}

value arg_value(exporter *ex, int index) {
    return value_of(ex, arg_of(ex->node, index));
}

value cast_value(exporter *ex, value x, fxq_dtype dtype) {
    return *x ? spell(ex, VALUES(x), "Cast(a, to=%d)", onnx_element_types[dtype]) : x;
}

/* Grows one of a message's lists by an element, which it returns. */
static void *append(exporter *ex, void *list, size_t *count) {
    void **longer = ARENA_NEW(&ex->arena, void *, *count + 1);
    void **old = NULL;
    memcpy((void *)&old, list, sizeof old);
    if (!longer)
        return NULL;
    if (*count)
        memcpy((void *)longer, (void *)old, *count * sizeof *old);
    memcpy(list, (void *)&longer, sizeof longer);
    return (void *)&longer[(*count)++];
}

static Onnx__Node *last_node(exporter *ex) {
    return failed(ex->ctx) ? NULL : ex->nodes.at[ex->nodes.count - 1];
}

value add_output(exporter *ex) {
    Onnx__Node *node = last_node(ex);
    char **slot = node ? (char **)append(ex, (void *)&node->outputs, &node->n_outputs) : NULL;
    return slot ? *slot = unique_name(ex, &ex->value_names, fxq_node_name(ex->node)) : "";
}

value add_node(exporter *ex, const char *op, const value *inputs, int count) {
    while (count > 0 && !*inputs[count - 1])
        count--;
    Onnx__Node *node = ARENA_NEW(&ex->arena, Onnx__Node, 1);
    if (failed(ex->ctx) || !VEC_PUSH(&ex->arena, &ex->nodes, node))
        return "";
    onnx__node__init(node);
    node->op = (char *)op;
    node->n_inputs = (size_t)count;
    node->inputs = count ? (char **)arena_copy(&ex->arena, (const void *)inputs,
                                               (size_t)count * sizeof *inputs)
                         : NULL;
    const char *origin = fxq_node_origin(ex->node);
    node->name = (char *)(*origin ? origin : fxq_node_name(ex->node));
    return add_output(ex);
}

Onnx__Attribute *add_attribute(exporter *ex, fxq_literal literal) {
    Onnx__Node *node = last_node(ex);
    Onnx__Attribute *a = ARENA_NEW(&ex->arena, Onnx__Attribute, 1);
    Onnx__Attribute **slot =
        node && a ? (Onnx__Attribute **)append(ex, (void *)&node->attributes, &node->n_attributes)
                  : NULL;
    if (!slot)
        return NULL;
    onnx__attribute__init(*slot = a);
    a->name = (char *)literal.name;
    a->has_kind = true;
    if (literal.kind == FXQ_LITERAL_WORD &&
        (strcmp(literal.word, "true") == 0 || strcmp(literal.word, "false") == 0))
        literal = int_literal(literal.name, *literal.word == 't');
    if (literal.kind == FXQ_LITERAL_WORD) {
        a->kind = ONNX__ATTRIBUTE__KIND__WORD;
        a->word = (char *)literal.word;
    } else if (literal.kind == FXQ_LITERAL_FLOAT) {
        a->kind = ONNX__ATTRIBUTE__KIND__REAL;
        a->has_real = true;
        a->real = (float)literal.real;
    } else if (!are_constant(literal.ints, literal.count)) {
        (void)REFUSED(ex, "ONNX needs `%s` to be constant, but it depends on a free size", a->name);
    } else if (literal.kind == FXQ_LITERAL_INT) {
        a->kind = ONNX__ATTRIBUTE__KIND__INTEGER;
        a->has_integer = true;
        a->integer = literal.ints[0];
    } else {
        a->kind = ONNX__ATTRIBUTE__KIND__INTEGERS;
        a->n_integers = (size_t)literal.count;
        a->integers = arena_copy(&ex->arena, literal.ints, sizeof literal.ints);
    }
    return a;
}

fxq_literal literal_of(const fxq_node *n, const char *name) {
    fxq_literal literal = {name};
    fxq_node_find_literal(n, name, &literal);
    return literal;
}

int64_t integer_of(const fxq_node *n, const char *name) {
    return literal_of(n, name).ints[0];
}

bool word_is(const fxq_node *n, const char *name, const char *word) {
    return strcmp(or_empty(literal_of(n, name).word), word) == 0;
}
