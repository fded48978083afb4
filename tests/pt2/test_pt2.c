/* torch.export archives that make_archives.py wrote, whole and damaged. */
#include "support/support.h"

#include "io/data/array_file.h"
#include "io/pt2/aten/aten.h"

#include <fxq/dump.h>
#include <fxq/io.h>

static const char *data_path(const char *name, const char *ending) {
    return source_path(arena_format(scratch, "tests/pt2/data/%s%s", name, ending));
}

static fxq_graph *import_case(const char *name, const char *ending) {
    fxq_graph *g = fxq_import(ctx, data_path(name, ending), NULL);
    assert_ok();
    return keep(g);
}

static fxq_tensor *read_arrays(const char *name, int *count) {
    array_file file;
    ck_assert(array_file_open(ctx, data_path(name, ".npz"), &file));
    *count = (int)file.count;
    fxq_tensor *arrays = ARENA_NEW(scratch, fxq_tensor, file.count);
    for (int i = 0; i < *count; i++) {
        ck_assert(array_read_header(&file, &file.arrays[i]));
        arrays[i] = file.arrays[i].header.type;
        arrays[i].data = arena_alloc(scratch, tensor_bytes(&arrays[i]) + 1, 1);
        ck_assert(array_read(&file, &file.arrays[i], 0, tensor_count(&arrays[i]), arrays[i].data));
    }
    array_file_close(&file);
    return arrays;
}

static void assert_matches(const char *label, const fxq_tensor *expected,
                           const fxq_tensor *actual) {
    ck_assert_msg(same_type(expected, actual), "%s has another type than PyTorch's", label);
    double tolerance = !dtypes[expected->dtype].is_float ? 0
                       : expected->dtype == FXQ_F16      ? 1e-3
                                                         : 2e-5;
    for (int64_t i = 0; i < tensor_count(expected); i++) {
        double want = element_real(expected, i);
        double got = element_real(actual, i);
        bool close = tolerance
                         ? want == got || (isnan(want) && isnan(got)) ||
                               (isfinite(want) && fabs(want - got) <= tolerance * (1 + fabs(want)))
                         : element_integer(expected, i) == element_integer(actual, i);
        ck_assert_msg(close, "%s[%lld] is %g, not %g", label, (long long)i, got, want);
    }
}

/* The arrays are each call's inputs and then its results. */
static void assert_runs_like_pytorch(const fxq_graph *g, const char *name) {
    int count = 0;
    const fxq_tensor *arrays = read_arrays(name, &count);
    int inputs = fxq_graph_input_count(g);
    int outputs = fxq_graph_output_count(g);
    ck_assert_msg(count > 0 && count % (inputs + outputs) == 0, "%s has other outputs", name);
    for (const fxq_tensor *call = arrays; call < arrays + count; call += inputs + outputs) {
        const fxq_tensor *as_imported = interpret(g, call);
        const fxq_tensor *compiled = run_on(g, call, "cpu", NULL, 1);
        for (int i = 0; i < outputs; i++) {
            const char *label = arena_format(scratch, "%s: %s", name, fxq_graph_output_name(g, i));
            assert_matches(label, &call[inputs + i], &as_imported[i]);
            assert_matches(label, &call[inputs + i], &compiled[i]);
        }
    }
}

static const char *const cases[] = {
    "elementwise",    "reductions", "shapes",       "indexing",        "writes",
    "free_writes",    "windows",    "free_image",   "derived_sizes",   "layers",
    "encoder",        "recurrent",  "weights",      "precisions",      "subgraphs",
    "data_dependent", "quantized",  "weights-2.9",  "compounds",       "guarded",
    "asserted",       "lookups",    "squeezed",     "torchao_weights", "torchao_dynamic",
    "torchao_tables", "fourier",    "spectrograms", "complex_numbers",
};

START_TEST(matches_pytorch) {
    assert_runs_like_pytorch(import_case(cases[_i], ".pt2"), cases[_i]);
}

START_TEST(matches_pytorch_after_decomposition) {
    assert_runs_like_pytorch(import_case(cases[_i], "-decomposed.pt2"), cases[_i]);
}

