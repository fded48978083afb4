/* docs/onnx-operators.md is made from the importer's tables. With FXQ_UPDATE_DOCS set, this suite
 * writes it. */
#include "support/support.h"

#include "io/onnx/ops/tables.h"

#include <ctype.h>
#include <strings.h>

static const char heading[] = "\n## Supported operators\n";

static int row_order(const void *left, const void *right) {
    const onnx_op *a = left;
    const onnx_op *b = right;
    int by_domain = strcmp(or_empty(a->domain), or_empty(b->domain));
    return by_domain ? by_domain : strcasecmp(a->name, b->name);
}

static const onnx_op *sorted_rows(size_t *count) {
    const onnx_op *const *const families[] = {onnx_structure_tables, onnx_quantized_tables,
                                              onnx_float_tables};
    VEC(onnx_op) rows = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const onnx_op *const *table = families[i]; *table; table++)
            for (const onnx_op *row = *table; row->name; row++)
                ck_assert(VEC_PUSH(scratch, &rows, *row));
    ck_assert_ptr_nonnull(rows.at);
    qsort(rows.at, rows.count, sizeof *rows.at, row_order);
    *count = rows.count;
    return rows.at;
}

/* The standard domain has a line for each initial, and any other domain one line. */
static const char *line_of(const onnx_op *row) {
    return row->domain ? arena_format(scratch, "`%s`", row->domain)
                       : arena_format(scratch, "%c", toupper((unsigned char)row->name[0]));
}

START_TEST(no_operator_has_two_rows) {
    size_t count = 0;
    const onnx_op *rows = sorted_rows(&count);
    for (size_t i = 1; i < count; i++)
        ck_assert_msg(row_order(&rows[i - 1], &rows[i]) != 0, "%s is listed twice", rows[i].name);
}
END_TEST

START_TEST(the_page_lists_every_operator) {
    const char *path = source_path("docs/onnx-operators.md");
    const char *page = read_file(path, NULL);
    assert_contains(page, heading);
    size_t count = 0;
    const onnx_op *rows = sorted_rows(&count);
    const char *wanted = arena_format(scratch, "%.*s%s\n| | %zu operators |\n|---|---",
                                      (int)(strstr(page, heading) - page), page, heading, count);
    for (size_t i = 0; i < count; i++) {
        if (i && strcmp(line_of(&rows[i - 1]), line_of(&rows[i])) == 0)
            wanted = arena_format(scratch, "%s, %s", wanted, rows[i].name);
        else
            wanted = arena_format(scratch, "%s%s|\n| %s | %s", wanted, i ? " " : "",
                                  line_of(&rows[i]), rows[i].name);
    }
    wanted = arena_format(scratch, "%s |\n", wanted);
    if (getenv("FXQ_UPDATE_DOCS"))
        write_file(path, wanted, strlen(wanted));
    ck_assert_msg(
        strcmp(read_file(path, NULL), wanted) == 0,
        "the table is out of date: run FXQ_UPDATE_DOCS=1 meson test -C build operator-table");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, no_operator_has_two_rows);
    tcase_add_test(tests, the_page_lists_every_operator);
}
