/* Small models that ask for much, each under a cap on memory and processor time. docs/limits.md has
 * the limits. */
#include "onnx/sketch.h"
#include "support/models.h"

#include <fxq/dump.h>
#include <fxq/io.h>
#include <zip.h>

static const struct {
    const char *head, *piece;
    int count;
    const char *tail, *error;
} texts[] = {
    {"%x = placeholder : f32[", "1, ", 8, "1]", "[unsupported] at most 8 sizes"},
    {"%x = placeholder : f32[", "4194304, ", 3, "1]", "[unsupported] over 64 TiB"},
    {"%x = placeholder : f32[", "min(a, ", 100000, "", "[format] nested more than 256 deep"},
    {"%x0 = placeholder : f32[a]\n", "%y# = placeholder : f32[b#]\n%x# = add(%x^, %y#)\n", 1000, "",
     "[unsupported] too complex"},
    {"", "%x# = placeholder : f32[]\n", 20000, "", "[unsupported] at most 16384 inputs"},
    {"%x = placeholder : f32[]\noutput(", "\"#\" = %x, ", 20000, "",
     "[unsupported] at most 16384 outputs"},
};

START_TEST(a_text_past_a_limit_is_refused) {
    ck_assert_ptr_null(parse("%s%s%s", texts[_i].head, repeated(texts[_i].piece, texts[_i].count),
                             texts[_i].tail));
    assert_error(texts[_i].error);
}
END_TEST

START_TEST(formulas_of_sizes_have_bounded_memory) {
    parse("%%x = placeholder : f32[%s%s]", repeated("a", 30000), repeated(" + 1", 50000));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "at most 128 MiB");
}
END_TEST

START_TEST(nodes_are_counted) {
    fxq_graph *g = parse("%%x = placeholder : f32[]\noutput(%%x)");
    g->id_count = MOST_GRAPH_NODES - 1;
    ck_assert_ptr_nonnull(fxq_add_statement(g, "%y = neg(%x)"));
    ck_assert_ptr_null(fxq_add_statement(g, "%z = neg(%y)"));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "at most 16777216 nodes");
}
END_TEST

/* Each makes %v# from %v^, which starts as a million ones. */
static const struct {
    const char *piece, *op;
    int count;
} costly[] = {
    {"%v# = concat(%v^, %v^)\n", "concat", 20},
    {"%v# = transpose(%v^, perm=[0, 1, 3, 2])\n", "transpose", 5000},
    {"%v# = matmul(%v^, %v^)\n", "matmul", 100},
    {"%v# = max_pool(%v^, kernel=[1000, 1000], pad_after=[999, 999])\n", "max_pool", 1},
    {"%d# = det(%v^)\n%v# = add(%v^, %d#)\n", "det", 1},
    {"%r# = reshape(%v^, shape=[1000000, 1])\n%v# = dft(%r#, length=499979)\n", "dft", 1},
    {"%e# = slice(%v^, count=0)\n%r# = reshape(%e#, shape=[1099511627776, 0, 1, 1])\n"
     "%v# = amax(%r#, axes=[0, 1])\n",
     "amax", 1},
};

START_TEST(costly_constants_are_left_for_the_run) {
    fxq_graph *g = parse("%%one = get_attr : f32[] = [1]\n"
                         "%%v0 = expand(%%one, shape=[1, 1, 1000, 1000])\n%soutput(%%v%d)",
                         repeated(costly[_i].piece, costly[_i].count), costly[_i].count);
    fxq_run_passes(g, "dce, fold", NULL);
    assert_ok();
    ck_assert_int_gt(count_ops(g, costly[_i].op), 0);
}
END_TEST

