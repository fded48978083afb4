/* A backend gets the graph that it asks for, and the results stay the same. */
#include "lower/mock_backend.h"
#include "lower/qdq.h"
#include "ops/integer/integer.h"
#include "support/models.h"

static mock_log calls;

/* Has every kind of layer, a residual, and codes that are only moved. */
static const char network[] =
    "%x = placeholder : f32[n, 3, 8, 8]\n%w = get_attr : f32[8, 3, 3, 3] = range(-0.3, 0.3)\n"
    "%u = get_attr : f32[8, 8, 1, 1] = range(-0.4, 0.4)\n%b = get_attr : f32[8] = range(-1, 1)\n"
    "%t = get_attr : f32[16, 4, 2, 2] = range(-0.3, 0.3)\n"
    "%l = get_attr : f32[5, 64] = range(-0.3, 0.3)\n"
    "%c = conv(%x, %w, %b, pad_before=[1, 1], pad_after=[1, 1])\n%r = relu(%c)\n"
    "%d = conv(%r, %u)\n%s = add(%d, %r)\n%p = max_pool(%s, kernel=[2, 2], stride=[2, 2])\n"
    "%g = sigmoid(%p)\n%m = mul(%g, %p)\n%e = conv(%g, %u)\n%j = concat(%m, %e, axis=1)\n"
    "%up = conv_transpose(%j, %t, stride=[2, 2])\n"
    "%a = avg_pool(%up, kernel=[2, 2], stride=[2, 2])\n%f = reshape(%a, shape=[n, 64])\n"
    "%y = linear(%f, %l)\noutput(%y)";

static const char *const layer_ops[] = {"conv",       "linear",       "conv_transpose",
                                        "qconv",      "qlinear",      "qconv_transpose",
                                        "fused_conv", "fused_linear", NULL};
static const char *const other_ops[] = {"quantize", "dequantize", "qadd",     "qmul",   "qavg_pool",
                                        "lookup",   "max_pool",   "avg_pool", "concat", NULL};

static fxq_graph *quantized(const char *name, const char *value) {
    fxq_graph *g = with_random_weights(network);
    const fxq_samples samples = random_samples(g, 2);
    g = keep(fxq_quantize(g, &samples, OPTIONS({name, value}, {"repair", "false"})));
    assert_ok();
    return g;
}

static const char *at_random(const fxq_layer *layer) {
    return random_int(0, *(const int *)layer->detail) ? "not this one" : NULL;
}

/* Takes one node in 1 + `refusals`. */
static void take(const char *const *ops, const int *refusals) {
    for (; *ops; ops++)
        fxq_register_converter(ctx, "mock",
                               &(fxq_converter_def){sizeof(fxq_converter_def), *ops, at_random,
                                                    mock_convert, refusals});
}

static const fxq_compile_options on_mock = {sizeof on_mock, "mock"};

static fxq_backend_def form_number(int i) {
    return (fxq_backend_def){.form = i & 1 ? "qdq" : "lowered",
                             .layout = i & 2 ? "channels-first" : "channels-last",
                             .activations = i & 4 ? "s8" : "u8",
                             .weights = i % 8 == 1 ? "u8" : NULL};
}

static void assert_in_form(const fxq_graph *g, fxq_backend_def asked) {
    const bool is_qdq = strcmp(asked.form, "qdq") == 0;
    int layers = 0;
    EACH_NODE(n, g) {
        if (!n->op)
            continue;
        ck_assert_ptr_ne(n->op, &op_cast);
        ck_assert(!is_qdq || n->op != &op_dequantize || !n->uses->next);
        if (n->results->dtype != FXQ_F32)
            ck_assert_str_eq(fxq_dtype_name(n->results->dtype), asked.activations);
        if (has_trait(n, OP_WINDOWED))
            ck_assert_int_eq(((const layer_attrs *)n->attrs)->channels_last,
                             strcmp(asked.layout, "channels-last") == 0);
        if (!n->op->layer)
            continue;
        layers++;
        ck_assert(is_qdq ? is_call(input_of(n), &op_dequantize) && is_stored_codes(weight_of(n))
                         : is_int8_layer(n));
        const fxq_node *weight = is_qdq ? arg(weight_of(n), 0) : weight_of(n);
        ck_assert_str_eq(fxq_dtype_name(weight->results->dtype),
                         asked.weights ? asked.weights : "s8");
    }
    ck_assert_int_eq(layers, 5);
}

