/* Registered backends: what they are told, when they are called, and how misuse ends. */
#include "base/os/threads.h"
#include "lower/mock_backend.h"
#include "support/models.h"

#include <pthread.h>

static mock_log calls;

static const char *const diamond =
    "%x = placeholder : f32[n, 4]\n%a = neg(%x)\n%b = sin(%a)\n%c = abs(%a)\n%d = add(%b, %c)\n"
    "%e = reshape(%d, shape=[2*n, 2])\noutput(%e, %c)";

static void add_converter(const char *pattern, const char *(*supports)(const fxq_layer *),
                          const char *(*convert)(const fxq_layer *)) {
    fxq_register_converter(
        ctx, "mock", &(fxq_converter_def){sizeof(fxq_converter_def), pattern, supports, convert});
}

static fxq_graph *diamond_on_mock(const char *(*convert_add)(const fxq_layer *)) {
    register_mock(ctx, &calls, 0);
    add_converter("neg", NULL, mock_convert);
    add_converter("abs", NULL, mock_convert);
    add_converter("reshape", NULL, mock_convert);
    add_converter("add", NULL, convert_add);
    return parse("%s", diamond);
}

static fxq_compile_options on_mock(int min_region_size) {
    return (fxq_compile_options){sizeof(fxq_compile_options), "mock",
                                 .min_region_size = min_region_size};
}

/* A line for each call: its op, and its region or the reason. */
static const char *claims_of(const fxq_graph *g, int min_region_size) {
    fxq_compile_options options = on_mock(min_region_size);
    fxq_partition *p = fxq_partition_new(g, &options);
    assert_ok();
    const char *lines = "";
    EACH_NODE(n, p->graph) {
        if (p->reasons[n->id])
            lines = arena_format(scratch, "%s%s: %s\n", lines, n->target, p->reasons[n->id]);
        else if (n->op)
            lines = arena_format(scratch, "%s%s %d\n", lines, n->target, p->regions[n->id]);
    }
    fxq_partition_free(p);
    return lines;
}

static void assert_like_reference(const fxq_graph *g, fxq_session *s, const fxq_tensor *inputs) {
    const fxq_tensor *expected = run_on(g, inputs, "reference", NULL, 1);
    const fxq_tensor *actual = fxq_run(s, inputs, fxq_graph_input_count(g));
    assert_ok();
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        ck_assert(same_bytes(&expected[i], &actual[i]) || sqnr_db(&expected[i], &actual[i]) > 100);
}

START_TEST(a_path_through_cpu_splits_a_region) {
    fxq_graph *g = diamond_on_mock(mock_convert);
    ck_assert_str_eq(claims_of(g, 0),
                     "neg 0\nabs 0\nsin: no converter takes this op\nadd 1\nreshape 1\n");
    assert_contains(claims_of(g, 3), "add: its region would have 2 of the 3 nodes needed");
    assert_like_reference(g, open_session(g, "mock", NULL, 1), random_inputs(g));
    ck_assert_int_eq(calls.runs, 2);
}
END_TEST

START_TEST(an_op_that_cpu_takes_apart_stays_whole_for_its_converter) {
    static const char *const ops[] = {"qconv_transpose", "group_norm"};
    register_mock(ctx, &calls, 0);
    add_converter(ops[_i], NULL, mock_convert);
    fxq_graph *g = with_random_weights(
        "%x = placeholder : u8[n, 4, 5]\n%w = get_attr : s8[6, 4, 2] = range(-99, 99)\n"
        "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [0]\n"
        "%t = qconv_transpose(%x, %s, %z, %w, %s, %z, stride=[2])\n"
        "%y = group_norm(%t, groups=2)\noutput(%y)");
    assert_contains(claims_of(g, 0), arena_format(scratch, "%s 0\n", ops[_i]));
    ck_assert_ptr_null(strstr(claims_of(g, 0), ops[1 - _i]));
    assert_like_reference(g, open_session(g, "mock", NULL, 1), random_inputs(g));
}
END_TEST

