/* What quantizing changes unasked, and what it leaves alone. */
#include "support/models.h"

#include "quant/stats/loudness.h"

#define CONVS                                                                                    \
    "%x = placeholder : f32[n, 4, 10, 10]\n%u = get_attr : f32[8, 4, 3, 3] = range(-0.4, 0.4)\n" \
    "%v = get_attr : f32[8, 8, 3, 3] = range(-0.3, 0.3)\n%b = get_attr : f32[8] = range(0.1, "   \
    "0.3)\n"                                                                                     \
    "%a = conv(%x, %u, %b)\n%r = relu(%a)\n%y = conv(%r, %v)\noutput(%y)"
#define WEIGHT(name, shape) "%" name " = get_attr : f32[" shape "] = range(-0.4, 0.4)\n"

static fxq_verdict *verdict;

static fxq_graph *quantize(const fxq_graph *g, const fxq_samples *samples,
                           fxq_quantize_options *options) {
    fxq_quantize_options defaults = {sizeof defaults};
    options = options ? options : &defaults;
    fxq_verdict_free(verdict);
    options->verdict = &verdict;
    return keep(fxq_quantize(g, samples, options));
}

static void free_verdict(void) {
    fxq_verdict_free(verdict);
    verdict = NULL;
}

static void scale_sample(const fxq_samples *samples, int64_t index, int input, float factor) {
    const fxq_tensor *t = &samples->read(samples->user, index)[input];
    for (int64_t i = 0; i < tensor_count(t); i++)
        ((float *)t->data)[i] *= factor;
}

static double int8_share(const fxq_graph *q, const fxq_samples *samples) {
    fxq_cost cost = {sizeof cost};
    ck_assert_int_eq(fxq_graph_cost_on(q, samples, &cost), FXQ_OK);
    return (double)cost.int8_macs / (double)cost.macs;
}

/* On new data. Also checks that the verdict foretold it. */
static double real_db(const fxq_graph *g, const fxq_graph *q) {
    fxq_samples others = random_samples(g, 16);
    double db = agreement_db(g, q, &others);
    if (!verdict->no_basis)
        ck_assert_double_eq_tol(verdict->outputs[0]->expected_db, db, 4);
    return db;
}

START_TEST(a_healthy_model_is_left_alone) {
    fxq_graph *g = with_random_weights(CONVS);
    fxq_samples samples = random_samples(g, 30);
    fxq_graph *q = quantize(g, &samples, NULL);
    ck_assert(verdict->grade == FXQ_GRADE_GOOD && verdict->samples == 10 && !verdict->repair_count);
    ck_assert(real_db(g, q) > 35 && int8_share(q, &samples) == 1);
    free_verdict();
}
END_TEST

/* The outlier is once among the held-out samples, and once among the rest. */
START_TEST(outliers_set_no_range_unless_the_user_chose_the_method) {
    static const fxq_setting choices[] = {
        {"repair", "false"}, {"method", "minmax"}, {"weight", "mse"}};
    fxq_graph *g = with_random_weights(CONVS);
    fxq_samples samples = random_samples(g, 30);
    scale_sample(&samples, 4 + _i % 2, 0, 300);
    ck_assert_double_gt(real_db(g, quantize(g, &samples, NULL)), 33);
    assert_contains(verdict->repairs[0], arena_format(scratch, "sample %d is", 4 + _i % 2));
    ck_assert_int_eq(verdict->outputs[0]->worst_sample, 4 + _i % 2);
    ck_assert_double_lt(real_db(g, quantize(g, &samples, OPTIONS(choices[_i / 2]))), 6);
    ck_assert(verdict->grade == FXQ_GRADE_USELESS && !verdict->repair_count);
    free_verdict();
    keep(fxq_quantize(g, &samples, OPTIONS(choices[_i / 2])));
    assert_contains(text_string(&warnings), "is far from the float model's");
}
END_TEST

START_TEST(loud_samples_that_recur_are_not_clipped) {
    fxq_graph *g = with_random_weights(CONVS);
    fxq_samples samples = random_samples(g, 40);
    fxq_samples loud = random_samples(g, 2);
    for (int64_t i = 0; i < 4; i++) {
        scale_sample(&samples, 9 * i, 0, 7);
        scale_sample(&loud, i / 2, 0, 2.5F);
    }
    ck_assert_double_gt(agreement_db(g, quantize(g, &samples, OPTIONS({"search", "false"})), &loud),
                        30);
    free_verdict();
}
END_TEST

