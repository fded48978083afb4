/* Settings: what each does to a model, and how a wrong one is refused. */
#include "support/models.h"

#include "exec/session.h"
#include "quant/policy/policy.h"

#include <fxq/settings.h>

static fxq_graph *three_layers(void) {
    return with_random_weights("%x = placeholder : f32[n, 8]\n"
                               "%w = get_attr : f32[8, 8] = range(-1, 1)\n"
                               "%a = linear(%x, %w) from \"/enc/0/Gemm\" in \"enc.0\"\n"
                               "%b = linear(%a, %w) from \"/enc/0/Gemm_1\" in \"enc.0\"\n"
                               "%r = relu(%b) from \"Relu\" in \"enc\"\n"
                               "%c = linear(%r, %w) from \"Head\" in \"head\"\n"
                               "output(%c)\n");
}

/* A letter for each linear layer: static, dynamic, weight-only, half or float. */
static const char *kinds_of(const fxq_graph *g) {
    char *kinds = ARENA_NEW(scratch, char, g->id_count + 1);
    EACH_NODE(n, g) {
        if (!is_call(n, &op_linear))
            continue;
        bool reads_codes = is_call(arg(n, 0), &op_dequantize);
        kinds[strlen(kinds)] = (char)(is_call(arg(n, 1), &op_cast)          ? 'h'
                                      : !is_call(arg(n, 1), &op_dequantize) ? 'f'
                                      : !reads_codes                        ? 'w'
                                      : constant_of(arg(arg(n, 0), 1))      ? 's'
                                                                            : 'd');
    }
    return kinds;
}

static const struct {
    fxq_setting settings[4];
    const char *kinds;
} choices[] = {
    {{{"dynamic", "true"}}, "ddd"},
    {{{"dynamic", "true"}, {"dynamic", "false"}}, "sss"},
    {{{"weight-only", "true"}}, "www"},
    {{{"float16", "true"}}, "hhh"},
    {{{"exclude-node", "Head"}}, "ssf"},
    {{{"exclude-node", "%b"}}, "sfs"},
    {{{"exclude-node", "enc"}}, "ffs"},
    {{{"exclude-pattern", "Gemm_\\d+$"}}, "sfs"},
    {{{"exclude-after", "relu:Gemm"}}, "ssf"},
    {{{"exclude-followed-by", "linear:Relu"}}, "sfs"},
    {{{"ops", "MatMul"}, {"qconfig-name", "dynamic", "head"}}, "ssd"},
    {{{"qconfig-op", "dynamic", "linear"}, {"qconfig-pattern", "float16", "e.c"}}, "hhd"},
    {{{"qconfig-name", "weight-only", "enc"}, {"qconfig-pattern", "dynamic", ".*"}}, "wwd"},
    {{{"qconfig-call", "dynamic", "enc.0:linear:1"}, {"qconfig-name", "none", "enc.0"}}, "fds"},
    {{{"qconfig-name", "dynamic", "/enc/0/Gemm"}, {"qconfig-name", "float", "enc.0"}}, "dfs"},
    {{{"qconfig-name", "dynamic", "enc"}, {"exclude-node", "/enc/0/Gemm"}}, "fds"},
    {{{"dynamic", "true"}, {"qconfig-name", "static activation=entropy(s8)", "head"}}, "dds"},
    {{{"form", "native"}, {"dynamic", "true"}}, "ddd"},
};

static fxq_quantize_options options_of(const fxq_setting *settings) {
    fxq_quantize_options options = {sizeof options, settings};
    while (settings[options.setting_count].name)
        options.setting_count++;
    return options;
}

START_TEST(settings_choose_each_layers_kind) {
    fxq_graph *g = three_layers();
    fxq_samples samples = random_samples(g, 200);
    fxq_quantize_options options = options_of(choices[_i].settings);
    fxq_graph *q = keep(fxq_quantize(g, &samples, &options));
    assert_ok();
    ck_assert_str_eq(kinds_of(q), choices[_i].kinds);
    ck_assert_double_gt(agreement_db(g, q, &samples), 20);
}
END_TEST

