/* The verdict, on pairs of graphs whose difference is known. */
#include "support/models.h"

#define ROWS "%x = placeholder : f32[n, 16]\n"
#define SCALAR(name, value) "%" name " = get_attr : f32[] = [" value "]\n"
#define EYE                                                                                    \
    "%i = iota(count=16)\n%c = reshape(%i, shape=[16, 1])\n%e = equal(%i, %c)\n%w = cast(%e, " \
    "dtype=f32)\n"

static fxq_verdict *verdict;

static void free_verdict(void) {
    fxq_verdict_free(verdict);
    verdict = NULL;
}

static float *values_of(const fxq_samples *samples, int64_t index, int input) {
    return samples->read(samples->user, index)[input].data;
}

/* The graphs differ in the text that stands for '#'. */
static const fxq_output_verdict *judge(const char *graph, const char *exact, const char *actual,
                                       const fxq_samples *samples) {
    int before = (int)strcspn(graph, "#");
    free_verdict();
    verdict =
        fxq_judge(parse("%.*s%s%s", before, graph, exact, graph + before + 1),
                  parse("%.*s%s%s", before, graph, actual, graph + before + 1), samples, NULL);
    assert_ok();
    return verdict->outputs[0];
}

static fxq_samples rows(int count) {
    return random_samples(parse("%s", ROWS "output(%x)"), count);
}

START_TEST(a_loud_sample_does_not_hide_the_rest) {
    fxq_samples samples = rows(21);
    for (int i = 0; i < 16; i++)
        values_of(&samples, 4, 0)[i] *= 1e4F;
    const fxq_output_verdict *y = judge(ROWS "%y = #(%x)\noutput(%y)", "abs", "abs", &samples);
    ck_assert(y->typical_db == INFINITY && verdict->grade == FXQ_GRADE_GOOD &&
              verdict->samples == 21);
    y = judge(ROWS SCALAR("k", "#") "%y = add(%x, %k)\noutput(%y)", "0.0", "0.3", &samples);
    ck_assert_double_eq_tol(y->typical_db, 10 * log10(1.0 / 3 / 0.09), 1);
    ck_assert(y->pooled_db > 60 && y->expected_db == y->typical_db && y->worst_db < y->typical_db);
    ck_assert(y->grade == FXQ_GRADE_USELESS && y->worst_sample != 4 && isnan(y->agreement));
    free_verdict();
}
END_TEST

START_TEST(the_rows_of_one_call_are_scored_apart) {
    fxq_tensor call = random_tensor((fxq_tensor){FXQ_F32, 2, {9, 16}});
    ((float *)call.data)[20] = 1e5F;
    const fxq_tensor *calls[] = {&call};
    fxq_samples samples = rows(1);
    samples.user = (void *)calls;
    const fxq_output_verdict *y =
        judge(ROWS SCALAR("k", "#") "%y = add(%x, %k)\noutput(%y)", "0.0", "0.3", &samples);
    ck_assert(verdict->samples == 9 && y->typical_db < 8);
    free_verdict();
}
END_TEST

START_TEST(logits_are_judged_without_their_offset) {
    static const char graph[] = ROWS EYE "#\n%y = linear(%a, %w)\noutput(\"logits\" = %y)";
    fxq_samples samples = rows(64);
    const fxq_output_verdict *y = judge(graph, SCALAR("k", "0.0") "%a = add(%x, %k)",
                                        SCALAR("k", "5.0") "%a = add(%x, %k)", &samples);
    ck_assert(y->reading == FXQ_READ_AS_SCORES && y->grade == FXQ_GRADE_GOOD);
    ck_assert(y->typical_db > 90 && y->agreement == 1 && y->pooled_db < 0);
    y = judge(graph, SCALAR("k", "900.0") "%a = add(%x, %k)",
              SCALAR("k", "900.0") "%a = sub(%k, %x)", &samples);
    ck_assert(y->grade == FXQ_GRADE_USELESS && y->agreement == 0 && y->pooled_db > 50);
    ck_assert_double_eq_tol(y->typical_db, -6, 0.1);
    free_verdict();
}
END_TEST

