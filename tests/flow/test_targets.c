/* Quantizing for targets of a user's own. */
#include "cli/shell.h"
#include "support/models.h"

#include "ops/layer.h"
#include "ops/quantize.h"

#include <fxq/io.h>

enum { SAMPLES = 12 };

#define DEVICE \
    { "target", "device" }
#define NPU "base: integer-npu.yaml\n"

static void describe(const char *yaml) {
    fxq_target_parse(ctx, "device", yaml);
    assert_ok();
}

static fxq_graph *quantized_for(const char *yaml, const fxq_graph *g, const fxq_samples *samples) {
    describe(yaml);
    fxq_graph *q = keep(fxq_quantize(g, samples, OPTIONS(DEVICE)));
    assert_ok();
    return q;
}

static double judged_db(const fxq_graph *g, const fxq_graph *q, const fxq_samples *samples) {
    fxq_verdict *v = fxq_judge(g, q, samples, NULL);
    assert_ok();
    double db = v->outputs[0]->pooled_db;
    fxq_verdict_free(v);
    return db;
}

static bool is_power_of_two(double x) {
    int exponent = 0;
    return frexp(x, &exponent) == 0.5;
}

static int count_float_values(const fxq_graph *g) {
    int count = 0;
    EACH_NODE(n, g) {
        count += n->kind != FXQ_OUTPUT && !constant_of(n) && dtypes[n->results->dtype].is_float;
    }
    return count;
}

static const struct {
    const char *yaml;
    fxq_dtype activations;
    int lowest_weight, highest_weight;
    bool has_powers_of_two;
    double least_db;
} encodings[] = {
    {"base: 16x8.yaml", FXQ_S16, -127, 127, false, 40},
    {"base: 16x8.yaml\nweights: {type: s16}", FXQ_S16, -32768, 32767, false, 70},
    {"base: 16x8.yaml\nweights: {type: s4}", FXQ_S16, -8, 7, false, 15},
    {NPU "forbid: []\nrequantize: float", FXQ_S8, -127, 127, true, 25},
    {"base: cpu\nactivations: {power-of-two: true}\nweights: {power-of-two: true}", FXQ_U8, -127,
     127, true, 25},
};

START_TEST(a_model_gets_the_codes_that_its_target_describes) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = quantized_for(encodings[_i].yaml, g, &samples);
    int layers = 0;
    EACH_NODE(n, q) {
        if (!calls_layer(n))
            continue;
        layers++;
        coded x = conversion_of(input_of(n));
        coded w = conversion_of(weight_of(n));
        ck_assert_int_eq(x.encoding.dtype, encodings[_i].activations);
        ck_assert_int_eq(w.encoding.qmin, encodings[_i].lowest_weight);
        ck_assert_int_eq(w.encoding.qmax, encodings[_i].highest_weight);
        ck_assert_int_eq(w.encoding.per, FXQ_PER_CHANNEL);
        ck_assert(is_power_of_two(element_real(x.scale->results, 0)) ==
                  encodings[_i].has_powers_of_two);
        for (int64_t c = 0; c < tensor_count(w.scale->results); c++)
            ck_assert(is_power_of_two(element_real(w.scale->results, c)) ==
                      encodings[_i].has_powers_of_two);
    }
    ck_assert_int_eq(layers, 3);
    ck_assert_double_gt(agreement_db(g, q, &samples), encodings[_i].least_db);
}
END_TEST

START_TEST(a_struct_describes_a_target_as_a_file_does) {
    char fuses[] = "relu";
    const fxq_target_op ops[] = {{"conv", FXQ_CLASS_WEIGHTED, .fuses = fuses},
                                 {"max_pool", FXQ_CLASS_SHARING}};
    fxq_target_def def = {sizeof def,
                          "struct",
                          {FXQ_S16, .flags = FXQ_CODES_SYMMETRIC},
                          {FXQ_S8, FXQ_PER_CHANNEL},
                          .ops = ops,
                          COUNT_OF(ops)};
    ck_assert_int_eq(fxq_register_target(ctx, &def), FXQ_OK);
    fuses[0] = '?'; /* the context has a copy */
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *ours = keep(fxq_quantize(g, &samples, OPTIONS({"target", "struct"})));
    const fxq_graph *theirs = quantized_for("activations: {type: s16, symmetric: true}\n"
                                            "weights: {type: s8, per: channel}\n"
                                            "ops: {conv: {class: weighted, fuses: relu}, "
                                            "max_pool: sharing}",
                                            g, &samples);
    ck_assert_str_eq(text_of(ours, FXQ_DUMP_WEIGHTS), text_of(theirs, FXQ_DUMP_WEIGHTS));
    ck_assert(is_call(arg(node_named(ours, "r1"), 0), &op_conv));
    ck_assert(constant_of(weight_of(node_named(ours, "y"))));

    fxq_register_target(ctx, &def);
    assert_error("target 'struct': conv: there is no op '?elu'; the nearest is");
    def.name = "cpu";
    fxq_register_target(ctx, &def);
    assert_error("'cpu' is the name of a built-in target");
}
END_TEST