/* Only smoothing can serve the quiet channels, and the outlier spoils the sums that it needs. */
START_TEST(a_model_is_calibrated_again_without_its_outliers) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 4, 10, 10]\n" WEIGHT(
        "u", "4, 4, 3, 3") WEIGHT("v", "4, 4, 3, 3") "%k = get_attr : f32[4, 1, 1] = [1.0, 200.0, "
                                                     "1.0, 1.0]\n%quiet = div(%v, %k)\n"
                                                     "%a = conv(%x, %u)\n%b = mul(%a, %k)\n%r = "
                                                     "relu(%b)\n%y = conv(%r, %quiet)\noutput(%y)");
    fxq_samples samples = random_samples(g, 30);
    scale_sample(&samples, 7, 0, 255);
    ck_assert_double_lt(real_db(g, quantize(g, &samples, OPTIONS({"search", "false"}))), 15);
    fxq_graph *q = quantize(g, &samples, NULL);
    ck_assert(real_db(g, q) > 30 && int8_share(q, &samples) == 1);
    free_verdict();
}
END_TEST

START_TEST(samples_that_can_set_no_range_are_refused) {
    fxq_graph *g = with_random_weights(CONVS);
    fxq_samples samples = random_samples(g, _i == 1 ? 1 : 16);
    for (int64_t i = 0; i < samples.count; i++)
        scale_sample(&samples, i, 0, _i ? 1e-3F : 0);
    for (int64_t i = 0; _i == 3 && i < samples.count * 400; i++) { /* each is one level of grey */
        int64_t sample = i / 400;
        ((float *)samples.read(samples.user, sample)->data)[i % 400] = (float)sample;
    }
    ck_assert(!quantize(g, &samples, NULL) && !verdict);
    assert_error(_i % 3 ? "too quiet" : "every sample is constant");
}
END_TEST

/* The first layer is still, but norms bring those after it to life. */
START_TEST(a_few_samples_below_the_biases_are_refused) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 4, 10, 10]\n%u = get_attr : f32[4, 4, 3, 3] = range(-0.4, 0.4)\n"
        "%v = get_attr : f32[4, 4, 1, 1] = range(-0.4, 0.4)\n"
        "%b = get_attr : f32[4] = range(0.1, 0.3)\n"
        "%a = conv(%x, %u, %b)\n%r = relu(%a)\n%c = conv(%r, %v)\n%d = layer_norm(%c)\n"
        "%e = conv(%d, %v)\n%f = layer_norm(%e)\n%y = conv(%f, %v)\noutput(%y)");
    fxq_samples samples = random_samples(g, 3);
    ck_assert(quantize(g, &samples, NULL));
    free_verdict();
    for (int64_t i = 0; i < samples.count; i++)
        scale_sample(&samples, i, 0, 0.005F);
    ck_assert_ptr_null(quantize(g, &samples, NULL));
    assert_error("too quiet");
}
END_TEST

/* The signal fades with each of these layers, until only their biases are left. */
START_TEST(ordinary_samples_are_not_blamed_for_a_model_that_loses_them) {
    const char *source =
        "%x = placeholder : f32[1, 4, 24]\n%b = get_attr : f32[16] = range(-0.2, 0.2)\n"
        "%u = get_attr : f32[16, 4, 1] = range(-0.5, 0.5)\n%c = conv(%x, %u, %b)\n"
        "%x0 = transpose(%c, perm=[2, 0, 1])\n";
    for (int i = 0; i < 6; i++) {
        const char *layer = _i % 2 ? arena_format(scratch, "rnn(%%x%d, %%w%d, %%w%d, %%b)", i, i, i)
                                   : arena_format(scratch, "linear(%%x%d, %%w%d, %%b)", i, i);
        source = arena_format(scratch,
                              "%s%%w%d = get_attr : f32[16, 16] = range(-0.1, 0.1)\n%%l%d = %s\n"
                              "%%x%d = %s(%%l%d%s)\n",
                              source, i, i, layer, i + 1, _i % 2 ? "getitem" : "tanh", i,
                              _i % 2 ? ", index=0" : "");
    }
    fxq_graph *g = with_random_weights(
        arena_format(scratch, "%s%%y = linear(%%x6, %%w0)\noutput(%%y)", source));
    fxq_samples samples = random_samples(g, _i < 2 ? 4 : 24);
    fxq_graph *q = quantize(g, &samples, NULL);
    assert_ok();
    ck_assert_double_gt(real_db(g, q), 30);
    free_verdict();
    for (int64_t i = 0; i < samples.count; i++)
        scale_sample(&samples, i, 0, 1e-3F);
    ck_assert_ptr_null(quantize(g, &samples, NULL));
    assert_error("too quiet");
}
END_TEST

