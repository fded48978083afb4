/* When quantizing gives attention int8 products, and what the other jobs make of them. */
#include "cli/shell.h"
#include "ops/attention.h"
#include "support/models.h"

static fxq_graph *model(int tokens) {
    return with_random_weights(
        arena_format(scratch,
                     "%%x = placeholder : f32[1, 2, %d, 16]\n%%s = get_attr : f32[] = [1]\n"
                     "%%w = get_attr : f32[16, 16] = range(-0.5, 0.5)\n%%q = linear(%%x, %%w)\n"
                     "%%y = attention(%%q, %%x, %%x, %%s)\noutput(%%y)",
                     tokens));
}

static bool has_int8_attention(const fxq_graph *g) {
    assert_ok();
    EACH_NODE(n, g) {
        if (is_int8_attention(n))
            return true;
    }
    return false;
}

static const struct {
    fxq_setting setting;
    int tokens;
    bool is_int8;
} choices[] = {
    {{"target", "cpu"}, 17, true},
    {{"exclude", "gelu"}, 40, true},
    {{"target", "cpu"}, 16, false},
    {{"target", "onnxruntime"}, 40, false},
    {{"exclude", "attention"}, 40, false},
    {{"exclude-node", "y"}, 40, false},
    {{"ops", "linear"}, 40, false},
    {{"qconfig-op", "weight-only", "attention"}, 40, false},
    {{"qconfig-op", "float16", "attention"}, 40, false},
    {{"form", "native"}, 40, false},
};

START_TEST(without_samples_the_settings_decide) {
    fxq_graph *g = model(choices[_i].tokens);
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}, choices[_i].setting)));
    ck_assert(has_int8_attention(q) == choices[_i].is_int8);
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(q, random_inputs(g), &cost);
    ck_assert((cost.int8_macs == cost.macs) == choices[_i].is_int8);
}
END_TEST

static void keep_move(void *kept, const fxq_setting *setting, int64_t macs) {
    ck_assert_int_eq(macs, (int64_t)2 * 40 * 40 * 32);
    *(fxq_setting *)kept =
        (fxq_setting){arena_string(scratch, setting->name), arena_string(scratch, setting->value),
                      arena_string(scratch, setting->key)};
}

/* Beside 4-bit weights its noise is nothing, and beside 8-bit ones it is not. */
#define COARSE "minmax(qmin=-7, qmax=7)"

START_TEST(with_samples_it_must_cost_next_to_nothing) {
    bool is_coarse = _i & 1;
    fxq_graph *g = model(40);
    fxq_samples samples = random_samples(g, 12);
    fxq_setting mode = {"dynamic", _i & 2 ? "true" : "false"};
    fxq_setting weight = {"weight", is_coarse ? COARSE : "minmax"};
    fxq_quantize_options options = *OPTIONS(mode, weight);
    fxq_setting move = {0};
    fxq_verdict *verdict = NULL;
    options.user = &move;
    options.moved = keep_move;
    options.verdict = &verdict;
    ck_assert(has_int8_attention(keep(fxq_quantize(g, &samples, &options))) == is_coarse);
    ck_assert_int_eq(verdict->repair_count, !is_coarse);
    if (!is_coarse) {
        assert_contains(verdict->repairs[0], "float for attention: in int8, output 'y' had");
        fxq_setting no_search = {"search", "false"};
        ck_assert(
            has_int8_attention(keep(fxq_quantize(g, &samples, OPTIONS(mode, weight, no_search)))));
        ck_assert(!has_int8_attention(
            keep(fxq_quantize(g, &samples, OPTIONS(mode, weight, no_search, move)))));
    }
    fxq_verdict_free(verdict);
}
END_TEST

START_TEST(its_trial_is_freed_when_memory_runs_out) {
    fxq_graph *g = model(17);
    fxq_samples samples = random_samples(g, 1);
    const fxq_quantize_options *options =
        OPTIONS({"dynamic", "true"}, {"weight", _i ? COARSE : "minmax"});
    keep(fxq_quantize(g, &samples, options)); /* the context keeps some memory from its first job */
    long before = memory.allocations;
    fxq_graph_free(fxq_quantize(g, &samples, options));
    long all = memory.allocations - before;
    for (long failing = all / 2; failing <= all; failing++) {
        memory.fail_at = memory.allocations + failing;
        ck_assert_ptr_null(fxq_quantize(g, &samples, options));
        assert_refusal(FXQ_ERROR_MEMORY, "out of memory");
    }
}
END_TEST

static double prefer_float(void *user, const fxq_graph *candidate) {
    (void)user;
    return !has_int8_attention(candidate);
}

START_TEST(it_never_breaks_a_floor) {
    fxq_quantize_options options = *OPTIONS({"dynamic", "true"});
    options.metric = prefer_float;
    options.floor = _i ? 0.5 : -1;
    ck_assert(has_int8_attention(keep(fxq_quantize(model(40), NULL, &options))) == !_i);
}
END_TEST

START_TEST(its_harm_is_ranked) {
    fxq_graph *g = model(40);
    fxq_samples samples = random_samples(g, 4);
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"})));
    fxq_harm *harm = fxq_measure_harm(
        g, q, &samples,
        &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true, .threads = 1});
    assert_ok();
    ck_assert_int_eq(harm->layer_count, 2);
    double noise = 0;
    for (int i = 0; i < 2; i++)
        noise += pow(10, -harm->layers[i]->sqnr_db / 10);
    ck_assert_double_eq_tol(-10 * log10(noise), harm->outputs[0]->sqnr_db, 0.3);
    ck_assert(strcmp(harm->layers[0]->op, "attention") == 0 ||
              strcmp(harm->layers[1]->op, "attention") == 0);
    ck_assert(has_int8_attention(q));
    fxq_harm_free(harm);
}
END_TEST

START_TEST(files_keep_it_except_onnx) {
    static const char *const files[] = {"q.fxq", "q.fxir", "q.xml", "q.onnx"};
    bool is_kept = _i < 3;
    fxq_save(model(40), "float.fxq");
    succeed(arena_format(scratch, "$FXQ quantize float.fxq --dynamic --json -o %s", files[_i]));
    ck_assert((reported("int8_macs", NULL) == reported("macs", NULL)) == is_kept);
    succeed(arena_format(scratch, "$FXQ bench %s --repeats 1 --profile", files[_i]));
    assert_contains(out, is_kept ? "attention-int8" : "attention-float");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, without_samples_the_settings_decide, 0, COUNT_OF(choices));
    tcase_add_loop_test(tests, with_samples_it_must_cost_next_to_nothing, 0, 4);
    tcase_add_loop_test(tests, its_trial_is_freed_when_memory_runs_out, 0, 2);
    tcase_add_loop_test(tests, it_never_breaks_a_floor, 0, 2);
    tcase_add_test(tests, its_harm_is_ranked);
    tcase_add_loop_test(tests, files_keep_it_except_onnx, 0, 4);
}