START_TEST(only_the_listed_ops_fuse) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    static const char *const lists[] = {"[]", "[relu]", "[add, relu]"};
    const fxq_graph *q =
        quantized_for(arena_format(scratch,
                                   "base: 16x8.yaml\nsparing: false\nops:\n  relu: sharing\n"
                                   "  conv: {class: weighted, fuses: %s}",
                                   lists[_i]),
                      g, &samples);
    ck_assert(is_call(arg(node_named(q, "r1"), 0), _i > 0 ? &op_conv : &op_dequantize));
    ck_assert(is_call(arg(node_named(q, "sum"), 0), _i > 1 ? &op_conv : &op_dequantize));
}
END_TEST

/* One value in each sample is just too large for a scale of 1/128, or far too large. */
START_TEST(a_rare_value_does_not_double_a_scale_unless_it_is_large) {
    const fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 1, 96, 96]\n"
                                             "%w = get_attr : f32[1, 1, 1, 1] = [1]\n"
                                             "%y = conv(%x, %w)\n"
                                             "output(%y)\n");
    fxq_samples samples = random_samples(g, SAMPLES);
    for (int i = 0; i < SAMPLES; i++)
        *(float *)samples.read(samples.user, i)->data = _i ? 1.9F : 1.05F;
    const fxq_graph *q = quantized_for(NPU, g, &samples);
    ck_assert_double_eq(element_real(coded_value(fxq_graph_input(q, 0)).scale->results, 0),
                        _i ? 1.0 / 64 : 1.0 / 128);
    ck_assert_double_eq(element_real(coded_value(fxq_graph_output(q, 0)).scale->results, 0),
                        1.0 / 64);
}
END_TEST

/* The first channel's weights are next to nothing, so its bias is all that it gives. */
static const char dead_channel[] = "%x = placeholder : f32[1, 4]\n"
                                   "%w = get_attr : f32[2, 4] = [1e-12, 0, 0, 0, 1, -1, 0.5, 2]\n"
                                   "%b = get_attr : f32[2] = [3, 0.25]\n"
                                   "%y = linear(%x, %w, %b)\n"
                                   "output(%y)\n";

START_TEST(an_integer_bias_does_not_overflow) {
    static const char *const targets[] = {"base: 16x8.yaml\nbias: s32", NPU, NPU "bias: s64",
                                          NPU "bias: s64\nactivations: s16"};
    const fxq_graph *g = parse("%s", dead_channel);
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = quantized_for(targets[_i], g, &samples);
    ck_assert_double_gt(judged_db(g, q, &samples), 35);
    int biases = 0;
    EACH_NODE(n, q) {
        biases += constant_of(n) && n->results->dtype == (_i < 2 ? FXQ_S32 : FXQ_S64) &&
                  tensor_count(n->results) == 2 && element_real(n->results, 0) > 1 << 20;
    }
    ck_assert_int_ge(biases, 1);
}
END_TEST

static const char *const roundings[] = {"tflite", "single", "even", "away", "floor"};

START_TEST(a_target_without_float_gets_a_model_without_any) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q =
        quantized_for(arena_format(scratch, NPU "requantize: %s", roundings[_i]), g, &samples);
    ck_assert_int_eq(count_float_values(q), 0);
    const fxq_node *ends[] = {fxq_graph_input(q, 0), fxq_graph_output(q, 0)};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        fxq_qparams p = {sizeof p};
        ck_assert_int_eq(ends[i]->results->dtype, FXQ_S8);
        ck_assert(fxq_node_qparams(ends[i], &p));
        ck_assert(is_power_of_two(element_real(p.scale->results, 0)));
        ck_assert_int_eq(element_integer(p.zero_point->results, 0), 0);
    }
    ck_assert_double_gt(judged_db(g, q, &samples), 20);
    if (_i)
        assert_contains(text_of(q, 0), arena_format(scratch, "rounding=%s", roundings[_i]));
}
END_TEST

