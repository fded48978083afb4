/* Float layers give the bytes of their eval everywhere, and that eval is close to a sum in double.
 */
#include "lower/places.h"
#include "support/models.h"

#include <float.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])

static const float *floats_of(const fxq_tensor *t) {
    return t->data;
}

/* The sign of a zero counts, and that of a NaN does not. */
static void assert_same_floats(const fxq_tensor *expected, const fxq_tensor *actual,
                               const char *where) {
    ck_assert(same_type(expected, actual));
    for (int64_t i = 0, count = tensor_count(expected); i < count; i++) {
        float a = floats_of(expected)[i];
        float b = floats_of(actual)[i];
        if (isnan(a) ? !isnan(b) : a != b || !signbit(a) != !signbit(b))
            ck_abort_msg("%s: element %lld is %a, not %a", where, (long long)i, b, a);
    }
}

static void compare_at(const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *expected = interpret(g, inputs);
    place p;
    EACH_PLACE(p) {
        const fxq_tensor *actual = run_on(g, inputs, p.backend, p.isa, p.threads);
        assert_ok();
        const char *where =
            TEXT("%.1500s%s, %d threads", text_of(g, 0), p.isa ? p.isa : p.backend, p.threads);
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            assert_same_floats(&expected[i], &actual[i], where);
    }
}

static void compare(const char *source) {
    fxq_graph *g = with_random_weights(source);
    compare_at(g, random_inputs(g));
}

/* Declares %w, as a constant or as an input. */
static const char *weight(bool is_fixed, const char *shape) {
    return is_fixed ? TEXT("%%w = get_attr : f32[%s] = range(-1, 1)\n", shape)
                    : TEXT("%%w = placeholder : f32[%s]\n", shape);
}

/* Each takes its own way through base/layer_order.h. */
static const struct {
    const char *x, *w, *literals;
} convolutions[] = {
    {"2, 48, 10, 13", "70, 48, 3, 3", ", pad_before=[1, 0], pad_after=[1, 2]"},
    {"2, 40, 10, 11", "32, 40, 3, 3", ", pad_before=[1, 1], pad_after=[1, 1]"},
    {"2, 32, 8, 8", "32, 32, 3, 3", ", pad_before=[1, 1], pad_after=[1, 1]"},
    {"1, 16, 4, 11, 12", "33, 16, 2, 3, 3", ", dilation=[2, 1, 1], pad_before=[1, 1, 1]"},
    {"2, 19, 7, 8", "19, 1, 3, 4", ", groups=19, pad_before=[2, 1]"},
    {"2, 5, 3, 7, 8", "5, 1, 1, 3, 4", ", groups=5"},
    {"2, 5, 3, 7, 8", "5, 1, 2, 3, 4", ", groups=5"},
    {"2, 2, 8205", "2, 1, 8200", ", groups=2"},
    {"1, 950, 4, 6", "5, 950, 3, 3", ", dilation=[1, 2], pad_before=[1, 1]"},
    {"1, 6, 53, 54", "4, 3, 53, 52", ", groups=2"},
    {"2, 1500, 4, 3", "3, 1500, 3, 2", ""},
};

static fxq_graph *convolution(size_t index, bool is_fixed) {
    const char *w = convolutions[index].w;
    return with_random_weights(TEXT("%%x = placeholder : f32[%s]\n%s"
                                    "%%b = get_attr : f32[%.*s] = range(-1, 1)\n"
                                    "%%y = conv(%%x, %%w, %%b%s)\noutput(%%y)",
                                    convolutions[index].x, weight(is_fixed, w),
                                    (int)strcspn(w, ","), w, convolutions[index].literals));
}

START_TEST(convolutions_give_the_same_bits) {
    fxq_graph *g = convolution((size_t)_i / 2, _i % 2);
    const fxq_tensor *x = random_inputs(g);
    compare_at(g, x);
    element_set_real(x, tensor_count(x) / 5, INFINITY);
    compare_at(g, x);
}
END_TEST

/* The weights are many enough for the threads to share their packing. */
START_TEST(a_computed_bias_and_a_residual_give_the_same_bits) {
    compare(TEXT("%%x = placeholder : f32[n, 200]\n%s%%b = placeholder : f32[200]\n"
                 "%%l = linear(%%x, %%w, %%b)\n%%early = neg(%%x)\n%%sum = add(%%l, %%early)\n"
                 "%%y = relu(%%sum)\noutput(%%y)",
                 weight(_i, "200, 200")));
}
END_TEST

