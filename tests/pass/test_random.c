/* Seeded random graphs: they verify, read back from every format, and keep their results through
 * every float pass and on the cpu backend. */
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

START_TEST(passes_in_any_order_keep_the_result) {
    static const char *const passes[] = {
        "dce",       "cse",        "fold",          "canonicalize", "fold-batch-norm",
        "recognize", "fuse-float", "channels-last", "cpu-forms",    "repeat(simplify)"};
    seed((uint64_t)_i);
    fxq_graph *g = random_graph();
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {random_int(1, 3), 4, 4, 4}});
    const fxq_tensor *expected = interpret(g, &x);
    ck_assert_double_gt(sqnr_db(expected, run_on(g, &x, "cpu", NULL, 2)), 90);
    assert_reads_back(g);
    for (int round = 0; round < 8; round++) {
        const char *name = passes[random_int(0, COUNT_OF(passes) - 1)];
        fxq_run_passes(g, name, &(fxq_pass_options){sizeof(fxq_pass_options), .verify_each = true});
        ck_assert_msg(sqnr_db(expected, interpret(g, &x)) > 90, "after %s", name);
    }
    assert_reads_back(g);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, passes_in_any_order_keep_the_result, 0, 150);
}