/* The second class wins where x is positive, by ten times x. */
START_TEST(near_ties_do_not_count_and_rare_classes_do) {
    static const char *const endings[] = {"%y = argmax(%s, axis=1)", "%y = softmax(%s)",
                                          "%y = less(%zero, %t)", "%y = sigmoid(%t)"};
    const char *graph =
        arena_format(scratch, "%s%s\noutput(%%y)",
                     ROWS SCALAR("k", "10.0") SCALAR("zero", "0.0")
                         SCALAR("d", "#") "%f = slice(%x, axis=1)\n%m = mul(%f, %k)\n%p = "
                                          "relu(%m)\n%q = mul(%p, %d)\n%u = sub(%m, %q)\n"
                                          "%j = get_attr : f32[] = [1e-3]\n%l = mul(%j, %d)\n%t = "
                                          "sub(%u, %l)\n%z = mul(%f, %zero)\n"
                                          "%s = concat(%z, %t, axis=1)\n",
                     endings[_i]);
    fxq_samples samples = rows(200);
    for (int i = 0; i < 200; i++)
        *values_of(&samples, i, 0) = i < 4 ? 1e-6F : i < 10 ? 0.5F : -0.8F;
    const fxq_output_verdict *y = judge(graph, "0.0", "0.05", &samples);
    ck_assert(y->grade == FXQ_GRADE_GOOD && y->agreement == 0.98);
    ck_assert(y->clear_decisions == 196 && y->changed_decisions == 0);
    ck_assert(y->reading == (_i % 2 ? FXQ_READ_AS_SCORES : FXQ_READ_AS_LABELS));
    ck_assert(!isnan(y->typical_db) == (y->reading != FXQ_READ_AS_LABELS));
    y = judge(graph, "0.0", "1.1", &samples);
    ck_assert(y->grade == FXQ_GRADE_POOR && y->changed_decisions == 6 && y->agreement == 0.95);
    free_verdict();
}
END_TEST

/* The scores differ by their sign, under an offset that hides it from the plain ratio. */
START_TEST(changed_classes_fail_in_every_form) {
    static const char *const endings[] = {
        "%l = argmax(%s, axis=1)\n%one = get_attr : s64[] = [1]\n%y = add(%l, %one)",
        "%l = argmax(%s, axis=1)\n%y = cast(%l, dtype=f32)",
        "%l = argmax(%x, axis=1)\n%m = argmax(%s, axis=1)\n%y = concat(%l, %m, axis=1)",
        "%t = linear(%k, %w)\n%y = add(%s, %t)",
        "%p = softmax(%s)\n" SCALAR("cent", "100.0") "%y = mul(%p, %cent)",
        "%r = reshape(%a, shape=[n, 4, 2, 2])\n%f = slice(%w, count=4)\n%g = slice(%f, axis=1, "
        "count=4)\n"
        "%h = reshape(%g, shape=[4, 4, 1, 1])\n%y = conv(%r, %h)",
    };
    const char *graph = arena_format(
        scratch, "%s%s\noutput(%%y)",
        ROWS EYE SCALAR(
            "o", "900.0") "%k = expand(%o, shape=[1, 16])\n%a = #(%k, %x)\n%s = linear(%a, %w)\n",
        endings[_i]);
    fxq_samples samples = rows(32);
    ck_assert(judge(graph, "add", "add", &samples)->grade == FXQ_GRADE_GOOD);
    const fxq_output_verdict *y = judge(graph, "add", "sub", &samples);
    ck_assert(y->grade != FXQ_GRADE_GOOD && y->agreement < 0.6);
    free_verdict();
}
END_TEST

