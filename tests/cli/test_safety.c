/* The command loses no file, and fails before the work. */
#include "cli/shell.h"
#include "io/onnx/export/exporter.h"
#include "io/onnx/message.h"

#include <fxq/io.h>
#include <unistd.h>

#define QUANTIZE "$FXQ quantize m.onnx --calib x.npz "

static void make_files(void) {
    succeed("cp model.onnx m.onnx && cp calib.npz x.npz && mkdir calls trt steps && "
            "cp input.npz calls/0.npz && cp input.npz calls/1.npz && ln m.onnx hard.onnx && "
            "ln -s m.onnx soft.onnx && ln -s m.onnx picture.svg && "
            "cp m.onnx trt/model.onnx && echo 'threads: 1' >c.yaml && "
            "echo 'twice: relu(relu(x)) -> relu(x)' >rules.fxir && "
            "$FXQ calibrate m.onnx --calib x.npz -o s.fxq && " QUANTIZE "-o q.fxq && "
            "$FXQ dump q.fxq --weights -o steps/001-dce.fxir");
}

static const struct {
    const char *input, *command;
} collisions[] = {
    {"m.onnx", QUANTIZE "-o ./calls/../m.onnx"},
    {"m.onnx", QUANTIZE "-o soft.onnx"},
    {"hard.onnx", QUANTIZE "-o hard.onnx"},
    {"x.npz", QUANTIZE "-o new.fxq --save-config x.npz"},
    {"c.yaml", QUANTIZE "-o new.fxq --config c.yaml --save-config c.yaml"},
    {"s.fxq", "$FXQ quantize m.onnx --stats s.fxq -o s.fxq"},
    {"trt/model.onnx",
     "$FXQ quantize trt/model.onnx --calib x.npz --target tensorrt -o new.fxq --implicit trt"},
    {"x.npz", "$FXQ calibrate m.onnx --calib x.npz -o x.npz"},
    {"x.npz", "FXQ_OUTPUT=x.npz $FXQ run m.onnx --input x.npz"},
    {"calls/1.npz", "$FXQ run m.onnx --input calls --samples 1 -o calls/1.npz"},
    {"q.fxq", "$FXQ compare m.onnx q.fxq --input x.npz --html q.fxq"},
    {"m.onnx", "$FXQ bench m.onnx --repeats 1 --trace m.onnx"},
    {"m.onnx", "$FXQ dump soft.onnx -o m.onnx"},
    {"picture.svg", "$FXQ dump m.onnx -o picture"},
    {"picture.svg", "$FXQ compare m.onnx q.fxq --input x.npz -o picture"},
    {"rules.fxir", "$FXQ opt m.onnx --rules rules.fxir -o rules.fxir"},
    {"steps/001-dce.fxir", "$FXQ opt steps/001-dce.fxir --passes dce --dump-dir steps"},
};

START_TEST(an_output_replaces_an_input_only_when_told_to) {
    make_files();
    const char *compare = arena_format(scratch, "cmp %s kept", collisions[_i].input);
    succeed(arena_format(scratch, "cp %s kept", collisions[_i].input));
    ck_assert_int_eq(shell(collisions[_i].command), 1);
    assert_contains(err, "which this command reads; choose another output, or give --overwrite");
    ck_assert_int_ne(access("new.fxq", F_OK), 0);
    succeed(compare);
    ck_assert_msg(shell(arena_format(scratch, "%s --overwrite", collisions[_i].command)) == 0, "%s",
                  err);
    ck_assert_int_ne(shell(compare), 0);
}
END_TEST

START_TEST(external_weights_count_as_input) {
    onnx_export(parse("%%x = placeholder : f32[1, 300]\n%%w = get_attr : f32[300] = [1%s]\n"
                      "%%y = add(%%x, %%w)\noutput(%%y)",
                      repeated(", #", 299)),
                "old.onnx", 1);
    succeed("mv old.onnx m.onnx && cp old.onnx.data kept && ln -s old.onnx.data link.fxq");
    ck_assert_int_eq(shell("$FXQ dump m.onnx -o link.fxq"), 1);
    assert_contains(err, "old.onnx.data, which this command reads");
    /* A small model has no file of weights, but one of 2 GB has. The added bytes are a hole. */
    succeed("$FXQ dump m.onnx -o old.onnx && cmp old.onnx.data kept");
    ck_assert_int_eq(truncate("old.onnx.data", 1LL << 31), 0);
    ck_assert_int_eq(shell("$FXQ dump m.onnx -o old.onnx"), 1);
    assert_contains(err, "writing old.onnx.data would replace");
}
END_TEST