static const char *const composite_models[] = {
    "%x = placeholder : f32[1, 6, 16]\n"
    "%wq = get_attr : f32[16, 16] = range(-0.5, 0.5)\n"
    "%wk = get_attr : f32[16, 16] = range(-0.5, 0.5)\n"
    "%scale = get_attr : f32[] = [0.7]\n"
    "%offset = get_attr : f32[2, 6, 6] = range(-1, 1)\n"
    "%n = layer_norm(%x)\n"
    "%q = linear(%n, %wq)\n"
    "%k = linear(%n, %wk)\n"
    "%qs = reshape(%q, shape=[1, 6, 2, 8])\n"
    "%ks = reshape(%k, shape=[1, 6, 2, 8])\n"
    "%vs = reshape(%n, shape=[1, 6, 2, 8])\n"
    "%a = attention(%qs, %ks, %vs, %scale, %offset, tokens_first=true)\n"
    "%y = gelu(%a)\n"
    "output(%y)\n",

    "%x = placeholder : f32[1, 2, 5, 8]\n"
    "%w = get_attr : f32[8, 8] = range(-1, 1)\n"
    "%scale = get_attr : f32[] = [0.7]\n"
    "%k = linear(%x, %w)\n"
    "%y = attention(%x, %k, %x, %scale)\n"
    "output(%y)\n",

    "%x = placeholder : f16[1, 4, 3, 3]\n"
    "%w = get_attr : f32[4, 4, 1, 1] = range(-1, 1)\n"
    "%v = get_attr : f32[4] = range(0.5, 1)\n"
    "%b = get_attr : f32[4] = range(-0.5, 0.5)\n"
    "%wide = cast(%x, dtype=f32)\n"
    "%n = batch_norm(%wide, %v, %b, %v, %v)\n"
    "%r = relu(%n)\n"
    "%c = conv(%r, %w)\n"
    "%y = cast(%c, dtype=f16)\n"
    "output(%y)\n",
};

START_TEST(attention_norms_and_half_floats_need_no_float) {
    const fxq_graph *g = with_random_weights(composite_models[_i]);
    fxq_samples samples = random_samples(g, 64);
    const fxq_graph *q = quantized_for(NPU, g, &samples);
    ck_assert_int_eq(count_float_values(q), 0);
    ck_assert_double_gt(judged_db(g, q, &samples), 20);
}
END_TEST

/* With so few samples, none is held out, and the very model that is written is scored. */
START_TEST(the_verdict_is_on_the_arithmetic_of_the_device) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 4);
    double db[2];
    for (int i = 0; i < 2; i++) {
        describe(i ? NPU "requantize: floor" : NPU);
        fxq_verdict *v = NULL;
        fxq_quantize_options options = *OPTIONS(DEVICE);
        options.verdict = &v;
        const fxq_graph *q = keep(fxq_quantize(g, &samples, &options));
        db[i] = v->outputs[0]->pooled_db;
        fxq_verdict_free(v);
        ck_assert_double_eq_tol(db[i], judged_db(g, q, &samples), 1e-6);
    }
    ck_assert_double_gt(db[0], db[1] + 1);
}
END_TEST

START_TEST(ops_that_a_target_lacks_or_forbids_are_named) {
    const fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 8]\n"
                                             "%w = get_attr : f32[8, 8] = range(-1, 1)\n"
                                             "%y = linear(%x, %w)\n"
                                             "%c = cumsum(%y, axis=1) from \"running\"\n"
                                             "%s = sin(%c) from \"wave\"\n"
                                             "output(%s)\n");
    fxq_samples samples = random_samples(g, SAMPLES);
    describe(NPU);
    fxq_quantize(g, &samples, OPTIONS(DEVICE));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "cumsum (as in 'running'), sin (as in 'wave')");
    describe(NPU "ops: {cumsum: own, sin: own}");
    fxq_quantize(g, &samples, OPTIONS(DEVICE));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "cumsum");
    describe("base: cpu\nforbid: [sin]");
    fxq_quantize(g, &samples, OPTIONS(DEVICE));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "target 'device' forbids sin, which 'wave' calls");
    g = small_cnn();
    samples = random_samples(g, SAMPLES);
    describe(NPU "forbid: [float, int_conv]");
    fxq_quantize(g, &samples, OPTIONS(DEVICE));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "target 'device' forbids int_conv");
}
END_TEST

