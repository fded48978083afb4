/* Exports in ONNX Runtime on x86 without VNNI, whose kernels for u8 by s8 codes saturate.
 * `tools/check/export.py sessions` compares the pass that imitates it with the real one. */
#include "support/models.h"

#include <fxq/io.h>
#include <fxq/measure.h>

static const char *const targets[] = {"cpu", "fbgemm", "onnxruntime", "tensorrt", "xnnpack"};

#define WEIGHT(name, shape) "%" name " = get_attr : f32[" shape "] = range(-1, 1)\n"
#define TWO_LAYERS(x, w, v, op, between, literals)                                             \
    "%x = placeholder : f32[" x "]\n" WEIGHT("w", w) WEIGHT("v", v)                            \
        WEIGHT("b", "6") "%a = " op "(%x, %w, %b" literals ")\n%r = " between "(%a)\n%y = " op \
                         "(%r, %v" literals ")\noutput(%y)"

/* Under fbgemm, a tanh gives codes of the whole range. */
static const char *const models[] = {
    TWO_LAYERS("n, 33", "6, 33", "8, 6", "linear", "relu", ""),
    TWO_LAYERS("n, 5, 32", "6, 32", "16, 6", "linear", "tanh", ""),
    TWO_LAYERS("n, 3, 6, 6", "6, 3, 3, 3", "4, 6, 1, 1", "conv", "tanh", ""),
    TWO_LAYERS("n, 3, 8, 8", "6, 1, 3, 3", "6, 2, 3, 3", "conv", "relu", ", groups=3"),
};
enum { LINEAR_MODELS = 2 };

static fxq_graph *read_back(const fxq_graph *g) {
    fxq_export_onnx(g, "model.onnx");
    fxq_graph *back = keep(fxq_import(ctx, "model.onnx", NULL));
    assert_ok();
    return back;
}

static fxq_graph *after(const fxq_graph *g, const char *passes) {
    fxq_graph *copy = keep(fxq_graph_clone(g));
    fxq_run_passes(copy, passes, NULL);
    assert_ok();
    return copy;
}

static int count_int8_layers(const fxq_graph *g) {
    const fxq_graph *lowered = after(g, "simplify, lower");
    return count_ops(lowered, "qlinear") + count_ops(lowered, "qconv");
}

static int64_t int8_macs(const fxq_graph *g, const fxq_tensor *inputs) {
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(g, inputs, &cost);
    assert_ok();
    return cost.int8_macs;
}

static void assert_comes_back_exact(const fxq_graph *model, const fxq_quantize_options *options,
                                    int int8_layers) {
    fxq_samples samples = random_samples(model, 16);
    const fxq_tensor *inputs = random_inputs(model);
    const fxq_graph *g = keep(fxq_quantize(model, &samples, options));
    const fxq_graph *back = read_back(g);
    ck_assert_int_eq(count_int8_layers(back), int8_layers);
    ck_assert_int_eq(int8_macs(back, inputs), int8_macs(g, inputs));
    ck_assert_double_gt(agreement_db(model, after(back, "saturate-pairs"), &samples),
                        agreement_db(model, g, &samples) - 0.5);
    ck_assert_ptr_null(strstr(text_string(&warnings), "saturate"));
}

START_TEST(each_target_comes_back_in_int8_and_does_not_saturate) {
    const char *target = targets[_i];
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        const fxq_graph *model = with_random_weights(models[i]);
        assert_comes_back_exact(model, OPTIONS({"target", target}), 2);
        assert_comes_back_exact(model, OPTIONS({"target", target}, {"weight-only", "true"}), 0);
        if (_i < 3 && i < LINEAR_MODELS)
            assert_comes_back_exact(model, OPTIONS({"target", target}, {"dynamic", "true"}), 2);
    }
}
END_TEST

START_TEST(unpaired_weights_do_not_saturate_under_u8_activations) {
    assert_comes_back_exact(with_random_weights(models[_i]),
                            OPTIONS({"target", "onnxruntime"}, {"weight", "minmax(paired=false)"}),
                            2);
}
END_TEST

START_TEST(under_s8_activations_they_get_a_warning_and_the_true_figure) {
    const fxq_graph *model = with_random_weights(models[_i]);
    fxq_samples samples = random_samples(model, 16);
    const fxq_graph *back = read_back(keep(fxq_quantize(
        model, &samples, OPTIONS({"target", "xnnpack"}, {"weight", "minmax(paired=false)"}))));
    assert_contains(text_string(&warnings), "without VNNI");
    const fxq_graph *session = after(back, "saturate-pairs");
    ck_assert_double_lt(agreement_db(model, session, &samples),
                        agreement_db(model, back, &samples) - 3);
    ck_assert_int_eq(count_ops(after(session, "saturate-pairs"), "pair_overflow"), 2);
}
END_TEST

