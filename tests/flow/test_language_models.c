/* Quantizing and judging language models: tied embeddings, loud channels, KL and caches. */
#include "support/models.h"

#include "ops/blocks.h"

#include <fxq/harm.h>
#include <fxq/measure.h>

enum { VOCABULARY = 203, WIDTH = 64, TOKENS = 40, PADDED_FROM = 30 };

/* As exporters write it: the head is a transposed copy of the table, and the mask's length has a
 * name of its own. A position's logits depend only on its own token. */
static fxq_graph *decoder(void) {
    fxq_graph *g = with_random_weights(
        "%ids = placeholder : s64[n, t]\n%mask = placeholder : s64[n, all]\n"
        "%past = placeholder : f32[n, 1, p, 64]\n"
        "%table = get_attr : f32[203, 64] = range(-0.4, 0.4)\n"
        "%head = get_attr : f32[64, 203] = range(0, 0)\n"
        "%w = get_attr : f32[64, 64] = range(-0.2, 0.2)\n"
        "%k = get_attr : f32[64, 64] = range(-1, 1)\n"
        "%gain = get_attr : f32[64] = range(0.5, 0.7)\n%shift = get_attr : f32[64] = range(0, 0)\n"
        "%e = gather(%table, %ids)\n%l = linear(%e, %w)\n%h = tanh(%l)\n"
        "%key = linear(%e, %k)\n%wild = mul(%key, %key)\n%noise = tan(%wild)\n"
        "%new = reshape(%noise, shape=[n, 1, t, 64])\n%present = concat(%past, %new, axis=2)\n"
        "%normed = layer_norm(%h, %gain, %shift)\n%out = matmul(%normed, %head)\n"
        "output(\"out\" = %out, \"kept\" = %present)");
    const float *table = node_named(g, "table")->results->data;
    for (int64_t i = 0; i < (int64_t)VOCABULARY * WIDTH; i++)
        ((float *)node_named(g, "head")->results->data)[i % WIDTH * VOCABULARY + i / WIDTH] =
            table[i];
    return g;
}

static const fxq_tensor *read_text(void *user, int64_t index) {
    return (const fxq_tensor *)user + 3 * index;
}

static fxq_samples texts(int count, int64_t padded_from) {
    fxq_tensor *all = ARENA_NEW(scratch, fxq_tensor, 3 * count);
    for (fxq_tensor *t = all; t < all + (ptrdiff_t)3 * count; t += 3) {
        t[0] = random_tensor((fxq_tensor){FXQ_S64, 2, {1, TOKENS}});
        t[1] = random_tensor(t[0]);
        t[2] = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, 0, WIDTH}});
        for (int64_t i = 0; i < TOKENS; i++) {
            element_set_integer(&t[0], i, random_int(0, VOCABULARY - 1));
            element_set_integer(&t[1], i, i < padded_from);
        }
    }
    return (fxq_samples){sizeof(fxq_samples), .count = count, all, read_text};
}

typedef struct figures {
    double kl, agreement;
} figures;

static double log_sum(const float *logits, int64_t *top) {
    double sum = 0;
    for (int64_t i = 0; i < VOCABULARY; i++)
        *top = logits[i] > logits[*top] ? i : *top;
    for (int64_t i = 0; i < VOCABULARY; i++)
        sum += exp((double)logits[i] - logits[*top]);
    return log(sum) + logits[*top];
}

static figures measured(const fxq_graph *g, const fxq_graph *q, const fxq_samples *s,
                        int64_t positions) {
    figures f = {0};
    double share = 1 / (double)(s->count * positions);
    for (int64_t i = 0; i < s->count; i++) {
        const float *a = run_on(g, s->read(s->user, i), NULL, NULL, 1)->data;
        const float *b = run_on(q, s->read(s->user, i), NULL, NULL, 1)->data;
        for (int64_t t = 0; t < positions; t++, a += VOCABULARY, b += VOCABULARY) {
            int64_t tops[2] = {0};
            double sums[] = {log_sum(a, &tops[0]), log_sum(b, &tops[1])};
            for (int64_t v = 0; v < VOCABULARY; v++)
                f.kl += share * exp(a[v] - sums[0]) * (a[v] - sums[0] - b[v] + sums[1]);
            f.agreement += share * (tops[0] == tops[1]);
        }
    }
    return f;
}

