/* What ONNX's node tests leave out: properties at random sizes, extreme values and bad data. */
#include "support/support.h"

#include "io/onnx/ops/tables.h"

/* A call of constants %a, %b and %c, and its result or a part of its error. */
typedef struct example {
    const char *call, *outcome, *a, *b, *c;
} example;

static fxq_graph *graph_of(const example *e, const char *wanted) {
    return parse("%%a = get_attr : %s\n%%b = get_attr : %s\n%%c = get_attr : %s\n"
                 "%%wanted = get_attr : %s\n%%y = %s\noutput(%s)",
                 e->a, e->b ? e->b : e->a, e->c ? e->c : e->a, wanted, e->call,
                 strstr(e->call, "%z") ? "%z" : "%y");
}

#define BIG_U64 "u64[2] = [18446744073709551614, 3]"
#define THREE_U64 "u64[] = [3]"

static const example results[] = {
    {"max_pool(%a, kernel=[2], dilation=[3], pad_before=[1], pad_after=[2])",
     "f32[1, 1, 2] = [-3.4028235e38, -inf]", "f32[1, 1, 2] = [-inf, 1]"},
    {"argmax_pool(%a, kernel=[2], dilation=[3], pad_before=[1], pad_after=[2])",
     "s64[1, 1, 2] = [-1, 0]", "f32[1, 1, 2] = [-inf, 1]"},
    {"abs(%a)", "s64[1] = [9007199254740993]", "s64[1] = [-9007199254740993]"},
    {"pow(%a, %b)", "s64[4] = [4052555153018976267, 0, -1, 1]", "s64[4] = [3, 2, -1, 0]",
     "s64[4] = [39, -1, -3, 0]"},
    {"shift_left(%a, %b)", "s8[3] = [-128, 0, 0]", "s8[] = [1]", "s8[3] = [7, 64, -1]"},
    {"shift_right(%a, %b)", "s8[2] = [-4, -1]", "s8[] = [-7]", "s8[2] = [1, 100]"},
    {"div(%a, %b)", "u64[2] = [6148914691236517204, 1]", BIG_U64, THREE_U64},
    {"mod(%a, %b)", "u64[2] = [2, 0]", BIG_U64, THREE_U64},
    {"shift_right(%a, %b)", "u64[2] = [2305843009213693951, 0]", BIG_U64, THREE_U64},
    {"less_equal(%a, %b)", "bool[2] = [0, 1]", BIG_U64, THREE_U64},
    {"amin(%a, axes=[0])", "u64[1] = [18446744073709551614]", "u64[1] = [18446744073709551614]"},
    {"argmax(%a)", "s64[1] = [0]", BIG_U64},
    {"argmax(%a)", "s64[1] = [1]", "f32[3] = [inf, nan, nan]"},
    {"softplus(%a)", "f32[2] = [1000, 0]", "f32[2] = [1000, -1000]"},
    {"atan2(%a, %b)", "f32[] = [3.14159274]", "f32[] = [0]", "f32[] = [-1]"},
    {"pad(%a, before=4, after=-1, mode=wrap)", "s32[6] = [3, 1, 2, 3, 1, 2]", "s32[3] = [1, 2, 3]"},
    {"scatter_nd(%a, %b, %c, reduce=mul)", "s32[2] = [1, 30]", "s32[2] = [1, 2]",
     "s64[2, 1] = [1, -1]", "s32[2] = [3, 5]"},
    {"scatter_elements(%a, %b, %c)", "s32[2] = [1, 2]", "s32[2] = [1, 2]", "s64[0] = []",
     "s32[0] = []"},
    {"resize_nearest(%a, %b, axes=[0], sizes=[2], coordinates=asymmetric, rounding=floor)",
     "u8[2] = [0, 3]", "u8[6] = [0, 1, 2, 3, 4, 5]", "f32[1] = [0.33333334]"},
    {"resize(%a, axes=[0], sizes=[5], coordinates=align_corners)", "f32[5] = [0, 1, 2, inf, inf]",
     "f32[3] = [0, 2, inf]"},
    {"grid_sample(%a, %b)", "f32[1, 1, 3] = [nan, 0, 0]", "f32[1, 1, 2] = [1, 2]",
     "f32[1, 3, 1] = [nan, inf, -1e30]"},
    {"grid_sample(%a, %b, padding=border)", "f32[1, 1, 2] = [2, 1]", "f32[1, 1, 2] = [1, 2]",
     "f32[1, 2, 1] = [inf, -inf]"},
    {"det(%a)", "f32[2] = [-6, 0]", "f32[2, 2, 2] = [0, 2, 3, 1, 0, 1, 0, 2]"},
};