/* QDQ form means its float arithmetic, and the lowered form that of `reference`. */
static const fxq_tensor *expected_of(const fxq_graph *g, fxq_backend_def asked,
                                     const fxq_tensor *x) {
    return strcmp(asked.form, "qdq") == 0 ? interpret(g, x) : run_on(g, x, "reference", NULL, 1);
}

START_TEST(the_graph_is_as_asked_and_gives_the_same_bytes) {
    static const fxq_setting models[] = {{"target", "fbgemm"}, {"activation", "minmax(s8)"}};
    static const int refusals[] = {0, 1};
    seed((uint64_t)_i);
    fxq_backend_def asked = form_number(_i);
    asked.flags = _i % 3 ? 0 : FXQ_BACKEND_SINGLE_LAYERS;
    fxq_graph *g = quantized(models[_i / 8 % 2].name, models[_i / 8 % 2].value);
    register_mock_like(ctx, &calls, asked);
    take(layer_ops, &refusals[_i / 16]);
    take(other_ops, &refusals[_i / 16]);
    fxq_partition *p = fxq_partition_new(g, &on_mock);
    assert_ok();
    assert_in_form(p->graph, asked);
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *expected = expected_of(g, asked, x);
    ck_assert(same_bytes(expected, interpret(p->graph, x)));
    ck_assert(same_bytes(expected, run_on(g, x, "mock", NULL, 1)));
    if (strcmp(asked.form, "lowered") == 0)
        ck_assert(same_bytes(expected, run_on(p->graph, x, "cpu", NULL, 1)));
    fxq_partition_free(p);
}
END_TEST

START_TEST(int8_ops_on_signed_codes_give_the_same_values) {
    seed((uint64_t)_i);
    fxq_graph *g = with_random_weights(
        "%x = placeholder : u8[2, 4, 6]\n%f = placeholder : f32[2, 4, 6]\n"
        "%s = get_attr : f32[] = [0.02]\n%t = get_attr : f32[] = [0.05]\n"
        "%z = get_attr : s32[] = [101]\n%none = get_attr : s32[] = [0]\n"
        "%table = get_attr : u8[256] = range(0, 255)\n%k = get_attr : u8[6] = range(0, 255)\n"
        "%w = get_attr : s8[4, 4, 1] = range(-50, 50)\n%l = lookup(%x, %table)\n"
        "%a = qadd(%l, %s, %z, %k, %s, %z, %t, %z, min=-1.0)\n"
        "%m = qmul(%f, none, none, %a, %t, %z, %t, %z, qmax=200)\n"
        "%c = qconv(%m, %t, %z, %w, %s, %none, none, %t, %z, %a, %t, %z)\n"
        "%high = qadd(%f, none, none, %f, none, none, %s, %z, qmin=128)\n"
        "%p = qavg_pool(%high, %s, %z, %t, %z, kernel=[2])\noutput(%c, %p)");
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *expected = interpret(g, x);
    fxq_run_passes(g, "set-signs(activations=s8)", NULL);
    assert_ok();
    int signed_ops = 0;
    EACH_NODE(n, g) {
        signed_ops += n->op && is_int8_op_on(n, FXQ_S8);
    }
    ck_assert_int_eq(signed_ops, 5);
    for (int i = 0; i < 2; i++)
        ck_assert(same_bytes(&expected[i], interpret(g, x) + i) &&
                  same_bytes(&expected[i], run_on(g, x, "cpu", NULL, 1) + i));
}
END_TEST

START_TEST(a_layer_reads_its_dequantize_directly) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : u8[n, 2, 3]\n%s = get_attr : f32[] = [0.02]\n"
        "%z = get_attr : s32[] = [101]\n%w = get_attr : f32[4, 6] = range(-1, 1)\n"
        "%d = dequantize(%x, %s, %z)\n%t = transpose(%d, perm=[0, 2, 1])\n"
        "%f = reshape(%t, shape=[n, 6])\n%y = linear(%f, %w)\noutput(%y)");
    register_mock_like(ctx, &calls, (fxq_backend_def){.form = "qdq"});
    take((const char *[]){"linear(dequantize(x, s, z), w)", NULL}, &(const int){0});
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(interpret(g, x), run_on(g, x, "mock", NULL, 1)));
    ck_assert_int_eq(calls.runs, 1);
}
END_TEST

START_TEST(dynamic_scales_take_either_sign) {
    const fxq_backend_def asked = form_number(_i);
    fxq_graph *g = quantized("dynamic", "true");
    register_mock_like(ctx, &calls, asked);
    take(layer_ops, &(const int){0});
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(expected_of(g, asked, x), run_on(g, x, "mock", NULL, 1)));
    ck_assert_int_gt(calls.runs, 0);
}
END_TEST

