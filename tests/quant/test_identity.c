/* Statistics follow their tensors from one form of a model to another, and no further. */
#include "support/models.h"

#include "flow/calibrate/calibrate.h"
#include "io/onnx/export/exporter.h"
#include "quant/stats/identity.h"

#include <fxq/io.h>

#define HEAD                                                                       \
    "%x = placeholder : f32[batch, 4]\n%w = get_attr : f32[4, 4] = range(-1, 1)\n" \
    "%v = get_attr : f32[3, 4] = range(-1, 1)\n%k = get_attr : f32[] = [8.0]\n"    \
    "%one = get_attr : f32[] = [1.0]\n%a = linear(%x, %w) from \"first\"\n"
#define SCALE "%b = mul(%a, %k) from \"scale\"\n"
#define TAIL "%y = linear(%c, %v) from \"second\"\noutput(%y)"

static const char plain[] = HEAD SCALE "%c = tanh(%b) from \"act\"\n" TAIL;
/* tanh(b) = 2 / (1 + exp(-2b)) - 1, as another importer might spell it. */
static const char spelled_out[] =
    HEAD SCALE "%d = add(%b, %b) from \"act\"\n%s = sigmoid(%d) from \"act\"\n"
               "%t = add(%s, %s) from \"act\"\n%c = sub(%t, %one) from \"act\"\n" TAIL;

typedef enum format { FORMAT_2, FORMAT_1 } format;

static fxq_graph *imported(const char *graph, const char *file) {
    seed(1);
    fxq_graph *g = with_random_weights(graph);
    fxq_graph_add_source(g, file, strlen(file));
    return g;
}

static fxq_samples samples_for(const fxq_graph *g) {
    seed(2);
    return random_samples(g, 32);
}

/* Without `simplifies`, as a version would have taken them whose simplify did nothing. */
static fxq_stats *taken(const fxq_graph *g, bool simplifies, format f) {
    fxq_samples samples = samples_for(g);
    quant_policy policy;
    policy_init(&policy, ctx, NULL);
    fxq_stats *stats = simplifies ? fxq_calibrate(g, &samples, NULL)
                                  : calibrate(g, &policy, &samples, WATCH_ALL, NULL);
    policy_free(&policy);
    assert_ok();
    if (!simplifies)
        stats_identify(stats, &(traced_graph){g, g});
    for (size_t i = 0; f == FORMAT_1 && i < stats->entries.count; i++)
        stats->source = stats->entries.at[i].identity = 0;
    fxq_stats_save(stats, "taken.stats");
    fxq_stats_free(stats);
    return fxq_stats_load(ctx, "taken.stats");
}

static const fxq_graph *quantized_with(const fxq_graph *g, const fxq_stats *stats) {
    fxq_quantize_options options = {sizeof options, .stats = stats};
    return keep(fxq_quantize(g, NULL, &options));
}

/* Each entry that is found must be what calibrating would give. Counts the values without one. */
static int count_unknown(const fxq_graph *g, const fxq_stats *stats) {
    traced_graph traced = simplify_traced(scratch, g, keep(fxq_graph_clone(g)));
    const fxq_stats *fitted = stats_fitted(scratch, stats, &traced);
    fxq_stats *fresh = taken(g, true, FORMAT_2);
    assert_ok();
    ck_assert_int_eq(fitted->entries.count, fresh->entries.count);
    int unknown = 0;
    for (size_t i = 0; i < fresh->entries.count; i++) {
        const tensor_stats *old = &fitted->entries.at[i].seen;
        const tensor_stats *right = &fresh->entries.at[i].seen;
        ck_assert_str_eq(fitted->entries.at[i].key, fresh->entries.at[i].key);
        unknown += !old->calls;
        if (!old->calls)
            continue;
        ck_assert_float_eq_tol(old->range.min, right->range.min, 1e-4F);
        ck_assert_float_eq_tol(old->range.max, right->range.max, 1e-4F);
        for (int64_t c = 0; old->wishes.axis == right->wishes.axis && c < right->channels; c++) {
            ck_assert_float_eq_tol(old->low[c], right->low[c], 1e-4F);
            ck_assert_float_eq_tol(old->high[c], right->high[c], 1e-4F);
        }
    }
    fxq_stats_free(fresh);
    return unknown;
}

