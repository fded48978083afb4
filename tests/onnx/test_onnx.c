/* What ONNX's node tests leave out: damage, external data, free sizes and the wording of refusals.
 */
#include "support/support.h"

#include "onnx.pb-c.h"

#include <fxq/io.h>
#include <sys/stat.h>

typedef struct builder {
    Onnx__Graph graph;
    Onnx__Node *nodes[8];
    Onnx__Tensor *initializers[8];
} builder;

#define NEW(type, initial) ((type *)arena_copy(scratch, &(type)initial, sizeof(type)))

static char **split(const char *words, size_t *count) {
    char **list = ARENA_NEW(scratch, char *, 8);
    for (char *word = strtok(arena_string(scratch, words), " "); word; word = strtok(NULL, " "))
        list[(*count)++] = word;
    return list;
}

static Onnx__Node *add_node(builder *b, char *op, const char *inputs, const char *outputs) {
    Onnx__Node *n = b->nodes[b->graph.n_nodes++] = NEW(Onnx__Node, ONNX__NODE__INIT);
    n->op = op;
    n->name = arena_format(scratch, "/encoder/layers/layers.0/%s", op);
    n->inputs = split(inputs, &n->n_inputs);
    n->outputs = split(outputs, &n->n_outputs);
    n->attributes = ARENA_NEW(scratch, Onnx__Attribute *, 1);
    return n;
}

static void add_word(Onnx__Node *n, char *name, char *word) {
    Onnx__Attribute *a = n->attributes[n->n_attributes++] =
        NEW(Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
    a->name = name;
    a->word = word;
}

static Onnx__Tensor *add_integer(builder *b, char *name, int64_t value) {
    Onnx__Tensor *t = b->initializers[b->graph.n_initializers++] =
        NEW(Onnx__Tensor, ONNX__TENSOR__INIT);
    t->name = name;
    t->has_element_type = true;
    t->element_type = 7;
    t->n_dims = t->n_int64s = 1;
    t->dims = arena_copy(scratch, &(int64_t){1}, sizeof value);
    t->int64s = arena_copy(scratch, &value, sizeof value);
    return t;
}

static builder *new_builder(void) {
    builder *b = ARENA_NEW(scratch, builder, 1);
    b->graph = (Onnx__Graph)ONNX__GRAPH__INIT;
    b->graph.nodes = b->nodes;
    b->graph.initializers = b->initializers;
    return b;
}

/* The model takes x, f32[n], and gives y. */
static fxq_graph *import(builder *b, const char *path) {
    Onnx__Dimension size = ONNX__DIMENSION__INIT;
    Onnx__Shape shape = ONNX__SHAPE__INIT;
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    Onnx__Type type = ONNX__TYPE__INIT;
    Onnx__Value ends[] = {ONNX__VALUE__INIT, ONNX__VALUE__INIT};
    Onnx__Opset opset = ONNX__OPSET__INIT;
    Onnx__Model model = ONNX__MODEL__INIT;
    size.symbol = "n";
    shape.dims = (Onnx__Dimension *[]){&size};
    tensor.has_element_type = opset.has_version = true;
    tensor.element_type = 1;
    tensor.shape = &shape;
    type.tensor = &tensor;
    ends[0].name = "x";
    ends[0].type = &type;
    ends[1].name = "y";
    opset.version = 20;
    b->graph.inputs = (Onnx__Value *[]){&ends[0]};
    b->graph.outputs = (Onnx__Value *[]){&ends[1]};
    model.graph = &b->graph;
    model.opsets = (Onnx__Opset *[]){&opset};
    shape.n_dims = b->graph.n_inputs = b->graph.n_outputs = model.n_opsets = 1;
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(&model), 1);
    write_file(path, bytes, onnx__model__pack(&model, bytes));
    return keep(fxq_import(ctx, path));
}

START_TEST(gelu_keeps_its_form_origin_and_scope) {
    builder *b = new_builder();
    add_node(b, "Gelu", "x", "h");
    add_word(add_node(b, "Gelu", "h", "y"), "approximate", "tanh");
    const char *printed = text_of(import(b, "m.onnx"), 0);
    assert_contains(
        printed,
        "gelu(%x) : f32[n] from \"/encoder/layers/layers.0/Gelu\" in \"encoder.layers.0\"");
    assert_contains(printed, "gelu_tanh(%gelu)");
}
END_TEST

/* Python's rule for a slice's bounds, which is ONNX's but for a backward start before the front. */
static int64_t resolve(int64_t position, int64_t length, int64_t low, int64_t high) {
    return min64(max64(position < 0 ? position + length : position, low), high);
}

START_TEST(a_slice_of_a_free_size_is_right_at_every_size) {
    static const int64_t bounds[] = {INT64_MIN, -9, -2, 0, 1, 3, 9, INT64_MAX};
    float counting[] = {0, 1, 2, 3, 4, 5};
    for (int i = 0; i < 8 * 8 * 2; i++) {
        int64_t step = i % 2 ? 2 : -1;
        builder *b = new_builder();
        add_integer(b, "start", bounds[i / 16]);
        add_integer(b, "end", bounds[i / 2 % 8]);
        add_integer(b, "axis", 0);
        add_integer(b, "step", step);
        add_node(b, "Slice", "x start end axis step", "y");
        fxq_session *s = open_session(import(b, "m.onnx"), NULL, NULL, 1);
        for (int64_t n = 1; n <= 6; n++) {
            const fxq_tensor *y = fxq_run(s, &(fxq_tensor){FXQ_F32, 1, {n}, counting}, 1);
            assert_ok();
            int64_t last = step > 0 ? n : n - 1;
            int64_t end = resolve(bounds[i / 2 % 8], n, step > 0 ? 0 : -1, last);
            int64_t count = 0;
            for (int64_t at = resolve(bounds[i / 16], n, 0, last); step > 0 ? at < end : at > end;
                 at += step)
                ck_assert(count < y->shape[0] && element_real(y, count++) == (double)at);
            ck_assert_int_eq(y->shape[0], count);
        }
    }
}
END_TEST

