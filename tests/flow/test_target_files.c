/* Reading and printing targets. */
#include "cli/shell.h"
#include "support/models.h"

#include <fxq/config.h>
#include <sys/stat.h>

static const char *yaml_of(const char *name) {
    fxq_target_load(ctx, name);
    char *yaml = fxq_target_text(ctx, name);
    assert_ok();
    const char *copy = arena_string(scratch, yaml);
    fxq_text_free(ctx, yaml);
    return copy;
}

static const char *saved(const char *path, const char *yaml) {
    write_file(path, yaml, strlen(yaml));
    return path;
}

static const char *const names[] = {"cpu",     "fbgemm",    "onnxruntime",     "tensorrt",
                                    "xnnpack", "16x8.yaml", "integer-npu.yaml"};

START_TEST(a_printed_target_gives_the_same_model) {
    const char *yaml = yaml_of(names[_i / 2]);
    ck_assert_str_eq(yaml_of(saved("printed.yaml", yaml)), yaml);
    bool has_floats = !strstr(yaml, "forbid: [float]");
    const fxq_graph *g = _i % 2 && has_floats ? small_encoder() : small_cnn();
    fxq_samples samples = random_samples(g, 8);
    const char *mode = _i % 2 && strstr(yaml, "dynamic-activations") ? "true" : "false";
    const fxq_graph *ours =
        keep(fxq_quantize(g, &samples, OPTIONS({"target", names[_i / 2]}, {"dynamic", mode})));
    const fxq_graph *again =
        keep(fxq_quantize(g, &samples, OPTIONS({"target", "printed.yaml"}, {"dynamic", mode})));
    assert_ok();
    ck_assert_str_eq(text_of(ours, FXQ_DUMP_WEIGHTS), text_of(again, FXQ_DUMP_WEIGHTS));
}
END_TEST

START_TEST(an_example_is_found_by_name_unless_a_file_has_that_name) {
    const char *built_in = yaml_of("16x8.yaml");
    ck_assert_str_eq(yaml_of(source_path("examples/targets/16x8.yaml")), built_in);
    assert_contains(yaml_of(saved("16x8.yaml", "base: 16x8.yaml\nbias: s32\n")), "bias: s32");
    assert_contains(built_in, "bias: float");
    fxq_target_load(ctx, "elsewhere/integer-npu.yaml");
    assert_refusal(FXQ_ERROR_IO, "elsewhere/integer-npu.yaml: cannot open");
}
END_TEST

START_TEST(a_file_changes_only_what_it_names_of_its_base) {
    ck_assert_int_eq(mkdir("devices", 0700), 0);
    saved("devices/first.yaml", "base: fbgemm\nweights: {range: [-7, 7]}\nops: {add: own}\n");
    const char *yaml = yaml_of(saved("devices/second.yaml", "base: first.yaml\n"
                                                            "activations: {reduce-range: no}\n"
                                                            "settings: {method: entropy}\n"));
    assert_contains(yaml, "range: [-7, 7]\n  per: channel\n  symmetric: true\n");
    assert_contains(yaml, "  add: own\n");
    assert_contains(yaml, "  mul:\n    - {class: sharing, when: scalar-operand, fuses: [relu]}\n");
    assert_contains(yaml, "method: entropy\n  smooth: false\n");
    ck_assert(!strstr(yaml, "reduce-range") && !strstr(yaml, "mse"));
    fxq_target_load(ctx, saved("devices/first.yaml", "\nbase: second.yaml\n"));
    assert_error("the bases go round in a circle");
}
END_TEST

static const char clean[] = "activations: {type: s8, symmetric: true, power-of-two: true}\n"
                            "weights: {type: s8, range: [-8, 7]}\n"
                            "bias: s32\n"
                            "requantize: cmsis-nn\n"
                            "forbid: [float, erf]\n"
                            "ops:\n"
                            "  conv: {class: weighted, fuses: [relu, leaky_relu]}\n"
                            "  linear: {class: weighted, fuses: [relu, leaky_relu]}\n"
                            "  max_pool: sharing\n"
                            "  add: {class: own, when: same-shapes}\n"
                            "  tanh: {class: fixed, scale: 0.0078125}\n";

