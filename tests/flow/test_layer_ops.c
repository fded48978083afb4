/* What an op gains by its layer descriptor: shown on a custom op, and on conv_transpose. */
#include "ops/layer.h"
#include "support/models.h"

#include <fxq/harm.h>
#include <fxq/io.h>
#include <fxq/measure.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

enum { WEIGHT, BIAS, X };
enum { WIDTH = 32, SAMPLES = 32 };

static const char *infer_dense(const fxq_op_call *call) {
    call->results[0] = *call->args[X];
    call->results->shape[call->results->rank - 1] = call->args[WEIGHT]->shape[1];
    return NULL;
}

static const char *eval_dense(const fxq_op_call *call) {
    int64_t inputs = call->args[WEIGHT]->shape[0];
    int64_t outputs = call->args[WEIGHT]->shape[1];
    for (int64_t i = 0; i < tensor_count(call->results); i++) {
        double sum = call->args[BIAS] ? element_real(call->args[BIAS], i % outputs) : 0;
        for (int64_t k = 0; k < inputs; k++)
            sum += element_real(call->args[X], i / outputs * inputs + k) *
                   element_real(call->args[WEIGHT], k * outputs + i % outputs);
        element_set_real(call->results, i, sum);
    }
    return NULL;
}

/* Neither its arguments nor its weight's axes are in the order that `linear` has. */
static fxq_layer_def dense_layer(void) {
    return (fxq_layer_def){sizeof(fxq_layer_def),  "x", "w", "b", .channel_axis = -1,
                           .weight_output_axis = 1};
}

static void register_dense(fxq_layer_def layer) {
    fxq_register_op(ctx, &(fxq_op_def){sizeof(fxq_op_def), "acme.dense", "w, b?, x",
                                       .infer = infer_dense, .eval = eval_dense, .layer = &layer});
}

/* Each kind has WIDTH channels in and out. '#' stands for a layer's number, and '^' for the one
 * before. */
static const struct kind {
    const char *op, *input, *weight, *call;
    int64_t groups, taps;
} kinds[] = {
    {"acme.dense", "16, 32", "32, 32", "acme.dense(%w#, %b#, %r^)", 1, 1},
    {"conv_transpose", "1, 32, 12", "32, 32, 3",
     "conv_transpose(%r^, %w#, %b#, stride=[2], pad_before=[1])", 1, 3},
    {"conv_transpose", "1, 32, 12", "32, 8, 2", "conv_transpose(%r^, %w#, %b#, groups=4)", 4, 2},
};

/* Three layers, y1 to y3, each followed by a relu but the last. */
static fxq_graph *chain(const struct kind *k) {
    if (!op_find(ctx, "acme.dense"))
        register_dense(dense_layer());
    seed(3);
    const char *layer = TEXT("%%w# = get_attr : f32[%s] = range(-0.3, 0.3)\n"
                             "%%b# = get_attr : f32[32] = range(0.1, 0.5)\n"
                             "%%y# = %s\n%%r# = relu(%%y#)\n",
                             k->weight, k->call);
    return with_random_weights(
        TEXT("%%r0 = placeholder : f32[%s]\n%soutput(%%y3)", k->input, repeated(layer, 3)));
}

static float *elements_of(const fxq_graph *g, const char *name) {
    return node_named(g, name)->results->data;
}

/* Makes one channel between y1 and y2 that many times as loud, which changes no output. */
static void amplify_channel(const fxq_graph *g, const struct kind *k, int64_t channel, float gain) {
    int64_t per_group = WIDTH / k->groups;
    for (int64_t i = 0; i < WIDTH * per_group * k->taps; i++) {
        int64_t input = i / k->taps / per_group;
        int64_t output = input / per_group * per_group + i / k->taps % per_group;
        elements_of(g, "w1")[i] *= output == channel ? gain : 1;
        elements_of(g, "w2")[i] /= input == channel ? gain : 1;
    }
    elements_of(g, "b1")[channel] *= gain;
}

static fxq_graph *quantized_with(const fxq_graph *g, const fxq_samples *samples, const char *name,
                                 const char *value) {
    fxq_graph *q = fxq_quantize(g, samples, OPTIONS({"repair", "false"}, {name, value}));
    assert_ok();
    return keep(q);
}

START_TEST(a_layer_is_smoothed) {
    const fxq_graph *g = chain(&kinds[_i]);
    amplify_channel(g, &kinds[_i], 13, 200);
    fxq_samples samples = random_samples(g, SAMPLES);
    double plain_db = agreement_db(g, quantized_with(g, &samples, "smooth", "false"), &samples);
    const fxq_graph *smoothed = quantized_with(g, &samples, "smooth", "true");
    ck_assert_double_gt(agreement_db(g, smoothed, &samples), fmax(plain_db + 10, 30));
    ck_assert_int_eq(count_ops(smoothed, "mul"), 0); /* y1's weights took the factors */
}
END_TEST

