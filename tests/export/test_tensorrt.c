/* The two hand-offs to TensorRT, read back as plain ONNX messages. */
#include "cli/shell.h"
#include "onnx.pb-c.h"
#include "support/models.h"

#include <fxq/io.h>
#include <jansson.h>
#include <unistd.h>

enum { ONNX_FLOAT = 1, ONNX_INT8 = 3 };

static Onnx__Model *read_model(const char *path) {
    size_t size = 0;
    assert_ok();
    const char *bytes = read_file(path, &size);
    return onnx__model__unpack(NULL, size, (const uint8_t *)bytes);
}

static const Onnx__Tensor *stored(const Onnx__Graph *g, const char *name) {
    for (size_t i = 0; i < g->n_initializers; i++)
        if (strcmp(g->initializers[i]->name, name) == 0)
            return g->initializers[i];
    return NULL;
}

static const Onnx__Node *maker(const Onnx__Graph *g, const char *name) {
    for (size_t i = 0; i < g->n_nodes; i++)
        if (strcmp(g->nodes[i]->outputs[0], name) == 0)
            return g->nodes[i];
    return NULL;
}

static bool is_op(const Onnx__Node *n, const char *op) {
    return n && strcmp(n->op, op) == 0;
}

static fxq_graph *for_target(const fxq_graph *g, const char *target) {
    fxq_samples samples = random_samples(g, 8);
    return keep(fxq_quantize(g, &samples, OPTIONS({"target", target})));
}

static void check_layer(const Onnx__Graph *g, const Onnx__Node *n) {
    const Onnx__Node *x = maker(g, n->inputs[0]);
    const Onnx__Node *w = maker(g, n->inputs[1]);
    ck_assert(is_op(x, "DequantizeLinear") && is_op(maker(g, x->inputs[0]), "QuantizeLinear"));
    ck_assert(is_op(w, "DequantizeLinear") && stored(g, x->inputs[1])->n_dims == 0);
    int64_t axis = w->attributes[0]->integer;
    ck_assert_int_eq(axis, is_op(n, "MatMul"));
    ck_assert_int_eq(stored(g, w->inputs[1])->dims[0], stored(g, w->inputs[0])->dims[axis]);
    ck_assert(n->n_inputs < 3 || stored(g, n->inputs[2])->element_type == ONNX_FLOAT);
}

START_TEST(the_explicit_form_is_symmetric_with_float_biases) {
    fxq_export_onnx(for_target(_i ? small_encoder() : small_cnn(), "tensorrt"), "m.onnx");
    Onnx__Model *model = read_model("m.onnx");
    const Onnx__Graph *g = model->graph;
    int layers = 0;
    for (Onnx__Node **n = g->nodes; n < g->nodes + g->n_nodes; n++) {
        if (strstr((*n)->op, "uantizeLinear")) {
            const Onnx__Tensor *zero = stored(g, (*n)->inputs[2]);
            ck_assert_int_eq(zero->element_type, ONNX_INT8);
            for (size_t i = 0; i < zero->raw.len; i++)
                ck_assert_int_eq(zero->raw.data[i], 0);
        } else if ((*n)->n_inputs > 1 && strcmp((*n)->op, "Add") != 0 &&
                   is_op(maker(g, (*n)->inputs[1]), "DequantizeLinear")) {
            check_layer(g, *n);
            layers++;
        }
    }
    ck_assert_int_eq(layers, 3);
    onnx__model__free_unpacked(model, NULL);
}
END_TEST

#define S8 "dtype=s8, qmin=-128, qmax=127"

static fxq_graph *with_pairs(const char *second_output) {
    return parse(
        "%%x = placeholder \"raw input\" : f32[n, 2]\n%%z = get_attr : s32[] = [0]\n"
        "%%half = get_attr : f32[] = [0.5]\n%%two = get_attr : f32[] = [2]\n"
        "%%wq = get_attr : s8[2, 2] = [1, -2, 3, 4]\n%%ws = get_attr : f32[2] = [0.5, 2]\n"
        "%%wz = get_attr : s32[2] = [0, 0]\n%%w = dequantize(%%wq, %%ws, %%wz, " S8 ")\n"
        "%%q = quantize(%%x, %%half, %%z, " S8 ")\n%%d = dequantize(%%q, %%half, %%z, " S8 ")\n"
        "%%t = linear(%%d, %%w)\n%%tq = quantize(%%t, %%half, %%z, " S8 ")\n"
        "%%narrow = dequantize(%%tq, %%half, %%z, " S8 ")\n%%uq = quantize(%%t, %%two, %%z, " S8
        ")\n"
        "%%wide = dequantize(%%uq, %%two, %%z, " S8 ")\n%%r = reshape(%%wide, shape=[2*n])\n"
        "%%e = neg(%%r)\noutput(\"logits\" = %%narrow, \"other\" = %s)",
        second_output);
}

