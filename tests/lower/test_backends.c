/* Random shapes and extreme values: every kernel on every instruction set against the op's eval. */
#include "support/lent.h"
#include "support/models.h"

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])

enum { EXACT = 0, ROUNDS = 150 };

static void assert_agrees(const fxq_graph *g, const fxq_tensor *expected, const fxq_tensor *actual,
                          double least_db, const char *where) {
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        double agreement = sqnr_db(&expected[i], &actual[i]);
        ck_assert_msg(least_db == EXACT ? agreement == INFINITY : agreement >= least_db,
                      "%s, output %d: %.1f dB in\n%.1800s", where, i, agreement, text_of(g, 0));
    }
}

/* Whatever the tolerance, the number of threads and the memory's owner must change no bit. */
static void compare_at(const fxq_graph *g, const fxq_tensor *inputs, double least_db) {
    const fxq_tensor *expected = interpret(g, inputs);
    assert_agrees(g, expected, run_on(g, inputs, "reference", NULL, 1), least_db, "reference");
    for (int i = 0; fxq_isa_name(i); i++) {
        if (!fxq_isa_available(fxq_isa_name(i)))
            continue;
        const fxq_tensor *alone = run_on(g, inputs, "cpu", fxq_isa_name(i), 1);
        assert_agrees(g, expected, alone, least_db, fxq_isa_name(i));
        fxq_session *s = open_session(g, "cpu", fxq_isa_name(i), 3);
        assert_agrees(g, alone, run_in_lent_memory(g, s, inputs, fxq_graph_input_count(g)), EXACT,
                      "3 threads, in lent memory");
    }
}

static void compare(const char *source, double least_db) {
    fxq_graph *g = with_random_weights(source);
    compare_at(g, random_inputs(g), least_db);
}

typedef struct layer_shape {
    const char *op, *input, *weight, *literals;
    int filters, depth;
} layer_shape;

static layer_shape random_linear(void) {
    int depth = PICK(1, 3, 4, 17, 64, 130, 700);
    int filters = PICK(1, 7, 16, 33, 64, 65, 150, 400);
    return (layer_shape){"linear",
                         TEXT("%d, %d, %d", PICK(1, 2), PICK(1, 2, 5, 6, 7, 13, 50), depth),
                         TEXT("%d, %d", filters, depth),
                         "",
                         filters,
                         depth};
}

static layer_shape random_conv(void) {
    bool depthwise = random_int(0, 3) == 0;
    int groups = depthwise ? PICK(2, 16, 19, 72) : PICK(1, 1, 1, 2, 3, 8);
    int inputs = depthwise ? 1 : PICK(1, 3, 4, 9, 32);
    int filters =
        groups * (depthwise ? 1 : PICK(1, 2, 5, 16, groups < 8 ? 40 : 4, groups < 8 ? 70 : 4));
    bool channels_last = random_int(0, 1);
    const char *lists[6] = {"", "", "", "", "", ""};
    int depth = inputs;
    for (int axis = 0, spatial = PICK(1, 2, 2, 2, 2, 3); axis < spatial; axis++) {
        int kernel = PICK(1, 1, 2, 3, 3, spatial < 3 ? 5 : 1);
        int dilation = PICK(1, 1, 2);
        int values[] = {(kernel - 1) * dilation + (int)random_int(1, spatial == 1   ? 80
                                                                     : spatial == 2 ? 12
                                                                                    : 2),
                        kernel,
                        PICK(1, 1, 2, 3),
                        dilation,
                        PICK(0, 0, 1, 2),
                        PICK(0, 0, 1, 3)};
        for (int i = 0; i < 6; i++)
            lists[i] = TEXT("%s%s%d", lists[i], axis ? ", " : "", values[i]);
        depth *= kernel;
    }
    int batch = PICK(1, 2);
    return (layer_shape){"conv",
                         channels_last ? TEXT("%d, %s, %d", batch, lists[0], groups * inputs)
                                       : TEXT("%d, %d, %s", batch, groups * inputs, lists[0]),
                         TEXT("%d, %d, %s", filters, inputs, lists[1]),
                         TEXT(", stride=[%s], dilation=[%s], pad_before=[%s], pad_after=[%s], "
                              "groups=%d, channels_last=%s",
                              lists[2], lists[3], lists[4], lists[5], groups,
                              channels_last ? "true" : "false"),
                         filters,
                         depth};
}

/* Large enough to be done in patches. */
static layer_shape random_3x3(void) {
    int inputs = PICK(32, 32, 64);
    int filters = PICK(32, 35, 72);
    return (layer_shape){
        "conv",
        TEXT("%d, %d, %d, %d", PICK(1, 2), inputs, PICK(11, 16, 21), PICK(14, 29, 36)),
        TEXT("%d, %d, 3, 3", filters, inputs),
        TEXT(", pad_before=[%d, %d], pad_after=[1, %d]", PICK(0, 1, 2), PICK(0, 1), PICK(0, 1, 3)),
        filters,
        9 * inputs};
}

