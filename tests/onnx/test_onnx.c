/* What ONNX's node tests leave out: damage, external data, free sizes and the wording of refusals.
 */
#include "onnx/sketch.h"

#include <fcntl.h>
#include <fxq/io.h>
#include <sys/stat.h>
#include <unistd.h>

static fxq_graph *import(const Onnx__Model *model, const char *path) {
    save_model(model, path);
    return keep(fxq_import(ctx, path, NULL));
}

/* Names the nodes as PyTorch would. */
static Onnx__Model *in_module(Onnx__Model *model) {
    for (size_t i = 0; i < model->graph->n_nodes; i++)
        model->graph->nodes[i]->name =
            arena_format(scratch, "/encoder/layers/layers.0/%s", model->graph->nodes[i]->op);
    return model;
}

START_TEST(gelu_keeps_its_form_origin_and_scope) {
    Onnx__Model *model =
        in_module(sketch_model("(x:f32[n]) -> (y) { h = Gelu(x) y = Gelu<approximate=0>(h) }"));
    model->graph->nodes[1]->attributes[0]->word = "tanh";
    const char *printed = text_of(import(model, "m.onnx"), 0);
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
        fxq_graph *g = import_sketch(arena_format(
            scratch,
            "(x:f32[n]) -> (y) { weight start s64[1]{%lld} weight end s64[1]{%lld} "
            "weight axis s64[1]{0} weight step s64[1]{%d} y = Slice(x start end axis step) }",
            (long long)bounds[i / 16], (long long)bounds[i / 2 % 8], (int)step));
        fxq_session *s = open_session(g, NULL, NULL, 1);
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
    fxq_graph *g = import_sketch(
        "function my.Crop (x one last) -> (y) { h = Slice(x one last) y = Slice(h one last) }"
        "(x:f32[n]) -> (y) { weight one s64[1]{1} weight last s64[1]{-1} a = my.Crop(x one last) "
        "b = my.Crop(a one last) c = my.Crop(b one last) y = my.Crop(c one last) }");
    ck_assert_uint_lt(strlen(text_of(g, 0)), 4000);
    ck_assert_int_eq(
        run_on(g, &(fxq_tensor){FXQ_F32, 1, {20}, (float[20]){0}}, NULL, NULL, 1)->shape[0], 4);
}
END_TEST

START_TEST(shape_chains_fold_at_import) {
    fxq_graph *g =
        import_sketch("(x:f32[n]) -> (y) { weight one s64[1]{1} weight rest s64[1]{-1} "
                      "shape = Shape(x) to = Concat(one shape rest) y = Reshape(x to) }");
    assert_contains(text_of(g, 0), "f32[n]\n%reshape = reshape(%x, shape=[1, n, 1])");
}
END_TEST