static int count_tables(const fxq_graph *q) {
    int count = 0;
    EACH_NODE(n, q) {
        count += constant_of(n) && tensor_count(n->results) >= (int64_t)VOCABULARY * WIDTH / 2;
    }
    return count;
}

START_TEST(a_tied_table_is_stored_once) {
    static const fxq_setting modes[] = {
        {"weight-bits", "4"}, {"weight-bits", "8"}, {"dynamic", "true"}, {"weight-only", "true"}};
    fxq_graph *g = decoder();
    fxq_samples samples = texts(8, TOKENS);
    fxq_graph *q = keep(fxq_quantize(g, _i % 2 ? &samples : NULL, OPTIONS(modes[_i / 2])));
    assert_ok();
    ck_assert_int_eq(count_tables(q), 1);
    ck_assert_double_lt(measured(g, q, &samples, TOKENS).kl, _i < 2 ? 0.01 : 3e-4);
    /* One element is enough to untie them. */
    ((float *)node_named(g, "head")->results->data)[5] += 1;
    fxq_graph *untied = keep(fxq_quantize(g, NULL, OPTIONS(modes[_i / 2])));
    ck_assert_int_eq(count_tables(untied), 2);
}
END_TEST

START_TEST(a_weight_that_two_layers_transpose_is_stored_once) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 256]\n%w = get_attr : f32[256, 256] = range(-0.1, 0.1)\n"
        "%t = transpose(%w, perm=[1, 0])\n%u = transpose(%w, perm=[1, 0])\n"
        "%h = matmul(%x, %t)\n%y = matmul(%h, %u)\noutput(%y)");
    fxq_samples samples = random_samples(g, 8);
    const fxq_graph *q =
        keep(fxq_quantize(g, &samples, OPTIONS({"dynamic", _i ? "true" : "false"})));
    assert_ok();
    int matrices = 0;
    EACH_NODE(n, q) {
        matrices += constant_of(n) && n->results->rank == 2;
    }
    ck_assert_int_eq(matrices, 1);
    const fxq_tensor *x = random_inputs(g);
    ck_assert_double_gt(sqnr_db(interpret(g, x), run_on(q, x, NULL, NULL, 1)), 25);
}
END_TEST

START_TEST(a_tied_table_keeps_eight_bits_unless_asked) {
    fxq_graph *q = keep(fxq_quantize(decoder(), NULL,
                                     _i ? OPTIONS({"weight-bits", "4"}, {"embedding-bits", "4"})
                                        : OPTIONS({"weight-bits", "4"})));
    ck_assert_int_eq(count_ops(q, "dequantize_blocks"), 3);
    EACH_NODE(n, q) {
        const block_layout *l = n->attrs;
        if (is_call(n, &op_dequantize_blocks))
            ck_assert_int_eq(l->bits, l->rows == VOCABULARY && !_i ? 8 : 4);
    }
}
END_TEST

START_TEST(the_verdict_gives_kl_at_unmasked_positions_and_spares_the_cache) {
    int64_t positions = _i ? PADDED_FROM : TOKENS;
    fxq_graph *g = decoder();
    fxq_samples samples = texts(7, positions);
    fxq_verdict *verdicts[2] = {0};
    fxq_quantize_options *options = OPTIONS({"weight-bits", "4"});
    options->verdict = verdicts;
    fxq_graph *q = keep(fxq_quantize(g, &samples, options));
    verdicts[1] = fxq_judge(g, q, &samples, NULL);
    assert_ok();
    figures real = measured(g, q, &samples, positions);
    for (int i = 0; i < 2; i++) {
        const fxq_output_verdict *const *outputs = verdicts[i]->outputs;
        ck_assert(verdicts[i]->grade == FXQ_GRADE_GOOD && !verdicts[i]->no_basis &&
                  !verdicts[i]->repair_count);
        ck_assert_double_eq_tol(outputs[0]->kl_nats, real.kl, 1e-3 * real.kl);
        ck_assert_double_eq_tol(outputs[0]->agreement, real.agreement, 1e-9);
        assert_contains(outputs[0]->summary, "top tokens agree");
        ck_assert(!outputs[0]->is_cache && outputs[1]->is_cache && isnan(outputs[1]->kl_nats));
        ck_assert_double_lt(outputs[1]->typical_db, 6);
        fxq_verdict_free(verdicts[i]);
    }
}
END_TEST

