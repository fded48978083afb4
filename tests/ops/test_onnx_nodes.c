/* ONNX's own node tests, from Debian's libonnx-testdata or the folder in FXQ_ONNX_TESTS. A case
 * runs as it is, and again with all inputs but the first as constants, which is how real models
 * have their shapes, axes and weights. Both must give the recorded result, unless refusals.txt
 * lists it. */
#include "support/support.h"

#include "io/onnx/ops/tables.h"

#include <fnmatch.h>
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

static Onnx__Tensor *stored(const char *folder, const char *role, size_t index) {
    return unpack(&onnx__tensor__descriptor,
                  arena_format(scratch, "%s/test_data_set_0/%s_%zu.pb", folder, role, index));
}

static fxq_tensor decoded(const Onnx__Tensor *tensor) {
    importer im = {
        .ctx = ctx, .graph = keep(fxq_graph_new(ctx)), .arena = {.ctx = ctx}, .path = ""};
    fxq_node *n = onnx_constant(&im, "value", tensor);
    arena_free(&im.arena);
    assert_ok();
    return *type_at(n);
}

static bool has_only_tensors(Onnx__Value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!values[i]->type->tensor)
            return false;
    return true;
}

/* The inputs from `kept` on become constants. */
static fxq_graph *import_with_constants(const char *folder, Onnx__Model model, size_t kept) {
    Onnx__Graph graph = *model.graph;
    model.graph = &graph;
    graph.initializers = ARENA_NEW(scratch, Onnx__Tensor *, graph.n_inputs);
    for (size_t i = kept; i < graph.n_inputs; i++) {
        Onnx__Tensor *tensor = graph.initializers[graph.n_initializers++] =
            stored(folder, "input", i);
        tensor->name = graph.inputs[i]->name;
    }
    uint8_t *bytes = arena_alloc(scratch, onnx__model__get_packed_size(&model), 1);
    write_file("case.onnx", bytes, onnx__model__pack(&model, bytes));
    return keep(fxq_import(ctx, "case.onnx", NULL));
}

/* ONNX's tolerance, or one float32 rounding of the largest value where that is more. */
static bool is_close(const fxq_tensor *expected, const fxq_tensor *actual) {
    if (!same_type(expected, actual) || !dtypes[expected->dtype].is_float)
        return same_type(expected, actual) && same_bytes(expected, actual);
    double noise = 1e-7;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        if (isfinite(element_real(expected, i)) &&
            fabs(element_real(expected, i)) * 0x1p-23 > noise)
            noise = fabs(element_real(expected, i)) * 0x1p-23;
    for (int64_t i = 0; i < tensor_count(expected); i++) {
        double want = element_real(expected, i);
        double got = element_real(actual, i);
        bool near = isfinite(want) && fabs(got - want) <= noise + 1e-3 * fabs(want);
        if (!near && got != want && !(isnan(got) && isnan(want)))
            return false;
    }
    return true;
}

/* "refused" as unsupported, or "fails" with any other error. */
static const char *refusal(void) {
    return fxq_error_status(ctx) == FXQ_ERROR_UNSUPPORTED ? "refused" : "fails";
}

static const char *verdict(const char *folder, const Onnx__Model *model, size_t kept) {
    fxq_graph *g = import_with_constants(folder, *model, kept);
    if (!g)
        return refusal();
    fxq_tensor *inputs = ARENA_NEW(scratch, fxq_tensor, fxq_graph_input_count(g));
    for (size_t i = 0; i < (size_t)fxq_graph_input_count(g); i++)
        inputs[i] = decoded(stored(folder, "input", i));
    const fxq_tensor *results[] = {interpret(g, inputs), NULL};
    if (!results[0])
        return refusal();
    results[1] = run_on(g, inputs, "cpu", NULL, 1);
    for (size_t i = 0; !failed(ctx) && i < model->graph->n_outputs; i++) {
        fxq_tensor expected = decoded(stored(folder, "output", i));
        if (!is_close(&expected, &results[0][i]) || !is_close(&expected, &results[1][i]))
            return "differs";
    }
    return failed(ctx) ? refusal() : "passes";
}