/* Its scales are powers of two, so QDQ and int8 forms give the same bits. */
static fxq_graph *quantized_conv(void) {
    return parse("%s", "%x = placeholder : f32[1, 1, h, 2]\n%s = get_attr : f32[] = [0.5]\n"
                       "%z = get_attr : s32[] = [10]\n%w = get_attr : s8[2, 1, 1, 1] = [5, -3]\n"
                       "%ws = get_attr : f32[2] = [1, 2]\n%wz = get_attr : s32[2] = [0, 0]\n"
                       "%ys = get_attr : f32[] = [0.25]\n"
                       "%q = quantize(%x, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                       "%d = dequantize(%q, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
                       "%f = dequantize(%w, %ws, %wz, qmin=-128, qmax=127, dtype=s8)\n"
                       "%c = conv(%d, %f, pad_after=[h, 0])\n%r = relu(%c)\n"
                       "%unused = neg(%c)\n%y = quantize(%r, %ys, %z)\noutput(%y)");
}

START_TEST(a_backend_gets_the_graph_that_its_passes_make) {
    static const struct {
        const char *passes, *layer, *codes;
        bool channels_last;
    } forms[] = {
        {NULL, "qconv(", ": u8[1, h, 2, 1]", true},
        {"simplify, lower", "qconv(", ": u8[1, 1, h, 2]"},
        {"simplify", " conv(", ": s8[1, 1, h, 2]"},
        {"own", "neg(", ": s8[1, 1, h, 2]"},
    };
    fxq_register_pass(ctx,
                      &(fxq_pass_def){sizeof(fxq_pass_def), "own", .pipeline = "saturate-pairs"});
    register_mock_with_passes(ctx, &calls, 0, forms[_i].passes);
    add_converter("conv", NULL, mock_convert);
    add_converter("qconv", NULL, mock_convert);
    fxq_graph *g = quantized_conv();
    fxq_compile_options options = on_mock(0);
    fxq_partition *p = fxq_partition_new(g, &options);
    assert_ok();
    char *shown = fxq_graph_text(p->graph, 0);
    assert_contains(shown, forms[_i].layer);
    assert_contains(shown, forms[_i].codes);
    ck_assert_int_eq(strstr(shown, "channels_last") != NULL, forms[_i].channels_last);
    fxq_text_free(ctx, shown);
    fxq_partition_free(p);
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, 3, 2}});
    assert_like_reference(g, open_session(g, "mock", NULL, 1), &x);
    ck_assert_int_eq(calls.runs, 1);
}
END_TEST

START_TEST(a_mistake_in_the_passes_names_the_backend) {
    register_mock_with_passes(ctx, &calls, 0, "simplify, lowr");
    fxq_compile_options options = on_mock(0);
    ck_assert(!fxq_compile(parse("%s", diamond), &options));
    assert_error("backend 'mock': there is no pass 'lowr'");
}
END_TEST

static const char *only_wide(const fxq_layer *layer) {
    return fxq_layer_arg(layer, "wide")->tensor->rank == 2 ? NULL : "too narrow";
}

static fxq_graph *exp_of(const char *shape, const char *op, const char *outputs) {
    return parse("%%a = placeholder : f32[4]\n%%b = placeholder : f32[%s]\n"
                 "%%s = %s(%%a, %%b)\n%%y = exp(%%s)\noutput(%s)",
                 shape, op, outputs);
}

START_TEST(patterns_take_their_private_nodes_in_either_order) {
    register_mock(ctx, &calls, 0);
    add_converter("exp(add(wide, other))", only_wide, mock_convert);
    fxq_graph *g = exp_of("n, 4", "add", "%y");
    ck_assert_str_eq(claims_of(g, 0), "add 0\nexp 0\n");
    assert_like_reference(g, open_session(g, "mock", NULL, 1), random_inputs(g));
    assert_contains(claims_of(exp_of("4", "add", "%y"), 0), "exp: too narrow");
    assert_contains(claims_of(exp_of("n, 4", "sub", "%y"), 0), "exp: no converter's pattern");
    assert_contains(claims_of(exp_of("n, 4", "add", "%y, %s"), 0), "exp: no converter's pattern");
}
END_TEST

