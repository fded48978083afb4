/* Quantizing a model that is quantized already, for a target. */
#include "support/models.h"

#include "ops/layer.h"
#include "ops/quantize.h"

#include <fxq/config.h>

#define DEVICE \
    { "target", "device" }
/* Without lowering, so that the parameters can be read. */
#define NPU_CODES "base: integer-npu.yaml\nforbid: []\nrequantize: float\n"
#define AFFINE \
    "activations: {symmetric: false, power-of-two: false}\nweights: {power-of-two: false}\n"

/* As an exporter writes it: the second quantize stands for a relu too, and codes are reshaped. The
 * weights' scales are not those that their extremes would give. */
static const char trained[] =
    "%x = placeholder : f32[1, 4]\n"
    "%sx = get_attr : f32[] = [0.01]\n"
    "%zx = get_attr : s32[] = [120]\n"
    "%w = get_attr : s8[3, 4] = [90, -70, 50, 80, -20, 5, -100, 30, -60, 10, 40, 90]\n"
    "%sw = get_attr : f32[3] = [0.011, 0.02, 0.007]\n"
    "%zw = get_attr : s32[3] = [0, 0, 0]\n"
    "%sh = get_attr : f32[] = [0.006]\n"
    "%zero = get_attr : s32[] = [0]\n"
    "%v = get_attr : f32[2, 3] = [0.5, -0.31, 0.8, -0.77, 0.2, 0.41]\n"
    "%sv = get_attr : f32[] = [0.0078125]\n"
    "%sy = get_attr : f32[] = [0.015]\n"
    "%qx = quantize(%x, %sx, %zx)\n"
    "%dx = dequantize(%qx, %sx, %zx)\n"
    "%dw = dequantize(%w, %sw, %zw, qmin=-128, qmax=127, dtype=s8)\n"
    "%h = linear(%dx, %dw)\n"
    "%qh = quantize(%h, %sh, %zero)\n"
    "%moved = reshape(%qh, shape=[1, 1, 3])\n"
    "%dh = dequantize(%moved, %sh, %zero)\n"
    "%qv = quantize(%v, %sv, %zero, qmin=-128, qmax=127, dtype=s8)\n"
    "%dv = dequantize(%qv, %sv, %zero, qmin=-128, qmax=127, dtype=s8)\n"
    "%y = linear(%dh, %dv)\n"
    "%qy = quantize(%y, %sy, %zx)\n"
    "%dy = dequantize(%qy, %sy, %zx)\n"
    "output(%dy)\n";

static fxq_graph *taken_to(const char *yaml, const fxq_graph *g, const fxq_samples *samples) {
    fxq_target_parse(ctx, "device", yaml);
    assert_ok();
    return keep(fxq_quantize(g, samples, OPTIONS(DEVICE)));
}

static float scale_of(const fxq_node *value, int64_t index) {
    return (float)element_real(coded_value(value).scale->results, index);
}

static double judged_db(const fxq_graph *g, const fxq_graph *q) {
    fxq_samples samples = random_samples(g, 64);
    fxq_verdict *v = fxq_judge(g, q, &samples, NULL);
    assert_ok();
    double db = v->outputs[0]->pooled_db;
    fxq_verdict_free(v);
    return db;
}

START_TEST(parameters_that_the_target_can_hold_are_kept_with_samples_or_without) {
    const fxq_graph *g = parse("%s", trained);
    fxq_samples samples = random_samples(g, 16);
    const fxq_graph *q =
        taken_to(_i / 2 ? "base: cpu" : NPU_CODES AFFINE, g, _i % 2 ? &samples : NULL);
    assert_ok();
    ck_assert_str_eq(text_string(&warnings), "");
    const fxq_node *first = node_named(q, "h");
    const fxq_node *second = node_named(q, "y");
    ck_assert_float_eq(scale_of(input_of(first), 0), 0.01F);
    ck_assert_int_eq(element_integer(coded_value(input_of(first)).zero_point->results, 0),
                     _i / 2 ? 120 : 120 - 128);
    ck_assert_float_eq(scale_of(weight_of(first), 1), 0.02F);
    ck_assert(
        same_bytes(conversion_of(weight_of(first)).codes->results, node_named(g, "w")->results));
    ck_assert_float_eq(scale_of(input_of(second), 0), 0.006F);
    ck_assert_float_eq(scale_of(weight_of(second), 1), 0.0078125F);
    const fxq_node *result = fxq_graph_output(q, 0);
    ck_assert_float_eq(scale_of(is_call(result, &op_clamp) ? arg(result, 0) : result, 0), 0.015F);
    ck_assert_double_gt(judged_db(g, q), 50);
}
END_TEST

START_TEST(a_device_without_float_runs_the_parameters_that_it_was_given) {
    const fxq_graph *g = parse("%s", trained);
    const fxq_graph *q = taken_to("base: integer-npu.yaml\n" AFFINE, g, NULL);
    assert_ok();
    ck_assert_float_eq(scale_of(fxq_graph_input(q, 0), 0), 0.01F);
    ck_assert_float_eq(scale_of(fxq_graph_output(q, 0), 0), 0.015F);
    ck_assert_double_gt(judged_db(g, q), 40);
}
END_TEST

