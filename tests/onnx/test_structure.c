/* Branches, functions, sequences, sizes from data and precisions.
 *
 * A case in structure.cases is "=== name", a sketch, and lines that start with "> ":
 *
 *   TENSORS gives TENSORS | TENSORS fails MESSAGE | refused MESSAGE | no OP */
#include "onnx/sketch.h"

#include <fxq/dump.h>
#include <fxq/io.h>

enum { MOST_CASES = 64, MOST_TENSORS = 8 };

typedef struct test_case {
    const char *name, *model, *lines;
} test_case;

static test_case case_at(int index) {
    char *name = read_file(source_path("tests/onnx/structure.cases"), NULL);
    for (; name && index > 0; index--)
        name = strstr(name + 1, "\n=== ");
    if (!name)
        return (test_case){0};
    char *end = strstr(name + 1, "\n=== ");
    char *model = strchr(name + 1, '\n');
    *(end ? end : strchr(model, '\0')) = '\0';
    *model++ = '\0';
    return (test_case){name, model, strstr(model, "\n> ")};
}

static const char *rest_of_line(const char *at) {
    return arena_substring(scratch, at, strcspn(at, "\n"));
}

static bool starts(const char *line, const char *word) {
    return strncmp(line, word, strlen(word)) == 0;
}

static void keep_outputs(void *user, const fxq_node *n, const fxq_tensor *values, int count) {
    for (int i = 0; n->kind == FXQ_OUTPUT && i < count; i++) {
        fxq_tensor *copy = (fxq_tensor *)user + i;
        *copy = random_tensor(values[i]);
        memcpy(copy->data, values[i].data, tensor_bytes(copy));
    }
}

/* With no session, the interpreter runs it. */
static void check_run(const char *name, const fxq_graph *g, fxq_session *s, const char *line) {
    fxq_tensor inputs[MOST_TENSORS];
    fxq_tensor kept[MOST_TENSORS];
    int count = 0;
    while (!starts(line, "gives ") && !starts(line, "fails "))
        inputs[count++] = sketch_tensor(&line);
    const fxq_tensor *outputs = s ? fxq_run(s, inputs, count) : kept;
    if (!s)
        fxq_interpret(g, inputs, count, keep_outputs, kept);
    if (starts(line, "fails ")) {
        assert_error(line + strlen("fails "));
        return;
    }
    ck_assert_msg(!failed(ctx), "%s: %s", name, fxq_error_message(ctx));
    line += strlen("gives ");
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        fxq_tensor expected = sketch_tensor(&line);
        ck_assert_msg(same_type(&expected, &outputs[i]) && same_bytes(&expected, &outputs[i]),
                      "%s: %s is wrong in\n%s", name, fxq_graph_output_name(g, i), text_of(g, 0));
    }
}

/* One session takes all the runs twice, so that what it keeps between them is tested too. */
static void check_runs(const test_case *c, const fxq_graph *g, bool with_failures) {
    ck_assert_msg(g && fxq_graph_verify(g) == FXQ_OK, "%s: %s", c->name, fxq_error_message(ctx));
    fxq_session *s = open_session(g, NULL, NULL, 1);
    for (int round = 0; round < 3; round++) {
        for (const char *at = c->lines; at; at = strstr(at + 1, "\n> ")) {
            const char *line = rest_of_line(at + strlen("\n> "));
            if (starts(line, "no "))
                ck_assert_int_eq(count_ops(g, line + strlen("no ")), 0);
            else if (with_failures || !strstr(line, " fails "))
                check_run(c->name, g, round ? s : NULL, line);
        }
    }
}

static void check_case(const test_case *c) {
    fxq_graph *g = import_sketch(c->model);
    if (starts(c->lines, "\n> refused ")) {
        assert_error(rest_of_line(c->lines + strlen("\n> refused ")));
        return;
    }
    check_runs(c, g, true);
    fxq_save(g, "m.fxq");
    fxq_save_xml(g, "m.xml", FXQ_DUMP_WEIGHTS);
    const char *printed = text_of(g, FXQ_DUMP_WEIGHTS);
    const fxq_graph *copies[] = {keep(fxq_parse(ctx, printed)), keep(fxq_load(ctx, "m.fxq")),
                                 keep(fxq_load_xml(ctx, "m.xml"))};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        check_runs(c, copies[i], true);
        ck_assert_str_eq(text_of(copies[i], FXQ_DUMP_WEIGHTS), printed);
    }
    fxq_save_drawing(g, "m.dot", NULL);
    fxq_export_onnx(g, "back.onnx");
    check_runs(c, keep(fxq_import(ctx, "back.onnx", NULL)), false);
}

START_TEST(case_holds_in_every_format) {
    test_case c = case_at(_i);
    ck_assert(c.name ? _i + 1 < MOST_CASES : _i > 0);
    if (c.name)
        check_case(&c);
}
END_TEST

START_TEST(running_out_of_memory_is_an_error_and_leaks_nothing) {
    test_case c = case_at(_i);
    if (!c.name || starts(c.lines, "\n> refused "))
        return;
    save_model(sketch_model(c.model), "m.onnx");
    for (long count = 1, spare = 0; spare == 0; count += 1 + count / 16) {
        memory.fail_at = memory.allocations + count;
        fxq_graph *g = fxq_import(ctx, "m.onnx", NULL);
        fxq_export_onnx(g, "back.onnx");
        fxq_graph_free(g);
        spare = max64(memory.fail_at - memory.allocations, 0);
        memory.fail_at = 0;
        /* It may have struck the message of an attempt that was given up anyway. */
        ck_assert(!failed(ctx) || (!spare && fxq_error_status(ctx) == FXQ_ERROR_MEMORY));
        fxq_error_clear(ctx);
    }
}
END_TEST

START_TEST(a_damaged_model_is_refused_or_sound) {
    test_case c = case_at(_i);
    if (!c.name || strstr(c.model, "Loop"))
        return;
    size_t size = 0;
    save_model(sketch_model(c.model), "m.onnx");
    const char *bytes = read_file("m.onnx", &size);
    for (int round = 0; round < 60; round++) {
        char *copy = arena_copy(scratch, bytes, size);
        copy[random_int(0, (int64_t)size - 1)] = bytes[random_int(0, (int64_t)size - 1)];
        write_file("damaged.onnx", copy, size);
        fxq_graph *g = fxq_import(ctx, "damaged.onnx", NULL);
        if (g)
            ck_assert_msg(fxq_graph_verify(g) == FXQ_OK, "%s", fxq_error_message(ctx));
        else
            assert_bad_input("damaged.onnx: ");
        fxq_graph_free(g);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, case_holds_in_every_format, 0, MOST_CASES);
    tcase_add_loop_test(tests, running_out_of_memory_is_an_error_and_leaks_nothing, 0, MOST_CASES);
    tcase_add_loop_test(tests, a_damaged_model_is_refused_or_sound, 0, MOST_CASES);
}
