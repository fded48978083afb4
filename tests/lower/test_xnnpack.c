/* The XNNPACK backend against `reference`: codes within one, and floats to rounding. */
#include "cli/shell.h"
#include "support/models.h"

#include <fxq/xnnpack.h>
#include <pthread.h>

#define ROUNDS (setting("FXQ_SWEEP", NULL) ? 300 : 100)
enum { FLOAT_DB = 100 };

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(low, high) ((int)random_int((low), (high)))

static const fxq_compile_options every_node = {sizeof every_node, "xnnpack", .min_region_size = 1};

static void set_up(void) {
    fxq_register_xnnpack(ctx);
}

/* Changes of layout, and the copy of an input that is also an output. */
static bool is_at_an_edge(const fxq_node *n) {
    return has_trait(n, OP_MOVES_DATA) &&
           (strcmp(n->target, "reshape") != 0 || arg(n, 0)->kind == FXQ_PLACEHOLDER);
}

/* Why the first other node was left to cpu; NULL if none was. */
static const char *refusal(const fxq_graph *g) {
    fxq_partition *p = fxq_partition_new(g, &every_node);
    assert_ok();
    const char *found = NULL;
    EACH_NODE(n, p->graph) {
        if (!found && p->reasons[n->id] && !is_at_an_edge(n))
            found = TEXT("%s: %s", n->target, p->reasons[n->id]);
    }
    fxq_partition_free(p);
    return found;
}

static bool agrees(const fxq_tensor *expected, const fxq_tensor *actual) {
    if (expected->dtype != FXQ_U8)
        return same_bytes(expected, actual) || sqnr_db(expected, actual) > FLOAT_DB;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        if (llabs(element_integer(expected, i) - element_integer(actual, i)) > 1)
            return false;
    return same_type(expected, actual);
}

/* One session runs two sets of inputs, whose free sizes differ. */
static void assert_agrees(const fxq_graph *g) {
    fxq_program *program = fxq_compile(g, &every_node);
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), PICK(0, 9) ? 1 : 3});
    fxq_session *reference = open_session(g, "reference", NULL, 1);
    for (int run = 0; run < 2; run++) {
        const fxq_tensor *inputs = random_inputs(g);
        const fxq_tensor *expected = fxq_run(reference, inputs, fxq_graph_input_count(g));
        const fxq_tensor *actual = fxq_run(s, inputs, fxq_graph_input_count(g));
        const char *error = TEXT("%s", fxq_error_message(ctx));
        fxq_error_clear(ctx);
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert_msg(actual && agrees(&expected[i], &actual[i]), "%s in %.1500s", error,
                          text_of(g, 0));
    }
    fxq_session_free(s);
    fxq_program_free(program);
}

static void assert_claimed_and_agrees(const fxq_graph *g) {
    const char *why = refusal(g);
    ck_assert_msg(!why, "%s in %.1500s", why, text_of(g, 0));
    assert_agrees(g);
}

/* `body` reads %x and gives %y. With `codes`, a dequantize and a quantize go around it. */
static fxq_graph *around(bool codes, const char *shape, const char *body, double y_scale) {
    if (!codes)
        return with_random_weights(
            TEXT("%%x = placeholder : f32[%s]\n%s\noutput(%%y)", shape, body));
    int zero = PICK(64, 192);
    return with_random_weights(
        TEXT("%%in = placeholder : u8[%s]\n%%xs = get_attr : f32[] = [0.02]\n"
             "%%xz = get_attr : s32[] = [%d]\n%%ys = get_attr : f32[] = [%g]\n"
             "%%yz = get_attr : s32[] = [%d]\n%%x = dequantize(%%in, %%xs, %%xz)\n%s\n"
             "%%out = quantize(%%y, %%ys, %%yz)\noutput(%%out)",
             shape, zero, y_scale, y_scale == 0.02 ? zero : PICK(0, 200), body));
}

