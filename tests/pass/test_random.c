/* Seeded random graphs: they verify, read back from every format, and keep their results through
 * every float pass, through quantizing and on each backend. */
#include "support/models.h"

#include <fxq/dump.h>

enum { VALUES = 24 };

/* Each makes %v# of type f32[n, 4, 4, 4] from earlier values A and B, and keeps it bounded. */
static const char *const pieces[] = {
    "%v# = tanh(A)",
    "%v# = relu(A)",
    "%v# = clamp(A, min=-0.5, max=0.8)",
    "%v# = add(A, B)",
    "%v# = sub(A, B)",
    "%t# = sigmoid(A)\n%v# = mul(A, %t#)",
    "%t# = sigmoid(B)\n%v# = mul(A, %t#)",
    "%t# = mul(%one, A)\n%v# = add(%t#, %column)",
    "%t# = neg(A)\n%v# = neg(%t#)",
    "%v# = mul(A, %row)",
    "%v# = transpose(A, perm=[0, 2, 3, 1])",
    "%v# = transpose(A, perm=[0, 3, 1, 2])",
    "%v# = transpose(A, perm=[0, 2, 1, 3])",
    "%t# = reshape(A, shape=[n, 64])\n%v# = reshape(%t#, shape=[n, 4, 4, 4])",
    "%t# = concat(A, B, axis=1)\n%v# = slice(%t#, axis=1, start=7, count=4, step=-2)",
    "%t# = mean(A, axes=[2, 3])\n%v# = sub(B, %t#)",
    "%v# = softmax(A, axis=1)",
    "%v# = matmul(A, %matrix)",
    "%t# = linear(A, %matrix)\n%v# = add(%row, %t#)",
    "%t# = matmul(A, B)\n%u# = softmax(%t#)\n%v# = matmul(%u#, A)",
    "%v# = conv(A, %filters, pad_before=[1, 1], pad_after=[1, 1])",
    "%t# = pad(A, axis=2, before=2)\n%v# = conv(%t#, %filters, %row, pad_after=[0, 2])",
    "%v# = batch_norm(A, %row, %row, %row, %row)",
    "%v# = max_pool(A, kernel=[2, 2], pad_after=[1, 1])",
    ("%t# = mul(A, A)\n%u# = mean(%t#, axes=[3])\n%w# = add(%u#, %one)\n%r# = sqrt(%w#)\n%v# = "
     "div(A, %r#)"),
    "%t# = tanh(%row)\n%v# = mul(%t#, A)",
};

static fxq_graph *random_graph(void) {
    text t = {.ctx = ctx};
    text_add(&t, "%v0 = placeholder : f32[n, 4, 4, 4]\n%one = get_attr : f32[] = [1]\n%row = "
                 "get_attr : f32[4] = range(0.5, 1)\n"
                 "%column = get_attr : f32[4, 1, 1] = range(-1, 1)\n%matrix = get_attr : f32[4, 4] "
                 "= range(-0.6, 0.6)\n"
                 "%filters = get_attr : f32[4, 4, 3, 3] = range(-0.3, 0.3)\n");
    for (int i = 1; i <= VALUES; i++) {
        int earlier[] = {(int)random_int(max64(0, i - 2), i - 1), (int)random_int(0, i - 1)};
        for (const char *c = pieces[random_int(0, COUNT_OF(pieces) - 1)]; *c; c++) {
            if (*c == '#' || *c == 'A' || *c == 'B')
                text_format(&t, "%s%d", *c == '#' ? "" : "%v", *c == '#' ? i : earlier[*c - 'A']);
            else
                text_append(&t, c, 1);
        }
        text_add(&t, "\n");
    }
    text_format(&t, "%%y = concat(%%v%d, %%v%d, %%v0)\noutput(%%y)", VALUES,
                (int)random_int(1, VALUES));
    fxq_graph *g = with_random_weights(t.chars);
    text_free(&t);
    return g;
}

static void assert_reads_back(const fxq_graph *g) {
    const char *printed = text_of(g, FXQ_DUMP_WEIGHTS);
    fxq_save(g, "g.fxq");
    fxq_save_xml(g, "g.xml", FXQ_DUMP_WEIGHTS);
    fxq_graph *copies[] = {fxq_parse(ctx, printed), fxq_load(ctx, "g.fxq"),
                           fxq_load_xml(ctx, "g.xml")};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        ck_assert(strcmp(text_of(keep(copies[i]), FXQ_DUMP_WEIGHTS), printed) == 0);
        char *changes = fxq_diff_text(g, copies[i]);
        ck_assert_str_eq(changes, "");
        fxq_text_free(ctx, changes);
    }
}

