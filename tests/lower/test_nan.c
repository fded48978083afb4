/* NaN never becomes an ordinary answer, on any backend or instruction set. */
#include "lower/places.h"
#include "support/models.h"

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

#define PARAMETERS                                                    \
    "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [100]\n" \
    "%ones = get_attr : f32[70] = range(1, 1)\n%zs = get_attr : s32[70] = range(9, 9)\n"
#define CODES_OF_Y "%c = quantize(%y, %s, %z)\n%d = dequantize(%c, %s, %z)\n"
#define FIRST_ITEM "\n%q = getitem(%t, index=0)"

/* Each makes the codes %q from %x, f32[rows, 70]. %y has the same type, and no NaN. */
static const char *const quantizers[] = {
    "%q = quantize(%x, %s, %z)",
    "%q = quantize(%x, %s, %z, divide=true)",
    "%q = quantize(%x, %s, %z, dtype=s8, qmin=-128, qmax=127)",
    "%q = quantize(%x, %ones, %zs, axis=1)",
    "%t = quantize_native(%x, %s, %z)" FIRST_ITEM,
    "%t = quantize_dynamic(%x)" FIRST_ITEM,
    "%t = quantize_dynamic(%x, axis=1, method=onnx)" FIRST_ITEM,
    "%t = quantize_dynamic(%x, method=aten)" FIRST_ITEM,
    CODES_OF_Y "%a = add(%x, %d)\n%r = relu(%a)\n%q = quantize(%r, %s, %z)",
    CODES_OF_Y "%a = mul(%d, %x)\n%q = quantize(%a, %s, %z)",
    "%gate = get_attr : f32[70] = range(1, 2)\n%a = mul(%x, %gate)\n%q = quantize(%a, %s, %z)",
};

START_TEST(quantizing_nan_fails_the_run_and_names_the_input) {
    fxq_graph *g = with_random_weights(TEXT(
        "%%y = placeholder : f32[rows, 70]\n%%x = placeholder : f32[rows, 70]\n%s%s\noutput(%%q)",
        PARAMETERS, quantizers[_i]));
    place p;
    EACH_PLACE(p) {
        fxq_session *s = open_session(g, p.backend, p.isa, p.threads);
        for (int round = 0; round < 12; round++) {
            fxq_tensor type = {FXQ_F32, 2, {round ? random_int(1, 9) : 2000, 70}};
            fxq_tensor inputs[] = {random_tensor(type), random_tensor(type)};
            int64_t count = tensor_count(&type);
            int64_t at = round % 2 ? random_int(0, count - 1) : count - 1 - round;
            element_set_real(&inputs[1], at, NAN);
            ck_assert(!fxq_run(s, inputs, 2));
            assert_contains(fxq_error_message(ctx), "node %");
            assert_error("NaN cannot be quantized, and input 'x' holds one");
            element_set_real(&inputs[1], at, 3e38);
            ck_assert(fxq_run(s, inputs, 2));
        }
    }
}
END_TEST

/* Each gives the codes %q of a NaN, or of an infinity in a dynamic range, that it makes from the
 * codes %c or the floats %x. */
static const char *const makers[] = {
    "%r = sqrt(%x)\n%q = quantize(%r, %s, %z)",
    "%d = dequantize(%c, %s, %z)\n%r = log(%d)\n%q = quantize(%r, %s, %z)",
    "%one = get_attr : f32[] = [1]\n%a = add(%x, %one)\n%r = reciprocal(%a)\n"
    "%t = quantize_dynamic(%r)" FIRST_ITEM,
    "%k = get_attr : f32[2] = [1, nan]\n%q = quantize(%k, %s, %z)",
    "%k = get_attr : f32[] = [nan]\n%q = quantize(%x, %k, %z)",
    "%w = get_attr : s8[1, 2] = [1, 2]\n%b = get_attr : f32[1] = [nan]\n"
    "%q = qlinear(%c, %s, %z, %w, %s, %z, %b, %s, %z)",
    "%w = get_attr : s8[1, 2] = [1, 2]\n%b = get_attr : f32[1] = [nan]\n"
    "%q = qlinear(%c, %s, %z, %w, %s, %z, %b, %s, %z, function=silu)",
};

