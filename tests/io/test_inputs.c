/* Files that change while they are in use, files of the wrong kind, and the memory of reading. */
#include "io/onnx/export/exporter.h"
#include "onnx/sketch.h"
#include "support/models.h"

#include <fcntl.h>
#include <fxq/dump.h>
#include <fxq/io.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

START_TEST(a_loaded_model_outlives_writes_into_its_file) {
    fxq_graph *g = small_cnn();
    fxq_save(g, "model.fxq");
    size_t size = 0;
    char *bytes = read_file("model.fxq", &size);
    fxq_graph *loaded = keep(fxq_import(ctx, "model.fxq", NULL));
    write_file("model.fxq", memset(bytes, 0x55, size), _i ? size : 0);
    ck_assert_str_eq(text_of(loaded, FXQ_DUMP_WEIGHTS), text_of(g, FXQ_DUMP_WEIGHTS));
}
END_TEST

START_TEST(samples_that_change_under_a_job_are_an_error) {
    const char *path = _i % 2 ? "a.npy" : "a.npz";
    fxq_tensor rows = random_tensor((fxq_tensor){FXQ_F32, 2, {4, 3}});
    fxq_save_arrays(ctx, path, (const char *[]){"x"}, &rows, 1);
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{1}, {1}}, 0), 0);
    fxq_samples *data =
        fxq_data_open(parse("%%x = placeholder : f32[1, 3]\noutput(%%x)"), path, NULL);
    ck_assert(data->read(data->user, 0));
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    write_file(path, bytes, _i / 2 ? size : 10);
    ck_assert(!data->read(data->user, 1));
    assert_refusal(FXQ_ERROR_IO, "the file changed while it was in use");
    fxq_data_free(data);
}
END_TEST

#define BYTES(string) (string), sizeof(string) - 1

static const struct {
    const char *bytes;
    size_t size;
    const char *name;
} strangers[] = {
    {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 46827\n"),
     "Git LFS pointer"},
    {BYTES("/annex/objects/SHA256E-s46827--4d7a.onnx\n"), "git-annex pointer"},
    {BYTES("\x10\0\0\0\0\0\0\0{\"w\":{}}        "), "safetensors"},
    {BYTES("GGUF\3\0\0\0"), "GGUF"},
    {BYTES("\x1c\0\0\0TFL3"), "TensorFlow Lite"},
    {BYTES("\x80\x04\x95"), "pickle"},
    {BYTES("\x1f\x8b\x08"), "gzip"},
    {BYTES("\n<!DOCTYPE html>\n<html>"), "HTML page"},
    {BYTES("\xff\xfe"
           "f\0x\0i\0r\0"),
     "UTF-16"},
};

START_TEST(a_file_of_another_kind_is_called_what_it_is) {
    const fxq_graph *g = parse("%%x = placeholder : f32[1, 3, 2, 2]\noutput(%%x)");
    static const char *const paths[] = {"file", "file.npz", "file.png"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        write_file(paths[i], strangers[_i].bytes, strangers[_i].size);
        fxq_data_open(g, paths[i], NULL);
        assert_refusal(FXQ_ERROR_FORMAT, strangers[_i].name);
    }
    fxq_import(ctx, "file", NULL);
    assert_refusal(FXQ_ERROR_FORMAT, strangers[_i].name);
    fxq_load(ctx, "file");
    assert_refusal(FXQ_ERROR_FORMAT, strangers[_i].name);
    fxq_load_xml(ctx, "file");
    assert_refusal(FXQ_ERROR_FORMAT, strangers[_i].name);
}
END_TEST

static fxq_graph *one_weight(fxq_tensor weight) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_add_output(g, "w", fxq_add_constant(g, "w", &weight));
    return g;
}

START_TEST(a_pointer_in_place_of_weights_or_statistics_is_named) {
    onnx_export(one_weight(random_tensor((fxq_tensor){FXQ_F32, 1, {300}})), "m.onnx", 1);
    write_file("m.onnx.data", strangers->bytes, strangers->size);
    fxq_import(ctx, "m.onnx", NULL);
    assert_refusal(FXQ_ERROR_FORMAT, "external data 'm.onnx.data': the file is a Git LFS pointer");
    fxq_stats_load(ctx, "m.onnx.data");
    assert_refusal(FXQ_ERROR_FORMAT, "Git LFS pointer");
}
END_TEST

static void write_lines(const char *path, const char *lines, const char *ending) {
    text all = {.ctx = ctx};
    for (const char *c = lines; *c; c++)
        text_append(&all, *c == '\n' ? ending : c, *c == '\n' ? strlen(ending) : 1);
    write_file(path, all.chars, all.length);
    text_free(&all);
}

START_TEST(a_comment_ends_at_any_line_ending) {
    const char *ending = (const char *[]){"\n", "\r\n", "\r"}[_i];
    write_lines(
        "graph",
        "# two\nfxir 1\n%x = placeholder : f32[1] # in\n%a = relu(%x)\n%b = relu(%a)\noutput(%b)\n",
        ending);
    write_lines("rules", "# once is enough\ntwice: relu(relu(x)) -> relu(x)\n", ending);
    write_lines("wrong", "# once is enough\n\n  twice relu(x)\n", ending);
    fxq_graph *g = keep(fxq_import(ctx, "graph", NULL));
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, "rules");
    ck_assert(fxq_rewrite(g, rules) == 1 && count_ops(g, "relu") == 1);
    fxq_rules_load(rules, "wrong");
    assert_refusal(FXQ_ERROR_FORMAT, "line 3, column 9");
    fxq_rules_free(rules);
}
END_TEST

