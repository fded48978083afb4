/* Reductions, scans, searches, softmax, norms and pools: every kernel gives the bytes of its op's
 * eval, in any layout, and those are close to a computation in double. */
#include "exec/session.h"
#include "lower/places.h"
#include "support/models.h"

#include <string.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])

static const char *flag(void) {
    return random_int(0, 1) ? "true" : "false";
}

/* Ordinary values, or zeros of both signs among ties, or a few that are not finite. */
typedef enum { ORDINARY, TIES, NOT_FINITE, VALUE_KINDS } value_kind;

static void fill(const fxq_tensor *x, value_kind kind) {
    static const double ties[] = {0.0, -0.0, -0.0, -0.0};
    static const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, -INFINITY};
    const int64_t count = tensor_count(x);
    const double sign = PICK(1, -1);
    for (int64_t i = 0; i < count && x->dtype != FXQ_BOOL; i++) {
        if (x->dtype != FXQ_F32)
            element_set_integer(x, i,
                                kind == TIES
                                    ? random_int(-2, 2)
                                    : random_int(-INT32_MAX, INT32_MAX) * PICK(1, 1 << 30));
        else if (kind == TIES)
            element_set_real(x, i, sign * (random_int(0, 3) ? ties[random_int(0, 3)] : -1));
    }
    for (int i = 0; i < 6 && kind == NOT_FINITE && x->dtype == FXQ_F32; i++)
        element_set_real(x, random_int(0, count - 1), specials[random_int(0, 4)]);
    for (int64_t i = 0; i < count && kind == TIES && x->dtype == FXQ_BOOL; i++)
        element_set_integer(x, i, (random_int(0, 200) == 0) == (sign > 0));
}

static void assert_same(const fxq_graph *g, const fxq_tensor *expected, const fxq_tensor *actual,
                        place p) {
    assert_ok();
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        const fxq_tensor *a = &expected[i];
        const fxq_tensor *b = &actual[i];
        ck_assert(same_type(a, b));
        for (int64_t k = 0, count = tensor_count(a); k < count; k++)
            if (memcmp(element_address(a, k), element_address(b, k), dtypes[a->dtype].size) != 0 &&
                !(isnan(element_real(a, k)) && isnan(element_real(b, k))))
                ck_abort_msg(
                    "%s, %d threads: element %d of output %d is %.9g, not %.9g, in\n%.1500s",
                    p.isa ? p.isa : p.backend, p.threads, (int)k, i, element_real(b, k),
                    element_real(a, k), text_of(g, 0));
    }
}

static void compare_at(const fxq_graph *g, const fxq_tensor *x) {
    const fxq_tensor *expected = interpret(g, x);
    place p;
    EACH_PLACE(p) {
        assert_same(g, expected, run_on(g, x, p.backend, p.isa, p.threads), p);
    }
}

static void compare(const char *source, int round) {
    fxq_graph *g = with_random_weights(source);
    const fxq_tensor *x = random_inputs(g);
    fill(x, (value_kind)(round % VALUE_KINDS));
    compare_at(g, x);
}

/* [blocks, length, width], around each size at which the kernels change their method. */
static const int shapes[][3] = {
    {37, 1, 1},   {70, 3, 1},   {19, 16, 1},   {35, 49, 1},   {5, 1024, 1},
    {6, 1100, 1}, {1, 3000, 1}, {2, 21001, 1}, {1, 70001, 1}, {9, 2, 2},
    {3, 7, 85},   {2, 16, 300}, {5, 17, 3},    {2, 49, 257},  {1, 40, 2200},
    {2, 300, 24}, {1, 1030, 5}, {1, 8200, 9},  {1, 130, 530}, {1, 2100, 33},
};

static const char *input_of(const char *dtype, int round) {
    const int *s = shapes[round % COUNT_OF(shapes)];
    return TEXT("%%x = placeholder : %s[%d, %d, %d]\n", dtype, s[0], s[1], s[2]);
}

static const char *searches(int round) {
    const int length = shapes[round % COUNT_OF(shapes)][1];
    return TEXT("%%high = amax(%%x, axes=[1])\n%%low = amin(%%x, axes=[1])\n"
                "%%first = argmax(%%x, axis=1, last=%s)\n%%least = argmin(%%x, axis=1, last=%s)\n"
                "%%top = topk(%%x, axis=1, count=%d, smallest=%s)\n"
                "%%values = getitem(%%top, index=0)\n%%places = getitem(%%top, index=1)\n",
                flag(), flag(), (int)min64(length, PICK(1, 5, 40, 41, 300)), flag());
}

static const char *arithmetic(void) {
    return TEXT("%%sum = sum(%%x, axes=[1])\n%%mean = mean(%%x, axes=[1])\n"
                "%%prod = prod(%%x, axes=[1])\n"
                "%%sums = cumsum(%%x, axis=1, exclusive=%s, reverse=%s)\n"
                "%%products = cumprod(%%x, axis=1, exclusive=%s, reverse=%s)\n",
                flag(), flag(), flag(), flag());
}