START_TEST(refusals_name_the_file_the_node_and_the_cause) {
    static const char *const cases[][2] = {
        {"a = Frob(x) b = Frob(a) y = com.example.Relu(b)",
         "[unsupported] m.onnx: unsupported operators: Frob (node "
         "\"/encoder/layers/layers.0/Frob\"), "
         "com.example.Relu (node"},
        {"a = A(x) b = B(x) c = C(x) d = D(x) e = E(x) f = F(x) y = G(x)",
         "[unsupported] A, B, C, D, E, F, G;"},
        {"y = Relu<leak=1>(x)",
         "[unsupported] layers.0/Relu\" (Relu): the attribute 'leak' is not supported"},
        {"y = Reshape(x x)", "but 'x' gives floats"},
        {"y = Add(x ghost)", "[unsupported] 'ghost' is neither an input"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *source = arena_format(scratch, "(x:f32[n]) -> (y) { %s }", cases[i][0]);
        import(in_module(sketch_model(source)), "m.onnx");
        assert_error(cases[i][1]);
    }
    fxq_import(ctx, "absent.onnx", NULL);
    assert_refusal(FXQ_ERROR_IO, "absent.onnx: cannot open: No such file");
}
END_TEST

/* A model whose output is one s64 in another file. */
static Onnx__Model *reading(char *location, char *offset) {
    Onnx__Model *model = sketch_model("() -> (y) { weight y s64[1]{0} }");
    Onnx__Tensor *t = model->graph->initializers[0];
    char *const pairs[][2] = {{"location", location}, {"offset", offset}};
    t->has_location = t->location = 1;
    t->external = ARENA_NEW(scratch, Onnx__Entry *, COUNT_OF(pairs));
    for (; t->n_external < COUNT_OF(pairs); t->n_external++) {
        Onnx__Entry *entry = t->external[t->n_external] = ARENA_NEW(scratch, Onnx__Entry, 1);
        onnx__entry__init(entry);
        entry->key = pairs[t->n_external][0];
        entry->value = pairs[t->n_external][1];
    }
    return model;
}

START_TEST(external_data_is_read_from_the_models_folder_only) {
    ck_assert(mkdir("folder", 0700) == 0 && mkdir("folder/inner", 0700) == 0 &&
              mkdir("folder2", 0700) == 0);
    write_file("folder/inner/weights", (int64_t[]){1, 42}, 16);
    write_file("folder2/weights", (int64_t[]){1, 42}, 16);
    ck_assert(symlink("inner/weights", "folder/near") == 0 && symlink("folder", "alias") == 0 &&
              symlink("../folder2/weights", "folder/far") == 0 &&
              symlink("../folder2", "folder/door") == 0);
    assert_contains(text_of(import(reading("inner/weights", "8"), "folder/m.onnx"), 0),
                    "s64[1] = [42]");
    assert_contains(text_of(import(reading("./near", "8"), "alias/m.onnx"), 0), "s64[1] = [42]");
    static char *const cases[][3] = {
        {"near", "9", "[format] tensor 'y': external data 'near': the file is cut off"},
        {"near", "-8", "[format] its offset is not a whole number"},
        {"absent", "0", "[io] cannot open: No such file"},
        {"inner", "0", "[io] expected a regular file"},
        {"../folder2/weights", "0", "[format] inside the model's folder"},
        {"far", "0", "[format] inside the model's folder"},
        {"door/weights", "0", "[format] inside the model's folder"},
        {"", "0", "[format] inside the model's folder"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        import(reading(cases[i][0], cases[i][1]), "folder/m.onnx");
        assert_error(cases[i][2]);
    }
}
END_TEST

START_TEST(a_download_cache_may_link_the_model_and_its_weights_into_one_store) {
    ck_assert(mkdir("blobs", 0700) == 0 && mkdir("snapshot", 0700) == 0);
    save_model(reading("m.onnx_data", "0"), "blobs/1f");
    write_file("blobs/2e", (int64_t[]){42}, 8);
    ck_assert(symlink("../blobs/1f", "snapshot/m.onnx") == 0 &&
              symlink("../blobs/2e", "snapshot/m.onnx_data") == 0);
    assert_contains(text_of(keep(fxq_import(ctx, "snapshot/m.onnx", NULL)), 0), "s64[1] = [42]");
}
END_TEST

START_TEST(external_data_may_lie_past_4_gb) {
    int sparse = open("weights", O_CREAT | O_WRONLY, 0600);
    ck_assert(pwrite(sparse, &(int64_t){42}, 8, 5000000001) == 8 && close(sparse) == 0);
    assert_contains(text_of(import(reading("weights", "5000000001"), "m.onnx"), 0),
                    "s64[1] = [42]");
}
END_TEST

START_TEST(deep_nesting_is_refused_before_it_is_parsed) {
    enum { LEVELS = 300000, HEADER = 5 };
    static const uint8_t cycle[] = {1 << 3 | 2, 5 << 3 | 2,
                                    6 << 3 | 2}; /* node, attribute, graph */
    uint8_t *bytes = arena_alloc(scratch, LEVELS, HEADER);
    for (size_t level = 0; level < LEVELS; level++) {
        uint8_t *header = bytes + level * HEADER;
        size_t length = (LEVELS - 1 - level) * HEADER;
        header[0] = level ? cycle[(level - 1) % 3] : 7 << 3 | 2;
        for (int i = 1; i < HEADER; i++, length >>= 7)
            header[i] = (uint8_t)((length & 0x7f) | (i + 1 < HEADER ? 0x80 : 0));
    }
    write_file("deep.onnx", bytes, (size_t)LEVELS * HEADER);
    fxq_import(ctx, "deep.onnx", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "nested over 100 deep");
}
END_TEST

START_TEST(functions_cannot_multiply_without_bound) {
    text source = {.ctx = ctx};
    text_add(&source, "function my.F0 (a) -> (a) {}");
    for (int i = 1; i < 60; i++)
        text_format(&source, "function my.F%d (a) -> (c) { b = my.F%d(a) c = my.F%d(b) }", i, i - 1,
                    i - 1);
    text_add(&source, "(x:f32[n]) -> (y) { y = my.F59(x) }");
    import_sketch(source.chars);
    text_free(&source);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "too many nodes");
}
END_TEST

static const char *pinned(const char *path, const fxq_input_shape *shapes, int count) {
    fxq_graph *g = keep(
        fxq_import(ctx, path, &(fxq_import_options){sizeof(fxq_import_options), count, shapes}));
    return g ? text_of(g, 0) : "";
}

START_TEST(pinning_fixes_a_size_wherever_it_appears_in_any_format) {
    fxq_save(import_sketch("(a:f32[n, m, 3], b:f32[n, 1]) -> (y) { h = Flatten(a) y = Add(h, b) }"),
             "m.fxq");
    const char *path = _i ? "m.fxq" : "m.onnx";
    assert_contains(pinned(path, &(fxq_input_shape){"a", 3, {2, 5, 3}}, 1),
                    "add(%reshape, %b) : f32[2, 15]");
    assert_contains(pinned(path, &(fxq_input_shape){"a", 3, {2, -1, -1}}, 1), "f32[2, 1]");
    assert_contains(pinned(path, &(fxq_input_shape){"b", 2, {4, 1}}, 1), "f32[4, 3*m]");
    static const fxq_input_shape misfits[] = {
        {"a", 2, {2, 5}}, {"a", 3, {2, 5, 4}}, {"a", 3, {-2, 5, 3}}, {"a", 99}};
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        pinned(path, &misfits[i], 1);
        assert_error("cannot pin 'a': the shape does not fit f32[n, m, 3]");
    }
    pinned(path, (fxq_input_shape[]){{"a", 3, {2, 5, 3}}, {"b", 2, {3, 1}}}, 2);
    assert_error("cannot pin 'b'");
    pinned(path, &(fxq_input_shape){"c", 1, {2}}, 1);
    assert_error("cannot pin 'c': the model's inputs are: a, b");
}
END_TEST