START_TEST(interpolation_picks_pytorchs_pixels) {
    assert_runs_like_pytorch(import_case("pixels", ".pt2"), "pixels");
}

START_TEST(the_inverse_stft_matches_pytorch) {
    assert_runs_like_pytorch(import_case("resynthesis", ".pt2"), "resynthesis");
}

START_TEST(odd_values_and_scalars_match_pytorch) {
    assert_runs_like_pytorch(import_case("corners", ".pt2"), "corners");
}

START_TEST(keeps_names_and_module_paths) {
    fxq_graph *g = import_case("weights", ".pt2");
    ck_assert_str_eq(fxq_node_target(fxq_graph_input(g, 1)), "y");
    ck_assert_str_eq(fxq_graph_output_name(g, 0), "linear_1");
    const fxq_node *head = fxq_graph_output(g, 0);
    ck_assert_str_eq(fxq_node_origin(head), fxq_graph_output_name(g, 0));
    ck_assert_str_eq(fxq_node_scope(head), "head");
    ck_assert_str_eq(fxq_node_scope(fxq_node_arg(head, 0)), "body.0");
    ck_assert_str_eq(fxq_node_target(fxq_node_arg(head, 2)), "head.bias");
    ck_assert_msg(fxq_node_arg(head, 1) == fxq_node_arg(fxq_node_arg(head, 0), 1),
                  "tied weights are one constant");
    ck_assert_str_eq(fxq_node_scope(fxq_graph_output(g, 2)), "");
}

START_TEST(quantized_layers_reach_the_int8_kernels) {
    fxq_graph *g = import_case("quantized", _i ? "-decomposed.pt2" : ".pt2");
    fxq_run_passes(g, "simplify, lower", NULL);
    assert_ok();
    ck_assert_int_eq(count_ops(g, "qlinear"), 1);
}

static bool multiplies_floats(const fxq_node *n) {
    return fxq_node_is_call(n, "matmul") ||
           (fxq_node_is_call(n, "linear") && !fxq_node_is_call(fxq_node_arg(n, 1), "dequantize") &&
            !fxq_node_is_call(fxq_node_arg(n, 1), "dequantize_blocks"));
}

START_TEST(torchaos_layers_keep_their_codes) {
    /* Int8 matrices this small become floats when they are lowered, unless the input has codes. */
    static const struct {
        const char *name;
        int float_layers, int8_layers, block_layers, block_tables;
        int simulated; /* int8 layers whose input, once decomposed, is rounded in floats */
    } models[] = {
        {"torchao_weights", .float_layers = 1 /* in groups of 4 */, .block_layers = 5},
        {"torchao_dynamic", .int8_layers = 6, .block_layers = 1, .simulated = 1},
        {"torchao_half", .int8_layers = 2, .block_layers = 1},
        {"torchao_tables", .float_layers = 1 /* the bare _int_mm */, .block_tables = 3},
    };
    fxq_graph *g = import_case(models[_i / 2].name, _i % 2 ? "-decomposed.pt2" : ".pt2");
    fxq_run_passes(g, "simplify", NULL);
    int float_layers = 0;
    EACH_NODE(n, g) {
        float_layers += multiplies_floats(n);
    }
    fxq_run_passes(g, "lower", NULL);
    assert_ok();
    ck_assert_int_eq(float_layers, models[_i / 2].float_layers);
    ck_assert_int_eq(count_ops(g, "qlinear"),
                     models[_i / 2].int8_layers - _i % 2 * models[_i / 2].simulated);
    ck_assert_int_eq(count_ops(g, "block_linear"), models[_i / 2].block_layers);
    ck_assert_int_eq(count_ops(g, "block_gather"), models[_i / 2].block_tables);
}

/* PyTorch rounds each step to float16, so some codes of the inputs differ by one. */
START_TEST(torchaos_float16_layers_are_close_to_pytorchs) {
    int count = 0;
    const fxq_tensor *call = read_arrays("torchao_half", &count);
    const fxq_graph *g = import_case("torchao_half", _i ? "-decomposed.pt2" : ".pt2");
    const fxq_tensor *results = run_on(g, call, "cpu", NULL, 1);
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        ck_assert_double_gt(sqnr_db(&call[2 + i], &results[i]), i < 2 ? 60 : 45);
}

