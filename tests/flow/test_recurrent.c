/* Int8 recurrent layers: when they are chosen, their arithmetic, and what other jobs make of them.
 */
#include "cli/shell.h"
#include "ops/recurrent.h"
#include "support/models.h"

#include <fxq/harm.h>
#include <fxq/io.h>
#include <fxq/measure.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

enum { STEPS = 5, INPUTS = 19, SIZE = 131 };

static const struct kind {
    const char *op, *rest;
    int gates;
} kinds[] = {
    {"lstm", "", 4}, {"lstm", ", %h, g=softsign, reverse=true", 4},
    {"gru", "", 3},  {"gru", ", linear_before_reset=true, clip=2", 3},
    {"rnn", "", 1},  {"rnn", ", f=relu, reverse=true", 1},
};

static fxq_graph *layer(const struct kind *k, int batch, int inputs, int size) {
    const int rows = k->gates * size;
    return with_random_weights(
        TEXT("%%x = placeholder : f32[%d, %d, %d]\n%%h = placeholder : f32[%d, %d]\n"
             "%%w = get_attr : f32[%d, %d] = range(-0.3, 0.3)\n"
             "%%r = get_attr : f32[%d, %d] = range(-0.1, 0.1)\n"
             "%%b = get_attr : f32[%d] = range(-0.5, 0.5)\n"
             "%%lengths = get_attr : s64[%d] = range(2, 5)\n"
             "%%cell = %s(%%x, %%w, %%r, %%b, %%b, %s, %%h%s)\n"
             "%%y = getitem(%%cell, index=0)\noutput(%%y)",
             STEPS, batch, inputs, batch, size, rows, inputs, rows, size, rows, batch, k->op,
             batch == 2 ? "%lengths" : "none", k->rest));
}

static fxq_graph *usual_layer(void) {
    return layer(kinds, 1, INPUTS, 64);
}

static fxq_cost cost_of(const fxq_graph *g) {
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(g, random_inputs(g), &cost);
    assert_ok();
    return cost;
}

static fxq_graph *lowered(const fxq_graph *g) {
    fxq_graph *copy = keep(fxq_graph_clone(g));
    fxq_run_passes(copy, "simplify, lower", NULL);
    assert_ok();
    return copy;
}

START_TEST(every_place_gives_the_same_bits_near_to_float) {
    static const int batches[] = {1, 2, 17};
    static const char *const weights[] = {"minmax", "minmax(paired=false)",
                                          "minmax(u8, affine, per_tensor)"};
    seed((uint64_t)_i);
    const struct kind *k = &kinds[_i / 3];
    fxq_graph *g = layer(k, batches[_i % 3], INPUTS, _i == 0 ? 200 : SIZE);
    fxq_graph *q = keep(fxq_quantize(
        g, NULL, OPTIONS({"dynamic", "true"}, {"weight", weights[(_i + _i / 3) % 3]})));
    fxq_graph *codes = lowered(q);
    ck_assert(count_ops(codes, TEXT("q%s", k->op)) == 1 && count_ops(codes, "qlinear") == 1);
    ck_assert(cost_of(q).int8_macs == cost_of(g).macs);
    ck_assert(cost_of(codes).int8_macs == cost_of(g).macs);
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *y = interpret(codes, in);
    const double db = sqnr_db(interpret(g, in), y);
    ck_assert(db > 33 && db < 60);
    /* The stored form rounds the same values, and differs only in how floats are added. */
    ck_assert_double_gt(sqnr_db(interpret(q, in), y), db + 8);
    for (int i = 0; fxq_isa_name(i); i++)
        for (int threads = 1; fxq_isa_available(fxq_isa_name(i)) && threads <= 3; threads += 2)
            ck_assert_msg(same_bytes(y, run_on(q, in, "cpu", fxq_isa_name(i), threads)),
                          "%s on %d threads", fxq_isa_name(i), threads);
}
END_TEST