/* Lines of several stretches or strips, and every number of vectors in the last panel. */
static layer_shape random_depthwise(void) {
    int channels = PICK(5, 12, 16, 24, 40, 64, 77);
    int width = PICK(3, 3, 3, 5, 5, 7);
    int height = PICK(width, width, width, width, 1, 2);
    int stride = PICK(1, 2);
    return (layer_shape){
        "conv",
        TEXT("%d, %d, %d, %d", PICK(1, 2), channels, PICK(7, 8, 21), PICK(7, 14, 61)),
        TEXT("%d, 1, %d, %d", channels, height, width),
        TEXT(", stride=[%d, %d], pad_before=[%d, %d], pad_after=[1, %d], groups=%d", stride, stride,
             PICK(0, 1, 4), PICK(0, 1, 4), PICK(0, 1, 4), channels),
        channels,
        height * width};
}

static layer_shape random_layer(int round) {
    return round % 40 == 1  ? random_3x3()
           : round % 5 == 2 ? random_depthwise()
           : round % 3      ? random_conv()
                            : random_linear();
}

static const char *random_activation(void) {
    return (const char *[]){"", ", min=0", ", min=-0.3, max=0.7"}[random_int(0, 2)];
}

static const char *params(const char *name, double scale) {
    return TEXT("%%%ss = get_attr : f32[] = [%g]\n%%%sz = get_attr : s32[] = [%d]\n", name, scale,
                name, PICK(0, 1, 77, 128, 255));
}

START_TEST(int8_layers_give_the_same_bits) {
    seed((uint64_t)_i);
    layer_shape l = random_layer(_i);
    const char *channels = random_int(0, 3) ? TEXT("%d", l.filters) : "";
    const char *arguments =
        TEXT("%%x, %%xs, %%xz, %%w, %%ws, %%wz, %s", random_int(0, 3) ? "%b" : "none");
    const char *literals = TEXT("%s%s", l.literals, random_activation());
    compare(TEXT("%%x = placeholder : u8[%s]\n%%w = get_attr : s8[%s] = range(%s)\n"
                 "%%ws = get_attr : f32[%s] = range(0.001, 0.01)\n%%wz = get_attr : s32[%s] = "
                 "range(0, %d)\n"
                 "%%b = get_attr : f32[%d] = range(-1, 1)\n%s%s%s"
                 "%%floats = q%s(%s%s)\n%%codes = q%s(%s, %%ys, %%yz%s)\n"
                 "%%plus_floats = q%s(%s, none, none, %%floats%s)\n%%plus_codes = q%s(%s, %%ys, "
                 "%%yz, %%codes, %%rs, %%rz%s, qmax=200)\n"
                 "output(%%plus_floats, %%plus_codes%s)",
                 l.input, l.weight, _i / 3 % 2 ? "-64, 64" : "-128, 127", channels, channels,
                 _i % 10 == 0 ? 9 : 0, l.filters, params("x", 0.02 / sqrt(l.depth)),
                 params("y", 0.011), params("r", 0.004), l.op, arguments, l.literals, l.op,
                 arguments, l.literals, l.op, arguments, literals, l.op, arguments, literals,
                 _i % 2 ? ", %floats, %codes" : ""),
            EXACT);
}
END_TEST

/* Where padding has the code 0, the taps that fall in it are left out, even a window's last. */
START_TEST(deep_windows_over_padding_give_the_same_bits) {
    seed((uint64_t)_i);
    int dilation = PICK(1, 1, 3);
    compare(TEXT("%%x = placeholder : u8[%d, 90, %d, %d]\n"
                 "%%w = get_attr : s8[%d, 90, 3, 3] = range(%s)\n%%s = get_attr : f32[] = [0.001]\n"
                 "%%z = get_attr : s32[] = [0]\n%%y = qconv(%%x, %%s, %%z, %%w, %%s, %%z, "
                 "stride=[%d, 1], dilation=[%d, 1], pad_before=[%d, 1], pad_after=[%d, 1])\n"
                 "output(%%y)",
                 PICK(1, 2), PICK(1, 4, 7), PICK(2, 7), PICK(7, 70),
                 _i % 2 ? "-64, 64" : "-128, 127", PICK(1, 2), dilation,
                 PICK(dilation, 2 * dilation + 2), PICK(dilation, 8)),
            EXACT);
}
END_TEST

static const char *const functions[] = {
    "silu",
    "sigmoid",
    "gelu",
    "gelu_tanh",
    "hardswish",
    "hardsigmoid, alpha=0.2, beta=0.5",
    "leaky_relu, alpha=0.1",
};

START_TEST(layers_that_end_in_a_function_give_the_same_bits) {
    seed((uint64_t)_i);
    layer_shape l = random_layer(_i);
    const char *rest = TEXT("%s, function=%s", l.literals, functions[_i % COUNT_OF(functions)]);
    const char *arguments = "%x, %xs, %xz, %w, %ws, %wz, %b";
    const char *scales = _i % 2 ? TEXT("%d", l.filters) : "";
    compare(TEXT("%%x = placeholder : u8[%s]\n%%w = get_attr : s8[%s] = range(-128, 127)\n"
                 "%%ws = get_attr : f32[] = [0.005]\n%%wz = get_attr : s32[] = [0]\n"
                 "%%b = get_attr : f32[%d] = range(-1, 1)\n%s%s"
                 "%%each = get_attr : f32[%s] = range(0.005, 0.02)\n%%floats = q%s(%s%s)\n"
                 "%%codes = q%s(%s, %%each, %%yz%s)\noutput(%%floats, %%codes)",
                 l.input, l.weight, l.filters, params("x", PICK(1, 1, 100) * 0.1 / sqrt(l.depth)),
                 params("y", 1), scales, l.op, arguments, rest, l.op, arguments, rest),
            EXACT);
}
END_TEST