START_TEST(weights_pay_for_their_folding_in_copies_too) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_tensor weight = random_tensor((fxq_tensor){FXQ_U8, 1, {1 << 20}});
    fxq_node *value = fxq_add_constant(g, "w", &weight);
    for (int i = 0; i < 80; i++)
        value = fxq_add_call(g, "expand", &value, 1, NULL, 0);
    fxq_add_output(g, "y", value);
    g = keep(fxq_graph_clone(g));
    fxq_run_passes(g, "fold", NULL);
    ck_assert_int_eq(count_ops(g, "expand"), 0);
}
END_TEST

START_TEST(a_shared_weight_is_not_scaled_into_endless_copies) {
    fxq_graph *g = with_random_weights(arena_format(
        scratch,
        "%%v0 = placeholder : f32[1, 512]\n%%w = get_attr : f32[512, 512] = range(0, 1)\n"
        "%%two = get_attr : f32[] = [2]\n%soutput(%%v2000)",
        repeated("%l# = linear(%v^, %w)\n%v# = mul(%l#, %two)\n", 2000)));
    fxq_run_passes(g, "fold-batch-norm", NULL);
    assert_ok();
    ck_assert(count_ops(g, "mul") > 0 && count_ops(g, "mul") < 2000);
}
END_TEST

START_TEST(an_unrolled_loop_cannot_multiply_a_long_name) {
    import_sketch(
        arena_format(scratch,
                     "(x:f32[1]) -> (y) { weight n s64[]{200000} s = SequenceConstruct(x) "
                     "y = Loop<body=(i c v) -> (c v) { %s = Neg(x) }>(n _ s) }",
                     repeated("a", 50000)));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "too many nodes");
}
END_TEST

START_TEST(a_repeated_onnx_graph_is_not_merged) {
    static const char graph_of_one_node[] = {7 << 3 | 2, 2, 1 << 3 | 2, 0};
    enum { COPIES = 100000 };
    char *file = arena_alloc(scratch, COPIES, sizeof graph_of_one_node);
    for (size_t i = 0; i < COPIES; i++)
        memcpy(file + i * sizeof graph_of_one_node, graph_of_one_node, sizeof graph_of_one_node);
    write_file("m.onnx", file, COPIES * sizeof graph_of_one_node);
    fxq_import(ctx, "m.onnx", NULL);
    assert_refusal(FXQ_ERROR_FORMAT, "a Model has two of `graph`");
}
END_TEST

START_TEST(external_data_cannot_be_copied_without_bound) {
    write_file("weights", &(float){1}, sizeof(float));
    for (int count = 16; count <= 17; count++) {
        Onnx__Model *model = sketch_model(
            arena_format(scratch, "(x:f32[]) -> (y) { %s y = Sum(x %s) }",
                         repeated("weight w# f32[]{0} ", count), repeated("w# ", count)));
        Onnx__Entry location = ONNX__ENTRY__INIT;
        Onnx__Entry *entries[] = {&location};
        location.key = "location";
        location.value = "weights";
        for (int i = 0; i < count; i++) {
            Onnx__Tensor *t = model->graph->initializers[i];
            t->n_external = t->has_location = t->location = 1;
            t->external = entries;
        }
        save_model(model, "m.onnx");
        ck_assert(!keep(fxq_import(ctx, "m.onnx", NULL)) == (count > 16));
    }
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "over 16 times its size");
}
END_TEST

static void add_member(zip_t *zip, const char *name, const void *bytes, size_t size) {
    ck_assert_int_ge(zip_file_add(zip, name, zip_source_buffer(zip, bytes, size, 0), 0), 0);
}

#define FLOATS(count, offset)                                       \
    "{\"dtype\": 7, \"layout\": 7, \"sizes\": [{\"as_int\": " count \
    "}], \"strides\": [{\"as_int\": "                               \
    "1}], \"storage_offset\": {\"as_int\": " offset "}}"