static const struct {
    fxq_setting settings[3];
    const char *message;
} faults[] = {
    {{{"methd", "mse", NULL, "a.yaml:3"}},
     "a.yaml:3: methd: there is no such setting; the nearest is 'method'"},
    {{{"exclude-node", "haed", NULL, "a.yaml:4"}},
     "a.yaml:4: exclude-node: 'haed' matches no node; the nearest name is 'head'"},
    {{{"qconfig-pattern", "float", "Gemm"}}, "'Gemm' matches no node"},
    {{{"qconfig-call", "float", "enc.0:linear:2"}}, "matches no node"},
    {{{"exclude-pattern", "a("}}, "is not a regular expression"},
    {{{"ops", "linaer"}}, "there is no op 'linaer'; the nearest is 'linear'"},
    {{{"ops", "conv"}}, "[unsupported] nothing to quantize: every layer is kept in float"},
    {{{"exclude", "norm"}}, "[unsupported] choose from layernorm, gelu, residual, gather, softmax"},
    {{{"exclude-after", "add"}}, "expected two ops"},
    {{{"percentile", "101"}}, "at most 100"},
    {{{"averaging-constant", "x"}}, "must be a number"},
    {{{"weight", "minmax(qmin=1)"}}, "must hold 0"},
    {{{"activation", "minmax(qmax=1000)"}}, "does not fit u8"},
    {{{"activation", "minmax(symmetric, reduce_range)"}}, "cannot be both"},
    {{{"activation", "minmax(symetric)"}}, "not 'symetric'"},
    {{{"activation", "minmax(s8"}}, "expected a word or ')'"},
    {{{"activation", "fixed"}}, "needs `scale`"},
    {{{"activation", "entropy(per_channel, axis=1)"}}, "[unsupported] by channel"},
    {{{"qconfig-name", "int4", "head"}}, "expected static, dynamic"},
    {{{"dynamic", "true"}, {"float16", "true"}}, "choose only one"},
    {{{"dynamic", "true"}, {"target", "tensorrt"}}, "[unsupported] has no dynamic quantization"},
    {{{"shard", "3/3"}}, "expected I/N"},
    {{{"calib-batch", "1.5"}}, "expected a whole number from 1 to"},
    {{{"min-sqnr", "nan"}}, "expected a number from -1000 to 1000, not 'nan'"},
};

START_TEST(a_wrong_setting_is_named) {
    fxq_graph *g = three_layers();
    fxq_samples samples = random_samples(g, 2);
    fxq_quantize_options options = options_of(faults[_i].settings);
    ck_assert_ptr_null(fxq_quantize(g, &samples, &options));
    assert_error(faults[_i].message);
}
END_TEST

START_TEST(an_error_has_its_setting_as_the_cause) {
    static const char *const reasons[] = {
        "'haed' matches no node; the nearest name is 'head'",
        "there is no such setting; the nearest is 'exclude-node'"};
    fxq_setting wrong = {_i ? "exclude-nod" : "exclude-node", "haed", NULL, "a.yaml:4"};
    fxq_quantize(three_layers(), NULL,
                 OPTIONS({"exclude-node", "enc"}, wrong, {"dynamic", "true"}));
    int64_t index = 0;
    ck_assert_int_eq(fxq_error_cause(ctx, &index), FXQ_CAUSE_SETTING);
    ck_assert_int_eq(index, 1);
    ck_assert_str_eq(fxq_error_reason(ctx), reasons[_i]);
    fxq_error_clear(ctx);
    ck_assert_int_eq(fxq_error_cause(ctx, &index), FXQ_CAUSE_OTHER);
    ck_assert_int_eq(index, -1);
    ck_assert_str_eq(fxq_error_reason(ctx), "");
}
END_TEST

static const fxq_tensor *read_nothing(void *user, int64_t index) {
    (void)user, (void)index;
    return NULL;
}

START_TEST(an_error_has_its_sample_as_the_cause) {
    fxq_samples samples = {sizeof samples, false, 4, NULL, read_nothing};
    ck_assert_ptr_null(fxq_calibrate(three_layers(), &samples, OPTIONS({"shard", "1/4"})));
    int64_t index = 0;
    ck_assert_int_eq(fxq_error_cause(ctx, &index), FXQ_CAUSE_SAMPLE);
    ck_assert_int_eq(index, 1);
    fxq_error_clear(ctx);
}
END_TEST

START_TEST(the_table_tells_the_truth_about_choices_and_defaults) {
    fxq_graph *g = three_layers();
    fxq_samples samples = random_samples(g, 8);
    const char *plain = text_of(keep(fxq_quantize(g, &samples, NULL)), FXQ_DUMP_WEIGHTS);
    const fxq_setting_def *def = NULL;
    int choices_tried = 0;
    for (int i = 0; (def = fxq_quantize_setting(i)); i++) {
        for (int k = 0; def->choice && def->choice(k); k++, choices_tried++)
            fxq_quantize_check(ctx, OPTIONS({def->name, def->choice(k)}));
        assert_ok();
        if (!def->fallback)
            continue;
        fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({def->name, def->fallback})));
        ck_assert_msg(strcmp(text_of(q, FXQ_DUMP_WEIGHTS), plain) == 0, "%s", def->name);
    }
    ck_assert_int_ge(choices_tried, 20);
    ck_assert_ptr_null(fxq_quantize_setting(-1));
}
END_TEST