static const char *inspect_conv(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    const fxq_value *w = fxq_layer_arg(layer, "weight");
    ck_assert(x->scale_count == 1 && x->scales[0] == 0.5F && x->zero_points[0] == 138);
    ck_assert(x->min == -69 && x->max == 58.5);
    ck_assert(w->role == FXQ_VALUE_CONSTANT && ((const int8_t *)w->tensor->data)[1] == -3);
    ck_assert(w->scale_count == 2 && w->axis == 0 && w->scales[1] == 2 && w->max == 254);
    ck_assert(layer->result->scales[0] == 0.25F && !fxq_layer_arg(layer, "bias"));
    fxq_literal stride = fxq_layer_literal(layer, layer->root, "stride");
    fxq_literal before = fxq_layer_literal(layer, layer->root, "pad_before");
    ck_assert(stride.count == 2 && stride.ints[1] == 1 && before.count == 2 && before.ints[0] == 0);
    ck_assert(fxq_layer_literal(layer, layer->root, "min").real == 0);
    fxq_dim after = fxq_layer_literal(layer, layer->root, "pad_after").ints[0];
    if (!layer->network)
        return fxq_dim_is_constant(after) || fxq_dim_is_constant(x->tensor->shape[1]) ? "?" : NULL;
    ck_assert(after == 3 && x->tensor->shape[1] == 3);
    ck_assert(x->role == FXQ_VALUE_INPUT && layer->result->role == FXQ_VALUE_OUTPUT);
    return mock_convert(layer);
}

START_TEST(converters_get_normalised_arguments_weights_and_ranges) {
    register_mock(ctx, &calls, 0);
    add_converter("qconv", inspect_conv, inspect_conv);
    fxq_graph *g = quantized_conv();
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, 3, 2}});
    assert_like_reference(g, open_session(g, "mock", NULL, 1), &x);
    ck_assert_int_eq(calls.runs, 1);
}
END_TEST

static int misuse;

static const char *misbehave(const fxq_layer *layer) {
    const fxq_node *sine = fxq_node_arg(layer->root, 0);
    fxq_node *later = NULL;
    fxq_node_users(layer->root, &later, 1);
    const fxq_node *asked[] = {fxq_node_arg(sine, 0), later, parse("%s", diamond)->first, NULL};
    if (misuse < (int)COUNT_OF(asked))
        ck_assert(!fxq_layer_value(layer, asked[misuse]));
    else if (misuse == COUNT_OF(asked))
        ck_assert(!fxq_layer_arg(layer, "weight"));
    else
        ck_assert_int_eq(fxq_layer_literal(layer, later, "shape").count, 0);
    return NULL;
}

START_TEST(a_value_from_outside_the_region_is_an_error) {
    static const char *const errors[] = {
        "backend 'mock', region 1: node %d: %a is outside the region",
        "%e is not the result of an earlier layer",
        "%x is not in the compiled graph",
        "expected a node",
        "'add' has no argument `weight`",
        "the layer has no node %e with a literal `shape`",
    };
    fxq_graph *g = diamond_on_mock(misbehave);
    fxq_session *s = open_session(g, "mock", NULL, 1);
    for (misuse = 0; misuse < (int)COUNT_OF(errors); misuse++) {
        ck_assert(!fxq_run(s, random_inputs(g), 1));
        assert_error(errors[misuse]);
    }
    ck_assert_int_eq(calls.runs, 0);
}
END_TEST

START_TEST(bad_definitions_are_refused) {
    fxq_graph *g = diamond_on_mock(mock_convert);
    register_mock(ctx, &calls, 0);
    assert_error("backend 'mock': there is already a backend");
    static const char *const names[][2] = {
        {"cpu", "already"}, {"a b", "identifier"}, {NULL, "identifier"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        fxq_register_backend(ctx, &(fxq_backend_def){sizeof(fxq_backend_def), names[i][0]});
        assert_error(names[i][1]);
    }
    static const char *const patterns[][2] = {{"nope", "no such op"},
                                              {"relu(nope(x))", "[format] no op 'nope'"},
                                              {NULL, "needs `pattern`"}};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        add_converter(patterns[i][0], NULL, mock_convert);
        assert_error(patterns[i][1]);
    }
    const fxq_converter_def negates = {sizeof negates, "neg", .convert = mock_convert};
    fxq_register_converter(ctx, "mok", &negates);
    assert_error("no backend 'mok' is registered");
    fxq_register_converter(ctx, "cpu", &negates);
    assert_error("its backend needs `run`");
    ck_assert(!fxq_compile(g, &(fxq_compile_options){sizeof(fxq_compile_options), "mok"}));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "choose from reference, cpu, mock");
}
END_TEST

