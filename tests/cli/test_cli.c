/* The fxq command and the README's program, run as a user would. */
#include "cli/shell.h"
#include "support/models.h"

#include <fxq/data.h>

START_TEST(quantize_run_info_and_bench_work_together) {
    succeed("$FXQ quantize model.onnx --calib calib.npz -o q.fxq");
    assert_contains(out, "100.0% of them in int8");
    assert_contains(out, "good, on 11 samples that set no range");
    succeed("$FXQ quantize model.onnx --calib=calib.npz -o again.fxq --threads 1 --json && cmp "
            "q.fxq again.fxq");
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 30);
    succeed("$FXQ run q.fxq --input input.npz -o a.npz && $FXQ run q.fxq --input input.npz -o "
            "b.npz --backend reference && cmp a.npz b.npz");
    assert_contains(out, "f32[8, ");
    succeed("$FXQ info q.fxq --json");
    ck_assert(reported("macs", NULL) > 0 && reported("int8_macs", NULL) == reported("macs", NULL));
    ck_assert(reported("nodes", "placeholder") == 1 && reported("ops", "conv") == 1);
    succeed("$FXQ bench q.fxq --repeats 7 --threads 2 --isa scalar --profile --json");
    ck_assert(reported("min_ms", NULL) <= reported("median_ms", NULL) &&
              reported("median_ms", NULL) <= reported("p99_ms", NULL));
    ck_assert(reported("repeats", NULL) == 7 && reported("threads", NULL) == 2 &&
              reported("arena_bytes", NULL) > 0);
    assert_contains(out, "\"isa\": \"scalar\"");
    assert_contains(out, "\"kernel\": \"gemm-int8\"");
}
END_TEST

START_TEST(a_squeezed_batch_of_one_loses_its_axis_unless_calls_are_joined) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[n, 8]\n"
                                       "%w = get_attr : f32[5, 8] = range(-1, 1)\n"
                                       "%y = linear(%x, %w)\noutput(%y squeeze 0)");
    fxq_save(g, "m.fxq");
    succeed("mkdir calls");
    for (int i = 0; i < 12; i++)
        fxq_save_arrays(ctx, arena_format(scratch, "calls/%d.npy", i), (const char *[]){"x"},
                        (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F32, 2, {1, 8}})}, 1);
    succeed("$FXQ quantize m.fxq --calib calls -o q.onnx && $FXQ run q.onnx --input calls/0.npy");
    assert_contains(out, "y  f32[5]");
    succeed("$FXQ run q.onnx --input calls");
    assert_contains(out, "y  f32[12, 5]");
    fxq_graph_set_squeezed_axes(g, 0, 1 << 2);
    assert_error("output 'y' lacks an axis that it is to squeeze");
}

START_TEST(emit_writes_two_files_or_none) {
    succeed("$FXQ emit model.onnx -o made/net.c --json");
    assert_contains(read_file("made/net.h", NULL),
                    arena_format(scratch, "NET_ARENA_BYTES %.0f\n", reported("arena_bytes", NULL)));
    assert_contains(read_file("made/net.c", NULL), "int net_run(");
    succeed("$FXQ emit model.onnx -o again/net.c && cmp made/net.c again/net.c");
    ck_assert_int_eq(shell("$FXQ emit model.onnx -o net.txt"), 2);
    ck_assert_int_eq(shell("$FXQ emit model.onnx --state a=b -o none/net.c"), 1);
    succeed("test ! -e none");
}
END_TEST

START_TEST(plan_shows_the_arena_that_bench_uses) {
    succeed("$FXQ bench model.onnx --input input.npz --repeats 1 --threads 2 --json");
    const double arena_bytes = reported("arena_bytes", NULL);
    succeed("$FXQ plan model.onnx --input input.npz --threads 2 --json -o plan.svg");
    ck_assert(reported("arena_bytes", NULL) == arena_bytes && reported("buffers", "bytes") > 0);
    ck_assert(reported("peak_bytes", NULL) > 0 && reported("peak_bytes", NULL) <= arena_bytes);
    assert_contains(read_file("plan.svg", NULL), "peak of live bytes");
    succeed("$FXQ plan model.onnx --input input.npz --threads 2 -o p.json >/dev/null; cat p.json");
    ck_assert(reported("arena_bytes", NULL) == arena_bytes);
    succeed("$FXQ plan model.onnx --input input.npz --backend reference");
    assert_contains(out, "conv             eval");
    ck_assert_int_eq(shell("$FXQ plan model.onnx -o plan.gif"), 2);
    assert_contains(err, ".svg, .txt or .json");
    succeed("$FXQ info model.onnx --backend reference --json");
    ck_assert(reported("claimed_macs", NULL) == reported("macs", NULL));
}
END_TEST