START_TEST(padding_may_be_given_as_lengths) {
    static const char graph[] =
        "%x = placeholder : f32[1, 8, 4]\n%n = placeholder : s64[1]\n" SCALAR(
            "k", "#") "%i = iota(count=8)\n%c = less_equal(%n, %i)\n%f = cast(%c, dtype=f32)\n"
                      "%r = reshape(%f, shape=[1, 8, 1])\n%e = mul(%r, %k)\n%y = add(%x, "
                      "%e)\noutput(%y)";
    fxq_samples samples = random_samples(
        parse("%s", "%x = placeholder : f32[1, 8, 4]\n%n = placeholder : s64[1]\noutput(%x)"), 9);
    for (int i = 0; i < 9; i++)
        *(int64_t *)(void *)values_of(&samples, i, 1) = 2 + i % 5;
    ck_assert(judge(graph, "0.0", "9.0", &samples)->worst_db == INFINITY);
    free_verdict();
}
END_TEST

/* Only the results at flagged positions differ. The flags are a mask only if they hide the values
 * there from the other positions. */
START_TEST(padded_positions_do_not_count) {
    static const struct {
        const char *weights;
        bool is_mask;
    } kinds[] = {{"%keep = sub(%one, %flag)", true}, {"%keep = add(%one, %flag)", false}};
    const char *graph = arena_format(
        scratch, "%s%s%s%s",
        "%x = placeholder : f32[1, 8, 4]\n%m = placeholder : s64[1, 8]\n" SCALAR("one", "1.0")
            SCALAR("k", "#") "%r = reshape(%m, shape=[1, 8, 1])\n%given = cast(%r, dtype=f32)\n",
        _i / 2 ? "%flag = sub(%one, %given)\n" : "%flag = abs(%given)\n", kinds[_i % 2].weights,
        "\n%kept = mul(%x, %keep)\n%all = sum(%kept, axes=[1])\n%a = add(%x, %all)\n"
        "%e = mul(%flag, %k)\n%y = add(%a, %e)\noutput(%y)");
    fxq_samples samples = random_samples(
        parse("%s", "%x = placeholder : f32[1, 8, 4]\n%m = placeholder : s64[1, 8]\noutput(%x)"),
        9);
    for (int i = 0; i < 9; i++)
        for (int position = 0; position < 8; position++)
            ((int64_t *)(void *)values_of(&samples, i, 1))[position] =
                (position > 2 + i % 4) != _i / 2;
    const fxq_output_verdict *y = judge(graph, "0.0", "9.0", &samples);
    ck_assert(kinds[_i % 2].is_mask ? y->worst_db > 100 : y->typical_db < 0);
    free_verdict();
}
END_TEST

START_TEST(a_selection_is_judged_by_what_it_selects_from) {
    static const char graph[] = ROWS SCALAR(
        "k", "#") "%p = get_attr : f32[16] = [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1]\n"
                  "%d = mul(%p, %k)\n%a = add(%x, %d)\n%r = round(%x)\n%s = add(%r, %d)\n%t = "
                  "topk(%s, count=8)\n"
                  "%i = getitem(%t, index=1)\n%y = gather_elements(%a, %i, axis=1)\noutput(%y)";
    fxq_samples samples = rows(16);
    const fxq_output_verdict *y = judge(graph, "0.0", "1e-3", &samples);
    ck_assert(y->typical_db < 10 && y->grade == FXQ_GRADE_GOOD);
    ck_assert(judge(graph, "0.0", "0.5", &samples)->grade == FXQ_GRADE_USELESS);
    free_verdict();
}
END_TEST

START_TEST(a_selection_in_a_loop_is_compared_as_it_stands) {
    static const char graph[] = ROWS SCALAR(
        "k",
        "#") "%trip = loop(%x, most=2)\n%v = loop_value(%trip, shape=[n, 16])\n%a = add(%v, %k)\n"
             "%t = topk(%a, count=16)\n%i = getitem(%t, index=1)\n%s = gather_elements(%a, %i, "
             "axis=1)\n"
             "%trips = repeat(%trip, none, %s)\n%y = loop_value(%trips, shape=[n, 16])\noutput(%y)";
    fxq_samples samples = rows(8);
    ck_assert(judge(graph, "0.0", "1e-3", &samples)->grade == FXQ_GRADE_GOOD);
    ck_assert(judge(graph, "0.0", "0.5", &samples)->grade == FXQ_GRADE_USELESS);
    free_verdict();
}
END_TEST