static const char *weights(bool codes, int filters, const char *rest, const char *scales) {
    const char *bias = TEXT("%%b = get_attr : f32[%d] = range(-1, 1)\n", filters);
    if (!codes)
        return TEXT("%s%%w = get_attr : f32[%d, %s] = range(-1, 1)\n", bias, filters, rest);
    const char *channels = PICK(0, 3) ? TEXT("%d", filters) : "";
    return TEXT("%s%%wq = get_attr : s8[%d, %s] = range(-127, 127)\n"
                "%%ws = get_attr : f32[%s] = range(%s)\n%%wz = get_attr : s32[%s] = range(0, 0)\n"
                "%%w = dequantize(%%wq, %%ws, %%wz, dtype=s8, qmin=-127, qmax=127)\n",
                bias, filters, rest, channels, scales, channels);
}

static const char *activation(void) {
    static const char *const ends[] = {"clamp(%t)", "relu(%t)", "clamp(%t, min=-0.5, max=1.5)"};
    return TEXT("%%y = %s", ends[PICK(0, 2)]);
}

static const char *list(int count, int low, int high) {
    return count == 1 ? TEXT("%d", PICK(low, high))
                      : TEXT("%s, %d", list(count - 1, low, high), PICK(low, high));
}

START_TEST(linear_layers_of_any_rank) {
    for (int round = 0; round < ROUNDS; round++) {
        int inputs = PICK(1, 70);
        int leading = round % FXQ_MAX_RANK;
        const char *shape = leading == 0   ? TEXT("%d", inputs)
                            : leading == 1 ? TEXT("n, %d", inputs)
                                           : TEXT("n, %s, %d", list(leading - 1, 1, 2), inputs);
        const char *body = TEXT("%s%%t = linear(%%x, %%w%s)\n%s",
                                weights(_i, PICK(1, 40), TEXT("%d", inputs), "0.001, 0.004"),
                                PICK(0, 3) ? ", %b" : "", activation());
        assert_claimed_and_agrees(around(_i, shape, body, 0.03));
    }
}
END_TEST

START_TEST(convolutions_plain_grouped_and_depthwise) {
    for (int round = 0; round < ROUNDS; round++) {
        int axes = PICK(0, 4) ? 2 : 1;
        bool depthwise = round % 3 == 0;
        int groups = depthwise ? PICK(1, 40) : PICK(1, 3);
        int inputs = depthwise ? 1 : PICK(1, 12);
        int filters = groups * (depthwise && PICK(0, 3) ? 1 : PICK(1, 9));
        const char *body = TEXT(
            "%s%%t = conv(%%x, %%w%s, groups=%d, stride=[%s], dilation=[%s], pad_before=[%s], "
            "pad_after=[%s])\n%s",
            weights(_i, filters, TEXT("%d, %s", inputs, list(axes, 1, PICK(1, 5))), "0.001, 0.004"),
            PICK(0, 3) ? ", %b" : "", groups, list(axes, 1, PICK(1, 3)), list(axes, 1, 2),
            list(axes, 0, PICK(0, 3)), list(axes, 0, PICK(0, 3)), activation());
        assert_claimed_and_agrees(
            around(_i, TEXT("n, %d, %s", groups * inputs, list(axes, 9, 13)), body, 0.03));
    }
}
END_TEST

START_TEST(pools) {
    static const char *const ops[] = {"max_pool(%x", "avg_pool(%x",
                                      "avg_pool(%x, count_padding=true"};
    int claimed[COUNT_OF(ops)] = {0};
    for (int round = 0; round < 3 * ROUNDS; round++) {
        int axes = PICK(0, 4) ? 2 : 1;
        int padding = PICK(0, 2);
        const char *body =
            TEXT("%%y = %s, kernel=[%s], stride=[%s], dilation=[%s], pad_before=[%s], "
                 "pad_after=[%s], ceil_mode=%s)",
                 ops[round % 3], list(axes, 1, 5), list(axes, 1, 4), list(axes, 1, 1 + !PICK(0, 3)),
                 list(axes, 0, padding), list(axes, 0, padding), PICK(0, 3) ? "false" : "true");
        fxq_graph *g = around(_i, TEXT("n, %d, %s", PICK(1, 20), list(axes, 9, 13)), body,
                              round % 3 ? 0.011 : 0.02);
        claimed[round % 3] += !refusal(g);
        assert_agrees(g);
    }
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ck_assert_int_gt(claimed[i], ROUNDS / 4);
}
END_TEST