/* The state 0, 0.5, 255 has the scale 1, so its middle is rounded to 0. */
START_TEST(a_step_multiplies_the_rounded_state) {
    const char *const calls[] = {
        "%r = get_attr : f32[3, 3] = [2, 2, 2, 0, 1, 0, 0, 0, 0.5]\n"
        "%all = rnn(%x, none, %r, none, none, none, %h, f=relu, int8=true)",
        "%r = get_attr : s8[3, 3] = [2, 2, 2, 0, 1, 0, 0, 0, 1]\n%z = get_attr : s32[3] = [1, 0, "
        "0]\n"
        "%s = get_attr : f32[3] = [2, 1, 0.5]\n%all = qrnn(%x, %r, %s, %z, none, none, %h, "
        "f=relu)"};
    fxq_graph *g =
        parse("%s%s%s", "%x = placeholder : f32[1, 1, 3]\n%h = placeholder : f32[1, 3]\n",
              calls[_i], "\n%y = getitem(%all, index=0)\noutput(%y)");
    float state[] = {0, 0.5F, 255};
    const fxq_tensor in[] = {{FXQ_F32, 3, {1, 1, 3}, (float[]){1, 2, 3}},
                             {FXQ_F32, 2, {1, 3}, state}};
    const fxq_tensor wanted = {FXQ_F32, 3, {1, 1, 3}, (float[]){511, 2, 130.5F}};
    ck_assert(same_bytes(&wanted, interpret(g, in)));
    ck_assert(same_bytes(&wanted, run_on(g, in, "cpu", NULL, 1)));
    state[1] = NAN;
    ck_assert_ptr_null(fxq_run(open_session(g, NULL, NULL, 1), in, 2));
    assert_error("NaN");
}
END_TEST

START_TEST(the_settings_decide) {
    static const struct {
        fxq_setting setting;
        int dequantized;
        bool is_int8;
    } choices[] = {
        {{"target", "cpu"}, 3, true},
        {{"weight-bits", "4"}, 3, true},
        {{"weight-only", "true"}, 2},
        {{"float16", "true"}},
    };
    fxq_graph *g = usual_layer();
    fxq_samples samples = random_samples(g, 9);
    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS(choices[_i].setting)));
    ck_assert_int_eq(count_ops(q, "dequantize"), choices[_i].dequantized);
    ck_assert_int_eq(cost_of(q).int8_macs, choices[_i].is_int8 ? cost_of(g).macs : 0);
    ck_assert_int_lt(cost_of(q).constant_bytes, cost_of(g).constant_bytes * 6 / 10);
    ck_assert_double_gt(agreement_db(g, q, &samples), 35);
}
END_TEST

