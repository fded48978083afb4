/* Trained models from other projects, which are not part of this one. FXQ_MODELS names a folder of
 * them; without it the suite is skipped. */
#include "support/scored.h"

#include <unistd.h>

/* Agreement with ONNX Runtime in dB: as imported, and quantized on that one input (0 if it is
 * quantized already). */
static const struct {
    const char *name;
    double least, least_int8;
} models[] = {
    {"espcn-x2", 100, 25},          {"fastenhancer-t", 80, 15}, {"fastestdet", 90, 15},
    {"kws-dscnn-qdq", 30, 0},       {"magika", 100, 25},        {"mnist-cntk", 100, 25},
    {"ppocr-rec-en", 80, 15},       {"silero-vad", 80, 15},     {"squeezenet-fp16", 40, 15},
    {"ultraface-rfb-320", 100, 25}, {"vww-mobilenet", 100, 25},
};

static const char *root(void) {
    return setting("FXQ_MODELS", FXQ_SOURCE_ROOT "/../shared/models");
}

START_TEST(model_matches_and_quantizes) {
    const char *folder = arena_format(scratch, "%s/%s", root(), models[_i].name);
    fxq_graph *g = import_from(folder);
    assert_ok();
    double db = score(g, folder, "cpu");
    printf("%s: %.1f dB\n", models[_i].name, db);
    ck_assert_double_gt(db, models[_i].least);
    if (models[_i].least_int8 == 0)
        return;
    fxq_graph *quantized = quantize_on(g, folder, "input.npz");
    assert_ok();
    db = score(quantized, folder, "cpu");
    printf("%s: %.1f dB in int8\n", models[_i].name, db);
    ck_assert_double_gt(db, models[_i].least_int8);
}
END_TEST

START_TEST(a_model_that_is_no_network_is_refused) {
    import_from(arena_format(scratch, "%s/cuisine-svc", root()));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "unsupported operator: ai.onnx.ml.SVMClassifier");
}
END_TEST

void add_tests(TCase *tests) {
    if (access(root(), R_OK) != 0)
        return;
    tcase_add_loop_test(tests, model_matches_and_quantizes, 0, COUNT_OF(models));
    tcase_add_test(tests, a_model_that_is_no_network_is_refused);
}
