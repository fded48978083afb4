/* Files that released versions wrote. They, and the lists beside them, are only ever added to. */
#include "support/models.h"
#include "support/scored.h"

#include "ops/ops.h"
#include "quant/stats/stats.h"

#include <fxq/dump.h>
#include <fxq/io.h>

/* One changed code would leave about 50 dB. The rest is room for another libm. */
enum { SAME_DB = 110 };

static const char *stored(const char *name) {
    return source_path(arena_format(scratch, "tests/compat/%s", name));
}

static void assert_stored_results(const fxq_graph *g) {
    assert_ok();
    for (int i = 0; i < 4; i++)
        ck_assert_double_ge(
            score(g, stored(i / 2 ? "0.1/4x6x8" : "0.1/1x9x5"), i % 2 ? "cpu" : "reference"),
            SAME_DB);
}

START_TEST(each_form_of_a_graph_gives_the_stored_results) {
    const fxq_graph *forms[] = {keep(fxq_load(ctx, stored("0.1/int8.fxq"))),
                                keep(fxq_load(ctx, stored("0.1/int8.fxir"))),
                                keep(fxq_load_xml(ctx, stored("0.1/int8.xml")))};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_stored_results(forms[i]);
        ck_assert_str_eq(text_of(forms[i], FXQ_DUMP_WEIGHTS), text_of(*forms, FXQ_DUMP_WEIGHTS));
        const fxq_node *layer = node_named(forms[i], "conv");
        ck_assert_str_eq(layer->origin, "/stem/\"Conv\" <1> \xc3\xa9\t");
        ck_assert_str_eq(fxq_node_scope(layer), "stem.conv");
    }
}
END_TEST

START_TEST(each_form_keeps_its_metadata) {
    const fxq_graph *forms[] = {keep(fxq_load(ctx, stored("0.2/metadata.fxq"))),
                                keep(fxq_load(ctx, stored("0.2/metadata.fxir"))),
                                keep(fxq_load_xml(ctx, stored("0.2/metadata.xml")))};
    assert_ok();
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        ck_assert_str_eq(fxq_graph_metadata_value(forms[i], 0),
                         "{0: \"cat\",\n 1: \"caf\xc3\xa9\"}");
        ck_assert_str_eq(fxq_graph_metadata_key(forms[i], 1), "stride");
        ck_assert_ptr_null(fxq_graph_metadata_key(forms[i], 2));
    }
}
END_TEST

static const char *const statistics[] = {"0.1/float.stats", "0.2/float.stats"};

START_TEST(statistics_give_the_stored_results) {
    fxq_stats *stats = fxq_stats_load(ctx, stored(statistics[_i]));
    fxq_quantize_options *options = OPTIONS(
        {"method", "percentile"}, {"percentile", "99"}, {"smooth", "false"}, {"equalize", "false"},
        {"correct-bias", "false"}, {"qconfig-name", "dynamic", "head"});
    options->stats = stats;
    assert_stored_results(
        keep(fxq_quantize(keep(fxq_load(ctx, stored("0.1/float.fxq"))), NULL, options)));
    fxq_stats_free(stats);
}
END_TEST

/* Their digest of the graph counts the bias of a transposed convolution. */
START_TEST(stored_statistics_of_a_transposed_convolution_still_fit) {
    fxq_graph *g = keep(fxq_parse(ctx, read_file(stored("0.1/transposed.fxir"), NULL)));
    fxq_stats *stats = fxq_stats_load(ctx, stored("0.1/transposed.stats"));
    ck_assert(stats_check_for(stats, g));
    const fxq_graph *q = keep(fxq_quantize(
        g, NULL, &(fxq_quantize_options){sizeof(fxq_quantize_options), .stats = stats}));
    assert_ok();
    ck_assert_str_eq(text_string(&warnings), "");
    ck_assert_int_eq(count_ops(q, "quantize"), 1);
    fxq_stats_free(stats);
}
END_TEST

/* Those of the model's input, which are the same on every processor. */
START_TEST(each_part_of_the_statistics_keeps_its_meaning) {
    const fxq_graph *g = keep(fxq_load(ctx, stored("0.1/float.fxq")));
    fxq_samples *data = fxq_data_open(g, stored("0.1/4x6x8/input.npz"), NULL);
    fxq_stats *old = fxq_stats_load(ctx, stored(statistics[_i]));
    fxq_stats *fresh = fxq_calibrate(g, data, NULL);
    assert_ok();
    const tensor_stats *a = &old->entries.at->seen;
    const tensor_stats *b = &fresh->entries.at->seen;
    ck_assert_str_eq(old->entries.at->key, "input image");
    ck_assert(a->calls == 4 && a->count == b->count && a->parts == b->parts && a->channels == 3);
    ck_assert_mem_eq(old->shards.at, fresh->shards.at, sizeof(shard));
    ck_assert_mem_eq(a->low, b->low, 3 * sizeof *a->low);
    ck_assert_mem_eq(a->high, b->high, 3 * sizeof *a->high);
    ck_assert_mem_eq(a->moments, b->moments, 3 * sizeof *a->moments);
    ck_assert_mem_eq(a->averages, b->averages, 4 * sizeof *a->averages);
    ck_assert(memcmp(a->histogram, b->histogram, sizeof *a->histogram) == 0);
    fxq_stats_free(fresh);
    fxq_stats_free(old);
    fxq_data_free(data);
}
END_TEST

