/* The setting "weight-bits": what it stores, how well it rounds, and what it refuses. */
#include "cli/shell.h"
#include "support/models.h"

#include "ops/blocks.h"
#include "quant/blocks/rounding.h"

#define WEIGHT(name, shape) "%" name " = get_attr : f32[" shape "] = range(-0.4, 0.4)\n"
#define ONE_LAYER \
    "%x = placeholder : f32[n, 16, 64]\n" WEIGHT("w", "40, 64") "%y = linear(%x, %w)\noutput(%y)"
/* Each way that smoothing can fold its factors: into a norm, a gate's layer, a layer, or a `mul`.
 */
#define GATED                                                                                     \
    "%x = placeholder : f32[n, 16, 64]\n" WEIGHT("g", "64") WEIGHT("a", "96, 64")                 \
        WEIGHT("b", "96, 64") WEIGHT("bias", "96") WEIGHT("c", "48, 96") WEIGHT("d", "40, 48")    \
            WEIGHT("e", "24, 40") "%n = rms_norm(%x, %g)\n%gate = linear(%n, %a)\n"               \
                                  "%s = silu(%gate)\n%up = linear(%n, %b, %bias)\n"               \
                                  "%m = mul(%s, %up)\n%down = linear(%m, %c)\n%r = relu(%down)\n" \
                                  "%last = linear(%r, %d)\n%t = gelu(%last)\n"                    \
                                  "%y = linear(%t, %e)\noutput(%y)"

static float *floats_of(const fxq_graph *g, const char *name) {
    return node_named(g, name)->results->data;
}

static float *sample_floats(const fxq_samples *s, int64_t index, int64_t *count) {
    const fxq_tensor *t = s->read(s->user, index);
    *count = tensor_count(t);
    return t->data;
}

static fxq_graph *quantize(const fxq_graph *g, const fxq_samples *s,
                           const fxq_quantize_options *options) {
    fxq_graph *q = keep(fxq_quantize(g, s, options));
    assert_ok();
    return q;
}

static const block_layout *layout_of(const fxq_graph *q, const char *layer) {
    EACH_NODE(n, q) {
        if (is_call(n, &op_linear) && strcmp(n->name, layer) == 0)
            return is_call(arg(n, 1), &op_dequantize_blocks) ? arg(n, 1)->attrs : NULL;
    }
    ck_abort_msg("there is no layer %s", layer);
    return NULL;
}

/* With each block's extremes as its range. */
static double plain_error(const float *w, int64_t count, float top) {
    float low = 0;
    float high = 0;
    double error = 0;
    for (int64_t i = 0; i < count; i++) {
        low = fminf(low, w[i]);
        high = fmaxf(high, w[i]);
    }
    double step = (high - low) / top;
    double zero = rint(-low / step);
    for (int64_t i = 0; i < count; i++)
        error += pow((fmin(fmax(rint(w[i] / step) + zero, 0), top) - zero) * step - w[i], 2);
    return error;
}

START_TEST(rounding_is_no_worse_than_plain_at_any_shape_and_size) {
    seed((uint64_t)_i);
    block_layout l = {random_int(8, 40), random_int(20, 150), _i % 2 ? 4 : 8, 8 * random_int(2, 8)};
    static const float sizes[] = {1, 1e-2F, 1e-12F, 1e9F};
    float *w = random_tensor((fxq_tensor){FXQ_F32, 2, {l.rows, l.columns}}).data;
    for (int64_t i = 0; i < l.rows * l.columns; i++)
        w[i] = (w[i] + random_real(-1, 1)) * sizes[_i / 2 % 4];
    rounded_matrix m;
    ck_assert(round_matrix(ctx, &(rounding_job){l, w}, &m));
    ck_assert_int_eq(m.scale->tensor.dtype, _i / 2 % 4 < 2 ? FXQ_F16 : FXQ_F32);
    block_matrix stored = {l, m.codes->tensor.data, m.scale->tensor, m.zero_point->tensor};
    double errors[2] = {0};
    for (int64_t r = 0; r < l.rows; r++, w += l.columns) {
        float row[150];
        block_dequantize_row(&stored, r, row);
        for (int64_t c = 0; c < l.columns; c++)
            errors[0] += pow((double)row[c] - w[c], 2);
        for (int64_t c = 0; c < l.columns; c += l.block)
            errors[1] += plain_error(w + c, min64(l.block, l.columns - c), l.bits == 4 ? 15 : 255);
    }
    ck_assert_double_lt(errors[0], errors[1] * (l.bits == 4 ? 0.95 : 1.15));
    rounded_matrix_release(&m);
}
END_TEST