START_TEST(layers_that_are_left_run_on_fast_kernels) {
    fxq_graph *g = _i < 8 ? quantized("target", "fbgemm") : with_random_weights(network);
    register_mock_like(ctx, &calls, form_number(_i));
    take((const char *[]){"max_pool", NULL}, &(const int){0});
    fxq_plan *plan = fxq_plan_new(open_session(g, "mock", NULL, 1), random_inputs(g), 1);
    assert_ok();
    int fast = 0;
    for (int i = 0; i < plan->step_count; i++)
        fast += plan->steps[i]->macs && strncmp(plan->steps[i]->kernel, "gemm", 4) == 0;
    ck_assert_int_ge(fast, 4);
    fxq_plan_free(plan);
}
END_TEST

/* The pattern's variable is a node that is handed back, and the scale is known only from it. */
static const char *convert_with_scale(const fxq_layer *layer) {
    const fxq_value *codes = fxq_layer_arg(layer, "codes");
    ck_assert(codes->scale_count == 1 && codes->tensor->dtype == FXQ_S8);
    ck_assert(codes->role == FXQ_VALUE_INPUT && codes == layer->network->inputs[0]);
    return mock_convert(layer);
}

START_TEST(a_converter_still_sees_the_scale_of_what_is_handed_back) {
    fxq_graph *g = quantized("target", "fbgemm");
    register_mock_like(ctx, &calls, form_number(6));
    fxq_register_converter(ctx, "mock",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "max_pool(codes)", NULL,
                                                convert_with_scale});
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(run_on(g, x, "cpu", NULL, 1), run_on(g, x, "mock", NULL, 1)));
    ck_assert_int_eq(calls.runs, 1);
}
END_TEST

START_TEST(a_node_that_is_stored_in_another_form_is_not_offered) {
    fxq_graph *g = quantized("target", "fbgemm");
    fxq_run_passes(g, "simplify, lower, cpu", NULL);
    register_mock_like(ctx, &calls, form_number(2 + _i));
    take((const char *[]){"qconv", NULL}, &(const int){0});
    fxq_partition *p = fxq_partition_new(g, &on_mock);
    ck_assert(p->region_count == 0 && count_ops(p->graph, "qconv") > 0);
    EACH_NODE(n, p->graph) {
        if (n->op == &op_qconv)
            assert_contains(p->reasons[n->id], _i ? "lowered already" : "another layout");
    }
    fxq_partition_free(p);
}
END_TEST

START_TEST(integer_ops_come_in_the_form_asked_for) {
    const fxq_backend_def asked = form_number(_i);
    fxq_graph *g = quantized("activation", _i & 8 ? "minmax(s8)" : "minmax(u8)");
    fxq_run_passes(g, "simplify, lower-integers(floats=allowed)", NULL);
    register_mock_like(ctx, &calls, asked);
    take((const char *[]){"int_conv", "int_add", "int_lookup", NULL}, &(const int){0});
    fxq_partition *p = fxq_partition_new(g, &on_mock);
    assert_ok();
    ck_assert_int_eq(count_ops(p->graph, "int_conv"), 3);
    EACH_NODE(n, p->graph) {
        if (n->op != &op_int_conv)
            continue;
        if (_i & 1)
            assert_contains(p->reasons[n->id], "lowered already");
        else
            ck_assert_int_ge(p->regions[n->id], 0);
        ck_assert_str_eq(fxq_dtype_name(arg(n, 0)->results->dtype), asked.activations);
    }
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(interpret(g, x), run_on(g, x, "mock", NULL, 1)));
    fxq_partition_free(p);
}
END_TEST

static const char *if_wide_with_scale(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    ck_assert(x->scale_count == 1 && x->scales[0] == 0.25F && x->zero_points[0] == 7);
    ck_assert_double_eq(x->max, (INT16_MAX - 7) * 0.25);
    return NULL;
}

START_TEST(a_converter_sees_the_scale_of_16_bit_codes) {
    register_mock_like(ctx, &calls, form_number(1));
    fxq_register_converter(
        ctx, "mock",
        &(fxq_converter_def){sizeof(fxq_converter_def), "tanh", if_wide_with_scale, mock_convert});
    fxq_partition *p = fxq_partition_new(
        parse("%%q = placeholder : s16[4]\n%%s = get_attr : f32[] = [0.25]\n"
              "%%z = get_attr : s32[] = [7]\n"
              "%%x = dequantize(%%q, %%s, %%z, dtype=s16, qmin=-32768, qmax=32767)\n"
              "%%y = tanh(%%x)\noutput(%%y)"),
        &on_mock);
    assert_ok();
    ck_assert_int_eq(p->region_count, 1);
    fxq_partition_free(p);
}
END_TEST

