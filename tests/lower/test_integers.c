/* The pass `lower-integers`, against LiteRT's kernels and against the QDQ graph. */
#include "lower/integer/integer.h"
#include "lower/places.h"
#include "support/models.h"

static fxq_graph *lowered(const fxq_graph *g, const char *options) {
    fxq_graph *copy = keep(fxq_graph_clone(g));
    fxq_run_passes(copy, arena_format(scratch, "lower-integers(%s)", options),
                   &(fxq_pass_options){sizeof(fxq_pass_options), .verify_each = true});
    return copy;
}

static void assert_everywhere(const fxq_graph *g, const fxq_tensor *inputs,
                              const fxq_tensor *expected, const char *name) {
    ck_assert_msg(same_bytes(interpret(g, inputs), expected), "%s differs on eval", name);
    place p;
    EACH_PLACE(p) {
        ck_assert_msg(same_bytes(run_on(g, inputs, p.backend, p.isa, p.threads), expected),
                      "%s differs on %s %s", name, p.backend, p.isa);
    }
}

static int count_float_calls(const fxq_graph *g) {
    int count = 0;
    EACH_NODE(n, g) {
        count += n->op && dtypes[n->results->dtype].is_float;
    }
    return count;
}

START_TEST(the_bits_are_those_of_litert) {
    int count = 0;
    char *next = strstr(read_file(source_path("tests/lower/litert.cases"), NULL), "\n=== ");
    for (; next; count++) {
        char *name = next + strlen("\n=== ");
        if ((next = strstr(name, "\n=== ")))
            *next = '\0';
        char *body = strchr(name, '\n');
        *body++ = '\0';
        fxq_graph *g = parse("%s", body);
        fxq_tensor inputs[2];
        for (int i = 0; i < fxq_graph_input_count(g); i++)
            inputs[i] = *node_named(g, i ? "given1" : "given0")->results;
        const fxq_graph *integer =
            lowered(g, arena_format(scratch, "rounding=%.*s", (int)strcspn(name, " "), name));
        assert_ok();
        ck_assert_int_eq(count_float_calls(integer), 0);
        assert_everywhere(integer, inputs, node_named(g, "expected")->results, name);
    }
    ck_assert_int_ge(count, 59);
}
END_TEST

typedef struct code_kind {
    const char *type;
    int qmin, qmax, zero_point;
} code_kind;

static const code_kind kinds[] = {
    {"s8", -128, 127, 0},      {"s8", -128, 127, -20},       {"u8", 0, 255, 117},
    {"s16", -32768, 32767, 0}, {"s16", -32768, 32767, 1234},
};

/* Spells out two short forms of line:
 *
 *     ~ NAME VALUE EXTENT    rounds %VALUE on a grid that reaches about that far; the codes are
 * %NAMEq ^ NAME SIZES AXIS      a weight with a scale for each index of the axis, and zero points
 * in u8 */
