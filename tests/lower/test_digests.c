/* Whole models give the same bytes on every machine: their outputs, statistics and quantized files
 * match the digests in digests.txt, on each backend and instruction set and at any thread count.
 *
 * After a deliberate change to some arithmetic, write that file anew:
 *
 *     FXQ_NEW_DIGESTS=1 build/tests/test-digests | grep = >tests/lower/digests.txt
 *
 * All places must still agree with the first. */
#include "base/checksum.h"
#include "lower/places.h"
#include "support/models.h"

#include <stdio.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define WEIGHT(name, shape, size) \
    "%" name " = get_attr : f32[" shape "] = range(-" size ", " size ")\n"
#define POSITIVE(name, shape) "%" name " = get_attr : f32[" shape "] = range(0.5, 1.5)\n"
#define PADDED "pad_before=[1, 1], pad_after=[1, 1]"

/* clang-format off */
static const char cnn[] =
    "%x = placeholder : f32[1, 3, 21, 23]\n"
    WEIGHT("stem", "32, 3, 3, 3", "0.4") WEIGHT("wide", "32, 32, 3, 3", "0.1")
    WEIGHT("deep", "32, 1, 3, 3", "0.6") WEIGHT("gate", "32, 32, 1, 1", "0.3")
    WEIGHT("grouped", "24, 8, 1, 3", "0.3") WEIGHT("up", "24, 6, 3, 3", "0.2")
    WEIGHT("head", "10, 32", "0.5") WEIGHT("b", "32", "0.2") POSITIVE("v", "32")
    "%c1 = conv(%x, %stem, stride=[2, 2], " PADDED ")\n"
    "%n1 = batch_norm(%c1, %v, %b, %b, %v)\n"
    "%r1 = relu(%n1)\n"
    "%c2 = conv(%r1, %wide, %b, " PADDED ")\n"
    "%sum = add(%c2, %r1)\n"
    "%r2 = relu(%sum)\n"
    "%c3 = conv(%r2, %deep, %b, groups=32, " PADDED ")\n"
    "%s3 = silu(%c3)\n"
    "%squeezed = mean(%s3, axes=[2, 3])\n"
    "%c4 = conv(%squeezed, %gate, %b)\n"
    "%s4 = sigmoid(%c4)\n"
    "%gated = mul(%s3, %s4)\n"
    "%p = max_pool(%gated, kernel=[2, 2], stride=[2, 2])\n"
    "%c5 = conv(%p, %grouped, groups=4)\n"
    "%n5 = group_norm(%c5, groups=3)\n"
    "%h5 = hardswish(%n5)\n"
    "%c6 = conv_transpose(%h5, %up, stride=[2, 2])\n"
    "%a6 = avg_pool(%c6, kernel=[3, 3], " PADDED ")\n"
    "%map = softmax(%a6, axis=1)\n"
    "%m = mean(%p, axes=[2, 3])\n"
    "%flat = reshape(%m, shape=[1, 32])\n"
    "%logits = linear(%flat, %head)\n"
    "output(%logits, %map)\n";