START_TEST(finds_whole_ops_after_decomposition) {
    fxq_graph *whole = import_case("encoder", ".pt2");
    fxq_graph *pieces = import_case("encoder", "-decomposed.pt2");
    fxq_run_passes(whole, "simplify", NULL);
    fxq_run_passes(pieces, "simplify", NULL);
    assert_ok();
    static const char *const ops[] = {"attention", "linear", "layer_norm", "gelu"};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        ck_assert_int_gt(count_ops(whole, ops[i]), 0);
        ck_assert_int_eq(count_ops(pieces, ops[i]), count_ops(whole, ops[i]));
    }
}

enum { IMPORTED, SIMPLIFIED, QUANTIZED, NATIVE, TEXT, XML, STEPS };

/* The graph after a step that its checks must survive. */
static const fxq_graph *after_step(fxq_graph *g, int step) {
    fxq_quantize_options dynamic = {sizeof dynamic, &(fxq_setting){"dynamic", "true"}, 1};
    if (step == SIMPLIFIED)
        fxq_run_passes(g, "simplify", NULL);
    if (step == QUANTIZED)
        g = keep(fxq_quantize(g, NULL, &dynamic));
    if (step == NATIVE && fxq_save(g, "saved.fxq") == FXQ_OK)
        g = keep(fxq_load(ctx, "saved.fxq"));
    if (step == TEXT)
        g = parse("%s", text_of(g, FXQ_DUMP_WEIGHTS) + strlen("fxir 1\n"));
    if (step == XML && fxq_save_xml(g, "saved.xml", FXQ_DUMP_WEIGHTS) == FXQ_OK)
        g = keep(fxq_load_xml(ctx, "saved.xml"));
    assert_ok();
    return g;
}

static void assert_stops(const fxq_graph *g, const fxq_tensor *inputs, const char *error) {
    fxq_session *session = open_session(g, NULL, NULL, 1);
    ck_assert_msg(!fxq_run(session, inputs, 2), "it ran, in spite of: %s", error);
    assert_error(error);
    fxq_interpret(g, inputs, 2, NULL, NULL);
    assert_error(error);
}

START_TEST(sizes_outside_ranges_and_guards_are_refused) {
    static const struct {
        int64_t rows, width, length;
        const char *error;
    } calls[] = {
        {2, 8, 101, "input 'x': the model was exported for x.shape[0] >= 3, but got 2"},
        {7, 8, 101, "input 'x': the model was exported for x.shape[0] <= 6, but got 7"},
        {4, 7, 101, "input 'x': the model was exported for (x.shape[1] % 2) == 0, but got 7"},
        {4, 10, 101, "x.shape[1] != 10, but got 10"},
        {4, 8, 99, "input 'y': the model was exported for y.shape[0] >= 101, but got 99"},
        {4, 8, 102, "input 'y': the model was exported for y.shape[0] == "},
        {4, 174, 101, "inputs 'x', 'y': the model was exported for 0.7*"},
    };
    const fxq_graph *g =
        after_step(import_case("guarded", _i % 2 ? "-decomposed.pt2" : ".pt2"), _i / 2);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 2, {calls[i].rows, calls[i].width}});
        fxq_tensor y = random_tensor((fxq_tensor){FXQ_F32, 1, {calls[i].length}});
        assert_stops(g, (fxq_tensor[]){x, y}, calls[i].error);
    }
    fxq_tensor small[2];
    ck_assert_int_eq(fxq_graph_small_inputs(g, small), FXQ_OK);
    ck_assert(small[0].shape[0] == 3 && small[0].shape[1] == 8 && small[1].shape[0] == 101);
}