static fxq_graph *qdq(const code_kind *k, const char *source) {
    text t = {.ctx = ctx};
    char *rest = arena_string(scratch, source);
    for (char *line = NULL; (line = strsep(&rest, "\n"));) {
        if (*line != '~' && *line != '^') {
            text_format(&t, "%s\n", line);
            continue;
        }
        const bool is_weight = *strsep(&line, " ") == '^';
        const char *n = strsep(&line, " ");
        char *middle = strsep(&line, " ");
        const double last = strtod(line, NULL);
        if (!is_weight) {
            const char *literals =
                arena_format(scratch, "dtype=%s, qmin=%d, qmax=%d", k->type, k->qmin, k->qmax);
            text_format(&t, "%%%ss = get_attr : f32[] = [%.9g]\n%%%sz = get_attr : s32[] = [%d]\n",
                        n, 2.01 * last / (k->qmax - k->qmin), n, k->zero_point);
            text_format(&t, "%%%sq = quantize(%%%s, %%%ss, %%%sz, %s)\n", n, middle, n, n,
                        literals);
            text_format(&t, "%%%s = dequantize(%%%sq, %%%ss, %%%sz, %s)\n", n, n, n, n, literals);
            continue;
        }
        const bool is_unsigned = k->qmin == 0;
        text_format(&t, "%%%sq = get_attr : %s[%s] = range(%s)\n", n, is_unsigned ? "u8" : "s8",
                    middle, is_unsigned ? "0, 255" : "-128, 127");
        long count = 0;
        for (int axis = 0; axis <= (int)last; axis++)
            count = strtol(strsep(&middle, ","), NULL, 10);
        text_format(&t, "%%%ss = get_attr : f32[%ld] = range(0.001, 0.004)\n", n, count);
        text_format(&t, "%%%sz = get_attr : s32[%ld] = range(%s)\n", n, count,
                    is_unsigned ? "110, 140" : "0, 0");
        text_format(&t, "%%%s = dequantize(%%%sq, %%%ss, %%%sz, axis=%d%s)\n", n, n, n, n,
                    (int)last, is_unsigned ? "" : ", dtype=s8, qmin=-128, qmax=127");
    }
    fxq_graph *g = with_random_weights(t.chars);
    text_free(&t);
    return g;
}

#define INPUT(sizes) "%in = placeholder : f32[" sizes "]\n~ x in 1\n"
#define OTHER(sizes) "%other = placeholder : f32[" sizes "]\n~ u other 0.7\n"
#define IMAGE INPUT("n, 6, 7, 5")
#define FLOATS(name, sizes, range) "%" name " = get_attr : f32[" sizes "] = range(" range ")\n"
#define SCALAR(name, value) "%" name " = get_attr : f32[] = [" value "]\n"
#define RESULT(extent) "\n~ y r " extent "\noutput(%yq)"
#define PADDED "pad_before=[1, 1], pad_after=[1, 1]"

