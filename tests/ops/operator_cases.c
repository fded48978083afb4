#include "ops/operator_cases.h"

#include "io/onnx/importer.h"

#define NEW(type, initial) ((type *)arena_copy(scratch, &(type)initial, sizeof(type)))

/* A value is a number, a word, or a list of either. It goes into every member that it might suit.
 */
static Onnx__Attribute *read_attribute(char *source) {
    Onnx__Attribute *a = NEW(Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
    a->name = strsep(&source, "=");
    a->integers = ARENA_NEW(scratch, int64_t, MOST_ITEMS);
    a->reals = ARENA_NEW(scratch, float, MOST_ITEMS);
    a->words = ARENA_NEW(scratch, char *, MOST_ITEMS);
    for (char *item = strtok(source, "[,]"); item; item = strtok(NULL, "[,]")) {
        a->word = a->words[a->n_words++] = item;
        a->integer = a->integers[a->n_integers++] = strtoll(item, NULL, 10);
        a->real = a->reals[a->n_reals++] = strtof(item, NULL);
    }
    a->has_integer = a->has_real = true;
    return a;
}

static const fxq_tensor *read_tensor(const char *source) {
    fxq_graph *g = parse("%%t = get_attr : %s\noutput(%%t)", source);
    assert_ok();
    return node_named(g, "t")->results;
}

static Onnx__Tensor *initializer(char *name, const fxq_tensor *value) {
    Onnx__Tensor *t = NEW(Onnx__Tensor, ONNX__TENSOR__INIT);
    t->name = name;
    t->has_element_type = t->has_raw = true;
    t->element_type = onnx_element_types[value->dtype];
    t->n_dims = (size_t)value->rank;
    t->dims = (int64_t *)value->shape;
    t->raw = (ProtobufCBinaryData){tensor_bytes(value), value->data};
    return t;
}

/* With free sizes, if it has a type. */
static Onnx__Value *declared(char *name, const fxq_tensor *type) {
    Onnx__Value *value = NEW(Onnx__Value, ONNX__VALUE__INIT);
    value->name = name;
    if (!type)
        return value;
    value->type = NEW(Onnx__Type, ONNX__TYPE__INIT);
    Onnx__TensorType *tensor = value->type->tensor = NEW(Onnx__TensorType, ONNX__TENSOR_TYPE__INIT);
    tensor->has_element_type = true;
    tensor->element_type = onnx_element_types[type->dtype];
    Onnx__Shape *shape = tensor->shape = NEW(Onnx__Shape, ONNX__SHAPE__INIT);
    shape->dims = ARENA_NEW(scratch, Onnx__Dimension *, type->rank);
    while (shape->n_dims < (size_t)type->rank)
        shape->dims[shape->n_dims++] = NEW(Onnx__Dimension, ONNX__DIMENSION__INIT);
    return value;
}

static void read_heading(operator_case *e, char *line) {
    e->node.op = strsep(&line, " ");
    char *opset = strsep(&line, " ");
    if (opset && strchr(opset, ':'))
        e->node.domain = e->opset.domain = strsep(&opset, ":");
    e->opset.has_version = true;
    e->opset.version = opset ? strtoll(opset, NULL, 10) : 0;
    e->node.attributes = ARENA_NEW(scratch, Onnx__Attribute *, MOST_ITEMS);
    while (line)
        e->node.attributes[e->node.n_attributes++] = read_attribute(strsep(&line, " "));
}

static void read_line(operator_case *e, char *line) {
    const char *role = strsep(&line, " ");
    char *name = arena_format(scratch, "v%zu", e->node.n_inputs + e->node.n_outputs);
    if (strcmp(role, "out") == 0) {
        e->expected[e->node.n_outputs] = read_tensor(line);
        e->node.outputs[e->node.n_outputs++] = name;
        e->graph.outputs[e->graph.n_outputs++] = declared(name, NULL);
    } else if (strcmp(role, "in") == 0) {
        bool absent = strcmp(line, "none") == 0;
        e->node.inputs[e->node.n_inputs++] = absent ? "" : name;
        if (!e->input)
            e->input = read_tensor(line);
        else if (!absent)
            e->graph.initializers[e->graph.n_initializers++] = initializer(name, read_tensor(line));
    }
}

void save_operator_case(operator_case *e, const char *written, const char *path) {
    char *source = arena_string(scratch, written);
    *e = (operator_case){ONNX__NODE__INIT, ONNX__GRAPH__INIT, ONNX__OPSET__INIT};
    e->node.inputs = ARENA_NEW(scratch, char *, MOST_ITEMS);
    e->node.outputs = ARENA_NEW(scratch, char *, MOST_ITEMS);
    e->graph.outputs = ARENA_NEW(scratch, Onnx__Value *, MOST_ITEMS);
    e->graph.initializers = ARENA_NEW(scratch, Onnx__Tensor *, MOST_ITEMS);
    read_heading(e, strsep(&source, "\n"));
    while (source)
        read_line(e, strsep(&source, "\n"));
    Onnx__Graph graph = e->graph;
    Onnx__Model model = ONNX__MODEL__INIT;
    graph.nodes = (Onnx__Node *[]){&e->node};
    graph.inputs = (Onnx__Value *[]){declared("v0", e->input)};
    model.graph = &graph;
    model.opsets = (Onnx__Opset *[]){&e->opset};
    graph.n_inputs = e->input != NULL;
    graph.n_nodes = model.n_opsets = 1;
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(&model), 1);
    write_file(path, bytes, onnx__model__pack(&model, bytes));
}

const char **operator_cases(void) {
    static const char mark[] = "\n=== ";
    VEC(const char *) all = {0};
    char *next = strstr(read_file(source_path("tests/ops/operators.cases"), NULL), mark);
    ck_assert_ptr_nonnull(next);
    while (next) {
        *next = 0;
        ck_assert(VEC_PUSH(scratch, &all, next + strlen(mark)));
        next = strstr(next + 1, mark);
    }
    ck_assert(VEC_PUSH(scratch, &all, NULL));
    return all.at;
}
