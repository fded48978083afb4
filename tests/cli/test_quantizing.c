/* calibrate, quantize and compare together, with a configuration file. */
#include "cli/shell.h"

#include <fcntl.h>
#include <fxq/io.h>
#include <unistd.h>

START_TEST(shards_merge_into_the_model_of_a_single_run) {
    succeed(
        "for i in 0 1 2; do $FXQ calibrate model.onnx --calib calib.npz --shard $i/3 -o s$i; done");
    succeed(
        "for m in minmax entropy; do "
        "$FXQ quantize model.onnx --method $m --stats s2 --stats s0 --stats s1 -o merged.fxq && "
        "$FXQ quantize model.onnx --method $m --calib calib.npz --calib-batch 5 -o single.fxq && "
        "cmp merged.fxq single.fxq || exit 1; done");
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --stats s0 --stats s0 -o q.fxq"), 1);
    ck_assert_int_eq(
        shell("$FXQ calibrate model.onnx --calib calib.npz --samples 2 --shard 0/3 -o s"), 1);
    assert_contains(err, "shards");
}
END_TEST

START_TEST(what_a_floor_moved_is_saved_and_replayed) {
    succeed("$FXQ quantize model.onnx --calib calib.npz -o q.fxq --json");
    double floor_db = reported("outputs", "sqnr_db") + 1;
    succeed(arena_format(scratch,
                         "$FXQ quantize model.onnx --calib calib.npz --min-sqnr %f --save-config "
                         "c.yaml -o tuned.fxq --json",
                         floor_db));
    ck_assert(reported("outputs", "sqnr_db") >= floor_db && reported("moved", "macs") > 0);
    ck_assert_ptr_null(strstr(read_file("c.yaml", NULL), "min-sqnr"));
    succeed("$FXQ quantize model.onnx --calib calib.npz --config c.yaml -o again.fxq && "
            "cmp tuned.fxq again.fxq");
}
END_TEST

START_TEST(a_name_that_matches_nothing_is_reported_with_its_line) {
    static const char *const files[] = {"method: minmax\nqconfig-name:\n  Gem_3: none\n",
                                        "exclude_node:\n  - Conv_0\n  - Gem_3\n",
                                        "\n\nexclude-pattern: ['Gem_[3]']\n"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_file("c.yaml", files[i], strlen(files[i]));
        ck_assert_int_ne(
            shell("$FXQ quantize model.onnx --calib calib.npz --config c.yaml -o q.fxq"), 0);
        assert_contains(err, "c.yaml:3");
        assert_contains(err, "the nearest name is 'Gemm_3'");
    }
}
END_TEST

START_TEST(excluding_the_worst_layer_leaves_the_others_harm) {
    succeed(arena_format(
        scratch,
        "$FXQ quantize model.onnx --calib calib.npz -o q.%s && "
        "$FXQ compare model.onnx q.%s --input calib.npz -o g.svg --html p.html --top 1 && "
        "grep -c '#1: ' g.svg p.html",
        _i ? "onnx" : "fxq", _i ? "onnx" : "fxq"));
    assert_contains(out, "conv       Conv_0\n");
    assert_contains(out, "in 1 more");
    assert_contains(out, "g.svg:1\np.html:1\n");
    succeed("$FXQ compare model.onnx q.* --input calib.npz --json");
    double before_db = reported("outputs", "sqnr_db");
    succeed("$FXQ quantize model.onnx --calib calib.npz --exclude-node Conv_0 -o r.fxq >log && "
            "$FXQ compare model.onnx r.fxq --input calib.npz --json");
    ck_assert(!strstr(out, "Conv_0") && reported("outputs", "sqnr_db") > before_db + 3);
    ck_assert_double_eq_tol(reported("layers", "sqnr_db"), reported("outputs", "pooled_sqnr_db"),
                            0.1);
}
END_TEST