START_TEST(a_pass_takes_the_settings_that_apply_to_it) {
    fxq_graph *g = three_layers();
    fxq_run_passes(
        g, "prepare(dynamic, exclude-pattern=Gemm_1, qconfig-name=\"head=float16\"), convert",
        NULL);
    assert_ok();
    ck_assert_str_eq(kinds_of(g), "dfh");
    fxq_run_passes(three_layers(), "prepare(min-sqnr=30)", NULL);
    assert_error("prepare has no option 'min-sqnr'; it has stats, target, dynamic");
}
END_TEST

START_TEST(a_name_that_simplifying_removed_gets_a_warning) {
    fxq_graph *g = small_cnn();
    keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}, {"exclude-node", "n1"})));
    assert_ok();
    assert_contains(text_string(&warnings), "'n1' has no effect");
}
END_TEST

static const struct {
    fxq_setting settings[4];
    double least_db;
} observers[] = {
    {{{"target", "fbgemm"}}, 25},
    {{{"target", "onnxruntime"}}, 30},
    {{{"target", "tensorrt"}}, 30},
    {{{"target", "xnnpack"}}, 30},
    {{{"form", "native"}}, 30},
    {{{"method", "moving-average"}, {"averaging-constant", "0.2"}}, 20},
    {{{"method", "percentile"}, {"percentile", "99.9"}}, 30},
    {{{"method", "entropy"}}, 15},
    {{{"activation", "mse(s8, symmetric)"}, {"weight", "percentile(u8, affine, qmin=0)"}}, 30},
    {{{"reduce-range", "true"}, {"per-channel", "false"}, {"equalize", "true"}}, 28},
    {{{"weight", "mse(qmin=-7, qmax=7, paired=false)"}}, 20},
    {{{"activation", "fixed(scale=0.0625, zero_point=128)"}}, 22},
};

START_TEST(every_observer_gives_a_model_that_runs_in_int8) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 32);
    fxq_quantize_options options = options_of(observers[_i].settings);
    fxq_save(keep(fxq_quantize(g, &samples, &options)), "q.fxq");
    fxq_graph *q = keep(fxq_load(ctx, "q.fxq"));
    ck_assert_double_gt(agreement_db(g, q, &samples), observers[_i].least_db);
    ck_assert_int_eq(count_ops(open_session(q, NULL, NULL, 1)->program->graph, "qconv"), 2);
}
END_TEST

START_TEST(observers_without_an_int8_kernel_run_in_float) {
    static const char *const specs[] = {"minmax(s32)", "minmax(per_channel, axis=1)",
                                        "placeholder(f16)"};
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 32);
    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"activation", specs[_i]})));
    ck_assert_double_gt(agreement_db(g, q, &samples), 38);
    assert_contains(text_of(q, 0), (const char *[]){"dtype=s32", "axis=1", "dtype=f16"}[_i]);
}
END_TEST

START_TEST(weight_only_quarters_a_model_with_an_embedding) {
    fxq_graph *g = with_random_weights("%i = placeholder : s64[n]\n"
                                       "%table = get_attr : f32[50, 256] = range(-1, 1)\n"
                                       "%e = gather(%table, %i)\n"
                                       "%y = linear(%e, %table)\noutput(%y)");
    fxq_samples samples = random_samples(g, 2);
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"weight-only", "true"})));
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(q, NULL, &cost);
    ck_assert_int_eq(cost.constant_bytes, 50L * (256 + 8));
    ck_assert_double_gt(agreement_db(g, q, &samples), 40);
}
END_TEST

static fxq_graph *by_pytorchs_rules(const char *body, const fxq_setting *rule) {
    fxq_graph *g = with_random_weights(
        arena_format(scratch,
                     "%%x = placeholder : f32[64, 4]\n%%w = get_attr : f32[4, 4] = range(-1, 1)\n"
                     "%%ten = get_attr : f32[] = [10.0]\n%%big = div(%%x, %%ten)\n%%wide = "
                     "div(%%ten, %%big)\n%s",
                     body));
    fxq_samples samples = random_samples(g, 4);
    fxq_graph *q =
        keep(fxq_quantize(g, &samples, OPTIONS({"target", "fbgemm"}, {"method", "minmax"}, *rule)));
    ck_assert_double_gt(agreement_db(g, q, &samples), 25);
    return q;
}