/* Two of eight rows are selected, and a layer's result on them is added to them, as keypoints are
 * to their boxes. `scores` gives %s, and `head` gives %h. */
static const char *with_head(const char *scores, const char *head) {
    return arena_format(
        scratch,
        "%%x = placeholder : f32[8, 16]\n%s%s%s\n%%t = topk(%%s, count=2)\n"
        "%%o = getitem(%%t, index=1)\n%%g = gather(%%x, %%o)\n%s\n%%y = add(%%g, %%h)\noutput(%%y)",
        EYE, "%m = amax(%x, axes=[1])\n%v = reshape(%m, shape=[8])\n", scores, head);
}

static const fxq_output_verdict *judge_head(const char *ending, const char *order,
                                            const char *gain) {
    static const char head[] =
        "%%k = get_attr : f32[] = [%s]\n%%u = mul(%%w, %%k)\n%%l = linear(%%g, %%u)\n%s";
    fxq_graph *exact =
        parse("%s", with_head("%s = abs(%v)", arena_format(scratch, head, "1.0", ending)));
    fxq_samples samples = random_samples(exact, 16);
    free_verdict();
    verdict =
        fxq_judge(exact, parse("%s", with_head(order, arena_format(scratch, head, gain, ending))),
                  &samples, NULL);
    assert_ok();
    return verdict->outputs[0];
}

START_TEST(a_head_is_judged_on_the_rows_that_both_models_selected) {
    /* The second picks from the head's result by the same selection, as a mask is by its label. */
    const char *ending =
        _i ? "%z = equal(%o, %o)\n%j = cast(%z, dtype=s64)\n%h = gather(%l, %j)" : "%h = relu(%l)";
    static const char shuffled[] =
        "%d = sum(%x, axes=[1])\n%f = reshape(%d, shape=[8])\n%s = add(%v, %f)";
    const fxq_output_verdict *y = judge_head(ending, "%s = abs(%v)", "2.0");
    ck_assert(y->grade == FXQ_GRADE_USELESS);
    y = judge_head(ending, shuffled, "1.001");
    ck_assert(y->typical_db < 10 && y->grade == FXQ_GRADE_GOOD && !verdict->no_basis);
    assert_contains(y->summary, "60.0 dB in its head");
    ck_assert(judge_head(ending, shuffled, "1.1")->grade == FXQ_GRADE_POOR);
    y = judge_head(ending, "%s = neg(%v)", "2.0");
    assert_contains(y->summary, "could not be judged");
    assert_contains(verdict->no_basis, "could not be judged");
    free_verdict();
}
END_TEST

/* In a loop's body, the head reads what was selected before it, or the sum of the trips so far. */
START_TEST(a_head_that_depends_on_a_trip_is_not_judged) {
    const char *ending = arena_format(
        scratch,
        "%%trip = loop(%%l, most=2)\n%%sum = loop_value(%%trip, shape=[2, 16])\n"
        "%%a = add(%%g, %%%s)\n%%b = linear(%%a, %%u)\n%%next = add(%%sum, %%b)\n"
        "%%trips = repeat(%%trip, none, %%next)\n%%h = loop_value(%%trips, shape=[2, 16])",
        _i ? "sum" : "g");
    const fxq_output_verdict *y = judge_head(ending, "%s = abs(%v)", "1.001");
    ck_assert(y->grade == FXQ_GRADE_GOOD && !verdict->no_basis == !_i);
    free_verdict();
}
END_TEST

