/* The elementwise engine and its fusion, against the ops' evals, byte for byte. */
#include "lower/places.h"
#include "ops/ops.h"
#include "support/models.h"

#include <float.h>
#include <fxq/backend.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])
#define PICK_FROM(array) ((array)[random_int(0, COUNT_OF(array) - 1)])

static double awkward_real(void) {
    static const double marks[] = {0,    0.5,  1,      1.5,    2,       2.5,      3,    4,   255,
                                   256,  6e-8, 1e-5,   1e-40,  65519,   65520,    88.5, 1e6, 1e30,
                                   2049, 1e10, 0x1p31, 0x1p63, FLT_MAX, INFINITY, NAN};
    double size =
        random_int(0, 2) ? ldexp(random_real(0, 1), (int)random_int(-6, 7)) : PICK_FROM(marks);
    return random_int(0, 1) ? size : -size;
}

static int64_t awkward_integer(bool may_be_large) {
    static const int64_t marks[] = {INT64_MIN, INT64_MAX,       INT32_MIN, INT32_MAX,
                                    1 << 30,   (1LL << 53) + 1, 65535};
    return may_be_large && !random_int(0, 9) ? PICK_FROM(marks) : random_int(-70, 70);
}

/* Integers are not 0 in the inputs from `first_divisor` on. */
static const fxq_tensor *awkward_inputs(const fxq_graph *g, int first_divisor) {
    const fxq_tensor *x = random_inputs(g);
    const bool may_be_large = random_int(0, 1);
    for (int i = 0; i < fxq_graph_input_count(g); i++) {
        for (int64_t k = 0; k < tensor_count(&x[i]); k++) {
            if (dtypes[x[i].dtype].is_float)
                element_set_real(&x[i], k, awkward_real());
            else if (x[i].dtype == FXQ_BOOL)
                ((uint8_t *)x[i].data)[k] = (uint8_t)PICK(0, 0, 0, 1, 1, 128);
            else
                element_set_integer(&x[i], k, awkward_integer(may_be_large));
            if (i >= first_divisor && !dtypes[x[i].dtype].is_float && !element_integer(&x[i], k))
                element_set_integer(&x[i], k, -1);
        }
    }
    return x;
}

static void assert_same(const fxq_graph *g, const fxq_tensor *expected, const fxq_tensor *actual,
                        const char *where) {
    assert_ok();
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        const fxq_tensor *a = &expected[i];
        const fxq_tensor *b = &actual[i];
        ck_assert(same_type(a, b));
        for (int64_t k = 0; k < tensor_count(a); k++)
            if (memcmp(element_address(a, k), element_address(b, k), dtypes[a->dtype].size) != 0 &&
                !(isnan(element_real(a, k)) && isnan(element_real(b, k))))
                ck_abort_msg("%s: element %lld of output %d is %.9g, not %.9g, in\n%.1500s", where,
                             (long long)k, i, element_real(b, k), element_real(a, k),
                             text_of(g, 0));
    }
}

static void compare_at(const fxq_graph *g, const fxq_tensor *x) {
    session_flags = FXQ_RUN_ALLOW_NAN;
    const fxq_tensor *expected = run_on(g, x, "reference", NULL, 1);
    place p;
    EACH_PLACE(p) {
        if (p.isa)
            assert_same(g, expected, run_on(g, x, p.backend, p.isa, p.threads), p.isa);
    }
}

static void note_step(void *user, const fxq_step *step) {
    text_format(user, "%s:%s ", step->node->op->name, step->kernel);
}

/* As "op:kernel op:kernel ". */
static const char *steps_of(const fxq_graph *g, const fxq_tensor *x) {
    text steps = {.ctx = ctx};
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *session =
        fxq_session_new(ctx, program,
                        &(fxq_session_options){sizeof(fxq_session_options), 1, &steps, note_step,
                                               FXQ_RUN_ALLOW_NAN});
    fxq_run(session, x, fxq_graph_input_count(g));
    fxq_session_free(session);
    fxq_program_free(program);
    assert_ok();
    const char *all = arena_string(scratch, text_string(&steps));
    text_free(&steps);
    return all;
}