/* A curve splits a power of two into a whole number and a fraction, and both must take a tie the
 * same way. The sums are zero, and some of the biases times log2(e) end in exactly a half. */
START_TEST(a_function_rounds_its_ties_alike) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : u8[1, 1]\n%w = get_attr : s8[36, 1] = range(0, 0)\n"
        "%s = get_attr : f32[] = [1]\n%z = get_attr : s32[] = [0]\n"
        "%b = get_attr : f32[36] = range(0, 0)\n"
        "%y = qlinear(%x, %s, %z, %w, %s, %z, %b, function=sigmoid)\noutput(%y)");
    float *bias = constant_of(node_named(g, "b"))->data;
    for (int whole = -6; whole < 6; whole++) {
        float tie = (float)((whole + 0.5) * M_LN2);
        *bias++ = nextafterf(tie, -INFINITY);
        *bias++ = tie;
        *bias++ = nextafterf(tie, INFINITY);
    }
    compare_at(g, random_inputs(g), EXACT);
}
END_TEST

/* Every code times 1/8 or 1e-9, so from -16 to 16 and very close to 0. */
START_TEST(a_layers_function_is_close_to_its_op) {
    const char *function = functions[_i / 2];
    int name_length = (int)strcspn(function, ",");
    fxq_graph *g =
        parse("%%x = placeholder : u8[256, 1]\n%%w = get_attr : s8[1, 1] = [1]\n"
              "%%s = get_attr : f32[] = [%g]\n%%z = get_attr : s32[] = [128]\n"
              "%%ws = get_attr : f32[] = [1]\n%%wz = get_attr : s32[] = [0]\n"
              "%%d = dequantize(%%x, %%s, %%z)\n%%exact = %.*s(%%d%s)\n"
              "%%fused = qlinear(%%x, %%s, %%z, %%w, %%ws, %%wz, function=%s)\noutput(%%d, "
              "%%exact, %%fused)",
              _i % 2 ? 1e-9 : 0.125, name_length, function, function + name_length, function);
    const fxq_tensor *x = random_inputs(g);
    for (int code = 0; code <= UINT8_MAX; code++)
        element_set_integer(x, code, code);
    const fxq_tensor *y = interpret(g, x);
    for (int i = 0; i <= UINT8_MAX; i++) {
        double size = fmin(1, fmax(fabs(element_real(&y[0], i)), fabs(element_real(&y[1], i))));
        ck_assert_double_le(fabs(element_real(&y[2], i) - element_real(&y[1], i)), 5e-5 * size);
    }
}
END_TEST

START_TEST(float_layers_give_the_same_bits) {
    seed((uint64_t)_i + ROUNDS);
    layer_shape l = random_layer(_i);
    compare(
        TEXT("%%x = placeholder : f32[%s]\n%%w = get_attr : f32[%s] = range(-1, 1)\n%%b = get_attr "
             ": f32[%d] = range(-1, 1)\n"
             "%%plain = %s(%%x, %%w%s)\n%%y = fused_%s(%%x, %%w, %%b, %%plain%s%s)\noutput(%%y)",
             l.input, l.weight, l.filters, l.op, l.literals, l.op, l.literals, random_activation()),
        EXACT);
}
END_TEST

START_TEST(transposed_convolutions_agree) {
    seed((uint64_t)_i);
    int groups = PICK(1, 1, 2, 5);
    int inputs = groups * PICK(1, 3, 20);
    int filters = PICK(1, 3, 20);
    const char *lists[6] = {"", "", "", "", "", ""};
    for (int axis = 0, spatial = PICK(1, 2, 2, 2); axis < spatial; axis++) {
        int values[] = {PICK(6, 7, 10),  PICK(1, 2, 3, 4, 5),  PICK(1, 2, 2, 3),
                        _i % 10 ? 1 : 2, PICK(0, 0, 1, 2, -2), PICK(0, 0, 1, 3, -1)};
        for (int i = 0; i < 6; i++)
            lists[i] = TEXT("%s%s%d", lists[i], axis ? ", " : "", values[i]);
    }
    compare(TEXT("%%x = placeholder : f32[2, %d, %s]\n"
                 "%%w = get_attr : f32[%d, %d, %s] = range(-1, 1)\n"
                 "%%b = get_attr : f32[%d] = range(-1, 1)\n"
                 "%%y = conv_transpose(%%x, %%w%s, stride=[%s], dilation=[%s], pad_before=[%s], "
                 "pad_after=[%s], groups=%d)\n%%r = relu(%%y)\noutput(%%%s)",
                 inputs, lists[0], inputs, filters, lists[1], groups * filters,
                 _i % 4 ? ", %b" : "", lists[2], lists[3], lists[4], lists[5], groups,
                 _i % 3 ? "y" : "r"),
            EXACT);
}
END_TEST