static size_t held_bytes, peak_bytes;

static void *allocate_counting(void *user, size_t bytes, size_t alignment) {
    (void)user;
    void *block = aligned_alloc(alignment, bytes);
    held_bytes += malloc_usable_size(block);
    peak_bytes = held_bytes > peak_bytes ? held_bytes : peak_bytes;
    return block;
}

static void release_counting(void *user, void *block) {
    (void)user;
    held_bytes -= malloc_usable_size(block);
    free(block);
}

typedef enum storage { RAW, FLOATS, INT32S, INT64S } storage;

/* A model whose output is one weight, with its elements in that field. */
static void save_weight(const fxq_tensor *w, storage place) {
    Onnx__Model *model = sketch_model("() -> (w) { weight w f32[1]{0} }");
    Onnx__Tensor *t = model->graph->initializers[0];
    size_t count = (size_t)tensor_count(w);
    t->dims[0] = w->shape[0];
    t->element_type = onnx_element_types[w->dtype];
    t->has_raw = place == RAW;
    t->raw = (ProtobufCBinaryData){tensor_bytes(w), w->data};
    t->floats = w->data;
    t->n_floats = place == FLOATS ? count : 0;
    t->int64s = w->data;
    t->n_int64s = place == INT64S ? count : 0;
    t->n_int32s = place == INT32S ? count : 0;
    t->int32s = ARENA_NEW(scratch, int32_t, count);
    for (size_t i = 0; i < t->n_int32s; i++)
        t->int32s[i] = (int32_t)element_integer(w, (int64_t)i);
    save_model(model, "m.onnx");
}

static const fxq_dtype stored_types[] = {[RAW] = FXQ_F32, FXQ_F32, FXQ_S8, FXQ_S64};

START_TEST(reading_onnx_holds_the_weights_once) {
    fxq_tensor w = random_tensor((fxq_tensor){stored_types[_i], 1, {1 << 22}});
    save_weight(&w, (storage)_i);
    fxq_context *counted = fxq_context_new(&(fxq_context_options){
        sizeof(fxq_context_options), NULL, allocate_counting, release_counting});
    peak_bytes = 0;
    fxq_graph *g = fxq_import(counted, "m.onnx", NULL);
    ck_assert_msg(g, "%s", fxq_error_message(counted));
    ck_assert(same_bytes(fxq_node_tensor(fxq_graph_output(g, 0)), &w));
    ck_assert_uint_lt(peak_bytes, tensor_bytes(&w) * 11 / 10);
    fxq_graph_free(g);
    fxq_context_free(counted);
}
END_TEST

/* Short lists are unpacked with their message, and long ones are fetched from the file. */
START_TEST(a_weight_of_any_length_reads_back) {
    for (int round = 0; round < 60; round++) {
        fxq_tensor w =
            random_tensor((fxq_tensor){stored_types[_i], 1, {random_int(1, 10 << round % 10)}});
        save_weight(&w, (storage)_i);
        const fxq_graph *g = keep(fxq_import(ctx, "m.onnx", NULL));
        assert_ok();
        ck_assert(same_bytes(fxq_node_tensor(fxq_graph_output(g, 0)), &w));
    }
}
END_TEST

START_TEST(elements_that_are_not_all_in_the_file_are_refused) {
    Onnx__Model *model = sketch_model("() -> (w) { weight w s8[1]{0} }");
    Onnx__Tensor *t = model->graph->initializers[0];
    t->has_raw = false;
    t->int32s = ARENA_NEW(scratch, int32_t, 1000);
    t->n_int32s = 1000;
    static const int64_t claims[] = {999, 1001, 1LL << 40};
    for (size_t i = 0; i < COUNT_OF(claims); i++) {
        t->dims[0] = claims[i];
        save_model(model, "m.onnx");
        fxq_import(ctx, "m.onnx", NULL);
        assert_refusal(FXQ_ERROR_FORMAT, "bytes of data, found 1000");
    }
    t->n_int32s = 0;
    Onnx__Place forged = ONNX__PLACE__INIT;
    forged.length = 1LL << 40;
    t->left = &forged;
    save_model(model, "m.onnx");
    fxq_import(ctx, "m.onnx", NULL);
    assert_error("its elements lie outside the file");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_loaded_model_outlives_writes_into_its_file, 0, 2);
    tcase_add_loop_test(tests, samples_that_change_under_a_job_are_an_error, 0, 4);
    tcase_add_loop_test(tests, a_file_of_another_kind_is_called_what_it_is, 0, COUNT_OF(strangers));
    tcase_add_test(tests, a_pointer_in_place_of_weights_or_statistics_is_named);
    tcase_add_loop_test(tests, a_comment_ends_at_any_line_ending, 0, 3);
    tcase_add_loop_test(tests, reading_onnx_holds_the_weights_once, 0, COUNT_OF(stored_types));
    tcase_add_loop_test(tests, a_weight_of_any_length_reads_back, 0, COUNT_OF(stored_types));
    tcase_add_test(tests, elements_that_are_not_all_in_the_file_are_refused);
}
