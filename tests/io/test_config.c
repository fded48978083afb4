#include "support/support.h"

#include <fcntl.h>
#include <fxq/config.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const names[] = {"method", "min-sqnr", "ops", "qconfig", NULL};

static fxq_config *load(const char *yaml) {
    write_file("c.yaml", yaml, strlen(yaml));
    return fxq_config_load(ctx, "c.yaml", names);
}

/* As in "ops=a;qconfig[k]=v;", with "-" for no value. */
static const char *listed(const fxq_config *config, const char *section) {
    int count = 0;
    const fxq_setting *s = fxq_config_settings(config, section, &count);
    const char *all = "";
    for (; count--; s++)
        all = arena_format(scratch, "%s%s%s=%s;", all, s->name,
                           s->key ? arena_format(scratch, "[%s]", s->key) : "",
                           s->value ? s->value : "-");
    return all;
}

START_TEST(every_spelling_reads_the_same) {
    static const char *const spellings[] = {
        "min-sqnr: 25\nops:\n  - a\n  - b\n",
        "{min-sqnr: 25, ops: [a, b]}",
        "{\n\t\"min-sqnr\": \"25\",\n\t\"ops\": [\"a\", \"b\"]\n}",
        "\xef\xbb\xbfmin_sqnr: 25\r\nOps:\r\n- 'a'\r\n- b # note\r\n",
        "%YAML 1.1\n---\nmin-sqnr: |\n  25\nops: [a, b,]\n...\n---\n",
        "---\n---\nmin-sqnr: !!float 25\nops: [a, b]",
        "x-list: &l [a, b]\nmin-sqnr: 25\nops: *l",
        "shared: &s {min-sqnr: 1, ops: [a, b]}\n<<: *s\nmin-sqnr: 25",
        "<<: [{min-sqnr: 25}, {<<: {ops: [a, b]}, min-sqnr: 1}]",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        fxq_config *config = load(spellings[i]);
        assert_ok();
        ck_assert_str_eq(listed(config, NULL), "min-sqnr=25;ops=a;ops=b;");
        fxq_config_free(config);
    }
}
END_TEST

START_TEST(sections_mappings_and_nulls_are_kept_with_their_lines) {
    fxq_config *config = load("models:\n"
                              "  A_b:\n"
                              "    ops: []\n"
                              "    method:\n"
                              "  empty:\n"
                              "qconfig:\n"
                              "  Layer_1: {reduce_range: yes, codes: [0, 127]}\n"
                              "  head: ~\n"
                              "method: 'null'\n");
    ck_assert_str_eq(listed(config, NULL), "qconfig[Layer_1]=reduce-range=yes codes=0,127;"
                                           "qconfig[head]=none;method=null;");
    ck_assert_str_eq(listed(config, "A_b"), "ops=-;method=-;");
    ck_assert_str_eq(fxq_config_section(config, 1), "empty");
    ck_assert_ptr_null(fxq_config_section(config, 2));
    int count = 0;
    ck_assert_str_eq(fxq_config_settings(config, NULL, &count)[1].source, "c.yaml:8");
    fxq_config_free(config);
    config = load("# nothing yet\n");
    assert_ok();
    ck_assert_str_eq(listed(config, NULL), "");
    fxq_config_free(config);
}
END_TEST

START_TEST(faults_are_reported_with_their_lines) {
    static const char *const cases[][2] = {
        {"ops: a\nmetod: b", "c.yaml:2: there is no option 'metod'; the nearest is 'method'"},
        {"models:\n  other:\n    op: a", "c.yaml:3: there is no option 'op'; the nearest is 'ops'"},
        {"models:\n  a:\n    models: {b: {}}", "c.yaml:3: there is no option 'models'"},
        {"resnet:\n  ops: a", "a model's section goes under 'models'"},
        {"min-sqnr: 1\nops: a\nmin_sqnr: 2",
         "c.yaml:3: 'min-sqnr' is given twice; it is on line 1"},
        {"qconfig: {a: 1, a: 2}", "'a' is given twice"},
        {"ops:\n\t- a", "[format] c.yaml:2: this is not YAML"},
        {"ops: a\nmethod: \xff", "[format] c.yaml:2: this is not YAML"},
        {"ops: *absent", "[format] c.yaml:1: this is not YAML: found undefined alias"},
        {"ops: a\n---\nops: b", "[format] c.yaml:3: a second document"},
        {"- ops", "expected `key: value` pairs, not a list"},
        {"ops: [[a]]", "expected a single value, not a list"},
        {"ops: \"a\\0b\"", "NUL"},
        {"ops: &loop [*loop]", "expected a single value"},
        {"&loop {<<: *loop}", "go round in a circle"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(load(cases[i][0]));
        assert_error(cases[i][1]);
    }
    fxq_config_load(ctx, ".", names);
    assert_refusal(FXQ_ERROR_IO, ".: cannot read");
}
END_TEST

START_TEST(a_pipe_with_a_writer_is_read) {
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    int writer = open("pipe", O_WRONLY);
    ck_assert(write(writer, "ops: a", 6) == 6 && close(writer) == 0);
    fxq_config *config = fxq_config_load(ctx, "pipe", names);
    ck_assert_str_eq(listed(config, NULL), "ops=a;");
    fxq_config_free(config);
    close(reader);
}
END_TEST

static const char *random_text(void) {
    static const char *const parts[] = {"a",
                                        "null",
                                        "~",
                                        "-",
                                        ".",
                                        "1",
                                        " ",
                                        "#",
                                        ": ",
                                        "'",
                                        "\"",
                                        "\\",
                                        "\n",
                                        "\t",
                                        "<<",
                                        "*a",
                                        "[",
                                        "\xc3\xa9",
                                        "\xc2\x85",
                                        "\xc2\x9f",
                                        "\xe2\x80\xa8",
                                        "\xef\xbf\xbf",
                                        "\xef\xbb\xbf"};
    const char *all = random_int(0, 20) ? "" : repeated("\1", (int)random_int(240, 300));
    for (int64_t count = random_int(0, 3); count > 0; count--)
        all = arena_format(scratch, "%s%s", all, parts[random_int(0, COUNT_OF(parts) - 1)]);
    return all;
}

START_TEST(what_is_saved_reads_back) {
    for (int round = 0; round < 300; round++) {
        const char *texts[] = {random_text(), random_text(), random_text(), random_text()};
        const fxq_setting settings[] = {{"ops", texts[0], NULL, "a\nb"},
                                        {"qconfig", texts[1], texts[2]},
                                        {"ops", texts[3]},
                                        {"method"}};
        fxq_config_save(ctx, "c.yaml", settings, COUNT_OF(settings));
        fxq_config *config = fxq_config_load(ctx, "c.yaml", names);
        assert_ok();
        ck_assert_str_eq(listed(config, NULL),
                         arena_format(scratch, "ops=%s;ops=%s;qconfig[%s]=%s;method=-;", texts[0],
                                      texts[3], texts[2], texts[1]));
        fxq_config_free(config);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_spelling_reads_the_same);
    tcase_add_test(tests, sections_mappings_and_nulls_are_kept_with_their_lines);
    tcase_add_test(tests, faults_are_reported_with_their_lines);
    tcase_add_test(tests, a_pipe_with_a_writer_is_read);
    tcase_add_test(tests, what_is_saved_reads_back);
}