/* `wide_slack` is in codes of s16, for what interpolates or has 16-bit constants. */
static const struct {
    const char *op, *source;
    int wide_slack;
} forms[] = {
    {"int_conv", IMAGE "^ w 9,6,3,3 0\n" FLOATS("b", "9", "-1, 1") "%c = conv(%x, %w, %b, " PADDED
                                                                   ")\n%r = relu(%c)" RESULT("3")},
    {"int_conv",
     IMAGE "^ w 6,1,3,2 0\n%c = conv(%x, %w, groups=6, dilation=[2, 1], " PADDED ")\n"
           "%p = max_pool(%c, kernel=[2, 2])\n%r = clamp(%p, min=-0.1, max=0.4)" RESULT("1")},
    {"int_conv",
     INPUT("2, 4, 19") "^ w 6,2,5 0\n%r = conv(%x, %w, groups=2, stride=[3])" RESULT("2")},
    {"int_conv_transpose", IMAGE
     "^ w 6,2,3,3 1\n" FLOATS("b", "4",
                              "-1, 1") "%r = conv_transpose(%x, %w, %b, groups=2, stride=[2, 3], "
                                       "pad_before=[1, 0], pad_after=[-1, 1])" RESULT("2")},
    {"int_linear", INPUT("3, n, 600") "^ w 7,600 0\n%r = linear(%x, %w)" RESULT("8")},
    {"int_linear", INPUT("3, 20") "^ w 20,7 1\n%r = matmul(%x, %w)" RESULT("2")},
    {"int_add",
     IMAGE "^ w 6,6,1,1 0\n%c = conv(%x, %w)\n%s = add(%c, %x)\n%r = relu(%s)" RESULT("2")},
    {"int_matmul", INPUT("2, 3, 4, n") OTHER("3, n, 37") "%r = matmul(%x, %u)" RESULT("2")},
    {"int_add", IMAGE OTHER("6, 1, 5") "%r = add(%x, %u)" RESULT("1.5")},
    {"int_sub", IMAGE OTHER("5") "%r = sub(%u, %x)" RESULT("1.5")},
    {"int_mul", IMAGE OTHER("n, 6, 1, 1") "%r = mul(%x, %u)" RESULT("0.7")},
    {"int_minimum", IMAGE OTHER("7, 5") "%r = minimum(%x, %u)" RESULT("1.3")},
    {"int_maximum", IMAGE OTHER("7, 5") "%r = maximum(%x, %u)" RESULT("1.3")},
    {"int_mul",
     IMAGE FLOATS("k", "6, 1, 1", "-2, 2")
         FLOATS("b", "6, 1, 1", "-1, 1") "%m = mul(%x, %k)\n%r = add(%m, %b)" RESULT("3"),
     2},
    {"int_mul", IMAGE FLOATS("k", "5", "1, 2") "%r = div(%x, %k)" RESULT("1"), 2},
    {"int_add",
     INPUT("4, 3") "%mask = get_attr : f32[3] = [0.25, -inf, 0]\n%r = add(%x, %mask)" RESULT("1"),
     2},
    {"int_avg_pool", IMAGE "%r = avg_pool(%x, kernel=[3, 2], stride=[2, 2], ceil_mode=true, " PADDED
                           ")" RESULT("0.6")},
    {"int_avg_pool",
     IMAGE "%r = avg_pool(%x, kernel=[3, 3], count_padding=true, " PADDED ")" RESULT("1")},
    {"int_max_pool",
     IMAGE "%r = max_pool(%x, kernel=[2, 3], dilation=[2, 1], " PADDED ")" RESULT("0.8")},
    {"int_avg_pool", IMAGE "%r = mean(%x, axes=[0, 2])" RESULT("0.5")},
    {"int_avg_pool", IMAGE "%r = sum(%x, axes=[1, 2])" RESULT("12")},
    {"int_max_pool", IMAGE "%r = amax(%x, axes=[3])" RESULT("1")},
    {"int_softmax",
     IMAGE SCALAR("k", "9") "%m = mul(%x, %k)\n~ v m 9.1\n%r = softmax(%v, axis=1)" RESULT("1"),
     16},
    {"int_softmax", INPUT("2, 9000") "%r = softmax(%x)" RESULT("0.01")},
    {"int_layer_norm",
     INPUT("n, 3, 96") FLOATS("k", "96", "-2, 2")
         FLOATS("b", "96", "-1, 1") "%r = layer_norm(%x, %k, %b)" RESULT("5"),
     2},
    {"int_layer_norm", INPUT("4, 33") "%r = rms_norm(%x, eps=0.1)" RESULT("2"), 2},
    {"int_lookup", IMAGE "%r = gelu(%x)" RESULT("1")},
    {"int_lookup", IMAGE SCALAR("k", "300") "%m = mul(%x, %k)\n%r = tanh(%m)" RESULT("1"), 32},
    {"int_lookup",
     IMAGE SCALAR("o", "0") "%c = less(%x, %o)\n%e = expm1(%x)\n%w = where(%c, %e, %x)\n"
                            "%r = transpose(%w, perm=[0, 3, 1, 2])" RESULT("1")},
    {"int_rescale", IMAGE OTHER("n, 2, 7, 5") "%j = concat(%x, %u, axis=1)\n%r = pad(%j, axis=2, "
                                              "before=2, value=1.5)" RESULT("2")},
    {"pad", IMAGE "%r = pad(%x, axis=3, before=2, after=1)" RESULT("1")},
    {"concat",
     INPUT("2, 5") FLOATS("k", "1, 5", "-3, 3") "%r = concat(%k, %x, axis=0)" RESULT("3")},
    {"resize_nearest", IMAGE "%r = resize_nearest(%x, axes=[2, 3], sizes=[14, 10])" RESULT("0.9")},
    {"gather", "%i = placeholder : s64[4]\n^ w 5,8 0\n%r = gather(%w, %i)" RESULT("0.5")},
    {"int_argmax", IMAGE "%r = argmax(%x, axis=2)\noutput(%r)", -1},
    {"int_argmax", INPUT("3, 700") "%r = argmin(%x, axis=1, last=true)\noutput(%r)", -1},
};

