/* Runs each folder of tests/data/cases that needs no quantizing, as its case.json says: the model
 * gives the framework's results, or is refused for the right reason. */
#include "lower/places.h"
#include "support/scored.h"

#include <ctype.h>
#include <fxq/io.h>
#include <glob.h>
#include <jansson.h>
#include <unistd.h>

static glob_t cases;

static bool equal_to_rounding(const fxq_tensor *want, const fxq_tensor *got) {
    if (!dtypes[want->dtype].is_float || !same_type(want, got))
        return same_bytes(want, got);
    double top = 0;
    for (int64_t i = 0; i < tensor_count(want); i++)
        top = isfinite(element_real(want, i)) ? fmax(top, fabs(element_real(want, i))) : top;
    double relative = want->dtype == FXQ_F16 ? 5e-3 : 1e-3;
    for (int64_t i = 0; i < tensor_count(want); i++) {
        double x = element_real(want, i);
        double y = element_real(got, i);
        if (isfinite(x) ? !(fabs(x - y) <= 1e-5 * top + relative * fabs(x))
                        : x != y && !(isnan(x) && isnan(y)))
            return false;
    }
    return true;
}

static void assert_refusal_names(const char *folder, const json_t *words) {
    char *message = arena_string(scratch, fxq_error_message(ctx));
    assert_bad_input("");
    for (char *c = message; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    bool named = false;
    for (size_t i = 0; i < json_array_size(words); i++)
        named = named || strstr(message, json_string_value(json_array_get(words, i)));
    ck_assert_msg(named, "%s: %s", folder, message);
}

/* In the case's folder, so that its name is in no message. */
static void try_case(const char *folder, const json_t *rules, place p) {
    fxq_graph *g =
        keep(fxq_import(ctx, access("model.onnx", F_OK) ? "model.pt2" : "model.onnx", NULL));
    int count = g ? fxq_graph_input_count(g) : 0;
    fxq_tensor *inputs = g ? ARENA_NEW(scratch, fxq_tensor, count) : NULL;
    for (int i = 0; i < count; i++)
        inputs[i] = stored_array("input.npz", fxq_node_target(fxq_graph_input(g, i)));
    const fxq_tensor *y = g ? run_on(g, inputs, p.backend, p.isa, p.threads) : NULL;
    if (!y) {
        assert_refusal_names(folder, json_object_get(rules, "may_refuse_naming"));
        return;
    }
    ck_assert_msg(!json_is_true(json_object_get(rules, "must_refuse")), "%s ran", folder);
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        fxq_tensor expected = stored_array("expected.npz", fxq_graph_output_name(g, i));
        const json_t *least_db = json_object_get(rules, "min_sqnr_db");
        ck_assert_msg(least_db ? sqnr_db(&expected, &y[i]) >= json_number_value(least_db)
                               : equal_to_rounding(&expected, &y[i]),
                      "%s: %s differs on %s", folder, fxq_graph_output_name(g, i),
                      p.isa ? p.isa : p.backend);
    }
}

START_TEST(case_equals_the_framework) {
    const char *folder = cases.gl_pathv[_i];
    char home[4096];
    ck_assert(getcwd(home, sizeof home) && chdir(folder) == 0);
    json_t *rules = json_load_file("case.json", 0, NULL);
    ck_assert(rules && !json_object_get(rules, "quantize"));
    place p;
    EACH_PLACE(p) {
        try_case(folder, rules, p);
    }
    json_decref(rules);
    ck_assert(chdir(home) == 0);
}
END_TEST

void add_tests(TCase *tests) {
    if (glob(FXQ_SOURCE_ROOT "/tests/data/cases/{exact,decoders,four_bit,shipped}/*/", GLOB_BRACE,
             NULL, &cases) != 0)
        abort();
    tcase_add_loop_test(tests, case_equals_the_framework, 0, (int)cases.gl_pathc);
}
