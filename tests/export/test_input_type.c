#include "support/models.h"

#include <fxq/data.h>

static float sample[6];

static const fxq_tensor *read_sample(void *user, int64_t index) {
    static const fxq_tensor t = {FXQ_F32, 4, {1, 3, 1, 2}, sample};
    (void)user, (void)index;
    return &t;
}

static const fxq_samples samples = {sizeof samples, .count = 1, NULL, read_sample};
static uint8_t pixels[] = {0, 255, 51, 102, 255, 0};

static fxq_graph *identity(const char *sizes) {
    return parse(
        "%%x = placeholder \"image\" : f32[%s]\n%%y = neg(%%x)\n%%z = neg(%%y)\noutput(%%z)",
        sizes);
}

static void assert_reads(const fxq_graph *g, fxq_tensor image, const float *expected) {
    assert_ok();
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
    ck_assert_str_eq(fxq_node_target(fxq_graph_input(g, 0)), "image");
    image.data = pixels;
    const float *actual = run_on(g, &image, "cpu", NULL, 1)->data;
    for (size_t i = 0; i < COUNT_OF(pixels); i++)
        ck_assert_float_eq_tol(actual[i], expected[i], 1e-4F);
}

START_TEST(samples_show_what_levels_mean) {
    static const struct {
        float low, high; /* of the samples */
        float black, white;
        bool warns;
    } cases[] = {
        {0.1F, 0.9F, 0, 1},      {3, 250.5F, 0, 255},  {0, 16, 0, 255},
        {-0.9F, 1, -1, 1, true}, {-2, 3, -2, 3, true}, {0, 5.5F, 0, 5.5F, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_graph *g = identity("n, 3, 1, 2");
        sample[0] = cases[i].low;
        sample[1] = cases[i].high;
        sample[2] = NAN;
        text_clear(&warnings);
        fxq_set_input_type(g, FXQ_U8, &samples, NULL);
        float expected[COUNT_OF(pixels)];
        for (size_t k = 0; k < COUNT_OF(pixels); k++)
            expected[k] =
                cases[i].black + (cases[i].white - cases[i].black) * (float)pixels[k] / 255;
        assert_reads(g, (fxq_tensor){FXQ_U8, 4, {1, 3, 1, 2}}, expected);
        ck_assert_int_eq(warnings.length > 0, cases[i].warns);
    }
}
END_TEST

START_TEST(mean_and_std_move_into_the_model) {
    fxq_data_options o = {sizeof o, .mean = {0.5F, 0.2F, 0}, .std = {0.5F, 0.1F, 2}};
    fxq_graph *first = identity("n, 3, 1, 2");
    fxq_set_input_type(first, FXQ_U8, &samples, &o);
    assert_reads(first, (fxq_tensor){FXQ_U8, 4, {1, 3, 1, 2}}, (float[]){-1, 1, 0, 2, 0.5F, 0});
    fxq_graph *last = identity("n, 1, 2, 3");
    fxq_set_input_type(last, FXQ_U8, NULL, &o);
    assert_reads(last, (fxq_tensor){FXQ_U8, 4, {1, 1, 2, 3}}, (float[]){-1, 8, 0.1F, -0.2F, 8, 0});

    fxq_graph *grey = identity("n, 1, 2, 2");
    const char *before = text_of(grey, 0);
    fxq_set_input_type(grey, FXQ_U8, NULL, &o);
    assert_error("three channels");
    ck_assert_str_eq(text_of(grey, 0), before);
}
END_TEST

static fxq_dtype input_type(const fxq_graph *g, int index) {
    return fxq_node_tensor(fxq_graph_input(g, index))->dtype;
}

START_TEST(only_the_inputs_that_suit_the_type_change) {
    fxq_graph *g = parse("%%size = placeholder : f32[2]\n%%x = placeholder : f32[1, 3, 4, 4]\n"
                         "%%i = placeholder : s64[1]\noutput(%%size, %%x, %%i)");
    fxq_graph *half = keep(fxq_graph_clone(g));
    fxq_set_input_type(g, FXQ_U8, NULL,
                       &(fxq_data_options){sizeof(fxq_data_options), .pixel_max = 255});
    ck_assert(input_type(g, 0) == FXQ_F32 && input_type(g, 1) == FXQ_U8 &&
              input_type(g, 2) == FXQ_S64);
    fxq_set_input_type(half, FXQ_F16, NULL, NULL);
    ck_assert(input_type(half, 0) == FXQ_F16 && input_type(half, 1) == FXQ_F16);
    ck_assert_int_eq(fxq_node_tensor(fxq_graph_output(half, 1))->dtype, FXQ_F32);
    fxq_set_input_type(half, FXQ_F32, NULL, NULL);
    ck_assert(input_type(half, 1) == FXQ_F32 && input_type(half, 2) == FXQ_S64);
    assert_ok();

    fxq_set_input_type(g, FXQ_S64, NULL, NULL);
    assert_error("must be u8, f16 or f32");
    fxq_set_input_type(parse("%%i = placeholder : s64[1]\noutput(%%i)"), FXQ_U8, NULL, NULL);
    assert_error("no float input");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, samples_show_what_levels_mean);
    tcase_add_test(tests, mean_and_std_move_into_the_model);
    tcase_add_test(tests, only_the_inputs_that_suit_the_type_change);
}