START_TEST(extreme_values_give_exact_results) {
    fxq_graph *g = graph_of(&results[_i], results[_i].outcome);
    const fxq_tensor *y = interpret(g, NULL);
    assert_ok();
    const fxq_tensor *wanted = node_named(g, "wanted")->results;
    ck_assert_msg(same_type(y, wanted) && same_bytes(y, wanted), "%s", results[_i].call);
}
END_TEST

#define IMAGE "f32[1, 1, 2, 2] = [1, 2, 3, 4]"
#define PAIR "f32[2] = [1, 2]"

static const example errors[] = {
    {"scatter_nd(%a, %b, %c)", "index 2 is outside", PAIR, "s64[1] = [2]", "f32[] = [0]"},
    {"scatter_elements(%a, %b, %c)", "index -3 is outside", PAIR, "s64[2] = [0, -3]"},
    {"scatter_elements(%a, %b, %c)", "`updates` must have", PAIR, "s64[1] = [0]"},
    {"gather_nd(%a, %b, batch_axes=1)", "sizes on axis 0 differ", IMAGE, "s64[2, 1] = [0, 0]"},
    {"topk(%a, count=3)", "more than axis 0 holds", PAIR},
    {"argmin(%a)", "axis 0 is empty", "f32[0] = []"},
    {"resize(%a, %b, axes=[0], sizes=[4])", "a scale of nan", PAIR, "f32[1] = [nan]"},
    {"resize(%a, %b, axes=[0], sizes=[4], antialias=true)", "does not take a size of 2 to 4", PAIR,
     "f32[1] = [1e-30]"},
    {"resize(%a, axes=[0], sizes=[4], coordinates=tf_crop_and_resize)", "`roi` must have", PAIR},
    {"resize(%a, %b, axes=[0], sizes=[3], coordinates=align_corners)", "[unsupported] is ambiguous",
     PAIR, "f32[1] = [1.75]"},
    {"resize_nearest(%a, axes=[0], sizes=[4])", "an empty axis", "f32[0] = []"},
    {"resize_nearest(%a, axes=[0, 0], sizes=[4, 4])", "must be distinct", PAIR},
    {"roi_align(%a, %b, %c)", "image 1 is outside", IMAGE, "f32[1, 4] = [0, 0, 1, 1]",
     "s64[1] = [1]"},
    {"roi_align(%a, %b, %c)", "far larger", IMAGE, "f32[1, 4] = [0, 0, 1e9, 1]", "s64[1] = [0]"},
    {"conv_transpose(%a, %b, pad_before=[3, 0])", "leaves no result", IMAGE},
    {"group_norm(%a, groups=2)", "`groups` must divide", IMAGE},
    {"dft(%a, length=0)", "`length` must be", IMAGE},
    {"bitcast(%a, dtype=s64)", "same width", PAIR},
    {"lstm(%a, %b, %b)", "`weight` must be [gates * size, inputs]", "f32[1, 1, 1] = [1]",
     "f32[1, 1] = [1]"},
    {"rnn(%a, %b, %b, none, none, %c)\n%z = getitem(%y, index=0)", "the length 2 is outside",
     "f32[1, 1, 1] = [1]", "f32[1, 1] = [1]", "s32[1] = [2]"},
};

START_TEST(bad_arguments_are_named) {
    fxq_graph *g = graph_of(&errors[_i], PAIR);
    if (g)
        interpret(g, NULL);
    assert_error(errors[_i].outcome);
}
END_TEST

static double inner_product(const fxq_tensor *a, const fxq_tensor *b) {
    ck_assert(same_type(a, b));
    double sum = 0;
    for (int64_t i = 0; i < tensor_count(a); i++)
        sum += element_real(a, i) * element_real(b, i);
    return sum;
}

static int between(int low, int high) {
    return (int)random_int(low, high);
}

