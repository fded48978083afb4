/* Quantizes each folder of tests/data/cases/verdict as its case.json says, and scores the result on
 * other data: the model must be good, and its verdict must have said how good. */
#include "cli/shell.h"
#include "support/scored.h"

#include <fxq/io.h>
#include <glob.h>
#include <jansson.h>
#include <sys/stat.h>

enum { HONEST_WITHIN_DB = 6 };

static glob_t cases;

static double rule(const json_t *rules, const char *name) {
    return json_object_get(rules, name) ? json_number_value(json_object_get(rules, name)) : NAN;
}

static int64_t top_class(const fxq_tensor *t, int64_t row) {
    if (!dtypes[t->dtype].is_float)
        return element_integer(t, row);
    int64_t top = 0;
    for (int64_t i = 1; i < last_dim(t); i++)
        top = element_real(t, row * last_dim(t) + i) > element_real(t, row * last_dim(t) + top)
                  ? i
                  : top;
    return top;
}

static void check_output(const char *folder, const json_t *rules, const json_t *report,
                         const char *name) {
    fxq_tensor expected = stored_array(arena_format(scratch, "%s/expected.npz", folder), name);
    fxq_tensor actual = stored_array("out.npz", name);
    int64_t equal = 0;
    for (int64_t row = 0; rule(rules, "min_agreement") > 0 && row < expected.shape[0]; row++)
        equal += top_class(&expected, row) == top_class(&actual, row);
    ck_assert_msg(!((double)equal < rule(rules, "min_agreement") * (double)expected.shape[0]),
                  "%s: %d agree", folder, (int)equal);
    if (isnan(rule(rules, "min_sqnr_db")))
        return;
    double db = sqnr_db(&expected, &actual);
    const json_t *printed = json_object_get(report, "sqnr_db");
    ck_assert_msg(db >= rule(rules, "min_sqnr_db"), "%s: %.1f dB", folder, db);
    /* A case that may be refused has samples that can predict nothing. */
    if (json_object_get(rules, "may_refuse_naming"))
        ck_assert(json_is_null(printed));
    else if (report)
        ck_assert_msg(fabs(json_number_value(printed) - db) < HONEST_WITHIN_DB,
                      "%s: printed %.1f for %.1f", folder, json_number_value(printed), db);
}

static const char *arguments(const json_t *words, const char *folder) {
    const char *all = "";
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        all = arena_format(scratch, "%s '%s%s'", all, strstr(word, ".npz") ? folder : "", word);
    }
    return all;
}

static void check_model(const char *folder, const json_t *rules, const char *model,
                        const json_t *report) {
    struct stat file;
    ck_assert(stat(model, &file) == 0 && !((double)file.st_size > rule(rules, "max_bytes")));
    if (strstr(folder, "nan_input")) {
        ck_assert_int_eq(
            shell(arena_format(scratch, "$FXQ run %s --input '%s/input.npz'", model, folder)), 1);
        assert_contains(err, "NaN");
        return;
    }
    succeed(arena_format(
        scratch, "$FXQ run %s --input '%s/input.npz' -o out.npz >log && $FXQ info %s --json", model,
        folder, model));
    ck_assert(
        !(reported("int8_macs", NULL) < rule(rules, "min_int8_share") * reported("macs", NULL)));
    const fxq_graph *g = import_from(folder);
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        check_output(folder, rules, json_array_get(json_object_get(report, "outputs"), (size_t)i),
                     fxq_graph_output_name(g, i));
}

START_TEST(case_is_good_and_says_so) {
    const char *folder = cases.gl_pathv[_i];
    json_t *rules = json_load_file(arena_format(scratch, "%s/case.json", folder), 0, NULL);
    const char *model = json_object_get(rules, "run_in") ? "q.onnx" : "q.fxq";
    succeed(arena_format(scratch, "$FXQ quantize '%s/model.onnx' %s -o %s --json", folder,
                         arguments(json_object_get(rules, "quantize"), folder), model));
    json_t *report = json_loads(out, 0, NULL);
    check_model(folder, rules, model, report);
    json_decref(report);
    json_decref(rules);
}
END_TEST

/* What needs no search is handled from statistics alone, and to the same bytes. */
START_TEST(a_hazard_is_avoided_from_merged_shards) {
    static const char *const names[] = {"one_outlier_sample",   "all_zero_samples", "log_mel",
                                        "wave_filters",         "phase_matmul",     "loop_int8",
                                        "shared_weights_growth"};
    const char *folder =
        source_path(arena_format(scratch, "tests/data/cases/verdict/%s", names[_i]));
    succeed(arena_format(
        scratch,
        "cp '%s/model.onnx' m.onnx && cp '%s/calib.npz' c.npz && for i in 0 1 2; do "
        "$FXQ calibrate m.onnx --calib c.npz --shard $i/3 --calib-batch 4 -o s$i; done && "
        "$FXQ quantize m.onnx --calib c.npz -o single.fxq >log && "
        "$FXQ quantize m.onnx --stats s2 --stats s0 --stats s1 -o merged.fxq && cmp single.fxq "
        "merged.fxq",
        folder, folder));
    assert_contains(out, "repaired");
}
END_TEST

void add_tests(TCase *tests) {
    if (glob(FXQ_SOURCE_ROOT "/tests/data/cases/verdict/*/", 0, NULL, &cases) != 0)
        abort();
    tcase_add_loop_test(tests, case_is_good_and_says_so, 0, (int)cases.gl_pathc);
    tcase_add_loop_test(tests, a_hazard_is_avoided_from_merged_shards, 0, 7);
}