START_TEST(the_rounding_of_an_input_type_is_measured_and_ranked) {
    static const struct {
        const char *options;
        double least_db, most_db; /* of the input's rounding alone */
    } cases[] = {
        {"uint8", 30, 55},
        {"uint8 --mean 0.5 --std 0.1", 30, 55},
        {"uint8 --mean 0.4,0.5,0.6 --std 0.1,0.08,0.09", 30, 55},
        /* These have no level below zero. */
        {"uint8 --pixel-max 4", -10, 10},
        {"uint8 --std 0.2,0.1,0.15", -10, 10},
    };
    const char *file = _i ? "q.onnx" : "q.fxq";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        succeed(arena_format(scratch,
                             "$FXQ quantize model.onnx --calib calib.npz --equalize --io-type %s "
                             "-o %s >log 2>&1 && $FXQ compare model.onnx %s --input calib.npz "
                             "--html p.html -o g.svg | awk '$6 == \"input\" { print $2 }'",
                             cases[i].options, file, file));
        double db = strtod(out, NULL);
        ck_assert_msg(*out && db > cases[i].least_db && db < cases[i].most_db, "%s: %s",
                      cases[i].options, out);
    }
}
END_TEST

START_TEST(the_reported_error_is_that_of_the_model_with_its_input_type) {
    ck_assert_int_eq(
        shell("$FXQ quantize model.onnx --calib calib.npz --io-type uint8 --pixel-max 4 "
              "-o q.fxq --json"),
        0);
    assert_contains(err, "is far from the float model's");
    double db = reported("outputs", "sqnr_db");
    succeed("$FXQ compare model.onnx q.fxq --input calib.npz --json");
    ck_assert_double_eq_tol(db, reported("outputs", "sqnr_db"), 0.01);
}
END_TEST

START_TEST(smoothing_is_followed_through_an_onnx_file) {
    const char *trap = source_path("tests/data/traps/outlier_channels");
    succeed(arena_format(scratch,
                         "cp '%s/model.onnx' m.onnx && cp '%s/calib.npz' m.npz && "
                         "$FXQ quantize m.onnx --calib m.npz --equalize -o q.onnx >log && "
                         "$FXQ compare m.onnx q.onnx --input m.npz --json",
                         trap, trap));
    double worst_layer_db = reported("layers", "sqnr_db");
    ck_assert(worst_layer_db > 25 && worst_layer_db > reported("outputs", "sqnr_db") - 1);
    assert_contains(out, "\"MatMul_1\"");
}
END_TEST

START_TEST(the_printed_configuration_gives_the_same_model) {
    succeed("$FXQ quantize model.onnx --calib calib.npz -o a.fxq --print-config >c.yaml && "
            "$FXQ quantize model.onnx --config c.yaml && "
            "$FXQ quantize model.onnx --calib calib.npz -o b.fxq && cmp a.fxq b.fxq");
}
END_TEST

START_TEST(the_verdict_stays_short_and_says_when_it_has_no_basis) {
    const char *graph = arena_format(
        scratch,
        "fxir 1\n%%x = placeholder : f32[n, 2]\n%%w = get_attr : f32[2, 2] = [1, 2, -3, 1]\n"
        "%%y0 = linear(%%x, %%w)\n%s%%l = argmax(%%y0, axis=1)\noutput(%s%%l)\n",
        repeated("%y# = neg(%y^)\n", 60), repeated("%y#, ", 60));
    write_file("many.fxir", graph, strlen(graph));
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 2, {30, 2}});
    fxq_save_arrays(ctx, "x.npy", (const char *[]){"x"}, &x, 1);
    succeed("$FXQ quantize many.fxir --calib x.npy -o q.fxq | tee log | wc -l");
    ck_assert_int_le(strtol(out, NULL, 10), 11);
    assert_contains(read_file("log", NULL), "and 56 more that are no worse");
    succeed("$FXQ quantize many.fxir --calib x.npy -o q.fxq --json | grep -c '\"sqnr_db\": null'");
    ck_assert_str_eq(out, "1\n");
    succeed("$FXQ quantize many.fxir --calib x.npy --samples 2 -o q.fxq --json | grep -c "
            "'\"sqnr_db\": null'");
    ck_assert_str_eq(out, "61\n");
}
END_TEST