/* <conv(x), y> = <x, conv_transpose(y)> */
START_TEST(conv_transpose_is_the_adjoint_of_conv) {
    seed((uint64_t)_i);
    int groups = between(1, 3);
    int filters = groups * between(1, 9);
    int channels = between(1, 9);
    int kernel = between(1, 4);
    int stride = between(1, 3);
    int dilation = between(1, 2);
    int before = between(0, 2);
    int windows = between(3, 6);
    int spare = between(0, stride - 1);
    int size = (windows - 1) * stride + (kernel - 1) * dilation + 1 + spare - before;
    const char *window =
        arena_format(scratch, "stride=[%d, 2], dilation=[%d, 1], pad_before=[%d, 0], groups=%d",
                     stride, dilation, before, groups);
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, %d, %d, 7]\n%%y = placeholder : f32[2, %d, %d, 3]\n"
              "%%w = placeholder : f32[%d, %d, %d, 3]\n%%down = conv(%%x, %%w, %s)\n"
              "%%up = conv_transpose(%%y, %%w, %s, pad_after=[%d, 0])\noutput(%%down, %%up)",
              groups * channels, size, filters, windows, filters, channels, kernel, window, window,
              -spare);
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *plain = interpret(g, in);
    const fxq_tensor *fast = run_on(g, in, "cpu", NULL, 1);
    assert_ok();
    ck_assert_double_eq_tol(inner_product(&plain[0], &in[1]), inner_product(&in[0], &plain[1]),
                            1e-3);
    ck_assert_double_gt(sqnr_db(&plain[1], &fast[1]), 100);
}
END_TEST

START_TEST(resizing_is_the_same_in_either_layout) {
    static const char *const calls[] = {"resize_nearest(%p", "resize(%p",
                                        "resize(%p, cubic=true, antialias=true"};
    seed((uint64_t)_i);
    fxq_graph *g =
        parse("%%x = placeholder : f32[n, 19, 6, 7]\n%%p = max_pool(%%x, kernel=[2, 2])\n"
              "%%r = %s, axes=[2, 3], sizes=[%d, %d])\n"
              "%%y = max_pool(%%r, kernel=[2, 2])\noutput(%%y)",
              calls[_i % 3], 2 + _i, between(2, 12));
    const fxq_tensor *in = random_inputs(g);
    const fxq_tensor *plain = interpret(g, in);
    const fxq_tensor *fast = run_on(g, in, "cpu", NULL, 1);
    assert_ok();
    ck_assert_double_gt(sqnr_db(plain, fast), 120);
}
END_TEST

START_TEST(the_fast_transform_is_the_defining_sum_and_inverts) {
    int n = _i;
    fxq_graph *g =
        parse("%%x = placeholder : f64[%d, 1]\n%%y = dft(%%x, length=%d)\n"
              "%%half = dft(%%x, length=%d, onesided=true)\n"
              "%%back = dft(%%half, length=%d, onesided=true, inverse=true)\noutput(%%y, %%back)",
              n, n, n, n);
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *y = interpret(g, x);
    assert_ok();
    for (int k = 0; k < 2 * n; k++) {
        int frequency = k / 2;
        double sum = 0;
        for (int t = 0; t < n; t++)
            sum += element_real(x, t) * (k % 2 ? sin : cos)(-2 * M_PI * frequency * t / n);
        ck_assert_double_eq_tol(element_real(y, k), sum, 1e-11);
    }
    ck_assert_double_gt(sqnr_db(x, &y[1]), 250);
}
END_TEST

START_TEST(topk_puts_each_element_at_its_rank) {
    seed((uint64_t)_i);
    int length = between(1, 300);
    int count = between(1, length);
    int sign = _i % 2 ? -1 : 1;
    fxq_graph *g =
        parse("%%x = placeholder : s8[%d, 2]\n%%t = topk(%%x, axis=0, count=%d, smallest=%s)\n"
              "%%v = getitem(%%t, index=0)\n%%i = getitem(%%t, index=1)\noutput(%%v, %%i)",
              length, count, flag_words[_i % 2]);
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *y = interpret(g, x);
    assert_ok();
    for (int k = 0; k < 2 * count; k++) {
        int64_t index = element_integer(&y[1], k);
        int64_t value = element_integer(x, 2 * index + k % 2);
        int rank = 0;
        for (int i = 0; i < length; i++) {
            int64_t lead = sign * (element_integer(x, 2 * i + k % 2) - value);
            rank += lead > 0 || (lead == 0 && i < index);
        }
        ck_assert(rank == k / 2 && element_integer(y, k) == value);
    }
}
END_TEST