START_TEST(a_layer_is_not_blamed_for_the_cache) {
    fxq_graph *g = decoder();
    fxq_samples samples = texts(2, TOKENS);
    const fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"weight-bits", "4"})));
    fxq_harm *harm = fxq_measure_harm(g, q, &samples, NULL);
    assert_ok();
    const fxq_layer_harm *least = harm->layers[harm->layer_count - 1];
    ck_assert_str_eq(harm->layers[0]->name, "l");
    ck_assert_str_eq(least->name, "key");
    ck_assert_double_eq(least->share, 0);
    fxq_harm_free(harm);
}
END_TEST

START_TEST(the_grade_follows_kl) {
    static const struct {
        float gain;
        fxq_grade grade;
    } cases[] = {{1, FXQ_GRADE_GOOD}, {1.45F, FXQ_GRADE_POOR}, {8, FXQ_GRADE_USELESS}};
    fxq_samples samples = texts(2, TOKENS);
    seed(1);
    fxq_graph *g = decoder();
    seed(1);
    fxq_graph *other = decoder();
    for (int64_t c = 0; c < WIDTH; c++)
        ((float *)node_named(other, "gain")->results->data)[c] *= cases[_i].gain;
    fxq_verdict *v = fxq_judge(g, other, &samples, NULL);
    ck_assert_int_eq(v->grade, cases[_i].grade);
    ck_assert_double_eq_tol(v->outputs[0]->kl_nats, measured(g, other, &samples, TOKENS).kl, 1e-4);
    fxq_verdict_free(v);
}
END_TEST

START_TEST(a_text_classifier_is_no_language_model) {
    fxq_graph *g = with_random_weights(
        "%ids = placeholder : s64[n, t]\n%table = get_attr : f32[203, 64] = range(-1, 1)\n"
        "%w = get_attr : f32[40, 64] = range(-1, 1)\n%e = gather(%table, %ids)\n"
        "%y = linear(%e, %w)\noutput(\"logits\" = %y)");
    fxq_samples samples = random_samples(g, 2);
    fxq_verdict *v = fxq_judge(g, g, &samples, NULL);
    ck_assert(isnan(v->outputs[0]->kl_nats) && v->outputs[0]->reading == FXQ_READ_AS_SCORES);
    fxq_verdict_free(v);
}
END_TEST

/* As in GPT-2, the last norm has a channel that is always huge. */
START_TEST(a_loud_channel_does_not_drown_a_tied_head) {
    fxq_setting mode =
        _i / 2 ? (fxq_setting){"dynamic", "true"} : (fxq_setting){"weight-bits", "8"};
    fxq_graph *g = decoder();
    ((float *)node_named(g, "gain")->results->data)[9] = 30;
    ((float *)node_named(g, "shift")->results->data)[9] = 150;
    for (int64_t v = 0; v < VOCABULARY; v++)
        ((float *)node_named(g, "head")->results->data)[(int64_t)9 * VOCABULARY + v] =
            ((float *)node_named(g, "table")->results->data)[v * WIDTH + 9] *= 0.01F;
    fxq_samples samples = texts(8, TOKENS);
    const fxq_samples *given = _i % 2 ? &samples : NULL;
    fxq_graph *q = keep(fxq_quantize(g, given, OPTIONS(mode, {"search", "false"})));
    fxq_graph *plain = keep(fxq_quantize(g, given, OPTIONS(mode, {"repair", "false"})));
    ck_assert_int_eq(count_tables(q), 1);
    ck_assert_double_lt(10 * measured(g, q, &samples, TOKENS).kl,
                        measured(g, plain, &samples, TOKENS).kl);
}
END_TEST