static const char *const as_typed[] = {
    "\xef\xbb\xbf# From a Windows editor\r\n---\r\nName: Our NPU\r\n"
    "Activations:\r\n    Type: INT8\r\n    Symmetric: Yes   \r\n    power_of_two: ON\r\n\r\n"
    "Weights: int4\r\nBias: Int32\r\nRequantize: CMSIS_NN\r\nForbid: Float, Erf\r\n"
    "Ops:\r\n    Conv: &layer\r\n        Class: Weighted\r\n        Fuses:\r\n        - ReLU\r\n"
    "        - leaky-relu\r\n    Linear: *layer\r\n    max-pool: 'sharing'\r\n"
    "    Add: {Class: Own, When: Same_Shapes}\r\n"
    "    Tanh: {class: fixed, scale: 1 / 128, zero_point: 0}\r\n...",
    "{\"ops\": {\"conv\": {\"class\": \"weighted\", \"fuses\": \"relu, leaky_relu\"}, \"linear\": "
    "[{\"fuses\": [\"relu\", \"leaky_relu\"], \"class\": \"weighted\"}], \"max_pool\": \"sharing\","
    " \"add\": {\"when\": \"same-shapes\", \"class\": \"own\"},"
    " \"tanh\": {\"class\": \"fixed\", \"scale\": \"2^-7\"}}, \"forbid\": [\"float\", \"erf\"], "
    "\"requantize\": \"cmsis-nn\", \"bias\": \"s32\", \"weights\": {\"range\": [-8.0, 7], "
    "\"type\": \"s8\"}, \"activations\": {\"type\": \"s8\", \"symmetric\": true, "
    "\"power-of-two\": true}, \"blocks\": null, \"dynamic-activations\": null}",
};

START_TEST(a_file_means_the_same_however_it_is_typed) {
    ck_assert_str_eq(yaml_of(saved("typed.yaml", as_typed[_i])), yaml_of(saved("t.yaml", clean)));
}
END_TEST

#define BASE "base: xnnpack\n"
#define NPU "base: integer-npu.yaml\n"

static const struct {
    const char *yaml, *message;
} mistakes[] = {
    {"", "t.yaml:1: a target needs `activations`"},
    {"activations: s8\nweights: s8\n", "t.yaml:1: a target needs `ops`"},
    {"- s8\n", "t.yaml:1: expected `key: value` pairs, not a list"},
    {BASE "weights:\n\ttype: s8", "[format] t.yaml:3: this is not YAML"},
    {"\nbase: gpu", "[unsupported] t.yaml:2: base: there is no target 'gpu'"},
    {BASE "wieghts: s8", "t.yaml:2: there is no key 'wieghts' here; the nearest is 'weights'"},
    {BASE "weights:\n  symetric: true",
     "t.yaml:3: there is no key 'symetric' here; the nearest is 'symmetric'"},
    {BASE "bias: s32\nbias: s64", "t.yaml:3: 'bias' is given twice"},
    {BASE "weights:\n  type: s7",
     "t.yaml:3: `type` cannot be 's7'; choose from s8, u8, s16, s4, u4"},
    {BASE "weights:\n  symmetric: maybe", "t.yaml:3: `symmetric` cannot be 'maybe'"},
    {BASE "weights:\n  range: 7", "t.yaml:3: `range` must be the lowest and the highest code"},
    {BASE "weights:\n  range: [-7, 7.5]", "t.yaml:3: `range` must be a whole number, not '7.5'"},
    {BASE "weights: {type: s4, range: [-9, 9]}", "t.yaml:2: `range` does not fit the `type`"},
    {BASE "weights: {range: [-200, 200]}", "t.yaml:2: weights: the code range does not fit s8"},
    {BASE "weights: {range: [-3, 100]}", "t.yaml:2: weights: symmetric codes must reach as far"},
    {BASE "weights: {per: row}", "t.yaml:2: weights: `per` must be tensor or channel"},
    {BASE "activations: {per: channel}", "t.yaml:2: activations: `per` must be tensor"},
    {BASE "activations: {paired: true}", "t.yaml:2: activations: only weights can be `paired`"},
    {BASE "dynamic-activations: s16", "t.yaml:2: dynamic-activations: the `type` must be u8 or s8"},
    {"activations: {symmetric: true}\nweights: s8\nops: {add: own}",
     "t.yaml:1: activations: the `type` must be"},
    {BASE "bias: s64", "t.yaml:2: arithmetic: if `requantize` is float, the `bias` must be"},
    {BASE "requantize: even",
     "t.yaml:2: arithmetic: unless `requantize` is float, the `bias` must"},
    {NPU "requantize: nearest",
     "[unsupported] t.yaml:2: requantize: there is no rounding 'nearest'"},
    {BASE "forbid:\n  - flaot", "t.yaml:3: forbid: there is no op 'flaot'; the nearest is"},
    {BASE "forbid:\n  - float", "t.yaml:3: forbid: if a target forbids float, `requantize` must"},
    {BASE "blocks: {least: 12, most: 48}", "t.yaml:2: blocks: `least` must be a multiple of 8"},
    {BASE "ops:\n  convv: weighted",
     "t.yaml:3: convv: there is no op 'convv'; the nearest is 'conv'"},
    {BASE "ops:\n  add:", "t.yaml:3: 'add' needs a class"},
    {BASE "ops:\n  add: {fuses: relu}", "t.yaml:3: 'add' needs a `class`"},
    {BASE "ops:\n  add: shared", "t.yaml:3: `add` cannot be 'shared'; choose from weighted, own"},
    {BASE "ops:\n  add: weighted", "t.yaml:3: add: only a layer or a gather can be `weighted`"},
    {BASE "ops:\n  conv: own", "t.yaml:3: conv: a layer is `weighted` or `unsupported`"},
    {BASE "ops:\n  getitem: own", "t.yaml:3: getitem: only an op that computes one tensor"},
    {BASE "ops:\n  softmax: sharing", "t.yaml:3: softmax: its result cannot share"},
    {BASE "ops:\n  add: {class: own, fuses: conv}", "t.yaml:3: add: it cannot fuse 'conv'"},
    {BASE "ops:\n  relu: {class: own, when: same-shapes}",
     "t.yaml:3: relu: the condition 'same-shapes' is only for"},
    {BASE "ops:\n  add:\n    - own\n    - sharing", "t.yaml:5: add: an earlier row hides this one"},
    {BASE "ops:\n  linear: {class: weighted, dynamic: true}",
     "t.yaml:3: linear: it is `dynamic`, but the target has no"},
    {BASE "ops:\n  tanh: fixed", "t.yaml:3: tanh: it needs a positive `scale`"},
    {BASE "ops:\n  tanh: {class: own, scale: 1}", "t.yaml:3: tanh: only a `fixed` op has a scale"},
    {BASE "ops:\n  tanh: {class: fixed, scale: 1, zero-point: 128}",
     "t.yaml:3: tanh: its `zero-point` must be a code"},
    {NPU "ops:\n  tanh: {class: fixed, scale: 1/127}",
     "t.yaml:3: tanh: its `scale` must be a power of two"},
    {BASE "ops:\n  tanh: {class: fixed, scale: \"0,5\"}",
     "t.yaml:3: `scale` must be a number, not '0,5'"},
    {BASE "settings:\n  smoth: true",
     "t.yaml:3: smoth: there is no such setting; the nearest is 'smooth'"},
    {BASE "settings:\n  target: cpu", "t.yaml:3: target: a target cannot have this setting"},
    {NPU "settings:\n  exclude: gelu",
     "[unsupported] t.yaml:3: exclude: it would leave nodes in float"},
};