START_TEST(an_infinity_changes_no_other_image) {
    fxq_graph *g = convolution(0, true);
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *before = run_on(g, x, "cpu", NULL, 2);
    element_set_real(x, 5, INFINITY);
    const fxq_tensor *after = run_on(g, x, "cpu", NULL, 2);
    int64_t half = tensor_count(after) / 2;
    ck_assert(isinf(floats_of(after)[5]));
    ck_assert_mem_eq(floats_of(before) + half, floats_of(after) + half, half * sizeof(float));
}
END_TEST

/* Products that underflow give -0, which a term of padding then turns into +0. */
START_TEST(zeros_have_the_same_sign) {
    static const char *const layers[] = {
        "conv(%x, %w, pad_before=[1, 1], pad_after=[1, 1])",
        "conv_transpose(%x, %w, stride=[2, 3])",
        "matmul(%x, %w)",
    };
    fxq_graph *g = with_random_weights(TEXT("%%x = placeholder : f32[2, 2, 3, 3]\n"
                                            "%%w = get_attr : f32[2, 2, 3, 3] = range(-1e-30, 0)\n"
                                            "%%y = %s\n%%r = relu(%%y)\noutput(%%r)",
                                            layers[_i]));
    const fxq_tensor *x = random_inputs(g);
    for (int64_t i = 0; i < tensor_count(x); i++)
        element_set_real(x, i, 1e-30);
    compare_at(g, x);
}
END_TEST

/* Each goes wrong if a sum is first rounded to a double, or kept in one. 641 * 6700417 is 2^32 + 1.
 */
static const struct {
    float x[2], w[2], bias, sum;
} hard_sums[] = {
    {{0x1.000002p0F}, {0x1.fffffcp-25F}, 0x1.000002p0F, 0x1.000002p0F}, /* just below a tie */
    {{641 * 0x1p-32F}, {6700417 * 0x1p-24F}, 1, 0x1.000002p0F},         /* just above one */
    {{1}, {0x1p-24F}, 1, 1},                                            /* a tie */
    {{1}, {0x1p-24F}, 0x1.000002p0F, 0x1.000004p0F},
    {{641 * 0x1p-100F}, {6700417 * 0x1p-82F}, 0x1p-127F, 0x1.000004p-127F}, /* a subnormal tie */
    {{0x1p-75F, 0x1p-75F}, {0x1.8p-76F, 0x1.8p-76F}, 0x1p-149F, 0x1p-149F},
    {{0x1p100F, 0x1p100F}, {0x1p40F, -0x1p40F}, 1, INFINITY},
    {{0x1.8p51F, 0x1.8p51F}, {0x1.8p51F, -0x1.8p51F}, FLT_MAX, INFINITY},
};

START_TEST(a_multiply_add_rounds_once) {
    fxq_graph *g = parse("%%x = placeholder : f32[1, 2]\n%%w = placeholder : f32[1, 2]\n"
                         "%%b = placeholder : f32[1]\n%%y = linear(%%x, %%w, %%b)\noutput(%%y)");
    const fxq_tensor *in = random_inputs(g);
    for (int sign = -1; sign <= 1; sign += 2) {
        for (int k = 0; k < 2; k++) {
            element_set_real(&in[0], k, hard_sums[_i].x[k]);
            element_set_real(&in[1], k, sign * (double)hard_sums[_i].w[k]);
        }
        element_set_real(&in[2], 0, sign * (double)hard_sums[_i].bias);
        ck_assert(element_real(interpret(g, in), 0) == sign * (double)hard_sums[_i].sum);
        compare_at(g, in);
    }
}
END_TEST

/* Short mantissas make ties common, and the exponents reach both ends of the range. */
START_TEST(ties_and_extremes_give_the_same_bits) {
    static const int exponents[][2] = {{-6, 6}, {-80, -60}, {-56, -48}, {46, 64}};
    fxq_graph *g = with_random_weights("%x = placeholder : f32[9, 70]\n"
                                       "%w = get_attr : f32[12, 70] = range(-1, 1)\n"
                                       "%y = linear(%x, %w)\noutput(%y)");
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *factors[] = {x, node_named(g, "w")->results};
    for (int k = 0; k < 2; k++) {
        for (int64_t i = 0; i < tensor_count(factors[k]); i++) {
            const int exponent = (int)random_int(exponents[_i][0], exponents[_i][1]);
            element_set_real(factors[k], i, ldexp((double)random_int(-4096, 4096), exponent - 12));
        }
    }
    compare_at(g, x);
}
END_TEST

