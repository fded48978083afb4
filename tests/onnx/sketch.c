#include "onnx/sketch.h"

#include "io/onnx/importer.h"

#include <fxq/io.h>

enum { MOST = 64 };

#define NEW(type, initial) ((type *)arena_copy(scratch, &(type)initial, sizeof(type)))
#define LIST(type) ARENA_NEW(scratch, type, MOST)

static char peek(const char **at) {
    *at += strspn(*at, " ,\n");
    return **at;
}

static bool accept(const char **at, const char *token) {
    bool found = peek(at) && strncmp(*at, token, strlen(token)) == 0;
    *at += found ? strlen(token) : 0;
    return found;
}

static void expect(const char **at, const char *token) {
    ck_assert_msg(accept(at, token), "expected %s at: %s", token, *at);
}

static char *word(const char **at) {
    peek(at);
    size_t length = strcspn(*at, " ,\n()[]{}<>=:");
    ck_assert_msg(length, "expected a word at: %s", *at);
    char *found = arena_substring(scratch, *at, length);
    *at += length;
    return strcmp(found, "_") == 0 ? "" : found;
}

static char **words(const char **at, const char *closer, size_t *count) {
    char **list = LIST(char *);
    while (!accept(at, closer))
        list[(*count)++] = word(at);
    return list;
}

static fxq_dtype read_dtype(const char **at) {
    const char *name = word(at);
    int dtype = 0;
    while (dtype < FXQ_BOOL && strcmp(dtype_names[dtype], name) != 0)
        dtype++;
    return (fxq_dtype)dtype;
}

fxq_tensor sketch_tensor(const char **at) {
    fxq_tensor t = {read_dtype(at)};
    for (expect(at, "["); !accept(at, "]");)
        t.shape[t.rank++] = strtoll(word(at), NULL, 10);
    t.data = arena_alloc(scratch, 1, tensor_bytes(&t) + 1);
    expect(at, "{");
    for (int64_t i = 0; i < tensor_count(&t); i++)
        element_set_real(&t, i, strtod(word(at), NULL));
    expect(at, "}");
    peek(at);
    return t;
}

static Onnx__Tensor *read_tensor(const char **at, char *name) {
    fxq_tensor given = sketch_tensor(at);
    Onnx__Tensor *t = NEW(Onnx__Tensor, ONNX__TENSOR__INIT);
    t->name = name;
    t->has_element_type = t->has_raw = true;
    t->element_type = onnx_element_types[given.dtype];
    t->n_dims = (size_t)given.rank;
    t->dims = arena_copy(scratch, given.shape, sizeof given.shape);
    t->raw = (ProtobufCBinaryData){tensor_bytes(&given), given.data};
    return t;
}

static Onnx__Value *read_value(const char **at) {
    Onnx__Value *v = NEW(Onnx__Value, ONNX__VALUE__INIT);
    v->name = word(at);
    if (!accept(at, ":"))
        return v;
    v->type = NEW(Onnx__Type, ONNX__TYPE__INIT);
    Onnx__TensorType *t = v->type->tensor = NEW(Onnx__TensorType, ONNX__TENSOR_TYPE__INIT);
    t->has_element_type = true;
    t->element_type = onnx_element_types[read_dtype(at)];
    if (!accept(at, "["))
        return v;
    t->shape = NEW(Onnx__Shape, ONNX__SHAPE__INIT);
    for (t->shape->dims = LIST(Onnx__Dimension *); !accept(at, "]");) {
        Onnx__Dimension *dim = NEW(Onnx__Dimension, ONNX__DIMENSION__INIT);
        char *size = word(at);
        dim->has_size = is_digit(*size);
        dim->size = strtoll(size, NULL, 10);
        dim->symbol = dim->has_size ? NULL : size;
        t->shape->dims[t->shape->n_dims++] = dim;
    }
    return v;
}

static Onnx__Value **read_values(const char **at, size_t *count) {
    Onnx__Value **list = LIST(Onnx__Value *);
    for (expect(at, "("); !accept(at, ")");)
        list[(*count)++] = read_value(at);
    return list;
}

static Onnx__Graph *read_graph(const char **at);