/* Returns 200 weights that view two storages of zeros, either the first alone or each in turn. */
static void save_archive(size_t storage_bytes, const char *count, bool in_turn) {
    const char *storages[] = {"0", in_turn ? "1" : "0"};
    const char *type = arena_format(scratch, FLOATS("%s", "#"), count);
    const char *pair = "";
    const char *lists[3] = {"", "", ""};
    for (int i = 0; i < 2; i++) {
        pair = arena_format(scratch, "%s\"%d.#\": {\"path_name\": \"%s\", \"tensor_meta\": %s}, ",
                            pair, i, storages[i], type);
        lists[0] = arena_format(scratch, "%s\"%d.#\": %s, ", lists[0], i, type);
        lists[1] = arena_format(
            scratch, "%s, {\"buffer\": {\"arg\": {\"name\": \"%d.#\"}, \"buffer_name\": \"%d.#\"}}",
            lists[1], i, i);
        lists[2] = arena_format(
            scratch, "%s, {\"user_output\": {\"arg\": {\"as_tensor\": {\"name\": \"%d.#\"}}}}",
            lists[2], i);
    }
    const char *table = arena_format(scratch, "{\"config\": {%s\"\": 0}}", repeated(pair, 100));
    const char *program = arena_format(
        scratch,
        "{\"schema_version\": {\"major\": 8}, \"graph_module\": {\"graph\": {\"tensor_values\": "
        "{%s\"\": 0}}, \"signature\": {\"input_specs\": [%s], \"output_specs\": [%s]}}}",
        repeated(lists[0], 100), repeated(lists[1], 100) + 1, repeated(lists[2], 100) + 1);
    const char *zeros = arena_alloc(scratch, storage_bytes, 1);
    zip_t *zip = zip_open("m.pt2", ZIP_CREATE, NULL);
    add_member(zip, "archive_format", "pt2", 3);
    add_member(zip, "archive_version", "0", 1);
    add_member(zip, "models/model.json", program, strlen(program));
    add_member(zip, "data/weights/model_weights_config.json", table, strlen(table));
    add_member(zip, "data/constants/model_constants_config.json", "{}", 2);
    add_member(zip, "data/weights/0", zeros, storage_bytes);
    add_member(zip, "data/weights/1", zeros, in_turn ? storage_bytes : 0);
    ck_assert_int_eq(zip_close(zip), 0);
}

static const struct {
    size_t storage_bytes;
    const char *count;
    bool in_turn;
    const char *error;
} archives[] = {
    {1 << 20, "1000", false, NULL},
    {8 << 20, "1", false, "data/weights/0 would unpack to over 64 times"},
    {1 << 20, "200000", false, "the weights would unpack to over 64 times"},
    {1 << 20, "1", true, "would unpack to over 64 times"},
};

START_TEST(an_archive_cannot_unpack_without_bound) {
    save_archive(archives[_i].storage_bytes, archives[_i].count, archives[_i].in_turn);
    keep(fxq_import(ctx, "m.pt2", NULL));
    if (archives[_i].error)
        assert_refusal(FXQ_ERROR_UNSUPPORTED, archives[_i].error);
    assert_ok();
}
END_TEST

static const struct {
    const char *head, *piece, *error;
} documents[] = {
    {"<graph version='1' ", "a#='' ", "[unsupported] at most 1024 '=' signs"},
    {"<graph version='1'>", "<output>", "[format] <output> is not expected here"},
    {"<!DOCTYPE graph [", "<!ENTITY a# '&a^;&a^;'>", "[format] document type declaration"},
    {"<graph version='3'>", " ", "[unsupported] XML version 3 needs a newer fxq"},
    {"<?xml version='1.0' encoding='EUC-JP'?><graph version='1'>", "\xff",
     "[format] not proper UTF-8"},
    {"<?xml version='1.0' encoding='UTF-7'?><graph ", "a#+AD0-'' ", "[format] the XML is damaged"},
    {"<graph version='one'>", " ", "[format] 'one' is not a version"},
};

