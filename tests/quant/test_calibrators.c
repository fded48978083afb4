/* Observers and the three searches against the vectors. The searches get the peer's histogram. */
#include "quant/vectors.h"

#include "quant/place/ranges.h"
#include "quant/place/search.h"

enum { BATCHES = 4 };

static void assert_range(value_range range, const json_t *expected) {
    assert_values(&(fxq_tensor){FXQ_F32, 1, {2}, (float[]){range.min, range.max}}, expected);
}

static const fxq_node *observer_on(const observer_attrs *a, const fxq_tensor *type) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    return CALL(g, &op_observer, a, fxq_add_input(g, "x", type));
}

static chosen_ranges observe(const observer_attrs *a, const fxq_tensor *batches, size_t count) {
    const fxq_node *o = observer_on(a, batches);
    assert_ok();
    tensor_stats seen = stats_empty((stats_wishes){-1});
    wish_for(&seen.wishes, o->op, o->attrs);
    for (size_t i = 0; i < count; i++)
        stats_observe(&seen, &(stats_scratch){scratch}, &batches[i], seen.wishes.axis);
    return ranges_from_stats(scratch, o, &seen);
}

static bool check_observers(json_t *c) {
    size_t count = json_array_size(GET(c, "batches"));
    fxq_tensor *batches = ARENA_NEW(scratch, fxq_tensor, count);
    for (size_t i = 0; i < count; i++)
        batches[i] = tensor_of(FXQ_F32, json_array_get(GET(c, "batches"), i), GET(c, "shape"));
    EACH_ITEM(run, GET(c, "runs")) {
        observer_attrs a = observer_of_type(word_at(run, "dtype"));
        a.symmetric = flag_at(run, "symmetric");
        a.per_channel = json_is_number(GET(run, "axis"));
        a.axis = int_at(run, "axis");
        a.method =
            json_is_null(GET(run, "averaging_constant")) ? RANGE_MINMAX : RANGE_MOVING_AVERAGE;
        a.averaging_constant = (float)real_of(GET(run, "averaging_constant"));
        chosen_ranges chosen = observe(&a, batches, count);
        ck_assert_uint_eq((size_t)chosen.count, json_array_size(GET(run, "scale")));
        for (size_t i = 0; i < (size_t)chosen.count; i++) {
            ck_assert(chosen.at[i].min == real_of(json_array_get(GET(run, "min"), i)) &&
                      chosen.at[i].max == real_of(json_array_get(GET(run, "max"), i)));
            assert_qparams(observer_qparams(&a, chosen.at[i]), json_array_get(GET(run, "scale"), i),
                           json_array_get(GET(run, "zero_point"), i));
        }
    }
    return true;
}

static bool check_l2(json_t *c) {
    const json_t *filled = GET(c, "histogram");
    value_range span = {(float)real_of(GET(c, "min")), (float)real_of(GET(c, "max"))};
    bin_counts h = {span, span, (int)int_at(c, "bins")};
    ck_assert_int_le(h.count, HISTOGRAM_BINS);
    EACH_ITEM(index, GET(filled, "index")) {
        h.at[(int)real_of(index)] = real_of(json_array_get(GET(filled, "count"), index_at));
    }
    observer_attrs a = observer_of_type("u8");
    a.reduce_range = flag_at(c, "reduce_range");
    value_range found = search_l2(&h);
    assert_range(found, GET(c, "clipped"));
    assert_qparams(observer_qparams(&a, found), GET(c, "scale"), GET(c, "zero_point"));
    return true;
}

static void read_dataset(const char *name, fxq_tensor *batches) {
    json_t *file = load_topic("datasets");
    EACH_ITEM(set, GET(file, "cases")) {
        for (size_t i = 0; i < BATCHES && is_word(set, "name", name); i++)
            batches[i] = tensor_of(FXQ_F32, json_array_get(GET(set, "batches"), i), NULL);
    }
    json_decref(file);
    ck_assert_ptr_nonnull(batches->data);
}

/* NumPy's histogram, over the recorded span. */
static bin_counts peer_histogram(const json_t *c, const fxq_tensor *batches, bool magnitudes) {
    const json_t *span = GET(c, "span");
    bin_counts h = {
        {(float)real_of(json_array_get(span, 0)), (float)real_of(json_array_get(span, 1))},
        EMPTY_RANGE,
        (int)int_at(c, "bins")};
    ck_assert_int_le(h.count, HISTOGRAM_BINS);
    float width = (h.span.max - h.span.min) / (float)h.count;
    for (const fxq_tensor *t = batches; t < batches + BATCHES; t++) {
        range_include(&h.seen, t->data, tensor_count(t));
        for (int64_t i = 0; i < tensor_count(t); i++) {
            float x = ((const float *)t->data)[i];
            int bin = h.count - 1;
            while (bin > 0 && (magnitudes ? fabsf(x) : x) < (float)bin * width + h.span.min)
                bin--;
            h.at[bin]++;
        }
    }
    return h;
}

