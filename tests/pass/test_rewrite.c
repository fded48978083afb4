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

static int64_t apply_file(fxq_graph *g, const char *source) {
    write_file("rules", source, strlen(source));
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, "rules");
    int64_t count = fxq_rewrite(g, rules);
    fxq_rules_free(rules);
    return count;
}

START_TEST(a_callers_rule_with_the_wrong_type_is_an_error_unless_it_asks_to_skip) {
    static const char *const cases[][2] = {
        {"sum(neg(v), axes=[0])",
         "the node has the type s32[2, 3], but the replacement has s32[1, 3]"},
        {"cast(v, dtype=f32)",
         "the node has the type s32[2, 3], but the replacement has f32[2, 3]"},
        {"add(v, transpose(v, perm=[1, 0]))",
         "the replacement is ill-typed: add(s32[2, 3], s32[3, 2])"},
        {"mul(v, 0.5)",
         "the replacement is ill-typed: a number in the replacement does not fit s32"},
    };
    fxq_graph *g = parse("%s", "%x = placeholder : s32[2, 3]\n%y = abs(%x)\noutput(%y)");
    const char *before = text_of(g, 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        apply_file(g, arena_format(scratch, "slip: abs(v) -> %s", cases[i][0]));
        assert_error(arena_format(scratch, "rule 'slip': node %%y: %s", cases[i][1]));
        ck_assert_int_eq(apply_file(g, arena_format(scratch, "a: abs(v) ->? %s", cases[i][0])), 0);
        assert_ok();
        ck_assert_str_eq(text_of(g, 0), before);
    }
    ck_assert_int_eq(apply_file(g, "fits: abs(v) ->? neg(v)"), 1);
    for (uint64_t flags = 0; flags < 3; flags++) {
        fxq_rules *rules = fxq_rules_new(ctx);
        fxq_rules_add(rules, &(fxq_rule_def){sizeof(fxq_rule_def), "c", "neg(v)",
                                             "cast(v, dtype=u8)", .flags = flags});
        fxq_rewrite(g, rules);
        fxq_rules_free(rules);
        if (flags == FXQ_RULE_IF_TYPES_FIT)
            assert_ok();
        else
            assert_error(flags ? "[unsupported] newer" : "but the replacement has u8[2, 3]");
    }
}
END_TEST

static void log_rule(void *log, const fxq_rule_event *event) {
    ck_assert_int_eq(fxq_graph_verify(event->graph), FXQ_OK);
    text_format(log, "%s:%s>%s ", event->name, fxq_node_name(event->root),
                event->value ? fxq_node_name(event->value) : "");
}

static void refuse_rule(void *user, const fxq_rule_event *event) {
    (void)user, (void)event;
    fxq_error_set(ctx, FXQ_ERROR_INVALID, "not this one");
}

START_TEST(hooks_hear_of_each_rule_and_can_stop_the_run) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[2]\n%a = neg(%x)\n%b = neg(%a)\noutput(%b)");
    fxq_run_passes(keep(fxq_graph_clone(g)), "canonicalize",
                   &(fxq_pass_options){sizeof(fxq_pass_options), .after_rule = refuse_rule});
    assert_error("pass canonicalize: rule 'two-negs': node %b: not this one");
    text log = {.ctx = ctx};
    fxq_run_passes(g, "simplify",
                   &(fxq_pass_options){sizeof(fxq_pass_options), .user = &log,
                                       .before_rule = log_rule, .after_rule = log_rule});
    ck_assert_str_eq(text_string(&log), "two-negs:b> two-negs:b>x ");
    text_free(&log);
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
        {"softmax(v, axis=-1)", "v", "would never match"},
        {"exp(v, axis=1)", "v", "exp has no literal `axis`"},
        {"exp(v, w)", "v", "at most 1 arguments"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rewritten(cases[i][0], cases[i][1]);
        assert_refusal(FXQ_ERROR_FORMAT, cases[i][2]);
    }
}
END_TEST

