/* What an embedder can add: observers, placed by settings or by hand, and quantized custom ops. */
#include "support/models.h"

static void count_values(void *user, void *state, const float *values, int64_t count) {
    (void)user;
    ck_assert(isfinite(values[0]) && isfinite(values[count - 1]));
    *(int64_t *)state += count;
}

static void add_counts(void *user, void *into, const void *from) {
    (void)user;
    *(int64_t *)into += *(const int64_t *)from;
}

/* So the scale shows how many values the observer saw. */
static void up_to_the_count(void *user, const void *state, float *min, float *max) {
    ck_assert(*min < *max);
    *min = 0;
    *max = user ? NAN : 255 * (float)*(const int64_t *)state;
}

static fxq_observer_def counter(void) {
    return (fxq_observer_def){sizeof(fxq_observer_def), "acme.count", NULL,
                              sizeof(int64_t),          count_values, add_counts,
                              up_to_the_count};
}

static float first_scale(const fxq_graph *g, const char *reader, int index) {
    fxq_qparams p = {sizeof p};
    assert_ok();
    ck_assert(fxq_node_qparams(arg(node_named(g, reader), index), &p));
    return *(const float *)p.scale->results->data;
}

static fxq_graph *one_layer(void) {
    return with_random_weights(
        "%x = placeholder : f32[3, 4]\n%w = get_attr : f32[2, 4] = range(-1, 1)\n"
        "%y = linear(%x, %w)\noutput(%y)");
}

START_TEST(a_custom_observer_is_a_method_and_survives_sharding) {
    fxq_observer_def def = counter();
    fxq_register_observer(ctx, &def);
    fxq_graph *g = one_layer();
    fxq_samples samples = random_samples(g, 5);
    ((float *)samples.read(samples.user, 2)->data)[5] = NAN;
    fxq_stats *stats =
        fxq_calibrate(g, &samples, OPTIONS({"method", "acme.count"}, {"shard", "0/2"}));
    fxq_stats_save(stats, "first.stats");
    fxq_stats_free(stats);
    fxq_stats *first = fxq_stats_load(ctx, "first.stats");
    stats = fxq_calibrate(g, &samples, OPTIONS({"method", "acme.count"}, {"shard", "1/2"}));
    fxq_stats_merge(stats, first);
    fxq_quantize_options *options = OPTIONS({"method", "acme.count"}, {"weight", "acme.count"});
    options->stats = stats;
    fxq_graph *q = keep(fxq_quantize(g, NULL, options));
    ck_assert(first_scale(q, "y", 0) == 59);
    ck_assert(first_scale(q, "y", 1) == 255.0F * 4 / 127);
    fxq_stats_free(first);
    fxq_stats_free(stats);
}
END_TEST

START_TEST(observers_can_be_placed_by_hand) {
    fxq_observer_def def = counter();
    fxq_register_observer(ctx, &def);
    fxq_graph *g = parse("%s", "%x = placeholder : f32[3]\n%a = acme.count(%x, group=1)\n"
                               "%n = neg(%a)\n%b = acme.count(%n, group=1)\n%e = exp(%b)\n"
                               "%c = observer(%e, scale=0.5)\n%y = abs(%c)\noutput(%y)");
    fxq_samples samples = random_samples(g, 5);
    fxq_stats *stats = fxq_calibrate(g, &samples, NULL);
    fxq_convert(g, stats, NULL);
    fxq_stats_free(stats);
    ck_assert(first_scale(g, "n", 0) == 30 && first_scale(g, "e", 0) == 30);
    ck_assert(first_scale(g, "y", 0) == 0.5F);
}
END_TEST

START_TEST(a_faulty_observer_is_refused) {
    fxq_observer_def def = counter();
    def.merge = NULL;
    fxq_register_observer(ctx, &def);
    assert_error("both or neither");
    def = counter();
    def.user = &def;
    fxq_register_observer(ctx, &def);
    fxq_register_observer(ctx, &def);
    assert_error("already registered");
    fxq_graph *g = one_layer();
    fxq_samples samples = random_samples(g, 1);
    fxq_quantize(g, &samples, OPTIONS({"method", "acme.count"}));
    assert_error("'acme.count' chose the range 0 to nan");
}
END_TEST