static Onnx__Attribute *read_attribute(const char **at) {
    Onnx__Attribute *a = NEW(Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
    a->name = word(at);
    expect(at, "=");
    if (accept(at, "@")) {
        a->reference = word(at);
    } else if (peek(at) == '(') {
        a->graph = read_graph(at);
    } else if (accept(at, "[")) {
        for (a->integers = LIST(int64_t); !accept(at, "]");)
            a->integers[a->n_integers++] = strtoll(word(at), NULL, 10);
    } else if (is_digit(**at) || **at == '-') {
        a->has_integer = a->has_real = true;
        a->real = strtof(word(at), NULL);
        a->integer = (int64_t)a->real;
    } else {
        a->tensor = read_tensor(at, NULL);
    }
    return a;
}

static Onnx__Attribute **read_attributes(const char **at, size_t *count) {
    Onnx__Attribute **list = LIST(Onnx__Attribute *);
    for (bool more = accept(at, "<"); more && !accept(at, ">");)
        list[(*count)++] = read_attribute(at);
    return list;
}

/* What comes before the last dot is a domain. */
static char *split_domain(char *name, char **domain) {
    char *dot = strrchr(name, '.');
    *domain = dot ? arena_substring(scratch, name, (size_t)(dot - name)) : NULL;
    return dot ? dot + 1 : name;
}

static Onnx__Node *read_node(const char **at) {
    Onnx__Node *n = NEW(Onnx__Node, ONNX__NODE__INIT);
    n->outputs = words(at, "=", &n->n_outputs);
    n->op = split_domain(word(at), &n->domain);
    n->attributes = read_attributes(at, &n->n_attributes);
    expect(at, "(");
    n->inputs = words(at, ")", &n->n_inputs);
    return n;
}

static Onnx__Graph *read_graph(const char **at) {
    Onnx__Graph *g = NEW(Onnx__Graph, ONNX__GRAPH__INIT);
    g->inputs = read_values(at, &g->n_inputs);
    expect(at, "->");
    g->outputs = read_values(at, &g->n_outputs);
    g->nodes = LIST(Onnx__Node *);
    g->initializers = LIST(Onnx__Tensor *);
    for (expect(at, "{"); !accept(at, "}");) {
        if (accept(at, "weight "))
            g->initializers[g->n_initializers++] = read_tensor(at, word(at));
        else
            g->nodes[g->n_nodes++] = read_node(at);
    }
    return g;
}

static char **names_of(Onnx__Value *const *values, size_t count) {
    char **names = LIST(char *);
    for (size_t i = 0; i < count; i++)
        names[i] = values[i]->name;
    return names;
}

static Onnx__Function *read_function(const char **at) {
    Onnx__Function *f = NEW(Onnx__Function, ONNX__FUNCTION__INIT);
    f->name = split_domain(word(at), &f->domain);
    f->defaults = read_attributes(at, &f->n_defaults);
    const Onnx__Graph *body = read_graph(at);
    f->inputs = names_of(body->inputs, f->n_inputs = body->n_inputs);
    f->outputs = names_of(body->outputs, f->n_outputs = body->n_outputs);
    f->nodes = body->nodes;
    f->n_nodes = body->n_nodes;
    return f;
}

Onnx__Model *sketch_model(const char *source) {
    Onnx__Model *model = NEW(Onnx__Model, ONNX__MODEL__INIT);
    model->opsets = LIST(Onnx__Opset *);
    Onnx__Opset *opset = model->opsets[model->n_opsets++] = NEW(Onnx__Opset, ONNX__OPSET__INIT);
    opset->has_version = true;
    opset->version = 20;
    for (model->functions = LIST(Onnx__Function *); accept(&source, "function ");)
        model->functions[model->n_functions++] = read_function(&source);
    model->graph = read_graph(&source);
    return model;
}

void save_model(const Onnx__Model *model, const char *path) {
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(model), 1);
    write_file(path, bytes, onnx__model__pack(model, bytes));
}

fxq_graph *import_sketch(const char *source) {
    save_model(sketch_model(source), "m.onnx");
    return keep(fxq_import(ctx, "m.onnx", NULL));
}
