/* Statistics: the same whatever the order, batching or sharding, and safe in a file. */
#include "support/models.h"

#include "base/checksum.h"
#include "quant/place/ranges.h"

static float *wild_values(int count) {
    float *values = ARENA_NEW(scratch, float, count);
    int spread = (int)random_int(0, 120);
    int centre = (int)random_int(spread - 140, 126 - spread);
    for (int i = 0; i < count; i++)
        values[i] = random_int(0, 9) == 0
                        ? (float[]){0, -0.0F, NAN, INFINITY}[random_int(0, 3)]
                        : ldexpf(random_real(-1, 1), centre + (int)random_int(-spread, spread));
    return values;
}

static void observe_rows(tensor_stats *s, float *values, int64_t first, int64_t end) {
    stats_observe(s, &(stats_scratch){scratch},
                  &(fxq_tensor){FXQ_F32, 2, {end - first, 4}, values + 4 * first}, 1);
}

START_TEST(order_and_grouping_change_no_bit) {
    enum { ROWS = 200 };
    seed((uint64_t)_i);
    float *values = wild_values(4 * ROWS);
    stats_wishes wishes = {1, MOMENTS_BY_ROW, .histogram = true};
    tensor_stats whole = stats_empty(wishes);
    tensor_stats merged = stats_empty(wishes);
    observe_rows(&whole, values, 0, ROWS);
    for (int64_t end = ROWS; end > 0;) {
        tensor_stats part = stats_empty(wishes);
        for (int calls = 0; calls < 3 && end > 0; calls++) {
            int64_t first = max64(end - random_int(1, 9), 0);
            observe_rows(&part, values, first, end);
            end = first;
        }
        stats_merge(&merged, scratch, &part, true);
    }
    ck_assert_mem_eq(&whole.range, &merged.range, sizeof whole.range);
    ck_assert_mem_eq(whole.low, merged.low, 8 * sizeof(float));
    ck_assert_mem_eq(whole.moments, merged.moments, 4 * sizeof(moments));
    ck_assert(memcmp(whole.histogram, merged.histogram, sizeof(histogram)) == 0);

    int64_t counted = whole.histogram->zeros;
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        counted += whole.histogram->counts[i];
    ck_assert_int_eq(counted, (int64_t)4 * ROWS - whole.skipped);
    double squares = 0;
    for (int row = 0; row < ROWS; row++)
        squares += isfinite(values[4L * row]) ? pow(values[4L * row], 2) : 0;
    ck_assert_double_eq_tol(steady_value(whole.moments[0].squares) / squares, 1, 1e-4);
}
END_TEST

static value_range range_by(const char *method, const float *values, int64_t count) {
    fxq_graph *g = parse("%%x = placeholder : f32[n]\n%%o = observer(%%x, method=%s, "
                         "percentile=99.0)\noutput(%%o)",
                         method);
    const fxq_node *o = node_named(g, "o");
    tensor_stats seen = stats_empty((stats_wishes){-1, .histogram = true});
    pool *threads = pool_new(ctx, 3);
    stats_observe(&seen, &(stats_scratch){scratch, threads},
                  &(fxq_tensor){FXQ_F32, 1, {count}, (void *)values}, 0);
    pool_free(threads);
    int64_t counted = seen.histogram->zeros;
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        counted += seen.histogram->counts[i];
    ck_assert_int_eq(counted, count);
    return ranges_from_stats(scratch, o, &seen).at[0];
}