#define ADDRESS(name) &op_##name,
static const fxq_op *const ops[] = {ELEMENTWISE_OPS(ADDRESS)};

START_TEST(each_op_gives_the_bytes_of_its_eval) {
    const fxq_op *op = ops[_i];
    const int count = op_param_count(op);
    const char *literals = op == &op_clamp ? ", min=-0.3, max=7"
                           : op == &op_elu ? ", alpha=1.3, beta=0.7"
                                           : "";
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (!(op->params[count - 1].dtypes & 1U << dtype) || op == &op_cast || op == &op_bitcast)
            continue;
        const char *type = dtype_names[dtype];
        const int length = dtype == FXQ_F32 ? 3001 : 203;
        const char *lead = count == 3 ? "%c, " : "";
        fxq_graph *g =
            parse("%%c = placeholder : bool[%d]\n%%x = placeholder : %s[%d]\n"
                  "%%y = placeholder : %s[%d]\n%%one = placeholder : %s[]\n"
                  "%%a = %s(%s%%x%s%s)\n%%b = %s(%s%%one%s%s)\n%%d = %s(%s%%y%s%s)\noutput(%%a, "
                  "%%b, %%d)",
                  length, type, length, type, length, type, op->name, lead, count > 1 ? ", %y" : "",
                  literals, op->name, lead, count > 1 ? ", %y" : "", literals, op->name, lead,
                  count > 1 ? ", %one" : "", literals);
        const fxq_tensor *x =
            awkward_inputs(g, op == &op_div || op == &op_mod || op == &op_fmod ? 2 : 4);
        compare_at(g, x);
        if (dtype != FXQ_U64 && dtype != FXQ_F64)
            ck_assert_msg(!strstr(steps_of(g, x), ":eval"), "%s on %s", op->name, type);
    }
}
END_TEST

START_TEST(each_cast_gives_the_bytes_of_its_eval) {
    const char *source = TEXT("%%x = placeholder : %s[777]\n", dtype_names[_i]);
    const char *outputs = "";
    for (int to = 0; to < DTYPE_COUNT; to++) {
        source = TEXT("%s%%y%d = cast(%%x, dtype=%s)\n", source, to, dtype_names[to]);
        outputs = TEXT("%s%s%%y%d", outputs, to ? ", " : "", to);
    }
    fxq_graph *g = parse("%soutput(%s)", source, outputs);
    for (int round = 0; round < 3; round++)
        compare_at(g, awkward_inputs(g, 1));
}
END_TEST

START_TEST(constant_exponents_give_the_bytes_of_pow) {
    fxq_graph *g = parse("%%x = placeholder : f32[300]\n%%e = get_attr : f32[] = [%g]\n"
                         "%%y = pow(%%x, %%e)\noutput(%%y)",
                         (_i - 6) / 2.0);
    compare_at(g, awkward_inputs(g, 1));
}
END_TEST

/* The shape with some of its axes as 1, and perhaps without the first ones. */
static const char *part_of_shape(const int *shape, int rank) {
    const char *sizes = "";
    bool is_whole = !random_int(0, 2);
    for (int axis = is_whole ? 0 : PICK(0, 0, 1, rank); axis < rank; axis++)
        sizes = TEXT("%s%s%d", sizes, *sizes ? ", " : "",
                     is_whole || random_int(0, 1) ? shape[axis] : 1);
    return sizes;
}

static int random_shape(int *shape) {
    int rank = (int)random_int(1, 5);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = PICK(2, 3, 4, 5);
    shape[random_int(0, rank - 1)] = PICK(7, 64, 130, rank < 5 ? 600 : 9, rank < 3 ? 9001 : 33);
    return rank;
}

START_TEST(any_broadcast_gives_the_same_bytes) {
    seed((uint64_t)_i);
    int shape[FXQ_MAX_RANK];
    int rank = random_shape(shape);
    const char *type = (const char *[]){"f32", "u8", "f16", "s64"}[_i % 4];
    fxq_graph *g = parse(
        "%%c = placeholder : bool[%s]\n%%x = placeholder : %s[%s]\n%%y = placeholder : %s[%s]\n"
        "%%a = where(%%c, %%x, %%y)\n%%b = sub(%%x, %%y)\noutput(%%a, %%b)",
        part_of_shape(shape, rank), type, part_of_shape(shape, rank), type,
        part_of_shape(shape, rank));
    compare_at(g, awkward_inputs(g, 3));
}
END_TEST

