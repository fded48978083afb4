/* ONNX's own node tests, from Debian's libonnx-testdata or the folder in FXQ_ONNX_TESTS. Each case
 * must give the recorded result or be refused, and each supported operator must pass some case. */
#include "support/support.h"

#include "io/onnx/ops/tables.h"

#include <fxq/io.h>
#include <glob.h>

static glob_t models;

static void *allocate(void *user, size_t bytes) {
    return arena_alloc(user, bytes, 1);
}

static void release_later(void *user, void *block) {
    (void)user, (void)block;
}

static void *unpack(const ProtobufCMessageDescriptor *kind, const char *path) {
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    return protobuf_c_message_unpack(kind, &(ProtobufCAllocator){allocate, release_later, scratch},
                                     size, (const uint8_t *)bytes);
}

static Onnx__Tensor *stored(const char *model, const char *role, size_t index) {
    int folder_length = (int)(strrchr(model, '/') - model);
    return unpack(&onnx__tensor__descriptor, arena_format(scratch, "%.*s/test_data_set_0/%s_%zu.pb",
                                                          folder_length, model, role, index));
}

static fxq_tensor decoded(const Onnx__Tensor *tensor) {
    importer im = {ctx, keep(fxq_graph_new(ctx)), {.ctx = ctx}, ""};
    fxq_node *n = onnx_constant(&im, "value", tensor);
    arena_free(&im.arena);
    assert_ok();
    return *type_at(n);
}

static bool has_only_tensors(const Onnx__Graph *graph) {
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!graph->inputs[i]->type->tensor)
            return false;
    return true;
}

/* Real models have their shapes, axes and bounds as constants, so all inputs from `kept` on become
 * so. */
static fxq_graph *import_with_constants(const char *path, Onnx__Model *model, size_t kept) {
    Onnx__Graph *graph = model->graph;
    graph->initializers = ARENA_NEW(scratch, Onnx__Tensor *, graph->n_inputs);
    graph->n_initializers = 0;
    for (size_t i = kept; i < graph->n_inputs; i++) {
        Onnx__Tensor *tensor = graph->initializers[graph->n_initializers++] =
            stored(path, "input", i);
        tensor->name = graph->inputs[i]->name;
    }
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(model), 1);
    write_file("case.onnx", bytes, onnx__model__pack(model, bytes));
    return keep(fxq_import(ctx, "case.onnx"));
}

static bool passes(const char *path, Onnx__Model *model, size_t kept) {
    fxq_graph *g = import_with_constants(path, model, kept);
    if (!g) {
        ck_assert_msg(fxq_error_status(ctx) != FXQ_ERROR_FORMAT, "%s: %s", path,
                      fxq_error_message(ctx));
        fxq_error_clear(ctx);
        return false;
    }
    fxq_tensor *inputs = ARENA_NEW(scratch, fxq_tensor, fxq_graph_input_count(g));
    for (size_t i = 0; i < (size_t)fxq_graph_input_count(g); i++)
        inputs[i] = decoded(stored(path, "input", i));
    const fxq_tensor *results[] = {interpret(g, inputs), run_on(g, inputs, "cpu", NULL, 1)};
    for (size_t i = 0; i < model->graph->n_outputs; i++) {
        fxq_tensor expected = decoded(stored(path, "output", i));
        for (size_t k = 0; k < COUNT_OF(results); k++) {
            ck_assert_msg(results[k] && same_type(&expected, &results[k][i]), "%s: %s", path,
                          fxq_error_message(ctx));
            ck_assert_msg(sqnr_db(&expected, &results[k][i]) >
                              (expected.dtype == FXQ_F16 ? 55 : 80),
                          "%s is wrong", path);
        }
    }
    return true;
}

START_TEST(cases_pass_or_are_refused) {
    map proven = {0};
    int passed = 0;
    for (size_t i = 0; i < models.gl_pathc; i++) {
        const char *path = models.gl_pathv[i];
        Onnx__Model *model = unpack(&onnx__model__descriptor, path);
        if (!model || model->graph->n_initializers || !has_only_tensors(model->graph))
            continue;
        /* A case names the opset in which its operator last changed. */
        model->opsets[0]->version = max64(model->opsets[0]->version, 7);
        size_t inputs = model->graph->n_inputs;
        bool as_given = passes(path, model, inputs);
        bool whole = (inputs > 1 && passes(path, model, 1)) || as_given || passes(path, model, 0);
        passed += whole;
        /* Some cases also ask for an output that only training needs. */
        model->graph->n_outputs = 1;
        if (!whole && !passes(path, model, inputs))
            continue;
        for (size_t k = 0; k < model->graph->n_nodes; k++)
            map_insert(&proven, scratch, model->graph->nodes[k]->op);
    }
    printf("%d of %zu cases pass\n", passed, (size_t)models.gl_pathc);
    ck_assert_int_ge(passed, 390);

    /* Gelu is newer than Debian 12's test data, and has a test of its own. */
    const char *page = read_file(source_path("docs/onnx.md"), NULL);
    const onnx_op *const tables[] = {onnx_math_ops, onnx_shape_ops, onnx_layer_ops};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const onnx_op *row = tables[i]; row->name; row++) {
            ck_assert_msg(map_find(&proven, row->name) || strcmp(row->name, "Gelu") == 0,
                          "no case of %s passes", row->name);
            assert_contains(page, row->name);
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/node/*/model.onnx",
             setting("FXQ_ONNX_TESTS", "/usr/share/libonnx-testdata/data"));
    if (glob(pattern, 0, NULL, &models) == 0)
        tcase_add_test(tests, cases_pass_or_are_refused);
}
