/* What decoders need around attention: rotary embeddings, narrow caches, dummy inputs, and backends
 * that know only some forms. */
#include "lower/mock_backend.h"
#include "lower/places.h"

static const fxq_tensor *on_every_place(const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *expected = run_on(g, inputs, "reference", NULL, 1);
    place p;
    EACH_PLACE(p) {
        const fxq_tensor *y = run_on(g, inputs, p.backend, p.isa, p.threads);
        assert_ok();
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert(same_bytes(&expected[i], &y[i]));
    }
    return expected;
}

START_TEST(rotary_turns_each_pair) {
    enum { HEADS = 3, TOKENS = 600, SIZE = 22, PAIRS = 9 };
    const bool interleaved = _i & 1;
    const bool by_pair = _i & 2;
    const int width = by_pair ? PAIRS : 2 * PAIRS;
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, 3, 600, 22]\n%%c = placeholder : f32[2, 1, 600, %d]\n"
              "%%s = placeholder : f32[2, 1, 600, %d]\n"
              "%%y = rotary(%%x, %%c, %%s, interleaved=%s, by_pair=%s)\noutput(%%y)",
              width, width, interleaved ? "true" : "false", by_pair ? "true" : "false");
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *y = on_every_place(g, in);
    double worst = 0;
    for (int64_t i = 0; i < tensor_count(y); i++) {
        int64_t c = i % SIZE;
        int64_t row = i / SIZE / TOKENS / HEADS * TOKENS + i / SIZE % TOKENS;
        bool is_second = interleaved ? c % 2 : c >= PAIRS;
        int64_t entry = row * width + (!by_pair ? c : interleaved ? c / 2 : c % PAIRS);
        int64_t gap = interleaved ? 1 : PAIRS;
        double x = element_real(in, i);
        if (c < (int64_t)2 * PAIRS)
            x = x * element_real(&in[1], entry) +
                (is_second ? element_real(in, i - gap) : -element_real(in, i + gap)) *
                    element_real(&in[2], entry);
        worst = fmax(worst, fabs(element_real(y, i) - x));
    }
    ck_assert_double_lt(worst, 3e-7);
}
END_TEST

START_TEST(wrong_literals_and_sizes_are_named) {
    static const char *const faults[][2] = {
        {"attention(%q, %k, %k, %s)", "matching sizes"},
        {"attention(%q, %k, %k, %s, group=0)", "`group`"},
        {"attention(%q, %k, %k, %s, group=2, window=3)", "needs `causal`"},
        {"attention(%q, %k, %k, %s, group=2, softcap=-1)", "`softcap`"},
        {"attention(%q, %k, %h, %s, group=2)", "the same dtype"},
        {"rotary(%q, %q, %q, by_pair=true)", "at most 6"},
        {"rotary(%q, %k, %k)", "broadcast"},
    };
    parse("%s%s%s",
          "%q = placeholder : f32[1, 4, 3, 6]\n%k = placeholder : f32[1, 2, 3, 6]\n"
          "%h = placeholder : f16[1, 2, 3, 6]\n%s = get_attr : f32[] = [1]\n%y = ",
          faults[_i][0], "\noutput(%y)");
    assert_error(faults[_i][1]);
}
END_TEST

static fxq_graph *cached_attention(const char *dtype) {
    return parse(
        "%%x = placeholder : f32[1, 2, 1, 8]\n%%keys = placeholder : %s[1, 2, 70, 8]\n"
        "%%values = placeholder : %s[1, 2, 70, 8]\n%%s = get_attr : f32[] = [0.5]\n"
        "%%wide_keys = cast(%%keys)\n%%wide_values = cast(%%values)\n"
        "%%k = concat(%%wide_keys, %%x, axis=2)\n%%v = concat(%%wide_values, %%x, axis=2)\n"
        "%%k_out = cast(%%k, dtype=%s)\n%%y = attention(%%x, %%k, %%v, %%s)\n"
        "%%v_out = cast(%%v, dtype=%s)\noutput(%%y, %%k_out, %%v_out)",
        dtype, dtype, dtype, dtype);
}