START_TEST(global_pools_adds_clamps_and_reshapes) {
    static const struct {
        const char *shape, *body;
        double y_scale;
    } cases[] = {
        {"n, 19, h, w", "%y = mean(%x, axes=[2, 3])", 0.007},
        {"2, 19, 1, 1", "%y = avg_pool(%x, kernel=[1, 1])", 0.007},
        {"n, 5, w", "%y = avg_pool(%x, kernel=[w])", 0.007},
        {"n, 5, h, w", "%y = max_pool(%x, kernel=[h, w])", 0.02},
        {"n, 33", "%y = clamp(%x, min=-0.3, max=0.9)", 0.02},
        {"n, 33", "%y = relu(%x)", 0.02},
        {"n, 6", "%y = reshape(%x, shape=[2, 3*n])", 0.02},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * 8; i++) {
        size_t k = i % COUNT_OF(cases);
        assert_claimed_and_agrees(around(_i, cases[k].shape, cases[k].body, cases[k].y_scale));
    }
    static const char *const shapes[] = {"n, 3, 37", "37", "n, 1, 1", "", "2, 1, 1, 1, 3, 1"};
    for (int round = 0; round < ROUNDS; round++) {
        const char *other =
            TEXT(round % 2 ? "placeholder : %s[%s]" : "get_attr : %s[%s] = range(0, 9)",
                 _i ? "u8" : "f32", shapes[round % 2 ? round % 5 : 1]);
        const char *body =
            _i ? TEXT("%%o = %s\n%%s = get_attr : f32[] = [%g]\n%%d = dequantize(%%o, %%s, %%xz)\n"
                      "%%t = add(%%x, %%d)\n%s",
                      other, exp2f(random_real(-12, 2)), activation())
               : TEXT("%%o = %s\n%%t = add(%%o, %%x)\n%s", other, activation());
        (_i && round % 2 == 0 ? assert_agrees
                              : assert_claimed_and_agrees)(around(_i, shapes[0], body, 0.03));
    }
}
END_TEST

static const char *const parameters =
    "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [100]\n";

START_TEST(ops_between_conversions_share_a_region) {
    static const char *const middles[] = {"relu(%d)", "clamp(%d, min=-0.3, max=0.4)",
                                          "reshape(%d, shape=[n, 105])",
                                          "max_pool(%d, kernel=[2, 2], channels_last=true)",
                                          "max_pool(%d, kernel=[5, 7], channels_last=true)"};
    for (size_t i = 0; i < COUNT_OF(middles); i++) {
        fxq_graph *g =
            parse("%%x = placeholder : f32[n, 5, 7, 3]\n%s%%q = quantize(%%x, %%s, %%z)\n"
                  "%%d = dequantize(%%q, %%s, %%z)\n%%m = %s\n"
                  "%%r = quantize(%%m, %%s, %%z)\n%%y = dequantize(%%r, %%s, %%z)\n"
                  "output(%%q, %%r, %%y)",
                  parameters, middles[i]);
        assert_claimed_and_agrees(g);
    }
}
END_TEST

/* XNNPACK merges a clamp into the node before it. */
START_TEST(clamps_that_follow_others) {
    static const char *const bodies[] = {
        "%a = relu(%x)\n%y = clamp(%a, min=-2, max=-1)\noutput(%y)",
        "%a = add(%x, %x)\n%b = relu(%a)\n%y = clamp(%b, min=-2, max=0)\noutput(%y)",
        "%a = add(%x, %x)\n%y = relu(%a)\noutput(%a, %y)",
        "%a = linear(%x, %w)\n%b = relu(%a)\n%y = clamp(%b, max=-1)\noutput(%y)",
        "%a = linear(%x, %w)\n%b = add(%a, %x)\n%y = relu(%b)\noutput(%y)",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_claimed_and_agrees(with_random_weights(
            TEXT("%%x = placeholder : f32[n, 9]\n%%w = get_attr : f32[9, 9] = range(-1, 1)\n%s",
                 bodies[i])));
}
END_TEST

START_TEST(extreme_scales_agree_or_are_refused) {
    int claimed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double scale = exp2f(random_real(-50, 8));
        const char *body = TEXT("%s%%y = linear(%%x, %%w, %%b)",
                                weights(true, 9, "3", TEXT("%g, %g", scale, scale * 2)));
        fxq_graph *g = around(true, "40, 3", body, 0.01);
        ck_assert_msg(scale > 0.25 || !refusal(g), "%s at %g", refusal(g), scale);
        claimed += !refusal(g);
        assert_agrees(g);
    }
    ck_assert_int_lt(claimed, ROUNDS);
}
END_TEST