static int64_t largest_difference(const fxq_tensor *a, const fxq_tensor *b) {
    ck_assert(same_type(a, b));
    int64_t largest = 0;
    for (int64_t i = 0; i < tensor_count(a); i++)
        largest = max64(largest, llabs(element_integer(a, i) - element_integer(b, i)));
    return largest;
}

START_TEST(each_form_is_within_a_code_of_the_qdq_graph) {
    static const char *const roundings[] = {"double", "single", "even", "away", "floor"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const fxq_graph *g = qdq(&kinds[i], forms[_i].source);
        const fxq_tensor *inputs = random_inputs(g);
        const char *mode = roundings[(i + (size_t)_i) % COUNT_OF(roundings)];
        const char *options = arena_format(scratch, "rounding=%s, floats=ends", mode);
        const fxq_graph *integer = lowered(g, options);
        assert_ok();
        const char *listing = text_of(integer, 0);
        ck_assert_msg(count_ops(integer, forms[_i].op) && !count_float_calls(integer), "%s",
                      listing);
        const fxq_tensor *actual = interpret(integer, inputs);
        /* TFLite's 15-bit multipliers can add one code of s16. */
        const int wide = kinds[i].qmax > UINT8_MAX ? 1 + forms[_i].wide_slack : 0;
        const int64_t off = largest_difference(interpret(g, inputs), actual);
        ck_assert_msg(off <= (forms[_i].wide_slack < 0 ? 0 : 1 + wide), "%s, %s: off by %d",
                      kinds[i].type, mode, (int)off);
        assert_everywhere(integer, inputs, actual, kinds[i].type);
        const fxq_graph *read_back =
            parse("%s", strchr(text_of(integer, FXQ_DUMP_WEIGHTS), '\n') + 1);
        ck_assert(same_bytes(interpret(read_back, inputs), actual));
        ck_assert_str_eq(text_of(lowered(integer, options), 0), listing);
    }
}
END_TEST

START_TEST(each_form_takes_either_sign) {
    for (const code_kind *k = kinds; k->qmax <= UINT8_MAX; k++) {
        const fxq_graph *g = lowered(qdq(k, forms[_i].source), "rounding=double, floats=ends");
        fxq_graph *other = keep(fxq_graph_clone(g));
        fxq_run_passes(other, k->qmin ? "set-signs(activations=u8)" : "set-signs(activations=s8)",
                       NULL);
        assert_ok();
        EACH_NODE(n, other) {
            if (n->op && strncmp(n->op->name, "int_", strlen("int_")) == 0)
                ck_assert_msg(strcmp(fxq_dtype_name(arg(n, 0)->results->dtype), k->type) != 0 &&
                                  strcmp(fxq_dtype_name(n->results->dtype), k->type) != 0,
                              "%s", text_of(other, 0));
        }
        const fxq_tensor *inputs = random_inputs(g);
        assert_everywhere(other, inputs, interpret(g, inputs), k->type);
    }
}
END_TEST

#define NETWORK                                                                                    \
    "%in = placeholder : f32[1, 210]\n%image = reshape(%in, shape=[1, 6, 7, 5])\n~ x image 1\n"    \
    "^ w 8,6,3,3 0\n%c = conv(%x, %w)\n%a = relu(%c)\n~ h a 3\n%p = mean(%h, axes=[2, 3])\n~ m p " \
    "2\n"                                                                                          \
    "%f = reshape(%m, shape=[1, 8])\n^ v 4,8 0\n%l = linear(%f, %v)\n~ s l 1\n%y = softmax(%s)\n"  \
    "output(%y)"

static fxq_qparams qparams_of(const fxq_node *n) {
    fxq_qparams q = {sizeof q};
    ck_assert(fxq_node_qparams(n, &q));
    return q;
}