static bool has_rank(const fxq_match *m) {
    return fxq_node_tensor(fxq_match_value(m, "v"))->rank == *(int *)fxq_match_user(m);
}

static fxq_node *build_abs(fxq_graph *g, const fxq_match *m) {
    ck_assert_ptr_eq(fxq_node_arg(fxq_match_root(m), 0), fxq_match_value(m, "v"));
    return fxq_add_call(g, "abs", (fxq_node *[]){fxq_match_value(m, "v")}, 1, NULL, 0);
}

static fxq_node *build_too_late(fxq_graph *g, const fxq_match *m) {
    (void)m;
    return fxq_graph_output(g, 0);
}

static fxq_node *build_misspelt(fxq_graph *g, const fxq_match *m) {
    return fxq_add_call(g, "clamp", (fxq_node *[]){fxq_match_value(m, "v")}, 1,
                        &(fxq_literal){"mni"}, 1);
}

START_TEST(a_built_in_rule_skips_a_wrong_type_but_not_a_misuse) {
    fxq_graph *g = parse("%s", "%x = placeholder : s32[2]\n%y = neg(%x)\noutput(%y)");
    rewrite(g, (const rule[]){{"half", "neg(v)", "mul(v, 0.5)"}, {0}});
    ck_assert_int_eq(count_ops(g, "neg"), 1);
    rewrite(g, (const rule[]){{"slip", "neg(v)", .build = build_misspelt}, {0}});
    assert_error("rule 'slip': node %y: clamp: there is no literal `mni`");
}
END_TEST

START_TEST(rules_come_from_callers_and_from_files) {
    const char source[] = "\xef\xbb\xbf# doubling\r\ndouble: add(v, v) -> mul(2, v) when "
                          "rank1\r\nwhen-2: neg(v) -> v when rank2\r\n";
    write_file("rules", source, sizeof source - 1);
    fxq_graph *g = parse(
        "%s",
        "%x = placeholder : s64[2]\n%a = add(%x, %x)\n%b = relu(%a)\n%c = neg(%b)\noutput(%c)");
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, "rules");
    assert_refusal(FXQ_ERROR_FORMAT, "rules: line 2, column 42: there is no guard 'rank1'");
    fxq_rules_add_guard(rules, "rank1", has_rank, &(int){1});
    fxq_rules_add_guard(rules, "rank2", has_rank, &(int){2});
    fxq_rules_load(rules, "rules");
    fxq_rules_add(rules,
                  &(fxq_rule_def){sizeof(fxq_rule_def), "abs", "relu(v)", .build = build_abs});
    ck_assert_int_eq(fxq_rewrite(g, rules), 2);
    ck_assert(same_bytes(interpret(g, &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){-3, 4}}),
                         &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){-6, -8}}));
    fxq_rules_add(rules,
                  &(fxq_rule_def){sizeof(fxq_rule_def), "late", "abs(v)", .build = build_too_late});
    fxq_rewrite(g, rules);
    assert_error("rule 'late': node %abs_1: %c is not defined yet");
    fxq_rules_free(rules);
}
END_TEST

/* Takes one op off the end of the graph. */
static void peel(void *user, fxq_graph *g, const fxq_pass_args *args) {
    fxq_node *last = fxq_graph_output(g, 0);
    const char *op = fxq_pass_arg(args, "op");
    ++*(int *)user;
    if (strcmp(fxq_node_target(last), op ? op : "exp") == 0) {
        fxq_node_replace_uses(last, fxq_node_arg(last, 0), NULL, NULL);
        fxq_node_erase(last);
    }
}

static void grow(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user, (void)args;
    fxq_add_call(g, "exp", (fxq_node *[]){fxq_graph_input(g, 0)}, 1, NULL, 0);
}

static void misuse(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user, (void)args;
    fxq_node_erase(fxq_graph_find(g, "a"));
}

static void log_event(void *log, const fxq_pass_event *event) {
    text_format(log, "%d:%s%s%s ", event->index, event->name, event->is_pipeline ? "()" : "",
                event->changed ? "*" : "");
}