START_TEST(the_peers_defects_in_prepare_are_not_copied) {
    fxq_setting nothing = {"form", "decomposed"};
    /* A fixed op's input has an ordinary range, with negative values in it. */
    by_pytorchs_rules("%y = sigmoid(%x)\noutput(%y)", &nothing);
    /* Its fixed range is not forced on the other inputs of a concat. */
    by_pytorchs_rules("%s = sigmoid(%x)\n%y = concat(%s, %x)\noutput(%y)", &nothing);
    /* A dynamic layer gives floats, so a static one after it needs its own pair. */
    const fxq_graph *q = by_pytorchs_rules("%a = linear(%x, %w)\n%y = linear(%a, %w)\noutput(%y)",
                                           &(fxq_setting){"qconfig-name", "dynamic", "a"});
    ck_assert_str_eq(kinds_of(q), "ds");
}
END_TEST

START_TEST(the_peers_defects_in_convert_are_not_copied) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[4]\n%h = observer(%x, dtype=f16)\n"
                               "%d = observer(%h, dtype=s8, dynamic=true, symmetric=true)\n"
                               "%y = relu(%d)\noutput(%y)");
    fxq_convert(g, NULL, NULL);
    ck_assert_int_eq(count_ops(g, "cast"), 2);
    assert_contains(text_of(g, 0), "method=symmetric");
}
END_TEST

static const char *excluded_by(const char *rule, const char *body) {
    fxq_graph *g = parse("%%x = placeholder : f32[2, 2]\n%%i = placeholder : s64[2]\n%s", body);
    quant_policy p;
    policy_init(&p, ctx, OPTIONS({"exclude", rule}));
    assert_ok();
    const qconfig **configs = policy_resolve(&p, g, scratch);
    const char *names = "";
    EACH_NODE(n, g) {
        names = n->op && !configs[n->id] ? arena_format(scratch, "%s%s", names, n->name) : names;
    }
    policy_free(&p);
    return names;
}

START_TEST(exclusions_see_every_reader_and_both_operand_orders) {
    const char *fan = "%a = add(%x, %x)\n%b = add(%a, %x)\n%c = add(%x, %a)\n%g = gather(%x, %i)\n"
                      "%d = add(%g, %x)\n%e = add(%x, %g)\noutput(%b, %c, %d, %e)";
    ck_assert_str_eq(excluded_by("residual", fan), "bc");
    ck_assert_str_eq(excluded_by("gather", fan), "de");
    ck_assert_str_eq(excluded_by("gelu",
                                 "%d = div(%x, %x)\n%e = erf(%d)\n%a = add(%x, %e)\n"
                                 "%m = mul(%a, %x)\n%h = mul(%x, %m)\n%g = gelu(%h)\noutput(%g)"),
                     "deamhg");
    ck_assert_str_eq(excluded_by("layernorm", "%n = layer_norm(%x)\n%r = relu(%n)\noutput(%r)"),
                     "n");
}
END_TEST

START_TEST(a_calibration_table_holds_the_largest_magnitude) {
    char *table = fxq_calibration_table_text(ctx, (fxq_range[]){{"b c", -8, 1}, {"a", -5, -2}}, 2);
    ck_assert_str_eq(table, "a 5.0\nb c 8.0\n");
    fxq_text_free(ctx, table);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, settings_choose_each_layers_kind, 0, COUNT_OF(choices));
    tcase_add_loop_test(tests, a_wrong_setting_is_named, 0, COUNT_OF(faults));
    tcase_add_loop_test(tests, an_error_has_its_setting_as_the_cause, 0, 2);
    tcase_add_test(tests, an_error_has_its_sample_as_the_cause);
    tcase_add_test(tests, the_table_tells_the_truth_about_choices_and_defaults);
    tcase_add_test(tests, a_pass_takes_the_settings_that_apply_to_it);
    tcase_add_test(tests, a_name_that_simplifying_removed_gets_a_warning);
    tcase_add_loop_test(tests, every_observer_gives_a_model_that_runs_in_int8, 0,
                        COUNT_OF(observers));
    tcase_add_loop_test(tests, observers_without_an_int8_kernel_run_in_float, 0, 3);
    tcase_add_test(tests, weight_only_quarters_a_model_with_an_embedding);
    tcase_add_test(tests, the_peers_defects_in_prepare_are_not_copied);
    tcase_add_test(tests, the_peers_defects_in_convert_are_not_copied);
    tcase_add_test(tests, exclusions_see_every_reader_and_both_operand_orders);
    tcase_add_test(tests, a_calibration_table_holds_the_largest_magnitude);
}