START_TEST(dumps_follow_the_extension_and_models_their_content) {
    succeed("$FXQ quantize model.onnx --dynamic -o q.fxir && mv q.fxir disguised.onnx && $FXQ dump "
            "disguised.onnx");
    assert_contains(out, "choose_qparams(");
    succeed("for e in xml dot svg; do $FXQ dump model.onnx -o g.$e; done; head -qn 1 g.xml g.dot; "
            "grep '<svg' g.svg");
    assert_contains(out, "<?xml");
    assert_contains(out, "digraph");
    succeed("$FXQ quantize model.onnx --calib calib.npz -o q.onnx && grep -ac DequantizeLinear "
            "q.onnx && "
            "$FXQ run q.onnx --input input.npz");
    succeed("$FXQ opt disguised.onnx --passes lower --verify-each");
    assert_contains(out, "qlinear(");
    succeed("$FXQ opt --list && $FXQ --version && $FXQ --help && $FXQ run --help");
    assert_contains(out, "fold-batch-norm");
    assert_contains(out, "--backend NAME");
}
END_TEST

START_TEST(a_dump_for_a_backend_shows_the_graph_that_it_runs) {
    succeed("$FXQ quantize model.onnx --calib calib.npz -o q.fxq && for b in cpu reference; do "
            "for e in fxir xml dot svg; do $FXQ dump q.fxq --backend $b -o $b.$e && "
            "grep -q qconv $b.$e || exit 1; done; done");
    succeed("grep -q channels_last cpu.fxir && ! grep -q channels_last reference.fxir");
    succeed("$FXQ dump q.fxq --backend cpu -o cpu.fxq && $FXQ dump cpu.fxq");
    assert_contains(out, "qconv(");
    succeed("FXQ_BACKEND=cpu $FXQ dump q.fxq");
    assert_contains(out, " conv(");
}
END_TEST

START_TEST(opt_shows_what_each_pass_does) {
    ck_assert_int_eq(shell("$FXQ opt model.onnx --passes 'simplify,prepare(dynamic)' --time-passes "
                           "--print-after prepare --dump-dir steps -o g.xml"),
                     0);
    assert_contains(err, " ms  dce (no change)\n");
    assert_contains(err, "# after prepare\nfxir 1\n");
    succeed("ls steps; $FXQ diff steps/009-fold.fxir steps/010-prepare.fxir; $FXQ diff g.xml "
            "steps/010-prepare.fxir | wc -l; $FXQ info g.xml");
    assert_contains(out, "000-input.fxir\n001-dce.fxir\n");
    assert_contains(out, "+ %activation_post_process_0 = observer(");
    assert_contains(out, "\n0\nModel Info [g.xml]:\n> placeholder: 1\n");
}
END_TEST

static void write_text(const char *path, const char *string) {
    write_file(path, string, strlen(string));
}

START_TEST(check_each_finds_one_bad_rewrite_among_many) {
    enum { LENGTH = 9 };
    write_text("my.rules", "right: abs(x) -> maximum(x, neg(x))\nwrong: cos(x) -> sin(x)\n");
    fxq_tensor x = {FXQ_F32, 1, {3}, (float[]){0.5F, -1, 2}};
    fxq_save_arrays(ctx, "x.npz", (const char *[]){"v0"}, &x, 1);
    for (int bad = 1; bad <= LENGTH; bad += 4) {
        const char *source = "fxir 1\n%v0 = placeholder : f32[3]\n";
        for (int i = 1; i <= LENGTH; i++)
            source = arena_format(scratch, "%s%%v%d = %s(%%v%d) from \"op%d\"\n", source, i,
                                  i == bad ? "cos" : "abs", i - 1, i);
        write_text("chain.fxir", arena_format(scratch, "%soutput(%%v%d)", source, LENGTH));
        ck_assert_int_eq(shell("$FXQ opt chain.fxir --rules my.rules --passes dce,rules "
                               "--check-each --input x.npz"),
                         1);
        assert_contains(
            err,
            arena_format(scratch, "pass rules: rule 'wrong': node %%v%d from \"op%d\": it changes",
                         bad, bad));
    }
}
END_TEST