/* Each gives f32 from the f32 values A and B. '#' is the step's number. */
static const char *const snippets[] = {
    "%v# = add(A, B)",
    "%v# = mul(A, B)",
    "%v# = maximum(A, B)",
    "%v# = sin(A)",
    "%v# = tanh(A)",
    "%v# = clamp(A, min=-0.123456789, max=3)",
    "%v# = leaky_relu(A, alpha=0.3)",
    "%c# = less(A, B)\n%v# = where(%c#, B, A)",
    "%i# = cast(A, dtype=s64)\n%j# = mul(%i#, %i#)\n%v# = cast(%j#, dtype=f32)",
    "%h# = cast(A, dtype=f16)\n%e# = exp(%h#)\n%v# = cast(%e#, dtype=f32)",
    "%q# = quantize(A, %s, %z, qmin=3)\n%v# = dequantize(%q#, %s, %z, qmin=3)",
    "%q# = quantize(A, %s, %z, dtype=s8, qmin=-9, qmax=99)\n%v# = cast(%q#, dtype=f32)",
};

static fxq_graph *random_expression(void) {
    int shape[FXQ_MAX_RANK];
    int rank = random_shape(shape);
    int inputs = PICK(1, 2, 3, 13);
    int total = inputs + PICK(2, 5, 12, 40);
    text t = {.ctx = ctx};
    text_add(&t, "%s = get_attr : f32[] = [0.02]\n%z = get_attr : s32[] = [9]\n");
    for (int i = 0; i < inputs; i++)
        text_format(&t, "%%v%d = placeholder : f32[%s]\n", i, part_of_shape(shape, rank));
    for (int i = inputs; i < total; i++) {
        int a = (int)max64(i - PICK(1, 1, 1, 2), 0);
        int b = (int)random_int(0, random_int(0, 1) ? inputs - 1 : i - 1);
        for (const char *c = PICK_FROM(snippets); *c; c++)
            text_add(&t, *c == '#'                ? TEXT("%d", i)
                         : *c == 'A' || *c == 'B' ? TEXT("%%v%d", *c == 'A' ? a : b)
                                                  : TEXT("%c", *c));
        text_add(&t, "\n");
    }
    fxq_graph *g = parse("%soutput(%%v%d, %%v%d)", text_string(&t), total - 1,
                         (int)random_int(inputs, total - 2));
    text_free(&t);
    return g;
}

START_TEST(fusing_changes_no_bit) {
    seed((uint64_t)_i);
    fxq_graph *g = random_expression();
    const fxq_tensor *x = awkward_inputs(g, 0);
    compare_at(g, x);
    const fxq_tensor *expected = interpret(g, x);
    fxq_run_passes(g, "fuse-elementwise", NULL);
    fxq_graph *reread = keep(fxq_parse(ctx, text_of(g, 0)));
    assert_same(g, expected, interpret(reread, x), "the expressions' eval");
}
END_TEST

static const struct {
    const char *body, *steps;
} fusions[] = {
    {"%a = mul(%x, %row)\n%b = sin(%a)\n%c = mul(%b, %b)\n%y = add(%x, %c)\noutput(%y)",
     "expression:elementwise "},
    /* What is broadcast is computed once. */
    {"%a = exp(%row)\n%y = mul(%x, %a)\noutput(%y)", "exp:elementwise mul:elementwise "},
    {"%a = exp(%x)\n%y = neg(%a)\noutput(%a, %y)", "exp:elementwise neg:elementwise "},
    /* Calibration must see what it watches. */
    {"%a = exp(%x)\n%o = observer(%a)\n%y = neg(%o)\noutput(%y)",
     "exp:elementwise observer:view neg:elementwise "},
    {"%a = cast(%x, dtype=f64)\n%b = tan(%a)\n%c = cast(%b, dtype=f32)\n%y = neg(%c)\noutput(%y)",
     "cast:elementwise tan:eval expression:elementwise "},
};