START_TEST(values_that_break_an_assertion_are_refused) {
    static const struct {
        float x[4];
        int64_t y[3];
        const char *error;
    } calls[] = {
        {{1, 2, 3, 4}, {0, 5, 0}, "input 'y': the model asserts: u0 >= 1, but got 0"},
        {{1, 2, 3, 4}, {5, 5, 0}, "input 'y': the model asserts: Eq("},
        {{1, 2, 3, 4}, {2, 6, 0}, "== 5, but got 6"},
        {{1, 2, 3, 4}, {2, 5, -3}, ">= -2, but got -3"},
        {{1, 2, 3, 4}, {2, 5, 3}, "<= 2, but got 3"},
        {{1, 2, 3, NAN}, {2, 5, 0}, "input 'x': the model asserts: x must be \"finite\""},
        {{1, 2, 101, 4}, {2, 5, 0}, "< 100.5"},
        {{1, 2, 3, 0}, {2, 5, 0}, "input 'x': the model was exported for nonzero.shape[0] == 4"},
        {{1, 7, 3, 4}, {2, 5, 0}, "input 'x': the model asserts: seven has no root here"},
    };
    const fxq_graph *g =
        after_step(import_case("asserted", _i % 2 ? "-decomposed.pt2" : ".pt2"), _i / 2);
    if (_i / 2 != QUANTIZED)
        assert_runs_like_pytorch(g, "asserted");
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_stops(g,
                     (fxq_tensor[]){{FXQ_F32, 1, {4}, (void *)calls[i].x},
                                    {FXQ_S64, 1, {3}, (void *)calls[i].y}},
                     calls[i].error);
}

START_TEST(an_export_gives_the_same_results) {
    static const char *const names[] = {"guarded", "asserted", "lookups"};
    fxq_export_onnx(import_case(names[_i], ".pt2"), "model.onnx");
    assert_runs_like_pytorch(keep(fxq_import(ctx, "model.onnx", NULL)), names[_i]);
}

START_TEST(a_squeezed_size_of_one_is_refused_only_where_it_changes_values) {
    const fxq_graph *g = import_case("squeezed", ".pt2");
    fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 4, {1, 4, 1, 1}}),
                           random_tensor((fxq_tensor){FXQ_F32, 2, {2, 4}})};
    const fxq_tensor *y = run_on(g, inputs, NULL, NULL, 1);
    ck_assert(y && same_type(&y[0], &(fxq_tensor){FXQ_F32, 1, {3}}) &&
              same_type(&y[1], &(fxq_tensor){FXQ_F32, 2, {1, 4}}));
    inputs[1].shape[0] = 1;
    assert_stops(g, inputs,
                 "input 'y': the model was exported for a size that `squeeze` may drop != 1");
}

START_TEST(a_negative_index_is_refused_where_pytorch_refuses_it) {
    int64_t indices[8] = {0};
    indices[_i] = -1;
    assert_stops(import_case("lookups", ".pt2"),
                 (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F32, 2, {3, 2}}),
                                {FXQ_S64, 1, {COUNT_OF(indices)}, indices}},
                 "index -1 is outside axis 0");
}

START_TEST(the_manual_lists_every_operator) {
    const char *manual = read_file(source_path("docs/pt2.md"), NULL);
    aten a = {ctx, NULL, {.ctx = ctx}};
    ck_assert(aten_supports(&a, "aten.relu_.default"));
    for (const map_entry *e = a.rows.entries; e < a.rows.entries + a.rows.capacity; e++)
        if (e->key && aten_supports(&a, arena_format(scratch, "aten.%s", e->key)))
            assert_contains(manual, arena_format(scratch, "`%s`", e->key));
    arena_free(&a.arena);
}

static const char *const refusals[][2] = {
    {"unsupported", "unsupported operators: aten.lgamma.default (node \"lgamma\"), "
                    "aten.digamma.default (node \"digamma\"), aten.view.dtype (node \"view\");"},
    {"stateful", "the model changes 'total'"},
    {"stateful-decomposed", "the model changes 'total'"},
    {"diagonal_write", "a write through the view that aten.diagonal.default makes"},
    {"complex_write", "a write to memory of which aten.view_as_real.default has made a view"},
    {"complex_root", "(aten.sqrt.default): this operator is not supported on complex tensors"},
    {"training", "training mode"},
    {"training-decomposed", "training mode"},
};

START_TEST(refuses_what_it_cannot_do) {
    ck_assert_ptr_null(fxq_import(ctx, data_path(refusals[_i][0], ".pt2"), NULL));
    ck_assert_int_eq(fxq_error_status(ctx), FXQ_ERROR_UNSUPPORTED);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, refusals[_i][1]);
}

