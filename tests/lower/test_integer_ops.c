/* The integer ops themselves: their rounding, their kernels, and what they refuse. */
#include "base/integer/requantize.h"
#include "lower/places.h"

#include "support/models.h"

static const char *const rounding_names[] = {"double", "single", "even", "away", "floor"};

typedef enum ties { TIES_UP, TIES_AWAY, TIES_EVEN, NO_ROUNDING } ties;

/* x / 2^bits by division, as the documents state it. */
static int64_t quotient(int64_t x, int bits, ties way) {
    const int64_t divisor = (int64_t)1 << bits;
    const int64_t below = x / divisor - (x % divisor < 0);
    const int64_t twice_the_rest = 2 * (x - below * divisor);
    const bool tie_goes_up = way == TIES_UP || (way == TIES_AWAY ? x > 0 : below % 2 != 0);
    return below + (way != NO_ROUNDING &&
                    (twice_the_rest > divisor || (twice_the_rest == divisor && tie_goes_up)));
}

START_TEST(each_rounding_follows_its_definition) {
    for (int i = 0; i < 200000; i++) {
        const int64_t most = INT32_MAX >> random_int(0, 30);
        const int64_t sum = random_int(-most - 1, most);
        const fixed_ratio r = {
            i % 2 ? 1 << 30 : (int32_t)random_int(0, INT32_MAX),
            (int32_t)random_int(i % 3 ? -8 : LEAST_SHIFT, i % 3 ? 2 : MOST_SHIFT)};
        const int64_t product = sum * r.multiplier;
        const int64_t high = quotient(product, 31 - (int)max64(r.shift, 0), TIES_UP);
        const int64_t expected[] = {
            [ROUNDING_DOUBLE] = quotient(high, (int)max64(-r.shift, 0), TIES_AWAY),
            [ROUNDING_SINGLE] = quotient(product, 31 - r.shift, TIES_UP),
            [ROUNDING_EVEN] = quotient(product, 31 - r.shift, TIES_EVEN),
            [ROUNDING_AWAY] = quotient(product, 31 - r.shift, TIES_AWAY),
            [ROUNDING_FLOOR] = quotient(product, 31 - r.shift, NO_ROUNDING),
        };
        for (int32_t mode = 0; mode < (int32_t)COUNT_OF(expected); mode++)
            if (requantize(sum, r, mode) != expected[mode])
                ck_abort_msg("%s of %lld by %d, %d", rounding_names[mode], (long long)sum,
                             r.multiplier, r.shift);
    }
    /* 5 / 4: the multiply rounds 2.5 up, and the shift rounds 1.5 up. */
    ck_assert_int_eq(requantize(5, (fixed_ratio){1 << 30, -1}, ROUNDING_DOUBLE), 2);
    ck_assert_int_eq(requantize(5, (fixed_ratio){1 << 30, -1}, ROUNDING_SINGLE), 1);
}
END_TEST

static const char *random_list(int count, int low, int high) {
    const char *list = "";
    for (int i = 0; i < count; i++)
        list = arena_format(scratch, "%s%s%d", list, i ? ", " : "", (int)random_int(low, high));
    return list;
}

static const char *const types[] = {"s8", "u8", "s16"};

static fxq_graph *random_layer(void) {
    const int axes = (int)random_int(1, 3);
    const bool is_depthwise = random_int(0, 2) == 0;
    const bool is_last = random_int(0, 1);
    const int groups = (int)random_int(1, is_depthwise ? 80 / axes : 3);
    const int inputs = is_depthwise ? 1 : (int)random_int(1, axes == 1 ? 250 : 9);
    const int filters = groups * (is_depthwise ? 1 : (int)random_int(1, 7));
    const char *type = types[random_int(0, 2)];
    const bool is_wide = type == types[2];
    const char *sizes = random_list(axes, 5, 6);
    return with_random_weights(arena_format(
        scratch,
        "%%x = placeholder : %s[n, %s]\n%%w = get_attr : s8[%d, %d, %s] = range(-128, 127)\n"
        "%%b = get_attr : %s[%d] = range(-9999, 9999)\n%%m = get_attr : s32[%d] = range(9999, "
        "999999)\n"
        "%%s = get_attr : s8[%d] = range(%s)\n%%z = get_attr : s8[%d] = range(-128, 127)\n"
        "%%y = %s(%%x, %%w, %%b, %%m, %%s, %s, groups=%d, channels_last=%s, stride=[%s], "
        "dilation=[%s], pad_before=[%s], pad_after=[%s], x_zero=%d, y_zero=3, rounding=%s, "
        "dtype=s16, "
        "qmin=-30000, qmax=30000)\noutput(%%y)",
        type,
        is_last ? arena_format(scratch, "%s, %d", sizes, groups * inputs)
                : arena_format(scratch, "%d, %s", groups * inputs, sizes),
        filters, inputs, random_list(axes, 1, 3), is_wide ? "s64" : "s32", filters, filters,
        filters, is_wide ? "-1, 1" : "7, 9", filters,
        random_int(0, 2) ? "int_conv" : "int_conv_transpose", random_int(0, 2) ? "none" : "%z",
        groups, is_last ? "true" : "false", random_list(axes, 1, 2), random_list(axes, 1, 2),
        random_list(axes, 0, 2), random_list(axes, 0, 2), (int)random_int(0, 127),
        rounding_names[random_int(0, ROUNDING_FLOOR)]));
}