static const char *coded_transposed_layer(int round) {
    int groups = PICK(1, 1, 2, 5);
    int inputs = groups * PICK(1, 3, 20);
    int filters = PICK(1, 3, 20);
    int spatial = PICK(1, 2, 2, 3);
    const char *lists[6] = {"", "", "", "", "", ""};
    for (int axis = 0; axis < spatial; axis++) {
        int values[] = {spatial < 3 ? PICK(6, 7, 10) : 6,
                        PICK(1, 2, 3, 4),
                        PICK(1, 2, 2, 3),
                        PICK(1, 1, 1, 2),
                        PICK(0, 0, 1, 2, -2),
                        PICK(0, 0, 1, 2, -1)};
        for (int i = 0; i < 6; i++)
            lists[i] = TEXT("%s%s%d", lists[i], axis ? ", " : "", values[i]);
    }
    bool by_group = inputs == groups && round % 2;
    const char *scales = round % 3 ? TEXT("%d", by_group ? inputs : filters) : "";
    const char *ending = (const char *[]){"expand", "relu", "silu"}[round / 3 % 3];
    return TEXT("%%x = placeholder : u8[2, %d, %s]\n%%xs = get_attr : f32[] = [0.01]\n"
                "%%xz = get_attr : s32[] = [120]\n"
                "%%w = get_attr : s8[%d, %d, %s] = range(-127, 127)\n"
                "%%ws = get_attr : f32[%s] = range(0.001, 0.002)\n"
                "%%wz = get_attr : s32[%s] = range(%s)\n%%b = get_attr : f32[%d] = range(-1, 1)\n"
                "%%dx = dequantize(%%x, %%xs, %%xz)\n"
                "%%dw = dequantize(%%w, %%ws, %%wz, axis=%d, dtype=s8, qmin=-128, qmax=127)\n"
                "%%y = conv_transpose(%%dx, %%dw%s, stride=[%s], dilation=[%s], pad_before=[%s], "
                "pad_after=[%s], groups=%d)\n%%r = %s(%%y)\n%s",
                inputs, lists[0], inputs, filters, lists[1], scales, scales,
                round % 5 ? "0, 0" : "-5, 5", groups * filters, !by_group, round % 4 ? ", %b" : "",
                lists[2], lists[3], lists[4], lists[5], groups, ending,
                round % 7 ? "%q = quantize(%r, %xs, %xz)\noutput(%q)" : "output(%y)");
}

START_TEST(int8_transposed_convolutions_agree_to_the_bit) {
    seed((uint64_t)_i);
    fxq_graph *g = with_random_weights(coded_transposed_layer(_i));
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *in_float = interpret(g, x);
    fxq_run_passes(g, "simplify, lower", NULL);
    assert_ok();
    ck_assert(count_ops(g, "qconv_transpose") == 1 && count_ops(g, "quantize") == 0);
    ck_assert_double_gt(sqnr_db(in_float, interpret(g, x)), _i % 7 ? 55 : 100);
    compare_at(g, x, EXACT);
    fxq_run_passes(g, "cpu", NULL);
    ck_assert(count_ops(g, "qconv_transpose") == 0 && count_ops(g, "qconv") == 1);
}
END_TEST

/* 255 * -128 in every product: pairs overflow int16, and 70,000 of them overflow int32. */
START_TEST(full_scale_sums_are_exact) {
    int depth = (const int[]){2, 64, 65536, 70000}[_i];
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : u8[1, %d]\n%%w = get_attr : s8[1, %d] = range(-128, -128)\n"
             "%%s = get_attr : f32[] = [1]\n%%z = get_attr : s32[] = [0]\n"
             "%%y = qlinear(%%x, %%s, %%z, %%w, %%s, %%z)\noutput(%%y)",
             depth, depth));
    const fxq_tensor *x = random_inputs(g);
    memset(x->data, 255, (size_t)depth);
    ck_assert(*(const float *)interpret(g, x)->data == (float)(-32640.0 * depth));
    compare_at(g, x, EXACT);
}
END_TEST

/* 255 * 128 fits int16, and 255 * 129 does not. */
START_TEST(pairs_at_the_limit_of_16_bits_are_exact) {
    static const char *const pairs[] = {"64, 64", "64, 65", "-64, -64", "-128, -1", "127, -128"};
    fxq_graph *g = parse("%%x = placeholder : u8[1, 4]\n%%w = get_attr : s8[1, 4] = [1, 1, %s]\n"
                         "%%s = get_attr : f32[] = [1]\n%%z = get_attr : s32[] = [0]\n"
                         "%%y = qlinear(%%x, %%s, %%z, %%w, %%s, %%z)\noutput(%%y)",
                         pairs[_i]);
    const fxq_tensor *x = random_inputs(g);
    memset(x->data, 255, 4);
    compare_at(g, x, EXACT);
}
END_TEST

/* Patches hold sums below 2^25: 255 * 9 * 128 times 114 is under that, and times 115 is over. */
START_TEST(full_scale_patches_are_exact) {
    int weight = (const int[]){114, -114, 115, -128}[_i];
    fxq_graph *g =
        with_random_weights(TEXT("%%x = placeholder : u8[1, 128, 8, 74]\n%%w = get_attr : s8[32, "
                                 "128, 3, 3] = range(%d, %d)\n"
                                 "%%s = get_attr : f32[] = [1]\n%%z = get_attr : s32[] = "
                                 "[0]\n%%top = get_attr : s32[] = [255]\n"
                                 "%%y = qconv(%%x, %%s, %%top, %%w, %%s, %%z)\noutput(%%y)",
                                 weight, weight));
    const fxq_tensor *x = random_inputs(g);
    for (int64_t i = 0; i < tensor_count(x); i++)
        element_set_integer(x, i,
                            i % 74 < 10 || (i % 74 + i / 74 % 8) / (1 + i % 74 / 30) % 2 ? 255 : 0);
    compare_at(g, x, EXACT);
}
END_TEST