START_TEST(equalizing_layers_changes_no_result) {
    const fxq_graph *g = chain(&kinds[_i]);
    amplify_channel(g, &kinds[_i], 13, 200);
    fxq_samples samples = random_samples(g, 2);
    fxq_graph *equalized = keep(fxq_graph_clone(g));
    fxq_run_passes(equalized, "equalize", NULL);
    assert_ok();
    const fxq_tensor *bias = bias_of(node_named(equalized, "y1"))->results;
    ck_assert_double_lt(element_real(bias, 13), elements_of(g, "b1")[13] / 20);
    ck_assert_double_gt(agreement_db(g, equalized, &samples), 110);
}
END_TEST

/* The squares of the output channels' mean errors, added up. */
static double mean_error(const fxq_graph *g, const fxq_graph *q, const fxq_samples *samples) {
    double means[WIDTH] = {0};
    for (int64_t i = 0; i < samples->count; i++) {
        const fxq_tensor *exact = interpret(g, samples->read(samples->user, i));
        const fxq_tensor *actual = interpret(q, samples->read(samples->user, i));
        int64_t pixels = shape_product(exact, 2, exact->rank);
        for (int64_t k = 0; k < tensor_count(exact); k++)
            means[k / pixels % WIDTH] += element_real(actual, k) - element_real(exact, k);
    }
    double total = 0;
    for (int c = 0; c < WIDTH; c++)
        total += means[c] * means[c];
    return total;
}

START_TEST(a_layers_bias_is_corrected) {
    const struct kind *k = &kinds[_i];
    register_dense(dense_layer());
    const fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[%s]\n%%r0 = exp(%%x)\n"
             "%%w1 = get_attr : f32[%s] = range(-1, 1)\n%%b1 = get_attr : f32[32] = range(1, 2)\n"
             "%%y = %s\noutput(%%y)",
             k->input, k->weight, repeated(k->call, 1)));
    fxq_samples samples = random_samples(g, SAMPLES);
    double plain = mean_error(g, quantized_with(g, &samples, "correct-bias", "false"), &samples);
    double corrected = mean_error(g, quantized_with(g, &samples, "correct-bias", "true"), &samples);
    ck_assert_double_lt(corrected, plain / 20);
}
END_TEST

/* The rescaling that smoothing does must not count as harm. */
START_TEST(layers_are_ranked_by_harm) {
    const struct kind *k = &kinds[_i];
    const fxq_graph *exact = chain(k);
    const fxq_graph *damaged = chain(k);
    for (int64_t i = 0; i < tensor_count(node_named(damaged, "w3")->results); i++)
        elements_of(damaged, "w3")[i] += random_real(-0.05F, 0.05F);
    amplify_channel(exact, k, 13, 200);
    amplify_channel(damaged, k, 13, 200);
    fxq_samples samples = random_samples(exact, SAMPLES);
    fxq_harm *harm =
        fxq_measure_harm(exact, quantized_with(damaged, &samples, "smooth", "true"), &samples,
                         &(fxq_harm_options){sizeof(fxq_harm_options), .threads = 1});
    assert_ok();
    ck_assert_int_eq(harm->layer_count, 3);
    ck_assert_str_eq(harm->layers[0]->name, "y3");
    ck_assert_double_gt(harm->layers[0]->share, 0.8);
    for (int i = 0; i < harm->layer_count; i++)
        ck_assert(strcmp(harm->layers[i]->op, k->op) == 0 && harm->layers[i]->macs > 0);
    ck_assert_str_eq(text_string(&warnings), "");
    fxq_harm_free(harm);
}
END_TEST

START_TEST(a_faulty_layer_is_refused) {
    fxq_layer_def layer = dense_layer();
    layer.weight = "x";
    register_dense(layer);
    assert_error("op 'acme.dense': the layer's `weight` must name an argument of its own");
    layer = (fxq_layer_def){sizeof layer, "x", "b", .channel_axis = 1};
    register_dense(layer);
    assert_error("a weight that are not optional");
    layer = (fxq_layer_def){sizeof layer, "x", "w"};
    register_dense(layer);
    assert_error("a `channel_axis` of 1 or -1");
    layer = dense_layer();
    layer.groups = "heads";
    register_dense(layer);
    assert_error("`groups` to name an integer literal");

    register_dense(dense_layer());
    static const char *const calls[][3] = {
        {"f32[3, 4]", "f32[4]", "does not have the channels of the input"},
        {"f32[2, 4]", "f32[2]", "one value for each channel"},
        {"s8[2, 4]", "f32[4]", "`w`"},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        fxq_parse(ctx, TEXT("fxir 1\n%%x = placeholder : f32[5, 2]\n%%w = placeholder : %s\n"
                            "%%b = placeholder : %s\n%%y = acme.dense(%%w, %%b, %%x)\noutput(%%y)",
                            calls[i][0], calls[i][1]));
        assert_error(calls[i][2]);
    }
}
END_TEST