START_TEST(a_failed_callback_leaves_the_session_usable_and_nothing_open) {
    static const char *const callbacks[] = {"begin", "convert", "finish", "run"};
    fxq_graph *g = diamond_on_mock(mock_convert);
    fxq_compile_options options = on_mock(0);
    fxq_program *program = fxq_compile(g, &options);
    calls.failing = "open_session";
    ck_assert(!fxq_session_new(ctx, program, NULL));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "backend 'mock': told to fail");
    for (size_t i = 0; i < COUNT_OF(callbacks); i++) {
        calls.failing = callbacks[i];
        fxq_session *s = fxq_session_new(ctx, program, NULL);
        const fxq_tensor *x = random_inputs(g);
        ck_assert(!fxq_run(s, x, 1));
        assert_refusal(FXQ_ERROR_UNSUPPORTED, "told to fail");
        calls.failing = NULL;
        assert_like_reference(g, s, x);
        fxq_session_free(s);
    }
    fxq_program_free(program);
    ck_assert(calls.sessions == 0 && calls.networks == 0);
}
END_TEST

START_TEST(networks_are_built_only_when_sizes_change) {
    static const int rows_and_builds[][2] = {{3, 2}, {3, 2}, {5, 4}, {0, 4}, {5, 6}};
    fxq_graph *g = diamond_on_mock(mock_convert);
    fxq_session *s = open_session(g, "mock", NULL, 1);
    fxq_tensor x;
    for (size_t i = 0; i < COUNT_OF(rows_and_builds); i++) {
        x = random_tensor((fxq_tensor){FXQ_F32, 2, {rows_and_builds[i][0], 4}});
        assert_like_reference(g, s, &x);
        ck_assert_int_eq(calls.builds, rows_and_builds[i][1]);
    }
    long before = memory.allocations;
    ck_assert(fxq_run(s, &x, 1) && memory.allocations == before);
}
END_TEST

START_TEST(a_branch_that_is_not_taken_is_not_converted) {
    register_mock(ctx, &calls, 0);
    add_converter("reshape", NULL, mock_convert);
    add_converter("neg", NULL, mock_convert);
    add_converter("choose", NULL, mock_convert);
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%c = placeholder : bool[]\n"
                               "%r = read_sizes(%c, sizes=[k])\n%a = neg(%x)\n"
                               "%b = reshape(%a, shape=[4])\n"
                               "%y = choose(%a, %b, index=k, shape=[n])\noutput(%y)");
    assert_contains(claims_of(g, 0), "choose: it settles sizes or a branch");
    fxq_session *s = open_session(g, "mock", NULL, 1);
    for (int n = 3; n <= 5; n++)
        assert_like_reference(g, s,
                              (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F32, 1, {n}}),
                                             {FXQ_BOOL, .data = &(bool){n == 4}}});
    ck_assert_int_eq(calls.runs, 3);
}
END_TEST

static void note_step(void *user, const fxq_step *done) {
    text_format(user, "%s:%s:%d ", done->node->target, done->kernel, (int)done->macs);
}

START_TEST(a_region_is_one_step_and_its_inner_values_take_no_memory) {
    register_mock(ctx, &calls, 0);
    add_converter("fused_linear", NULL, mock_convert);
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[1, 2]\n%u = get_attr : f32[5000, 2] = range(-1, 1)\n"
        "%v = get_attr : f32[3, 5000] = range(-1, 1)\n%h = linear(%x, %u)\n%r = relu(%h)\n"
        "%y = linear(%r, %v)\noutput(%y)");
    fxq_compile_options options = on_mock(0);
    fxq_program *program = fxq_compile(g, &options);
    text steps = {.ctx = ctx};
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1, &steps, note_step});
    assert_like_reference(g, s, random_inputs(g));
    ck_assert_str_eq(text_string(&steps), "fused_linear:mock:25000 ");
    ck_assert_uint_eq(fxq_session_arena_bytes(s), MEMORY_ALIGNMENT);
    text_free(&steps);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

