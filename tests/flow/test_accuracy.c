/* Graphs of each kind that ruins a plain quantizer, the passes that improve on rounding, and the
 * floor. Models are scored on samples that they were not calibrated on. */
#include "support/models.h"

#define INPUT "%x = placeholder : f32[64, 8]\n%w = get_attr : f32[8, 8] = range(-1, 1)\n"
#define IMAGE \
    "%x = placeholder : f32[1, 4, 12, 12]\n%w = get_attr : f32[4, 4, 3, 3] = range(-0.3, 0.3)\n"
#define LOUD "%loud = get_attr : f32[8] = [1.0, 1.0, 300.0, 1.0, 1.0, 1.0, 1.0, 200.0]\n"
#define SCALAR(name, value) "%" name " = get_attr : f32[] = [" value "]\n"

/* Scaling the columns of a constant, which simplifying folds. */
#define QUIET_W LOUD "%quiet = div(%w, %loud)\n"

static const struct {
    const char *kind, *graph;
} traps[] = {
    {"a mask in a bias, before a pool",
     IMAGE "%b = get_attr : f32[4] = [0.0, -1e9, 0.0, 0.0]\n%a = conv(%x, %w, %b)\n"
           "%p = max_pool(%a, kernel=[2, 2])\n%r = relu(%p)\n%y = conv(%r, %w)\noutput(%y)"},
    {"a mask added between layers",
     INPUT "%m = get_attr : f32[64, 1] = range(0, 1)\n" SCALAR("low", "-3e38") SCALAR(
         "half", "0.5") "%c = less(%m, %half)\n%a = linear(%x, %w)\n%k = where(%c, %low, %a)\n"
                        "%s = softmax(%k, axis=0)\n%y = linear(%s, %w)\noutput(%y)"},
    {"a concat of unlike ranges, into a layer",
     INPUT SCALAR("k", "500.0") "%big = mul(%w, %k)\n%small = div(%w, %k)\n%a = linear(%x, %w)\n"
                                "%b = linear(%x, %big)\n%c = concat(%a, %b, axis=1)\n%v = "
                                "concat(%w, %small, axis=1)\n"
                                "%y = linear(%c, %v)\noutput(%y)"},
    {"a concat of unlike ranges, cut apart again",
     IMAGE SCALAR("k",
                  "500.0") "%big = mul(%w, %k)\n%a = conv(%x, %w)\n%b = conv(%x, %big)\n"
                           "%c = concat(%a, %b, axis=1)\n%s = slice(%c, axis=1, start=0, count=4)\n"
                           "%y = conv(%s, %w)\noutput(%y)"},
    {"one layer with boxes and scores, cut apart", IMAGE
     "%k = get_attr : f32[4, 1, 1, 1] = [600.0, 600.0, 1.0, 1.0]\n%both = mul(%w, %k)\n"
     "%a = conv(%x, %both)\n%s = slice(%a, axis=1, start=2, count=2)\n%y = tanh(%s)\noutput(%y)"},
    {"a flat softmax",
     "%x = placeholder : f32[8, 600]\n%w = get_attr : f32[8, 600] = range(-1, 1)\n"
     "%s = softmax(%x)\n%y = linear(%s, %w)\noutput(%y)"},
    {"zero and tiny channels with a bias",
     INPUT "%k = get_attr : f32[8, 1] = [0.0, 1e-12, 1e-30, 1.0, 1.0, 1.0, 1.0, 1.0]\n"
           "%b = get_attr : f32[8] = range(1, 2)\n%v = mul(%w, %k)\n%a = linear(%x, %v, %b)\n"
           "%r = relu(%a)\n%y = linear(%r, %w)\noutput(%y)"},
    {"a sum past 32 bits",
     "%x = placeholder : f32[1, 140000]\n%w = get_attr : f32[2, 140000] = range(0.9, 1)\n" SCALAR(
         "k", "9.0") "%a = add(%x, %k)\n%y = linear(%a, %w)\noutput(%y)"},
    {"a weight and a bias that rescaled layers share", INPUT LOUD
     "%b = get_attr : f32[8] = range(-1, 1)\n%quiet = div(%w, %loud)\n"
     "%n = layer_norm(%x, %loud, %b)\n%a = linear(%n, %quiet, %b)\n%m = layer_norm(%a, %b, %b)\n"
     "%y = linear(%m, %quiet, %b)\noutput(%y)"},
    {"a relu whose input is read again",
     IMAGE "%a = conv(%x, %w)\n%r = relu(%a)\n%b = conv(%r, %w)\n%c = conv(%a, %w)\n"
           "%y = add(%b, %c)\noutput(%y)"},
    {"a clamp that leaves out zero", INPUT
     "%a = linear(%x, %w)\n%c = clamp(%a, min=0.5, max=2.0)\n%y = linear(%c, %w)\noutput(%y)"},
    {"padding far from the values",
     IMAGE SCALAR("k",
                  "3.0") "%a = add(%x, %k)\n%p = pad(%a, axis=3, before=2, after=0, value=-1.5)\n"
                         "%y = conv(%p, %w, pad_before=[1, 0], pad_after=[2, 1])\noutput(%y)"},
    {"rows of padding, which must stay zero through a layer",
     INPUT SCALAR("half", "0.5") "%m = get_attr : f32[64, 1] = range(0, 1)\n"
                                 "%c = less(%m, %half)\n%keep = cast(%c, dtype=f32)\n%e = "
                                 "exp(%x)\n%p = mul(%e, %keep)\n"
                                 "%a = linear(%p, %w)\n%y = rms_norm(%a, eps=1e-20)\noutput(%y)"},
    {"one score among many boxes, cut out",
     "%x = placeholder : f32[64, 8]\n%w = get_attr : f32[16, 8] = range(-500, 500)\n"
     "%v = get_attr : f32[1, 8] = range(-1, 1)\n%both = concat(%w, %v)\n%a = linear(%x, %both)\n"
     "%s = slice(%a, axis=1, start=16, count=1)\n%boxes = slice(%a, axis=1, start=0, count=8)\n"
     "%k = get_attr : f32[1, 8] = range(0, 1e-6)\n%b = linear(%boxes, %k)\n%e = tanh(%s)\n"
     "%y = add(%e, %b)\noutput(%y)"},
    {"a concat of unlike ranges, into a depthwise layer",
     IMAGE SCALAR("k", "300.0") "%big = mul(%w, %k)\n%small = div(%w, %k)\n%a = conv(%x, %w)\n"
                                "%b = conv(%x, %big)\n%c = concat(%a, %b, axis=1)\n%u = get_attr : "
                                "f32[8, 1, 3, 3] = range(-1, 1)\n"
                                "%d = conv(%c, %u, groups=8)\n%v = concat(%w, %small, axis=1)\n%y "
                                "= conv(%d, %v)\noutput(%y)"},
    {"a dead channel in a residual sum", IMAGE
     "%b = get_attr : f32[4] = [0.0, -1000.0, 0.0, 0.0]\n%a = conv(%x, %w, %b)\n%n = neg(%x)\n"
     "%m = abs(%n)\n%c = conv(%m, %w)\n%s = add(%a, %c)\n%r = relu(%s)\n%y = conv(%r, "
     "%w)\noutput(%y)"},
    {"taps that read mostly padding",
     "%x = placeholder : f32[16, 4, 1, 1]\n%w = get_attr : f32[4, 4, 7, 7] = range(-1, 1)\n"
     "%b = get_attr : f32[4] = range(0.01, 0.02)\n%a = exp(%x)\n"
     "%y = conv(%a, %w, %b, pad_before=[3, 3], pad_after=[3, 3])\noutput(%y)"},
    {"outlier channels before a global pool", IMAGE
     "%k = get_attr : f32[4, 1, 1] = [1.0, 400.0, 1.0, 1.0]\n%a = conv(%x, %w)\n%b = mul(%a, %k)\n"
     "%r = relu(%b)\n%m = mean(%r, axes=[2, 3])\n%f = reshape(%m, shape=[1, 4])\n"
     "%v = get_attr : f32[1, 4] = [1.0, 0.0025, 0.5, 0.7]\n%y = linear(%f, %v)\noutput(%y)"},
    {"outlier channels in the input",
     INPUT QUIET_W "%a = mul(%x, %loud)\n%y = linear(%a, %quiet)\noutput(%y)"},
    {"outlier channels after a gelu",
     INPUT QUIET_W "%a = linear(%x, %w)\n%b = mul(%a, %loud)\n%g = gelu(%b)\n"
                   "%y = linear(%g, %quiet)\noutput(%y)"},
    {"outlier channels through a relu and a pool",
     IMAGE "%k = get_attr : f32[4, 1, 1] = [1.0, 400.0, 1.0, 1.0]\n%quiet = div(%w, %k)\n"
           "%a = conv(%x, %w)\n%b = mul(%a, %k)\n%r = relu(%b)\n%p = max_pool(%r, kernel=[2, 2])\n"
           "%y = conv(%p, %quiet)\noutput(%y)"},
    {"outlier channels in a residual sum",
     INPUT QUIET_W "%a = linear(%x, %w)\n%b = mul(%a, %loud)\n%c = linear(%b, %quiet)\n"
                   "%d = mul(%c, %loud)\n%s = add(%d, %b)\n%y = linear(%s, %quiet)\noutput(%y)"},
};