START_TEST(transposed_convolutions_give_the_same_bits) {
    seed((uint64_t)_i);
    bool depthwise = _i % 5 == 0;
    int groups = depthwise ? PICK(3, 70) : PICK(1, 1, 2);
    int inputs = depthwise ? 1 : PICK(1, 5, 40);
    int filters = depthwise ? 1 : PICK(1, 3, 16, 70);
    const char *lists[6] = {"", "", "", "", "", ""};
    for (int axis = 0, spatial = 1 + _i % 3; axis < spatial; axis++) {
        int size = spatial == 1 ? PICK(1, 7, 300) : spatial == 2 ? PICK(1, 5, 12) : PICK(1, 2, 4);
        int taps = PICK(1, 2, 3, spatial == 1 ? 16 : 2);
        int stride = PICK(1, 2, 2, 3);
        int dilation = PICK(1, 1, 2);
        int spare = (size - 1) * stride + (taps - 1) * dilation;
        int before = (int)min64(PICK(0, 1, 2, -2), spare);
        int after = (int)min64(PICK(0, 0, 1, -1, 1000), spare - before);
        int values[] = {size, taps, stride, dilation, before, after};
        for (int i = 0; i < 6; i++)
            lists[i] = TEXT("%s%s%d", lists[i], axis ? ", " : "", values[i]);
    }
    compare(TEXT("%%x = placeholder : f32[%d, %d, %s]\n%s%%b = get_attr : f32[%d] = range(-1, 1)\n"
                 "%%y = conv_transpose(%%x, %%w%s, stride=[%s], dilation=[%s], pad_before=[%s], "
                 "pad_after=[%s], groups=%d)\noutput(%%y)",
                 PICK(1, 1, 2), groups * inputs, lists[0],
                 weight(_i % 4, TEXT("%d, %d, %s", groups * inputs, filters, lists[1])),
                 groups * filters, _i % 7 ? ", %b" : "", lists[2], lists[3], lists[4], lists[5],
                 groups));
}
END_TEST

/* The first WITHOUT_BATCHES are single matrices. */
enum { WITHOUT_BATCHES = 8 };
static const struct {
    const char *left, *right;
} products[] = {
    {"1, 37", "37, 300"},     {"30, 70", "70, 330"},        {"300, 50", "50, 21"},
    {"700, 133", "133, 1"},   {"2, 33000", "33000, 1"},     {"2, 8300", "8300, 3"},
    {"40, 1", "1, 50"},       {"1, 300", "300, 700"},       {"2, 3, 7, 20", "3, 20, 150"},
    {"50, 4, 4", "50, 4, 4"}, {"3, 1, 13, 70", "2, 70, 5"}, {"9, 1, 5", "9, 5, 1"},
};

static fxq_graph *product(int index) {
    return parse("%%a = placeholder : f32[%s]\n%%b = placeholder : f32[%s]\n"
                 "%%y = matmul(%%a, %%b)\noutput(%%y)",
                 products[index].left, products[index].right);
}

START_TEST(matrix_products_give_the_same_bits) {
    fxq_graph *g = product(_i);
    compare_at(g, random_inputs(g));
}
END_TEST