static void assert_same_on_every_set(const fxq_graph *g, const fxq_tensor *x) {
    const fxq_tensor *expected = run_on(g, x, "reference", NULL, 1);
    for (int i = 0; fxq_isa_name(i); i++)
        if (fxq_isa_available(fxq_isa_name(i)))
            ck_assert_msg(same_bytes(expected, run_on(g, x, "cpu", fxq_isa_name(i), 2)),
                          "on %s:\n%.1500s", fxq_isa_name(i), text_of(g, 0));
}

START_TEST(passes_in_any_order_keep_the_result) {
    static const char *const passes[] = {
        "dce",       "cse",        "fold",          "canonicalize", "fold-batch-norm",
        "recognize", "fuse-float", "channels-last", "cpu-forms",    "repeat(simplify)"};
    seed((uint64_t)_i);
    fxq_graph *g = random_graph();
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {random_int(1, 3), 4, 4, 4}});
    const fxq_tensor *expected = interpret(g, &x);
    assert_same_on_every_set(g, &x);
    ck_assert_double_gt(sqnr_db(expected, run_on(g, &x, "reference", NULL, 1)), 90);
    assert_reads_back(g);
    for (int round = 0; round < 8; round++) {
        const char *name = passes[random_int(0, COUNT_OF(passes) - 1)];
        fxq_run_passes(g, name, &(fxq_pass_options){sizeof(fxq_pass_options), .verify_each = true});
        ck_assert_msg(sqnr_db(expected, interpret(g, &x)) > 90, "after %s", name);
    }
    assert_reads_back(g);
}
END_TEST

/* A network as it is being written. Its last value is %v<count>, of f32[n, channels, sides...]. */
typedef struct network {
    text source;
    int count;
    int channels, sides[2];
} network;

static int pick(int low, int high) {
    return (int)random_int(low, high);
}

/* Gives the window's literals, and the network the sizes that they lead to. */
static const char *random_window(network *net, int kernel[2], bool is_pool) {
    int stride[2];
    int gap[2];
    int before[2];
    int after[2];
    for (int i = 0; i < 2; i++) {
        gap[i] = is_pool || pick(0, 3) ? 1 : 2;
        kernel[i] = (int)min64(pick(0, 1) ? 3 : pick(1, 5), (net->sides[i] - 1) / gap[i] + 1);
        stride[i] = pick(0, 3) ? 1 : pick(2, 3);
        before[i] = pick(0, kernel[i] - 1);
        after[i] = pick(0, kernel[i] - 1);
        int room = net->sides[i] + before[i] + after[i] - (kernel[i] - 1) * gap[i] - 1;
        net->sides[i] = room / stride[i] + 1;
    }
    return arena_format(
        scratch, "stride=[%d, %d], dilation=[%d, %d], pad_before=[%d, %d], pad_after=[%d, %d]",
        stride[0], stride[1], gap[0], gap[1], before[0], before[1], after[0], after[1]);
}

static void add_conv(network *net) {
    int groups = pick(0, 1) ? 1 : pick(0, 1) ? net->channels : 2 - net->channels % 2;
    int filters = groups == net->channels ? groups : groups * pick(1, 20);
    int kernel[2];
    const char *window = random_window(net, kernel, false);
    int inputs = net->channels / groups;
    double limit = sqrt(3.0 / (inputs * kernel[0] * kernel[1]));
    int id = ++net->count;
    text_format(&net->source,
                "%%w%d = get_attr : f32[%d, %d, %d, %d] = range(%g, %g)\n"
                "%%b%d = get_attr : f32[%d] = range(0.1, 0.5)\n"
                "%%v%d = conv(%%v%d, %%w%d, %%b%d, groups=%d, %s)\n",
                id, filters, inputs, kernel[0], kernel[1], -limit, limit, id, filters, id, id - 1,
                id, id, groups, window);
    net->channels = filters;
}

static void add_pool(network *net) {
    static const char *const forms[][2] = {
        {"max_pool", ""}, {"avg_pool", ""}, {"avg_pool", ", count_padding=true"}};
    const char *const *form = forms[pick(0, COUNT_OF(forms) - 1)];
    int kernel[2];
    const char *window = random_window(net, kernel, true);
    int id = ++net->count;
    text_format(&net->source, "%%v%d = %s(%%v%d, kernel=[%d, %d], %s%s)\n", id, form[0], id - 1,
                kernel[0], kernel[1], window, form[1]);
}