START_TEST(pinning_settles_what_would_be_refused) {
    import_sketch("(x:f32) -> (y) { s = SplitToSequence(x) y = SequenceLength(s) }");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "input 'x': its rank is not declared");
    assert_contains(pinned("m.onnx", &(fxq_input_shape){"x", 2, {7, -1}}, 1), "s64[] = [7]");
}
END_TEST

START_TEST(a_cut_file_is_refused_and_a_damaged_one_does_no_harm) {
    size_t size = 0;
    char *bytes = read_file(source_path("tests/data/traps/dynamic_shapes/model.onnx"), &size);
    for (size_t length = 1; length < size; length += length + 20 < size ? 13 : 1) {
        write_file("cut.onnx", bytes, length);
        ck_assert_ptr_null(fxq_import(ctx, "cut.onnx", NULL));
        assert_refusal(FXQ_ERROR_FORMAT, "cut off");
    }
    for (int round = 0; round < 600; round++) {
        char *copy = arena_copy(scratch, bytes, size);
        copy[random_int(0, 900)] = (char)random_int(0, 127);
        write_file("damaged.onnx", copy, size);
        fxq_graph *g = fxq_import(ctx, "damaged.onnx", NULL);
        if (g)
            ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
        else
            assert_bad_input("damaged.onnx: ");
        fxq_graph_free(g);
    }
}
END_TEST