/* Copies an archive to "changed.pt2", and opens the copy. */
static zip_t *open_copy(const char *name) {
    size_t size = 0;
    const char *bytes = read_file(data_path(name, ".pt2"), &size);
    write_file("changed.pt2", bytes, size);
    zip_t *zip = zip_open("changed.pt2", 0, NULL);
    ck_assert_ptr_nonnull(zip);
    return zip;
}

static uint64_t index_of(zip_t *zip, const char *member) {
    int64_t index = zip_name_locate(zip, member, ZIP_FL_NODIR);
    ck_assert_int_ge(index, 0);
    return (uint64_t)index;
}

/* With a NUL added. */
static char *member_bytes(zip_t *zip, const char *member, size_t *size) {
    zip_stat_t entry;
    ck_assert_int_eq(zip_stat_index(zip, index_of(zip, member), 0, &entry), 0);
    char *content = arena_alloc(scratch, entry.size + 1, 1);
    zip_file_t *file = zip_fopen_index(zip, entry.index, 0);
    ck_assert_int_eq(zip_fread(file, content, entry.size), entry.size);
    zip_fclose(file);
    *size = entry.size;
    return content;
}

static char *member_text(zip_t *zip, const char *member) {
    return member_bytes(zip, member, &(size_t){0});
}

static void store_and_close(zip_t *zip, const char *member, const char *bytes, size_t size) {
    zip_source_t *source = zip_source_buffer(zip, bytes, size, 0);
    ck_assert_int_eq(zip_file_replace(zip, index_of(zip, member), source, 0), 0);
    zip_set_file_compression(zip, index_of(zip, member), ZIP_CM_STORE, 0);
    ck_assert_int_eq(zip_close(zip), 0);
}

static void replace_and_close(zip_t *zip, const char *member, const char *content) {
    store_and_close(zip, member, content, strlen(content));
}

#define PROGRAM "model.json"
#define TABLE "model_weights_config.json"

/* The first `from` in the member becomes `to`. Without `from`, the member is renamed. */
static const struct {
    const char *member, *from, *to, *error;
} damages[] = {
    {"archive_format", "pt2", "pt3", "[unsupported] expected archive_format to be 'pt2'"},
    {"archive_version", "0", "1", "[unsupported] expected archive_version to be '0'"},
    {"byteorder", "little", "big", "[unsupported] expected byteorder to be 'little'"},
    {"archive_format", NULL, "other", "[format] no torch.export archive"},
    {"archive_format", NULL, "model/data.pkl", "[unsupported] torch.save() checkpoint"},
    {"archive_format", NULL, "model/constants.pkl", "[unsupported] TorchScript"},
    {"archive_format", NULL, "serialized_exported_program.json",
     "[unsupported] PyTorch 2.7 or earlier"},
    {TABLE, NULL, "archive/data/weights/model.pt", "[unsupported] pickles its weights"},
    {TABLE, NULL, "other", "[format] lacks data/weights/model_weights_config.json"},
    {PROGRAM, NULL, "other", "[unsupported] one exported program, not 0"},
    {"weight_0", NULL, "other", "[format] lacks data/weights/weight_0"},
    {PROGRAM, "{", "[", "[format] is not JSON"},
    {PROGRAM, "\"major\": 8", "\"major\": 9", "[unsupported] expected schema version 8.x, not 9."},
    {PROGRAM, "schema_version", "other", "[format] names no schema version"},
    {PROGRAM, "\"output_specs", "\"other", "[format] no outputs"},
    {PROGRAM, "\"user_input\"", "\"token\"", "[unsupported] an input of the kind 'token'"},
    {PROGRAM, "\"parameter_name\": \"turned", "\"parameter_name\": \"other",
     "[format] does not list it"},
    {PROGRAM, "\"name\": \"bias\"", "\"name\": \"gain\"",
     "[unsupported] the argument `gain` is not supported"},
    {PROGRAM, "aten.relu.", "aten.sum.", "do not give the shape that PyTorch recorded"},
    {PROGRAM, "\"tensor_values", "\"other", "[format] the type of 'x' is missing"},
    {TABLE, "\"use_pickle\": false", "\"use_pickle\": true",
     "[format] the tensor subclass is cut off or damaged"},
    {TABLE, "\"dtype\": 7", "\"dtype\": 9", "[unsupported] complex32 tensors are not supported"},
    {TABLE, "\"dtype\": 7", "\"dtype\": 4", "[format] the type that the graph expects"},
    {TABLE, "\"layout\": 7", "\"layout\": 1", "[unsupported] sparse tensors"},
    {TABLE, "\"storage_offset\": {\"as_int\": 0", "\"storage_offset\": {\"as_int\": 40",
     "[format] needs more than"},
    {TABLE, "\"strides\": [{\"as_int\": ", "\"strides\": [{\"as_int\": 900000000000000000",
     "[format] needs more than"},
    {TABLE, "\"strides\": [{\"as_int\": ", "\"strides\": [{\"as_int\": -",
     "[format] plain sizes and strides"},
    {TABLE, "\"sizes\": [{\"as_int\": ", "\"sizes\": [{\"as_int\": 9000000000",
     "[format] needs more than"},
};