#define SEARCHES "%high, %low, %first, %least, %values, %places"
#define ARITHMETIC "%sum, %mean, %prod, %sums, %products"

START_TEST(lines_of_floats_give_the_same_bits) {
    seed((uint64_t)_i);
    compare(TEXT("%s%s%s%%soft = softmax(%%x, axis=1)\n%%log = log_softmax(%%x, axis=1)\n"
                 "output(%s, %%soft, %%log)",
                 input_of("f32", _i), searches(_i), arithmetic(), SEARCHES ", " ARITHMETIC),
            _i);
}
END_TEST

START_TEST(lines_of_integers_give_the_same_bits) {
    static const char *const types[] = {"s32", "s64", "u8", "s8", "u32", "u64", "s16"};
    seed((uint64_t)_i);
    const char *type = types[_i % 3 ? _i / 3 % 2 : 2 + _i / 3 % 5];
    compare(TEXT("%s%s%soutput(%s)", input_of(type, _i), searches(_i), arithmetic(),
                 SEARCHES ", " ARITHMETIC),
            _i / 2);
    compare(TEXT("%s%%any = amax(%%x, axes=[1])\n%%all = amin(%%x, axes=[1])\n"
                 "%%at = argmax(%%x, axis=1)\noutput(%%any, %%all, %%at)",
                 input_of("bool", _i)),
            _i % 2);
}
END_TEST

/* The pool moves the channels last, and the other ops follow it where that changes no bit. */
START_TEST(any_axes_give_the_same_bits_in_any_layout) {
    seed((uint64_t)_i);
    const char *axes = "";
    for (int axis = 0; axis < 4; axis++)
        axes = (_i + 1) >> axis & 1 ? TEXT("%s%s%d", axes, *axes ? ", " : "", axis) : axes;
    compare(TEXT("%%x = placeholder : f32[%d, %d, %d, %d]\n%%p = max_pool(%%x, kernel=[1, 2])\n"
                 "%%sum = sum(%%p, axes=[%s])\n%%mean = mean(%%p, axes=[%s])\n"
                 "%%prod = prod(%%p, axes=[%s])\n%%high = amax(%%p, axes=[%s])\n"
                 "%%soft = softmax(%%p, axis=%d)\n%%sums = cumsum(%%p, axis=%d)\n"
                 "%%at = argmin(%%p, axis=%d)\n%%norm = group_norm(%%p, groups=2)\n"
                 "output(%%sum, %%mean, %%prod, %%high, %%soft, %%sums, %%at, %%norm)",
                 PICK(2, 3), PICK(8, 22), PICK(1, 5, 60), PICK(4, 20), axes, axes, axes, axes,
                 _i % 4, _i % 4, _i % 4),
            _i / 15);
}
END_TEST

START_TEST(norms_give_the_same_bits) {
    seed((uint64_t)_i);
    const int *s = shapes[_i % 8];
    const int channels = PICK(6, 48);
    const char *weight = PICK(0, 1, 1) ? "%v" : "none";
    const char *bias = PICK(0, 1, 1) ? "%v" : "none";
    compare(TEXT("%%x = placeholder : f32[%d, %d]\n%%v = get_attr : f32[%d] = range(-2, 2)\n"
                 "%%a = layer_norm(%%x, %s, %s)\n%%b = rms_norm(%%x, %s, %s)\noutput(%%a, %%b)",
                 s[0], s[1], s[1], weight, bias, bias, weight),
            _i);
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[3, %d%s]\n%%v = get_attr : f32[%d] = range(-2, 2)\n"
             "%%y = group_norm(%%x, %s, %s, groups=%d)\noutput(%%y)",
             channels, (const char *[]){"", ", 5", ", 20, 23"}[_i % 3], channels, weight, bias,
             PICK(1, 2, channels)));
    const fxq_tensor *x = random_inputs(g);
    compare_at(g, x);
    const fxq_tensor *whole = interpret(g, x);
    fxq_run_passes(g, "cpu", NULL);
    ck_assert(count_ops(g, "group_norm") == 0 && same_bytes(whole, interpret(g, x)));
}
END_TEST