START_TEST(the_ends_become_codes_that_keep_their_parameters) {
    const fxq_graph *g = qdq(&kinds[1], NETWORK);
    fxq_graph *integer = lowered(g, "floats=nowhere");
    assert_ok();
    ck_assert_int_eq(count_float_calls(integer) + count_ops(integer, "quantize"), 0);
    const fxq_node *input = fxq_graph_input(integer, 0);
    ck_assert_int_eq(input->results->dtype, FXQ_S8);
    ck_assert(same_bytes(qparams_of(input).scale->results, node_named(g, "xs")->results));
    ck_assert_int_eq(element_integer(qparams_of(input).zero_point->results, 0), -20);
    const fxq_qparams output = qparams_of(fxq_graph_output(integer, 0));
    ck_assert(element_real(output.scale->results, 0) == 1.0 / 256);
    ck_assert_int_eq(element_integer(output.zero_point->results, 0), -128);
    ck_assert_str_eq(text_of(lowered(integer, "floats=nowhere"), 0), text_of(integer, 0));

    const fxq_tensor *inputs = random_inputs(g);
    make_ends_floats(integer);
    assert_everywhere(integer, inputs, interpret(lowered(g, "floats=ends"), inputs), "float ends");
    ck_assert_double_gt(sqnr_db(interpret(g, inputs), interpret(integer, inputs)), 35);
}
END_TEST

START_TEST(a_result_that_nothing_quantizes_gets_a_grid) {
    static const char *const sources[] = {
        INPUT("3, 20") "^ w 7,20 0\n%r = linear(%x, %w)\noutput(%r)",
        INPUT("3, 20") OTHER("20") "%r = mul(%x, %u)\noutput(%r)",
        INPUT("3, 20") OTHER("3, 2") "%r = concat(%x, %u, axis=1)\noutput(%r)",
        INPUT("3, 20") "%r = exp(%x)\noutput(%r)",
        INPUT("3, 20") "%r = layer_norm(%x)\noutput(%r)",
        INPUT("3, 20") "%a = relu(%x)\n^ w 7,20 0\n%r = linear(%a, %w)\noutput(%r)",
    };
    for (size_t i = 0; i < COUNT_OF(sources) * COUNT_OF(kinds); i++) {
        const fxq_graph *g = qdq(&kinds[i % COUNT_OF(kinds)], sources[i / COUNT_OF(kinds)]);
        const fxq_graph *integer = lowered(g, "floats=ends");
        assert_ok();
        ck_assert_int_eq(count_float_calls(integer), 1);
        const fxq_tensor *inputs = random_inputs(g);
        ck_assert_double_gt(sqnr_db(interpret(g, inputs), interpret(integer, inputs)),
                            strstr(sources[i / COUNT_OF(kinds)], "exp") ? 35 : 70);
    }
}
END_TEST

#define MIXED                                                                              \
    IMAGE "%a = cumsum(%x, axis=1) from \"first\"\n~ b a 4\n%c = cumsum(%b, axis=2) from " \
          "\"second\"\n"                                                                   \
          "~ d c 9\n%e = group_norm(%d) from \"norm\"\n~ f e 3\n" FLOATS(                  \
              "w", "2, 5",                                                                 \
              "-1, 1") "%g = linear(%f, %w) from \"head\"\n~ h g 5\n%r = tanh(%h)" RESULT("1")

START_TEST(one_error_names_all_that_would_stay_in_float) {
    const fxq_graph *g = qdq(&kinds[0], MIXED);
    lowered(g, "floats=nowhere");
    ck_assert_str_eq(fxq_error_node(ctx), "first");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "cumsum (\"first\", \"second\"): it has no integer form; "
                                          "group_norm (\"norm\"): it has no integer form; "
                                          "linear (\"head\"): its weight is not constant codes");
    const fxq_graph *partly = lowered(g, "floats=allowed");
    ck_assert(count_ops(partly, "cumsum") == 2 && count_ops(partly, "int_lookup") == 1);
    const fxq_tensor *inputs = random_inputs(g);
    assert_everywhere(partly, inputs, interpret(g, inputs), "partly float");

    lowered(parse("%%x = placeholder : f32[2]\noutput(%%x)"), "floats=nowhere");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "input (\"x\"): it is an output");
    lowered(g, "rounding=up");
    assert_error("[unsupported] cmsis-nn");
}
END_TEST