START_TEST(ranges_go_by_the_names_in_the_file) {
    fxq_export_implicit(with_pairs("%e"), "trt");
    assert_ok();
    ck_assert_str_eq(read_file("trt/calibration.cache", NULL),
                     "TRT-8600-EntropyCalibration2\nlogits: 40000000\nr: 40000000\n"
                     "raw input: 3f000000\n");
    json_t *expected = json_loads(
        "{\"logits\": [-256.0, 254.0], \"r\": [-256.0, 254.0], \"raw input\": [-64.0, 63.5]}", 0,
        NULL);
    json_t *actual = json_load_file("trt/ranges.json", 0, NULL);
    ck_assert(json_equal(expected, actual));
    json_decref(expected);
    json_decref(actual);
    const fxq_graph *g = keep(fxq_import(ctx, "trt/model.onnx", NULL));
    const float *y = interpret(g, &(fxq_tensor){FXQ_F32, 2, {1, 2}, (float[]){0.125F, 1}})->data;
    ck_assert(y[0] == -0.9375F && y[1] == 8.75F);
}
END_TEST

START_TEST(a_name_that_onnx_runtime_would_cut_is_reported) {
    fxq_graph *g = with_pairs("%e");
    fxq_export_implicit(g, "trt");
    ck_assert_str_eq(text_string(&warnings), "");
    fxq_add_output(g, "flat:0", node_named(g, "r"));
    fxq_export_implicit(g, "trt");
    assert_ok();
    assert_contains(read_file("trt/calibration.cache", NULL), "\nflat:0: 40000000\n");
    assert_contains(text_string(&warnings), "'flat:0'");
}
END_TEST

/* Each quantized tensor of the explicit file has a twin in the other, made by the same node. */
START_TEST(a_whole_model_has_a_range_for_each_quantized_tensor) {
    fxq_graph *q = for_target(_i ? small_encoder() : small_cnn(), "tensorrt");
    fxq_export_onnx(q, "m.onnx");
    fxq_export_implicit(q, "trt");
    Onnx__Model *models[] = {read_model("m.onnx"), read_model("trt/model.onnx")};
    const Onnx__Graph *g = models[0]->graph;
    const Onnx__Graph *plain = models[1]->graph;
    json_t *ranges = json_load_file("trt/ranges.json", 0, NULL);
    size_t found = 0;
    for (Onnx__Node **n = g->nodes; n < g->nodes + g->n_nodes; n++) {
        if (!is_op(*n, "QuantizeLinear"))
            continue;
        const char *name = (*n)->inputs[0];
        float scale = 0;
        memcpy(&scale, stored(g, (*n)->inputs[1])->raw.data, sizeof scale);
        ck_assert(json_real_value(json_array_get(json_object_get(ranges, name), 1)) ==
                  127.0 * scale);
        ck_assert(maker(g, name) ? is_op(maker(plain, name), maker(g, name)->op)
                                 : strcmp(plain->inputs[0]->name, name) == 0);
        found++;
    }
    ck_assert(found >= 2 && json_object_size(ranges) >= found);
    for (size_t i = 0; i < plain->n_nodes; i++)
        ck_assert(!strstr(plain->nodes[i]->op, "uantizeLinear"));
    json_decref(ranges);
    onnx__model__free_unpacked(models[0], NULL);
    onnx__model__free_unpacked(models[1], NULL);
}
END_TEST

START_TEST(other_models_are_refused_and_nothing_is_written) {
    fxq_export_implicit(for_target(small_cnn(), "onnxruntime"), "trt");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "quantize for the target tensorrt");
    fxq_export_implicit(with_pairs("%q"), "trt");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "node \"q\" (quantize)");
    fxq_export_implicit(small_cnn(), "trt");
    assert_error("no activation is quantized");
    ck_assert(access("trt", F_OK) != 0);
    fxq_export_implicit(with_pairs("%e"), "missing/trt");
    assert_refusal(FXQ_ERROR_IO, "missing/trt: cannot make the folder");
}
END_TEST

START_TEST(the_command_writes_both_forms) {
    succeed("$FXQ quantize model.onnx --calib calib.npz --target tensorrt -o q.fxq --implicit a");
    succeed("$FXQ dump q.fxq --implicit b && diff -r a b && ls a");
    ck_assert_str_eq(out, "calibration.cache\nmodel.onnx\nranges.json\n");
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --calib calib.npz -o q.fxq --implicit c"), 2);
    assert_contains(err, "--implicit needs --target tensorrt");
    shell("$FXQ quantize model.onnx --calib calib.npz --target tensorrt -o q.fxq --implicit c "
          "--io-type uint8");
    assert_contains(err, "cannot go with --io-type uint8");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_explicit_form_is_symmetric_with_float_biases, 0, 2);
    tcase_add_test(tests, ranges_go_by_the_names_in_the_file);
    tcase_add_test(tests, a_name_that_onnx_runtime_would_cut_is_reported);
    tcase_add_loop_test(tests, a_whole_model_has_a_range_for_each_quantized_tensor, 0, 2);
    tcase_add_test(tests, other_models_are_refused_and_nothing_is_written);
    tcase_add_test(tests, the_command_writes_both_forms);
}