START_TEST(each_width_and_mode_gives_its_form) {
    static const struct {
        fxq_setting settings[2];
        int bits, block, rounded_inputs;
        double least_db;
    } cases[] = {
        {{{"weight-bits", "4"}, {"target", "cpu"}}, 4, 32, 1, 22},
        {{{"weight-bits", "4"}, {"block", "24"}}, 4, 24, 1, 22},
        {{{"weight-bits", "4"}, {"weight-only", "true"}}, 4, 32, 0, 22},
        {{{"weight-bits", "8"}, {"target", "onnxruntime"}}, 8, 64, 1, 38},
        {{{"qconfig-op", "8-bit", "linear"}, {"block", "128"}}, 8, 128, 1, 38},
    };
    fxq_graph *g = with_random_weights(ONE_LAYER);
    fxq_samples samples = random_samples(g, 8);
    fxq_quantize_options options = {sizeof options, cases[_i].settings, 2};
    fxq_graph *staged = keep(fxq_graph_clone(g));
    fxq_prepare(staged, &options);
    const fxq_graph *const results[] = {quantize(g, _i == 4 ? &samples : NULL, &options), staged};
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(layout_of(results[i], "y")->bits, cases[_i].bits);
        ck_assert_int_eq(layout_of(results[i], "y")->block, cases[_i].block);
        ck_assert_int_eq(count_ops(results[i], "round_blocks"), cases[_i].rounded_inputs);
        ck_assert_double_gt(agreement_db(g, results[i], &samples), cases[_i].least_db);
    }
    ck_assert(!fxq_quantize(staged, NULL, &options));
    assert_error("already quantized");
}
END_TEST

/* A few channels are loud. With `has_spikes`, others are huge in the first row of each sample. */
static fxq_samples uneven_samples(const fxq_graph *g, float offset, bool has_spikes) {
    fxq_samples samples = random_samples(g, 16);
    for (int64_t s = 0, count = 0; s < samples.count; s++) {
        float *x = sample_floats(&samples, s, &count);
        for (int64_t i = 0; i < count; i++)
            x[i] = has_spikes && i < 64 && i % 8 == 3
                       ? 3000
                       : x[i] * (i % 16 || offset ? 1.F : 12) + offset;
    }
    return samples;
}

START_TEST(samples_improve_the_rounding) {
    static const struct {
        float offset;
        bool has_spikes;
        const char *smooth;
        double gain_db;
    } cases[] = {{0, false, "true", 4},
                 {0, false, "false", 1.5},
                 {0, true, "true", 3},
                 {2, false, "false", 6}};
    fxq_graph *g = with_random_weights(ONE_LAYER);
    fxq_samples samples = uneven_samples(g, cases[_i].offset, cases[_i].has_spikes);
    fxq_samples others = uneven_samples(g, cases[_i].offset, false);
    const fxq_quantize_options *options =
        OPTIONS({"weight-bits", "4"}, {"weight-only", "true"}, {"smooth", cases[_i].smooth},
                {"repair", "false"});
    ck_assert_double_gt(agreement_db(g, quantize(g, &samples, options), &others),
                        agreement_db(g, quantize(g, NULL, options), &others) + cases[_i].gain_db);
}
END_TEST

static fxq_graph *gated_with_loud_channels(void) {
    fxq_graph *g = with_random_weights(GATED);
    static const struct {
        const char *name;
        int64_t rows, columns;
    } weights[] = {{"g", 64, 1}, {"b", 96, 64}, {"c", 48, 96}, {"d", 40, 48}};
    for (size_t w = 0; w < COUNT_OF(weights); w++)
        for (int64_t i = 0; i < weights[w].rows * weights[w].columns; i++)
            floats_of(g, weights[w].name)[i] *= i / weights[w].columns % 16 ? 1 : 12;
    return g;
}

