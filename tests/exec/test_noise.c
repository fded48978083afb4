/* Random operators: their distributions, and when their numbers repeat. */
#include "cli/shell.h"
#include "onnx/sketch.h"
#include "support/models.h"

#include <fxq/io.h>

enum { DRAWS = 20000 };

static const char two_draws[] = "() -> (a, b) {"
                                "  a = RandomNormal<shape=[8]>() b = RandomNormal<shape=[8]>() }";

static fxq_tensor copy_of(const fxq_tensor *t) {
    ck_assert_msg(t, "%s", fxq_error_message(ctx));
    fxq_tensor copy = *t;
    copy.data = arena_copy(scratch, t->data, tensor_bytes(t));
    return copy;
}

static bool has_equal_elements(const fxq_tensor *t) {
    for (int64_t i = 0; i < tensor_count(t); i++)
        for (int64_t k = 0; k < i; k++)
            if (element_real(t, i) == element_real(t, k))
                return true;
    return false;
}

static fxq_graph *exported(const fxq_graph *g) {
    fxq_export_onnx(g, "out.onnx");
    return keep(fxq_import(ctx, "out.onnx", NULL));
}

/* From the formulas of docs/ops.md, in Python's integers and doubles. */
START_TEST(the_numbers_are_those_of_the_manual) {
    fxq_graph *g = parse("%%key = run_key()\n"
                         "%%u = random(%%key, shape=[2], stream=5)\n"
                         "%%d = random(%%key, shape=[2], stream=5, dtype=f64)\n"
                         "%%n = random(%%key, shape=[3], stream=5, normal=true)\n"
                         "output(%%u, %%d, %%n)");
    static const double uniform[] = {0.2253635914084684, 0.8410010869141525};
    static const double normal[] = {1.69685199, -0.31744882, -0.38965270};
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_session_seed(s, 7, 3);
    const fxq_tensor *y = fxq_run(s, NULL, 0);
    for (int i = 0; i < 2; i++) {
        ck_assert(element_real(&y[0], i) == floor(uniform[i] * 0x1p24) * 0x1p-24);
        ck_assert(element_real(&y[1], i) == uniform[i]);
    }
    for (int i = 0; i < 3; i++)
        ck_assert_double_eq_tol(element_real(&y[2], i), normal[i], 2e-6);
}
END_TEST

static const struct {
    const char *nodes; /* that make y, from `ones` with DRAWS elements */
    fxq_dtype dtype;
    double mean, variance, least, most;
} distributions[] = {
    {"y = RandomNormalLike(ones)", FXQ_F32, 0, 1, -7, 7},
    {"y = RandomNormal<shape=[100 200], mean=3, scale=2, dtype=11>()", FXQ_F64, 3, 4, -11, 17},
    {"y = RandomUniformLike(ones)", FXQ_F32, 0.5, 1 / 12.0, 0, 1},
    {"y = RandomUniform<shape=[20000], low=-2, high=4>()", FXQ_F32, 1, 3, -2, 4},
    {"p = Mul(ones, quarter) y = Bernoulli<dtype=6>(p)", FXQ_S32, 0.25, 0.1875, 0, 1},
    {"weight on bool[]{1} y = Dropout(ones, quarter, on)", FXQ_F32, 1, 1 / 3.0, 0, 1.34},
    {"weight w f32[1 6]{0 1 0 2 1 0} logits = Log(w) y = Multinomial<sample_size=20000>(logits)",
     FXQ_S32, 2.75, 1.1875, 1, 4},
};

START_TEST(each_operator_has_its_distribution) {
    fxq_graph *g =
        import_sketch(arena_format(scratch,
                                   "() -> (y) { weight one f32[]{1} weight quarter f32[]{0.25}"
                                   "  weight size s64[1]{%d} ones = Expand(one, size) %s }",
                                   DRAWS, distributions[_i].nodes));
    const fxq_tensor *y = run_on(g, NULL, NULL, NULL, 2);
    ck_assert(y->dtype == distributions[_i].dtype && tensor_count(y) == DRAWS);
    const double variance = distributions[_i].variance;
    double sum = 0;
    double squares = 0;
    double neighbours = 0;
    double previous = 0;
    bool is_in_range = true;
    for (int64_t i = 0; i < DRAWS; i++) {
        const double x = element_real(y, i);
        const double deviation = x - distributions[_i].mean;
        is_in_range = is_in_range && x >= distributions[_i].least && x <= distributions[_i].most;
        sum += deviation;
        squares += deviation * deviation;
        neighbours += deviation * previous;
        previous = deviation;
    }
    ck_assert(is_in_range);
    ck_assert_double_eq_tol(sum / DRAWS, 0, 4 * sqrt(variance / DRAWS));
    ck_assert_double_eq_tol(squares / DRAWS, variance, 0.04 * variance);
    ck_assert_double_eq_tol(neighbours / DRAWS, 0, 0.03 * variance);
    ck_assert(same_bytes(y, run_on(g, NULL, "reference", NULL, 1)));
    ck_assert(same_bytes(y, interpret(exported(g), NULL)));
}
END_TEST