START_TEST(check_each_names_a_node_in_a_pass_without_rules) {
    ck_assert_int_eq(shell("$FXQ opt model.onnx --passes 'simplify,prepare(weight-only),convert' "
                           "--check-each --input input.npz"),
                     1);
    assert_contains(err, "pass convert: it changes the result");
    assert_contains(err, "the change first shows at node %conv");
}
END_TEST

START_TEST(an_option_that_is_spelt_like_the_rules_pass_does_not_place_it) {
    write_text("my.rules", "as-clamp: relu(x) -> clamp(x, min=0)");
    shell("$FXQ opt model.onnx --rules my.rules --passes 'equalize(stats=rules)' --time-passes");
    assert_contains(err, " ms  rules\n");
}
END_TEST

START_TEST(a_graph_with_a_custom_op_can_be_looked_at_but_not_run) {
    const char *source = "fxir 1\n%x = placeholder \"x\" : f32[n, 4]\n"
                         "%t = acme.split(%x, none, %x, mode=floor, rows=n, more=2*n + 1, by=-2, "
                         "eps=1e-05, at=[n, 0]) : "
                         "(f32[2*n, 4], s64[])\n%a = getitem(%t, index=0) : f32[2*n, 4]\n"
                         "%b = acme.scale(%a, by=0.0) : f32[2*n, 4]\n%w = get_attr \"w\" : f32[1, "
                         "4] = [1.0, 2.0, 3.0, 4.0]\n"
                         "%y = linear(%b, %w) : f32[2*n, 1]\noutput(\"y\" = %y)\n";
    write_text("custom.fxir", source);
    succeed("$FXQ dump custom.fxir -o a.fxq && $FXQ dump a.fxq -o b.xml && $FXQ dump b.xml");
    ck_assert_str_eq(out, source);
    succeed("$FXQ opt a.fxq --passes simplify --verify-each");
    ck_assert_str_eq(out, source);
    succeed("sed s/floor/ceil/ custom.fxir >other.fxir && $FXQ diff a.fxq other.fxir");
    assert_contains(out, "+ %t = acme.split(%x, none, %x, mode=ceil");
    succeed("$FXQ info a.fxq");
    assert_contains(out, "> acme.scale: 1");
    succeed("$FXQ info a.fxq --shape x=5x4 --json");
    ck_assert_int_eq((int)reported("macs", NULL), 40);
    succeed("$FXQ dump a.fxq -o a.dot && cat a.dot");
    assert_contains(out, "mode = floor");
    fxq_save_arrays(ctx, "x.npz", (const char *[]){"x"},
                    &(fxq_tensor){FXQ_F32, 2, {1, 4}, (float[4]){0}}, 1);
    static const char *const runs[] = {
        "run a.fxq --input x.npz -o y.npz", "bench a.fxq", "quantize a.fxq --dynamic -o q.fxq",
        "calibrate a.fxq --calib x.npz -o s", "opt a.fxq --passes dce --check-each --input x.npz"};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        ck_assert_int_eq(shell(arena_format(scratch, "$FXQ %s", runs[i])), 1);
        assert_contains(err, "the custom op 'acme.split' is not registered");
    }
}
END_TEST