static const char transformer[] =
    "%x = placeholder : f32[1, 37, 48]\n"
    "%mask = placeholder : f32[1, 1, 1, 37]\n"
    "%scale = get_attr : f32[] = [0.25]\n"
    WEIGHT("wq", "48, 48", "0.2") WEIGHT("wk", "48, 48", "0.2") WEIGHT("wv", "48, 48", "0.2")
    WEIGHT("wo", "48, 48", "0.2") WEIGHT("w1", "100, 48", "0.2") WEIGHT("w2", "48, 100", "0.1")
    WEIGHT("b", "48", "0.1") POSITIVE("g", "48")
    "%n = layer_norm(%x, %g, %b)\n"
    "%q0 = linear(%n, %wq, %b)\n"
    "%q1 = reshape(%q0, shape=[1, 37, 3, 16])\n"
    "%q = transpose(%q1, perm=[0, 2, 1, 3])\n"
    "%k0 = linear(%n, %wk, %b)\n"
    "%k1 = reshape(%k0, shape=[1, 37, 3, 16])\n"
    "%k = transpose(%k1, perm=[0, 2, 3, 1])\n"
    "%v0 = linear(%n, %wv, %b)\n"
    "%v1 = reshape(%v0, shape=[1, 37, 3, 16])\n"
    "%v = transpose(%v1, perm=[0, 2, 1, 3])\n"
    "%scores = matmul(%q, %k)\n"
    "%scaled = mul(%scores, %scale)\n"
    "%masked = add(%scaled, %mask)\n"
    "%weights = softmax(%masked)\n"
    "%heads = matmul(%weights, %v)\n"
    "%back = transpose(%heads, perm=[0, 2, 1, 3])\n"
    "%joined = reshape(%back, shape=[1, 37, 48])\n"
    "%out = linear(%joined, %wo, %b)\n"
    "%sum = add(%out, %x)\n"
    "%r = rms_norm(%sum, %g)\n"
    "%inner = linear(%r, %w1)\n"
    "%active = gelu(%inner)\n"
    "%outer = linear(%active, %w2, %b)\n"
    "%y = add(%outer, %sum)\n"
    "%m = mean(%y, axes=[1])\n"
    "%pooled = tanh(%m)\n"
    "output(%y, %pooled)\n";

static const char recurrent[] =
    "%x = placeholder : f32[9, 2, 40, 1]\n"
    "%floor = get_attr : f32[] = [0.01]\n"
    WEIGHT("bands", "20, 21", "0.2") WEIGHT("lw", "72, 20", "0.3") WEIGHT("lr", "72, 18", "0.3")
    WEIGHT("lb", "72", "0.2") WEIGHT("gw", "54, 18", "0.3") WEIGHT("gr", "54, 18", "0.3")
    WEIGHT("gb", "54", "0.2") WEIGHT("head", "12, 18", "1")
    "%spectrum = dft(%x, axis=2, length=40, onesided=true)\n"
    "%squares = mul(%spectrum, %spectrum)\n"
    "%summed = sum(%squares, axes=[3])\n"
    "%power = reshape(%summed, shape=[9, 2, 21])\n"
    "%raised = add(%power, %floor)\n"
    "%level = log(%raised)\n"
    "%features = linear(%level, %bands)\n"
    "%l = lstm(%features, %lw, %lr, %lb, %lb)\n"
    "%ly = getitem(%l, index=0)\n"
    "%g = gru(%ly, %gw, %gr, %gb, %gb, reverse=true, linear_before_reset=true)\n"
    "%gy = getitem(%g, index=0)\n"
    "%logits = linear(%gy, %head)\n"
    "%y = softmax(%logits)\n"
    "output(%y)\n";
/* clang-format on */

static const struct {
    const char *name, *source;
} models[] = {{"cnn", cnn}, {"transformer", transformer}, {"recurrent", recurrent}};

static const struct {
    const char *name;
    fxq_setting setting;
} forms[] = {
    {"static", {"method", "minmax"}},
    {"entropy", {"method", "entropy"}},
    {"dynamic", {"dynamic", "true"}},
};

enum { SAMPLES = 6 };

/* Checks one place's digest. `first` starts as 0, and keeps what the first place gave. */
static void check_digest(const char *name, uint64_t digest, uint64_t *first, place p) {
    assert_ok();
    const char *line = TEXT("%s = %016llx\n", name, (unsigned long long)digest);
    const char *where = TEXT("%s, %s, %d threads", p.backend, p.isa ? p.isa : "any", p.threads);
    if (*first) {
        ck_assert_msg(digest == *first, "%s differs from the first place on %s", name, where);
    } else if (setting("FXQ_NEW_DIGESTS", NULL)) {
        ck_assert(fputs(line, stdout) >= 0 && fflush(stdout) == 0);
    } else {
        const char *stored = read_file(source_path("tests/lower/digests.txt"), NULL);
        ck_assert_msg(strstr(stored, line), "on %s, digests.txt lacks %s", where, line);
    }
    *first = digest;
}