START_TEST(what_it_cannot_do_stays_on_cpu_with_a_reason) {
#define LAYER(codes, zero)                                                           \
    "%wq = get_attr : s8[1, 2] = [" codes "]\n%wz = get_attr : s32[] = [" zero "]\n" \
    "%w = dequantize(%wq, %xs, %wz, dtype=s8, qmin=-128, qmax=127)\n"
    static const char *const cases[][3] = {
        {"n, 2", LAYER("1, 2", "3") "%y = linear(%x, %w)", "zero point is not 0"},
        {"n, 2", LAYER("1, -128", "0") "%y = linear(%x, %w)", "a weight is -128"},
        {"n, 2", LAYER("1, 2", "0") "%t = linear(%x, %w)\n%y = silu(%t)", "a function is fused"},
        {"n, 2", LAYER("1, 2", "0") "%t = linear(%x, %w)\n%y = clamp(%t, min=90)", "one value"},
        {"n, 2", "%y = sigmoid(%x)", "not a clamp"},
        {"n, 2",
         "%o = placeholder : u8[2]\n%s = get_attr : f32[] = [99]\n"
         "%d = dequantize(%o, %s, %xz)\n%y = add(%x, %d)",
         "ratio of its scales"},
        {"1, 2, 4, 4", "%y = avg_pool(%x, kernel=[3, 3], pad_before=[1, 1])", "divisor changes"},
        {"1, 2, 4, 4, 4", "%y = avg_pool(%x, kernel=[2, 2, 2])", "one or two axes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_graph *g = around(true, cases[i][0], cases[i][1], 0.03);
        ck_assert_msg(refusal(g), "%s", cases[i][1]);
        assert_contains(refusal(g), cases[i][2]);
        assert_agrees(g);
    }
}
END_TEST

static void add_conv(text *t, int *at, int inputs, int filters, int side, int stride, bool clamps) {
    int n = ++*at;
    bool depthwise = side > 1 && inputs == filters;
    double reach = 2 / sqrt(side * side * (depthwise ? 1 : inputs));
    text_format(t,
                "%%w%d = get_attr : f32[%d, %d, %d, %d] = range(%g, %g)\n"
                "%%b%d = get_attr : f32[%d] = range(-0.2, 0.2)\n"
                "%%c%d = conv(%%v%d, %%w%d, %%b%d, groups=%d, stride=[%d, %d], "
                "pad_before=[%d, %d], pad_after=[%d, %d]) in \"block%d\"\n"
                "%%v%d = clamp(%%c%d%s)\n",
                n, filters, depthwise ? 1 : inputs, side, side, -reach, reach, n, filters, n, n - 1,
                n, n, depthwise ? inputs : 1, stride, stride, side / 2, side / 2, side / 2,
                side / 2, n / 4, n, n, clamps ? ", min=0, max=6" : "");
}

/* MobileNetV2's stem, inverted residual blocks and head, in small. */
static fxq_graph *small_mobilenet(void) {
    static const int blocks[][3] = {{8, 12, 2}, {12, 12, 1}, {12, 16, 2}, {16, 16, 1}};
    text t = {.ctx = ctx};
    int at = 0;
    text_add(&t, "%v0 = placeholder \"image\" : f32[n, 3, 24, 24]\n");
    add_conv(&t, &at, 3, 8, 3, 2, true);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        int wide = 3 * blocks[i][0];
        add_conv(&t, &at, blocks[i][0], wide, 1, 1, true);
        add_conv(&t, &at, wide, wide, 3, blocks[i][2], true);
        add_conv(&t, &at, wide, blocks[i][1], 1, 1, false);
        if (blocks[i][2] == 1)
            text_format(&t, "%%v%d = add(%%v%d, %%v%d)\n", at + 1, at, at - 3);
        at += blocks[i][2] == 1;
    }
    add_conv(&t, &at, 16, 48, 1, 1, true);
    text_format(&t,
                "%%m = mean(%%v%d, axes=[2, 3])\n%%f = reshape(%%m, shape=[n, 48])\n"
                "%%h = get_attr : f32[10, 48] = range(-0.3, 0.3)\n%%y = linear(%%f, %%h)\n"
                "output(%%y)",
                at);
    fxq_graph *g = with_random_weights(text_string(&t));
    text_free(&t);
    return g;
}