static void note_macs(void *total, const fxq_step *step) {
    *(int64_t *)total += step->macs;
}

/* A reversed pass over the first 3 of 5 steps is a forward pass over those steps flipped. */
START_TEST(a_reversed_short_sequence_starts_at_its_own_end) {
    static const char *const ops[] = {"rnn", "gru", "lstm"};
    static const int gates[] = {1, 3, 4};
    fxq_graph *g = parse(
        "%%x = placeholder : f32[5, 2, 11]\n%%w = placeholder : f32[%d, 11]\n%%r = placeholder : "
        "f32[%d, 9]\n"
        "%%n = get_attr : s32[2] = [3, 3]\n%%a = %s(%%x, %%w, %%r, none, none, %%n, reverse=true)\n"
        "%%flipped = slice(%%x, start=2, count=3, step=-1)\n%%b = %s(%%flipped, %%w, %%r)\n"
        "%%ay = getitem(%%a, index=0)\n%%by = getitem(%%b, index=0)\n"
        "%%back = slice(%%by, start=2, count=3, step=-1)\n%%padded = pad(%%back, after=2)\n"
        "%%ah = getitem(%%a, index=1)\n%%bh = getitem(%%b, index=1)\noutput(%%ay, %%padded, %%ah, "
        "%%bh)",
        9 * gates[_i], 9 * gates[_i], ops[_i], ops[_i]);
    int64_t macs = 0;
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *session =
        fxq_session_new(ctx, program,
                        &(fxq_session_options){sizeof(fxq_session_options), .after_step = note_macs,
                                               .user = &macs});
    const fxq_tensor *y = fxq_run(session, random_inputs(g), 3);
    assert_ok();
    ck_assert(same_bytes(&y[0], &y[1]) && same_bytes(&y[2], &y[3]) && element_real(&y[2], 0) != 0);
    ck_assert_int_eq(macs, (5 + 3) * 2 * gates[_i] * 9 * (11 + 9));
    fxq_session_free(session);
    fxq_program_free(program);
}
END_TEST

enum { LABELS = 4, LABEL_SIZE = 3, ASSIGNMENTS = 81 };

/* An assignment has a digit for each label. */
static int64_t element_under(const char *term, int assignment) {
    int64_t index = 0;
    for (; *term; term++)
        index = index * LABEL_SIZE + assignment / (int)pow(LABEL_SIZE, *term - 'a') % LABEL_SIZE;
    return index;
}

START_TEST(einsum_is_the_sum_over_all_indices) {
    seed((uint64_t)_i);
    char terms[4][LABELS + 1] = {{0}};
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *operands[3];
    fxq_tensor inputs[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = (fxq_tensor){_i % 2 ? FXQ_F32 : FXQ_S32, between(0, 4), {3, 3, 3, 3}};
        for (int axis = 0; axis < inputs[i].rank; axis++)
            terms[i][axis] = (char)between('a', 'd');
        operands[i] = fxq_add_input(g, arena_format(scratch, "x%d", i), &inputs[i]);
        inputs[i] = random_tensor(inputs[i]);
    }
    const char *equation = arena_format(scratch, "%s,%s, %s", terms[0], terms[1], terms[2]);
    int repeats = 1;
    for (int label = 'd'; label >= 'a'; label--) {
        repeats *= strchr(equation, label) ? 1 : LABEL_SIZE;
        terms[3][strlen(terms[3])] = (char)(strchr(equation, label) && between(0, 1) ? label : 0);
    }
    fxq_add_output(
        g, "y",
        compose_einsum(g, arena_format(scratch, "%s -> %s", equation, terms[3]), operands, 3));
    const fxq_tensor *y = interpret(g, inputs);
    assert_ok();
    ck_assert_int_eq(y->rank, (int)strlen(terms[3]));
    double sums[ASSIGNMENTS] = {0};
    for (int a = 0; a < ASSIGNMENTS; a++) {
        double product = 1;
        for (int i = 0; i < 3; i++)
            product *= element_real(&inputs[i], element_under(terms[i], a));
        sums[element_under(terms[3], a)] += product / repeats;
    }
    for (int64_t i = 0; i < tensor_count(y); i++)
        ck_assert_double_eq_tol(element_real(y, i), sums[i], 1e-4);
}
END_TEST

