/* Graphs in which data decides sizes and branches. */
#include "support/models.h"

static const char *const branching =
    "%x = placeholder : f32[1, 4, h, 8]\n%c = placeholder : bool[]\n"
    "%w = get_attr : f32[8, 4, 3, 3] = range(-1, 1)\n"
    "%u = get_attr : f32[4, 8, 1, 1] = range(-1, 1)\n"
    "%v = get_attr : f32[4, 8, 3, 3] = range(-1, 1)\n"
    "%z = get_attr : f32[2, 4, 1, 1] = range(-1, 1)\n"
    "%stem = conv(%x, %w)\n%shared = relu(%stem)\n"
    "%read = read_sizes(%c, sizes=[deep])\n"
    "%a = conv(%shared, %u)\n%b = conv(%shared, %v, pad_before=[1, 1], pad_after=[1, 1])\n"
    "%either = choose(%a, %b, index=deep, shape=[1, 4, h - 2, 6])\n"
    "%y = conv(%either, %z)\noutput(%y)";

static const char *const selecting =
    "%x = placeholder : f32[n]\n%zero = get_attr : f32[] = [0]\n%early = neg(%x)\n"
    "%mask = less(%zero, %x)\n%ones = cast(%mask, dtype=s64)\n%total = sum(%ones, axes=[0])\n"
    "%read = read_sizes(%total, sizes=[k])\n%places = nonzero(%mask, count=k)\n"
    "%flat = reshape(%places, shape=[k])\n%late = abs(%early)\n%kept = gather(%late, %flat)\n"
    "%y = concat(%kept, %x, %kept)\noutput(%y)";

static const fxq_tensor *read_alternating(void *user, int64_t index) {
    (void)user;
    fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 4, {1, 4, 6 + index % 3, 8}}),
                           random_tensor((fxq_tensor){FXQ_BOOL})};
    element_set_integer(&inputs[1], 0, index % 2);
    return arena_copy(scratch, inputs, sizeof inputs);
}

static void count_layers(void *user, const fxq_step *done) {
    *(int *)user += done->macs > 0;
}

START_TEST(only_the_branch_taken_runs_and_a_steady_one_allocates_nothing) {
    fxq_graph *g = with_random_weights(branching);
    fxq_program *program = fxq_compile(g, NULL);
    int layers = 0;
    fxq_session *s = fxq_session_new(
        ctx, program,
        &(fxq_session_options){sizeof(fxq_session_options), 1, &layers, count_layers});
    for (int round = 0; round < 12; round++) {
        const fxq_tensor *inputs = read_alternating(NULL, random_int(0, 5));
        layers = 0;
        ck_assert_double_gt(sqnr_db(interpret(g, inputs), fxq_run(s, inputs, 2)), 100);
        ck_assert_int_eq(layers, 3);
        long before = memory.allocations;
        fxq_run(s, inputs, 2);
        ck_assert_int_eq(memory.allocations, before);
    }
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

START_TEST(both_branches_are_quantized) {
    fxq_graph *g = with_random_weights(branching);
    fxq_graph *q = keep(fxq_quantize(
        g, &(fxq_samples){sizeof(fxq_samples), .count = 16, .read = read_alternating}, NULL));
    for (int round = 0; round < 2; round++) {
        const fxq_tensor *inputs = read_alternating(NULL, round);
        ck_assert_double_gt(sqnr_db(interpret(g, inputs), run_on(q, inputs, NULL, NULL, 1)), 25);
    }
    fxq_run_passes(q, "simplify, lower", NULL);
    ck_assert_int_eq(count_ops(q, "qconv"), 4);
}
END_TEST

/* Each result is also the next input, so it is read from a stage's memory as that grows. */
START_TEST(values_outlive_their_stage_as_sizes_change) {
    fxq_session *s = open_session(parse("%s", selecting), NULL, NULL, 1);
    fxq_tensor x = {0};
    for (int round = 0; round < 60; round++) {
        if (round % 3 == 0)
            x = random_tensor((fxq_tensor){FXQ_F32, 1, {random_int(0, 1) * 40}});
        float *expected = ARENA_NEW(scratch, float, 3 * x.shape[0] + 1);
        int64_t count = 0;
        for (int64_t i = 0; i < 3 * x.shape[0]; i++)
            if (i / x.shape[0] == 1 || element_real(&x, i % x.shape[0]) > 0)
                expected[count++] = (float)element_real(&x, i % x.shape[0]);
        x = *fxq_run(s, &x, 1);
        ck_assert(x.shape[0] == count &&
                  same_bytes(&x, &(fxq_tensor){FXQ_F32, 1, {count}, expected}));
    }
}
END_TEST

START_TEST(a_reader_is_kept_just_as_long_as_its_sizes_are_needed) {
    fxq_graph *g = parse("%s", selecting);
    fxq_run_passes(g, "simplify", NULL);
    ck_assert_int_eq(count_ops(g, "read_sizes"), 1);
    g = parse("%s", selecting);
    fxq_node *flat = node_named(g, "flat");
    fxq_node *places = node_named(g, "places");
    fxq_node *late = node_named(g, "late");
    ck_assert_int_eq(count_ops(keep(fxq_graph_extract(g, NULL, 0, &flat, 1)), "read_sizes"), 1);
    ck_assert_int_eq(count_ops(keep(fxq_graph_extract(g, &places, 1, &flat, 1)), "read_sizes"), 0);
    ck_assert_int_eq(count_ops(keep(fxq_graph_extract(g, NULL, 0, &late, 1)), "read_sizes"), 0);
    fxq_node_set_arg(g->output, 0, late);
    fxq_run_passes(g, "dce", NULL);
    ck_assert_int_eq(count_ops(g, "read_sizes") + count_ops(g, "sum"), 0);
}
END_TEST

START_TEST(misuse_is_an_error) {
    static const char *const cases[][2] = {
        {"%r = read_sizes(%i, sizes=[3])\n%y = neg(%i)", "must be a list of symbols"},
        {"%r = read_sizes(%i, sizes=[2*k])\n%y = neg(%i)", "must be a list of symbols"},
        {"%r = read_sizes(%i, sizes=[k], first=2)\n%y = iota(count=k)", "an element for each"},
        {"%r = read_sizes(%i, sizes=[k], first=1)\n%y = iota(count=k)", "the size -1 is negative"},
        {"%y = iota(count=k)\n%r = read_sizes(%i, sizes=[k])", "`count` has no value"},
        {"%r = read_sizes(%i, sizes=[k])\n%y = choose(%i, %i, index=k, shape=[2])", "case 3"},
        {"%r = read_sizes(%i, sizes=[k])\n%y = choose(%i, index=k - 3, shape=[k])",
         "the shape given"},
        {"%m = cast(%i, dtype=bool)\n%y = nonzero(%m, count=1)", "but 2 elements are true"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_graph *g = parse("%%i = placeholder : s64[n]\n%s\noutput(%%y)", cases[i][0]);
        if (g)
            interpret(g, &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){3, -1}});
        assert_error(cases[i][1]);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, only_the_branch_taken_runs_and_a_steady_one_allocates_nothing);
    tcase_add_test(tests, both_branches_are_quantized);
    tcase_add_test(tests, values_outlive_their_stage_as_sizes_change);
    tcase_add_test(tests, a_reader_is_kept_just_as_long_as_its_sizes_are_needed);
    tcase_add_test(tests, misuse_is_an_error);
}