static fxq_graph *quantized(const fxq_graph *g) {
    fxq_samples samples = random_samples(g, 8);
    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"target", "xnnpack"})));
    assert_ok();
    return q;
}

START_TEST(a_mobilenet_runs_in_float_and_in_int8) {
    fxq_graph *g = small_mobilenet();
    fxq_graph *q = quantized(g);
    assert_claimed_and_agrees(g);
    ck_assert_msg(!refusal(q), "%s", refusal(q));
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *exact = run_on(g, x, "reference", NULL, 1);
    double own = sqnr_db(exact, run_on(q, x, "reference", NULL, 1));
    ck_assert_double_gt(own, 20);
    ck_assert_double_gt(sqnr_db(exact, run_on(q, x, "xnnpack", NULL, 2)), own - 3);
}
END_TEST

static void remember(void *user, const fxq_node *n, const fxq_tensor *values, int count) {
    fxq_tensor *kept = (fxq_tensor *)user + n->id;
    *kept = values[count - 1];
    kept->data = arena_copy(scratch, kept->data, tensor_bytes(kept));
}

static void assert_agrees_alone(fxq_node *n, const fxq_tensor *values) {
    fxq_node *args[MAX_PARAMS] = {0};
    fxq_tensor inputs[MAX_PARAMS] = {0};
    int count = 0;
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && !constant_of(arg(n, i)))
            args[count++] = arg(n, i);
    fxq_graph *alone = keep(fxq_graph_extract(n->graph, args, count, &n, 1));
    for (int i = 0; i < count; i++)
        inputs[i] = values[fxq_graph_find(n->graph, fxq_graph_input(alone, i)->name)->id];
    ck_assert_msg(!refusal(alone), "%s", refusal(alone));
    fxq_program *program = fxq_compile(alone, &every_node);
    fxq_session *s = fxq_session_new(ctx, program, NULL);
    const fxq_tensor *actual = fxq_run(s, inputs, count);
    assert_ok();
    ck_assert_msg(agrees(&values[n->id], actual), "%%%s", n->name);
    fxq_session_free(s);
    fxq_program_free(program);
}

START_TEST(each_op_of_a_mobilenet_agrees_on_what_reaches_it) {
    const char *path = setting("FXQ_XNNPACK_MODEL", NULL);
    const fxq_graph *q = path ? keep(fxq_load(ctx, path)) : quantized(small_mobilenet());
    fxq_partition *p = fxq_partition_new(q, &every_node);
    assert_ok();
    fxq_tensor *values = ARENA_NEW(scratch, fxq_tensor, p->graph->id_count);
    fxq_interpret(p->graph, random_inputs(q), fxq_graph_input_count(q), remember, values);
    int checked = 0;
    EACH_NODE(n, p->graph) {
        if (p->regions[n->id] >= 0 && ++checked)
            assert_agrees_alone(n, values);
    }
    ck_assert_int_ge(checked, 20);
    fxq_partition_free(p);
}
END_TEST

typedef struct work {
    const fxq_program *program;
    fxq_tensor inputs[2];
    const fxq_tensor *expected[2];
} work;

static void *run_alternately(void *user) {
    const work *w = user;
    fxq_context *own = fxq_context_new(NULL);
    fxq_session *s =
        fxq_session_new(own, w->program, &(fxq_session_options){sizeof(fxq_session_options), 2});
    bool right = true;
    for (int round = 0; round < 10 && right; round++) {
        const fxq_tensor *y = fxq_run(s, &w->inputs[round % 2], 1);
        right = y && same_bytes(y, w->expected[round % 2]);
    }
    fxq_session_free(s);
    fxq_context_free(own);
    return right ? user : NULL;
}