START_TEST(a_chain_becomes_one_step_where_that_is_safe) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[n, 8]\n%%row = placeholder : f32[8]\n%s", fusions[_i].body);
    ck_assert_str_eq(steps_of(g, random_inputs(g)), fusions[_i].steps);
}
END_TEST

START_TEST(fusing_without_memory_leaves_a_sound_graph) {
    for (long spared = 1;; spared++) {
        fxq_graph *g = parse("%%x = placeholder : f32[n, 8]\n%%row = placeholder : f32[8]\n%s",
                             fusions[0].body);
        memory.fail_at = memory.allocations + spared;
        fxq_status status = fxq_run_passes(g, "fuse-elementwise", NULL);
        memory.fail_at = 0;
        if (status == FXQ_OK) {
            ck_assert(spared > 2 && count_ops(g, "expression") == 1);
            break;
        }
        assert_refusal(FXQ_ERROR_MEMORY, "");
        ck_assert(fxq_graph_verify(g) == FXQ_OK);
    }
}
END_TEST

static int64_t bind_nothing(const fxq_kernel_setup *setup, void *bound) {
    (void)setup, (void)bound;
    return 0;
}

static bool give_zero(const fxq_kernel_call *call) {
    *(float *)call->out[0] = 0;
    return true;
}

START_TEST(an_op_with_a_callers_kernel_is_not_fused) {
    static const fxq_kernel own = {sizeof own, "own", 1, bind_nothing, give_zero};
    fxq_register_converter(ctx, "cpu",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "sin", .kernel = &own});
    fxq_graph *g = parse("%%x = placeholder : f32[1]\n%%a = abs(%%x)\n%%b = exp(%%a)\n%%c = "
                         "sin(%%b)\n%%y = neg(%%c)\noutput(%%y)");
    ck_assert_str_eq(steps_of(g, random_inputs(g)),
                     "expression:elementwise sin:own neg:elementwise ");
}
END_TEST

START_TEST(faults_inside_an_expression_are_reported) {
    fxq_graph *g = parse(
        "%%x = placeholder : s32[40000]\n%%a = abs(%%x)\n%%b = neg(%%a)\n%%c = div(%%a, %%b)\n"
        "%%y = neg(%%c)\noutput(%%y)");
    const fxq_tensor *x = awkward_inputs(g, 0);
    element_set_integer(x, 39000, 0);
    ck_assert(!fxq_run(open_session(g, "cpu", NULL, 3), x, 1));
    assert_error("an integer is divided by zero");
    g = parse("%%x = placeholder : f32[100]\n%%s = get_attr : f32[] = [0.02]\n%%z = get_attr : "
              "s32[] = [9]\n"
              "%%a = log(%%x)\n%%y = quantize(%%a, %%s, %%z)\noutput(%%y)");
    x = random_inputs(g);
    ck_assert_str_eq(steps_of(g, x), "expression:elementwise ");
    ck_assert(!fxq_run(open_session(g, "cpu", NULL, 1), x, 1));
    assert_error("NaN");
}
END_TEST

static const char *const bad_steps[][2] = {
    {"", "step 1 must be"},
    {"b=neg(b)", "step 1 must be"},
    {"b=neg(a) c=softmax(b)", "step 2 must be"},
    {"b=add(a)", "step 1 must be"},
    {"b=clamp(a,least=0)", "step 1 must be"},
    {"b=clamp(a,min=)", "step 1 must be"},
    {"b=neg(a)c=neg(b)", "a space must follow step 1"},
    {"b=cast(a,dtype=f8)", "`dtype` must be one of"},
    {"b=not(a)", "must be of type bool"},
    {"b=neg(a) c=neg(a) d=neg(a) e=neg(a) f=neg(a) g=neg(a) h=neg(a) i=neg(a) j=neg(a) k=neg(a) "
     "l=neg(a) m=neg(a) n=neg(a) o=neg(a) p=neg(a) q=neg(a) r=neg(a)",
     "at most 16 steps"},
};

START_TEST(a_malformed_expression_is_refused) {
    ck_assert(!parse("%%x = placeholder : f32[3]\n%%y = expression(%%x, steps=\"%s\")\noutput(%%y)",
                     bad_steps[_i][0]));
    assert_bad_input(bad_steps[_i][1]);
}
END_TEST