/* Calibration in batches relies on this. */
START_TEST(a_float_result_does_not_depend_on_its_batch) {
    seed((uint64_t)_i);
    int side = (const int[]){7, 14}[_i];
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[n, 32, %d, %d]\n%%w = get_attr : f32[32, 32, 3, 3] = "
             "range(-1, 1)\n"
             "%%y = conv(%%x, %%w, pad_before=[1, 1], pad_after=[1, 1])\noutput(%%y)",
             side, side));
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {5, 32, side, side}});
    fxq_tensor first = *run_on(g, &x, "cpu", NULL, 2);
    first.shape[0] = x.shape[0] = 1;
    ck_assert(same_bytes(&first, run_on(g, &x, "cpu", NULL, 1)));
}
END_TEST

START_TEST(extreme_requantization_saturates) {
    static const char *const scales[] = {"1e-12", "1e-30", "1e-44", "1e25"};
    compare(
        TEXT("%%x = placeholder : u8[9, 20]\n%%w = get_attr : s8[70, 20] = range(-128, 127)\n%%b = "
             "get_attr : f32[70] = range(-3, 3)\n"
             "%%one = get_attr : f32[] = [1]\n%%s = get_attr : f32[] = [%s]\n%%z = get_attr : "
             "s32[] = [0]\n%%mid = get_attr : s32[] = [99]\n"
             "%%a = qlinear(%%x, %%one, %%mid, %%w, %%one, %%z, %%b, %%s, %%mid)\n"
             "%%c = qlinear(%%x, %%s, %%mid, %%w, %%s, %%z, %%b, %%one, %%mid)\noutput(%%a, %%c)",
             scales[_i]),
        EXACT);
}
END_TEST

static const fxq_tensor *with_special_values(const fxq_graph *g) {
    static const float special[] = {NAN, INFINITY, -INFINITY, 3e38F,  -3e38F,
                                    0,   -0.0F,    1e-40F,    0.125F, 0.375F};
    const fxq_tensor *x = random_inputs(g);
    session_flags = FXQ_RUN_ALLOW_NAN;
    for (size_t i = 0; i < COUNT_OF(special); i++)
        element_set_real(x, random_int(0, tensor_count(x) - 1), special[i]);
    return x;
}

START_TEST(conversions_and_adds_give_the_same_bits) {
    seed((uint64_t)_i);
    fxq_graph *g =
        parse("%%x = placeholder : f32[%d, %d]\n%s%s"
              "%%q = quantize(%%x, %%as, %%az)\n%%r = quantize(%%x, %%bs, %%bz, qmax=127)\n%%d = "
              "dequantize(%%q, %%as, %%az)\n"
              "%%sum = qadd(%%q, %%as, %%az, %%r, %%bs, %%bz, %%bs, %%az%s)\n"
              "%%p = quantize_dynamic(%%x, axis=%d, method=%s)\n%%pq = getitem(%%p, index=0)\n%%ps "
              "= getitem(%%p, index=1)\n"
              "%%pz = getitem(%%p, index=2)\noutput(%%q, %%d, %%sum, %%pq, %%ps, %%pz)",
              PICK(1, 20, 900), PICK(1, 15, 16, 17, 63, 65, 100), params("a", 0.25),
              params("b", 0.007), random_activation(), _i % 2, _i % 3 ? "affine" : "symmetric");
    compare_at(g, with_special_values(g), EXACT);
}
END_TEST

START_TEST(arithmetic_and_tables_give_the_same_bits) {
    seed((uint64_t)_i);
    int shape[] = {PICK(1, 2), PICK(1, 3, 300), PICK(1, 7, 16, 24, 65, 130)};
    const char *other = "";
    for (int axis = 0; axis < 3; axis++)
        other = TEXT("%s%s%d", other, axis ? ", " : "", PICK(1, shape[axis], shape[axis]));
    const char *op = _i % 2 ? "qadd" : "qmul";
    const char *result = TEXT("%%ys, %%yz%s", random_activation());
    fxq_graph *g = with_random_weights(TEXT(
        "%%x = placeholder : f32[%d, %d, %d]\n%%f = placeholder : f32[%s]\n%s%s%s"
        "%%t = get_attr : u8[256] = range(0, 255)\n%%a = quantize(%%x, %%as, %%az, divide=true)\n"
        "%%b = quantize(%%f, %%bs, %%bz)\n%%both = %s(%%a, %%as, %%az, %%b, %%bs, %%bz, %s)\n"
        "%%one = %s(%%f, none, none, %%a, %%as, %%az, %s)\n"
        "%%neither = %s(%%x, none, none, %%f, none, none, %s)\n%%looked = lookup(%%a, %%t)\n"
        "output(%%both, %%one, %%neither, %%looked)",
        shape[0], shape[1], shape[2], other, params("a", 0.005), params("b", 0.007),
        params("y", 0.006), op, result, op, result, op, result));
    compare_at(g, with_special_values(g), EXACT);
}
END_TEST