START_TEST(a_nan_that_the_model_computes_is_reported_too) {
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[2]\n%%c = placeholder : u8[2]\n%s%s\noutput(%%q)", PARAMETERS,
             makers[_i]));
    fxq_tensor inputs[] = {{FXQ_F32, 1, {2}, (float[]){1, -1}},
                           {FXQ_U8, 1, {2}, (uint8_t[]){200, 3}}};
    place p;
    EACH_PLACE(p) {
        ck_assert(!run_on(g, inputs, p.backend, p.isa, p.threads));
        assert_error("a value that cannot be quantized: NaN");
    }
    fxq_interpret(g, inputs, 2, NULL, NULL);
    assert_error("cannot be quantized");
}
END_TEST

START_TEST(infinities_saturate_and_an_allowed_nan_gives_the_zero_point) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[3]\n%k = placeholder : f32[]\n" PARAMETERS
        "%q = quantize(%x, %s, %z)\n%a = mul(%x, %k)\n%p = quantize(%a, %s, %z)\noutput(%q, %p)");
    float x[] = {INFINITY, -INFINITY, 1};
    fxq_tensor inputs[] = {{FXQ_F32, 1, {3}, x}, {FXQ_F32, 0, {0}, (float[]){INFINITY}}};
    for (int allowed = 0; allowed < 2; allowed++) {
        session_flags = allowed ? FXQ_RUN_ALLOW_NAN : 0;
        x[2] = allowed ? NAN : 1;
        place p;
        EACH_PLACE(p) {
            const fxq_tensor *y = run_on(g, inputs, p.backend, p.isa, p.threads);
            assert_ok();
            ck_assert_mem_eq(y[0].data, ((uint8_t[]){255, 0, allowed ? 100 : 200}), 3);
            ck_assert_mem_eq(y[1].data, ((uint8_t[]){255, 0, allowed ? 100 : 255}), 3);
        }
    }
}
END_TEST

static const fxq_tensor *tensor_of(const char *source) {
    fxq_graph *g = parse("%%t = get_attr : %s\noutput(%%t)", source);
    assert_ok();
    return node_named(g, "t")->results;
}

#define ROWS "f32[1, 3, 3] = [nan, 1, 2, 1, nan, nan, 3, inf, -inf]"
#define HEADS                                                                                 \
    "%q = get_attr : f32[1, 1, 3, 1] = [1, 1, 1]\n%v = get_attr : f32[1, 1, 2, 1] = [2, 4]\n" \
    "%s = get_attr : f32[] = [1]\n%low = get_attr : f32[] = [-inf]\n"                         \
    "%m = get_attr : f32[3, 2] = [0, 0, 0, -inf, -inf, -inf]\n"
#define KEYS(second) "f32[1, 1, 2, 1] = [0, " second "]"
#define BY_QUERY(values) "f32[1, 1, 3, 1] = [" values "]"

/* PyTorch's results. */
static const struct {
    const char *x, *body, *y;
} examples[] = {
    {ROWS, "%y = max_pool(%x, kernel=[3])", "f32[1, 3, 1] = [nan, nan, inf]"},
    {ROWS, "%y = argmax_pool(%x, kernel=[3])", "s64[1, 3, 1] = [0, 2, 1]"},
    {ROWS, "%y = argmin(%x, axis=2)", "s64[1, 3, 1] = [0, 1, 2]"},
    {ROWS, "%y = argmax(%x, axis=2)", "s64[1, 3, 1] = [0, 1, 1]"},
    {ROWS, "%y = amin(%x, axes=[2])", "f32[1, 3, 1] = [nan, nan, -inf]"},
    {ROWS, "%t = topk(%x, smallest=true)\n%y = getitem(%t, index=0)",
     "f32[1, 3, 1] = [1, 1, -inf]"},
    {ROWS, "%t = topk(%x)\n%y = getitem(%t, index=0)", "f32[1, 3, 1] = [nan, nan, inf]"},
    {"f32[2] = [nan, -2.5]", "%y = cast(%x, dtype=s32)", "s32[2] = [-2147483648, -2]"},
    {"f32[3] = [nan, inf, -inf]", "%y = gelu(%x)", "f32[3] = [nan, inf, nan]"},
    {KEYS("0"), HEADS "%y = attention(%q, %x, %v, %s, %m)", BY_QUERY("3, 2, nan")},
    {KEYS("0"), HEADS "%y = attention(%q, %x, %v, %s, %m, masked_to_zero=true)",
     BY_QUERY("3, 2, 0")},
    {KEYS("nan"), HEADS "%y = attention(%q, %x, %v, %s, %m, masked_to_zero=true)",
     BY_QUERY("nan, nan, nan")},
    {KEYS("inf"), HEADS "%y = attention(%q, %x, %v, %s, %m, masked_to_zero=true)",
     BY_QUERY("nan, nan, nan")},
    {KEYS("nan"), HEADS "%y = attention(%q, %x, %v, %s, %m, nan_to_zero=true)",
     BY_QUERY("0, 0, 0")},
    /* masked_fill() hides the score of a key that is NaN, also once it is fused. */
    {KEYS("nan"),
     HEADS "%k = transpose(%x, perm=[0, 1, 3, 2])\n%p = matmul(%q, %k)\n%hide = equal(%m, %low)\n"
           "%f = where(%hide, %low, %p)\n%w = softmax(%f)\n%y = matmul(%w, %v)",
     BY_QUERY("nan, 2, nan")},
    {KEYS("nan"), HEADS "%y = attention(%q, %x, %v, %s, %m, mask_fills=true)",
     BY_QUERY("nan, 2, nan")},
};