START_TEST(xml_past_a_limit_is_refused) {
    const char *source =
        arena_format(scratch, "%s%s>", documents[_i].head, repeated(documents[_i].piece, 300000));
    write_file("m.xml", source, strlen(source));
    fxq_load_xml(ctx, "m.xml");
    assert_error(documents[_i].error);
}
END_TEST

/* Each reads or writes row %i of %x, which has three. */
static const char *const indexed[] = {
    "%y = gather(%x, %i)",
    "%y = gather_elements(%x, %i)",
    "%y = gather_nd(%x, %i)",
    "%u = slice(%x)\n%y = scatter_elements(%x, %i, %u)",
    "%u = slice(%x)\n%y = scatter_nd(%x, %i, %u, reduce=add)",
    ("%q = get_attr : s8[3, 1] = [1, 2, 3]\n%s = get_attr : f32[3] = [1, 2, 3]\n"
     "%z = get_attr : s32[3] = [0, 0, 0]\n"
     "%d = dequantize(%q, %s, %z, qmin=-128, qmax=127, dtype=s8)\n%y = gather(%d, %i)"),
};

START_TEST(indices_are_checked_in_every_run) {
    static const int64_t indices[] = {2, 3, -3, -4, INT64_MAX, INT64_MIN, (int64_t)1 << 32, 0};
    fxq_graph *g =
        parse("%%x = placeholder : f32[3, 1]\n%%i = placeholder : s64[1, 1]\n%s\noutput(%%y)",
              indexed[_i]);
    fxq_session *sessions[] = {open_session(g, "cpu", NULL, 1),
                               open_session(g, "reference", NULL, 1)};
    for (size_t i = 0; i < COUNT_OF(sessions) * COUNT_OF(indices); i++) {
        int64_t index = indices[i % COUNT_OF(indices)];
        fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {3, 1}}),
                               {FXQ_S64, 2, {1, 1}, &index}};
        fxq_run(sessions[i / COUNT_OF(indices)], inputs, 2);
        if (index < -3 || index >= 3)
            assert_error("is outside axis 0, whose size is 3");
        assert_ok();
    }
}
END_TEST

START_TEST(a_message_does_not_spell_out_every_argument) {
    parse("%%x = placeholder : f32[%s, 1]\n%%odd = placeholder : u8[1]\n"
          "%%y = concat(%s%%odd, axis=1)",
          repeated("a", 30000), repeated("%x, ", 50000));
    ck_assert_int_eq(fxq_error_status(ctx), FXQ_ERROR_INVALID);
    assert_error("node %y: concat(f32[aaa");
}
END_TEST

START_TEST(a_long_path_is_not_copied_to_all_that_is_folded_from_it) {
    fxq_graph *g =
        parse("%%v0 = placeholder : f32[]\n%%w = get_attr \"%s\" : f32[] = [1]\n"
              "%soutput(%%v2000)",
              repeated("w", 1 << 20), repeated("%n# = neg(%w)\n%v# = add(%v^, %n#)\n", 2000));
    fxq_run_passes(g, "fold", NULL);
    assert_ok();
    ck_assert_int_eq(count_ops(g, "neg"), 0);
}
END_TEST