static void assert_weights_are_int8(const fxq_graph *q) {
    EACH_NODE(n, q) {
        if (n->op && n->op->macs_per_element)
            ck_assert(arg(n, 1)->op && arg(arg(n, 1), 0)->results->dtype == FXQ_S8);
    }
}

START_TEST(defaults_survive_each_kind_of_trap) {
    fxq_graph *g = with_random_weights(traps[_i / 2].graph);
    fxq_samples samples = random_samples(g, 32);
    fxq_samples others = random_samples(g, 8);
    fxq_graph *q = keep(fxq_quantize(
        g, &samples, OPTIONS({"target", _i % 2 ? "onnxruntime" : "cpu"}, {"search", "false"})));
    double db = agreement_db(g, q, &others);
    ck_assert_msg(db > 31, "%s: %.1f dB", traps[_i / 2].kind, db);
    assert_weights_are_int8(q);
}
END_TEST

START_TEST(rows_of_unlike_ranges_get_a_scale_each) {
    fxq_graph *g = with_random_weights(INPUT SCALAR(
        "k", "500.0") "%big = mul(%x, %k)\n%c = concat(%x, %big)\n%a = linear(%c, %w)\n"
                      "%y = slice(%a, start=0, count=64)\noutput(%y)");
    fxq_samples samples = random_samples(g, 8);
    fxq_graph *q = keep(fxq_quantize(g, &samples, NULL));
    ck_assert_double_gt(agreement_db(g, q, &samples), 38);
    assert_weights_are_int8(q);
}
END_TEST