START_TEST(a_result_keeps_its_entry_however_it_is_spelled) {
    const char *const forms[] = {plain, spelled_out};
    fxq_stats *stats = taken(imported(forms[_i / 2], "file"), true, _i % 2);
    const fxq_graph *g = imported(forms[1 - _i / 2], "file");
    ck_assert_int_eq(count_unknown(g, stats), _i / 2 ? 0 : 3);
    fxq_samples samples = samples_for(g);
    const fxq_graph *q = quantized_with(g, stats);
    assert_ok();
    ck_assert_ptr_eq(arg(node_named(q, "y"), 0)->op, &op_dequantize);
    ck_assert_double_gt(agreement_db(g, q, &samples), 20);
    fxq_stats_free(stats);
}
END_TEST

/* The key "linear first" meant the value before the scale, and now means the one after it. */
START_TEST(a_layer_that_absorbs_an_op_takes_its_entry) {
    fxq_stats *stats = taken(imported(_i / 2 ? spelled_out : plain, "file"), false, _i % 2);
    ck_assert_int_eq(count_unknown(imported(plain, "file"), stats), 0);
    fxq_stats_free(stats);
}
END_TEST

START_TEST(a_graph_without_a_file_outlasts_a_better_simplifier) {
    const fxq_graph *g = small_cnn();
    fxq_stats *stats = taken(g, false, _i);
    ck_assert_int_eq(count_unknown(g, stats), 0);
    ck_assert_int_eq(count_ops(quantized_with(g, stats), "batch_norm"), 0);
    ck_assert_str_eq(text_string(&warnings), "");
    fxq_stats_free(stats);
}
END_TEST

/* Both forms have the key "mul second", for unlike values, and the layer reads it. */
START_TEST(a_layer_whose_input_has_no_entry_stays_in_float) {
#define HALVES(first, second)                                                    \
    HEAD "%r = relu(%a) from \"act\"\n%c = mul(%r, " first ") from \"second\"\n" \
         "%p = linear(%c, %v) from \"second\"\n" second "\noutput(%y)"
    fxq_stats *stats =
        taken(imported(HALVES("%r", "%y = neg(%p) from \"second\""), "file"), true, _i);
    const fxq_graph *g = imported(HALVES("%k", "%y = abs(%p) from \"second\""), "file");
    fxq_samples samples = samples_for(g);
    const fxq_graph *q = quantized_with(g, stats);
    assert_ok();
    assert_contains(text_string(&warnings), "lack a step of 'second'");
    ck_assert_ptr_nonnull(constant_of(arg(node_named(q, "p"), 1)));
    ck_assert_double_gt(agreement_db(g, q, &samples), 30);
    fxq_stats_free(stats);
}
END_TEST

START_TEST(the_same_weights_in_another_model_are_refused) {
    static const char *const others[] = {
        HEAD SCALE "%c = sigmoid(%b) from \"act\"\n" TAIL,
        HEAD SCALE "%c = clamp(%b, min=-1, max=2) from \"act\"\n" TAIL,
        HEAD SCALE "%c = sin(%b) from \"sine\"\n" TAIL,
        HEAD SCALE "%t = tanh(%b) from \"act\"\n%c = exp(%t) from \"more\"\n" TAIL,
        HEAD "%c = tanh(%a) from \"act\"\n%y = linear(%c, %v) from \"last\"\noutput(%y)",
    };
    fxq_stats *stats = taken(imported(plain, "file"), true, _i);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ck_assert_ptr_null(quantized_with(imported(others[i], "another file"), stats));
        assert_error("of another model");
    }
    fxq_stats_free(stats);
}
END_TEST