START_TEST(conv_with_chosen_parameters_gives_the_same_bits) {
    seed((uint64_t)_i);
    layer_shape l = random_conv();
    compare(TEXT("%%x = placeholder : f32[%s]\n%%w = get_attr : s8[%s] = range(-128, 127)\n"
                 "%%ws = get_attr : f32[] = [0.01]\n%%wz = get_attr : s32[] = [%d]\n"
                 "%%p = quantize_dynamic(%%x, method=onnx)\n%%q = getitem(%%p, index=0)\n"
                 "%%s = getitem(%%p, index=1)\n%%z = getitem(%%p, index=2)\n"
                 "%%y = qconv(%%q, %%s, %%z, %%w, %%ws, %%wz%s%s)\noutput(%%y)",
                 l.input, l.weight, PICK(0, -128, -1, 127), l.literals,
                 _i % 2 ? ", function=gelu" : ""),
            EXACT);
}
END_TEST

START_TEST(dynamic_linear_gives_the_same_bits) {
    seed((uint64_t)_i);
    layer_shape l = random_linear();
    fxq_graph *g = with_random_weights(TEXT("%%x = placeholder : f32[%s]\n%%w = get_attr : f32[%s] "
                                            "= range(-1, 1)\n%%y = linear(%%x, %%w)\noutput(%%y)",
                                            l.input, l.weight));
    fxq_run_passes(g, "prepare(dynamic), convert, fold, lower", NULL);
    ck_assert_int_eq(count_ops(g, "qlinear"), 1);
    compare_at(g, random_inputs(g), EXACT);
}
END_TEST

START_TEST(shuffles_and_rows_of_tables_give_the_same_bits) {
    int groups = 2 + _i;
    compare(TEXT("%%x = placeholder : u8[2, %d, 3, 4]\n%%p = max_pool(%%x, kernel=[1, 1])\n"
                 "%%a = reshape(%%p, shape=[2, %d, 37, 3, 4])\n%%b = transpose(%%a, perm=[0, 2, 1, "
                 "3, 4])\n"
                 "%%y = reshape(%%b, shape=[2, %d, 3, 4])\n%%t = placeholder : s8[2, 3, 21]\n"
                 "%%s = placeholder : f32[2, 3, 1]\n%%z = placeholder : s32[2, 3, 1]\n"
                 "%%rows = dequantize(%%t, %%s, %%z, dtype=s8, qmin=-128, qmax=127)\noutput(%%y, "
                 "%%rows)",
                 37 * groups, groups, 37 * groups),
            EXACT);
}
END_TEST

START_TEST(joins_and_gates_give_the_same_bits) {
    seed((uint64_t)_i);
    int rows = PICK(1, 9, 700);
    int length = PICK(1, 8, 33, 96, 600);
    fxq_graph *g = parse(
        "%%x = placeholder : f32[2, %d, %d]\n%%gate = placeholder : f32[2, 1, %d]\n"
        "%%other = placeholder : f32[2, %d, %d]\n%s%%floats = concat(%%x, %%other, %%x, axis=2)\n"
        "%%a = qmul(%%x, none, none, %%gate, none, none, %%ys, %%yz)\n"
        "%%b = qmul(%%gate, none, none, %%x, none, none, %%ys, %%yz)\n"
        "%%c = qmul(%%a, %%ys, %%yz, %%gate, none, none, %%ys, %%yz)\n"
        "%%codes = concat(%%a, %%b, %%c, axis=%d)\noutput(%%floats, %%codes)",
        rows, length, length, rows, PICK(0, 1, 5), params("y", 0.004), _i % 3);
    compare_at(g, with_special_values(g), EXACT);
}
END_TEST

START_TEST(slices_and_long_joins_give_the_same_bits) {
    seed((uint64_t)_i);
    int shape[] = {PICK(3, 4), PICK(3, 50, 1500), PICK(3, 24, 70)};
    int axis = _i % 3;
    int gap = PICK(1, 1, 1, 2, -1);
    int start = gap < 0 ? shape[axis] - 1 : PICK(0, 1);
    const char *parts = "%x";
    for (int i = PICK(2, 12, 40); i > 0; i--)
        parts = TEXT("%s, %%part", parts);
    compare(TEXT("%%x = placeholder : %s[%d, %d, %d]\n"
                 "%%part = slice(%%x, axis=%d, start=%d, count=%d, step=%d)\n"
                 "%%turned = transpose(%%x, perm=[%s])\n%%all = concat(%s, axis=%d)\n"
                 "output(%%part, %%turned, %%all)",
                 (const char *[]){"u8", "f32", "s64", "f16"}[_i % 4], shape[0], shape[1], shape[2],
                 axis, start, PICK(1, shape[axis] / 2), gap, _i % 5 < 2 ? "1, 0, 2" : "0, 2, 1",
                 parts, axis),
            EXACT);
}
END_TEST