START_TEST(a_clamp_does_not_turn_a_stray_infinity_into_a_range) {
    fxq_graph *g = with_random_weights(
        INPUT "%c = clamp(%x, min=-1e4, max=1e4)\n%y = linear(%c, %w)\noutput(%y)");
    fxq_samples samples = random_samples(g, 8);
    ((float *)samples.read(samples.user, 1)->data)[3] = INFINITY;
    ((float *)samples.read(samples.user, 2)->data)[9] = -INFINITY;
    ck_assert_double_gt(agreement_db(g, keep(fxq_quantize(g, &samples, NULL)), &samples), 38);
    assert_contains(text_string(&warnings), "sample 2 gives NaN or infinity in 'x'");
}
END_TEST

START_TEST(an_infinite_mask_in_the_samples_is_kept) {
    fxq_graph *g = small_encoder();
    fxq_samples samples = random_samples(g, 8);
    for (int i = 0; i < 8; i++)
        *(float *)samples.read(samples.user, i)[1].data = -INFINITY;
    ck_assert_double_gt(agreement_db(g, keep(fxq_quantize(g, &samples, NULL)), &samples), 30);
}
END_TEST

START_TEST(a_large_table_is_quantized_unless_it_has_outliers) {
    fxq_graph *g = with_random_weights(arena_format(
        scratch,
        "%%i = placeholder : s64[n]\n%%u = get_attr : f32[8192, 8] = range(-1, 1)\n%s"
        "%%t = mul(%%u, %%%s)\n%%e = gather(%%t, %%i)\n%%w = get_attr : f32[8, 8] = range(-1, 1)\n"
        "%%y = linear(%%e, %%w)\noutput(%%y)",
        LOUD SCALAR("two", "2.0"), _i ? "loud" : "two"));
    fxq_graph *q = keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"})));
    ck_assert_int_eq(count_ops(q, "dequantize"), _i ? 2 : 3);
}
END_TEST