START_TEST(an_export_that_saturates_without_vnni_gets_that_figure) {
    const char *command = arena_format(
        scratch,
        "cd '%s' && $FXQ quantize model.onnx --calib calib.npz --json --target xnnpack "
        "--weight 'minmax(paired=false)' -o $OLDPWD/q",
        source_path("tests/data/traps/int16_saturation"));
    succeed(arena_format(scratch, "%s.fxq", command));
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 35);
    ck_assert_int_eq(shell(arena_format(scratch, "%s.onnx", command)), 0);
    ck_assert_double_lt(reported("outputs", "sqnr_db"), 20);
    assert_contains(err, "is far from the float model's");
}
END_TEST

START_TEST(a_repair_is_saved_and_replayed) {
    const char *folder = source_path("tests/data/cases/verdict/label_outputs");
    succeed(arena_format(scratch,
                         "cp '%s/model.onnx' m.onnx && cp '%s/calib.npz' c.npz && "
                         "$FXQ quantize m.onnx --calib c.npz --save-config c.yaml -o a.fxq",
                         folder, folder));
    assert_contains(out, "repaired       float for 'head_matmul7'");
    succeed("$FXQ calibrate m.onnx --calib c.npz -o s && "
            "$FXQ quantize m.onnx --stats s --config c.yaml -o b.fxq && cmp a.fxq b.fxq");
}
END_TEST

START_TEST(padding_counts_against_no_layer) {
    const char *folder = source_path("tests/data/cases/verdict/padded_text");
    succeed(arena_format(scratch,
                         "cp '%s/model.onnx' m.onnx && cp '%s/calib.npz' c.npz && "
                         "$FXQ quantize m.onnx --calib c.npz -o q.fxq >log && $FXQ compare m.onnx "
                         "q.fxq --input c.npz --json",
                         folder, folder));
    ck_assert(reported("outputs", "sqnr_db") > 30 && reported("layers", "sqnr_db") > 30);
}
END_TEST

/* What the command writes to standard error when that is a terminal. */
static const char *on_terminal(const char *command) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    succeed(arena_format(scratch, "%s 2>%s", command, ptsname(terminal)));
    enum { ROOM = 4096 };
    char *shown = arena_alloc(scratch, ROOM + 1, 1);
    for (ssize_t length = 0, count = 1; count > 0; length += count)
        count = read(terminal, shown + length, (size_t)(ROOM - length));
    close(terminal);
    return shown;
}

START_TEST(a_terminal_gets_a_progress_bar_that_is_erased) {
    const char *command = "TERM=xterm $FXQ calibrate model.onnx --calib calib.npz -o s";
    const char *shown = on_terminal(command);
    assert_contains(shown, "...] ");
    ck_assert_str_eq(strrchr(shown, '\r'), "\r\033[K");
    ck_assert_str_eq(on_terminal(arena_format(scratch, "%s --log-level error", command)), "");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, shards_merge_into_the_model_of_a_single_run);
    tcase_add_test(tests, what_a_floor_moved_is_saved_and_replayed);
    tcase_add_test(tests, a_name_that_matches_nothing_is_reported_with_its_line);
    tcase_add_loop_test(tests, excluding_the_worst_layer_leaves_the_others_harm, 0, 2);
    tcase_add_loop_test(tests, the_rounding_of_an_input_type_is_measured_and_ranked, 0, 2);
    tcase_add_test(tests, the_reported_error_is_that_of_the_model_with_its_input_type);
    tcase_add_test(tests, smoothing_is_followed_through_an_onnx_file);
    tcase_add_test(tests, the_printed_configuration_gives_the_same_model);
    tcase_add_test(tests, the_verdict_stays_short_and_says_when_it_has_no_basis);
    tcase_add_test(tests, an_export_that_saturates_without_vnni_gets_that_figure);
    tcase_add_test(tests, a_repair_is_saved_and_replayed);
    tcase_add_test(tests, padding_counts_against_no_layer);
    tcase_add_test(tests, a_terminal_gets_a_progress_bar_that_is_erased);
}