/* Each line of the list is a verdict, a pattern for names, and for a refusal a part of its message.
 * The first that matches counts. */
static const char *expected_verdict(const char *list, const char *name, const char **cause) {
    for (const char *line = list; *line; line += strcspn(line, "\n") + 1) {
        char word[16];
        char pattern[128];
        int length = 0;
        if (*line == '#' || *line == '\n' ||
            sscanf(line, "%15s %127s%n", word, pattern, &length) != 2 ||
            fnmatch(pattern, name, 0) != 0)
            continue;
        const char *rest = line + length + strspn(line + length, " ");
        *cause = arena_substring(scratch, rest, strcspn(rest, "\n"));
        return arena_string(scratch, word);
    }
    return "passes";
}

static void assert_every_operator_is_tried(const map *proven) {
    const char *own = read_file(source_path("tests/ops/operators.cases"), NULL);
    /* An operator on blocked channels makes no model alone. */
    const char *blocked = read_file(source_path("tests/onnx/test_blocked.c"), NULL);
    for (const onnx_op *const *table = onnx_float_tables; *table; table++)
        for (const onnx_op *row = *table; row->name; row++)
            ck_assert_msg(map_find(proven, row->name) ||
                              strstr(own, arena_format(scratch, "=== %s ", row->name)) ||
                              strstr(blocked, arena_format(scratch, "NCHWC \"%s", row->name)),
                          "no case tries %s; add one to operators.cases", row->name);
}

START_TEST(cases_pass_or_are_listed) {
    const char *list = read_file(source_path("tests/ops/refusals.txt"), NULL);
    map proven = {0};
    int surprises = 0;
    int passed = 0;
    for (size_t i = 0; i < models.gl_pathc; i++) {
        const char *folder = models.gl_pathv[i];
        const char *name = strrchr(folder, '/') + strlen("/test_");
        Onnx__Model *model =
            unpack(&onnx__model__descriptor, arena_format(scratch, "%s/model.onnx", folder));
        const Onnx__Graph *graph = model->graph;
        /* Older releases record bfloat16 as uint16. */
        if (strstr(name, "BFLOAT16") || graph->n_initializers ||
            !has_only_tensors(graph->inputs, graph->n_inputs) ||
            !has_only_tensors(graph->outputs, graph->n_outputs))
            continue;
        /* A case names the opset in which its operator last changed. */
        model->opsets[0]->version = max64(model->opsets[0]->version, 7);
        const char *cause = "";
        const char *wanted = expected_verdict(list, name, &cause);
        bool should_pass = strcmp(wanted, "passes") == 0;
        for (int round = 0; round < 1 + should_pass; round++) {
            const char *found = verdict(folder, model, round ? 1 : graph->n_inputs);
            if (strcmp(found, wanted) != 0 || !strstr(fxq_error_message(ctx), cause)) {
                printf("%s %s%s: %s\n", found, name, round ? ", with constants" : "",
                       fxq_error_message(ctx));
                surprises++;
            }
            fxq_error_clear(ctx);
        }
        passed += should_pass;
        for (size_t k = 0; should_pass && k < graph->n_nodes; k++)
            map_insert(&proven, scratch, graph->nodes[k]->op);
    }
    printf("%d of %zu cases are to pass\n", passed, (size_t)models.gl_pathc);
    fflush(stdout);
    ck_assert_int_eq(surprises, 0);
    assert_every_operator_is_tried(&proven);
}
END_TEST

void add_tests(TCase *tests) {
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/node/test_*",
             setting("FXQ_ONNX_TESTS", "/usr/share/libonnx-testdata/data"));
    if (glob(pattern, 0, NULL, &models) == 0)
        tcase_add_test(tests, cases_pass_or_are_listed);
}