START_TEST(an_old_resize_takes_no_sizes) {
    Onnx__Model *model = sketch_model("(x:f32[1 2]) -> (y) { weight scales f32[1]{2} "
                                      "weight to s64[2]{1 4} y = Resize(x scales _ to) }");
    model->opsets[0]->version = 10;
    import(model, "m.onnx");
    assert_error("expected no `sizes` before opset 11");
}
END_TEST

START_TEST(an_opset_outside_the_known_ones_is_refused_before_its_operators) {
    static const struct {
        char *domain;
        int version;
        const char *message;
    } opsets[] = {
        {"", 29, "unsupported operator: Unheard"},
        {"", 30, "opset 30 is newer than this version of fxq: expected 29 or earlier"},
        {"ai.onnx", 6, "opset 6 is too old: expected 7 or later"},
        {"com.microsoft", 2, "opset 2 of com.microsoft is newer"},
        {"acme", 99, "unsupported operator: Unheard"},
    };
    Onnx__Model *model = sketch_model("(x:f32[2]) -> (y) { y = Unheard(x) }");
    Onnx__Opset second = *model->opsets[0];
    second.domain = opsets[_i].domain;
    second.version = opsets[_i].version;
    model->opsets[model->n_opsets++] = &second;
    import(model, "m.onnx");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, opsets[_i].message);
}
END_TEST

START_TEST(a_fused_activation_must_be_known_and_have_its_parameters) {
    static char *const cases[][2] = {
        {"Exp", "the activation 'Exp' is not supported"},
        {"Clip", "expected 2 `activation_params` for Clip"},
    };
    Onnx__Model *model = sketch_model("(x:f32[1 1 1]) -> (y) { y = com.microsoft.FusedConv"
                                      "<activation=0 activation_params=[]>(x, x) }");
    model->graph->nodes[0]->attributes[0]->word = cases[_i][0];
    import(model, "m.onnx");
    assert_refusal(_i ? FXQ_ERROR_INVALID : FXQ_ERROR_UNSUPPORTED, cases[_i][1]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_fused_activation_must_be_known_and_have_its_parameters, 0, 2);
    tcase_add_loop_test(tests, an_opset_outside_the_known_ones_is_refused_before_its_operators, 0,
                        5);
    tcase_add_test(tests, gelu_keeps_its_form_origin_and_scope);
    tcase_add_test(tests, a_slice_of_a_free_size_is_right_at_every_size);
    tcase_add_test(tests, repeated_cropping_keeps_a_free_size_short);
    tcase_add_test(tests, an_old_resize_takes_no_sizes);
    tcase_add_test(tests, shape_chains_fold_at_import);
    tcase_add_test(tests, refusals_name_the_file_the_node_and_the_cause);
    tcase_add_test(tests, external_data_is_read_from_the_models_folder_only);
    tcase_add_test(tests, a_download_cache_may_link_the_model_and_its_weights_into_one_store);
    tcase_add_test(tests, external_data_may_lie_past_4_gb);
    tcase_add_test(tests, deep_nesting_is_refused_before_it_is_parsed);
    tcase_add_test(tests, functions_cannot_multiply_without_bound);
    tcase_add_test(tests, pinning_settles_what_would_be_refused);
    tcase_add_loop_test(tests, pinning_fixes_a_size_wherever_it_appears_in_any_format, 0, 2);
    tcase_add_test(tests, a_cut_file_is_refused_and_a_damaged_one_does_no_harm);
}