START_TEST(sums_never_overflow_silently) {
    const fxq_graph *deep =
        qdq(&kinds[3], INPUT("2, 4000") "^ w 3,4000 0\n%r = linear(%x, %w)" RESULT("30"));
    lowered(deep, "bias=s32");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "its sums could overflow the type of its bias");
    assert_contains(text_of(lowered(deep, "bias=auto"), 0), "s64[3]");

    /* The second channel's bias is 2^43 steps of its sums. */
    const fxq_graph *dead = qdq(
        &kinds[1],
        INPUT("5, 2") "%wq = get_attr : s8[2, 2] = [100, -7, 127, -127]\n"
                      "%ws = get_attr : f32[2] = [0.01, 1e-11]\n%wz = get_attr : s32[2] = [0, 0]\n"
                      "%w = dequantize(%wq, %ws, %wz, dtype=s8, qmin=-127, qmax=127)\n"
                      "%b = get_attr : f32[2] = [0, 0.7]\n%r = linear(%x, %w, %b)" RESULT("1"));
    const fxq_graph *narrow = lowered(dead, "bias=s32, floats=ends");
    const fxq_tensor *inputs = random_inputs(dead);
    ck_assert_int_le(largest_difference(interpret(dead, inputs), interpret(narrow, inputs)), 1);
}
END_TEST

START_TEST(layers_on_s16_codes_run_as_integer_products) {
    const fxq_graph *g =
        qdq(&kinds[3 + _i], IMAGE "^ w 6,6,3,3 0\n%c = conv(%x, %w, " PADDED ")\n%s = add(%c, %x)\n"
                                  "%a = relu(%s)\n~ h a 4\n%t = tanh(%h)\n~ k t 1\n^ v 4,5 0\n"
                                  "%r = linear(%k, %v)\noutput(%r)");
    fxq_graph *compiled = keep(fxq_graph_clone(g));
    fxq_run_passes(compiled, "simplify, lower", NULL);
    ck_assert(count_ops(compiled, "int_conv") == 1 && count_ops(compiled, "int_linear") == 1 &&
              count_ops(compiled, "int_add") == 1 && count_ops(compiled, "tanh") == 1);
    const fxq_tensor *inputs = random_inputs(g);
    const fxq_tensor *actual = run_on(g, inputs, "reference", NULL, 1);
    ck_assert_double_gt(sqnr_db(interpret(g, inputs), actual), 80);
    assert_everywhere(compiled, inputs, actual, "16x8");
    for (int i = 0; i < 2; i++) {
        fxq_cost cost = {sizeof cost};
        fxq_graph_cost(i ? g : compiled, inputs, &cost);
        ck_assert(cost.macs > 0 && cost.int8_macs == cost.macs);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_bits_are_those_of_litert);
    tcase_add_loop_test(tests, each_form_is_within_a_code_of_the_qdq_graph, 0, COUNT_OF(forms));
    tcase_add_loop_test(tests, each_form_takes_either_sign, 0, COUNT_OF(forms));
    tcase_add_test(tests, the_ends_become_codes_that_keep_their_parameters);
    tcase_add_test(tests, a_result_that_nothing_quantizes_gets_a_grid);
    tcase_add_test(tests, one_error_names_all_that_would_stay_in_float);
    tcase_add_test(tests, sums_never_overflow_silently);
    tcase_add_loop_test(tests, layers_on_s16_codes_run_as_integer_products, 0, 2);
}