START_TEST(an_edit_makes_another_model_and_a_copy_does_not) {
    fxq_stats *stats = taken(imported(spelled_out, "file"), true, FORMAT_2);
    fxq_graph *copy = keep(fxq_graph_clone(imported(plain, "file")));
    ck_assert_int_eq(count_unknown(copy, stats), 0);
    fxq_node_set_arg(node_named(copy, "b"), 1, node_named(copy, "one"));
    ck_assert_ptr_null(quantized_with(keep(fxq_graph_clone(copy)), stats));
    assert_error("of another model");
    fxq_stats_free(stats);
}
END_TEST

START_TEST(an_imported_model_is_known_by_its_bytes) {
    uint64_t sources[3];
    for (int i = 0; i < 3; i++) {
        seed((uint64_t)i / 2);
        fxq_export_onnx(with_random_weights(plain), i == 1 ? "b.onnx" : "a.onnx");
        const fxq_graph *g = keep(fxq_import(ctx, i == 1 ? "b.onnx" : "a.onnx", NULL));
        assert_ok();
        sources[i] = graph_source(g);
    }
    ck_assert(sources[0] && sources[0] == sources[1] && sources[0] != sources[2]);
}
END_TEST

START_TEST(external_weights_are_part_of_it) {
    uint64_t sources[2];
    const char *models[2];
    size_t size = 0;
    for (int i = 0; i < 2; i++) {
        seed((uint64_t)i);
        onnx_export(with_random_weights("%w = get_attr : f32[512] = range(-1, 1)\noutput(%w)"),
                    "a.onnx", 1024);
        models[i] = read_file("a.onnx", &size);
        const fxq_graph *g = keep(fxq_import(ctx, "a.onnx", NULL));
        assert_ok();
        sources[i] = graph_source(g);
    }
    ck_assert(memcmp(models[0], models[1], size) == 0 && sources[0] != sources[1]);
}
END_TEST

START_TEST(shards_of_both_formats_merge_to_the_same_bytes_in_any_order) {
    const fxq_graph *g = imported(plain, "file");
    const char *bytes[2];
    size_t size = 0;
    for (int i = 0; i < 2; i++) {
        fxq_stats *parts[] = {taken(g, true, FORMAT_1), taken(g, true, FORMAT_2)};
        parts[0]->shards.at->digest++;
        fxq_stats_merge(parts[i], parts[1 - i]);
        ck_assert_int_eq(count_unknown(imported(spelled_out, "file"), parts[i]), 3);
        fxq_stats_save(parts[i], "merged.stats");
        bytes[i] = read_file("merged.stats", &size);
        fxq_stats_free(parts[0]);
        fxq_stats_free(parts[1]);
    }
    ck_assert(memcmp(bytes[0], bytes[1], size) == 0);
    ck_assert_ptr_null(strstr(text_string(&warnings), "format version 1"));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_result_keeps_its_entry_however_it_is_spelled, 0, 4);
    tcase_add_loop_test(tests, a_layer_that_absorbs_an_op_takes_its_entry, 0, 4);
    tcase_add_loop_test(tests, a_graph_without_a_file_outlasts_a_better_simplifier, 0, 2);
    tcase_add_loop_test(tests, a_layer_whose_input_has_no_entry_stays_in_float, 0, 2);
    tcase_add_loop_test(tests, the_same_weights_in_another_model_are_refused, 0, 2);
    tcase_add_test(tests, an_edit_makes_another_model_and_a_copy_does_not);
    tcase_add_test(tests, an_imported_model_is_known_by_its_bytes);
    tcase_add_test(tests, external_weights_are_part_of_it);
    tcase_add_test(tests, shards_of_both_formats_merge_to_the_same_bytes_in_any_order);
}
