/* Flags, the environment and the configuration file together. */
#include "cli/shell.h"

#include <fxq/settings.h>

static void write_config(const char *yaml) {
    write_file("c.yaml", yaml, strlen(yaml));
}

/* Runs --print-config, and leaves single spaces in `out`. */
static void print_config(const char *command) {
    succeed(arena_format(
        scratch, "%s --config c.yaml --print-config >printed && tr -s ' ' <printed", command));
}

START_TEST(each_source_overrides_the_next) {
    write_config("repeats: 1\nwarmup: 1\nthreads: 1\nsamples: 1\npasses: of another command\n"
                 "models:\n  net: {warmup: 2, threads: 2, samples: 2}\n  other: {repeats: 9}\n");
    print_config("FXQ_THREADS=3 FXQ_SAMPLES=3 FXQ_WARMUP= FXQ_BUILD=x FXQ_PASSES=x "
                 "$FXQ bench a/net.onnx --samples 5 --samples=4");
    assert_contains(out, "repeats: 1 # c.yaml:1\nwarmup: 2 # c.yaml:7\n");
    assert_contains(out, "threads: 3 # FXQ_THREADS\n");
    assert_contains(out, "samples: 4 # --samples\n");
    assert_contains(out, "isa: auto # default\n");
    succeed("$FXQ bench --config printed --print-config | sed 's/ *#.*//' >again && "
            "sed 's/ *#.*//' printed | cmp - again");
    succeed("FXQ_CONFIG=c.yaml $FXQ bench model.onnx --json");
    ck_assert(reported("repeats", NULL) == 1 && reported("threads", NULL) == 1);
}
END_TEST

START_TEST(the_closest_section_is_chosen) {
    static const char *const cases[][2] = {
        {"net.onnx", "1"},     {"v2/net.onnx", "2"}, {"bert/model.onnx", "3"},
        {"bert/net.fxq", "1"}, {"resnet.onnx", "5"}, {"net.onnx --model-name bert", "3"},
    };
    write_config("models: {net: {warmup: 1}, v2/net.onnx: {warmup: 2}, bert: {warmup: 3}}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        print_config(arena_format(scratch, "$FXQ bench %s", cases[i][0]));
        assert_contains(out, arena_format(scratch, "warmup: %s #", cases[i][1]));
    }
}
END_TEST

START_TEST(switches_and_lists_can_be_undone) {
    write_config("profile: Yes\nmean: [1, 2, 3]\nstd: 4, 5,6\nisa: SCALAR\n"
                 "models: {a: {profile: off, mean: [], isa: null}}");
    print_config("$FXQ bench");
    assert_contains(out, "profile: true #");
    assert_contains(out, "isa: scalar #");
    assert_contains(out, "std:\n - 4 # c.yaml:3\n - 5 # c.yaml:3\n - 6 # c.yaml:3\n");
    static const char *const undoing[] = {"$FXQ bench a",
                                          "$FXQ bench --no-profile --no-mean --no-isa",
                                          "FXQ_PROFILE=0 $FXQ bench --mean= --isa auto"};
    for (size_t i = 0; i < COUNT_OF(undoing); i++) {
        print_config(undoing[i]);
        assert_contains(out, "profile: false #");
        assert_contains(out, "mean: null #");
        assert_contains(out, "isa: auto #");
    }
    print_config("$FXQ bench --mean 7 --mean -8,9 --profile=no");
    assert_contains(out, "mean:\n - 7 # --mean\n - -8 # --mean\n - 9 # --mean\nstd");
    assert_contains(out, "profile: false # --profile");
}
END_TEST

START_TEST(a_mapping_is_overridden_key_by_key) {
    const char model[] = "fxir 1\n%a = placeholder : f32[n, m]\n%b = placeholder : f32[k]\n"
                         "%c = placeholder : f32[l]\noutput(%a, %b, %c)";
    write_file("m.fxir", model, sizeof model - 1);
    write_config("shape: {a: [2, '?'], b: 3, c: 4}\nmodels: {m: {shape: [b=5]}}");
    succeed("FXQ_SHAPE='c=6; b = 7' $FXQ dump m.fxir --config c.yaml --shape c=8");
    assert_contains(out, "f32[2, m]");
    assert_contains(out, "f32[7]");
    assert_contains(out, "f32[8]");
    print_config("$FXQ dump m.fxir --shape c=8");
    assert_contains(out, "shape:\n c: 8 # --shape\n b: 5 # c.yaml:2\n a: \"2,?\" # c.yaml:1\n");
    succeed("$FXQ dump m.fxir --config c.yaml --no-shape");
    assert_contains(out, "f32[k]");
}
END_TEST

START_TEST(options_for_one_use_do_not_trouble_another) {
    write_config("compact: true\ninput: absent.npz\npasses: [dce, 'repeat(cse,fold)']");
    succeed("$FXQ opt model.onnx --config c.yaml -o g.xml");
}
END_TEST