START_TEST(narrow_or_excluded_layers_stay_in_float) {
    fxq_quantize(layer(kinds, 1, INPUTS, 20), NULL, OPTIONS({"dynamic", "true"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "no large recurrent one");
    fxq_quantize(usual_layer(), NULL, OPTIONS({"dynamic", "true"}, {"exclude", "recurrent"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "every layer is kept in float");
}
END_TEST

START_TEST(raw_features_are_multiplied_in_float) {
    const int inputs = _i ? INPUTS : 4;
    fxq_graph *g = layer(kinds, 1, inputs, 64);
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *weight = node_named(g, "w")->results;
    for (int64_t i = 0; i < tensor_count(weight); i += inputs)
        ((float *)weight->data)[i] /= 1000;
    for (int64_t i = 0; i < tensor_count(in); i += inputs)
        ((float *)in->data)[i] *= 1000;
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"})));
    ck_assert_double_gt(sqnr_db(interpret(g, in), run_on(q, in, "cpu", NULL, 1)), 35);
    ck_assert_int_eq(cost_of(q).int8_macs, (int64_t)STEPS * 4 * 64 * 64);
    ck_assert_int_eq(cost_of(lowered(q)).int8_macs, cost_of(q).int8_macs);
}
END_TEST

/* With such a recurrence the least error grows at each step, while a wide layer beside it is calm.
 */
static fxq_graph *chaotic(void) {
    return with_random_weights(
        "%x = placeholder : f32[24, 1, 16]\n%w = get_attr : f32[128, 16] = range(-0.1, 0.1)\n"
        "%r = get_attr : f32[128, 128] = range(-0.5, 0.5)\n%wild = rnn(%x, %w, %r)\n"
        "%w2 = get_attr : f32[384, 16] = range(-1, 1)\n"
        "%r2 = get_attr : f32[384, 128] = range(-0.05, 0.05)\n%calm = gru(%x, %w2, %r2)\n"
        "%a = getitem(%wild, index=0)\n%b = getitem(%calm, index=0)\n%y = add(%a, %b)\noutput(%y)");
}

START_TEST(a_layer_that_magnifies_errors_is_ranked_and_repaired) {
    fxq_graph *g = chaotic();
    fxq_samples samples = random_samples(g, 9);
    fxq_graph *rough = keep(fxq_quantize(g, &samples, OPTIONS({"repair", "false"})));
    ck_assert_double_lt(agreement_db(g, rough, &samples), 20);
    fxq_harm *harm = fxq_measure_harm(
        g, rough, &samples,
        &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true, .threads = 1});
    assert_ok();
    ck_assert(harm->layer_count == 2 && strcmp(harm->layers[0]->op, "rnn") == 0);
    ck_assert_double_eq_tol(harm->layers[0]->sqnr_db, harm->outputs[0]->sqnr_db, 0.5);
    ck_assert(harm->layers[1]->sqnr_db > 35 && harm->layers[1]->sqnr_db < 60);
    fxq_harm_free(harm);
    fxq_graph *mended = keep(fxq_quantize(g, &samples, OPTIONS({"repair", "true"})));
    ck_assert_double_gt(agreement_db(g, mended, &samples), 35);
    ck_assert(count_ops(lowered(mended), "rnn") == 1 && count_ops(lowered(mended), "qgru") == 1);
}
END_TEST

START_TEST(files_keep_it) {
    static const char *const files[] = {"q.fxq", "q.fxir", "q.xml"};
    fxq_save(usual_layer(), "float.fxq");
    succeed(TEXT("$FXQ quantize float.fxq --dynamic --json -o %s", files[_i]));
    ck_assert(reported("int8_macs", NULL) == reported("macs", NULL));
    succeed(TEXT("$FXQ bench %s --repeats 1 --profile", files[_i]));
    assert_contains(out, "recurrent-int8");
    ck_assert_ptr_null(strstr(out, "no int8 form"));
}
END_TEST

/* ONNX cannot round the state, so the file has the int8 weights and float arithmetic. */
START_TEST(an_export_keeps_its_meaning) {
    fxq_graph *g = layer(&kinds[(size_t)2 * _i], 1, INPUTS, SIZE);
    fxq_samples samples = random_samples(g, 2);
    fxq_export_onnx(keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}))), "q.onnx");
    ck_assert_double_gt(agreement_db(g, keep(fxq_import(ctx, "q.onnx", NULL)), &samples), 35);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_place_gives_the_same_bits_near_to_float, 0,
                        3 * COUNT_OF(kinds));
    tcase_add_loop_test(tests, a_step_multiplies_the_rounded_state, 0, 2);
    tcase_add_loop_test(tests, the_settings_decide, 0, 4);
    tcase_add_test(tests, narrow_or_excluded_layers_stay_in_float);
    tcase_add_loop_test(tests, raw_features_are_multiplied_in_float, 0, 2);
    tcase_add_test(tests, a_layer_that_magnifies_errors_is_ranked_and_repaired);
    tcase_add_loop_test(tests, files_keep_it, 0, 3);
    tcase_add_loop_test(tests, an_export_keeps_its_meaning, 0, 3);
}