START_TEST(pools_agree) {
    seed((uint64_t)_i);
    const char *shape = TEXT("%d, %d, %d, %d", PICK(1, 2), PICK(1, 5, 16, 70),
                             (int)random_int(7, 12), (int)random_int(7, 12));
    const char *window = TEXT("kernel=[%d, %d], stride=[%d, %d], dilation=[%d, 1], pad_before=[%d, "
                              "%d], pad_after=[1, %d], ceil_mode=%s",
                              PICK(1, 2, 3), PICK(2, 3, 7), PICK(1, 2), PICK(1, 2, 3), PICK(1, 2),
                              PICK(0, 1), PICK(0, 1), PICK(0, 1), _i % 2 ? "true" : "false");
    const char *counting = _i % 3 ? "true" : "false";
    compare(TEXT("%%x = placeholder : u8[%s]\n%s%s%%a = max_pool(%%x, %s)\n%%b = qavg_pool(%%x, "
                 "%%xs, %%xz, %%ys, %%yz, %s, count_padding=%s)\noutput(%%a, %%b)",
                 shape, params("x", 0.02), params("y", 0.015), window, window, counting),
            EXACT);
    compare(TEXT("%%x = placeholder : f32[%s]\n%%a = max_pool(%%x, %s)\n%%b = avg_pool(%%x, %s, "
                 "count_padding=%s)\noutput(%%a, %%b)",
                 shape, window, window, counting),
            EXACT);
}
END_TEST

START_TEST(pools_of_volumes_agree) {
    seed((uint64_t)_i);
    const char *window = TEXT("kernel=[%d, 2, %d], stride=[%d, 1, 2], dilation=[%d, %d, 1], "
                              "pad_before=[%d, 1, 0], pad_after=[%d, 0, 1], ceil_mode=%s",
                              PICK(1, 2, 3), PICK(1, 3), PICK(1, 2, 3), PICK(1, 2), PICK(1, 2),
                              PICK(0, 1, 3), PICK(0, 1), _i % 2 ? "true" : "false");
    compare(TEXT("%%x = placeholder : f32[2, 5, 6, 4, 7]\n%%q = placeholder : u8[2, 5, 7, 4, 6]\n"
                 "%%a = max_pool(%%x, %s)\n%%b = max_pool(%%q, %s)\noutput(%%a, %%b)",
                 window, window),
            EXACT);
    compare(TEXT("%%x = placeholder : f32[2, 5, 6, 4, 7]\n"
                 "%%y = avg_pool(%%x, %s, count_padding=%s)\noutput(%%y)",
                 window, _i % 3 ? "true" : "false"),
            EXACT);
}
END_TEST

START_TEST(row_ops_products_and_transposes_agree) {
    seed((uint64_t)_i);
    int queries = PICK(1, 5, 25, 60);
    int keys = PICK(1, 7, 16, 70);
    int size = PICK(1, 8, 33, 80);
    compare(TEXT("%%q = placeholder : f32[2, 3, %d, %d]\n%%k = placeholder : f32[2, 3, %d, "
                 "%d]\n%%m = placeholder : f32[%d, 1, %d, %d]\n"
                 "%%row = placeholder : f32[%d]\n%%s = get_attr : f32[] = [0.7]\n%%t = "
                 "transpose(%%k, perm=[0, 1, 3, 2])\n"
                 "%%product = matmul(%%q, %%t)\n%%broadcast = matmul(%%m, %%k)\n%%masked = "
                 "attention(%%q, %%k, %%k, %%s, %%m)\n"
                 "%%in_place = attention(%%k, %%k, %%k, %%s, tokens_first=true)\n%%soft = "
                 "softmax(%%q)\n%%centred = layer_norm(%%q, %%row, %%row)\n%%norm = "
                 "rms_norm(%%centred, %%row)\n"
                 "%%sum = add(%%product, %%m)\n%%less = sub(%%row, %%q)\n%%ratio = div(%%q, "
                 "%%s)\n%%turned = transpose(%%q, perm=[3, 0, 2, 1])\n"
                 "output(%%broadcast, %%masked, %%in_place, %%soft, %%norm, %%sum, %%less, "
                 "%%ratio, %%turned)",
                 queries, size, keys, size, PICK(1, 2), _i % 2 ? queries : 1, keys, size),
            105);
}
END_TEST

START_TEST(recurrent_layers_agree) {
    static const struct {
        const char *op, *rest;
        int gates;
    } kinds[] = {
        {"rnn", "", 1},  {"rnn", ", f=relu, reverse=true", 1},
        {"gru", "", 3},  {"gru", ", linear_before_reset=true, clip=0.4", 3},
        {"lstm", "", 4}, {"lstm", ", %h, %p, g=softsign, reverse=true", 4},
    };
    seed((uint64_t)_i);
    int kind = _i % (int)COUNT_OF(kinds);
    int size = PICK(1, 5, 16, 37);
    int rows = kinds[kind].gates * size;
    compare(
        TEXT("%%x = placeholder : f32[6, 2, 19]\n%%h = placeholder : f32[2, %d]\n"
             "%%w = %s : f32[%d, 19]%s\n%%r = get_attr : f32[%d, %d] = range(-0.3, 0.3)\n"
             "%%b = get_attr : f32[%d] = range(-1, 1)\n%%p = get_attr : f32[%d] = range(-1, 1)\n"
             "%%all = %s(%%x, %%w, %%r, %%b, %%b, none, %%h%s)\n%%y = getitem(%%all, index=0)\n"
             "%%last = getitem(%%all, index=1)\noutput(%%y, %%last)",
             size, _i / 6 % 2 ? "placeholder" : "get_attr", rows,
             _i / 6 % 2 ? "" : " = range(-1, 1)", rows, size, rows, 3 * size, kinds[kind].op,
             kinds[kind].rest),
        EXACT);
}
END_TEST