/* The mask is read by computed indices, which lie beyond it unless it also covers the cache. */
START_TEST(a_decoder_with_a_cache_has_a_batch_axis) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, t, 8]\n%mask = placeholder : f32[n, all]\n"
        "%past = placeholder : f32[n, p, 8]\n%present = concat(%past, %x, axis=1)\n"
        "%rows = iota(count=n)\n%length = dims(values=[all])\n%starts = mul(%rows, %length)\n"
        "%column = reshape(%starts, shape=[n, 1])\n%places = iota(count=p + t)\n"
        "%indices = add(%column, %places)\n%flat = reshape(%mask, shape=[all*n, 1])\n"
        "%kept = gather(%flat, %indices)\n%y = mul(%present, %kept)\noutput(%y)");
    ck_assert(fxq_graph_has_batch_axis(g, true));
}
END_TEST

START_TEST(four_bits_come_with_a_cache_of_halves) {
    static const struct {
        fxq_setting weights, other;
        bool is_narrow;
    } choices[] = {
        {{"weight-bits", "4"}, {"target", "cpu"}, true},
        {{"weight-bits", "4"}, {"target", "onnxruntime"}},
        {{"weight-bits", "4"}, {"cache-type", "f32"}},
        {{"weight-bits", "8"}, {"target", "cpu"}},
        {{"dynamic", "true"}, {"cache-type", "f16"}, true},
    };
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[1, 1, t, 32]\n%pk = placeholder : f32[1, 1, p, 32]\n"
        "%pv = placeholder : f32[1, 1, p, 32]\n%w = get_attr : f32[32, 32] = range(-1, 1)\n"
        "%s = get_attr : f32[] = [0.1]\n%q = linear(%x, %w)\n%k = concat(%pk, %q, axis=2)\n"
        "%v = concat(%pv, %x, axis=2)\n%y = attention(%q, %k, %v, %s)\noutput(%y, %k, %v)");
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS(choices[_i].weights, choices[_i].other)));
    assert_ok();
    ck_assert((arg(arg(q->output, 0), 1)->results->dtype == FXQ_F16) == choices[_i].is_narrow);
    ck_assert(arg(q->output, 1)->results->dtype == FXQ_F32);
}
END_TEST

START_TEST(a_cache_that_cannot_be_narrowed_gets_a_warning) {
    keep(fxq_quantize(decoder(), NULL, OPTIONS({"dynamic", "true"}, {"cache-type", "f16"})));
    assert_contains(text_string(&warnings), "none is f16");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_cache_that_cannot_be_narrowed_gets_a_warning);
    tcase_add_loop_test(tests, four_bits_come_with_a_cache_of_halves, 0, 5);
    tcase_add_loop_test(tests, a_tied_table_is_stored_once, 0, 8);
    tcase_add_loop_test(tests, a_weight_that_two_layers_transpose_is_stored_once, 0, 2);
    tcase_add_loop_test(tests, a_tied_table_keeps_eight_bits_unless_asked, 0, 2);
    tcase_add_loop_test(tests, the_verdict_gives_kl_at_unmasked_positions_and_spares_the_cache, 0,
                        2);
    tcase_add_test(tests, a_layer_is_not_blamed_for_the_cache);
    tcase_add_loop_test(tests, the_grade_follows_kl, 0, 3);
    tcase_add_test(tests, a_text_classifier_is_no_language_model);
    tcase_add_loop_test(tests, a_loud_channel_does_not_drown_a_tied_head, 0, 4);
    tcase_add_test(tests, a_decoder_with_a_cache_has_a_batch_axis);
}