/* A weight interrupts the node's origin, and the input's name sets the number of the next add. */
START_TEST(a_long_onnx_name_is_not_copied_to_all_that_its_node_becomes) {
    enum { WEIGHTS = 1200 };
    char *input = arena_format(scratch, "add_%s", repeated("1", 1 << 20));
    Onnx__Model *model = sketch_model(
        arena_format(scratch, "(%s:f32[]) -> (y) { weight w f32[]{1} y = Sum(w) }", input));
    Onnx__Node *sum = model->graph->nodes[0];
    const Onnx__Tensor *first = model->graph->initializers[0];
    sum->name = arena_format(scratch, "a%s", repeated("\xc3\xa9", 1 << 19));
    sum->n_inputs = 1 + (model->graph->n_initializers = WEIGHTS);
    sum->inputs = ARENA_NEW(scratch, char *, sum->n_inputs);
    sum->inputs[0] = input;
    model->graph->initializers = ARENA_NEW(scratch, Onnx__Tensor *, WEIGHTS);
    for (int i = 0; i < WEIGHTS; i++) {
        Onnx__Tensor *weight = arena_copy(scratch, first, sizeof *first);
        sum->inputs[1 + i] = weight->name = arena_format(scratch, "w%d", i);
        model->graph->initializers[i] = weight;
    }
    save_model(model, "m.onnx");
    fxq_graph *g = keep(fxq_import(ctx, "m.onnx", NULL));
    const char *printed = text_of(g, 0);
    ck_assert_str_eq(fxq_node_origin(fxq_graph_output(g, 0)),
                     arena_format(scratch, "a%s", repeated("\xc3\xa9", 2047)));
    ck_assert(strcmp(text_of(keep(fxq_parse(ctx, printed)), 0), printed) == 0);
}
END_TEST

/* jansson takes hundreds of bytes for each object, and not from the context's allocator. */
START_TEST(deflated_json_cannot_hold_values_without_bound) {
    const char *program = arena_format(scratch, "[%s0]", repeated("{},", 6000000));
    fxq_tensor noise = random_tensor((fxq_tensor){FXQ_U8, 1, {300000}});
    zip_t *zip = zip_open("m.pt2", ZIP_CREATE, NULL);
    add_member(zip, "archive_format", "pt2", 3);
    add_member(zip, "archive_version", "0", 1);
    add_member(zip, "models/model.json", program, strlen(program));
    add_member(zip, "data/weights/0", noise.data, tensor_bytes(&noise));
    ck_assert_int_eq(zip_close(zip), 0);
    fxq_import(ctx, "m.pt2", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED,
                   "models/model.json has too many values for an archive of this size");
}
END_TEST

/* libxml2 knows UTF-16 and EBCDIC by their first bytes, and the count of '=' signs does not. */
START_TEST(xml_in_another_encoding_is_refused) {
    static const char starts[][9] = {"\xff\xfe<\0g\0 \0", "<\0?\0x\0m\0", "\x4c\x6f\xa7\x94    "};
    write_file("m.xml", starts[_i], sizeof *starts - 1);
    fxq_load_xml(ctx, "m.xml");
    assert_refusal(FXQ_ERROR_FORMAT, "expected XML in UTF-8");
}
END_TEST

/* Calls on this many channels are not free to fold. Each row leaves another one undone. */
START_TEST(stored_codes_are_lowered_when_folding_has_been_spent) {
    static const char *const shapes[][2] = {{"", "300"}, {"300", ""}, {"300", "300"}};
    fxq_graph *g = with_random_weights(arena_format(
        scratch,
        "%%x = placeholder : u8[2, 3]\n%%s = get_attr : f32[] = [0.5]\n"
        "%%z = get_attr : s32[] = [0]\n%%ws = get_attr : f32[%s] = range(0.1, 0.2)\n"
        "%%wz = get_attr : s32[%s] = range(-3, 3)\n%%q = get_attr : s8[300, 3] = range(-99, 99)\n"
        "%%f = get_attr : f32[%s] = range(-2, -1)\n%%b = get_attr : f32[300] = range(-1, 1)\n"
        "%%d = dequantize(%%x, %%s, %%z)\n"
        "%%w = dequantize(%%q, %%ws, %%wz, qmin=-128, qmax=127, dtype=s8)\n"
        "%%l = linear(%%d, %%w, %%b)\n%%m = mul(%%l, %%f)\n%%y = add(%%m, %%f)\noutput(%%y)",
        shapes[_i][0], shapes[_i][0], shapes[_i][1]));
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *expected = interpret(g, x);
    int64_t budget = (1 << 25) + 64 * g->given_elements;
    for (int64_t left = 0; left < 8000; left += 200) {
        g->folding_work = budget - left;
        ck_assert_double_gt(sqnr_db(expected, run_on(g, x, "cpu", NULL, 1)), 100);
    }
}
END_TEST

