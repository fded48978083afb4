#include "support/support.h"

#include "pass/rewrite.h"

static fxq_graph *rewritten(const char *pattern, const char *replacement) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, 3]\n%%a = exp(%%x)\n%%b = add(%%x, %%a)\noutput(%%b)");
    rewrite(g, (const rule[]){{"test", pattern, replacement}, {0}});
    return g;
}

START_TEST(commutative_arguments_match_in_either_order) {
    ck_assert_int_eq(count_ops(rewritten("add(exp(v), v)", "relu(v)"), "relu"), 1);
    ck_assert_int_eq(count_ops(rewritten("add(v, v)", "relu(v)"), "relu"), 0);
}
END_TEST

START_TEST(a_replacement_of_another_type_leaves_no_trace) {
    static const char *const replacements[] = {"sum(neg(v), axes=[0])", "matmul(neg(v), v)"};
    for (size_t i = 0; i < COUNT_OF(replacements); i++) {
        fxq_graph *g = rewritten("exp(v)", replacements[i]);
        ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
        ck_assert(count_ops(g, "exp") == 1 && count_ops(g, "neg") == 0);
    }
}
END_TEST

START_TEST(a_rule_that_loops_is_named) {
    rewritten("add(p, q)", "add(q, p)");
    assert_error("rule 'test' keeps firing");
}
END_TEST

START_TEST(a_malformed_rule_is_an_error) {
    static const char *const cases[][3] = {
        {"exp(v", "v", "rule 'test': line 1, column 6: expected ')'"},
        {"exp(v)", "w", "'w' is not bound"},
        {"v", "v", "must start with a call"},
        {"exp(v, axis=1)", "v", "exp has no literal `axis`"},
        {"exp(v, w)", "v", "at most 1 arguments"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rewritten(cases[i][0], cases[i][1]);
        assert_error(cases[i][2]);
    }
}
END_TEST

START_TEST(nothing_runs_if_a_pass_is_unknown) {
    fxq_graph *g = parse("%%x = placeholder : f32[2]\n%%dead = exp(%%x)\noutput(%%x)");
    fxq_run_passes(g, "dce,fould", NULL);
    assert_error("there is no pass 'fould'; the passes are dce");
    ck_assert_int_eq(count_ops(g, "exp"), 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, commutative_arguments_match_in_either_order);
    tcase_add_test(tests, a_replacement_of_another_type_leaves_no_trace);
    tcase_add_test(tests, a_rule_that_loops_is_named);
    tcase_add_test(tests, a_malformed_rule_is_an_error);
    tcase_add_test(tests, nothing_runs_if_a_pass_is_unknown);
}
