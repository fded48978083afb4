#include "support/models.h"

#include "exec/session.h"

static fxq_cost cost_of(const fxq_graph *g, const fxq_tensor *inputs) {
    fxq_cost cost = {sizeof cost};
    ck_assert_int_eq(fxq_graph_cost(g, inputs, &cost), FXQ_OK);
    return cost;
}

START_TEST(a_cnn_runs_wholly_in_int8_with_the_same_bits_everywhere) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 16);
    fxq_save(keep(fxq_quantize(g, &samples, NULL)), "int8.fxq");
    fxq_graph *q = keep(fxq_load(ctx, "int8.fxq"));
    ck_assert_double_gt(agreement_db(g, q, &samples), 35);

    const fxq_tensor *x = random_inputs(g);
    ck_assert_int_eq(cost_of(g, x).macs, 64 * 8 * 27 + 16 * 8 * 72 + 40);
    ck_assert_int_eq(cost_of(g, x).int8_macs, 0);
    ck_assert_int_eq(cost_of(q, x).int8_macs, cost_of(g, x).macs);
    ck_assert_int_lt(cost_of(q, x).constant_bytes, cost_of(g, x).constant_bytes / 2);

    const fxq_graph *lowered = open_session(q, NULL, NULL, 1)->program->graph;
    ck_assert(count_ops(lowered, "quantize") == 1 && count_ops(lowered, "dequantize") == 0);
    ck_assert(count_ops(lowered, "qconv") == 2 && count_ops(lowered, "transpose") == 1);
    const fxq_tensor *reference = run_on(q, x, "reference", NULL, 1);
    for (int i = 0; fxq_isa_name(i); i++)
        ck_assert(!fxq_isa_available(fxq_isa_name(i)) ||
                  same_bytes(reference, run_on(q, x, "cpu", fxq_isa_name(i), 2)));
}
END_TEST

START_TEST(an_encoder_quantizes_statically_and_dynamically_for_each_target) {
    fxq_graph *g = small_encoder();
    fxq_samples samples = random_samples(g, 8);
    bool dynamic = _i % 2;
    fxq_graph *q = keep(fxq_quantize(
        g, dynamic ? NULL : &samples,
        OPTIONS({"target", _i / 2 ? "fbgemm" : "cpu"}, {"dynamic", dynamic ? "true" : "false"})));
    ck_assert_double_gt(agreement_db(g, q, &samples), 30);
    ck_assert_int_eq(count_ops(q, "choose_qparams"), dynamic ? 2 : 0);
    ck_assert_int_eq(count_ops(open_session(q, NULL, NULL, 1)->program->graph, "qlinear"), 3);
}
END_TEST

START_TEST(the_three_stages_make_what_the_one_call_makes) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 4);
    const fxq_setting plain[] = {
        {"smooth", "false"}, {"correct-bias", "false"}, {"repair", "false"}};
    const char *whole =
        text_of(keep(fxq_quantize(g, &samples,
                                  &(fxq_quantize_options){sizeof(fxq_quantize_options), plain, 3})),
                FXQ_DUMP_WEIGHTS);
    fxq_run_passes(g, "simplify", NULL);
    fxq_prepare(g, NULL);
    fxq_stats *stats = fxq_calibrate(
        g, &samples, &(fxq_quantize_options){sizeof(fxq_quantize_options), .threads = 3});
    fxq_convert(g, stats, NULL);
    fxq_stats_free(stats);
    fxq_run_passes(g, "fold", NULL);
    ck_assert_str_eq(text_of(g, FXQ_DUMP_WEIGHTS), whole);
    assert_contains(whole, "\"stem_input_scale_0\"");
}
END_TEST

START_TEST(values_that_are_not_finite_are_left_out_with_a_warning) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 8);
    float *first = samples.read(samples.user, 5)->data;
    *first = INFINITY;
    fxq_graph *q = keep(fxq_quantize(g, &samples, NULL));
    assert_contains(text_string(&warnings), "sample 5 gives NaN or infinity in 'image'");
    *first = 0;
    ck_assert_double_gt(agreement_db(g, q, &samples), 25);
}
END_TEST

START_TEST(agreement_counts_a_lost_infinity) {
    fxq_tensor masked = {FXQ_F32, 1, {3}, (float[]){-INFINITY, NAN, 10}};
    ck_assert_double_eq_tol(
        fxq_sqnr_db(&masked, &(fxq_tensor){FXQ_F32, 1, {3}, (float[]){-INFINITY, NAN, 9}}), 20,
        1e-9);
    ck_assert_double_nan(
        fxq_sqnr_db(&masked, &(fxq_tensor){FXQ_F32, 1, {3}, (float[]){0, NAN, 10}}));
    ck_assert_double_nan(
        fxq_sqnr_db(&masked, &(fxq_tensor){FXQ_F32, 1, {3}, (float[]){-INFINITY, 0, 10}}));
}
END_TEST

START_TEST(what_cannot_be_quantized_is_refused) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 1);
    fxq_quantize(g, NULL, NULL);
    assert_error("there are no samples");
    fxq_quantize(g, &samples, OPTIONS({"target", "gpu"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "there is no target 'gpu'; choose from cpu, fbgemm");
    fxq_quantize(keep(fxq_quantize(g, &samples, NULL)), &samples, NULL);
    assert_error("already quantized");
    fxq_quantize(parse("%s", "%x = placeholder : f32[2]\n%y = relu(%x)\noutput(%y)"), &samples,
                 NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "nothing to quantize");
    fxq_graph *spread =
        parse("%s", "%x = placeholder : f32[1, 1, 2]\n%w = get_attr : f32[1, 1, 1] = [2]\n"
                    "%y = conv_transpose(%x, %w)\noutput(%y)");
    fxq_samples lines = random_samples(spread, 1);
    fxq_quantize(spread, &lines, OPTIONS({"target", "onnxruntime"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "the target has no int8 form of the model's layers");
    *(float *)node_named(g, "w3")->results->data = NAN;
    fxq_quantize(g, &samples, NULL);
    assert_error("weight 'w3' holds NaN or infinity");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_cnn_runs_wholly_in_int8_with_the_same_bits_everywhere);
    tcase_add_loop_test(tests, an_encoder_quantizes_statically_and_dynamically_for_each_target, 0,
                        4);
    tcase_add_test(tests, the_three_stages_make_what_the_one_call_makes);
    tcase_add_test(tests, values_that_are_not_finite_are_left_out_with_a_warning);
    tcase_add_test(tests, agreement_counts_a_lost_infinity);
    tcase_add_test(tests, what_cannot_be_quantized_is_refused);
}