/* The searches must not depend on the data's unit, even where its square overflows. */
START_TEST(searches_clip_a_lone_outlier_at_any_magnitude) {
    enum { COUNT = 300000 };
    static const char *const methods[] = {"percentile", "entropy", "mse"};
    float *values = ARENA_NEW(scratch, float, COUNT);
    for (int i = 0; i < COUNT; i++)
        values[i] = i ? random_real(-1, 1) + random_real(-1, 1) + random_real(-1, 1) : 12;
    value_range range = range_by(methods[_i], values, COUNT);
    ck_assert_msg(range.min < -1.5 && range.max > 1.5 && range.max < 4, "%g %g", range.min,
                  range.max);
    for (int i = 0; i < COUNT; i++)
        values[i] = ldexpf(values[i], 124);
    ck_assert(range_by(methods[_i], values, COUNT).max == ldexpf(range.max, 124));

    range = range_by(methods[_i], (float[]){0.3F, 0.3F, 0.3F}, 3);
    ck_assert(range.min == 0.3F && range.max == 0.3F);
}
END_TEST

static fxq_stats *shard_of(const fxq_graph *g, const fxq_samples *samples, const char *which) {
    fxq_stats *stats = fxq_calibrate(g, samples, OPTIONS({"shard", which}, {"calib-batch", "2"}));
    fxq_stats_save(stats, "shard.stats");
    fxq_stats_free(stats);
    return fxq_stats_load(ctx, "shard.stats");
}

static void merge_shard(fxq_stats *into, const fxq_graph *g, const fxq_samples *samples,
                        const char *which) {
    fxq_stats *more = shard_of(g, samples, which);
    fxq_stats_merge(into, more);
    fxq_stats_free(more);
}

START_TEST(batched_shards_merge_into_the_model_of_a_single_run) {
    static const char *const targets[] = {"cpu", "fbgemm", "onnxruntime", "tensorrt", "xnnpack"};
    static const char *const methods[] = {"minmax", "percentile", "entropy", "mse"};
    fxq_graph *g = _i ? small_encoder() : small_cnn();
    fxq_samples samples = random_samples(g, 11);
    samples.stackable = true;
    fxq_stats *stats = shard_of(g, &samples, "2/3");
    merge_shard(stats, g, &samples, "0/3");
    merge_shard(stats, g, &samples, "1/3");
    ck_assert_int_eq(fxq_stats_sample_count(stats), 11);
    for (size_t i = 0; i < COUNT_OF(targets) + 3; i++) {
        fxq_quantize_options *options = OPTIONS({"target", targets[i % COUNT_OF(targets)]},
                                                {"method", methods[i % COUNT_OF(methods)]});
        const char *single = text_of(keep(fxq_quantize(g, &samples, options)), FXQ_DUMP_WEIGHTS);
        options->stats = stats;
        ck_assert(strcmp(text_of(keep(fxq_quantize(g, NULL, options)), FXQ_DUMP_WEIGHTS), single) ==
                  0);
    }
    ck_assert_str_eq(text_string(&warnings), "");
    fxq_stats_free(stats);
}
END_TEST

/* `rows` is computed once for a call, however many samples that has. */
START_TEST(a_value_without_the_batch_axis_counts_for_each_sample) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[batch, n, 4]\n%i = iota(count=n)\n%f = cast(%i, dtype=f32)\n"
        "%rows = reshape(%f, shape=[n, 1])\n%y = add(%x, %rows)\noutput(%y)");
    fxq_samples samples = random_samples(g, 6);
    samples.stackable = true;
    fxq_stats *stats = fxq_calibrate(g, &samples, OPTIONS({"calib-batch", "4"}));
    assert_ok();
    stats_view seen = stats_view_of(scratch, stats, g);
    ck_assert_int_eq(stats_of(&seen, node_named(g, "y"))->calls, 2);
    ck_assert_int_eq(stats_of(&seen, node_named(g, "rows"))->calls, 6);
    fxq_stats_free(stats);
}
END_TEST