static const char *like_first(const fxq_op_call *call) {
    call->results[0] = *call->args[0];
    return NULL;
}

static const char *times(const fxq_op_call *call) {
    for (int64_t i = 0; i < tensor_count(call->results); i++)
        element_set_real(call->results, i, element_real(call->args[0], i) * call->literals[0].real);
    return NULL;
}

static const char *times_on_codes(const fxq_op_call *call) {
    const fxq_tensor *const *in = call->args;
    for (int64_t i = 0; i < tensor_count(call->results); i++) {
        double x = (element_real(in[0], i) - element_real(in[2], 0)) * element_real(in[1], 0);
        element_set_real(call->results, i,
                         nearbyint(x * call->literals[0].real / element_real(in[3], 0)) +
                             element_real(in[4], 0));
    }
    return NULL;
}

START_TEST(a_custom_op_is_quantized_by_its_class_and_replaced) {
    fxq_op_def def = {
        sizeof def, "acme.times",        "x",          &(fxq_literal){"by", FXQ_LITERAL_FLOAT},
        1,          .infer = like_first, .eval = times};
    fxq_register_op(ctx, &def);
    def.name = "acme.qtimes";
    def.args = "x, xs, xz, ys, yz";
    def.eval = times_on_codes;
    fxq_register_op(ctx, &def);
    fxq_quantized_op_def quantized = {sizeof quantized, "relu", FXQ_CLASS_OWN,
                                      .replacement = "acme.qtimes"};
    fxq_register_quantized_op(ctx, &quantized);
    assert_error("'relu' is not a registered op");
    quantized.op = "acme.times";
    fxq_register_quantized_op(ctx, &quantized);

    fxq_graph *g = parse("%s", "%x = placeholder : f32[64]\n%y = acme.times(%x, by=3)\noutput(%y)");
    fxq_samples samples = random_samples(g, 4);
    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"target", _i ? "fbgemm" : "cpu"})));
    assert_ok();
    ck_assert(count_ops(q, "acme.qtimes") == 1 && count_ops(q, "acme.times") == 0);
    ck_assert(count_ops(q, "quantize") == 1 && count_ops(q, "dequantize") == 1);
    ck_assert_double_gt(agreement_db(g, q, &samples), 35);
}
END_TEST

START_TEST(a_state_of_another_size_is_refused) {
    fxq_observer_def def = counter();
    fxq_register_observer(ctx, &def);
    fxq_graph *g = one_layer();
    fxq_samples samples = random_samples(g, 1);
    fxq_quantize_options *options = OPTIONS({"method", "acme.count"});
    fxq_stats *stats = fxq_calibrate(g, &samples, options);
    fxq_stats_save(stats, "old.stats");
    fxq_stats_free(stats);

    fxq_context *later = fxq_context_new(NULL);
    def.state_bytes = 1000;
    fxq_register_observer(later, &def);
    fxq_graph *same = fxq_parse(later, text_of(g, FXQ_DUMP_WEIGHTS));
    options->stats = stats = fxq_stats_load(later, "old.stats");
    ck_assert_ptr_null(fxq_quantize(same, NULL, options));
    assert_contains(fxq_error_message(later), "do not have that observer's state");
    fxq_stats_free(stats);
    fxq_graph_free(same);
    fxq_context_free(later);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_state_of_another_size_is_refused);
    tcase_add_test(tests, a_custom_observer_is_a_method_and_survives_sharding);
    tcase_add_test(tests, observers_can_be_placed_by_hand);
    tcase_add_test(tests, a_faulty_observer_is_refused);
    tcase_add_loop_test(tests, a_custom_op_is_quantized_by_its_class_and_replaced, 0, 2);
}
