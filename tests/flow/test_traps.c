/* Small models that are each built around one way in which quantizers go wrong. */
#include "support/scored.h"

#include <glob.h>
#include <jansson.h>

static glob_t traps;

START_TEST(trap_is_passed) {
    const char *folder = traps.gl_pathv[_i];
    fxq_graph *g = import_from(folder);
    ck_assert_msg(score(g, folder, "cpu") > 80 && score(g, folder, "reference") > 80, "%s in float",
                  folder);
    fxq_graph *q = quantize_on(g, folder, "calib.npz");
    assert_ok();
    EACH_NODE(n, q) {
        if (n->op && (strcmp(n->target, "conv") == 0 || strcmp(n->target, "linear") == 0))
            ck_assert_int_eq(arg(arg(n, 1), 0)->results->dtype, FXQ_S8);
    }
    json_t *description = json_load_file(arena_format(scratch, "%s/case.json", folder), 0, NULL);
    double bar = json_number_value(json_object_get(description, "min_sqnr_db"));
    json_decref(description);
    double db = score(q, folder, "cpu");
    ck_assert_msg(bar > 0 && db >= bar, "%s: %.1f dB against a bar of %.1f", folder, db, bar);
    ck_assert_double_eq_tol(score(q, folder, "reference"), db, 0.5);
}
END_TEST

void add_tests(TCase *tests) {
    if (glob(FXQ_SOURCE_ROOT "/tests/data/traps/*/", 0, NULL, &traps) != 0)
        abort();
    tcase_add_loop_test(tests, trap_is_passed, 0, (int)traps.gl_pathc);
}