START_TEST(a_narrow_cache_keeps_the_types_and_saturates) {
    fxq_graph *g = cached_attention("f32");
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *exact = interpret(g, in);
    fxq_run_passes(g, "simplify, narrow-cache", NULL);
    const fxq_node *key = arg(arg(g->output, 0), 1);
    ck_assert(key->results->dtype == FXQ_F16 && fxq_node_is_call(key, "concat"));
    const fxq_tensor *y = on_every_place(g, in);
    for (int i = 0; i < 3; i++) {
        ck_assert(same_type(&exact[i], &y[i]));
        ck_assert(sqnr_db(&exact[i], &y[i]) > 60 && sqnr_db(&exact[i], &y[i]) < 100);
    }
    element_set_real(in, 0, 1e6);
    ck_assert(element_real(&on_every_place(g, in)[1], (int64_t)70 * 8) == 65504);
}
END_TEST

START_TEST(a_cache_of_halves_is_never_widened) {
    fxq_graph *g = cached_attention("f16");
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *exact = interpret(g, in);
    fxq_run_passes(g, "simplify, lower", NULL);
    for (int i = 1; i < 3; i++) {
        ck_assert_ptr_eq(arg(arg(g->output, 0), i), arg(g->output, i));
        ck_assert_ptr_eq(arg(arg(g->output, i), 0), fxq_graph_input(g, i));
    }
    ck_assert_double_gt(sqnr_db(exact, on_every_place(g, in)), 60);
}
END_TEST

START_TEST(an_input_that_the_branch_does_not_read_may_have_any_size) {
    fxq_graph *g = parse(
        "%s", "%a = placeholder : f32[n]\n%b = placeholder : f32[n]\n%c = placeholder : f32[n]\n"
              "%flag = placeholder : s64[1]\n%read = read_sizes(%flag, sizes=[which])\n"
              "%column = reshape(%a, shape=[n, 1])\n%sum = add(%b, %c)\n"
              "%other = reshape(%sum, shape=[n, 1])\n"
              "%y = choose(%column, %other, index=which, shape=[n, 1])\noutput(%y)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    int64_t which = 0;
    fxq_tensor in[] = {random_tensor((fxq_tensor){FXQ_F32, 1, {2}}),
                       random_tensor((fxq_tensor){FXQ_F32, 1, {5}}),
                       random_tensor((fxq_tensor){FXQ_F32, 1, {5}}),
                       {FXQ_S64, 1, {1}, &which}};
    for (int round = 0; round < 4; round++) {
        which = round % 2;
        const fxq_tensor *y = fxq_run(s, in, 4);
        assert_ok();
        ck_assert_int_eq(y->shape[0], which ? 5 : 2);
    }
    in[2].shape[0] = 1;
    for (int round = 0; round < 2; round++) {
        fxq_run(s, in, 4);
        assert_error("input 'c': expected f32[n] with n = 5, but got f32[1]");
    }
    which = 0;
    ck_assert_ptr_nonnull(fxq_run(s, in, 4));
}
END_TEST

START_TEST(a_converter_gets_only_the_forms_that_it_names) {
    static mock_log calls;
    register_mock(ctx, &calls, 0);
    fxq_register_converter(ctx, "mock",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "attention", NULL,
                                                mock_convert,
                                                .attention_forms = _i ? FXQ_ATTENTION_CAUSAL : 0});
    fxq_graph *g = parse("%s", "%q = placeholder : f32[1, 2, 3, 4]\n%s = get_attr : f32[] = [1]\n"
                               "%a = attention(%q, %q, %q, %s)\n"
                               "%b = attention(%q, %q, %q, %s, causal=true)\n"
                               "%c = attention(%q, %q, %q, %s, causal=true, window=2)\n"
                               "output(%a, %b, %c)");
    fxq_partition *p =
        fxq_partition_new(g, &(fxq_compile_options){sizeof(fxq_compile_options), "mock"});
    assert_ok();
    for (int i = 0; i < 3; i++) {
        const char *reason = p->reasons[arg(p->graph->output, i)->id];
        if (i <= _i)
            ck_assert_ptr_null(reason);
        else
            assert_contains(reason, "`attention_forms`");
    }
    fxq_partition_free(p);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, rotary_turns_each_pair, 0, 4);
    tcase_add_loop_test(tests, wrong_literals_and_sizes_are_named, 0, 7);
    tcase_add_test(tests, a_narrow_cache_keeps_the_types_and_saturates);
    tcase_add_test(tests, a_cache_of_halves_is_never_widened);
    tcase_add_test(tests, an_input_that_the_branch_does_not_read_may_have_any_size);
    tcase_add_loop_test(tests, a_converter_gets_only_the_forms_that_it_names, 0, 2);
}
