/* Trained models from other projects, which are not part of this one. FXQ_MODELS names a folder of
 * them; without it the suite is skipped. */
#include "support/scored.h"

#include <unistd.h>

static const char *const names[] = {"magika", "mnist-cntk", "ultraface-rfb-320", "vww-mobilenet"};

static const char *root(void) {
    return setting("FXQ_MODELS", FXQ_SOURCE_ROOT "/../shared/models");
}

START_TEST(model_matches_and_quantizes) {
    const char *folder = arena_format(scratch, "%s/%s", root(), names[_i]);
    fxq_graph *g = import_from(folder);
    ck_assert_double_gt(score(g, folder, "cpu"), 100);
    ck_assert_double_gt(score(quantize_on(g, folder, "input.npz"), folder, "cpu"), 25);
}
END_TEST

START_TEST(a_model_that_is_no_network_is_refused) {
    import_from(arena_format(scratch, "%s/cuisine-svc", root()));
    assert_error("unsupported operator: ai.onnx.ml.SVMClassifier");
}
END_TEST

void add_tests(TCase *tests) {
    if (access(root(), R_OK) != 0)
        return;
    tcase_add_loop_test(tests, model_matches_and_quantizes, 0, COUNT_OF(names));
    tcase_add_test(tests, a_model_that_is_no_network_is_refused);
}