START_TEST(few_or_repeated_samples_give_no_basis) {
    fxq_graph *g = with_random_weights(CONVS);
    fxq_samples samples = random_samples(g, _i ? 24 : 3);
    for (int64_t i = 2; _i && i < samples.count; i++)
        ((const fxq_tensor **)samples.user)[i] = samples.read(samples.user, i % 2);
    ck_assert(int8_share(quantize(g, &samples, NULL), &samples) == 1);
    assert_contains(verdict->no_basis, _i ? "are alike" : "fewer than 8");
    free_verdict();
}
END_TEST

START_TEST(a_state_that_was_always_zero_gets_dynamic_ranges) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[8, 16]\n%state = placeholder : f32[8, 16]\n" WEIGHT("u", "16, 16")
            WEIGHT("v", "16, 16") "%a = linear(%x, %u)\n%b = linear(%state, %v) from \"memory\"\n"
                                  "%y = add(%a, %b)\noutput(%y)");
    fxq_samples samples = random_samples(g, 16);
    for (int64_t i = 0; i < samples.count; i++)
        scale_sample(&samples, i, 1, 0);
    ck_assert_double_gt(real_db(g, quantize(g, &samples, NULL)), 35);
    assert_contains(verdict->repairs[0], "dynamic ranges for 'memory'");
    free_verdict();
}
END_TEST

/* Each of these rounds its input away in a large offset, which the next step takes off again. */
static const char *offset_layer(int index, const char *width) {
    return arena_format(
        scratch,
        "%%w%d = get_attr : f32[%s, %s] = range(-0.3, 0.3)\n%%o%d = add(%%x%d, %%k)\n"
        "%%p%d = linear(%%o%d, %%w%d) from \"bad%d\"\n%%c%d = linear(%%k, %%w%d)\n"
        "%%x%d = sub(%%p%d, %%c%d)\n",
        index, width, width, index, index, index, index, index, index, index, index, index + 1,
        index, index);
}

static fxq_graph *chain_with_offsets(int layers, int bad_every, const char *offset) {
    const char *source = arena_format(
        scratch, "%%x0 = placeholder : f32[8, 32]\n%%k = get_attr : f32[1, 32] = range(%s, %s)\n",
        offset, offset);
    for (int i = 0; i < layers; i++)
        source =
            arena_format(scratch, "%s%s", source,
                         i % bad_every == bad_every / 2
                             ? offset_layer(i, "32")
                             : arena_format(scratch,
                                            "%%w%d = get_attr : f32[32, 32] = range(-0.01, 0.01)\n"
                                            "%%p%d = linear(%%x%d, %%w%d)\n%%t%d = tanh(%%p%d)\n"
                                            "%%x%d = add(%%x%d, %%t%d)\n",
                                            i, i, i, i, i, i, i + 1, i, i));
    return with_random_weights(arena_format(scratch, "%soutput(%%x%d)", source, layers));
}

static int trials;

static bool count_trials(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)total;
    trials = strcmp(stage, "repairing") == 0 ? (int)max64(trials, done) : trials;
    return true;
}