START_TEST(outputs_that_harm_no_input_need_no_flag) {
    make_files();
    succeed(QUANTIZE "-o q.fxq --save-config c.yaml");
    succeed("$FXQ opt steps/001-dce.fxir --passes cse --dump-dir steps");
    succeed("$FXQ opt m.onnx --passes cse --dump-dir new -o new/last.fxir && ls new/last.fxir");
    succeed("echo 'output: q.fxq' >c.yaml && $FXQ compare m.onnx q.fxq --input x.npz --config "
            "c.yaml --html /dev/null");
}
END_TEST

START_TEST(two_outputs_cannot_be_one_file) {
    make_files();
    static const char *const commands[] = {
        QUANTIZE "-o new.fxq --save-config ./new.fxq",
        "ln -s new.fxq link && " QUANTIZE "-o new.fxq --save-config link",
        QUANTIZE "--target tensorrt -o new/model.onnx --implicit new"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        ck_assert_int_eq(shell(commands[i]), 2);
        assert_contains(err, "are the same file");
        ck_assert(access("new.fxq", F_OK) != 0 && access("new", F_OK) != 0);
    }
}
END_TEST

/* The model is missing too, so these messages show that outputs are checked first. */
START_TEST(a_bad_output_is_found_before_anything_is_read) {
    static const char *const cases[][2] = {
        {"quantize none --dynamic -o no/q.fxq", "no/q.fxq: cannot write: No such file"},
        {"quantize none --dynamic -o q.fxq --save-config .", ".: cannot write: Is a directory"},
        {"calibrate none --calib none -o input.npz/s", "cannot write: Not a directory"},
        {"dump none --implicit no/trt", "no/trt: cannot make the folder"},
        {"opt none --passes dce --dump-dir input.npz", "cannot write: Not a directory"},
        {"bench none --trace no/t.json", "no/t.json: cannot write"},
        {"compare none none --input none --html no/r.html", "no/r.html: cannot write"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_eq(shell(arena_format(scratch, "$FXQ %s", cases[i][0])), 1);
        assert_contains(err, cases[i][1]);
    }
}
END_TEST

START_TEST(metadata_survives_quantizing_and_every_format) {
    static const char names[] = "{0: \"cat\",\n 1: 'd\\g <\xc3\xa9>'}";
    succeed("cp calib.npz x.npz");
    fxq_graph *g = keep(fxq_import(ctx, "model.onnx", NULL));
    fxq_graph_set_metadata(g, "names", "replaced");
    fxq_graph_set_metadata(g, "stride", "32");
    fxq_graph_set_metadata(g, "onnx:doc_string", "Finds pets");
    fxq_graph_set_metadata(g, "onnx:model_version", "7");
    fxq_graph_set_metadata(g, "names", names);
    fxq_export_onnx(g, "m.onnx");
    succeed(QUANTIZE "--io-type float16 -o q.fxq && $FXQ dump q.fxq --weights -o q.xml && "
                     "$FXQ opt q.xml --passes simplify --weights -o q.fxir && "
                     "$FXQ dump q.fxir -o q.onnx && $FXQ info q.onnx");
    assert_contains(out, "metadata       stride  32\n");
    size_t size = 0;
    const char *bytes = read_file("q.onnx", &size);
    const Onnx__Model *model = message_unpack(scratch, &onnx__model__descriptor, bytes, size);
    ck_assert(model->n_metadata == 2 && model->model_version == 7);
    ck_assert_str_eq(model->doc, "Finds pets");
    ck_assert_str_eq(model->metadata[0]->key, "names");
    ck_assert_str_eq(model->metadata[0]->value, names);
    ck_assert_str_eq(model->metadata[1]->value, "32");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_output_replaces_an_input_only_when_told_to, 0,
                        COUNT_OF(collisions));
    tcase_add_test(tests, external_weights_count_as_input);
    tcase_add_test(tests, outputs_that_harm_no_input_need_no_flag);
    tcase_add_test(tests, metadata_survives_quantizing_and_every_format);
    tcase_add_test(tests, two_outputs_cannot_be_one_file);
    tcase_add_test(tests, a_bad_output_is_found_before_anything_is_read);
}