/* As if the importer now spelled the pool as two ops. */
START_TEST(stored_statistics_serve_a_graph_that_is_spelled_otherwise) {
    fxq_graph *g = keep(fxq_load(ctx, stored("0.1/float.fxq")));
    fxq_node *pooled = node_named(g, "p");
    graph_insert_after(g, pooled);
    fxq_node *again = CALL(g, &op_abs, NULL, pooled);
    node_replace_uses(pooled, again);
    fxq_stats *stats = fxq_stats_load(ctx, stored("0.1/float.stats"));
    fxq_quantize_options *options =
        OPTIONS({"method", "percentile"}, {"percentile", "99"}, {"smooth", "false"},
                {"equalize", "false"}, {"correct-bias", "false"});
    fxq_samples *data = fxq_data_open(g, stored("0.1/4x6x8/input.npz"), NULL);
    const fxq_graph *fresh = keep(fxq_quantize(g, data, options));
    options->stats = stats;
    const fxq_graph *q = keep(fxq_quantize(g, NULL, options));
    assert_ok();
    assert_contains(text_string(&warnings), "format version 1");
    ck_assert_int_eq(count_ops(q, "quantize"), count_ops(fresh, "quantize"));
    const fxq_tensor *inputs = random_inputs(g);
    const fxq_tensor *scores = interpret(q, inputs);
    ck_assert_double_gt(sqnr_db(interpret(fresh, inputs), scores),
                        sqnr_db(interpret(g, inputs), scores) + 10);
    fxq_data_free(data);
    fxq_stats_free(stats);
}
END_TEST

static char *next_line(char **rest) {
    char *line = strsep(rest, "\n");
    return line && *line == '#' ? next_line(rest) : line && *line ? line : NULL;
}

/* What a stored call relies on, as words: arguments, and literals' defaults and choices. */
static const char *facts_of(const fxq_op *op) {
    text t = {.ctx = ctx};
    int needed = 0;
    for (int i = 0; i < op_param_count(op); i++) {
        text_format(&t, " %d:%s", i, op->params[i].name);
        needed += !op->params[i].optional;
    }
    text_format(&t, " needs:%d gives:%d", needed, op_result_count(op));
    attrs_buffer defaults = {0};
    fields_set_defaults(op->fields, &defaults);
    EACH_FIELD(f, op->fields) {
        fxq_literal value = field_get(f, &defaults);
        text_format(&t, " %s=", f->name);
        literal_print(&t, &(dim_table){0}, &value);
        for (int i = 0; f->words && f->words != flag_words && f->words[i]; i++)
            text_format(&t, "%s%s", i ? "," : " or:", f->words[i]);
    }
    const char *facts = arena_format(scratch, "%s ", t.chars);
    text_free(&t);
    return facts;
}

START_TEST(ops_keep_their_arguments_and_defaults) {
    char *rest = read_file(stored("ops.txt"), NULL);
    for (const fxq_op *const *op = all_ops; *op; op++)
        ck_assert_msg(strstr(rest, arena_format(scratch, "\n%s ", (*op)->name)),
                      "add to tests/compat/ops.txt: %s%s", (*op)->name, facts_of(*op));
    for (char *line = NULL; (line = next_line(&rest));) {
        const char *name = strsep(&line, " ");
        ck_assert_msg(op_find(ctx, name), "the op %s is gone", name);
        const char *facts = facts_of(op_find(ctx, name));
        for (const char *word = NULL; (word = strsep(&line, " "));)
            ck_assert_msg(strstr(facts, arena_format(scratch, " %s ", word)) ||
                              strstr(facts, arena_format(scratch, " %s,", word)),
                          "%s had %s, but has%s", name, word, facts);
    }
}
END_TEST

START_TEST(what_a_later_version_may_ask_for_is_refused) {
    const unsigned later = FXQ_DUMP_WEIGHTS << 1;
    fxq_graph *g = parse("%%x = placeholder : f32[1]\n%%w = get_attr : f32[] = [1]\noutput(%%x)");
    const char *const newer = "needs a newer version of fxq";
    ck_assert_ptr_null(fxq_graph_text(g, later));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
    ck_assert_ptr_null(fxq_node_text(node_named(g, "x"), later));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
    ck_assert_ptr_null(fxq_elements_text(node_named(g, "w"), later));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
    fxq_save_text(g, "g.fxir", later);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
    fxq_save_xml(parse("output()"), "g.xml", later);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
    fxq_data_options options = {sizeof options, FXQ_DATA_BOUNDED_CALLS + 1};
    ck_assert_ptr_null(fxq_data_from_arrays(g, random_inputs(g), 1, &options));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, newer);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_form_of_a_graph_gives_the_stored_results);
    tcase_add_test(tests, each_form_keeps_its_metadata);
    tcase_add_loop_test(tests, statistics_give_the_stored_results, 0, COUNT_OF(statistics));
    tcase_add_test(tests, stored_statistics_of_a_transposed_convolution_still_fit);
    tcase_add_loop_test(tests, each_part_of_the_statistics_keeps_its_meaning, 0,
                        COUNT_OF(statistics));
    tcase_add_test(tests, stored_statistics_serve_a_graph_that_is_spelled_otherwise);
    tcase_add_test(tests, ops_keep_their_arguments_and_defaults);
    tcase_add_test(tests, what_a_later_version_may_ask_for_is_refused);
}