static const struct {
    const char *yaml;
    fxq_setting setting;
    const char *message;
} dishonoured[] = {
    {NPU, {"weight-only", "true"}, "this mode computes in float, which target 'device' forbids"},
    {NPU, {"dynamic", "true"}, "this mode computes in float"},
    {NPU, {"exclude-node", "head"}, "it would leave nodes in float"},
    {NPU, {"ops", "conv"}, "it would leave nodes in float"},
    {NPU, {"qconfig-op", "float", "add"}, "it would leave nodes in float"},
    {NPU,
     {"qconfig-op", "static weight=none", "conv"},
     "weights of target 'device' cannot have floats"},
    {NPU, {"activation", "(u8)"}, "activations of target 'device' cannot have another type"},
    {NPU, {"activation", "(affine)"}, "cannot have a zero point"},
    {NPU, {"activation", "(per_channel)"}, "cannot have more scales"},
    {NPU, {"activation", "fixed(scale=0.1)"}, "scales that are not powers of two"},
    {NPU, {"weight", "(power_of_two=false)"}, "scales that are not powers of two"},
    {NPU, {"weight", "(qmin=-128)"}, "a wider range of codes"},
    {NPU, {"form", "native"}, "has no native form"},
    {"base: 16x8.yaml", {"weight-bits", "4"}, "has no block weights"},
    {"base: cpu", {"activation", "(u16)"}, "type must be u8, s8, s16, s32, f16 or f32, not u16"},
};

START_TEST(a_setting_that_a_target_cannot_honour_is_refused_with_its_place) {
    describe(dishonoured[_i].yaml);
    fxq_setting s = dishonoured[_i].setting;
    s.source = "fxq.yaml:7";
    fxq_quantize_check(ctx, OPTIONS(DEVICE, s));
    assert_contains(fxq_error_message(ctx), arena_format(scratch, "fxq.yaml:7: %s: ", s.name));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, dishonoured[_i].message);
}
END_TEST

START_TEST(settings_within_a_target_are_honoured) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    describe(NPU);
    const fxq_graph *q = keep(fxq_quantize(
        g, &samples,
        OPTIONS(DEVICE, {"method", "percentile"}, {"per-channel", "false"}, {"equalize", "true"},
                {"weight", "(qmin=-63, qmax=63)"}, {"exclude", "attention"})));
    ck_assert_double_gt(judged_db(g, q, &samples), 15);
    ck_assert_int_eq(count_float_values(q), 0);
}
END_TEST

/* One channel of each layer's input is a hundred times as loud as the rest, and counts as little.
 */
static const char lopsided[] = "%x = placeholder : f32[1, 4]\n"
                               "%w = get_attr : f32[3, 4] = [90, -70, 50, 80, 1, 0.5, -1, 0.3, "
                               "-0.6, 1, 0.4, 0.9]\n"
                               "%v = get_attr : f32[2, 3] = [0.01, 1, -1, -0.008, 0.7, 1]\n"
                               "%h = linear(%x, %w)\n"
                               "%r = relu(%h)\n"
                               "%y = linear(%r, %v)\n"
                               "output(%y)\n";

START_TEST(smoothing_works_without_float) {
    const fxq_graph *g = parse("%s", lopsided);
    fxq_samples samples = random_samples(g, 64);
    const fxq_graph *smoothed = quantized_for(NPU, g, &samples);
    const fxq_graph *plain =
        keep(fxq_quantize(g, &samples, OPTIONS(DEVICE, {"smooth", "false"}, {"repair", "false"})));
    ck_assert_int_eq(count_float_values(smoothed), 0);
    ck_assert_double_gt(judged_db(g, smoothed, &samples), judged_db(g, plain, &samples) + 10);
}
END_TEST

START_TEST(a_floor_moves_layers_to_float_only_where_the_target_allows_it) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    double db = judged_db(g, quantized_for("base: 16x8.yaml", g, &samples), &samples);
    const char *floor = arena_format(scratch, "%.1f", db + 2);
    const fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS(DEVICE, {"min-sqnr", floor})));
    ck_assert_double_gt(judged_db(g, q, &samples), db + 1.9);

    describe(NPU);
    q = keep(fxq_quantize(g, &samples, OPTIONS(DEVICE, {"min-sqnr", "15"})));
    ck_assert_int_eq(count_float_values(q), 0);
    fxq_quantize(g, &samples, OPTIONS(DEVICE, {"min-sqnr", "60"}));
    assert_contains(fxq_error_message(ctx), "misses the floor by ");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "target 'device' forbids moving a layer to float");
}
END_TEST