START_TEST(multinomial_takes_any_number_of_classes) {
    fxq_graph *g = import_sketch("(w:f32[rows, classes]) -> (y) {"
                                 "  logits = Log(w) y = Multinomial<sample_size=3>(logits) }");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    for (int64_t classes = 1; classes < 10; classes++) {
        fxq_tensor weights = random_tensor((fxq_tensor){FXQ_F32, 2, {classes, classes}});
        for (int64_t i = 0; i < classes * classes; i++)
            element_set_real(&weights, i, i % (classes + 1) == 0);
        const fxq_tensor *y = fxq_run(s, &weights, 1);
        assert_ok();
        for (int64_t i = 0; i < 3 * classes; i++)
            ck_assert_int_eq(element_integer(y, i), i / 3);
    }
}
END_TEST

START_TEST(runs_differ_and_a_seed_repeats_them) {
    fxq_graph *g = import_sketch(two_draws);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_session *other = open_session(g, NULL, NULL, 3);
    fxq_tensor runs[3];
    for (int i = 0; i < 3; i++) {
        const fxq_tensor *y = fxq_run(s, NULL, 0);
        runs[i] = copy_of(y);
        ck_assert(!same_bytes(&y[0], &y[1]));
        ck_assert(same_bytes(y, fxq_run(other, NULL, 0)));
        ck_assert(i == 0 ? same_bytes(y, interpret(g, NULL)) : !same_bytes(y, &runs[i - 1]));
    }
    fxq_session_seed(s, 0, 1);
    ck_assert(same_bytes(&runs[1], fxq_run(s, NULL, 0)));
    ck_assert(same_bytes(&runs[2], fxq_run(s, NULL, 0)));
    fxq_session_seed(s, 1, 0);
    const fxq_tensor *y = fxq_run(s, NULL, 0);
    ck_assert(!same_bytes(y, &runs[0]) && !same_bytes(y, &runs[1]));
}
END_TEST

START_TEST(only_nodes_with_one_seed_draw_alike) {
    fxq_graph *g = import_sketch("function Noise () -> (n) { n = RandomUniform<shape=[4]>() }"
                                 "() -> (a, b, c, d, e) {"
                                 "  a = RandomUniform<shape=[4], seed=3>()"
                                 "  b = RandomUniform<shape=[4], seed=3>()"
                                 "  c = RandomUniform<shape=[4], seed=4>()"
                                 "  d = Noise() e = Noise() }");
    const fxq_tensor *y = run_on(g, NULL, NULL, NULL, 1);
    ck_assert(same_bytes(&y[0], &y[1]) && !same_bytes(&y[0], &y[2]) && !same_bytes(&y[3], &y[4]));
}
END_TEST

/* Such seeds are no stream themselves, and a float cannot hold the last. */
START_TEST(any_seed_has_a_stream_that_export_keeps) {
    fxq_graph *g = import_sketch("(x:f32[64]) -> (a, b, c, d, e) { weight on bool[]{1}"
                                 "  a = RandomUniformLike<seed=0.25>(x)"
                                 "  b = RandomUniformLike<seed=0.5>(x)"
                                 "  c = RandomUniformLike<seed=10000000000.0>(x)"
                                 "  d = RandomUniformLike<seed=20000000000.0>(x)"
                                 "  e = Dropout<seed=123456789>(x, _, on) }");
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *y = interpret(g, x);
    ck_assert(!same_bytes(&y[0], &y[1]) && !same_bytes(&y[2], &y[3]));
    const fxq_tensor *again = interpret(exported(g), x);
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        ck_assert(same_bytes(&y[i], &again[i]));
}
END_TEST

START_TEST(a_uniform_half_never_rounds_to_one) {
    fxq_graph *g = import_sketch("() -> (a, b) { a = RandomUniform<shape=[30000], dtype=10>()"
                                 "  b = RandomUniform<shape=[30000], dtype=16>() }");
    const fxq_tensor *y = interpret(g, NULL);
    double most[2] = {0};
    for (int k = 0; k < 2; k++)
        for (int64_t i = 0; i < tensor_count(&y[k]); i++)
            most[k] = fmax(most[k], element_real(&y[k], i));
    ck_assert(most[0] == 1 - 0x1p-11 && most[1] == 1 - 0x1p-8);
}
END_TEST

static const char *const loops[] = {
    "y = Loop<body=(i, go) -> (go, r) { r = RandomUniform<shape=[2]>() }>(three, _)",
    "y = Loop<body=(i, go) -> (go, rs) {"
    "  rs = Loop<body=(k, on) -> (on, r) { r = RandomNormal<shape=[2], seed=1>() }>(three, _)"
    "}>(three, _)",
    /* A carried sequence makes the importer unroll it. */
    "empty = SequenceEmpty()"
    "all = Loop<body=(i, go, s) -> (go, t) {"
    "  r = RandomUniform<shape=[2], seed=1>() t = SequenceInsert(s, r) }>(three, _, empty)"
    "y = ConcatFromSequence<axis=0>(all)",
};