static const char *random_window(int spatial, const char **sizes) {
    const char *lists[6] = {"", "", "", "", "", ""};
    const bool is_global = random_int(0, 6) == 0;
    for (int axis = 0; axis < spatial; axis++) {
        const bool is_idle = random_int(0, 5) == 0;
        const int taps = is_idle ? 1 : PICK(1, 2, 2, 3, 3, 5, spatial < 3 ? 19 : 2);
        const int dilation = PICK(1, 1, 1, 2);
        const int size =
            (taps - 1) * dilation + (spatial == 1          ? PICK(1, 9, 1500)
                                     : axis + 1 == spatial ? PICK(1, 6, spatial < 3 ? 45 : 26)
                                                           : PICK(1, 4, spatial < 3 ? 14 : 3));
        const int usual[] = {size,
                             taps,
                             is_idle ? 1 : PICK(1, 2, 2, 3, 5),
                             dilation,
                             PICK(0, 0, 1, 3),
                             PICK(0, 0, 1, 3)};
        const int global[] = {size, size, 1, 1, 0, 0};
        for (int i = 0; i < 6; i++)
            lists[i] = TEXT("%s%s%d", lists[i], axis ? ", " : "",
                            is_global          ? global[i]
                            : is_idle && i > 3 ? 0
                                               : usual[i]);
    }
    *sizes = lists[0];
    return TEXT("kernel=[%s], stride=[%s], dilation=[%s], pad_before=[%s], pad_after=[%s], "
                "ceil_mode=%s",
                lists[1], lists[2], lists[3], lists[4], lists[5], flag());
}

START_TEST(pools_give_the_same_bits) {
    seed((uint64_t)_i);
    const char *sizes = NULL;
    const char *window = random_window(PICK(1, 2, 2, 2, 3), &sizes);
    const int channels = PICK(1, 3, 16, 70);
    const char *shape = _i % 2 ? TEXT("%d, %s, %d", PICK(1, 2), sizes, channels)
                               : TEXT("%d, %d, %s", PICK(1, 2), channels % 61, sizes);
    window = TEXT("%s, channels_last=%s", window, _i % 2 ? "true" : "false");
    const char *maxima =
        TEXT("%%a = max_pool(%%x, %s)\n%%at = argmax_pool(%%x, %s)\n", window, window);
    compare(TEXT("%%x = placeholder : f32[%s]\n%s%%b = avg_pool(%%x, %s, count_padding=%s)\n"
                 "output(%%a, %%at, %%b)",
                 shape, maxima, window, flag()),
            _i);
    if (_i % 5 == 0)
        compare(TEXT("%%x = placeholder : s8[%s]\n%soutput(%%a, %%at)", shape, maxima), _i);
    else
        compare(TEXT("%%x = placeholder : u8[%s]\n%s%%s = get_attr : f32[] = [0.02]\n"
                     "%%t = get_attr : f32[] = [0.015]\n%%z = get_attr : s32[] = [%d]\n"
                     "%%b = qavg_pool(%%x, %%s, %%z, %%t, %%z, %s, count_padding=%s)\n"
                     "output(%%a, %%at, %%b)",
                     shape, maxima, PICK(0, 77, 255), window, flag()),
                _i);
}
END_TEST

/* Each method, on images of several bands. */
START_TEST(large_pools_give_the_same_bits) {
    static const char *const shapes_and_layouts[][2] = {
        {"1, 3, 150, 131", "false"}, {"2, 41, 37, 35", "true"}, {"1, 2, 9, 40, 50", "false"}};
    seed((uint64_t)_i);
    const char *const *image = shapes_and_layouts[_i % 3];
    const char *depth = _i % 3 == 2 ? "2, " : "";
    const int taps = _i / 3 % 2 ? 3 : 8;
    const int stride = 1 + _i / 6;
    const char *window = TEXT("kernel=[%s%d, %d], stride=[%s2, %d], pad_before=[%s1, 2], "
                              "pad_after=[%s2, 1], ceil_mode=%s, channels_last=%s",
                              depth, taps, taps, depth, stride, depth, depth, flag(), image[1]);
    compare(TEXT("%%x = placeholder : f32[%s]\n%%q = placeholder : u8[%s]\n"
                 "%%s = get_attr : f32[] = [0.02]\n%%z = get_attr : s32[] = [77]\n"
                 "%%a = max_pool(%%x, %s)\n%%b = avg_pool(%%x, %s, count_padding=%s)\n"
                 "%%c = qavg_pool(%%q, %%s, %%z, %%s, %%z, %s, count_padding=%s)\n"
                 "output(%%a, %%b, %%c)",
                 image[0], image[0], window, window, flag(), window, flag()),
            _i / 2);
}
END_TEST

/* Sums of 16 bits must be widened in time. */
START_TEST(full_scale_codes_are_averaged_exactly) {
    fxq_graph *g = parse("%%x = placeholder : u8[1, 90, 100, %d]\n%%s = get_attr : f32[] = [1]\n"
                         "%%z = get_attr : s32[] = [0]\n%%y = qavg_pool(%%x, %%s, %%z, %%s, %%z, "
                         "kernel=[90, 100], channels_last=true)\noutput(%%y)",
                         (const int[]){1, 2, 33}[_i]);
    const fxq_tensor *x = random_inputs(g);
    memset(x->data, UINT8_MAX, tensor_bytes(x));
    ck_assert_int_eq(element_integer(interpret(g, x), 0), UINT8_MAX);
    compare_at(g, x);
}
END_TEST

