/* `fxq bench`, run as a user would. */
#include "cli/shell.h"

#include <fxq/io.h>
#include <jansson.h>

static void write_text(const char *path, const char *source) {
    write_file(path, source, strlen(source));
}

START_TEST(a_batch_repeats_the_samples) {
    write_text("free.fxir", "fxir 1\n%x = placeholder : f32[n, 3]\n%y = relu(%x)\noutput(%y)\n");
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 2, {2, 3}});
    fxq_save_arrays(ctx, "x.npz", (const char *[]){"x"}, &x, 1);
    succeed("$FXQ bench free.fxir --input x.npz --batch 11 --repeats 3");
    assert_contains(out, "f32[11, 3]");
    succeed("$FXQ bench free.fxir --batch 5 --repeats 1 --json");
    ck_assert_double_eq_tol(reported("samples_per_second", NULL) * reported("median_ms", NULL),
                            5000, 1);
    write_text("fixed.fxir", "fxir 1\n%x = placeholder : f32[2, 3]\n%y = relu(%x)\noutput(%y)\n");
    succeed("$FXQ bench fixed.fxir --batch 2 --repeats 1");
    ck_assert_int_eq(shell("$FXQ bench fixed.fxir --batch 3"), 1);
    assert_contains(err, "first axis is free");
}
END_TEST

/* Only the second file's index is out of range. */
START_TEST(the_files_of_a_folder_are_timed_in_turn) {
    write_text("pick.fxir", "fxir 1\n%i = placeholder : s64[n]\n%t = get_attr : f32[2] = [1, 2]\n"
                            "%y = gather(%t, %i)\noutput(%y)\n");
    succeed("mkdir calls");
    int64_t indices[] = {1, 2};
    for (int n = 1; n <= 2; n++)
        fxq_save_arrays(ctx, n == 1 ? "calls/1.npz" : "calls/2.npz", (const char *[]){"i"},
                        &(fxq_tensor){FXQ_S64, 1, {n}, indices}, 1);
    succeed("$FXQ bench pick.fxir --input calls --warmup 0 --repeats 1");
    ck_assert_int_eq(shell("$FXQ bench pick.fxir --input calls --warmup 0 --repeats 2"), 1);
    assert_contains(err, "index");
}
END_TEST

START_TEST(a_failure_says_that_the_inputs_were_generated) {
    write_text("zero.fxir", "fxir 1\n%i = placeholder : s64[1]\n%t = get_attr : f32[1] = [1]\n"
                            "%n = get_attr : s64[] = [5]\n%j = add(%i, %n)\n"
                            "%y = gather(%t, %j)\noutput(%y)\n");
    ck_assert_int_eq(shell("$FXQ bench zero.fxir"), 1);
    assert_contains(err, "zero.fxir, on generated inputs (see --input): node %y");
}
END_TEST

START_TEST(a_trace_has_each_step_within_its_call) {
    succeed("$FXQ bench model.onnx --repeats 1 --scheduler look-ahead --look-ahead-depth 2 --trace "
            "t.json");
    json_t *trace = json_load_file("t.json", 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    size_t count = json_array_size(events);
    ck_assert_uint_gt(count, 2);
    double now = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        const json_t *event = json_array_get(events, i);
        ck_assert_str_eq(json_string_value(json_object_get(event, "ph")), "X");
        ck_assert_double_eq_tol(json_number_value(json_object_get(event, "ts")), now, 1e-3);
        now += json_number_value(json_object_get(event, "dur"));
    }
    ck_assert_double_eq_tol(
        json_number_value(json_object_get(json_array_get(events, count - 1), "dur")), now, 1e-3);
    json_decref(trace);
    ck_assert_int_eq(shell("$FXQ bench model.onnx --repeats 1 --trace absent/t.json"), 1);
    assert_contains(err, "absent/t.json");
}
END_TEST

START_TEST(a_profile_says_why_a_layer_is_in_float) {
    write_text(
        "mixed.fxir",
        "fxir 1\n%x = placeholder : f32[1, 2]\n%w = get_attr : f32[2, 2] = [1, 2, 3, 4]\n"
        "%q = get_attr : s8[2, 2] = [1, 2, 3, 4]\n%s = get_attr : f32[] = [1]\n"
        "%z = get_attr : s32[] = [0]\n%d = dequantize(%q, %s, %z, dtype=s8, qmin=-128, qmax=127)\n"
        "%a = linear(%x, %w) from \"first\"\n%b = linear(%a, %d) from \"second\"\n"
        "%c = reshape(%b, shape=[2]) from \"flat\"\noutput(%c)\n");
    succeed("$FXQ bench mixed.fxir --repeats 1 --profile");
    assert_contains(out, "first  float: its weight is not quantized");
    assert_contains(out, "second  float: only its weight is quantized");
    assert_contains(out, " flat\n");
    succeed("$FXQ bench model.onnx --repeats 1 --profile");
    ck_assert_ptr_null(strstr(out, "float: "));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_batch_repeats_the_samples);
    tcase_add_test(tests, the_files_of_a_folder_are_timed_in_turn);
    tcase_add_test(tests, a_failure_says_that_the_inputs_were_generated);
    tcase_add_test(tests, a_trace_has_each_step_within_its_call);
    tcase_add_test(tests, a_profile_says_why_a_layer_is_in_float);
}