START_TEST(names_the_damage) {
    zip_t *zip = open_copy("weights");
    const char *member = damages[_i].member;
    if (damages[_i].from) {
        const char *content = member_text(zip, member);
        const char *at = strstr(content, damages[_i].from);
        ck_assert_ptr_nonnull(at);
        replace_and_close(zip, member,
                          arena_format(scratch, "%.*s%s%s", (int)(at - content), content,
                                       damages[_i].to, at + strlen(damages[_i].from)));
    } else {
        ck_assert_int_eq(zip_file_rename(zip, index_of(zip, member), damages[_i].to, 0), 0);
        ck_assert_int_eq(zip_close(zip), 0);
    }
    ck_assert_ptr_null(fxq_import(ctx, "changed.pt2", NULL));
    assert_error(damages[_i].error);
}

/* In the first weight's pickle, `from` becomes `to`. Its codes are 5 by 32, in the storage "0". */
static const struct {
    const char *from, *to, *error;
} pickle_damages[] = {
    {"IntxUnpackedToInt8Tensor\n", "Float8Tensor\n",
     "[unsupported] weight 'groups4.weight': its pickle names torchao.quantization.Float8Tensor,"},
    {"collections\nOrderedDict", "builtins\nprint", "[unsupported] names builtins.print,"},
    {"torch._tensor\n_rebuild_from_type_v2", "torch\nSize", "[format] holds no tensor subclass"},
    {"qdata", "other", "[format] has no inner tensor 'qdata'"},
    {"scale", "qdata", "[format] with different names"},
    {"CharStorage", "ByteStorage", "[format] the type that the graph expects"},
    {"CharStorage", "float32", "[format] expected a storage"},
    {"0q\x14", "9q\x14", "[format] lacks data/9"},
    {"K\x05K \x86q\x17", "K\x06K \x86q\x17", "[format] needs more than the 160 bytes"},
    {"K\x05K \x86q\x17", "K\x04K \x86q\x17", "[format] the type that the graph expects"},
    {"K K\x01\x86q\x18", "J\xff\xff\xff\xffK\x01\x86q\x18", "[format] sizes and strides"},
    {"K K\x01\x86q\x18", "\x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7fK\x01\x86q\x18",
     "[format] needs more than"},
};

START_TEST(names_the_damage_in_a_tensor_subclass) {
    size_t size = 0;
    zip_t *outer = open_copy("torchao_small");
    const char *bytes = member_bytes(outer, "weight_0", &size);
    write_file("weight.zip", bytes, size);
    zip_t *inner = zip_open("weight.zip", 0, NULL);
    bytes = member_bytes(inner, "data.pkl", &size);
    const size_t cut = strlen(pickle_damages[_i].from);
    const char *at = memmem(bytes, size, pickle_damages[_i].from, cut);
    ck_assert_ptr_nonnull(at);
    text changed = {.ctx = ctx};
    text_append(&changed, bytes, (size_t)(at - bytes));
    text_add(&changed, pickle_damages[_i].to);
    text_append(&changed, at + cut, size - cut - (size_t)(at - bytes));
    store_and_close(inner, "data.pkl", changed.chars, changed.length);
    text_free(&changed);
    bytes = read_file("weight.zip", &size);
    store_and_close(outer, "weight_0", bytes, size);
    ck_assert_ptr_null(fxq_import(ctx, "changed.pt2", NULL));
    assert_error(pickle_damages[_i].error);
}

