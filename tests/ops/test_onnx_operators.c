/* ONNX operators that Debian's node tests lack. */
#include "ops/operator_cases.h"

#include <fxq/io.h>

static fxq_graph *import_case(operator_case *e, const char *source) {
    save_operator_case(e, source, "case.onnx");
    return keep(fxq_import(ctx, "case.onnx", NULL));
}

START_TEST(each_case_gives_its_outputs) {
    for (const char **source = operator_cases(); *source; source++) {
        operator_case e;
        fxq_graph *g = import_case(&e, *source);
        const fxq_tensor *y = run_on(g, e.input, "cpu", NULL, 1);
        assert_ok();
        for (size_t i = 0; i < e.node.n_outputs; i++)
            ck_assert_msg(same_type(e.expected[i], &y[i]) &&
                              (dtypes[y[i].dtype].is_float ? sqnr_db(e.expected[i], &y[i]) > 80
                                                           : same_bytes(e.expected[i], &y[i])),
                          "output %zu of %s of opset %d is wrong", i, e.node.op,
                          (int)e.opset.version);
    }
}
END_TEST

#define ROW "\nin f32[1, 2] = [1, 5]\nout f32[] = [0]"
#define CLASSIFIER "LinearClassifier ai.onnx.ml:1 coefficients=[1,2,3,4] "

/* A case, and what its import or its run must say. */
static const char *const refusals[][2] = {
    {CLASSIFIER "classlabels_strings=[cat,dog]" ROW, "[unsupported] fxq has no strings"},
    {CLASSIFIER "classlabels_ints=[0,1,2]" ROW, "for each of 3 outputs"},
    {CLASSIFIER "classlabels_ints=[0,1] intercepts=[1]" ROW, "for each of 2 outputs"},
    {CLASSIFIER "classlabels_ints=[0,1] post_transform=PROBIT" ROW,
     "[unsupported] 'PROBIT' is not supported"},
    {"LinearRegressor ai.onnx.ml:1 coefficients=[1,2] targets=0" ROW, "for each of 0 outputs"},
    {"Scaler ai.onnx.ml:1 offset=[1]" ROW, "expected a list of numbers in `scale`"},
    {"Scaler ai.onnx.ml:1 offset=[1,2] scale=[1,2,3]" ROW, "for 3 features, but the input has 2"},
    {"Scaler ai.onnx.ml:6 offset=[1] scale=[1]" ROW,
     "[unsupported] opset 6 of ai.onnx.ml is newer"},
    {"LabelEncoder ai.onnx.ml:2 keys_floats=[1,2] values_floats=[1]" ROW, "a value for each key"},
    {"OneHotEncoder ai.onnx.ml:1 cats_int64s=[1,2] zeros=0" ROW,
     "none of OneHotEncoder's categories"},
};

START_TEST(a_bad_classical_model_is_refused) {
    operator_case e;
    fxq_graph *g = import_case(&e, refusals[_i][0]);
    if (g)
        fxq_interpret(g, e.input, 1, NULL, NULL);
    assert_error(refusals[_i][1]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_case_gives_its_outputs);
    tcase_add_loop_test(tests, a_bad_classical_model_is_refused, 0, COUNT_OF(refusals));
}
