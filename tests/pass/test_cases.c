/* Runs the files in cases/. Each case is
 *
 *     === name: passes [~dB]
 *     the graph before
 *     --- | --- unchanged | --- error: part of the message
 *     the graph after
 *
 * Graphs are compared by structure, so node names and the order of independent nodes are free. A
 * constant written as a range has random elements before, and matches any of its type after. Both
 * graphs are also verified, printed and parsed again, and evaluated: they must agree to 100 dB, or
 * to the figure after the tilde. */
#include "support/models.h"

#include <dirent.h>

static bool same_constant(const fxq_node *actual, const fxq_node *expected) {
    return same_type(actual->results, expected->results) &&
           (!constant_of(expected) || sqnr_db(expected->results, actual->results) > 110);
}

static const char *printed_literal(const fxq_node *n, const field *f) {
    fxq_literal value = field_get(f, n->attrs);
    char *printed = fxq_literal_text(n->graph, &value);
    const char *copy = arena_string(scratch, printed);
    fxq_text_free(ctx, printed);
    return copy;
}

static bool same_structure(const fxq_node *actual, const fxq_node *expected) {
    if (!actual || !expected || actual->kind != expected->kind)
        return !actual && !expected;
    if (actual->kind == FXQ_GET_ATTR)
        return same_constant(actual, expected);
    bool same = strcmp(actual->target, expected->target) == 0 &&
                actual->arg_count == expected->arg_count &&
                (!*expected->origin || strcmp(actual->origin, expected->origin) == 0);
    EACH_FIELD(f, same && actual->op ? actual->op->fields : NULL) {
        same = same && strcmp(printed_literal(actual, f), printed_literal(expected, f)) == 0;
    }
    for (int i = 0; same && i < actual->arg_count; i++)
        same = same_structure(arg(actual, i), arg(expected, i));
    return same;
}

static int count_calls(const fxq_graph *g) {
    int count = 0;
    EACH_NODE(n, g) {
        count += n->op != NULL;
    }
    return count;
}

/* Ends the text at the marker, and gives what follows it. */
static char *cut(char *source, const char *marker) {
    char *at = strstr(source, marker);
    if (at)
        *at = '\0';
    return at ? at + strlen(marker) : NULL;
}

static void run_case(char *name) {
    char *before_text = cut(name, "\n");
    char *passes = cut(name, ": ");
    const char *tolerance = cut(passes, "~");
    const char *outcome = cut(before_text, "\n---");
    fxq_graph *before = with_random_weights(before_text);
    fxq_graph *g = keep(fxq_graph_clone(before));
    fxq_run_passes(g, passes, &(fxq_pass_options){sizeof(fxq_pass_options), .verify_each = true});
    if (strncmp(outcome, " error: ", 8) == 0) {
        assert_error(arena_substring(scratch, outcome + 8, strcspn(outcome + 8, "\n")));
        return;
    }
    const fxq_graph *expected =
        strncmp(outcome, " unchanged", 10) == 0 ? before : parse("%s", outcome);
    ck_assert_msg(!failed(ctx), "%s: %s", name, fxq_error_message(ctx));
    ck_assert_msg(same_structure(g->output, expected->output) &&
                      count_calls(g) == count_calls(expected),
                  "%s gave\n%s", name, text_of(g, 0));

    const fxq_tensor *inputs = random_inputs(before);
    const fxq_tensor *old = interpret(before, inputs);
    const fxq_tensor *new = interpret(keep(fxq_parse(ctx, text_of(g, FXQ_DUMP_WEIGHTS))), inputs);
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        double agreement = sqnr_db(&old[i], &new[i]);
        ck_assert_msg(agreement >= (tolerance ? strtod(tolerance, NULL) : 100), "%s: %.1f dB", name,
                      agreement);
    }
}

static char files[100][256];

START_TEST(each_case_of_a_file) {
    char *next = cut(read_file(source_path(files[_i]), NULL), "=== ");
    ck_assert_ptr_nonnull(next);
    while (next) {
        char *current = next;
        next = cut(current, "\n=== ");
        run_case(current);
    }
}
END_TEST

void add_tests(TCase *tests) {
    DIR *folder = opendir(FXQ_SOURCE_ROOT "/tests/pass/cases");
    int count = 0;
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));)
        if (strstr(entry->d_name, ".cases") && count < (int)COUNT_OF(files))
            snprintf(files[count++], sizeof *files, "tests/pass/cases/%s", entry->d_name);
    if (!count || count == COUNT_OF(files))
        abort();
    closedir(folder);
    tcase_add_loop_test(tests, each_case_of_a_file, 0, count);
}