/* Under another target, the layer that reads the constant input would go to float. */
START_TEST(a_hazard_never_puts_a_layer_in_forbidden_float) {
    const fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 16]\n"
                                             "%k = placeholder : f32[1, 4]\n"
                                             "%w = get_attr : f32[8, 16] = range(-1, 1)\n"
                                             "%v = get_attr : f32[8, 4] = range(-1, 1)\n"
                                             "%a = linear(%x, %w)\n"
                                             "%b = linear(%k, %v)\n"
                                             "%y = add(%a, %b)\n"
                                             "output(%y)\n");
    fxq_samples samples = random_samples(g, SAMPLES);
    for (int64_t i = 0; i < (int64_t)SAMPLES * 4; i++)
        ((float *)samples.read(samples.user, i / 4)[1].data)[i % 4] = 0.5F;
    const fxq_graph *mixed = quantized_for(NPU "forbid: []", g, &samples);
    ck_assert_int_eq(count_ops(mixed, "linear"), 1);
    ck_assert_int_eq(count_float_values(quantized_for(NPU, g, &samples)), 0);
}
END_TEST

START_TEST(state_that_is_carried_as_codes_has_one_scale) {
    const fxq_graph *g = with_random_weights("%x = placeholder \"x\" : f32[1, 8]\n"
                                             "%h = placeholder \"h\" : f32[1, 8]\n"
                                             "%w = get_attr : f32[8, 8] = range(-0.2, 0.2)\n"
                                             "%a = linear(%x, %w)\n"
                                             "%next = add(%a, %h)\n"
                                             "output(\"next\" = %next)\n");
    fxq_samples calls = random_samples(g, SAMPLES);
    /* The last call is so loud that the output's range is far wider than the input's. */
    for (int i = 0; i < 8; i++)
        ((float *)calls.read(calls.user, SAMPLES - 1)->data)[i] *= 40;
    fxq_samples *stream = fxq_stream_new(
        g, &calls, &(fxq_state_options){sizeof(fxq_state_options), (const char *[]){"next=h"}, 1},
        NULL);
    describe(NPU);
    const fxq_graph *q = keep(fxq_quantize(g, stream, OPTIONS(DEVICE, {"repair", "false"})));
    fxq_stream_free(stream);
    assert_ok();
    ck_assert_double_eq(element_real(coded_value(fxq_graph_input(q, 1)).scale->results, 0),
                        element_real(coded_value(fxq_graph_output(q, 0)).scale->results, 0));
}
END_TEST

#define CELL(function)                                                                \
    "%x = placeholder \"x\" : f32[1, 8]\n%h = placeholder \"h\" : f32[1, 8]\n"        \
    "%w = get_attr : f32[8, 16] = range(-0.3, 0.3)\n%both = concat(%x, %h, axis=1)\n" \
    "%a = linear(%both, %w)\n%next = " function "(%a)\noutput(\"next\" = %next)\n"

static const struct {
    const char *source, *yaml;
} cells[] = {
    {CELL("tanh"), NPU},
    {CELL("relu"), NPU "activations: {symmetric: false}\nops: {relu: own}"},
    {CELL("relu"),
     NPU "activations: {type: u8}\nops: {softmax: own, sigmoid: own, hardsigmoid: own, tanh: own}"},
};