START_TEST(smoothing_keeps_the_function_and_folds_where_it_can) {
    fxq_graph *g = gated_with_loud_channels();
    fxq_samples samples = random_samples(g, 12);
    fxq_graph *q = quantize(g, &samples, OPTIONS({"weight-bits", "8"}));
    fxq_graph *plain = quantize(
        g, &samples, OPTIONS({"weight-bits", "8"}, {"smooth", "false"}, {"search", "false"}));
    ck_assert_int_eq(count_ops(q, "mul"), 2);
    ck_assert_int_eq(count_ops(q, "round_blocks"), 4);
    ck_assert_double_gt(agreement_db(g, q, &samples),
                        fmax(agreement_db(g, plain, &samples) + 2, 32));
}
END_TEST

START_TEST(stored_statistics_give_the_same_model) {
    fxq_graph *g = gated_with_loud_channels();
    fxq_samples samples = random_samples(g, 12);
    fxq_stats *first = fxq_calibrate(g, &samples, OPTIONS({"shard", "0/2"}));
    fxq_stats *second = fxq_calibrate(g, &samples, OPTIONS({"shard", "1/2"}));
    fxq_stats_merge(second, first);
    fxq_stats_save(second, "all.stats");
    fxq_stats *loaded = fxq_stats_load(ctx, "all.stats");
    fxq_quantize_options *options = OPTIONS({"weight-bits", "4"}, {"search", "false"});
    const char *direct = text_of(quantize(g, &samples, options), FXQ_DUMP_WEIGHTS);
    options->stats = loaded;
    ck_assert(strcmp(text_of(quantize(g, NULL, options), FXQ_DUMP_WEIGHTS), direct) == 0);
    fxq_stats_free(first);
    fxq_stats_free(second);
    fxq_stats_free(loaded);
}
END_TEST

START_TEST(harm_is_ranked_through_smoothing) {
    fxq_graph *g = gated_with_loud_channels();
    fxq_samples samples = random_samples(g, 12);
    fxq_graph *q =
        quantize(g, &samples, OPTIONS({"weight-bits", "8"}, {"qconfig-name", "4-bit", "down"}));
    fxq_harm *harm = fxq_measure_harm(g, q, &samples, NULL);
    assert_ok();
    ck_assert_str_eq(text_string(&warnings), "");
    ck_assert_int_eq(harm->layer_count, 5);
    ck_assert_str_eq(harm->layers[0]->name, "down");
    ck_assert_double_gt(harm->layers[0]->share, 0.7);
    fxq_harm_free(harm);
}
END_TEST

static void keep_move(void *user, const fxq_setting *setting, int64_t macs) {
    (void)macs;
    fxq_setting *list = user;
    while (list->name)
        list++;
    *list = (fxq_setting){"qconfig-name", arena_string(scratch, setting->value),
                          arena_string(scratch, setting->key)};
}

/* Sixty layers add a little each. One more gives the difference of two like halves of its input, so
 * its rounding errors do not cancel as its weights do. */
START_TEST(repair_gives_the_harmful_layer_eight_bits) {
    fxq_graph *g = with_random_weights(arena_format(
        scratch,
        "%%h0 = placeholder : f32[n, 32]\n%s%%w = get_attr : f32[32, 64] = range(-4, 4)\n"
        "%%both = concat(%%h60, %%h60, axis=1)\n%%bad = linear(%%both, %%w)\n"
        "%%y = add(%%bad, %%h60)\noutput(%%y)",
        repeated("%w# = get_attr : f32[32, 32] = range(-0.01, 0.01)\n%l# = linear(%h^, %w#)\n"
                 "%h# = add(%h^, %l#)\n",
                 60)));
    float *w = floats_of(g, "w");
    for (int64_t row = 0; row < 32; row++, w += 64)
        for (int64_t c = 0; c < 32; c++)
            w[32 + c] = random_real(-0.5F, 0.5F) - w[c];
    fxq_samples samples = random_samples(g, 16);
    fxq_setting moves[64] = {{"weight-bits", "4"}};
    fxq_verdict *verdict = NULL;
    fxq_quantize_options options = {sizeof options,     moves,         1,
                                    .threads = 1,       .user = moves, .moved = keep_move,
                                    .verdict = &verdict};
    fxq_graph *q = quantize(g, &samples, &options);
    ck_assert(verdict->grade == FXQ_GRADE_GOOD && verdict->repair_count == 1);
    assert_contains(verdict->repairs[0], "8 bits for");
    fxq_verdict_free(verdict);
    ck_assert_int_eq(layout_of(q, "bad")->bits, 8);
    options = (fxq_quantize_options){sizeof options, moves, .threads = 1};
    while (moves[options.setting_count].name)
        options.setting_count++;
    ck_assert_int_le(options.setting_count, 1 + 6);
    ck_assert(strcmp(text_of(quantize(g, &samples, &options), FXQ_DUMP_WEIGHTS),
                     text_of(q, FXQ_DUMP_WEIGHTS)) == 0);
}
END_TEST