START_TEST(a_mistake_is_an_error_with_its_line_and_cause) {
    fxq_target_load(ctx, saved("t.yaml", mistakes[_i].yaml));
    assert_error(mistakes[_i].message);
}
END_TEST

START_TEST(the_command_prints_a_target_and_takes_it_back) {
    succeed("$FXQ target --list");
    ck_assert_str_eq(out, "cpu\nfbgemm\nonnxruntime\ntensorrt\nxnnpack\n");
    succeed("$FXQ target xnnpack -o Mine.YML && $FXQ target xnnpack | cmp - Mine.YML");
    succeed("$FXQ quantize model.onnx --calib calib.npz --target xnnpack -o a.fxq && "
            "$FXQ quantize model.onnx --calib calib.npz --target Mine.YML -o b.fxq "
            "--save-config c.yaml && "
            "$FXQ quantize model.onnx --calib calib.npz --config c.yaml -o c.fxq && "
            "cmp a.fxq b.fxq && cmp a.fxq c.fxq");
    succeed("$FXQ opt model.onnx --passes 'simplify, prepare(target=16x8.yaml)'");
    assert_contains(out, "dtype=s16");
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --calib calib.npz --target Mine.YML -o d.fxq "
                           "--save-config Mine.YML"),
                     1);
    assert_contains(err, "would replace Mine.YML");
    ck_assert_int_eq(shell("$FXQ target Mine.YML -o Mine.YML"), 1);
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --calib calib.npz --target gpu -o d.fxq"), 2);
    assert_contains(err, "xnnpack, or give a file's path");
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --target 16x8.yaml -o d.fxq"), 2);
    assert_contains(err, "expected --calib");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_printed_target_gives_the_same_model, 0, 2 * COUNT_OF(names));
    tcase_add_test(tests, an_example_is_found_by_name_unless_a_file_has_that_name);
    tcase_add_test(tests, a_file_changes_only_what_it_names_of_its_base);
    tcase_add_loop_test(tests, a_file_means_the_same_however_it_is_typed, 0, COUNT_OF(as_typed));
    tcase_add_loop_test(tests, a_mistake_is_an_error_with_its_line_and_cause, 0,
                        COUNT_OF(mistakes));
    tcase_add_test(tests, the_command_prints_a_target_and_takes_it_back);
}