START_TEST(a_wrong_value_is_reported_with_its_source) {
    static const char *const cases[][3] = {
        {"\nthreads: 1.5", "", "c.yaml:2: threads must be a whole number from 1 to 1024"},
        {"threads: [1, 2]", "", "c.yaml:1: threads takes one value"},
        {"threads: {a: 1}", "", "c.yaml:1: threads cannot be a mapping"},
        {"profile: maybe", "", "c.yaml:1: profile must be true or false, not 'maybe'"},
        {"std: [1, nan, 1]", "", "c.yaml:1: std must be a number"},
        {"\nmean: [1, 2]", "--input input.npz", "c.yaml:2: the mean must be one number or three"},
        {"image-size: 3,4", "--input input.npz", "must be N or WxH"},
        {"\n\nthread: 1", "", "c.yaml:3: there is no option 'thread'; the nearest is 'threads'"},
        {"models: {bert: {}}", "--model-name bret", "no section 'bret' under 'models'"},
        {"shape: x", "", "c.yaml:1: shape must be INPUT=SIZES, not 'x'"},
        {"", "--shape x=1xx2", "--shape: a shape must be"},
        {"", "--repeat 3", "the nearest is --repeats"},
        {"", "--thr 1", "the nearest is --threads"},
        {"", "--look-ahead-l 9", "the nearest is --look-ahead-limit"},
        {"", "--trheads 1", "the nearest is --threads"},
        {"", "--repeat", "has no option '--repeat'"},
        {"", "--repeats", "--repeats needs a value"},
        {"", "--hel", "has no option '--hel'"},
        {"", "-threads 2", "has no option '-threads'; the nearest is --threads"},
        {"", "-o x", "has no option '-o'"},
        {"", "--no-profile=1", "--no-profile takes no value"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_config(cases[i][0]);
        ck_assert_int_eq(
            shell(arena_format(scratch, "$FXQ bench model.onnx --config c.yaml %s", cases[i][1])),
            2);
        assert_contains(err, cases[i][2]);
    }
    ck_assert_int_eq(shell("FXQ_ISA=mmx $FXQ bench model.onnx"), 2);
    assert_contains(err, "FXQ_ISA cannot be 'mmx'");
    ck_assert_int_eq(shell("$FXQ bench model.onnx --config absent.yaml"), 1);
}
END_TEST

START_TEST(flags_and_paths_may_be_written_in_any_order) {
    static const char *const lines[] = {
        "$FXQ dump -o=a=b.fxir model.onnx",
        "POSIXLY_CORRECT=1 $FXQ dump model.onnx -o a=b.fxir",
        "cp model.onnx ./--help && $FXQ dump --output a=b.fxir -- --help",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        succeed(arena_format(scratch, "%s && rm a=b.fxir", lines[i]));
    ck_assert_int_eq(shell("$FXQ dump model.onnx -output"), 2);
    assert_contains(err, "has no option '-output'; the nearest is --output");
}
END_TEST

START_TEST(each_setting_of_the_library_is_a_flag) {
    succeed("$FXQ quantize --help && $FXQ calibrate --help");
    const fxq_setting_def *def = NULL;
    for (int i = 0; (def = fxq_quantize_setting(i)); i++) {
        assert_contains(out, arena_format(scratch, "  --%s ", def->name));
        const char *help = def->help;
        for (int k = 0; def->choice && def->choice(k); k++)
            help = arena_format(scratch, "%s%s %s", help, k ? "," : ":", def->choice(k));
        assert_contains(out, help);
    }
}
END_TEST

START_TEST(the_librarys_error_names_a_setting_as_it_was_given) {
    static const char *const cases[][2] = {
        {"$FXQ quantize --exclude-node haed", "fxq: error: --exclude-node: 'haed' matches no node"},
        {"FXQ_OPS=conv,linaer $FXQ quantize", "fxq: error: FXQ_OPS: there is no op 'linaer'"},
        {"$FXQ quantize --config c.yaml", "fxq: error: c.yaml:2: exclude-node: 'haed' matches no"},
        {"$FXQ quantize --ops relu", "fxq: error: model.onnx: "},
    };
    write_config("threads: 1\nexclude-node: haed");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_ne(
            shell(arena_format(scratch, "%s model.onnx --dynamic -o q.fxq", cases[i][0])), 0);
        assert_contains(err, cases[i][1]);
    }
}
END_TEST

START_TEST(the_log_level_decides_what_is_said) {
    ck_assert_int_eq(
        shell("mkdir in; cp input.npz in; touch in/notes; $FXQ info model.onnx --input in"), 0);
    ck_assert_str_eq(err,
                     "fxq: warning: in/notes: skipped, since it is not an .npy or .npz file\n");
    succeed("$FXQ info model.onnx --input in --log-level error");
    ck_assert_int_eq(shell("$FXQ info model.onnx --input calib.npz --samples 3 --log-level debug"),
                     0);
    assert_contains(err, "fxq: debug: samples is 3, from --samples\n");
    assert_contains(err, "fxq: info: calib.npz: 3 to read\n");
}
END_TEST

START_TEST(long_lists_take_little_memory_or_are_refused) {
    set_caps();
    const char *yaml = arena_format(scratch, "passes: [%s]", repeated("dce,", 60000));
    write_file("c.yaml", yaml, strlen(yaml));
    ck_assert_int_eq(shell("$FXQ opt model.onnx --config c.yaml"), 1);
    assert_contains(err, "a pipeline has at most 10000 passes");
    yaml = arena_format(scratch, "ops: %s conv", repeated("conv,", 800000));
    write_file("c.yaml", yaml, strlen(yaml));
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --dynamic -o q.fxq --config c.yaml"), 2);
    assert_contains(err, "c.yaml:1: the options have over 65536 values");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, long_lists_take_little_memory_or_are_refused);
    tcase_add_test(tests, each_source_overrides_the_next);
    tcase_add_test(tests, the_closest_section_is_chosen);
    tcase_add_test(tests, switches_and_lists_can_be_undone);
    tcase_add_test(tests, a_mapping_is_overridden_key_by_key);
    tcase_add_test(tests, options_for_one_use_do_not_trouble_another);
    tcase_add_test(tests, a_wrong_value_is_reported_with_its_source);
    tcase_add_test(tests, flags_and_paths_may_be_written_in_any_order);
    tcase_add_test(tests, each_setting_of_the_library_is_a_flag);
    tcase_add_test(tests, the_librarys_error_names_a_setting_as_it_was_given);
    tcase_add_test(tests, the_log_level_decides_what_is_said);
}