START_TEST(check_each_names_the_pass_that_changes_the_result) {
    const char right[] = "# the same function\nas-clamp: relu(x) -> clamp(x, min=0)\n";
    const char wrong[] = "leaky: relu(x)\n    -> leaky_relu(x)\n";
    write_file("right", right, sizeof right - 1);
    write_file("wrong", wrong, sizeof wrong - 1);
    succeed(
        "$FXQ opt model.onnx --rules right --passes simplify,cpu --check-each --input input.npz");
    ck_assert_int_eq(shell("$FXQ opt model.onnx --rules wrong --passes simplify,rules,cpu "
                           "--check-each --input input.npz"),
                     1);
    assert_contains(err, "pass rules: rule 'leaky': node %relu");
    assert_contains(err, "it changes the result: output 'gemm3' agrees only to");
    ck_assert_int_eq(shell("echo 'a: relu(x) => x' >broken; $FXQ opt model.onnx --rules broken"),
                     1);
    assert_contains(err, "broken: line 1, column 12: expected '->'");
}
END_TEST

START_TEST(sizes_that_cannot_be_guessed_do_not_stop_a_job) {
    const char model[] = "fxir 1\n%x = placeholder : f32[n, m]\n%w = get_attr : f32[1, 5] = [1, 2, "
                         "3, 4, 5]\n%y = linear(%x, %w)\noutput(%y)";
    write_file("free.fxir", model, sizeof model - 1);
    ck_assert_int_eq(shell("$FXQ quantize free.fxir --dynamic -o q.fxq && $FXQ info q.fxq --json"),
                     0);
    assert_contains(err, "multiply-adds are not counted");
    assert_contains(out, "\"macs\": null");
}
END_TEST

START_TEST(a_failed_job_says_why_and_spares_the_output) {
    static const char *const cases[][2] = {
        {"$FXQ quantize absent.onnx --dynamic -o old.fxq", "absent.onnx: cannot open"},
        {"$FXQ quantize model.onnx --calib absent.npz -o old.fxq", "absent.npz: cannot open"},
        {"head -c 999 model.onnx >cut.onnx; $FXQ quantize cut.onnx --dynamic -o old.fxq",
         "cut.onnx: expected an ONNX model"},
        {"head -c 999 calib.npz >cut.npz; $FXQ quantize model.onnx --calib cut.npz -o old.fxq",
         "cut.npz: the .npz archive is cut off"},
        {"$FXQ run model.onnx --input input.npz -o y.npy; $FXQ run model.onnx --input y.npy -o "
         "old.npz",
         "y.npy: input 'x': expected f32[1, "},
        {"$FXQ run calib.npz --input input.npz -o old.npz", "calib.npz: expected an ONNX model"},
        {"$FXQ run model.onnx --input model.onnx -o old.npz", "model.onnx: expected an .npy array"},
        {"ulimit -f 1; $FXQ quantize model.onnx --dynamic -o old.fxq", "old.fxq: cannot write"},
    };
    write_file("old.fxq", "old", 3);
    write_file("old.npz", "old", 3);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(shell(cases[i][0]) == 1, "%s", cases[i][0]);
        assert_contains(err, cases[i][1]);
        ck_assert_str_eq(read_file("old.fxq", NULL), "old");
        ck_assert_str_eq(read_file("old.npz", NULL), "old");
    }
    succeed("! ls -A | grep tmp");
}
END_TEST

START_TEST(every_output_outlasts_a_full_disk) {
    static const char *const cases[][2] = {
        {"quantize model.onnx --dynamic -o out/a.onnx", "a.onnx"},
        {"quantize model.onnx --dynamic -o null.fxq --save-config out/a.yaml", "a.yaml"},
        {"quantize model.onnx --calib calib.npz --target tensorrt -o null.fxq --implicit out",
         "ranges.json"},
        {"calibrate model.onnx --calib calib.npz -o out/a.stats", "a.stats"},
        {"run model.onnx --input input.npz -o out/a.npz", "a.npz"},
        {"dump model.onnx -o out/a.xml", "a.xml"},
        {"opt model.onnx --passes dce --dump-dir out", "000-input.fxir"},
        {"compare model.onnx q.fxq --input input.npz --html out/a.html", "a.html"},
    };
    succeed("mkdir out && ln -s /dev/null null.fxq && $FXQ quantize model.onnx --dynamic -o q.fxq");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        /* The limit holds for no pipe. */
        shell(arena_format(scratch,
                           "echo old >out/%s; (ulimit -f 0; $FXQ %s; echo status $?) 2>&1 | cat; "
                           "cat out/*; rm out/%s; rmdir out && mkdir out",
                           cases[i][1], cases[i][0], cases[i][1]));
        assert_contains(out, "cannot write: File too large\nstatus 1\nold\n");
        ck_assert_str_eq(err, "");
    }
}
END_TEST