START_TEST(threads_share_a_program_at_different_sizes) {
    fxq_graph *q = quantized(small_mobilenet());
    fxq_program *program =
        fxq_compile(q, &(fxq_compile_options){sizeof(fxq_compile_options), "xnnpack"});
    work w = {program};
    for (int i = 0; i < 2; i++) {
        w.inputs[i] = random_tensor((fxq_tensor){FXQ_F32, 4, {1 + 2 * i, 3, 24, 24}});
        w.expected[i] = run_on(q, &w.inputs[i], "xnnpack", NULL, 1);
    }
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_alternately, &w), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *right = NULL;
        ck_assert(pthread_join(threads[i], &right) == 0 && right);
    }
    fxq_program_free(program);
}
END_TEST

START_TEST(the_command_runs_lists_and_draws_regions) {
    fxq_save(quantized(small_mobilenet()), "m.fxq");
    succeed("$FXQ info m.fxq --backend xnnpack");
    assert_contains(out, "region 0       qconv");
    assert_contains(out, ": no converter takes this op");
    assert_contains(out, ": its region would have 1 of the 2 nodes needed");
    assert_contains(out, "nodes, in 1 region\n");
    succeed("$FXQ info m.fxq --backend xnnpack --min-region 99 --json");
    ck_assert(reported("regions", NULL) == 0);
    succeed("$FXQ info m.fxq --backend cpu");
    assert_contains(out, "cpu runs every node");
    succeed("$FXQ dump m.fxq --backend xnnpack --compact -o m.svg && cat m.svg");
    assert_contains(out, "xnnpack region 0");
    succeed("$FXQ dump m.fxq --backend xnnpack --collapse 1 -o m.dot && cat m.dot");
    assert_contains(out, "not all in one region");
    succeed("$FXQ dump m.fxq --backend xnnpack");
    assert_contains(out, "qconv(");
    succeed("$FXQ bench m.fxq --backend xnnpack --repeats 1 --profile");
    assert_contains(out, "xnnpack");
    succeed("$FXQ run model.onnx --input input.npz --backend xnnpack -o y.npz");
}
END_TEST

/* XNNPACK's own clamps and conversions would make numbers of it. */
START_TEST(nan_survives_in_float_and_is_reported_in_int8) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, 5]\n%%s = get_attr : f32[] = [0.1]\n"
              "%%z = get_attr : s32[] = [9]\n%%a = add(%%x, %%x)\n%%r = reshape(%%a, shape=[10])\n"
              "%%y = relu(%%r)\n%%q = quantize(%%y, %%s, %%z)\n%%d = dequantize(%%q, %%s, "
              "%%z)\noutput(%s)",
              _i ? "%y, %d" : "%y");
    ck_assert(!refusal(g));
    const fxq_tensor *x = random_inputs(g);
    element_set_real(x, 7, NAN);
    const fxq_tensor *y = run_on(g, x, "xnnpack", NULL, 1);
    if (_i)
        assert_error("NaN cannot be quantized, and input 'x' holds one");
    else
        ck_assert(isnan(element_real(y, 7)) && sqnr_db(run_on(g, x, "cpu", NULL, 1), y) > FLOAT_DB);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, NULL);
    /* In float, and then in int8. */
    tcase_add_loop_test(tests, linear_layers_of_any_rank, 0, 2);
    tcase_add_loop_test(tests, convolutions_plain_grouped_and_depthwise, 0, 2);
    tcase_add_loop_test(tests, pools, 0, 2);
    tcase_add_loop_test(tests, global_pools_adds_clamps_and_reshapes, 0, 2);
    tcase_add_test(tests, ops_between_conversions_share_a_region);
    tcase_add_loop_test(tests, nan_survives_in_float_and_is_reported_in_int8, 0, 2);
    tcase_add_test(tests, clamps_that_follow_others);
    tcase_add_test(tests, extreme_scales_agree_or_are_refused);
    tcase_add_test(tests, what_it_cannot_do_stays_on_cpu_with_a_reason);
    tcase_add_test(tests, a_mobilenet_runs_in_float_and_in_int8);
    tcase_add_test(tests, each_op_of_a_mobilenet_agrees_on_what_reaches_it);
    tcase_add_test(tests, threads_share_a_program_at_different_sizes);
    tcase_add_test(tests, the_command_runs_lists_and_draws_regions);
}