static fxq_graph *unequal_pair(void) {
    return with_random_weights(INPUT QUIET_W
                               "%a = linear(%x, %w)\n%b = mul(%a, %loud)\n%r = relu(%b)\n"
                               "%y = linear(%r, %quiet)\noutput(%y)");
}

static double score_with(const fxq_graph *g, const fxq_samples *samples,
                         const fxq_quantize_options *options) {
    return agreement_db(g, keep(fxq_quantize(g, samples, options)), samples);
}

START_TEST(rescaling_keeps_the_float_result_and_helps) {
    static const char *const passes[][2] = {{"equalize", "simplify, equalize"},
                                            {"smooth", "simplify, smooth(stats=all.stats)"}};
    fxq_graph *g = unequal_pair();
    fxq_samples samples = random_samples(g, 32);
    fxq_stats *stats = fxq_calibrate(g, &samples, NULL);
    fxq_stats_save(stats, "all.stats");
    fxq_stats_free(stats);
    fxq_graph *alone = keep(fxq_graph_clone(g));
    fxq_run_passes(alone, passes[_i][1], NULL);
    ck_assert_double_gt(agreement_db(g, alone, &samples), 110);
    ck_assert_int_eq(count_ops(alone, "mul"), 0);
    fxq_run_passes(keep(fxq_graph_clone(alone)), "prepare, convert(stats=all.stats)", NULL);
    assert_error("a pass has rescaled it since");

    ck_assert_double_lt(score_with(g, &samples, OPTIONS({"smooth", "false"}, {"repair", "false"})),
                        15);
    ck_assert_double_gt(
        score_with(alone, &samples, OPTIONS({"smooth", "false"}, {"repair", "false"})), 35);
    ck_assert_double_gt(
        score_with(g, &samples,
                   OPTIONS({"smooth", "false"}, {"repair", "false"}, {passes[_i][0], "true"})),
        35);
}
END_TEST

/* Three-bit weights, and inputs whose mean is far from zero. */
START_TEST(bias_correction_and_weight_ranges_lower_the_error) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[64, 200]\n%u = get_attr : f32[8, 200] = range(-1, 1)\n"
        "%b = get_attr : f32[8] = range(-1, 1)\n"
        "%square = mul(%u, %u)\n%w = mul(%square, %u)\n%a = exp(%x)\n"
        "%y = linear(%a, %w, %b)\noutput(%y)");
    fxq_samples samples = random_samples(g, 8);
    fxq_stats *stats = fxq_calibrate(g, &samples, NULL);
    fxq_stats_save(stats, "all.stats");
    fxq_stats_free(stats);
    static const char *const steps[] = {"dce", "correct-bias(stats=all.stats)",
                                        "weight-ranges, correct-bias(stats=all.stats)"};
    double db[3];
    for (int i = 0; i < 3; i++) {
        fxq_graph *q = keep(fxq_graph_clone(g));
        fxq_run_passes(q, "simplify", NULL);
        fxq_prepare(q, OPTIONS({"weight", "(qmin=-3, qmax=3, paired=false)"}));
        fxq_run_passes(q, arena_format(scratch, "%s, convert(stats=all.stats)", steps[i]), NULL);
        db[i] = agreement_db(g, q, &samples);
    }
    ck_assert_msg(db[1] > db[0] + 3 && db[2] > db[1] + 0.1, "%.1f %.1f %.1f", db[0], db[1], db[2]);
}
END_TEST