/* The program's guards become one other. Its inputs are x of [6, 12] and y of [103]. */
static fxq_graph *with_guard(const char *code) {
    zip_t *zip = open_copy("guarded");
    const char *content = member_text(zip, PROGRAM);
    const char *at = strstr(content, "\"guards_code\"");
    ck_assert_ptr_nonnull(at);
    replace_and_close(zip, PROGRAM,
                      arena_format(scratch, "%.*s\"guards_code\": [\"%s\"], \"old_%s",
                                   (int)(at - content), content, code, at + 1));
    fxq_graph *g = fxq_import(ctx, "changed.pt2", NULL);
    return g ? keep(g) : NULL;
}

START_TEST(guards_mean_what_they_do_in_python) {
#define ROWS "L['x'].size()[0]"
#define LENGTH "L['flat_args'][1].size()[0]"
    // NOLINTBEGIN(bugprone-suspicious-missing-comma)
    static const char *const truths[] = {
        "2 + 3*" ROWS " - 1 - 1 == 18",
        "(-1) + " LENGTH " // 10 == 9 and -" LENGTH " % 10 == 7",
        "not (" ROWS " > 6) and (" ROWS " < 6 or " ROWS " <= 6)",
        "max(1, 2, " ROWS ") + min(9223372036854775807, " LENGTH ") >= 109",
        "abs(1 - " ROWS ") == 5",
        ROWS " ** 2 == 36 and (" ROWS " & 3 | 8 ^ 1) == 11",
        "math.trunc(0.7*torch.sym_float(" ROWS ")) == 4 and math.ceil(" ROWS " / 4) == 2",
        "round(torch._sym_sqrt(" LENGTH ")) == 10 and math.floor(math.log2(" LENGTH ")) == 6",
        "(1 if " ROWS " != 6 else 2) == 2 and " ROWS " < math.inf",
        "cast_symbool_to_symint_guardless(" ROWS " == 6) == 1 and True",
        "L['kwargs']['y'].size()[0] == 103",
    };
    // NOLINTEND(bugprone-suspicious-missing-comma)
    fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {6, 12}}),
                           random_tensor((fxq_tensor){FXQ_F32, 1, {103}})};
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        ck_assert_msg(fxq_interpret(with_guard(truths[i]), inputs, 2, NULL, NULL) == FXQ_OK,
                      "%s: %s", truths[i], fxq_error_message(ctx));
        assert_stops(with_guard(arena_format(scratch, "not (%s)", truths[i])), inputs,
                     "the model was exported for not (");
    }
    const char *doubling = arena_format(scratch, LENGTH "%s == 103", repeated(" % (1000 - #)", 20));
    ck_assert_int_eq(fxq_interpret(with_guard(doubling), inputs, 2, NULL, NULL), FXQ_OK);
    const char *unknown[] = {"L['z'].size()[0] > 1", "L['x'].size()[2] > 1", "1 >", "f(1)", "L['x",
                             repeated("(", 500)};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        ck_assert_ptr_null(with_guard(unknown[i]));
        assert_refusal(FXQ_ERROR_UNSUPPORTED, "`: it is not understood");
    }
}

START_TEST(a_cut_or_flipped_archive_is_refused_or_unchanged) {
    size_t size = 0;
    char *bytes = read_file(data_path("weights", ".pt2"), &size);
    const char *whole = text_of(import_case("weights", ".pt2"), FXQ_DUMP_WEIGHTS);
    write_file("changed.pt2", bytes, size - 30);
    ck_assert_ptr_null(fxq_import(ctx, "changed.pt2", NULL));
    assert_refusal(FXQ_ERROR_FORMAT, "cut off");
    for (size_t at = 0; at < size; at += 29) {
        bytes[at] ^= 0x10;
        write_file("changed.pt2", bytes, size);
        bytes[at] ^= 0x10;
        fxq_graph *g = fxq_import(ctx, "changed.pt2", NULL);
        if (g)
            ck_assert_str_eq(text_of(keep(g), FXQ_DUMP_WEIGHTS), whole);
        else
            assert_bad_input("changed.pt2: ");
    }
}