START_TEST(the_search_finds_one_bad_layer_in_a_bounded_number_of_trials) {
    int layers = _i ? 150 : 9;
    fxq_graph *g = chain_with_offsets(layers, layers, "100");
    fxq_samples samples = random_samples(g, 12);
    ctx->options.progress = count_trials;
    fxq_graph *q = quantize(g, &samples, NULL);
    ctx->options.progress = NULL;
    ck_assert(trials > 9 && trials < 90);
    ck_assert_double_gt(real_db(g, q), 28);
    ck_assert_int_eq(verdict->repair_count, 1);
    assert_contains(verdict->repairs[0], arena_format(scratch, "float for 'bad%d',", layers / 2));
    ck_assert_double_eq_tol(int8_share(q, &samples), 1 - 1.0 / layers, 0.02);
    free_verdict();
}
END_TEST

START_TEST(a_repair_that_gives_up_most_of_the_work_is_not_made) {
    fxq_graph *g = chain_with_offsets(3, 1, _i ? "300" : "40");
    fxq_samples samples = random_samples(g, 12);
    fxq_graph *q = quantize(g, &samples, NULL);
    if (_i) {
        assert_refusal(FXQ_ERROR_UNSUPPORTED, "the int8 model would be useless: output");
        q = quantize(g, &samples, OPTIONS({"repair", "false"}));
    }
    ck_assert(verdict->grade == (_i ? FXQ_GRADE_USELESS : FXQ_GRADE_POOR));
    ck_assert(real_db(g, q) < 25 && int8_share(q, &samples) > 0.85);
    free_verdict();
}
END_TEST

START_TEST(unlike_columns_are_balanced_without_samples) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[16, 32]\n%e = get_attr : f32[32] = range(-5, 5)\n%k = exp(%e)\n"
        "%column = reshape(%k, shape=[32, 1])\n" WEIGHT("u", "32, 32")
            WEIGHT("v", "32, 32") "%loud = mul(%u, %column)\n%quiet = div(%v, %k)\n%a = linear(%x, "
                                  "%loud)\n%r = relu(%a)\n"
                                  "%y = linear(%r, %quiet)\noutput(%y)");
    const char *mode = _i ? "dynamic" : "weight-only";
    ck_assert_double_lt(real_db(g, quantize(g, NULL, OPTIONS({mode, "true"}, {"repair", "false"}))),
                        10);
    ck_assert_double_gt(real_db(g, quantize(g, NULL, OPTIONS({mode, "true"}))), 35);
    ck_assert(verdict->output_count == 0 && verdict->no_basis);
    free_verdict();
}
END_TEST

START_TEST(a_small_head_stays_in_float_where_nothing_measures_it) {
    const char *source = arena_format(
        scratch,
        "%%x = placeholder : f32[n, 1280]\n%%w = get_attr : f32[32, 1280] = range(-0.1, 0.1)\n"
        "%%u = get_attr : f32[%d, 32] = range(-1, 1)\n%%h = linear(%%x, %%w)\n%%r = relu(%%h)\n"
        "%%l = linear(%%r, %%u)\n%%y = sigmoid(%%l)\noutput(%%y)",
        1 + _i);
    const fxq_graph *q =
        keep(fxq_quantize(with_random_weights(source), NULL, OPTIONS({"dynamic", "true"})));
    assert_ok();
    int rounded = 0;
    EACH_NODE(n, q) {
        rounded += constant_of(n) && n->results->dtype == FXQ_S8 && n->results->rank == 2;
    }
    ck_assert_int_eq(rounded, 1 + _i);
}
END_TEST

START_TEST(a_shared_weight_is_smoothed_once_for_all_its_layers) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[16, 40]\n%e = get_attr : f32[40] = range(-4, 4)\n%k = "
        "exp(%e)\n" WEIGHT(
            "u",
            "40, 40") "%w = div(%u, %k)\n%a = mul(%x, %k)\n%b = linear(%a, %w)\n%c = tanh(%b)\n"
                      "%d = mul(%c, %k)\n%y = linear(%d, %w)\noutput(%y)");
    fxq_samples samples = random_samples(g, 24);
    fxq_graph *q = quantize(g, &samples, OPTIONS({"search", "false"}));
    int copies = 0;
    EACH_NODE(n, q) {
        copies += constant_of(n) && tensor_count(n->results) == 1600;
    }
    ck_assert(copies == 1 && real_db(g, q) > 30);
    free_verdict();
}
END_TEST