START_TEST(single_layers_are_regions_of_their_own) {
    register_mock_like(ctx, &calls,
                       (fxq_backend_def){.min_region_size = 5, .flags = FXQ_BACKEND_SINGLE_LAYERS});
    take((const char *[]){"exp(neg(x))", "tanh", NULL}, &(const int){0});
    fxq_graph *g = parse("%%x = placeholder : f32[4]\n%%a = neg(%%x)\n%%t = tanh(%%x)\n"
                         "%%b = exp(%%a)\n%%c = tanh(%%b)\noutput(%%c, %%t)");
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(interpret(g, x), run_on(g, x, "mock", NULL, 1)));
    ck_assert_int_eq(calls.runs, 3);
}
END_TEST

static const char *if_narrow(const fxq_layer *layer) {
    return fxq_layer_arg(layer, "weight")->tensor->shape[0] < 8 ? NULL : "too wide";
}

START_TEST(claimed_macs_are_those_of_the_nodes_taken) {
    register_mock(ctx, &calls, 0);
    fxq_register_converter(
        ctx, "mock",
        &(fxq_converter_def){sizeof(fxq_converter_def), "fused_linear", if_narrow, mock_convert});
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 10]\n%c = placeholder : bool[]\n"
        "%w = get_attr : f32[20, 10] = range(-1, 1)\n%u = get_attr : f32[3, 20] = range(-1, 1)\n"
        "%h = linear(%x, %w)\n%read = read_sizes(%c, sizes=[k])\n%a = linear(%h, %u)\n"
        "%b = slice(%h, axis=1, count=3)\n%y = choose(%b, %a, index=k, shape=[n, 3])\noutput(%y)");
    fxq_partition *p = fxq_partition_new(g, &on_mock);
    fxq_cost cost = {sizeof cost};
    fxq_partition_cost(p, (fxq_tensor[]){{FXQ_F32, 2, {2, 10}}, {FXQ_BOOL}}, NULL, &cost);
    ck_assert(cost.macs == 520 && cost.claimed_macs == 120);
    for (int64_t taken = 0; taken <= 1; taken++) {
        const fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {2, 10}}),
                                     {FXQ_BOOL, .data = &(bool){taken}}};
        fxq_partition_cost(p, inputs, NULL, &cost);
        ck_assert(cost.macs == 400 + 120 * taken && cost.claimed_macs == 120 * taken);
    }
    assert_ok();
    fxq_partition_free(p);
}
END_TEST

START_TEST(a_wrong_form_is_refused) {
    register_mock_like(ctx, &calls, (fxq_backend_def){.layout = "nhwc"});
    assert_error("backend 'mock': `layout` must be \"channels-first\" or \"channels-last\", not");
    register_mock_like(ctx, &calls, (fxq_backend_def){.weights = "u8"});
    assert_error("u8 `weights` need the `form` \"qdq\"");
    fxq_run_passes(small_cnn(), "set-signs(activations=s16)", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "u8, s8");
}
END_TEST

static void reset_calls(void) {
    calls = (mock_log){0};
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, reset_calls, NULL);
    tcase_add_loop_test(tests, the_graph_is_as_asked_and_gives_the_same_bytes, 0, 32);
    tcase_add_loop_test(tests, int8_ops_on_signed_codes_give_the_same_values, 0, 4);
    tcase_add_test(tests, a_layer_reads_its_dequantize_directly);
    tcase_add_loop_test(tests, dynamic_scales_take_either_sign, 0, 8);
    tcase_add_loop_test(tests, layers_that_are_left_run_on_fast_kernels, 0, 12);
    tcase_add_test(tests, a_converter_still_sees_the_scale_of_what_is_handed_back);
    tcase_add_loop_test(tests, a_node_that_is_stored_in_another_form_is_not_offered, 0, 2);
    tcase_add_loop_test(tests, integer_ops_come_in_the_form_asked_for, 0, 16);
    tcase_add_test(tests, a_converter_sees_the_scale_of_16_bit_codes);
    tcase_add_test(tests, single_layers_are_regions_of_their_own);
    tcase_add_test(tests, claimed_macs_are_those_of_the_nodes_taken);
    tcase_add_test(tests, a_wrong_form_is_refused);
}