START_TEST(each_trip_draws_anew) {
    fxq_graph *g =
        import_sketch(arena_format(scratch, "() -> (y) { weight three s64[]{3} %s }", loops[_i]));
    const fxq_tensor *y = run_on(g, NULL, NULL, NULL, 1);
    ck_assert(tensor_count(y) >= 6 && !has_equal_elements(y));
    ck_assert(same_bytes(y, interpret(exported(g), NULL)));
}
END_TEST

START_TEST(noise_from_before_a_loop_is_exported_there) {
    fxq_graph *g = import_sketch("() -> (y) { weight three s64[]{3} r = RandomUniform<shape=[1]>()"
                                 "  y = Loop<body=(i, go) -> (go, s) { s = Neg(r) }>(three, _) }");
    const fxq_tensor *y = interpret(exported(g), NULL);
    ck_assert(has_equal_elements(y) && same_bytes(y, interpret(g, NULL)));
}
END_TEST

/* Noise makes up most of what the layer reads. */
static fxq_graph *generator(void) {
    return with_random_weights("%x = placeholder : f32[n, 32]\n"
                               "%w = get_attr : f32[32, 32] = range(-1, 1)\n"
                               "%key = run_key()\n"
                               "%noise = random(%key, shape=[n, 32], normal=true)\n"
                               "%z = add(%x, %noise)\n"
                               "%y = linear(%z, %w)\n"
                               "output(%y)");
}

START_TEST(the_quantized_model_is_judged_on_the_same_noise) {
    fxq_graph *g = generator();
    const fxq_samples samples = random_samples(g, 24);
    fxq_verdict *v = NULL;
    fxq_graph *q = keep(fxq_quantize(
        g, &samples, &(fxq_quantize_options){sizeof(fxq_quantize_options), .verdict = &v}));
    assert_ok();
    ck_assert(v->grade == FXQ_GRADE_GOOD && v->repair_count == 0);
    fxq_verdict_free(v);
    v = fxq_judge(g, exported(q), &samples, NULL);
    ck_assert(v && v->outputs[0]->worst_db > 30);
    fxq_verdict_free(v);
    ck_assert_double_gt(agreement_db(g, q, &samples), 30);
}
END_TEST

static const fxq_tensor *read_backwards(void *user, int64_t index) {
    const fxq_samples *samples = user;
    return samples->read(samples->user, samples->count - 1 - index);
}

START_TEST(order_and_batching_change_no_range) {
    fxq_graph *g = generator();
    fxq_samples samples = random_samples(g, 12);
    const fxq_samples backwards = {sizeof backwards, true, samples.count, &samples, read_backwards};
    const fxq_graph *one =
        keep(fxq_quantize(g, &samples, OPTIONS({"repair", "false"}, {"calib-batch", "1"})));
    const fxq_graph *other =
        keep(fxq_quantize(g, &backwards, OPTIONS({"repair", "false"}, {"calib-batch", "4"})));
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(interpret(one, x), interpret(other, x)));
}
END_TEST

START_TEST(the_command_takes_a_seed) {
    save_model(sketch_model("(x:f32[2]) -> (y) { y = RandomNormalLike(x) }"), "noise.onnx");
    fxq_save_arrays(ctx, "x.npz", (const char *[]){"x"},
                    (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F32, 1, {2}})}, 1);
    succeed("run() { $FXQ run noise.onnx --input x.npz \"$@\"; }; run -o a.npy && "
            "run -o b.npy --seed 0 && run -o c.npy --seed 4000000000 && "
            "cmp a.npy b.npy && ! cmp -s a.npy c.npy");
    ck_assert_int_eq(shell("$FXQ emit noise.onnx -o out/m.c"), 1);
    assert_contains(err, "seeds random numbers");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_numbers_are_those_of_the_manual);
    tcase_add_loop_test(tests, each_operator_has_its_distribution, 0, COUNT_OF(distributions));
    tcase_add_test(tests, multinomial_takes_any_number_of_classes);
    tcase_add_test(tests, runs_differ_and_a_seed_repeats_them);
    tcase_add_test(tests, only_nodes_with_one_seed_draw_alike);
    tcase_add_test(tests, any_seed_has_a_stream_that_export_keeps);
    tcase_add_test(tests, a_uniform_half_never_rounds_to_one);
    tcase_add_loop_test(tests, each_trip_draws_anew, 0, COUNT_OF(loops));
    tcase_add_test(tests, noise_from_before_a_loop_is_exported_there);
    tcase_add_test(tests, the_quantized_model_is_judged_on_the_same_noise);
    tcase_add_test(tests, order_and_batching_change_no_range);
    tcase_add_test(tests, the_command_takes_a_seed);
}