static uint64_t file_digest(const char *path) {
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    return checksum(bytes, size, 0);
}

/* Each set runs on one thread and on several. */
static void check_outputs(const char *name, const fxq_graph *g, const fxq_tensor *inputs) {
    uint64_t first = 0;
    place p;
    EACH_PLACE(p) {
        for (p.threads = 1; p.threads <= (p.isa ? 3 : 1); p.threads++) {
            const fxq_tensor *y = run_on(g, inputs, p.backend, p.isa, p.threads);
            assert_ok();
            uint64_t digest = 0;
            for (int i = 0; i < fxq_graph_output_count(g); i++)
                digest = checksum(y[i].data, tensor_bytes(&y[i]), digest);
            check_digest(TEXT("%s outputs", name), digest, &first, p);
        }
    }
}

static fxq_graph *seeded_model(size_t index) {
    seed(index);
    return with_random_weights(models[index].source);
}

START_TEST(a_float_model_gives_its_stored_bytes) {
    fxq_graph *g = seeded_model((size_t)_i);
    check_outputs(TEXT("%s float", models[_i].name), g, random_inputs(g));
}
END_TEST

START_TEST(calibration_gives_its_stored_bytes) {
    fxq_graph *g = seeded_model((size_t)_i);
    const fxq_samples samples = random_samples(g, SAMPLES);
    uint64_t first = 0;
    place p;
    EACH_PLACE(p) {
        const fxq_quantize_options options = {sizeof options, .threads = p.threads, .isa = p.isa};
        fxq_stats *stats = fxq_calibrate(g, &samples, &options);
        assert_ok();
        fxq_stats_save(stats, "model.stats");
        fxq_stats_free(stats);
        check_digest(TEXT("%s statistics", models[_i].name), file_digest("model.stats"), &first, p);
    }
}
END_TEST

START_TEST(a_quantized_model_gives_its_stored_bytes) {
    size_t model = (size_t)_i / COUNT_OF(forms);
    size_t form = (size_t)_i % COUNT_OF(forms);
    const char *name = TEXT("%s %s", models[model].name, forms[form].name);
    fxq_graph *g = seeded_model(model);
    const fxq_samples samples = random_samples(g, SAMPLES);
    fxq_graph *quantized = NULL;
    uint64_t first = 0;
    place p;
    EACH_PLACE(p) {
        const fxq_quantize_options options = {sizeof options, &forms[form].setting, 1,
                                              .threads = p.threads, .isa = p.isa};
        quantized = keep(fxq_quantize(g, &samples, &options));
        assert_ok();
        fxq_save(quantized, "model.fxq");
        check_digest(TEXT("%s file", name), file_digest("model.fxq"), &first, p);
    }
    ck_assert_int_gt(count_ops(quantized, "dequantize"), 0);
    check_outputs(name, quantized, random_inputs(g));
}
END_TEST

/* x86 gives 0 / 0 the sign bit, and Arm does not. */
START_TEST(a_folded_nan_is_the_standard_one) {
    fxq_graph *g = parse("%%zero = get_attr : f32[] = [0]\n%%y = div(%%zero, %%zero)\noutput(%%y)");
    fxq_run_passes(g, "fold", NULL);
    ck_assert_mem_eq(constant_of(arg(g->output, 0))->data, &(uint32_t){0x7fc00000}, sizeof(float));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_folded_nan_is_the_standard_one);
    tcase_add_loop_test(tests, a_float_model_gives_its_stored_bytes, 0, COUNT_OF(models));
    tcase_add_loop_test(tests, calibration_gives_its_stored_bytes, 0, COUNT_OF(models));
    tcase_add_loop_test(tests, a_quantized_model_gives_its_stored_bytes, 0,
                        COUNT_OF(models) * COUNT_OF(forms));
}