START_TEST(a_logarithm_of_scores_is_no_front_end) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[16, 16]\n" WEIGHT(
        "u", "16, 16") WEIGHT("v", "16, 16") "%a = linear(%x, %u)\n%r = relu(%a)\n%b = linear(%r, "
                                             "%v)\n%s = softmax(%b)\n%y = log(%s)\noutput(%y)");
    fxq_samples samples = random_samples(g, 16);
    ck_assert(int8_share(quantize(g, &samples, NULL), &samples) == 1 && !verdict->repair_count);
    free_verdict();
}
END_TEST

/* Positive samples take the branch that stays in float, which has three times the work. */
START_TEST(the_int8_share_counts_every_branch_that_runs) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 8]\n" WEIGHT("u", "8, 8") WEIGHT(
        "v",
        "24, 8") "%zero = get_attr : f32[] = [0.0]\n%f = slice(%x, axis=1)\n%c = less(%zero, %f)\n"
                 "%r = read_sizes(%c, sizes=[side])\n%a = linear(%x, %u)\n%b = linear(%x, %v) from "
                 "\"wide\"\n"
                 "%s = slice(%b, axis=1, count=8)\n%y = choose(%a, %s, index=side, shape=[1, "
                 "8])\noutput(%y)");
    fxq_samples samples = random_samples(g, 16);
    for (int64_t i = 0; i < samples.count; i++)
        *(float *)samples.read(samples.user, i)->data = i < 8 ? -1 : 1;
    fxq_graph *q = quantize(g, &samples, OPTIONS({"exclude-node", "wide"}));
    ck_assert(int8_share(q, &samples) == 0.25);
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(q, &(fxq_tensor){FXQ_F32, 2, {1, 8}}, &cost);
    ck_assert(cost.macs == 256 && cost.int8_macs == 64);
    free_verdict();
}
END_TEST

START_TEST(peaks_merge_alike_in_any_order) {
    loudness whole = {0};
    loudness parts[3] = {{0}};
    for (int32_t i = 0, count = (int32_t)random_int(1, 90); i < count; i++) {
        float peak = (float)random_int(0, 99);
        loudness_add(&whole, 0, peak, (sample_id){i});
        loudness_add(&parts[random_int(0, 2)], 0, peak, (sample_id){i});
    }
    loudness_merge(&parts[2], &parts[0]);
    loudness_merge(&parts[2], &parts[1]);
    ck_assert(loudness_is_sound(&whole));
    ck_assert(whole.samples == parts[2].samples && whole.count == parts[2].count &&
              whole.quietest == parts[2].quietest);
    for (int i = 0; i < whole.count; i++)
        ck_assert(whole.peaks[i] == parts[2].peaks[i] &&
                  same_sample(whole.first_with[i], parts[2].first_with[i]));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_small_head_stays_in_float_where_nothing_measures_it, 0, 2);
    tcase_add_test(tests, a_healthy_model_is_left_alone);
    tcase_add_loop_test(tests, outliers_set_no_range_unless_the_user_chose_the_method, 0, 6);
    tcase_add_test(tests, loud_samples_that_recur_are_not_clipped);
    tcase_add_test(tests, a_model_is_calibrated_again_without_its_outliers);
    tcase_add_loop_test(tests, samples_that_can_set_no_range_are_refused, 0, 4);
    tcase_add_test(tests, a_few_samples_below_the_biases_are_refused);
    tcase_add_loop_test(tests, ordinary_samples_are_not_blamed_for_a_model_that_loses_them, 0, 4);
    tcase_add_loop_test(tests, few_or_repeated_samples_give_no_basis, 0, 2);
    tcase_add_test(tests, a_state_that_was_always_zero_gets_dynamic_ranges);
    tcase_add_loop_test(tests, the_search_finds_one_bad_layer_in_a_bounded_number_of_trials, 0, 2);
    tcase_add_loop_test(tests, a_repair_that_gives_up_most_of_the_work_is_not_made, 0, 2);
    tcase_add_loop_test(tests, unlike_columns_are_balanced_without_samples, 0, 2);
    tcase_add_test(tests, a_shared_weight_is_smoothed_once_for_all_its_layers);
    tcase_add_test(tests, a_logarithm_of_scores_is_no_front_end);
    tcase_add_test(tests, the_int8_share_counts_every_branch_that_runs);
    tcase_add_loop_test(tests, peaks_merge_alike_in_any_order, 0, 20);
}
