/* Runs operators.cases. Each case is a model of one node, whose first input has free sizes and
 * whose others are constants. */
#include "support/support.h"

#include "io/onnx/importer.h"

#include <fxq/io.h>

enum { MOST_ITEMS = 24 };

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

typedef struct example {
    Onnx__Node node;
    Onnx__Graph graph;
    Onnx__Opset opset;
    const fxq_tensor *input, *expected[MOST_ITEMS];
} example;

static void read_heading(example *e, char *line) {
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

static void read_line(example *e, char *line) {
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

static fxq_graph *import_example(example *e, char *source) {
    *e = (example){ONNX__NODE__INIT, ONNX__GRAPH__INIT, ONNX__OPSET__INIT};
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
    graph.n_nodes = graph.n_inputs = model.n_opsets = 1;
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(&model), 1);
    write_file("case.onnx", bytes, onnx__model__pack(&model, bytes));
    return keep(fxq_import(ctx, "case.onnx", NULL));
}

START_TEST(each_case_gives_its_outputs) {
    static const char mark[] = "\n=== ";
    char *next = strstr(read_file(source_path("tests/ops/operators.cases"), NULL), mark);
    ck_assert_ptr_nonnull(next);
    while (next) {
        char *source = next + strlen(mark);
        next = strstr(source, mark);
        if (next)
            *next = 0;
        example e;
        fxq_graph *g = import_example(&e, source);
        const fxq_tensor *y = run_on(g, e.input, "cpu", NULL, 1);
        assert_ok();
        for (size_t i = 0; i < e.node.n_outputs; i++)
            ck_assert_msg(same_type(e.expected[i], &y[i]) &&
                              (dtypes[y[i].dtype].is_float ? sqnr_db(e.expected[i], &y[i]) > 80
                                                           : same_bytes(e.expected[i], &y[i])),
                          "output %zu of %s of opset %d is wrong", i, e.node.op,
                          (int)e.opset.version);
    }
}
END_TEST

#define ROW "\nin f32[1, 2] = [1, 5]\nout f32[] = [0]"
#define CLASSIFIER "LinearClassifier ai.onnx.ml:1 coefficients=[1,2,3,4] "

/* A case, and what its import or its run must say. */
static const char *const refusals[][2] = {
    {CLASSIFIER "classlabels_strings=[cat,dog]" ROW, "[unsupported] fxq has no strings"},
    {CLASSIFIER "classlabels_ints=[0,1,2]" ROW, "for each of 3 outputs"},
    {CLASSIFIER "classlabels_ints=[0,1] intercepts=[1]" ROW, "for each of 2 outputs"},
    {CLASSIFIER "classlabels_ints=[0,1] post_transform=PROBIT" ROW,
     "[unsupported] 'PROBIT' is not supported"},
    {"LinearRegressor ai.onnx.ml:1 coefficients=[1,2] targets=0" ROW, "for each of 0 outputs"},
    {"Scaler ai.onnx.ml:1 offset=[1]" ROW, "expected a list of numbers in `scale`"},
    {"Scaler ai.onnx.ml:1 offset=[1,2] scale=[1,2,3]" ROW, "for 3 features, but the input has 2"},
    {"Scaler ai.onnx.ml:6 offset=[1] scale=[1]" ROW,
     "[unsupported] opset 6 of ai.onnx.ml is newer"},
    {"LabelEncoder ai.onnx.ml:2 keys_floats=[1,2] values_floats=[1]" ROW, "a value for each key"},
    {"OneHotEncoder ai.onnx.ml:1 cats_int64s=[1,2] zeros=0" ROW,
     "none of OneHotEncoder's categories"},
};

START_TEST(a_bad_classical_model_is_refused) {
    example e;
    fxq_graph *g = import_example(&e, arena_string(scratch, refusals[_i][0]));
    if (g)
        fxq_interpret(g, e.input, 1, NULL, NULL);
    assert_error(refusals[_i][1]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_case_gives_its_outputs);
    tcase_add_loop_test(tests, a_bad_classical_model_is_refused, 0, COUNT_OF(refusals));
}