START_TEST(group_norms_agree) {
    seed((uint64_t)_i);
    compare(TEXT("%%x = placeholder : f32[2, 12%s]\n%%v = get_attr : f32[12] = range(-2, 2)\n"
                 "%%y = group_norm(%%x, %s, %s, groups=%d, eps=0.01)\noutput(%%y)",
                 (const char *[]){"", ", 5", ", 60, 70"}[_i % 3], PICK(0, 1, 1) ? "%v" : "none",
                 PICK(0, 1, 1) ? "%v" : "none", PICK(1, 2, 3, _i % 3 ? 12 : 4)),
            EXACT);
}
END_TEST

/* Sums of equal terms round the same way each time, and the norm magnifies the mean's error. */
START_TEST(large_flat_groups_agree) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 2, 300, 301]\n"
                                       "%b = get_attr : f32[2] = [1, 2]\n"
                                       "%y = group_norm(%x, none, %b)\noutput(%y)");
    const fxq_tensor *x = random_inputs(g);
    for (int64_t i = 0; i < tensor_count(x); i++)
        element_set_real(x, i, _i ? (i % 97 ? 0 : 1.7) : 10.3);
    compare_at(g, x, EXACT);
    const int64_t count = tensor_count(x);
    double mean = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        mean += element_real(x, i);
    mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += pow(element_real(x, i) - mean, 2);
    const fxq_tensor exact = random_tensor(*x);
    for (int64_t i = 0; i < count; i++)
        element_set_real(&exact, i,
                         (element_real(x, i) - mean) / sqrt(squares / (double)count + 1e-5) +
                             (i < count / 2 ? 1 : 2));
    ck_assert_double_ge(sqnr_db(&exact, interpret(g, x)), 115);
}
END_TEST

START_TEST(empty_tensors_run) {
    compare("%x = placeholder : f32[0, 4]\n%a = placeholder : f32[3, 0]\n%w = get_attr : f32[2, 4] "
            "= range(-1, 1)\n"
            "%y = linear(%x, %w)\n%zeros = matmul(%a, %x)\n%s = softmax(%a)\n%j = concat(%x, "
            "%zeros)\noutput(%y, %s, %j)",
            EXACT);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, int8_layers_give_the_same_bits, 0,
                        setting("FXQ_SWEEP", NULL) ? ROUNDS : ROUNDS / 3);
    tcase_add_loop_test(tests, deep_windows_over_padding_give_the_same_bits, 0, 12);
    tcase_add_loop_test(tests, layers_that_end_in_a_function_give_the_same_bits, 0, 28);
    tcase_add_test(tests, a_function_rounds_its_ties_alike);
    tcase_add_loop_test(tests, a_layers_function_is_close_to_its_op, 0, 2 * COUNT_OF(functions));
    tcase_add_loop_test(tests, arithmetic_and_tables_give_the_same_bits, 0, 30);
    tcase_add_loop_test(tests, conv_with_chosen_parameters_gives_the_same_bits, 0, 16);
    tcase_add_loop_test(tests, float_layers_give_the_same_bits, 0, ROUNDS / 2);
    tcase_add_loop_test(tests, full_scale_sums_are_exact, 0, 4);
    tcase_add_loop_test(tests, pairs_at_the_limit_of_16_bits_are_exact, 0, 5);
    tcase_add_loop_test(tests, full_scale_patches_are_exact, 0, 4);
    tcase_add_loop_test(tests, a_float_result_does_not_depend_on_its_batch, 0, 2);
    tcase_add_loop_test(tests, extreme_requantization_saturates, 0, 4);
    tcase_add_loop_test(tests, conversions_and_adds_give_the_same_bits, 0, 24);
    tcase_add_loop_test(tests, dynamic_linear_gives_the_same_bits, 0, 16);
    tcase_add_loop_test(tests, shuffles_and_rows_of_tables_give_the_same_bits, 0, 4);
    tcase_add_loop_test(tests, joins_and_gates_give_the_same_bits, 0, 20);
    tcase_add_loop_test(tests, slices_and_long_joins_give_the_same_bits, 0, 24);
    tcase_add_loop_test(tests, transposed_convolutions_agree, 0, 40);
    tcase_add_loop_test(tests, int8_transposed_convolutions_agree_to_the_bit, 0, 63);
    tcase_add_loop_test(tests, pools_agree, 0, 30);
    tcase_add_loop_test(tests, pools_of_volumes_agree, 0, 24);
    tcase_add_loop_test(tests, row_ops_products_and_transposes_agree, 0, 20);
    tcase_add_loop_test(tests, recurrent_layers_agree, 0, 24);
    tcase_add_loop_test(tests, group_norms_agree, 0, 12);
    tcase_add_loop_test(tests, large_flat_groups_agree, 0, 2);
    tcase_add_test(tests, empty_tensors_run);
}