/* The peer's moving average is over groups of batches, each of which counts by its mean. */
static value_range peer_minmax(const json_t *c, fxq_tensor *batches) {
    const json_t *options = GET(c, "options");
    observer_attrs a = observer_of_type("u8");
    size_t size = (size_t)int_at(c, "group_size");
    bool averages = flag_at(options, "moving_average");
    for (size_t group = 0; averages && group < BATCHES / size; group++) {
        float *means = ARENA_NEW(scratch, float, 2);
        for (size_t i = group * size; i < (group + 1) * size; i++) {
            value_range range = observe(&a, &batches[i], 1).at[0];
            means[0] += range.min / (float)size;
            means[1] += range.max / (float)size;
        }
        batches[group] = (fxq_tensor){FXQ_F32, 1, {2}, means};
    }
    a.method = averages ? RANGE_MOVING_AVERAGE : RANGE_MINMAX;
    a.averaging_constant = (float)real_of(GET(options, "averaging_constant"));
    value_range range = observe(&a, batches, averages ? BATCHES / size : BATCHES).at[0];
    float magnitude = fmaxf(fabsf(range.min), fabsf(range.max));
    return flag_at(options, "symmetric") ? (value_range){-magnitude, magnitude} : range;
}

static bool check_calibrator(json_t *c) {
    const json_t *options = GET(c, "options");
    bool symmetric = flag_at(options, "symmetric");
    if (!is_word(c, "method", "minmax") && int_at(c, "group_size") != BATCHES)
        return false;
    fxq_tensor batches[BATCHES] = {0};
    read_dataset(word_at(c, "dataset"), batches);
    if (is_word(c, "method", "minmax")) {
        assert_range(peer_minmax(c, batches), GET(c, "range"));
        return true;
    }
    bin_counts h = peer_histogram(c, batches, symmetric);
    if (GET(c, "counts"))
        assert_values(&(fxq_tensor){FXQ_F64, 1, {h.count}, h.at}, GET(c, "counts"));
    assert_range(is_word(c, "method", "entropy")
                     ? search_entropy(&h, (int)int_at(options, "num_quantized_bins"))
                     : search_percentile(&h, real_of(GET(options, "percentile")), symmetric),
                 GET(c, "range"));
    return true;
}

static bool check_tensorrt(json_t *c) {
    VEC(fxq_range) ranges = {0};
    const char *name = NULL;
    json_t *ends = NULL;
    json_object_foreach(GET(c, "ranges"), name, ends) {
        ck_assert(VEC_PUSH(scratch, &ranges,
                           ((fxq_range){name, real_of(json_array_get(ends, 0)),
                                        real_of(json_array_get(ends, 1))})));
    }
    if (is_word(c, "kind", "table")) {
        char *table = fxq_calibration_table_text(ctx, ranges.at, (int)ranges.count);
        ck_assert_str_eq(table, word_at(c, "text"));
        fxq_text_free(ctx, table);
        return true;
    }
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_range range;
    quantize_attrs codes = {.qmax = 127, dtype_named(word_at(c, "dtype"))};
    fxq_node_dynamic_range(CALL(g, &op_quantize, &codes, graph_scalar(g, "x", FXQ_F32, 0),
                                graph_scalar(g, "s", FXQ_F32, real_of(GET(c, "scale"))),
                                graph_scalar(g, "z", FXQ_S32, real_of(GET(c, "zero_point")))),
                           &range);
    if (flag_at(c, "error"))
        assert_error("u8 or s8");
    else
        assert_values(&(fxq_tensor){FXQ_F64, 1, {2}, (double[]){range.min, range.max}},
                      GET(c, "range"));
    return true;
}

static const topic topics[] = {
    {"observers", 5, check_observers},
    {"histogram_observer", 48, check_l2},
    {"calibrators", 180, check_calibrator},
    {"tensorrt", 39, check_tensorrt},
};

START_TEST(calibrators_match) {
    each_case(&topics[_i]);
}
END_TEST

void add_calibrator_tests(TCase *tests) {
    tcase_add_loop_test(tests, calibrators_match, 0, COUNT_OF(topics));
}