START_TEST(a_full_or_closed_standard_output_is_an_error) {
    static const char *const commands[] = {"--version",
                                           "--help",
                                           "run --help",
                                           "info model.onnx",
                                           "info model.onnx --json",
                                           "dump model.onnx --weights"};
    succeed("mkfifo pipe");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        ck_assert_int_eq(shell(arena_format(scratch, "$FXQ %s >/dev/full", commands[i])), 1);
        assert_contains(err, "cannot write to standard output: No space left on device");
        ck_assert_int_eq(
            shell(arena_format(scratch, "exec 3<>pipe 4>pipe 3<&-; $FXQ %s >&4", commands[i])), 1);
        assert_contains(err, "cannot write to standard output: Broken pipe");
    }
}
END_TEST

START_TEST(a_wrong_command_line_has_status_2) {
    static const char *const cases[][2] = {
        {"", "usage: fxq COMMAND"},
        {"frob", "no command 'frob'"},
        {"info", "expected a model"},
        {"diff a", "expected two models"},
        {"dump a --compact", "need -o with a .dot"},
        {"opt a --passes dce --check-each", "go together"},
        {"info a b", "expected one model"},
        {"info a --threads 2", "no option '--threads'"},
        {"quantize a -o b.fxq", "expected --calib"},
        {"quantize a --dynamic", "expected -o"},
        {"quantize a --dynamic -o b.svg", "must end in .fxq"},
        {"quantize a --calib --dynamic", "--calib needs a value"},
        {"bench a --threads 0", "from 1 to 1024"},
        {"bench a --repeats 3x", "not '3x'"},
        {"run a --input b --isa mmx", "choose from auto"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(shell(arena_format(scratch, "$FXQ %s", cases[i][0])) == 2 && !*out, "%s",
                      cases[i][0]);
        assert_contains(err, cases[i][1]);
    }
}
END_TEST

START_TEST(the_readme_shows_the_program_that_runs) {
    assert_contains(read_file(source_path("README.md"), NULL),
                    read_file(source_path("examples/quickstart.c"), NULL));
    succeed("$QUICKSTART");
    assert_contains(out, " values, the first ");
    ck_assert_int_eq(shell("$QUICKSTART absent.onnx calib.npz"), 1);
    assert_contains(err, "absent.onnx: cannot open");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, quantize_run_info_and_bench_work_together);
    tcase_add_test(tests, a_squeezed_batch_of_one_loses_its_axis_unless_calls_are_joined);
    tcase_add_test(tests, emit_writes_two_files_or_none);
    tcase_add_test(tests, plan_shows_the_arena_that_bench_uses);
    tcase_add_test(tests, dumps_follow_the_extension_and_models_their_content);
    tcase_add_test(tests, a_dump_for_a_backend_shows_the_graph_that_it_runs);
    tcase_add_test(tests, opt_shows_what_each_pass_does);
    tcase_add_test(tests, check_each_finds_one_bad_rewrite_among_many);
    tcase_add_test(tests, check_each_names_a_node_in_a_pass_without_rules);
    tcase_add_test(tests, an_option_that_is_spelt_like_the_rules_pass_does_not_place_it);
    tcase_add_test(tests, a_graph_with_a_custom_op_can_be_looked_at_but_not_run);
    tcase_add_test(tests, check_each_names_the_pass_that_changes_the_result);
    tcase_add_test(tests, sizes_that_cannot_be_guessed_do_not_stop_a_job);
    tcase_add_test(tests, a_failed_job_says_why_and_spares_the_output);
    tcase_add_test(tests, every_output_outlasts_a_full_disk);
    tcase_add_test(tests, a_full_or_closed_standard_output_is_an_error);
    tcase_add_test(tests, a_wrong_command_line_has_status_2);
    tcase_add_test(tests, the_readme_shows_the_program_that_runs);
}