/* Changes the first digit of a number, or its sign, somewhere in the program. */
static void change_a_number(char *content) {
    char *at = content + random_int(0, (int64_t)strlen(content) - 1);
    at = strstr(at, random_int(0, 1) ? "\"as_int\": " : "\"as_ints\": [");
    at = at ? at + strcspn(at, "0123456789") : NULL;
    if (at && random_int(0, 2) == 0 && at[-1] == ' ')
        at[-1] = '-';
    else if (at && *at)
        *at = (char)('0' + random_int(0, 9));
}

START_TEST(wrong_numbers_give_an_error_or_a_valid_graph) {
    seed((uint64_t)_i);
    int rounds = (int)strtol(setting("FXQ_PT2_ROUNDS", "8"), NULL, 10);
    for (int round = 0; round < rounds; round++) {
        zip_t *zip = open_copy(cases[_i]);
        char *content = member_text(zip, PROGRAM);
        change_a_number(content);
        replace_and_close(zip, PROGRAM, content);
        fxq_graph *g = fxq_import(ctx, "changed.pt2", NULL);
        if (g)
            ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
        else
            assert_bad_input("changed.pt2: ");
        fxq_graph_free(g);
    }
}

START_TEST(running_out_of_memory_is_an_error) {
    const char *path = data_path(
        (const char *[]){"weights", "subgraphs", "guarded", "asserted", "resynthesis"}[_i], ".pt2");
    fxq_graph *g = NULL;
    for (long failing = 1; !g; failing++) {
        memory.fail_at = memory.allocations + failing;
        g = fxq_import(ctx, path, NULL);
        ck_assert_int_eq(fxq_error_status(ctx), g ? FXQ_OK : FXQ_ERROR_MEMORY);
        fxq_error_clear(ctx);
    }
    memory.fail_at = 0;
    keep(g);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, matches_pytorch, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, matches_pytorch_after_decomposition, 0, COUNT_OF(cases));
    tcase_add_test(tests, interpolation_picks_pytorchs_pixels);
    tcase_add_test(tests, the_inverse_stft_matches_pytorch);
    tcase_add_test(tests, odd_values_and_scalars_match_pytorch);
    tcase_add_test(tests, keeps_names_and_module_paths);
    tcase_add_loop_test(tests, quantized_layers_reach_the_int8_kernels, 0, 2);
    tcase_add_loop_test(tests, torchaos_layers_keep_their_codes, 0, 8);
    tcase_add_loop_test(tests, torchaos_float16_layers_are_close_to_pytorchs, 0, 2);
    tcase_add_test(tests, finds_whole_ops_after_decomposition);
    tcase_add_loop_test(tests, sizes_outside_ranges_and_guards_are_refused, 0, 2 * STEPS);
    tcase_add_loop_test(tests, values_that_break_an_assertion_are_refused, 0, 2 * STEPS);
    tcase_add_loop_test(tests, an_export_gives_the_same_results, 0, 3);
    tcase_add_test(tests, a_squeezed_size_of_one_is_refused_only_where_it_changes_values);
    tcase_add_loop_test(tests, a_negative_index_is_refused_where_pytorch_refuses_it, 0, 7);
    tcase_add_test(tests, guards_mean_what_they_do_in_python);
    tcase_add_test(tests, the_manual_lists_every_operator);
    tcase_add_loop_test(tests, refuses_what_it_cannot_do, 0, COUNT_OF(refusals));
    tcase_add_loop_test(tests, names_the_damage, 0, COUNT_OF(damages));
    tcase_add_loop_test(tests, names_the_damage_in_a_tensor_subclass, 0, COUNT_OF(pickle_damages));
    tcase_add_test(tests, a_cut_or_flipped_archive_is_refused_or_unchanged);
    tcase_add_loop_test(tests, wrong_numbers_give_an_error_or_a_valid_graph, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, running_out_of_memory_is_an_error, 0, 5);
}