enum { THREADS = 4, SHAPES = 3, ROUNDS = 60 };

typedef struct shared_work {
    const fxq_program *program;
    fxq_tensor inputs[SHAPES];
    const fxq_tensor *expected[SHAPES];
    atomic_int next, right;
} shared_work;

static void *run_rounds(void *user) {
    shared_work *w = user;
    fxq_context *own = fxq_context_new(NULL);
    fxq_session *s = fxq_session_new(own, w->program, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        int shape = w->next++ % SHAPES;
        const fxq_tensor *y = fxq_run(s, &w->inputs[shape], 1);
        w->right += y && same_bytes(y, w->expected[shape]);
    }
    fxq_session_free(s);
    fxq_context_free(own);
    return NULL;
}

START_TEST(threads_share_a_program_at_different_sizes) {
    fxq_graph *g = diamond_on_mock(mock_convert);
    fxq_compile_options options = on_mock(0);
    fxq_program *program = fxq_compile(g, &options);
    shared_work w = {program};
    for (int i = 0; i < SHAPES; i++) {
        w.inputs[i] = random_tensor((fxq_tensor){FXQ_F32, 2, {1 + 100 * i, 4}});
        w.expected[i] = run_on(g, &w.inputs[i], "cpu", NULL, 1);
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_rounds, &w), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(w.right == THREADS * ROUNDS && calls.sessions == 0 && calls.networks == 0);
    fxq_program_free(program);
}
END_TEST

START_TEST(running_out_of_memory_anywhere_is_an_error) {
    fxq_graph *g = diamond_on_mock(mock_convert);
    add_converter("abs(neg(x))", NULL, mock_convert);
    const fxq_tensor *x = random_inputs(g);
    fxq_compile_options options = on_mock(0);
    for (long skipped = 1, ran = false; !ran; skipped++) {
        memory.fail_at = memory.allocations + skipped;
        fxq_partition_free(fxq_partition_new(g, &options));
        fxq_program *program = fxq_compile(g, &options);
        fxq_session *s = fxq_session_new(ctx, program, NULL);
        ran = fxq_run(s, x, 1) != NULL;
        ck_assert(fxq_error_status(ctx) == (ran ? FXQ_OK : FXQ_ERROR_MEMORY));
        fxq_session_free(s);
        fxq_program_free(program);
        fxq_error_clear(ctx);
        ck_assert(calls.sessions == 0 && calls.networks == 0);
    }
    memory.fail_at = 0;
}
END_TEST

static void reset_calls(void) {
    calls = (mock_log){0};
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, reset_calls, NULL);
    tcase_add_test(tests, a_path_through_cpu_splits_a_region);
    tcase_add_loop_test(tests, an_op_that_cpu_takes_apart_stays_whole_for_its_converter, 0, 2);
    tcase_add_loop_test(tests, a_backend_gets_the_graph_that_its_passes_make, 0, 4);
    tcase_add_test(tests, a_mistake_in_the_passes_names_the_backend);
    tcase_add_test(tests, patterns_take_their_private_nodes_in_either_order);
    tcase_add_test(tests, converters_get_normalised_arguments_weights_and_ranges);
    tcase_add_test(tests, a_value_from_outside_the_region_is_an_error);
    tcase_add_test(tests, bad_definitions_are_refused);
    tcase_add_test(tests, a_failed_callback_leaves_the_session_usable_and_nothing_open);
    tcase_add_test(tests, networks_are_built_only_when_sizes_change);
    tcase_add_test(tests, a_branch_that_is_not_taken_is_not_converted);
    tcase_add_test(tests, a_region_is_one_step_and_its_inner_values_take_no_memory);
    if (HAS_THREADS)
        tcase_add_test(tests, threads_share_a_program_at_different_sizes);
    tcase_add_test(tests, running_out_of_memory_anywhere_is_an_error);
}