START_TEST(recurrent_layers_give_the_same_bits) {
    static const struct {
        const char *op, *rest;
        int gates;
    } kinds[] = {
        {"rnn", ", reverse=true", 1},
        {"gru", "", 3},
        {"gru", ", linear_before_reset=true, reverse=true", 3},
        {"lstm", ", input_forget=true, g=scaled_tanh, g_alpha=2, g_beta=0.5", 4},
    };
    static const int shapes[][2] = {{7, 70}, {35, 9}, {1, 210}};
    seed((uint64_t)_i);
    int kind = _i % 4;
    int batch = shapes[_i / 4][0];
    int size = shapes[_i / 4][1];
    int rows = kinds[kind].gates * size;
    fxq_graph *g = with_random_weights(
        TEXT("%%lengths = placeholder : s32[%d]\n%%x = placeholder : f32[3, %d, 5]\n%s"
             "%%v = get_attr : f32[%d, 5] = range(-1, 1)\n%%b = get_attr : f32[%d] = range(-1, 1)\n"
             "%%all = %s(%%x, %%v, %%w, %%b, %%b, %%lengths%s)\n%%y = getitem(%%all, index=0)\n"
             "%%last = getitem(%%all, index=1)\noutput(%%y, %%last)",
             batch, batch, weight(_i % 3, TEXT("%d, %d", rows, size)), rows, rows, kinds[kind].op,
             kinds[kind].rest));
    const fxq_tensor *inputs = random_inputs(g);
    for (int i = 0; i < batch; i++)
        element_set_integer(inputs, i, i ? random_int(0, 3) : 3);
    compare_at(g, inputs);
}
END_TEST

static double decibels_from(const double *exact, const fxq_tensor *actual) {
    double signal = 0;
    double noise = 0;
    for (int64_t i = 0; i < tensor_count(actual); i++) {
        signal += exact[i] * exact[i];
        noise += pow(exact[i] - floats_of(actual)[i], 2);
    }
    return 10 * log10(signal / noise);
}

START_TEST(a_convolution_is_close_to_sums_in_double) {
    static const struct {
        int inputs, size;
        double least_db;
    } layers[] = {{20, 6, 125}, {64, 14, 108}, {1000, 4, 115}};
    int inputs = layers[_i].inputs;
    int size = layers[_i].size;
    int out = size - 2;
    fxq_graph *g = parse("%%x = placeholder : f32[1, %d, %d, %d]\n"
                         "%%w = placeholder : f32[32, %d, 3, 3]\n%%y = conv(%%x, %%w)\noutput(%%y)",
                         inputs, size, size, inputs);
    const fxq_tensor *in = random_inputs(g);
    double *exact = ARENA_NEW(scratch, double, (size_t)32 * out * out);
    for (int i = 0; i < 32 * out * out; i++)
        for (int k = 0; k < inputs * 9; k++)
            exact[i] += element_real(&in[0], (k / 9 * size + i / out % out + k / 3 % 3) * size +
                                                 i % out + k % 3) *
                        element_real(&in[1], i / (out * out) * inputs * 9 + k);
    ck_assert_double_gt(decibels_from(exact, interpret(g, in)), layers[_i].least_db);
}
END_TEST

START_TEST(a_matrix_product_is_close_to_sums_in_double) {
    fxq_graph *g = product(_i);
    const fxq_tensor *in = random_inputs(g);
    int64_t depth = in[0].shape[1];
    int64_t columns = in[1].shape[1];
    double *exact = ARENA_NEW(scratch, double, in[0].shape[0] * columns);
    for (int64_t i = 0; i < in[0].shape[0] * columns; i++)
        for (int64_t k = 0; k < depth; k++)
            exact[i] += element_real(&in[0], i / columns * depth + k) *
                        element_real(&in[1], k * columns + i % columns);
    ck_assert_double_gt(decibels_from(exact, interpret(g, in)), 115);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, convolutions_give_the_same_bits, 0, 2 * COUNT_OF(convolutions));
    tcase_add_loop_test(tests, a_computed_bias_and_a_residual_give_the_same_bits, 0, 2);
    tcase_add_test(tests, an_infinity_changes_no_other_image);
    tcase_add_loop_test(tests, zeros_have_the_same_sign, 0, 3);
    tcase_add_loop_test(tests, a_multiply_add_rounds_once, 0, COUNT_OF(hard_sums));
    tcase_add_loop_test(tests, ties_and_extremes_give_the_same_bits, 0, 4);
    tcase_add_loop_test(tests, transposed_convolutions_give_the_same_bits, 0, 60);
    tcase_add_loop_test(tests, matrix_products_give_the_same_bits, 0, COUNT_OF(products));
    tcase_add_loop_test(tests, recurrent_layers_give_the_same_bits, 0, 12);
    tcase_add_loop_test(tests, a_convolution_is_close_to_sums_in_double, 0, 3);
    tcase_add_loop_test(tests, a_matrix_product_is_close_to_sums_in_double, 0, WITHOUT_BATCHES);
}