START_TEST(a_stream_of_codes_follows_the_float_model_from_its_first_call) {
    const fxq_state_options pairs = {sizeof pairs, (const char *[]){"next=h"}, 1};
    const fxq_graph *g = with_random_weights(cells[_i].source);
    fxq_samples calls = random_samples(g, SAMPLES);
    fxq_samples *stream = fxq_stream_new(g, &calls, &pairs, NULL);
    describe(cells[_i].yaml);
    const fxq_graph *q = keep(fxq_quantize(g, stream, OPTIONS(DEVICE, {"repair", "false"})));
    fxq_stream_free(stream);
    assert_ok();
    const coded_tensor in = tensors_of(coded_value(fxq_graph_input(q, 0)));
    const coded_tensor next = tensors_of(coded_value(fxq_graph_output(q, 0)));
    const qparams x = coded_qparams(&in, 0);
    const qparams y = coded_qparams(&next, 0);
    fxq_session *exact = open_session(g, NULL, NULL, 1);
    fxq_session *rounded = open_session(q, NULL, NULL, 1);
    fxq_keep_state(exact, &pairs);
    fxq_keep_state(rounded, &pairs);
    for (int call = 0; call < 3; call++) {
        const fxq_tensor *real = calls.read(calls.user, call);
        fxq_tensor codes = {in.encoding.dtype, 2, {1, 8}, (uint8_t[8]){0}};
        for (int i = 0; i < 8; i++)
            element_set_integer(&codes, i, llrint(element_real(real, i) / x.scale) + x.zero_point);
        fxq_run(exact, real, 1);
        fxq_run(rounded, &codes, 1);
        const fxq_tensor *expected = fxq_state_get(exact, "h");
        const fxq_tensor *actual = fxq_state_get(rounded, "h");
        assert_ok();
        for (int i = 0; i < 8; i++)
            ck_assert_double_eq_tol((element_real(actual, i) - y.zero_point) * y.scale,
                                    element_real(expected, i), 3 * y.scale);
    }
}
END_TEST

START_TEST(sixteen_bit_codes_go_to_onnx_and_come_back) {
    const fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = quantized_for(_i ? "base: 16x8.yaml\nactivations: {range: [-2047, 2047]}"
                                          : "base: 16x8.yaml",
                                       g, &samples);
    fxq_export_onnx(q, "q.onnx");
    const fxq_graph *back = keep(fxq_import(ctx, "q.onnx", NULL));
    assert_ok();
    ck_assert_double_gt(agreement_db(q, back, &samples), 60);
    EACH_NODE(n, back) {
        ck_assert(!is_call(n, &op_quantize) || n->results->dtype == FXQ_S16);
    }
    ck_assert(_i || count_ops(back, "quantize") == count_ops(q, "quantize"));
    /* An OperatorSetIdProto with no domain and version 21. */
    size_t size = 0;
    const char *bytes = read_file("q.onnx", &size);
    ck_assert_ptr_nonnull(memmem(bytes, size, "\x42\x04\x0a\x00\x10\x15", 6));
}
END_TEST

/* ONNX Runtime rounds the input of a MatMul by a dequantized weight to 8 bits. */
START_TEST(a_linear_layer_of_sixteen_bits_goes_to_onnx_as_a_gemm) {
    const fxq_graph *g = with_random_weights("%x = placeholder : f32[n, t, 16]\n"
                                             "%w = get_attr : f32[8, 16] = range(-1, 1)\n"
                                             "%y = linear(%x, %w)\n"
                                             "output(%y)\n");
    fxq_samples samples = random_samples(g, SAMPLES);
    const fxq_graph *q = quantized_for("base: 16x8.yaml", g, &samples);
    fxq_export_onnx(q, "q.onnx");
    ck_assert_double_gt(agreement_db(q, keep(fxq_import(ctx, "q.onnx", NULL)), &samples), 90);
    size_t size = 0;
    const char *bytes = read_file("q.onnx", &size);
    ck_assert(memmem(bytes, size, "Gemm", 4) && !memmem(bytes, size, "MatMul", 6));
}
END_TEST

START_TEST(the_command_runs_and_compares_a_model_of_codes_on_real_values) {
    succeed("$FXQ quantize model.onnx --calib calib.npz --target integer-npu.yaml -o npu.fxq");
    assert_contains(out, "100.0% of them in int8");
    succeed("$FXQ info npu.fxq --json");
    ck_assert(is_power_of_two(reported("inputs", "scale")));
    ck_assert_double_eq(reported("outputs", "zero_point"), 0);
    ck_assert_int_eq(shell("$FXQ compare model.onnx npu.fxq --input calib.npz --json"), 0);
    ck_assert_str_eq(err, "fxq: warning: npu.fxq: no quantized layer could be ranked\n");
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 20);
    succeed("$FXQ run npu.fxq --input input.npz -o codes.npz");
    ck_assert_int_ne(shell("$FXQ quantize model.onnx --calib calib.npz --target integer-npu.yaml "
                           "--io-type uint8 -o npu.fxq"),
                     0);
    assert_contains(err, "whose inputs are codes");
}
END_TEST