static fxq_graph *with_passes(int *runs) {
    fxq_register_pass(ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "peel", .run = peel, .user = runs,
                                           .options = "op", .after = "cse", .before = "grow"});
    fxq_register_pass(ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "grow", .run = grow});
    fxq_register_pass(ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "misuse", .run = misuse});
    fxq_register_pass(
        ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "strip", .pipeline = "repeat(peel), dce"});
    fxq_register_pass(ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "loop", .pipeline = "dce, loop"});
    return parse("%s",
                 "%x = placeholder : f32[2]\n%a = exp(%x)\n%b = neg(%a)\n%c = neg(%b)\noutput(%c)");
}

START_TEST(a_pipeline_repeats_hands_on_options_and_calls_hooks) {
    int runs = 0;
    fxq_graph *g = with_passes(&runs);
    text log = {.ctx = ctx};
    fxq_run_passes(g, "peel, strip(op=neg)",
                   &(fxq_pass_options){sizeof(fxq_pass_options), .user = &log, .after = log_event});
    ck_assert_str_eq(text_string(&log), "0:peel 1:peel* 2:peel* 3:peel 4:dce 1:strip()* ");
    ck_assert(runs == 4 && count_ops(g, "neg") == 0 && count_ops(g, "exp") == 1);
    text_clear(&log);
    fxq_run_passes(
        g, "repeat(canonicalize)",
        &(fxq_pass_options){sizeof(fxq_pass_options), .user = &log, .before = log_event});
    ck_assert_str_eq(text_string(&log), "0:canonicalize ");
    text_free(&log);
}
END_TEST

START_TEST(a_wrong_pipeline_is_refused_before_it_runs) {
    static const char *const cases[][2] = {
        {"peel, cse", "cse must run before peel"},
        {"grow, strip", "peel must run before grow"},
        {"strip, simplify", "cse must run before peel"},
        {"peel, lower, convert", "convert must run before lower"},
        {"peel(ops=neg)", "peel has no option 'ops'; it has op"},
        {"peel, repeat(dce", "[format] expected ')'"},
        {"peel dce", "[format] expected ','"},
        {"peel, loop", "contains itself"},
    };
    int runs = 0;
    fxq_graph *g = with_passes(&runs);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_run_passes(g, cases[i][0], NULL);
        assert_error(cases[i][1]);
    }
    ck_assert_int_eq(runs, 0);
    fxq_register_pass(ctx, &(fxq_pass_def){sizeof(fxq_pass_def), "dce", .run = grow});
    assert_error("already a pass 'dce'");
}
END_TEST

START_TEST(a_failing_pass_is_named_with_the_node) {
    int runs = 0;
    fxq_graph *g = with_passes(&runs);
    fxq_run_passes(g, "dce, misuse", NULL);
    assert_error("pass misuse: node %a: it cannot be erased while %b uses it");
    fxq_run_passes(g, "repeat(grow)", NULL);
    assert_error("pass grow still changes the graph after 100 rounds");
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
    tcase_add_test(tests, a_callers_rule_with_the_wrong_type_is_an_error_unless_it_asks_to_skip);
    tcase_add_test(tests, hooks_hear_of_each_rule_and_can_stop_the_run);
    tcase_add_test(tests, a_rule_that_loops_is_named);
    tcase_add_test(tests, a_built_in_rule_skips_a_wrong_type_but_not_a_misuse);
    tcase_add_test(tests, a_malformed_rule_is_an_error);
    tcase_add_test(tests, rules_come_from_callers_and_from_files);
    tcase_add_test(tests, a_pipeline_repeats_hands_on_options_and_calls_hooks);
    tcase_add_test(tests, a_wrong_pipeline_is_refused_before_it_runs);
    tcase_add_test(tests, a_failing_pass_is_named_with_the_node);
    tcase_add_test(tests, nothing_runs_if_a_pass_is_unknown);
}