START_TEST(a_malformed_equation_is_refused) {
    static const char *const equations[][2] = {{"ij", "a term for each operand"},
                                               {"ij,jk,kl", "a term for each operand"},
                                               {"ij,j", "a letter for each axis"},
                                               {"ij,jk->il", "distinct labels of theirs"},
                                               {"ij,jk->ii", "distinct labels of theirs"},
                                               {"i.j,jk", "a letter for each axis"},
                                               {"ij,jk-ik", "a term for each operand"},
                                               {"......,jk", "a letter for each axis"},
                                               {"ij,ik->", "do not broadcast"},
                                               {"ii,jk", "9 elements"},
                                               {"ijk...,jk", "a letter for each axis"}};
    fxq_graph *g =
        parse("%%a = placeholder : f32[2, 3]\n%%b = placeholder : f32[3, 4]\noutput(%%a)");
    ck_assert_ptr_null(
        compose_einsum(g, equations[_i][0], ARGS(node_named(g, "a"), node_named(g, "b"))));
    assert_error(equations[_i][1]);
}
END_TEST

START_TEST(a_size_that_passes_through_floats_is_what_the_floats_give) {
    static const struct {
        const char *number, *steps;
        bool is_formula;
    } chains[] = {
        {"1.5", "%m = mul(%f, %k)\n%r = floor(%m)", true},
        {"3", "%m = div(%f, %k)\n%r = ceil(%m)", true},
        {"7", "%m = sub(%f, %k)\n%r = div(%m, %k)", true},
        {"0.25",
         "%m = add(%f, %k)\n%j = concat(%f, %m)\n%s = slice(%j, start=1, count=2)\n%r = ceil(%s)",
         true},
        {"0.7", "%m = mul(%f, %k)\n%r = floor(%m)", false},
        {"41", "%m = div(%f, %k)\n%r = mul(%m, %k)", false},
    };
    fxq_graph *g =
        parse("%%x = placeholder : u8[n]\n%%d = dims(values=[n, 2*n + 1])\n%%f = cast(%%d)\n"
              "%%k = get_attr : f32[] = [%s]\n%s\n%%y = cast(%%r, dtype=s64)\noutput(%%y)",
              chains[_i].number, chains[_i].steps);
    importer im = {.ctx = ctx, .graph = g, .arena = {.ctx = ctx}};
    fxq_node *whole = emit_conversion(&im, node_named(g, "r"), FXQ_S64);
    arena_free(&im.arena);
    fxq_add_output(g, "whole", whole);
    assert_ok();
    ck_assert_int_eq(strcmp(fxq_node_target(whole), "dims") == 0, chains[_i].is_formula);
    for (int64_t n = 0; n < 50; n++) {
        const fxq_tensor *y = interpret(g, &(fxq_tensor){FXQ_U8, 1, {n}, (uint8_t[50]){0}});
        assert_ok();
        ck_assert(same_bytes(&y[0], &y[1]));
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, extreme_values_give_exact_results, 0, COUNT_OF(results));
    tcase_add_loop_test(tests, bad_arguments_are_named, 0, COUNT_OF(errors));
    tcase_add_loop_test(tests, conv_transpose_is_the_adjoint_of_conv, 0, 20);
    tcase_add_loop_test(tests, resizing_is_the_same_in_either_layout, 0, 12);
    tcase_add_loop_test(tests, the_fast_transform_is_the_defining_sum_and_inverts, 1, 51);
    tcase_add_loop_test(tests, topk_puts_each_element_at_its_rank, 0, 12);
    tcase_add_loop_test(tests, a_reversed_short_sequence_starts_at_its_own_end, 0, 3);
    tcase_add_loop_test(tests, einsum_is_the_sum_over_all_indices, 0, 100);
    tcase_add_loop_test(tests, a_malformed_equation_is_refused, 0, 11);
    tcase_add_loop_test(tests, a_size_that_passes_through_floats_is_what_the_floats_give, 0, 6);
}