START_TEST(repeated_cropping_keeps_a_free_size_short) {
    builder *b = new_builder();
    add_integer(b, "one", 1);
    add_integer(b, "last", -1);
    for (int i = 0; i < 8; i++)
        add_node(b, "Slice", arena_format(scratch, "%c one last", i ? 'a' + i : 'x'),
                 arena_format(scratch, "%c", i < 7 ? 'b' + i : 'y'));
    fxq_graph *g = import(b, "m.onnx");
    ck_assert_uint_lt(strlen(text_of(g, 0)), 4000);
    ck_assert_int_eq(
        run_on(g, &(fxq_tensor){FXQ_F32, 1, {20}, (float[20]){0}}, NULL, NULL, 1)->shape[0], 4);
}
END_TEST

START_TEST(shape_chains_fold_at_import) {
    builder *b = new_builder();
    add_integer(b, "one", 1);
    add_integer(b, "rest", -1);
    add_node(b, "Shape", "x", "shape");
    add_node(b, "Concat", "one shape rest", "to");
    add_node(b, "Reshape", "x to", "y");
    fxq_graph *g = import(b, "m.onnx");
    assert_contains(text_of(g, 0), "f32[n]\n%reshape = reshape(%x, shape=[1, n, 1])");
}
END_TEST

START_TEST(refusals_name_the_file_the_node_and_the_cause) {
    builder *b = new_builder();
    add_node(b, "Frob", "x", "a");
    add_node(b, "Frob", "a", "b");
    add_node(b, "Relu", "b", "y")->domain = "com.example";
    import(b, "m.onnx");
    assert_error("m.onnx: unsupported operators: Frob (node \"/encoder/layers/layers.0/Frob\"), "
                 "com.example.Relu (node");
    b = new_builder();
    add_word(add_node(b, "Relu", "x", "y"), "leak", "much");
    import(b, "m.onnx");
    assert_error("layers.0/Relu\" (Relu): the attribute 'leak' is not supported");
    b = new_builder();
    add_node(b, "Reshape", "x x", "y");
    import(b, "m.onnx");
    assert_error("but 'x' gives floats");
    b = new_builder();
    add_node(b, "Add", "x ghost", "y");
    import(b, "m.onnx");
    assert_error("'ghost' is neither an input");
    fxq_import(ctx, "absent.onnx");
    assert_error("absent.onnx: cannot open: No such file");
}
END_TEST

START_TEST(external_data_is_read_from_the_models_folder_only) {
    ck_assert(mkdir("folder", 0700) == 0);
    write_file("folder/weights", (int64_t[]){1, 42}, 16);
    write_file("weights", (int64_t[]){1, 42}, 16);
    builder *b = new_builder();
    Onnx__Tensor *t = add_integer(b, "y", 0);
    Onnx__Entry entries[] = {ONNX__ENTRY__INIT, ONNX__ENTRY__INIT};
    t->has_location = t->location = 1;
    t->n_external = 2;
    t->external = (Onnx__Entry *[]){&entries[0], &entries[1]};
    entries[0].key = "location";
    entries[0].value = "weights";
    entries[1].key = "offset";
    entries[1].value = "8";
    assert_contains(text_of(import(b, "folder/m.onnx"), 0), "s64[1] = [42]");
    entries[1].value = "9";
    import(b, "folder/m.onnx");
    assert_error("tensor 'y': external data 'weights': the file is cut off");
    entries[0].value = "../weights";
    import(b, "folder/m.onnx");
    assert_error("inside the model's folder");
}
END_TEST

START_TEST(a_cut_file_is_refused_and_a_damaged_one_does_no_harm) {
    size_t size = 0;
    char *bytes = read_file(source_path("tests/data/traps/dynamic_shapes/model.onnx"), &size);
    for (size_t length = 1; length < size; length += length + 20 < size ? 13 : 1) {
        write_file("cut.onnx", bytes, length);
        ck_assert_ptr_null(fxq_import(ctx, "cut.onnx"));
        assert_error("cut off");
    }
    for (int round = 0; round < 600; round++) {
        char *copy = arena_copy(scratch, bytes, size);
        copy[random_int(0, 900)] = (char)random_int(0, 127);
        write_file("damaged.onnx", copy, size);
        fxq_graph *g = fxq_import(ctx, "damaged.onnx");
        if (g)
            ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
        else
            assert_error("damaged.onnx: ");
        fxq_graph_free(g);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, gelu_keeps_its_form_origin_and_scope);
    tcase_add_test(tests, a_slice_of_a_free_size_is_right_at_every_size);
    tcase_add_test(tests, repeated_cropping_keeps_a_free_size_short);
    tcase_add_test(tests, shape_chains_fold_at_import);
    tcase_add_test(tests, refusals_name_the_file_the_node_and_the_cause);
    tcase_add_test(tests, external_data_is_read_from_the_models_folder_only);
    tcase_add_test(tests, a_cut_file_is_refused_and_a_damaged_one_does_no_harm);
}