START_TEST(a_device_that_has_only_relu_is_given_no_clamp) {
    const fxq_graph *g = parse("%s", trained);
    const fxq_graph *q = taken_to(
        arena_format(scratch,
                     "activations: {type: s8, symmetric: %s}\nbias: s32\nrequantize: even\n"
                     "weights: {type: s8, symmetric: true, per: channel}\nforbid: [float]\n"
                     "ops: {linear: {class: weighted, fuses: [relu]}, reshape: sharing}",
                     _i ? "true" : "false"),
        g, NULL);
    assert_ok();
    ck_assert_int_eq(count_ops(q, "int_linear"), 2);
    ck_assert_double_gt(judged_db(g, q), _i ? 25 : 40);
}
END_TEST

/* Symmetric codes hold negative values too, so the relu that was folded away must come back. */
START_TEST(other_parameters_cover_the_same_ranges_and_clip_the_same) {
    const fxq_graph *g = parse("%s", trained);
    const fxq_graph *q = taken_to(_i ? "base: integer-npu.yaml" : NPU_CODES, g, NULL);
    assert_ok();
    assert_contains(text_string(&warnings), "cannot hold the model's own parameters for");
    assert_contains(text_string(&warnings), "and 1 weights");
    ck_assert_double_gt(judged_db(g, q), 25);
    if (_i)
        return;
    ck_assert_float_eq(scale_of(input_of(node_named(q, "h")), 0), 1.0F / 64);
    ck_assert_float_eq(scale_of(weight_of(node_named(q, "y")), 1), 0.0078125F);
}
END_TEST

START_TEST(a_lowest_code_that_the_target_lacks_is_clipped) {
    const fxq_graph *g = parse("%s", trained);
    *(int8_t *)node_named(g, "w")->results->data = INT8_MIN;
    const fxq_node *weight = weight_of(node_named(taken_to("base: cpu", g, NULL), "h"));
    ck_assert_float_eq(scale_of(weight, 0), 0.011F);
    ck_assert_mem_eq(conversion_of(weight).codes->results->data, ((int8_t[]){-127, -70, 50}), 3);
}
END_TEST

START_TEST(a_value_without_parameters_needs_samples) {
    const fxq_graph *g =
        with_random_weights("%x = placeholder : f32[1, 8]\n"
                            "%s = get_attr : f32[] = [0.0078125]\n"
                            "%z = get_attr : s32[] = [0]\n"
                            "%w = get_attr : f32[4, 8] = range(-1, 1)\n"
                            "%q = quantize(%x, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                            "%d = dequantize(%q, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                            "%y = linear(%d, %w) from \"head\"\n"
                            "output(%y)\n");
    fxq_target_load(ctx, "integer-npu.yaml");
    fxq_quantize(g, NULL, OPTIONS({"target", "integer-npu.yaml"}));
    assert_error("the model brings no parameters for 'head', so its range needs samples");
    fxq_samples samples = random_samples(g, 16);
    const fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"target", "integer-npu.yaml"})));
    ck_assert_float_eq(scale_of(fxq_graph_input(q, 0), 0), 0.0078125F);
    ck_assert_double_gt(judged_db(g, q), 25);
}
END_TEST

/* Each of fxq's own results, with a residual, a pool and a folded norm, goes to each other target.
 */
START_TEST(a_model_goes_from_any_target_to_any_other) {
    static const char *const targets[] = {"cpu", "fbgemm", "tensorrt", "16x8.yaml",
                                          "integer-npu.yaml"};
    const char *from = targets[_i / COUNT_OF(targets)];
    const char *to = targets[_i % COUNT_OF(targets)];
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 8);
    fxq_target_load(ctx, from);
    fxq_target_load(ctx, to);
    const fxq_graph *first = keep(fxq_quantize(g, &samples, OPTIONS({"target", from})));
    const fxq_graph *second = keep(fxq_quantize(first, &samples, OPTIONS({"target", to})));
    fxq_verdict *v = fxq_judge(first, second, &samples, NULL);
    assert_ok();
    ck_assert_double_gt(v->outputs[0]->pooled_db, from == to ? 60 : 22);
    fxq_verdict_free(v);
}
END_TEST

START_TEST(what_would_lose_the_parameters_is_refused) {
    const fxq_graph *g = parse("%s", trained);
    fxq_quantize(g, NULL, NULL);
    assert_error("or quantize it for a `target` that you name");
    fxq_quantize(g, NULL, OPTIONS({"target", "cpu"}, {"smooth", "true"}));
    assert_error("smooth: the model is already quantized, and keeps its own parameters");
    const fxq_graph *dynamic =
        keep(fxq_quantize(small_encoder(), NULL, OPTIONS({"dynamic", "true"})));
    fxq_quantize(dynamic, NULL, OPTIONS({"target", "cpu"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "has no fixed, positive scale");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, parameters_that_the_target_can_hold_are_kept_with_samples_or_without,
                        0, 4);
    tcase_add_test(tests, a_device_without_float_runs_the_parameters_that_it_was_given);
    tcase_add_loop_test(tests, a_device_that_has_only_relu_is_given_no_clamp, 0, 2);
    tcase_add_loop_test(tests, other_parameters_cover_the_same_ranges_and_clip_the_same, 0, 2);
    tcase_add_test(tests, a_lowest_code_that_the_target_lacks_is_clipped);
    tcase_add_test(tests, a_value_without_parameters_needs_samples);
    tcase_add_loop_test(tests, a_model_goes_from_any_target_to_any_other, 0, 20);
    tcase_add_test(tests, what_would_lose_the_parameters_is_refused);
}