/* The rows of `spiky` differ ten-thousandfold, which only a scale for each row can follow. */
static fxq_graph *with_a_bad_layer(void) {
    return with_random_weights(
        "%x = placeholder : f32[64, 8]\n%w = get_attr : f32[8, 8] = range(-1, 1)\n"
        "%wide = get_attr : f32[64, 8] = range(-1, 1)\n%e = get_attr : f32[64, 1] = range(0, 9)\n"
        "%k = exp(%e)\n%a = linear(%x, %w) from \"first\"\n%spiky = mul(%a, %k)\n"
        "%b = linear(%spiky, %w) from \"bad\"\n%calm = div(%b, %k)\n"
        "%y = linear(%calm, %wide) from \"last\"\noutput(%y)");
}

static text moves;

static void log_move(void *user, const fxq_setting *setting, int64_t macs) {
    (void)user;
    text_format(&moves, "%s %s=%s %d;", setting->name, setting->key, setting->value, (int)macs);
}

START_TEST(a_floor_moves_only_the_guilty_layer) {
    fxq_graph *g = with_a_bad_layer();
    fxq_samples samples = random_samples(g, 8);
    const char *target = _i ? "xnnpack" : "cpu";
    const char *to = _i ? "float" : "dynamic";
    ck_assert_double_lt(score_with(g, &samples, OPTIONS({"target", target}, {"repair", "false"})),
                        15);
    fxq_quantize_options *options = OPTIONS({"target", target}, {"min-sqnr", "30"});
    moves = (text){.ctx = ctx};
    options->moved = log_move;
    fxq_graph *q = keep(fxq_quantize(g, &samples, options));
    ck_assert_double_ge(agreement_db(g, q, &samples), 30);
    ck_assert_str_eq(text_string(&moves), arena_format(scratch, "qconfig-name bad=%s 4096;", to));
    text_free(&moves);

    fxq_graph *again =
        keep(fxq_quantize(g, &samples, OPTIONS({"target", target}, {"qconfig-name", to, "bad"})));
    ck_assert_str_eq(text_of(again, FXQ_DUMP_WEIGHTS), text_of(q, FXQ_DUMP_WEIGHTS));
    fxq_quantize(g, &samples, OPTIONS({"min-sqnr", "100"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "only the float model reaches the floor");
}
END_TEST

static double penalise_the_first_layer(void *user, const fxq_graph *candidate) {
    (void)user;
    return arg(node_named(candidate, "a"), 1)->op ? 0.5 : 0.9;
}

START_TEST(a_floor_can_be_on_the_callers_metric) {
    fxq_graph *g = with_a_bad_layer();
    fxq_quantize_options options = {sizeof options,
                                    &(fxq_setting){"dynamic", "true"},
                                    1,
                                    .metric = penalise_the_first_layer,
                                    .floor = 0.8,
                                    .moved = log_move};
    moves = (text){.ctx = ctx};
    keep(fxq_quantize(g, NULL, &options));
    assert_ok();
    ck_assert_str_eq(text_string(&moves), "qconfig-name first=float 4096;");
    text_free(&moves);
    options.floor = 0.95;
    fxq_quantize(g, NULL, &options);
    assert_error("the float model itself scores 0.9");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, defaults_survive_each_kind_of_trap, 0, 2 * COUNT_OF(traps));
    tcase_add_test(tests, rows_of_unlike_ranges_get_a_scale_each);
    tcase_add_test(tests, a_clamp_does_not_turn_a_stray_infinity_into_a_range);
    tcase_add_test(tests, an_infinite_mask_in_the_samples_is_kept);
    tcase_add_loop_test(tests, a_large_table_is_quantized_unless_it_has_outliers, 0, 2);
    tcase_add_loop_test(tests, rescaling_keeps_the_float_result_and_helps, 0, 2);
    tcase_add_test(tests, bias_correction_and_weight_ranges_lower_the_error);
    tcase_add_loop_test(tests, a_floor_moves_only_the_guilty_layer, 0, 2);
    tcase_add_test(tests, a_floor_can_be_on_the_callers_metric);
}
