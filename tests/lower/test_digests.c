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
#include "support/whole_models.h"

#include <stdio.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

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

static const char *released(const char *name) {
    return source_path(TEXT("tests/compat/%s", name));
}

/* The suite `stored` compares these with what the releases gave, and needs more than the core. */
START_TEST(a_released_file_gives_its_stored_bytes) {
    static const char *const names[] = {"0.1/float.fxq", "0.1/int8.fxq", "0.1/int8.fxir",
                                        "0.2/metadata.fxq"};
    const fxq_graph *g = keep(fxq_load(ctx, released(names[_i])));
    check_outputs(names[_i], g, random_inputs(g));
}
END_TEST

START_TEST(released_statistics_give_their_stored_bytes) {
    const fxq_graph *g = keep(fxq_load(ctx, released("0.1/float.fxq")));
    fxq_stats *stats = fxq_stats_load(ctx, released("0.1/float.stats"));
    const fxq_quantize_options options = {sizeof options, .stats = stats};
    fxq_save(keep(fxq_quantize(g, NULL, &options)), "model.fxq");
    fxq_stats_free(stats);
    assert_ok();
    check_digest("0.1/float.stats file", file_digest("model.fxq"), &(uint64_t){0}, (place){"cpu"});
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
    tcase_add_loop_test(tests, a_released_file_gives_its_stored_bytes, 0, 4);
    tcase_add_test(tests, released_statistics_give_their_stored_bytes);
}