START_TEST(the_command_writes_a_model_of_codes_to_onnx_as_qdq) {
    ck_assert_int_eq(shell("$FXQ quantize model.onnx --calib calib.npz --target integer-npu.yaml "
                           "-o npu.onnx --json"),
                     0);
    assert_contains(err, "ONNX has no integer ops");
    ck_assert_double_gt(reported("outputs", "pooled_sqnr_db"), 20);
    const fxq_graph *back = keep(fxq_import(ctx, "npu.onnx", NULL));
    assert_ok();
    const fxq_node *ends[] = {fxq_graph_input(back, 0), fxq_graph_output(back, 0)};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ck_assert_int_eq(ends[i]->results->dtype, FXQ_S8);
        ck_assert(is_power_of_two(element_real(coded_value(ends[i]).scale->results, 0)));
    }
    ck_assert_int_eq(shell("$FXQ compare model.onnx npu.onnx --input calib.npz --json"), 0);
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 20);
}
END_TEST

START_TEST(real_values_are_rounded_to_the_codes_of_an_input) {
    const fxq_graph *g = parse("%s", "%x = placeholder : s8[1, 4]\n"
                                     "%s = get_attr : f32[] = [0.25]\n"
                                     "%z = get_attr : s32[] = [3]\n"
                                     "%e = encoded(%x, %s, %z)\n"
                                     "output(%e)\n");
    const fxq_tensor arrays[] = {{FXQ_F32, 2, {1, 4}, (float[]){1, -0.6F, 100, -100}},
                                 {FXQ_S8, 2, {1, 4}, (int8_t[]){7, 1, 127, -128}},
                                 {FXQ_F32, 2, {1, 4}, (float[4]){NAN}}};
    fxq_samples *data = fxq_data_from_arrays(g, arrays, COUNT_OF(arrays), NULL);
    assert_ok();
    ck_assert(same_bytes(data->read(data->user, 0), &arrays[1]));
    ck_assert(same_bytes(data->read(data->user, 1), &arrays[1]));
    ck_assert_ptr_null(data->read(data->user, 2));
    fxq_data_free(data);
    assert_error("does not fit s8");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_model_gets_the_codes_that_its_target_describes, 0,
                        COUNT_OF(encodings));
    tcase_add_test(tests, a_struct_describes_a_target_as_a_file_does);
    tcase_add_loop_test(tests, only_the_listed_ops_fuse, 0, 3);
    tcase_add_loop_test(tests, a_rare_value_does_not_double_a_scale_unless_it_is_large, 0, 2);
    tcase_add_loop_test(tests, an_integer_bias_does_not_overflow, 0, 4);
    tcase_add_loop_test(tests, a_target_without_float_gets_a_model_without_any, 0,
                        COUNT_OF(roundings));
    tcase_add_loop_test(tests, attention_norms_and_half_floats_need_no_float, 0,
                        COUNT_OF(composite_models));
    tcase_add_test(tests, the_command_writes_a_model_of_codes_to_onnx_as_qdq);
    tcase_add_test(tests, the_verdict_is_on_the_arithmetic_of_the_device);
    tcase_add_test(tests, ops_that_a_target_lacks_or_forbids_are_named);
    tcase_add_loop_test(tests, a_setting_that_a_target_cannot_honour_is_refused_with_its_place, 0,
                        COUNT_OF(dishonoured));
    tcase_add_test(tests, settings_within_a_target_are_honoured);
    tcase_add_test(tests, smoothing_works_without_float);
    tcase_add_test(tests, a_floor_moves_layers_to_float_only_where_the_target_allows_it);
    tcase_add_test(tests, a_hazard_never_puts_a_layer_in_forbidden_float);
    tcase_add_test(tests, state_that_is_carried_as_codes_has_one_scale);
    tcase_add_loop_test(tests, a_stream_of_codes_follows_the_float_model_from_its_first_call, 0,
                        (int)COUNT_OF(cells));
    tcase_add_loop_test(tests, sixteen_bit_codes_go_to_onnx_and_come_back, 0, 2);
    tcase_add_test(tests, a_linear_layer_of_sixteen_bits_goes_to_onnx_as_a_gemm);
    tcase_add_test(tests, the_command_runs_and_compares_a_model_of_codes_on_real_values);
    tcase_add_test(tests, real_values_are_rounded_to_the_codes_of_an_input);
}