static void assert_kernels_agree(const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *expected = interpret(g, inputs);
    place p;
    EACH_PLACE(p) {
        ck_assert_msg(same_bytes(run_on(g, inputs, p.backend, p.isa, p.threads), expected),
                      "%s %s: %s", p.backend, p.isa, text_of(g, 0));
    }
}

START_TEST(a_layer_s_kernel_has_the_bytes_of_its_eval) {
    seed((uint64_t)_i + 1);
    for (int i = 0; i < 8; i++) {
        const fxq_graph *g = random_layer();
        const fxq_tensor *x = random_inputs(g);
        for (int64_t k = 0; x->dtype == FXQ_S16 && k < tensor_count(x); k++)
            element_set_integer(x, k, random_int(INT16_MIN, INT16_MAX));
        assert_kernels_agree(g, x);
    }
}
END_TEST

#define LINEAR(x, depth, bias, multiplier, shift, literals)                            \
    "%x = placeholder : " x "[1, " depth "]\n%w = get_attr : s8[1, " depth             \
    "] = range(-128, -128)\n"                                                          \
    "%b = get_attr : " bias "\n%m = get_attr : s32[1] = [" multiplier "]\n"            \
    "%s = get_attr : s8[1] = [" shift "]\n%y = int_linear(%x, %w, %b, %m, %s" literals \
    ")\noutput(%y)"
#define TO_S32 ", dtype=s32, qmin=-2147483648, qmax=2147483647"

START_TEST(the_longest_sums_are_exact) {
    static const struct {
        const char *source;
        int64_t code, expected;
    } cases[] = {
        {LINEAR("s16", "3000", "s64[1] = [0]", "16384", "7", TO_S32), INT16_MIN, 3000 * 4096},
        {LINEAR("u8", "200000", "s64[1] = [0]", "16384", "10", TO_S32), 255, -200000 * 255},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const fxq_graph *g = with_random_weights(cases[i].source);
        const fxq_tensor *x = random_inputs(g);
        for (int64_t k = 0; k < tensor_count(x); k++)
            element_set_integer(x, k, cases[i].code);
        ck_assert_int_eq(element_integer(interpret(g, x), 0), cases[i].expected);
        assert_kernels_agree(g, x);
    }
}
END_TEST

START_TEST(a_layer_that_could_overflow_does_not_run) {
    static const char *const cases[][2] = {
        {LINEAR("s16", "512", "s32[1] = [0]", "1", "0", ""), "could overflow the type of `bias`"},
        {LINEAR("s8", "2", "s32[1] = [2147483000]", "1", "0", ""), "could overflow the type"},
        {LINEAR("s16", "2000", "s64[1] = [0]", "2000000000", "0", ""), "could pass 2^62"},
        {LINEAR("s8", "2", "s32[1] = [0]", "1", "31", ""), "a shift is out of range"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const fxq_graph *g = with_random_weights(cases[i][0]);
        ck_assert_ptr_null(fxq_run(open_session(g, "cpu", NULL, 1), random_inputs(g), 1));
        assert_error(cases[i][1]);
    }
}
END_TEST

START_TEST(bad_literals_are_refused) {
    static const char *const cases[][2] = {
        {"int_rescale(%x, x_zero=40000)", "`x_zero` does not fit s16"},
        {"int_rescale(%x, qmax=200)", "the code range does not fit s8"},
        {"int_rescale(%x, dtype=f32)", "`dtype` must be u8, s8, s16 or s32"},
        {"int_rescale(%x, multiplier=-1)", "a multiplier must be from 0"},
        {"int_add(%x, %x, extra_bits=30)", "could pass 2^62"},
        {"int_matmul(%x, %x)", "could pass 2^62"},
        {"int_lookup(%x, %t)", "2^n + 1 entries"},
        {"int_softmax(%x, %t)", "a vector of 512 entries"},
        {"int_layer_norm(%x, %k, %t, multiplier=1, extra_bits=12)", "could overflow"},
        {"int_rescale(%huge)", "under 2^30 elements"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        parse("%%x = placeholder : s16[8, 8]\n%%t = placeholder : s32[8]\n%%k = placeholder : "
              "s16[8]\n"
              "%%huge = placeholder : s8[65536, 16384]\n%%y = %s\noutput(%%y)",
              cases[i][0]);
        assert_bad_input(cases[i][1]);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_rounding_follows_its_definition);
    tcase_add_loop_test(tests, a_layer_s_kernel_has_the_bytes_of_its_eval, 0, 10);
    tcase_add_test(tests, the_longest_sums_are_exact);
    tcase_add_test(tests, a_layer_that_could_overflow_does_not_run);
    tcase_add_test(tests, bad_literals_are_refused);
}