START_TEST(conversions_in_any_form_give_the_same_bytes) {
    seed((uint64_t)_i);
    static const char *const codes[][2] = {{"u8", "qmin=0, qmax=255"},
                                           {"s8", "qmin=-127, qmax=127"},
                                           {"s8", "qmin=-8, qmax=7"},
                                           {"s32", "qmin=-2147483648, qmax=2147483647"}};
    int shape[] = {PICK(1, 3), PICK(2, 70), PICK(3, 40, 600)};
    int axis = _i % 3;
    const char *scales = (const char *[]){"", TEXT("%d", shape[axis]),
                                          TEXT("%d, %d, 1", shape[0], shape[1])}[_i / 3 % 3];
    const char *literals = TEXT("axis=%d, dtype=%s, %s", axis, codes[_i % 4][0], codes[_i % 4][1]);
    const char *sizes = TEXT("%d, %d, %d", shape[0], shape[1], shape[2]);
    fxq_graph *g = parse(
        "%%x = placeholder : f32[%s]\n%%c = placeholder : %s[%s]\n%%s = placeholder : f32[%s]\n"
        "%%z = placeholder : s32[%s]\n%%q = quantize(%%x, %%s, %%z, %s, divide=%s)\n"
        "%%d = dequantize(%%c, %%s, %%z, %s)\noutput(%%q, %%d)",
        sizes, codes[_i % 4][0], sizes, scales, scales, literals, PICK(0, 1) ? "true" : "false",
        literals);
    const fxq_tensor *x = awkward_inputs(g, 4);
    compare_at(g, x);
    ck_assert(!strstr(steps_of(g, x), ":eval"));
}
END_TEST

START_TEST(chosen_scales_give_the_same_bytes) {
    seed((uint64_t)_i);
    const char *literals = TEXT("axis=%d, method=%s%s", PICK(0, 1),
                                (const char *[]){"affine", "symmetric", "onnx", "aten"}[_i % 4],
                                _i / 4 % 2 ? ", dtype=s8, qmin=-128, qmax=127" : ", qmax=127");
    fxq_graph *g = parse(
        "%%x = placeholder : f32[%s]\n%%p = quantize_dynamic(%%x, %s)\n%%c = choose_qparams(%%x, "
        "%s)\n"
        "%%q = getitem(%%p, index=0)\n%%s = getitem(%%p, index=1)\n%%z = getitem(%%p, index=2)\n"
        "%%t = getitem(%%c, index=0)\n%%u = getitem(%%c, index=1)\noutput(%%q, %%s, %%z, %%t, %%u)",
        _i < 8 ? "2, 70001" : "37, 91", literals, literals);
    const fxq_tensor *x = random_inputs(g);
    element_set_real(x, tensor_count(x) - 1, 1.7);
    element_set_real(x, 5, _i % 3 ? 0 : NAN);
    compare_at(g, x);
    ck_assert(!strstr(steps_of(g, x), ":eval"));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_op_gives_the_bytes_of_its_eval, 0, COUNT_OF(ops));
    tcase_add_loop_test(tests, each_cast_gives_the_bytes_of_its_eval, 0, DTYPE_COUNT);
    tcase_add_loop_test(tests, constant_exponents_give_the_bytes_of_pow, 0, 16);
    tcase_add_loop_test(tests, any_broadcast_gives_the_same_bytes, 0, 100);
    tcase_add_loop_test(tests, fusing_changes_no_bit, 0, 50);
    tcase_add_loop_test(tests, a_chain_becomes_one_step_where_that_is_safe, 0, COUNT_OF(fusions));
    tcase_add_test(tests, an_op_with_a_callers_kernel_is_not_fused);
    tcase_add_test(tests, fusing_without_memory_leaves_a_sound_graph);
    tcase_add_test(tests, faults_inside_an_expression_are_reported);
    tcase_add_loop_test(tests, a_malformed_expression_is_refused, 0, COUNT_OF(bad_steps));
    tcase_add_loop_test(tests, conversions_in_any_form_give_the_same_bytes, 0, 36);
    tcase_add_loop_test(tests, chosen_scales_give_the_same_bytes, 0, 16);
}