static const char small_unet[] =
    "%x = placeholder : f32[1, 3, 12, 12]\n%w1 = get_attr : f32[8, 3, 3, 3] = range(-0.3, 0.3)\n"
    "%c1 = conv(%x, %w1, pad_before=[1, 1], pad_after=[1, 1])\n%skip = relu(%c1)\n"
    "%w2 = get_attr : f32[16, 8, 4, 4] = range(-0.2, 0.2)\n%c2 = conv(%skip, %w2, stride=[4, 4])\n"
    "%low = relu(%c2)\n%w3 = get_attr : f32[16, 8, 4, 4] = range(-0.2, 0.2)\n"
    "%b3 = get_attr : f32[8] = range(-0.1, 0.1)\n"
    "%t3 = conv_transpose(%low, %w3, %b3, stride=[2, 2], pad_before=[1, 1], pad_after=[1, 1])\n"
    "%mid = relu(%t3)\n%w4 = get_attr : f32[8, 1, 3, 3] = range(-1, 1)\n"
    "%up = conv_transpose(%mid, %w4, stride=[2, 2], pad_before=[1, 1], groups=8)\n"
    "%both = concat(%up, %skip, axis=1)\n%w5 = get_attr : f32[2, 16, 1, 1] = range(-1, 1)\n"
    "%y = conv(%both, %w5)\noutput(%y)";

static void assert_runs_in_int8(const fxq_graph *q, const fxq_tensor *x) {
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(q, x, &cost);
    ck_assert(cost.macs > 0 && cost.int8_macs == cost.macs);
    fxq_graph *lowered = keep(fxq_graph_clone(q));
    fxq_run_passes(lowered, "simplify, lower", NULL);
    assert_ok();
    ck_assert_int_eq(count_ops(lowered, "qconv_transpose"), 2);
    ck_assert_int_eq(count_ops(lowered, "quantize") + count_ops(lowered, "dequantize"), 1);
    ck_assert(same_bytes(run_on(q, x, "reference", NULL, 1), run_on(q, x, "cpu", NULL, 2)));
}

START_TEST(a_unet_is_int8_throughout_and_stays_so_in_onnx) {
    const fxq_graph *g = with_random_weights(small_unet);
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = keep(fxq_quantize(g, &samples, NULL));
    assert_ok();
    ck_assert_double_gt(agreement_db(g, q, &samples), 30);
    assert_runs_in_int8(q, samples.read(samples.user, 0));
    fxq_export_onnx(q, "q.onnx");
    const fxq_graph *back = keep(fxq_import(ctx, "q.onnx", NULL));
    assert_ok();
    assert_runs_in_int8(back, samples.read(samples.user, 0));
    ck_assert_double_gt(agreement_db(q, back, &samples), 45);
}
END_TEST

/* The channels of a depthwise layer may differ widely once a batch norm is folded in. */
START_TEST(a_depthwise_transposed_layer_has_a_scale_for_each_channel) {
    const fxq_graph *g = with_random_weights(small_unet);
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = quantized_with(g, &samples, "target", _i ? "tensorrt" : "cpu");
    fxq_qparams p = {sizeof p};
    ck_assert(fxq_node_qparams(weight_of(node_named(q, "up")), &p));
    ck_assert(p.axis == _i && tensor_count(p.scale->results) == (_i ? 1 : 8));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_layer_is_smoothed, 0, COUNT_OF(kinds));
    tcase_add_loop_test(tests, equalizing_layers_changes_no_result, 0, COUNT_OF(kinds));
    tcase_add_loop_test(tests, a_layers_bias_is_corrected, 0, COUNT_OF(kinds));
    tcase_add_loop_test(tests, layers_are_ranked_by_harm, 0, COUNT_OF(kinds));
    tcase_add_test(tests, a_faulty_layer_is_refused);
    tcase_add_test(tests, a_unet_is_int8_throughout_and_stays_so_in_onnx);
    tcase_add_loop_test(tests, a_depthwise_transposed_layer_has_a_scale_for_each_channel, 0, 2);
}