START_TEST(float_ops_treat_nan_as_pytorch_does) {
    const char *x = examples[_i].x;
    fxq_graph *g = parse("%%x = placeholder : %.*s\n%s\noutput(%%y)", (int)strcspn(x, "="), x,
                         examples[_i].body);
    place p;
    EACH_PLACE(p) {
        const fxq_tensor *y = run_on(g, tensor_of(x), p.backend, p.isa, p.threads);
        ck_assert_msg(sqnr_db(tensor_of(examples[_i].y), y) > 120, "%s on %s", examples[_i].body,
                      p.isa ? p.isa : p.backend);
    }
}
END_TEST

#define FILTERS(shape) "%w = get_attr : f32[" shape "] = range(-1, 1)\n"
#define PADDED "pad_before=[1, 1], pad_after=[1, 1]"

/* Each reads f32[2, 32, 13, 14]. */
static const char *const layers[] = {
    FILTERS("32, 32, 3, 3") "%c = conv(%x, %w, " PADDED ")\n%a = add(%c, %x)\n%y = relu(%a)",
    FILTERS("32, 1, 3, 3") "%c = conv(%x, %w, groups=32, " PADDED ")\n%y = clamp(%c, min=0, max=6)",
    FILTERS("12, 8, 3, 2") "%y = conv(%x, %w, groups=4, stride=[2, 1])",
    FILTERS("32, 3, 4, 4") "%y = conv_transpose(%x, %w, stride=[2, 2])",
    FILTERS("5, 14") "%l = linear(%x, %w)\n%y = relu(%l)",
    "%y = max_pool(%x, kernel=[3, 3], stride=[2, 2], " PADDED ")",
    "%y = avg_pool(%x, kernel=[3, 3], " PADDED ")",
    "%y = softmax(%x, axis=1)",
    "%y = layer_norm(%x)",
    "%y = group_norm(%x, groups=8)",
};

static bool holds_nan(const fxq_tensor *t) {
    for (int64_t i = 0; i < tensor_count(t); i++)
        if (isnan(element_real(t, i)))
            return true;
    return false;
}

START_TEST(nan_and_infinity_reach_only_the_results_that_depend_on_them) {
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[2, 32, 13, 14]\n%s\noutput(%%y)", layers[_i]));
    static const float special[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        const fxq_tensor *x = random_inputs(g);
        element_set_real(x, random_int(0, tensor_count(x) - 1), special[i]);
        const fxq_tensor *expected = interpret(g, x);
        ck_assert(!isnan(special[i]) || holds_nan(expected));
        place p;
        EACH_PLACE(p) {
            ck_assert_msg(sqnr_db(expected, run_on(g, x, p.backend, p.isa, p.threads)) > 100,
                          "%f in %s on %s", (double)special[i], layers[_i],
                          p.isa ? p.isa : p.backend);
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, float_ops_treat_nan_as_pytorch_does, 0, COUNT_OF(examples));
    tcase_add_loop_test(tests, nan_and_infinity_reach_only_the_results_that_depend_on_them, 0,
                        COUNT_OF(layers));
    tcase_add_loop_test(tests, quantizing_nan_fails_the_run_and_names_the_input, 0,
                        COUNT_OF(quantizers));
    tcase_add_loop_test(tests, a_nan_that_the_model_computes_is_reported_too, 0, COUNT_OF(makers));
    tcase_add_test(tests, infinities_saturate_and_an_allowed_nan_gives_the_zero_point);
}