START_TEST(none_of_them_runs_on_eval) {
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[2, 50, 30]\n%s%s%%soft = softmax(%%x, axis=1)\n"
             "%%norm = group_norm(%%x, groups=5)\n%%pool = avg_pool(%%x, kernel=[3])\n"
             "%%at = argmax_pool(%%x, kernel=[3], channels_last=true)\n"
             "output(%s, %%soft, %%norm, %%pool, %%at)",
             searches(1), arithmetic(), SEARCHES ", " ARITHMETIC));
    fxq_session *s = open_session(g, "cpu", NULL, 1);
    fxq_run(s, random_inputs(g), 1);
    assert_ok();
    for (size_t i = 0; i < s->program->steps.count; i++) {
        const fxq_node *n = s->program->steps.at[i].node;
        ck_assert_msg(s->calls[i].kernel, "%s has no kernel", n->op->name);
    }
    ck_assert_uint_ge(s->program->steps.count, 14);
}
END_TEST

START_TEST(zero_is_above_minus_zero) {
    fxq_graph *g = parse("%%x = placeholder : f32[4, 2]\n%%high = amax(%%x, axes=[1])\n"
                         "%%low = amin(%%x, axes=[1])\noutput(%%high, %%low)");
    const fxq_tensor *x = random_inputs(g);
    memcpy(x->data, (const float[]){0, 0, 0, -0.0F, -0.0F, 0, -0.0F, -0.0F}, tensor_bytes(x));
    const fxq_tensor *y = interpret(g, x);
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(signbit(element_real(&y[0], i)) != 0, i == 3);
        ck_assert_int_eq(signbit(element_real(&y[1], i)) != 0, i != 0);
    }
}
END_TEST

START_TEST(definitions_are_close_to_double) {
    const int length = (const int[]){5, 768, 1024, 5000, 300000}[_i];
    fxq_graph *g =
        parse("%%x = placeholder : f32[1, 1, %d]\n%%sum = sum(%%x, axes=[2])\n"
              "%%pool = avg_pool(%%x, kernel=[%d], pad_after=[1])\n"
              "%%soft = softmax(%%x)\n%%log = log_softmax(%%x)\n%%norm = layer_norm(%%x)\n"
              "output(%%sum, %%pool, %%soft, %%log, %%norm)",
              length, length);
    const fxq_tensor *x = random_inputs(g);
    float *values = x->data;
    double sum = 0;
    double squares = 0;
    double weights = 0;
    for (int i = 0; i < length; i++) {
        values[i] = 3 * values[i] + 4;
        sum += values[i];
        squares += (double)values[i] * values[i];
        weights += exp((double)values[i]);
    }
    const double mean = sum / length;
    const double spread = sqrt(squares / length - mean * mean + 1e-5);
    const fxq_tensor *y = interpret(g, x);
    ck_assert_double_eq_tol(element_real(&y[0], 0) / sum, 1, 2e-7);
    ck_assert_double_eq_tol(element_real(&y[1], 0) / mean, 1, 2e-7);
    double worst[3] = {0};
    for (int i = 0; i < length; i++) {
        worst[0] =
            fmax(worst[0], fabs(element_real(&y[2], i) * weights / exp((double)values[i]) - 1));
        worst[1] = fmax(worst[1], fabs(element_real(&y[3], i) - (values[i] - log(weights))));
        worst[2] = fmax(worst[2], fabs(element_real(&y[4], i) - (values[i] - mean) / spread));
    }
    ck_assert_double_lt(worst[0], 1e-6);
    ck_assert_double_lt(worst[1], 2e-6);
    ck_assert_double_lt(worst[2], 6e-7);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, lines_of_floats_give_the_same_bits, 0,
                        VALUE_KINDS * COUNT_OF(shapes));
    tcase_add_loop_test(tests, lines_of_integers_give_the_same_bits, 0, 2 * COUNT_OF(shapes));
    tcase_add_loop_test(tests, any_axes_give_the_same_bits_in_any_layout, 0, 30);
    tcase_add_loop_test(tests, norms_give_the_same_bits, 0, 24);
    tcase_add_loop_test(tests, pools_give_the_same_bits, 0, 90);
    tcase_add_loop_test(tests, large_pools_give_the_same_bits, 0, 18);
    tcase_add_loop_test(tests, full_scale_codes_are_averaged_exactly, 0, 3);
    tcase_add_test(tests, none_of_them_runs_on_eval);
    tcase_add_test(tests, zero_is_above_minus_zero);
    tcase_add_loop_test(tests, definitions_are_close_to_double, 0, 5);
}