START_TEST(wrong_shards_are_refused_and_a_missing_one_is_reported) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 6);
    fxq_stats *stats = shard_of(g, &samples, "0/3");
    merge_shard(stats, g, &samples, "0/3");
    assert_error("the same shard is given twice: both have samples 0 to 1");
    merge_shard(stats, g, &samples, "0/2");
    assert_error("the same shard");
    fxq_graph *other = small_cnn();
    merge_shard(stats, other, &samples, "1/3");
    assert_error("of another model");
    fxq_quantize_options options = {sizeof options, .stats = stats};
    fxq_quantize(other, NULL, &options);
    assert_error("of another model");
    ck_assert_ptr_null(shard_of(g, &samples, "0/7"));
    assert_error("more shards (7) than samples (6)");

    merge_shard(stats, g, &samples, "2/3");
    keep(fxq_quantize(g, NULL, &options));
    assert_ok();
    assert_contains(text_string(&warnings),
                    "a shard is missing: the statistics lack samples 2 to 3 of 6");
    fxq_quantize_options *averaged =
        OPTIONS({"method", "moving-average"}, {"averaging-constant", "0.5"});
    averaged->stats = stats;
    fxq_quantize(g, NULL, averaged);
    assert_error("do not have a moving average with that constant");
    fxq_stats_free(stats);
}
END_TEST

START_TEST(a_scalar_or_a_literal_makes_another_model) {
    static const char *const variants[][2] = {{"1.0", "6"}, {"0.5", "6"}, {"1.0", "1"}};
    fxq_stats *stats = NULL;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        fxq_graph *g = parse("%%x = placeholder : f32[2, 1]\n%%k = get_attr : f32[] = [%s]\n"
                             "%%w = get_attr : f32[1, 1] = [2.0]\n%%a = add(%%x, %%k)\n"
                             "%%c = clamp(%%a, max=%s)\n%%y = linear(%%c, %%w)\noutput(%%y)",
                             variants[i][0], variants[i][1]);
        fxq_samples samples = random_samples(g, 1);
        stats = i ? stats : fxq_calibrate(g, &samples, NULL);
        fxq_graph_free(fxq_quantize(
            g, NULL, &(fxq_quantize_options){sizeof(fxq_quantize_options), .stats = stats}));
        if (i)
            assert_error("of another model");
        assert_ok();
    }
    fxq_stats_free(stats);
}
END_TEST

START_TEST(whole_data_sets_merge_unless_they_are_the_same) {
    fxq_graph *g = small_cnn();
    fxq_samples first = random_samples(g, 2);
    fxq_samples second = random_samples(g, 2);
    fxq_stats *stats = shard_of(g, &first, "0/1");
    merge_shard(stats, g, &second, "0/1");
    ck_assert_int_eq(fxq_stats_sample_count(stats), 4);
    merge_shard(stats, g, &first, "0/1");
    assert_error("the same shard");
    fxq_stats_free(stats);
}
END_TEST

/* With the checksum made right again, a change may be harmless, but must be safe. */
START_TEST(a_damaged_file_is_noticed) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 2);
    fxq_stats_free(shard_of(g, &samples, "0/1"));
    size_t size = 0;
    char *bytes = read_file("shard.stats", &size);
    for (int i = 0; i < 300; i++) {
        char *changed = arena_copy(scratch, bytes, size);
        size_t at = (size_t)random_int(0, i % 2 ? 400 : (int64_t)size - 1);
        changed[at] = (char)(changed[at] ^ 1 << random_int(0, 7));
        write_file("bad.stats", changed, i % 5 ? size : at);
        ck_assert_ptr_null(fxq_stats_load(ctx, "bad.stats"));
        assert_refusal(FXQ_ERROR_FORMAT, "bad.stats: ");

        uint64_t sum = checksum(changed, size - sizeof sum, 0);
        memcpy(changed + size - sizeof sum, &sum, sizeof sum);
        write_file("bad.stats", changed, size);
        fxq_stats *stats = fxq_stats_load(ctx, "bad.stats");
        fxq_graph_free(fxq_quantize(
            g, NULL, &(fxq_quantize_options){sizeof(fxq_quantize_options), .stats = stats}));
        fxq_stats_free(stats);
        fxq_error_clear(ctx);
    }
    bytes[8] = 4;
    write_file("bad.stats", bytes, size);
    fxq_stats_load(ctx, "bad.stats");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "format version 4, which needs a newer fxq");
}
END_TEST