START_TEST(weights_stay_s8_where_seven_bits_keep_them_exact) {
    const fxq_graph *model = with_random_weights(models[0]);
    fxq_samples samples = random_samples(model, 4);
    const fxq_graph *g = keep(fxq_quantize(model, &samples, OPTIONS({"target", "fbgemm"})));
    assert_contains(text_of(read_back(g), 0), "get_attr \"w\" : s8[6, 33]");
}
END_TEST

START_TEST(shared_weights_become_u8_once_and_keep_their_values) {
    const fxq_graph *g =
        parse("%s", "%x = placeholder : u8[2, 2]\n%s = get_attr : f32[] = [0.5]\n"
                    "%z = get_attr : s32[] = [3]\n%c = get_attr : s8[2, 2] = [127, 2, -128, 0]\n"
                    "%d = dequantize(%x, %s, %z)\n"
                    "%w = dequantize(%c, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                    "%v = dequantize(%c, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                    "%a = linear(%d, %w)\n%y = linear(%a, %v)\noutput(%y)");
    const fxq_graph *back = read_back(g);
    const char *codes = strstr(text_of(back, 0), "u8[2, 2] = [255, 130, 0, 128]");
    ck_assert(codes && !strstr(codes + 1, "u8[2, 2] = [") && !strstr(text_of(back, 0), "s8["));
    const fxq_tensor *inputs = random_inputs(g);
    ck_assert(same_bytes(interpret(g, inputs), interpret(back, inputs)));
}
END_TEST

/* ONNX Runtime would fuse a DequantizeLinear and a MatMul into one that rounds its input. */
START_TEST(a_matmul_of_floats_has_no_dequantize_linear) {
    const fxq_graph *g =
        keep(fxq_quantize(with_random_weights(models[1]), NULL, OPTIONS({"weight-only", "true"})));
    for (int trips = 0; trips < 2; trips++) {
        g = read_back(g);
        size_t size = 0;
        const char *bytes = read_file("model.onnx", &size);
        ck_assert_ptr_null(memmem(bytes, size, "DequantizeLinear", 16));
        assert_contains(text_of(g, 0), "s8[32, 6]");
        ck_assert_int_eq(count_ops(g, "dequantize"), 2);
    }
}
END_TEST

START_TEST(nor_has_one_whose_weight_is_transposed) {
    const fxq_graph *g = parse(
        "%s", "%x = placeholder : f32[n, 3]\n%w = get_attr : s8[2, 3] = [1, -2, 3, 4, 5, -6]\n"
              "%s = get_attr : f32[] = [0.5]\n%z = get_attr : s32[] = [0]\n"
              "%d = dequantize(%w, %s, %z, dtype=s8, qmin=-128, qmax=127)\n"
              "%t = transpose(%d, perm=[1, 0])\n"
              "%y = matmul(%x, %t)\noutput(%y)");
    const fxq_tensor *inputs = random_inputs(g);
    ck_assert_double_ge(sqnr_db(interpret(g, inputs), interpret(read_back(g), inputs)), 120);
    size_t size = 0;
    const char *bytes = read_file("model.onnx", &size);
    ck_assert_ptr_null(memmem(bytes, size, "DequantizeLinear", 16));
}
END_TEST

static bool file_has_max(void) {
    static const char op_type_field[] = "\x22\x03Max";
    size_t size = 0;
    const char *bytes = read_file("model.onnx", &size);
    return memmem(bytes, size, op_type_field, strlen(op_type_field));
}

/* ONNX Runtime would quantize its weights, to one scale and unpaired. */
START_TEST(a_float_layer_between_int8_ones_is_kept_from_its_dequantize) {
    static const char *const kinds[] = {"static", "float", "float16", "weight-only"};
    const fxq_graph *model = with_random_weights(
        "%x = placeholder : f32[n, 4, 9]\n" WEIGHT("w", "4, 4, 1") WEIGHT("v", "4, 4, 1") WEIGHT(
            "u", "4, 4, 1") "%a = conv(%x, %w)\n%p = max_pool(%a, kernel=[2])\n"
                            "%b = conv(%p, %v)\n%r = relu(%b)\n%y = conv(%r, %u)\noutput(%y)");
    fxq_samples samples = random_samples(model, 16);
    const fxq_graph *g = keep(fxq_quantize(
        model, &samples, OPTIONS({"target", "onnxruntime"}, {"qconfig-name", kinds[_i], "b"})));
    ck_assert_int_eq(count_int8_layers(read_back(g)), count_int8_layers(g));
    ck_assert(file_has_max() == (_i > 0));
}
END_TEST

/* The pairs are (255 * 127 + 255 * 127) and (10 * -100 + 255 * -128); the fifth term is alone. In
 * the convolution, two channels of one tap are a pair, and the padding's code is 200. */
START_TEST(overflow_is_what_16_bits_lose) {
    const fxq_graph *g = parse(
        "%s", "%x = get_attr : u8[1, 5] = [255, 255, 10, 255, 255]\n"
              "%w = get_attr : s8[2, 5] = [127, 127, 0, 0, 127, 64, 64, -100, -128, -128]\n"
              "%z = get_attr : s32[] = [72]\n%a = pair_overflow(%x, %w, %z)\n"
              "%i = get_attr : s8[1, 2, 1] = [127, -128]\n"
              "%f = get_attr : s8[1, 2, 2] = [100, 127, 100, 127]\n"
              "%b = pair_overflow(%i, %f, %z, pad_before=[1], pad_after=[1])\noutput(%a, %b)");
    const fxq_tensor *y = interpret(g, random_inputs(g));
    assert_ok();
    ck_assert_mem_eq(y[0].data, ((float[]){32767 - 64770, 33640 - 32768}), 2 * sizeof(float));
    ck_assert_mem_eq(y[1].data, ((float[]){32767 - 40000, 32767 - 50800}), 2 * sizeof(float));
}
END_TEST

/* As ONNX Runtime 1.32 fuses them: only a Conv between codes, and s8 codes with one reader. */
START_TEST(only_layers_that_run_in_int8_there_saturate) {
#define CODES ", qmin=-128, qmax=127, dtype=s8)\n"
#define PAIR(from, zero) \
    "%p = quantize(" from ", %s, " zero CODES "%y = dequantize(%p, %s, " zero CODES
    static const struct {
        const char *rest;
        int saturating;
    } cases[] = {
        {"output(%c)", 0},
        {PAIR("%c", "%z") "output(%y)", 1},
        {PAIR("%c", "%z") "output(%y, %d)", 0},
        {PAIR("%c", "%z") "%n = neg(%y)\noutput(%y, %n)", 0},
        {"%r = relu(%c)\n" PAIR("%r", "%z") "output(%y)", 0},
        {"%r = relu(%c)\n" PAIR("%r", "%low") "output(%y)", 1},
        {"%r = max_pool(%c, kernel=[2])\n" PAIR("%r", "%z") "output(%y)", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const fxq_graph *g =
            parse("%s%s",
                  "%x = placeholder : f32[1, 2, 4]\n%s = get_attr : f32[] = [0.5]\n"
                  "%z = get_attr : s32[] = [0]\n%low = get_attr : s32[] = [-128]\n"
                  "%k = get_attr : s8[1, 2, 1] = [100, 100]\n%w = dequantize(%k, %s, %z" CODES
                  "%q = quantize(%x, %s, %z" CODES "%d = dequantize(%q, %s, %z" CODES
                  "%c = conv(%d, %w)\n",
                  cases[i].rest);
        ck_assert_msg(count_ops(after(g, "saturate-pairs"), "pair_overflow") == cases[i].saturating,
                      "%s", cases[i].rest);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_target_comes_back_in_int8_and_does_not_saturate, 0,
                        COUNT_OF(targets));
    tcase_add_loop_test(tests, unpaired_weights_do_not_saturate_under_u8_activations, 0,
                        COUNT_OF(models));
    tcase_add_loop_test(tests, under_s8_activations_they_get_a_warning_and_the_true_figure, 0,
                        COUNT_OF(models));
    tcase_add_test(tests, weights_stay_s8_where_seven_bits_keep_them_exact);
    tcase_add_test(tests, shared_weights_become_u8_once_and_keep_their_values);
    tcase_add_test(tests, a_matmul_of_floats_has_no_dequantize_linear);
    tcase_add_test(tests, nor_has_one_whose_weight_is_transposed);
    tcase_add_loop_test(tests, a_float_layer_between_int8_ones_is_kept_from_its_dequantize, 0, 4);
    tcase_add_test(tests, overflow_is_what_16_bits_lose);
    tcase_add_test(tests, only_layers_that_run_in_int8_there_saturate);
}