/* A loud feature, which the head ignores, leaves int8 no steps for the others. */
START_TEST(a_head_that_int8_ruins_is_not_good) {
    const char *head =
        arena_format(scratch, "%s%s%s", "%p = get_attr : f32[16] = [", _i ? "3000" : "1",
                     ", 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
                     "%q = get_attr : f32[16] = [0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
                     "%a = mul(%g, %p)\n%b = abs(%a)\n%u = mul(%w, %q)\n%h = linear(%b, %u)");
    fxq_graph *g = parse("%s", with_head("%s = abs(%v)", head));
    fxq_samples samples = random_samples(g, 24);
    for (int i = 0; i < 24 * 128; i++) /* or else their peaks are all alike */
        values_of(&samples, i / 128, 0)[i % 128] *= i / 128 % 2 ? 1 : 0.7F;
    fxq_quantize_options *options = OPTIONS({"repair", "false"}, {"smooth", "false"});
    options->verdict = &verdict;
    keep(fxq_quantize(g, &samples, options));
    assert_ok();
    ck_assert_pstr_eq(verdict->no_basis, NULL);
    ck_assert_msg(verdict->grade == (_i ? FXQ_GRADE_USELESS : FXQ_GRADE_GOOD), "%s",
                  verdict->outputs[0]->summary);
    free_verdict();
}
END_TEST

START_TEST(a_wide_embedding_may_have_more_noise) {
    const char *graph =
        arena_format(scratch, "%%x = placeholder : f32[2, %d]\n%s", _i ? 256 : 64,
                     SCALAR("k", "#") "%n = layer_norm(%x)\n%y = add(%n, %k)\noutput(%y)");
    fxq_samples samples =
        random_samples(parse("%%x = placeholder : f32[2, %d]\noutput(%%x)", _i ? 256 : 64), 8);
    const fxq_output_verdict *y = judge(graph, "0.0", "0.08", &samples);
    ck_assert_double_eq_tol(y->expected_db, 22, 0.2);
    ck_assert(y->grade == (_i ? FXQ_GRADE_GOOD : FXQ_GRADE_POOR));
    ck_assert(judge(graph, "0.0", "0.12", &samples)->grade == FXQ_GRADE_POOR);
    free_verdict();
}
END_TEST

START_TEST(nan_counts_only_where_float_has_none) {
    static const char graph[] = ROWS SCALAR("k", "#") "%a = add(%x, %k)\n%y = sqrt(%a)\noutput(%y)";
    fxq_samples samples = rows(8);
    ck_assert(judge(graph, "0.0", "0.0", &samples)->worst_db == INFINITY);
    ck_assert(judge(graph, "2.0", "0.0", &samples)->typical_db == -INFINITY);
    assert_contains(verdict->outputs[0]->summary, "all noise");
    free_verdict();
    ck_assert_ptr_null(fxq_judge(small_cnn(), small_encoder(), &samples, NULL));
    assert_error("the float model has 1 inputs");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_loud_sample_does_not_hide_the_rest);
    tcase_add_test(tests, the_rows_of_one_call_are_scored_apart);
    tcase_add_test(tests, logits_are_judged_without_their_offset);
    tcase_add_loop_test(tests, near_ties_do_not_count_and_rare_classes_do, 0, 4);
    tcase_add_loop_test(tests, padded_positions_do_not_count, 0, 4);
    tcase_add_loop_test(tests, changed_classes_fail_in_every_form, 0, 6);
    tcase_add_test(tests, padding_may_be_given_as_lengths);
    tcase_add_test(tests, a_selection_is_judged_by_what_it_selects_from);
    tcase_add_test(tests, a_selection_in_a_loop_is_compared_as_it_stands);
    tcase_add_loop_test(tests, a_head_is_judged_on_the_rows_that_both_models_selected, 0, 2);
    tcase_add_loop_test(tests, a_head_that_depends_on_a_trip_is_not_judged, 0, 2);
    tcase_add_loop_test(tests, a_head_that_int8_ruins_is_not_good, 0, 2);
    tcase_add_loop_test(tests, a_wide_embedding_may_have_more_noise, 0, 2);
    tcase_add_test(tests, nan_counts_only_where_float_has_none);
}