START_TEST(a_floor_takes_eight_bits_before_float) {
    fxq_graph *g = with_random_weights(ONE_LAYER);
    fxq_samples samples = random_samples(g, 12);
    fxq_graph *q = quantize(g, &samples, OPTIONS({"weight-bits", "4"}, {"min-sqnr", "33"}));
    ck_assert_int_eq(layout_of(q, "y")->bits, 8);
}
END_TEST

START_TEST(what_cannot_be_honoured_is_named) {
    static const struct {
        fxq_setting other;
        const char *message;
    } cases[] = {
        {{"weight-bits", "3"}, "[unsupported] weight-bits: there is no width '3'"},
        {{"block", "20"}, "[unsupported] block: a block of 20 does not suit target 'cpu'"},
        {{"block", "0"}, "block: expected a whole number from 1"},
        {{"target", "tensorrt"},
         "[unsupported] weight-bits: target 'tensorrt' has no block weights"},
        {{"float16", "true"}, "block weights cannot go with floats or float16"},
        {{"form", "native"}, "block weights cannot go with the native form"},
        {{"weight", "mse"}, "`weight` cannot be honoured"},
        {{"qconfig-op", "static 4-bit", "linear"}, "block weights cannot go with static ranges"},
        {{"qconfig-op", "8-bit weight=mse", "linear"}, "block weights take no observer"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_quantize_check(ctx, OPTIONS({"weight-bits", "4"}, cases[i].other));
        assert_error(cases[i].message);
    }
    fxq_quantize_check(ctx, OPTIONS({"block", "32"}));
    assert_error("block: it needs `weight-bits`");
    fxq_quantize_check(ctx,
                       OPTIONS({"weight-bits", "4"}, {"block", "48"}, {"target", "onnxruntime"}));
    assert_error("[unsupported] a block of 48 does not suit target 'onnxruntime'");
    fxq_graph *g = with_random_weights(ONE_LAYER);
    floats_of(g, "w")[70] = NAN;
    ck_assert(!fxq_quantize(g, NULL, OPTIONS({"weight-bits", "4"})));
    assert_error("weight 'w' holds NaN or infinity");
}
END_TEST

START_TEST(the_command_needs_no_samples) {
    fxq_save(with_random_weights(ONE_LAYER), "layer.fxq");
    succeed("$FXQ quantize layer.fxq --weight-bits 4 --block 16 -o small.fxq --json");
    /* Three panels of 16 rows: half a byte a weight, and three bytes a block. */
    ck_assert_double_eq(reported("weight_bytes", NULL), 48 * (64 * 0.5 + 4 * 3));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, rounding_is_no_worse_than_plain_at_any_shape_and_size, 0, 32);
    tcase_add_loop_test(tests, each_width_and_mode_gives_its_form, 0, 5);
    tcase_add_loop_test(tests, samples_improve_the_rounding, 0, 4);
    tcase_add_test(tests, smoothing_keeps_the_function_and_folds_where_it_can);
    tcase_add_test(tests, stored_statistics_give_the_same_model);
    tcase_add_test(tests, harm_is_ranked_through_smoothing);
    tcase_add_test(tests, repair_gives_the_harmful_layer_eight_bits);
    tcase_add_test(tests, a_floor_takes_eight_bits_before_float);
    tcase_add_test(tests, what_cannot_be_honoured_is_named);
    tcase_add_test(tests, the_command_needs_no_samples);
}