/* It has no multiply-adds, so folding takes it for cheap. */
START_TEST(a_window_over_no_channels_takes_no_steps) {
    fxq_graph *g = parse("%%x = get_attr : f32[1, 0, 4000, 4000] = []\n"
                         "%%w = get_attr : f32[1, 0, 3001, 3001] = []\n"
                         "%%y = conv(%%x, %%w)\noutput(%%y)");
    fxq_run_passes(g, "fold", NULL);
    ck_assert_int_eq(count_ops(g, "conv"), 0);
}
END_TEST

/* Comparing each size with every other would take several minutes in all. */
START_TEST(the_batch_axes_of_many_inputs_are_found_in_little_time) {
    enum { COUNT = 16000 };
    fxq_graph *g = parse("%soutput(%%x1)",
                         repeated("%x# = placeholder : f32[n, m, m, m, m, m, m, m]\n", COUNT));
    fxq_tensor *inputs = ARENA_NEW(scratch, fxq_tensor, COUNT);
    float element = 1;
    for (int round = 0; round < 20; round++) {
        fxq_graph_small_inputs(g, inputs);
        ck_assert(inputs[COUNT - 1].shape[0] == 1 && inputs[COUNT - 1].shape[7] == 8);
    }
    for (int i = 0; i < COUNT; i++)
        inputs[i] = (fxq_tensor){FXQ_F32, 8, {1, 1, 1, 1, 1, 1, 1, 1}, &element};
    for (int round = 0; round < 5; round++) {
        fxq_samples *data = fxq_data_from_arrays(g, inputs, 1, NULL);
        assert_ok();
        ck_assert(data->count == 1 && data->stackable);
        fxq_data_free(data);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_caps, NULL);
    tcase_add_loop_test(tests, a_text_past_a_limit_is_refused, 0, COUNT_OF(texts));
    tcase_add_test(tests, formulas_of_sizes_have_bounded_memory);
    tcase_add_test(tests, nodes_are_counted);
    tcase_add_test(tests, the_batch_axes_of_many_inputs_are_found_in_little_time);
    tcase_add_loop_test(tests, costly_constants_are_left_for_the_run, 0, COUNT_OF(costly));
    tcase_add_test(tests, weights_pay_for_their_folding_in_copies_too);
    tcase_add_test(tests, a_shared_weight_is_not_scaled_into_endless_copies);
    tcase_add_test(tests, an_unrolled_loop_cannot_multiply_a_long_name);
    tcase_add_test(tests, a_repeated_onnx_graph_is_not_merged);
    tcase_add_test(tests, external_data_cannot_be_copied_without_bound);
    tcase_add_loop_test(tests, an_archive_cannot_unpack_without_bound, 0, COUNT_OF(archives));
    tcase_add_loop_test(tests, xml_past_a_limit_is_refused, 0, COUNT_OF(documents));
    tcase_add_loop_test(tests, indices_are_checked_in_every_run, 0, COUNT_OF(indexed));
    tcase_add_test(tests, a_message_does_not_spell_out_every_argument);
    tcase_add_test(tests, a_long_path_is_not_copied_to_all_that_is_folded_from_it);
    tcase_add_test(tests, a_long_onnx_name_is_not_copied_to_all_that_its_node_becomes);
    tcase_add_test(tests, deflated_json_cannot_hold_values_without_bound);
    tcase_add_loop_test(tests, xml_in_another_encoding_is_refused, 0, 3);
    tcase_add_loop_test(tests, stored_codes_are_lowered_when_folding_has_been_spent, 0, 3);
    tcase_add_test(tests, a_window_over_no_channels_takes_no_steps);
}