static void add_bound(network *net) {
    int id = ++net->count;
    text_format(&net->source, "%%v%d = clamp(%%v%d, min=%s)\n", id, id - 1,
                pick(0, 1) ? "0" : "-0.25, max=0.75");
}

/* A convolution that keeps the sizes, joined with its own input. */
static void add_branch(network *net) {
    int id = ++net->count;
    bool adds = pick(0, 1);
    text_format(&net->source,
                "%%w%d = get_attr : f32[%d, %d, 3, 3] = range(-0.15, 0.15)\n"
                "%%c%d = conv(%%v%d, %%w%d, pad_before=[1, 1], pad_after=[1, 1])\n"
                "%%v%d = %s(%%c%d, %%v%d%s)\n",
                id, net->channels, net->channels, id, id - 1, id, id, adds ? "add" : "concat", id,
                id - 1, adds ? "" : ", axis=1");
    net->channels *= adds ? 1 : 2;
}

static fxq_graph *random_network(void) {
    static void (*const layers[])(network *) = {add_conv, add_conv, add_pool, add_bound,
                                                add_branch};
    network net = {{.ctx = ctx}, 0, pick(1, 12), {pick(4, 14), pick(4, 14)}};
    text_format(&net.source, "%%v0 = placeholder : f32[n, %d, %d, %d]\n", net.channels,
                net.sides[0], net.sides[1]);
    add_conv(&net);
    for (int i = 0; i < 4; i++)
        layers[net.channels > 24 ? 0 : pick(0, COUNT_OF(layers) - 1)](&net);
    text_format(&net.source, "output(%%v%d)", net.count);
    fxq_graph *g = with_random_weights(net.source.chars);
    text_free(&net.source);
    return g;
}

START_TEST(backends_agree_on_networks_in_float_and_int8) {
    seed((uint64_t)_i);
    fxq_graph *g = random_network();
    fxq_samples samples = random_samples(g, 1);
    const fxq_tensor *x = samples.read(samples.user, 0);
    const fxq_tensor *exact = interpret(g, x);
    ck_assert_double_gt(sqnr_db(exact, run_on(g, x, "reference", NULL, 1)), 100);
    assert_same_on_every_set(g, x);

    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"method", "minmax"})));
    const fxq_tensor *simulated = interpret(q, x);
    const fxq_tensor *lowered = run_on(q, x, "reference", NULL, 1);
    ck_assert_double_gt(sqnr_db(exact, simulated), 20);
    /* A fused layer rounds once where the simulation rounds twice. */
    ck_assert_double_gt(sqnr_db(simulated, lowered), 30);
    fxq_graph *plain = keep(fxq_graph_clone(q));
    fxq_run_passes(plain, "simplify, lower", NULL);
    ck_assert_int_gt(count_ops(plain, "qconv"), 0);
    assert_same_on_every_set(q, x);
}
END_TEST

/* A backend without converters leaves every node to cpu, in whatever form its passes give. */
START_TEST(cpu_runs_what_any_backends_passes_leave) {
    static const char *const pipelines[] = {"cse", "simplify", "simplify, channels-last",
                                            "simplify, fuse-float", "simplify, lower"};
    seed((uint64_t)_i);
    const char *passes = pipelines[(size_t)_i % COUNT_OF(pipelines)];
    fxq_register_backend(ctx,
                         &(fxq_backend_def){sizeof(fxq_backend_def), "bare", .passes = passes});
    fxq_graph *g = _i % 2 ? random_network() : random_graph();
    fxq_samples samples = random_samples(g, 1);
    const fxq_tensor *x = samples.read(samples.user, 0);
    ck_assert_double_gt(sqnr_db(interpret(g, x), run_on(g, x, "bare", NULL, 2)), 90);
    if (_i % 2) {
        fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"method", "minmax"})));
        ck_assert_double_gt(sqnr_db(interpret(q, x), run_on(q, x, "bare", NULL, 2)), 30);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, cpu_runs_what_any_backends_passes_leave, 0, 60);
    tcase_add_loop_test(tests, passes_in_any_order_keep_the_result, 0, 150);
    tcase_add_loop_test(tests, backends_agree_on_networks_in_float_and_int8, 0, 100);
}