static bool stop_at_three(void *user, const char *stage, int64_t done, int64_t total) {
    if (strcmp(stage, "calibrating") != 0)
        return true;
    ck_assert_int_eq(total, 9);
    *(int64_t *)user = done;
    return done < 3;
}

START_TEST(progress_is_reported_and_can_cancel) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 9);
    int64_t done = 0;
    ctx->options.user = &done;
    ctx->options.progress = stop_at_three;
    fxq_quantize(g, &samples, NULL);
    ck_assert(fxq_error_status(ctx) == FXQ_ERROR_CANCELLED && done == 3);
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while calibrating");
}
END_TEST

START_TEST(memory_does_not_grow_with_the_samples) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 64);
    long allocations[2];
    /* A context's first compilation also registers the built-in backends. */
    fxq_program_free(fxq_compile(g, NULL));
    for (int i = 0; i < 2; i++) {
        samples.count = i ? 64 : 2;
        memory.allocations = 0;
        fxq_stats_free(fxq_calibrate(g, &samples, OPTIONS({"method", "entropy"})));
        allocations[i] = memory.allocations;
    }
    ck_assert(allocations[0] > 0 && allocations[0] == allocations[1]);
}
END_TEST

START_TEST(every_changed_or_missing_byte_is_noticed) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[1, 2]\n%o = observer(%x)\noutput(%o)");
    fxq_samples samples = random_samples(g, 1);
    fxq_stats_free(shard_of(g, &samples, "0/1"));
    size_t size = 0;
    char *bytes = read_file("shard.stats", &size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= 0x10;
        write_file("bad.stats", bytes, size);
        bytes[i] ^= 0x10;
        ck_assert_ptr_null(fxq_stats_load(ctx, "bad.stats"));
        assert_error(i < 8    ? "[format] not a statistics file"
                     : i < 16 ? "[unsupported] needs a newer fxq"
                              : "[format] checksum");
        write_file("bad.stats", bytes, i);
        ck_assert_ptr_null(fxq_stats_load(ctx, "bad.stats"));
        assert_refusal(FXQ_ERROR_FORMAT, i ? "cut off" : "empty");
    }
}
END_TEST

START_TEST(statistics_must_have_the_channels_of_their_value) {
    fxq_graph *g =
        parse("%s", "%x = placeholder : f32[1, 3]\n"
                    "%o = observer(%x, per_channel=true, axis=1)\n%y = neg(%o)\noutput(%y)");
    fxq_samples samples = random_samples(g, 1);
    fxq_stats *stats = fxq_calibrate(g, &samples, NULL);
    assert_ok();
    stats->entries.at[0].seen.channels--;
    fxq_convert(g, stats, NULL);
    assert_error("the statistics do not have channels along that axis");
    fxq_stats_free(stats);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_changed_or_missing_byte_is_noticed);
    tcase_add_test(tests, statistics_must_have_the_channels_of_their_value);
    tcase_add_loop_test(tests, order_and_grouping_change_no_bit, 0, 60);
    tcase_add_loop_test(tests, searches_clip_a_lone_outlier_at_any_magnitude, 0, 3);
    tcase_add_loop_test(tests, batched_shards_merge_into_the_model_of_a_single_run, 0, 2);
    tcase_add_test(tests, a_value_without_the_batch_axis_counts_for_each_sample);
    tcase_add_test(tests, wrong_shards_are_refused_and_a_missing_one_is_reported);
    tcase_add_test(tests, a_scalar_or_a_literal_makes_another_model);
    tcase_add_test(tests, whole_data_sets_merge_unless_they_are_the_same);
    tcase_add_test(tests, a_damaged_file_is_noticed);
    tcase_add_test(tests, progress_is_reported_and_can_cancel);
    tcase_add_test(tests, memory_does_not_grow_with_the_samples);
}
